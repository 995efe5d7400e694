"""Refuse bins that cannot fit. Linux would grant the memory, and end the process on its use."""

import contextlib
import functools
import math
import os
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory_bytes() -> float:
    """The machine's memory, or its container's share. On Windows allocations fail honestly."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_room(shape: tuple[int, int], code_bytes: int, row_bytes: int = 0) -> None:
    """`row_bytes` is what the job holds for each row besides its bins."""
    n_bytes = int(shape[0]) * (int(shape[1]) * code_bytes + row_bytes)
    if n_bytes > memory_bytes():
        growth = f", and {row_bytes} bytes a row to grow trees" if row_bytes else ""
        raise MemoryError(
            f"The bins of X, {shape[0]:,} rows by {shape[1]:,} features{growth}, need "
            f"{n_bytes / 1e9:,.1f} GB, but there are {memory_bytes() / 1e9:,.1f} GB of memory. "
            "Bins are dense even if X is sparse: use fewer rows or features, or fit on a Dask "
            "cluster."
        )
