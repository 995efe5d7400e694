"""Read a memory-mapped array block by block, and release its pages after use."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

_BLOCK_BYTES = 1 << 24


def find_map(array: Any) -> np.memmap | None:
    """The `np.memmap` that an array is, or is a view of."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def is_worth_streaming(X: Any) -> bool:
    """Whether X is a memory-mapped table of more than one block, whose pages may be released.

    With mode "c" they may not, because the caller's changes exist only in those pages.
    """
    mapped = find_map(X) if type(X) in (np.ndarray, np.memmap) else None
    return mapped is not None and mapped.mode != "c" and X.ndim == 2 and X.nbytes > _BLOCK_BYTES


def release_pages(array: Any) -> None:
    """Drop all pages of a mapped file from this process's memory. Windows does that by itself."""
    if (mapped := find_map(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.base.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]


def blocks_of(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield views of consecutive rows. Of a mapped array, only the latest stays in memory."""
    step = max(1, _BLOCK_BYTES * len(array) // array.nbytes)
    for start in range(0, len(array), step):
        yield np.asarray(array[start : start + step])
        release_pages(array)
