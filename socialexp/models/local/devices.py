"""Where a local model runs, and whether it has room there."""

from socialexp.errors import UserError
from socialexp.pipeline import runtime

GIB = 1024**3


def gpus() -> int:
    """Return how many GPUs torch can use. `device_count` alone also counts those with too old a driver."""
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def unusable_gpus() -> str | None:
    """Return the cause and a remedy if this machine has GPUs and torch cannot use them."""
    import torch

    if gpus() or not torch.cuda.device_count():
        return None
    return (
        f"This torch is built for CUDA {torch.version.cuda}, and cannot start it on this machine's GPUs. "
        "If nvidia-smi shows a lower CUDA version, install a build of torch for that one "
        "(https://pytorch.org/get-started/previous-versions), or have the driver updated."
    )


def resolve(device: str) -> str:
    """Return the concrete device. `cuda` is this rank's GPU; `auto` is that GPU or, without GPUs, the CPU.

    A job that will run elsewhere is taken to have the GPUs that it names.
    """
    if device == "cpu":
        return device
    job = runtime.current()
    index = int(device.partition(":")[2] or job.ranks.local_rank)
    if job.submitting or index < (count := gpus()):
        return f"cuda:{index}"
    if device == "auto" and not count:
        return "cpu"
    raise UserError(unusable_gpus() or f"There is no cuda:{index}: this machine shows {count} GPUs.")


def memory(device: str) -> float:
    """Return the bytes that one process can use on a resolved device: a whole GPU, or its share of RAM."""
    if device == "cpu":
        import psutil

        return psutil.virtual_memory().total / runtime.current().trainer.processes
    import torch

    return torch.cuda.get_device_properties(device).total_memory


def free_memory(device: str) -> int:
    """Return the bytes that this process could still allocate on a resolved device."""
    if device == "cpu":
        import psutil

        return psutil.virtual_memory().available // runtime.current().trainer.processes
    import torch

    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def reservations() -> dict[str, float]:
    """Return the bytes that the running stage's models need on each device, loaded yet or not."""
    return runtime.current().shared(reservations, dict)


def room_for_caches(device: str, held: int) -> float:
    """Return the bytes that caches which now take `held` could take in all."""
    return max(0, min(free_memory(device) + held, memory(device) - reservations().get(device, 0)))
