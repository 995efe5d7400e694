"""Find the leaves' values from the unrounded targets and weights, and write the final nodes.

A leaf's *parts* are its classes' shares or its outputs' values. A model lists them, in
`mixed_classes` and `mixed_shares`, only if it has more than two classes or several outputs.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import (
    Array,
    Bundle,
    Records,
    block_number,
    block_size,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import block_max, block_sum, grid_thread
from fasttree_kernels.gpu.node.rows import count_outputs, target_of, weight_of
from fasttree_kernels.gpu.node.state import Fit
from fasttree_kernels.primitives import bits_of, select
from fasttree_kernels.records import CATEGORICAL


class BatchLeaves(Bundle):
    """The leaves of a batch of trees, in their final order."""

    finished: Records  # FINISHED: all nodes, in no order
    places: Array  # (n_leaves,) int64: each leaf's place in `finished`
    values: Array  # (n_leaves,) float64
    weights: Array  # (n_leaves,) float64
    impurities: Array  # (n_leaves,) float64, for regression
    lists_parts: int
    n_parts: Array  # (n_leaves,) int32: how many parts each leaf has listed
    part_starts: Array  # (n_leaves,) int64: where its room begins in the next two
    classes: Array  # int32: a part's class or output; -1 where the room is unused
    shares: Array  # float64: a part's share or value


class NodeOrder(Bundle):
    """The final order of a batch's nodes, and where their parts and sets of levels begin."""

    n_nodes: int
    n_trees: int
    places: Array  # (n_nodes,) each node's place in `BatchLeaves.finished`
    orders: Array  # (n_nodes,) each node's `order`, rising
    leaf_counts: Array  # (n_nodes,) the leaves up to and including each node
    mixed_firsts: Array  # (n_leaves + 1,) each leaf's first part
    set_firsts: Array  # (n_nodes + 1,) each node's first word in the sets
    # As in `records.Trees`.
    node_starts: Array
    mixed_starts: Array
    set_starts: Array


def _weight_unit(fit: Fit, first: int, stop: int) -> float:
    """A factor that brings float weights near 1, so that their products cannot underflow."""
    if fit.targets.has_float_weights:
        heaviest = 0.0
        for entry in range(first, stop, block_size()):
            heaviest = max(heaviest, weight_of(fit, entry))
        return formulas.power_of_two(-formulas.exponent(block_max(heaviest)))
    else:
        return 1.0


def _write_part(leaves: BatchLeaves, leaf: int, part: int, label: int, value: float) -> None:
    """Where parts are not listed, the last one is the leaf's value."""
    if thread_number() == 0:
        leaves.values[leaf] = value
        if leaves.lists_parts:
            leaves.classes[leaves.part_starts[leaf] + part] = label
            leaves.shares[leaves.part_starts[leaf] + part] = value
            leaves.n_parts[leaf] = part + 1


def _write_means(
    fit: Fit, leaves: BatchLeaves, leaf: int, first: int, stop: int, share_per_weight: float
) -> None:
    impurity = 0.0
    for output in range(count_outputs(fit)):
        mean = 0.0
        for entry in range(first, stop, block_size()):
            mean += weight_of(fit, entry) * share_per_weight * target_of(fit, entry, output)
        mean = block_sum(mean)
        drift = 0.0  # The rounding error of that mean.
        loss = 0.0
        for entry in range(first, stop, block_size()):
            share = weight_of(fit, entry) * share_per_weight
            target = target_of(fit, entry, output)
            drift += share * (target - mean)
            loss = fit.criterion.add_loss(loss, share, target, mean)
        drift = block_sum(drift)
        loss = block_sum(loss)
        if loss < np.inf:
            mean += drift
            loss = max(0.0, loss - fit.criterion.drift_loss(drift))
        impurity += loss / np.float64(count_outputs(fit))
        _write_part(leaves, leaf, output, output, mean)
    if thread_number() == 0:
        leaves.impurities[leaf] = impurity


def _write_shares(
    fit: Fit, leaves: BatchLeaves, leaf: int, first: int, stop: int, unit: float, total: float
) -> None:
    """One pass per class that the leaf holds, from the lowest. Each also finds the next class."""
    part = 0
    for output in range(count_outputs(fit)):
        current = -1.0  # A pass that only finds the lowest class.
        if not fit.targets.is_multi_output:
            lowest = leaves.finished[leaves.places[leaf]].value
            # Of two classes, only the second's share is kept.
            current = select(fit.targets.n_classes == 2, 1.0, lowest)
        while current < np.inf:
            weight = 0.0
            following = np.inf
            for entry in range(first, stop, block_size()):
                target = target_of(fit, entry, output)
                weight += select(target == current, weight_of(fit, entry) * unit, 0.0)
                following = min(following, select(target > current, target, np.inf))
            if current >= 0.0:
                _write_part(leaves, leaf, part, np.int64(current), block_sum(weight) / total)
                part += 1
            current = -block_max(-following)


def write_leaves(fit: Fit, leaves: BatchLeaves, numbers: Array) -> None:
    """A block per leaf in `numbers`: write its weight, parts and impurity."""
    leaf = numbers[block_number()]
    node = leaves.finished[leaves.places[leaf]]
    n_rows = node.feature
    first = node.first_entry + thread_number()
    stop = node.first_entry + n_rows
    unit = _weight_unit(fit, first, stop)
    total = node.weight
    if fit.targets.has_float_weights:
        total = 0.0
        for entry in range(first, stop, block_size()):
            total += weight_of(fit, entry) * unit
        total = block_sum(total)
    if not node.is_plain:
        if fit.layout.is_regression:
            _write_means(fit, leaves, leaf, first, stop, unit / total)
        else:
            _write_shares(fit, leaves, leaf, first, stop, unit, total)
    if thread_number() == 0:
        leaves.weights[leaf] = total / unit


def write_nodes(order: NodeOrder, leaves: BatchLeaves, words: Array) -> None:
    """A thread per node, in final order: write its `records.NODE` as two words."""
    number = grid_thread()
    if number >= order.n_nodes:
        return
    node = leaves.finished[order.places[number]]
    tree = formulas.count_up_to(order.node_starts, 0, order.n_trees, number) - 1
    value = node.value
    if node.first_entry < 0:
        n_onwards = order.n_nodes - number
        link = formulas.count_up_to(order.orders, number, n_onwards, node.child_order) - 1
        if node.feature & CATEGORICAL:
            value = np.float64(order.set_firsts[number] - order.set_starts[tree])
    else:
        leaf = order.leaf_counts[number] - 1
        value = leaves.values[leaf]
        link = -np.int64(leaves.n_parts[leaf])
        if link != 0:
            value = np.float64(order.mixed_firsts[leaf] - order.mixed_starts[tree])
    words[2 * number] = bits_of(value)
    words[2 * number + 1] = (link << 32) | node.feature
