"""What cloning and the reward models learn from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from socialexp.core.component import component
from socialexp.models.messages import Message


@dataclass(frozen=True)
class Example:
    """A reply to imitate."""

    messages: Sequence[Message]
    reply: str
    thinking: bool | None = None
    """As in the `Request` that will ask for such a reply."""
    weight: float = 1.0
    """Of each of the reply's tokens. A batch's loss is the weighted mean over its taught tokens."""


@dataclass(frozen=True)
class ScoredExample:
    """A reply, and the score that a reward model should give it."""

    messages: Sequence[Message]
    reply: str
    target: float
    group: str
    """Examples of one group, such as a scenario, are all trained on or all held out."""
    alternatives: Sequence[tuple[str, float]] = ()
    """Other replies with their targets, of which only the differences among them are known."""


@dataclass(frozen=True)
class Preference:
    """Two replies, of which a reward model should score `chosen` higher."""

    messages: Sequence[Message]
    chosen: str
    rejected: str
    group: str


@component
class Examples(ABC):
    """A source of training examples. It holds the stages that it reads as fields, so they are built first."""

    @abstractmethod
    def load(self) -> Sequence[Any]:
        """`Example`s, `ScoredExample`s or `Preference`s: the same, in the same order, on every rank."""
