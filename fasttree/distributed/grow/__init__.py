"""The back end for a request whose arrays are Dask arrays, all chunked alike by rows.

If the table fits one worker and there are trees enough, each worker grows whole trees. Otherwise
the rows stay where they are, and `by_rows` grows the trees from the workers' histograms.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.grow.by_rows import grow_by_rows
from fasttree.distributed.grow.shards import (
    RowData,
    binned_bytes_per_row,
    bytes_per_row,
    row_futures,
    with_rows,
    without_rows,
)
from fasttree.extras import import_extra
from fasttree.grow import cpu
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import count_trees, join_trees
from fasttree_kernels.records import Trees

_TABLE_SHARE = 0.5  # Of a worker's memory. Dask starts to spill soon above it.
_TABLE_COPIES = 3  # The chunks, the same end to end, and that by column.
_VALUE_COPIES = 2  # The values of lossy features are by column once they are end to end.


def _bytes_for_whole_trees(cluster: Cluster, request: GrowRequest) -> int:
    tree_bytes = TREE_ROW_BYTES * max(cluster.threads.values())
    binned_bytes = binned_bytes_per_row(request)
    value_bytes = bytes_per_row(request) - binned_bytes
    row_bytes = _TABLE_COPIES * binned_bytes + _VALUE_COPIES * value_bytes + tree_bytes
    return len(request.bins.codes) * row_bytes


def _grow_on_worker(
    empty_request: GrowRequest, chunks: list[RowData], running: np.ndarray
) -> Trees:
    request = with_rows(empty_request, chunks)
    if request.bootstrap:
        bootstrap = replace(request.bootstrap, running=as_kernel_array(running))
        request = replace(request, bootstrap=bootstrap)
    return cpu.grow(request)


def _grow_by_trees(cluster: Cluster, request: GrowRequest) -> Trees:
    """Each worker fetches the whole table, and grows its share of the trees on all its threads."""
    empty_request = without_rows(request)
    chunks = row_futures(cluster, request)
    running: Any = np.empty(0)
    if request.bootstrap and len(request.bootstrap.running):
        running = cluster.client.compute(request.bootstrap.running)
    stops = np.cumsum(list(cluster.threads.values())) * len(request.seeds) // cluster.n_threads
    futures = []
    for worker, seeds in zip(cluster.threads, np.split(request.seeds, stops[:-1]), strict=True):
        if len(seeds):
            share = replace(empty_request, seeds=seeds, n_threads=cluster.threads[worker])
            futures.append(
                cluster.submit(partial(_grow_on_worker, share), chunks, running, near=worker)
            )
    grown = {}
    for future in import_extra("distributed", "dask").as_completed(futures):
        grown[future] = Trees._make(map(as_kernel_array, future.result()))
        request.on_progress(count_trees(grown[future]))
    return join_trees([grown[future] for future in futures], request.n_threads)


def grow(request: GrowRequest) -> Trees:
    cluster = Cluster.current()
    n_bytes = _bytes_for_whole_trees(cluster, request)
    fits_a_worker = n_bytes <= _TABLE_SHARE * cluster.memory
    if request.criterion.uses_medians:
        if not fits_a_worker:
            raise MemoryError(
                f"criterion='{request.criterion.name}' sorts a node's rows on one worker, so each "
                f"needs {n_bytes / _TABLE_SHARE / 1e9:,.1f} GB for this table, but one has "
                f"{cluster.memory / 1e9:,.1f} GB. Use larger workers or another criterion."
            )
        return _grow_by_trees(cluster, request)
    if fits_a_worker and len(request.seeds) >= len(cluster.threads):
        return _grow_by_trees(cluster, request)
    return grow_by_rows(cluster, request)
