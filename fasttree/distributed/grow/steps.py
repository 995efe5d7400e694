"""What workers do with a shard while its rows stay where they are. No step changes its input."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.bootstrap import draws_in
from fasttree.distributed.grow.shards import Shard
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.pieces import ENTRY_AS_BYTES
from fasttree.grow.cpu.roots import empty_entries
from fasttree.grow.cpu.worker import Worker
from fasttree_kernels.cpu.grow.node_stats import NodeStats, measure_nodes
from fasttree_kernels.cpu.grow.roots import fill_entries
from fasttree_kernels.cpu.grow.stages import partition_pieces
from fasttree_kernels.cpu.node.records import PIECE, ROW_ENTRY, TASK
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, TableTargets
from fasttree_kernels.records import MAX_ROWS, Trees

BLOCK_ROWS = 1 << 16  # NumPy's temporaries for so many rows stay in the cache.


class ShardEntries(NamedTuple):
    """A shard's row entries in several trees.

    Attributes
    ----------
    entries : ndarray of ROW_ENTRY
        A node's rows rise or fall, since its parent's right side is written backwards.
    ranges : ndarray of shape (n_nodes, 2)
        Those of each node so far. The roots come first, and each split adds two nodes.
    """

    entries: np.ndarray
    ranges: np.ndarray

    def of_node(self, number: int) -> np.ndarray:
        start, stop = self.ranges[number]
        return self.entries[start:stop]


def blank_entry() -> np.ndarray:
    """The entries for a search on the client: that of the one row of a request `without_rows`."""
    return np.zeros(1, ROW_ENTRY)


class NodeSet(NamedTuple):
    """Some nodes, as the driver names them to the workers.

    Attributes
    ----------
    numbers : ndarray of shape (n_nodes,)
        Their places in `ShardEntries.ranges`.
    tasks : ndarray of shape (n_nodes,), dtype TASK
    centres : ndarray of shape (n_nodes, n_outputs)
        The targets of the rows on which their scales are centred.
    """

    numbers: np.ndarray
    tasks: np.ndarray
    centres: np.ndarray

    def take(self, chosen: np.ndarray) -> "NodeSet":
        return NodeSet._make(array[chosen] for array in self)

    def tasks_in(self, context: CpuContext, ranges: np.ndarray) -> np.ndarray:
        """The tasks for these ranges of a context's entries.

        A centre row may lie on another shard, so its targets are appended to the context's.
        """
        tasks = self.tasks.copy()
        tasks["start"], tasks["stop"] = ranges.T
        targets = context.data.targets
        if targets.n_outputs > 1:
            targets = TableTargets(
                float_weights=targets.float_weights,
                n_classes=targets.n_classes,
                n_outputs=targets.n_outputs,
                values=np.append(targets.values, self.centres),
            )
            context.data = context.data._replace(targets=targets)
            tasks["centre_row"] = context.n_rows + np.arange(len(tasks))
        return tasks


class NodeReport(NamedTuple):
    """What some shards' rows tell of a `NodeSet`.

    Attributes
    ----------
    counts : ndarray of shape (n_nodes,)
    stats : NodeStats
    first_rows : ndarray of shape (n_nodes,)
        Each node's least row in the whole table.
    first_targets : ndarray of shape (n_nodes, n_outputs)
        That row's targets.
    histograms : ndarray of shape (n_wanted, n_words)
    """

    counts: np.ndarray
    stats: NodeStats
    first_rows: np.ndarray
    first_targets: np.ndarray
    histograms: np.ndarray

    @property
    def nbytes(self) -> int:
        arrays = (self.counts, *self.stats, self.first_rows, self.first_targets, self.histograms)
        return sum(array.nbytes for array in arrays)


def _merge_stats(parts: Sequence[NodeStats]) -> NodeStats:
    return NodeStats(
        integer_weights=np.sum([part.integer_weights for part in parts], axis=0),
        weight_squares=np.sum([part.weight_squares for part in parts], axis=0),
        target_squares=np.sum([part.target_squares for part in parts], axis=0),
        low_target_squares=np.sum([part.low_target_squares for part in parts], axis=0),
        max_weights=np.max([part.max_weights for part in parts], axis=0),
        min_targets=np.min([part.min_targets for part in parts], axis=0),
        max_targets=np.max([part.max_targets for part in parts], axis=0),
    )


def merge_reports(reports: Sequence[NodeReport]) -> NodeReport:
    """The report of several shards together."""
    counts, stats, first_rows, first_targets, histograms = zip(*reports, strict=True)
    earliest = np.argmin(first_rows, axis=0), np.arange(len(counts[0]))
    total = histograms[0] + histograms[1] if len(reports) > 1 else histograms[0]
    for histogram in histograms[2:]:
        total += histogram
    return NodeReport(
        counts=np.sum(counts, axis=0),
        stats=_merge_stats(stats),
        first_rows=np.array(first_rows)[earliest],
        first_targets=np.array(first_targets)[earliest],
        histograms=total,
    )


def init_roots(seeds: list[int], shard: Shard) -> ShardEntries:
    """The shard's entries in the root of a tree for each seed."""
    context = CpuContext(shard.request, is_shard=True)
    entries = empty_entries(len(seeds) * context.n_rows)
    ranges = []
    stop = 0
    for seed in seeds:
        weights = draws_in(shard.windows, seed) if shard.windows else context.integer_weights
        start = stop
        stop += fill_entries(context.first_targets, weights, 0, context.n_rows, entries[start:])
        ranges.append((start, stop))
    return ShardEntries(entries[: stop + LOOK_AHEAD], np.array(ranges))


