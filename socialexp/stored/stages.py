"""The names under which earlier releases stored a stage, so that it can be used where it lies.

Each release hashed a description of the stage's inputs. classes.json has the fields that it knew of each
class, and any other field must have its default. Its digests of a user's code cannot be made again, so they
are taken from its own records, and that code must not have been touched since.
"""

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.io.hashing import digest
from socialexp.models.api.model import ApiModel
from socialexp.pipeline import code, compiled, conditions
from socialexp.pipeline.stages import RECORD, Stage, describe, has_default, in_order, keyed_fields
from socialexp.pipeline.syntax import is_ours
from socialexp.stored.faults import API_SETTINGS, amendments

Description = dict[str, Any]

_SHUFFLED_BY_A_FIELD = ("ReasoningObjective", "SingleTurn", "WholeEpisodes")
_GONE = {"sampler": None, "shuffle_rewards": False}
"""The fields that no class has any longer, with the value that gave today's results."""


class Release:
    """e5b5592, which keyed a stage by its fields, its version and the code that it did not ship."""

    commit, key_length = "e5b5592", 24

    def __init__(self, cache_dir: Path) -> None:
        self.stages = cache_dir / "stages"
        self._names: dict[str, list[str]] = {}

    def names(self, stage: Stage) -> list[str]:
        """Return the names that the stage may have had: those in the cache, if there are any."""
        if stage.key not in self._names:
            keys = (digest([1, inputs])[: self.key_length] for inputs in self._inputs(stage))
            names = [f"{stage.name}-{key}" for key in keys] if not stage.reach.edits() else []
            self._names[stage.key] = [name for name in names if (self.stages / name).exists()] or names
        return self._names[stage.key]

    def calibration_names(self, judge: Any) -> list[str]:
        return [digest([each, 1, {}])[:20] for each in self.descriptions(judge)]

    def _inputs(self, stage: Stage) -> Iterator[Description]:
        for fields in self.descriptions(stage):
            for digests in self._code(stage.reach):
                yield fields | {"_version": stage.results_version, "_code": digests}

    def _code(self, reach: code.Reach) -> list[Description]:
        """Return the digests on record that can be those of this code, and of none of ours."""
        if not (reach.theirs or reach.typed):
            return [{}]
        words = set(re.findall(r"\w+", " ".join(str(code.text(name)) for name in reach.theirs)))
        typed = {cls.__qualname__: digest(_Bytecode(cls.__module__).reduce(cls))[:12] for cls in reach.typed}
        return _distinct(
            digests
            for digests in (inputs.get("_code", {}) for inputs in self.records)
            if digests and digests.items() >= typed.items()
            if all(re.split(r"[.>]", name)[0] in {*words, "<module"} for name in digests.keys() - typed)
        )

    @functools.cached_property
    def records(self) -> list[Description]:
        """The inputs of every finished stage in the cache."""
        return [load_json(path).get("inputs", {}) for path in sorted(self.stages.glob(f"*/{RECORD}"))]

    def descriptions(self, part: Any) -> list[Description]:
        """Return each way in which the release may have described a component. If it had none such, none."""
        name = type(part).__qualname__
        if name == "Shuffled" and type(part.objective).__name__ in _SHUFFLED_BY_A_FIELD:
            inner = self.descriptions(part.objective)
            return [each | {"shuffle_rewards": True} for each in inner if "shuffle_rewards" in each]
        names = [name, "NotedGrpo"] if name == "Grpo" else [name]
        return [found for name in names for found in self._as_class(part, name)]

    def _as_class(self, part: Any, name: str) -> Iterator[Description]:
        fields = self._fields(part, name)
        added = (field for field in keyed_fields(part) if field.name not in (fields or ()))
        ours = (cls for cls in type(part).__mro__ if is_ours(cls.__module__))
        if fields is None or any(vars(cls).get("results_version", 1) != 1 for cls in ours):
            return
        amended = API_SETTINGS if isinstance(part, ApiModel) else ()
        if all(has_default(part, field) or field.name in amended for field in added):
            options = {field: self._options(part, field) for field in fields} | self._marks(part, name)
            for values in itertools.product(*options.values()):
                yield {"_class": name, **dict(zip(options, values, strict=True))}

    def _fields(self, part: Any, name: str) -> list[str] | None:
        known = _classes()[self.commit]
        if is_ours(type(part).__module__):
            return known[name].split() if name in known else None
        bases = [cls for cls in type(part).__mro__ if is_ours(cls.__module__) and cls.__name__ in known]
        inherited = {field.name for cls in bases for field in dataclasses.fields(cls)}
        fields = [field.name for field in keyed_fields(part) if field.name not in inherited]
        fields += [field for cls in bases for field in known.get(cls.__name__, "").split()]
        own_contents = hasattr(part, "contents") and not is_ours(part.contents.__module__)
        return list(dict.fromkeys([*fields, "_contents"] if own_contents else fields))

    def _marks(self, part: Any, name: str) -> dict[str, list[Any]]:
        """Return what a description held besides the fields."""
        return {"_amendments": [describe(amended)]} if (amended := amendments(part)) else {}

    def _options(self, part: Any, field: str) -> list[Any]:
        if field == "_contents":
            return self._described(part.contents())
        return self._described(getattr(part, field)) if hasattr(part, field) else [_GONE[field]]

    def _described(self, value: Any) -> list[Any]:
        if isinstance(value, Stage):
            return self.names(value)
        if dataclasses.is_dataclass(value):
            return self.descriptions(value)
        if isinstance(value, Mapping):
            values = self._described([*value.values()])
            return [dict(zip(map(str, value), each, strict=True)) for each in values]
        if isinstance(value, list | tuple):
            return [list(each) for each in itertools.product(*map(self._described, value))]
        return [describe(value)]


