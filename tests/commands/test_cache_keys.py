"""What a command redoes after its weights move, its password changes or an earlier stage is forced."""

import re
import shutil

import pytest

from socialexp.io.files import load_json, read_json
from socialexp.tasks.plan import steps
from tests.compose import build, cli, run
from tests.pretrained import CREDIT, FIXTURES

SAVOIR = (
    *("method=savoir", "credit=surrogate", *CREDIT.split(), "method.grpo.steps=1"),
    *(f"model.name='{FIXTURES / 'turns'}'", "model.device=cpu"),
)


@pytest.fixture
def ran(capsys):
    """`ran()` names the stages that have run since it was last called."""
    return lambda: re.findall(r"^(\w+): running$", capsys.readouterr().err, re.MULTILINE)


def reasons(*overrides):
    return {step.stage.name: step.reason for step in steps([build(*overrides)]) if not step.cached}


def test_moved_weights_redo_nothing_and_their_adapters_still_load(tmp_path, ran):
    first = shutil.copytree(FIXTURES / "turns", tmp_path / "first")
    run(tmp_path, *SAVOIR, f"model.name='{first}'")
    assert "cloning" in ran()

    second = first.rename(tmp_path / "second")
    folder = run(tmp_path, *SAVOIR, f"model.name='{second}'")
    assert ran() == []
    for adapter in ("adapter", "reward_model"):
        assert read_json(folder / adapter / "adapter_config.json")["base_model_name_or_path"] == str(second)
    run(tmp_path, *SAVOIR, f"model.name='{second}'", "method.grpo.kl=0.1")
    assert ran() == ["rl", "evaluation"]


def test_a_new_password_redoes_nothing(server, tmp_path, ran):
    def play(password, *more):
        url = server.url.replace("://", f"://name:{password}@")
        run(tmp_path, "method=none", "scale=laptop", "model=api", f"model.base_url='{url}'", *more)

    server.key = None
    play("first-secret", "benchmark.limit=2")
    asked = len(server.log)
    assert asked and ran() == ["evaluation"]
    play("second-secret", "benchmark.limit=2")
    assert ran() == []
    play("second-secret", "benchmark.limit=2", "force=evaluation")
    assert (ran(), len(server.log)) == (["evaluation"], asked)


def test_forcing_rl_redoes_another_benchmark_only_if_the_weights_changed(tmp_path, ran, monkeypatch):
    a, b = (*SAVOIR, "benchmark.limit=2"), (*SAVOIR, "benchmark.limit=3")
    run(tmp_path, *a), run(tmp_path, *b)
    run(tmp_path, *a, "force=rl")
    assert reasons(*b) == {}

    # Hardware and servers give other results for the same key. A patch, which no key sees, stands for them.
    monkeypatch.setattr("socialexp.training.rl.loss._clipped", lambda ratio, signs, _: ratio * signs)
    run(tmp_path, *a, "force=rl")
    assert reasons(*b) == {"evaluation": "rl was redone since, with another result"}
    ran()
    run(tmp_path, *b)
    assert ran() == ["evaluation"]


def test_forced_cloning_that_gives_the_same_weights_reuses_every_reply(tmp_path, monkeypatch):
    cloning = ("method=cloning", "scale=laptop", "method.demonstrations=2", "method.cloning.steps=1")
    cloning += (f"model.name='{FIXTURES / 'turns'}'", "benchmark.limit=2")
    first = load_json(run(tmp_path, *cloning) / "results.json")["usage"]["model"]
    # Another process has another hash seed, which orders the set in which peft keeps its targets.
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    assert "cloning: running" in cli(tmp_path, *cloning, "force=cloning", "run_dir=run")
    again = load_json(tmp_path / "run/results.json")["usage"]["model"]
    assert first["calls"] > 0
    assert (again["calls"], again["cached"]) == (0, first["calls"] + first["cached"])


def test_a_plan_says_why_each_stage_runs(tmp_path):
    assert reasons(*SAVOIR)["demonstrations"] == "never built in this cache"
    run(tmp_path, *SAVOIR)
    assert reasons(*SAVOIR, "method.grpo.kl=0.25") == {
        "rl": "settings.kl: 0.5 -> 0.25",
        "evaluation": "follows rl",
    }
    assert reasons(*SAVOIR, "advantage=centred")["rl"] == "settings.advantage: Standardised -> Centred"
    assert reasons(*SAVOIR, "force=evaluation") == {"evaluation": "forced"}
