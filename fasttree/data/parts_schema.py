"""Infer the schema of a table that comes in parts. It equals the one inferred in memory.

One pass counts the rows and summarises each column, which is enough for nearly every column. More
passes are needed for a column with too many levels to count at once, and for times that span too
much for float64.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.column_summary import (
    ColumnSummary,
    level_group,
    max_levels_counted,
    summarise_column,
)
from fasttree.data.column_types import NUMBERS, ColumnType, counted_part, resolve_objects
from fasttree.data.inputs import check_shape
from fasttree.data.levels import LevelLimits, Levels
from fasttree.data.params import choose_categorical, is_chosen, level_limits
from fasttree.data.parts import Part, Parts
from fasttree.data.schema import Schema
from fasttree.data.times import TimeColumn, TimeSpan


def infer_schema(
    parts: Parts, categorical_features: Any, max_bins: int | str, schema: Schema | None = None
) -> Schema:
    """Count the rows of `parts`, and return `schema` if one is given, or else infer it."""
    untyped = parts.untyped_schema
    check_shape((1 if parts.n_rows is None else parts.n_rows, untyped.n_features))
    chosen = None
    features = []  # Those whose types must be inferred.
    if schema is None:
        chosen = choose_categorical(categorical_features, untyped.labels, untyped.n_features)
        not_numeric = set(range(untyped.n_features)) - parts.numeric
        features = sorted(not_numeric | (chosen or set()))
    column_types = {}
    if features or parts.n_rows is None:
        column_types = infer_types(parts, features, chosen, level_limits(max_bins))
    return schema or Schema(
        untyped.n_features, untyped.labels, column_types, {**parts.cell_formats}
    )


def infer_types(
    parts: Parts, features: list[int], chosen: set[int] | None, limits: LevelLimits
) -> dict[int, ColumnType]:
    """Count the rows, and return the types of those sorted `features` that are no plain numbers."""
    summary_pass = _SummaryPass(parts.untyped_schema, features, chosen, limits)
    lengths, results = parts.fold(
        summary_pass.step, summary_pass.merge, summary_pass.finish, features
    )
    parts.note_lengths(lengths)
    n_rows = sum(lengths)
    check_shape((n_rows, parts.untyped_schema.n_features))
    column_types: dict[int, ColumnType] = {}
    for feature, column_type in results.items():
        if column_type is None:
            column_type = _infer_many_levels(parts, summary_pass, feature, n_rows)
        elif isinstance(column_type, TimeSpan):
            column_type = _infer_times(parts, feature, column_type)
        if column_type != NUMBERS:
            column_types[feature] = column_type
    return column_types


@dataclass
class _PartsSummary:
    """Some consecutive parts: the rows of each, and a summary of each feature over all of them."""

    lengths: list[int]
    columns: dict[int, ColumnSummary]


class _SummaryPass(NamedTuple):
    """The arguments of `Parts.fold` for a pass that counts rows and summarises `features`.

    Attributes
    ----------
    chosen : set of int or None
        From `choose_categorical`.
    group, n_groups : int
        If `group` is not None, only the levels of that `level_group` are counted.
    """

    untyped: Schema
    features: list[int]
    chosen: set[int] | None
    limits: LevelLimits
    group: int | None = None
    n_groups: int = 1

    def step(self, part: Part) -> _PartsSummary:
        n_rows = part.X.shape[0]
        columns = part.columns(self.untyped, self.features) if n_rows and self.features else {}
        summaries = {}
        for feature, column in columns.items():
            categorical = is_chosen(feature, self.chosen)
            label = self.untyped.label(feature)
            summary = summarise_column(column, label, categorical, part.counted)
            if self.group is not None:
                summary.counts = self._counts_in_group(summary.counts)
            summaries[feature] = summary
        return _PartsSummary([n_rows], summaries)

    def _counts_in_group(self, counts: Counter[Any]) -> Counter[Any]:
        group, n_groups = self.group, self.n_groups
        return Counter(
            {level: n for level, n in counts.items() if level_group(level, n_groups) == group}
        )

    def merge(self, summaries: Iterable[_PartsSummary]) -> _PartsSummary:
        total = _PartsSummary([], {feature: ColumnSummary() for feature in self.features})
        n_rows = 0
        for summary in summaries:
            total.lengths += summary.lengths
            n_rows += sum(summary.lengths)
            max_counted = max_levels_counted(n_rows) if self.group is None else math.inf
            for feature, column in summary.columns.items():
                total.columns[feature].update(column, self.untyped.label(feature), max_counted)
        return total

    def finish(self, total: _PartsSummary) -> tuple[list[int], dict[int, Any]]:
        """The rows of each part, and `ColumnSummary.column_type` for each feature."""
        in_frame = self.untyped.labels is not None
        results = {}
        for feature, column in total.columns.items():
            label = self.untyped.label(feature)
            categorical = is_chosen(feature, self.chosen)
            results[feature] = column.column_type(label, categorical, self.limits, in_frame)
        return total.lengths, results


def _infer_many_levels(
    parts: Parts, summary_pass: _SummaryPass, feature: int, n_rows: int
) -> ColumnType:
    """Count a column's levels in groups, with one pass for each group.

    The most frequent levels of the column are among the most frequent levels of their groups.
    """
    n_groups = -(-n_rows // max_levels_counted(n_rows))
    finish = partial(_drop_rare_levels, feature, summary_pass.limits.max_bins)
    frequent = []
    dropped = Levels(())
    for group in range(n_groups):
        group_pass = summary_pass._replace(features=[feature], group=group, n_groups=n_groups)
        column, levels = parts.fold(group_pass.step, group_pass.merge, finish, [feature])
        frequent.append(_PartsSummary([], {feature: column}))
        dropped = dropped.with_rare_of(levels)
    _, results = group_pass.finish(group_pass.merge(frequent))
    column_type = results[feature]
    return column_type.with_rare_of(dropped) if isinstance(column_type, Levels) else column_type


def _drop_rare_levels(
    feature: int, max_bins: int, total: _PartsSummary
) -> tuple[ColumnSummary, Levels]:
    return total.columns[feature].without_rare_levels(max_bins)


def _infer_times(parts: Parts, feature: int, span: TimeSpan) -> ColumnType:
    """The type of a column of times. Only a very wide span takes a pass."""
    step = partial(_find_distinct_ticks, parts.untyped_schema, feature, span)
    label = parts.untyped_schema.label(feature)
    return span.column_type(lambda: np.concatenate(parts.map(step, [feature])), label)


def _find_distinct_ticks(untyped: Schema, feature: int, span: TimeSpan, part: Part) -> np.ndarray:
    if part.X.shape[0]:
        column = resolve_objects(part.columns(untyped, [feature])[feature], untyped.label(feature))
        if isinstance(column, TimeColumn):
            return np.unique(span.ticks_of(counted_part(column, part.counted)))
    return np.empty(0, np.int64)
