"""Runs of a user's game, from the command to the table."""

import sys

import pytest

from socialexp.io.files import load_json
from socialexp.report.write import write_report
from tests.compose import run

GAME = """
from pathlib import Path
from socialexp import Game, Rating, component

@component
class Toll(Game):
    name = "toll"
    scales = {"paid": (0, 1)}

    file: Path
    patience: int = 1

    def tasks(self):
        return [self.task(f"toll-{n}", f"Gate {n}.", ["Pass.", "Charge."]) for n in range(8)]

    @classmethod
    def over(cls, dialogue):
        return len(dialogue.turns) > 1

    @classmethod
    def scores(cls, dialogue, seat):
        return {"goal": Rating(GOAL), "paid": Rating(1), "undeclared": Rating(1)}
"""
VARIANT = """# @package _global_
defaults: [{override /benchmark: game}, {override /partner: self}, {override /method: none}]
benchmark: {name: toll, source: {_target_: toll_game.Toll, file: "%s", patience: 1}}
"""


@pytest.fixture
def play(tmp_path, server, monkeypatch):
    (tmp_path / "conf/variant").mkdir(parents=True)
    (tmp_path / "conf/variant/toll.yaml").write_text(VARIANT % (tmp_path / "fees.csv"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def play(*overrides, goal="4", fees="1"):
        (tmp_path / "toll_game.py").write_text(GAME.replace("GOAL", goal))
        (tmp_path / "fees.csv").write_text(fees)
        sys.modules.pop("toll_game", None)
        return run(tmp_path, "variant=toll", "model=api", *overrides, config_dir=str(tmp_path / "conf"))

    yield play
    sys.modules.pop("toll_game", None)


def test_only_runs_under_the_same_rules_are_pooled(play, tmp_path):
    runs = [play("seed=0"), play("seed=1", "model.concurrency=2"), play("seed=2", goal="7.5")]
    runs += [play("seed=3", fees="2"), play("seed=4", "benchmark.source.patience=5")]
    table = write_report(runs, tmp_path / "out").table
    assert len(table.rows) == 1
    assert [(len(cell.runs), cell.estimates["goal"]["mean"]) for _, _, cell in table.cells()] == [
        *((2, 4), (1, 7.5), (1, 4), (1, 4))
    ]
    assert table.columns[-1].name == "toll (source.patience=5)"

    metrics = load_json(runs[0] / "results.json")["metrics"]
    assert (metrics["paid"]["low"], metrics["paid"]["high"]) == (pytest.approx(0.04 ** (1 / 8)), 1)
    assert metrics["undeclared"]["low"] is None
    assert table.cells()[0][2].estimates["paid"]["low"] == pytest.approx(metrics["paid"]["low"])


def test_rules_score_stored_episodes_again_once_the_game_is_edited(play, tmp_path):
    old, goals = play(), []
    for goal in ("4", "7.5"):
        play(goal=goal)
        again = run(tmp_path, "task=rejudge", f"rejudge.path='{old}'", "judge=rules")
        goals.append(load_json(again / "results.json")["metrics"]["goal"]["mean"])
    assert goals == [4, 7.5]
