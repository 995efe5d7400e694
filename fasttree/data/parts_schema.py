"""Infer the schema of a table that comes in parts. It equals the one inferred in memory.

One pass counts the rows and summarises each column, which is enough for nearly every column. More
passes are needed for a column with too many levels to count at once, for text that spells times,
and for times that span too much for float64.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.cell_format import CellFormat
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
from fasttree.data.text_columns import infer_formats
from fasttree.data.times import TIME_KINDS, TimeColumn, TimeSpan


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
    inferred = untyped
    if features or parts.n_rows is None:
        inferred = infer_types(parts, untyped, features, chosen, level_limits(max_bins))
    if schema:
        return schema
    formats = dict(parts.cell_formats)
    for feature, cell_format in inferred.cell_formats.items():
        markers = formats[feature].missing if feature in formats else ()
        formats[feature] = replace(cell_format, missing=cell_format.missing + markers)
    return replace(inferred, cell_formats=formats)


def infer_types(
    parts: Parts, schema: Schema, features: list[int], chosen: set[int] | None, limits: LevelLimits
) -> Schema:
    """Count the rows, and infer the sorted `features`, reading cells in the formats of `schema`.

    The result has the types of those features alone.
    """
    summary_pass = _SummaryPass(schema, features, chosen, limits, parts.plain_strings)
    lengths, formats, results = parts.fold(
        summary_pass.step, summary_pass.merge, summary_pass.finish, features
    )
    parts.note_lengths(lengths)
    n_rows = sum(lengths)
    check_shape((n_rows, schema.n_features))
    schema = replace(schema, cell_formats=schema.cell_formats | formats)
    if times := [feature for feature, each in formats.items() if each.kind in TIME_KINDS]:
        results |= infer_types(parts, schema, times, chosen, limits).column_types
    column_types: dict[int, ColumnType] = {}
    for feature, column_type in sorted(results.items()):
        if column_type is None:
            column_type = _infer_many_levels(parts, summary_pass, feature, n_rows)
        elif isinstance(column_type, TimeSpan):
            column_type = _infer_times(parts, schema, feature, column_type)
        if column_type != NUMBERS:
            column_types[feature] = column_type
    return replace(schema, column_types=column_types)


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
    plain_strings : frozenset of int
        As in `Parts`.
    group, n_groups : int
        If `group` is not None, only the levels of that `level_group` are counted.
    """

    untyped: Schema
    features: list[int]
    chosen: set[int] | None
    limits: LevelLimits
    plain_strings: frozenset[int]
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

    def finish(
        self, total: _PartsSummary
    ) -> tuple[list[int], dict[int, CellFormat], dict[int, Any]]:
        """The rows of each part, the formats of text that spells values, and the other types."""
        texts = {
            feature: column.levels()
            for feature, column in total.columns.items()
            if not is_chosen(feature, self.chosen)
            and (not column.declared or feature in self.plain_strings)
        }
        formats = infer_formats(texts, self.untyped)
        others = (feature for feature in total.columns if feature not in formats)
        return total.lengths, formats, {f: self.column_type(total, f) for f in others}

    def column_type(self, total: _PartsSummary, feature: int) -> Any:
        """As `ColumnSummary.column_type`."""
        categorical = is_chosen(feature, self.chosen)
        label = self.untyped.label(feature)
        return total.columns[feature].column_type(label, categorical, self.limits)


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
    column_type = group_pass.column_type(group_pass.merge(frequent), feature)
    return column_type.with_rare_of(dropped) if isinstance(column_type, Levels) else column_type


def _drop_rare_levels(
    feature: int, max_bins: int, total: _PartsSummary
) -> tuple[ColumnSummary, Levels]:
    return total.columns[feature].without_rare_levels(max_bins)


def _infer_times(parts: Parts, untyped: Schema, feature: int, span: TimeSpan) -> ColumnType:
    """The type of a column of times. Only a very wide span takes a pass."""
    step = partial(_find_distinct_ticks, untyped, feature, span)
    label = untyped.label(feature)
    return span.column_type(lambda: np.concatenate(parts.map(step, [feature])), label)


def _find_distinct_ticks(untyped: Schema, feature: int, span: TimeSpan, part: Part) -> np.ndarray:
    if part.X.shape[0]:
        column = resolve_objects(part.columns(untyped, [feature])[feature], untyped.label(feature))
        if isinstance(column, TimeColumn):
            return np.unique(span.ticks_of(counted_part(column, part.counted)))
    return np.empty(0, np.int64)
