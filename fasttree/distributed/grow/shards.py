"""The rows of a request on a cluster, as a shard for each worker thread."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.bootstrap import Window, windows_on_cluster
from fasttree.distributed.cluster import Cluster, chunk_lengths
from fasttree.distributed.futures import partitions_of
from fasttree.distributed.lossy_values import (
    COPIED_ROWS,
    ClusterValues,
    copy_rows,
    empty_values,
    join_values,
)
from fasttree.extras import import_extra
from fasttree.grow.cpu.columns import copy_by_column
from fasttree.grow.request import GrowRequest, WeightFormat
from fasttree_kernels.records import Bins, Edges, LossyValues, Targets

_UNEVEN_SHARE = 1.1  # Rows leave a worker that holds this many times its share.
_SHARDS_IN_MEMORY = 16  # A worker's memory holds this many of the largest shards, values aside.
_WHOLE_SHARDS_IN_MEMORY = 4  # And this many with their values, which are not copied.
_MAX_SHARDS_BY_COLUMN = 2  # A worker with more of that size makes no column-major copies.

# Some rows' codes, targets, weights or None, and `LossyValues` or None. A plain tuple, in which
# Dask finds futures.
RowData = tuple[Any, Any, Any, Any]


def without_rows(request: GrowRequest) -> GrowRequest:
    """The request with one blank row in place of its rows, small enough to send anywhere."""
    codes, edges = request.dense_bins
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


def join_arrays(arrays: Sequence[Any]) -> Any:
    """Some arrays end to end, or None for Nones."""
    if arrays[0] is None or len(arrays) == 1:
        return as_kernel_array(arrays[0])
    return as_kernel_array(np.concatenate(arrays))


def with_rows(empty_request: GrowRequest, chunks: Sequence[RowData]) -> GrowRequest:
    """A request from `without_rows`, with the rows of some chunks."""
    *arrays, value_chunks = zip(*chunks, strict=True)
    codes, values, weights = map(join_arrays, arrays)
    edges = Edges(*map(as_kernel_array, empty_request.bins.edges))
    targets = Targets(values, empty_request.targets.n_classes, weights)
    lossy_values = value_chunks[0]
    if lossy_values and len(chunks) > 1:
        lossy_values = join_values(value_chunks)
    return replace(
        empty_request, bins=Bins(codes, edges), targets=targets, lossy_values=lossy_values
    )


def cluster_values(request: GrowRequest) -> ClusterValues | None:
    """The `lossy_values` of a request on a cluster."""
    assert request.lossy_values is None or isinstance(request.lossy_values, ClusterValues)
    return request.lossy_values


def binned_bytes_per_row(request: GrowRequest) -> int:
    """The size of one row's bins, targets and weight."""
    codes = request.bins.codes
    values, _, weights = request.targets
    weight_bytes = 0 if weights is None else 8
    return (
        codes.shape[1] * codes.dtype.itemsize
        + request.n_outputs * values.dtype.itemsize
        + weight_bytes
    )


def bytes_per_row(request: GrowRequest) -> int:
    """The same with its values of the lossy features, for a request on a cluster."""
    lossy_values = cluster_values(request)
    return binned_bytes_per_row(request) + (lossy_values.row_bytes if lossy_values else 0)


def row_futures(cluster: Cluster, request: GrowRequest) -> list[RowData]:
    """The futures of each chunk of rows."""
    values, _, weights = request.targets
    lossy_values = cluster_values(request)
    code_futures = partitions_of(cluster.client, request.bins.codes)
    target_futures = partitions_of(cluster.client, values)
    absent = [None] * len(code_futures)
    weight_futures = absent if weights is None else partitions_of(cluster.client, weights)
    value_futures = lossy_values.chunks if lossy_values else absent
    return list(zip(code_futures, target_futures, weight_futures, value_futures, strict=True))


