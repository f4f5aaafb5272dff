"""Finding the overrides and keys that would have no effect.

A job reads its `task` node and its settings, and through their interpolations the rest of its config.
Any key that cannot be reached in that way is unread. The keys inside a class's node are checked by the class.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hydra.conf import HydraConf
from omegaconf import DictConfig, OmegaConf

from socialexp.cli.build import SHARED
from socialexp.cli.compose import Composed
from socialexp.errors import UserError
from socialexp.stored.configs import present_override
from socialexp.tasks.job import Settings
from socialexp.tasks.names import key_of

ALWAYS_READ = ("task", "run_dir", "hydra", *Settings.__annotations__)
SOMETIMES_READ = (*SHARED, "api", "analyses", "force", "evaluate_before")
"""Our top-level keys that only some tasks and methods read."""
PASSED_ON = {f"{node}.{key}" for node in ("benchmark", "data") for key in ("path", "language", "columns")}
"""Keys that every benchmark or data set accepts, and that work only if its `source` refers to them."""

_CHOOSE_OTHERS = ("method", "model", "benchmark", "credit", "api")
"""These groups also choose other groups' options, so they have an effect even if their node is unread."""
_ONLY_IN_SWEEPS = re.compile(r"hydra[./](sweep|sweeper|launcher)\b")
_REFERENCE = re.compile(r"\$\{\s*(?:[\w.]+:\s*['\"]?)?([\w.]+)(?![\w.]*:)")


def check_overrides(overrides: Sequence[str], composed: Composed) -> list[str]:
    """Raise `UserError` for an added key that no job reads. Return a warning for all else that does nothing.

    Call it before the folders are written into the configs, since their interpolations read keys too.
    """
    readers = [_Reader(config) for config in composed.jobs]
    warnings = [*_replaced(overrides), *_for_another_mode(overrides, composed, readers[0])]
    typed: set[str] = set()
    for item in (present_override(item) for item in overrides if not item.startswith("~")):
        unread = set.intersection(*(reader.unread(key_of(item)) for reader in readers))
        typed |= unread
        if not unread:
            continue
        key = min(unread)
        is_ours = _root(key) in SOMETIMES_READ and not any(_within(key, other) for other in PASSED_ON)
        # A callback is given the whole config, and may read any of it.
        if item.startswith("+") and not is_ours and not composed.jobs[0].hydra.callbacks:
            raise UserError(f"Nothing reads the key {key}. Remove it, or add --cfg job to list the keys.")
        warnings.append(f"{key} has no effect, since nothing in this command reads it.")
    in_files = set.intersection(*(reader.stray() for reader in readers)) - typed
    return warnings + [f"A config file sets {key}, which nothing reads." for key in sorted(in_files)[:3]]


class _Reader:
    """What one job reads of its config."""

    def __init__(self, config: DictConfig) -> None:
        raw: Any = OmegaConf.to_container(config)
        self.groups = set(raw["hydra"]["runtime"]["choices"])
        del raw["hydra"]["overrides"], raw["hydra"]["job"]["override_dirname"]
        self.leaves = dict(_leaves(raw))
        waiting = {key: found for key, value in self.leaves.items() if (found := _references(key, value))}
        self.referred: set[str] = set()
        while reached := [key for key in waiting if self._reads(key)]:
            self.referred.update(*map(waiting.pop, reached))
        if self._reads("api.name"):
            self.referred.add("api")  # A role that takes the name takes all its keys.

    def _reads(self, key: str) -> bool:
        return _root(key) in ALWAYS_READ or self._refers_to(key)

    def _refers_to(self, key: str) -> bool:
        return any(_within(key, other) or _within(other, key) for other in self.referred)

    def unread(self, key: str) -> set[str]:
        """Return what an override of this key or group sets in vain."""
        under = [leaf for leaf in self.leaves if _within(leaf, key)]
        if key in self.groups:
            return {key} if under and key not in _CHOOSE_OTHERS and not self._reads(key) else set()
        if _root(key) == "hydra":
            return {leaf for leaf in under if not _hydra_knows(leaf) and not self._refers_to(leaf)}
        return {leaf for leaf in under if not self._reads(leaf) or self._stops_short(leaf)}

    def _stops_short(self, key: str) -> bool:
        """Return whether this is a value for a source of ours that does not take it."""
        if not (field := next((one for one in PASSED_ON if _within(key, one)), None)):
            return False
        node = _root(key)
        ours = (self.leaves.get(f"{part}._target_") for part in (node, f"{node}.source"))
        taken = any(_within(other, field) for other in self.referred)
        is_neutral = self.leaves[key] in (None, "en")
        return all(str(target).startswith("socialexp.") for target in ours) and not (taken or is_neutral)

    def stray(self) -> set[str]:
        """Return the unread keys outside the groups' nodes. A preset's `credit` suits only some rules."""
        known = (*SOMETIMES_READ, *self.groups, "credit")
        return {key for key in self.leaves if _root(key) not in known and not self._reads(key)}


def _leaves(node: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _references(key: str, value: Any) -> set[str]:
    """Return the keys that a value's interpolations name, also as a resolver's first argument."""
    found = set()
    for name in _REFERENCE.findall(str(value)):
        up = len(name) - len(name.lstrip("."))
        found.add(".".join([*(key.split(".")[:-up] if up else ()), name.strip(".")]).strip("."))
    return found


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
    for item in map(present_override, overrides):
        key, value = key_of(item), item.partition("=")[2]
        # Hydra merges mappings, and a key may be deleted to be set afresh.
        if value and not value.startswith("{") and values.setdefault(key, value) != value:
            yield f"{key} is given more than once, and only its last value counts."


def _for_another_mode(overrides: Sequence[str], composed: Composed, first: _Reader) -> Iterator[str]:
    keys = [key_of(item) for item in overrides]
    folder = "hydra.sweep.dir" if composed.is_sweep else "hydra.run.dir"
    if "run_dir" in keys and "run_dir" not in _references(folder, first.leaves[folder]):
        yield f"run_dir has no effect, since {folder} names another folder."
    if composed.is_sweep:
        if "hydra.run.dir" in keys:
            yield "hydra.run.dir has no effect on a sweep, whose folder is run_dir or hydra.sweep.dir."
        if "hydra.mode=RUN" in overrides:
            yield "hydra.mode=RUN has no effect, since -m and the SLURM launcher always sweep."
    else:
        yield from (f"{key} has no effect without -m." for key in keys if _ONLY_IN_SWEEPS.match(key))
