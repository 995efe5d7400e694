"""The steps of `grow_subtrees` as kernels of their own, for nodes that several threads share."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, keep_loops_rolled
from fasttree_kernels.cpu.grow import partition
from fasttree_kernels.cpu.grow.partition import TreeNode, copy_entries, partition_rows
from fasttree_kernels.cpu.histogram.build import build_histogram
from fasttree_kernels.cpu.node import quantiser
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.records import NO_FEATURE, Split, Task
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import FitData, Scratch
from fasttree_kernels.cpu.split import search
from fasttree_kernels.cpu.split.best_split import lacks_threshold, threshold_between_rows
from fasttree_kernels.cpu.split.scan import describe_node


@kernel
def open_node(data: FitData, entries: np.ndarray, task: Task) -> bool:
    """Whether a node may split. If so, its task is left with scales."""
    return quantiser.open_node(bundle(data), bundle(rows_of(entries, task)))


@kernel
def build_histograms(
    layout: Layout,
    data: FitData,
    scratch: Scratch,
    entries: np.ndarray,
    tasks: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Write one histogram for each TASK to the flat `histograms`. All planes must be listed."""
    keep_loops_rolled()
    layout = bundle(layout)
    data = bundle(data)
    scratch = bundle(scratch)
    for number in range(len(tasks)):
        rows = bundle(rows_of(entries, get(tasks, number)))
        histogram = after(histograms, number * len(scratch.batch.histogram))
        build_histogram(layout, data, scratch, rows, layout.n_planes, histogram, data.bins.n_slots)


@kernel
def search_node(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    rows: NodeRows,
    kept_histogram: np.ndarray,
    draws: tuple[int, int],
) -> None:
    """Write the best split among a range of a node's feature draws to `scratch.split`.

    All planes must be listed. `kept_histogram` is only read if the node's task `has_histogram`.
    """
    keep_loops_rolled()
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    first_draw, stop_draw = draws
    n_planes = criterion.layout.n_planes
    node = bundle(describe_node(data, scratch, bundle(rows), n_planes, kept_histogram))
    scratch.window.state.coded_feature = NO_FEATURE
    search.search_node(criterion, data, scratch, node, first_draw, stop_draw, False)
    split = scratch.split
    if split.score > -np.inf and lacks_threshold(split):
        split.threshold = threshold_between_rows(
            data.bins, split.feature, split.below_row, split.above_row
        )


@kernel
def partition_node(
    bins: DenseBins, scratch: Scratch, rows: NodeRows, spare_entries: np.ndarray
) -> int:
    """As `partition.partition_node`, straight after `search_node`."""
    return partition.partition_node(bundle(bins), bundle(scratch), bundle(rows), spare_entries)


@kernel
def partition_pieces(
    bins: DenseBins,
    splits: np.ndarray,
    all_level_sides: np.ndarray,
    pieces: np.ndarray,
    entries: np.ndarray,
    spare_entries: np.ndarray,
) -> None:
    """Partition each piece into its place in `spare_entries`, and set its `n_left`.

    Parameters
    ----------
    bins : DenseBins
    splits : ndarray of shape (n_nodes,), dtype SPLIT
    all_level_sides : ndarray of shape (n_nodes, n_words)
        Each split's `Scratch.level_sides`, or no words where that is None.
    pieces : ndarray of PIECE
    entries, spare_entries : ndarray of ROW_ENTRY
    """
    bins = bundle(bins)
    for number in range(len(pieces)):
        piece = get(pieces, number)
        split = get(splits, piece.node)
        level_sides = all_level_sides[piece.node]
        source = after(entries, piece.start)
        target = after(spare_entries, piece.spare_start)
        n_rows = piece.stop - piece.start
        piece.n_left = partition_rows(bins, split, level_sides, source, n_rows, (target, target))


@kernel
def place_pieces(pieces: np.ndarray, spare_entries: np.ndarray, entries: np.ndarray) -> None:
    """Bring partitioned pieces back, to their `left_start` and `right_start`."""
    for number in range(len(pieces)):
        piece = get(pieces, number)
        n_rows = piece.stop - piece.start
        first = piece.spare_start
        last = first + n_rows - 1
        n_right = n_rows - piece.n_left
        copy_entries(spare_entries, first, 1, piece.n_left, after(entries, piece.left_start))
        copy_entries(spare_entries, last, -1, n_right, after(entries, piece.right_start))


@kernel
def make_children(task: Task, split: Split, n_left: int, children: np.ndarray) -> None:
    """Write two TASK `children`. The caller sets the `node` of each."""
    partition.make_children(task, split, n_left, 0, get(children, 0), get(children, 1))


@kernel
def write_split(task: Task, split: Split, left: Task, node: TreeNode) -> bool:
    """As `partition.write_split`."""
    return partition.write_split(task, split, left, node)


@kernel
def write_level_set(
    bins: DenseBins,
    split: Split,
    level_sides: np.ndarray,
    unseen_go_right: bool,
    node: TreeNode,
    words: np.ndarray,
) -> int:
    """As `partition.write_level_set`."""
    return partition.write_level_set(bundle(bins), split, level_sides, unseen_go_right, node, words)
