"""Watching which files, folders and environment variables each module reads, and when it was imported.

No reading of a user's source can tell this, since its code may work out the names as it runs.
"""

import functools
import os
import re
import sys
import threading
from collections import defaultdict
from types import FrameType
from typing import Any

Stamp = tuple[int, int] | None
"""A file's modification time and size, or None if there is no such file."""

paths: dict[str, dict[str, Stamp]] = defaultdict(dict)
"""For each module, the paths that it has read or listed, as it named them and as they then were."""
variables: dict[str, dict[str, str | None]] = defaultdict(dict)
"""For each module, the environment variables that it has looked up, with the values that it got."""
written: dict[str, set[str]] = defaultdict(set)
"""For each module, the files that it has opened to write. They are its output, even if it reads them back."""
imported: dict[str, Stamp] = {}
"""Each source file that has been run as a module, as it then was."""

SCIENCE = ("dialogue", "evaluation", "methods", "models", "questions", "training")
_KEYED = re.compile(rf"socialexp\.(?!models\.(api|cache)\b)({'|'.join(SCIENCE)})\b")
_WATCHED = frozenset({"open", "os.listdir", "os.scandir", "exec"})


@functools.cache
def watch() -> None:
    """Start watching, for the rest of the process."""
    sys.addaudithook(_audit)
    environment: Any = type(os.environ)  # Python raises no audit event for a lookup in it.
    look_up = environment.__getitem__

    def noted(self: Any, name: Any) -> Any:
        frame, value = sys._getframe(1), None
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        try:
            return (value := look_up(self, name))
        finally:
            # Only the caller: what a library looks up for itself, such as a rank, is no input of its user.
            if isinstance(name, str) and (module := _module_of(frame)) in _readers(frame):
                variables[module][name] = value

    environment.__getitem__ = noted


@functools.cache
def is_keyed(module: str) -> bool:
    """Return whether this is a module of ours that computes results. The others only carry and store them."""
    return bool(_KEYED.match(module))


def stamp(path: str | os.PathLike[str]) -> Stamp:
    try:
        stat = os.stat(path)  # noqa: PTH116  This runs at every import, where a Path would cost more.
    except (OSError, ValueError):
        return None
    return stat.st_mtime_ns, stat.st_size


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _WATCHED:
        return
    subject = arguments[0]
    if event == "exec":
        if getattr(subject, "co_name", None) == "<module>" and subject.co_filename.endswith(".py"):
            imported[subject.co_filename] = stamp(subject.co_filename)
    elif isinstance(subject, str | os.PathLike) and (readers := _readers(sys._getframe().f_back)):
        path = os.fsdecode(subject)
        for module in readers:
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
                written[module].add(path)
            else:
                paths[module][path] = stamp(path)


def _readers(frame: FrameType | None) -> set[str]:
    """Return the modules on whose behalf this frame reads: those above it, up to socialexp or an import.

    What a program reads at its own top level is nobody's input, unless it calls a component to do so.
    """
    modules: set[str] = set()
    of_component: set[str] = set()
    while frame:
        module = _module_of(frame)
        if module.startswith(("importlib._", "_frozen_importlib")):
            return modules
        if (package := module.partition(".")[0]) in sys.stdlib_module_names:
            pass
        elif package != "socialexp":
            modules.add(module)
            owner = frame.f_globals.get(frame.f_code.co_qualname.partition(".")[0])
            if isinstance(owner, type) and "__pydantic_config__" in vars(owner):
                of_component |= modules
        elif not module.startswith("socialexp.io."):
            return modules | {module} if is_keyed(module) else modules
        frame = frame.f_back
    return of_component if threading.current_thread() is threading.main_thread() else modules


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
