"""H(S), v(S) and the credit that follows from them."""

import asyncio
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytest

from socialexp.dialogue.episodes import EndRules, play
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import Failure
from socialexp.methods.credit.rule import Cast
from socialexp.methods.savoir.estimators import InOrder, KernelShap
from socialexp.methods.savoir.game import CoalitionGame
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.models.chat import ChatModel
from socialexp.models.rating import Rating
from socialexp.pipeline.component import component
from tests.savoir.games import PLAIN, bargain_side, credit, side, values

GOAL = GameCredit(weights={"goal": 1}, estimator=KernelShap())
BOTH = replace(GOAL, weights={"goal": 1, "relationship": 1})


@component
class Reader(ChatModel):
    """A judge whose score on each scale is a function of the transcript."""

    name: str = "reader"
    score: Callable

    def identity(self):
        return self.name

    async def generate(self, request):
        raise AssertionError("A judge only rates.")

    async def rate(self, messages, scales):
        return {name: Rating(self.score(messages[-1]["content"], name)) for name in scales}


@component
class Speaker(Player):
    say: Callable = lambda dialogue, seed: "hm"

    async def act(self, dialogue, seed):
        return Turn(dialogue.next_seat, "speak", self.say(dialogue, seed))


def cast_of(score, own=None, max_turns=8):
    players = (Speaker(say=own) if own else Speaker(), Speaker())
    return Cast(
        judge=Reader(role="train_judge", score=score), rules=EndRules(max_turns=max_turns), players=players
    )


def kept(game, *players):
    return [turn.text or turn.kind for turn in game.history(frozenset(players)).turns]


def test_an_utterance_keeps_the_reply_to_it():
    game = CoalitionGame.of(side(0, "a1", "b1", "a2", "b2", "a3"), EndRules())
    assert game.players == (0, 2, 4)
    assert kept(game) == []
    assert kept(game, 1) == ["a2", "b2"]
    assert kept(game, 2, 0) == ["a1", "b1", "a3"]


def test_the_partners_opening_always_stays():
    game = CoalitionGame.of(side(1, "a1", "b1", "a2", "b2", "a3"), EndRules())
    assert kept(game) == ["a1"]
    assert kept(game, 1) == ["a1", "b2", "a3"]


@pytest.mark.parametrize("last", ["[leave]", "[pass]"])
def test_the_turn_that_ends_the_dialogue_is_no_player_but_stays_as_a_reply(last):
    lines = ("a1", "b1", "a2", last)
    own, others = (CoalitionGame.of(side(seat, *lines), EndRules()) for seat in (1, 0))
    assert (own.players, own.closing, kept(own, 0)) == ((1,), 3, ["a1", "b1", "a2"])
    assert (others.players, others.closing, len(kept(others, 1))) == ((0, 2), None, 2)


def test_a_final_leave_earns_stopping_minus_going_on():
    # The goal is a point for each turn: 3 for stopping, and 8 wherever a rollout starts.
    cast = cast_of(lambda view, _: view.count("Ann said") + view.count("Bo said") + view.count(" left"))
    found = credit(GOAL, side(0, "a1", "b1", "[leave]"), cast)
    assert [(entry["turn"], entry["value"]) for entry in found] == [(0, 0), (2, pytest.approx(-0.5))]
    assert values(GOAL, side(0, "[leave]"), cast) == pytest.approx([-0.7])


def test_rollouts_and_shapley_values_each_find_what_the_other_misses():
    # A gift pays only in turns yet to come. Two pleas pay only together.
    def own(dialogue, seed):
        return "thanks" if any(turn.text == "gift" for turn in dialogue.turns) else "hm"

    cast = cast_of(lambda view, _: 4 * ('"thanks"' in view) + 6 * (view.count('"plea"') == 2), own)
    played = side(0, "gift", "b1", "plea", "b2", "plea", "b3")
    assert values(GOAL, played, cast) == pytest.approx([0.4, 0.3, 0.3])
    assert values(replace(GOAL, rollouts=0), played, cast) == pytest.approx([0, 0.3, 0.3])
    assert values(replace(GOAL, estimator=InOrder()), played, cast) == pytest.approx([0.4, 0, 0.6])


