"""Sharing the CPU's cores: no more threads than this process has cores, and no spinning on busy ones.

Between two operations, torch's OpenMP threads spin for milliseconds. That is fastest on idle cores. On busy
ones, a thread spins away the time that the thread it waits for needs, in every operation.
"""

import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
WATCH_SECONDS = 0.5
SLACK = 0.25
"""The part of a core that other processes may take from our threads before they stop spinning [ours]."""


def usable() -> int:
    """Return how many cores this process may keep busy, by its affinity and its cgroups' quotas."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *_quotas()])))


def _quotas() -> Iterator[float]:
    """Yield the quota, in cores, of each cgroup that holds this process and has one."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # Version 1, or 2.
        group = Path(name.lstrip("/"))
        for folder in (CGROUPS / controllers / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
                quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
                if quota > 0:
                    yield quota / period


class SharedCores:
    """Fits torch's threads to this process's cores, and until closed lets them sleep while cores are short.

    Their number never follows the load, since it changes how sums are rounded, and so what is sampled.
    """

    def __init__(self) -> None:
        import torch

        if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > usable():
            torch.set_num_threads(usable())
        self._threads, self._closed = torch.get_num_threads(), threading.Event()
        self._sleepers: ThreadPoolExecutor | None = None
        # A symbol is also sought in the libraries that torch is linked with, whatever their names.
        self._parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
        if sys.platform == "linux" and self._parallel and self._threads > 1:
            threading.Thread(target=self._watch, name="cores", daemon=True).start()

    def _watch(self) -> None:
        cpus, most = os.sched_getaffinity(0), usable()
        then, taken = time.monotonic(), _others_seconds(cpus)
        while not self._closed.wait(WATCH_SECONDS):
            now, total = time.monotonic(), _others_seconds(cpus)
            spare = min(most, len(cpus) - (total - taken) / (now - then))
            self.let_spin(spare >= self._threads - SLACK)
            then, taken = now, total
        self.let_spin(True)

    def let_spin(self, spin: bool) -> None:
        """Switch the spinning of all of torch's threads on or off.

        GNU's runtime reads GOMP_SPINCOUNT only as it loads. But, as that variable's manual says, it hardly
        spins while it has more threads than CPUs. So a thread of ours starts a team that then only sleeps.
        """
        if spin and self._sleepers:
            self._sleepers.shutdown()  # A team ends with the thread that started it.
            self._sleepers = None
        elif not spin and not self._sleepers and self._parallel:
            team = max(2, len(os.sched_getaffinity(0)) - self._threads + 2)
            self._sleepers = ThreadPoolExecutor(1)
            self._sleepers.submit(self._parallel, ctypes.CDLL(None).getpid, None, team, 0).result()

    def close(self) -> None:
        self._closed.set()


def _others_seconds(cpus: set[int]) -> float:
    """Return the time for which these CPUs have worked for others, from an arbitrary start."""
    times = (each for cpu, each in enumerate(psutil.cpu_times(percpu=True)) if cpu in cpus)
    return sum(each.user + each.nice + each.system + each.steal for each in times) - time.process_time()
