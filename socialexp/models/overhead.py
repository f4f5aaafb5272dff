"""Settings of the whole process that matter when a network is so small that its arithmetic does not."""

import ctypes
import gc
import platform

YOUNG_OBJECTS = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MIB = 1024**2


class LowOverhead:
    """Collects garbage less often until it is closed, and keeps freed memory. Neither changes a result."""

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
