"""Tuning with Hydra's real Optuna sweeper."""

from statistics import fmean
from types import SimpleNamespace

import optuna
import pytest
import yaml

import socialexp as package
from socialexp.cli.tuning import BEST, search_space
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline.stages import in_order
from tests.compose import build, command

TUNE = ("hydra/sweeper=optuna", "run_dir=tuned")
# Its test, which needs a file and an API key, cannot be played.
CLONING = (
    *("method=cloning", "model=nano", "data=bargain", "benchmark=scenarios", "benchmark.limit=8"),
    *("model.architecture.layers=1", "method.demonstrations=16", "method.cloning.batch_size=8"),
    *("policy.dialogue.max_tokens=12", "data.max_turns=4", "method.cloning.optimizer=adamw"),
)


def trials(folder):
    return [path.parent for path in sorted(folder.glob("*/job.json"))]


def best(folder):
    found = yaml.safe_load((folder / "tuned" / BEST).read_text())
    return found["best_params"], found["best_value"]


@pytest.fixture
def study(monkeypatch):
    """`study()` is the one that the sweeper made."""
    made, create = [], optuna.create_study
    monkeypatch.setattr(optuna, "create_study", lambda **keys: made.append(create(**keys)) or made[-1])
    return made.pop


def test_the_best_trial_has_the_highest_validation_score(socialexp, study, tmp_path):
    space = ("method.cloning.steps=1,40", "hydra/sweeper/sampler=grid")
    status, said = socialexp(*CLONING, *TUNE, *space)
    assert status == 0, said

    played = {}
    for trial in trials(tmp_path / "tuned"):
        steps = yaml.safe_load((trial / "config.yaml").read_text())["method"]["cloning"]["steps"]
        played[steps] = load_jsonl(trial / "episodes.jsonl")
    validation = {task.id for task in Bargain(split="tuning", turns=4).tasks()}
    assert {episode["task"]["id"] for episode in played[1] + played[40]} <= validation
    scores = {steps: fmean(episode["metrics"]["goal"] for episode in played[steps]) for steps in played}
    assert scores[40] > scores[1]
    assert best(tmp_path) == ({"method.cloning.steps": 40}, pytest.approx(scores[40]))
    assert study().best_value == pytest.approx(scores[40])
    assert f"The best validation score is {scores[40]:.4g}, with method.cloning.steps=40" in said
    assert "bargain validation" in (tmp_path / "tuned/table.md").read_text()


def test_a_failed_trial_is_no_score(socialexp, study, tmp_path, monkeypatch):
    """It comes last in its grid, on which the sweeper raises. The other trial scores only 0."""
    monkeypatch.setattr("optuna.samplers._grid.random", SimpleNamespace(choice=max))
    grid = (*CLONING, *TUNE, "method.cloning.steps=1", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1")
    status, said = socialexp(*grid, "method.cloning.max_length=1,4096")
    assert (status, best(tmp_path)) == (1, ({"method.cloning.max_length": 4096}, 0))
    assert [(trial.state.name, trial.value) for trial in study().trials] == [("COMPLETE", 0), ("FAIL", None)]
    assert "1 of 2 jobs finished" in said
    assert "Traceback" not in said


def test_a_tuning_whose_trials_all_fail_names_no_best(socialexp, tmp_path):
    status, said = socialexp(*CLONING, *TUNE, "method.cloning.max_length=1,2", "hydra.sweeper.n_trials=1")
    assert (status, (tmp_path / "tuned" / BEST).exists(), "Traceback" in said) == (1, False, False)
    assert "0 of 1 jobs finished" in said


def test_the_same_call_draws_the_same_trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = ("method.cloning.learning_rate=tag(log,interval(1e-4,1e-2))", "hydra.sweeper.n_trials=1")
    space += ("method.cloning.optimizer=adamw,muon",)
    for _ in range(2):
        result = package.run(*CLONING, *TUNE, *space, "method.cloning.steps=1", "wandb.mode=disabled")
    (trial,) = trials(tmp_path / "tuned")
    assert [run.folder for run in result.runs] == [trial]
    assert load_json(trial / "results.json")["protocol"]["benchmark"] == "bargain validation"


@pytest.mark.parametrize(
    "method", ["savoir", "lhrl_vgr", "episode_grpo", "filtered_cloning", "sdpo", "turn_ppo", "social_r1"]
)
def test_no_stage_of_a_trial_holds_the_test(method):
    task = build(f"method={method}", "scale=laptop", "score_on=validation")
    parts = [part for stage in in_order(task.stages) for part in stage.components()]
    assert task.benchmark.source not in parts
    assert task.method.data.validation in task.evaluation.components()


def test_the_sweeper_gets_ranges_and_repeated_keys_as_hydra_reads_them():
    assert search_space(["a=1", "b=range(1,3)", "a=2,3"]) == ["a=2,3", "b=1,2"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("score_on=test", "Leave out score_on"),
        ("seed=0,1", "Give seed one value"),
        ("data.max_turns=4,6", "Give data.max_turns one value"),
        ("data=scenarios", "has no validation set"),
        ("train_partner=pool", "taken with one partner"),
    ],
)
def test_a_tuning_that_could_mislead_is_refused(overrides, cause):
    with pytest.raises(UserError, match=cause):
        command("method=cloning", "scale=laptop", *TUNE, "method.cloning.optimizer=adamw,muon", overrides)
