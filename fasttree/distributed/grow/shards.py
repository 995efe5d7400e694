"""The rows of a request on a cluster, as a shard for each worker thread."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.bootstrap import Window, windows_on_cluster
from fasttree.distributed.cluster import Cluster, chunk_lengths
from fasttree.distributed.futures import partitions_of
from fasttree.extras import import_extra
from fasttree.grow.cpu.columns import copy_by_column
from fasttree.grow.request import GrowRequest, WeightFormat
from fasttree_kernels.records import Bins, Edges, Targets

_UNEVEN_SHARE = 1.1  # Rows leave a worker that holds this many times its share.
_SHARDS_IN_MEMORY = 16  # A worker's memory holds this many of the largest shards.
_MAX_SHARDS_BY_COLUMN = 2  # A worker with more of that size makes no column-major copies.

# Some rows' codes, targets, and weights or None. A plain tuple, in which Dask finds futures.
RowData = tuple[Any, Any, Any]


def without_rows(request: GrowRequest) -> GrowRequest:
    """The request with one blank row in place of its rows, small enough to send anywhere."""
    codes, edges = request.bins
    values, n_classes, weights = request.targets
    blank_targets = np.zeros((1, *values.shape[1:]), values.dtype)
    if n_classes and values.ndim > 1:  # A context counts the first output's classes by the highest.
        blank_targets[0, 0] = int(values[:, 0].max())
    return GrowRequest(
        bins=Bins(np.zeros((1, codes.shape[1]), codes.dtype), edges),
        targets=Targets(blank_targets, n_classes, None if weights is None else np.ones(1)),
        criterion=request.criterion,
        params=request.params,
        seeds=request.seeds[:1],
        bootstrap=replace(request.bootstrap, running=np.empty(0)) if request.bootstrap else None,
        features=request.features,
        weight_format=WeightFormat(request.has_float_weights(), request.count_bits()),
        cpu_tuning=request.cpu_tuning,
    )


def _join(arrays: Sequence[Any]) -> Any:
    """Some arrays end to end, or None for Nones."""
    if arrays[0] is None or len(arrays) == 1:
        return as_kernel_array(arrays[0])
    return as_kernel_array(np.concatenate(arrays))


def with_rows(empty_request: GrowRequest, chunks: Sequence[RowData]) -> GrowRequest:
    """A request from `without_rows`, with the rows of some chunks."""
    codes, values, weights = (_join(arrays) for arrays in zip(*chunks, strict=True))
    edges = Edges(*map(as_kernel_array, empty_request.bins.edges))
    targets = Targets(values, empty_request.targets.n_classes, weights)
    return replace(empty_request, bins=Bins(codes, edges), targets=targets)


def bytes_per_row(request: GrowRequest) -> int:
    """The size of one row's bins, targets and weight."""
    codes = request.bins.codes
    values, _, weights = request.targets
    weight_bytes = 0 if weights is None else 8
    return (
        codes.shape[1] * codes.dtype.itemsize
        + request.n_outputs * values.dtype.itemsize
        + weight_bytes
    )


def row_futures(cluster: Cluster, request: GrowRequest) -> list[RowData]:
    """The futures of each chunk of rows."""
    values, _, weights = request.targets
    code_futures = partitions_of(cluster.client, request.bins.codes)
    value_futures = partitions_of(cluster.client, values)
    weight_futures = (
        [None] * len(code_futures) if weights is None else partitions_of(cluster.client, weights)
    )
    return list(zip(code_futures, value_futures, weight_futures, strict=True))


