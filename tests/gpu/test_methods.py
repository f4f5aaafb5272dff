"""Each method from cloning to evaluation in bfloat16, with one step in each stage."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from socialexp.io.files import load_json, load_jsonl
from tests.compose import cli, run
from tests.gpu import scripted
from tests.gpu.sizes import DEVICE, FULL_SIZE, sized
from tests.optional import importable

CLONING = f"""
    scale=laptop model.device={DEVICE} model.dtype=bfloat16 model.gradient_checkpointing=true
    model.lora.targets={sized("all-linear", "[v_proj]")} data.limit=4 benchmark.limit=1
    method.cloning.steps=1 method.cloning.batch_size=2 method.cloning.learning_rate=1e-5
"""
COMMON = f"{CLONING} method.grpo.steps=1 method.grpo.states_per_step={sized(4, 2)} method.grpo.kl=0.04"
SHORT = "data.max_turns=4 benchmark.max_turns=2 method.demonstrations=2"
DIALOGUE = f"{COMMON} {SHORT}"
OFFLINE = f"{CLONING} {SHORT} method.rounds=1 method.episodes=4"
CREDIT = f"{DIALOGUE} method.episodes={sized(4, 2)} method.reward_model.steps=1"
BY_GRADIENTS = "method.reward_model.ridge=null"
RUNS = {
    "savoir": ("qwen2.5-0.5b", "TURNS", f"{CREDIT} {BY_GRADIENTS} method.credit.rollouts=1"),
    "sotopia_rl": ("qwen2.5-0.5b", "TURNS", f"{CREDIT} train_judge=rules"),
    "episode_grpo": ("qwen2.5-0.5b", "TURNS", f"{DIALOGUE} train_partner=clone"),
    "turn_ppo": ("qwen2.5-0.5b", "TURNS", f"{DIALOGUE} train_partner=clone"),
    "filtered_cloning": ("qwen2.5-0.5b", "TURNS", f"{OFFLINE} method.sft.steps=1"),
    "sdpo": ("qwen2.5-0.5b", "TURNS", f"{OFFLINE} method.replays=3 method.dpo.steps=1"),
    "lhrl_vgr": ("qwen2.5-0.5b", "PLANS", f"{DIALOGUE} method.planned_turns=2 method.episodes=2"),
    "social_r1": (
        "qwen3-0.6b",
        "TRACES",
        f"""{COMMON} method.warm_start.questions=2 method.rewards.content.questions=2
        method.rewards.content.reward_model.steps=1 method.rewards.length.low=1""",
    ),
}


@pytest.fixture(scope="module")
def overrides(tmp_path_factory):
    root = tmp_path_factory.mktemp("scripted")

    def of(method):
        shape, replies, command = RUNS[method]
        if not (root / replies).exists():
            scripted.save_scripted(shape, root / replies, getattr(scripted, replies))
        return (f"method={method}", f"model.name='{root / replies}'", *command.split())

    yield of
    shutil.rmtree(root)


def check_that_rl_moved_the_clone(folder, cache):
    figures = {stage["name"]: stage["figures"] for stage in load_json(folder / "results.json")["stages"]}
    assert figures["rl"]["updates"] == 1
    (step,) = [point["metrics"] for point in load_jsonl(folder / "curves.jsonl") if point["stage"] == "rl"]
    assert step["grad_norm"] > 0
    if figures["rl"].get("on_policy"):
        assert figures["rl"]["failed_states"] == 0
        assert step["kl"] == pytest.approx(0, abs=0.02)  # The first step's policy is its own reference.
    (clone,) = cache.glob("stages/cloning-*/adapter/adapter_model.safetensors")
    before, after = load_file(clone), load_file(folder / "adapter/adapter_model.safetensors")
    assert all(weight.isfinite().all() for weight in after.values())
    assert any(not torch.equal(before[name], weight) for name, weight in after.items())


@pytest.mark.parametrize("method", RUNS)
def test_a_method_updates_its_policy(overrides, tmp_path, method):
    check_that_rl_moved_the_clone(run(tmp_path, *overrides(method)), tmp_path / "cache")


TRAINERS = ["zero3", *["single", "zero2", "zero3 trainer.offload=true"] * FULL_SIZE]


@pytest.mark.cluster  # It starts processes.
@pytest.mark.parametrize("trainer", TRAINERS)
def test_savoir_on_two_ranks_or_on_the_only_gpu(overrides, tmp_path, trainer):
    if trainer != "single":
        importable("deepspeed")
    ranks = 2 if DEVICE == "cpu" else min(2, torch.cuda.device_count())
    spread = f"trainer={trainer} trainer.processes={ranks} run_dir=run"
    cli(tmp_path, *overrides("savoir"), *spread.split())
    check_that_rl_moved_the_clone(tmp_path / "run", tmp_path / "cache")
