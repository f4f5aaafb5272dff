"""A step of a run, stored under the hash of everything that decides its result."""

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from socialexp.io.files import FORMAT
from socialexp.io.hashing import digest, path_digest
from socialexp.pipeline import code, conditions, deferral, runtime
from socialexp.pipeline.component import component, parts
from socialexp.pipeline.usage import Calls

RECORD = "stage.json"
DRAFT = ".partial"
KEY_LENGTH = 24


@component
class Stage(ABC):
    """A stage's fields are its inputs, and any stage found among them, at any depth, is built first."""

    name: ClassVar[str]
    """The name by which the user knows the stage, in `force=` and in plans."""
    results_version: ClassVar[int] = 1
    """A release raises it, here or on any component, when results change. An edit in place needs none."""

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
        """Everything that can change the result: the fields, and the code that was not released with us."""
        return _describe_fields(self, defaults=True) | {"_code": self.reach.digests()}

    @functools.cached_property
    def key(self) -> str:
        """A digest of the inputs, without the fields that have their default: a new one changes no key."""
        return digest([FORMAT, self.settings_given(), self.inputs["_code"]])[:KEY_LENGTH]

    def settings_given(self) -> dict[str, Any]:
        return _describe_fields(self, defaults=False)

    @functools.cached_property
    def classes(self) -> frozenset[type]:
        """The classes of all that is configured into it and into the stages before it."""
        own = frozenset(type(part) for part in (self, *self.components()))
        return own.union(*(need.classes for need in self.needs()))

    @functools.cached_property
    def reach(self) -> code.Reach:
        return code.reach(self.classes)

    @property
    def folder(self) -> Path:
        """The folder in the cache that holds the finished result, or will."""
        job = runtime.current()
        if (place := self._place()) not in job.stage_folders:
            own = self.own_folder()
            begun = own.exists() or own.with_suffix(DRAFT).exists()
            job.stage_folders[place] = own if begun else job.archive.result(self) or own
        return job.stage_folders[place]

    def lies_in(self, folder: Path) -> None:
        runtime.current().stage_folders[self._place()] = folder

    def _place(self) -> Path:
        return runtime.current().cache_dir / "stages" / f"{self.name}-{self.key}"

    def own_folder(self) -> Path:
        """Return the folder named after its key that was built under today's conditions, or a free one."""
        folders = (Path(f"{self._place()}{number or ''}") for number in itertools.count())
        return next(folder for folder in folders if not self.broken_condition(folder))

    def broken_condition(self, folder: Path) -> str | None:
        """Return what has changed, though the key has not, since work in this folder began."""
        begun = folder if folder.exists() else folder.with_suffix(DRAFT)
        return conditions.broken(begun, self._fixed_conditions()) if begun.exists() else None

    def write_conditions(self, draft: Path) -> None:
        conditions.write(draft, self._fixed_conditions(), self.reach, self.keyed_paths())

    def _fixed_conditions(self) -> dict[str, Any]:
        defaults = self.reach.new_defaults()
        for part in self._own_parts():
            for name in (field.name for field in keyed_fields(part) if has_default(part, field)):
                value = describe(getattr(part, name), defaults=False)
                defaults[f"{name} in {type(part).__qualname__}"] = digest(value)[:12]
        found = {f"the default of {name}": value for name, value in defaults.items()}
        return found | {f"what {need.name} read ({need.key})": need._variant() for need in self.needs()}

    def _variant(self) -> str:
        return self.folder.name.partition(self.key)[2]

    def keyed_paths(self) -> list[Path]:
        """Return the files and folders that its key, and those of the stages before it, cover by content."""
        found: list[Path] = []
        for part in (each for stage in in_order([self]) for each in stage._own_parts()):
            values = [getattr(part, field.name) for field in keyed_fields(part)]
            for value in (*values, part.contents()) if hasattr(part, "contents") else values:
                items = value if isinstance(value, list | tuple) else [value]
                found += [item for item in items if isinstance(item, Path)]
        return found

    def _own_parts(self) -> list[Any]:
        return [self, *(part for part in self.components() if not isinstance(part, Stage))]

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


def describe(value: Any, defaults: bool = True) -> Any:
    """Return, as JSON, everything about a value that can change a stage's result.

    Without `defaults`, the fields that have their default are left out.
    """
    if isinstance(value, Stage):
        return f"{value.name}-{value.key}"
    if dataclasses.is_dataclass(value):
        return _describe_fields(value, defaults)
    if isinstance(value, Path):
        return path_digest(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item, defaults) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, defaults) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} cannot be a stage's input. Decorate it with @component.")


def keyed_fields(part: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(part) if field.metadata.get("keyed", True)]


def has_default(part: Any, field: dataclasses.Field[Any]) -> bool:
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    return not isinstance(default, Path) and getattr(part, field.name) == default  # A file counts by content.


def _describe_fields(part: Any, defaults: bool) -> dict[str, Any]:
    description: dict[str, Any] = {"_class": type(part).__qualname__}
    if (version := getattr(part, "results_version", 1)) != 1:
        description["_version"] = version
    if hasattr(part, "contents"):
        description["_contents"] = describe(part.contents(), defaults)
    for field in keyed_fields(part):
        if defaults or not has_default(part, field):
            description[field.name] = describe(getattr(part, field.name), defaults)
    return description
