"""Send the entries of split nodes to their children in the other buffer, keeping their order.

The kernels run in this order: `count_sides`, `make_children`, `move_entries`, `measure_children`.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.bitset import is_in_set
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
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
    lower_lanes,
    warp_min,
    warp_sum,
)
from fasttree_kernels.gpu.grow.nodes import finish_leaf, order_of
from fasttree_kernels.gpu.node.bins import code_in_column, column_of, count_bins
from fasttree_kernels.gpu.node.pieces import piece_start, piece_stop, task_of_piece
from fasttree_kernels.gpu.node.rows import weight_index
from fasttree_kernels.gpu.node.state import INHERITED, NONE, SEARCH_ON, TASK, Fit, Frontier
from fasttree_kernels.gpu.node.target_range import clear_range, measure_outputs, widen_range
from fasttree_kernels.gpu.node.values import has_values
from fasttree_kernels.gpu.split.categorical import is_categorical, sets_of
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, MISSING_RIGHT


def count_sides(fit: Fit, frontier: Frontier, n_pieces: int) -> None:
    """A warp per piece: note each entry's side, and count those that go left."""
    piece = grid_warp()
    if piece >= n_pieces:
        return
    task = task_of_piece(frontier, piece)
    if task.feature < 0:
        return
    column = column_of(fit.bins, task.feature)
    rows = fit.scratch.rows + task.buffer
    cut = task.cut
    missing_code = count_bins(fit.bins, task.feature)
    left_missing_code = select(task.missing_right, NONE, missing_code)
    by_level = is_categorical(fit, task.feature)
    by_slot = has_values(fit, task.feature)  # The search has noted the slots that it cut.
    left_set = sets_of(fit, frontier, frontier.pieces[piece].task)
    start = piece_start(fit, task, piece)
    n_left = 0
    next_bin = missing_code
    has_missing = False
    for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
        if by_slot:
            code = np.int64(fit.scratch.slots[entry])
        else:
            code = np.int64(code_in_column(fit.bins, column, read(rows, entry)))
        goes_left = code <= cut or code == left_missing_code
        if by_level:
            goes_left = is_in_set(left_set, code)
        fit.scratch.goes_left[entry] = goes_left
        n_left += np.int64(goes_left)
        next_bin = min(next_bin, select(code > cut, code, missing_code))
        has_missing = has_missing | (code == missing_code)
    n_left = warp_sum(n_left)
    next_bin = warp_min(next_bin)
    missing_lanes = ballot(has_missing)
    if lane_number() == 0:
        frontier.pieces[piece].n_left = n_left
        atomic_add_to(task.n_left, n_left)
        atomic_min_to(task.next_bin, next_bin)
        atomic_max_to(task.has_missing, missing_lanes)


def _finish_split(fit: Fit, task: Record, sets: Array, finished: Record) -> None:
    """For a categorical split, the second of `sets` becomes the model's set."""
    bins = fit.bins
    feature = task.feature
    n_right = task.stop - task.start - task.n_left
    unseen_right = formulas.unseen_missing_goes_right(task.n_left, n_right)
    missing_right = select(task.has_missing, task.missing_right != 0, unseen_right)
    if is_categorical(fit, feature):
        set_words = fit.params.set_words
        if unseen_right:
            for word in range(set_words):
                sets[set_words + word] = ~sets[word]
        missing_right = is_in_set(sets + set_words, count_bins(bins, feature))
        feature += CATEGORICAL
    elif task.next_bin == count_bins(bins, feature):  # Only NaN goes right.
        finished.value = np.inf
    elif fit.params.random_thresholds or has_values(fit, feature):
        finished.value = task.threshold
    else:
        finished.value = formulas.middle_threshold(
            bins.uppers, bins.starts[feature], bins.lossless[feature], task.cut, task.next_bin
        )
    finished.order = task.order
    finished.child_order = order_of(task.start, task.depth + 1, 0)
    finished.feature = feature + select(missing_right, MISSING_RIGHT, 0)
    finished.first_entry = NONE


def _make_child(fit: Fit, task: Record, side: int, child: Record) -> None:
    """`child` begins as a copy of its parent. `side` is 0 for left and 1 for right."""
    child.start = task.start + side * task.n_left
    child.stop = select(side, task.stop, task.start + task.n_left)
    child.buffer = fit.scratch.n_entries - task.buffer
    child.depth = task.depth + 1
    child.order = order_of(task.start, task.depth + 1, side)
    child.weight = select(side, task.weight - task.left_weight, task.left_weight)
    child.key = formulas.child_key(task.key, side)
    clear_range(child)
    child.first_draw = 0
    child.parent_slot = task.slot
    if fit.params.is_general:
        # Positive if a monotonic constraint puts this child above its sibling, negative if below.
        direction = fit.params.directions[task.feature] * (2 * side - 1)
        child.lower = select(direction > 0, task.middle, task.lower)
        child.upper = select(direction < 0, task.middle, task.upper)


