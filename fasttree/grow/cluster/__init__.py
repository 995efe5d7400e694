"""The back end for a plan whose arrays are Dask arrays, all chunked alike by rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.cluster.arrays import Cluster
from fasttree.data.usable import usable
from fasttree.extras import import_extra
from fasttree.grow import cpu
from fasttree.grow.cluster.by_rows import grow_by_rows
from fasttree.grow.cluster.shards import bytes_per_row, fill_outline, outline, row_futures
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.plan import Plan
from fasttree.model.packing import count_trees, join_trees
from fasttree_kernels.records import ABSOLUTE, Trees

_TABLE_SHARE = 0.5  # Of a worker's memory. Dask starts to spill soon above it.
_TABLE_COPIES = 3  # The chunks, the same end to end, and that by column.


def _bytes_for_whole_trees(cluster: Cluster, plan: Plan) -> int:
    tree_bytes = TREE_ROW_BYTES * max(cluster.threads.values())
    return len(plan.bins.codes) * (_TABLE_COPIES * bytes_per_row(plan) + tree_bytes)


def _grow_some(small_plan: Plan, parts: list[Any], running: np.ndarray) -> Trees:
    plan = fill_outline(small_plan, parts)
    if plan.bootstrap:
        plan = replace(plan, bootstrap=replace(plan.bootstrap, running=usable(running)))
    return cpu.grow(plan)


def _grow_by_trees(cluster: Cluster, plan: Plan) -> Trees:
    """Each worker fetches the whole table, and grows its share of the trees on all its threads."""
    small_plan, parts, running = outline(plan), row_futures(cluster, plan), np.empty(0)
    if plan.bootstrap and len(plan.bootstrap.running):
        running = cluster.client.compute(plan.bootstrap.running)
    stops = np.cumsum(list(cluster.threads.values())) * len(plan.seeds) // cluster.n_threads
    futures = []
    for worker, seeds in zip(cluster.threads, np.split(plan.seeds, stops[:-1]), strict=True):
        if len(seeds):
            own = replace(small_plan, seeds=seeds, n_threads=cluster.threads[worker])
            futures.append(cluster.submit(partial(_grow_some, own), parts, running, near=worker))
    grown = {}
    for future in import_extra("distributed", "dask").as_completed(futures):
        grown[future] = Trees._make(map(usable, future.result()))
        plan.on_progress(count_trees(grown[future]))
    return join_trees([grown[future] for future in futures], plan.n_threads)


def grow(plan: Plan) -> Trees:
    cluster = Cluster.current()
    n_bytes = _bytes_for_whole_trees(cluster, plan)
    fits = n_bytes <= _TABLE_SHARE * cluster.memory
    if plan.rules.criterion == ABSOLUTE:
        if not fits:
            raise MemoryError(
                "criterion='absolute_error' sorts a node's rows on one worker, so each needs "
                f"{n_bytes / _TABLE_SHARE / 1e9:,.1f} GB for this table, but one has "
                f"{cluster.memory / 1e9:,.1f} GB. Use larger workers or another criterion."
            )
        return _grow_by_trees(cluster, plan)
    if fits and len(plan.seeds) >= len(cluster.threads):
        return _grow_by_trees(cluster, plan)
    return grow_by_rows(cluster, plan)
