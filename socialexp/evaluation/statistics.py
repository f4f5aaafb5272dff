"""Means and paired differences with 95% intervals, over scenarios or stories and over seeds.

A cluster is a scenario's episodes or a story's questions. Each end of an interval is the farthest of three:

1. Student's t over the clusters, lengthened on the side of their skew, and widened by as much as the seeds
   differ beyond the noise of their items.
2. Student's t over the seeds alone. A few seeds often agree by chance, and 1 would then trust them.
3. The mean if as many clusters as could have gone unseen lay at that end of the scale. A dozen scenarios
   that were all won show no variance, though one in five might be lost.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from socialexp.evaluation.scales import BOUNDS, Bounds, Scales

Rows = Iterable[Mapping[str, Any]]
"""The rows of one evaluation, each with "id", "cluster" and "metrics"."""

TAIL = 0.025
UNSEEN = 0.04
"""The chance that a sample has no cluster of a kind which is as common as its interval allows for. [ours]"""
CLUSTERS_WITHOUT_SCALE = 30
"""With no scale, nothing bounds the unseen clusters. So an interval needs this many. [ours]"""


class Estimate(TypedDict):
    """A mean with its 95% interval, over `n` values in `clusters` clusters."""

    mean: float
    low: float | None
    """The interval's lower end. Both ends are None if the values are too few, or too alike, to give one."""
    high: float | None
    n: int
    clusters: int


class Sample(NamedTuple):
    """A metric's values, each with the numbers of its item, its cluster and its seed, counted from 0."""

    values: np.ndarray
    items: np.ndarray
    clusters: np.ndarray
    seeds: np.ndarray

    def at(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(column[chosen] for column in self))


def estimate(values: Sequence[float], clusters: Sequence[Hashable], scale: Bounds | None = None) -> Estimate:
    """Estimate the mean of one run's values."""
    rows = [{"cluster": c, "metrics": {"": value}} for value, c in zip(values, clusters, strict=True)]
    return mean_of(_samples("", {0: rows})[0], scale)


def summarise(rows: Rows, scales: Scales | None = None) -> dict[str, Estimate]:
    """Return an estimate of each metric, over the rows that have it. `scales` adds to the standard ones."""
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row["metrics"])
    return {name: mean_of(_samples(name, {0: rows})[0], scale_of(name, scales)) for name in names}


def pooled(by_seed: Mapping[int, Rows], metric: str, scales: Scales | None = None) -> Estimate | None:
    """Estimate the mean over runs that differ only in their seed. Return None if no row has the metric."""
    (sample,) = _samples(metric, by_seed)
    return mean_of(sample, scale_of(metric, scales)) if sample.values.size else None


def paired(
    ours: Mapping[int, Rows], theirs: Mapping[int, Rows], metric: str, scales: Scales | None = None
) -> Estimate | None:
    """Estimate the paired difference, ours minus theirs, on the items that both scored; None if none."""
    first, second = _samples(metric, ours, theirs)
    return difference_of(first, second, scale_of(metric, scales))


def scale_of(metric: str, scales: Scales | None = None) -> Bounds | None:
    return (scales or {}).get(metric, BOUNDS.get(metric))


def excludes_zero(difference: Estimate) -> bool:
    low, high = difference["low"], difference["high"]
    return low is not None and high is not None and (low > 0 or high < 0)


def mean_of(sample: Sample, scale: Bounds | None) -> Estimate:
    if scale and not scale[0] <= sample.values.mean() <= scale[1]:
        scale = None  # A metric of the user's has taken a standard name.
    return _estimate(sample, [sample], scale, scale)


def difference_of(ours: Sample, theirs: Sample, scale: Bounds | None) -> Estimate | None:
    """Pair the values by item and seed. If the seeds differ, pair by item, and let each side's seeds vary."""
    if not (shared := np.intersect1d(ours.items, theirs.items)).size:
        return None
    if np.array_equal(np.unique(ours.seeds), np.unique(theirs.seeds)):
        keys = (side.items * (ours.seeds.max() + 1) + side.seeds for side in (ours, theirs))
        _, first, second = np.intersect1d(*keys, return_indices=True)
        if not first.size:
            return None
        ours, theirs = ours.at(first), theirs.at(second)
        gaps = ours._replace(values=ours.values - theirs.values)
        seeded = [gaps]
    else:
        ours, theirs = (side.at(np.isin(side.items, shared)) for side in (ours, theirs))
        gaps = ours.at(np.unique(ours.items, return_index=True)[1])
        gaps = gaps._replace(values=_means(ours.values, ours.items) - _means(theirs.values, theirs.items))
        seeded = [ours, theirs]
    means = ours.values.mean(), theirs.values.mean()
    if not (scale and scale[0] <= min(means) and max(means) <= scale[1]):
        return _estimate(gaps, seeded, None, None)
    # In an unseen cluster one side may lie at an end of the scale, or both as far apart as any two were seen.
    low, high = scale
    spread = np.ptp(np.concatenate([_means(side.values, side.clusters) for side in (ours, theirs)]))
    unseen = -max(high - means[0], means[1] - low, spread), max(high - means[1], means[0] - low, spread)
    return _estimate(gaps, seeded, (low - high, high - low), unseen)


