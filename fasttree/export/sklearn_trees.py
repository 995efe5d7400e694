"""Write and read scikit-learn's `Tree`. Only this file and `sklearn_levels` know its layout."""

from typing import NamedTuple

import numpy as np
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import NODE_DTYPE, Tree

from fasttree.criteria import Criterion
from fasttree.data.schema import Schema
from fasttree.export.float32 import rounding_boundaries
from fasttree.export.sklearn_levels import (
    HAS_CATEGORIES,
    Coding,
    GuardedTree,
    count_categories,
    read_level_sets,
    write_level_sets,
)
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.tree_view import NO_CHILD
from fasttree.model.two_classes import adds_exactly, first_shares
from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees

# The fields of a node, and the attributes of a `tree_` that hold them.
_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "threshold": "threshold_or_nan",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
    "missing_go_to_left": "missing_go_to_left",
}

# scikit-learn 1.10 adds these fields for categorical splits. A numeric split has zeros in both.
_CATEGORICAL_FIELDS = {"left_cat_bitset", "split_kind"}


def _check_node_fields() -> None:
    changed = (set(NODE_DTYPE.names) - _CATEGORICAL_FIELDS) ^ set(_FIELDS)
    if changed:
        raise ValueError(
            f"This scikit-learn has changed the fields {sorted(changed)} of its tree nodes, so a "
            "converted model might predict differently. Upgrade fasttree."
        )


# ---- To scikit-learn


