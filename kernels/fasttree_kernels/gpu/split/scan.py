"""Search a large node's histogram with one block: a warp per feature, and a thread per bin.

A *line* holds one stat's running sums over the codes, and a feature's `lines` are end to end.
For a categorical feature, a warp's `sort_space` holds the same lines with the levels in order,
then a line of each code's sort key, and then a line of each code's place in the order.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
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
    block_warps,
    grid_warp,
    lane_number,
    warp_max,
    warp_min,
    warp_number,
    warp_running_sum,
    warp_sum,
)
from fasttree_kernels.gpu.histogram.build import HistogramBatch, node_histogram, subtract_histograms
from fasttree_kernels.gpu.node.bins import count_bins, count_codes
from fasttree_kernels.gpu.node.feature_sampling import count_drawn, drawn_feature
from fasttree_kernels.gpu.node.quantiser import weight_in
from fasttree_kernels.gpu.node.rows import count_outputs
from fasttree_kernels.gpu.node.state import NONE, SEARCH_ON, Fit, Frontier
from fasttree_kernels.gpu.split import candidates, categorical
from fasttree_kernels.gpu.split.candidates import BEST, CANDIDATE
from fasttree_kernels.gpu.split.categorical import CODE_ORDER
from fasttree_kernels.gpu.split.random_cuts import (
    N_RANDOM_CUTS,
    set_random_cut,
    set_random_level_cut,
)
from fasttree_kernels.primitives import bits_of, float_of, select

BEST_BYTES = WARP * BEST.itemsize
SORT_LINES = 2  # The keys and the places.
CACHE_LINE_WORDS = 16


def _line(fit: Fit, lines: Array, stat: int) -> Array:
    return lines + stat * fit.layout.max_codes


def _feature_lines(fit: Fit, histogram: Array, drawn: int) -> Array:
    return histogram + drawn * fit.layout.n_stats * fit.layout.max_codes


def _sort_keys(fit: Fit, sort_space: Array) -> Array:
    return _line(fit, sort_space, fit.layout.n_stats)


def _places(fit: Fit, sort_space: Array) -> Array:
    return _line(fit, sort_space, fit.layout.n_stats + 1)


def _bin_stat(line: Array, code: int) -> int:
    """One bin's stat: the running sum less the previous one, if any, found without a branch."""
    return line[code] - line[max(code - 1, 0)] * min(code, 1)


def _bin_weight(fit: Fit, lines: Array, code: int) -> int:
    total = 0
    for stat in range(fit.layout.n_weight_stats):
        total += _bin_stat(_line(fit, lines, stat), code)
    return weight_in(fit, total)


def _left_stat(line: Array, candidate: Record, last: int) -> int:
    """If NaN goes left, it is in the `last` bin."""
    if candidate.missing_right:
        return line[candidate.cut]
    return line[candidate.cut] + _bin_stat(line, last)


def _add_stats(fit: Fit, task: Record, candidate: Record, lines: Array, last: int) -> None:
    """Add every output or class to a candidate. Each line's total is at `last`."""
    if fit.layout.has_sums:
        first_stat = _left_stat(lines, candidate, last)
        for output in range(count_outputs(fit)):
            line = _line(fit, lines, 1 + output)
            left = _left_stat(line, candidate, last)
            if fit.layout.is_regression:
                candidates.add_output(fit, task, candidate, first_stat, left, line[last])
            else:  # Both stats are weights of classes, and the second serves as the sum.
                left_sum = weight_in(fit, left)
                node_sum = weight_in(fit, line[last])
                candidates.add_output(fit, task, candidate, first_stat + left, left_sum, node_sum)
    else:
        for stat in range(fit.layout.n_stats):
            line = _line(fit, lines, stat)
            if line[last] != 0:
                left = _left_stat(line, candidate, last)
                candidates.add_class(fit, candidate, stat, left, line[last])


