"""LHRL-VGR's four rewards, each from 0 to 1. Raising `Failure` leaves a sample out of its group."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from socialexp.dialogue.casting import EXAMPLE, judge_for
from socialexp.dialogue.dimensions import DIMENSIONS
from socialexp.dialogue.judge import QUESTION_TOKENS, judged
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.methods.lhrl_vgr.game_rules import PLAN_RULES
from socialexp.methods.lhrl_vgr.policy import PLAN_TOKENS
from socialexp.methods.lhrl_vgr.raters import check_rater, completeness, following
from socialexp.methods.method import ExampleCall
from socialexp.methods.reward import Reward, Setup, zero_if_too_long
from socialexp.models.chat import rating_tokens
from socialexp.models.roles import Role, Rules
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.usage import Calls

# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


@component
class GoalProgress:
    """The goal reward: the change in goal score, as a fraction of the change possible in its direction.

    It is no `Reward`, since the choice of states and the variance gate need the goal scores themselves.
    """

    judge: Role

    async def score(self, dialogue: Dialogue, seat: int) -> float:
        """Return the seat's goal score for the dialogue as it stands."""
        if isinstance(self.judge, Rules) and (rules := PLAN_RULES.get(rules_of(dialogue.task).name)):
            return rules.prospect(dialogue, seat)
        judge = judge_for(self.judge, ("goal",), 1 if seat else 0)
        return (await judged(dialogue, judge, [seat]))[seat]["goal"].score

    def reward(self, before: float, after: float) -> float:
        """Return the scaled change from `before` to `after`, mapped to 0..1 so that no change gives 0.5."""
        change = after - before
        room = DIMENSIONS["goal"].high - before if change > 0 else before
        return (change / room + 1) / 2 if change else 0.5

    def calls(self, scores: int, prompt_tokens: float) -> list[Calls]:
        return judge_for(self.judge, ("goal",), 0).calls(scores, prompt_tokens)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.judge, lambda model: replace(self, judge=model).score(EXAMPLE, 0)


@component
class StrategyFollowing(Reward[Dialogue, Turn]):
    """A judge's rating of how well the reply carries out its strategy."""

    judge: Role

    async def score(self, dialogue: Dialogue, turn: Turn) -> float:
        return await zero_if_too_long(following(self.judge, dialogue, turn))

    def check_items(self, items: Sequence[Task]) -> None:
        check_rater(self.judge, items)

    def calls(self, samples: int, prompt_tokens: float) -> list[Calls]:
        return rating_calls(self.judge, samples, prompt_tokens)


@component
class Freshness(Reward[Dialogue, Turn]):
    """One minus the largest share of the reply's word n-grams found in one earlier turn of its speaker."""

    ngram: Count = 3

    async def score(self, dialogue: Dialogue, turn: Turn) -> float:
        size = min(self.ngram, len(_words(turn.text)))
        if size == 0:
            return 1.0
        own = _ngrams(turn.text, size)
        earlier = [_ngrams(old.text, size) for old in dialogue.turns if old.seat == turn.seat]
        return 1 - max((len(own & old) / len(own) for old in earlier), default=0.0)


@component
class StrategyCompleteness(Reward[Dialogue, str]):
    """A judge's rating of whether the strategy says how to behave and what the turn should achieve."""

    judge: Role

    async def score(self, dialogue: Dialogue, strategy: str) -> float:
        return await zero_if_too_long(completeness(self.judge, dialogue, strategy))

    def check_items(self, items: Sequence[Task]) -> None:
        check_rater(self.judge, items)

    def calls(self, samples: int, prompt_tokens: float) -> list[Calls]:
        return rating_calls(self.judge, samples, prompt_tokens)


@component
class Rewards:
    """The rewards for goal progress, strategy following, freshness and strategy completeness (`content`)."""

    goal: GoalProgress
    follow: Reward[Dialogue, Turn]
    fresh: Reward[Dialogue, Turn]
    content: Reward[Dialogue, str]

    def __post_init__(self) -> None:
        # Each has a fixed place in the formulas, where a weight would be normalised away.
        for name, sample in {"follow": Turn, "fresh": Turn, "content": str}.items():
            getattr(self, name).check_use(name, Dialogue, sample, unused=["weight", "term", "enabled"])

    @property
    def replaceable(self) -> tuple[Reward[Dialogue, Any], ...]:
        """The three that follow the `Reward` protocol."""
        return self.follow, self.fresh, self.content

    def with_stages(self, setup: Setup) -> "Rewards":
        follow, fresh, content = (reward.with_stages(setup) for reward in self.replaceable)
        return replace(self, follow=follow, fresh=fresh, content=content)


def rating_calls(judge: Role, count: int, prompt_tokens: float) -> list[Calls]:
    """Return the API calls of `count` single-scale ratings of a strategy and a dialogue of this size."""
    return judge.calls(count, prompt_tokens + QUESTION_TOKENS + PLAN_TOKENS / 2, rating_tokens(judge, 1))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _ngrams(text: str, size: int) -> set[tuple[str, ...]]:
    words = _words(text)
    return {tuple(words[start : start + size]) for start in range(len(words) - size + 1)}
