"""The state of the running job: what components need at run time that does not affect their results."""

import asyncio
import functools
import gc
import inspect
import pkgutil
import shutil
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from socialexp.errors import OverBudget, Stopped
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.pipeline.usage import Usage

T = TypeVar("T")

MetricSink = Callable[[str, int, Mapping[str, float]], None]
"""A callback that receives a stage's name, a step, and that step's metrics."""

SCRATCH = ".scratch"

_current: ContextVar["Runtime"] = ContextVar("runtime")


class Archive(Protocol):
    """What the cache holds in formats other than today's."""

    def result(self, stage: Any) -> Path | None:
        """Return the folder that holds the stage's result, if there is one and it is right."""

    def draft(self, stage: Any) -> Path | None:
        """Return the folder of an unfinished attempt at the stage."""

    def fault(self, stage: Any) -> str | None:
        """Return why the result that it holds for the stage cannot be used."""

    def calibrations(self, judge: Any) -> list[Path]: ...

    def reply(self, model: Any, question: Any) -> Any | None: ...


@dataclass
class Runtime:
    """The state of the running job. Models and stages work inside `with Runtime(cache_dir).active():`."""

    cache_dir: Path
    trainer: Trainer = field(default_factory=Trainer)
    ranks: Ranks = field(default_factory=Ranks)
    budget: float | None = None
    """Dollars that this job may spend, divided evenly among its ranks."""
    max_failure_rate: float = 0.5
    command_id: str | None = None
    """An id shared by a sweep's jobs and a requeued job's attempts, so that `force` acts once for all."""
    submitting: bool = False
    """Whether the job is only checked here and will run elsewhere, so that local hardware is irrelevant."""
    sinks: list[MetricSink] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    stop_reason: str | None = None
    """Why the work must end at the next safe point. A signal handler sets it."""
    stage_name: str = ""
    in_flight: dict[str, asyncio.Task[Any]] = field(default_factory=dict)
    """Model calls under way, by their key in the reply cache."""
    stage_folders: dict[Path, Path] = field(default_factory=dict)
    """Where each stage lies that has been looked for, by the folder that its key names."""
    run_dir: Path | None = None
    """The job's own folder, once it has claimed one."""
    total_budget: float | None = None
    """Dollars that the whole command may spend, over all its jobs, ranks and restarts."""
    command_dir: Path | None = None
    """The folder of the run or the sweep, which holds the ledger of what the command has spent."""
    overdrawn: str | None = None
    """Why no further call may start, once a model that reserves nothing has used up `total_budget`."""
    trial: Any = None
    """The running stage's `trial.Trial`, if the job does only a part of each stage."""

    _resources: dict[Hashable, Any] = field(default_factory=dict)
    _lasting: dict[Hashable, Any] = field(default_factory=dict)
    _endings: ExitStack = field(default_factory=ExitStack)

    @functools.cached_property
    def archive(self) -> Archive:
        # It is found by name, because it must know the stages and models that are built on this package.
        return pkgutil.resolve_name("socialexp.stored.archive:EarlierReleases")()

    @property
    def has_budget(self) -> bool:
        return self.budget is not None or self.total_budget is not None

    @contextmanager
    def active(self) -> Iterator["Runtime"]:
        """Make this the current runtime for the length of a block, and close it at the end."""
        with self.entered(), closing(self):
            yield self

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make this the current runtime for the length of a block, and leave it open."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """Return the key's resource (weights, an HTTP client), created once and kept until the stage ends."""
        if key not in self._resources:
            self._resources[key] = create()
        return self._resources[key]

    def lasting(self, key: Hashable, create: Callable[[], T]) -> T:
        """Return the key's resource (a server), created once and kept until the job ends."""
        if key not in self._lasting:
            self._lasting[key] = create()
            if close := getattr(self._lasting[key], "close", None):
                self._endings.callback(close)
        return self._lasting[key]

    def close(self) -> None:
        """Close whatever `lasting` opened. Leaving `active` does so too."""
        self._lasting.clear()
        self._endings.close()

    def scratch(self) -> Path:
        """Return the name of a folder for the job's temporary files. Ranks with a `run_dir` share it."""
        if self.run_dir:
            return self.run_dir / SCRATCH
        if SCRATCH not in self._lasting:
            self._lasting[SCRATCH] = self.cache_dir.resolve() / f"{SCRATCH}-{uuid.uuid4().hex}"
            self._endings.callback(shutil.rmtree, self._lasting[SCRATCH], ignore_errors=True)
        return self._lasting[SCRATCH]

    async def finish_calls(self) -> None:
        """Wait for in-flight calls to reach the reply cache, and let no other start meanwhile."""
        reason, self.stop_reason = self.stop_reason, "The stage has ended."
        await asyncio.gather(*self.in_flight.values(), return_exceptions=True)
        if self.stop_reason == "The stage has ended.":
            self.stop_reason = reason

    async def release(self) -> None:
        """Finish the in-flight calls, then close whatever `shared` opened."""
        await self.finish_calls()
        opened = bool(self._resources)
        while self._resources:
            close = getattr(self._resources.popitem()[1], "close", None)
            if close and inspect.isawaitable(ending := close()):
                await ending
        # Torch modules hold reference cycles, and the next stage needs their memory.
        # NCCL needs it too, and allocates outside torch's pool.
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            gc.collect()
            torch.cuda.empty_cache()
        elif opened or self.trainer.zero_stage:
            gc.collect()

    def check_stop(self) -> None:
        """Raise `Stopped` if no new work may start. Models call it just before each request."""
        if self.stop_reason:
            raise Stopped(self.stop_reason)
        if self.budget is not None and self.usage.dollars >= self.budget / self.ranks.size:
            raise OverBudget(f"The budget of ${self.budget:g} is spent.")
        if self.overdrawn:
            raise OverBudget(self.overdrawn)

    def total_usage(self) -> Usage:
        """Return the usage summed over all ranks. Every rank must call this."""
        total = Usage()
        for theirs in self.ranks.gather(self.usage.record()):
            total.add(theirs)
        return total

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Record a point on the running stage's curves. Only the main rank's calls have an effect."""
        if self.ranks.is_main:
            for sink in self.sinks:
                sink(self.stage_name, step, metrics)


def current() -> Runtime:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("Models and stages work inside `with Runtime(cache_dir).active():`.") from None
