"""Routers, which choose the reward for the replies to one plan: goal progress or strategy following."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from socialexp.dialogue.state import Dialogue, Task
from socialexp.errors import Failure
from socialexp.methods.lhrl_vgr.plans import Plan
from socialexp.methods.lhrl_vgr.raters import check_rater, task_mode
from socialexp.methods.lhrl_vgr.rewards import rating_calls
from socialexp.models.roles import Role
from socialexp.pipeline.component import NonNegative, component
from socialexp.pipeline.usage import Calls

Route = Literal["goal", "follow"]
Variance = Callable[[], Awaitable[float | None]]
"""A function that returns the variance of the replies' goal scores, or None if no reply has a score.

The judge is asked only if it is called.
"""


@component
class Router(ABC):
    """A rule that chooses between the goal reward and the strategy-following reward."""

    @abstractmethod
    async def route(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Route:
        """Return the reward to use. Raising `Failure` leaves the replies out of the update."""

    def check_items(self, items: Sequence[Task]) -> None:  # noqa: B027
        """Raise `UserError` unless it suits these training tasks."""

    def routes(self) -> tuple[Route, ...]:
        """Return the rewards that it can choose, for estimating a run's cost."""
        return ("goal", "follow")

    def calls(self, states: int, prompt_tokens: float) -> list[Calls]:
        """Return the router's own API calls, not counting those for goal scores."""
        return []


@component
class VarianceGate(Router):
    """Choose the goal reward when the variance of the replies' goal scores is above `threshold`."""

    threshold: NonNegative = 1.0

    async def route(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Route:
        if (spread := await variance()) is None:
            raise Failure("no reply has a goal score")
        return "goal" if spread > self.threshold else "follow"


@component
class DialogueMode(Router):
    """Choose by the judge's label for the scenario, which does not depend on any turn."""

    judge: Role

    async def route(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Route:
        mode = await task_mode(self.judge, dialogue.task, dialogue.next_seat)
        return "goal" if mode == "goal" else "follow"

    def check_items(self, items: Sequence[Task]) -> None:
        check_rater(self.judge, items)

    def calls(self, states: int, prompt_tokens: float) -> list[Calls]:
        return rating_calls(self.judge, states, prompt_tokens)


@component
class StrategyMode(Router):
    """Choose by the mode that the strategy names."""

    async def route(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Route:
        return "goal" if plan.mode == "goal" else "follow"


@component
class Always(Router):
    """Always choose the same reward."""

    reward: Route

    async def route(self, dialogue: Dialogue, plan: Plan, variance: Variance) -> Route:
        return self.reward

    def routes(self) -> tuple[Route, ...]:
        return (self.reward,)
