"""Write and read scikit-learn's `Tree`. This is the one file that uses its private layout."""

from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, Tree

from fasttree.criteria import ABSOLUTE_ERROR, Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree.model.tree_view import NO_CHILD, TreeView
from fasttree.model.two_classes import add_exactly, first_shares
from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees

# The fields of a node, and the attributes of a `tree_` that hold them.
_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "threshold": "threshold",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
    "missing_go_to_left": "missing_go_to_left",
}
# scikit-learn 1.10 adds these for categories. A split by value has zeros there.
_CATEGORY_FIELDS = {"left_cat_bitset", "split_kind"}
_LEAF_KIND = -1


def _check_layout() -> None:
    if unknown := (set(NODE_DTYPE.names) - _CATEGORY_FIELDS) ^ set(_FIELDS):
        raise ValueError(
            f"This scikit-learn has changed the fields {sorted(unknown)} of its tree nodes, so a "
            "converted model might predict differently. Upgrade fasttree."
        )


def round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 thresholds that part float32 values as the given ones do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > thresholds)


def _rounding_boundaries(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest float64 that does not exceed it once rounded to float32."""
    below = round_down(thresholds)
    with np.errstate(over="ignore"):
        middles = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    rounds_up = middles.astype(np.float32) > below
    return np.nextafter(middles, -np.inf, out=middles, where=rounds_up)


def write_tree(view: TreeView, output_spec: OutputSpec, n_trees: int) -> Any:
    """scikit-learn's `tree_` for one of `n_trees` without level splits."""
    _check_layout()
    nodes = np.zeros(view.node_count, NODE_DTYPE)
    for field, name in _FIELDS.items():
        nodes[field] = getattr(view, name)
    # scikit-learn would compare in float64, but tools that read its trees round to the nearest.
    nodes["threshold"] = round_down(view.threshold)
    arguments: list[Any] = [view.n_features, view.n_classes, view.n_outputs]
    if "left_cat_bitset" in NODE_DTYPE.names:
        arguments.append(np.full(view.n_features, -1, np.intp))
    if "split_kind" in NODE_DTYPE.names:
        nodes["split_kind"][view.children_left == NO_CHILD] = _LEAF_KIND
    tree = Tree(*arguments)
    values = np.array(view.value, order="C")
    if output_spec.is_scalar and output_spec.n_classes == 2:
        leaves = view.children_left == NO_CHILD
        values[leaves, 0, 0] = first_shares(values[leaves, 0, 1], n_trees)
    tree.__setstate__(
        {"max_depth": view.max_depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


def _read_leaves(values: np.ndarray, output_spec: OutputSpec) -> tuple[np.ndarray, ...]:
    """NODE's `value` and `link`, and the mixed classes and shares, from rows of `tree_.value`."""
    if output_spec.is_scalar:
        own = values[:, 0, -1] * (output_spec.n_classes != 1)
        none = np.empty(0)
        return own, np.zeros(len(own), np.int32), none, none
    counts = np.maximum(output_spec.class_counts, 1)
    table = values[:, np.arange(values.shape[2]) < counts[:, None]]
    listed = table > 0 if output_spec.n_classes else np.ones(table.shape, bool)
    lengths = np.count_nonzero(listed, axis=1)
    is_pure = (lengths == 1) & (table.max(axis=1) == 1)  # Weights can round a lone share.
    listed[is_pure] = False
    lengths[is_pure] = 0
    firsts = np.where(is_pure, table.argmax(axis=1), lengths.cumsum() - lengths)
    return firsts, -lengths, listed.nonzero()[1], table[listed]


def needs_both_shares(tree: Any) -> bool:
    """Whether the second of two classes' shares would not give scikit-learn's sums of both."""
    shares = tree.value[tree.children_left == NO_CHILD, 0]
    return not (add_exactly(shares).all() and (shares.sum(axis=1) == 1).all())


def read_tree(
    estimator: Any, n_features: int, output_spec: OutputSpec, criterion: Criterion
) -> Trees:
    """The tree of a fitted estimator, with thresholds that need no rounding of the input."""
    _check_layout()
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise ValueError("A scikit-learn model with categorical features cannot be converted.")
    tree = estimator.tree_
    splits = np.flatnonzero(tree.children_left != NO_CHILD)
    # The children of the i-th split go to positions 2i + 1 and 2i + 2.
    ids = np.zeros(2 * len(splits) + 1, np.intp)
    ids[1::2], ids[2::2] = tree.children_left[splits], tree.children_right[splits]
    features = tree.feature[splits]
    counts = np.maximum(output_spec.class_counts, 1)
    if not (  # Kernels have no bounds checks, and a `tree_` can be edited.
        len(ids) == tree.node_count
        and (np.minimum(ids[1::2], ids[2::2]) > splits).all()
        and (np.bincount(ids, minlength=len(ids)) == 1).all()
        and ((features >= 0) & (features < n_features)).all()
        and np.array_equal(tree.n_classes, counts)
    ):
        raise ValueError(
            "A tree_ of this model is not as scikit-learn fitted it: its nodes do not form one "
            "tree, or it has other columns or classes than the model."
        )
    positions = np.empty_like(ids)
    positions[ids] = np.arange(len(ids))
    at_splits = positions[splits]
    nodes = np.zeros(len(ids), NODE)
    nodes["value"][at_splits] = _rounding_boundaries(tree.threshold[splits])
    nodes["feature"][at_splits] = features + MISSING_RIGHT * (tree.missing_go_to_left[splits] == 0)
    nodes["link"][at_splits] = np.arange(1, len(ids), 2) - at_splits
    at_leaves = np.flatnonzero(nodes["link"] == 0)
    leaves = ids[at_leaves]
    weights = tree.weighted_n_node_samples[leaves]
    sizes = tree.n_node_samples[leaves]
    values = tree.value.take(leaves, axis=0)
    if not ((weights > 0).all() and (sizes > 0).all()) or (
        output_spec.n_classes and values.min() < 0
    ):
        raise ValueError(
            "This model has a leaf or a class without positive weight, as negative sample "
            "weights give. fasttree's trees cannot hold that."
        )
    nodes["value"][at_leaves], nodes["link"][at_leaves], classes, shares = _read_leaves(
        values, output_spec
    )
    nodes["feature"][at_leaves] = sizes
    if (weights == weights.round()).all() and weights.max() < 2**32:
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    converted = Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=weights,
        leaf_impurities=np.empty(0) if output_spec.n_classes else tree.impurity[leaves].clip(0),
        mixed_classes=classes.astype(np.int32),
        mixed_shares=shares,
        mixed_starts=np.array([0, len(shares)]),
        set_starts=np.array([0, 0]),
    )
    if criterion != ABSOLUTE_ERROR:
        return converted
    medians = tree.value[ids].ravel()
    impurities = tree.impurity[ids].clip(0)
    return converted._replace(node_values=medians, node_impurities=impurities)
