"""Make predictions exactly monotonic, by clipping values to the bounds that splits set."""

import numpy as np

from fasttree.criteria import ABSOLUTE_ERROR, GINI, SQUARED_ERROR
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import map_trees
from fasttree.model.summary import Summary
from fasttree_kernels.cpu.model import summarise
from fasttree_kernels.records import FEATURE_MASK, Trees


def clipped_values(summary: Summary, directions: np.ndarray) -> np.ndarray:
    """(n_nodes,) by id. Below a constrained split, the middle of its sides' values parts them."""
    features = summary.by_id(summary.tree.nodes["feature"])[summary.splits] & FEATURE_MASK
    by_node = np.zeros(summary.n_nodes, np.int8)
    by_node[summary.splits] = directions[features]
    values = summary.values[:, 0].copy()
    lower = np.full(len(values), -np.inf)
    upper = np.full(len(values), np.inf)
    summarise.clip_values(summary.order.right, by_node, values, lower, upper)
    return values


def clip_values(
    trees: Trees, output_spec: OutputSpec, directions: np.ndarray, n_threads: int
) -> Trees:
    """Trees with clipped leaves, and the former values in `node_values`.

    `directions` is that of `Features`. The trees all have one criterion, and are already pruned.
    """
    # Only medians have values of their own at splits.
    criterion = (
        ABSOLUTE_ERROR
        if len(trees.node_impurities)
        else GINI
        if output_spec.n_classes
        else SQUARED_ERROR
    )

    def clip(tree: Trees) -> Trees:
        summary = Summary(tree, output_spec, criterion)
        nodes = tree.nodes.copy()
        nodes["value"][summary.leaf_positions] = clipped_values(summary, directions)[summary.leaves]
        return tree._replace(nodes=nodes, node_values=summary.values[summary.order.ids, 0])

    return map_trees(clip, trees, n_threads) if directions.any() else trees