def make_children(fit: Fit, frontier: Frontier, n_open: int, children: Array) -> None:
    """A thread per open node: finish it, and write its two tasks of the next frontier.

    A node that must search more features stays unfinished, and takes the first of those tasks.
    """
    if grid_thread() >= n_open:
        return
    number = np.int64(frontier.open_tasks[grid_thread()])
    task = local_record(TASK)
    child = local_record(INHERITED)
    copy_record(task, frontier.tasks[number])
    frontier.tasks[number].first_child = 2 * grid_thread()
    for side in range(2):
        copy_record(child, task)
        if task.feature >= 0:
            _make_child(fit, task, side, child)
        elif task.feature == SEARCH_ON and side == 0:
            child.first_draw += fit.params.max_features
        else:
            child.stop = child.start
        copy_record(children[2 * grid_thread() + side], child)
    if task.feature >= 0:
        _finish_split(fit, task, sets_of(fit, frontier, number), frontier.finished[number])
    elif task.feature == NONE:
        finish_leaf(fit, task, frontier.finished[number])


def _count_left_before(frontier: Frontier, task: Record, piece: int) -> int:
    """How many entries of the node's earlier pieces go left."""
    n_left = 0
    if piece > task.first_piece:
        for earlier in range(task.first_piece + lane_number(), piece, WARP):
            n_left += frontier.pieces[earlier].n_left
        n_left = warp_sum(n_left)
    return n_left


def move_entries(fit: Fit, frontier: Frontier, n_pieces: int, children: Array) -> None:
    """A warp per piece: move its entries and, for one output, widen the children's ranges."""
    scratch = fit.scratch
    piece = grid_warp()
    if piece >= n_pieces:
        return
    task = task_of_piece(frontier, piece)
    if task.feature < 0:
        return
    n_left_before = _count_left_before(frontier, task, piece)
    first = piece_start(fit, task, piece)
    stop = piece_stop(fit, task, first)
    source = task.buffer
    other_buffer = scratch.n_entries - source
    next_left = other_buffer + task.start + n_left_before
    next_right = other_buffer + first + task.n_left - n_left_before
    left_lowest = np.inf
    left_highest = -np.inf
    right_lowest = np.inf
    right_highest = -np.inf
    for start in range(first, stop, WARP):
        # Lanes past the end read the last entry again, since all must reach the ballot.
        entry = min(start + lane_number(), stop - 1)
        is_inside = start + lane_number() < stop
        goes_left = scratch.goes_left[entry]
        row = read(scratch.rows, source + entry)
        weight = read(scratch.weights, weight_index(fit, source + entry))
        if not fit.targets.is_multi_output:
            target = read(scratch.targets, source + entry)
        left_lanes = ballot(is_inside & goes_left)
        left_rank = count_bits(left_lanes & lower_lanes())
        if is_inside:
            moved = select(goes_left, next_left + left_rank, next_right + lane_number() - left_rank)
            scratch.rows[moved] = row
            if fit.targets.has_weights:
                scratch.weights[moved] = weight
            if not fit.targets.is_multi_output:
                scratch.targets[moved] = target
        if not fit.targets.is_multi_output:
            if goes_left:
                left_lowest = min(left_lowest, target)
                left_highest = max(left_highest, target)
            else:
                right_lowest = min(right_lowest, target)
                right_highest = max(right_highest, target)
        next_left += count_bits(left_lanes)
        next_right += WARP - count_bits(left_lanes)
    widen_range(children[task.first_child], left_lowest, left_highest)
    widen_range(children[task.first_child + 1], right_lowest, right_highest)


def measure_children(fit: Fit, frontier: Frontier, n_pieces: int, children: Array) -> None:
    """For several outputs: a warp per piece measures what now lies there in the other buffer."""
    if grid_warp() < n_pieces:
        task = task_of_piece(frontier, grid_warp())
        if task.feature >= 0:
            start = piece_start(fit, task, grid_warp())
            for side in range(2):
                child = children[task.first_child + side]
                measure_outputs(fit, child, start, start + fit.tuning.piece_rows)
