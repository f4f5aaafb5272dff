"""Estimators of each player's value from the worths v(S) of some coalitions. They know no dialogues."""

import itertools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

import numpy as np

from socialexp.io.libraries import require
from socialexp.pipeline.component import Count, component

Coalition = frozenset[int]


@dataclass(frozen=True)
class Worth:
    """An observation of v(S)."""

    mean: float
    variance: float = 0.0
    """The variance of that mean, or NaN if it is unknown."""


def pooled(
    samples: Mapping[Coalition, Sequence[float]], noisy: Container[Coalition]
) -> dict[Coalition, Worth]:
    """Return each coalition's mean worth and its variance, which is 0 for a coalition not in `noisy`.

    The sample variance is pooled over the whole game, since two rollouts say little about their own.
    """
    spreads = [variance(drawn) for drawn in samples.values() if len(drawn) > 1]
    noise = fmean(spreads) if spreads else math.nan
    return {S: Worth(fmean(drawn), noise / len(drawn) if S in noisy else 0.0) for S, drawn in samples.items()}


@dataclass(frozen=True)
class Values:
    """Each player's value and its standard error, which is NaN where the noise is unknown."""

    values: np.ndarray
    stderrs: np.ndarray


@component
class Estimator(ABC):
    """An estimator of the players' values.

    It chooses all its coalitions before it sees any worth, so that their rollouts can run as one batch.
    """

    @abstractmethod
    def count(self, players: int) -> int:
        """Return the largest number of coalitions that it asks for."""

    @abstractmethod
    def coalitions(self, players: int, seed: int) -> list[Coalition]:
        """Return the distinct coalitions to evaluate, which always include the empty and the full one."""

    @abstractmethod
    def estimate(self, players: int, seed: int, worths: Mapping[Coalition, Worth]) -> Values:
        """Return the players' values. `worths` has an entry for each of `coalitions(players, seed)`."""

    def allot(self, players: int, seed: int, rollouts: int) -> dict[Coalition, int]:
        """Return the coalitions to evaluate and how many rollouts each gets, which is at most `rollouts`."""
        return dict.fromkeys(self.coalitions(players, seed), rollouts)

    def judged(self, players: int, rollouts: int) -> int:
        """Return the most dialogues that `allot` has judged. With no rollouts, a history is judged once."""
        return self.count(players) * max(rollouts, 1)

    def check_players(self, most: int) -> None:  # noqa: B027
        """Raise `UserError` unless it can estimate games of up to so many players."""

    def for_sides(self, lengths: Sequence[int], rollouts: int) -> "Estimator":
        """Return the estimator for a data set whose sides have these numbers of players."""
        return self

    def charged(self, players: int, rollouts: int, longest: int) -> int:
        """Return the most judged dialogues that a side adds, among sides of up to `longest` players."""
        return self.judged(players, rollouts)

    def spared(self, players: int, rollouts: int) -> int:
        """Return a lower bound, for any seed, on the utterances that the coalitions keep, over all rollouts.

        `task=plan` uses it: those are turns that the rollouts need not play.
        """
        return rollouts and sum(count * len(S) for S, count in self.allot(players, 0, rollouts).items())

    def joined(self, players: int, player: int, seed: int) -> Coalition:
        """Sample a coalition for `player` to join, such that its marginal contribution is unbiased.

        For Shapley values this is the set of its predecessors in a random permutation.
        """
        order = random.Random(seed).sample(range(players), players)
        return frozenset(order[: order.index(player)])


@component
class InOrder(Estimator):
    """Each player's marginal contribution to the players before it. This is not a Shapley value."""

    def count(self, players: int) -> int:
        return players + 1

    def coalitions(self, players: int, seed: int) -> list[Coalition]:
        return [frozenset(range(size)) for size in range(players + 1)]

    def estimate(self, players: int, seed: int, worths: Mapping[Coalition, Worth]) -> Values:
        means, variances = columns(self.coalitions(players, seed), worths)
        return Values(np.diff(means), np.sqrt(variances[1:] + variances[:-1]))

    def joined(self, players: int, player: int, seed: int) -> Coalition:
        return frozenset(range(player))


