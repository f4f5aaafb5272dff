"""The reply cache, which all jobs share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from socialexp.io.disks import check_writable, explained
from socialexp.io.log_store import LogStore, Size
from socialexp.pipeline import runtime

STORE = "reply_store"
KEY_LENGTH = 40
"""How many of a key's hexadecimal digits the store keeps."""


class ReplyCache:
    """The replies under one `cache_dir`. Opening it and loading from it write nothing."""

    def __init__(self, cache_dir: Path) -> None:
        self._cache_dir = cache_dir
        self._prepared = False
        with self.explained():
            self.store = LogStore(cache_dir / STORE)

    def explained(self) -> AbstractContextManager[None]:
        return explained(self._cache_dir, "cache_dir")

    def check(self) -> None:
        """Raise `UserError` if the disk would take no reply. It changes nothing."""
        check_writable(self.store.folder, "cache_dir")

    def prepare(self) -> None:
        """Make the store ready for replies, or raise `UserError`. Only the first call does any work."""
        if not self._prepared:
            self.check()
            with self.explained():
                self.store.create()
            self._prepared = True

    def sync(self) -> None:
        """Force the saved replies onto the disk, before deleting the only other way to get them."""
        self.prepare()
        with self.explained():
            self.store.sync()

    def size(self) -> Size:
        """Return the store's replies, files and bytes."""
        with self.explained():
            return self.store.size()


def current(free: bool = False) -> ReplyCache:
    """Return the job's reply cache. A trial has another for the replies that are `free`."""
    job = runtime.current()
    folder = job.trial.folder if free and job.trial else job.cache_dir
    return job.lasting((STORE, folder), lambda: ReplyCache(folder))


def load(key: str, free: bool = False) -> Any | None:
    """Return the key's reply, or None. A damaged entry counts as missing, and so costs one call."""
    with (replies := current(free)).explained():
        return replies.store.get(key[:KEY_LENGTH])


def save(key: str, reply: Any, free: bool = False) -> None:
    """Store a reply. Once this returns, a kill of the process does not lose it. Any thread may call it."""
    with (replies := current(free)).explained():
        replies.store.put(key[:KEY_LENGTH], reply)
