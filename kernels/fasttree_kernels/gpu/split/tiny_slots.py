"""Look inside the bins of a tiny node: its warp replaces one feature's `codes` with slots.

`codes`, `rows` and `values` are in shared memory, by position in the node. `values` is scratch.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_ROWS, ZOOM_SLOTS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
    count_bits,
    quotient,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import (
    first_lane,
    lane_number,
    warp_max,
    warp_min,
    warp_or,
    warp_sum,
)
from fasttree_kernels.gpu.node.state import NONE, Fit
from fasttree_kernels.gpu.node.values import has_values, value_of
from fasttree_kernels.gpu.split.slots import (
    N_SLOTS,
    SLOT_WIDTH,
    count_below,
    divides_bins,
    first_refined_slot,
    outer_slot,
    refined_slot,
)
from fasttree_kernels.primitives import select


def may_zoom(fit: Fit, task: Record, feature: int, codes: Array) -> bool:
    """For one thread: whether the node zooms. Where it would divide bins, `zoom` has yet to see."""
    if not has_values(fit, feature):
        return False
    if divides_bins(fit, task):
        return True
    n_rows = task.stop - task.start
    low = np.int32(N_SLOTS)
    high = np.int32(NONE)
    for i in range(n_rows):
        code = np.int32(codes[i])
        low = min(low, code)
        if code != N_SLOTS:
            high = max(high, code)
    return low <= high and formulas.spans_few_bins(n_rows, np.int64(low), np.int64(high))


def _held_bins(codes: Array, n_rows: int, first: int) -> int:
    """A bit for each of the 32 bins from `first` on that holds a row."""
    bits = 0
    for i in range(lane_number(), n_rows, WARP):
        code = np.int64(codes[i])
        if first <= code and code < min(first + 32, N_SLOTS):
            bits |= 1 << (code - first)
    return warp_or(bits)


def _count_zoomed_bins(codes: Array, n_rows: int) -> int:
    """For a node that would divide bins: how many it holds if it zooms, or else 0."""
    n_bins = 0
    for first in range(0, N_SLOTS, 32):
        n_bins += count_bits(_held_bins(codes, n_rows, first))
    low = N_SLOTS
    high = 0
    for i in range(lane_number(), n_rows, WARP):
        code = np.int64(codes[i])
        low = min(low, code)
        high = max(high, select(code == N_SLOTS, 0, code))
    return select(formulas.zooms(n_rows, n_bins, warp_min(low), warp_max(high), 0), n_bins, 0)


def _divide_bin(
    codes: Array, values: Array, n_rows: int, code: int, first_slot: int, n_slots: int
) -> None:
    """Give a bin's rows their slots plus SLOT_WIDTH, which tells those from other bins' codes."""
    lowest = np.inf
    highest = -np.inf
    for i in range(lane_number(), n_rows, WARP):
        if codes[i] == code:
            lowest = min(lowest, values[i])
            highest = max(highest, values[i])
    lowest = warp_min(lowest)
    highest = warp_max(highest)
    for i in range(lane_number(), n_rows, WARP):
        if codes[i] == code:
            slot = first_slot + formulas.value_slot(values[i], lowest, highest, n_slots)
            codes[i] = np.uint16(slot + SLOT_WIDTH)


def _divide_bins(codes: Array, values: Array, n_rows: int, n_bins: int) -> None:
    n_slots = quotient(ZOOM_SLOTS, n_bins)
    first_slot = 0
    for first in range(0, N_SLOTS, 32):
        bits = _held_bins(codes, n_rows, first)
        while bits != 0:
            _divide_bin(codes, values, n_rows, first + first_lane(bits), first_slot, n_slots)
            bits &= bits - 1
            first_slot += n_slots
    for i in range(lane_number(), n_rows, WARP):
        codes[i] = np.uint16(codes[i] & (SLOT_WIDTH - 1))


def zoom(fit: Fit, task: Record, feature: int, codes: Array, rows: Array, values: Array) -> float:
    """Zoom into a feature that `may_zoom`, and return its candidates' `zoomed_threshold`."""
    n_rows = task.stop - task.start
    sync_warp()
    n_bins = 0
    if divides_bins(fit, task):
        n_bins = _count_zoomed_bins(codes, n_rows)
        if n_bins == 0:
            return np.nan
    lowest = np.inf
    highest = -np.inf
    for i in range(lane_number(), n_rows, WARP):
        value = value_of(fit, rows[i], feature)
        values[i] = value
        if value == value:
            lowest = min(lowest, value)
            highest = max(highest, value)
    sync_warp()
    if divides_bins(fit, task):
        _divide_bins(codes, values, n_rows, n_bins)
        return np.nan
    if not fit.params.random_thresholds:
        for i in range(lane_number(), n_rows, WARP):
            if codes[i] != N_SLOTS:
                codes[i] = np.uint16(count_below(values, n_rows, values[i]))
        return np.nan
    threshold = formulas.random_between(task.key, feature, warp_min(lowest), warp_max(highest))
    for i in range(lane_number(), n_rows, WARP):
        if codes[i] != N_SLOTS:
            codes[i] = np.uint16(values[i] > threshold)
    return threshold


def refine(fit: Fit, task: Record, codes: Array, rows: Array, values: Array) -> float:
    """Return the threshold if the task's cut cannot move. Else divide its window and return NaN."""
    n_rows = task.stop - task.start
    left_slot = task.cut
    right_slot = N_SLOTS
    for i in range(lane_number(), n_rows, WARP):
        right_slot = min(right_slot, select(codes[i] > left_slot, codes[i], N_SLOTS))
    right_slot = warp_min(right_slot)
    if right_slot == N_SLOTS:  # NaN is alone.
        return np.inf

    left_lowest = np.inf
    left_highest = -np.inf
    right_lowest = np.inf
    right_highest = -np.inf
    count = 0
    for i in range(lane_number(), n_rows, WARP):
        value = np.nan
        if codes[i] == left_slot or codes[i] == right_slot:
            count += 1
            value = value_of(fit, rows[i], task.feature)
            if codes[i] == left_slot:
                left_lowest = min(left_lowest, value)
                left_highest = max(left_highest, value)
            else:
                right_lowest = min(right_lowest, value)
                right_highest = max(right_highest, value)
        values[i] = value
    left_lowest = warp_min(left_lowest)
    left_highest = warp_max(left_highest)
    right_lowest = warp_min(right_lowest)
    right_highest = warp_max(right_highest)
    if left_lowest == left_highest and right_lowest == right_highest:
        return formulas.threshold_between(left_highest, right_lowest)

    count = warp_sum(count)
    sync_warp()
    for i in range(lane_number(), n_rows, WARP):
        value = values[i]
        slot = np.int64(codes[i])
        if value != value:
            slot = outer_slot(slot, left_slot)
        elif count <= FEW_ROWS:
            slot = first_refined_slot(0) + count_below(values, n_rows, value)
        elif slot == left_slot:
            slot = refined_slot(0, value, left_lowest, left_highest)
        else:
            slot = refined_slot(1, value, right_lowest, right_highest)
        codes[i] = np.uint16(slot)
    sync_warp()
    return np.nan
