"""Search a large node's histogram with one block: a warp per feature, a thread per bin.

A feature's `lines` are its lanes' running sums. For unordered levels a warp has scratch lines too:
the same with the levels in order, then each bin's key, then its place.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu import candidates
from fasttree_kernels.gpu import categorical as levels
from fasttree_kernels.gpu.candidates import BEST, TRIAL
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    block_number,
    block_size,
    copy_record,
    from_lane,
    local_array,
    local_record,
    prefetch,
    shared_records,
    sync_block,
    sync_warp,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import (
    grid_warp,
    lane_number,
    warp_max,
    warp_min,
    warp_running_sum,
    warp_sum,
)
from fasttree_kernels.gpu.histogram import Batch, node_histogram
from fasttree_kernels.gpu.state import NONE, OWN_ORDER, SEARCH_ON, Array, Fit, Level, Record
from fasttree_kernels.gpu.targets import count_outputs
from fasttree_kernels.primitives import bits_of, float_of, select

BEST_BYTES = WARP * BEST.itemsize
SCRATCH_LINES = 2  # Beyond the lanes.


def _cell(line: Array, at: int) -> int:
    return line[at] - line[max(at - 1, 0)] * min(at, 1)


def _bin_weight(fit: Fit, lines: Array, at: int) -> int:
    weight_lane = 0
    for lane in range(fit.n_first_classes):
        weight_lane += _cell(lines + lane * fit.n_slots, at)
    return weight_lane >> fit.count_bits


def _left_of(line: Array, trial: Record, last: int) -> int:
    if trial.missing_right:
        return line[trial.cut]
    return line[trial.cut] + _cell(line, last)


def _add_up(fit: Fit, task: Record, trial: Record, lines: Array, last: int) -> None:
    if fit.has_sums:
        first = _left_of(lines, trial, last)
        for output in range(count_outputs(fit)):
            line = lines + (1 + output) * fit.n_slots
            left = _left_of(line, trial, last)
            if fit.is_regression:
                candidates.add_output(fit, task, trial, first, left, line[last])
            else:
                bits = fit.count_bits
                candidates.add_output(
                    fit, task, trial, first + left, left >> bits, line[last] >> bits
                )
    else:
        for lane in range(fit.n_lanes):
            line = lines + lane * fit.n_slots
            if line[last] != 0:
                candidates.add_class(fit, trial, lane, _left_of(line, trial, last), line[last])


def _scan_ordered(fit: Fit, task: Record, lines: Array, trial: Record, best: Record) -> None:
    n_bins = candidates.count_bins(fit, trial.feature)
    has_missing = np.int64(fit.missing[trial.feature])
    n_trials = n_bins
    low = n_bins
    high = 0
    if fit.random_thresholds:
        for at in range(lane_number(), n_bins, WARP):
            if _bin_weight(fit, lines, at) != 0:
                low = min(low, at)
                high = at
        low = warp_min(low)
        high = warp_max(high)
        n_trials = 2
    trial.order = 0
    for number in range(lane_number(), n_trials, WARP):
        trial.cut = number
        if fit.random_thresholds:
            candidates.aim_random_trial(fit, task, trial, number, low, high)
        for side in range(1 + has_missing):
            candidates.begin_trial(trial, 1 - side)
            _add_up(fit, task, trial, lines, n_bins - 1 + has_missing)
            candidates.consider(fit, task, trial, best)
            if trial.left_lane == 0:
                break  # NaN alone is a split only on the right.


def _lane_total(fit: Fit, total: int) -> int:
    return total >> select(fit.is_regression, 0, fit.count_bits)


def _place_levels(fit: Fit, lines: Array, n_slots: int, lane: int, scratch: Array) -> int:
    """Give each bin its place by an output or class, or NONE if empty; return how many have one."""
    keys = scratch + fit.n_lanes * fit.n_slots
    places = keys + fit.n_slots
    is_own = lane < 0  # Its keys are all 0.
    line = lines + select(is_own, 0, lane + np.int64(fit.is_regression)) * fit.n_slots
    n_levels = 0
    sync_warp()
    for at in range(lane_number(), n_slots, WARP):
        weight = _bin_weight(fit, lines, at)
        total = formulas.to_float(select(is_own, 0, _lane_total(fit, _cell(line, at))))
        keys[at] = bits_of(formulas.level_key(formulas.to_float(weight), total))  # NaN if empty.
        n_levels += np.int64(weight != 0)
    sync_warp()
    for at in range(lane_number(), n_slots, WARP):
        key = float_of(keys[at])
        place = NONE
        if key == key:
            place = 0
            for other in range(n_slots):
                place += np.int64(levels.comes_before(float_of(keys[other]), other, key, at))
        places[at] = place
    return warp_sum(n_levels)


def _sort_lines(fit: Fit, lines: Array, n_slots: int, n_levels: int, scratch: Array) -> None:
    places = scratch + (fit.n_lanes + 1) * fit.n_slots
    for at in range(lane_number(), n_slots, WARP):
        if places[at] != NONE:
            for lane in range(fit.n_lanes):
                scratch[lane * fit.n_slots + places[at]] = _cell(lines + lane * fit.n_slots, at)
    sync_warp()
    for lane in range(fit.n_lanes):
        line = scratch + lane * fit.n_slots
        carried = 0
        for start in range(0, n_levels, WARP):
            at = start + lane_number()
            value = 0
            if at < n_levels:
                value = line[at]
            value = carried + warp_running_sum(value)
            carried = from_lane(value, WARP - 1)
            if at < n_levels:
                line[at] = value
    sync_warp()


def _scan_levels(
    fit: Fit, task: Record, lines: Array, scratch: Array, lane: int, trial: Record, best: Record
) -> None:
    n_slots = candidates.count_slots(fit, trial.feature)
    trial.n_levels = _place_levels(fit, lines, n_slots, lane, scratch)
    _sort_lines(fit, lines, n_slots, trial.n_levels, scratch)
    n_trials = min(trial.n_levels - 1, select(fit.random_thresholds, 1, n_slots))
    for number in range(lane_number(), n_trials, WARP):
        trial.cut = number
        if fit.random_thresholds:
            trial.cut = formulas.random_level_cut(task.key, trial.feature, trial.n_levels)
        candidates.begin_trial(trial, 1)
        _add_up(fit, task, trial, scratch, trial.n_levels - 1)
        candidates.consider(fit, task, trial, best)


def _note_totals(fit: Fit, task: Record, histogram: Array, trial: Record, orders: Array) -> int:
    """Read the node's totals off its first feature, and return how many orders to try."""
    last = candidates.count_slots(fit, candidates.drawn_feature(fit, task.key, task.first_draw)) - 1
    levels.begin_totals(trial, orders)
    for lane in range(np.int64(fit.has_sums), fit.n_lanes):
        total = _lane_total(fit, histogram[lane * fit.n_slots + last])
        levels.note_total(fit, task, trial, orders, lane, total)
    return levels.finish_totals(fit, task, trial, orders)


