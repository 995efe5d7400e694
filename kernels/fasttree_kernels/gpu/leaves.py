"""Leaf values from the real targets and weights, a block per leaf, and the finished nodes."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import block_number, block_size, thread_number
from fasttree_kernels.gpu.compiler.threads import block_max, block_sum, grid_thread
from fasttree_kernels.gpu.state import Array, Fit
from fasttree_kernels.gpu.targets import count_outputs, target_of, weight_of
from fasttree_kernels.primitives import bits_of, select
from fasttree_kernels.records import CATEGORICAL

Leaves = Fit

LN_TWO = float(np.log(2))


def _unit(fit: Fit, first: int, stop: int) -> float:
    """What brings real weights near 1, so that their products cannot underflow."""
    if fit.float_weights:
        heaviest = 0.0
        for item in range(first, stop, block_size()):
            heaviest = max(heaviest, weight_of(fit, item))
        return formulas.power_of_two(-formulas.exponent(block_max(heaviest)))
    else:
        return 1.0


def _put(leaves: Leaves, number: int, entry: int, key: int, value: float) -> None:
    """Write a class's share or an output's value. The last one stands as a plain leaf's value."""
    if thread_number() == 0:
        leaves.values[number] = value
        if leaves.has_entries:
            leaves.classes[leaves.room_starts[number] + entry] = key
            leaves.shares[leaves.room_starts[number] + entry] = value
            leaves.n_mixed[number] = entry + 1


def _write_means(
    fit: Fit, leaves: Leaves, number: int, first: int, stop: int, per_weight: float
) -> None:
    impurity = 0.0
    for output in range(count_outputs(fit)):
        mean = 0.0
        for item in range(first, stop, block_size()):
            mean += weight_of(fit, item) * per_weight * target_of(fit, item, output)
        mean = block_sum(mean)
        drift = 0.0
        loss = 0.0
        for item in range(first, stop, block_size()):
            share = weight_of(fit, item) * per_weight
            target = target_of(fit, item, output)
            drift += share * (target - mean)
            if fit.is_poisson:
                if target > 0.0:
                    loss += share * target * formulas.log2(target / mean) * LN_TWO
            else:
                loss += share * (target - mean) * (target - mean)
        drift = block_sum(drift)
        loss = block_sum(loss)
        if loss < np.inf:  # The drift is the rounding error of the first sum.
            mean += drift
            loss = max(0.0, loss - select(fit.is_poisson, drift, drift * drift))
        impurity += loss / np.float64(count_outputs(fit))
        _put(leaves, number, output, output, mean)
    if thread_number() == 0:
        leaves.impurities[number] = impurity


def _write_shares(
    fit: Fit, leaves: Leaves, number: int, first: int, stop: int, unit: float, total: float
) -> None:
    """One pass per class that the leaf holds, from the lowest."""
    entry = 0
    for output in range(count_outputs(fit)):
        current = -1.0
        if not fit.has_outputs:
            current = leaves.finished[leaves.nodes[number]].value
            current = select(fit.n_classes == 2, 1.0, current)  # Only that share is kept.
        while current < np.inf:
            weight = 0.0
            following = np.inf
            for item in range(first, stop, block_size()):
                target = target_of(fit, item, output)
                weight += select(target == current, weight_of(fit, item) * unit, 0.0)
                following = min(following, select(target > current, target, np.inf))
            if current >= 0.0:
                _put(leaves, number, entry, np.int64(current), block_sum(weight) / total)
                entry += 1
            current = -block_max(-following)


def write_leaves(fit: Fit, leaves: Leaves, numbers: Array) -> None:
    """Write one of the leaves `numbers`."""
    number = numbers[block_number()]
    leaf = leaves.finished[leaves.nodes[number]]
    first = leaf.first_item + thread_number()
    stop = leaf.first_item + leaf.feature
    unit = _unit(fit, first, stop)
    total = leaf.weight
    if fit.float_weights:
        total = 0.0
        for item in range(first, stop, block_size()):
            total += weight_of(fit, item) * unit
        total = block_sum(total)
    if not leaf.is_plain:
        if fit.is_regression:
            _write_means(fit, leaves, number, first, stop, unit / total)
        else:
            _write_shares(fit, leaves, number, first, stop, unit, total)
    if thread_number() == 0:
        leaves.weights[number] = total / unit


def write_nodes(tree: Fit, leaves: Leaves, words: Array) -> None:
    """A thread per node, in final order: write its NODE as two words."""
    at = grid_thread()
    if at >= tree.n_nodes:
        return
    node = leaves.finished[tree.places[at]]
    own_tree = formulas.count_up_to(tree.node_starts, 0, tree.n_trees, at) - 1
    value = node.value
    if node.first_item < 0:
        link = formulas.count_up_to(tree.orders, at, tree.n_nodes - at, node.child_order) - 1
        if node.feature & CATEGORICAL:
            value = np.float64(tree.set_firsts[at] - tree.set_starts[own_tree])
    else:
        number = tree.leaf_counts[at] - 1
        value = leaves.values[number]
        link = -np.int64(leaves.n_mixed[number])
        if link != 0:
            value = np.float64(tree.mixed_firsts[number] - tree.mixed_starts[own_tree])
    words[2 * at] = bits_of(value)
    words[2 * at + 1] = (link << 32) | node.feature
