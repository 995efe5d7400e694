"""Make predictions exactly monotonic, by clipping values to the bounds that splits set."""

import numpy as np

from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import map_trees
from fasttree.model.summary import NodeValues
from fasttree_kernels.cpu.model import summarise
from fasttree_kernels.records import FEATURE_MASK, Trees


def _clip(unclipped: NodeValues, directions: np.ndarray) -> tuple[np.ndarray, ...]:
    """(n_nodes,) by id: the clipped values, and their lower and upper bounds."""
    features = unclipped.by_id(unclipped.tree.nodes["feature"])[unclipped.splits] & FEATURE_MASK
    node_directions = np.zeros(unclipped.n_nodes, np.int8)
    node_directions[unclipped.splits] = directions[features]
    values = unclipped.values[:, 0].copy()
    lower = np.full(len(values), -np.inf)
    upper = np.full(len(values), np.inf)
    summarise.clip_values(unclipped.order.right, node_directions, values, lower, upper)
    return values, lower, upper


def clipped_values(unclipped: NodeValues, directions: np.ndarray) -> np.ndarray:
    """(n_nodes,) by id. The middle of a constrained split's two values bounds both subtrees."""
    return _clip(unclipped, directions)[0]


def leaf_bounds(tree: Trees, output_spec: OutputSpec, directions: np.ndarray | None) -> np.ndarray:
    """(2, n_leaves) the lowest and the highest value that each leaf may have, in preorder."""
    if directions is None:
        return np.tile([[-np.inf], [np.inf]], len(tree.leaf_weights))
    unclipped = NodeValues(tree, output_spec, len(tree.node_impurities) > 0)
    return np.array(_clip(unclipped, directions)[1:])[:, unclipped.order.right < 0]


def clip_values(
    trees: Trees, output_spec: OutputSpec, directions: np.ndarray, n_threads: int
) -> Trees:
    """Trees with clipped leaves, and the unclipped values in `node_values`.

    `directions` is that of `Features`. The trees all have one criterion, and are already pruned.
    """
    uses_medians = len(trees.node_impurities) > 0  # No other trees store these.

    def clip(tree: Trees) -> Trees:
        unclipped = NodeValues(tree, output_spec, uses_medians)
        clipped = clipped_values(unclipped, directions)
        nodes = tree.nodes.copy()
        nodes["value"][unclipped.leaf_positions] = clipped[unclipped.leaves]
        return tree._replace(nodes=nodes, node_values=unclipped.values[unclipped.order.ids, 0])

    return map_trees(clip, trees, n_threads) if directions.any() else trees
