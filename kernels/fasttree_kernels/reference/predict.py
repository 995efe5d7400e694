"""Send rows down trees, one depth at a time."""

import numpy as np

from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT, Trees
from fasttree_kernels.reference.level_sets import levels_go_right


def find_leaves(trees: Trees, tree: int, rows: np.ndarray) -> np.ndarray:
    """(n_rows,) the position of each row's leaf among one tree's nodes."""
    nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
    level_sets = trees.level_sets[trees.set_starts[tree] :]
    positions = np.zeros(len(rows), np.int64)
    while len(moving := np.flatnonzero(nodes["link"][positions] > 0)):  # Rows not yet at a leaf.
        splits = nodes[positions[moving]]
        x = rows[moving, splits["feature"] & FEATURE_MASK].astype(np.float64)
        missing_goes_right = splits["feature"] & MISSING_RIGHT != 0
        goes_right = np.where(np.isnan(x), missing_goes_right, x > splits["value"])
        is_categorical = (splits["feature"] & CATEGORICAL != 0) & ~np.isnan(x)
        levels = x[is_categorical].astype(np.int64)
        goes_right[is_categorical] = levels_go_right(level_sets, splits[is_categorical], levels)
        positions[moving] += splits["link"] + goes_right
    return positions


def leaf_values(trees: Trees, tree: int, positions: np.ndarray, width: int) -> np.ndarray:
    """(n_rows, width) what the leaves predict: one number, or one for each class or output."""
    leaves = trees.nodes[trees.node_starts[tree] + positions]
    if width == 1:
        return leaves["value"][:, None]
    shares = np.zeros((len(leaves), width))
    for row, (value, _, link) in enumerate(leaves.tolist()):
        if link == 0:
            shares[row, int(value)] = 1.0
        else:
            entries = trees.mixed_starts[tree] + int(value) + np.arange(-link)
            shares[row, trees.mixed_classes[entries]] = trees.mixed_shares[entries]
    return shares
