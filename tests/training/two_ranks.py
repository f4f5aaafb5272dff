"""The cases of test_ranks.py, and the program that each of its two ranks runs."""

import gc
import json
from dataclasses import dataclass, replace

import pytest

from socialexp.cluster.process_group import join
from socialexp.errors import Stopped, UserError
from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Request
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.ranks import Trainer
from socialexp.training.engine import weights
from socialexp.training.engine.settings import TrainingSettings
from socialexp.training.reward_model.stage import RewardModel
from socialexp.training.rl.advantages import advantages
from socialexp.training.rl.objective import Experience, Group
from tests.gpu.memory import supervised_peaks
from tests.training.toys import EvenTokens, NotANumber, local, prompt, stage_of, stop_after, trained


@component
class Judged(EvenTokens):
    """Loads a reward model and a local judge in the middle of a step, on one rank and not the other."""

    reward_model: RewardModel
    judge: LocalModel

    async def experience(self, state, sampler, step):
        if state % 2:
            return await super().experience(state, sampler, step)
        replies = await sampler.sample(Request(prompt(state), 4, seed=step.seed), 3)
        scores = await self.reward_model.score(prompt(state), [reply.text for reply in replies])
        verdict = await self.judge.generate(Request(prompt(state), 3, temperature=0))
        return Experience([Group(replies, advantages([s + len(verdict.text) for s in scores]))])


@dataclass(frozen=True)
class Case:
    kind: str
    zero_stage: int
    lora: bool = True
    offload: bool = False
    architecture: str = "qwen2"
    checkpointing: bool = False
    dtype: str = "float32"
    stop: str = ""
    """The ranks stop and "resume", or stop and "leave" it to one process, or "take_up" its run."""
    staleness: int = 0

    def __str__(self):
        return "-".join(str(value) for value in vars(self).values())

    def stage(self, models):
        folder = models / self.architecture
        model = local(folder, self.lora, gradient_checkpointing=self.checkpointing, dtype=self.dtype)
        if self.lora:  # ZeRO-3 gathers each adapter on its own, so fewer make a quicker test.
            model = replace(model, lora=replace(model.lora, targets=("v_proj", "down_proj")))
        if self.kind == "judged":
            objective = Judged(reward_model=stage_of("regression", model, steps=1), judge=local(folder))
            return stage_of(
                "grpo", model.with_weights(stage_of("cloning", model, steps=1)), objective, steps=2
            )
        # Five steps of two states meet the failed state and the failed group twice each.
        steps = 5 if self.kind in ("grpo", "ppo") else 3
        ahead = {"staleness": self.staleness, "refills": 1} if self.staleness else {}
        return stage_of(self.kind, model, steps=steps, max_grad_norm=0.5, weight_decay=0.1, **ahead)


# Every kind under both stages, with LoRA and without. The other options are spread over them.
CASES = [
    Case("grpo", 0),
    Case("grpo", 2, stop="resume"),
    Case("grpo", 2, lora=False, offload=True),
    Case("grpo", 3, offload=True, architecture="qwen3", checkpointing=True, stop="take_up"),
    Case("grpo", 3, lora=False, architecture="llama", checkpointing=True, stop="leave"),
    Case("grpo", 0, staleness=2, stop="take_up"),
    Case("grpo", 2, staleness=1, checkpointing=True, stop="resume"),
    Case("grpo", 2, staleness=1, lora=False, offload=True, stop="leave"),
    Case("ppo", 2, lora=False, staleness=1, stop="resume"),
    Case("ppo", 3, checkpointing=True, stop="take_up"),
    Case("dpo", 2, lora=False),
    Case("dpo", 3, checkpointing=True, stop="resume"),
    Case("cloning", 2),
    Case("cloning", 2, lora=False, offload=True, stop="resume"),
    Case("cloning", 3, architecture="llama", stop="resume"),
    Case("cloning", 3, lora=False, offload=True, architecture="llama", checkpointing=True),
    Case("regression", 2),
    Case("regression", 2, lora=False),
    Case("regression", 3),
    Case("regression", 3, lora=False, offload=True, stop="resume"),
    *(Case("pairwise", stage, lora) for stage in (2, 3) for lora in (True, False)),
    Case("judged", 3),
    Case("cloning", 2, dtype="bfloat16"),
    Case("cloning", 3, lora=False, dtype="bfloat16"),
    Case("regression", 2, dtype="bfloat16"),
    Case("pairwise", 3, dtype="bfloat16", checkpointing=True, stop="resume"),
]


def until_stopped(stage):
    job = runtime.current()
    stop_after(2)  # Only the main rank logs, so only it is told.
    with pytest.raises(Stopped):
        trained(stage)
    job.stop_reason = None
    job.sinks.clear()


def held_parameters(models):
    """Elements on this rank, once loaded and once under the optimizer."""
    counts = []

    def count(network):
        counts.append(
            sum(p.numel() + (p.ds_tensor.numel() if hasattr(p, "ds_id") else 0) for p in network.parameters())
        )
        return network

    model = local(models / "qwen2", lora=False)
    with weights.trainable(
        model, TrainingSettings(), 0, lambda *how: count(loading.load_trainable(*how))
    ) as optimizer:
        with optimizer.whole():
            pass
        count(optimizer.model)
    return counts


def wrong_key(step):
    if step.index == 1 and runtime.current().ranks.rank == 1:
        raise UserError("The key is wrong.")


def error_of(objective, models, **settings):
    with pytest.raises(UserError) as error:
        trained(stage_of("grpo", local(models / "qwen2", lora=False), objective, **settings))
    return str(error.value)


def main(models, work):
    ranks = join()

    def job(name, zero_stage, offload=False):
        return runtime.Runtime(
            work / name, Trainer(zero_stage=zero_stage, offload=offload, processes=2), ranks
        )

    for case in CASES:
        gc.freeze()  # DeepSpeed collects garbage often, and would walk all that is imported each time.
        with job(str(case), case.zero_stage, case.offload).active():
            if case.stop in ("resume", "leave"):
                until_stopped(case.stage(models))
            if case.stop != "leave":
                trained(case.stage(models))
    with job("others", 3).active():
        found = {"held": held_parameters(models), "error": error_of(EvenTokens(before=wrong_key), models)}
        found["not finite"] = error_of(NotANumber(), models)
    with job("others", 2).active():
        found["error ahead"] = error_of(EvenTokens(before=wrong_key), models, staleness=2)
    found["sizing"] = []
    for zero_stage, lora in ((2, False), (3, False), (3, True)):
        with job("others", zero_stage).active():
            calculated, measured = supervised_peaks(local(work / "small", lora))
            found["sizing"].append(calculated / measured)
    (work / f"rank{ranks.rank}.json").write_text(json.dumps(found))
