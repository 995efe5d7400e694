"""How a tree's loss changes when a row takes one feature's value from another row, its donor.

Such a row keeps to its own path until a split on that feature sends the donor the other way. Only
from there is it walked again, as a lane; lanes step together, so that their loads overlap.
A row's donors, one per repeat, are consecutive rows, so one comparison at a split serves them all.

`sets` is the tree's `level_sets` after one spare word, or None if there are neither level splits
nor NaN. Then no code for those is compiled.
"""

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
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray

MISMATCH, SQUARED, ABSOLUTE = range(3)
STEPS_PER_CALL = 1 << 24
DONORS = 8
BATCH = 256
GROUP = 8  # Lanes whose nodes are kept in registers, for STEPS_PER_ROUND steps.
STEPS_PER_ROUND = 5

# A row at a node, with a donor's value in one column. `column` is where that begins in `cells`.
LANE = np.dtype([(name, "i4") for name in ("at", "row", "donor", "column")])


class Scored(NamedTuple):
    """What a row's loss is made of.

    loss         MISMATCH in any output, or the sum of the outputs' SQUARED or ABSOLUTE errors
    predictions  (n_nodes, n_outputs) float64, from `relabel`
    truth        (n_rows, n_outputs) float64
    factors      (n_outputs,) float64, which multiply the errors
    weights      (n_rows,) float64
    """

    loss: int
    predictions: Array
    truth: Array
    factors: Array
    weights: Array


class Scratch(NamedTuple):
    """Room for a tile of rows at a time.

    lanes    (BATCH + GROUP + DONORS * staying.size,) LANE, zeros at first; and `forks` as many
    paths    (n_tile_rows,) LANE
    losses   (n_rows,) float64: the rows' own
    staying  (n_tile_rows, n_columns) int64: a bit for each donor that has not left the row's path
    """

    lanes: Array
    paths: Array
    forks: Array
    losses: Array
    staying: Array


@inlined
def _item(array: Array, at: int) -> Any:
    return array[np.uint64(at)]


@kernel
def relabel(
    nodes: Array,
    mixed: tuple[Array, Array],
    outputs: Array,
    columns: Array,
    walked: Array,
    predictions: Array,
) -> None:
    """Copy one tree to `walked`, with `columns[feature]` for each feature, and as `link` the
    left child's position. A leaf is its own left child, so that a finished lane can go on stepping.

    `predictions` (n_nodes, n_outputs) gets each leaf's values, or its likeliest classes.
    `outputs` (n_classes,) int64 is each class's output. `mixed` is the tree's (classes, shares).
    """
    keep_loops_rolled()
    n_outputs = predictions.shape[1]
    has_two_classes = len(outputs) == 2
    for at in range(len(nodes)):
        node = _item(nodes, at)
        copy = _item(walked, at)
        splits = node.link > 0
        feature = select(splits, node.feature, 0)
        copy.value = select(splits, node.value, np.inf)
        copy.link = at + select(splits, node.link, 0)
        copy.feature = (feature & ~FEATURE_MASK) | get(columns, feature & FEATURE_MASK)
        put(predictions, at * n_outputs, select(has_two_classes, node.value > 0.5, node.value))
        output = -1
        best = 0.0
        for number in range(-node.link):
            entry = np.int64(node.value) + number
            column = get(mixed[0], entry)
            share = get(mixed[1], entry)
            if len(outputs) == 0:
                put(predictions, at * n_outputs + column, share)
            elif get(outputs, column) != output or share > best:
                output = get(outputs, column)
                best = share
                put(predictions, at * n_outputs + output, column)


@inlined
def _goes_right(node: Any, sets: Any, x: float) -> int:
    if sets is None:
        return np.int64(x > node.value)
    by_level = node.feature & CATEGORICAL != 0
    number = np.int64(select(by_level & (x == x), 64.0 * node.value + 64.0 + x, 0.0))
    bit = (get(sets, number >> 6) >> (number & 63)) & 1
    side = select(by_level, bit, np.int64(x > node.value))
    return side | np.int64((x != x) & (node.feature >= MISSING_RIGHT))


