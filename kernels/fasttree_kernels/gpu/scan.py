"""Search a large node's histogram with one block: a warp per feature, a thread per bin."""

import numpy as np

from fasttree_kernels.gpu import candidates
from fasttree_kernels.gpu.candidates import BEST, TRIAL
from fasttree_kernels.gpu.histogram import Batch, node_histogram
from fasttree_kernels.gpu.language import (
    WARP,
    ballot,
    block_number,
    block_size,
    copy_record,
    local_record,
    prefetch,
    shared_records,
    sync_block,
    thread_number,
)
from fasttree_kernels.gpu.state import NONE, SEARCH_ON, Array, Fit, Level, Record
from fasttree_kernels.gpu.threads import lane_number, warp_max, warp_min

BEST_BYTES = WARP * BEST.itemsize


def _left_of(line: Array, trial: Record, n_bins: int) -> int:
    if trial.missing_right:
        return line[trial.cut]
    return line[trial.cut] + line[n_bins] - line[n_bins - 1]


def _add_up(fit: Fit, trial: Record, lines: Array, n_bins: int, last: int) -> None:
    if fit.has_sums:
        first = _left_of(lines, trial, n_bins)
        second = _left_of(lines + fit.n_slots, trial, n_bins)
        total = lines[fit.n_slots + last]
        if fit.is_regression:
            candidates.set_sums(trial, first, second, total)
        else:
            bits = fit.count_bits
            candidates.set_sums(trial, first + second, second >> bits, total >> bits)
    else:
        for lane in range(fit.n_lanes):
            line = lines + lane * fit.n_slots
            if line[last] != 0:
                candidates.add_class(fit, trial, _left_of(line, trial, n_bins), line[last])


def _is_occupied(fit: Fit, lines: Array, at: int) -> bool:
    occupied = False
    for lane in range(fit.n_lanes):
        line = lines + lane * fit.n_slots
        occupied = occupied | (line[at] != line[max(at - 1, 0)] * min(at, 1))
    return occupied


def _scan_feature(fit: Fit, task: Record, lines: Array, trial: Record, best: Record) -> None:
    n_bins = candidates.count_bins(fit, trial.feature)
    has_missing = np.int64(fit.missing[trial.feature])
    for at in range(16 * lane_number(), fit.n_lanes * fit.n_slots, 16 * WARP):
        prefetch(lines, at)
    n_trials = n_bins
    low = n_bins
    high = 0
    if fit.random_thresholds:
        for at in range(lane_number(), n_bins, WARP):
            if _is_occupied(fit, lines, at):
                low = min(low, at)
                high = at
        low = warp_min(low)
        high = warp_max(high)
        n_trials = 2
    for number in range(lane_number(), n_trials, WARP):
        trial.cut = number
        if fit.random_thresholds:
            candidates.aim_random_trial(fit, task, trial, number, low, high)
        for side in range(1 + has_missing):
            candidates.begin_trial(trial, 1 - side)
            _add_up(fit, trial, lines, n_bins, n_bins - 1 + has_missing)
            candidates.consider(fit, task, trial, best)


def scan_histograms(fit: Fit, level: Level, batch: Batch) -> None:
    number = np.int64(level.large_tasks[batch.first_slot + block_number()])
    task = level.tasks[number]
    histogram = node_histogram(fit, batch.histograms, block_number())
    if task.is_derived:
        parent = node_histogram(fit, batch.parents, task.parent_slot)
        sibling = node_histogram(fit, batch.histograms, level.tasks[number ^ 1].slot)
        for at in range(thread_number(), fit.n_tried * fit.n_lanes * fit.n_slots, block_size()):
            histogram[at] = parent[at] - sibling[at]
        sync_block()

    trial = local_record(TRIAL)
    best = local_record(BEST)
    candidates.forget(best)
    n_drawn = min(fit.n_tried, fit.n_features - task.first_draw)
    for tried in range(thread_number() >> 5, n_drawn, block_size() >> 5):
        trial.draw = task.first_draw + tried
        trial.feature = candidates.drawn_feature(fit, task.key, trial.draw)
        _scan_feature(fit, task, histogram + tried * fit.n_lanes * fit.n_slots, trial, best)

    if block_size() > WARP:
        bests = shared_records(BEST, 0)
        leaders = ballot(candidates.leads_warp(best)) | (1 << (WARP - 1))
        if leaders & -leaders == 1 << lane_number():
            copy_record(bests[thread_number() >> 5], best)
        sync_block()
        candidates.forget(best)
        if thread_number() < block_size() >> 5:
            copy_record(best, bests[thread_number()])
    if thread_number() < WARP:
        leaders = ballot(candidates.leads_warp(best))
        if leaders & -leaders == 1 << lane_number():
            candidates.commit(fit, task, best)
        if leaders == 0 and lane_number() == 0:
            task.feature = NONE
            if task.first_draw + n_drawn < fit.n_features:
                task.feature = SEARCH_ON
