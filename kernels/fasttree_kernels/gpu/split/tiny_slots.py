"""Look inside the bins of a tiny node: its warp replaces one feature's `codes` with slots.

`codes`, `rows` and `values` are in shared memory, by position in the node. `values` is scratch.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_ROWS
from fasttree_kernels.gpu.compiler.language import WARP, Array, Record, sync_warp
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_max, warp_min, warp_sum
from fasttree_kernels.gpu.node.state import NONE, Fit
from fasttree_kernels.gpu.node.values import has_values, value_of
from fasttree_kernels.gpu.split.slots import (
    N_SLOTS,
    count_below,
    first_refined_slot,
    outer_slot,
    refined_slot,
    zoomed_slot,
    zooms_by_rank,
)
from fasttree_kernels.primitives import select


def zoomed_low(fit: Fit, task: Record, feature: int, codes: Array) -> int:
    """For one thread: the node's lowest bin if it zooms into the feature, or else NONE."""
    if not has_values(fit, feature):
        return NONE
    n_rows = task.stop - task.start
    low = np.int32(N_SLOTS)
    high = np.int32(NONE)
    for i in range(n_rows):
        code = np.int32(codes[i])
        low = min(low, code)
        if code != N_SLOTS:
            high = max(high, code)
    if low <= high and formulas.zooms(n_rows, np.int64(low), np.int64(high)):
        return np.int64(low)
    return NONE


def zoom(
    fit: Fit, task: Record, feature: int, low: int, codes: Array, rows: Array, values: Array
) -> float:
    """Zoom into a feature, and return its candidates' `zoomed_threshold`."""
    n_rows = task.stop - task.start
    lowest = np.inf
    highest = -np.inf
    sync_warp()
    for i in range(lane_number(), n_rows, WARP):
        value = value_of(fit, rows[i], feature)
        values[i] = value
        if value == value:
            lowest = min(lowest, value)
            highest = max(highest, value)
    sync_warp()
    if zooms_by_rank(fit, task):
        for i in range(lane_number(), n_rows, WARP):
            if codes[i] != N_SLOTS:
                codes[i] = np.uint16(count_below(values, n_rows, values[i]))
        return np.nan
    lowest = warp_min(lowest)
    highest = warp_max(highest)
    for i in range(lane_number(), n_rows, WARP):
        if codes[i] != N_SLOTS:
            slot = zoomed_slot(fit, task, feature, codes[i] - low, values[i], lowest, highest)
            codes[i] = np.uint16(slot)
    return formulas.random_between(task.key, feature, lowest, highest)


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
