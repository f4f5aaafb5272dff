"""The examples of a user's own reward and method, in a package and a config folder of their own."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import mean

from socialexp import JudgeRole, Rating, component
from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline import code
from tests.compose import command

EXAMPLE = Path(__file__).parents[2] / "examples/own_reward"


def test_it_trains_and_editing_it_redoes_rl_alone(socialexp, small, tmp_path, monkeypatch):
    own = shutil.copytree(EXAMPLE, tmp_path / "own")
    site = tmp_path / "site"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--target", site)
    subprocess.run([sys.executable, "-m", "pip", "install", *options, own], check=True)
    monkeypatch.syspath_prepend(site)
    monkeypatch.delitem(sys.modules, "brevity", raising=False)  # Another test may have imported the example.
    arguments = ("--config-dir", "own/conf", "variant=brief", *small("savoir"), "run_dir=run")

    def brevity():
        (step,) = (row for row in load_jsonl(tmp_path / "run/curves.jsonl") if row["stage"] == "rl")
        return step["metrics"]["reward/brevity"]

    assert socialexp(*arguments)[0] == 0
    del sys.modules["brevity"]
    assert 0.5 < (first := brevity()) < 1

    source = site / "brevity.py"
    source.write_text(source.read_text().replace("return self.characters /", "return -self.characters /"))
    code.look_again()  # As a new process would.
    status, printed = socialexp(*arguments)
    del sys.modules["brevity"]
    assert (status, brevity()) == (0, -first)
    assert re.findall(r"(\w+): running", printed) == ["rl", "evaluation"]


def test_a_method_of_exported_names_runs_to_its_table(socialexp, terse_model, tmp_path, monkeypatch):
    own = EXAMPLE.with_name("own_method")
    imported = {
        n.module for n in ast.walk(ast.parse((own / "filtered.py").read_text())) if hasattr(n, "module")
    }
    assert imported == {"socialexp", "statistics"}
    monkeypatch.syspath_prepend(own)
    tiny = (
        *(f"model.name='{terse_model}'", "scale=laptop", "policy.dialogue.max_tokens=12", "data.max_turns=4"),
        *("method.demonstrations=2", "method.episodes=6", "method.cloning.steps=2", "benchmark.limit=2"),
        *("train_judge._target_=tests.commands.test_extending.Wordy", "evaluate_before=true"),
    )
    status, printed = socialexp("--config-dir", str(own / "conf"), "method=filtered", *tiny, "run_dir=run")
    assert status == 0, printed

    stages = load_json(tmp_path / "run/results.json")["stages"]
    names = [stage["name"] for stage in stages if stage["name"] != "evaluation"]
    assert names == ["demonstrations", "cloning", "episodes", "judging", "cloning"]
    (played,) = (tmp_path / "cache/stages").glob("episodes-*/episodes.jsonl")
    rows = load_jsonl(played)
    sides = [[turn for turn in row["turns"] if turn["seat"] in row["seats"]] for row in rows]
    letters = [sum(len(turn["text"]) for turn in side) for side in sides]
    scores = [0 if row["forfeit"] else min(count, 100) for row, count in zip(rows, letters, strict=True)]
    better = [side for side, score in zip(sides, scores, strict=True) if score >= mean(scores)]
    assert 0 < len(better) < len(sides)
    *_, refined = (stage for stage in stages if stage["name"] == "cloning")
    sound = [turn for side in better for turn in side if not {"cut_off", "invalid"} & turn.keys()]
    assert refined["figures"]["examples"] == len(sound)

    curve = [row["step"] for row in load_jsonl(tmp_path / "run/curves.jsonl") if row["stage"] == "cloning"]
    assert curve == [1, 2, 3, 4]
    assert "filtered" in printed and "Episodes" in printed


@component
class Wordy(JudgeRole):
    async def score(self, dialogue, seat):
        return {"goal": Rating(min(sum(len(t.text) for t in dialogue.turns if t.seat == seat) / 10, 10))}


def test_a_method_from_outside_clones_with_the_models_preset(monkeypatch):
    own = EXAMPLE.with_name("own_method")
    monkeypatch.syspath_prepend(own)
    game = ("model=nano", "data=bargain", "benchmark=bargain")
    (theirs,), (ours,) = (
        command(f"method={m}", *game, config_dir=f"{own}/conf").tasks for m in ("filtered", "cloning")
    )
    assert theirs.training.start.trained.key == ours.training.trained.trained.key
    (theirs,), (ours,) = (
        command(f"method={m}", *game, config_dir=f"{own}/conf").tasks for m in ("openings", "episode_grpo")
    )
    assert theirs.method.grpo == ours.method.grpo and ours.method.grpo.learning_rate == 3e-4
