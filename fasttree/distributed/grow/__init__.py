"""The back end for a plan whose arrays are Dask arrays, all chunked alike by rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.criteria import ABSOLUTE_ERROR
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.grow.by_rows import grow_by_rows
from fasttree.distributed.grow.shards import bytes_per_row, fill_outline, outline, row_futures
from fasttree.extras import import_extra
from fasttree.grow import cpu
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import count_trees, join_trees
from fasttree_kernels.records import Trees

_TABLE_SHARE = 0.5  # Of a worker's memory. Dask starts to spill soon above it.
_TABLE_COPIES = 3  # The chunks, the same end to end, and that by column.


def _bytes_for_whole_trees(cluster: Cluster, request: GrowRequest) -> int:
    tree_bytes = TREE_ROW_BYTES * max(cluster.threads.values())
    return len(request.bins.codes) * (_TABLE_COPIES * bytes_per_row(request) + tree_bytes)


def _grow_some(empty_request: GrowRequest, parts: list[Any], running: np.ndarray) -> Trees:
    request = fill_outline(empty_request, parts)
    if request.bootstrap:
        request = replace(
            request, bootstrap=replace(request.bootstrap, running=as_kernel_array(running))
        )
    return cpu.grow(request)


def _grow_by_trees(cluster: Cluster, request: GrowRequest) -> Trees:
    """Each worker fetches the whole table, and grows its share of the trees on all its threads."""
    empty_request = outline(request)
    parts = row_futures(cluster, request)
    running = np.empty(0)
    if request.bootstrap and len(request.bootstrap.running):
        running = cluster.client.compute(request.bootstrap.running)
    stops = np.cumsum(list(cluster.threads.values())) * len(request.seeds) // cluster.n_threads
    futures = []
    for worker, seeds in zip(cluster.threads, np.split(request.seeds, stops[:-1]), strict=True):
        if len(seeds):
            own = replace(empty_request, seeds=seeds, n_threads=cluster.threads[worker])
            futures.append(cluster.submit(partial(_grow_some, own), parts, running, near=worker))
    grown = {}
    for future in import_extra("distributed", "dask").as_completed(futures):
        grown[future] = Trees._make(map(as_kernel_array, future.result()))
        request.on_progress(count_trees(grown[future]))
    return join_trees([grown[future] for future in futures], request.n_threads)


def grow(request: GrowRequest) -> Trees:
    cluster = Cluster.current()
    n_bytes = _bytes_for_whole_trees(cluster, request)
    fits = n_bytes <= _TABLE_SHARE * cluster.memory
    if request.criterion == ABSOLUTE_ERROR:
        if not fits:
            raise MemoryError(
                "criterion='absolute_error' sorts a node's rows on one worker, so each needs "
                f"{n_bytes / _TABLE_SHARE / 1e9:,.1f} GB for this table, but one has "
                f"{cluster.memory / 1e9:,.1f} GB. Use larger workers or another criterion."
            )
        return _grow_by_trees(cluster, request)
    if fits and len(request.seeds) >= len(cluster.threads):
        return _grow_by_trees(cluster, request)
    return grow_by_rows(cluster, request)
