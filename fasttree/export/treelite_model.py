"""Convert a model to treelite's."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.data.levels import Levels
from fasttree.export.nodes import Nodes, column_names, refuse_overflow
from fasttree.extras import import_extra
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.summary import TreeStructure
from fasttree.threads import run_jobs

if TYPE_CHECKING:
    import treelite

# treelite's TreeNodeType and Operator, which are one byte each.
_LEAF = np.int8(0)
_NUMERIC_SPLIT = np.int8(1)
_CATEGORICAL_SPLIT = np.int8(2)
_NO_OPERATOR = np.int8(0)
_LESS_OR_EQUAL = np.int8(3)

_ALL = -1  # As a tree's target or class: it predicts all of them.
_ABSENT = -1  # As a leaf's child or feature.


def _placeholder_forest(model: Model, class_counts: list[int]) -> "treelite.Model":
    """A model with the right header, whose trees are single leaves to be overwritten.

    Writing whole arrays is faster than treelite's builder, which takes several calls a node.
    """
    model_builder = import_extra("treelite.model_builder", "export")
    n_trees = count_trees(model.trees)
    n_outputs = len(class_counts)
    max_n_classes = max(class_counts)
    leaf_size = n_outputs * max_n_classes
    has_shares = max_n_classes > 1
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(
            num_feature=model.schema.n_features,
            task_type="kMultiClf" if has_shares else "kRegressor",
            average_tree_output=True,
            num_target=n_outputs,
            num_class=class_counts,
            leaf_vector_shape=(n_outputs, max_n_classes),
        ),
        tree_annotation=model_builder.TreeAnnotation(
            num_tree=n_trees,
            target_id=[_ALL if n_outputs > 1 else 0] * n_trees,
            class_id=[_ALL if has_shares else 0] * n_trees,
        ),
        postprocessor=model_builder.PostProcessorFunc(
            "identity_multiclass" if has_shares else "identity"
        ),
        base_scores=[0.0] * leaf_size,
        attributes=_describe(model),
    )
    for _ in range(n_trees):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0 if leaf_size == 1 else [0.0] * leaf_size)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _describe(model: Model) -> dict[str, Any]:
    """The names of the features, classes and levels, which treelite keeps as JSON."""
    schema = model.without_unused_levels().schema
    names = column_names(schema)
    description = {
        "feature_names": names,
        "classes": [classes.tolist() for classes in model.classes],
        "levels": {
            names[feature]: column_type.names
            for feature, column_type in schema.column_types.items()
            if isinstance(column_type, Levels)
        },
    }
    # Values that JSON lacks, such as dates and infinities, become text.
    return json.loads(json.dumps(description, default=str), parse_constant=str)


def _range_fields(name: str, lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Where each node's entries begin and end in the field `name`."""
    ends = lengths.cumsum()
    return {f"{name}_begin": (ends - lengths).view(np.uint64), f"{name}_end": ends.view(np.uint64)}


def _split_fields(nodes: Nodes) -> dict[str, np.ndarray]:
    is_split = nodes.is_split
    is_categorical = nodes.is_categorical
    is_numeric = is_split & ~is_categorical
    split_types = np.where(is_categorical, _CATEGORICAL_SPLIT, _NUMERIC_SPLIT)
    return {
        "num_nodes": np.array([len(nodes)], np.int32),
        "has_categorical_split": np.array([is_categorical.any()]),
        "node_type": np.where(is_split, split_types, _LEAF),
        "cleft": np.where(is_split, nodes.left, _ABSENT),
        "cright": np.where(is_split, nodes.left + 1, _ABSENT),
        "split_index": np.where(is_split, nodes.features, _ABSENT),
        "default_left": is_split & ~nodes.missing_right,
        "threshold": np.where(is_numeric, nodes.thresholds, 0.0),
        "cmp": np.where(is_numeric, _LESS_OR_EQUAL, _NO_OPERATOR),
        "category_list_right_child": nodes.listed_levels.go_right,
        "category_list": nodes.listed_levels.levels.astype(np.uint32),
        **_range_fields("category_list", nodes.listed_levels.counts),
    }


def _size_fields(nodes: Nodes) -> dict[str, np.ndarray]:
    structure = TreeStructure(nodes.tree)
    present = np.ones(len(nodes), np.uint8)
    return {
        "data_count": structure.counts[structure.order.ids].view(np.uint64),
        "data_count_present": present,
        "sum_hess": structure.weights[structure.order.ids],
        "sum_hess_present": present,
    }


def _leaf_fields(nodes: Nodes, class_counts: list[int]) -> dict[str, np.ndarray]:
    """One number a leaf goes in `leaf_value`, and several go in `leaf_vector`."""
    predictions = nodes.leaf_predictions()
    # treelite pads each output to the largest number of classes.
    is_used = (np.arange(max(class_counts)) < np.array(class_counts)[:, None]).ravel()
    leaf_size = len(is_used)
    scalars = np.zeros(len(nodes))
    vector_lengths = np.zeros(len(nodes), np.int64)
    if leaf_size == 1:
        scalars[nodes.leaves] = predictions[:, 0]
        vectors = np.empty(0)
    else:
        vector_lengths[nodes.leaves] = leaf_size
        vectors = predictions
        if not is_used.all():
            vectors = np.zeros((len(predictions), leaf_size))
            vectors[:, is_used] = predictions
    return {
        "leaf_value": scalars,
        "leaf_vector": vectors.ravel(),
        **_range_fields("leaf_vector", vector_lengths),
    }


def to_treelite(model: Model, n_threads: int) -> "treelite.Model":
    """Convert `model`. Fields have the names and types of treelite's serialization format v4."""
    refuse_overflow(model, "treelite")
    # treelite counts a regression target as one class.
    class_counts = [max(count, 1) for count in model.output_spec.class_counts]
    forest = _placeholder_forest(model, class_counts)

    def fill_tree(tree_index: int) -> None:
        nodes = Nodes(model, tree_index)
        fields = _split_fields(nodes) | _size_fields(nodes)
        fields |= _leaf_fields(nodes, class_counts)
        tree = forest.get_tree_accessor(tree_index)
        for name, field in fields.items():
            if len(field):
                tree.set_field(name, field)

    run_jobs(fill_tree, range(count_trees(model.trees)), n_threads)
    return forest
