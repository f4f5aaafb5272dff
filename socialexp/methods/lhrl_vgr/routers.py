"""Which reward the replies to one plan get: progress towards the goal, or following the strategy."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Literal

from socialexp.core.component import NonNegative, component
from socialexp.core.errors import Failure
from socialexp.core.usage import Calls
from socialexp.dialogue.state import Dialogue
from socialexp.methods.lhrl_vgr.plans import Plan
from socialexp.methods.lhrl_vgr.raters import rater_for
from socialexp.methods.lhrl_vgr.rewards import rating_calls
from socialexp.models.roles import Role

Side = Literal["goal", "follow"]
Variance = Callable[[], Awaitable[float | None]]
"""Of the replies' goal scores, or None if none has one. The judge is asked only if this is called."""


@component
class Router(ABC):
    @abstractmethod
    async def side(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Side:
        """Raises `Failure` if it cannot tell, which leaves the replies out of the update."""

    def sides(self) -> tuple[Side, ...]:
        """Those that it can choose, for pricing a run."""
        return ("goal", "follow")

    def calls(self, states: int, prompt_tokens: float) -> list[Calls]:
        """Its own API calls, goal scores aside."""
        return []


@component
class VarianceGate(Router):
    """The goal reward where the replies' goal scores differ enough to tell them apart."""

    threshold: NonNegative = 1.0

    async def side(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Side:
        if (spread := await variance()) is None:
            raise Failure("no reply has a goal score")
        return "goal" if spread > self.threshold else "follow"


@component
class DialogueMode(Router):
    """By the judge's label for the scenario, fixed before the first turn."""

    judge: Role

    async def side(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Side:
        mode = await rater_for(self.judge).task_mode(dialogue.task, dialogue.next_seat)
        return "goal" if mode == "goal" else "follow"

    def calls(self, states: int, prompt_tokens: float) -> list[Calls]:
        return rating_calls(self.judge, states, prompt_tokens)


@component
class StrategyMode(Router):
    """By the mode that the strategy names."""

    async def side(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Side:
        return "goal" if plan.mode == "goal" else "follow"


@component
class Always(Router):
    reward: Side

    async def side(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Side:
        return self.reward

    def sides(self) -> tuple[Side, ...]:
        return (self.reward,)
