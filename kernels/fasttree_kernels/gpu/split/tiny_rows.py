"""A tiny node's rows in its warp's shared memory, and sums over them.

`pairs` has two words for each output and row, output by output. The first is the row's weight
stat. Where searches read sums, the second is the row's sum. Where they read classes, it is a
*tag*, (class << 16) | the row's position in the node, and the pairs are sorted by their tags.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import WARP, Array, Record
from fasttree_kernels.gpu.compiler.threads import lane_number
from fasttree_kernels.gpu.node.bins import count_bins
from fasttree_kernels.gpu.node.quantiser import fixed_weight_of, sum_stat, weight_in, weight_stat
from fasttree_kernels.gpu.node.rows import class_of, count_outputs
from fasttree_kernels.gpu.node.state import NONE, Fit
from fasttree_kernels.gpu.split import candidates, categorical
from fasttree_kernels.primitives import select

POSITION_BITS = 16
POSITION_MASK = (1 << POSITION_BITS) - 1


def _tag(fit: Fit, first_entry: int, position: int, output: int) -> int:
    return (class_of(fit, first_entry + position, output) << POSITION_BITS) | position


def _pair_weight_stat(pairs: Array, i: int) -> int:
    return pairs[2 * i]


def _pair_sum(pairs: Array, i: int) -> int:
    return pairs[2 * i + 1]


def _pair_class(pairs: Array, i: int) -> int:
    return pairs[2 * i + 1] >> POSITION_BITS


def _pair_position(pairs: Array, i: int) -> int:
    return pairs[2 * i + 1] & POSITION_MASK


def _ends_class(pairs: Array, i: int, n_pairs: int) -> bool:
    next_class = _pair_class(pairs, min(i + 1, n_pairs - 1))
    return i + 1 == n_pairs or next_class != _pair_class(pairs, i)


def stage_rows(fit: Fit, task: Record, pairs: Array, rows: Array) -> None:
    """Write a node's `pairs`, and its row numbers to `rows`."""
    first = task.buffer + task.start
    n_rows = task.stop - task.start
    for position in range(lane_number(), n_rows, WARP):
        weight = fixed_weight_of(fit, task, first + position)
        rows[position] = fit.scratch.rows[first + position]
        for output in range(count_outputs(fit)):
            i = output * n_rows
            if fit.layout.has_sums:
                i += position
                second_word = sum_stat(fit, task, first + position, output, weight)
            else:
                second_word = _tag(fit, first, position, output)
                for other in range(n_rows):  # Its place is the number of lower tags.
                    i += np.int64(_tag(fit, first, other, output) < second_word)
            pairs[2 * i] = weight_stat(fit, weight)
            pairs[2 * i + 1] = second_word


def add_stats(fit: Fit, task: Record, candidate: Record, pairs: Array, codes: Array) -> None:
    """Add every output or class to a candidate. `codes` are the rows', in its feature."""
    n_rows = task.stop - task.start
    cut = np.int32(candidate.cut)
    left_missing_code = np.int32(
        select(candidate.missing_right, NONE, count_bins(fit.bins, candidate.feature))
    )
    left_stat = 0
    total = 0
    if fit.layout.has_sums:
        for output in range(count_outputs(fit)):
            output_pairs = pairs + 2 * output * n_rows
            left_stat = 0
            left_sum = 0
            total = 0
            for i in range(n_rows):
                code = np.int32(codes[i])
                goes_left = code <= cut or code == left_missing_code
                left_stat += select(goes_left, _pair_weight_stat(output_pairs, i), 0)
                left_sum += select(goes_left, _pair_sum(output_pairs, i), 0)
                total += _pair_sum(output_pairs, i)
            candidates.add_output(fit, task, candidate, left_stat, left_sum, total)
    else:
        n_pairs = n_rows * count_outputs(fit)
        for i in range(n_pairs):
            code = np.int32(codes[_pair_position(pairs, i)])
            goes_left = code <= cut or code == left_missing_code
            left_stat += select(goes_left, _pair_weight_stat(pairs, i), 0)
            total += _pair_weight_stat(pairs, i)
            if _ends_class(pairs, i, n_pairs):
                candidates.add_class(fit, candidate, _pair_class(pairs, i), left_stat, total)
                left_stat = 0
                total = 0


def choose_orders(fit: Fit, task: Record, candidate: Record, orders: Array, pairs: Array) -> int:
    """Add up the node's totals, and return how many orders of levels to try."""
    categorical.clear_totals(candidate, orders)
    n_rows = task.stop - task.start
    n_pairs = n_rows * count_outputs(fit)
    total = 0
    if fit.layout.has_sums:
        for output in range(count_outputs(fit)):
            total = 0
            for i in range(output * n_rows, (output + 1) * n_rows):
                total += _pair_sum(pairs, i)
            categorical.add_total(fit, task, candidate, orders, output, total)
    else:
        for i in range(n_pairs):
            total += weight_in(fit, _pair_weight_stat(pairs, i))
            if _ends_class(pairs, i, n_pairs):
                categorical.add_total(fit, task, candidate, orders, _pair_class(pairs, i), total)
                total = 0
    return categorical.finish_totals(fit, task, candidate, orders)


def sort_key(fit: Fit, pairs: Array, codes: Array, n_rows: int, sort_by: int, code: int) -> float:
    """The `formulas.level_key` of one code, by an output or class."""
    stat = 0
    total = 0
    if fit.layout.has_sums:
        output_pairs = pairs + 2 * n_rows * select(fit.layout.is_regression, sort_by, 0)
        for i in range(n_rows):
            stat += select(codes[i] == code, _pair_weight_stat(output_pairs, i), 0)
            total += select(codes[i] == code, _pair_sum(output_pairs, i), 0)
    else:
        for i in range(n_rows * count_outputs(fit)):
            if codes[_pair_position(pairs, i)] == code:
                stat += select(i < n_rows, _pair_weight_stat(pairs, i), 0)  # Each row counts once.
                total += select(_pair_class(pairs, i) == sort_by, _pair_weight_stat(pairs, i), 0)
        total = weight_in(fit, total)
    return formulas.level_key(formulas.to_float(weight_in(fit, stat)), formulas.to_float(total))
