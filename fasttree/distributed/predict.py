"""Predict the rows on a cluster a partition at a time, once the result is computed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.inputs import is_collection
from fasttree.data.schema import Schema
from fasttree.data.table import ArrayTable, Table
from fasttree.data.value_blocks import ValueBlock
from fasttree.distributed.binned_table import ClusterTable
from fasttree.distributed.futures import chunked_by_rows, delayed_partitions, is_array
from fasttree.distributed.parts import columns_of
from fasttree.extras import import_extra
from fasttree_kernels.records import Bins, Edges, LossyValues


def _as_table(
    codes: np.ndarray, values: LossyValues, edges: Edges, max_bins: int, schema: Schema
) -> BinnedTable:
    blocks = [
        ValueBlock(np.array([feature]), vector[None])
        for feature, vector in enumerate(values)
        if vector is not None
    ]
    return BinnedTable(Bins(codes, edges), max_bins, schema, value_blocks=blocks)


def lazy_partitions(X: Any) -> tuple[list[Any], list[Any]]:
    """Each partition of rows as a delayed value, and its length, or NaN where that is unknown."""
    delayed = import_extra("dask", "dask").delayed
    if isinstance(X, ClusterTable):
        parts, lengths = lazy_partitions(X.bins.codes)
        shared = [delayed(value, traverse=False) for value in (X.bins.edges, X.max_bins, X.schema)]
        values = X.lossy_values.chunks if X.lossy_values else [()] * len(parts)
        chunks = zip(parts, values, strict=True)
        return [delayed(_as_table)(*chunk, *shared) for chunk in chunks], lengths
    if not is_array(X):
        return delayed_partitions(X), [np.nan] * X.npartitions
    X = chunked_by_rows(X)
    # An optimised graph lets go of a persisted array's futures, and the cluster then of its chunks.
    return list(X.to_delayed(optimize_graph=False).ravel()), list(X.chunks[0])


def _call(method: Callable[..., Any], model: Any, partition: Any, like: Any) -> Any:
    if partition.shape[0]:
        return method(model, partition)
    return [output[:0] for output in like] if isinstance(like, list) else like[:0]


def _missing_row(schema: Schema) -> Table:
    table = ArrayTable(np.full((1, schema.n_features), np.nan))
    table.schema = schema
    return table


def map_partitions(
    method: Callable[[Any, Any], Any], model: Any, schema: Schema, name: str, X: Any
) -> Any:
    """`method(model, X)` as a lazy Dask array, or a list of them, partitioned as X is.

    Parameters
    ----------
    model : object
        It is sent to the workers. It should use one thread, and must not change afterwards.
    schema : Schema
        The columns that it was fitted on.
    name : str
        What messages call it.
    """
    delayed = import_extra("dask", "dask").delayed
    arrays = import_extra("dask.array", "dask")
    if is_collection(X):  # Refuse other columns now, not from a worker once it computes.
        if not is_array(X) and X.ndim == 2:
            X = X.drop(columns=[name for name in schema.target_names if name in X.columns])
        columns = columns_of(X)
        schema.check_columns(columns.labels, columns.n_features, name)
    like = method(model, _missing_row(schema))
    shared_model = delayed(model, traverse=False)
    partitions, lengths = lazy_partitions(X)
    results = [delayed(_call)(method, shared_model, partition, like) for partition in partitions]

    def join(chunks: list[Any], row: np.ndarray) -> Any:
        blocks = [
            arrays.from_delayed(chunk, (length, *row.shape[1:]), meta=row[:0])
            for chunk, length in zip(chunks, lengths, strict=True)
        ]
        return arrays.concatenate(blocks, allow_unknown_chunksizes=True)

    if isinstance(like, list):
        return [join([result[i] for result in results], row) for i, row in enumerate(like)]
    return join(results, like)
