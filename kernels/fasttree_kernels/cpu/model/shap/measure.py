"""Find each split's light child, and how much room a tree's SHAP values need."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, keep_loops_rolled, put
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.cpu.model.shap.state import ShapForest
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK

Array = np.ndarray

_MIN_SHARE = 1e-300  # A pull's sign tells the row's side, so it must not round to 0.


@kernel
def measure_tree(
    forest: ShapForest,
    tree: int,
    leaf_weights: Array,
    n_columns: int,
    scratch: Array,
    feature_uses: Array,
) -> tuple[int, int, int]:
    """Write a tree's `light_shares`, and measure it.

    Parameters
    ----------
    leaf_weights : ndarray of shape (n_leaves,), dtype float64
    n_columns : int
        The width of a prediction.
    scratch : ndarray of shape (3, n_nodes), dtype float64
    feature_uses : ndarray of shape (n_features,), dtype int64
        Zeros.

    Returns
    -------
    max_depth : int
    max_path_features : int
        The most distinct features on one path.
    n_slots : int
        The most slots for means that are in use at once.
    """
    keep_loops_rolled()
    root = get(forest.node_starts, tree)
    n_nodes = scratch.shape[1]

    # From the leaves up. The rows of `scratch` hold each subtree's weight, the slots that its
    # result takes, and the most that it needs on the way.
    result_slots = n_nodes
    peak_slots = 2 * n_nodes
    leaf = len(leaf_weights)
    for position in range(n_nodes - 1, -1, -1):
        link = record_at(forest.nodes, root + position).link
        if link <= 0:
            leaf -= 1
            weight = get(leaf_weights, leaf)
            n_result = np.float64(max(1, -link))
            n_peak = n_result
        else:
            left = position + link
            left_weight = get(scratch, left)
            right_weight = get(scratch, left + 1)
            weight = left_weight + right_weight
            share = select(weight > 0, min(left_weight, right_weight) / weight, 0.5)
            share = max(share, _MIN_SHARE)
            light_is_left = left_weight < right_weight
            put(forest.light_shares, root + position, select(light_is_left, -share, share))
            heavy = left + light_is_left
            light = left + 1 - light_is_left
            n_waiting = get(scratch, result_slots + heavy)  # While the light child is visited.
            n_result = min(n_waiting + get(scratch, result_slots + light), n_columns)
            n_peak = max(
                get(scratch, peak_slots + heavy), n_waiting + get(scratch, peak_slots + light)
            )
        put(scratch, position, weight)
        put(scratch, result_slots + position, n_result)
        put(scratch, peak_slots + position, n_peak)
    n_slots = np.int64(get(scratch, peak_slots))

    # Depth first, with a stack in the second row. A split that has been entered stays on it as
    # ~position, which is negative, until it is left.
    stack = n_nodes
    put(scratch, stack, 0)
    top = 0
    depth = 0
    max_depth = 0
    n_path_features = 0
    max_path_features = 0
    while top >= 0:
        position = np.int64(get(scratch, stack + top))
        is_leaving = position < 0
        node = record_at(forest.nodes, root + select(is_leaving, ~position, position))
        if node.link <= 0:
            max_depth = max(max_depth, depth)
            max_path_features = max(max_path_features, n_path_features)
            top -= 1
            continue
        feature = node.feature & FEATURE_MASK
        n_uses = get(feature_uses, feature)
        if is_leaving:
            put(feature_uses, feature, n_uses - 1)
            n_path_features -= n_uses == 1
            depth -= 1
            top -= 1
        else:
            put(feature_uses, feature, n_uses + 1)
            n_path_features += n_uses == 0
            depth += 1
            put(scratch, stack + top, ~position)
            put(scratch, stack + top + 1, position + node.link)
            put(scratch, stack + top + 2, position + node.link + 1)
            top += 2
    return max_depth, max_path_features, n_slots
