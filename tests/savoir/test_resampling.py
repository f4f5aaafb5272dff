"""Coalitions that keep each utterance at its own turn, and games that end in private answers."""

import asyncio
import itertools
from dataclasses import replace
from statistics import fmean

import pytest

from socialexp.dialogue.episodes import EndRules, Episode, play
from socialexp.dialogue.games.dealornodeal import CALL, DealOrNoDeal
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.rules import question_at
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError
from socialexp.methods.credit.rule import Cast
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.game import CoalitionGame
from socialexp.models.roles import Rules
from tests.savoir.games import credit, side, values
from tests.savoir.test_game import GOAL, Speaker, cast_of

RESAMPLED = replace(GOAL, dropped="resampled")


def closes_last(dialogue, seed):
    return "close" if len(dialogue.turns) == 4 else "chat"


def test_missing_the_deadline_is_blamed_on_the_last_turn_alone():
    """The model closes on its third and last turn. In this episode it chatted there instead."""
    missed = side(0, "chat", "hm", "chat", "hm", "chat", "hm")
    cast = cast_of(lambda transcript, _: 10 * ("close" in transcript), closes_last, max_turns=6)
    assert values(GOAL, missed, cast) == pytest.approx([-1 / 3] * 3)
    assert values(RESAMPLED, missed, cast) == pytest.approx([0, 0, -1])


def test_the_values_are_those_of_a_brute_force_over_orders():
    lines = ["a", "bb", "cccc"]

    def score(transcript, _):
        kept = [line for line in lines if f'"{line}"' in transcript]
        return min(len("".join(kept)) ** 1.5, 10)

    def worth(players):
        return min(sum(len(lines[player]) for player in players) ** 1.5, 10) / 10

    orders = list(itertools.permutations(range(3)))
    expected = [
        fmean(worth(order[: order.index(p) + 1]) - worth(order[: order.index(p)]) for order in orders)
        for p in range(3)
    ]
    episode = side(1, "hm", "a", "hm", "bb", "hm", "cccc")
    assert values(RESAMPLED, episode, cast_of(score, max_turns=6)) == pytest.approx(expected)


def test_the_partners_replies_stand_up_to_the_first_change():
    game = CoalitionGame.of(side(0, "a1", "b1", "a2", "b2", "a3", "b3"), EndRules())
    kept = frozenset({0, 2})
    players = game.recited(kept, Speaker(say=lambda *_: "new")), Speaker()
    ended = asyncio.run(play(game.unchanged(kept), Seating(tuple(players)), EndRules(max_turns=6), 0))
    assert [turn.text for turn in ended.turns] == ["a1", "b1", "new", "hm", "a3", "hm"]


def test_common_seeds_cancel_luck_that_no_utterance_touches():
    cast = cast_of(lambda transcript, _: 10 * ("lucky" in transcript), max_turns=6)
    chance = Speaker(say=lambda dialogue, seed: "lucky" if len(dialogue.turns) == 5 and seed % 2 else "hm")
    cast, episode = replace(cast, players=(Speaker(), chance)), side(0, "a1", "hm", "a2", "hm")
    assert any(any(values(RESAMPLED, episode, cast, seed)) for seed in range(5))
    assert not any(any(values(replace(RESAMPLED, common_seeds=True), episode, cast, s)) for s in range(5))


def test_resampling_needs_rollouts():
    with pytest.raises(UserError, match="needs rollouts"):
        replace(RESAMPLED, rollouts=0)


def selecting(dialogue, seed):
    """Seat 0 gets all the hats if it has asked for them, and else nothing. Talk ends at once."""
    if not question_at(dialogue):
        return CALL
    asked = any("hats" in turn.text for turn in dialogue.turns if turn.kind == "speak")
    return f"books=0 hats={2 * (asked == (dialogue.next_seat == 0))} balls=0"


@pytest.mark.parametrize("rule", [GOAL, RESAMPLED, replace(GOAL, rollouts=0)])
def test_selections_are_no_players_and_are_made_again_for_every_coalition(rule):
    task = DealOrNoDeal.task("t", "", ["", ""], pool=[0, 2, 0], values=[[0, 5, 0], [0, 5, 0]])
    talk = [Turn(0, "speak", "the hats for me"), Turn(1, "speak", "ok"), Turn(0, "speak", CALL)]
    botched = [Turn(1, "private", "books=0 hats=1 balls=0"), Turn(0, "private", "books=0 hats=2 balls=0")]
    assert DealOrNoDeal.scores(Dialogue(task, (*talk, *botched)), 0)["goal"].score == 0
    cast = Cast(judge=Rules(), rules=EndRules(), players=(Speaker(say=selecting), Speaker(say=selecting)))
    found = credit(rule, Side(Episode("e", task, (*talk, *botched)), 0), cast)
    assert [(entry["turn"], entry["value"]) for entry in found] == [(0, 1.0), (2, 0.0)]
