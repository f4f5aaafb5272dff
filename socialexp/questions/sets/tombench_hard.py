"""ToMBench-Hard (the Social-R1 paper's own set). Its columns are matched by name, as in a user's file."""

from dataclasses import field
from pathlib import Path
from typing import ClassVar, Literal

from socialexp.errors import UserError
from socialexp.io.tables import SUFFIXES
from socialexp.pipeline.component import component, unkeyed
from socialexp.questions.item import Item
from socialexp.questions.sample import refuse_shared
from socialexp.questions.sets.columns import Columns
from socialexp.questions.sets.own import read_questions
from socialexp.questions.sets.published import Published, Unavailable, unpinned_copy

REPOSITORY = "Jincenzi/ToMBench_Hard"
FILE_WORDS = {"train": ("train",), "test": ("test", "val")}
HOW_TO_GET = {
    "test": (
        f"Get ToMBench-Hard from huggingface.co/datasets/{REPOSITORY}, or as ToMBench_Hard_val.csv from "
        "github.com/jincenziwu/SocialR1, and give the file as benchmark.path (for training, data.test_path)."
    ),
    "train": (
        "ToMBench-Hard's training split may not be public. If you have it, give the file as data.path; "
        "otherwise use data=bigtom."
    ),
}


@component
class ToMBenchHard(Published):
    """ToMBench-Hard's test questions."""

    columns: Columns = field(default_factory=Columns)

    def files(self) -> list[Path]:
        return [_file_of("test", self.path)]

    def load(self) -> list[Item]:
        return read_questions(self.files()[0], self.columns)


@component
class ToMBenchHardTraining(ToMBenchHard):
    """ToMBench-Hard's training questions, checked for overlap with its test questions."""

    trainable: ClassVar[bool] = True

    test_path: Path | None = unkeyed(None)
    """The test file for the overlap check. By default it is found in `path` if a folder, or else fetched."""

    def files(self) -> list[Path]:
        beside = self.path if self.path and self.path.is_dir() else None
        return [_file_of("train", self.path), _file_of("test", self.test_path or beside)]

    def load(self) -> list[Item]:
        training, test = (read_questions(path, self.columns) for path in self.files())
        refuse_shared(training, test, "tombench_hard")
        return training


def _file_of(split: Literal["train", "test"], path: Path | None) -> Path:
    """Return `path` if it is a file, or else the file named after the split in that folder or on the Hub."""
    if path and not path.is_dir():
        return path
    folder = path or unpinned_copy("tombench_hard", REPOSITORY, HOW_TO_GET[split])
    tables = sorted(file for file in folder.rglob("*") if file.suffix.lower() in SUFFIXES)
    for word in FILE_WORDS[split]:
        named = [file for file in tables if word in file.name.lower()]
        if len(named) > 1:
            raise UserError(
                f"{named[0]} and {named[1]} could both be the {split} split. Give one as the path."
            )
        if named:
            return named[0]
    error = UserError if path else Unavailable
    raise error(f"{folder} has no file named after the {split} split. {HOW_TO_GET[split]}")
