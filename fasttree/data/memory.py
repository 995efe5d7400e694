"""Refuse bins that cannot fit in memory. Linux would allocate them, and later kill the process."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from fasttree_kernels.records import FEATURE_MASK

_SPARSE_COLUMN_BYTES = 128  # At the peak of a fit.
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def _limit_files() -> Iterator[Path]:
    """Where the limits of this process's cgroup and of each one above it may be. All of them bind.

    In a container the root may be the process's own cgroup, whatever its path is said to be.
    """
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:  # Version 2.
                    yield _CGROUP_ROOT / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _CGROUP_ROOT / "memory" / folder / "memory.limit_in_bytes"


@functools.cache
def memory_bytes() -> float:
    """The memory of the machine, or of its container, service or batch job if that is less.

    It is infinite on Windows, where an allocation that is too large fails at once.
    """
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def check_bins_fit(shape: tuple[int, int], code_bytes: int, row_bytes: int = 0) -> None:
    """Raise MemoryError unless the codes fit, together with `row_bytes` more for each row."""
    n_bytes = int(shape[0]) * (int(shape[1]) * code_bytes + row_bytes)
    if n_bytes > memory_bytes():
        growth = f", and {row_bytes} bytes a row to grow trees" if row_bytes else ""
        raise MemoryError(
            f"The bins of X, {shape[0]:,} rows by {shape[1]:,} features{growth}, need "
            f"{n_bytes / 1e9:,.1f} GB, but there are {memory_bytes() / 1e9:,.1f} GB of memory. "
            "Use fewer rows or features, or a Dask cluster. Bins are sparse only on the CPU, and "
            "for a wide sparse matrix that stores few of its cells."
        )


def check_columns_fit(n_features: int) -> None:
    """Raise unless sparse bins can have so many features, however little they store."""
    if n_features > FEATURE_MASK:
        raise ValueError(f"X has {n_features:,} features, but the limit is {FEATURE_MASK:,}.")
    n_bytes = n_features * _SPARSE_COLUMN_BYTES
    if n_bytes > memory_bytes():
        raise MemoryError(
            f"The {n_features:,} features of X need {n_bytes / 1e9:,.1f} GB, but there are "
            f"{memory_bytes() / 1e9:,.1f} GB of memory. Use fewer features."
        )


def dense_bins_error(
    shape: tuple[int, int], n_bytes: int, place: str, room: float, advice: str
) -> MemoryError:
    """For sparse rows, whose bins a GPU or a cluster must make dense."""
    return MemoryError(
        f"X is sparse, but its bins are dense on {place}: {shape[0]:,} rows by {shape[1]:,} "
        f"features need {n_bytes / 1e9:,.1f} GB, and {place} has {room / 1e9:,.1f} GB. {advice}"
    )