def _write_sets(
    fit: Fit, task: Record, histogram: Array, scratch: Array, orders: Array, sets: Array
) -> None:
    """Order the winner's levels again, and note their sides."""
    tried = 0
    while candidates.drawn_feature(fit, task.key, task.first_draw + tried) != task.feature:
        tried += 1
    n_slots = candidates.count_slots(fit, task.feature)
    lane = levels.order_lane(fit, orders, task.level_order)
    _place_levels(fit, histogram + tried * fit.n_lanes * fit.n_slots, n_slots, lane, scratch)
    places = scratch + (fit.n_lanes + 1) * fit.n_slots
    for at in range(lane_number(), n_slots, WARP):
        if places[at] != NONE:
            levels.add_to_set(fit, sets, at, places[at] > task.cut)


def _gather_bests(fit: Fit, best: Record) -> None:
    """Give lane i of the first warp the best of warp i."""
    bests = shared_records(BEST, 0)
    if max(candidates.leading_lane(fit, best), 1) == 1 << lane_number():
        copy_record(bests[thread_number() >> 5], best)
    sync_block()
    candidates.forget(best)
    if thread_number() < block_size() >> 5:
        copy_record(best, bests[thread_number()])


def scan_histograms(fit: Fit, level: Level, batch: Batch) -> None:
    number = np.int64(level.large_tasks[batch.first_slot + block_number()])
    task = level.tasks[number]
    histogram = node_histogram(fit, batch.histograms, block_number())
    if task.is_derived:
        parent = node_histogram(fit, batch.parents, task.parent_slot)
        sibling = node_histogram(fit, batch.histograms, level.tasks[number ^ 1].slot)
        for at in range(
            thread_number(), fit.max_features * fit.n_lanes * fit.n_slots, block_size()
        ):
            histogram[at] = parent[at] - sibling[at]
        sync_block()

    trial = local_record(TRIAL)
    best = local_record(BEST)
    orders = local_array(np.int64, levels.ORDER_WORDS)
    scratch = batch.scratch + grid_warp() * (fit.n_lanes + SCRATCH_LINES) * fit.n_slots
    candidates.forget(best)
    n_orders = 1
    if fit.is_general:
        if fit.set_words:
            n_orders = _note_totals(fit, task, histogram, trial, orders)
    n_drawn = min(fit.max_features, fit.n_features - task.first_draw)
    for tried in range(thread_number() >> 5, n_drawn, block_size() >> 5):
        trial.draw = task.first_draw + tried
        trial.feature = candidates.drawn_feature(fit, task.key, trial.draw)
        lines = histogram + tried * fit.n_lanes * fit.n_slots
        for at in range(16 * lane_number(), fit.n_lanes * fit.n_slots, 16 * WARP):
            prefetch(lines, at)
        if fit.is_general:
            if fit.categorical[trial.feature]:
                n_slots = candidates.count_slots(fit, trial.feature)
                for order in range(n_orders + levels.tries_own_order(fit, n_slots)):
                    trial.order = select(order < n_orders, order, OWN_ORDER)
                    lane = levels.order_lane(fit, orders, trial.order)
                    _scan_levels(fit, task, lines, scratch, lane, trial, best)
                continue
        _scan_ordered(fit, task, lines, trial, best)

    if block_size() > WARP:
        _gather_bests(fit, best)
    if thread_number() < WARP:
        leader = candidates.leading_lane(fit, best)
        candidates.commit(fit, task, best, leader)
        if leader == 0 and lane_number() == 0 and task.first_draw + n_drawn < fit.n_features:
            task.feature = SEARCH_ON
        if fit.is_general:
            sync_warp()
            if task.feature >= 0 and fit.categorical[max(task.feature, 0)]:
                sets = levels.sets_of(fit, level, number)
                _write_sets(fit, task, histogram, scratch, orders, sets)
