"""Social-R1's rewards for format, outcome, structure and length, each from 0 to 1."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from socialexp.errors import UserError
from socialexp.methods.reward import Reward, Setup, Term, zero_if_too_long
from socialexp.models.messages import Reply
from socialexp.models.reasoning import in_think_tags
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, Positive, component
from socialexp.pipeline.usage import Calls
from socialexp.questions.answers import read_answer
from socialexp.questions.data import QuestionData
from socialexp.questions.item import Item
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.reviewers import reviewer_for
from socialexp.questions.traces import TAG, read_trace, split_own_thinking, words

_ALTERNATIVES = re.compile(r"[\s,;/.]+")
_TAGS_IN_ORDER = ["<think>", "</think>", "<answer>", "</answer>"]


@dataclass(frozen=True, kw_only=True)
class QuestionSetup(Setup):
    """What Social-R1 offers a reward that must itself be trained."""

    data: QuestionData
    policy: QuestionPolicy
    temperature: float
    reference_tokens: int


@component
class FormatReward(Reward[Item, Reply]):
    """Score 1 for a finished reply with reasoning inside <think>, then exactly one option inside <answer>.

    A reasoning model may think in a block of its own first. As in `read_trace`, the last block counts.
    """

    term: Term = "factor"
    allow_prose: bool = True
    """Whether text may follow a </think>, where Qwen3 tends to write a summary."""

    async def score(self, item: Item, reply: Reply) -> float:
        own, text = split_own_thinking(in_think_tags(reply.text))
        if "<think>" not in reply.text.lower():
            return 0.0  # Other markup may hold a model's own thinking, but not the trace.
        if own and not own.lstrip().lower().startswith("<think>"):
            return 0.0
        if reply.cut_off or [tag.lower() for tag in TAG.findall(text)] != _TAGS_IN_ORDER:
            return 0.0
        before, reasoning, between, answer, after = (part.strip() for part in TAG.split(text))
        stray = (before and not own) or after or ((before or between) and not self.allow_prose)
        return float(bool(reasoning) and not stray and _names_one_option(answer, item))


@component
class OutcomeReward(Reward[Item, Reply]):
    """Score 1 for the right answer, parsed as in evaluation."""

    term: Term = "outcome"

    async def score(self, item: Item, reply: Reply) -> float:
        choice = read_answer(reply.text, item.options, reply.cut_off)
        return float(choice is not None and item.options[choice] == item.options[item.answer])


@component
class StructureReward(Reward[Item, Reply]):
    """A judge's rating of whether the trace goes through the stages without starting from the answer."""

    term: Term = "process"
    judge: Role

    async def score(self, item: Item, reply: Reply) -> float:
        trace = read_trace(reply.text)
        if not any(trace.stages):
            return 0.0
        return await zero_if_too_long(reviewer_for(self.judge).structure(item, trace))

    def check_items(self, items: Sequence[Item]) -> None:
        reviewer_for(self.judge).check_items(items)

    def calls(self, samples: int, prompt_tokens: float) -> list[Calls]:
        return reviewer_for(self.judge).calls(samples, prompt_tokens, scales=1)

    def notes(self) -> list[str]:
        return self.judge.notes()


@component
class LengthReward(Reward[Item, Reply]):
    """The fraction of the reply's word n-grams that are distinct, times a smooth window on its tokens."""

    term: Term = "factor"
    low: Count = 100
    high: Count = 1000
    softness: Positive = 0.5
    """The width, in log length, of the Gaussian fall-off outside the window from `low` to `high`."""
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
    """Return whether the answer names exactly one option.

    Evaluation leniently reads "box, bag" as its first part, but training must not reward such a hedge.
    """
    choice = read_answer(f"<answer>{answer}</answer>", item.options)
    if choice is None:
        return False
    rest = re.sub(re.escape(item.options[choice].rstrip(".。")), " ", answer, flags=re.IGNORECASE)
    others = (read_answer(part, item.options) for part in [rest, *_ALTERNATIVES.split(rest)])
    return all(other in (None, choice) for other in others)
