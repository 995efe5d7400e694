"""A model's mean prediction in training.

scikit-learn evaluates every property for `dir()` and for a notebook's display, so this reads only
the leaves and compiles nothing.
"""

import numpy as np

from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.summary import leaf_entries
from fasttree_kernels.records import Trees


def _tree_mean(tree: Trees, output_spec: OutputSpec) -> np.ndarray:
    leaves = tree.nodes.take(np.flatnonzero(tree.nodes["link"] <= 0))
    shares = tree.leaf_weights / tree.leaf_weights.sum(dtype=np.float64)
    if output_spec.is_scalar:
        mean = (shares * leaves["value"]).sum()
        if output_spec.n_classes == 0:
            return np.array([mean])
        class_shares = np.array([1 - mean, mean])  # A leaf holds the second class's share.
        return class_shares[: output_spec.n_classes]
    entry_leaves, columns, values = leaf_entries(tree, leaves)
    return np.bincount(columns, shares[entry_leaves] * values, output_spec.width)


def expected_value(model: Model) -> np.ndarray:
    """The mean over the trees of their leaves' values, by training weight.

    Returns
    -------
    ndarray of shape (output_spec.width,)
    """
    n_trees = count_trees(model.trees)
    means = [
        _tree_mean(take_tree(model.trees, number), model.output_spec) for number in range(n_trees)
    ]
    return np.sum(np.divide(means, n_trees), axis=0)
