"""Arrays in the form that kernels want."""

from typing import Any

import numpy as np

from fasttree_kernels.records import Edges

_CACHE_LINE_BYTES = 64
_WORD_BYTES = 8
_WORDS_PER_LINE = _CACHE_LINE_BYTES // _WORD_BYTES


def as_kernel_array(array: Any) -> Any:
    """A plain, contiguous, aligned and writable array, copied only if need be. None stays None.

    An array that came from another process may be read-only, and kernels would compile again.
    """
    return None if array is None else np.require(array, requirements=["C", "A", "W", "E"])


def aligned_int64_arrays(*lengths: int) -> list[np.ndarray]:
    """Uninitialised int64 vectors that each start on a cache line, so no load straddles two."""
    words = np.empty(sum(lengths) + _WORDS_PER_LINE * len(lengths), np.int64)
    bytes_to_next_line = -words.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _WORD_BYTES
    vectors = []
    for length in lengths:
        vectors.append(words[start : start + length])
        padding = -length % _WORDS_PER_LINE
        start += length + padding
    return vectors


def code_type_of(edges: Edges) -> type[np.uint8] | type[np.uint16]:
    """The narrower of uint8 and uint16 that holds every code, that of NaN included."""
    n_codes = edges.starts[1:] - edges.starts[:-1] + edges.missing
    return np.uint8 if n_codes.max() <= 256 else np.uint16
