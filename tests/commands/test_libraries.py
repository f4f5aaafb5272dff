"""Commands where W&B, shap, datasets and DeepSpeed are installed but cannot be imported."""

import os
import sys

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.tasks.execute import Exit, execute
from tests.compose import build, cli, command

OPTIONAL = ("wandb", "shap", "datasets", "deepspeed", "trl")


@pytest.fixture(autouse=True)
def broken(tmp_path, monkeypatch):
    (folder := tmp_path / "broken").mkdir()
    for name in OPTIONAL:
        (folder / f"{name}.py").write_text("raise OSError('built for another machine')")
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def test_a_method_trains_and_generates_without_them(small, tmp_path):
    printed = cli(tmp_path, *small("savoir"), "wandb.mode=auto", "run_dir=run")
    assert "W&B cannot be imported (built for another machine)" in printed
    figures = {
        stage["name"]: stage["figures"] for stage in load_json(tmp_path / "run/results.json")["stages"]
    }
    assert figures["rl"]["updates"] > 0


def test_a_command_that_uses_one_is_refused_before_any_stage(small, tmp_path, job):
    (questions := tmp_path / "questions.parquet").touch()
    asked = ("method=none", "benchmark=questions", f"benchmark.path='{questions}'")
    with pytest.raises(UserError, match=r"needs datasets.*another machine"):
        build(*small("savoir")[1:3], *asked).check()
    with pytest.raises(UserError, match=r"needs shap.*credit=surrogate"):
        build(*small("savoir"), "data.max_turns=14").check()
    job.trainer, job.ranks = Trainer(zero_stage=2), Ranks(group="gloo")
    with pytest.raises(UserError, match=r"needs deepspeed.*trainer=single"):
        build(*small("savoir")).check()


def test_so_is_one_that_asks_for_wandb(small, tmp_path):
    place = (f"run_dir='{tmp_path}/run'", f"cache_dir='{tmp_path}/cache'")
    assert execute(*command(*small("savoir"), "wandb.mode=offline", *place).jobs) == Exit.FAILED
    assert "wandb.mode=offline needs wandb" in load_json(tmp_path / "run/job.json")["error"]
    assert not (tmp_path / "cache/stages").exists()
