"""Folder names derived from a command's overrides, so that running it again finds the same folder."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from socialexp.io.hashing import digest
from socialexp.report.neutral import is_neutral
from socialexp.stored.runs import earlier_settings

_NAMED = ("task", "experiment", "variant", "method", "model", "benchmark", "scale", "seed")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def settings(overrides: Iterable[str]) -> list[str]:
    """Return the overrides that decide what a job computes."""
    return [item for item in overrides if not is_neutral(key_of(item))]


def folder_name(overrides: Iterable[str]) -> str:
    """Return a readable name for a job's folder, ending in a hash of its settings."""
    return _name(settings(overrides))


def folder_in(parent: Path, overrides: Sequence[str]) -> Path:
    """Return a command's default folder under `parent`: the one that it has there, or else a new one."""
    stored = parent / _name(earlier_settings(overrides))
    return stored if stored.is_dir() else parent / folder_name(overrides)


def _name(chosen: Sequence[str]) -> str:
    values = {key_of(item): item.partition("=")[2] for item in chosen}
    words = [f"seed{values[key]}" if key == "seed" else values[key] for key in _NAMED if key in values]
    readable = re.sub(r"[^\w-]+", "_", "-".join(words))[:80] or "run"
    return f"{readable}-{digest(sorted(chosen))[:6]}"
