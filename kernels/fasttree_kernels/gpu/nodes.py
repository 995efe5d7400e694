"""Open a level's nodes: stop rules, frames, and the lists of work that the other kernels take."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import WARP, atomic_add_to, atomic_max_to, quotient
from fasttree_kernels.gpu.compiler.threads import (
    grid_thread,
    grid_warp,
    grid_warps,
    lane_number,
    warp_max,
    warp_sum,
)
from fasttree_kernels.gpu.extents import highest_of, lowest_of
from fasttree_kernels.gpu.state import LAST, NONE, Fit, Level, Record
from fasttree_kernels.gpu.targets import target_of
from fasttree_kernels.primitives import bits_of, float_of


def order_of(parent_start: int, depth: int, side: int) -> int:
    """Sorting by this puts trees end to end, and pairs of children in their parents' preorder."""
    return (parent_start << 32) | (depth << 1) | side


def finish_leaf(fit: Fit, task: Record, finished: Record) -> None:
    finished.order = task.order
    finished.feature = task.stop - task.start
    finished.first_item = task.buffer + task.start
    finished.is_plain = lowest_of(task) == highest_of(task) and not fit.has_outputs
    finished.value = lowest_of(task)
    finished.weight = np.float64(task.weight)


def piece_start(fit: Fit, task: Record, piece: int) -> int:
    return task.start + (piece - task.first_piece) * fit.piece_rows


def _radius(fit: Fit, task: Record) -> float:
    if fit.has_outputs and fit.is_poisson:
        largest = 0.0
        for output in range(fit.n_outputs):
            largest = max(largest, target_of(fit, task.buffer + task.start, output))
        return highest_of(task) + largest
    elif fit.has_outputs or fit.is_poisson:
        return highest_of(task)
    else:
        return formulas.radius(lowest_of(task), highest_of(task))


def _is_stale(fit: Fit, task: Record) -> bool:
    if task.weight_scale == 0.0:
        return True
    if fit.float_weights and formulas.stale_weight(task.weight, fit.count_bits):
        return True
    if fit.is_regression:
        needed = formulas.stale_radius(task.weight, task.target_scale, task.sum_scale)
        return not _radius(fit, task) > needed
    else:
        return False


def _finish_frame(fit: Fit, task: Record) -> None:
    """Complete a frame whose weights have their scale."""
    task.centre = 0.0
    task.target_scale = 1.0
    task.sum_scale = 1.0
    if fit.is_regression:
        if fit.float_weights:
            task.sum_scale = formulas.float_sum_scale(task.weight)
        if fit.has_outputs:
            task.centre_row = fit.item_rows[task.buffer + task.start]
        elif not fit.is_poisson:
            task.centre = formulas.centre(lowest_of(task), highest_of(task))
        task.target_scale = formulas.target_scale(_radius(fit, task), task.weight, task.sum_scale)
    if task.depth == 0:
        task.root_weight = np.float64(task.weight) / task.weight_scale


def _open(fit: Fit, level: Level, number: int) -> None:
    task = level.tasks[number]
    counters = level.counters[0]
    n_rows = task.stop - task.start
    level.finished[number].order = LAST
    task.slot = NONE
    task.is_fresh = 0
    task.is_derived = 0
    if n_rows == 0:
        return
    if task.depth >= fit.max_depth or n_rows < fit.min_split or lowest_of(task) == highest_of(task):
        finish_leaf(fit, task, level.finished[number])
        return
    if _is_stale(fit, task):
        task.is_fresh = 1
        if fit.float_weights:
            task.heaviest = 0
            task.coarse_total = 0
            task.weight = 0
        else:
            task.weight_scale = 1.0
            _finish_frame(fit, task)
    task.feature = NONE
    task.n_left = 0
    task.next_bin = LAST
    task.has_missing = 0
    if fit.set_words:
        task.weight_squares = 0
        task.squares = 0
        task.low_squares = 0
    level.open_tasks[atomic_add_to(counters.n_open, 1)] = number
    if n_rows <= fit.small_rows:
        level.small_tasks[atomic_add_to(counters.n_small, 1)] = number
    else:
        task.slot = atomic_add_to(counters.n_large, 1)
        level.large_tasks[task.slot] = number
    n_pieces = (n_rows + fit.piece_rows - 1) >> fit.piece_shift
    first_piece = atomic_add_to(counters.n_pieces, n_pieces)
    task.first_piece = first_piece
    for piece in range(first_piece, first_piece + n_pieces):
        level.pieces[piece].task = number


def _list_chunks(fit: Fit, level: Level, number: int) -> None:
    task = level.tasks[number]
    if task.slot != NONE and not task.is_derived:
        n_further = quotient(task.stop - task.start - 1, fit.chunk_rows)
        if n_further:
            first = atomic_add_to(level.counters[0].n_chunks, n_further)
            for chunk in range(n_further):
                level.chunks[first + chunk].task = number
                level.chunks[first + chunk].number = chunk + 1


def open_nodes(fit: Fit, level: Level) -> None:
    """A thread per pair of siblings."""
    first = 2 * grid_thread()
    if first >= level.n_tasks:
        return
    for number in range(first, first + 2):
        _open(fit, level, number)
    left = level.tasks[first]
    right = level.tasks[first + 1]
    if level.may_subtract and min(left.slot, right.slot) != NONE:
        if not (left.is_fresh or right.is_fresh):
            left.is_derived = left.stop - left.start > right.stop - right.start
            right.is_derived = not left.is_derived
    for number in range(first, first + 2):
        _list_chunks(fit, level, number)


def weigh_pieces(fit: Fit, level: Level, step: int) -> None:
    """Scale the real weights of fresh frames: find the heaviest, a coarse total, then the total."""
    for piece in range(grid_warp(), level.counters[0].n_pieces, grid_warps()):
        task = level.tasks[level.pieces[piece].task]
        if not task.is_fresh:
            continue
        start = piece_start(fit, task, piece)
        heaviest = 0.0
        total = 0
        for item in range(start + lane_number(), min(start + fit.piece_rows, task.stop), WARP):
            weight = fit.item_weights[task.buffer + item]
            if step == 0:
                heaviest = max(heaviest, weight)
            elif step == 1:
                total += formulas.coarse_weight(weight, float_of(task.heaviest))
            else:
                total += formulas.fixed_weight(weight, _weight_scale(fit, task))
        heaviest = warp_max(heaviest)
        total = warp_sum(total)
        if lane_number() == 0:
            if step == 0:
                atomic_max_to(task.heaviest, bits_of(heaviest))
            elif step == 1:
                atomic_add_to(task.coarse_total, total)
            else:
                atomic_add_to(task.weight, total)


def _weight_scale(fit: Fit, task: Record) -> float:
    return formulas.weight_scale(float_of(task.heaviest), task.coarse_total, fit.count_bits)


def finish_frames(fit: Fit, level: Level) -> None:
    """A thread per task, after `weigh_pieces`."""
    if grid_thread() < level.n_tasks:
        task = level.tasks[grid_thread()]
        if task.is_fresh:
            task.weight_scale = _weight_scale(fit, task)
            _finish_frame(fit, task)
