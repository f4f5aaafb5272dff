"""The common format into which every question benchmark is loaded."""

import string
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from socialexp.pipeline.component import component

LETTERS = string.ascii_uppercase


@dataclass(frozen=True)
class Item:
    """One multiple-choice question about a story."""

    id: str
    story_id: str
    """The story's id. Its items form one cluster in confidence intervals, and stay in the same split."""
    story: str
    question: str
    options: tuple[str, ...]
    """The options' texts, without their letters."""
    answer: int
    """The index of the correct option."""
    categories: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The labels by which results are broken down, such as {"ability": "belief"}."""
    language: str = "en"
    part_of: str | None = None
    """The id of a multi-part question. Its items count as one question, which is right only if all are."""
    rationale: tuple[str, ...] = ()
    """Reference reasoning, one text per stage, where the data has it."""
    mistaken_rationale: tuple[str, ...] = ()
    """Reasoning in the form of `rationale` that reaches a wrong option. Rules can then rate a trace."""
    distracted_story: str | None = None
    """The story with irrelevant events added that leave the answer as it is."""
    world: Mapping[str, Any] | None = field(default=None, hash=False)
    """The hidden facts of a generated story, as JSON, for rules to rate reasoning against."""

    @property
    def suits_rules(self) -> bool:
        """Whether rules can rate reasoning about it."""
        return bool(self.world or self.mistaken_rationale)


@component
class QuestionSet(ABC):
    """A source of multiple-choice items, for a benchmark or for training."""

    trainable: ClassVar[bool] = False
    """Whether a method may train on it."""

    @abstractmethod
    def load(self) -> list[Item]: ...

    def check(self) -> None:
        self.load()

    def notes(self) -> list[str]:
        """Return caveats to show beside results that used this set."""
        return []
