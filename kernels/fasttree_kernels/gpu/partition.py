"""Send the items of split nodes to their children in the other buffer, keeping their order."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.candidates import count_bins, has_levels
from fasttree_kernels.gpu.categorical import is_in_set, sets_of
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    atomic_add_to,
    atomic_max_to,
    atomic_min_to,
    ballot,
    copy_record,
    count_bits,
    local_record,
    read,
)
from fasttree_kernels.gpu.compiler.threads import (
    grid_thread,
    grid_warp,
    lane_number,
    warp_min,
    warp_sum,
)
from fasttree_kernels.gpu.extents import measure_outputs, widen_extent
from fasttree_kernels.gpu.nodes import finish_leaf, order_of, piece_start
from fasttree_kernels.gpu.state import BIRTH, LAST, NONE, SEARCH_ON, TASK, Array, Fit, Level, Record
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, MISSING_RIGHT


def count_sides(fit: Fit, level: Level, n_pieces: int) -> None:
    """A warp per piece: note each item's side, and count the left ones."""
    piece = grid_warp()
    if piece >= n_pieces:
        return
    task = level.tasks[level.pieces[piece].task]
    if task.feature < 0:
        return
    column = fit.codes + task.feature
    rows = fit.item_rows + task.buffer
    cut = task.cut
    missing = count_bins(fit, task.feature)
    missing_left = select(task.missing_right, NONE, missing)
    by_level = has_levels(fit, task.feature)
    sets = sets_of(fit, level, level.pieces[piece].task)
    start = piece_start(fit, task, piece)
    n_left = 0
    next_bin = missing
    has_missing = False
    for item in range(start + lane_number(), min(start + fit.piece_rows, task.stop), WARP):
        code = np.int64(read(column, np.int64(read(rows, item)) * fit.n_features))
        goes_left = code <= cut or code == missing_left
        if by_level:
            goes_left = is_in_set(sets, code)
        fit.goes_left[item] = goes_left
        n_left += np.int64(goes_left)
        next_bin = min(next_bin, select(code > cut, code, missing))
        has_missing = has_missing | (code == missing)
    n_left = warp_sum(n_left)
    next_bin = warp_min(next_bin)
    missing_lanes = ballot(has_missing)
    if lane_number() == 0:
        level.pieces[piece].n_left = n_left
        atomic_add_to(task.n_left, n_left)
        atomic_min_to(task.next_bin, next_bin)
        atomic_max_to(task.has_missing, missing_lanes)


def _finish_split(fit: Fit, task: Record, sets: Array, finished: Record) -> None:
    """For levels, the second of `sets` becomes the model's."""
    feature = task.feature
    n_right = task.stop - task.start - task.n_left
    unseen_right = formulas.unseen_missing_goes_right(task.n_left, n_right)
    missing_right = select(task.has_missing, task.missing_right != 0, unseen_right)
    if has_levels(fit, feature):
        if unseen_right:
            for word in range(fit.set_words):
                sets[fit.set_words + word] = ~sets[word]
        missing_right = is_in_set(sets + fit.set_words, count_bins(fit, feature))
        feature += CATEGORICAL
    elif task.next_bin == count_bins(fit, feature):
        finished.value = np.inf
    elif fit.random_thresholds:
        finished.value = task.threshold
    else:
        finished.value = formulas.middle_threshold(
            fit.uppers, fit.starts[feature], fit.lossless[feature], task.cut, task.next_bin
        )
    finished.order = task.order
    finished.child_order = order_of(task.start, task.depth + 1, 0)
    finished.feature = feature + select(missing_right, MISSING_RIGHT, 0)
    finished.first_item = NONE


