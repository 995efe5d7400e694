"""Grow a presorted subtree, breadth first, so that a node seldom waits for the one before it."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import address_of, bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    bit_mask,
    count_bits,
    get,
    highest_bit,
    int64,
    lane,
    load,
    lowest_bit,
    put,
    splat,
)
from fasttree_kernels.cpu.grow.leaves import write_leaf, write_pure_leaf
from fasttree_kernels.cpu.grow.thresholds import defer_threshold
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.quantiser import is_closed, needed_radius, open_node
from fasttree_kernels.cpu.node.records import Task
from fasttree_kernels.cpu.node.rows import NodeRows, load_entry, store_entry
from fasttree_kernels.cpu.node.state import FitData, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.node.vectors import first_bits
from fasttree_kernels.cpu.presorted.orders import (
    code_in_place,
    row_in_place,
    sort_by_bins,
)
from fasttree_kernels.cpu.presorted.search import Cut, find_cut
from fasttree_kernels.cpu.presorted.sides import MAX_WEIGHT, stats_of
from fasttree_kernels.cpu.presorted.state import MAX_ROWS, Presorted, WaitingNode
from fasttree_kernels.cpu.split.best_split import check_gain
from fasttree_kernels.cpu.split.scan import describe_node
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MISSING_RIGHT

Side = tuple[int, int, float]  # A set of rows, their weight, and the total of their second stats.


@inlined
def _write_stats(data: FitData, presorted: Presorted, root: NodeRows, rows: int) -> float:
    """Put some rows' stats on the scales of the growing task; return their second stats' total."""
    total = 0.0
    while rows:
        row = lowest_bit(rows)
        rows &= rows - 1
        entry = get(root.entries, row)
        stat = presorted.sides.second_stat(data, root.task, entry)
        put(presorted.stats, 2 * row, entry.weight)
        put(presorted.stats, 2 * row + 1, stat)
        total += stat
    return total


@inlined
def _unlike_first(presorted: Presorted, rows: int) -> int:
    """Those of some rows whose target is not the first one's."""
    labels = presorted.labels
    return rows & ~bit_mask(load(labels, 0, MAX_ROWS) == get(labels, lowest_bit(rows)))


@inlined
def _keeps_scales(data: FitData, presorted: Presorted, root: NodeRows, rows: int) -> bool:
    """True where two rows show that `open_node` would change nothing, as they mostly do."""
    if data.targets.n_classes:
        return True
    first = get(root.entries, lowest_bit(rows)).target
    other = get(root.entries, lowest_bit(_unlike_first(presorted, rows))).target
    _, radius = data.quantiser.centre_and_radius(min(first, other), max(first, other))
    return radius > needed_radius(data, root.task)


@inlined
def _copy_entries(root: NodeRows, rows: int, entries: np.ndarray) -> None:
    position = 0
    while rows:
        store_entry(entries, position, load_entry(root.entries, lowest_bit(rows)))
        rows &= rows - 1
        position += 1


@inlined
def _take_node(waiting: WaitingNode, task: Task) -> None:
    task.stop = task.start + count_bits(waiting.rows)
    task.node = waiting.node
    task.depth = waiting.depth
    task.weight = waiting.weight
    task.centre = waiting.centre
    task.target_scale = waiting.target_scale
    task.key = waiting.key


@inlined
def _put_node(
    task: Task, side: Side, node: int, depth: int, key: int, waiting: WaitingNode
) -> None:
    waiting.rows = side[0]
    waiting.weight = side[1]
    waiting.total = side[2]
    waiting.node = node
    waiting.depth = depth
    waiting.centre = task.centre
    waiting.target_scale = task.target_scale
    waiting.key = key


@inlined
def _sum_places(presorted: Presorted, feature: int, places: int) -> Side:
    rows = 0
    sums = splat(0.0, 2)
    while places:
        row = row_in_place(presorted, feature, lowest_bit(places))
        places &= places - 1
        rows |= 1 << row
        sums = sums + stats_of(presorted, row)
    return rows, int64(lane(sums, 0)), lane(sums, 1)


@inlined
def _write_split(
    bins: DenseBins,
    scratch: Scratch,
    presorted: Presorted,
    root: NodeRows,
    cut: Cut,
    output: TreeOutput,
) -> None:
    number = root.task.node
    feature = cut.feature
    node = get(output.nodes, number)
    goes_right = formulas.unseen_missing_goes_right(count_bits(cut.left), count_bits(cut.right))
    node.feature = feature + select(goes_right, MISSING_RIGHT, 0)
    node.link = output.progress.n_nodes - number
    below = highest_bit(cut.left)
    above = lowest_bit(cut.right)
    low_bin = code_in_place(presorted, feature, below)
    high_bin = code_in_place(presorted, feature, above)
    if bins.needs_values(feature, low_bin, high_bin):
        below_row = int64(get(root.entries, row_in_place(presorted, feature, below)).row)
        above_row = int64(get(root.entries, row_in_place(presorted, feature, above)).row)
        defer_threshold(bins, scratch, number, feature, below_row, above_row, output)
    else:
        node.value = bins.threshold_between(feature, low_bin, high_bin)


