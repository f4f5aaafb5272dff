"""Replies that lie in a JSON file each, as 7973122 stored them, or under an identity that has changed."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from socialexp.io.disks import explained
from socialexp.io.files import check_format
from socialexp.io.hashing import digest
from socialexp.io.log_store import Size
from socialexp.models import cache
from socialexp.models.api.model import ApiModel
from socialexp.models.chat import ChatModel
from socialexp.pipeline import runtime

FOLDER = "replies"


class Packed(NamedTuple):
    moved: int
    damaged: int
    """How many files hold no reply. They are left where they are."""


def find(model: ChatModel, question: Any) -> Any | None:
    """Return the model's stored answer to a question that the reply store lacks under today's key."""
    job = runtime.current()
    has_files = job.lasting((FOLDER, job.cache_dir), reply_files().folder.is_dir)
    for identity in (
        [model.identity(), *_former_identities(model)] if has_files else _former_identities(model)
    ):
        key = digest([identity, question])
        with explained(job.cache_dir, "cache_dir"):
            # The file is read first, so that a reply which `pack` moves meanwhile is found in one place.
            answer = reply_files().get(key[: cache.KEY_LENGTH]) if has_files else None
        if answer is not None or (answer := cache.load(key)) is not None:
            return answer
    return None


def _former_identities(model: ChatModel) -> list[Any]:
    if not isinstance(model, ApiModel) or model.server in (model.server_id, model.url):
        return []
    return [["api", model.url, *model.identity()[2:]]]  # 7973122 kept the login and the query.


def reply_files() -> "ReplyFiles":
    return ReplyFiles(runtime.current().cache_dir / FOLDER)


class ReplyFiles:
    """A folder with one JSON file for each reply, named after its key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key[2:]}.json"

    def get(self, key: str) -> Any | None:
        """Return the key's reply, or None if it has none or its file is damaged."""
        path = self._path(key)
        try:
            record = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        if not isinstance(record, dict):
            return None
        check_format(record, path)
        return record.get("reply")

    def pack(self) -> Packed:
        """Move the replies into the store. Jobs may run meanwhile, and it may be killed.

        A file is deleted only after the store has been forced to disk and has given its reply back.
        """
        if not self.folder.is_dir():
            return Packed(0, 0)
        cache.current().prepare()
        moved = damaged = 0
        for key in self:
            if cache.load(key) is None and (reply := self.get(key)) is not None:
                cache.save(key, reply)
        cache.current().sync()
        for key in self:
            if cache.load(key) is not None:
                self._path(key).unlink(missing_ok=True)
                moved += 1
            elif self.get(key) is None:
                damaged += 1
        for folder in (*self._subfolders(), self.folder):
            with suppress(OSError):
                folder.rmdir()
        return Packed(moved, damaged)

    def __iter__(self) -> Iterator[str]:
        """Yield the keys, listing one subfolder at a time."""
        for folder in self._subfolders():
            names = (path.stem for path in _inside(folder) if path.suffix == ".json")
            yield from (folder.name + name for name in names if not name.startswith("."))

    def size(self) -> Size:
        files = total = 0
        for folder, _, names in os.walk(self.folder):
            files += 1 + len(names)
            total += sum(Path(folder, name).lstat().st_size for name in names)
        return Size(sum(1 for _ in self), files, total)

    def _subfolders(self) -> list[Path]:
        return [path for path in _inside(self.folder) if path.is_dir() and not path.is_symlink()]


def _inside(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []
