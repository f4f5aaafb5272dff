"""The interface between a method and the GRPO learner: states in, groups of scored completions out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from socialexp.models.chat import ChatModel
from socialexp.models.messages import Message, Reply, Request
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.training.rl.advantages import DEFAULT_RULE, AdvantageRule, advantages


class Sampler(Protocol):
    """Draws completions from the policy that is being trained."""

    async def sample(self, request: Request, count: int) -> list[Reply]:
        """Draw `count` replies, with token ids, from the current policy. The prompt is computed once.

        Raises `Failure` if the prompt does not fit the context.
        """


Deliver = Callable[[int, Reply], None]
"""A callback that takes a sample's index in its group, and its reply."""


async def streamed(sampler: Sampler, request: Request, count: int, deliver: Deliver) -> list[Reply]:
    """Sample a group. A sampler that has `stream` also calls `deliver` as each reply ends."""
    if hasattr(sampler, "stream"):
        return await sampler.stream(request, count, deliver)
    return await sampler.sample(request, count)


@dataclass(frozen=True)
class Step:
    """The RL step in which a state is sampled: its index, the total number of steps, a seed and a rule."""

    index: int
    total: int
    seed: int
    """The seed for this state in this step. It does not depend on the rank."""
    rule: AdvantageRule = DEFAULT_RULE
    """The run's `method.grpo.advantage`."""
    past: ChatModel | None = None
    """One of the policy's earlier checkpoints, if the objective asks for `past_checkpoints`."""

    def advantages(self, rewards: Sequence[float | None]) -> list[float | None]:
        """Return one group's advantages under the run's rule. A failed reward (None) stays None."""
        return advantages(rewards, self.rule)


@dataclass(frozen=True)
class Group:
    """Completions of one prompt. One whose advantage is None is left out of the update."""

    replies: Sequence[Reply]
    advantages: Sequence[float | None]
    temperature: float = 1.0
    """The temperature at which the replies were sampled."""


@dataclass(frozen=True)
class Trajectory:
    """One seat's replies in an episode, whose advantages the stage's critic is to find."""

    states: Sequence[Sequence[Message]]
    """What the critic reads before each reply. It may hold what the policy does not see."""
    replies: Sequence[Reply]
    reward: float
    """What the last reply earns. The others earn nothing."""


AWAITS_CRITIC = math.nan
"""In a `Group`, the advantage of a reply that is in a `Trajectory`. The critic replaces it."""


@dataclass(frozen=True)
class Experience:
    """The scored samples and the metrics that one state yields."""

    groups: Sequence[Group]
    metrics: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Observations such as each sample's "reward/goal". The learner logs their means over the step."""
    episodes: int = 0
    """How many whole episodes were played for this state."""
    trajectories: Sequence[Trajectory] = ()


@component
class Objective(ABC):
    """What a method optimises in RL: the states to train on, and how to sample from each and reward it."""

    samples_once: ClassVar[bool] = False
    """Whether `experience` asks for all its samples before it waits for anything.

    The decoder's batches then never depend on timing, so its own log-probabilities are reproducible, and
    stale samples need no extra forward pass.
    """
    is_control: ClassVar[bool] = False
    """Whether it is meant to teach nothing. `keep_best` then chooses among trained checkpoints only."""

    @property
    def past_checkpoints(self) -> int:
        """How many evenly spaced checkpoints of the policy to keep, for `Step.past`."""
        return 0

    @abstractmethod
    def states(self) -> Sequence[Any]:
        """Return the states to train on, the same on every rank. The learner shuffles and divides them."""

    @abstractmethod
    async def experience(self, state: Any, sampler: Sampler, step: Step) -> Experience:
        """Sample from one state and score the samples. A step's states run concurrently.

        Turn each group's rewards into advantages with `step.advantages`. Raising `Failure` drops the state.
        """

    def calls(self, states: int) -> list[Calls]:
        """Return an upper bound on the API calls for this number of states."""
        return []

    def notes(self) -> list[str]:
        """Return caveats to show beside the results."""
        return []