def write_tree(model: Model, number: int, codings: dict[int, Coding]) -> Tree:
    """scikit-learn's `tree_` for one tree of a model.

    Its thresholds must be float32, since tools that read such trees round them to the nearest.
    """
    _check_node_fields()
    view = model.view(number)
    output_spec = model.output_spec
    is_leaf = view.children_left == NO_CHILD
    nodes = np.zeros(view.node_count, NODE_DTYPE)
    for field, attribute in _FIELDS.items():
        nodes[field] = getattr(view, attribute)
    values = np.array(view.value, order="C")
    if output_spec.is_scalar and output_spec.n_classes == 2:
        values[is_leaf, 0, 0] = first_shares(values[is_leaf, 0, 1], model.n_trees)
    if HAS_CATEGORIES:
        nodes["split_kind"] = view.split_kind
        node_ids = view.node_ids(np.arange(view.node_count))
        write_level_sets(nodes, take_tree(model.trees, number), node_ids, codings)
        n_categories = count_categories(codings, view.n_features)
        has_level_sets = np.isin(view.feature, list(codings)).any()
        tree_class = GuardedTree if has_level_sets else Tree
        tree = tree_class(view.n_features, view.n_classes, view.n_outputs, n_categories)
    else:
        tree = Tree(view.n_features, view.n_classes, view.n_outputs)
    tree.__setstate__(
        {"max_depth": view.max_depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


# ---- From scikit-learn


def needs_both_shares(tree: Tree) -> bool:
    """Whether leaves must store both classes' shares to give scikit-learn's sums to the bit."""
    shares = tree.value[tree.children_left == NO_CHILD, 0]
    return not (adds_exactly(shares).all() and (shares.sum(axis=1) == 1).all())


def _order_nodes(tree: Tree, splits: np.ndarray) -> np.ndarray:
    """scikit-learn's id for each position in `Trees.nodes`, where siblings must be adjacent.

    The children of the i-th split go to positions 2i + 1 and 2i + 2.
    """
    node_ids = np.zeros(2 * len(splits) + 1, np.intp)
    node_ids[1::2] = tree.children_left[splits]
    node_ids[2::2] = tree.children_right[splits]
    return node_ids


def _check_structure(
    tree: Tree, splits: np.ndarray, node_ids: np.ndarray, n_features: int, output_spec: OutputSpec
) -> None:
    """Raise unless the tree is safe to traverse. Kernels check no bounds, and users edit trees."""
    features = tree.feature[splits]
    children_follow_parents = (np.minimum(node_ids[1::2], node_ids[2::2]) > splits).all()
    if not (
        len(node_ids) == tree.node_count
        and children_follow_parents
        and (np.bincount(node_ids, minlength=len(node_ids)) == 1).all()
        and ((features >= 0) & (features < n_features)).all()
        and np.array_equal(tree.n_classes, np.maximum(output_spec.class_counts, 1))
    ):
        raise ValueError(
            "A tree_ of this model is not as scikit-learn fitted it: its nodes do not form one "
            "tree, or it has other columns or classes than the model."
        )


def _read_splits(tree: Tree, splits: np.ndarray, node_ids: np.ndarray) -> np.ndarray:
    """NODE records in the order of `node_ids`. Those of the leaves are left as zeros."""
    position_of_id = np.empty_like(node_ids)
    position_of_id[node_ids] = np.arange(len(node_ids))
    positions = position_of_id[splits]
    left_positions = np.arange(1, len(node_ids), 2)
    flags = np.where(tree.missing_go_to_left[splits], 0, MISSING_RIGHT)
    nodes = np.zeros(len(node_ids), NODE)
    thresholds = tree.__getstate__()["nodes"]["threshold"]  # A `GuardedTree` refuses its attribute.
    nodes["value"][positions] = rounding_boundaries(thresholds[splits])
    nodes["feature"][positions] = tree.feature[splits] + flags
    nodes["link"][positions] = left_positions - positions
    return nodes


class _EncodedLeaves(NamedTuple):
    """The leaves' `value` and `link` fields of NODE, and the entries that mixed leaves point to."""

    values: np.ndarray
    links: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray


def _encode_leaves(values: np.ndarray, output_spec: OutputSpec) -> _EncodedLeaves:
    """Encode rows of `tree_.value`, of shape (n_leaves, n_outputs, max_n_classes)."""
    n_leaves = len(values)
    if output_spec.is_scalar:
        # The target, or the second class's share, which is 0 if there is only one class.
        scalars = np.zeros(n_leaves) if output_spec.n_classes == 1 else values[:, 0, -1]
        return _EncodedLeaves(scalars, np.zeros(n_leaves, np.int32), np.empty(0), np.empty(0))
    # scikit-learn pads each output to the largest number of classes.
    is_used = np.arange(values.shape[2]) < np.maximum(output_spec.class_counts, 1)[:, None]
    predictions = values[:, is_used]
    is_listed = predictions > 0 if output_spec.n_classes else np.ones(predictions.shape, bool)
    n_entries = np.count_nonzero(is_listed, axis=1)
    # With weights, the share of a leaf's only class can be rounded away from 1.
    is_pure = (n_entries == 1) & (predictions.max(axis=1) == 1)
    is_listed[is_pure] = False
    n_entries[is_pure] = 0
    first_entries = n_entries.cumsum() - n_entries
    return _EncodedLeaves(
        values=np.where(is_pure, predictions.argmax(axis=1), first_entries),
        links=-n_entries,
        mixed_classes=is_listed.nonzero()[1],
        mixed_shares=predictions[is_listed],
    )


def _narrow_weights(weights: np.ndarray) -> np.ndarray:
    """Integer weights in the smallest unsigned type that holds them, and others as they are."""
    if (weights == weights.round()).all() and weights.max() < 2**32:
        return weights.astype(np.min_scalar_type(int(weights.max())))
    return weights


def read_tree(
    estimator: BaseDecisionTree, schema: Schema, output_spec: OutputSpec, criterion: Criterion
) -> Trees:
    """The tree of a fitted estimator, with thresholds that need no rounding of the input."""
    _check_node_fields()
    tree = estimator.tree_
    splits = np.flatnonzero(tree.children_left != NO_CHILD)
    node_ids = _order_nodes(tree, splits)
    _check_structure(tree, splits, node_ids, schema.n_features, output_spec)
    nodes = _read_splits(tree, splits, node_ids)
    level_sets = read_level_sets(tree, nodes, node_ids, schema)

    leaf_positions = np.flatnonzero(nodes["link"] == 0)
    leaf_ids = node_ids[leaf_positions]
    weights = tree.weighted_n_node_samples[leaf_ids]
    row_counts = tree.n_node_samples[leaf_ids]
    values = tree.value.take(leaf_ids, axis=0)
    has_negative_share = output_spec.n_classes > 0 and values.min() < 0
    if has_negative_share or not ((weights > 0).all() and (row_counts > 0).all()):
        raise ValueError(
            "This model has a leaf or a class without positive weight, as negative sample "
            "weights give. fasttree's trees cannot hold that."
        )
    leaves = _encode_leaves(values, output_spec)
    nodes["value"][leaf_positions] = leaves.values
    nodes["link"][leaf_positions] = leaves.links
    nodes["feature"][leaf_positions] = row_counts

    converted = Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=_narrow_weights(weights),
        leaf_impurities=np.empty(0) if output_spec.n_classes else tree.impurity[leaf_ids].clip(0),
        mixed_classes=leaves.mixed_classes.astype(np.int32),
        mixed_shares=leaves.mixed_shares,
        mixed_starts=np.array([0, len(leaves.mixed_shares)]),
        set_starts=np.array([0, len(level_sets)]),
        level_sets=level_sets,
    )
    if not criterion.uses_medians:
        return converted
    return converted._replace(
        node_values=tree.value[node_ids].ravel(), node_impurities=tree.impurity[node_ids].clip(0)
    )
