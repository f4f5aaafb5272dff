"""Means with 95% intervals that respect clusters: episodes of one scenario, questions on one story."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypedDict


class Estimate(TypedDict):
    mean: float
    low: float | None
    """None with fewer than two clusters, as is `high`."""
    high: float | None
    n: int
    clusters: int


def estimate(values: Sequence[float], clusters: Sequence[Hashable]) -> Estimate:
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    residuals: dict[Hashable, list[float]] = defaultdict(list)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster].append(value - mean)
    n, count = len(values), len(residuals)
    if count < 2:
        return {"mean": mean, "low": None, "high": None, "n": n, "clusters": count}
    variance = sum(sum(r) ** 2 / (1 - len(r) / n) for r in residuals.values()) / n**2
    half = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance)
    return {"mean": mean, "low": mean - half, "high": mean + half, "n": n, "clusters": count}


def summarise(rows: Iterable[Mapping[str, Any]]) -> dict[str, Estimate]:
    """An estimate per metric, over the rows of an evaluation that have it."""
    observed: dict[str, list[tuple[float, Hashable]]] = defaultdict(list)
    for row in rows:
        for name, value in row["metrics"].items():
            observed[name].append((value, row["cluster"]))
    return {name: estimate([v for v, _ in pairs], [c for _, c in pairs]) for name, pairs in observed.items()}
