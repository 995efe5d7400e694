"""A model as treelite holds it."""

import json
from typing import Any

import numpy as np

from fasttree.criteria import SQUARED_ERROR
from fasttree.data.levels import Levels
from fasttree.export.nodes import Nodes, column_names, refuse_overflow
from fasttree.extras import import_extra
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.summary import Summary
from fasttree.threads import run_jobs

_LESS_OR_EQUAL = 3  # In treelite's Operator.


def _empty_forest(model: Model, counts: list[int]) -> Any:
    """The header, and a lone leaf for each tree. The builder would take many calls a node."""
    tools = import_extra("treelite.model_builder", "export")
    n_trees = count_trees(model.trees)
    shape = (len(counts), max(counts))
    has_shares = shape[1] > 1
    builder = tools.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=tools.Metadata(
            num_feature=model.schema.n_features,
            task_type="kMultiClf" if has_shares else "kRegressor",
            average_tree_output=True,
            num_target=len(counts),
            num_class=counts,
            leaf_vector_shape=shape,
        ),
        # -1 stands for all targets, or all classes.
        tree_annotation=tools.TreeAnnotation(
            num_tree=n_trees,
            target_id=[-(len(counts) > 1)] * n_trees,
            class_id=[-has_shares] * n_trees,
        ),
        postprocessor=tools.PostProcessorFunc("identity_multiclass" if has_shares else "identity"),
        base_scores=[0.0] * (shape[0] * shape[1]),
        attributes=_describe(model),
    )
    for _ in range(n_trees):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0 if shape == (1, 1) else [0.0] * (shape[0] * shape[1]))
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _describe(model: Model) -> dict[str, Any]:
    """What the numbers stand for, which treelite keeps as JSON."""
    names = column_names(model.schema)
    column_types = model.schema.column_types.items()
    description = {
        "feature_names": names,
        "classes": [own.tolist() for own in model.classes],
        "levels": {names[f]: own.names for f, own in column_types if isinstance(own, Levels)},
    }
    return json.loads(json.dumps(description, default=str), parse_constant=str)


def _ranges(name: str, lengths: np.ndarray) -> dict[str, np.ndarray]:
    ends = lengths.cumsum()
    return {f"{name}_begin": (ends - lengths).view(np.uint64), f"{name}_end": ends.view(np.uint64)}


def _tree_fields(model: Model, number: int, counts: list[int]) -> dict[str, np.ndarray]:
    """One tree's fields, with the names and types of treelite's serialization format v4."""
    nodes = Nodes(model, number)
    is_split = nodes.is_split
    by_level = nodes.by_level
    predictions = nodes.predictions()
    summary = Summary(
        nodes.tree, model.output_spec, SQUARED_ERROR
    )  # Sizes do not depend on the criterion.
    by_value = is_split & ~by_level
    present = np.ones(len(nodes), np.uint8)
    fields = {
        "num_nodes": np.array([len(nodes)], np.int32),
        "has_categorical_split": np.array([by_level.any()]),
        "node_type": is_split.view(np.int8) + by_level,
        "cleft": (nodes.left + 1) * is_split - 1,
        "cright": (nodes.left + 2) * is_split - 1,
        "split_index": nodes.features - ~is_split,
        "default_left": is_split & ~nodes.missing_right,
        "leaf_value": np.zeros(len(nodes)),
        "threshold": np.where(by_value, nodes.thresholds, 0.0),
        "cmp": by_value * np.int8(_LESS_OR_EQUAL),
        "category_list_right_child": by_level & ~nodes.missing_right,
        "category_list": nodes.members[1].astype(np.uint32),
        **_ranges("category_list", nodes.members[0]),
        "data_count": summary.counts[summary.order.ids].view(np.uint64),
        "data_count_present": present,
        "sum_hess": summary.weights[summary.order.ids],
        "sum_hess_present": present,
    }
    is_class = (np.arange(max(counts)) < np.array(counts)[:, None]).ravel()
    if len(is_class) == 1:
        fields["leaf_value"][nodes.leaves] = predictions[:, 0]
        return fields | _ranges("leaf_vector", np.zeros(len(nodes), np.int64))
    vectors = predictions
    if not is_class.all():
        vectors = np.zeros((len(predictions), len(is_class)))
        vectors[:, is_class] = predictions
    lengths = ~is_split * np.int64(len(is_class))
    return fields | {"leaf_vector": vectors.ravel()} | _ranges("leaf_vector", lengths)


def to_treelite(model: Model, n_threads: int) -> Any:
    refuse_overflow(model, "treelite")
    counts = [count or 1 for count in model.output_spec.class_counts]
    forest = _empty_forest(model, counts)

    def fill(number: int) -> None:
        tree = forest.get_tree_accessor(number)
        for name, field in _tree_fields(model, number, counts).items():
            if len(field):
                tree.set_field(name, field)

    run_jobs(fill, range(count_trees(model.trees)), n_threads)
    return forest
