"""Fit to Dask collections, and predict them a partition at a time."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.cluster.arrays import current_client
from fasttree.cluster.binning import ClusterTable, bin_collection
from fasttree.data.aside import other_names
from fasttree.data.binned import BinnedTable
from fasttree.data.inputs import is_collection
from fasttree.data.readers import ArrayTable, Table
from fasttree.data.schema import Schema
from fasttree.estimators import settings
from fasttree.estimators.sources import by_name, column_names
from fasttree.extras import import_extra
from fasttree_kernels.records import Bins, Edges


def is_on_cluster(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_collection(X) or isinstance(X, ClusterTable))


def computed(*values: Any) -> list[Any]:
    """The values, with the Dask collections among them computed in one go."""
    lazy = [value for value in values if is_collection(value)]
    if not lazy:
        return list(values)
    with warnings.catch_warnings():  # Computed apart, a shared shuffle could give two orders.
        warnings.filterwarnings("ignore", "Computing mixed collections")
        results = iter(import_extra("dask", "dask").compute(*lazy))
    return [next(results) if is_collection(value) else value for value in values]


def hold_collections(X: Any, *vectors: Any) -> list[Any]:
    """The arguments of `fit`, held by the cluster, or in this process if there is no client."""
    if not is_on_cluster(X) or not (client := current_client()):
        return computed(X, *vectors)
    # Together, so that what they share is computed once.
    held = iter(client.persist([own for own in (X, *vectors) if is_collection(own)]))
    return [next(held) if is_collection(own) else own for own in (X, *vectors)]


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
    """As `open_scoring`."""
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
    if not hasattr(X, "chunks"):
        return list(X.to_delayed()), [np.nan] * X.npartitions
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return list(X.to_delayed().ravel()), list(X.chunks[0])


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
    like = method(estimator, _missing_row(estimator._fitted_model().schema))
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
