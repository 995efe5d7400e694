"""How a tree's loss changes when a row takes one feature's value from another row, its donor.

Such a row keeps to its usual path until a split on that feature sends the donor the other way.
That is a fork, and only from there is the tree traversed again, by a cursor. Cursors step together,
so that their loads overlap. A row's donors, one per repeat, are consecutive rows, so one vector
comparison at a split serves them all.

`level_sets` is the tree's, after one spare word. It is None if there are neither categorical splits
nor NaN, and then no code for those is compiled.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import (
    bit_mask,
    get,
    keep_loops_rolled,
    load,
    lowest_bit,
    put,
)
from fasttree_kernels.cpu.model.lookups import bit_at, record_at, side_in_list
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, LISTED, MISSING_RIGHT

Array = np.ndarray
Four = tuple[int, int, int, int]  # The nodes of four cursors. A tuple stays in registers.

DONORS = 8  # Per call: the lanes of one vector.
_STEPS_PER_CALL = 1 << 24
_MIN_CURSORS = 256  # With fewer, another tile of rows is started.
_GROUP = 8  # Cursors whose nodes are kept in registers for a round of steps.
_STEPS_PER_ROUND = 5

# A row at a node, with a donor's value in the column that begins at `column_start` in `cells`.
# In a fork, `donor` holds a bit for each donor that leaves the path there.
_CURSOR = np.dtype([(name, "i4") for name in ("node", "row", "donor", "column_start")])


class Loss(IntEnum):
    MISMATCH = 0  # 1 if any output's class is wrong.
    SQUARED = 1  # The sum of the outputs' squared errors.
    ABSOLUTE = 2  # The sum of their absolute errors.


class LossInputs(NamedTuple):
    """What a row's loss is computed from.

    Attributes
    ----------
    loss : int
        The value of a `Loss`. Numba takes far longer to pass the member itself.
    predictions : ndarray of shape (n_nodes, n_outputs), dtype float64
        From `prepare_tree`.
    truth : ndarray of shape (n_rows, n_outputs), dtype float64
    factors : ndarray of shape (n_outputs,), dtype float64
        They multiply the errors.
    weights : ndarray of shape (n_rows,), dtype float64
    """

    loss: int
    predictions: Array
    truth: Array
    factors: Array
    weights: Array


class PermutationScratch(NamedTuple):
    """Room for a tile of rows at a time. `make_scratch` sizes it.

    Attributes
    ----------
    cursors, forks : ndarray of _CURSOR
    paths : ndarray of shape (n_tile_rows,), dtype _CURSOR
        The rows on their usual paths.
    base_losses : ndarray of shape (n_rows,), dtype float64
        The rows' losses with nothing shuffled.
    staying : ndarray of shape (n_tile_rows, n_columns), dtype int64
        A bit for each donor that has not left the row's path.
    leaves : ndarray of shape (n_columns * DONORS + 1, n_rows), dtype int32
        Gets the leaf of each column, donor and row that leaves its path, and last the rows' usual
        leaves. It is empty if they are not wanted.
    """

    cursors: Array
    paths: Array
    forks: Array
    base_losses: Array
    staying: Array
    leaves: Array


class _ShuffledTraversal(NamedTuple):
    """What a step reads."""

    nodes: Array
    level_sets: Array | None
    cells: Array
    cursors: Array


def make_scratch(
    n_rows: int, n_tile_rows: int, n_columns: int, keeps_leaves: bool
) -> PermutationScratch:
    max_cursors = _MIN_CURSORS + _GROUP + DONORS * n_tile_rows * n_columns
    # A group's spare cursors step too, so they must begin at a valid node and row.
    cursors, forks = np.zeros((2, max_cursors), _CURSOR)
    return PermutationScratch(
        cursors=cursors,
        paths=np.empty(n_tile_rows, _CURSOR),
        forks=forks,
        base_losses=np.empty(n_rows),
        staying=np.empty((n_tile_rows, n_columns), np.int64),
        leaves=np.zeros((keeps_leaves * (n_columns * DONORS + 1), n_rows), np.int32),
    )


@kernel
def prepare_tree(
    nodes: Array,
    mixed_classes: Array,
    mixed_shares: Array,
    class_outputs: Array,
    column_starts: Array,
    prepared: Array,
    predictions: Array,
) -> None:
    """Copy one tree into the form that `add_loss_changes` reads.

    Parameters
    ----------
    nodes, mixed_classes, mixed_shares : ndarray
        As in `Trees`.
    class_outputs : ndarray of shape (n_classes,), dtype int64
        The output to which each class belongs.
    column_starts : ndarray of shape (n_features,), dtype int64
        Where each feature's column begins in the `cells` of `add_loss_changes`.
    prepared : ndarray of shape (n_nodes,), dtype NODE
        Gets the nodes, with the column's start as `feature` and the left child's position as
        `link`. A leaf is its own left child, so that a finished cursor can go on stepping.
    predictions : ndarray of shape (n_nodes, n_outputs), dtype float64
        Gets each leaf's values, or its likeliest classes.
    """
    keep_loops_rolled()
    n_outputs = predictions.shape[1]
    has_two_classes = len(class_outputs) == 2
    for position in range(len(nodes)):
        node = record_at(nodes, position)
        copy = record_at(prepared, position)
        is_split = node.link > 0
        feature = select(is_split, node.feature, 0)
        copy.value = select(is_split, node.value, np.inf)
        copy.link = position + select(is_split, node.link, 0)
        copy.feature = (feature & ~FEATURE_MASK) | get(column_starts, feature & FEATURE_MASK)

        first_output = position * n_outputs
        put(predictions, first_output, select(has_two_classes, node.value > 0.5, node.value))
        output = -1
        best_share = 0.0
        for number in range(-node.link):
            entry = np.int64(node.value) + number
            column = get(mixed_classes, entry)
            share = get(mixed_shares, entry)
            if len(class_outputs) == 0:  # In regression, the entries are outputs and their values.
                put(predictions, first_output + column, share)
            elif get(class_outputs, column) != output or share > best_share:
                output = get(class_outputs, column)
                best_share = share
                put(predictions, first_output + output, column)


@inlined
def _goes_right(node: Any, level_sets: Array | None, x: float) -> int:
    if level_sets is None:
        return np.int64(x > node.value)
    if (node.feature & LISTED != 0) & (x == x):
        return side_in_list(level_sets, np.int64(node.value) + 1, np.int64(x))
    is_categorical = node.feature & CATEGORICAL != 0
    # Anything but a level reads the spare word, so there is no branch.
    bit_number = np.int64(select(is_categorical & (x == x), 64.0 * node.value + 64.0 + x, 0.0))
    side = select(is_categorical, bit_at(level_sets, bit_number), np.int64(x > node.value))
    return side | np.int64((x != x) & (node.feature >= MISSING_RIGHT))


@inlined
def _row_loss(inputs: LossInputs, leaf: int, row: int) -> float:
    n_outputs = len(inputs.factors)
    total = 0.0
    for output in range(n_outputs):
        predicted = get(inputs.predictions, leaf * n_outputs + output)
        factor = get(inputs.factors, output)
        error = abs(predicted * factor - get(inputs.truth, row * n_outputs + output) * factor)
        total += select(inputs.loss == Loss.SQUARED.value, error * error, error)
    return select(inputs.loss == Loss.MISMATCH.value, np.float64(total > 0), total)


@inlined
def _donor_sides(
    node: Any, level_sets: Array | None, cells: Array, first_cell: int, n_donors: int
) -> int:
    """A bit for each of the cells from `first_cell` on, set if it goes right."""
    values = load(cells, first_cell, DONORS)
    if level_sets is None:
        return bit_mask(values > node.value)
    if node.feature & CATEGORICAL:
        sides = 0
        for donor in range(n_donors):
            sides |= _goes_right(node, level_sets, get(cells, first_cell + donor)) << donor
        return sides
    right = bit_mask(values > node.value)
    left = bit_mask(values <= node.value)
    return select(node.feature >= MISSING_RIGHT, ~left, right)


@inlined
def _step(traversal: _ShuffledTraversal, number: int, position: int) -> int:
    """The child of the node at `position` to which cursor `number` goes."""
    node = record_at(traversal.nodes, position)
    cursor = record_at(traversal.cursors, number)
    column_start = node.feature & FEATURE_MASK
    row = select(column_start == cursor.column_start, cursor.donor, cursor.row)
    x = get(traversal.cells, np.uint32(np.uint32(row) + np.uint32(column_start)))
    return np.int64(np.uint32(node.link)) + _goes_right(node, traversal.level_sets, x)


@inlined
def _step_four(traversal: _ShuffledTraversal, number: int, nodes: Four) -> Four:
    return (
        _step(traversal, number, nodes[0]),
        _step(traversal, number + 1, nodes[1]),
        _step(traversal, number + 2, nodes[2]),
        _step(traversal, number + 3, nodes[3]),
    )


@inlined
def _get_four(cursors: Array, i: int) -> Four:
    return (
        np.int64(record_at(cursors, i).node),
        np.int64(record_at(cursors, i + 1).node),
        np.int64(record_at(cursors, i + 2).node),
        np.int64(record_at(cursors, i + 3).node),
    )


@inlined
def _put_four(cursors: Array, i: int, nodes: Four) -> None:
    record_at(cursors, i).node = nodes[0]
    record_at(cursors, i + 1).node = nodes[1]
    record_at(cursors, i + 2).node = nodes[2]
    record_at(cursors, i + 3).node = nodes[3]


@inlined
def _advance(traversal: _ShuffledTraversal, finished: Array, n_cursors: int) -> int:
    """Take a round of steps, and move the cursors at leaves to `finished`. Returns their number."""
    cursors = traversal.cursors
    for number in range(0, n_cursors, _GROUP):
        a = _get_four(cursors, number)
        b = _get_four(cursors, number + 4)
        for _ in range(_STEPS_PER_ROUND):
            a = _step_four(traversal, number, a)
            b = _step_four(traversal, number + 4, b)
        _put_four(cursors, number, a)
        _put_four(cursors, number + 4, b)
    n_finished = 0
    for number in range(n_cursors):
        cursor = record_at(cursors, number)
        is_at_leaf = record_at(traversal.nodes, cursor.node).link == cursor.node
        # To save a branch it goes into both lists. In one of them the next cursor overwrites it.
        put(finished, n_finished, cursor)
        put(cursors, number - n_finished, cursor)
        n_finished += is_at_leaf
    return n_finished


@inlined
def _column_number(cells: Array, column_start: int) -> int:
    return np.int64((column_start + 0.5) * (1.0 / cells.shape[1]))  # Integer division is slower.


@inlined
def _find_forks(
    traversal: _ShuffledTraversal,
    scratch: PermutationScratch,
    start: int,
    stop: int,
    first_shift: int,
    n_donors: int,
) -> tuple[int, int]:
    """Send a range of rows down their usual paths, and note where each donor first leaves one.

    Leaves the position of each row's leaf in `scratch.base_losses`. Returns the number of forks,
    and of the steps taken.
    """
    cells = traversal.cells
    level_sets = traversal.level_sets
    paths = scratch.paths
    staying = scratch.staying
    n_columns = len(cells)
    n_moving = stop - start
    n_forks = 0
    n_steps = 0
    for number in range(n_moving):
        record_at(paths, number).node = 0
        record_at(paths, number).row = start + number
    for number in range(n_moving * n_columns):
        put(staying, number, (1 << n_donors) - 1)
    while n_moving:
        n_kept = 0
        for number in range(n_moving):
            position = record_at(paths, number).node
            row = record_at(paths, number).row
            node = record_at(traversal.nodes, position)
            column_start = node.feature & FEATURE_MASK
            cell = column_start + row
            side = _goes_right(node, level_sets, get(cells, cell))
            donor_sides = _donor_sides(node, level_sets, cells, cell + first_shift, n_donors)
            # -side repeats the row's side in every bit. At a leaf all go left, so none differs.
            on_other_side = donor_sides ^ -side
            entry = (row - start) * n_columns + _column_number(cells, column_start)
            leaving = get(staying, entry) & on_other_side
            put(staying, entry, get(staying, entry) ^ leaving)

            # The fork and the path are always written, and then counted only if they are needed.
            fork = record_at(scratch.forks, n_forks)
            path = record_at(paths, n_kept)
            fork.node = node.link + 1 - side
            fork.row = row
            fork.donor = leaving
            fork.column_start = column_start
            path.node = node.link + side
            path.row = row
            put(scratch.base_losses, row, position)
            n_forks += leaving != 0
            n_kept += node.link != position
        n_steps = n_steps + n_moving
        n_moving = n_kept
    return n_forks, n_steps


@inlined
def _start_cursors(
    forks: Array, n_forks: int, first_shift: int, cursors: Array, n_cursors: int
) -> int:
    """Add a cursor for each donor of each fork. Returns the new number of cursors."""
    while n_forks:  # Taking one donor of each fork per pass needs no branch.
        n_kept = 0
        for number in range(n_forks):
            fork = record_at(forks, number)
            donors = np.int64(fork.donor)
            put(cursors, n_cursors + number, fork)
            record_at(cursors, n_cursors + number).donor = (
                fork.row + first_shift + lowest_bit(donors)
            )
            later_donors = donors & (donors - 1)
            put(forks, n_kept, fork)
            record_at(forks, n_kept).donor = later_donors
            n_kept += later_donors != 0
        n_cursors = n_cursors + n_forks
        n_forks = n_kept
    return n_cursors


@kernel
def add_loss_changes(
    nodes: Array,
    level_sets: Array | None,
    cells: Array,
    first_shift: int,
    n_donors: int,
    inputs: LossInputs,
    scratch: PermutationScratch,
    changes: Array,
    start: int,
) -> int:
    """Add up the weighted rises in loss of the rows from `start` on.

    Parameters
    ----------
    nodes : ndarray of shape (n_nodes,), dtype NODE
        From `prepare_tree`.
    cells : ndarray of shape (n_columns, column_length), dtype float64
        In each column: the rows, then their donors, then DONORS more.
    first_shift, n_donors : int
        A row's donors are the `n_donors` rows from `first_shift` rows further on; at most DONORS.
    changes : ndarray of shape (n_columns, DONORS), dtype float64
        Gets the rises.

    Returns
    -------
    int
        The row to go on from, or 0 at the end. A call is short enough for Ctrl-C to be seen.
    """
    keep_loops_rolled()
    n_rows = len(inputs.weights)
    base_losses = scratch.base_losses
    leaves = scratch.leaves
    finished = scratch.forks  # The forks are used up before any cursor finishes.
    n_cursors = 0
    n_steps = 0
    traversal = _ShuffledTraversal(nodes, level_sets, cells, scratch.cursors)
    while n_cursors or (start < n_rows and n_steps < _STEPS_PER_CALL):
        if n_cursors < _MIN_CURSORS and start < n_rows and n_steps < _STEPS_PER_CALL:
            stop = min(start + len(scratch.paths), n_rows)
            n_forks, n_taken = _find_forks(traversal, scratch, start, stop, first_shift, n_donors)
            for row in range(start, stop):
                leaf = np.int64(get(base_losses, row))
                put(base_losses, row, _row_loss(inputs, leaf, row))
                if len(leaves):
                    put(leaves, (len(leaves) - 1) * leaves.shape[1] + row, leaf)
            n_cursors = _start_cursors(
                scratch.forks, n_forks, first_shift, scratch.cursors, n_cursors
            )
            start = stop
            n_steps = n_steps + n_taken
        n_finished = _advance(traversal, finished, n_cursors)
        n_steps += _STEPS_PER_ROUND * n_cursors + n_finished * len(inputs.factors)
        n_cursors -= n_finished
        for number in range(n_finished):
            cursor = record_at(finished, number)
            row = np.int64(cursor.row)
            repeat = cursor.donor - row - first_shift
            entry = _column_number(cells, cursor.column_start) * DONORS + repeat
            rise = _row_loss(inputs, np.int64(cursor.node), row) - get(base_losses, row)
            put(changes, entry, get(changes, entry) + get(inputs.weights, row) * rise)
            if len(leaves):
                put(leaves, entry * leaves.shape[1] + row, cursor.node)
    return select(start < n_rows, start, 0)
