"""The estimator of `cost=thrifty`, and the plan's estimates of what credit sends."""

import itertools
import random
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from perf import judge_requests, thrifty
from perf.games import logistic_game
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.io.files import load_jsonl
from socialexp.methods.credit.rule import rollouts_played
from socialexp.methods.credit.stages import Credit, most_calls
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.savoir.budgeted import BudgetedSurrogate
from socialexp.methods.savoir.estimators import KernelShap
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.pipeline import store
from tests.savoir.games import PLAIN, bargain_side, values
from tests.savoir.test_stages import EPISODES

RULE = GameCredit(weights={"goal": 1, "relationship": 1}, estimator=BudgetedSurrogate())


@pytest.mark.parametrize("rollouts", [0, 1, 2, 5])
@pytest.mark.parametrize("players", [0, 1, 4, 5, 6, 7, 12])
def test_it_spends_what_it_tells_the_plan(players, rollouts):
    estimator = BudgetedSurrogate()
    allotted = estimator.allot(players, 3, rollouts)
    assert {frozenset(), frozenset(range(players))} <= allotted.keys()
    assert min(rollouts, 1) <= min(allotted.values()) <= max(allotted.values()) <= rollouts
    assert sum(max(count, 1) for count in allotted.values()) == estimator.judged(players, rollouts)
    assert sum(count * len(S) for S, count in allotted.items()) == estimator.spared(players, rollouts)


def test_without_rollouts_it_is_exact_wherever_kernel_shap_is():
    for players in range(1, 7):
        assert thrifty.squared_error(replace(RULE, rollouts=0), logistic_game(players, 0), seed=0) < 1e-20


def test_a_side_gets_nearly_the_exact_values_from_fewer_rollouts():
    side, cast = (
        bargain_side(0, "fair", 0, turns=12),
        replace(PLAIN, rules=replace(PLAIN.rules, max_turns=12)),
    )
    exact = values(replace(RULE, estimator=KernelShap()), side, cast)
    theirs = rollouts_played()
    assert values(RULE, side, cast) == pytest.approx(exact, abs=0.1 * np.abs(exact).max())
    assert rollouts_played() - theirs < 0.8 * theirs


def test_what_short_sides_leave_goes_to_the_next_longer_ones():
    lengths = [2] * 10 + [5, 5, 6, 8]  # A side of two brings 22, and can use 8.
    estimator = BudgetedSurrogate().for_sides(lengths, rollouts=2)
    assert [estimator.judged(players, 2) for players in (2, 5, 6, 8)] == [8, 64, 128, 132]
    assert sum(estimator.judged(n, 2) for n in lengths) == sum(
        BudgetedSurrogate().charged(n, 2, 8) for n in lengths
    )
    for rollouts in (0, 1):
        assert BudgetedSurrogate().for_sides(lengths, rollouts) == BudgetedSurrogate()


def test_the_credit_stage_shares_the_budget_among_its_sides(monkeypatch):
    sides = [bargain_side(n, "plain", 0, turns=turns) for n, turns in enumerate((4, 4, 10))]
    monkeypatch.setattr(Episodes, "sides", lambda self, utterances: sides)
    cast = replace(PLAIN, players=(ScriptedPlayer(skill="fair"), ScriptedPlayer(noise=0.3)))
    credit = []
    for estimator in (KernelShap(), BudgetedSurrogate()):
        store.build(
            [stage := Credit(episodes=EPISODES, rule=replace(RULE, estimator=estimator), cast=cast, seed=0)]
        )
        credit.append([row["credit"] for row in load_jsonl(stage.folder / "credit.jsonl")])
    assert len(credit[0][-1]) == 5  # Alone it would get 52 of KernelSHAP's 64 rollouts.
    assert credit[0] == credit[1]


def test_on_sotopias_lengths_it_errs_at_most_a_twentieth_more_than_the_papers():
    sides = Counter({2: 4, 3: 7, 4: 5, 5: 4, 6: 3, 7: 1})  # About a tenth of SOTOPIA's.
    found = thrifty.measure(sides, count=6, repeats=1, split="tuning", seed=0)
    ratios = {name: condition["mixed"]["ratio"] for name, condition in found["conditions"].items()}
    assert len(ratios) == 10
    assert max(ratios.values()) < 1.05, ratios
    assert all(ours < theirs for theirs, ours in found["judged"].values())


@pytest.mark.parametrize("seed", range(20))
def test_no_lengths_of_sides_cost_more_than_the_bound(seed):
    rng, seats = random.Random(seed), [0, 1, 0, 1]
    cost = {(seat, length): rng.randint(0, 9 * length) for seat in (0, 1) for length in (1, 2, 3)}
    utterances = rng.choice([None, *range(1, 12)])

    def calls(lengths):
        before = [0, *itertools.accumulate(lengths)]
        sides = zip(seats, lengths, before, strict=False)
        return sum(cost[seat, length] for seat, length, held in sides if held < (utterances or 99))

    worst = max(map(calls, itertools.product((1, 2, 3), repeat=len(seats))))
    assert worst <= most_calls(cost, seats, utterances) <= worst + 2 * max(cost.values())


def test_the_plan_expects_about_what_the_judge_is_sent(real_data):
    # Words and marks stand for tokens, since gpt-4o's tokenizer would need a download.
    found = judge_requests.measure(lambda text: re.findall(r"\w+|[^\w\s]+", text), sides=1)
    for row, sizes in found.items():
        assert sizes["calls"]["sent"] <= sizes["calls"]["planned"], row
        assert sizes["prompt_tokens"]["planned"] == pytest.approx(sizes["prompt_tokens"]["sent"], rel=0.2), (
            row
        )
