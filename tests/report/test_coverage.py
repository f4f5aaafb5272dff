"""How often the 95% intervals hold the truth, on simulated benchmarks. `pytest -s` prints the figures."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

from socialexp.evaluation.statistics import paired, pooled

TRIALS = 1000
HARD = [10] * 6 + [5] * 8  # SOTOPIA-Hard's episodes by scenario


def goals(latent):
    return np.clip(np.round(latent), 0, 10)


def mean_goal(centre, deviation):
    """Exactly, as the sum of the chances that a score reaches 1, 2, ... 10."""
    return ndtr((centre - (np.arange(1, 11) - 0.5)) / deviation).sum()


def rows(values, clusters, metric):
    return [
        {"id": index, "cluster": cluster, "metrics": {metric: value}}
        for index, (value, cluster) in enumerate(zip(values.tolist(), clusters.tolist(), strict=True))
    ]


def dialogues(sizes, seeds=1, centre=6.5, seed_sd=0.0):
    """Scenarios differ by 2 points, and episodes of one scenario by 2.5."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)

    def trial(rng):
        ease = centre + rng.normal(0, 2, len(sizes))[clusters]
        runs = [goals(rng.normal(ease + rng.normal(0, seed_sd), 2.5)) for _ in range(seeds)]
        return pooled({seed: rows(run, clusters, "goal") for seed, run in enumerate(runs)}, "goal")

    return trial, mean_goal(centre, np.sqrt(2**2 + 2.5**2 + seed_sd**2))


def differences(sizes, ours=(0,), theirs=(0,), gain=0.5, seed_sd=0.0):
    """Each method also suits some scenarios better than others, by 0.7 points."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)

    def trial(rng):
        ease = 6.5 + rng.normal(0, 2, len(sizes))[clusters]

        def method(seeds, skill):
            level = ease + skill + rng.normal(0, 0.7, len(sizes))[clusters]
            runs = {seed: goals(rng.normal(level + rng.normal(0, seed_sd), 2.5)) for seed in seeds}
            return {seed: rows(run, clusters, "goal") for seed, run in runs.items()}

        return paired(method(ours, gain), method(theirs, 0), "goal")

    deviation = np.sqrt(2**2 + 0.7**2 + 2.5**2 + seed_sd**2)
    return trial, mean_goal(6.5 + gain, deviation) - mean_goal(6.5, deviation)


def questions(stories, each, logit):
    clusters = np.repeat(np.arange(stories), each)

    def trial(rng):
        right = rng.random(len(clusters)) < expit(rng.normal(logit, 1, stories))[clusters]
        return pooled({0: rows(right.astype(float), clusters, "accuracy")}, "accuracy")

    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    return trial, weights @ expit(logit + nodes) / weights.sum()


THREE = (0, 1, 2)
CASES = {
    "90 scenarios": dialogues([4] * 90),
    "14 scenarios": dialogues([10] * 14),
    "14 uneven scenarios": dialogues(HARD),
    "14 scenarios, near the top of the scale": dialogues([10] * 14, centre=10.5),
    "14 scenarios, 3 seeds that agree": dialogues(HARD, seeds=3),
    "14 scenarios, 3 seeds that differ": dialogues(HARD, seeds=3, seed_sd=0.7),
    "14 scenarios, 5 seeds that differ": dialogues(HARD, seeds=5, seed_sd=0.7),
    "difference, 14 scenarios": differences(HARD),
    "no difference, 14 scenarios": differences(HARD, gain=0),
    "difference, 14 scenarios, 3 seeds that agree": differences(HARD, THREE, THREE),
    "difference, 14 scenarios, 3 seeds that differ": differences(HARD, THREE, THREE, seed_sd=0.7),
    "difference, 14 scenarios, 2 seeds that differ": differences(HARD, (0, 1), (0, 1), seed_sd=0.7),
    "difference, 14 scenarios, unmatched seeds": differences(HARD, THREE, (3, 4, 5), seed_sd=0.7),
    "accuracy, 50 stories of 4 questions": questions(50, 4, logit=0.5),
    "accuracy near 0.93, 40 questions": questions(40, 1, logit=3),
}
# Two seeds say too little of how seeds vary, and about three wrong answers allow only a few intervals.
ROUGH = ("difference, 14 scenarios, 2 seeds that differ", "accuracy near 0.93, 40 questions")


@pytest.mark.parametrize("case", CASES)
def test_about_95_in_100_intervals_hold_the_truth(case):
    trial, truth = CASES[case]
    rng = np.random.default_rng(0)
    found = [trial(rng) for _ in range(TRIALS)]
    covered = sum(one["low"] <= truth <= one["high"] for one in found) / TRIALS
    print(f"{case}: {covered:.1%}, median width {np.median([one['high'] - one['low'] for one in found]):.2f}")
    assert 0.90 <= covered <= 0.995 if case in ROUGH else 0.93 <= covered <= 0.985
