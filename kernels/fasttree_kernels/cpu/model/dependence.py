"""Partial dependence: send all rows and all points of a grid down a tree together, depth first.

The cases to predict are the product of three lists: the rows, and the two axes of the grid. Each
feature belongs to one list. A split partitions that list alone, so the cases that reach a node are
again a product, of a range in each list. A partition only reorders its own range, so the ranges of
the nodes that wait on the stack keep their members.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.cpu.model.lookups import record_at, side_of_level
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT, Trees

Array = np.ndarray

ROWS, OUTER_AXIS, INNER_AXIS = range(3)  # The lists.

# A frame of the stack has the start and the stop in `order` of each list, and then its node.
_NODE = 6
FRAME_SIZE = 7

NEXT_TREE, TOP = range(2)  # The entries of `progress`.

_STEPS_PER_CALL = 1 << 26


class Cases(NamedTuple):
    """The three lists. An item is a row, or a point on an axis.

    Attributes
    ----------
    lists : ndarray of shape (n_features,), dtype int64
        The list that each feature belongs to.
    column_starts : ndarray of shape (n_features,), dtype int64
        Where a feature's values begin in `row_cells` or `axis_cells`. It has one for each item.
    row_cells, axis_cells : ndarray of shape (n_cells,), dtype float64
    row_weights : ndarray of shape (n_rows,), dtype float64
        Empty if the tree's training weights take the place of rows.
    is_by_row : bool
        Whether each row has sums of its own. Then the weights do not count.
    """

    lists: Array
    column_starts: Array
    row_cells: Array
    axis_cells: Array
    row_weights: Array
    is_by_row: bool


class DependenceScratch(NamedTuple):
    """One thread's working arrays.

    Attributes
    ----------
    progress : ndarray of shape (2,), dtype int64
        The first tree that has not been begun, and the stack's top frame, which is 0 between trees.
    root_ranges : ndarray of shape (6,), dtype int64
        Where each list starts and stops in `order`.
    root_weight : float
        What a tree counts for.
    order : ndarray of shape (n_rows + n_outer + n_inner,), dtype int32
        The numbers of each list's items.
    frames : ndarray of shape (n_leaves + 1, FRAME_SIZE), dtype int64
        The stack, from frame 1. Frame 0 has the ranges that `pending` is owed to.
    frame_weights : ndarray of shape (n_leaves + 1,), dtype float64
        What the leaves below each frame's node count for.
    pending : ndarray of shape (n_sums,), dtype float64
        The sum of the last leaves, which all have the same ranges. Zeros between calls.
    node_weights : ndarray of shape (n_nodes,), dtype float64
        The training weight of each node of the present tree, if there are no rows.
    """

    progress: Array
    root_ranges: Array
    root_weight: float
    order: Array
    frames: Array
    frame_weights: Array
    pending: Array
    node_weights: Array


@inlined
def _weigh_nodes(trees: Trees, tree: int, node_weights: Array) -> None:
    root = get(trees.node_starts, tree)
    stop = get(trees.node_starts, tree + 1)
    leaf = (stop + tree + 1) // 2
    for position in range(stop - root - 1, -1, -1):
        link = record_at(trees.nodes, root + position).link
        if link > 0:
            weight = get(node_weights, position + link) + get(node_weights, position + link + 1)
        else:
            leaf -= 1
            weight = get(trees.leaf_weights, leaf)
        put(node_weights, position, weight)


@inlined
def _add_leaf(trees: Trees, tree: int, leaf: Any, weight: float, pending: Array) -> None:
    if len(pending) == 1:
        put(pending, 0, get(pending, 0) + weight * leaf.value)
    elif leaf.link == 0:  # Its value is its only class.
        column = np.int64(leaf.value)
        put(pending, column, get(pending, column) + weight)
    else:
        first_entry = get(trees.mixed_starts, tree) + np.int64(leaf.value)
        for entry in range(first_entry, first_entry - leaf.link):
            column = np.int64(get(trees.mixed_classes, entry))
            put(pending, column, get(pending, column) + weight * get(trees.mixed_shares, entry))


@inlined
def _flush(scratch: DependenceScratch, is_by_row: bool, sums: Array) -> int:
    """Add `pending` to the sums of the cases in frame 0, and return about how many those are."""
    n_sums, n_rows, n_outer, n_inner = sums.shape
    order = scratch.order
    first_row = get(scratch.frames, 2 * ROWS)
    stop_row = select(is_by_row, get(scratch.frames, 2 * ROWS + 1), first_row + 1)
    first_outer = get(scratch.frames, 2 * OUTER_AXIS)
    stop_outer = get(scratch.frames, 2 * OUTER_AXIS + 1)
    first_inner = get(scratch.frames, 2 * INNER_AXIS)
    stop_inner = get(scratch.frames, 2 * INNER_AXIS + 1)
    lowest = n_inner
    highest = 0
    for place in range(first_inner, stop_inner):
        lowest = min(lowest, np.int64(get(order, place)))
        highest = max(highest, np.int64(get(order, place)))
    is_interval = highest + 1 - lowest == stop_inner - first_inner  # Then the loop uses vectors.
    for column in range(n_sums):
        value = get(scratch.pending, column)
        if value == 0:
            continue
        put(scratch.pending, column, 0.0)
        for row_place in range(first_row, stop_row):
            row = np.int64(get(order, row_place)) if is_by_row else 0
            for outer_place in range(first_outer, stop_outer):
                line = ((column * n_rows + row) * n_outer + get(order, outer_place)) * n_inner
                if is_interval:
                    for cell in range(line + lowest, line + highest + 1):
                        put(sums, cell, get(sums, cell) + value)
                else:
                    for place in range(first_inner, stop_inner):
                        cell = line + get(order, place)
                        put(sums, cell, get(sums, cell) + value)
    return (stop_row - first_row) * (stop_outer - first_outer) * (stop_inner - first_inner)


@inlined
def _partition(
    trees: Trees, tree: int, node: Any, column: Array, order: Array, start: int, stop: int
) -> int:
    """Move the items that go left to the front of their range, and return where they end."""
    set_start = get(trees.set_starts, tree)
    threshold = node.value
    is_categorical = node.feature & CATEGORICAL != 0
    missing_goes_left = node.feature < MISSING_RIGHT
    middle = start
    for place in range(start, stop):
        item = get(order, place)
        x = get(column, np.int64(item))
        if x != x:
            goes_left = missing_goes_left
        elif is_categorical:
            goes_left = side_of_level(trees.level_sets, set_start, node, np.int64(x)) == 0
        else:
            goes_left = x <= threshold
        put(order, place, get(order, middle))
        put(order, middle, item)
        middle += goes_left
    return middle


@inlined
def _total_weight(row_weights: Array, order: Array, start: int, stop: int) -> float:
    total = 0.0
    for place in range(start, stop):
        total += get(row_weights, np.int64(get(order, place)))
    return total


@kernel
def add_dependence(
    trees: Trees, stop_tree: int, cases: Cases, scratch: DependenceScratch, sums: Array
) -> bool:
    """Add the trees before `stop_tree` to `sums` (n_sums, n_rows or 1, n_outer, n_inner).

    `leaf_weights` are float64, and are read only if there are no rows. It goes on from
    `scratch.progress`, and returns whether it must be called again.
    """
    frames = scratch.frames
    has_rows = len(cases.row_weights) > 0
    tree = get(scratch.progress, NEXT_TREE) - 1
    top = get(scratch.progress, TOP)
    first_compared = select(cases.is_by_row, 0, 2 * OUTER_AXIS)
    has_pending = False
    n_steps = 0
    while True:
        if top == 0 and tree + 1 < stop_tree:
            tree += 1
            top = 1
            for field in range(_NODE):
                put(frames, FRAME_SIZE + field, get(scratch.root_ranges, field))
            put(frames, FRAME_SIZE + _NODE, 0)
            put(scratch.frame_weights, top, scratch.root_weight)
            if not has_rows:
                _weigh_nodes(trees, tree, scratch.node_weights)
        frame = top * FRAME_SIZE
        is_done = (top == 0) | (n_steps > _STEPS_PER_CALL)
        if has_pending:
            is_due = is_done
            for field in range(first_compared, _NODE):
                is_due |= get(frames, field) != get(frames, frame + field)
            if is_due:
                n_steps += _flush(scratch, cases.is_by_row, sums)
                has_pending = False
        if is_done:
            put(scratch.progress, NEXT_TREE, tree + 1)
            put(scratch.progress, TOP, top)
            return top > 0

        position = get(frames, frame + _NODE)
        node = record_at(trees.nodes, get(trees.node_starts, tree) + position)
        n_steps += 1
        weight = get(scratch.frame_weights, top)
        if node.link <= 0:
            _add_leaf(trees, tree, node, weight, scratch.pending)
            for field in range(_NODE):
                put(frames, field, get(frames, frame + field))
            has_pending = True
            top -= 1
            continue

        left = position + node.link
        feature = node.feature & FEATURE_MASK
        split_list = get(cases.lists, feature)
        start = get(frames, frame + 2 * split_list)
        stop = get(frames, frame + 2 * split_list + 1)
        middle = start
        left_weight = weight
        right_weight = weight
        if split_list == ROWS and not has_rows:
            total = get(scratch.node_weights, position)
            left_weight *= select(total > 0, get(scratch.node_weights, left) / total, 0.5)
            right_weight *= select(total > 0, get(scratch.node_weights, left + 1) / total, 0.5)
        else:
            cells = cases.row_cells if split_list == ROWS else cases.axis_cells
            column = after(cells, get(cases.column_starts, feature))
            middle = _partition(trees, tree, node, column, scratch.order, start, stop)
            n_steps += stop - start
            if (middle == start) | (middle == stop):
                put(frames, frame + _NODE, left + (middle == start))
                continue
            if split_list == ROWS and not cases.is_by_row:
                left_weight = _total_weight(cases.row_weights, scratch.order, start, middle)
                right_weight = _total_weight(cases.row_weights, scratch.order, middle, stop)

        # The right child takes this frame, and the left child the next.
        for field in range(_NODE):
            put(frames, frame + FRAME_SIZE + field, get(frames, frame + field))
        put(frames, frame + 2 * split_list, middle)
        put(frames, frame + _NODE, left + 1)
        put(scratch.frame_weights, top, right_weight)
        top += 1
        put(frames, frame + FRAME_SIZE + 2 * split_list + 1, middle)
        put(frames, frame + FRAME_SIZE + _NODE, left)
        put(scratch.frame_weights, top, left_weight)