@inlined
def _add_child(
    data: FitData,
    presorted: Presorted,
    root: NodeRows,
    side: Side,
    is_right: int,
    n_queued: int,
    output: TreeOutput,
) -> int:
    """Write a child as a pure leaf, and queue it too. Return the new length of the queue.

    The queue keeps the child only if it is not pure. A branch would often be mispredicted.
    """
    task = root.task
    rows = side[0]
    node = output.progress.n_nodes + is_right
    target = get(root.entries, lowest_bit(rows)).target
    write_pure_leaf(data.targets, node, target, count_bits(rows), np.float64(side[1]), output)
    key = formulas.child_key(task.key, is_right)
    _put_node(task, side, node, task.depth + 1, key, get(presorted.queue, n_queued))
    return n_queued + (_unlike_first(presorted, rows) != 0)


@inlined
def _add_children(
    data: FitData,
    presorted: Presorted,
    root: NodeRows,
    parent: WaitingNode,
    cut: Cut,
    n_queued: int,
    output: TreeOutput,
) -> int:
    right_is_smaller = int64(count_bits(cut.right) < count_bits(cut.left))
    smaller = _sum_places(
        presorted, cut.feature, select(right_is_smaller == 1, cut.right, cut.left)
    )
    larger = parent.rows ^ smaller[0], parent.weight - smaller[1], parent.total - smaller[2]
    n_queued = _add_child(data, presorted, root, smaller, right_is_smaller, n_queued, output)
    n_queued = _add_child(data, presorted, root, larger, 1 - right_is_smaller, n_queued, output)
    output.progress.n_nodes += 2
    return n_queued


@inlined
def _grow_nothing(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    subtrees: Subtrees,
    root: NodeRows,
    n_planes: int,
    output: TreeOutput,
) -> bool:
    return False


@only_with("subtrees.presorted", otherwise=_grow_nothing)
@inlined
def grow_presorted(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    subtrees: Subtrees,
    root: NodeRows,
    n_planes: int,
    output: TreeOutput,
) -> bool:
    """Grow all of an open node's subtree, if the node suits this method; return whether it does.

    The root's task stands for each node in turn. The root's entries stay in their order.
    """
    presorted = subtrees.presorted
    task = root.task
    if not presorted.min_rows <= root.n_rows <= presorted.max_rows or task.weight > MAX_WEIGHT:
        return False
    scratch.path_counts.presorted_subtrees += 1
    sort_by_bins(data.bins, presorted, root)
    presorted.sides.label_rows(data, presorted, root, scratch.planes, n_planes)
    all_rows = first_bits(root.n_rows)
    whole = all_rows, task.weight, _write_stats(data, presorted, root, all_rows)
    _put_node(task, whole, task.node, task.depth, task.key, get(presorted.queue, 0))
    n_queued = 1
    n_taken = 0
    while n_taken < n_queued:
        waiting = get(presorted.queue, n_taken)
        n_taken += 1
        _take_node(waiting, task)
        rows = waiting.rows
        # These entries are filled in only for the steps that read them.
        copied = bundle(NodeRows(address_of(task), subtrees.spare_entries, count_bits(rows)))
        if not is_closed(data.params, task):
            if not _keeps_scales(data, presorted, root, rows):
                _copy_entries(root, rows, copied.entries)
                open_node(data, copied)
                waiting.total = _write_stats(data, presorted, root, rows)
            node = bundle(describe_node(data, scratch, copied, n_planes, scratch.batch.histogram))
            node.search.parent_stat = presorted.sides.sum_node(presorted, node, rows, waiting.total)
            cut = find_cut(criterion, data, scratch, presorted, root, node, rows)
            node.split.score = node.split.raw_score = cut.score
            check_gain(criterion, data.params, node)
            if cut.score > -np.inf and not node.split.is_weak:
                _write_split(data.bins, scratch, presorted, root, cut, output)
                n_queued = _add_children(data, presorted, root, waiting, cut, n_queued, output)
                continue
        _copy_entries(root, rows, copied.entries)
        write_leaf(criterion, data.targets, scratch, copied, output)
    return True