@inlined
def _loss(scored: Scored, leaf: int, row: int) -> float:
    n_outputs = len(scored.factors)
    total = 0.0
    for output in range(n_outputs):
        predicted = get(scored.predictions, leaf * n_outputs + output)
        factor = get(scored.factors, output)
        error = abs(predicted * factor - get(scored.truth, row * n_outputs + output) * factor)
        total += select(scored.loss == SQUARED, error * error, error)
    return select(scored.loss == MISMATCH, np.float64(total > 0), total)


@inlined
def _donor_sides(node: Any, sets: Any, cells: Array, first: int, n_donors: int) -> int:
    """A bit for each of the cells from `first` on, set if it goes right."""
    values = load(cells, first, DONORS)
    if sets is None:
        return bit_mask(values > node.value)
    if node.feature & CATEGORICAL:
        sides = 0
        for donor in range(n_donors):
            sides |= _goes_right(node, sets, get(cells, first + donor)) << donor
        return sides
    right = bit_mask(values > node.value)
    left = bit_mask(values <= node.value)
    return select(node.feature >= MISSING_RIGHT, ~left, right)


@inlined
def _step(walker: Any, number: int, at: int) -> int:
    nodes, sets, cells, lanes = walker
    node = _item(nodes, at)
    lane = _item(lanes, number)
    column = node.feature & FEATURE_MASK
    row = select(column == lane.column, lane.donor, lane.row)
    x = get(cells, np.uint32(np.uint32(row) + np.uint32(column)))
    return np.int64(np.uint32(node.link)) + _goes_right(node, sets, x)


@inlined
def _step_four(walker: Any, number: int, at: Any) -> Any:
    return (
        _step(walker, number, at[0]),
        _step(walker, number + 1, at[1]),
        _step(walker, number + 2, at[2]),
        _step(walker, number + 3, at[3]),
    )


@inlined
def _get_four(lanes: Array, i: int) -> Any:
    a = _item(lanes, i)
    b = _item(lanes, i + 1)
    c = _item(lanes, i + 2)
    d = _item(lanes, i + 3)
    return np.int64(a.at), np.int64(b.at), np.int64(c.at), np.int64(d.at)


@inlined
def _put_four(lanes: Array, i: int, at: Any) -> None:
    a = _item(lanes, i)
    b = _item(lanes, i + 1)
    c = _item(lanes, i + 2)
    d = _item(lanes, i + 3)
    a.at, b.at, c.at, d.at = at


@inlined
def _advance(walker: Any, done: Array, n_lanes: int) -> int:
    """Take a few steps, and move the lanes that reach a leaf to `done`. Returns how many do."""
    nodes, _, _, lanes = walker
    for number in range(0, n_lanes, GROUP):
        a = _get_four(lanes, number)
        b = _get_four(lanes, number + 4)
        for _ in range(STEPS_PER_ROUND):
            a = _step_four(walker, number, a)
            b = _step_four(walker, number + 4, b)
        _put_four(lanes, number, a)
        _put_four(lanes, number + 4, b)
    n_done = 0
    for number in range(n_lanes):
        lane = _item(lanes, number)
        is_done = _item(nodes, lane.at).link == lane.at
        put(done, n_done, lane)
        put(lanes, number - n_done, lane)
        n_done += is_done
    return n_done


@inlined
def _column_number(cells: Array, column: int) -> int:
    return np.int64((column + 0.5) * (1.0 / cells.shape[1]))  # Whole division is slower.


