"""Text and categories as numbers. Levels are matched by value, never by a library's codes."""

import datetime
import itertools
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.data.values import EXACT_LIMIT, Piecewise, float_type, is_missing

_WIDEST_CODE_RANGE = 1 << 14
_ROWS_IN_CACHE = 1 << 15
_ROWS_TO_EXPECT_A_MATCH = 20


@dataclass(frozen=True)
class LevelColumn:
    """A column as positions in a list of values, which may be unused, repeated or missing ones.

    codes     (n_rows,) integers; -1 is missing
    keys      (len(values),) each value's code, where that is not its position
    declared  its type says that it holds categories, so values of any types may stand together
    tallies   (len(values),) the rows of each value, if this stands for a longer column
    """

    codes: np.ndarray
    values: list[Any]
    ordered: bool = False
    declared: bool = False
    keys: np.ndarray | None = None
    tallies: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "LevelColumn":
        return replace(self, codes=self.codes[rows])

    def _places(self) -> tuple[np.ndarray | slice, int]:
        """Where the values stand in a table with an entry for each code, and how many those are."""
        if self.keys is None:
            return slice(len(self.values)), len(self.values)
        return self.keys, int(self.keys.max(initial=0)) + 1

    def counts(self) -> np.ndarray:
        """(len(values),) the rows of each."""
        if self.tallies is not None:
            return self.tallies
        places, n_codes = self._places()
        counts = np.zeros(n_codes + 1, np.intp)
        step = max(_ROWS_IN_CACHE, n_codes)
        for start in range(0, len(self.codes), step):
            shifted = np.add(self.codes[start : start + step], 1, dtype=np.intp)
            counts += np.bincount(shifted, minlength=len(counts))
        return counts[1:][places]

    def tally(self) -> dict[Any, int]:
        """The rows of each level that has some."""
        counts: dict[Any, int] = {}
        for value, count in zip(self.values, self.counts().tolist(), strict=True):
            if count and (type(value) is str or not is_missing(value := _plain(value))):
                counts[value] = counts.get(value, 0) + count
        return counts

    def has_missing(self, tally: dict[Any, int]) -> bool:
        n_rows = len(self) if self.tallies is None else int(self.tallies.sum())
        return n_rows > sum(tally.values())

    def order(self) -> tuple[Any, ...]:
        """Each level once, used or not."""
        return tuple(dict.fromkeys(_plain(value) for value in self.values if not is_missing(value)))

    def present(self) -> list[Any]:
        """The values that some row holds, without missing ones."""
        used = map(self.values.__getitem__, np.flatnonzero(self.counts()).tolist())
        return [value for value in used if type(value) is str or not is_missing(value)]

    def through(self, numbers: np.ndarray) -> Piecewise:
        """The column with each value replaced by its entry of `numbers`, which are floats."""
        places, n_codes = self._places()
        table = np.full(n_codes + 1, np.nan, numbers.dtype)
        codes = self.codes
        table[places] = numbers
        return Piecewise(lambda rows: table.take(codes[rows]), table.dtype)


def factorize_objects(cells: np.ndarray, label: Any) -> LevelColumn:
    objects = cells.tolist()
    try:
        values = list(dict.fromkeys(objects))
    except TypeError as error:
        raise TypeError(
            f"Column {label!r} of X holds a value that is no category ({error}): the argument must "
            "be a string or a number."
        ) from None
    codes = map(dict(zip(values, range(len(values)), strict=True)).__getitem__, objects)
    return LevelColumn(np.fromiter(codes, np.int32, len(objects)), values)


def factorize(cells: np.ndarray) -> LevelColumn:
    """A vector of numbers or fixed-width text, perhaps masked."""
    data = np.ma.getdata(cells)
    column = _count_from_lowest(data) if data.dtype.kind in "iuf" else None
    if column is None:
        values, codes = np.unique(data, return_inverse=True)
        column = LevelColumn(codes, values.tolist())
    if np.ma.is_masked(cells):
        column.codes[np.ma.getmaskarray(cells)] = -1
    return column


def _count_from_lowest(data: np.ndarray) -> LevelColumn | None:
    """Whole numbers in a narrow range are nearly codes already, which spares a sort."""
    data = np.ascontiguousarray(data)
    lowest = float(np.fmin.reduce(data))
    highest = float(np.fmax.reduce(data))
    is_narrow = highest - lowest < min(len(data), _WIDEST_CODE_RANGE)
    if not (is_narrow and -EXACT_LIMIT < lowest <= highest < EXACT_LIMIT):
        return None
    codes = np.empty(len(data), np.int8 if highest - lowest < 128 else np.int16)
    exact = float_type(data.dtype)
    for start in range(0, len(data), _ROWS_IN_CACHE):
        part = data[start : start + _ROWS_IN_CACHE]
        if data.dtype.kind == "f" and (np.floor(part) < part).any():
            return None
        codes[start : start + len(part)] = np.fmax(np.subtract(part, lowest, dtype=exact), -1)
    return LevelColumn(codes, list(range(int(lowest), int(highest) + 1)))


