"""The training examples for behaviour cloning, DPO and the reward models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from socialexp.models.messages import Message
from socialexp.pipeline.component import component


@dataclass(frozen=True)
class Example:
    """A reply to imitate."""

    messages: Sequence[Message]
    reply: str
    thinking: bool | None = None
    """The chat template's thinking switch, set as in the `Request` that will ask for such a reply."""
    weight: float = 1.0
    """The loss weight of each reply token. A batch's loss is the weighted mean over its reply tokens."""


@dataclass(frozen=True)
class ScoredExample:
    """A reply, and the score that a reward model should give it."""

    messages: Sequence[Message]
    reply: str
    target: float
    group: str
    """The unit of the held-out split, such as a scenario: its examples are all trained on or all held out."""
    alternatives: Sequence[tuple[str, float]] = ()
    """Other replies with their targets. Only the differences among these targets are fitted."""


@dataclass(frozen=True)
class Preference:
    """Two replies, of which a reward model should score `chosen` higher."""

    messages: Sequence[Message]
    chosen: str
    rejected: str
    group: str
    easy: bool = False
    """Whether the pair is only trained on. In the held-out accuracy, easy pairs would flatter the model."""


@dataclass(frozen=True)
class SegmentPreference:
    """One speaker's turns in two continuations of a dialogue, of which DPO should make `chosen` likelier."""

    chosen: Sequence[Example]
    rejected: Sequence[Example]
    cut_off: Sequence[int] = ()
    """The places in `rejected` of turns that the token limit ended. Their speaker never chose to end them."""


@component
class Examples(ABC):
    """A source of training examples. It holds the stages that it reads as fields, so they are built first."""

    @abstractmethod
    def load(self) -> Sequence[Any]:
        """Return the examples, all of one of the classes above, in the same order on every rank."""

    def at_most(self) -> int:
        """Return how many sides or pairs there can be. A plan counts steps by it, to price validation."""
        return 1
