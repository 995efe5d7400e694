"""Check that the schema of a forest's earlier trees can read the rows of a warm start."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.data.column_types import ColumnType, counted_part, is_empty, is_without_values
from fasttree.data.in_memory import infer_levels
from fasttree.data.inputs import Input, identify_input
from fasttree.data.levels import LevelCounts, LevelLimits, Levels, kind_of
from fasttree.data.open_table import split_frame
from fasttree.data.params import level_limits
from fasttree.data.parts import PartedTable
from fasttree.data.parts_schema import infer_types
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.data.text_columns import with_formats

# A level is taken for new if it has so many standard deviations more rows than a rare one would.
_MIN_DEVIATIONS = 4.5


def schema_after_warm_start(
    schema: Schema, table: Table, X: Any, target_names: list[str], max_bins: int | str
) -> Schema:
    """A model's schema once more trees are fitted on `table`. Raises if they would lose values.

    A column that had no values in the first fit becomes numeric if it has numbers now.

    Parameters
    ----------
    schema : Schema
        That of the earlier trees.
    table : Table
        X, opened with that schema.
    X : any table, or None if it was binned beforehand
    target_names : list of str
        The columns of X that are no features.
    max_bins : int or str
        That of the first fit.
    """
    if not schema.column_types:
        return schema
    source = None
    if X is not None and not isinstance(table, PartedTable):
        source = with_formats(identify_input(split_frame(X, [], target_names)[0]), schema)
    limits = level_limits(max_bins)
    features = [
        feature
        for feature, column_type in schema.column_types.items()
        if isinstance(column_type, Levels) and not is_without_values(column_type)
    ]
    for feature, found in _find_levels(table, source, features, limits).items():
        fitted = schema[feature]
        if isinstance(fitted, Levels) and isinstance(found, Levels):
            _check_levels(fitted, found, limits, schema.label(feature))
    return _fill_empty_columns(schema, table, source)


def _find_levels(
    table: Table, source: Input | None, features: list[int], limits: LevelLimits
) -> Mapping[int, ColumnType]:
    """The levels that a first fit on these rows would keep."""
    if features and isinstance(table, PartedTable):
        return infer_types(table.parts, table.schema, features, set(features), limits).column_types
    return infer_levels(source, features, limits, table.counted) if features and source else {}


def _check_levels(fitted: Levels, found: Levels, limits: LevelLimits, label: Any) -> None:
    """Refuse a level that the first fit would have kept, had it seen these rows."""
    known = set(fitted.names)
    pairs = zip(found.names, found.counts.named, strict=True)
    unnamed = {level: n_rows for level, n_rows in pairs if level not in known}
    if not unnamed:
        return
    for level in filter(fitted.is_other_kind, unnamed):
        raise fitted.changed_type_error(label, f"{kind_of(level)} such as {level!r:.40}")
    level, n_rows = next(iter(unnamed.items()))  # The most frequent.
    if fitted.n_rare:
        is_new = _cannot_be_rare(list(unnamed.values()), found.counts.total, fitted.counts)
    else:
        has_few_levels = len(known) + len(unnamed) <= limits.few
        is_new = fitted.ordered or has_few_levels or n_rows >= limits.min_rows
    if is_new:
        how_often = " often enough to keep it" if fitted.n_rare else ""
        raise ValueError(
            f"Column {label!r} of X holds the category {level!r:.40}, which the first fit did not "
            f"see{how_often}, and warm_start cannot learn new categories. Fit without warm_start, "
            "or replace such categories by missing values."
        )


def _cannot_be_rare(unnamed_counts: list[int], n_rows: int, fitted: LevelCounts) -> bool:
    """Whether levels of these counts in `n_rows` are too frequent to have been rare in `fitted`.

    The names of rare levels are not kept, so only counts can tell: one level's, or that of all.
    """
    if not fitted.total:  # The model's file does not have them.
        return False
    ratio = n_rows / fitted.total

    def has_grown(before: int, now: int) -> bool:
        deviation = math.sqrt(ratio * (before + now)) + 1  # The 1 allows for small counts' skew.
        return now - ratio * before > _MIN_DEVIATIONS * deviation

    has_frequent_level = has_grown(fitted.largest_rare, max(unnamed_counts))
    return has_frequent_level or has_grown(fitted.rare + fitted.barely_named, sum(unnamed_counts))


def _fill_empty_columns(schema: Schema, table: Table, source: Input | None) -> Schema:
    """Other values than numbers in such a column raise an error: they would be read as missing."""
    empty_features = [
        feature
        for feature, column_type in schema.column_types.items()
        if is_without_values(column_type)
    ]
    if not empty_features:
        return schema
    raw_columns = source.open_columns() if source and source.open_columns else None
    column_types = dict(schema.column_types)
    for feature in empty_features:
        label = schema.label(feature)
        (numbers,) = table.columns(slice(None), slice(feature, feature + 1))
        if not np.isnan(counted_part(numbers, table.counted)).all():
            del column_types[feature]
        elif raw_columns and not is_empty(raw_columns[feature], label, table.counted):
            raise ValueError(
                f"Column {label!r} of X had no values in the first fit, so "
                "warm_start has no categories or unit to read it with. Fit without warm_start."
            )
    return replace(schema, column_types=column_types)
