"""Give trees that were grown by absolute error their medians."""

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.grow.node_medians import count_rows, describe_nodes
from fasttree_kernels.cpu.grow.state import ROW_MASK
from fasttree_kernels.records import Trees


def with_medians(trees: Trees, context: CpuContext, items: np.ndarray, roots: np.ndarray) -> Trees:
    """`items` are as growth left them, from the TASK `roots`. The trees' leaves are changed."""
    words = items[: 2 * roots["stop"][-1] : 2]
    rows = words & ROW_MASK
    links = trees.nodes["link"].copy()
    weights = (
        context.data.weights[rows] if context.float_weights else (words >> 32).astype(np.float64)
    )
    counts = trees.nodes["feature"].astype(np.int64)
    starts = np.empty(len(links), np.int64)
    starts[trees.node_starts[:-1]] = roots["start"]
    count_rows(links, counts, starts)
    owners = np.arange(len(roots)).repeat(roots["stop"] - roots["start"])
    targets = context.request.targets.values.reshape(context.n_rows, -1)
    results = np.empty((targets.shape[1], len(links), 2))
    for column, own in zip(targets.T, results, strict=True):
        values = column[rows]
        node = 0
        order = np.lexsort((rows, values, owners))
        inputs = ((links, counts, starts), (values, weights), order, np.empty_like(order), own)
        while node := describe_nodes(*inputs, node):
            raise_if_cancelled()
    medians = results[..., 0].T
    impurities = results[..., 1].mean(axis=0)
    is_leaf = links <= 0
    if len(results) == 1:
        trees.nodes["value"][is_leaf] = medians[is_leaf, 0]
    else:
        tree_numbers = np.searchsorted(trees.node_starts, np.flatnonzero(is_leaf), "right") - 1
        firsts = trees.mixed_starts[tree_numbers] + trees.nodes["value"][is_leaf].astype(np.int64)
        trees.mixed_shares[firsts[:, None] + np.arange(len(results))] = medians[is_leaf]
    return trees._replace(
        leaf_impurities=impurities[is_leaf], node_values=medians.ravel(), node_impurities=impurities
    )
