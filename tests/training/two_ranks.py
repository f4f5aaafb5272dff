"""The cases of test_ranks.py, and the program that each of its two ranks runs."""

import gc
import json
from dataclasses import dataclass

from socialexp.cluster.process_group import join
from socialexp.core import runtime
from socialexp.core.component import component
from socialexp.core.errors import Stopped, UserError
from socialexp.core.ranks import Trainer
from socialexp.models import loading
from socialexp.models.local import LocalModel
from socialexp.models.messages import Request
from socialexp.training import weights
from socialexp.training.objective import Experience, Group, advantages
from socialexp.training.reward_model import RewardModel
from socialexp.training.settings import TrainingSettings
from tests.training.memory import calculated_over_measured
from tests.training.toys import EvenTokens, local, prompt, stage_of, stop_after, trained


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
    """"resume": the ranks stop and resume. "leave": they stop for good. "take_up": one process had stopped."""

    def __str__(self):
        return "-".join(str(value) for value in vars(self).values())

    def stage(self, models):
        folder = models / self.architecture
        model = local(folder, self.lora, gradient_checkpointing=self.checkpointing, dtype=self.dtype)
        if self.kind == "judged":
            objective = Judged(reward_model=stage_of("regression", model), judge=local(folder))
            return stage_of("grpo", model.with_weights(stage_of("cloning", model)), objective)
        # Five steps of two states meet every pairing of a failed state, a failed group and a good one.
        return stage_of(self.kind, model, steps=5, max_grad_norm=0.5, weight_decay=0.1)


KINDS = ("grpo", "cloning", "regression", "pairwise")
CASES = [
    *(Case(kind, stage, lora) for kind in KINDS for stage in (2, 3) for lora in (True, False)),
    Case("grpo", 0),
    Case("cloning", 0, lora=False),
    Case("grpo", 2, lora=False, offload=True),
    Case("grpo", 3, offload=True, architecture="qwen3", checkpointing=True),
    Case("cloning", 3, lora=False, offload=True, architecture="llama", checkpointing=True),
    Case("grpo", 3, lora=False, architecture="llama", checkpointing=True),
    Case("cloning", 3, architecture="llama"),
    Case("judged", 3),
    Case("grpo", 2, stop="resume"),
    Case("grpo", 3, stop="resume"),
    Case("regression", 3, lora=False, offload=True, stop="resume"),
    Case("cloning", 2, lora=False, offload=True, stop="resume"),
    Case("grpo", 3, lora=False, stop="leave"),
    Case("grpo", 3, stop="take_up"),
]
# As the 7B models are trained. bf16 rounds differently in other batches, so these are compared loosely.
HALF_PRECISION = [
    Case("grpo", 3, dtype="bfloat16", checkpointing=True),
    Case("cloning", 2, dtype="bfloat16"),
    Case("cloning", 3, dtype="bfloat16", checkpointing=True, stop="resume"),
    Case("cloning", 3, dtype="bfloat16", offload=True),
    Case("cloning", 2, lora=False, dtype="bfloat16"),
    Case("cloning", 3, lora=False, dtype="bfloat16"),
    Case("regression", 2, dtype="bfloat16"),
    Case("pairwise", 3, dtype="bfloat16"),
]


def until_stopped(stage):
    job = runtime.current()
    stop_after(2)  # Only the main rank logs, so only it is told.
    try:
        trained(stage)
    except Stopped:
        job.stop_reason = None
        job.sinks.clear()
    assert not stage.done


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


def one_ranks_error(models):
    def fail(step):
        if step.index == 1 and runtime.current().ranks.rank == 1:
            raise UserError("The key is wrong.")

    try:
        trained(stage_of("grpo", local(models / "qwen2"), EvenTokens(before=fail)))
    except UserError as error:
        return str(error)


def main(models, work):
    ranks = join()

    def job(name, zero_stage, offload=False):
        return runtime.Runtime(
            work / name, Trainer(zero_stage=zero_stage, offload=offload, processes=2), ranks
        )

    for case in CASES + HALF_PRECISION:
        gc.freeze()  # DeepSpeed collects garbage often, and would walk all that is imported each time.
        with job(str(case), case.zero_stage, case.offload).active():
            if case.stop in ("resume", "leave"):
                until_stopped(case.stage(models))
            if case.stop != "leave":
                trained(case.stage(models))
    with job("others", 3).active():
        found = {"held": held_parameters(models), "error": one_ranks_error(models)}
    found["sizing"] = []
    for zero_stage, lora in ((2, False), (3, False), (3, True)):
        with job("others", zero_stage).active():
            found["sizing"].append(calculated_over_measured(local(work / "small", lora)))
    (work / f"rank{ranks.rank}.json").write_text(json.dumps(found))
