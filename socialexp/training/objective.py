"""All that the learner knows of a method: states in, groups of scored completions out."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.core.usage import Calls
from socialexp.models.local import LocalModel
from socialexp.models.messages import Reply, Request

STD_FLOOR = 1e-4


class Sampler(Protocol):
    async def sample(self, request: Request, count: int) -> list[Reply]:
        """Draw from the policy as it is now, with token ids. The prompt is computed once.

        Raises `Failure` if the prompt does not fit the context.
        """


@component
class ExternalSampler(ABC):
    """An engine that samples in the learner's place, such as vLLM. It is set as `GrpoSettings.sampler`."""

    @abstractmethod
    def following(self, network: Any, model: LocalModel) -> Sampler:
        """Take up the weights of `network`, the whole live policy. Every rank calls this before every step.

        Replies should carry `logprobs`, with which the loss corrects for the engine's arithmetic.
        """


@dataclass(frozen=True)
class Step:
    index: int
    total: int
    seed: int
    """Differs by step and by state, and not by rank."""


@dataclass(frozen=True)
class Group:
    """Completions of one prompt. One whose advantage is None is left out of the update."""

    replies: Sequence[Reply]
    advantages: Sequence[float | None]
    temperature: float = 1.0
    """At which the replies were drawn."""


@dataclass(frozen=True)
class Experience:
    """What one state yields."""

    groups: Sequence[Group]
    metrics: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Observations such as each sample's "reward/goal". The learner logs their means over the step."""
    episodes: int = 0
    """How many whole episodes were played for it."""

    @property
    def failed(self) -> bool:
        """It has no groups, and its observations say that every sample "failed"."""
        return not self.groups and all(self.metrics.get("failed", [False]))


@component
class Objective(ABC):
    @abstractmethod
    def states(self) -> Sequence[Any]:
        """What to train on; the same on every rank. The learner shuffles and divides them."""

    @abstractmethod
    async def experience(self, state: Any, sampler: Sampler, step: Step) -> Experience:
        """Sample from one state and score the samples. A step's states run concurrently."""

    def calls(self, states: int) -> list[Calls]:
        """An upper bound on the API calls that so many states take."""
        return []


def advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """Each reward minus the group's mean, over its sample standard deviation. A failed one stays None."""
    known = [reward for reward in rewards if reward is not None]
    if not all(map(math.isfinite, known)):
        raise UserError(
            f"A reward is not finite: {known}. Have it return None for a sample that it cannot score."
        )
    if len(set(known)) < 2:
        return [None if reward is None else 0.0 for reward in rewards]
    mean, spread = statistics.fmean(known), statistics.stdev(known) + STD_FLOOR
    return [None if reward is None else (reward - mean) / spread for reward in rewards]