def _partition_by_value(shard: Shard, split: np.void, source: np.ndarray, out: np.ndarray) -> int:
    """Partition a node whose threshold lies within the bin `cut`; return how many rows go left.

    The kernel would need the shard's values end to end, which would double their memory.
    """
    feature = int(split["feature"])
    cut = int(split["cut"])
    missing_code = int(np.diff(shard.request.bins.edges.starts[feature : feature + 2])[0])
    n_left = 0
    first_right = len(source)
    for start in range(0, len(source), BLOCK_ROWS):
        entries = source[start : start + BLOCK_ROWS]
        rows = entries["row"].astype(np.intp)
        codes = shard.codes_of(feature, rows)
        goes_left = codes <= cut
        if split["missing_goes_left"]:
            goes_left |= codes == missing_code
        in_bin = np.flatnonzero(codes == cut)
        goes_left[in_bin] = shard.values_of(feature, rows[in_bin]) <= split["threshold"]
        lefts = entries.view(ENTRY_AS_BYTES).compress(goes_left)
        rights = entries.view(ENTRY_AS_BYTES).compress(~goes_left)
        out.view(ENTRY_AS_BYTES)[n_left : n_left + len(lefts)] = lefts
        out.view(ENTRY_AS_BYTES)[first_right - len(rights) : first_right] = rights[::-1]
        n_left += len(lefts)
        first_right -= len(rights)
    return n_left


def partition_nodes(
    numbers: np.ndarray,
    splits: np.ndarray,
    level_sides: np.ndarray,
    shard: Shard,
    rows: ShardEntries,
) -> ShardEntries:
    """Split the nodes of these numbers. `splits` and `level_sides` are from `stack_splits`."""
    starts, stops = rows.ranges[numbers].T
    pieces = np.zeros(len(numbers), PIECE)
    pieces["node"] = np.arange(len(numbers))
    pieces["start"] = pieces["spare_start"] = starts
    pieces["stop"] = stops
    bins = CpuContext(shard.request, is_shard=True).data.bins
    bins = bins._replace(by_column=as_kernel_array(shard.by_column))
    old_entries = as_kernel_array(rows.entries)
    entries = np.empty(len(old_entries), ROW_ENTRY)
    is_within_bin = splits["is_within_bin"]
    pieces = pieces[~is_within_bin]
    partition_pieces(
        bins, as_kernel_array(splits), as_kernel_array(level_sides), pieces, old_entries, entries
    )
    n_lefts = np.empty(len(numbers), np.int64)
    n_lefts[~is_within_bin] = pieces["n_left"]
    for place in np.flatnonzero(is_within_bin):
        owned = slice(starts[place], stops[place])
        n_lefts[place] = _partition_by_value(
            shard, splits[place], old_entries[owned], entries[owned]
        )

    # The entries of other nodes lie in the gaps, and stay as they were.
    gap_starts = np.append(0, np.sort(stops))
    gap_stops = np.append(np.sort(starts), len(entries))
    gaps = np.column_stack([gap_starts, gap_stops])[gap_starts < gap_stops]
    for start, stop in gaps.tolist():
        entries.view(ENTRY_AS_BYTES)[start:stop] = old_entries.view(ENTRY_AS_BYTES)[start:stop]

    middles = starts + n_lefts
    children = np.column_stack([starts, middles, middles, stops]).reshape(-1, 2)
    return ShardEntries(entries, np.concatenate([rows.ranges, children]))


