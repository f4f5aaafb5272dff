"""The rewards, each a configured object. To add one, subclass `Reward` and list it under `method.rewards`."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from socialexp.core.component import Count, NonNegative, Positive, component
from socialexp.core.errors import Failure, UserError
from socialexp.core.usage import Calls
from socialexp.core.work import together
from socialexp.models.local import LocalModel
from socialexp.models.messages import Reply
from socialexp.models.roles import Role
from socialexp.questions.answers import read_answer
from socialexp.questions.data import QuestionData
from socialexp.questions.item import Item
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.reviewers import reviewer_for
from socialexp.questions.traces import TAG, read_trace, words

Term = Literal["factor", "outcome", "process"]

_ALTERNATIVES = re.compile(r"[\s,;/.]+")
_TAGS_IN_ORDER = ["<think>", "</think>", "<answer>", "</answer>"]


@dataclass(frozen=True)
class Setup:
    """What a reward that must itself be trained may build on."""

    base: LocalModel
    start: LocalModel
    """The policy as RL finds it."""
    data: QuestionData
    policy: QuestionPolicy
    temperature: float
    reference_tokens: int
    seed: int


@component
class RewardBuilder(ABC):
    term: Term = "process"
    """A factor multiplies the total. The others are summed, process terms under the curriculum."""
    weight: NonNegative = 1.0
    """In the sum; a factor has none."""
    enabled: bool = True
    """A reward that is off keeps its keys, so that one override suits every row of an ablation."""

    @abstractmethod
    def build(self, setup: Setup) -> "Reward":
        """The reward. Any stage among its fields is built before RL."""


@component
class Reward(RewardBuilder):
    @abstractmethod
    async def score(self, item: Item, reply: Reply) -> float:
        """From 0 to 1. Raises `Failure` if there is no score to be had."""

    async def score_group(self, item: Item, replies: Sequence[Reply]) -> list[float | None]:
        """None for a reply whose score failed. Override it where replies can share work."""

        async def attempt(reply: Reply) -> float | None:
            try:
                return await self.score(item, reply)
            except Failure:
                return None

        return await together(map(attempt, replies))

    def build(self, setup: Setup) -> "Reward":
        return self

    def check_items(self, items: Sequence[Item]) -> None:
        """Raise `UserError` unless it can score replies to these items."""

    def calls(self, replies: int, shown_tokens: float) -> list[Calls]:
        """The API calls that so many replies take, if a question and a reply have `shown_tokens`."""
        return []

    def notes(self) -> list[str]:
        """Caveats to show beside the results."""
        return []


@component
class FormatReward(Reward):
    """1 for a finished reply: reasoning inside <think>, then exactly one option inside <answer>."""

    term: Term = "factor"
    allow_prose: bool = True
    """Whether text may stand between </think> and <answer>, where Qwen3 is used to summing up."""

    async def score(self, item: Item, reply: Reply) -> float:
        if reply.cut_off or [tag.lower() for tag in TAG.findall(reply.text)] != _TAGS_IN_ORDER:
            return 0.0
        before, reasoning, between, answer, after = (part.strip() for part in TAG.split(reply.text))
        stray = before or after or (between and not self.allow_prose)
        return float(bool(reasoning) and not stray and _names_one_option(answer, item))


@component
class OutcomeReward(Reward):
    """1 for the right answer, read as in evaluation."""

    term: Term = "outcome"

    async def score(self, item: Item, reply: Reply) -> float:
        return float(read_answer(reply.text, item.options) == item.answer)


@component
class StructureReward(Reward):
    """A judge's rating of whether the trace goes through the stages without starting from the answer."""

    judge: Role

    async def score(self, item: Item, reply: Reply) -> float:
        trace = read_trace(reply.text)
        return await reviewer_for(self.judge).structure(item, trace) if any(trace.stages) else 0.0

    def check_items(self, items: Sequence[Item]) -> None:
        reviewer_for(self.judge).check_items(items)

    def calls(self, replies: int, shown_tokens: float) -> list[Calls]:
        return reviewer_for(self.judge).calls(replies, shown_tokens, scales=1)

    def notes(self) -> list[str]:
        return self.judge.notes()


@component
class LengthReward(Reward):
    """The share of the reply's word n-grams that are new, times a window on its tokens."""

    term: Term = "factor"
    low: Count = 100
    high: Count = 1000
    softness: Positive = 0.5
    """Outside the window it falls as a bell curve in log length, of this width."""
    ngram: Count = 4

    def check(self) -> None:
        if self.low > self.high:
            raise UserError(
                f"The length reward's low ({self.low}) is above its high ({self.high}). Swap them."
            )

    async def score(self, item: Item, reply: Reply) -> float:
        written = words(reply.text)
        grams = [tuple(written[start : start + self.ngram]) for start in range(len(written) - self.ngram + 1)]
        fresh = len(set(grams)) / len(grams) if grams else 1.0
        tokens = max(reply.completion_tokens, 1)
        outside = math.log(tokens / min(max(tokens, self.low), self.high))
        return fresh * math.exp(-((outside / self.softness) ** 2))


def _names_one_option(answer: str, item: Item) -> bool:
    """Evaluation reads "box, bag" generously, as its first part. Training must not pay for such a hedge."""
    choice = read_answer(f"<answer>{answer}</answer>", item.options)
    if choice is None:
        return False
    rest = re.sub(re.escape(item.options[choice].rstrip(".。")), " ", answer, flags=re.IGNORECASE)
    others = (read_answer(part, item.options) for part in [rest, *_ALTERNATIVES.split(rest)])
    return all(other in (None, choice) for other in others)
