"""Where a public set's files come from: a pinned address, the Hugging Face Hub, or the user's copy."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from socialexp.errors import UserError
from socialexp.io.downloads import data_file, hub_snapshot, manifest
from socialexp.io.entries import placed_records
from socialexp.pipeline.component import component, unkeyed
from socialexp.questions.item import Item, QuestionSet


class Unavailable(UserError):
    """A set's files cannot be obtained. A suite skips such a set, whereas a malformed file stops it."""


@component
class Published(QuestionSet):
    """A public question set, read from a download or from the user's copy."""

    path: Path | None = unkeyed(None)
    """The user's copy. The cache key depends on the files' contents (see `contents`), not on this path."""

    @abstractmethod
    def files(self) -> list[Path]:
        """Return every file that `load` reads. Raises `Unavailable`, with how to get them."""

    def contents(self) -> list[Path]:
        return self.files()


@component
class Pinned(Published):
    """A set whose files are listed, with their addresses and hashes, in io/downloads.json."""

    folder: ClassVar[str]

    def files(self) -> list[Path]:
        names = [name for name in manifest() if name.startswith(f"{self.folder}/")]
        if self.path is None:
            try:
                return [data_file(name) for name in names]
            except UserError as error:
                raise Unavailable(str(error)) from None
        if len(names) == 1 and not self.path.is_dir():
            return [self.path]
        return in_folder(self.path, [Path(name).name for name in names])

    def items_from(self, read: Callable[[dict[str, Any], str, int], list[Item]]) -> list[Item]:
        """Return the items of `read(record, file stem, number in the file from 1)` for every record."""
        items = []
        for path in self.files():
            if not (records := placed_records(path)):
                raise UserError(f"{path} is empty. Restore it as the set was published.")
            for number, (place, record) in enumerate(records, 1):
                with as_published(f"{place},"):
                    items += read(record, path.stem, number)
        return items


def in_folder(folder: Path, names: list[str]) -> list[Path]:
    for name in names:
        if not (folder / name).is_file():
            raise UserError(f"{folder} should be a folder that holds {name}, as the set was published.")
    return [folder / name for name in names]


def unpinned_copy(name: str, repository: str | None, remedy: str) -> Path:
    """Return the folder `name` in `SOCIALEXP_DATA` if that is set, and otherwise a download from the Hub."""
    if root := os.environ.get("SOCIALEXP_DATA"):
        if (folder := Path(root) / name).is_dir():
            return folder
        raise Unavailable(f"SOCIALEXP_DATA is set and has no folder {name}. {remedy}")
    if repository is None:
        raise Unavailable(remedy)
    if snapshot := hub_snapshot(repository, "dataset"):
        return snapshot
    raise Unavailable(f"The data set {repository} could not be fetched from the Hugging Face Hub. {remedy}")


@contextmanager
def as_published(place: object) -> Iterator[None]:
    """Turn an error from parsing a malformed record into a `UserError` that names `place`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(
            f"{place} is not laid out as the set was published: {problem}. "
            "For questions of your own, use benchmark=questions."
        ) from None
