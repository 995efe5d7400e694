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
    values = leaves["value"]
    shares = tree.leaf_weights / tree.leaf_weights.sum(dtype=np.float64)
    if output_spec.is_scalar:
        mean = (shares * values).sum()
        return np.array([1 - mean, mean][: output_spec.n_classes] or [mean])
    owners, columns, values = leaf_entries(tree, leaves)
    return np.bincount(columns, shares[owners] * values, output_spec.width)


def expected_value(model: Model) -> np.ndarray:
    """(head.width,) the mean over the trees of their leaves, by training weight."""
    n_trees = count_trees(model.trees)
    means = [
        _tree_mean(take_tree(model.trees, number), model.output_spec) for number in range(n_trees)
    ]
    return np.sum(np.divide(means, n_trees), axis=0)
