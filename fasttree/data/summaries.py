"""What a column's meaning depends on, in a form that adds up over the parts of a table."""

import graphlib
import itertools
import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fasttree.data.columns import NUMBERS, Column, ColumnType, as_levels, give_type, holds, learn
from fasttree.data.levels import LevelColumn, Levels, kind_of
from fasttree.data.times import TimeColumn, TimeSpan
from fasttree.data.values import NumberColumn

_ROWS_TRIED_FIRST = 16
_LEVELS_HELD = (1 << 20, 1 << 24)  # The least and the most. Each takes some 150 bytes.
_ROWS_PER_LEVEL_HELD = 5


def most_levels_held(n_rows: int) -> int:
    """A column with more, such as one of identifiers, is counted a share of them at a time."""
    return min(max(_LEVELS_HELD[0], n_rows // _ROWS_PER_LEVEL_HELD), _LEVELS_HELD[1])


def share_of(value: Any, n_shares: int) -> int:
    """The same in every process, which Python's hash of text is not."""
    if isinstance(value, str):
        value = value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return zlib.crc32(value) % n_shares
    return zlib.crc32(b"%d" % hash(value)) % n_shares if kind_of(value) == "numbers" else 0


@dataclass
class Summary:
    """One column, in some of the parts. A part without values agrees with any other.

    held      what the parts with values hold, in words; more than one is a conflict
    counts    the rows of each level
    orders    each distinct list of ordered categories
    declared  some part's type says that it holds categories
    numeric   some part's type says that it holds numbers
    gapped    some row has no level, as in a part of another type
    overfull  there were too many levels to hold, so `counts` has none
    """

    held: set[str] = field(default_factory=set)
    counts: Counter[Any] = field(default_factory=Counter)
    orders: set[tuple[Any, ...]] = field(default_factory=set)
    times: TimeSpan | None = None
    declared: bool = False
    numeric: bool = False
    gapped: bool = False
    overfull: bool = False

    def absorb(self, other: "Summary", label: Any, most_held: float) -> None:
        self.held |= other.held
        if len(self.held) > 1:
            first, second, *_ = sorted(self.held)
            raise ValueError(
                f"Column {label!r} of X holds {first} in one part and {second} in another. Give "
                "it one type."
            )
        self.orders |= other.orders
        if not self.overfull:
            self.counts.update(other.counts)
        self.overfull |= other.overfull or (len(self.counts) > most_held and not self.orders)
        if self.overfull:
            self.counts.clear()
        if other.times:
            self.times = self.times.joined(other.times, label) if self.times else other.times
        self.declared |= other.declared
        self.numeric |= other.numeric
        self.gapped |= other.gapped

    def column_type(
        self, label: Any, categorical: bool | None, most_levels: int, in_frame: bool
    ) -> ColumnType | TimeSpan | None:
        """As `learn` finds it in the whole column, or what needs another look: None if overfull."""
        if self.overfull:
            return None
        if self.times and (self.times.ends or not (self.held or self.numeric)):
            return self.times
        if self.held == {"numbers"} or (self.numeric and not (self.held or self.declared)):
            return NUMBERS
        ordered = bool(self.orders) and self.held <= {"ordered categories"}
        values = _one_order(self.orders, label) if ordered else list(self.counts)
        return learn(self._column(values, ordered), label, categorical, most_levels, in_frame)[0]

    def _column(self, values: list[Any], ordered: bool = False) -> LevelColumn:
        tallies = np.array([*map(self.counts.__getitem__, values), self.gapped], np.intp)
        values = [*values, None]
        return LevelColumn(np.arange(len(values)), values, ordered, self.declared, None, tallies)

    def commonest(self, most_levels: int) -> tuple["Summary", Levels]:
        """This without its rare levels, and the `Levels` that tell of those.

        If any go, more than `most_levels` stay, so that what is left still overflows the bins.
        """
        levels = Levels.by_frequency(self._column(list(self.counts)), most_levels + 2)
        return replace(self, counts=Counter({v: self.counts[v] for v in levels.names})), levels


def merge_orders(orders: Collection[tuple[Any, ...]]) -> tuple[list[Any], tuple[Any, ...] | None]:
    """The only order of all the levels that agrees with each, unless two levels are in doubt."""
    sorter: graphlib.TopologicalSorter[Any] = graphlib.TopologicalSorter()
    steps = {step for order in orders for step in itertools.pairwise(order)}
    for value in itertools.chain(*orders):
        sorter.add(value)
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        values = list(sorter.static_order())
    except graphlib.CycleError as error:
        return [], tuple(error.args[1][:2])
    return values, next((step for step in itertools.pairwise(values) if step not in steps), None)


def _one_order(orders: set[tuple[Any, ...]], label: Any) -> list[Any]:
    values, doubt = merge_orders(orders)
    if doubt:
        raise ValueError(
            f"The parts of column {label!r} of X do not settle the order of its levels "
            f"{doubt[0]!r:.40} and {doubt[1]!r:.40}. Give every part the same categories."
        )
    return values


def _has_numbers(column: NumberColumn) -> bool:
    blocks = (column[:stop].astype(np.float64) for stop in (_ROWS_TRIED_FIRST, None))
    return any(not np.isnan(np.ma.filled(block, np.nan)).all() for block in blocks)


def summarise(column: Column, label: Any, categorical: bool | None) -> Summary:
    """One part's column. With `categorical` None its type decides."""
    if not categorical:
        column = give_type(column, label)
    if isinstance(column, TimeColumn) and not categorical:
        span = TimeSpan.of(column)
        return Summary({column.kind} if span.ends else set(), times=span, gapped=True)
    is_text = categorical is None and holds(column, "US")
    if isinstance(column, TimeColumn) or not (
        categorical or is_text or isinstance(column, LevelColumn)
    ):
        _, numbers = learn(column, label, categorical, 0, True)  # This refuses chosen times.
        held = {"numbers"} if _has_numbers(numbers) else set()
        return Summary(held, numeric=True, gapped=True)
    column = as_levels(column, label)
    counts = Counter(column.tally())
    ordered = column.ordered and not categorical
    return Summary(
        {"ordered categories" if ordered else "text or categories"} if counts else set(),
        counts,
        {column.order()} if ordered else set(),
        declared=column.declared,
        gapped=column.has_missing(counts),
    )