@dataclass(frozen=True)
class Shard:
    """Some chunks of a table, end to end and in the table's order.

    Attributes
    ----------
    request : GrowRequest
        With these rows.
    bounds : ndarray of shape (n_chunks, 2)
        Each chunk's start and stop in the whole table.
    windows : list of Window
        With a bootstrap, each chunk's view of it.
    by_column : ndarray
        The codes by column, from which `partition_nodes` reads far less. Empty if memory is short.
    """

    request: GrowRequest
    bounds: np.ndarray
    windows: list[Window]
    by_column: np.ndarray

    def __sizeof__(self) -> int:  # Dask moves a task to the larger of its inputs.
        return bytes_per_row(self.request) * len(self.request.bins.codes) + self.by_column.nbytes

    def table_rows(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole table of some of the shard's rows."""
        stops_in_shard = np.cumsum(self.bounds[:, 1] - self.bounds[:, 0])
        shifts = self.bounds[:, 1] - stops_in_shard
        return rows + shifts[stops_in_shard.searchsorted(rows, "right")]


def _make_shard(
    empty_request: GrowRequest,
    bounds: np.ndarray,
    with_columns: bool,
    chunks: list[RowData],
    windows: list[Window],
) -> Shard:
    request = with_rows(empty_request, chunks)
    codes = request.bins.codes
    by_column = copy_by_column(codes, 1) if with_columns else np.empty(0, codes.dtype)
    return Shard(request, bounds, windows, by_column)


def _assign_chunks(cluster: Cluster, futures: list[Any], sizes: np.ndarray) -> dict[str, list[int]]:
    """Each worker's chunks: those that it holds, as far as that is even."""
    import_extra("distributed", "dask").wait(futures)
    all_holders = cluster.client.who_has(futures)
    max_load = _UNEVEN_SHARE * sizes.sum() / cluster.n_threads
    assigned: dict[str, list[int]] = {worker: [] for worker in cluster.threads}
    loads = dict.fromkeys(assigned, 0.0)  # Rows per thread.

    def load_with(worker: str, chunk: int) -> float:
        return loads[worker] + sizes[chunk] / cluster.threads[worker]

    def give(worker: str, chunk: int) -> None:
        assigned[worker].append(chunk)
        loads[worker] = load_with(worker, chunk)

    moved = []
    for chunk in np.flatnonzero(sizes).tolist():
        holders = loads.keys() & all_holders.get(futures[chunk].key, ())
        holder = min(holders, key=loads.__getitem__, default=None)
        if holder is not None and (not assigned[holder] or load_with(holder, chunk) <= max_load):
            give(holder, chunk)
        else:
            moved.append(chunk)
    for chunk in moved:
        give(min(loads, key=loads.__getitem__), chunk)
    return {worker: sorted(chunks) for worker, chunks in assigned.items() if chunks}


def _group_chunks(chunks: list[int], sizes: np.ndarray, n_groups: int) -> list[list[int]]:
    """At most `n_groups` runs of chunks, of about equally many rows."""
    middles = sizes[chunks].cumsum() - sizes[chunks] / 2
    group_of = dict(zip(chunks, middles * n_groups // sizes[chunks].sum(), strict=True))
    return [list(group) for _, group in itertools.groupby(chunks, group_of.__getitem__)]


def make_shards(cluster: Cluster, request: GrowRequest, empty_request: GrowRequest) -> list[Any]:
    """Futures of `Shard`. `empty_request` is the request `without_rows`."""
    futures = row_futures(cluster, request)
    sizes = np.array(chunk_lengths(request.bins.codes))
    bounds = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])
    windows = windows_on_cluster(request.bootstrap, sizes.tolist()) if request.bootstrap else []
    code_futures = [codes for codes, _, _ in futures]
    shards = []
    for worker, chunks in _assign_chunks(cluster, code_futures, sizes).items():
        n_bytes = sizes[chunks].sum() * bytes_per_row(request)
        shards_per_thread = int(n_bytes * _SHARDS_IN_MEMORY / cluster.memory) + 1
        with_columns = shards_per_thread <= _MAX_SHARDS_BY_COLUMN and request.params.max_depth > 2
        for group in _group_chunks(chunks, sizes, cluster.threads[worker] * shards_per_thread):
            step = partial(_make_shard, empty_request, bounds[group], with_columns)
            group_futures = [futures[chunk] for chunk in group]
            group_windows = [windows[chunk] for chunk in group] if windows else []
            shards.append(cluster.submit(step, group_futures, group_windows, near=worker))
    return shards
