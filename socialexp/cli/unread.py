"""Finding the overrides and keys that would have no effect.

A job reads its `task` node and its settings, and through their interpolations the rest of its config.
Any key that cannot be reached in that way is unread. The keys inside a class's node are checked by the class.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from hydra.conf import HydraConf
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from socialexp.cli.build import SHARED
from socialexp.cli.compose import Composed, as_current, leaves
from socialexp.cli.sources import file_that_sets
from socialexp.errors import UserError
from socialexp.tasks.job import Settings
from socialexp.tasks.names import key_of

ALWAYS_READ = ("task", "run_dir", *Settings.__annotations__)
SOMETIMES_READ = (*SHARED, "api", "analyses", "measures", "force", "score_on", "evaluate_before")
"""Our top-level keys that only some tasks and methods read."""
PASSED_ON = {f"{node}.{key}" for node in ("benchmark", "data") for key in ("path", "language", "columns")}
"""Keys that every benchmark or data set accepts, and that work only if its `source` has them too."""

_CHOOSE_OTHERS = ("method", "model", "benchmark", "credit", "scale", "api")
"""These groups also set other groups' keys or options, so they matter even if their node is unread."""
_ONLY_IN_SWEEPS = ("hydra.sweep", "hydra.sweeper", "hydra.launcher")
_PLAIN_REFERENCE = re.compile(r"\$\{(\w[\w.]*)\}")


def check_overrides(overrides: Sequence[str], composed: Composed) -> list[str]:
    """Raise `UserError` for an added key that no job reads. Return a warning for all else that does nothing.

    Call it before the folders are written into the configs, since their interpolations read keys too.
    """
    first = composed.jobs[0]
    given = [item for item in overrides if not item.startswith("~")]
    unread, stray = {key_of(item): set[str]() for item in given}, set[str]()
    for number, config in enumerate(composed.jobs):
        if number and not (stray or any(unread.values())):
            break
        reader = _Reader(config)
        for key, in_vain in reader.unread(unread).items():
            unread[key] = unread[key] & in_vain if number else in_vain
        stray = stray & reader.stray() if number else reader.stray()

    warnings = [*_replaced(overrides), *_for_another_mode(overrides, composed)]
    refuses = not first.hydra.callbacks  # A callback is given the whole config, and may read any of it.
    for item in given:
        if in_vain := unread[key_of(item)]:
            key = min(in_vain)
            is_ours = _root(key) in SOMETIMES_READ and not any(_within(key, other) for other in PASSED_ON)
            if item.startswith("+") and not is_ours and refuses:
                raise UserError(f"Nothing reads the key {key}. Remove it, or add --cfg job to list the keys.")
            warnings.append(f"{key} has no effect, since nothing in this command reads it.")
    if refuses and stray:
        key = min(stray)
        file = file_that_sets(key, first.hydra) or "This command"
        raise UserError(f"{file} sets {key}, which nothing reads. Add --cfg job to list the keys.")
    return warnings


def _watched(key: str, value: Any, *, _root_: DictConfig) -> Any:
    _root_._read[key] = True
    return value


OmegaConf.register_new_resolver("watched", _watched, replace=True)


