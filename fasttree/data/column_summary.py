"""What a column's type depends on, in a form that can be merged over the parts of a table.

The rules for types are not repeated here. A merged summary is turned into a short stand-in column,
and `infer_column` decides on that as it does in memory.
"""

import graphlib
import itertools
import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fasttree.data.column_types import (
    NUMBERS,
    Column,
    ColumnType,
    as_level_column,
    counted_part,
    infer_column,
    is_read_as_levels,
    resolve_objects,
)
from fasttree.data.levels import LevelColumn, LevelLimits, Levels, kind_of
from fasttree.data.numeric import NumberColumn
from fasttree.data.times import TimeColumn, TimeSpan

_ROWS_TRIED_FIRST = 16
# The bounds of `max_levels_counted`. Counting a level takes about 150 bytes.
_LEVELS_COUNTED = (1 << 20, 1 << 24)
_ROWS_PER_LEVEL_COUNTED = 5
_LEVELS_KEPT = (
    10_000  # Of a column that has too many. They show whether it spells numbers or dates.
)


def max_levels_counted(n_rows: int) -> int:
    """The most levels that one pass counts. More, as of identifiers, are counted in groups."""
    lower_bound, upper_bound = _LEVELS_COUNTED
    return min(max(lower_bound, n_rows // _ROWS_PER_LEVEL_COUNTED), upper_bound)


def level_group(level: Any, n_groups: int) -> int:
    """Hash a level to a group. Unlike Python's hash of text, it is the same in every process."""
    if isinstance(level, str):
        level = level.encode(errors="surrogatepass")
    if isinstance(level, bytes):
        return zlib.crc32(level) % n_groups
    if kind_of(level) == "numbers":
        return zlib.crc32(b"%d" % hash(level)) % n_groups
    return 0


@dataclass
class ColumnSummary:
    """What some parts show of one column. A part without values agrees with any other.

    Attributes
    ----------
    contents : set of str
        What the parts with values hold, in the words of error messages. Two are a conflict.
    counts : Counter
        The number of rows of each level.
    orders : set of tuple
        Each distinct list of ordered levels.
    times : TimeSpan or None
    declared : bool
        Some part's dtype is categorical.
    numeric : bool
        Some part's dtype is numeric.
    has_missing : bool
        Some row has no level. That includes the rows of a part that holds numbers or times.
    overflowed : bool
        There were too many levels to count, so `counts` has only some.
    """

    contents: set[str] = field(default_factory=set)
    counts: Counter[Any] = field(default_factory=Counter)
    orders: set[tuple[Any, ...]] = field(default_factory=set)
    times: TimeSpan | None = None
    declared: bool = False
    numeric: bool = False
    has_missing: bool = False
    overflowed: bool = False

    def update(self, other: "ColumnSummary", label: Any, max_counted: float) -> None:
        """Merge the summary of further parts into this one."""
        self.contents |= other.contents
        if len(self.contents) > 1:
            first, second, *_ = sorted(self.contents)
            raise ValueError(
                f"Column {label!r} of X holds {first} in one part and {second} in another. Give "
                "it one type."
            )
        self.orders |= other.orders
        if not self.overflowed:
            self.counts.update(other.counts)
        self.overflowed |= other.overflowed or (len(self.counts) > max_counted and not self.orders)
        if self.overflowed:
            self.counts = Counter(dict(itertools.islice(self.counts.items(), _LEVELS_KEPT)))
        if other.times:
            self.times = self.times.joined(other.times, label) if self.times else other.times
        self.declared |= other.declared
        self.numeric |= other.numeric
        self.has_missing |= other.has_missing

    def column_type(
        self, label: Any, categorical: bool | None, limits: LevelLimits
    ) -> ColumnType | TimeSpan | None:
        """The type that `infer_column` would find for all the rows, as far as the summary tells.

        Returns a `TimeSpan` for times, whose origin is still to be chosen, and None if the levels
        must be counted again in groups.
        """
        if self.overflowed:
            return None
        has_only_empty_times = not (self.contents or self.numeric)
        if self.times and (self.times.ends or has_only_empty_times):
            return self.times
        has_only_empty_numbers = self.numeric and not (self.contents or self.declared)
        if self.contents == {"numbers"} or has_only_empty_numbers:
            return NUMBERS
        ordered = bool(self.orders) and self.contents <= {"ordered categories"}
        levels = _common_order(self.orders, label) if ordered else list(self.counts)
        column = self._stand_in(levels, ordered)
        column_type, _ = infer_column(column, label, categorical, limits)
        return column_type

    def levels(self) -> LevelColumn:
        """The levels that were counted, as a short column with their true counts."""
        return self._stand_in(list(self.counts))

    def without_rare_levels(self, max_bins: int) -> tuple["ColumnSummary", Levels]:
        """This summary without its rarest levels, and a `Levels` that has those as its rare ones.

        If any are dropped, more than `max_bins` stay, so that the rest still overflow the bins.
        """
        limits = LevelLimits.by_rank(max_bins + 2)
        levels = Levels.by_frequency(self.levels(), limits)
        counts = Counter({level: self.counts[level] for level in levels.names})
        return replace(self, counts=counts), levels

    def _stand_in(self, levels: list[Any], ordered: bool = False) -> LevelColumn:
        """A column with one row for each level and one for None, but with the true counts."""
        counts = np.array([*map(self.counts.__getitem__, levels), self.has_missing], np.intp)
        values = [*levels, None]
        codes = np.arange(len(values))
        return LevelColumn(codes, values, ordered, self.declared, known_counts=counts)


def summarise_column(
    column: Column, label: Any, categorical: bool | None, counted: np.ndarray | None
) -> ColumnSummary:
    """Summarise a column of one part. The parameters are as in `infer_column`."""
    if not categorical:
        column = resolve_objects(column, label)
    if isinstance(column, TimeColumn) and not categorical:
        span = TimeSpan.of(counted_part(column, counted))
        return ColumnSummary({column.kind} if span.ends else set(), times=span, has_missing=True)
    has_levels = isinstance(column, LevelColumn) or is_read_as_levels(column, categorical)
    if isinstance(column, TimeColumn) or not has_levels:
        # For times that are chosen as categorical, this raises the same error as in memory.
        _, numbers = infer_column(column, label, categorical, LevelLimits.by_rank(0))
        contents = {"numbers"} if _has_numbers(numbers) else set()
        return ColumnSummary(contents, numeric=True, has_missing=True)
    column = counted_part(as_level_column(column, label), counted)
    counts = Counter(column.level_counts())
    ordered = column.ordered and not categorical
    content = "ordered categories" if ordered else "text or categories"
    return ColumnSummary(
        contents={content} if counts else set(),
        counts=counts,
        orders={column.levels_in_order()} if ordered else set(),
        declared=column.declared,
        has_missing=column.has_missing(counts),
    )


def _has_numbers(column: NumberColumn) -> bool:
    """Whether some row is not missing. The first few rows nearly always tell."""
    for stop in (_ROWS_TRIED_FIRST, None):
        values = np.ma.filled(column[:stop].astype(np.float64), np.nan)
        if not np.isnan(values).all():
            return True
    return False


def merge_orders(orders: Collection[tuple[Any, ...]]) -> tuple[list[Any], tuple[Any, ...] | None]:
    """Find the one order of all levels that agrees with each of `orders`.

    Returns
    -------
    levels : list
        Valid only if `unclear_pair` is None.
    unclear_pair : tuple or None
        Two levels whose order is contradicted or left open.
    """
    sorter: graphlib.TopologicalSorter[Any] = graphlib.TopologicalSorter()
    neighbours = {pair for order in orders for pair in itertools.pairwise(order)}
    for level in itertools.chain(*orders):
        sorter.add(level)
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    try:
        levels = list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        return [], tuple(cycle[:2])
    # The order is the only one if every two neighbours in it are neighbours in some input.
    unclear_pairs = (pair for pair in itertools.pairwise(levels) if pair not in neighbours)
    return levels, next(unclear_pairs, None)


def _common_order(orders: set[tuple[Any, ...]], label: Any) -> list[Any]:
    levels, unclear_pair = merge_orders(orders)
    if unclear_pair:
        first, second = unclear_pair
        raise ValueError(
            f"The parts of column {label!r} of X do not settle the order of its categories "
            f"{first!r:.40} and {second!r:.40}. Give every part the same categories."
        )
    return levels