@inlined
def _start_lanes(
    walker: Any, rows: Any, shifts: Any, scored: Scored, scratch: Scratch, n_lanes: int
) -> tuple[int, int]:
    """Send a range of rows down their own paths, and add a lane wherever a donor first leaves one.

    Returns the number of lanes, and of the steps taken.
    """
    nodes, sets, cells, lanes = walker
    start, stop = rows
    first, last = shifts
    _, paths, forks, losses, staying = scratch
    n_columns = len(cells)
    n_moving = stop - start
    n_forks = 0
    n_steps = 0
    for number in range(n_moving):
        _item(paths, number).at = 0
        _item(paths, number).row = start + number
    for number in range(n_moving * n_columns):
        put(staying, number, (1 << (last - first)) - 1)
    while n_moving:
        kept = 0
        for number in range(n_moving):
            at = _item(paths, number).at
            row = _item(paths, number).row
            node = _item(nodes, at)
            column = node.feature & FEATURE_MASK
            side = _goes_right(node, sets, get(cells, column + row))
            sides = _donor_sides(node, sets, cells, column + row + first, last - first)
            entry = (row - start) * n_columns + _column_number(cells, column)
            leaving = get(staying, entry) & (sides ^ -side)  # At a leaf, all go left.
            put(staying, entry, get(staying, entry) ^ leaving)
            fork = _item(forks, n_forks)
            path = _item(paths, kept)
            fork.at = node.link + 1 - side
            fork.row = row
            fork.donor = leaving
            fork.column = column
            path.at = node.link + side
            path.row = row
            put(losses, row, at)
            n_forks += leaving != 0
            kept += node.link != at
        n_steps = n_steps + n_moving
        n_moving = kept
    for row in range(start, stop):
        put(losses, row, _loss(scored, np.int64(get(losses, row)), row))
    while n_forks:  # A fork's `donor` has a bit for each. Taking one per pass needs no branch.
        kept = 0
        for number in range(n_forks):
            fork = _item(forks, number)
            lane = _item(lanes, n_lanes + number)
            donors = np.int64(fork.donor)
            put(lanes, n_lanes + number, fork)
            lane.donor = fork.row + first + lowest_bit(donors)
            put(forks, kept, fork)
            _item(forks, kept).donor = donors & (donors - 1)
            kept += donors & (donors - 1) != 0
        n_lanes = n_lanes + n_forks
        n_forks = kept
    return n_lanes, n_steps


@kernel
def add_loss_changes(
    nodes: Array,
    sets: Array | None,
    cells: Array,
    shifts: tuple[int, int],
    scored: Scored,
    scratch: Scratch,
    changes: Array,
    row: int,
) -> int:
    """Add the weighted rises in loss to `changes` (n_columns, DONORS), from `row` on.

    Returns the row to go on from, soon enough for Ctrl-C to be seen, or 0 at the end.

    nodes    from `relabel`, with the places where the columns begin in `cells`
    cells    (n_columns, length) float64: the rows, then their donors and DONORS more
    shifts   a range of up to DONORS numbers: how many rows further on the donors are
    """
    keep_loops_rolled()
    n_rows = len(scored.weights)
    done = scratch.forks
    n_lanes = 0
    n_steps = 0
    walker = nodes, sets, cells, scratch.lanes
    while n_lanes or (row < n_rows and n_steps < STEPS_PER_CALL):
        if n_lanes < BATCH and row < n_rows and n_steps < STEPS_PER_CALL:
            stop = min(row + len(scratch.paths), n_rows)
            n_lanes, n_taken = _start_lanes(walker, (row, stop), shifts, scored, scratch, n_lanes)
            row = stop
            n_steps = n_steps + n_taken
        n_done = _advance(walker, done, n_lanes)
        n_steps += STEPS_PER_ROUND * n_lanes + n_done * len(scored.factors)
        n_lanes -= n_done
        for number in range(n_done):
            lane = _item(done, number)
            own = np.int64(lane.row)
            entry = _column_number(cells, lane.column) * DONORS + lane.donor - own - shifts[0]
            rise = _loss(scored, np.int64(lane.at), own) - get(scratch.losses, own)
            put(changes, entry, get(changes, entry) + get(scored.weights, own) * rise)
    return select(row < n_rows, row, 0)
