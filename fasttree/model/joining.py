"""Join forests that were fitted apart, if they read rows alike and predict the same things."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from fasttree.data.cell_format import CellFormat, missing_numbers
from fasttree.data.column_types import ColumnType
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.model.appending import append_trees
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, rewrite_level_sets
from fasttree_kernels.records import Trees
from fasttree_kernels.reference.level_sets import sides_of_levels

_AS_STORED = CellFormat("numbers")


def _refuse(what: str, first: Any, second: Any) -> NoReturn:
    raise ValueError(
        f"These trees cannot be in one forest, as they differ in {what}: {first!r:.200} and "
        f"{second!r:.200}. Fit them on the same columns, categories and classes."
    )


def _check_outputs(first: Model, second: Model) -> None:
    n_outputs = first.output_spec.n_outputs, second.output_spec.n_outputs
    if n_outputs[0] != n_outputs[1]:
        _refuse("their numbers of outputs", *n_outputs)
    for ours, theirs in zip(first.classes, second.classes, strict=True):
        if ours is not theirs and not np.array_equal(ours, theirs):
            _refuse("their classes", ours.tolist(), theirs.tolist())


def _common_type(label: Any, first: ColumnType, second: ColumnType) -> ColumnType:
    if isinstance(first, Levels) and isinstance(second, Levels):
        # No tree splits a column whose levels are withheld, so any levels suit it.
        if first.is_withheld or second.is_withheld:
            return second if first.is_withheld else first
        if not (first.ordered or second.ordered) and first.pooled == second.pooled:
            if differing := set(first.names) ^ set(second.names):
                ours = [name for name in first.names if name in differing]
                theirs = [name for name in second.names if name in differing]
                _refuse(f"categories of column {label!r} that only some know", ours, theirs)
            return first
    if first != second:
        _refuse(f"the type or categories of column {label!r}", first, second)
    return first


def _check_formats(label: Any, first: CellFormat, second: CellFormat) -> None:
    """The same cell must not stand for different numbers."""
    markers = missing_numbers(first.missing), missing_numbers(second.missing)
    if set(markers[0]) != set(markers[1]):
        _refuse(f"the numbers that mean missing in column {label!r}", *markers)
    for ours, theirs in ((first.spelling, second.spelling), (first.unit, second.unit)):
        if ours and theirs and ours != theirs:
            _refuse(f"the spelling of column {label!r}", ours, theirs)


def _common_schema(first: Schema, second: Schema) -> Schema:
    if first is second:
        return first
    if first.n_features != second.n_features:
        _refuse("their numbers of features", first.n_features, second.n_features)
    if first.labels != second.labels:
        _refuse("the names of their features", first.labels, second.labels)
    if {first.first_index, second.first_index} == {0, 1}:
        _refuse("the index of the first feature", first.first_index, second.first_index)
    for feature in first.cell_formats.keys() | second.cell_formats.keys():
        formats = (schema.cell_formats.get(feature, _AS_STORED) for schema in (first, second))
        _check_formats(first.label(feature), *formats)
    column_types = {
        feature: _common_type(first.label(feature), first[feature], second[feature])
        for feature in sorted(first.column_types.keys() | second.column_types.keys())
    }
    return replace(
        first,
        column_types=column_types,
        cell_formats=second.cell_formats | first.cell_formats,
        first_index=second.first_index if first.first_index is None else first.first_index,
    ).with_targets(second.target_names)


def _trees_for(schema: Schema, model: Model) -> Trees:
    """The model's trees, with levels numbered as in `schema`. Each fit numbers by frequency."""
    own = model.schema.unordered()
    sources = {}  # For each of a feature's new numbers, its old one.
    for feature, levels in schema.unordered().items():
        if feature in own and own[feature].names and own[feature].names != levels.names:
            numbers = {name: number for number, name in enumerate(own[feature].names)}
            unnamed = range(len(numbers), levels.n_bins)
            sources[feature] = np.array([*map(numbers.get, levels.names), *unnamed])
    if not sources:
        return model.trees

    def new_sides(level_sets: np.ndarray, split: np.void, feature: int) -> np.ndarray:
        sides = sides_of_levels(level_sets, split, own[feature].n_bins)
        return sides[sources[feature]] if feature in sources else sides

    return rewrite_level_sets(model.trees, new_sides)


def join_missing_features(*parts: np.ndarray | None) -> np.ndarray | None:
    """The `missing_features` of a model that joins models with these."""
    distinct: Any = {id(part): part for part in parts}.values()  # A forest's trees share theirs.
    return None if any(part is None for part in distinct) else reduce(np.union1d, distinct)


def join_models(models: Sequence[Model], n_threads: int) -> Model:
    """One forest of all their trees. The time follows the size of all models but the first."""
    first = models[0]
    schema = first.schema
    for model in models[1:]:
        _check_outputs(first, model)
    for other in {id(model.schema): model.schema for model in models[1:]}.values():
        schema = _common_schema(schema, other)
    if not all(model.output_spec.lists_both for model in models):
        models = list(map(with_second_shares, models))
    trees, *added = (_trees_for(schema, model) for model in models)
    fingerprints = {model.fingerprint for model in models}
    precisions: Any = {id(model.precision): model.precision for model in models}.values()
    is_precision_known = all(precision is not None for precision in precisions)
    return models[0]._replace(
        trees=append_trees(trees, join_trees(added, n_threads), n_threads) if added else trees,
        schema=schema,
        fingerprint=first.fingerprint if len(fingerprints) == 1 else None,
        tree_params=first.tree_params + tuple(chain(*(m.tree_params for m in models[1:]))),
        precision=np.minimum.reduce([*map(np.asarray, precisions)]) if is_precision_known else None,
        missing_features=join_missing_features(*(model.missing_features for model in models)),
    )


def with_second_shares(model: Model) -> Model:
    """The model with only the second share in its leaves, so that grown trees can join it."""
    if not model.output_spec.lists_both:
        return model
    trees = model.trees
    nodes = trees.nodes.copy()
    mixed = np.flatnonzero(nodes["link"] < 0)
    tree_numbers = trees.node_starts.searchsorted(mixed, "right") - 1
    first_entries = trees.mixed_starts[tree_numbers] + nodes["value"][mixed].astype(np.intp)
    last_entries = first_entries - nodes["link"][mixed] - 1
    # A leaf may list only one of the classes.
    first = np.where(trees.mixed_classes[first_entries] == 0, trees.mixed_shares[first_entries], 0)
    second = np.where(trees.mixed_classes[last_entries] == 1, trees.mixed_shares[last_entries], 0)
    # The two need not add up to 1, and the larger must still win.
    above_half = second.clip(np.nextafter(0.5, 1), 1)
    nodes["value"][mixed] = np.where(second > first, above_half, second.clip(0, 0.5))
    nodes["link"][mixed] = 0
    trees = trees._replace(
        nodes=nodes,
        mixed_classes=np.empty(0, np.int32),
        mixed_shares=np.empty(0),
        mixed_starts=np.zeros_like(trees.mixed_starts),
    )
    return model._replace(trees=trees, output_spec=OutputSpec(model.output_spec.class_counts))
