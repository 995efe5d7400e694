"""Send rows down trees, a level at a time."""

import numpy as np

from fasttree_kernels.records import FEATURE_MASK, MISSING_RIGHT, Trees


def find_leaves(trees: Trees, tree: int, rows: np.ndarray) -> np.ndarray:
    """(n_rows,) the position of each row's leaf among one tree's nodes."""
    nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
    positions = np.zeros(len(rows), np.int64)
    while len(moving := np.flatnonzero(nodes["link"][positions] > 0)):
        splits = nodes[positions[moving]]
        x = rows[moving, splits["feature"] & FEATURE_MASK].astype(np.float64)
        goes_right = np.where(np.isnan(x), splits["feature"] >= MISSING_RIGHT, x > splits["value"])
        positions[moving] += splits["link"] + goes_right
    return positions


def leaf_values(trees: Trees, tree: int, positions: np.ndarray, n_classes: int) -> np.ndarray:
    """(n_rows, 1) the leaves' values or, with more than two classes, (n_rows, n_classes) shares."""
    leaves = trees.nodes[trees.node_starts[tree] + positions]
    if n_classes <= 2:
        return leaves["value"][:, None]
    shares = np.zeros((len(leaves), n_classes))
    for row, (value, _, link) in enumerate(leaves.tolist()):
        if link == 0:
            shares[row, int(value)] = 1.0
        else:
            entries = trees.mixed_starts[tree] + int(value) + np.arange(-link)
            shares[row, trees.mixed_classes[entries]] = trees.mixed_shares[entries]
    return shares
