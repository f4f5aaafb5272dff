"""Process-wide settings that cut Python and allocator overhead, for a very small network or on a CPU."""

import ctypes
import functools
import gc
import os
import platform
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

YOUNG_OBJECTS = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
OMP_PAUSE_SOFT = 1
MIB = 1024**2


class LowOverhead:
    """Makes garbage collection rarer until closed, and makes malloc keep freed memory. No result changes."""

    def __init__(self) -> None:
        # Thousands of requests under way are many objects, which every collection would walk again.
        self._usual = gc.get_threshold()
        gc.set_threshold(self._usual[0] and max(self._usual[0], YOUNG_OBJECTS))
        # glibc would return each layer's activations to the system, and fault their pages in again.
        if platform.libc_ver()[0] == "glibc":
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(M_MMAP_THRESHOLD, 32 * MIB)
            mallopt(M_TRIM_THRESHOLD, 256 * MIB)

    def close(self) -> None:
        gc.set_threshold(*self._usual)


@contextmanager
def handed_over(thread: Executor) -> Iterator[None]:
    """Leave the cores to the executor's one thread, for the duration of the block."""
    release_threads()
    try:
        yield
    finally:
        thread.submit(release_threads)


def release_threads() -> None:
    """End the OpenMP threads of the calling thread, before another thread computes. They restart on demand.

    Each thread that runs torch has OpenMP threads of its own. Once they outnumber the cores, GNU's runtime
    puts them to sleep after every operation, and waking one can take longer than the operation does.
    """
    if openmp := _gnu_openmp():
        openmp.omp_pause_resource_all(OMP_PAUSE_SOFT)


@functools.cache
def _gnu_openmp() -> Any:
    """Return GNU's OpenMP runtime if torch has loaded it, and otherwise None."""
    try:
        library = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
    except (OSError, AttributeError):
        return None
    return library if hasattr(library, "omp_pause_resource_all") else None
