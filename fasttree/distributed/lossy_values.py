"""The values of a table's lossy features, which stay on the workers beside its codes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.binning.scratch import ScratchColumns
from fasttree.binning.values import add_columns, write_columns
from fasttree.data.table import Table
from fasttree.extras import import_extra
from fasttree_kernels.records import LossyValues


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
        The `LossyValues` of each chunk of the codes.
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
