"""Deal or No Deal's rules, its files, and the people's figures."""

import asyncio
import itertools

import pytest

from socialexp.dialogue.episodes import EndRules, play, wind_up
from socialexp.dialogue.games.dealornodeal import QUESTION, DealOrNoDeal
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.state import Dialogue
from socialexp.errors import UserError
from tests.compose import build
from tests.fakes import FakeModel
from tests.games.made import deal_line, figures, said

TASK = DealOrNoDeal.task("t", "Rules.", ["OWN0", "OWN1"], pool=[2, 1, 1], values=[[4, 1, 1], [0, 7, 3]])
BOOKS, OTHERS = "books=2 hats=0 balls=0", "books=0 hats=1 balls=1"
NO_DEAL = {"goal": 0, "points": 0, "partner_points": 0, "agreed": 0}


def test_shares_that_fit_are_a_deal():
    dialogue = said(TASK, "Books for me. [select]", OTHERS, BOOKS)
    assert DealOrNoDeal.over(dialogue) and not DealOrNoDeal.over(dialogue.before(2))
    expected = {"goal": 8, "points": 8, "partner_points": 10, "agreed": 1, "pareto": 1}
    assert figures(DealOrNoDeal, dialogue) == expected
    wasteful = figures(
        DealOrNoDeal, said(TASK, "Hi.", "[SELECT]", "books=1 hats=0 balls=0", "books=1 hats=1 balls=1")
    )
    assert (wasteful["points"], wasteful["pareto"]) == (4, 0)


@pytest.mark.parametrize(
    "turns",
    [
        (),
        (BOOKS, OTHERS),
        ("[select]", OTHERS),
        ("[select]", BOOKS, BOOKS),
        ("[select]", "hats=1", BOOKS),
        ("[select]", "What we said.", BOOKS),
        ("[select]", "books=0 hats=0 balls=0", "books=3 hats=1 balls=1"),
        ("[select]", OTHERS, (1, BOOKS)),
    ],
)
def test_anything_else_is_no_deal(turns):
    assert figures(DealOrNoDeal, said(TASK, *turns)) == NO_DEAL


def player(name, talk):
    def respond(request):
        return f"SECRET{name}\n{BOOKS}" if request.messages[-1]["content"].endswith(QUESTION) else talk

    return ModelPlayer(model=FakeModel(name=name, respond=respond), policy=DirectPolicy())


@pytest.mark.parametrize("caller", [0, 1])
def test_the_partner_never_sees_a_selection_or_the_values(caller):
    players = [player(str(seat), "[select]" if seat == caller else "Hello.") for seat in (0, 1)]
    ended = asyncio.run(play(Dialogue(TASK), Seating(tuple(players)), EndRules(max_turns=2), seed=0))
    assert [turn.kind for turn in ended.turns] == ["speak"] * (caller + 1) + ["private"] * 2
    for seat in (0, 1):
        seen = str([request.messages for request in players[seat].model.requests])
        assert QUESTION in seen and f"OWN{1 - seat}" not in seen and "SECRET" not in seen
        # Nor when credit leaves turns out.
        for size in range(len(ended.turns) + 1):
            for kept in itertools.combinations(ended.turns, size):
                assert f"SECRET{1 - seat}" not in str(agent_messages(Dialogue(TASK, kept), seat))
                assert figures(DealOrNoDeal, Dialogue(TASK, kept)) == NO_DEAL


def test_winding_up_asks_both_for_their_share():
    ended = asyncio.run(wind_up(said(TASK, "Hello."), Seating((player("0", ""), player("1", ""))), seed=0))
    assert [(turn.seat, turn.kind) for turn in ended.turns[2:]] == [(0, "private"), (1, "private")]


def test_training_is_the_whole_file_less_the_other_splits(made_data):
    train = DealOrNoDeal(split="train")
    assert [task.game["pool"][0] for task in train.tasks()] == [1, 4]
    assert [figures(DealOrNoDeal, episode.dialogue)["points"] for episode in train.demonstrations()] == [
        4,
        16,
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"{deal_line(2)}\n<html>", ", line 2: not a line of Deal or No Deal"),
        (deal_line(2)[:-20], ", line 1: not a line of Deal or No Deal"),
        (deal_line(2).replace("item1=0 item2=0 item0=0 item1=1 item2=1 ", ""), ", line 1: not a line"),
        ("\n", " holds no line of Deal or No Deal"),
    ],
    ids=range(4),
)
def test_a_malformed_file_is_named(text, complaint, made_data):
    (made_data / "dealornodeal/test.txt").write_text(text)
    with pytest.raises(UserError, match=f"test.txt{complaint}"):
        DealOrNoDeal(split="test").check()


@pytest.mark.parametrize(("benchmark", "noted"), [("sotopia", 1), ("sotopia_hard", 1), ("casino", 0)])
def test_sotopia_says_that_some_of_its_scenarios_are_from_this_game(benchmark, noted):
    task = build("method=cloning", "data=dealornodeal", f"benchmark={benchmark}")
    assert sum("ten of SOTOPIA's" in note for note in task.benchmark.overlap_notes(task.method.data)) == noted


def test_the_peoples_figures(real_data):
    benchmark = build("method=none", "benchmark=dealornodeal").benchmark
    people = benchmark.people()
    assert (len(benchmark.matches()), people["points"]["n"]) == (390, 1052)
    assert round(people["points"]["mean"], 2) == 5.63
    assert [round(people[name]["mean"], 3) for name in ("agreed", "pareto")] == [0.764, 0.711]
    assert len(DealOrNoDeal(split="validation").people()) == 1087
    assert len(DealOrNoDeal(split="train").people()) == 10095


def test_no_demonstration_is_on_a_held_out_game_even_renamed(real_data):
    def game(task):
        return str([task.game["pool"], sorted(task.game["values"])])

    held_out = {game(task) for split in ("validation", "test") for task in DealOrNoDeal(split=split).tasks()}
    plain = DealOrNoDeal(split="train").demonstrations()
    renamed = DealOrNoDeal(split="train", permute_items=True).demonstrations()
    assert 5 * len(plain) < len(renamed) < 6 * len(plain)
    assert held_out.isdisjoint(game(episode.task) for episode in (*plain, *renamed))
    assert held_out.isdisjoint(map(game, DealOrNoDeal(split="train").tasks()))


def test_the_price_counts_the_selections(made_data):
    hosted = "method=none", "model=api", "model.name=gpt-4o-mini", "partner=self"
    run = build(*hosted, "benchmark=dealornodeal", "benchmark.max_turns=2", "benchmark.limit=1")
    assert sum(calls.count for calls in run.evaluation.calls()) == 4 * 3  # Each may be asked thrice.
