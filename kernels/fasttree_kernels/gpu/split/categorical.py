"""What both searches need for categorical features: the penalty, the orders, and the sets.

A search sorts a node's levels in one or more *orders*, and cuts each like the bins of an ordered
feature. An order sorts by an output's mean or a class's share. To choose the orders and find the
cardinality penalty, a search calls `clear_totals`, `add_total` for each output or class, and then
`finish_totals`.

A task has two sets, each with a bit per bin and one for NaN: the codes that go left, then right.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_LEVELS, MAX_CLASS_ORDERS
from fasttree_kernels.gpu.bitset import add_to_set
from fasttree_kernels.gpu.compiler.language import WARP, Array, Record, atomic_add_to
from fasttree_kernels.gpu.compiler.threads import grid_warp, lane_number, warp_sum
from fasttree_kernels.gpu.node.pieces import piece_start, task_of_piece
from fasttree_kernels.gpu.node.quantiser import centre_of, fixed_weight_of
from fasttree_kernels.gpu.node.rows import count_outputs, target_of
from fasttree_kernels.gpu.node.state import NONE, Fit, Frontier
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MAX_OUTPUTS

CODE_ORDER = MAX_OUTPUTS  # The order that sorts levels by their codes. It follows all others.

# A thread's `orders` hold the most even classes, then their evenness, then their weights.
EVENNESS = MAX_CLASS_ORDERS
CLASS_WEIGHTS = 2 * MAX_CLASS_ORDERS
ORDER_WORDS = 3 * MAX_CLASS_ORDERS


def is_categorical(fit: Fit, feature: int) -> bool:
    if fit.params.is_general:
        return fit.params.categorical[feature]
    else:
        return False


def has_categorical_split(fit: Fit, task: Record) -> bool:
    return task.feature >= 0 and fit.params.categorical[max(task.feature, 0)]


def add_squares(fit: Fit, frontier: Frontier, n_pieces: int) -> None:
    """A warp per piece: add up the squared weights and targets that the penalty needs."""
    if grid_warp() >= n_pieces:
        return
    task = task_of_piece(frontier, grid_warp())
    start = task.buffer + piece_start(fit, task, grid_warp())
    node_weight = formulas.to_float(task.weight)
    weight_squares = 0
    squares = 0
    low_squares = 0
    stop = min(start + fit.tuning.piece_rows, task.buffer + task.stop)
    for entry in range(start + lane_number(), stop, WARP):
        weight = fixed_weight_of(fit, task, entry)
        weight_squares += formulas.weight_square(weight, node_weight)
        if fit.layout.is_regression:
            for output in range(count_outputs(fit)):
                target = target_of(fit, entry, output)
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


def clear_totals(candidate: Record, orders: Array) -> None:
    """Until `finish_totals`, `left_terms` adds up the sums and `right_terms` their squares."""
    candidate.left_terms = 0.0
    candidate.right_terms = 0.0
    for word in range(ORDER_WORDS):
        orders[word] = 0


def _rank_class(task: Record, orders: Array, number: int, weight: int) -> None:
    """Insert a class into `orders` by its evenness. Each class that it displaces moves down."""
    evenness = formulas.evenness(task.weight, weight)
    for place in range(MAX_CLASS_ORDERS):
        other_number = orders[place]
        other_evenness = orders[place + EVENNESS]
        other_weight = orders[place + CLASS_WEIGHTS]
        if evenness > other_evenness or (evenness == other_evenness and number < other_number):
            orders[place] = number
            orders[place + EVENNESS] = evenness
            orders[place + CLASS_WEIGHTS] = weight
            number = other_number
            evenness = other_evenness
            weight = other_weight


def add_total(
    fit: Fit, task: Record, candidate: Record, orders: Array, number: int, total: int
) -> None:
    """Take in the node's sum of the next output, or its weight of class `number`."""
    if fit.layout.has_sums:
        candidate.left_terms += formulas.to_float(total)
        candidate.right_terms += formulas.to_float(total) * formulas.to_float(total)
    else:
        _rank_class(task, orders, number, total)


def finish_totals(fit: Fit, task: Record, candidate: Record, orders: Array) -> int:
    """Set `penalty` and `concentration`, and return the number of orders, without CODE_ORDER."""
    weight = formulas.to_float(task.weight)
    sums = candidate.left_terms
    squared_sums = candidate.right_terms
    candidate.concentration = formulas.concentration(task.weight_squares, task.stop - task.start)
    n_orders = count_outputs(fit)
    if fit.layout.is_regression:
        scatter = formulas.scatter(task.squares, task.low_squares, squared_sums)
        candidate.penalty = fit.criterion.sum_penalty(scatter, sums)
    elif fit.layout.has_sums:
        candidate.penalty = fit.criterion.class_penalty(fit, weight, sums)
    else:
        class_weight = formulas.to_float(orders[CLASS_WEIGHTS])
        candidate.penalty = fit.criterion.class_penalty(fit, weight, class_weight)
        n_orders = 0
        for place in range(MAX_CLASS_ORDERS):
            n_orders += np.int64(orders[place + EVENNESS] > 0)
    return select(fit.params.random_thresholds or fit.targets.n_classes == 2, 1, n_orders)


def count_code_orders(fit: Fit, max_levels: int) -> int:
    """1 if CODE_ORDER may be worth trying for a node of up to `max_levels` levels, else 0."""
    return select(fit.params.random_thresholds or max_levels <= FEW_LEVELS, 0, 1)


def sorted_by(fit: Fit, orders: Array, order: int) -> int:
    """The output or class by which an order sorts the levels, or NONE for CODE_ORDER."""
    if order == CODE_ORDER:
        return NONE
    elif fit.layout.is_regression:
        return order
    else:
        return select(fit.targets.n_classes == 2, 1, orders[order])


def comes_before(key: float, code: int, other_key: float, other_code: int) -> bool:
    return key < other_key or (key == other_key and code < other_code)


def sets_of(fit: Fit, frontier: Frontier, number: int) -> Array:
    return frontier.sets + 2 * number * fit.params.set_words


def add_to_side(fit: Fit, sets: Array, code: int, goes_right: bool) -> None:
    add_to_set(sets, np.int64(goes_right) * fit.params.set_words, code)
