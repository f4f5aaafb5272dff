"""Agreement between two sets of ratings, with 95% intervals from a jackknife over clusters."""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from socialexp.evaluation.statistics import TAIL, Estimate, estimate

Pair = tuple[float, float]


@dataclass(frozen=True)
class Compared:
    """Something that a machine and at least one person rated."""

    machine: float
    people: Sequence[float]
    cluster: Hashable


def agreement(items: Sequence[Compared]) -> dict[str, Estimate | None]:
    """Return three Pearson correlations: machine with mean rating, machine with one rater, and two raters.

    A mean is less noisy than one rating, so only the last two can be compared with each other.
    """
    return {
        "correlation": correlation((i.cluster, [(i.machine, statistics.fmean(i.people))]) for i in items),
        "one_person": correlation((i.cluster, [(i.machine, one) for one in i.people]) for i in items),
        # Each pair counts in both orders, since no rater is the first.
        "people": correlation((i.cluster, list(itertools.permutations(i.people, 2))) for i in items),
    }


def bias(items: Sequence[Compared]) -> Estimate:
    """Return how far the machine's rating lies above the people's mean.

    Two ratings of one dialogue are not won or lost whole, as a game is. So the interval does not allow for
    unseen scenarios at the ends of the scale, which would hide a bias of a whole point on 14 scenarios.
    """
    gaps = [item.machine - statistics.fmean(item.people) for item in items]
    return estimate(gaps, [item.cluster for item in items], (-math.inf, math.inf))


def correlation(items: Iterable[tuple[Hashable, Sequence[Pair]]]) -> Estimate | None:
    """Return Pearson's r over the pairs of all (cluster, pairs) items, or None if a side is constant.

    The interval is a leave-one-cluster-out jackknife of Fisher's z. With only a dozen or so clusters, a
    bootstrap interval is too narrow.
    """
    from scipy.special import stdtrit

    filled = [(cluster, pairs) for cluster, pairs in items if pairs]
    sides = np.array([pair for _, pairs in filled for pair in pairs], float).T
    if (whole := _pearson(sides)) is None:
        return None
    numbers: dict[Hashable, int] = {}
    clusters = np.array([numbers.setdefault(name, len(numbers)) for name, pairs in filled for _ in pairs])
    count = len(numbers)
    found: Estimate = {"mean": whole, "low": None, "high": None, "n": len(filled), "clusters": count}
    without = [_pearson(sides.compress(clusters != out, axis=1)) for out in range(count)]
    zs = [math.atanh(r) for r in (whole, *without) if r is not None and abs(r) < 1 - 1e-9]
    if count > 2 and len(zs) > count:
        margin = float(stdtrit(count - 1, 1 - TAIL)) * math.sqrt((count - 1) * statistics.pvariance(zs[1:]))
        found["low"], found["high"] = math.tanh(zs[0] - margin), math.tanh(zs[0] + margin)
    return found


def _pearson(sides: np.ndarray) -> float | None:
    if not sides.size or np.ptp(sides, axis=1).min() < 1e-9:
        return None
    return float(np.corrcoef(sides)[0, 1])
