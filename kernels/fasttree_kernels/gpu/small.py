"""Search a small node with one warp and no histogram: each thread tries one row's bin as the cut.

The cost does not depend on the number of bins or classes.
"""

import numpy as np

from fasttree_kernels.gpu import candidates
from fasttree_kernels.gpu.candidates import BEST, TRIAL
from fasttree_kernels.gpu.language import (
    WARP,
    ballot,
    local_record,
    quotient,
    read,
    shared_array,
    sync_warp,
    thread_number,
)
from fasttree_kernels.gpu.nodes import fixed_weight_of, sum_lane, weight_lane
from fasttree_kernels.gpu.state import Array, Fit, Level, Record
from fasttree_kernels.gpu.threads import grid_warp, grid_warps, lane_number, warp_sum
from fasttree_kernels.primitives import select

# A warp's shared memory, per row: its weight lane and its sum or class, then its row number, then
# room for CODES_PER_ROW bins. The features of a group come last.
CODES_PER_ROW = 2
_ROW_BYTES = 16 + 4 + 2 * CODES_PER_ROW
_GROUP_BYTES = 4 * WARP


def warp_bytes(small_rows: int) -> int:
    return _ROW_BYTES * small_rows + _GROUP_BYTES


def _stage_rows(fit: Fit, task: Record, lanes: Array, rows: Array) -> int:
    """Copy a node's items, in order of class if terms are added up; return the total sum."""
    first = task.buffer + task.start
    n_rows = task.stop - task.start
    total_sum = 0
    for item in range(first + lane_number(), first + n_rows, WARP):
        weight = fixed_weight_of(fit, task, item)
        if fit.has_sums:
            at = item - first
            second = sum_lane(fit, task, item, weight)
            total_sum += second
        else:
            at = 0
            second = np.int64(fit.item_targets[item])
            for other in range(first, first + n_rows):
                at += np.int64(fit.item_targets[other] < second + np.int64(other < item))
        lanes[2 * at] = weight_lane(fit, weight)
        lanes[2 * at + 1] = second
        rows[at] = fit.item_rows[item]
    return warp_sum(total_sum)


def _add_up(
    fit: Fit, trial: Record, lanes: Array, codes: Array, n_rows: int, total_sum: int
) -> None:
    cut = np.int32(trial.cut)
    missing_left = np.int32(
        select(trial.missing_right, -1, candidates.count_bins(fit, trial.feature))
    )
    left = 0
    other = 0  # The left sum, or the current class's total.
    for at in range(n_rows):
        code = np.int32(codes[at])
        goes_left = code <= cut or code == missing_left
        left += select(goes_left, lanes[2 * at], 0)
        if fit.has_sums:
            other += select(goes_left, lanes[2 * at + 1], 0)
        else:
            other += lanes[2 * at]
            if at + 1 == n_rows or lanes[2 * min(at + 1, n_rows - 1) + 1] != lanes[2 * at + 1]:
                candidates.add_class(fit, trial, left, other)
                left = 0
                other = 0
    if fit.has_sums:
        candidates.set_sums(trial, left, other, total_sum)


def _aim_randomly(
    fit: Fit, task: Record, trial: Record, number: int, codes: Array, n_rows: int
) -> None:
    low = candidates.count_bins(fit, trial.feature)
    missing = low
    high = 0
    for at in range(n_rows):
        low = min(low, np.int64(codes[at]))
        high = max(high, select(codes[at] == missing, 0, np.int64(codes[at])))
    candidates.aim_random_trial(fit, task, trial, number, low, high)


def search_small(fit: Fit, level: Level, n_small: int) -> None:
    memory = (thread_number() >> 5) * warp_bytes(fit.small_rows)
    lanes = shared_array(np.int64, memory)
    rows = shared_array(np.int32, memory + 16 * fit.small_rows)
    codes = shared_array(np.uint16, memory + 20 * fit.small_rows)
    features = shared_array(np.int32, memory + _ROW_BYTES * fit.small_rows)
    trial = local_record(TRIAL)
    best = local_record(BEST)
    for entry in range(grid_warp(), n_small, grid_warps()):
        task = level.tasks[level.small_tasks[entry]]
        n_rows = task.stop - task.start
        sync_warp()
        total_sum = _stage_rows(fit, task, lanes, rows)
        candidates.forget(best)
        n_trials = select(fit.random_thresholds, 2, n_rows)
        most_features = min(WARP, quotient(CODES_PER_ROW * fit.small_rows, n_rows))
        first_draw = 0
        while first_draw < fit.n_features:
            n_wanted = select(first_draw < fit.n_tried, fit.n_tried, fit.n_features)
            n_group = min(most_features, n_wanted - first_draw)
            sync_warp()
            if lane_number() < n_group:
                draw = first_draw + lane_number()
                features[lane_number()] = candidates.drawn_feature(fit, task.key, draw)
            sync_warp()
            for cell in range(lane_number(), n_group * n_rows, WARP):
                member = quotient(cell, n_rows)
                row = np.int64(rows[cell - member * n_rows])
                codes[cell] = read(fit.codes, row * fit.n_features + features[member])
            sync_warp()
            for number in range(lane_number(), n_group * n_trials, WARP):
                member = quotient(number, n_trials)
                own_codes = codes + member * n_rows
                trial.draw = first_draw + member
                trial.feature = features[member]
                if fit.random_thresholds:
                    _aim_randomly(fit, task, trial, number & 1, own_codes, n_rows)
                else:
                    trial.cut = codes[number]
                for side in range(1 + np.int64(fit.missing[trial.feature])):
                    candidates.begin_trial(trial, 1 - side)
                    _add_up(fit, trial, lanes, own_codes, n_rows, total_sum)
                    candidates.consider(fit, task, trial, best)
            first_draw += n_group
            if ballot(best.score > -np.inf) != 0 and first_draw >= fit.n_tried:
                break
        leaders = ballot(candidates.leads_warp(best))
        if leaders & -leaders == 1 << lane_number():
            candidates.commit(fit, task, best)
