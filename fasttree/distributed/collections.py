"""Open the Dask collections of a fit or a score."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fasttree.binning.binned_table import ClusterTable
from fasttree.data.inputs import is_collection
from fasttree.data.schema import Schema
from fasttree.data.target_columns import other_names
from fasttree.distributed.cluster import current_client
from fasttree.distributed.futures import is_array
from fasttree.distributed.tables import bin_collection
from fasttree.estimators.sources import by_name, column_names
from fasttree.extras import import_extra
from fasttree.training import params as settings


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
