"""Path lengths and anomaly scores. An isolation tree's leaves hold their path lengths."""

from typing import Any

import numpy as np

from fasttree.model.summary import TreeStructure
from fasttree_kernels.records import Trees


def average_path_length(n_rows: Any) -> np.ndarray:
    """The mean depth at which a random tree on `n_rows` isolates a row (Liu and others, 2008)."""
    others = np.maximum(n_rows, 2) - 1.0
    estimate = 2 * (np.log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(n_rows > 2, estimate, n_rows - 1.0)


def with_path_lengths(tree: Trees) -> Trees:
    """One tree whose leaves hold their depth, plus the depth that their rows would still need."""
    structure = TreeStructure(tree)
    positions = structure.leaf_positions
    depths = structure.order.depths[structure.leaves]
    nodes = tree.nodes.copy()
    nodes["value"][positions] = depths + average_path_length(nodes["feature"][positions])
    return tree._replace(nodes=nodes, leaf_impurities=np.zeros(len(positions)))


def scores_of(path_lengths: np.ndarray, max_samples: int) -> np.ndarray:
    """The scores of mean path lengths: near -1 for an anomaly, and -0.5 for an average path."""
    if max_samples == 1:  # No tree has a split, so every path is average.
        return 0.0 * path_lengths - 0.5
    # Rounding errors must not make anomalies of rows whose paths are exactly average.
    ratios = (path_lengths / float(average_path_length(max_samples))).round(12)
    return -np.exp2(-ratios)


def labels_of(scores: np.ndarray, offset: float) -> np.ndarray:
    """-1 for an anomaly, and 1 for any other row."""
    return 1 - 2 * (scores < offset)
