"""The values of a table's lossy features, which stay on the workers beside its codes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fasttree.binning.scratch import ScratchColumns
from fasttree.binning.values import add_columns, write_columns
from fasttree.data.numeric import Selection
from fasttree.data.table import Table
from fasttree.extras import import_extra
from fasttree_kernels.records import LossyValues

COPIED_ROWS = 4096  # The values of so many rows stay in the cache from one feature to the next.


def empty_values(chunks: Sequence[LossyValues], n_rows: int) -> list[Any]:
    """`LossyValues` with room for so many rows of any of the chunks."""
    by_feature: Iterable[Any] = zip(*chunks, strict=True)
    return [
        None if vectors[0] is None else np.empty(n_rows, np.result_type(*vectors))
        for vectors in by_feature
    ]


def copy_rows(source: LossyValues, rows: Selection, out: list[Any], places: Selection) -> None:
    for vector, out_vector in zip(source, out, strict=True):
        if vector is not None:
            out_vector[places] = vector[rows]


def join_values(chunks: Sequence[LossyValues]) -> LossyValues:
    """A copy of some chunks' values, end to end."""
    lengths = [next(len(vector) for vector in chunk if vector is not None) for chunk in chunks]
    values = empty_values(chunks, sum(lengths))
    first = 0
    for chunk, length in zip(chunks, lengths, strict=True):
        for start in range(0, length, COPIED_ROWS):
            stop = min(start + COPIED_ROWS, length)
            copy_rows(chunk, slice(start, stop), values, slice(first + start, first + stop))
        first += length
    return values


class ValueChunk(Sequence[Any]):
    """The `LossyValues` of one chunk. Dask would guess a list's size, and send it slowly."""

    def __init__(self, vectors: LossyValues) -> None:
        self._vectors = vectors

    def __len__(self) -> int:
        return len(self._vectors)

    def __getitem__(self, feature: Any) -> Any:
        return self._vectors[feature]

    def __sizeof__(self) -> int:
        return sum(vector.nbytes for vector in self._vectors if vector is not None)

    def __reduce__(self) -> tuple[Any, ...]:
        """NumPy would read all of a row-major chunk once for each of its columns."""
        vectors = self._vectors
        is_by_column = all(vector is None or vector.flags.contiguous for vector in vectors)
        return ValueChunk, (vectors if is_by_column else join_values([vectors]),)


def keep_values(table: Table, centres: dict[int, np.ndarray], is_held: bool) -> dict[int, Any]:
    """The values of some lossy features of a part, given their `lossy_centres`.

    If the cluster holds the raw part, they are views of it. But a view keeps all of the part
    alive, so a few features among many are copied.
    """
    vectors = {}
    if is_held and 2 * len(centres) >= table.shape[1]:
        vectors = {f: view for f in centres if (view := table.view_column(f)) is not None}
    copied = {feature: centres[feature] for feature in centres if feature not in vectors}
    with ScratchColumns(len(table), max_memory_bytes=math.inf) as columns:  # Dask spills them.
        add_columns(columns, copied)
        write_columns(columns, table, list(copied), 0, 1)
        for features, values in columns.finish():
            vectors |= dict(zip(features.tolist(), values, strict=True))
    return vectors


def _vector_of(chunk: LossyValues, feature: int, dtype: np.dtype) -> np.ndarray:
    return np.asarray(chunk[feature], dtype)


class ClusterValues(Sequence[Any]):
    """`LossyValues` whose vectors are Dask arrays.

    Attributes
    ----------
    chunks : list of Future
        A `ValueChunk` for each chunk of the codes.
    dtypes : dict
        For each feature that has values, a type that holds those of every chunk.
    """

    def __init__(
        self, chunks: list[Any], lengths: Sequence[int], dtypes: dict[int, Any], n_features: int
    ) -> None:
        self.chunks = chunks
        self.dtypes = dtypes
        self._lengths = lengths
        self._n_features = n_features

    @property
    def row_bytes(self) -> int:
        return sum(dtype.itemsize for dtype in self.dtypes.values())

    def __len__(self) -> int:
        return self._n_features

    def __getitem__(self, feature: Any) -> Any:
        feature = range(len(self))[feature]
        if feature not in self.dtypes:
            return None
        arrays = import_extra("dask.array", "dask")
        vector_of = import_extra("dask", "dask").delayed(_vector_of)
        dtype = self.dtypes[feature]
        vectors = [
            arrays.from_delayed(vector_of(chunk, feature, dtype), (length,), dtype)
            for chunk, length in zip(self.chunks, self._lengths, strict=True)
        ]
        return arrays.concatenate(vectors)