def _scan_ordered(fit: Fit, task: Record, lines: Array, candidate: Record, best: Record) -> None:
    n_bins = count_bins(fit.bins, candidate.feature)
    has_missing = np.int64(fit.bins.missing[candidate.feature])
    n_cuts = n_bins
    low = n_bins
    high = 0
    if fit.params.random_thresholds:
        for code in range(lane_number(), n_bins, WARP):
            if _bin_weight(fit, lines, code) != 0:
                low = min(low, code)
                high = code
        low = warp_min(low)
        high = warp_max(high)
        n_cuts = N_RANDOM_CUTS
    candidate.order = 0
    for number in range(lane_number(), n_cuts, WARP):
        candidate.cut = number
        if fit.params.random_thresholds:
            set_random_cut(fit.bins, task, candidate, number, low, high)
        for missing_left in range(1 + has_missing):
            candidates.clear_sums(candidate, 1 - missing_left)
            _add_stats(fit, task, candidate, lines, n_bins - 1 + has_missing)
            candidates.consider(fit, task, candidate, best)
            if candidate.left_stat == 0:
                break  # NaN alone is a split only on the right.


def _sum_or_weight(fit: Fit, stat: int) -> int:
    """An output's sum as it is, or a class's weight without its count of rows."""
    return stat >> select(fit.layout.is_regression, 0, fit.layout.count_bits)


def _place_levels(fit: Fit, lines: Array, n_codes: int, sort_by: int, sort_space: Array) -> int:
    """Give each code its place in an order, or NONE if it has no rows. Return how many have one."""
    keys = _sort_keys(fit, sort_space)
    places = _places(fit, sort_space)
    by_code = sort_by < 0  # All keys are then 0, and the codes break the ties.
    line = _line(fit, lines, select(by_code, 0, sort_by + np.int64(fit.layout.is_regression)))
    n_levels = 0
    sync_warp()
    for code in range(lane_number(), n_codes, WARP):
        weight = _bin_weight(fit, lines, code)
        total = formulas.to_float(select(by_code, 0, _sum_or_weight(fit, _bin_stat(line, code))))
        keys[code] = bits_of(formulas.level_key(formulas.to_float(weight), total))  # NaN if empty.
        n_levels += np.int64(weight != 0)
    sync_warp()
    for code in range(lane_number(), n_codes, WARP):
        key = float_of(keys[code])
        place = NONE
        if key == key:
            place = 0
            for other in range(n_codes):
                place += np.int64(categorical.comes_before(float_of(keys[other]), other, key, code))
        places[code] = place
    return warp_sum(n_levels)


def _sort_lines(fit: Fit, lines: Array, n_codes: int, n_levels: int, sort_space: Array) -> None:
    """Copy each bin's stats to its place, and turn them into running sums again."""
    places = _places(fit, sort_space)
    for code in range(lane_number(), n_codes, WARP):
        if places[code] != NONE:
            for stat in range(fit.layout.n_stats):
                value = _bin_stat(_line(fit, lines, stat), code)
                sort_space[stat * fit.layout.max_codes + places[code]] = value
    sync_warp()
    for stat in range(fit.layout.n_stats):
        line = _line(fit, sort_space, stat)
        carried = 0
        for start in range(0, n_levels, WARP):
            place = start + lane_number()
            value = 0
            if place < n_levels:
                value = line[place]
            value = carried + warp_running_sum(value)
            carried = from_lane(value, WARP - 1)
            if place < n_levels:
                line[place] = value
    sync_warp()


def _scan_categorical(
    fit: Fit,
    task: Record,
    lines: Array,
    sort_space: Array,
    sort_by: int,
    candidate: Record,
    best: Record,
) -> None:
    """Try the cuts of one order of a feature's levels."""
    n_codes = count_codes(fit.bins, candidate.feature)
    candidate.n_levels = _place_levels(fit, lines, n_codes, sort_by, sort_space)
    _sort_lines(fit, lines, n_codes, candidate.n_levels, sort_space)
    n_cuts = min(candidate.n_levels - 1, select(fit.params.random_thresholds, 1, n_codes))
    for number in range(lane_number(), n_cuts, WARP):
        candidate.cut = number
        if fit.params.random_thresholds:
            set_random_level_cut(task, candidate)
        candidates.clear_sums(candidate, 1)  # NaN is sorted like a level.
        _add_stats(fit, task, candidate, sort_space, candidate.n_levels - 1)
        candidates.consider(fit, task, candidate, best)


def _choose_orders(
    fit: Fit, task: Record, histogram: Array, candidate: Record, orders: Array
) -> int:
    """Read the node's totals from its first feature's lines, and return how many orders to try."""
    last = count_codes(fit.bins, drawn_feature(fit, task.key, task.first_draw)) - 1
    categorical.clear_totals(candidate, orders)
    first_stat = np.int64(fit.layout.has_sums)  # Sums begin at stat 1, and classes at stat 0.
    for stat in range(first_stat, fit.layout.n_stats):
        total = _sum_or_weight(fit, histogram[stat * fit.layout.max_codes + last])
        categorical.add_total(fit, task, candidate, orders, stat, total)
    return categorical.finish_totals(fit, task, candidate, orders)