class _Reader:
    """What one job reads of its config."""

    def __init__(self, config: DictConfig) -> None:
        self._raw = cast(dict[str, Any], OmegaConf.to_container(config))
        self._groups = set(self._raw["hydra"]["runtime"]["choices"])
        self._leaves = dict(leaves(self._raw))

    def unread(self, keys: Iterable[str]) -> dict[str, set[str]]:
        """Return what an override of each of these keys or groups sets in vain."""
        under = {key: {leaf for leaf in self._leaves if _within(leaf, key)} for key in keys}
        under |= {group: set() for group in _CHOOSE_OTHERS if group in under and group in self._groups}
        doubtful = set(filter(self._in_doubt, set().union(*under.values())))
        unread = doubtful - self._read(doubtful, ALWAYS_READ)
        of_api = {key for key in unread if _root(key) == "api"}
        if of_api and self._read({"api.name", "api.judge_name"}, ALWAYS_READ):
            unread -= of_api  # A role that takes the name takes the other keys too.
        found = {}
        for key, its in under.items():
            if key in self._groups:
                found[key] = {key} if its and its <= unread else set()
            else:
                found[key] = {leaf for leaf in its if leaf in unread or self._stops_short(leaf)}
        return found

    def stray(self) -> set[str]:
        """Return the keys outside our nodes that nothing refers to. `credit` suits only some rules."""
        known = (*ALWAYS_READ, *SOMETIMES_READ, *self._groups, "credit", "hydra")
        others = {key for key in self._leaves if _root(key) not in known}
        return others - self._read(others, [root for root in known if root != "hydra"])

    def _in_doubt(self, key: str) -> bool:
        return _root(key) != "hydra" or not _hydra_knows(key)

    def _read(self, keys: set[str], roots: Sequence[str]) -> set[str]:
        """Return those of the keys that resolving these top-level nodes, and Hydra's, looks up."""
        whole = self._read_whole(roots)
        plain = {key for key in keys if any(_within(key, node) for node in whole)}
        return plain if plain == keys else plain | self._looked_up(keys - plain, roots)

    def _read_whole(self, roots: Sequence[str]) -> list[str]:
        """Return these nodes and those that they plainly refer to, as `${data}`. That takes no resolving."""
        found = ((key, _PLAIN_REFERENCE.fullmatch(str(value))) for key, value in self._leaves.items())
        references = {key: match[1] for key, match in found if match}
        nodes = list(roots)
        for node in nodes:
            nodes += {target for key, target in references.items() if _within(key, node)} - set(nodes)
        return nodes

    def _looked_up(self, keys: set[str], roots: Sequence[str]) -> set[str]:
        raw: Any = _watching(self._raw, keys) | {"_read": {}}
        raw["hydra"]["job"] |= {"id": "0", "num": 0}
        del raw["hydra"]["overrides"]["hydra"], raw["hydra"]["help"], raw["hydra"]["hydra_help"]
        probe = OmegaConf.create(raw)
        starts = [key for key, value in self._leaves.items() if _root(key) == "hydra" and "${" in str(value)]
        for key in (*roots, *(key for key in starts if key not in keys and "override" not in key)):
            # An interpolation that fails is reported when the job is built.
            with as_current(probe), suppress(OmegaConfBaseException):
                if OmegaConf.is_config(node := OmegaConf.select(probe, key)):
                    OmegaConf.to_container(node, resolve=True)
        return set(probe._read)

    def _stops_short(self, key: str) -> bool:
        """Return whether this is a value for a source of ours that does not take it."""
        if not (field := next((one for one in PASSED_ON if _within(key, one)), None)):
            return False
        node, name = field.split(".")
        targets = (self._leaves.get(f"{part}._target_") for part in (node, f"{node}.source"))
        is_ours = all(str(target).startswith("socialexp.") for target in targets)
        return is_ours and name not in self._raw[node]["source"] and self._leaves[key] not in (None, "en")


def _watching(node: dict[Any, Any], keys: set[str], prefix: str = "") -> dict[Any, Any]:
    """Return a copy of a plain config in which each of these keys notes that it was read."""
    copy: dict[Any, Any] = {}
    for index, (name, value) in enumerate(node.items()):
        if isinstance(value, dict):
            copy[name] = _watching(value, keys, f"{prefix}{name}.")
        elif (key := f"{prefix}{name}") in keys:
            copy |= {name: f"${{watched:'{key}',${{._{index}}}}}", f"_{index}": value}
        else:
            copy[name] = value
    return copy


def _root(key: str) -> str:
    return key.partition(".")[0]


def _within(key: str, node: str) -> bool:
    return key == node or key.startswith(f"{node}.")


def _hydra_knows(key: str) -> bool:
    kind: Any = HydraConf
    for name in key.split(".")[1:]:
        if not dataclasses.is_dataclass(kind):
            return True
        if (kind := {field.name: field.type for field in dataclasses.fields(kind)}.get(name)) is None:
            return key == "hydra.sweep.mode"  # The SLURM launcher reads it.
    return True


def _replaced(overrides: Sequence[str]) -> Iterator[str]:
    values: dict[str, str] = {}
    for item in overrides:
        key, value = key_of(item), item.partition("=")[2]
        # Hydra merges mappings, and a key may be deleted to be set afresh.
        if value and not value.startswith("{") and values.setdefault(key, value) != value:
            yield f"{key} is given more than once, and only its last value counts."


def _for_another_mode(overrides: Sequence[str], composed: Composed) -> Iterator[str]:
    keys = [key_of(item) for item in overrides]
    mode = "sweep" if composed.is_sweep else "run"
    if "run_dir" in keys and "run_dir" not in str(OmegaConf.to_container(composed.jobs[0].hydra[mode])):
        yield f"run_dir has no effect, since hydra.{mode}.dir names another folder."
    if composed.is_sweep:
        if "hydra.run.dir" in keys:
            yield "hydra.run.dir has no effect on a sweep, whose folder is run_dir or hydra.sweep.dir."
        if "hydra.mode=RUN" in overrides:
            yield "hydra.mode=RUN has no effect, since -m and the SLURM launcher always sweep."
    else:
        for key in keys:
            if any(_within(key.replace("/", "."), node) for node in _ONLY_IN_SWEEPS):
                yield f"{key} has no effect without -m."
