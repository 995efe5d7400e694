"""The features that trees split on. Of a very wide table, they may be a small part."""

import numpy as np

from fasttree_kernels.records import FEATURE_MASK, Trees


def mark_used_features(trees: Trees, n_features: int) -> np.ndarray:
    """(n_features,) bool: whether some split reads each feature."""
    is_used = np.zeros(n_features, bool)
    is_used[trees.nodes["feature"].compress(trees.nodes["link"] > 0) & FEATURE_MASK] = True
    return is_used


def keep_features(trees: Trees, features: np.ndarray) -> Trees:
    """The trees for a table of the rising `features` alone, which include all the used ones."""
    nodes = trees.nodes.copy()
    is_split = nodes["link"] > 0
    flagged = nodes["feature"][is_split]
    places = features.searchsorted(flagged & FEATURE_MASK)
    nodes["feature"][is_split] = (flagged & ~FEATURE_MASK) | places
    return trees._replace(nodes=nodes)
