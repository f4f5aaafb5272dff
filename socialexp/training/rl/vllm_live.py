"""Keeping the policy that RL trains on a vLLM server: as a new adapter each step, or as whole weights."""

import asyncio
import shutil
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from socialexp.errors import Stopped, UserError
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm import plan, servers
from socialexp.models.local.vllm.client import wait_for
from socialexp.models.local.vllm.served import ServedModel, prompter_of
from socialexp.models.local.vllm.servers import Route
from socialexp.models.local.weights import Source
from socialexp.pipeline import runtime


def following(network: Any, model: LocalModel) -> ServedModel:
    """Send the unsharded policy to `model.engine`, and return a sampler over it. Every rank calls this."""
    job = runtime.current()
    if model.lora:
        return job.shared((LiveAdapter, model.engine), lambda: LiveAdapter(model)).follow(network)
    return job.shared((LiveWeights, model.engine), lambda: LiveWeights(model)).follow(network)


class Version(ServedModel):
    """A sampler over one step's adapter, which stays loaded until every rank has retired or dropped it."""

    retired = False

    def retire(self) -> None:
        self.retired = True


class LiveAdapter:
    """Sends the policy's LoRA adapter under a new name each time, beside the server's other adapters.

    Merged into 16-bit weights, most of a small update would be rounded away.
    """

    def __init__(self, model: LocalModel) -> None:
        self._model, self._prompter = model, prompter_of(model)
        self._prefix = f"{servers.adapter_prefix()}live-"
        self._base: Route | None = None
        self._versions: weakref.WeakSet[Version] = weakref.WeakSet()
        ranks = runtime.current().ranks
        self._sends = ranks.is_main if plan.engine_of(model).url else ranks.local_rank == 0

    def follow(self, network: Any) -> Version:
        """Return a sampler over the network's present adapter. Every rank must call this."""
        ranks, name = runtime.current().ranks, self._prefix + _new_version()
        mine = [version.route.name for version in self._versions if not version.retired]
        in_use = {name for theirs in ranks.gather(mine) for name in theirs}
        with failing_together():
            plan.refuse_unless_plain(network.active_peft_config.to_dict(), self._model)
            if self._base is None:
                base = self._model.weights().base
                self._base = wait_for(servers.route_to(plan.Use(self._model, True), base, base.identity()))
            if self._sends:
                wait_for(self._unload(but=in_use))
                # Left to itself, peft asks the hub whether the vocabulary has changed.
                network.save_pretrained(folder := servers.node_folder() / name, save_embedding_layers=False)
                wait_for(self._base.client.load_adapter(name, folder))
        self._versions.add(version := Version(Route(self._base.client, name, name), self._prompter))
        return version

    async def close(self) -> None:
        if self._sends:
            with suppress(UserError, Stopped, TimeoutError):  # The stage may be ending for a dead server.
                await asyncio.wait_for(self._unload(but=set()), 10)

    async def _unload(self, but: set[str]) -> None:
        if self._base:
            await self._base.client.unload_adapters(self._prefix, but)
        for folder in servers.node_folder().glob(f"{self._prefix}*"):
            if folder.name not in but:
                shutil.rmtree(folder)


class LiveWeights:
    """Sends all of a fully fine-tuned policy's weights through the disk, to a server that holds no others.

    They are replaced in place, so no earlier sampler keeps its weights.
    """

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._served: ServedModel | None = None

    def follow(self, network: Any) -> ServedModel:
        """Return a sampler over the network's present weights. Every rank must call this."""
        version, ranks = _new_version(), runtime.current().ranks
        folder = runtime.current().scratch() / version
        with failing_together():
            if ranks.is_main:  # On any other rank transformers writes nothing, so all nodes read this copy.
                network.save_pretrained(folder)
        with failing_together():
            if self._served is None:
                use, saved = plan.Use(self._model, live=True), Source(str(folder), folder)
                route = wait_for(servers.route_to(use, saved, version))
                self._served = ServedModel(route, prompter_of(self._model))
            elif ranks.local_rank == 0:
                wait_for(self._served.route.client.reload_weights(folder))
        if ranks.is_main:
            shutil.rmtree(folder)
        self._served.route = replace(self._served.route, version=version)
        return self._served


def _new_version() -> str:
    # Not the step's number: a resumed run may meet a server that has seen other weights at that step.
    return runtime.current().ranks.broadcast(uuid.uuid4().hex)


@contextmanager
def failing_together() -> Iterator[None]:
    """Wait for all ranks after the block, and raise on all if it failed on any."""
    mine: Exception | None = None
    try:
        yield
    except (Stopped, UserError) as error:
        mine = error
    if errors := [error for error in runtime.current().ranks.gather(mine) if error]:
        raise mine or errors[0]
