"""A table that comes in parts: batches of files, slices of a mapped array, or Dask partitions.

Each pass is a pure step on every part and a merge of the results. Rows go by their number in the
whole table, so nothing depends on where the parts are cut.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fasttree.data.columns import NUMBERS, Column, ColumnType, give_type, no_numbers, read
from fasttree.data.inputs import Input, check_shape, open_input
from fasttree.data.levels import Levels
from fasttree.data.readers import Columns, ColumnTable, Table
from fasttree.data.schema import Schema
from fasttree.data.summaries import Summary, most_levels_held, share_of, summarise
from fasttree.data.table import choose_categorical, count_level_bins
from fasttree.data.times import TimeColumn, TimeSpan
from fasttree.data.values import Selection

Result = TypeVar("Result")


class Part(NamedTuple):
    """Consecutive rows, perhaps none.

    X      an array or frame of the wanted features, or of all
    start  the number of its first row. It means nothing before the rows have been counted.
    """

    X: Any
    start: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.X.shape[0])

    def _open(self, labels: tuple[Any, ...] | None, features: Sequence[int]) -> Input:
        source = open_input(self.X)
        found, names = (list(map(str, own or ())) for own in (source.labels, labels))
        if found and names and found not in (names, [names[f] for f in features]):
            raise ValueError(f"A part of X has the columns {source.labels}, but X has {labels}.")
        return source

    def columns(self, layout: Schema, features: Sequence[int]) -> dict[int, Column]:
        """The `features` of a part that has rows. `layout` needs no meanings."""
        source = self._open(layout.labels, features)
        assert source.columns is not None
        columns = source.columns()
        if len(columns) == layout.n_features:
            columns = [columns[f] for f in features]
        return dict(zip(features, columns, strict=True))

    def table(self, schema: Schema, features: Sequence[int]) -> Table:
        """A part that has rows, as numbers. Only its `features` may be read."""
        source = self._open(schema.labels, features)
        table = source.numbers
        n_rows = source.shape[0]
        if table is None or schema.column_types or table.shape[1] != schema.n_features:
            columns: list[Any] = [no_numbers(n_rows)] * schema.n_features
            for f, column in self.columns(schema, features).items():
                columns[f] = read(column, schema.label(f), schema[f], n_rows)
            table = ColumnTable(columns, schema.labels or range(schema.n_features), n_rows)
        table.schema = schema
        return table


class Parts(ABC):
    """Where the parts come from, and where steps run.

    layout   the columns, without meanings
    n_rows   None until they have been counted
    numeric  the features whose type is known to be a plain number in every part
    float_type  one that holds all the values
    """

    layout: Schema
    n_rows: int | None
    numeric: frozenset[int] = frozenset()
    float_type = np.dtype(np.float64)

    @abstractmethod
    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        """The result of `step` for each part, in order. It needs only these rising `features`."""

    @abstractmethod
    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Sequence[Result]], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        """`finish(merge(self.map(step, features)))`, but `merge` may take them a run at a time."""

    def note_lengths(self, lengths: list[int]) -> None:
        self.n_rows = sum(lengths)


@dataclass
class _Survey:
    """The lengths of some parts, and their columns' summaries by feature."""

    lengths: list[int]
    summaries: dict[int, Summary]


class _Surveyor(NamedTuple):
    """The steps that count rows and find meanings. `chosen` is as from `choose_categorical`.

    With a `share` (number, n_shares), only that share of the levels is counted.
    """

    layout: Schema
    features: list[int]
    chosen: set[int] | None
    most_levels: int
    share: tuple[int, int] | None = None

    def _is_chosen(self, feature: int) -> bool | None:
        return None if self.chosen is None else feature in self.chosen

    def step(self, part: Part) -> _Survey:
        n_rows = part.X.shape[0]
        label = self.layout.label
        columns = part.columns(self.layout, self.features) if n_rows and self.features else {}
        summaries = {f: summarise(own, label(f), self._is_chosen(f)) for f, own in columns.items()}
        if self.share:
            number, n_shares = self.share
            for summary in summaries.values():
                own = {v: n for v, n in summary.counts.items() if share_of(v, n_shares) == number}
                summary.counts = Counter(own)
        return _Survey([n_rows], summaries)

    def merge(self, surveys: Iterable[_Survey]) -> _Survey:
        total = _Survey([], {f: Summary() for f in self.features})
        n_rows = 0
        for own in surveys:
            total.lengths += own.lengths
            n_rows += sum(own.lengths)
            most_held = math.inf if self.share else most_levels_held(n_rows)
            for f, summary in own.summaries.items():
                total.summaries[f].absorb(summary, self.layout.label(f), most_held)
        return total

    def finish(self, total: _Survey) -> tuple[list[int], dict[int, Any]]:
        label = self.layout.label
        in_frame = self.layout.labels is not None
        return total.lengths, {
            f: summary.column_type(label(f), self._is_chosen(f), self.most_levels, in_frame)
            for f, summary in total.summaries.items()
        }