def _write_sets(
    fit: Fit, task: Record, histogram: Array, sort_space: Array, orders: Array, sets: Array
) -> None:
    """Sort the winning feature's levels again, and note their sides."""
    drawn = 0
    while drawn_feature(fit, task.key, task.first_draw + drawn) != task.feature:
        drawn += 1
    n_codes = count_codes(fit.bins, task.feature)
    sort_by = categorical.sorted_by(fit, orders, task.level_order)
    _place_levels(fit, _feature_lines(fit, histogram, drawn), n_codes, sort_by, sort_space)
    places = _places(fit, sort_space)
    for code in range(lane_number(), n_codes, WARP):
        if places[code] != NONE:
            categorical.add_to_side(fit, sets, code, places[code] > task.cut)


def _gather_bests(fit: Fit, best: Record) -> None:
    """Give lane i of the first warp the best split of warp i."""
    bests = shared_records(BEST, 0)
    if candidates.leading_lane(fit, best) == lane_number():
        copy_record(bests[warp_number()], best)
    sync_block()
    candidates.clear_best(best)
    if thread_number() < block_warps():
        copy_record(best, bests[thread_number()])


def _prefetch_lines(fit: Fit, lines: Array) -> None:
    n_words = fit.layout.n_stats * fit.layout.max_codes
    for word in range(CACHE_LINE_WORDS * lane_number(), n_words, CACHE_LINE_WORDS * WARP):
        prefetch(lines, word)


def scan_histograms(fit: Fit, frontier: Frontier, batch: HistogramBatch) -> None:
    """A block per node of the batch: find its best split, and write that to its task."""
    number = np.int64(frontier.large_tasks[batch.first_slot + block_number()])
    task = frontier.tasks[number]
    histogram = node_histogram(fit, batch.histograms, block_number())
    if task.is_derived:
        parent = node_histogram(fit, batch.parents, task.parent_slot)
        sibling = node_histogram(fit, batch.histograms, frontier.tasks[number ^ 1].slot)
        subtract_histograms(fit, parent, sibling, histogram)

    candidate = local_record(CANDIDATE)
    best = local_record(BEST)
    orders = local_array(np.int64, categorical.ORDER_WORDS)
    sort_space = _line(fit, batch.sort_space, grid_warp() * (fit.layout.n_stats + SORT_LINES))
    candidates.clear_best(best)
    n_orders = 1
    if fit.params.is_general:
        if fit.params.set_words:
            n_orders = _choose_orders(fit, task, histogram, candidate, orders)

    n_drawn = count_drawn(fit, task)
    for drawn in range(warp_number(), n_drawn, block_warps()):
        candidate.draw = task.first_draw + drawn
        candidate.feature = drawn_feature(fit, task.key, candidate.draw)
        lines = _feature_lines(fit, histogram, drawn)
        _prefetch_lines(fit, lines)
        if fit.params.is_general:
            if fit.params.categorical[candidate.feature]:
                n_codes = count_codes(fit.bins, candidate.feature)
                for order in range(n_orders + categorical.count_code_orders(fit, n_codes)):
                    candidate.order = select(order < n_orders, order, CODE_ORDER)
                    sort_by = categorical.sorted_by(fit, orders, candidate.order)
                    _scan_categorical(fit, task, lines, sort_space, sort_by, candidate, best)
                continue
        _scan_ordered(fit, task, lines, candidate, best)

    if block_size() > WARP:
        _gather_bests(fit, best)
    if thread_number() < WARP:
        leader = candidates.leading_lane(fit, best)
        candidates.commit(fit, task, best, leader)
        draws_on = candidates.all_are_constant(best)
        if draws_on and lane_number() == 0 and task.first_draw + n_drawn < fit.bins.n_features:
            task.feature = SEARCH_ON
        if fit.params.is_general:
            sync_warp()
            if categorical.has_categorical_split(fit, task):
                sets = categorical.sets_of(fit, frontier, number)
                _write_sets(fit, task, histogram, sort_space, orders, sets)
