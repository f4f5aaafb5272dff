"""The memory that a job needs on each of its devices, calculated with no look at this machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from socialexp.models.local.vllm import plan
from socialexp.pipeline import runtime
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import Stage
from socialexp.tasks.servers import plan_engines
from socialexp.training.engine import peaks, sizing
from socialexp.training.engine.stage import TrainingStage
from socialexp.training.rl import memory
from socialexp.training.rl.stage import PolicyStage

RANK, SERVER = "each rank's GPU", "each of vLLM's GPUs"


@dataclass(frozen=True)
class Need:
    """The most that one device must hold, without the few GiB that CUDA itself takes."""

    device: str
    """`RANK`, `SERVER`, or what a `device` key names, such as cpu or cuda:1."""
    bytes: float
    stage: str
    """The name of the stage that needs it, or "vLLM" for its servers."""


def memory_needed(stages: Sequence[Stage]) -> list[Need]:
    """Return what these stages need under the running job's `trainer`, on each kind of device, most first.

    Raises `UserError` if a model's files cannot be had, or vLLM could not serve it on any hardware.
    """
    job = runtime.current()
    with Runtime(job.cache_dir, job.trainer, submitting=True).active():
        plan_engines(stages)
        servers = list(plan.planned().values())
        needs = [need for stage in stages for need in _of_stage(stage)]
    # Servers take a share of a GPU, whatever its size. On a rank's GPU, its own work must fit in the rest.
    taken = max((spec.engine.memory_share for spec in servers if not spec.engine.gpus), default=0)
    if taken < 1:
        needs = [replace(n, bytes=n.bytes / (1 - taken)) if n.device == RANK else n for n in needs]
    for spec in servers:
        needs.append(Need(SERVER if spec.engine.gpus else RANK, spec.needed / spec.memory, "vLLM"))
    greatest: dict[str, Need] = {}
    for need in sorted(needs, key=lambda need: -need.bytes):
        greatest.setdefault(need.device, need)
    return list(greatest.values())


def _of_stage(stage: Stage) -> list[Need]:
    by_device = memory.by_device(_loaded(stage))
    return [
        Need(RANK if device == "cuda:0" else device, sum(each.memory.peak for each in loaded), stage.name)
        for device, loaded in by_device.items()
    ]


def _loaded(stage: Stage) -> list[memory.LoadedModel]:
    """Return the models that the stage holds, with the activations of the one that it trains."""
    if not isinstance(stage, TrainingStage):
        return memory.frozen(stage.components())
    model, trainer, tokens = stage.model, runtime.current().trainer, stage.settings.micro_batch_tokens
    shape, others = sizing.shape_of(model), []
    if isinstance(stage, PolicyStage):
        policy, *others = stage.loaded_models()
        peak = peaks.in_rl(policy.memory, shape, model, trainer, tokens)
    else:
        peak = peaks.supervised(shape, model, trainer, tokens)
    return [memory.LoadedModel(stage.name, model.device, sizing.Memory(peak)), *others]
