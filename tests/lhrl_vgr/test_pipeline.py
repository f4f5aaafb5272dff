"""Whole runs on a tiny model."""

from collections import Counter

import pytest
from safetensors.torch import load_file

from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline import store
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import in_order
from tests.compose import build, run
from tests.small import LHRL_VGR

BARGAIN = [*LHRL_VGR, "benchmark.max_turns=4"]
SOTOPIA = [
    *("method=lhrl_vgr", *BARGAIN, "data=scenarios", "benchmark=sotopia_hard", "train_partner=api"),
    *("data.max_turns=2", "benchmark.max_turns=2", "method.demonstrations=1", "method.cloning.steps=24"),
    *("method.cloning.batch_size=2", "method.episodes=2", "method.grpo.steps=1", "method.replies=2"),
]

PLAN, REPLY = {"reward/content", "reward/transferred"}, {"reward/reply", "reward/fresh", "gate/goal"}
# Which of these each of the two steps logs.
VARIANTS = {
    "full": [PLAN | REPLY] * 2,
    "without_completeness": [{"reward/transferred"} | REPLY] * 2,
    "without_transfer": [{"reward/content"} | REPLY] * 2,
    "plan_then_reply": [PLAN, REPLY],
    "reply_then_plan": [REPLY, PLAN],
    "single_stage": [set(), set()],
    "dialogue_mode": [PLAN | REPLY] * 2,
    "strategy_mode": [PLAN | REPLY] * 2,
    "always_goal": [PLAN | REPLY] * 2,
    "always_follow": [PLAN | REPLY] * 2,
}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Its cache lets the runs share their clone, as the rows of an experiment do."""
    return tmp_path_factory.mktemp("lhrl_vgr")


@pytest.fixture(scope="module")
def model(phrase_model):
    return f"model.name={phrase_model}"


@pytest.fixture(scope="module")
def sotopia(model, real_data):
    return [model, *SOTOPIA, f"data.path={real_data / 'sotopia_pi_draft'}"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_makes_a_real_update(variant, model, place):
    training = build(f"variant=lhrl_vgr/{variant}", model, *BARGAIN).training
    cloning, rl = training.start.trained, training.trained.trained
    with Runtime(place / "cache").active():
        store.build([rl])
        before, after = (load_file(stage.folder / "model/model.safetensors") for stage in (cloning, rl))
        steps = list(store.curves(rl).values())
    assert any((before[name] != after[name]).any() for name in before)
    assert any(step.get("grad_norm", 0) > 0 for step in steps)
    assert [step.keys() & (PLAN | REPLY) for step in steps] == VARIANTS[variant]


def teach(body):
    """Plans and turns that the tiny model can learn. Ratings are the server's own."""
    asked = body["messages"][-1]["content"]
    if "response_format" in body:
        return None
    return "MUSING." if "Think in private" in asked else "SCHEME." if "You thought" in asked else "SPEECH."


def test_it_trains_on_sotopia_and_is_evaluated_through_its_plans(sotopia, place, server):
    server.respond = teach
    folder = run(place, *sotopia)
    stages = {stage["name"]: stage for stage in load_json(folder / "results.json")["stages"]}
    assert stages["rl"]["figures"]["updates"] == 1 and stages["rl"]["usage"]["train_judge"]["calls"]
    turns = [(turn, row["seats"]) for row in load_jsonl(folder / "episodes.jsonl") for turn in row["turns"]]
    assert {(turn["seat"] in seats, bool(turn["strategy"])) for turn, seats in turns} == {
        (True, True),
        (False, False),
    }

    for stage in in_order(build(*sotopia).stages):
        planned = Counter()
        for calls in stage.calls():
            planned[calls.role] += calls.count
        used = {
            role: tally["calls"] for role, tally in stages[stage.name]["usage"].items() if role != "model"
        }
        assert Counter(used) <= planned, stage.name

    rl = build(*sotopia, "train_judge=local").training.trained.trained
    with Runtime(place / "cache").active():
        store.build([rl])
        assert store.record(rl)["figures"]["updates"] == 1 and "reward/content" in store.curves(rl)[1]


def test_a_local_teacher_writes_plans_for_sotopia(sotopia, terse_model):
    teacher = "teacher=local", f"teacher.name='{terse_model}'"
    with pytest.raises(UserError, match=r"Raise data\.max_tokens"):
        store.build(
            [build(*sotopia, "teacher=local", "data.max_tokens=4").training.start.trained.examples.plans]
        )
    task = build(*sotopia, *teacher, "method.teacher_tokens=24", "data.max_tokens=24")
    examples = task.training.start.trained.examples
    store.build([examples.plans])
    assert examples.load() and store.record(examples.plans)["usage"]["teacher"]["answered"] >= 2
