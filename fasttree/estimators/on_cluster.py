"""Fit to Dask collections, and predict them a partition at a time."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fasttree.cluster.arrays import current_client
from fasttree.cluster.binning import bin_collection
from fasttree.data.aside import other_names
from fasttree.data.binned import BinnedTable, ClusterTable
from fasttree.data.futures import in_whole_rows, is_array
from fasttree.data.inputs import is_collection
from fasttree.data.partitions import layout_of
from fasttree.data.readers import ArrayTable, Table
from fasttree.data.schema import Schema
from fasttree.estimators import settings
from fasttree.estimators.sources import by_name, column_names
from fasttree.extras import import_extra
from fasttree_kernels.records import Bins, Edges


def is_on_cluster(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_collection(X) or isinstance(X, ClusterTable))


def check_local(X: Any, method: str) -> None:
    if is_on_cluster(X):
        raise TypeError(f"{method} needs rows in this process. Compute those that you want first.")


def _replace_collections(work: Callable[[list[Any]], Any], values: Sequence[Any]) -> list[Any]:
    """`work` on all the frames and series, and on all the arrays, in place of each.

    Together, what they share is computed once: a shuffle that ran twice could give two orders.
    But given frames and arrays at once, Dask returns the results in the wrong order.
    """
    results = list(values)
    for arrays in (False, True):
        places = [
            i for i, own in enumerate(values) if is_collection(own) and is_array(own) == arrays
        ]
        for place, result in zip(places, places and work([values[i] for i in places]), strict=True):
            results[place] = result
    return results


def computed(*values: Any) -> list[Any]:
    return _replace_collections(lambda lazy: import_extra("dask", "dask").compute(*lazy), values)


def hold_collections(X: Any, *vectors: Any) -> list[Any]:
    """X, y and the weights, held by the cluster, or in this process if there is no client."""
    if not is_on_cluster(X) or not (client := current_client()):
        return computed(X, *vectors)
    return _replace_collections(client.persist, (X, *vectors))


def open_on_cluster(
    estimator: Any, X: Any, y: Any, sample_weight: Any, schema: Schema | None
) -> tuple[ClusterTable, Any, Any]:
    """As `open_training`. The table is binned at once, since no later pass is cheap."""
    if estimator.backend not in ("auto", "cpu"):
        settings.refuse("backend", estimator.backend, "'auto' or 'cpu' for a table on a cluster")
    binning = (estimator.max_bins, estimator.categorical_features, schema)
    table = bin_collection(None, X, *binning, targets=column_names(y, sample_weight))
    y, sample_weight = by_name(table.targets, y, sample_weight)
    return table, y, sample_weight


def open_collection_scoring(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """As `open_scoring`. They are held first, so that predictions and y are of the same rows."""
    X, y, sample_weight = hold_collections(X, y, sample_weight)
    if isinstance(X, ClusterTable):
        return [X, *by_name(X.targets, y, sample_weight)]
    if not (names := column_names(y, sample_weight)):
        return [X, y, sample_weight]
    return [X[other_names(list(getattr(X, "columns", ())), names)], *by_name(X, y, sample_weight)]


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
    delayed, arrays = import_extra("dask", "dask").delayed, import_extra("dask.array", "dask")
    schema = estimator._fitted_model().schema
    if is_collection(X):  # Now, rather than from a worker once the result is computed.
        layout = layout_of(X)
        schema.check_columns(layout.labels, layout.n_features, type(estimator).__name__)
    like = method(estimator, _missing_row(schema))
    # A copy, which a later fit leaves alone. Each task has one of its worker's threads.
    model = delayed(copy.copy(estimator).set_params(n_jobs=1), traverse=False)
    parts, lengths = lazy_partitions(X)
    results = [delayed(_call)(method, model, part, like) for part in parts]

    def join(chunks: list[Any], row: np.ndarray) -> Any:
        pairs = zip(chunks, lengths, strict=True)
        own = [arrays.from_delayed(c, (n, *row.shape[1:]), meta=row[:0]) for c, n in pairs]
        return arrays.concatenate(own, allow_unknown_chunksizes=True)

    if isinstance(like, list):
        return [join([result[at] for result in results], row) for at, row in enumerate(like)]
    return join(results, like)
