"""The connection behind `sampler=vllm`: an adapter goes through the disk, and whole weights over NCCL."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from socialexp.errors import UserError
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm.client import REQUESTS_AT_ONCE, wait_for
from socialexp.models.local.vllm.served import ServedModel, prompter_of
from socialexp.models.local.vllm.servers import given_server
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime
from socialexp.training.rl.vllm_live import LiveAdapter, failing_together

GROUPS_AT_ONCE = REQUESTS_AT_ONCE


class Link:
    """A connection to the vLLM server. Every rank samples for itself, and the main rank sends the weights."""

    def __init__(self, url: str, group_port: int, timeout: float, model: LocalModel, network: Any) -> None:
        model = replace(model, engine=Vllm(url=url, timeout=timeout))
        self._sender = (
            LiveAdapter(model) if model.lora else NcclWeights(url, group_port, timeout, model, network)
        )
        runtime.current().shared(self._sender, lambda: self._sender)  # It is closed when the stage ends.

    def send_weights(self, network: Any) -> ServedModel:
        """Send the network's present weights, and return a sampler over them. Every rank must call this."""
        self._latest = self._sender.follow(network)
        return self._latest

    async def sample(self, request: Request, count: int) -> list[Reply]:
        """Sample from the weights that were sent last."""
        return await self._latest.sample(request, count)

    def close(self) -> None:
        if isinstance(self._sender, NcclWeights):
            self._sender.disconnect()


class NcclWeights:
    """Overwrites the server's weights from the main rank's GPU, through TRL's client."""

    def __init__(self, url: str, group_port: int, timeout: float, model: LocalModel, network: Any) -> None:
        from trl.generation.vllm_client import VLLMClient

        self._url, self._trl = url, None
        with failing_together():
            self._served = ServedModel(wait_for(given_server(url, timeout, None)), prompter_of(model))
            if runtime.current().ranks.is_main:
                with self._explained():
                    self._trl = VLLMClient(base_url=url.rstrip("/"), group_port=group_port)
                    self._trl.init_communicator(device=network.device)

    def follow(self, network: Any) -> ServedModel:
        with failing_together():
            if self._trl:
                weights = [(name, weight.detach()) for name, weight in network.named_parameters()]
                shapes = [(name, str(w.dtype).removeprefix("torch."), list(w.shape)) for name, w in weights]
                with self._explained():
                    self._trl.update_named_params(shapes, iter(weights))
                    self._trl.reset_prefix_cache()
        # The reset leaves the blocks of running requests.
        version = runtime.current().ranks.broadcast(uuid.uuid4().hex)
        self._served.route = replace(self._served.route, version=version)
        return self._served

    def disconnect(self) -> None:
        if self._trl:
            self._trl.close_communicator()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # TRL's client raises plain exceptions.
            raise UserError(f"The vLLM server at {self._url} is not usable: {error}") from error
