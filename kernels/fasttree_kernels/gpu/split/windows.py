"""The windows of large nodes, and the passes over their entries. refine.py gives the order.

A warp takes one piece of a node, so no block walks all rows of a large root. It reads a byte for
each entry, and values only for those in the window.
"""

import numpy as np

from fasttree_kernels.formulas import FEW_ROWS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Record,
    atomic_add_to,
    from_lane,
    read,
    record_type,
)
from fasttree_kernels.gpu.compiler.threads import (
    grid_warp,
    lane_number,
    warp_running_sum,
)
from fasttree_kernels.gpu.node.bins import code_in_column, column_of
from fasttree_kernels.gpu.node.pieces import piece_start, piece_stop, task_of_piece
from fasttree_kernels.gpu.node.state import NONE, Fit, Frontier
from fasttree_kernels.gpu.node.target_range import (
    highest_of,
    is_pure,
    lowest_of,
    widen_range,
)
from fasttree_kernels.gpu.node.values import splits_by_value, value_of
from fasttree_kernels.gpu.split.slots import (
    SlotBatch,
    add_to_slot,
    first_refined_slot,
    node_of_piece,
    outer_slot,
    refined_slot,
    slot_lines,
)
from fasttree_kernels.gpu.split.zoom import is_zoomed, slot_in_zoom, zoom_of

# A node's window. The slot left of the cut is its task's `cut`.
#   drawn        the winning feature's place among those of this round
#   right_slot   the lowest slot above the cut that holds a row; NONE once the window is closed
#   has_slots    the cut was found in the feature's slot lines, and not in the histogram
WINDOW = record_type(i8="drawn right_slot has_slots n_rows")


def has_open_window(slots: SlotBatch, node: int) -> bool:
    if node < 0 or node >= slots.n_nodes:
        return False
    return slots.windows[node].right_slot != NONE


def value_at(fit: Fit, task: Record, entry: int) -> float:
    return value_of(fit, fit.scratch.rows[task.buffer + entry], task.feature)


def note_slots(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: write the slots between which the scan has cut."""
    node = node_of_piece(frontier, slots, n_pieces)
    if node == NONE:
        return
    task = task_of_piece(frontier, grid_warp())
    if not splits_by_value(fit, task):
        return
    zoom = zoom_of(fit, slots, node, slots.windows[node].drawn)
    rows = fit.scratch.rows + task.buffer
    start = piece_start(fit, task, grid_warp())
    stop = piece_stop(fit, task, start)
    if is_zoomed(zoom):
        for entry in range(start + lane_number(), stop, WARP):
            slot = slot_in_zoom(fit, task, slots, zoom, read(rows, entry))
            fit.scratch.slots[entry] = np.uint8(slot)
    else:
        column = column_of(fit.bins, task.feature)
        for entry in range(start + lane_number(), stop, WARP):
            fit.scratch.slots[entry] = np.uint8(code_in_column(fit.bins, column, read(rows, entry)))


def measure_windows(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: measure its part of the window, and list it while the rows are few."""
    node = node_of_piece(frontier, slots, n_pieces)
    if not has_open_window(slots, node):
        return
    task = task_of_piece(frontier, grid_warp())
    window = slots.windows[node]
    left_slot = task.cut
    right_slot = window.right_slot
    start = piece_start(fit, task, grid_warp())
    stop = piece_stop(fit, task, start)
    left_lowest = np.inf
    left_highest = -np.inf
    right_lowest = np.inf
    right_highest = -np.inf
    count = 0
    for entry in range(start + lane_number(), stop, WARP):
        slot = np.int64(fit.scratch.slots[entry])
        if left_slot <= slot and slot <= right_slot:
            count += 1
            value = value_at(fit, task, entry)
            if slot == left_slot:
                left_lowest = min(left_lowest, value)
                left_highest = max(left_highest, value)
            else:
                right_lowest = min(right_lowest, value)
                right_highest = max(right_highest, value)
    running_count = warp_running_sum(count)
    n_rows = from_lane(running_count, WARP - 1)
    if n_rows == 0:
        return
    widen_range(slots.sides[2 * node], left_lowest, left_highest)
    widen_range(slots.sides[2 * node + 1], right_lowest, right_highest)
    n_earlier = 0
    if lane_number() == 0:
        n_earlier = atomic_add_to(window.n_rows, n_rows)
    n_earlier = from_lane(n_earlier, 0)
    if count > 0 and n_earlier + n_rows <= FEW_ROWS:
        place = node * FEW_ROWS + n_earlier + running_count - count
        for entry in range(start + lane_number(), stop, WARP):
            slot = np.int64(fit.scratch.slots[entry])
            if left_slot <= slot and slot <= right_slot:
                slots.few_entries[place] = entry
                place += 1


def divide_windows(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: give its entries finer slots, and add those in the window to the lines."""
    node = node_of_piece(frontier, slots, n_pieces)
    if not has_open_window(slots, node):
        return
    task = task_of_piece(frontier, grid_warp())
    window = slots.windows[node]
    left_slot = task.cut
    right_slot = window.right_slot
    lines = slot_lines(fit, slots, node, window.drawn)
    start = piece_start(fit, task, grid_warp())
    for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
        slot = np.int64(fit.scratch.slots[entry])
        finer = outer_slot(slot, left_slot)
        if left_slot <= slot and slot <= right_slot:
            number = np.int64(slot == right_slot)
            side = slots.sides[2 * node + number]
            finer = first_refined_slot(number)
            if not is_pure(side):  # Otherwise `close_windows` has added it.
                value = value_at(fit, task, entry)
                finer = refined_slot(number, value, lowest_of(side), highest_of(side))
                add_to_slot(fit, task, task.buffer + entry, lines, finer)
        fit.scratch.slots[entry] = np.uint8(finer)