def _measure(context: CpuContext, entries: np.ndarray, tasks: np.ndarray) -> NodeStats:
    """Nodes at the greatest depth are not searched, so they are measured as if empty."""
    n_nodes = len(tasks)
    n_outputs = context.data.targets.n_outputs
    stats = NodeStats(
        integer_weights=np.zeros(n_nodes, np.int64),
        weight_squares=np.zeros(n_nodes, np.int64),
        target_squares=np.zeros(n_nodes, np.int64),
        low_target_squares=np.zeros(n_nodes, np.int64),
        max_weights=np.zeros(n_nodes),
        min_targets=np.zeros((n_nodes, n_outputs)),
        max_targets=np.zeros((n_nodes, n_outputs)),
    )
    is_open = tasks["depth"] < context.params.max_depth
    measured = tasks.copy()
    measured["stop"] = np.where(is_open, tasks["stop"], tasks["start"])
    has_categorical_features = context.slots.max_level_slots > 0
    measure_nodes(context.data, entries, measured, has_categorical_features, stats)
    return stats


def report_nodes(
    node_set: NodeSet, wanted: np.ndarray, shard: Shard, rows: ShardEntries
) -> NodeReport:
    """Measure some nodes, and build the histograms of those at the places `wanted` among them."""
    context = CpuContext(shard.request, is_shard=True)
    entries = as_kernel_array(rows.entries)
    ranges = rows.ranges[node_set.numbers]
    tasks = node_set.tasks_in(context, ranges)
    histograms = np.zeros((len(wanted), context.sizes.n_words), np.int64)
    if len(wanted):
        Worker(context).build_histograms(entries, tasks[wanted], histograms.ravel())

    starts, stops = ranges.T
    has_rows = starts < stops
    least_rows = np.minimum(entries["row"][starts], entries["row"][stops - 1])
    least_rows = np.where(has_rows, least_rows, 0)
    return NodeReport(
        counts=stops - starts,
        stats=_measure(context, entries, tasks),
        first_rows=np.where(has_rows, shard.table_rows(least_rows), MAX_ROWS),
        first_targets=shard.request.targets.values[least_rows].reshape(len(tasks), -1),
        histograms=histograms,
    )


def add_weights(
    to_fixed: Callable[[Any, float], Any],
    scales: dict[int, float],
    shard: Shard,
    rows: ShardEntries,
) -> np.ndarray:
    """For each node number in `scales`, the sum of `to_fixed(weight, its scale)` over its rows."""
    weights = shard.request.targets.weights
    assert weights is not None
    totals = [
        to_fixed(weights[rows.of_node(number)["row"]], scale).sum()
        for number, scale in scales.items()
    ]
    return np.array(totals)


def write_leaves(
    numbers: np.ndarray, shard: Shard, rows: ShardEntries
) -> tuple[np.ndarray, Trees] | None:
    """The places in `numbers` of the nodes that have rows here, and a one-leaf tree for each."""
    context = CpuContext(shard.request, is_shard=True)
    starts, stops = rows.ranges[numbers].T
    places = np.flatnonzero(starts < stops)
    if not len(places):
        return None
    places = places[starts[places].argsort()]
    tasks = np.zeros(len(places), TASK)
    tasks["start"] = starts[places]
    tasks["stop"] = stops[places]
    tasks["depth"] = context.params.max_depth
    no_spare_entries = np.empty(0, ROW_ENTRY)
    return places, Worker(context).grow_subtrees(
        tasks, as_kernel_array(rows.entries), no_spare_entries
    )
