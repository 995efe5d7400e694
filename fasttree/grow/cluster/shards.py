"""The rows of a plan on a cluster, as a shard for each worker thread."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.cluster.arrays import Cluster, chunk_lengths
from fasttree.data.futures import partitions_of
from fasttree.data.usable import usable
from fasttree.extras import import_extra
from fasttree.grow.cpu.layout import transposed
from fasttree.grow.plan import Plan, Weighing
from fasttree.grow.windows import Window, windows_on_cluster
from fasttree_kernels.records import Bins, Edges, Targets

_UNEVEN_SHARE = 1.1  # Rows leave a worker that holds this many times its share.
_SHARDS_IN_MEMORY = 16
_MOST_SHARDS_BY_COLUMN = 2  # Of that size, on one worker.


def outline(plan: Plan) -> Plan:
    """The plan with one row in place of its own, which is small enough to send anywhere."""
    (codes, edges), (values, n_classes, weights) = plan.bins, plan.targets
    weighing = Weighing(plan.has_real_weights(), plan.count_bits())
    row = np.zeros((1, *values.shape[1:]), values.dtype)
    if n_classes and values.ndim > 1:  # A layout counts the first output's classes by the highest.
        row[0, 0] = int(values[:, 0].max())
    return Plan(
        Bins(np.zeros((1, codes.shape[1]), codes.dtype), edges),
        Targets(row, n_classes, None if weights is None else np.ones(1)),
        plan.rules,
        plan.seeds[:1],
        plan.bootstrap and replace(plan.bootstrap, running=np.empty(0)),
        features=plan.features,
        weighing=weighing,
    )


def fill_outline(plan: Plan, parts: list[tuple[Any, Any, Any]]) -> Plan:
    """An outline with the rows of `parts`, which are codes, targets, and weights or None."""
    codes, values, weights = (
        usable(own[0] if own[0] is None or len(own) == 1 else np.concatenate(own))
        for own in zip(*parts, strict=True)
    )
    bins = Bins(codes, Edges(*map(usable, plan.bins.edges)))
    return replace(plan, bins=bins, targets=Targets(values, plan.targets.n_classes, weights))


def bytes_per_row(plan: Plan) -> int:
    """Of the bins, the targets and the weights."""
    codes, (values, _, weights) = plan.bins.codes, plan.targets
    target_bytes = plan.n_outputs * values.dtype.itemsize + 8 * (weights is not None)
    return codes.shape[1] * codes.dtype.itemsize + target_bytes


def row_futures(cluster: Cluster, plan: Plan) -> list[tuple[Any, Any, Any]]:
    """For each chunk of rows, futures of its codes and targets, and of its weights or None."""
    values, _, weights = plan.targets
    futures = [
        itertools.repeat(None) if own is None else partitions_of(cluster.client, own)
        for own in (plan.bins.codes, values, weights)
    ]
    return list(zip(*futures, strict=False))


@dataclass(frozen=True)
class Shard:
    """Some chunks of a table, end to end and in the table's order.

    bounds   (n_chunks, 2) their first rows and ends in the whole table
    windows  with a bootstrap, each chunk's view of it
    columns  the bins by column, from which a partition reads far less; empty if memory is short
    """

    plan: Plan
    bounds: np.ndarray
    windows: list[Window]
    columns: np.ndarray

    def __sizeof__(self) -> int:  # Dask moves a task to the larger of its inputs.
        return bytes_per_row(self.plan) * len(self.plan.bins.codes) + self.columns.nbytes

    def table_rows(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole table of some of the shard's rows."""
        ends = np.cumsum(self.bounds[:, 1] - self.bounds[:, 0])
        return rows + (self.bounds[:, 1] - ends)[ends.searchsorted(rows, "right")]


def _make_shard(
    small_plan: Plan, bounds: np.ndarray, has_room: bool, parts: list[Any], windows: list[Window]
) -> Shard:
    plan = fill_outline(small_plan, parts)
    codes = plan.bins.codes
    columns = transposed(codes, 1) if has_room else np.empty(0, codes.dtype)
    return Shard(plan, bounds, windows, columns)


def _assign(cluster: Cluster, futures: list[Any], sizes: np.ndarray) -> dict[str, list[int]]:
    """Each worker's chunks: those that it holds, as far as that is even."""
    import_extra("distributed", "dask").wait(futures)
    holders, fair = cluster.client.who_has(futures), sizes.sum() / cluster.n_threads
    chunks: dict[str, list[int]] = {worker: [] for worker in cluster.threads}
    loads = dict.fromkeys(chunks, 0.0)  # Rows per thread.

    def give(worker: str, chunk: int) -> None:
        chunks[worker].append(chunk)
        loads[worker] += sizes[chunk] / cluster.threads[worker]

    moved = []
    for chunk in np.flatnonzero(sizes).tolist():
        own = sorted(loads.keys() & holders.get(futures[chunk].key, ()), key=loads.__getitem__)
        load = loads[own[0]] + sizes[chunk] / cluster.threads[own[0]] if own else np.inf
        if own and (not chunks[own[0]] or load <= _UNEVEN_SHARE * fair):
            give(own[0], chunk)
        else:
            moved.append(chunk)
    for chunk in moved:
        give(min(loads, key=loads.__getitem__), chunk)
    return {worker: sorted(own) for worker, own in chunks.items() if own}


def make_shards(cluster: Cluster, plan: Plan, small_plan: Plan) -> list[Any]:
    """Futures of `Shard`. `small_plan` is the plan's outline."""
    parts, sizes = row_futures(cluster, plan), np.array(chunk_lengths(plan.bins.codes))
    bounds = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])
    windows = windows_on_cluster(plan.bootstrap, sizes.tolist()) if plan.bootstrap else []
    shards = []
    for worker, chunks in _assign(cluster, [part[0] for part in parts], sizes).items():
        n_rows = sizes[chunks].sum()
        n_in_memory = int(n_rows * bytes_per_row(plan) * _SHARDS_IN_MEMORY / cluster.memory) + 1
        has_room = n_in_memory <= _MOST_SHARDS_BY_COLUMN and plan.rules.max_depth > 2
        n_shards = cluster.threads[worker] * n_in_memory
        middles = sizes[chunks].cumsum() - sizes[chunks] / 2
        numbers = dict(zip(chunks, middles * n_shards // n_rows, strict=True))
        for _, group in itertools.groupby(chunks, numbers.__getitem__):
            own = list(group)
            step = partial(_make_shard, small_plan, bounds[own], has_room)
            inputs = [parts[chunk] for chunk in own], [windows[chunk] for chunk in own if windows]
            shards.append(cluster.submit(step, *inputs, near=worker))
    return shards
