"""Choose a node's fixed-point scales, and turn its weights and targets into stats.

A child keeps its parent's scales until they are stale, which is when they lose too many bits.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import WARP, Record, atomic_add_to, atomic_max_to
from fasttree_kernels.gpu.compiler.threads import (
    grid_thread,
    grid_warp,
    grid_warps,
    lane_number,
    warp_max,
    warp_sum,
)
from fasttree_kernels.gpu.node.pieces import piece_start, piece_stop, task_of_piece
from fasttree_kernels.gpu.node.rows import row_target, target_of, weight_of
from fasttree_kernels.gpu.node.state import Fit, Frontier
from fasttree_kernels.gpu.node.target_range import highest_of, lowest_of
from fasttree_kernels.primitives import bits_of, float_of

# Float weights get their scale in three launches of `weigh_pieces`.
FIND_HEAVIEST = 0
ADD_COARSE_WEIGHTS = 1
ADD_FIXED_WEIGHTS = 2
WEIGHING_STEPS = (FIND_HEAVIEST, ADD_COARSE_WEIGHTS, ADD_FIXED_WEIGHTS)


def fixed_weight_of(fit: Fit, task: Record, entry: int) -> int:
    if fit.targets.has_float_weights:
        return formulas.fixed_weight(weight_of(fit, entry), task.weight_scale)
    else:
        return np.int64(weight_of(fit, entry))


def weight_stat(fit: Fit, weight: int) -> int:
    """The weight stat of one row. It counts the row only if there are bits for that."""
    return (weight << fit.layout.count_bits) + min(fit.layout.count_bits, 1)


def weight_in(fit: Fit, stat: int) -> int:
    """A weight stat's weight, without its count of rows."""
    return stat >> fit.layout.count_bits


def centre_of(fit: Fit, task: Record, output: int) -> float:
    """What is taken off a regression target before it is scaled."""
    if fit.targets.is_multi_output and fit.criterion.CENTRES_TARGETS:
        return row_target(fit, task.centre_row, output)
    else:
        return task.centre


def sum_stat(fit: Fit, task: Record, entry: int, output: int, weight: int) -> int:
    """What an entry of fixed-point `weight` adds to an output's sum."""
    target = target_of(fit, entry, output)
    if fit.layout.is_regression:
        return fit.criterion.fixed_sum(task, target, weight, centre_of(fit, task, output))
    else:  # The target is 0 or 1, so the sum is the second class's weight.
        return formulas.fixed_sum(target, weight, task.centre, task.target_scale, task.sum_scale)


def _radius(fit: Fit, task: Record) -> float:
    """How far a target can lie from its centre."""
    if fit.criterion.CENTRES_TARGETS:
        if fit.targets.is_multi_output:
            return highest_of(task)
        else:
            return formulas.radius(lowest_of(task), highest_of(task))
    elif fit.targets.is_multi_output:
        largest = 0.0  # Of the first row, from which the range is measured.
        for output in range(fit.targets.n_outputs):
            largest = max(largest, target_of(fit, task.buffer + task.start, output))
        return highest_of(task) + largest
    else:
        return highest_of(task)


def _is_stale(fit: Fit, task: Record) -> bool:
    if task.weight_scale == 0.0:  # A root has no scales yet.
        return True
    if fit.targets.has_float_weights and formulas.stale_weight(task.weight, fit.layout.count_bits):
        return True
    if fit.layout.is_regression:
        min_radius = formulas.stale_radius(task.weight, task.target_scale, task.sum_scale)
        return not _radius(fit, task) > min_radius
    else:
        return False


def _scale_targets(fit: Fit, task: Record) -> None:
    """Complete the scales of a node that has its `weight_scale` and `weight`."""
    task.centre = 0.0
    task.target_scale = 1.0
    task.sum_scale = 1.0
    if fit.layout.is_regression:
        if fit.targets.has_float_weights:
            task.sum_scale = formulas.float_sum_scale(task.weight)
        if fit.targets.is_multi_output:
            task.centre_row = fit.scratch.rows[task.buffer + task.start]
        elif fit.criterion.CENTRES_TARGETS:
            task.centre = formulas.centre(lowest_of(task), highest_of(task))
        task.target_scale = formulas.target_scale(_radius(fit, task), task.weight, task.sum_scale)
    if task.depth == 0:
        task.root_weight = np.float64(task.weight) / task.weight_scale


def renew_stale_scales(fit: Fit, task: Record) -> None:
    """With float weights this only prepares for `weigh_pieces` and `finish_scales`."""
    if _is_stale(fit, task):
        task.has_new_scales = 1
        if fit.targets.has_float_weights:
            task.heaviest = 0
            task.coarse_total = 0
            task.weight = 0
        else:
            task.weight_scale = 1.0
            _scale_targets(fit, task)


def _weight_scale(fit: Fit, task: Record) -> float:
    return formulas.weight_scale(float_of(task.heaviest), task.coarse_total, fit.layout.count_bits)


def weigh_pieces(fit: Fit, frontier: Frontier, step: int) -> None:
    """A warp per piece, in turns: take one of the WEIGHING_STEPS for the nodes with new scales."""
    for piece in range(grid_warp(), frontier.counters[0].n_pieces, grid_warps()):
        task = task_of_piece(frontier, piece)
        if not task.has_new_scales:
            continue
        start = piece_start(fit, task, piece)
        heaviest = 0.0
        total = 0
        for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
            weight = fit.scratch.weights[task.buffer + entry]
            if step == FIND_HEAVIEST:
                heaviest = max(heaviest, weight)
            elif step == ADD_COARSE_WEIGHTS:
                total += formulas.coarse_weight(weight, float_of(task.heaviest))
            else:
                total += formulas.fixed_weight(weight, _weight_scale(fit, task))
        heaviest = warp_max(heaviest)
        total = warp_sum(total)
        if lane_number() == 0:
            if step == FIND_HEAVIEST:
                atomic_max_to(task.heaviest, bits_of(heaviest))
            elif step == ADD_COARSE_WEIGHTS:
                atomic_add_to(task.coarse_total, total)
            else:
                atomic_add_to(task.weight, total)


def finish_scales(fit: Fit, frontier: Frontier) -> None:
    """A thread per task, after `weigh_pieces`."""
    if grid_thread() < frontier.n_tasks:
        task = frontier.tasks[grid_thread()]
        if task.has_new_scales:
            task.weight_scale = _weight_scale(fit, task)
            _scale_targets(fit, task)
