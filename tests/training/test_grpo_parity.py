"""Whole GRPO runs on fixed samples, beside TRL's `GRPOTrainer`: every update's loss and gradients."""

import random

import datasets
import peft
import pytest
import torch
import transformers
import trl

from socialexp.models.messages import Reply
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.training.engine.optimizers import PlainOptimizer
from socialexp.training.rl.advantages import Centred
from socialexp.training.rl.loss import Cispo, Gspo
from socialexp.training.rl.objective import Experience, Group, Objective
from tests.training.toys import local, stage_of, trained

TEMPERATURE, KL, RATE, STEPS = 0.8, 0.5, 1e-2, 2


def ids(seed, length):
    return tuple(random.Random(seed).choices(range(3, 300), k=length))


# Completions shorter and longer than their prompt, of one token, and a group with equal rewards.
PROMPTS = [ids(0, 40), ids(1, 5), ids(2, 17)]
COMPLETIONS = [
    [ids(10 + group * 4 + i, length) for i, length in enumerate(lengths)]
    for group, lengths in enumerate([(1, 7, 12, 30), (25, 2, 9, 3), (4, 4, 20, 6)])
]
REWARDS = [[0.0, 1.0, 3.0, 0.5], [2.0, -1.0, 2.0, 0.0], [1.0, 1.0, 1.0, 1.0]]
# Each is our settings, and TRL's for the same.
RULES = {
    "grpo": ({}, {"loss_type": "dapo"}),
    "cispo": ({"loss": Cispo()}, {"loss_type": "cispo", "epsilon_high": 1.2}),
    "gspo, centred": (
        {"loss": Gspo(), "advantage": Centred()},
        {"loss_type": "dapo", "importance_sampling_level": "sequence", "scale_rewards": "none"},
    ),
}


@component
class Fixed(Objective):
    def states(self):
        return [0, 1, 2]

    async def experience(self, state, sampler, step):
        replies = [Reply("", prompt_ids=PROMPTS[state], token_ids=tokens) for tokens in COMPLETIONS[state]]
        return Experience([Group(replies, step.advantages(REWARDS[state]), TEMPERATURE)])


def gradients(model):
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


def by_trl(base, adapter, updates, folder, options):
    found = []

    class Recorder(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            found.append(gradients(model))

    def rollout(prompts, trainer):
        samples = [(int(state), place % 4) for place, state in enumerate(prompts)]
        return {
            "prompt_ids": [list(PROMPTS[state]) for state, _ in samples],
            "completion_ids": [list(COMPLETIONS[state][i]) for state, i in samples],
            "logprobs": None,
        }

    def reward(prompts, **_):
        return [REWARDS[int(state)][place % 4] for place, state in enumerate(prompts)]

    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    if adapter:
        model = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True)
    config = trl.GRPOConfig(
        output_dir=folder,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
        logging_steps=1,
        disable_tqdm=True,
        max_steps=STEPS * updates,
        num_iterations=updates,
        per_device_train_batch_size=12,
        num_generations=4,
        temperature=TEMPERATURE,
        beta=KL,
        use_bias_correction_kl=True,
        learning_rate=RATE,
        lr_scheduler_type="constant",
        max_grad_norm=1e9,
        **options,
    )
    trainer = trl.GRPOTrainer(
        model,
        reward,
        config,
        datasets.Dataset.from_dict({"prompt": ["0", "1", "2"]}),
        processing_class=transformers.AutoTokenizer.from_pretrained(base),
        rollout_func=rollout,
        callbacks=[Recorder()],
    )
    trainer.train()
    return [entry for entry in trainer.state.log_history if "loss" in entry], found


@pytest.mark.parametrize(
    ("architecture", "lora", "checkpointing", "micro_batch_tokens", "updates", "rules"),
    [
        ("qwen2", True, False, 4096, 1, "grpo"),
        ("qwen2", False, True, 60, 2, "grpo"),
        ("qwen3", True, True, 60, 2, "grpo"),
        ("qwen3", False, False, 4096, 1, "grpo"),
        ("llama", True, True, 4096, 1, "grpo"),
        ("llama", False, False, 60, 1, "grpo"),
        ("llama", False, False, 60, 2, "cispo"),
        ("llama", False, False, 60, 2, "gspo, centred"),
    ],
)
def test_loss_and_gradients_match_trl(
    tiny_model, tmp_path, monkeypatch, architecture, lora, checkpointing, micro_batch_tokens, updates, rules
):
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    base, adapter = tiny_model(architecture), tmp_path / "start" if lora else None
    if adapter:  # Not a fresh one: the reference is then the policy with it, and not the base model.
        torch.manual_seed(0)
        config = peft.LoraConfig(
            r=3, lora_alpha=6, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM"
        )
        peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(
            adapter
        )

    ours, step = [], PlainOptimizer.step
    monkeypatch.setattr(
        PlainOptimizer, "step", lambda self, rate: ours.append(gradients(self.model)) or step(self, rate)
    )
    settings = {"steps": STEPS, "states_per_step": 3, "kl": KL, "learning_rate": RATE, "schedule": "constant"}
    settings |= {"max_grad_norm": 1e9, "micro_batch_tokens": micro_batch_tokens, "updates_per_step": updates}
    model = local(adapter or base, lora, gradient_checkpointing=checkpointing)
    curves = store.curves(trained(stage_of("grpo", model, Fixed(), **settings, **RULES[rules][0])))
    logs, theirs = by_trl(base, adapter, updates, tmp_path / "trl", RULES[rules][1])

    assert len(ours) == len(theirs) == STEPS * updates
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert max(gradient.abs().max() for gradient in theirs[-1].values()) > 1e-2
    last_of_each_step = [entry["loss"] for entry in logs[updates - 1 :: updates]]
    assert [point["loss"] for point in curves.values()] == pytest.approx(last_of_each_step, abs=1e-4)
    assert logs[-1]["kl"] > 1e-2
    assert updates == 1 or logs[1]["cispo_clip_ratio" if rules == "cispo" else "clip_ratio/region_mean"] > 0
