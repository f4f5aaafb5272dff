"""Advantage rules, which compare the rewards of one group. `method.grpo.advantage` names the run's rule."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence

from socialexp.errors import UserError
from socialexp.pipeline.component import component

STD_FLOOR = 1e-4


@component
class AdvantageRule(ABC):
    """A rule that turns the rewards of one group into advantages."""

    @abstractmethod
    def advantages(self, rewards: Sequence[float]) -> Sequence[float]:
        """Return an advantage for each reward. There are at least two, all finite, and they may be equal."""


@component
class Standardised(AdvantageRule):
    """GRPO's rule: each reward minus the group's mean, over its sample standard deviation plus 1e-4."""

    def advantages(self, rewards: Sequence[float]) -> list[float]:
        spread = statistics.stdev(rewards) + STD_FLOOR
        return [deviation / spread for deviation in _deviations(rewards)]


@component
class Centred(AdvantageRule):
    """Dr. GRPO's rule: each reward minus the group's mean. Advantages keep the scale of the rewards."""

    def advantages(self, rewards: Sequence[float]) -> list[float]:
        return _deviations(rewards)


@component
class LeaveOneOut(AdvantageRule):
    """RLOO's rule: each reward minus the mean of the others, which is n / (n - 1) times its deviation."""

    def advantages(self, rewards: Sequence[float]) -> list[float]:
        return [deviation * len(rewards) / (len(rewards) - 1) for deviation in _deviations(rewards)]


DEFAULT_RULE = Standardised()


def advantages(rewards: Sequence[float | None], rule: AdvantageRule = DEFAULT_RULE) -> list[float | None]:
    """Return one group's advantages under `rule`.

    A failed reward (None) stays None, and the rule never sees it. A lone reward has no peers, and gets 0.
    """
    known = [reward for reward in rewards if reward is not None]
    if not all(map(math.isfinite, known)):
        raise UserError(
            f"A reward is not finite: {known}. Have it return None for a sample that it cannot score."
        )
    found = iter(_checked(rule, known) if len(known) > 1 else [0.0])
    return [None if reward is None else next(found) for reward in rewards]


def generalised_advantages(
    values: Sequence[float], reward: float, gamma: float, gae_lambda: float
) -> list[float]:
    """Return GAE for a trajectory's turns, from the value before each. The last earns `reward`, the rest 0.

    d_t = r_t + gamma V(s_t+1) - V(s_t),    A_t = sum over l of (gamma lambda)^l d_t+l
    """
    found, ahead, later = [], reward, 0.0
    for value in reversed(values):
        later = ahead - value + gamma * gae_lambda * later
        found.append(later)
        ahead = gamma * value
    return found[::-1]


def _checked(rule: AdvantageRule, rewards: list[float]) -> list[float]:
    given = rule.advantages(tuple(rewards))
    try:
        found = [float(advantage) for advantage in given]
    except (TypeError, ValueError):
        found = []
    if len(found) != len(rewards) or not all(map(math.isfinite, found)):
        raise UserError(
            f"The advantage rule {type(rule).__name__} gave {given} for the rewards {rewards}. "
            "It must give a finite number for each."
        )
    return found


def _deviations(rewards: Sequence[float]) -> list[float]:
    # The mean of equal rewards can differ from them by rounding, which would pass for a signal.
    mean = statistics.fmean(rewards) if len(set(rewards)) > 1 else rewards[0]
    return [reward - mean for reward in rewards]
