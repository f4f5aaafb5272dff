"""Settings of the whole process that matter when a network is so small that its arithmetic does not."""

import ctypes
import functools
import gc
import platform

YOUNG_OBJECTS = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MIB = 1024**2


@functools.cache
def cut_overhead() -> None:
    """Collect garbage less often, and keep freed memory for the next pass. Neither changes a result."""
    # Thousands of requests under way are many objects, which every collection would walk again.
    if 0 < gc.get_threshold()[0] < YOUNG_OBJECTS:
        gc.set_threshold(YOUNG_OBJECTS)
    # glibc would return each layer's activations to the system, and fault their pages in again for the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(M_TRIM_THRESHOLD, 256 * MIB)
