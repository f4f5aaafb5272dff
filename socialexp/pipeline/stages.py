"""A step of a run, stored under the hash of everything that decides its result."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from socialexp.io.files import FORMAT
from socialexp.io.hashing import digest, path_digest
from socialexp.pipeline import deferral, runtime
from socialexp.pipeline.component import component, parts
from socialexp.pipeline.source import own_code
from socialexp.pipeline.usage import Calls

RECORD = "stage.json"
KEY_LENGTH = 24


@component
class Stage(ABC):
    """A stage's fields are its inputs, and any stage found among them, at any depth, is built first."""

    name: ClassVar[str]
    """The name by which the user knows the stage, in `force=` and in plans."""
    results_version: ClassVar[int] = 1
    """Raise it in a release that changes this stage's results. Edits in place and users' code need none."""

    exports: ClassVar[tuple[str, ...]] = ()
    """These files of the stage are copied into the run folder."""
    scratch: ClassVar[tuple[str, ...]] = ()
    """Only an unfinished attempt needs these folders, so they are deleted once the stage is stored."""
    judging_can_wait: ClassVar[bool] = False
    """Whether its judges may use batches. It must then judge only inside `work.each`, whose items may be
    run several times, and so must leave nothing behind before their last request."""

    @abstractmethod
    async def build(self, folder: Path) -> Mapping[str, Any] | None:
        """Write the result into `folder`, and return any figures that belong in results.json.

        Every rank calls this, and only the main rank writes. After an interruption `folder` holds what
        the last attempt left. A figure called "notes" is a list of caveats to show beside the results.
        """

    def calls(self) -> Sequence[Calls]:
        """Return an upper bound on the stage's API calls, worked out without building any stage."""
        return ()

    def batched_roles(self) -> list[Any]:
        """Return the models whose requests this stage sends in batches."""
        parts = self.components() if self.judging_can_wait else ()
        return [part for part in parts if getattr(part, "takes_batches", False)]

    def planned_calls(self) -> Sequence[Calls]:
        """Return `calls`, with those that go in batches priced so."""
        with deferral.allowed(bool(self.batched_roles())):
            return self.calls()

    @functools.cached_property
    def inputs(self) -> dict[str, Any]:
        """Everything that can change the result: the fields, the version, and code that we did not ship."""
        return _describe_fields(self) | {"_version": self.results_version, "_code": self.own_code()}

    def own_code(self) -> dict[str, str]:
        """Return the fingerprints of the user's code, and of ours if edited, that building it can run."""
        return own_code([c for c in self._classes if not c.__module__.startswith("socialexp.")], "build")

    @functools.cached_property
    def _classes(self) -> frozenset[type]:
        own = frozenset(type(part) for part in (self, *self.components()))
        return own.union(*(need._classes for need in self.needs()))

    @functools.cached_property
    def key(self) -> str:
        return digest([FORMAT, self.inputs])[:KEY_LENGTH]

    @property
    def folder(self) -> Path:
        """The folder in the cache that holds the finished result."""
        job = runtime.current()
        place = job.cache_dir / "stages" / f"{self.name}-{self.key}"
        if place not in job.stage_folders:
            job.stage_folders[place] = job.archive.stage_folder(self) or place
        return job.stage_folders[place]

    @property
    def done(self) -> bool:
        return (self.folder / RECORD).exists()

    def components(self) -> Iterator[Any]:
        """Yield the objects configured into this stage, down to and including the stages that it needs."""
        pending = list(parts(self))
        while pending:
            yield (part := pending.pop(0))
            if not isinstance(part, Stage):
                pending += parts(part)

    def needs(self) -> list["Stage"]:
        return [part for part in self.components() if isinstance(part, Stage)]


def in_order(stages: Sequence[Stage]) -> list[Stage]:
    """Return these stages and all that they depend on, each once, in dependency order."""
    ordered: dict[str, Stage] = {}

    def visit(stage: Stage) -> None:
        if stage.key not in ordered:
            for need in stage.needs():
                visit(need)
            ordered[stage.key] = stage

    for stage in stages:
        visit(stage)
    return list(ordered.values())


def describe(value: Any) -> Any:
    """Return, as JSON, everything about a value that can change a stage's result."""
    if isinstance(value, Stage):
        return f"{value.name}-{value.key}"
    if dataclasses.is_dataclass(value):
        return _describe_fields(value)
    if isinstance(value, Path):
        return path_digest(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} cannot be a stage's input. Decorate it with @component.")


def _describe_fields(value: Any) -> dict[str, Any]:
    description = {"_class": type(value).__qualname__}
    if hasattr(value, "contents"):
        description["_contents"] = describe(value.contents())
    keyed = [field.name for field in dataclasses.fields(value) if field.metadata.get("keyed", True)]
    return description | {name: describe(getattr(value, name)) for name in keyed}
