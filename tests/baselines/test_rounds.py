"""Whole runs of the methods that play in rounds and then learn offline."""

import json
from pathlib import Path

import pytest

from socialexp import JudgeRole, Rating, UserError, component
from socialexp.io.files import load_json
from socialexp.pipeline.stages import in_order
from tests.compose import build, run
from tests.pretrained import FILTERED, FIXTURES, SDPO
from tests.test_presets import method_of

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = f"model.name='{FIXTURES / 'turns'}'"
WORDY = f"train_judge._target_={__name__}.Wordy"
VALIDATED = ("method.validation.every=2", "method.validation.size=2")


@component
class Wordy(JudgeRole):
    """So small a model seldom scores by the rules. This judge tells its weak episodes apart."""

    async def score(self, dialogue, seat):
        return {"goal": Rating(min(sum(len(t.text) for t in dialogue.turns if t.seat == seat) / 20, 7))}


@pytest.mark.parametrize(
    ("overrides", "a_round"), [(FILTERED, 8), (SDPO, 8 + 3 * 5)], ids=["filtered", "sdpo"]
)
def test_rounds_against_a_pool_are_counted_and_validated(tmp_path, overrides, a_round):
    more = (
        "method.rounds=2",
        "train_partner=pool",
        "evaluate_before=true",
        "method.cloning=null",
        *VALIDATED,
    )
    folder = run(tmp_path, MODEL, *overrides.split(), *more, WORDY, "method.credit.weights.relationship=0")
    results = load_json(folder / "results.json")
    learning = [stage["figures"] for stage in results["stages"] if stage["name"] == "rl"]
    assert [one["updates"] > 0 for one in learning] == [True, True]
    assert [one["validation"][-1]["step"] for one in learning] == [one["steps"] for one in learning]
    spans = [span["episodes"] for span in results["spans"] if span["stage"] == "rl"]
    assert spans == [[a_round] * 2, [2 * a_round] * 2]
    assert "before" in results and (folder / "adapter").is_dir()


def test_a_judge_that_lacks_a_dimension_is_refused_before_any_work():
    with pytest.raises(UserError, match="Wordy does not score relationship"):
        _ = build(MODEL, *SDPO.split(), WORDY).stages


def test_a_plan_bounds_sdpos_calls_in_open_conversations(tmp_path, server, terse_model):
    other = {"id": "v", "scenario": "They share a taxi.", "goals": ["Pay less.", "Pay less too."]}
    other["characters"] = [{"name": "Ann"}, {"name": "Bo"}]
    (tmp_path / "validation.jsonl").write_text(json.dumps(other))
    command = (
        *(f"model.name='{terse_model}'", *SDPO.split(), *VALIDATED, "method.cloning=null"),
        *("train_partner=api", "data=scenarios", f"data.path='{EXAMPLES / 'scenarios.yaml'}'"),
        "+data.validation._target_=socialexp.dialogue.sotopia.scenarios.Scenarios",
        f"+data.validation.path='{tmp_path / 'validation.jsonl'}'",
    )
    planned = {stage.name: stage.calls() for stage in in_order(build(*command).stages)}
    stages = {stage["name"]: stage for stage in load_json(run(tmp_path, *command) / "results.json")["stages"]}
    assert stages["pairs"]["figures"]["pairs"] > 0
    for name in ("pairs", "rl"):
        for role in ("train_judge", "train_partner"):
            most = sum(calls.count for calls in planned[name] if calls.role == role)
            assert 0 < stages[name]["usage"][role]["calls"] <= most
    # Each replay has five verdicts, and at most one question about the turn and one about the segment.
    assert sum(calls.count for calls in planned["pairs"] if calls.role == "train_judge") == 3 * (5 + 2)


@pytest.mark.parametrize("small", ["model=nano", "scale=laptop", "experiment=negotiation"])
def test_they_clone_as_the_other_methods_do(small):
    cloning = method_of(f"method=cloning {small}")
    del cloning["_target_"], cloning["name"]
    for name in ("filtered_cloning", "sdpo"):
        assert cloning.items() <= method_of(f"method={name} {small}").items()