@component
class KernelShap(Estimator):
    """KernelSHAP on min(per_player * n + 2, max_coalitions) coalitions of n players, but at least 2n + 2.

    The values are exact when that budget covers all 2^n coalitions.
    """

    per_player: Count = 12
    max_coalitions: Count = 200

    def count(self, players: int) -> int:
        # Below 2n + 2 the regression has too few rows to tell the players apart.
        return min(2**players, max(min(self.per_player * players + 2, self.max_coalitions), 2 * players + 2))

    def spared(self, players: int, rollouts: int) -> int:
        # Each coalition is sampled with its complement, except perhaps the last one.
        count = self.count(players)
        return rollouts * ((count if count == 2**players else count - 1) * players // 2)

    def coalitions(self, players: int, seed: int) -> list[Coalition]:
        if self.count(players) == 2**players:
            return all_coalitions(players)
        asked: dict[Coalition, None] = {}

        def note(coalitions: list[Coalition]) -> np.ndarray:
            asked.update(dict.fromkeys(coalitions))
            return np.zeros(len(coalitions))

        self._shap(note, players, seed)
        return list(asked)

    def estimate(self, players: int, seed: int, worths: Mapping[Coalition, Worth]) -> Values:
        coalitions = self.coalitions(players, seed)
        if len(coalitions) == 2**players:
            return enumerated(players, worths)

        means, variances = columns(coalitions, worths)
        # KernelSHAP is linear in v. Explaining every coalition's indicator at once gives its weights.
        indicator = dict(zip(coalitions, np.eye(len(coalitions)), strict=True))
        weights = self._shap(lambda asked: np.array([indicator[each] for each in asked]), players, seed)
        values = weights @ means
        residuals = means - worths[frozenset()].mean - membership(players, coalitions) @ values
        return Values(values, np.sqrt(_sampled_variance(coalitions, weights, residuals, variances)))

    def check_players(self, most: int) -> None:
        if self.count(most) < 2**most:
            self._library()

    def _library(self) -> Any:
        return require("shap", "KernelSHAP", "Or set credit=surrogate, which estimates the values otherwise.")

    def _shap(self, worth: Callable[[list[Coalition]], np.ndarray], players: int, seed: int) -> np.ndarray:
        shap = self._library()

        def model(rows: np.ndarray) -> np.ndarray:
            return worth([frozenset(np.flatnonzero(row).tolist()) for row in rows])

        # shap draws from numpy's global generator. Nothing is awaited here, so no other game can move it.
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            explainer = shap.KernelExplainer(model, np.zeros((1, players)))
            # Its default regularisation would give all but ten players a value of zero.
            return explainer.shap_values(np.ones(players), nsamples=self.count(players) - 2, l1_reg=False)
        finally:
            np.random.set_state(state)


def _sampled_variance(
    coalitions: Sequence[Coalition], weights: np.ndarray, residuals: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the variance of each KernelSHAP value, from rollout noise and from sampling coalitions.

    A coalition size that was fully enumerated adds only rollout noise. The other coalitions are sampled in
    complementary pairs, and a pair's residuals reflect both kinds of error (a sandwich estimator).
    """
    players = len(weights)
    sizes = [len(coalition) for coalition in coalitions]
    complete = np.array([sizes.count(size) == math.comb(players, size) for size in sizes])
    pairs: dict[Coalition, np.ndarray] = {}
    for index in np.flatnonzero(~complete).tolist():
        coalition = coalitions[index]
        pair = coalition if 0 in coalition else frozenset(range(players)) - coalition
        pairs[pair] = pairs.get(pair, 0) + weights[:, index] * residuals[index]
    fitted_away = players / len(coalitions)
    drawn = sum(pull**2 for pull in pairs.values()) / (1 - fitted_away)
    return weights[:, complete] ** 2 @ variances[complete] + drawn


def enumerated(players: int, worths: Mapping[Coalition, Worth]) -> Values:
    """Return the values by Shapley's formula, which needs the worth of every coalition."""
    coalitions = all_coalitions(players)
    weights, (means, variances) = shapley_weights(players, coalitions), columns(coalitions, worths)
    return Values(weights @ means, np.sqrt(weights**2 @ variances))


def all_coalitions(players: int) -> list[Coalition]:
    sizes = range(players + 1)
    return [frozenset(chosen) for size in sizes for chosen in itertools.combinations(range(players), size)]


def shapley_weights(players: int, coalitions: Sequence[Coalition]) -> np.ndarray:
    """Return the weight of each coalition's worth (columns) in each player's Shapley value (rows)."""

    def weight(player: int, coalition: Coalition) -> float:
        others = len(coalition - {player})
        return (1 if player in coalition else -1) / (players * math.comb(players - 1, others))

    rows = [[weight(player, coalition) for coalition in coalitions] for player in range(players)]
    return np.array(rows).reshape(players, len(coalitions))


def membership(players: int, coalitions: Sequence[Coalition]) -> np.ndarray:
    """Return a 0/1 matrix with a row per coalition and a column per player."""
    return np.array([[player in coalition for player in range(players)] for coalition in coalitions], float)


def columns(
    coalitions: Sequence[Coalition], worths: Mapping[Coalition, Worth]
) -> tuple[np.ndarray, np.ndarray]:
    """Return these coalitions' mean worths and the variances of those means, as two arrays."""
    observed = [worths[coalition] for coalition in coalitions]
    return np.array([worth.mean for worth in observed]), np.array([worth.variance for worth in observed])
