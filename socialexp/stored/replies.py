"""Replies as the first release stored them: one JSON file each, under the first 40 digits of its key."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from socialexp.io.files import check_format
from socialexp.io.log_store import Size


class ReleasedReplies:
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

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def __iter__(self) -> Iterator[str]:
        """Yield the keys, listing one subfolder at a time."""
        for folder in self._subfolders():
            names = (path.stem for path in _inside(folder) if path.suffix == ".json")
            yield from (folder.name + name for name in names if not name.startswith("."))

    def remove_empty_folders(self) -> None:
        for folder in (*self._subfolders(), self.folder):
            with suppress(OSError):
                folder.rmdir()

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
