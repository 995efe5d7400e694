"""Give every node its medians, in trees of a criterion that `uses_medians`."""

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.grow.node_medians import (
    NodeRanges,
    SortedTargets,
    complete_ranges,
    find_medians,
)
from fasttree_kernels.records import Trees


def node_ranges(trees: Trees, roots: np.ndarray) -> NodeRanges:
    """Which entries each node owns, in trees that have just grown from the TASK `roots`."""
    starts = np.empty(len(trees.nodes), np.int64)
    starts[trees.node_starts[:-1]] = roots["start"]
    leaf_counts = trees.nodes["feature"].astype(np.int64)
    ranges = NodeRanges(links=trees.nodes["link"].copy(), starts=starts, counts=leaf_counts)
    complete_ranges(ranges)
    return ranges


def _write_leaf_values(trees: Trees, is_leaf: np.ndarray, medians: np.ndarray) -> None:
    """`medians` has the shape (n_nodes, n_outputs)."""
    n_outputs = medians.shape[1]
    if n_outputs == 1:
        trees.nodes["value"][is_leaf] = medians[is_leaf, 0]
        return
    tree_numbers = np.searchsorted(trees.node_starts, np.flatnonzero(is_leaf), "right") - 1
    firsts = trees.mixed_starts[tree_numbers] + trees.nodes["value"][is_leaf].astype(np.int64)
    trees.mixed_shares[firsts[:, None] + np.arange(n_outputs)] = medians[is_leaf]


def with_medians(
    trees: Trees, context: CpuContext, entries: np.ndarray, roots: np.ndarray
) -> Trees:
    """The trees with all nodes' medians and errors. Their leaves are changed in place.

    `entries` are as growth left them, from the TASK `roots`.
    """
    entries = entries[: roots["stop"][-1]]
    rows = entries["row"].astype(np.intp)
    if context.has_float_weights:
        weights = context.data.targets.float_weights[rows]
    else:
        weights = entries["weight"].astype(np.float64)
    tree_numbers = np.arange(len(roots)).repeat(roots["stop"] - roots["start"])
    ranges = node_ranges(trees, roots)

    outputs = context.request.targets.values.reshape(context.n_rows, -1).T
    medians = np.empty((len(outputs), len(trees.nodes)))
    errors = np.empty_like(medians)
    for number, output in enumerate(outputs):
        targets = output[rows]
        order = np.lexsort((rows, targets, tree_numbers))
        column = SortedTargets(
            targets=targets, weights=weights, order=order, spare=np.empty_like(order)
        )
        next_node = 0
        while next_node := find_medians(ranges, column, medians[number], errors[number], next_node):
            raise_if_cancelled()

    is_leaf = ranges.links <= 0
    impurities = errors.mean(axis=0)
    _write_leaf_values(trees, is_leaf, medians.T)
    return trees._replace(
        leaf_impurities=impurities[is_leaf],
        node_values=medians.T.ravel(),
        node_impurities=impurities,
    )