def _estimate(
    sample: Sample, seeded: Sequence[Sample], scale: Bounds | None, unseen: Bounds | None
) -> Estimate:
    """Return the sample's mean. The seeds of `seeded` vary, and an unseen cluster lies within `unseen`."""
    mean, n = math.fsum(sample.values) / sample.values.size, sample.values.size
    residuals, sizes = _totals(sample.values - mean, sample.clusters)
    found: Estimate = {"mean": mean, "low": None, "high": None, "n": n, "clusters": sizes.size}
    if sizes.size < (2 if scale else CLUSTERS_WITHOUT_SCALE):
        return found
    ends, unseen = scale or (-math.inf, math.inf), unseen or (-math.inf, math.inf)
    variance = _variance(residuals, sizes)
    constant = math.sqrt(variance) <= 1e-12 * max(abs(mean), 1)
    if constant and not all(map(math.isfinite, unseen)):
        return found

    # Large clusters dominate the variance, so unequal sizes lower the effective number of clusters.
    t = _t(max((sizes**2).sum() ** 2 / (sizes**4).sum() - 1, 1))
    # Values vary more if the true mean lies toward their tail, and less if it is near an end of the scale.
    # For scores of 0 or 1, these two terms give Wilson's interval on the side of the tail.
    skew = 0.0 if constant else t**2 * (residuals**3).sum() / (residuals**2).sum() / n / 2
    most = (mean - ends[0]) * (ends[1] - mean)
    damping = 1 + t**2 * variance / most if most > 0 else 1
    excess, seeds_alone = (math.hypot(*margins) for margins in zip(*map(_seed_margins, seeded), strict=True))
    unseen_share = 1 - UNSEEN ** ((sizes**2).sum() / n**2)

    def margin(side: int) -> float:
        lean, room = max(skew if side else -skew, 0), abs(unseen[side] - mean)
        over_clusters = (lean + math.sqrt(lean**2 + damping * t**2 * variance)) / damping
        for_unseen = unseen_share * room if math.isfinite(room) else 0
        return max(math.hypot(over_clusters, excess), seeds_alone, for_unseen)

    found["low"], found["high"] = float(max(mean - margin(0), ends[0])), float(min(mean + margin(1), ends[1]))
    return found


def _seed_margins(sample: Sample) -> tuple[float, float]:
    """Return the margin for how far the seeds differ beyond their items' noise, and for all of it."""
    centred, n = sample.values - sample.values.mean(), sample.values.size
    residuals, sizes = _totals(centred, sample.seeds)
    seeds, clusters = sizes.size, np.count_nonzero(np.bincount(sample.clusters))
    if seeds < 2 or clusters < 2:
        return 0.0, 0.0
    rest = centred.copy()
    for groups in (sample.seeds, sample.clusters):
        rest -= np.bincount(groups, centred)[groups] / np.bincount(groups)[groups]
    cells = np.bincount(sample.clusters * (sample.seeds.max() + 1) + sample.seeds, rest)
    noise = (cells**2).sum() / n**2 / (1 - 1 / seeds) / (1 - 1 / clusters)
    variance, t = _variance(residuals, sizes), _t(seeds - 1)
    return t * math.sqrt(max(variance - noise, 0)), t * math.sqrt(variance)


def _variance(residuals: np.ndarray, sizes: np.ndarray) -> float:
    """Return the variance of a mean from its groups' summed residuals, corrected as by Bell and McCaffrey."""
    n = sizes.sum()
    return (residuals**2 / (1 - sizes / n)).sum() / n**2


def _totals(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum and the count of the values in each group that has any."""
    sizes = np.bincount(groups).astype(float)
    return np.bincount(groups, values)[sizes > 0], sizes[sizes > 0]


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.divide(*_totals(values, groups))


def _samples(metric: str, *sides: Mapping[int, Rows]) -> list[Sample]:
    """Return each side's values of the metric. An item, a cluster or a seed has one number in all sides."""
    items, clusters, seeds = (defaultdict[Hashable, int](itertools.count().__next__) for _ in range(3))
    samples = []
    for by_seed in sides:
        scored = {seed: [row for row in rows if metric in row["metrics"]] for seed, rows in by_seed.items()}
        every = list(itertools.chain(*scored.values()))
        sample = Sample(
            np.array([row["metrics"][metric] for row in every], float),
            np.array([items[row.get("id")] for row in every], int),
            np.array([clusters[row["cluster"]] for row in every], int),
            np.array([seeds[seed] for seed, rows in scored.items() for _ in rows], int),
        )
        samples.append(sample)
    return samples


def _t(degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - TAIL))
