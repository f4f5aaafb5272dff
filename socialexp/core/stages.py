"""A step of a run, stored under the hash of everything that decides its result."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from socialexp.core import runtime
from socialexp.core.component import component, parts
from socialexp.core.files import FORMAT
from socialexp.core.hashing import digest, path_digest
from socialexp.core.source import source_digest
from socialexp.core.usage import Calls

RECORD = "stage.json"


@component
class Stage(ABC):
    """A stage's fields are its inputs, and any stage found among them, at any depth, is built first."""

    name: ClassVar[str]
    """What the user calls it, in `force=` and in plans."""
    exports: ClassVar[tuple[str, ...]] = ()
    """Its files that are copied into the run folder."""
    scratch: ClassVar[tuple[str, ...]] = ()
    """Its folders that only an unfinished attempt needs. They are deleted once it is stored."""

    @abstractmethod
    async def build(self, folder: Path) -> Mapping[str, Any] | None:
        """Write the result into `folder`, and return any figures that belong in results.json.

        Every rank calls this, and only the main rank writes. After an interruption `folder` holds what
        the last attempt left. A figure called "notes" is a list of caveats to show beside the results.
        """

    def calls(self) -> Sequence[Calls]:
        """An upper bound on its API calls, worked out without building any stage."""
        return ()

    @functools.cached_property
    def inputs(self) -> dict[str, Any]:
        return _describe_fields(self)

    @functools.cached_property
    def key(self) -> str:
        return digest([FORMAT, self.inputs])[:20]

    @property
    def folder(self) -> Path:
        """Where the finished result lies."""
        return runtime.current().cache_dir / "stages" / f"{self.name}-{self.key}"

    @property
    def done(self) -> bool:
        return (self.folder / RECORD).exists()

    def components(self) -> Iterator[Any]:
        """The objects configured into it, down to and including the stages that it needs."""
        pending = list(parts(self))
        while pending:
            yield (part := pending.pop(0))
            if not isinstance(part, Stage):
                pending += parts(part)

    def needs(self) -> list["Stage"]:
        return [part for part in self.components() if isinstance(part, Stage)]


def in_order(stages: Sequence[Stage]) -> list[Stage]:
    """These stages and all that they need, each once, and each after its needs."""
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
    """What about a value decides results, as JSON."""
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
    cls: type = type(value)
    description = {"_class": cls.__qualname__, "_source": source_digest(cls)[:20]}
    if hasattr(value, "contents"):
        description["_contents"] = describe(value.contents())
    keyed = [field.name for field in dataclasses.fields(value) if field.metadata.get("keyed", True)]
    return description | {name: describe(getattr(value, name)) for name in keyed}
