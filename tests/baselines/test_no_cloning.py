"""With `method.cloning=null`, training starts from the model or the run that it is given."""

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.pipeline import store
from socialexp.pipeline.stages import in_order
from tests.compose import build, run
from tests.test_presets import TRAINING

TINY = ("scale=laptop", "policy.dialogue.max_tokens=12", "data.max_turns=4", "benchmark.limit=2")


@pytest.mark.parametrize("method", [name for name in TRAINING if name != "cloning"])
def test_nothing_is_cloned(method, terse_model):
    task = build(f"method={method}", "scale=laptop", f"model.name='{terse_model}'", "method.cloning=null")
    first = next(stage for stage in in_order(task.stages) if stage.name == "rl")
    assert task.training.start == task.model == first.model
    assert not {"demonstrations", "cloning"} & {stage.name for stage in in_order(task.stages)}


def test_rl_starts_where_a_run_ended(tmp_path, terse_model):
    cloning = ("method=cloning", "method.demonstrations=2", "method.cloning.steps=2")
    first = run(tmp_path, *TINY, *cloning, f"model.name='{terse_model}'")
    rl = (
        "method=episode_grpo",
        "method.grpo.steps=1",
        "method.grpo.states_per_step=1",
        "method.group_size=2",
    )
    second = run(tmp_path, *TINY, *rl, f"model.name='{first}'", "method.cloning=null", "evaluate_before=true")
    results = load_json(second / "results.json")
    assert [stage["name"] for stage in results["stages"] if stage["name"] != "evaluation"] == ["rl"]
    assert (second / "before/episodes.jsonl").read_bytes() == (first / "episodes.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ("method=cloning", "method=cloning trains nothing"),
        ("method=episode_grpo model=nano", "knows nothing until it has cloned"),
        ("method=episode_grpo partner=held_out", "method.cloning=null clones no dialogues"),
        ("method=episode_grpo data.validation_partner={seed:1} method.validation.every=1", "clones no"),
    ],
)
def test_what_needs_a_clone_is_refused(overrides, complaint):
    with pytest.raises(UserError, match=complaint):
        store.check(build("scale=laptop", "method.cloning=null", *overrides.split()).stages)


def test_a_validation_partner_that_never_plays_needs_no_clone(terse_model):
    given = ("method=episode_grpo", *TINY, f"model.name='{terse_model}'", "method.cloning=null")
    assert build(*given, "data.validation_partner={seed:1}").training == build(*given).training
