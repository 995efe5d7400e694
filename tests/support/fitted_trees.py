"""`Trees` that no back end grew: scikit-learn's, converted, and chains built by hand."""

import numpy as np

from fasttree.model.packing import join_trees
from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees


def from_sklearn(model, by_level=False):
    """A fitted scikit-learn tree or forest, with its nodes depth first by pairs, or by level."""
    n_classes = getattr(model, "n_classes_", 0)
    members = getattr(model, "estimators_", [model])
    return join_trees([_convert(member.tree_, n_classes, by_level) for member in members])


def _convert(tree, n_classes, by_level):
    left, right = tree.children_left, tree.children_right
    splits = np.flatnonzero(left >= 0)
    if by_level:
        splits = splits[np.argsort(tree.compute_node_depths()[splits], kind="stable")]
    order = np.r_[0, np.column_stack([left[splits], right[splits]]).ravel()]
    positions = np.argsort(order)
    leaves = order[left[order] < 0]

    nodes = np.zeros(len(order), NODE)
    nodes["value"] = tree.threshold
    nodes["feature"] = tree.feature + MISSING_RIGHT * (tree.missing_go_to_left == 0)
    nodes["link"][splits] = positions[left[splits]] - positions[splits]
    nodes["feature"][leaves] = tree.n_node_samples[leaves]
    shares = tree.value[leaves, 0]
    counts = (shares > 0).sum(axis=1)
    counts[counts == 1] = 0
    if n_classes in (0, 2):
        nodes["value"][leaves], counts[:] = shares[:, -1], 0
    else:
        nodes["value"][leaves] = np.where(counts, counts.cumsum() - counts, shares.argmax(axis=1))
        nodes["link"][leaves] = -counts
    mixed = shares[counts > 0]
    return Trees(
        nodes[order],
        np.array([0, len(order)]),
        tree.weighted_n_node_samples[leaves],
        np.empty(0) if n_classes else tree.impurity[leaves],
        np.nonzero(mixed)[1].astype(np.int32),
        mixed[mixed > 0],
        np.array([0, len(mixed[mixed > 0])]),
        np.zeros(2, np.int64),
    )


def chain(values, weights=None, thresholds=None, features=0):
    """Split i sends x <= thresholds[i] (by default i) to a leaf of one row with values[i]."""
    n_leaves = len(values)
    nodes = np.zeros(2 * n_leaves - 1, NODE)
    nodes["value"][:-1:2] = np.arange(n_leaves - 1) if thresholds is None else thresholds
    nodes["feature"][:-1:2] = features
    nodes["link"][:-1:2] = 1
    leaves = nodes["link"] == 0
    nodes["value"][leaves], nodes["feature"][leaves] = values, 1
    weights = np.ones(n_leaves, np.uint8) if weights is None else np.asarray(weights, float)
    no_mixed = (np.empty(0, np.int32), np.empty(0), np.array([0, 0]))
    return Trees(
        nodes,
        np.array([0, len(nodes)]),
        weights,
        np.zeros(n_leaves),
        *no_mixed,
        np.zeros(2, np.int64),
    )
