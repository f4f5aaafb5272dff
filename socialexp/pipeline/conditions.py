"""What a stage's result rests on besides its key, and must therefore still hold when it is used again.

These are the things that no key can cover: whatever a user's code or an edited file turned out to read, and
the defaults, which keys leave out so that a new field changes none. A stage that was built under other
conditions is kept, and the new result gets a folder beside it.
"""

import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest, path_digest
from socialexp.io.secrets import without_secrets
from socialexp.pipeline import code, reads, runtime

FILE = ".conditions.json"

_NOT_INPUTS = ("/dev", "/proc", "/sys", str(code.ROOT), *map(sysconfig.get_path, ("stdlib", "purelib")))


def write(draft: Path, fixed: dict[str, Any], reach: code.Reach, keyed: list[Path]) -> None:
    """Record the conditions in a draft, beside those of its earlier attempts."""
    stored = load_json(draft / FILE) if (draft / FILE).exists() else {}
    files = {_portable(module, path): _as_read(module, path) for module, path in files_read(reach, keyed)}
    looked_up = {name: digest(value)[:16] for name, value in variables_read(reach).items()}
    found = {"fixed": fixed, "files": files, "variables": looked_up}
    write_json(draft / FILE, {kind: stored.get(kind, {}) | found[kind] for kind in found})


def broken(folder: Path, fixed: dict[str, Any]) -> str | None:
    """Return the first of a folder's conditions that no longer holds, or None if all do."""
    if not (folder / FILE).exists():
        return None
    stored = load_json(folder / FILE)
    for name, value in stored["fixed"].items():
        if fixed.get(name, value) != value:
            return name
    for name, value in stored["variables"].items():
        if digest(os.environ.get(name))[:16] != value:
            return f"the variable {name}"
    for name, value in stored["files"].items():
        if _content(path := _located(name)) != value:
            return f"the content of {path}"
    return None


def files_read(reach: code.Reach, keyed: list[Path]) -> Iterator[tuple[str, str]]:
    """Yield each of the user's modules with each path that it has read, apart from those in `keyed`."""
    job = runtime.current()
    places = (*map(Path, _NOT_INPUTS), job.cache_dir, job.scratch(), *keyed)
    left_out = [place.resolve() for place in places]
    found = [(module, path) for module in _modules(reach) for path in list(reads.paths[module])]
    if reach.imports_by_name:
        found += [(min(_modules(reach)), path) for path in _other_modules(reach)]
    for module, path in found:
        is_left_out = any(map(Path(path).resolve().is_relative_to, left_out))
        if not (is_left_out or path in reads.written[module]):
            yield module, path


def _other_modules(reach: code.Reach) -> list[str]:
    """Return the file of every module of the user's that has been imported and is in no key."""
    program = vars(sys.modules["__main__"]).get("__file__")
    known = {program, *(str(code.path_of(name)) for name in reach.theirs)}
    return [path for path in reads.imported.keys() - known if "site-packages" not in Path(path).parts]


def variables_read(reach: code.Reach) -> dict[str, str | None]:
    """Return the environment variables that the user's modules have looked up, apart from secrets."""
    return without_secrets({k: v for module in _modules(reach) for k, v in reads.variables[module].items()})


def forget_our_reads() -> None:
    """Forget what our own modules read for an earlier job, unless it is still as it was.

    Unlike a user's, they keep nothing that they have read, so it is no input of the next job.
    """
    for module in filter(reads.is_keyed, {*reads.paths, *reads.variables}):
        files, variables = reads.paths[module].items(), reads.variables[module].items()
        reads.paths[module] = {path: then for path, then in files if reads.stamp(path) == then}
        reads.variables[module] = {name: then for name, then in variables if os.environ.get(name) == then}


def _modules(reach: code.Reach) -> set[str]:
    return reach.theirs | reach.edits().keys() | {cls.__module__ for cls in reach.typed}


def _portable(module: str, path: str) -> str:
    """Name a file beside a module by its place from there, so that the project may move."""
    if (home := code.path_of(module)) and Path(path).is_relative_to(home.parent):
        return f"{module}:{Path(path).relative_to(home.parent)}"
    return f":{path}"


def _located(name: str) -> Path:
    module, _, path = name.partition(":")
    home = code.path_of(module) if module else None
    return home.parent / path if home else Path(path)


def _as_read(module: str, path: str) -> str | None:
    then = reads.paths[module].get(path, reads.imported.get(path))
    return _content(Path(path)) if reads.stamp(path) == then or Path(path).is_dir() else "changed since"


def _content(path: Path) -> str | None:
    if path.is_dir():
        return digest(sorted(child.name for child in path.iterdir() if child.name[0] not in "._"))
    return path_digest(path) if path.is_file() else None
