"""What workers do with a shard while its rows stay where they are. No step changes its input."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.bootstrap import draws_in
from fasttree.distributed.grow.shards import Shard
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.grow.node_stats import N_SUMS, survey_nodes
from fasttree_kernels.cpu.grow.rows import fill_items
from fasttree_kernels.cpu.grow.stages import PIECE, build_histograms, separate_pieces
from fasttree_kernels.cpu.grow.state import LOOK_AHEAD, ROW_MASK, TASK
from fasttree_kernels.records import MAX_ROWS, Trees


class Rows(NamedTuple):
    """A shard's items in several trees, and `ranges` (n_nodes, 2): those of each node so far.

    Roots come first, and each split adds two nodes. A node's rows rise or fall, since a partition
    writes the right side backwards.
    """

    items: np.ndarray
    ranges: np.ndarray

    def words(self, number: int) -> np.ndarray:
        """A node's (whole weight << 32 | row)."""
        start, stop = self.ranges[number]
        return self.items[2 * start : 2 * stop : 2]


class NodeSet(NamedTuple):
    """Nodes by their `numbers` in `Rows`, their TASK, and their frames' (n, n_outputs) centres."""

    numbers: np.ndarray
    tasks: np.ndarray
    centres: np.ndarray

    def tasks_in(self, context: CpuContext, ranges: np.ndarray) -> np.ndarray:
        """The tasks for these ranges of items. Centres join the layout's targets as rows."""
        tasks = self.tasks.copy()
        tasks["start"], tasks["stop"] = ranges.T
        if context.data.n_outputs > 1:
            context.data = context.data._replace(
                targets=np.append(context.data.targets, self.centres)
            )
            tasks["centre_row"] = context.n_rows + np.arange(len(tasks))
        return tasks


class Survey(NamedTuple):
    """What some rows tell of the nodes of a request. `sums` and `extremes` are `survey_nodes`'.

    first_rows     (n,) each node's least row in the whole table, and
    first_targets  (n, n_outputs) its targets
    histograms     (n_wanted, length)
    """

    counts: np.ndarray
    sums: np.ndarray
    extremes: np.ndarray
    first_rows: np.ndarray
    first_targets: np.ndarray
    histograms: np.ndarray


def merge_surveys(surveys: Sequence[Survey]) -> Survey:
    counts, sums, extremes, first_rows, first_targets, histograms = zip(*surveys, strict=True)
    earliest = np.argmin(first_rows, axis=0), np.arange(len(counts[0]))
    total = histograms[0] + histograms[1] if len(surveys) > 1 else histograms[0]
    for own in histograms[2:]:
        total += own
    return Survey(
        np.sum(counts, axis=0),
        np.sum(sums, axis=0),
        np.max(extremes, axis=0),
        np.array(first_rows)[earliest],
        np.array(first_targets)[earliest],
        total,
    )


def full_context(request: GrowRequest) -> CpuContext:
    return CpuContext(request, whole_histograms=True)


def plant(seeds: list[int], shard: Shard) -> Rows:
    context = full_context(shard.request)
    ends = [0]
    items = np.empty(2 * (len(seeds) * context.n_rows + LOOK_AHEAD), np.int64)
    for seed in seeds:
        draws = draws_in(shard.windows, seed) if shard.windows else context.whole_weights
        ends.append(fill_items(context.first_targets, draws, 0, context.n_rows, items, ends[-1]))
    return Rows(items[: 2 * (ends[-1] + LOOK_AHEAD)], np.column_stack([ends[:-1], ends[1:]]))


def partition(
    numbers: np.ndarray, records: np.ndarray, sets: np.ndarray, shard: Shard, rows: Rows
) -> Rows:
    """Split the nodes `numbers`, by their SPLIT `records` and `sets` of levels."""
    pieces = np.zeros(len(numbers), PIECE)
    items = np.empty_like(rows.items)
    starts, stops = rows.ranges[numbers].T
    pieces["node"] = np.arange(len(numbers))
    pieces["stop"] = stops
    pieces["start"] = pieces["room"] = starts
    data = full_context(shard.request).data._replace(columns=as_kernel_array(shard.columns))
    separate_pieces(
        data,
        as_kernel_array(records),
        as_kernel_array(sets),
        pieces,
        as_kernel_array(rows.items),
        items,
    )
    gaps = np.column_stack([np.append(0, np.sort(stops)), np.append(np.sort(starts), MAX_ROWS**2)])
    for start, stop in gaps[gaps[:, 0] < gaps[:, 1]].tolist():
        items[2 * start : 2 * stop] = rows.items[2 * start : 2 * stop]
    middles = starts + pieces["n_left"]
    children = np.column_stack([starts, middles, middles, stops]).reshape(-1, 2)
    return Rows(items, np.concatenate([rows.ranges, children]))


def survey(node_set: NodeSet, wanted: np.ndarray, shard: Shard, rows: Rows) -> Survey:
    """`wanted` are the places in the request of the nodes whose histograms to build."""
    context = full_context(shard.request)
    items = as_kernel_array(rows.items)
    ranges = rows.ranges[node_set.numbers]
    tasks = node_set.tasks_in(context, ranges)
    n_outputs = context.data.n_outputs
    sums = np.zeros((len(tasks), N_SUMS), np.int64)
    extremes = np.zeros((len(tasks), 1 + 2 * n_outputs))
    is_open = tasks["depth"] < context.params.max_depth
    measured = tasks.copy()
    measured["stop"] = np.where(is_open, tasks["stop"], tasks["start"])
    given = (context.criterion.n_classes, context.data, items, measured, context.level_slots > 0)
    survey_nodes(*given, sums.ravel(), extremes.ravel())

    histograms = np.zeros((len(wanted), context.histogram_length), np.int64)
    if len(wanted):
        inputs = (
            context.criterion,
            context.data,
            Worker(context).fresh_work(),
            items,
            tasks[wanted],
        )
        build_histograms(*inputs, context.n_planes, histograms.ravel())

    counts = ranges[:, 1] - ranges[:, 0]
    outermost = items[2 * (ranges - [0, 1])] & ROW_MASK
    firsts = np.where(counts > 0, outermost.min(axis=1), 0)
    first_rows = np.where(counts > 0, shard.table_rows(firsts), MAX_ROWS)
    first_targets = shard.request.targets.values[firsts].reshape(len(tasks), n_outputs)
    return Survey(counts, sums, extremes, first_rows, first_targets, histograms)


def add_weights(
    fix: Callable[[Any, float], Any], scales: dict[int, float], shard: Shard, rows: Rows
) -> np.ndarray:
    """For each node number in `scales`, the sum of `fix(weight, its scale)` over its rows."""
    weights = shard.request.targets.weights
    assert weights is not None
    return np.array([fix(weights[rows.words(n) & ROW_MASK], scales[n]).sum() for n in scales])


def write_leaves(numbers: np.ndarray, shard: Shard, rows: Rows) -> tuple[np.ndarray, Trees] | None:
    """The places in `numbers` of the nodes that have rows here, and a one-leaf tree for each."""
    context = full_context(shard.request)
    starts, stops = rows.ranges[numbers].T
    places = np.flatnonzero(starts < stops)
    if not len(places):
        return None
    places, tasks = places[starts[places].argsort()], np.zeros(len(places), TASK)
    tasks["start"], tasks["stop"] = starts[places], stops[places]
    tasks["depth"] = context.params.max_depth
    return places, Worker(context).grow_subtrees(
        tasks, as_kernel_array(rows.items), np.empty(0, np.int64)
    )
