"""Bin the X of a fit on a cluster: a Dask collection, or files that the workers read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.binning.binned_table import ClusterTable
from fasttree.data.inputs import names_files
from fasttree.data.opening import split_frame
from fasttree.data.schema import Schema
from fasttree.data.streams import FileColumns
from fasttree.data.table import count_bins
from fasttree.distributed.binning import ClusterParts, CollectionParts, bin_parts
from fasttree.distributed.futures import map_to_array
from fasttree.extras import import_extra

_LEAST_CELLS_PER_FILE_PART = 1 << 23


def _read_part(files: Any, names: list[str]) -> Any:
    return files.read(names).combine_chunks()


def _read_target(name: str, dtype: np.dtype, read: Callable[[], Any]) -> np.ndarray:
    """Labels become objects, and a missing whole number makes its chunk one of floats."""
    table = read()
    if not len(table):
        return np.empty(0, dtype)
    column = table[name].chunk(0)
    if hasattr(column, "dictionary"):
        values = np.array([*column.dictionary.to_pylist(), None], object)
        return values[column.indices.fill_null(-1).to_numpy()]
    return column.to_numpy(zero_copy_only=False)


class _FileParts(ClusterParts):
    """Files and runs of row groups, which every pass reads again. Workers need the same paths."""

    def __init__(self, client: Any, columns: FileColumns) -> None:
        self.client = client
        self.n_rows = None
        self._columns = columns
        self.layout = columns.layout
        self.numeric = columns.numeric
        least_rows = _LEAST_CELLS_PER_FILE_PART // max(1, len(columns.names))
        self._files = replace(columns.files, n_threads=1).parts(least_rows)
        lengths: list[Any] = list(map(columns.count_rows, self._files))
        if None not in lengths:
            self.note_lengths(lengths)

    def _readers(self, names: list[str]) -> list[Any]:
        return [partial(_read_part, files, names) for files in self._files]

    def _inputs(self, features: Sequence[int]) -> list[Any]:
        return self._readers([self._columns.names[f] for f in features or [0]])

    def targets(self) -> dict[str, Any]:
        arrays = {}
        for name in self._columns.aside:
            stored = self._columns.files.columns[name].type
            dtype = np.dtype(object if hasattr(stored, "index_type") else stored.to_pandas_dtype())
            step = partial(_read_target, name, dtype)
            readers = self._readers([name])
            like = np.empty(0, dtype)
            arrays[name] = map_to_array(self.client, step, [readers], self.lengths, like)
        return arrays


def bin_collection(
    client: Any,
    X: Any,
    max_bins: int | str = "auto",
    categorical_features: Any = "from_dtype",
    schema: Schema | None = None,
    drop: Sequence[str] = (),
    targets: Sequence[str] = (),
) -> ClusterTable:
    """Bin a Dask array or data frame, or files, exactly as `bin_table` would in memory.

    client   None is the current one
    X        a `ClusterTable` is returned as it is. Paths, or `Files`, are read by the workers.
    schema   that of earlier trees, to read X as they do
    targets  names of columns that go into the result's `targets`, and not among its features
    """
    if isinstance(X, ClusterTable):
        X.check_settings(max_bins, categorical_features)
        split_frame(X, list(drop), list(targets))
        return X if schema is None else schema.conform(X, "the model")  # type: ignore[return-value]
    count_bins(max_bins)
    client = client or import_extra("distributed", "dask").get_client()
    parts: ClusterParts
    if names_files(X):
        parts = _FileParts(client, FileColumns(X, list(drop), list(targets), schema, 1))
    else:
        parts = CollectionParts(client, X, list(drop), list(targets))
        if schema:
            schema.check_columns(parts.layout.labels, parts.layout.n_features, "the model")
    return ClusterTable(*bin_parts(parts, max_bins, categorical_features, schema))
