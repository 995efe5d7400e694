"""Read the arguments of a fit into a checked table, targets and weights."""

from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.open_table import count_only
from fasttree.data.schema import Schema
from fasttree.model.kinds import ModelSpec
from fasttree.model.output_spec import OutputSpec
from fasttree.training.executor import Executor, FitInput
from fasttree.training.targets import column_names, columns_by_name, open_outputs
from fasttree.training.weights import (
    ClassWeight,
    apply_class_weight,
    check_class_weight,
    find_counted,
)
from fasttree_kernels.records import Targets


class TrainingSet(NamedTuple):
    """The checked input of one fit. The features are `executor.table`.

    `classes` has the sorted labels of each output of a classifier, and is empty for a regressor.
    `target_names` are the columns of X that y and the weights named.
    """

    executor: Executor
    targets: Targets
    output_spec: OutputSpec
    classes: list[np.ndarray]
    target_names: tuple[str, ...] = ()


def balances_each_tree(spec: ModelSpec) -> bool:
    """Whether class weights are worked out from each tree's own bootstrap sample."""
    if not (spec.kind.is_forest and spec.kind.is_classifier and spec.settings["bootstrap"]):
        return False
    return spec.settings["class_weight"] == "balanced_subsample"


def _class_weight_of_table(spec: ModelSpec) -> ClassWeight:
    """The checked `class_weight`, as far as it applies to the table as a whole."""
    class_weight = spec.settings["class_weight"]
    presets = ("balanced", "balanced_subsample") if spec.kind.is_forest else ("balanced",)
    check_class_weight(class_weight, presets)
    return None if balances_each_tree(spec) else class_weight


def read_training_set(
    spec: ModelSpec, fit_input: FitInput, schema: Schema | None = None
) -> TrainingSet:
    """Open X, y and the weights. With a `schema`, X is read as the earlier trees read it."""
    X, y, sample_weight, executor_type = fit_input
    target_names = column_names(y, sample_weight)
    executor = executor_type(spec, X, target_names, schema)
    y, sample_weight = columns_by_name(executor.target_columns, y, sample_weight)
    training_set = _read_targets(spec, executor, open_outputs(y), sample_weight)
    training_set = training_set._replace(target_names=tuple(target_names))
    if isinstance(executor.table, BinnedTable):
        return training_set
    counted = find_counted(training_set.targets.weights)
    if counted is not None:
        executor.table = count_only(
            executor.table,
            counted,
            X,
            target_names,
            spec.settings["categorical_features"],
            spec.settings["max_bins"],
            executor.n_threads,
            keep_schema=schema is not None,
        )
    return training_set


def _read_targets(spec: ModelSpec, executor: Executor, y: Any, sample_weight: Any) -> TrainingSet:
    if not spec.kind.is_classifier:
        values = executor.read_numbers(y)
        targets = Targets(values, 0, executor.read_weights(sample_weight))
        n_outputs = values.size // len(values)
        return TrainingSet(executor, targets, OutputSpec((0,) * n_outputs), [])

    class_weight = _class_weight_of_table(spec)
    classes, numbers = executor.read_labels(y)
    weights = executor.read_weights(sample_weight)
    weights = apply_class_weight(class_weight, classes, numbers, weights, executor.blocks)
    class_counts = tuple(map(len, classes))
    targets = Targets(numbers, sum(class_counts), weights)
    return TrainingSet(executor, targets, OutputSpec(class_counts), classes)
