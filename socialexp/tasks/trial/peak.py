"""Measuring the most memory that a rank takes during a stage."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from socialexp.models.local.devices import GIB

POLL_SECONDS = 0.05
POLLS_PER_SEARCH = 20
"""Finding the child processes reads the whole process table, so it is done less often."""


@dataclass
class Peak:
    ram_gib: float = 0.0
    """That of this process and its children, such as vLLM's servers."""
    gpu_gib: float = 0.0
    """What torch has reserved on the fullest GPU that this process uses."""


@contextmanager
def peak_memory() -> Iterator[Peak]:
    """Yield a `Peak`, which holds the block's once that has ended."""
    peak, ended = Peak(), threading.Event()
    for device in _gpus_in_use():
        sys.modules["torch"].cuda.reset_peak_memory_stats(device)
    (thread := threading.Thread(target=_poll, args=(peak, ended), name="memory")).start()
    try:
        yield peak
    finally:
        ended.set()
        thread.join()
    reserved = (sys.modules["torch"].cuda.max_memory_reserved(device) for device in _gpus_in_use())
    peak.gpu_gib = max(reserved, default=0) / GIB


def _gpus_in_use() -> list[int]:
    if not ((torch := sys.modules.get("torch")) and torch.cuda.is_initialized()):
        return []
    return [gpu for gpu in range(torch.cuda.device_count()) if torch.cuda.max_memory_reserved(gpu)]


def _poll(peak: Peak, ended: threading.Event) -> None:
    own = psutil.Process()
    while True:
        processes = [own, *own.children(recursive=True)]
        for _ in range(POLLS_PER_SEARCH):
            peak.ram_gib = max(peak.ram_gib, sum(map(_resident, processes)) / GIB)
            if ended.wait(POLL_SECONDS):
                return


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):  # It may have ended.
        return process.memory_info().rss
    return 0
