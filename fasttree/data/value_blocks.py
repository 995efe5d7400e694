"""The values of a binned table's lossy features, by column."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.records import LossyValues

# So much of a table's mapped values may stay in this process's memory.
RESIDENT_BYTES = 1 << 29

_PIECE_ROWS = 1 << 16
_ROWS_PER_RELEASE = 1 << 22


class ValueBlock(NamedTuple):
    """The values of some features, in one array.

    A table has few blocks, since joblib maps each array that it sends as a file of its own.

    Attributes
    ----------
    features : ndarray of shape (n,), dtype int64
    values : array of shape (n, n_rows)
        It is never written to. It may be in GPU memory, or in a mapped file.
    """

    features: np.ndarray
    values: Any


def by_feature(blocks: Sequence[ValueBlock], n_features: int) -> LossyValues | None:
    """The vector of each feature that has one, as growth takes them. None if there is none."""
    if not blocks:
        return None
    vectors: list[Any] = [None] * n_features
    for features, values in blocks:
        for position, feature in enumerate(features.tolist()):
            vectors[feature] = values[position]
    return vectors


def _read_only_map(array: Any) -> mmap.mmap | None:
    """The map that an array lies in. The pages of a writable one might hold changes."""
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    if array is None or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    with memoryview(array) as view:
        return array if view.readonly else None


def large_maps(arrays: Sequence[Any]) -> list[mmap.mmap]:
    """The read-only maps that `arrays` lie in, if together they are too large to stay resident."""
    found = (_read_only_map(array) for array in arrays)
    maps = list({id(mapped): mapped for mapped in found if mapped is not None}.values())
    return maps if sum(map(len, maps)) > RESIDENT_BYTES else []


def release_maps(maps: Sequence[mmap.mmap]) -> None:
    """Drop their pages from this process. Other threads may go on reading them."""
    for mapped in maps:
        mapped.madvise(mmap.MADV_DONTNEED)


def pieces_of(vector: Any) -> Iterator[tuple[slice, Any]]:
    """Yield runs of rows that fit the cache, and their values. A large map does not pile up."""
    maps = large_maps([vector])
    for start in range(0, len(vector), _PIECE_ROWS):
        stop = start + _PIECE_ROWS
        yield slice(start, stop), vector[start:stop]
        if stop % _ROWS_PER_RELEASE == 0:
            release_maps(maps)
    release_maps(maps)
