"""Arrays in the form that kernels want."""

from typing import Any

import numpy as np


def as_kernel_array(array: Any) -> Any:
    """A plain, contiguous, aligned and writable array: `array` itself if it is one, or None.

    An array that came from another process may be read-only, and kernels would compile again.
    """
    return None if array is None else np.require(array, requirements=["C", "A", "W", "E"])


def aligned_int64_arrays(*lengths: int) -> list[np.ndarray]:
    """Unset int64 vectors that each start on a cache line, so that no load straddles two."""
    lanes = np.empty(sum(lengths) + 8 * len(lengths), np.int64)
    start = -lanes.ctypes.data % 64 // 8
    vectors = []
    for length in lengths:
        vectors.append(lanes[start : start + length])
        start += (length + 7) & -8
    return vectors