def _make_child(fit: Fit, task: Record, side: int, child: Record) -> None:
    child.start = task.start + side * task.n_left
    child.stop = select(side, task.stop, task.start + task.n_left)
    child.buffer = fit.n_items - task.buffer
    child.depth = task.depth + 1
    child.order = order_of(task.start, task.depth + 1, side)
    child.weight = select(side, task.weight - task.left_weight, task.left_weight)
    child.key = formulas.child_key(task.key, side)
    child.lowest = LAST
    child.highest = -LAST
    child.first_draw = 0
    child.parent_slot = task.slot
    if fit.is_general:
        direction = fit.directions[task.feature] * (2 * side - 1)
        child.lower = select(direction > 0, task.middle, task.lower)
        child.upper = select(direction < 0, task.middle, task.upper)


def make_children(fit: Fit, level: Level, n_open: int, children: Array) -> None:
    """A thread per open node. One that must search more features takes its first child's place."""
    if grid_thread() >= n_open:
        return
    number = np.int64(level.open_tasks[grid_thread()])
    task = local_record(TASK)
    child = local_record(BIRTH)
    copy_record(task, level.tasks[number])
    level.tasks[number].first_child = 2 * grid_thread()
    for side in range(2):
        copy_record(child, task)
        if task.feature >= 0:
            _make_child(fit, task, side, child)
        elif task.feature == SEARCH_ON and side == 0:
            child.first_draw += fit.max_features
        else:
            child.stop = child.start
        copy_record(children[2 * grid_thread() + side], child)
    if task.feature >= 0:
        _finish_split(fit, task, sets_of(fit, level, number), level.finished[number])
    elif task.feature == NONE:
        finish_leaf(fit, task, level.finished[number])


def move_items(fit: Fit, level: Level, n_pieces: int, children: Array) -> None:
    """A warp per piece: move its items, and widen the children's ranges of targets."""
    piece = grid_warp()
    if piece >= n_pieces:
        return
    task = level.tasks[level.pieces[piece].task]
    if task.feature < 0:
        return
    n_before = 0
    if piece > task.first_piece:
        for earlier in range(task.first_piece + lane_number(), piece, WARP):
            n_before += level.pieces[earlier].n_left
        n_before = warp_sum(n_before)
    first = piece_start(fit, task, piece)
    stop = min(first + fit.piece_rows, task.stop)
    source = task.buffer
    left = fit.n_items - source + task.start + n_before
    right = fit.n_items - source + first + task.n_left - n_before
    left_lowest = np.inf
    left_highest = -np.inf
    right_lowest = np.inf
    right_highest = -np.inf
    for start in range(first, stop, WARP):
        item = min(start + lane_number(), stop - 1)
        is_inside = start + lane_number() < stop
        goes_left = fit.goes_left[item]
        row = read(fit.item_rows, source + item)
        weight = read(fit.item_weights, (source + item) * fit.has_weights)
        if not fit.has_outputs:
            target = read(fit.item_targets, source + item)
        lefts = ballot(is_inside & goes_left)
        n_left_before = count_bits(lefts & ((1 << lane_number()) - 1))
        if is_inside:
            to = select(goes_left, left + n_left_before, right + lane_number() - n_left_before)
            fit.item_rows[to] = row
            if fit.has_weights:
                fit.item_weights[to] = weight
            if not fit.has_outputs:
                fit.item_targets[to] = target
        if not fit.has_outputs:
            if goes_left:
                left_lowest = min(left_lowest, target)
                left_highest = max(left_highest, target)
            else:
                right_lowest = min(right_lowest, target)
                right_highest = max(right_highest, target)
        left += count_bits(lefts)
        right += WARP - count_bits(lefts)
    widen_extent(children[task.first_child], left_lowest, left_highest)
    widen_extent(children[task.first_child + 1], right_lowest, right_highest)


def measure_children(fit: Fit, level: Level, n_pieces: int, children: Array) -> None:
    """For several outputs, after `move_items`: a warp per piece's places in the other buffer."""
    if grid_warp() < n_pieces:
        task = level.tasks[level.pieces[grid_warp()].task]
        if task.feature >= 0:
            start = piece_start(fit, task, grid_warp())
            for side in range(2):
                measure_outputs(
                    fit, children[task.first_child + side], start, start + fit.piece_rows
                )
