"""Predict the rows on a cluster a partition at a time, once the result is computed."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable, ClusterTable
from fasttree.data.inputs import is_collection
from fasttree.data.readers import ArrayTable, Table
from fasttree.data.schema import Schema
from fasttree.distributed.binning import layout_of
from fasttree.distributed.futures import in_whole_rows, is_array
from fasttree.extras import import_extra
from fasttree_kernels.records import Bins, Edges


def _as_table(codes: np.ndarray, edges: Edges, max_bins: int, schema: Schema) -> BinnedTable:
    return BinnedTable(Bins(codes, edges), max_bins, schema)


def lazy_partitions(X: Any) -> tuple[list[Any], list[Any]]:
    """Each partition of rows as a delayed value, and its length, or NaN where that is unknown."""
    delayed = import_extra("dask", "dask").delayed
    if isinstance(X, ClusterTable):
        parts, lengths = lazy_partitions(X.bins.codes)
        shared = [delayed(own, traverse=False) for own in (X.bins.edges, X.max_bins, X.schema)]
        return [delayed(_as_table)(codes, *shared) for codes in parts], lengths
    if not is_array(X):
        return list(X.to_delayed()), [np.nan] * X.npartitions
    X = in_whole_rows(X)
    # An optimised graph lets go of a persisted array's futures, and the cluster then of its chunks.
    return list(X.to_delayed(optimize_graph=False).ravel()), list(X.chunks[0])


def on_one_thread(estimator: Any) -> Any:
    """A copy, which a later fit leaves alone. Each task has one of its worker's threads."""
    return copy.copy(estimator)._keep_parameters({"n_jobs": 1})


def _call(method: Callable[..., Any], estimator: Any, part: Any, like: Any) -> Any:
    if len(part):
        return method(estimator, part)
    return [own[:0] for own in like] if isinstance(like, list) else like[:0]


def _missing_row(schema: Schema) -> Table:
    table = ArrayTable(np.full((1, schema.n_features), np.nan))
    table.schema = schema
    return table


def map_partitions(method: Callable[..., Any], estimator: Any, X: Any) -> Any:
    """`method(estimator, X)` as a lazy Dask array, or a list of them, partitioned as X is."""
    delayed = import_extra("dask", "dask").delayed
    arrays = import_extra("dask.array", "dask")
    schema = estimator._fitted_model().schema
    if is_collection(X):  # Now, rather than from a worker once the result is computed.
        layout = layout_of(X)
        schema.check_columns(layout.labels, layout.n_features, type(estimator).__name__)
    like = method(estimator, _missing_row(schema))
    model = delayed(on_one_thread(estimator), traverse=False)
    parts, lengths = lazy_partitions(X)
    results = [delayed(_call)(method, model, part, like) for part in parts]

    def join(chunks: list[Any], row: np.ndarray) -> Any:
        pairs = zip(chunks, lengths, strict=True)
        own = [arrays.from_delayed(c, (n, *row.shape[1:]), meta=row[:0]) for c, n in pairs]
        return arrays.concatenate(own, allow_unknown_chunksizes=True)

    if isinstance(like, list):
        return [join([result[at] for result in results], row) for at, row in enumerate(like)]
    return join(results, like)
