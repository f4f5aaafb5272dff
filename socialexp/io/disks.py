"""Finding out early that a folder cannot be written, and saying why and what to do about it."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from socialexp.errors import UserError, full_disk
from socialexp.io.locks import locked


def check_writable(folder: Path, setting: str) -> None:
    """Raise `UserError` unless a file can be made, written and locked in `folder`, which need not exist yet.

    It tries, since permission bits do not tell of quotas, inodes or read-only mounts. It leaves no file.
    """
    with (
        explained(folder, setting),
        tempfile.NamedTemporaryFile(dir=nearest_existing(folder), prefix=".") as file,
    ):
        file.write(b"\n")
        with locked(file.fileno()):
            file.flush()


@contextmanager
def explained(folder: Path, setting: str) -> Iterator[None]:
    """Turn an `OSError` into a `UserError` about `folder`, whose place the user chose with `setting`."""
    try:
        yield
    except OSError as error:
        advice = disk_problem(error, folder) or f"Cannot use {folder} ({error}). Mend that."
        raise UserError(f"{advice} Or set {setting} to another folder.") from None


def disk_problem(error: BaseException, path: Path | None = None) -> str | None:
    """Return the cause and a remedy if the error is a disk's refusal, and otherwise None.

    `path` is what was being written, and by default the file that the error names.
    """
    if not isinstance(error, OSError) or not (path or isinstance(error.filename, str | Path)):
        return full_disk(error)
    path = path or Path(error.filename)
    match error.errno:
        case errno.ENOSPC if _lacks_inodes(path):
            return (
                f"The disk that holds {path} has no inodes left, so it takes no new file, however small. "
                "Delete many small files there (`du --inodes` finds them), and run the same command."
            )
        case errno.EDQUOT:
            return (
                f"Your quota on the disk that holds {path} is used up, in bytes or in number of files. "
                "Delete some, or have the quota raised, and run the same command."
            )
        case errno.EROFS:
            return f"Cannot write to {path}: its disk is read-only. Work on a copy, on a disk that is not."
        case errno.EACCES | errno.EPERM:
            return f"You lack the permission to use {path}. If it is read-only, make it writable or copy it."
        case errno.ENOTDIR | errno.EEXIST if (blocker := nearest_existing(path)).is_file():
            return f"Cannot make {path}: the file {blocker} is in the way. Move it."
        case errno.ENOLCK | errno.ENOSYS if error.filename is None:
            return (
                f"The disk that holds {path} has no working file locks. "
                "NFS needs its lock service running, and Lustre the flock mount option."
            )
    return full_disk(error)


def nearest_existing(path: Path) -> Path:
    """Return the path if it exists, and otherwise the nearest of its parents that does."""
    path = path.absolute()
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def _lacks_inodes(path: Path) -> bool:
    disk = os.statvfs(nearest_existing(path))
    return disk.f_files > 0 and disk.f_favail == 0  # A disk with no fixed number of inodes reports none.
