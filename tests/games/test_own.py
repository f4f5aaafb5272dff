"""The examples of a user's own game and own judge, and mistakes in such classes."""

import asyncio
from pathlib import Path

import pytest

from socialexp.dialogue.casting import RuleJudge, judge_for
from socialexp.dialogue.game import Game
from socialexp.dialogue.parties import JudgeRole
from socialexp.dialogue.state import Dialogue
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.models.rating import Rating
from socialexp.pipeline.component import component
from tests.compose import command, run
from tests.games.made import said

EXAMPLES = Path(__file__).parents[2] / "examples"
GAME, JUDGE = (str(EXAMPLES / name / "conf") for name in ("own_game", "own_judge"))
RL = (
    *("method.episodes=4", "method.group_size=2", "method.reward_model.steps=2"),
    *("method.grpo.steps=1", "method.grpo.states_per_step=2"),
)


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    for name in ("own_game", "own_judge"):
        monkeypatch.syspath_prepend(EXAMPLES / name)


def test_nano_clones_trains_on_and_plays_an_own_game(tmp_path):
    cloning = ("method.cloning.steps=60", "method.cloning.learning_rate=3e-3", "method.demonstrations=72")
    small = ("model=nano", "model.architecture.layers=1", "policy.dialogue.max_tokens=8", *cloning, *RL)
    folder = run(tmp_path, "variant=coins", "method=savoir", *small, config_dir=GAME)
    results = load_json(folder / "results.json")
    assert results["protocol"]["benchmark"] == "coins" and results["counts"]["scored"] == 18
    assert results["metrics"]["agreed"]["mean"] > 0.5 and results["metrics"]["goal"]["mean"] > 1
    assert {row["task"]["game"]["pile"] for row in load_jsonl(folder / "credit.jsonl")} <= {4, 5, 7, 9}


def test_an_own_judge_evaluates(server, tmp_path):
    server.respond = lambda body: "You fool."
    chosen = ("variant=manners", "method=none", "model=api", "benchmark=bargain", "benchmark.limit=2")
    results = load_json(run(tmp_path, *chosen, config_dir=JUDGE) / "results.json")
    assert results["protocol"]["judge"] == "Manners"
    assert results["metrics"]["rude_turns"]["mean"] == -results["metrics"]["relationship"]["mean"] > 0


@pytest.mark.parametrize("credit", ["shapley", "uniform"])
def test_an_own_judge_gives_credit(credit, small, tmp_path):
    folder = run(tmp_path, "variant=manners", *small("savoir"), f"credit={credit}", config_dir=JUDGE)
    assert any(row["credit"] for row in load_jsonl(folder / "credit.jsonl"))
    assert load_json(folder / "results.json")["protocol"]["judge"] == "Manners"


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        (["method=sotopia_rl"], "Manners scores episodes, and cannot rate utterances"),
        (["credit=uniform", "method.credit.weights.secret=1"], "Set method.credit.weights.secret=0"),
        (["task=calibrate"], "judge=Manners cannot score"),
    ],
)
def test_what_an_own_judge_cannot_do_is_refused_before_any_work(overrides, complaint):
    with pytest.raises(UserError, match=complaint):
        chosen = ("variant=manners", "model=nano", "data=bargain", "benchmark=bargain", *overrides)
        command(*chosen, config_dir=JUDGE).tasks[0].check()


@pytest.mark.parametrize("role", ["teacher", "train_partner", "partner"])
def test_a_plan_refuses_a_script_that_the_game_lacks(role, monkeypatch):
    monkeypatch.delattr("coins.Coins.scripted_turn")
    chosen = ("variant=coins", "method=cloning", "model=nano", "teacher=api", "task=plan")
    with pytest.raises(UserError, match=f"^{role}=rules needs a scripted player, and coins has none"):
        assert command(*chosen, f"{role}=rules", config_dir=GAME).tasks[0].subject.stages


def game_with(**members):
    usual = {
        "name": "faulty",
        "tasks": lambda self: [self.task("t", "Play.", ["a", "b"])],
        "over": classmethod(lambda cls, dialogue: False),
        "scores": classmethod(lambda cls, dialogue, seat: {"goal": Rating(11 * len(dialogue.turns))}),
    }
    return component(type("Faulty", (Game,), {k: v for k, v in (usual | members).items() if v}))()


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"name": None}, "has no name"),
        ({"tasks": lambda self: []}, "has no tasks"),
        ({"tasks": lambda self: [self.task("t", "Play.", ["a", "b"])] * 2}, "the same id"),
        ({"tasks": lambda self: [self.task("t", "Play.", "Win.")]}, "needs two goals"),
        ({"tasks": lambda self: [self.task("t", "Play.", ["a", "b"], name="x")]}, "a term called name"),
        ({"dimensions": ("goal", "style")}, "'style', which is none of SOTOPIA's"),
        ({"dimensions": ("goal", "secret")}, "gave no 'secret' score"),
        ({"scores": classmethod(lambda cls, dialogue, seat: {"goal": 3})}, "a Rating from 0 to 10"),
        ({"scores": classmethod(lambda cls, dialogue, seat: 3)}, "must give a mapping"),
        (
            {"scales": {"coins": (1, 5)}, "scores": lambda *_: {"goal": Rating(3), "coins": Rating(0)}},
            "'coins'. It must give a Rating from 1 to 5",
        ),
    ],
)
def test_a_faulty_game_is_told_what_to_mend(members, complaint):
    with pytest.raises(UserError, match=complaint):
        game_with(**members).check()


def test_scores_off_their_range_stop_the_run():
    @component
    class Vague(JudgeRole):
        async def score(self, dialogue, seat):
            return {"goal": Rating(float("nan"))}

    (task,) = game_with().tasks()
    with pytest.raises(UserError, match=r"Faulty.scores\(\) gave Rating\(score=11"):
        asyncio.run(RuleJudge().score(said(task, "Hello.")))
    with pytest.raises(UserError, match="The judge Vague gave"):
        asyncio.run(judge_for(Vague()).score(Dialogue(task)))
