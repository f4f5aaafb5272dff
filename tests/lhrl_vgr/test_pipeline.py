"""Whole runs on a tiny model."""

from collections import Counter

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from socialexp.core import store
from socialexp.core.files import load_json, load_jsonl
from socialexp.core.runtime import Runtime
from socialexp.core.stages import in_order
from socialexp.dialogue.bargain.plans import STRATEGIES
from socialexp.dialogue.prompts import HOW_TO_ACT
from socialexp.methods.lhrl_vgr.policy import PLAN_FORMAT
from tests.compose import build, run

PHRASES = [
    *("Thinking: ", "\nStrategy: ", "\nResponse: ", "[goal] ", "[relationship] ", *STRATEGIES.values()),
    *("It is early.", "There is time.", "Last chance.", "MUSING.", "SCHEME.", HOW_TO_ACT, PLAN_FORMAT),
    *("I ask $", "I want $", "I offer $", "I can pay $", "My last offer is $", "Deal at $"),
]
BARGAIN = [
    *("scale=laptop", "model.lora=null", "data.limit=8", "data.max_turns=4", "benchmark.max_turns=4"),
    *("policy.dialogue.plan_tokens=8", "policy.dialogue.max_tokens=12", "policy.dialogue.temperature=0.7"),
    *("method.planned_turns=16", "method.cloning.steps=60", "method.cloning.learning_rate=2e-2"),
    *("method.cloning.checkpoint_every=60", "method.episodes=4", "method.plans=4", "method.replies=4"),
    *("method.grpo.steps=2", "method.grpo.states_per_step=2", "method.grpo.kl=0.04", "benchmark.limit=2"),
]
SOTOPIA = [
    *("method=lhrl_vgr", *BARGAIN, "data=sotopia_pi", "benchmark=sotopia_hard", "train_partner=api"),
    *("data.max_turns=2", "benchmark.max_turns=2", "method.planned_turns=2", "method.cloning.steps=20"),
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
def model(tiny_model, place):
    """The override for a tiny model with a token for each stock phrase, which learns the format in seconds."""
    tokenizer, network = (kind.from_pretrained(tiny_model()) for kind in (AutoTokenizer, AutoModelForCausalLM))
    tokenizer.add_tokens(PHRASES)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for part in (tokenizer, network):
        part.save_pretrained(place / "model")
    return f"model.name={place / 'model'}"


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
    """Plans that the tiny model can learn. Other requests get the server's own replies."""
    asked = body["messages"][-1]["content"]
    return "MUSING." if "Think in private" in asked else "SCHEME." if "You thought" in asked else None


@pytest.mark.parametrize("judge", ["api", "local"])
def test_it_trains_on_sotopia_and_is_evaluated_through_its_plans(judge, model, place, server, real_data):
    server.respond = teach
    overrides = [model, *SOTOPIA, f"train_judge={judge}"]
    folder = run(place, *overrides)
    results = load_json(folder / "results.json")
    stages = {stage["name"]: stage for stage in results["stages"]}
    assert results["counts"]["scored"] == 2 and stages["rl"]["figures"]["updates"] == 1
    assert stages["rl"]["usage"]["train_judge"]["answered"] > 4
    for row in load_jsonl(folder / "episodes.jsonl"):
        assert all(bool(turn["strategy"]) == (turn["seat"] in row["seats"]) for turn in row["turns"])

    for stage in in_order(build(*overrides).stages):
        planned = Counter()
        for calls in stage.calls():
            planned[calls.role] += calls.count
        for role, used in stages[stage.name]["usage"].items():
            if role != "model" and (role, judge) != ("train_judge", "local"):
                assert used["calls"] <= planned[role], (stage.name, role)


def test_a_local_teacher_writes_plans_for_sotopia(model, real_data):
    task = build(model, *SOTOPIA, "teacher=local", "method.teacher_tokens=64")
    examples = task.training.start.trained.examples
    store.build([examples.plans])
    assert len(examples.load()) == 4 and store.record(examples.plans)["usage"]["teacher"]["answered"] == 4
