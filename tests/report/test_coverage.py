"""How often the 95% intervals hold the truth, and how wide they are. `pytest -s` prints the figures."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from socialexp.evaluation.statistics import excludes_zero
from socialexp.report.table import Cell, Column, _lead
from tests.report.designs import HARD, goals, questions, rare, whole

TRIALS = 600
GAMES, SCENARIOS = [4] * 390, [10] * 90
OWN = {"usual": 1, "others": [0], "scale": (0, 1)}

DESIGNS = {
    "90 scenarios": partial(goals, sizes=[4] * 90),
    "14 uneven scenarios": partial(goals, sizes=HARD),
    "14 scenarios, near the top of the scale": partial(goals, sizes=[10] * 14, centre=10.5),
    "14 scenarios, 3 seeds that differ by 0.7": partial(goals, sizes=HARD, seeds=3, seed_sd=0.7),
    "a gain, 14 scenarios": partial(goals, sizes=HARD, gain=0.5),
    "a gain, 90 scenarios": partial(goals, sizes=SCENARIOS, gain=0.5),
    "no gain, 14 scenarios, 2 seeds that differ by 0.8": partial(
        goals, sizes=HARD, gain=0, seeds=2, seed_sd=0.8
    ),
    "no gain, 90 scenarios, 2 seeds that differ by 0.8": partial(
        goals, sizes=[4] * 90, gain=0, seeds=2, seed_sd=0.8
    ),
    "no gain, 90 scenarios, 3 seeds that differ by 0.3": partial(
        goals, sizes=[4] * 90, gain=0, seeds=3, seed_sd=0.3
    ),
    "no gain, 90 scenarios, 3 seeds against 3 others": partial(
        goals, sizes=[4] * 90, gain=0, seeds=3, seed_sd=0.3, same_seeds=False
    ),
    "8 scenarios won whole at 80%, with noise": partial(whole, scenarios=8, won=0.8, noise=1),
    "14 scenarios won whole at 90%": partial(whole, scenarios=14, won=0.9),
    "14 scenarios won whole at 90%, with noise": partial(whole, scenarios=14, won=0.9, noise=1),
    "30 scenarios won whole at 70%": partial(whole, scenarios=30, won=0.7),
    "14 scenarios won whole at 90% against 75%": partial(whole, scenarios=14, won=0.9, against=0.75, noise=1),
    "30 scenarios won whole at 55% against 45%": partial(whole, scenarios=30, won=0.55, against=0.45),
    "secret, 14 scenarios, 3% leak": partial(rare, sizes=HARD, rate=0.03),
    "secret, 14 scenarios, 3% leak, seldom gravely": partial(
        rare, sizes=[10] * 14, rate=0.03, others=[-1, -1, -2, -10]
    ),
    "secret, 90 scenarios, 1% leak": partial(rare, sizes=[4] * 90, rate=0.01),
    "secret, 14 scenarios, 3% against none": partial(rare, sizes=HARD, rate=0.03, against=0),
    "0 or 1 at 0.95, 8 scenarios": partial(rare, sizes=[2] * 8, rate=0.05, **OWN),
    "0 or 1 at 0.95, 40 scenarios, no scale": partial(
        rare, sizes=[2] * 40, rate=0.05, **OWN | {"scale": None}
    ),
    "accuracy, 50 stories of 4 questions": partial(questions, stories=50, each=4, logit=0.5),
    "accuracy near 0.93, 40 questions": partial(questions, stories=40, each=1, logit=3),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_at_least_92_in_100_intervals_hold_the_truth(name):
    design = DESIGNS[name](np.random.default_rng(0), TRIALS)
    ends = np.array([(one["low"], one["high"]) for one in design.estimates() if one["low"] is not None])
    covered = np.mean((ends[:, 0] <= design.truth) & (design.truth <= ends[:, 1]))
    print(f"{name}: {covered:.1%}, median width {np.median(np.diff(ends)):.2f}")
    assert len(ends) > 0.9 * TRIALS and covered >= 0.92 and np.diff(ends).min() > 0


@pytest.mark.parametrize(("seeds", "seed_sd"), [(1, 0), (3, 0.05), (5, 0.1)])
def test_a_gain_of_half_a_point_shows_on_390_games(seeds, seed_sd):
    design = goals(np.random.default_rng(0), 100, GAMES, seeds, seed_sd, gain=0.61)
    assert design.truth == pytest.approx(0.5, abs=0.02)
    assert np.mean([excludes_zero(one) for one in design.estimates()]) >= 0.9


def test_a_large_ordinary_design_pays_little_for_the_rare_ones():
    """The bound is the width that the true variance would give."""
    design = goals(np.random.default_rng(0), TRIALS, SCENARIOS)
    found = list(design.estimates())
    ideal = 2 * 1.96 * np.std([one["mean"] for one in found])
    assert np.median([one["high"] - one["low"] for one in found]) < 1.1 * ideal


@pytest.mark.parametrize("noise", [[1] * 6, [0.1, 0.1, 0.1, 0.1, 2]])
def test_among_equal_rows_the_best_seldom_seems_to_lead(noise):
    rng, clear = np.random.default_rng(0), []
    for scores in rng.normal(0, np.array(noise)[:, None], (300, len(noise), 30)):
        column = Column("any", {})
        for name, values in enumerate(scores.tolist()):
            rows = [{"id": at, "cluster": at, "metrics": {"score": value}} for at, value in enumerate(values)]
            run = SimpleNamespace(seed=0, scores=rows, scales={})
            column.cells[name] = Cell([run], estimates={"score": {"mean": np.mean(values)}})
        clear.append(_lead(column).clear)
    assert np.mean(clear) <= 0.05
