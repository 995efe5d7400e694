"""Recognise Dask collections among the arguments of a fit or a score, and compute them once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.data.target_columns import names_without
from fasttree.distributed.binned_table import ClusterTable
from fasttree.distributed.cluster import current_client
from fasttree.distributed.futures import is_array, persist
from fasttree.distributed.row_order import check_same_order, is_frame_collection, row_order
from fasttree.extras import import_extra
from fasttree.training.targets import column_names, columns_by_name


def is_distributed(X: Any) -> bool:
    """Whether X is a Dask collection, or a table that was binned on a cluster."""
    return type(X) is not np.ndarray and (is_collection(X) or isinstance(X, ClusterTable))


def check_local(X: Any, method: str) -> None:
    if is_distributed(X):
        raise TypeError(f"{method} needs rows in this process. Compute those that you want first.")


def _replace_collections(work: Callable[[list[Any]], Any], values: Sequence[Any]) -> list[Any]:
    """Replace the collections among `values` by what `work` makes of a list of them.

    Collections go in together, so that what they share is computed once: a shuffle that ran twice
    could give two orders. But frames and arrays go in apart, since Dask would otherwise return
    the results in the wrong order.
    """
    results = list(values)
    positions = [position for position, value in enumerate(values) if is_collection(value)]
    frames = [position for position in positions if not is_array(values[position])]
    arrays = [position for position in positions if is_array(values[position])]
    for group in filter(None, (frames, arrays)):
        replacements = work([values[position] for position in group])
        for position, replacement in zip(group, replacements, strict=True):
            results[position] = replacement
    return results


def computed(*values: Any) -> list[Any]:
    """The values, with every collection computed into this process."""
    return _replace_collections(lambda lazy: import_extra("dask", "dask").compute(*lazy), values)


def persisted(X: Any, *vectors: Any) -> list[Any]:
    """X, y, the weights and any groups: held by the cluster, or here if there is no client."""
    given = X, *vectors
    client = current_client() if is_distributed(X) else None
    held = _replace_collections(partial(persist, client), given) if client else computed(*given)
    _check_row_order(given, held)
    return held


def _check_row_order(given: Sequence[Any], held: Sequence[Any]) -> None:
    """Both are the arguments of `persisted`."""
    X = given[0]
    binned_order = X.row_order if isinstance(X, ClusterTable) else None
    if not (binned_order or any(map(is_frame_collection, given))):
        return
    vectors = {
        name: row_order(vector, held_vector)
        for name, vector, held_vector in zip(
            ("y", "sample_weight", "groups"), given[1:], held[1:], strict=False
        )
        if not (vector is None or np.isscalar(vector))
    }
    if vectors:
        check_same_order(binned_order or row_order(X, held[0]), vectors)


def take_named_columns(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """The arguments of `score`, with columns of X in place of their names."""
    if isinstance(X, ClusterTable):
        return [X, *columns_by_name(X.targets, y, sample_weight)]
    names = column_names(y, sample_weight)
    if not names:
        return [X, y, sample_weight]
    features = names_without(list(getattr(X, "columns", ())), names)
    return [X[features], *columns_by_name(X, y, sample_weight)]