def kind_of(value: Any) -> str:
    """Values of different kinds are never equal."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "durations"
    if isinstance(value, numbers.Number | np.bool_):
        return "numbers"
    if isinstance(value, datetime.date | np.datetime64):
        return "dates"
    if isinstance(value, datetime.time):
        return "times of day"
    return "bytes" if isinstance(value, bytes) else f"values of type {type(value).__name__}"


def _kinds_of(values: Sequence[Any]) -> frozenset[str]:
    return frozenset(map(kind_of, dict(zip(map(type, values), values, strict=True)).values()))


def _plain(value: Any) -> Any:
    """One form for the equal values of different libraries."""
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _sort(values: list[Any]) -> list[Any]:
    """By kind and then by value, so that any share of them has the order that it has among all."""
    try:
        return sorted(values)
    except TypeError:
        if len(kinds := _kinds_of(values)) == 1:
            return sorted(values, key=repr)
    return [v for kind in sorted(kinds) for v in _sort([v for v in values if kind_of(v) == kind])]


@dataclass(frozen=True)
class Levels:
    """What the numbers of a categorical column stand for.

    names       level i has the number i. Ordered ones rise; others go by frequency, ties by value.
    n_rare      how many levels did not fit the bins. Their names are not kept, so that a model need
                not hold a whole column of its training data, and they are read like unseen ones.
    rare_kinds  the kinds of those values
    pooled      rare and unseen levels share the number `len(names)`, since the column had missing
                values to tell them from. Otherwise they are missing.
    """

    names: tuple[Any, ...]
    ordered: bool = False
    n_rare: int = field(default=0, compare=False)
    rare_kinds: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    pooled: bool = False

    @classmethod
    def in_order(cls, column: LevelColumn) -> "Levels":
        return cls(column.order(), ordered=True)

    @classmethod
    def by_frequency(cls, column: LevelColumn, most_bins: int) -> "Levels":
        counts = column.tally()
        names = _sort(list(counts))
        names.sort(key=counts.__getitem__, reverse=True)  # Stable, so ties stay by value.
        if len(names) <= most_bins:
            return cls(tuple(names))
        pooled = column.has_missing(counts)  # If it has none, their bin is free for the rare.
        kept = names[: most_bins - pooled]
        rare = names[most_bins - pooled :]
        return cls(tuple(kept), n_rare=len(rare), rare_kinds=_kinds_of(rare), pooled=pooled)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.names, self.ordered, self.n_rare, self.rare_kinds
        return Levels, (*fields, True) if self.pooled else fields

    @property
    def kind(self) -> str:
        return "ordered categories" if self.ordered else "categories"

    @property
    def n_numbers(self) -> int:
        return len(self.names) + self.pooled

    @property
    def n_bins(self) -> int:
        return max(1, self.n_numbers)

    @property
    def unnamed(self) -> float:
        """The number of a rare or unseen level."""
        return len(self.names) if self.pooled else np.nan

    def by_bin(self, uppers: np.ndarray) -> list[tuple[Any, ...]]:
        """The named levels in each bin, from the bins' upper values."""
        stops = np.arange(len(self.names)).searchsorted(uppers, side="right").tolist()
        return [self.names[start:stop] for start, stop in itertools.pairwise([0, *stops])]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def value_kinds(self) -> frozenset[str]:
        return _kinds_of(self.names) | self.rare_kinds

    def retyped(self, label: Any, content: str) -> ValueError:
        return ValueError(
            f"Column {label!r} of X holds {content}, but it held {self.kind} such as "
            f"{self.names[0]!r:.40} during fit. Levels are matched by value, never by code."
        )

    def read(self, column: LevelColumn, label: Any) -> Piecewise:
        """Each row's number, or NaN."""
        find = self._numbers.get
        dtype = np.float32 if self.n_bins <= 2**24 else np.float64
        numbers = np.fromiter(map(find, column.values, itertools.repeat(np.nan)), dtype)
        places = np.flatnonzero(np.isnan(numbers))
        unseen = list(map(column.values.__getitem__, places.tolist()))
        if any(map(self.is_foreign, unseen)):
            for value in filter(self.is_foreign, column.present()):
                raise self.retyped(label, f"{kind_of(value)} such as {value!r:.40}")
        if self.pooled:
            numbers[places[[type(v) is str or not is_missing(v) for v in unseen]]] = self.unnamed
        expects_match = len(column) >= _ROWS_TO_EXPECT_A_MATCH and self.names and not self.n_rare
        if expects_match and np.isnan(numbers).all():
            self._warn_of_no_match(column.present(), label)
        return column.through(numbers)

    def _warn_of_no_match(self, present: list[Any], label: Any) -> None:
        """Several levels and all new suggest another spelling."""
        if len(present) > 1:
            warnings.warn(
                f"No level in column {label!r} of X was seen during fit, so all count as missing. "
                f"It holds {present[0]!r:.40}, and fit had {self.names[0]!r:.40}.",
                stacklevel=2,
            )

    def is_foreign(self, value: Any) -> bool:
        """A value of another kind is no unseen level: the column has been retyped."""
        return bool(self.names) and kind_of(value) not in self.value_kinds and not is_missing(value)

    @cached_property
    def _search_table(self) -> np.ndarray:
        """(2, n + 1) the levels that are floats, rising, and their numbers; then NaN."""
        pairs = [pair for pair in self._numbers.items() if kind_of(pair[0]) == "numbers"]
        exact = sorted((float(value), number) for value, number in pairs if float(value) == value)
        return np.array([*exact, (np.nan, np.nan)]).T.copy()

    def look_up(self, values: Any, xp: Any = np) -> Any:
        """As `read`, for a vector of numbers in the memory of the array module `xp`."""
        keys, numbers = xp.asarray(self._search_table)
        values = values.astype(np.float64)
        places = xp.searchsorted(keys[:-1], values)
        otherwise = xp.where(xp.isnan(values), np.nan, self.unnamed) if self.pooled else np.nan
        return xp.where(keys[places] == values, numbers[places], otherwise)