class FirstRelease(Release):
    """7973122, which gave each class a digest of its source as the running Python printed it."""

    commit, key_length = "7973122", 20

    def __init__(self, cache_dir: Path, python: str) -> None:
        super().__init__(cache_dir)
        self._sources = _classes()[f"7973122 under Python {python}"]

    def calibration_names(self, judge: Any) -> list[str]:
        return [digest(each)[:20] for each in self.descriptions(judge)]

    def _inputs(self, stage: Stage) -> Iterator[Description]:
        return iter(self.descriptions(stage))

    def descriptions(self, part: Any) -> list[Description]:
        if type(part).__name__ == "RulePlayer":  # There was one game, and its player had its own class.
            player = {"_class": "ScriptedPlayer", "_source": self._sources["ScriptedPlayer"], "noise": 0.0}
            return [player | {"skill": "mixed" if part.teaching else "firm"}]
        return [] if amendments(part) else [_with_former_names(each) for each in super().descriptions(part)]

    def _marks(self, part: Any, name: str) -> dict[str, list[Any]]:
        if name in self._sources:
            return {"_source": [self._sources[name]]}
        nodes: list[Any] = list(self.records)
        for node in nodes:
            nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        described = (node for node in nodes if isinstance(node, dict) and node.get("_class") == name)
        return {"_source": _distinct(node["_source"] for node in described if "_source" in node)}

    def _options(self, part: Any, field: str) -> list[Any]:
        if field == "notes":  # The caveats of a run were part of its key.
            return _possible_caveats(part)
        if field == "_contents" and isinstance(part, ApiModel):  # So was the password in a server's address.
            return [[part.server_id or part.url, *part.contents()[1:]]]
        return super()._options(part, field)


def releases(cache_dir: Path) -> list[Release]:
    pythons = [name.rpartition(" ")[2] for name in _classes() if "Python" in name]
    return [Release(cache_dir), *(FirstRelease(cache_dir, python) for python in pythons)]


def touched_since(stage: Stage, folder: Path) -> str | None:
    """Return what the user's code is or reads that may have changed since an earlier release used it."""
    if not (stage.reach.theirs or stage.reach.typed):
        return None
    for part in stage.components():
        if hasattr(part, "check") and not is_ours(type(part).__module__):
            with suppress(UserError):
                part.check()  # A game reads its files here.
    made = (folder / RECORD if (folder / RECORD).exists() else folder).stat().st_mtime
    files = [code.path_of(name) for name in stage.reach.theirs]
    files += [Path(path) for _, path in conditions.files_read(stage.reach, stage.keyed_paths())]
    newer = [str(file) for file in files if file and file.is_file() and file.stat().st_mtime > made]
    return next(iter([*sorted(newer), *conditions.variables_read(stage.reach)]), None)


class _Bytecode(compiled.Reader):
    """e5b5592's digest of a notebook's class also held its docstrings, and a list of files."""

    def bytecode(self, function: FunctionType) -> CodeType:
        return function.__code__

    def code(self, code: CodeType, scope: dict[str, Any]) -> Any:
        return [*super().code(code, scope), []]


def _possible_caveats(stage: Stage) -> list[list[str]]:
    parts = [part for earlier in in_order([stage]) for part in earlier.components()]
    shares = [part.careless for part in parts if hasattr(part, "careless")]
    other_data = "Trained on {}, which is not the paper's training set (a split of ToMBench-Hard)."
    caveats = [
        [other_data.format(name) for name in ("bigtom", "false_belief", "questions")],
        ["The warm start taught the form alone: its answers were guesses."],
        [f"{share:.0%} of the warm start's traces ignored who saw what." for share in shares],
    ]
    return _distinct(
        [*filter(None, each)] for each in itertools.product(*([None, *kind] for kind in caveats))
    )


def _with_former_names(description: Description) -> Description:
    former = {"group_size": "samples", "max_coalitions": "most"}
    if description["_class"] not in _classes()["7973122"]:
        return description
    return {former.get(name, name): value for name, value in description.items()}


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({digest(value): value for value in values}.values())


@functools.cache
def _classes() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("classes.json").read_bytes())
