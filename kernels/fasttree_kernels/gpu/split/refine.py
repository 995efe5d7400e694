"""Refine the cuts of large nodes, with a warp per node. windows.py has the passes over entries.

After the scan, `note_slots` writes each entry's slot in the winning feature to `scratch.slots`,
where the partition finds it. Then these kernels run in turn, until no window is divided:

- `measure_windows` counts the window's rows, and finds the range of values on each side.
- `close_windows` finishes a window of two values or of few rows. Deep in a tree, that is all.
- `divide_windows` gives the entries their finer slots, and adds up the window's.
- `scan_windows` finds the best cut between those slots.

A cut has beaten all others between the old slots, so the next window lies within the last.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_ROWS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
    atomic_add,
    local_record,
    shared_array,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import (
    grid_warp,
    lane_number,
    warp_max,
    warp_min,
    warp_number,
)
from fasttree_kernels.gpu.histogram.lines import (
    accumulate_lines,
    bin_stat,
    feature_lines,
    lowest_occupied,
    node_histogram,
    sum_before,
)
from fasttree_kernels.gpu.node.state import NONE, Fit, Frontier
from fasttree_kernels.gpu.node.target_range import (
    clear_range,
    highest_of,
    is_pure,
    lowest_of,
)
from fasttree_kernels.gpu.node.values import splits_by_value
from fasttree_kernels.gpu.split import candidates
from fasttree_kernels.gpu.split.candidates import BEST, CANDIDATE
from fasttree_kernels.gpu.split.ordered import scan_ordered
from fasttree_kernels.gpu.split.slots import (
    BELOW_WINDOW,
    N_SLOTS,
    SLOT_WIDTH,
    SlotBatch,
    add_to_slot,
    count_below,
    first_refined_slot,
    slot_lines,
)
from fasttree_kernels.gpu.split.windows import has_open_window, value_at
from fasttree_kernels.gpu.split.zoom import is_zoomed, zoom_of
from fasttree_kernels.primitives import select

FEW_VALUES_BYTES = 8 * FEW_ROWS  # Shared memory for each warp of `close_windows`.


def _open_window(
    fit: Fit, task: Record, slots: SlotBatch, node: int, lines: Array, width: int
) -> None:
    """Start a window at the cut that one warp has found in `lines`, unless NaN is alone."""
    right_slot = lowest_occupied(fit, lines, width, task.cut + 1, N_SLOTS)
    sync_warp()
    if lane_number() == 0:
        window = slots.windows[node]
        window.right_slot = select(right_slot == N_SLOTS, NONE, right_slot)
        window.n_rows = 0
        clear_range(slots.sides[2 * node])
        clear_range(slots.sides[2 * node + 1])
        if right_slot == N_SLOTS:
            candidates.settle(fit, task, np.inf)


def start_refining(
    fit: Fit, task: Record, histogram: Array, slots: SlotBatch, node: int, drawn: int
) -> None:
    """For the scan's first warp, after it has committed a split on feature number `drawn`."""
    window = slots.windows[node]
    if lane_number() == 0:
        window.right_slot = NONE
    sync_warp()
    if not splits_by_value(fit, task):
        return
    has_slots = is_zoomed(zoom_of(fit, slots, node, drawn))
    if lane_number() == 0:
        window.drawn = drawn
        window.has_slots = has_slots
    if fit.params.random_thresholds:
        return
    if has_slots:
        _open_window(fit, task, slots, node, slot_lines(fit, slots, node, drawn), SLOT_WIDTH)
    else:
        lines = feature_lines(fit, histogram, drawn, task.feature)
        _open_window(fit, task, slots, node, lines, fit.layout.width)


def _start_lines(
    fit: Fit, task: Record, slots: SlotBatch, node: int, histogram: Array, n_slots: int
) -> Array:
    """Lines of `n_slots` and NaN that hold the stats of the rows outside the window.

    Those come from the lines in which the cut was found, which may lie in the same place.

    In a window of many rows, a side of one value is included too. That value may be very common,
    and its rows would all add to one word.
    """
    window = slots.windows[node]
    lines = slot_lines(fit, slots, node, window.drawn)
    old_lines = lines
    old_width = SLOT_WIDTH
    if not window.has_slots:
        old_lines = feature_lines(fit, histogram, window.drawn, task.feature)
        old_width = fit.layout.width
    left_is_whole = window.n_rows > FEW_ROWS and is_pure(slots.sides[2 * node])
    right_is_whole = window.n_rows > FEW_ROWS and is_pure(slots.sides[2 * node + 1])
    last = N_SLOTS - 1 + np.int64(fit.bins.missing[task.feature])
    for stat in range(fit.layout.n_stats):
        old = old_lines + stat * old_width
        below = sum_before(old, task.cut)
        left = bin_stat(old, task.cut)
        right = bin_stat(old, window.right_slot)
        above = old[N_SLOTS - 1] - old[window.right_slot]
        missing = old[last] - old[N_SLOTS - 1]
        sync_warp()
        for slot in range(lane_number(), n_slots + 1, WARP):
            total = select(slot == BELOW_WINDOW, below, 0)
            total += select(left_is_whole and slot == first_refined_slot(0), left, 0)
            total += select(right_is_whole and slot == first_refined_slot(1), right, 0)
            total += select(slot == n_slots - 1, above, 0)
            total += select(slot == n_slots, missing, 0)
            lines[stat * SLOT_WIDTH + slot] = total
    sync_warp()
    return lines


