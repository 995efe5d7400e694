"""The features that trees split on. Of a very wide table, they may be a small part."""

import numpy as np

from fasttree_kernels.records import FEATURE_MASK, Trees


def mark_used_features(trees: Trees, n_features: int) -> np.ndarray:
    """(n_features,) bool: whether some split reads each feature."""
    is_used = np.zeros(n_features, bool)
    is_used[trees.nodes["feature"].compress(trees.nodes["link"] > 0) & FEATURE_MASK] = True
    return is_used
