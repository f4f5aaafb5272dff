"""Locks on files. Each keeps out other threads, processes and nodes, and is freed when its holder dies.

On Linux they are record locks that belong to an open file (`F_OFD_SETLK`). `flock`, which `filelock` takes,
holds within one node only on GPFS, and plain record locks do not keep a process's own threads apart.
Other systems get `flock`.
"""

import errno
import fcntl
import math
import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

RECORD_LOCKS = sys.platform == "linux"
F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW = 36, 37, 38
"""Linux's numbers, since a Python that was built against an old C library does not have the names."""
_RECORD = struct.Struct("h30x")
"""Linux's `struct flock`: the kind of lock, and zeros, which stand for the whole file."""
_KINDS = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}
FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.05


class Lock:
    """A lock on a file that serves no other purpose, and is made if it is missing.

    Many may hold a `shared` lock at once, and need only be allowed to read the file.
    """

    def __init__(self, path: Path, shared: bool = False) -> None:
        self.path, self._shared = path, shared
        self._held = ExitStack()

    def acquire(self, seconds: float = math.inf) -> bool:
        """Take the lock, waiting at most so long, and return whether it was taken."""
        deadline, pause = time.monotonic() + seconds, FIRST_PAUSE
        while not self._try():
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        return True

    def _try(self) -> bool:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Not through a link: a folder that someone sent must not have us make a file elsewhere.
        flags = (os.O_RDONLY if self._shared else os.O_RDWR) | os.O_CREAT | os.O_NOFOLLOW
        with ExitStack() as stack:
            file = stack.enter_context(os.fdopen(os.open(self.path, flags, 0o666), "rb", buffering=0))
            if not _set(file.fileno(), fcntl.LOCK_SH if self._shared else fcntl.LOCK_EX):
                return False
            stack.callback(_set, file.fileno(), fcntl.LOCK_UN)
            self._held = stack.pop_all()
        return True

    def close(self) -> None:
        """Free the lock, if this object holds it."""
        self._held.close()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def locked(file: int) -> Iterator[None]:
    """Hold the exclusive lock of a file that is open for writing."""
    _set(file, fcntl.LOCK_EX, wait=True)
    try:
        yield
    finally:
        _set(file, fcntl.LOCK_UN)  # Closing would not free it if a child was forked meanwhile.


def is_locked(path: Path) -> bool:
    """Return whether anyone holds a lock on the file. It writes nothing."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if not RECORD_LOCKS:
            return not _set(file.fileno(), fcntl.LOCK_EX)
        in_the_way = fcntl.fcntl(file, F_OFD_GETLK, _RECORD.pack(fcntl.F_WRLCK))
        return _RECORD.unpack(in_the_way) != (fcntl.F_UNLCK,)
    return False


def _set(file: int, operation: int, wait: bool = False) -> bool:
    """Apply one of `flock`'s operations to the whole file. Return False if another's lock is in the way."""
    try:
        if RECORD_LOCKS:
            fcntl.fcntl(file, F_OFD_SETLKW if wait else F_OFD_SETLK, _RECORD.pack(_KINDS[operation]))
        else:
            fcntl.flock(file, operation if wait else operation | fcntl.LOCK_NB)
    except OSError as error:
        if wait or error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True