def _move_cut(fit: Fit, task: Record, lines: Array, n_slots: int) -> None:
    """Commit the best cut through lines to which the window's rows have been added."""
    candidate = local_record(CANDIDATE)
    best = local_record(BEST)
    candidate.draw = 0
    candidate.feature = task.feature
    candidates.clear_best(best)
    accumulate_lines(fit, lines, SLOT_WIDTH, n_slots + 1)
    scan_ordered(fit, task, lines, SLOT_WIDTH, n_slots, candidate, best)
    sync_warp()
    candidates.commit(fit, task, best, candidates.leading_lane(fit, best))
    sync_warp()


def _try_every_value(
    fit: Fit, task: Record, slots: SlotBatch, node: int, histogram: Array
) -> float:
    """Refine a window of few rows to the end, and return the threshold.

    Its rows then take one of its two old slots, by their side. No other entry's slot need change.
    """
    window = slots.windows[node]
    n_rows = window.n_rows
    left_slot = task.cut
    entries = slots.few_entries + node * FEW_ROWS
    values = shared_array(np.float64, warp_number() * FEW_VALUES_BYTES)
    for i in range(lane_number(), n_rows, WARP):
        values[i] = value_at(fit, task, entries[i])
    lines = _start_lines(fit, task, slots, node, histogram, n_rows + 2)
    for i in range(lane_number(), n_rows, WARP):
        slot = first_refined_slot(0) + count_below(values, n_rows, values[i])
        add_to_slot(fit, task, task.buffer + entries[i], lines, slot)
    _move_cut(fit, task, lines, n_rows + 2)

    below = -np.inf
    above = np.inf
    for i in range(lane_number(), n_rows, WARP):
        if first_refined_slot(0) + count_below(values, n_rows, values[i]) <= task.cut:
            below = max(below, values[i])
            fit.scratch.slots[entries[i]] = np.uint8(left_slot)
        else:
            above = min(above, values[i])
            fit.scratch.slots[entries[i]] = np.uint8(window.right_slot)
    sync_warp()
    if lane_number() == 0:
        task.cut = left_slot
    return formulas.threshold_between(warp_max(below), warp_min(above))


def close_windows(fit: Fit, frontier: Frontier, slots: SlotBatch, histograms: Array) -> None:
    """A warp per node: settle its threshold, or else prepare to divide its window."""
    node = grid_warp()
    if not has_open_window(slots, node):
        return
    task = frontier.tasks[frontier.large_tasks[slots.first_slot + node]]
    histogram = node_histogram(fit, histograms, node)
    window = slots.windows[node]
    left = slots.sides[2 * node]
    right = slots.sides[2 * node + 1]
    threshold = formulas.threshold_between(highest_of(left), lowest_of(right))
    if not (is_pure(left) and is_pure(right)):
        if window.n_rows > FEW_ROWS:
            _start_lines(fit, task, slots, node, histogram, N_SLOTS)
            if lane_number() == 0:
                window.has_slots = 1
                atomic_add(slots.n_divided, 0, 1)
            return
        threshold = _try_every_value(fit, task, slots, node, histogram)
    sync_warp()
    if lane_number() == 0:
        window.right_slot = NONE
        candidates.settle(fit, task, threshold)


def scan_windows(fit: Fit, frontier: Frontier, slots: SlotBatch) -> None:
    """A warp per node: move its cut, and start the next window."""
    node = grid_warp()
    if has_open_window(slots, node):
        task = frontier.tasks[frontier.large_tasks[slots.first_slot + node]]
        lines = slot_lines(fit, slots, node, slots.windows[node].drawn)
        _move_cut(fit, task, lines, N_SLOTS)
        _open_window(fit, task, slots, node, lines, SLOT_WIDTH)
