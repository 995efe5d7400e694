"""The current cluster, and steps on the arrays that it holds, which are chunked by rows."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.distributed.futures import map_to_array, partitions_of
from fasttree.extras import import_extra


def current_client() -> Any:
    """The client that Dask would use, or None."""
    if distributed := sys.modules.get("distributed"):
        try:
            return distributed.get_client()
        except ValueError:
            pass
    return None


class Cluster(NamedTuple):
    """`threads` is by worker address. `memory` is the lowest limit of a worker, in bytes."""

    client: Any
    threads: dict[str, int]
    memory: float

    @classmethod
    def current(cls) -> "Cluster":
        """The current client's cluster, once it has a worker."""
        client = import_extra("distributed", "dask").get_client()
        while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
            client.wait_for_workers(1)
        threads = {address: worker["nthreads"] for address, worker in sorted(workers.items())}
        memory = min(worker["memory_limit"] or math.inf for worker in workers.values())
        return cls(client, threads, memory)

    @property
    def n_threads(self) -> int:
        return sum(self.threads.values())

    def threads_in_turn(self) -> list[str]:
        """The worker of each thread: every worker's first, then the second ones, and so on."""
        turns = range(max(self.threads.values()))
        return [worker for turn in turns for worker, n in self.threads.items() if turn < n]

    def submit(self, step: Callable[..., Any], *futures: Any, near: str | None = None) -> Any:
        """The task runs on the worker `near`, unless that worker is gone."""
        placement = {"workers": [near], "allow_other_workers": True} if near else {}
        return self.client.submit(step, *futures, pure=False, **placement)


def connect(address: str) -> contextlib.AbstractContextManager[Any]:
    """Make the cluster of this scheduler the current one, within a `with` block."""
    return import_extra("distributed", "dask").Client(address)


def count_cluster_threads() -> int:
    """The threads of all workers. An adaptive cluster has none until it has been given tasks."""
    return Cluster.current().n_threads


def _identity(value: Any) -> Any:
    return value


def map_on_cluster(step: Callable[..., Any], items: list[Any], *shared: Any) -> Iterator[Any]:
    """Yield `step(*shared, item)` for each item, in order. The `shared` values are sent once."""
    client = current_client()
    # Unlike a scattered value, a task's result is made again if its worker dies.
    sent = [client.submit(partial(_identity, value), pure=False) for value in shared]
    futures = [client.submit(step, *sent, item, pure=False) for item in items]
    return (future.result() for future in futures)


def chunk_lengths(array: Any) -> tuple[int, ...]:
    return array.chunks[0]


def spread(client: Any, array: np.ndarray, lengths: tuple[int, ...]) -> Any:
    """An array of this process as one that the cluster holds, in chunks of so many rows."""
    arrays = import_extra("dask.array", "dask")
    return client.persist(arrays.from_array(array, (lengths, *array.shape[1:]), name=False))


def map_chunks(step: Callable[..., np.ndarray], arrays: list[Any], like: np.ndarray) -> Any:
    """A Dask array of `step` on the same chunk of each Dask array, or on None."""
    client = current_client()
    lengths = chunk_lengths(arrays[0])
    chunks = [
        [None] * len(lengths) if array is None else partitions_of(client, array) for array in arrays
    ]
    return map_to_array(client, step, chunks, lengths, like)


def in_aligned_chunks(array: Any, block_rows: int) -> Any:
    """A Dask array whose chunks begin at multiples of `block_rows`, near where they began."""
    ends = np.unique(
        np.minimum(-(-np.cumsum(array.chunks[0]) // block_rows) * block_rows, len(array))
    )
    return array.rechunk({0: tuple(np.diff(ends[ends > 0], prepend=0).tolist())})
