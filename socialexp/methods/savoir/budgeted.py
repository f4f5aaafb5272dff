"""The estimator of `cost=thrifty`: the Gaussian process of `Surrogate`, on a budget of judged dialogues.

The budget counts rollouts and not coalitions, so a coalition that weighs much in the values can get several.
What short sides cannot use goes to the next longer ones, where a surrogate gains least on enumeration.
"""

import functools
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field, replace

import numpy as np

from socialexp.methods.savoir.estimators import (
    Coalition,
    Estimator,
    Values,
    Worth,
    all_coalitions,
    enumerated,
    membership,
    shapley_weights,
)
from socialexp.methods.savoir.surrogate import (
    CANDIDATES,
    PRIOR_NOISE,
    posterior,
    product_kernel,
    shapley_of_kernel,
)
from socialexp.pipeline.component import Count, component

PRIOR_GAP, SPREAD = 0.3, 1.5
"""As in `Surrogate`. At this larger budget the data can say more, so the prior is wider."""
DESIGN_ROUGH = 0.02
"""The variance of v's rough part that the design assumes. More favours new coalitions over more rollouts."""
EXACT_WITHIN = 1.1
"""With no rollouts, every coalition is judged if that takes at most this many budgets: that is exact."""


@component
class BudgetedSurrogate(Estimator):
    """Shapley values for which each side of n players brings a budget of per_player * n + 2 judged dialogues.

    `max_coalitions` caps that budget, and the rule's `rollouts` is the most that one coalition gets.
    """

    per_player: Count = 10
    max_coalitions: Count = 200
    extra: Mapping[int, int] = field(default_factory=dict)
    """What a side of each length gets beyond its own budget. `for_sides` works it out."""

    def budget(self, players: int) -> int:
        return min(self.per_player * players + 2, max(self.max_coalitions, 2))

    def judged(self, players: int, rollouts: int) -> int:
        if not rollouts and 2**players <= EXACT_WITHIN * self.budget(players):
            return 2**players
        return min(self.budget(players) + self.extra.get(players, 0), 2**players * max(rollouts, 1))

    def for_sides(self, lengths: Sequence[int], rollouts: int) -> "BudgetedSurrogate":
        spare = sum(self.budget(players) - self.judged(players, rollouts) for players in lengths)
        extra = {}
        for players, sides in sorted(Counter(lengths).items()):
            if (given := min(self._wanted(players, rollouts), spare // sides)) > 0:
                extra[players], spare = given, spare - given * sides
        return replace(self, extra=extra)

    def charged(self, players: int, rollouts: int, longest: int) -> int:
        passes_on = self._wanted(longest, rollouts) > 0
        return self.budget(players) if passes_on else self.judged(players, rollouts)

    def _wanted(self, players: int, rollouts: int) -> int:
        """Return how much more a side can use: up to `rollouts` from each coalition that it could afford."""
        return rollouts * self.count(players) - self.judged(players, rollouts) if rollouts > 1 else 0

    def allot(self, players: int, seed: int, rollouts: int) -> dict[Coalition, int]:
        names = random.Random(seed).sample(range(players), players)
        design = _design(players, self.judged(players, rollouts), max(rollouts, 1))
        return {frozenset(names[each] for each in S): min(count, rollouts) for S, count in design.items()}

    def count(self, players: int) -> int:
        return self.judged(players, rollouts=0)

    def coalitions(self, players: int, seed: int) -> list[Coalition]:
        return list(self.allot(players, seed, rollouts=0))

    def estimate(self, players: int, seed: int, worths: Mapping[Coalition, Worth]) -> Values:
        # With all the evidence that KernelSHAP has by default, its exact formula needs no prior.
        twice = self.judged(players, rollouts=2) == 2 * 2**players
        if len(worths) == 2**players and (twice or not any(worth.variance for worth in worths.values())):
            return enumerated(players, worths)
        return posterior(players, list(worths), worths, PRIOR_GAP, SPREAD)


@functools.cache
def _design(players: int, budget: int, most: int) -> dict[Coalition, int]:
    """Spend the budget greedily, each dialogue where it most lowers the values' total prior variance.

    A coalition gets at most `most`. The empty and the full one always come first.
    """
    pool = _candidates(players, max(CANDIDATES, budget))
    if budget >= most * len(pool):
        return dict.fromkeys(pool, most)
    members, gaps = membership(players, pool), np.full(players, PRIOR_GAP)
    kernel = product_kernel(members, gaps) + DESIGN_ROUGH * np.eye(len(pool)) + 1
    cross = shapley_of_kernel(members, gaps) + DESIGN_ROUGH * shapley_weights(players, pool)
    counts, left = np.zeros(len(pool), int), kernel.diagonal() + PRIOR_NOISE
    explained = np.zeros((budget, len(pool)))  # The posterior covariance is kernel - explained.T @ explained.
    for step in range(budget):
        gains = np.where(counts < most, (cross**2).sum(axis=0) / left, -1)
        best = (0, -1)[step] if step < 2 else int(gains.round(12).argmax())
        explained[step] = (kernel[best] - explained[:, best] @ explained) / np.sqrt(left[best])
        cross = cross - np.outer(cross[:, best] / np.sqrt(left[best]), explained[step])
        left = left - explained[step] ** 2
        counts[best] += 1
    return {coalition: int(count) for coalition, count in zip(pool, counts, strict=True) if count}


def _candidates(players: int, count: int) -> list[Coalition]:
    """Return all coalitions, or `count` spread over the sizes, from the empty one to the full one."""
    if 2**players <= count:
        return all_coalitions(players)
    rng, found = random.Random(0), dict.fromkeys([frozenset(), frozenset(range(players))])
    while len(found) < count:
        found[frozenset(rng.sample(range(players), rng.randint(0, players)))] = None
    return sorted(found, key=len)