@dataclass(frozen=True)
class Shard:
    """Some chunks of a table, end to end and in the table's order.

    Attributes
    ----------
    request : GrowRequest
        With these rows, but without their values.
    bounds : ndarray of shape (n_chunks, 2)
        Each chunk's start and stop in the whole table.
    windows : list of Window
        With a bootstrap, each chunk's view of it.
    by_column : ndarray
        The codes by column, from which `partition_nodes` reads far less. Empty if memory is short.
    value_chunks : list of LossyValues
        Each chunk's, or none. They are the bulk of the table and few are read, so they stay apart.
    """

    request: GrowRequest
    bounds: np.ndarray
    windows: list[Window]
    by_column: np.ndarray
    value_chunks: list[LossyValues]

    def __sizeof__(self) -> int:
        """Dask moves a task to the larger of its inputs. It has counted the values already."""
        n_rows = len(self.request.bins.codes)
        return binned_bytes_per_row(self.request) * n_rows + self.by_column.nbytes

    @cached_property
    def _chunk_stops(self) -> np.ndarray:
        """Where each chunk ends in the shard."""
        return np.cumsum(self.bounds[:, 1] - self.bounds[:, 0])

    def table_rows(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole table of some of the shard's rows."""
        shifts = self.bounds[:, 1] - self._chunk_stops
        return rows + shifts[self._chunk_stops.searchsorted(rows, "right")]

    def codes_of(self, feature: int, rows: np.ndarray) -> np.ndarray:
        """One feature's codes in some rows."""
        codes = self.request.bins.codes
        if len(self.by_column):
            return self.by_column[feature * len(codes) :].take(rows)
        return codes[:, feature][rows]

    def _by_chunk(self, rows: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """For blocks of `rows`: their chunk's values, and their places in `rows` and in it."""
        order = rows.argsort(kind="stable")  # Quick, since a node's rows rise or fall.
        rising = rows[order]
        stops = self._chunk_stops
        first = 0
        while first < len(rows):
            chunk = stops.searchsorted(rising[first], "right")
            stop = min(rising.searchsorted(stops[chunk]), first + COPIED_ROWS)
            chunk_start = stops[chunk - 1] if chunk else 0
            yield self.value_chunks[chunk], order[first:stop], rising[first:stop] - chunk_start
            first = stop

    def values_of(self, feature: int, rows: np.ndarray) -> np.ndarray:
        """One lossy feature's values in some rows, as float64."""
        values = np.empty(len(rows))
        for chunk, places, chunk_rows in self._by_chunk(rows):
            values[places] = chunk[feature][chunk_rows]
        return values

    def lossy_values(self, rows: np.ndarray) -> LossyValues | None:
        """The values of all lossy features in some rows."""
        if not self.value_chunks:
            return None
        values = empty_values(self.value_chunks, len(rows))
        for chunk, places, chunk_rows in self._by_chunk(rows):
            copy_rows(chunk, chunk_rows, values, places)
        return values


def _make_shard(
    empty_request: GrowRequest,
    bounds: np.ndarray,
    with_columns: bool,
    chunks: list[RowData],
    windows: list[Window],
) -> Shard:
    request = with_rows(empty_request, [(*chunk[:3], None) for chunk in chunks])
    value_chunks = [values for *_, values in chunks if values]
    codes = request.bins.codes
    by_column = copy_by_column(codes, 1) if with_columns else np.empty(0, codes.dtype)
    return Shard(request, bounds, windows, by_column, value_chunks)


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
    code_futures = [codes for codes, *_ in futures]
    room_per_row = max(
        _SHARDS_IN_MEMORY * binned_bytes_per_row(request),
        _WHOLE_SHARDS_IN_MEMORY * bytes_per_row(request),
    )
    shards = []
    for worker, chunks in _assign_chunks(cluster, code_futures, sizes).items():
        shards_per_thread = int(sizes[chunks].sum() * room_per_row / cluster.memory) + 1
        with_columns = shards_per_thread <= _MAX_SHARDS_BY_COLUMN and request.params.max_depth > 2
        for group in _group_chunks(chunks, sizes, cluster.threads[worker] * shards_per_thread):
            step = partial(_make_shard, empty_request, bounds[group], with_columns)
            group_futures = [futures[chunk] for chunk in group]
            group_windows = [windows[chunk] for chunk in group] if windows else []
            shards.append(cluster.submit(step, group_futures, group_windows, near=worker))
    return shards
