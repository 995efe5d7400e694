"""Dask collections as futures, and the cluster that holds them."""

import functools
import math
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.extras import import_extra

_MERGED_AT_ONCE = 8


def current_client() -> Any:
    """The client that Dask would use, or None."""
    if distributed := sys.modules.get("distributed"):
        try:
            return distributed.get_client()
        except ValueError:
            pass
    return None


class Cluster(NamedTuple):
    """`threads` is by worker address. `memory` is the least limit of a worker, in bytes."""

    client: Any
    threads: dict[str, int]
    memory: float

    @classmethod
    def current(cls) -> "Cluster":
        client = import_extra("distributed", "dask").get_client()
        while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
            client.wait_for_workers(1)
        threads = {address: own["nthreads"] for address, own in sorted(workers.items())}
        return cls(
            client, threads, min(own["memory_limit"] or math.inf for own in workers.values())
        )

    @property
    def n_threads(self) -> int:
        return sum(self.threads.values())

    def submit(self, step: Callable[..., Any], *futures: Any, near: str | None = None) -> Any:
        """`near` is a wish. Dask moves the task if that worker is gone."""
        wish = {"workers": [near], "allow_other_workers": True} if near else {}
        return self.client.submit(step, *futures, pure=False, **wish)


def chunk_lengths(array: Any) -> tuple[int, ...]:
    return array.chunks[0]


def partitions_of(client: Any, collection: Any) -> list[Any]:
    """A future for each partition, or each chunk of an array's rows."""
    if not hasattr(collection, "chunks"):
        return client.compute(collection.to_delayed())
    array = client.persist(collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)))
    return sorted(client.futures_of(array), key=lambda future: future.key[1])


def as_array(futures: list[Any], lengths: Sequence[int], like: np.ndarray) -> Any:
    """A Dask array of futures whose keys are from `chunk_keys`, with rows `like` these."""
    chunks = (tuple(lengths), *((length,) for length in like.shape[1:]))
    graph = {future.key: future for future in futures}
    return import_extra("dask.array", "dask").Array(graph, futures[0].key[0], chunks, meta=like[:0])


def chunk_keys(name: str, n_chunks: int, ndim: int) -> list[tuple[Any, ...]]:
    token = uuid.uuid4().hex
    return [(f"fasttree-{name}-{token}", i, *[0] * (ndim - 1)) for i in range(n_chunks)]


def map_chunks(step: Callable[..., np.ndarray], arrays: list[Any], like: np.ndarray) -> Any:
    """A Dask array of `step` on the same chunk of each array, or item of a list, or None."""
    client, lengths = current_client(), arrays[0].chunks[0]
    chunks = [
        partitions_of(client, own) if is_collection(own) else own or [None] * len(lengths)
        for own in arrays
    ]
    keys = chunk_keys("rows", len(lengths), like.ndim)
    return as_array(client.map(step, *chunks, key=keys), lengths, like)


def _merge_all(merge: Callable[[Sequence[Any]], Any], *results: Any) -> Any:
    return merge(results)


def merge_in_tree(client: Any, merge: Callable[[Sequence[Any]], Any], futures: list[Any]) -> Any:
    """A future of `merge(results)`, taken a few at a time so that no worker receives them all."""
    step = functools.partial(_merge_all, merge)
    while True:
        runs = (
            futures[at : at + _MERGED_AT_ONCE] for at in range(0, len(futures), _MERGED_AT_ONCE)
        )
        futures = [client.submit(step, *run, pure=False) for run in runs]
        if len(futures) == 1:
            return futures[0]


def in_whole_blocks(array: Any, block_rows: int) -> Any:
    """A Dask array whose chunks begin at multiples of `block_rows`, near where they began."""
    ends = np.unique(
        np.minimum(-(-np.cumsum(array.chunks[0]) // block_rows) * block_rows, len(array))
    )
    return array.rechunk({0: tuple(np.diff(ends[ends > 0], prepend=0).tolist())})
