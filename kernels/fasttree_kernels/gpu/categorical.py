"""What both searches need for unordered levels: luck, the orders to try, and the winner's set.

A task has two sets, each with a bit per bin and one for NaN: those that go left, then right.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_LEVELS, MOST_CLASS_ORDERS
from fasttree_kernels.gpu.compiler.language import WARP, atomic_add_to, atomic_or
from fasttree_kernels.gpu.compiler.threads import grid_warp, lane_number, warp_sum
from fasttree_kernels.gpu.nodes import piece_start
from fasttree_kernels.gpu.state import OWN_ORDER, Array, Fit, Level, Record
from fasttree_kernels.gpu.targets import centre_of, count_outputs, fixed_weight_of, target_of
from fasttree_kernels.primitives import select

# A thread's `orders` hold the most even classes, then their evenness, then their weights.
ORDER_WORDS = 3 * MOST_CLASS_ORDERS


def add_squares(fit: Fit, level: Level, n_pieces: int) -> None:
    """A warp per piece: add up the squares of its weights and, for regression, of its targets."""
    if grid_warp() >= n_pieces:
        return
    task = level.tasks[level.pieces[grid_warp()].task]
    start = task.buffer + piece_start(fit, task, grid_warp())
    node_weight = formulas.to_float(task.weight)
    weight_squares = 0
    squares = 0
    low_squares = 0
    stop = min(start + fit.piece_rows, task.buffer + task.stop)
    for item in range(start + lane_number(), stop, WARP):
        weight = fixed_weight_of(fit, task, item)
        weight_squares += formulas.weight_square(weight, node_weight)
        if fit.is_regression:
            for output in range(count_outputs(fit)):
                target = target_of(fit, item, output)
                centre = centre_of(fit, task, output)
                rounded = formulas.rounded_target(target, centre, task.target_scale)
                square = formulas.target_square(rounded, weight, node_weight, task.sum_scale)
                squares += formulas.to_integer(square)
                low_squares += formulas.low_limb(square)
    weight_squares = warp_sum(weight_squares)
    squares = warp_sum(squares)
    low_squares = warp_sum(low_squares)
    if lane_number() == 0:
        atomic_add_to(task.weight_squares, weight_squares)
        atomic_add_to(task.squares, squares)
        atomic_add_to(task.low_squares, low_squares)


def begin_totals(trial: Record, orders: Array) -> None:
    """Until `finish_totals`, `trial.left` adds up the outputs' sums and `.right` their squares."""
    trial.left = 0.0
    trial.right = 0.0
    for word in range(ORDER_WORDS):
        orders[word] = 0


def note_total(fit: Fit, task: Record, trial: Record, orders: Array, lane: int, total: int) -> None:
    """Take in the node's next output's sum, or class's weight. Two-class Gini gives its second."""
    if fit.has_sums:
        trial.left += formulas.to_float(total)
        trial.right += formulas.to_float(total) * formulas.to_float(total)
    else:
        evenness = formulas.evenness(task.weight, total)
        for place in range(MOST_CLASS_ORDERS):
            other_lane = orders[place]
            other_evenness = orders[place + MOST_CLASS_ORDERS]
            other_total = orders[place + 2 * MOST_CLASS_ORDERS]
            if evenness > other_evenness or (evenness == other_evenness and lane < other_lane):
                orders[place] = lane
                orders[place + MOST_CLASS_ORDERS] = evenness
                orders[place + 2 * MOST_CLASS_ORDERS] = total
                lane = other_lane
                evenness = other_evenness
                total = other_total


def finish_totals(fit: Fit, task: Record, trial: Record, orders: Array) -> int:
    """Set the trial's `luck` and `concentration`, and return how many orders to try."""
    weight = formulas.to_float(task.weight)
    trial.concentration = formulas.concentration(task.weight_squares, task.stop - task.start)
    n_orders = count_outputs(fit)
    if fit.is_regression:
        trial.luck = formulas.scatter(task.squares, task.low_squares, trial.right)
        if fit.is_poisson:
            trial.luck = formulas.poisson_penalty(trial.luck, trial.left)
    elif fit.has_sums:
        trial.luck = formulas.two_class_penalty(weight, trial.left)
    else:
        trial.luck = formulas.gini_penalty(weight, formulas.to_float(orders[2 * MOST_CLASS_ORDERS]))
        if fit.is_entropy:
            trial.luck = formulas.entropy_penalty(weight)
        n_orders = 0
        for place in range(MOST_CLASS_ORDERS):
            n_orders += np.int64(orders[place + MOST_CLASS_ORDERS] > 0)
    return select(fit.random_thresholds or fit.n_classes == 2, 1, n_orders)


def tries_own_order(fit: Fit, most_levels: int) -> int:
    return select(fit.random_thresholds or most_levels <= FEW_LEVELS, 0, 1)


def order_lane(fit: Fit, orders: Array, order: int) -> int:
    """The output or class by which an order sorts the levels, or -1 for OWN_ORDER."""
    if order == OWN_ORDER:
        return -1
    elif fit.is_regression:
        return order
    else:
        return select(fit.n_classes == 2, 1, orders[order])


def comes_before(key: float, code: int, other_key: float, other_code: int) -> bool:
    return key < other_key or (key == other_key and code < other_code)


def sets_of(fit: Fit, level: Level, number: int) -> Array:
    return level.sets + 2 * number * fit.set_words


def add_to_set(fit: Fit, sets: Array, code: int, goes_right: bool) -> None:
    atomic_or(sets, np.int64(goes_right) * fit.set_words + (code >> 6), 1 << (code & 63))


def is_in_set(words: Array, code: int) -> bool:
    return (words[code >> 6] >> (code & 63)) & 1 != 0