def _commonest(feature: int, most_levels: int, total: _Survey) -> tuple[Summary, Levels]:
    return total.summaries[feature].commonest(most_levels)


def _count_in_shares(parts: Parts, surveyor: _Surveyor, feature: int, n_rows: int) -> ColumnType:
    """A pass for each share. The commonest levels of all are among the commonest of theirs."""
    n_shares = -(-n_rows // most_levels_held(n_rows))
    kept = []
    n_rare = 0
    kinds = frozenset[str]()
    for number in range(n_shares):
        own = surveyor._replace(features=[feature], share=(number, n_shares))
        finish = partial(_commonest, feature, own.most_levels)
        summary, levels = parts.fold(own.step, own.merge, finish, [feature])
        kept.append(_Survey([], {feature: summary}))
        n_rare = n_rare + levels.n_rare
        kinds = kinds | levels.rare_kinds
    column_type = own.finish(own.merge(kept))[1][feature]
    if not isinstance(column_type, Levels):
        return column_type
    return replace(
        column_type, n_rare=column_type.n_rare + n_rare, rare_kinds=column_type.rare_kinds | kinds
    )


def _find_times(parts: Parts, feature: int, span: TimeSpan) -> ColumnType:
    step = partial(_find_distinct_ticks, parts.layout, feature, span)
    label = parts.layout.label(feature)
    return span.times(lambda: np.concatenate(parts.map(step, [feature])), label)


def _find_distinct_ticks(layout: Schema, feature: int, span: TimeSpan, part: Part) -> np.ndarray:
    if part.X.shape[0]:
        column = give_type(part.columns(layout, [feature])[feature], layout.label(feature))
        if isinstance(column, TimeColumn):
            return np.unique(span.ticks_of(column))
    return np.empty(0, np.int64)


def _take_rows(schema: Schema, rows: np.ndarray, features: np.ndarray, part: Part) -> np.ndarray:
    """(len(features), n) the values of those of the rising `rows` that are in this part."""
    first, stop = rows.searchsorted([part.rows.start, part.rows.stop])
    if first == stop:
        return np.empty((len(features), 0), np.float32)
    table = part.table(schema, features.tolist())
    return np.array(table.columns(rows[first:stop] - part.start, features), table.float_type)


class PartedTable(Table):
    """A table whose parts have been counted and surveyed. Each read of it is a whole pass."""

    def __init__(self, parts: Parts, schema: Schema) -> None:
        assert parts.n_rows is not None
        self.parts = parts
        self.schema = schema
        self.shape = (parts.n_rows, schema.n_features)
        self.float_type = parts.float_type

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """Both selections must rise."""
        numbers = np.array(self._numbers(features))
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        step = partial(_take_rows, self.schema, rows, numbers)
        return np.concatenate(self.parts.map(step, numbers.tolist()), axis=1)


def survey(
    parts: Parts, categorical_features: Any, max_bins: int | str, schema: Schema | None = None
) -> Schema:
    """Count the rows and find what the columns mean, unless a `schema` says it."""
    layout = parts.layout
    chosen = None
    features = []
    check_shape((1 if parts.n_rows is None else parts.n_rows, layout.n_features))
    if schema is None:
        chosen = choose_categorical(categorical_features, layout.labels, layout.n_features)
        features = sorted(set(range(layout.n_features)) - parts.numeric | (chosen or set()))
    found = {}
    if features or parts.n_rows is None:
        surveyor = _Surveyor(layout, features, chosen, count_level_bins(max_bins))
        lengths, found = parts.fold(surveyor.step, surveyor.merge, surveyor.finish, features)
        parts.note_lengths(lengths)
        check_shape((sum(lengths), layout.n_features))
    column_types: dict[int, ColumnType] = {}
    for f, column_type in found.items():
        if column_type is None:
            column_type = _count_in_shares(parts, surveyor, f, sum(lengths))
        elif isinstance(column_type, TimeSpan):
            column_type = _find_times(parts, f, column_type)
        if column_type != NUMBERS:
            column_types[f] = column_type
    return schema or Schema(layout.n_features, layout.labels, column_types)
