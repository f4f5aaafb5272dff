"""What a job asks of SLURM on each node, and the resolvers with which a site file scales that by its GPUs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

OTHER_MEMORY_OPTIONS = {"mem", "mem_per_gpu", "mem_per_cpu"}
"""The ways to ask for memory other than `mem_gb`. SLURM takes only one of them all."""


@dataclass(frozen=True)
class Allocation:
    """The resources that the SLURM launcher asks for. All but `nodes` are for one node."""

    nodes: int
    gpus: int
    cpus: int | None
    memory_gb: int | None
    default_memory: bool
    """Whether the memory is left to the cluster's default."""

    @classmethod
    def of(cls, launcher: Any) -> Self:
        """Read the allocation from the config node `hydra.launcher`."""
        default = launcher.mem_gb is None and not _options(launcher, OTHER_MEMORY_OPTIONS)
        return cls(launcher.nodes, _gpus(launcher), launcher.cpus_per_task, launcher.mem_gb, default)


def _options(launcher: Any, names: set[str]) -> Mapping[str, Any]:
    """Return those of sbatch's options that are set, as keys of the launcher or as additional parameters."""
    additional = {name.replace("-", "_"): value for name, value in launcher.additional_parameters.items()}
    found = {name: additional.get(name, launcher.get(name)) for name in sorted(names)}
    return {name: value for name, value in found.items() if value is not None}


def _gpus(launcher: Any) -> int:
    """Return the GPUs of one node, which a site may ask for as 8, as a100:8, or in gres as gpu:a100:8."""
    for name, value in _options(launcher, {"gpus_per_node", "gpus_per_task", "gres"}).items():
        kinds = [kind for kind in str(value).split(",") if name != "gres" or re.match(r"gpu(:|$)", kind)]
        counts = [kind.rpartition(":")[2] for kind in kinds]
        if total := sum(int(count) if count.isdigit() else 1 for count in counts):
            return total
    return 0


def cpus_per_gpu(count: int, *, _parent_: Any) -> int:
    return count * max(1, _gpus(_parent_))


def memory_per_gpu(gb: int, *, _parent_: Any) -> int | None:
    return None if _options(_parent_, OTHER_MEMORY_OPTIONS) else gb * _gpus(_parent_) or None


def with_engine(gpus: int, engine: Mapping[str, Any] | None) -> int:
    """Return a node's GPUs: these for its ranks, and those for the servers of the config's `engine`."""
    return gpus + (engine["gpus"] if engine and not engine["url"] else 0)
