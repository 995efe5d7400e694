"""Leaf values from the real targets and weights, a block per leaf, and the finished nodes."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.language import block_number, block_size, thread_number
from fasttree_kernels.gpu.state import Array, Fit, Record
from fasttree_kernels.gpu.threads import block_max, block_sum, grid_thread
from fasttree_kernels.primitives import bits_of, select

Leaves = Fit


def _unit(fit: Fit, first: int, stop: int) -> float:
    """What brings real weights near 1, so that their products cannot underflow."""
    if fit.real_weights:
        heaviest = 0.0
        for item in range(first, stop, block_size()):
            heaviest = max(heaviest, fit.item_weights[item])
        return formulas.power_of_two(-formulas.exponent(block_max(heaviest)))
    else:
        return 1.0


def _mean(fit: Fit, leaves: Leaves, number: int, first: int, stop: int, per_weight: float) -> float:
    mean = 0.0
    for item in range(first, stop, block_size()):
        mean += fit.item_weights[item] * per_weight * fit.item_targets[item]
    mean = block_sum(mean)
    drift = 0.0
    squares = 0.0
    for item in range(first, stop, block_size()):
        deviation = fit.item_targets[item] - mean
        part = fit.item_weights[item] * per_weight * deviation
        drift += part
        squares += part * deviation
    drift = block_sum(drift)
    squares = block_sum(squares)
    if squares < np.inf:  # The drift is the rounding error of the first sum.
        mean += drift
        squares = max(0.0, squares - drift * drift)
    if thread_number() == 0:
        leaves.variances[number] = squares
    return mean


def _write_shares(
    fit: Fit, leaves: Leaves, number: int, first: int, stop: int, unit: float, total: float
) -> float:
    """One pass per class that the leaf holds, from the lowest; return the last one's share."""
    current = leaves.finished[leaves.nodes[number]].value
    share = 0.0
    n_classes = 0
    while current < np.inf:
        weight = 0.0
        following = np.inf
        for item in range(first, stop, block_size()):
            target = np.float64(fit.item_targets[item])
            weight += select(target == current, fit.item_weights[item] * unit, 0.0)
            following = min(following, select(target > current, target, np.inf))
        share = block_sum(weight) / total
        if thread_number() == 0 and fit.n_lanes > 2:
            leaves.classes[leaves.room_starts[number] + n_classes] = np.int32(current)
            leaves.shares[leaves.room_starts[number] + n_classes] = share
            leaves.n_mixed[number] = n_classes + 1
        current = -block_max(-following)
        n_classes += 1
    return share


def _write_leaf(fit: Fit, leaves: Leaves, number: int, leaf: Record) -> None:
    first = leaf.first_item + thread_number()
    stop = leaf.first_item + leaf.feature
    unit = _unit(fit, first, stop)
    total = leaf.weight
    if fit.real_weights:
        total = 0.0
        for item in range(first, stop, block_size()):
            total += fit.item_weights[item] * unit
        total = block_sum(total)
    value = leaf.value
    if not leaf.is_pure:
        if fit.is_regression:
            value = _mean(fit, leaves, number, first, stop, unit / total)
        else:
            value = _write_shares(fit, leaves, number, first, stop, unit, total)
    if thread_number() == 0:
        leaves.values[number] = value
        leaves.weights[number] = total / unit


def write_leaves(fit: Fit, leaves: Leaves, numbers: Array) -> None:
    """Write one of the leaves `numbers`."""
    number = numbers[block_number()]
    _write_leaf(fit, leaves, number, leaves.finished[leaves.nodes[number]])


def write_nodes(tree: Fit, leaves: Leaves, words: Array) -> None:
    """A thread per node, in final order: write its NODE as two words."""
    at = grid_thread()
    if at >= tree.n_nodes:
        return
    node = leaves.finished[tree.places[at]]
    value = node.value
    if node.first_item < 0:
        link = formulas.count_up_to(tree.orders, at, tree.n_nodes - at, node.child_order) - 1
    else:
        number = tree.leaf_counts[at] - 1
        value = leaves.values[number]
        link = -np.int64(leaves.n_mixed[number])
        if link != 0:
            own_tree = formulas.count_up_to(tree.node_starts, 0, tree.n_trees, at) - 1
            value = np.float64(tree.mixed_firsts[number] - tree.mixed_starts[own_tree])
    words[2 * at] = bits_of(value)
    words[2 * at + 1] = (link << 32) | node.feature
