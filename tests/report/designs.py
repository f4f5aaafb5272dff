"""Simulated benchmarks whose true means are known. Each draws all its trials at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from socialexp.evaluation.statistics import Sample, difference_of, mean_of

HARD = [10] * 6 + [5] * 8  # SOTOPIA-Hard's episodes by scenario


class Design(NamedTuple):
    sides: list[np.ndarray]
    """One row's scores, or two rows', each by trial, seed and episode."""
    clusters: np.ndarray
    truth: float
    scale: tuple[float, float] | None = (0, 10)
    same_seeds: bool = True

    def estimates(self):
        for trial in zip(*self.sides, strict=True):
            first, *second = (
                sample(x, self.clusters, 0 if self.same_seeds else 9 * at) for at, x in enumerate(trial)
            )
            yield difference_of(first, *second, self.scale) if second else mean_of(first, self.scale)


def sample(scores, clusters, first_seed=0):
    seeds, items = np.indices(scores.shape).reshape(2, -1)
    return Sample(scores.ravel().astype(float), items, clusters[items], seeds + first_seed)


def clusters_of(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def mean_goal(centre, deviation):
    """Exactly, as the sum of the chances that a score reaches 1, 2, ... 10."""
    return ndtr((centre - (np.arange(1, 11) - 0.5)) / deviation).sum()


def goals(rng, trials, sizes, seeds=1, seed_sd=0.0, centre=6.5, gain=None, same_seeds=True):
    """Scenarios differ by 2 points, and episodes of one scenario by 2.5.

    With a `gain` there are two rows, and each also suits some scenarios better than others, by 0.7 points.
    """
    clusters = clusters_of(sizes)
    skills, suits = ([0], 0.0) if gain is None else ([gain, 0], 0.7)
    ease = rng.normal(centre, 2, (trials, 1, len(sizes)))
    sides = []
    for skill in skills:
        level = rng.normal(ease + skill, suits)[..., clusters] + rng.normal(0, seed_sd, (trials, seeds, 1))
        sides.append(np.clip(np.round(rng.normal(level, 2.5)), 0, 10))
    first, *second = (mean_goal(centre + s, np.sqrt(2**2 + suits**2 + 2.5**2 + seed_sd**2)) for s in skills)
    return Design(sides, clusters, first - sum(second), same_seeds=same_seeds)


def whole(rng, trials, scenarios, won, against=None, scores=(1, 9), noise=0.0, each=4, scale=(0, 10)):
    """Each scenario is won or lost whole. A second row wins less often, and only where the first does."""
    clusters, rates = clusters_of([each] * scenarios), [won] if against is None else [won, against]
    luck = rng.random((trials, 1, scenarios))[..., clusters]
    sides = [np.where(luck < p, scores[1], scores[0]) + rng.uniform(-noise, noise, luck.shape) for p in rates]
    first, *second = (scores[0] + p * (scores[1] - scores[0]) for p in rates)
    return Design(sides, clusters, first - sum(second), scale)


def rare(rng, trials, sizes, rate, against=None, usual=0, others=range(-10, 0), scale=(-10, 0)):
    """Episodes have the usual score, but for a few that have any of the others."""
    clusters, rates = clusters_of(sizes), [rate] if against is None else [rate, against]
    shape = trials, 1, len(clusters)
    sides = [np.where(rng.random(shape) < p, rng.choice(others, shape), usual) for p in rates]
    first, *second = (usual + p * (np.mean(others) - usual) for p in rates)
    return Design(sides, clusters, first - sum(second), scale)


def questions(rng, trials, stories, each, logit):
    clusters = clusters_of([each] * stories)
    chance = expit(rng.normal(logit, 1, (trials, 1, stories)))[..., clusters]
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    truth = weights @ expit(logit + nodes) / weights.sum()
    return Design([rng.random(chance.shape) < chance], clusters, truth, (0, 1))
