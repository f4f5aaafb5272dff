"""The one shape that every question benchmark is read into."""

import string
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from socialexp.core.component import component

LETTERS = string.ascii_uppercase


@dataclass(frozen=True)
class Item:
    id: str
    story_id: str
    """Items on one story are one cluster in intervals, and stay on one side of a split."""
    story: str
    question: str
    options: tuple[str, ...]
    """Without their letters."""
    answer: int
    """An index into `options`."""
    categories: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What results are broken down by, such as {"ability": "belief"}."""
    language: str = "en"
    part_of: str | None = None
    """Items that share this count as one question, which is right only if all of them are."""
    rationale: tuple[str, ...] = ()
    """Reference reasoning, one text per stage, where the data has it."""
    distracted_story: str | None = None
    """The story with irrelevant events added that leave the answer as it is."""
    world: Mapping[str, object] | None = field(default=None, hash=False)
    """The hidden facts of a generated story, as JSON, for rules to rate reasoning against."""


@component
class QuestionSet(ABC):
    trainable: ClassVar[bool] = False
    """Whether a method may train on it."""

    @abstractmethod
    def load(self) -> list[Item]: ...

    def check(self) -> None:
        self.load()

    def notes(self) -> list[str]:
        """Caveats to show beside results that used it."""
        return []