def test_utility_is_a_weighted_mean_of_the_credited_seats_dimensions_on_0_to_1():
    high = {"agent_2_goal": 5, "agent_2_relationship": 5, "agent_2_secret": -10}
    cast = cast_of(lambda view, name: high[name] if '"b1"' in view else 0)
    rule = replace(GOAL, weights={"goal": 4, "relationship": 3, "secret": 1, "knowledge": 0})
    assert values(rule, side(1, "a1", "b1"), cast) == pytest.approx([(4 * 0.5 + 3 * 0.5 - 1) / 8])


def test_standard_errors_match_the_spread_over_seeds():
    def own(dialogue, seed):
        return random.Random(seed).choice(["hm", "yes"])

    cast = cast_of(lambda view, _: 2 * view.count('"yes"'), own)
    runs = [credit(GOAL, side(0, "a1", "b1", "a2", "b2"), cast, seed)[0] for seed in range(150)]
    claimed = math.sqrt(np.mean([run["stderr"] ** 2 for run in runs]))
    assert np.std([run["value"] for run in runs]) == pytest.approx(claimed, rel=0.2)
    assert credit(replace(GOAL, rollouts=1), side(0, "a1", "b1"), cast)[0]["stderr"] is None


def test_a_failed_rollout_is_left_out_and_never_a_zero():
    asked = itertools.count()

    def flaky(view, _):
        if next(asked) == 0:
            raise Failure("no score")
        return 7

    def broken(view, _):
        raise Failure("no score")

    assert values(GOAL, side(0, "a1", "b1"), cast_of(flaky)) == [0]
    with pytest.raises(Failure, match="no score"):
        values(GOAL, side(0, "a1", "b1"), cast_of(broken))


def worth(played, turns):
    """v(S) on bargain, written out apart from `CoalitionGame` and `GameCredit`."""
    episode, seat = played.episode, played.seat
    indices = sorted({*range(seat), *turns, *(turn + 1 for turn in turns)} & {*range(len(episode.turns))})
    history = Dialogue(episode.task, tuple(episode.turns[index] for index in indices))
    seating = Seating.of(episode.task, *PLAIN.players, [seat])
    result = scores(asyncio.run(play(history, seating, PLAIN.rules, 0)), seat)
    return (result["goal"].score / 10 + (result["relationship"].score + 5) / 10) / 2


@pytest.mark.parametrize("skill", ["good", "fair", "poor"])
@pytest.mark.parametrize("seat", [0, 1])
def test_on_bargain_values_agree_with_brute_force_and_sum_to_the_gain(skill, seat):
    largest = 0
    for number in (3, 50, 121):
        played = bargain_side(number, skill, seat)
        totals, orders = dict.fromkeys(played.turns, 0.0), list(itertools.permutations(played.turns))
        for order in orders:
            steps = np.diff([worth(played, order[:size]) for size in range(len(order) + 1)])
            for turn, step in zip(order, steps, strict=True):
                totals[turn] += step / len(orders)
        found = values(BOTH, played, PLAIN)
        assert found == pytest.approx(list(totals.values()))
        assert sum(found) == pytest.approx(worth(played, played.turns) - worth(played, []))
        largest = max(largest, *map(abs, found))
    assert largest > 0.05


def retold(played, *lines):
    turns = tuple(Turn(n % 2, "speak", line) for n, line in enumerate(lines))
    return replace(played, episode=replace(played.episode, turns=turns))


def test_on_bargain_equal_utterances_earn_alike_and_an_idle_one_nothing():
    long = bargain_side(3, "plain", 0, turns=16)
    first, idle, second = values(
        BOTH, retold(long, "Thank you.", "Hm.", "Hm.", "Hm.", "Thank you.", "Hm."), PLAIN
    )
    assert first == pytest.approx(second)
    assert first > 0.02
    assert idle == pytest.approx(0)


def test_on_bargain_credit_is_linear_in_the_dimensions():
    played = bargain_side(3, "good", 0)
    goal, relationship = (values(replace(GOAL, weights={name: 1}), played, PLAIN) for name in BOTH.weights)
    assert goal != pytest.approx(relationship)
    assert values(BOTH, played, PLAIN) == pytest.approx((np.array(goal) + relationship) / 2)
