"""The examples of a user's own reward and method, in a package and a config folder of their own."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from socialexp.io.files import load_jsonl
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


def test_a_method_from_outside_clones_with_the_models_preset(monkeypatch):
    own = EXAMPLE.with_name("own_method")
    monkeypatch.syspath_prepend(own)
    game = ("model=nano", "data=bargain", "benchmark=bargain")
    (theirs,), (ours,) = (
        command(f"method={m}", *game, config_dir=f"{own}/conf").tasks for m in ("openings", "episode_grpo")
    )
    assert theirs.training.start.trained.key == ours.training.start.trained.key
    assert theirs.method.grpo == ours.method.grpo and ours.method.grpo.learning_rate == 3e-4
