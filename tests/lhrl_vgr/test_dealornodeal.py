"""The rules that write and rate plans in Deal or No Deal. Every dialogue here is made up."""

import asyncio

import pytest

from socialexp.dialogue.games.dealornodeal import DealOrNoDeal
from socialexp.dialogue.games.dealornodeal_plans import Table, plan_behind
from socialexp.dialogue.games.dealornodeal_talk import asked_share
from socialexp.dialogue.state import Turn
from socialexp.io.files import load_json, load_jsonl
from socialexp.methods.lhrl_vgr.raters import completeness, following
from socialexp.methods.lhrl_vgr.rewards import GoalProgress
from socialexp.models.roles import Rules
from tests.compose import run
from tests.games.made import figures, said, write_corpora

TASK = DealOrNoDeal.task("t", "Rules.", ["A", "B"], pool=[2, 3, 1], values=[[3, 1, 1], [0, 2, 4]])
RULES = Rules(role="train_judge")
HAGGLING = (
    *("hello there", "hats and the ball for me", "no way", "you take both books and a hat", "fine by me"),
    *("[select]", "books=2 hats=1 balls=0", "books=0 hats=2 balls=1"),
)


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("I fancy the books.", (2, 0, 0)),
        ("you get the ball, then", (2, 3, 0)),
        ("two hats for you, a book for me", (1, 1, 0)),
        ("i offer 1 hat if i keep everything else", (2, 2, 1)),
        ("gimme a hat and the rest is yours", (0, 1, 0)),
        ("i'd like everything except the basketball", (2, 3, 0)),
        ("one of each would suit", (1, 1, 1)),
        ("books are useless here, but i must have 2 of the hats", (0, 2, 0)),
        ("i want four books", None),
        ("lovely weather", None),
    ],
)
def test_the_share_that_words_ask_for(text, share):
    assert asked_share((2, 3, 1), text) == share


def test_a_plan_says_where_the_talk_stands_and_what_the_turn_goes_on_to_do():
    dialogue = said(TASK, *HAGGLING)
    assert [plan_behind(dialogue.before(at), turn) for at, turn in enumerate(dialogue.turns[:7])] == [
        ("No offer stands.", "Be open and chat."),
        ("No offer stands.", "Be firm and ask for books=0 hats=3 balls=1."),
        ("I have an offer.", "Be firm and refuse."),
        ("No offer stands.", "Be fair and ask for books=0 hats=2 balls=1."),
        ("I have an offer.", "Be quick and accept."),
        ("We agree.", "Be brief and end it."),
        ("We agree.", "Be exact and select."),
    ]


@pytest.mark.parametrize(
    ("strategy", "text", "follows", "complete"),
    [
        ("Be firm and ask for books=2 hats=0 balls=0.", "just the books please", 1, 1),
        ("Be firm and ask for books=2 hats=0 balls=0.", "just one book please", 0, 1),
        ("Ask for books=2 hats=3 balls=0.", "you may have the ball", 1, 0.5),
        ("Be firm and ask for more.", "just the books please", 0, 0.5),
        ("Be quick and accept or refuse.", "okay", 0, 0.5),
        ("Be quick and accept.", "not okay", 0, 1),
        ("Win.", "okay", 0, 0),
    ],
)
def test_following_and_completeness(strategy, text, follows, complete):
    before, turn = said(TASK), Turn(0, "speak", text, strategy=strategy)
    assert asyncio.run(following(RULES, before, turn)) == follows
    assert asyncio.run(completeness(RULES, before, strategy)) == complete


@pytest.mark.parametrize(
    ("turns", "seat", "score"),
    [
        ((), 0, 0.75 * 5),
        (HAGGLING[:2], 0, 0.75 * 6),
        (HAGGLING[:2], 1, 0.6 * 10 + 0.4 * 0.75 * 5),
        (HAGGLING[:4], 1, 0.7 * 8 + 0.3 * 0.75 * 5),
        (HAGGLING[:5], 0, 7),
        (HAGGLING, 1, 8),
        ((*HAGGLING[:7], "books=0 hats=3 balls=1"), 1, 0),
        (("hello there", "[select]"), 0, 0),
    ],
)
def test_the_goal_score_of_an_unfinished_game(turns, seat, score):
    assert asyncio.run(GoalProgress(judge=RULES).score(said(TASK, *turns), seat)) == pytest.approx(score)


def test_the_last_offer_that_the_rules_read_is_mostly_the_deal_that_people_made(real_data):
    right = []
    for episode, seat in DealOrNoDeal(split="test").people():
        if figures(DealOrNoDeal, episode.dialogue)["agreed"]:
            table = Table.after(episode.dialogue)
            named = next(turn.text for turn in episode.turns[-2:] if turn.seat == seat)
            read = table.standing is not None and table.share(seat, table.standing)
            right.append(read == tuple(int(item[-1]) for item in named.split()))
    assert (sum(right), len(right)) == (682, 804)


def test_it_trains_with_no_key_and_only_the_agent_plans(tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIALEXP_DATA", str(write_corpora(tmp_path / "data")))
    folder = run(
        tmp_path,
        *("method=lhrl_vgr", "model=nano", "data=dealornodeal", "benchmark=dealornodeal"),
        *("preset=negotiation/lhrl_vgr", "model.architecture={layers:2,width:32,mlp_width:32}"),
        *("data.source.permute_items=false", "data.max_turns=3", "benchmark={max_turns:3,repeats:1}"),
        "method.plain_clone.cloning={steps:20,batch_size:2,learning_rate:0.02}",
        "method.cloning.steps=140",
        *("method.cloning={batch_size:4,learning_rate:0.03}", "policy.dialogue.temperature=0.1"),
        *("method={episodes:4,plans:2,replies:2}", "method.grpo={steps:1,states_per_step:2}"),
        *("method.states.scored=2", "method.validation.every=null"),
    )
    played = {
        stage["name"]: stage["figures"].get("episodes_played")
        for stage in load_json(folder / "results.json")["stages"]
    }
    assert (played["episodes"], played["states"]) == (4, 2) and 0 < played["rl"] <= 2 * 2 * 2
    rows = load_jsonl(next(tmp_path.glob("cache/*/episodes-*/episodes.jsonl")))
    turns = [(turn, row["seats"]) for row in rows for turn in row["turns"]]
    assert {turn["seat"] in seats for turn, seats in turns if turn["strategy"]} == {True}
    assert any(turn["seat"] not in seats for turn, seats in turns)
