import math

import pytest
from scipy import stats

from socialexp.evaluation.agreement import Compared, bias
from socialexp.evaluation.statistics import estimate, excludes_zero, paired, pooled, summarise

VALUES = [3.0, 7.5, 4.0, 9.0, 8.0, 4.5]  # They have no skew.
OPEN = (-math.inf, math.inf)
SCALES = {"length": OPEN}


def rows(values):
    return [
        {"id": index, "cluster": index, "metrics": {} if value is None else {"length": value}}
        for index, value in enumerate(values)
    ]


def ends(found):
    return pytest.approx((found["low"], found["high"]))


def test_independent_values_get_students_interval():
    assert tuple(stats.ttest_1samp(VALUES, 0).confidence_interval()) == ends(estimate(VALUES, range(6), OPEN))


def test_copies_within_a_cluster_or_across_seeds_add_no_certainty():
    once = estimate(VALUES, range(6), OPEN)
    assert (once["low"], once["high"]) == ends(estimate(VALUES * 10, [*range(6)] * 10, OPEN))
    assert (once["low"], once["high"]) == ends(pooled({0: rows(VALUES), 1: rows(VALUES)}, "length", SCALES))


def test_a_difference_is_the_paired_t_interval_on_items_that_both_scored():
    other = [2.0, 7.0, 4.5, 7.5, 5.5, None]
    found = paired({0: rows(VALUES)}, {0: rows(other)}, "length", SCALES)
    assert tuple(stats.ttest_rel(VALUES[:5], other[:5]).confidence_interval()) == ends(found)
    assert found["n"] == 5


def test_a_perfect_score_gets_the_exact_binomial_bound():
    exact = stats.binomtest(20, 20, alternative="greater").proportion_ci(0.96)
    assert tuple(exact) == ends(estimate([1] * 20, range(20), (0, 1)))


def test_a_proportion_gets_wilsons_bound_on_the_side_of_its_tail():
    wilson = stats.binomtest(1900, 2000).proportion_ci(method="wilson")
    found = estimate([1] * 1900 + [0] * 100, range(2000), (0, 1))
    assert found["low"] == pytest.approx(wilson.low, abs=2e-5) and found["high"] > wilson.high


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 1])
def test_constant_scores_agree_across_scales_and_are_never_certain(share):
    scores = {"goal": 10 * share, "points": 36 * share, "agreed": share, "turns": 4, "own": share}
    scored = [{"id": n, "cluster": n, "metrics": scores} for n in range(40)]
    for count in (4, 40):
        found = summarise(scored[:count], {"points": (0, 36)})
        low, high = found["agreed"]["low"], found["agreed"]["high"]
        assert low < high
        assert (ends(found["goal"]), ends(found["points"])) == ((10 * low, 10 * high), (36 * low, 36 * high))
        assert found["turns"]["low"] is found["own"]["low"] is None
        same = paired({0: scored[:count]}, {0: scored[:count]}, "goal")
        assert same["low"] < 0 < same["high"]


def test_a_metric_with_no_scale_needs_thirty_clusters():
    few, enough = (estimate([n % 2 for n in range(count)], range(count)) for count in (29, 30))
    assert few["low"] is None
    assert tuple(stats.ttest_1samp([0, 1] * 15, 0).confidence_interval()) == ends(enough)


def test_seeds_get_at_least_their_own_t_interval():
    by_seed = {
        seed: rows([5 + shift + (-1) ** (n + seed) + (-1) ** n / 100 for n in range(40)])
        for seed, shift in enumerate((0, 0.1))
    }
    assert tuple(stats.ttest_1samp([5, 5.1], 0).confidence_interval()) == ends(
        pooled(by_seed, "length", SCALES)
    )


def test_rows_with_other_seeds_are_paired_by_item():
    ours = {0: rows(VALUES), 1: rows(VALUES[::-1])}
    found = paired(ours, {7: rows([1, 2, 3, 4, 5, None])}, "length", SCALES)
    assert (found["mean"], found["n"]) == (pytest.approx((31.5 + 33) / 10 - 3), 5)


def test_one_cluster_gives_no_interval_and_no_mark():
    found = estimate(VALUES, [0] * 6, (0, 10))
    assert found["low"] is None and not excludes_zero(found)


def test_the_interval_of_a_length_stops_at_zero():
    words = [1.0, 15.0, 29.0]
    low, high = stats.ttest_1samp(words, 0).confidence_interval()
    scored = [{"id": n, "cluster": n, "metrics": {"reply_words": value}} for n, value in enumerate(words)]
    assert low < 0
    assert ends(summarise(scored)["reply_words"]) == (0, high)


def test_a_judges_bias_gets_students_interval():
    items = [Compared(value, [4, 6], cluster) for cluster, value in enumerate(VALUES)]
    assert tuple(stats.ttest_1samp([value - 5 for value in VALUES], 0).confidence_interval()) == ends(
        bias(items)
    )
