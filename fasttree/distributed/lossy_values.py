"""The values of a table's lossy features, which stay on the workers beside its codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.extras import import_extra
from fasttree_kernels.records import LossyValues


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
