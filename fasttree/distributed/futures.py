"""Dask collections as a future for each partition, and back."""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fasttree.extras import import_extra

_MERGED_AT_ONCE = 8


def is_array(collection: Any) -> bool:
    """Whether it is a Dask array. The class is asked, as a frame may have a column "chunks"."""
    return hasattr(type(collection), "chunks")


def chunked_by_rows(array: Any) -> Any:
    """The array with every row in one piece."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _keeping_partitions() -> Any:
    """A context in which Dask does not merge partitions, as it would for a few columns of Parquet.

    A frame does not learn of such a merge, so it would name partitions that do not exist.
    """
    return import_extra("dask", "dask").config.set({"optimization.tune.active": False})


def persist(client: Any, collections: list[Any]) -> list[Any]:
    """`client.persist`, for data frames too."""
    with _keeping_partitions():
        # A sorted frame computes its divisions to answer this. If `persist` did that, it would hold
        # a lock of Python 3.11 that a scheduler in this process waits for.
        for collection in collections:
            _ = collection.npartitions
        return client.persist(collections)


def delayed_partitions(frame: Any) -> list[Any]:
    """A delayed value for each of the partitions that a Dask frame or series reports."""
    with _keeping_partitions():
        return frame.to_delayed()


def partitions_of(client: Any, collection: Any) -> list[Any]:
    """A future for each partition, or each chunk of an array's rows."""
    if not is_array(collection):
        return client.compute(delayed_partitions(collection))
    array = client.persist(chunked_by_rows(collection))
    return sorted(client.futures_of(array), key=lambda future: future.key[1])


def map_to_array(
    client: Any,
    step: Callable[..., np.ndarray],
    inputs: Sequence[Sequence[Any]],
    lengths: Sequence[int],
    like: np.ndarray,
) -> Any:
    """A Dask array whose chunks are `map(step, *inputs)`, with `lengths` rows `like` these."""
    name = f"fasttree-rows-{uuid.uuid4().hex}"
    chunks = (tuple(lengths), *zip(like.shape[1:]))
    keys = [(name, chunk, *[0] * (like.ndim - 1)) for chunk in range(len(lengths))]
    graph = dict(zip(keys, client.map(step, *inputs, key=keys), strict=True))
    return import_extra("dask.array", "dask").Array(graph, name, chunks, meta=like[:0])


def _merge_all(merge: Callable[[Sequence[Any]], Any], *results: Any) -> Any:
    return merge(results)


def merge_in_tree(client: Any, merge: Callable[[Sequence[Any]], Any], futures: list[Any]) -> Any:
    """A future of `merge(results)`, taken a few at a time so that no worker receives them all."""
    step = functools.partial(_merge_all, merge)
    while True:
        groups = (
            futures[start : start + _MERGED_AT_ONCE]
            for start in range(0, len(futures), _MERGED_AT_ONCE)
        )
        futures = [client.submit(step, *group, pure=False) for group in groups]
        if len(futures) == 1:
            return futures[0]
