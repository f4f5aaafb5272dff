"""Using models from plain code, with their weights and connections kept between calls."""

import dataclasses
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Self, TypeVar

from socialexp.cli.stored import RunConfig
from socialexp.errors import UserError
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm.plan import Use, plan_servers
from socialexp.pipeline import inventory, runtime
from socialexp.pipeline.blocking import LoopThread
from socialexp.pipeline.component import parts
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import Stage
from socialexp.tasks.execute import runtime_of

T = TypeVar("T")


class Session:
    """A runtime with an event loop of its own. Any thread may call it, and concurrent calls are batched.

    It opens on the first call, and again after `close`. A pickled copy is a new session of its own.
    """

    def __init__(self, config: RunConfig) -> None:
        settings = config.settings
        self._config = config
        self._settings = dataclasses.replace(
            settings, trainer=Trainer(), cache_dir=settings.cache_dir.expanduser().resolve()
        )
        self._lock = threading.Lock()
        self._open: tuple[Runtime, LoopThread, Callable[[], Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._config,)

    def call(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Return the result of `await work(*arguments)`."""
        with self._lock:
            if not self._open:
                # Under torchrun or accelerate, device=auto is the GPU of this process.
                job = runtime_of(self._settings, Ranks(local_rank=int(os.environ.get("LOCAL_RANK", 0))))
                loop = LoopThread()
                self._open = job, loop, weakref.finalize(self, _close, job, loop)
            job, loop, _ = self._open
        with job.entered():
            return loop.wait_for(work(*arguments))

    def check(self, *components: Any) -> None:
        """Raise `UserError` unless these components, and all that they hold, can work here."""
        found = [part for component in components for part in _within(component)]

        async def check() -> None:
            for part in found:
                if isinstance(part, Endpoint):
                    self._config.confirm(part)
                if isinstance(part, Stage) and part.done:
                    inventory.hold([part.folder])
                elif isinstance(part, Stage):
                    raise UserError(
                        f"This needs the stage {part.name}, which is not in {self._settings.cache_dir}. "
                        "Call socialexp.run with the same overrides first."
                    )
            for part in found:
                if hasattr(part, "check") and not isinstance(part, Stage):
                    part.check()
            plan_servers([[Use(part) for part in found if isinstance(part, LocalModel)]])

        self.call(check)

    def close(self) -> None:
        with self._lock:
            was, self._open = self._open, None
        if was:
            was[2]()


def _close(job: Runtime, loop: LoopThread) -> None:
    async def release() -> None:
        with job.active():
            await runtime.current().release()

    loop.close(release())


def _within(component: Any) -> Iterator[Any]:
    yield component
    for part in () if isinstance(component, Stage) else parts(component):
        yield from _within(part)


class HoldsModels:
    """The base class of objects whose models stay loaded until they are closed or garbage-collected."""

    _session: Session

    def close(self) -> None:
        """Free its weights and connections. Using it again loads them again."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
