"""The rows of a plan on a cluster, as a shard for each worker thread."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.bootstrap import Window, windows_on_cluster
from fasttree.distributed.cluster import Cluster, chunk_lengths
from fasttree.distributed.futures import partitions_of
from fasttree.extras import import_extra
from fasttree.grow.cpu.context import transposed
from fasttree.grow.request import GrowRequest, WeightFormat
from fasttree_kernels.records import Bins, Edges, Targets

_UNEVEN_SHARE = 1.1  # Rows leave a worker that holds this many times its share.
_SHARDS_IN_MEMORY = 16
_MOST_SHARDS_BY_COLUMN = 2  # Of that size, on one worker.


def outline(request: GrowRequest) -> GrowRequest:
    """The plan with one row in place of its own, which is small enough to send anywhere."""
    codes, edges = request.bins
    values, n_classes, weights = request.targets
    weight_format = WeightFormat(request.has_float_weights(), request.count_bits())
    row = np.zeros((1, *values.shape[1:]), values.dtype)
    if n_classes and values.ndim > 1:  # A layout counts the first output's classes by the highest.
        row[0, 0] = int(values[:, 0].max())
    return GrowRequest(
        Bins(np.zeros((1, codes.shape[1]), codes.dtype), edges),
        Targets(row, n_classes, None if weights is None else np.ones(1)),
        request.criterion,
        request.params,
        request.seeds[:1],
        request.bootstrap and replace(request.bootstrap, running=np.empty(0)),
        features=request.features,
        weight_format=weight_format,
    )


def fill_outline(request: GrowRequest, parts: list[tuple[Any, Any, Any]]) -> GrowRequest:
    """An outline with the rows of `parts`, which are codes, targets, and weights or None."""
    codes, values, weights = (
        as_kernel_array(own[0] if own[0] is None or len(own) == 1 else np.concatenate(own))
        for own in zip(*parts, strict=True)
    )
    bins = Bins(codes, Edges(*map(as_kernel_array, request.bins.edges)))
    return replace(request, bins=bins, targets=Targets(values, request.targets.n_classes, weights))


def bytes_per_row(request: GrowRequest) -> int:
    """Of the bins, the targets and the weights."""
    codes = request.bins.codes
    values, _, weights = request.targets
    target_bytes = request.n_outputs * values.dtype.itemsize + 8 * (weights is not None)
    return codes.shape[1] * codes.dtype.itemsize + target_bytes


def row_futures(cluster: Cluster, request: GrowRequest) -> list[tuple[Any, Any, Any]]:
    """For each chunk of rows, futures of its codes and targets, and of its weights or None."""
    values, _, weights = request.targets
    futures = [
        itertools.repeat(None) if own is None else partitions_of(cluster.client, own)
        for own in (request.bins.codes, values, weights)
    ]
    return list(zip(*futures, strict=False))


@dataclass(frozen=True)
class Shard:
    """Some chunks of a table, end to end and in the table's order.

    bounds   (n_chunks, 2) their first rows and ends in the whole table
    windows  with a bootstrap, each chunk's view of it
    columns  the bins by column, from which a partition reads far less; empty if memory is short
    """

    request: GrowRequest
    bounds: np.ndarray
    windows: list[Window]
    columns: np.ndarray

    def __sizeof__(self) -> int:  # Dask moves a task to the larger of its inputs.
        return bytes_per_row(self.request) * len(self.request.bins.codes) + self.columns.nbytes

    def table_rows(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole table of some of the shard's rows."""
        ends = np.cumsum(self.bounds[:, 1] - self.bounds[:, 0])
        return rows + (self.bounds[:, 1] - ends)[ends.searchsorted(rows, "right")]


def _make_shard(
    empty_request: GrowRequest,
    bounds: np.ndarray,
    has_room: bool,
    parts: list[Any],
    windows: list[Window],
) -> Shard:
    request = fill_outline(empty_request, parts)
    codes = request.bins.codes
    columns = transposed(codes, 1) if has_room else np.empty(0, codes.dtype)
    return Shard(request, bounds, windows, columns)


def _assign(cluster: Cluster, futures: list[Any], sizes: np.ndarray) -> dict[str, list[int]]:
    """Each worker's chunks: those that it holds, as far as that is even."""
    import_extra("distributed", "dask").wait(futures)
    holders = cluster.client.who_has(futures)
    fair = sizes.sum() / cluster.n_threads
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


def make_shards(cluster: Cluster, request: GrowRequest, empty_request: GrowRequest) -> list[Any]:
    """Futures of `Shard`. `empty_request` is the plan's outline."""
    parts = row_futures(cluster, request)
    sizes = np.array(chunk_lengths(request.bins.codes))
    bounds = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])
    windows = windows_on_cluster(request.bootstrap, sizes.tolist()) if request.bootstrap else []
    shards = []
    for worker, chunks in _assign(cluster, [part[0] for part in parts], sizes).items():
        n_rows = sizes[chunks].sum()
        n_in_memory = int(n_rows * bytes_per_row(request) * _SHARDS_IN_MEMORY / cluster.memory) + 1
        has_room = n_in_memory <= _MOST_SHARDS_BY_COLUMN and request.params.max_depth > 2
        n_shards = cluster.threads[worker] * n_in_memory
        middles = sizes[chunks].cumsum() - sizes[chunks] / 2
        numbers = dict(zip(chunks, middles * n_shards // n_rows, strict=True))
        for _, group in itertools.groupby(chunks, numbers.__getitem__):
            own = list(group)
            step = partial(_make_shard, empty_request, bounds[own], has_room)
            inputs = [parts[chunk] for chunk in own], [windows[chunk] for chunk in own if windows]
            shards.append(cluster.submit(step, *inputs, near=worker))
    return shards
