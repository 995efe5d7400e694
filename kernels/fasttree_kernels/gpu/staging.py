"""A small node's rows in its warp's shared memory, and sums over them.

Each output of each row is an entry of two words, output by output: the row's weight lane, and its
sum or, where class terms are added up, (class << 16 | row's position), in rising order.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu import candidates
from fasttree_kernels.gpu import categorical as levels
from fasttree_kernels.gpu.compiler.language import WARP
from fasttree_kernels.gpu.compiler.threads import lane_number
from fasttree_kernels.gpu.state import Array, Fit, Record
from fasttree_kernels.gpu.targets import (
    class_of,
    count_outputs,
    fixed_weight_of,
    sum_lane,
    weight_lane,
)
from fasttree_kernels.primitives import select

POSITION_MASK = 0xFFFF


def stage_rows(fit: Fit, task: Record, entries: Array, rows: Array) -> None:
    first = task.buffer + task.start
    n_rows = task.stop - task.start
    for position in range(lane_number(), n_rows, WARP):
        weight = fixed_weight_of(fit, task, first + position)
        rows[position] = fit.item_rows[first + position]
        for output in range(count_outputs(fit)):
            at = output * n_rows
            if fit.has_sums:
                at += position
                second = sum_lane(fit, task, first + position, output, weight)
            else:
                second = (class_of(fit, first + position, output) << 16) | position
                for other in range(n_rows):
                    at += np.int64((class_of(fit, first + other, output) << 16) | other < second)
            entries[2 * at] = weight_lane(fit, weight)
            entries[2 * at + 1] = second


def _ends_class(entries: Array, at: int, n_entries: int) -> bool:
    following = entries[2 * min(at + 1, n_entries - 1) + 1]
    return at + 1 == n_entries or following >> 16 != entries[2 * at + 1] >> 16


def add_up(fit: Fit, task: Record, trial: Record, entries: Array, codes: Array) -> None:
    """Complete a trial on the rows' `codes`."""
    n_rows = task.stop - task.start
    cut = np.int32(trial.cut)
    missing_left = np.int32(
        select(trial.missing_right, -1, candidates.count_bins(fit, trial.feature))
    )
    left_lane = 0
    total = 0
    if fit.has_sums:
        for output in range(count_outputs(fit)):
            own = entries + 2 * output * n_rows
            left_lane = 0
            left = 0
            total = 0
            for at in range(n_rows):
                code = np.int32(codes[at])
                goes_left = code <= cut or code == missing_left
                left_lane += select(goes_left, own[2 * at], 0)
                left += select(goes_left, own[2 * at + 1], 0)
                total += own[2 * at + 1]
            candidates.add_output(fit, task, trial, left_lane, left, total)
    else:
        n_entries = n_rows * count_outputs(fit)
        for at in range(n_entries):
            code = np.int32(codes[entries[2 * at + 1] & POSITION_MASK])
            left_lane += select(code <= cut or code == missing_left, entries[2 * at], 0)
            total += entries[2 * at]
            if _ends_class(entries, at, n_entries):
                candidates.add_class(fit, trial, entries[2 * at + 1] >> 16, left_lane, total)
                left_lane = 0
                total = 0


def note_totals(fit: Fit, task: Record, trial: Record, orders: Array, entries: Array) -> None:
    n_rows = task.stop - task.start
    n_entries = n_rows * count_outputs(fit)
    total = 0
    if fit.has_sums:
        for output in range(count_outputs(fit)):
            total = 0
            for at in range(output * n_rows, (output + 1) * n_rows):
                total += entries[2 * at + 1]
            levels.note_total(fit, task, trial, orders, output, total)
    else:
        for at in range(n_entries):
            total += entries[2 * at] >> fit.count_bits
            if _ends_class(entries, at, n_entries):
                levels.note_total(fit, task, trial, orders, entries[2 * at + 1] >> 16, total)
                total = 0


def key_of(fit: Fit, entries: Array, codes: Array, n_rows: int, lane: int, code: int) -> float:
    """The `level_key` of one code, by an output or class."""
    weight = 0
    total = 0
    if fit.has_sums:
        own = entries + 2 * n_rows * select(fit.is_regression, lane, 0)
        for at in range(n_rows):
            weight += select(codes[at] == code, own[2 * at], 0)
            total += select(codes[at] == code, own[2 * at + 1], 0)
    else:
        for at in range(n_rows * count_outputs(fit)):
            if codes[entries[2 * at + 1] & POSITION_MASK] == code:
                weight += select(at < n_rows, entries[2 * at], 0)
                total += select(entries[2 * at + 1] >> 16 == lane, entries[2 * at], 0)
        total = total >> fit.count_bits
    return formulas.level_key(formulas.to_float(weight >> fit.count_bits), formulas.to_float(total))
