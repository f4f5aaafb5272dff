"""Listing and removing stored stages, and keeping those that a running job needs from being removed.

A job holds a shared lock on a file beside each of its stages until it ends. Removing one takes that lock
alone. The operating system frees the locks of a job that dies.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from socialexp.errors import UserError
from socialexp.io.disks import explained
from socialexp.io.locks import Lock, is_locked
from socialexp.pipeline import runtime
from socialexp.pipeline.stages import RECORD

IN_USE, BUILDING, REMOVED = ".use", ".lock", ".removed"
_FOLDER = re.compile(r"([^.]+-[0-9a-f]{20,})(?:\.partial|\.old|\.removed)?")


def hold(folders: Iterable[Path]) -> None:
    """Keep the stages in these folders, built or not, from being removed until the job ends."""
    for folder in folders:
        runtime.current().lasting((IN_USE, folder), partial(_shared_lock, folder.with_suffix(IN_USE)))


def _shared_lock(path: Path) -> Lock | None:
    with suppress(OSError):  # A read-only cache still serves its stages.
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666))
    if not path.exists():
        return None
    with explained(path.parent, "cache_dir"):
        (lock := Lock(path, shared=True)).acquire()
    return lock


@dataclass(frozen=True)
class StoredStage:
    """A stage in the cache: its finished folder, its draft, or both."""

    place: Path
    """The folder of its finished result, which need not exist."""
    folders: Sequence[Path]

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def done(self) -> bool:
        return (self.place / RECORD).exists()

    @property
    def _lock_files(self) -> list[Path]:
        return [self.place.with_suffix(IN_USE), self.place.with_suffix(BUILDING)]

    def in_use(self) -> bool:
        with suppress(OSError):  # A disk without locks can still be listed.
            return any(map(is_locked, self._lock_files))
        return False

    def take(self, locks: ExitStack) -> bool:
        """Lock every job out until `locks` closes, or return False if one has the stage."""
        return all(locks.enter_context(closing(Lock(path))).acquire(seconds=0) for path in self._lock_files)


def stored_stages(cache_dir: Path) -> list[StoredStage]:
    found = defaultdict(list)
    for path in sorted((cache_dir / "stages").glob("*")):
        if (match := _FOLDER.fullmatch(path.name)) and path.is_dir():
            found[path.with_name(match[1])].append(path)
    return [StoredStage(place, folders) for place, folders in found.items()]


def remove(stages: Sequence[StoredStage]) -> None:
    """Delete all of these stages. If a running job has any of them, raise `UserError` and delete none."""
    with ExitStack() as locks:
        for stage in stages:
            if not stage.take(locks):
                raise UserError(f"A running job uses {stage.name}, so nothing was removed. Wait for its end.")
        for stage in stages:
            # It is renamed first, so that a kill leaves no half of a stage under its name.
            _delete(trash := stage.place.with_suffix(REMOVED))
            for folder in filter(os.path.lexists, stage.folders):
                _delete(folder.rename(trash))


def _delete(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def bytes_under(folder: Path) -> int:
    """Return the size of all files under the folder. Links are not followed, and jobs may write meanwhile."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
