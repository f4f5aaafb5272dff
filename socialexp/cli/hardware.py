"""Comparing a job with its hardware before it starts: what would stand idle, and what would fall short."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from socialexp.cli.allocation import Allocation, with_engine
from socialexp.cluster import shared_disks
from socialexp.errors import UserError
from socialexp.models.local.devices import GIB
from socialexp.tasks.job import Job, config_values
from socialexp.tasks.run import TrainAndEvaluate
from socialexp.training.engine import sizing
from socialexp.training.engine.stage import TrainingStage

CPUS_PER_RANK = 2
"""The fewest that keep a GPU busy: one for the event loop, and one for the thread that runs the network."""


def gpus_used(job: Job) -> int:
    """Return how many GPUs the job uses on each node: the ranks' and vLLM's, or all that `device`s reach."""
    own = with_engine(job.settings.trainer.processes, job.config["engine"])
    return max([own, *(index + 1 for index in _named_gpus(job))])


def check_devices(job: Job) -> None:
    """Raise `UserError` if a `device` key names a GPU that vLLM will fill."""
    ranks = job.settings.trainer.processes
    served = range(ranks, with_engine(ranks, job.config["engine"]))
    if taken := [index for index in _named_gpus(job) if index in served]:
        raise UserError(
            f"A device is set to cuda:{taken[0]}, which is vLLM's: its servers take the engine.gpus GPUs "
            f"after those of the ranks. Use cuda:{served.stop}, or set engine.gpus=0."
        )


def _named_gpus(job: Job) -> list[int]:
    return [int(index) for index in re.findall(r"cuda:(\d+)", " ".join(config_values(job.config, "device")))]


def check_allocation(job: Job, allocation: Allocation) -> None:
    """Raise `UserError` if the job cannot run on what SLURM is asked for."""
    if (nodes := job.settings.trainer.nodes) != allocation.nodes:
        raise UserError(
            f"trainer.nodes is {nodes}, and SLURM is asked for {allocation.nodes}. The jobs of a sweep share "
            "one allocation, so submit each trainer.nodes by a command of its own."
        )
    if 0 < allocation.gpus < (used := gpus_used(job)):
        raise UserError(
            f"The job uses {used} GPUs a node, and SLURM is asked for {allocation.gpus}. "
            f"Set hydra.launcher.gpus_per_node={used}."
        )
    if job.number:  # It is not the only one.
        shared_disks.check_mounts(job)


def allocation_warnings(job: Job, allocation: Allocation) -> Iterator[str]:
    """Yield a warning for each way in which the allocation and the job do not suit each other."""
    trainer = job.settings.trainer
    if allocation.gpus > (used := gpus_used(job)):
        yield (
            f"SLURM is asked for {allocation.gpus} GPUs a node, and the job uses {used}. "
            f"Set trainer.processes={trainer.processes + allocation.gpus - used}."
        )
    elif allocation.gpus == 1 and trainer.nodes > 1:
        yield (
            f"trainer.nodes={trainer.nodes} takes one GPU on each node. "
            "Set trainer.processes to the number of GPUs that a node has."
        )
    if allocation.gpus > 1 and allocation.cpus and allocation.cpus < CPUS_PER_RANK * trainer.processes:
        yield (
            f"{trainer.processes} ranks share {allocation.cpus} CPUs, so their GPUs will wait. "
            f"Set hydra.launcher.cpus_per_task to {CPUS_PER_RANK * trainer.processes} or more."
        )
    if allocation.gpus > 1 and allocation.default_memory:
        yield (
            f"SLURM is asked for {allocation.gpus} GPUs a node and no memory, and its default may be too "
            "little. Set hydra.launcher.mem_gb, where 0 takes all that a node has."
        )
    if trainer.offload and allocation.memory_gb:
        models = [stage.model for stage in _training_stages(job)]
        held = max((sizing.offloaded(sizing.shape_of(m), m, trainer) for m in models), default=0) / GIB
        if held > allocation.memory_gb:
            yield (
                f"trainer.offload keeps {held:.0f} GiB on each node, and SLURM is asked for "
                f"{allocation.memory_gb}. Raise hydra.launcher.mem_gb."
            )


def idle_ranks(job: Job) -> Iterator[str]:
    """Yield a warning for each training stage to run whose batch has fewer items than the job has ranks."""
    ranks = job.settings.trainer.nodes * job.settings.trainer.processes
    for stage in _training_stages(job) if ranks > 1 else ():
        settings = stage.settings
        field = "states_per_step" if hasattr(settings, "states_per_step") else "batch_size"
        # A ridge probe takes no steps, and divides all its examples among the ranks.
        if (size := getattr(settings, field, ranks)) < ranks and not getattr(settings, "ridge", None):
            key = next((f"{path}.{field}" for path in _paths(job.task, settings)), f"its {field}")
            yield (
                f"{stage.name} divides {size} among {ranks} ranks in each step, which leaves {ranks - size} "
                f"idle. Set {key} to {ranks} or a multiple of it."
            )


def _training_stages(job: Job) -> list[TrainingStage]:
    pending = job.task.pending() if isinstance(job.task, TrainAndEvaluate) else []
    return [stage for stage in pending if isinstance(stage, TrainingStage)]


def _paths(node: Any, wanted: Any) -> Iterator[str]:
    """Yield the dotted config keys under which a built object holds `wanted`."""
    if dataclasses.is_dataclass(node):
        node = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    for name, value in node.items() if isinstance(node, Mapping) else ():
        if value is wanted:
            yield name
        else:
            yield from (f"{name}.{path}" for path in _paths(value, wanted))
