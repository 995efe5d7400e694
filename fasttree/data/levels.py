"""Categorical columns: `LevelColumn` holds one, and `Levels` gives each of its levels a number.

Levels are matched by value, never by the codes of a data frame library.
"""

import datetime
import itertools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.numeric import EXACT_LIMIT, LazyColumn, float_type, is_missing
from fasttree.validation import warn

_MAX_INTEGER_RANGE = 1 << 14  # Integers within such a range are factorized without a sort.
_ROWS_IN_CACHE = 1 << 15
_MAX_SINGLES_PER_DOUBLE = 1.5
_MIN_ROWS_TO_EXPECT_A_MATCH = 20
_MAX_CHANCE_OF_NO_MATCH = 1e-4  # If it is less, a column without a match gets a warning.


@dataclass(frozen=True)
class LevelColumn:
    """A dictionary-encoded column: each row holds the code of one of `values`.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,), integer dtype
        -1 means missing.
    values : list
        May include values that are unused, repeated or missing.
    ordered : bool
        Whether `values` is in a meaningful order.
    declared : bool
        Whether the column's dtype says that it is categorical. If so, it may mix types.
    value_codes : ndarray of shape (len(values),), optional
        The code of each value, if that is not its position in `values`.
    known_counts : ndarray of shape (len(values),), optional
        The number of rows of each value, if this column is the summary of a longer one.
    """

    codes: np.ndarray
    values: list[Any]
    ordered: bool = False
    declared: bool = False
    value_codes: np.ndarray | None = None
    known_counts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "LevelColumn":
        return replace(self, codes=self.codes[rows])

    def _code_range(self) -> tuple[np.ndarray | slice, int]:
        """The codes of `values`, as an index into a table of all codes, and that table's length."""
        if self.value_codes is None:
            return slice(len(self.values)), len(self.values)
        return self.value_codes, int(self.value_codes.max(initial=0)) + 1

    def value_counts(self) -> np.ndarray:
        """The number of rows of each entry of `values`."""
        if self.known_counts is not None:
            return self.known_counts
        value_codes, n_codes = self._code_range()
        counts = np.zeros(n_codes + 1, np.intp)  # Entry 0 counts the code -1.
        step = max(_ROWS_IN_CACHE, n_codes)
        for start in range(0, len(self.codes), step):
            shifted = np.add(self.codes[start : start + step], 1, dtype=np.intp)
            counts += np.bincount(shifted, minlength=len(counts))
        return counts[1:][value_codes]

    def level_counts(self) -> dict[Any, int]:
        """The number of rows of each level that occurs."""
        counts: dict[Any, int] = {}
        for value, count in zip(self.values, self.value_counts().tolist(), strict=True):
            if not count:
                continue
            if type(value) is not str:  # Text is the usual case, and needs neither step.
                value = _canonical(value)
                if is_missing(value):
                    continue
            counts[value] = counts.get(value, 0) + count
        return counts

    def has_missing(self, level_counts: dict[Any, int]) -> bool:
        n_rows = len(self) if self.known_counts is None else int(self.known_counts.sum())
        return n_rows > sum(level_counts.values())

    def levels_in_order(self) -> tuple[Any, ...]:
        """Each level once, whether it occurs or not."""
        levels = (_canonical(value) for value in self.values if not is_missing(value))
        return tuple(dict.fromkeys(levels))

    def present(self) -> list[Any]:
        """The values that some row holds, without missing ones."""
        used = map(self.values.__getitem__, np.flatnonzero(self.value_counts()).tolist())
        return [value for value in used if type(value) is str or not is_missing(value)]

    def map_values(self, numbers: np.ndarray, missing: float = np.nan) -> LazyColumn:
        """The column with `values[i]` replaced by `numbers[i]`, and the code -1 by `missing`."""
        value_codes, n_codes = self._code_range()
        by_code = np.full(n_codes + 1, missing, numbers.dtype)  # The code -1 takes the last entry.
        by_code[value_codes] = numbers
        codes = self.codes
        return LazyColumn(lambda rows: by_code.take(codes[rows]), by_code.dtype)


def factorize_objects(cells: np.ndarray, label: Any) -> LevelColumn:
    """Dictionary-encode a vector of objects."""
    objects = cells.tolist()
    try:
        values = list(dict.fromkeys(objects))
    except TypeError as error:
        raise TypeError(
            f"Column {label!r} of X holds a value that is no category ({error}): the argument must "
            "be a string or a number."
        ) from None
    code_of = dict(zip(values, range(len(values)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, objects), np.int32, len(objects))
    return LevelColumn(codes, values)


def factorize(cells: np.ndarray) -> LevelColumn:
    """Dictionary-encode a vector of numbers or fixed-width text, which may be masked."""
    data = np.ma.getdata(cells)
    column = _factorize_narrow_integers(data) if data.dtype.kind in "iuf" else None
    if column is None:
        values, codes = np.unique(data, return_inverse=True)
        column = LevelColumn(codes, values.tolist())
    if np.ma.is_masked(cells):
        column.codes[np.ma.getmaskarray(cells)] = -1
    return column


def _factorize_narrow_integers(data: np.ndarray) -> LevelColumn | None:
    """Take value - minimum as the code, which needs no sort.

    Returns None unless all values are integers within a narrow range.
    """
    data = np.ascontiguousarray(data)
    lowest = float(np.fmin.reduce(data))
    highest = float(np.fmax.reduce(data))
    is_narrow = highest - lowest < min(len(data), _MAX_INTEGER_RANGE)
    if not (is_narrow and -EXACT_LIMIT < lowest <= highest < EXACT_LIMIT):
        return None
    codes = np.empty(len(data), np.int8 if highest - lowest < 128 else np.int16)
    exact_type = float_type(data.dtype)
    for start in range(0, len(data), _ROWS_IN_CACHE):
        block = data[start : start + _ROWS_IN_CACHE]
        if data.dtype.kind == "f" and (np.floor(block) < block).any():
            return None
        offsets = np.subtract(block, lowest, dtype=exact_type)
        codes[start : start + len(block)] = np.fmax(offsets, -1)  # NaN becomes -1.
    return LevelColumn(codes, list(range(int(lowest), int(highest) + 1)))


def kind_of(value: Any) -> str:
    """The kind of a value, in the words of error messages. Different kinds are never equal."""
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
    one_per_type = dict(zip(map(type, values), values, strict=True))
    return frozenset(map(kind_of, one_per_type.values()))


def _canonical(value: Any) -> Any:
    """One form for equal values of different types, such as np.int8(1), 1.0 and 1."""
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain_spelling(text: str) -> str:
    """Text without its case and its outer spaces."""
    return text.strip().casefold()


def _check_respellings(column: LevelColumn, respellings: dict[str, list[str]], label: Any) -> bool:
    """Whether a row holds a value of `respellings`. One that fits several levels is refused."""
    held = [value for value in column.present() if value in respellings]
    for value in held:
        first, *others = respellings[value]
        if others:
            raise ValueError(
                f"Column {label!r} of X holds {value!r:.40}, which differs from both the "
                f"categories {first!r:.40} and {others[0]!r:.40} only in case or outer spaces. "
                "Spell it as one of them, or give the column one spelling and fit again."
            )
    if held:
        count = f" The column has {len(held):,} such values." if len(held) > 1 else ""
        warn(
            f"Column {label!r} of X holds {held[0]!r:.40}, which is read as the category "
            f"{respellings[held[0]][0]!r:.40}: they differ only in case or outer spaces.{count} "
            "Exports to SQL and ONNX need the spelling of the fit."
        )
    return bool(held)


def sort_levels(values: list[Any]) -> list[Any]:
    """Sort by kind and then by value, so that a subset has the same order as it has among all."""
    try:
        return sorted(values)
    except TypeError:
        kinds = _kinds_of(values)
    if len(kinds) == 1:
        return sorted(values, key=repr)
    in_order = []
    for kind in sorted(kinds):
        in_order += sort_levels([value for value in values if kind_of(value) == kind])
    return in_order


class LevelLimits(NamedTuple):
    """Which levels of an unordered column get a bin, and so a name.

    Attributes
    ----------
    few : int
        A column of up to so many levels keeps them all. So does one whose levels of a single row
        are likely to recur.
    min_rows : int
        In any other, a level needs so many rows.
    max_bins : int
        If more levels are left than fit these bins, the most frequent are kept.
    """

    few: int
    min_rows: int
    max_bins: int

    @classmethod
    def by_rank(cls, max_bins: int) -> "LevelLimits":
        return cls(few=max_bins, min_rows=1, max_bins=max_bins)

    def keeps_all(self, counts: list[int]) -> bool:
        """Whether a column keeps all its levels, which have these numbers of rows."""
        if len(counts) <= self.few:
            return True
        # By Good and Turing's estimate, a level of one row recurs 2 * n_doubles / n_singles times
        # in as many rows again. That is near 0 for identifiers.
        singles_recur = counts.count(1) <= _MAX_SINGLES_PER_DOUBLE * counts.count(2)
        return singles_recur and len(counts) <= self.max_bins


class LevelCounts(NamedTuple):
    """The training rows of each named level, of all rare levels, and of the largest rare one."""

    named: tuple[int, ...] = ()
    rare: int = 0
    largest_rare: int = 0

    @property
    def total(self) -> int:
        return sum(self.named) + self.rare

    @property
    def barely_named(self) -> int:
        """The rows of the named levels that would be rare with one row less."""
        return sum(n_rows for n_rows in self.named if n_rows <= self.largest_rare + 1)


@dataclass(frozen=True)
class Levels:
    """The type of a categorical column: which level each of its numbers stands for.

    Attributes
    ----------
    names : tuple
        `names[i]` is the level with the number i. Ordered levels are in increasing order. Others
        are sorted by falling frequency, and ties by value.
    ordered : bool
        Whether the column splits by order, and not into subsets.
    n_rare : int
        How many levels got no bin. Their names are not kept, so that a model need not hold a full
        column of its training data. They are read like levels that were never seen, in a fit too.
    rare_kinds : frozenset of str
        The kinds of the rare levels, as from `kind_of`.
    pooled : bool
        Whether rare and unseen levels share the number `len(names)`. That is so if the column also
        had missing values, from which they must be told apart. Otherwise they are read as missing.
    counts : LevelCounts
        They tell what to expect of later rows. A saved column has them only if it has rare levels.
    """

    names: tuple[Any, ...]
    ordered: bool = False
    n_rare: int = field(default=0, compare=False)
    rare_kinds: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    pooled: bool = False
    counts: LevelCounts = field(default=LevelCounts(), compare=False, repr=False)

    @classmethod
    def in_order(cls, column: LevelColumn) -> "Levels":
        return cls(column.levels_in_order(), ordered=True)

    @classmethod
    def by_frequency(cls, column: LevelColumn, limits: LevelLimits) -> "Levels":
        """Name the levels that `limits` allows."""
        counts = column.level_counts()
        min_rows = 1 if limits.keeps_all(list(counts.values())) else limits.min_rows
        names = sort_levels([level for level, n_rows in counts.items() if n_rows >= min_rows])
        names.sort(key=counts.__getitem__, reverse=True)  # Stable, so ties stay sorted by value.
        has_rare = min(len(names), limits.max_bins) < len(counts)
        # Without missing values, rare levels can use the bin for those. A pool costs a bin.
        pooled = has_rare and column.has_missing(counts)
        del names[limits.max_bins - pooled :]
        named_counts = tuple(map(counts.pop, names))  # This leaves the rare levels.
        return cls(
            tuple(names),
            n_rare=len(counts),
            rare_kinds=_kinds_of(list(counts)),
            pooled=pooled,
            counts=LevelCounts(named_counts, sum(counts.values()), max(counts.values(), default=0)),
        )

    def with_rare_of(self, other: "Levels") -> "Levels":
        """These levels, with the rare ones of `other` added to their own."""
        counts = self.counts._replace(
            rare=self.counts.rare + other.counts.rare,
            largest_rare=max(self.counts.largest_rare, other.counts.largest_rare),
        )
        rare_kinds = self.rare_kinds | other.rare_kinds
        return replace(
            self, n_rare=self.n_rare + other.n_rare, rare_kinds=rare_kinds, counts=counts
        )

    def withhold(self) -> "Levels":
        """These levels without their names or counts, so that every value is read as missing."""
        n_levels = len(self.names) + self.n_rare
        return Levels((), self.ordered, n_levels, self.value_kinds) if self.names else self

    @property
    def is_withheld(self) -> bool:
        """Whether these come from `withhold`. A fit that names no level still counts its rows."""
        return not self.names and self.n_rare > 0 and not self.counts.total

    def __reduce__(self) -> tuple[Any, ...]:
        # No cached properties.
        fields = (self.names, self.ordered, self.n_rare, self.rare_kinds, self.pooled, self.counts)
        return Levels, fields

    @property
    def kind(self) -> str:
        return "ordered categories" if self.ordered else "categories"

    @property
    def n_numbers(self) -> int:
        """How many numbers are in use: one for each name, and one for the pool."""
        return len(self.names) + self.pooled

    @property
    def n_bins(self) -> int:
        return max(1, self.n_numbers)

    @property
    def unnamed(self) -> float:
        """The number that a rare or unseen level is read as."""
        return len(self.names) if self.pooled else np.nan

    def by_bin(self, uppers: np.ndarray) -> list[tuple[Any, ...]]:
        """The named levels in each bin, given the bins' upper edges."""
        stops = np.arange(len(self.names)).searchsorted(uppers, side="right").tolist()
        return [self.names[start:stop] for start, stop in itertools.pairwise([0, *stops])]

    @cached_property
    def number_of(self) -> dict[Any, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def has_name(self, value: Any) -> bool:
        return value in self.number_of

    @cached_property
    def value_kinds(self) -> frozenset[str]:
        """The kinds of all training levels, as from `kind_of`."""
        return _kinds_of(self.names) | self.rare_kinds

    def is_other_kind(self, value: Any) -> bool:
        """Whether a value shows that the column changed its type, and is no mere unseen level."""
        kinds = self.value_kinds
        return bool(kinds) and kind_of(value) not in kinds and not is_missing(value)

    def changed_type_error(self, label: Any, content: str) -> ValueError:
        which = f"such as {self.names[0]!r:.40}" if self.names else f"of {min(self.rare_kinds)}"
        return ValueError(
            f"Column {label!r} of X holds {content}, but it held {self.kind} {which} "
            "during fit. Levels are matched by value, never by code."
        )

    def read(self, column: LevelColumn, label: Any, check: bool = True) -> LazyColumn:
        """The number of each row's level, or NaN. Training rows need no `check`."""
        dtype = np.float32 if self.n_bins <= 2**24 else np.float64
        looked_up = map(self.number_of.get, column.values, itertools.repeat(np.nan))
        numbers = np.fromiter(looked_up, dtype)
        unmatched = np.flatnonzero(np.isnan(numbers))
        unmatched_values = list(map(column.values.__getitem__, unmatched.tolist()))
        respellings = self._find_respellings(unmatched_values)
        if check and unmatched_values:
            self._check_kinds(column, unmatched_values, label)
            if not (respellings and _check_respellings(column, respellings, label)):
                self._check_some_match(column, numbers, label)
        if self.pooled:
            is_level = [type(value) is str or not is_missing(value) for value in unmatched_values]
            numbers[unmatched[is_level]] = self.unnamed
        if respellings:
            for position, value in zip(unmatched.tolist(), unmatched_values, strict=True):
                if isinstance(value, str) and value in respellings:
                    numbers[position] = self.number_of[respellings[value][0]]
        return column.map_values(numbers)

    def _check_kinds(self, column: LevelColumn, unmatched_values: list[Any], label: Any) -> None:
        # A value of another kind matters only if a row holds it, which takes a pass to find out.
        if _kinds_of(unmatched_values) <= self.value_kinds:
            return
        if any(map(self.is_other_kind, unmatched_values)):
            for value in column.present():
                if self.is_other_kind(value):
                    raise self.changed_type_error(label, f"{kind_of(value)} such as {value!r:.40}")

    @cached_property
    def _unmatched_share(self) -> float:
        """The share of further rows like the training rows that would hold no named level."""
        counts = self.counts
        if not (self.n_rare and counts.total):  # A model's file may lack the counts.
            return float(self.n_rare > 0)
        # Some levels were named by luck, so take up to a row from each.
        return (counts.rare + min(counts.barely_named, len(self.names))) / counts.total

    @cached_property
    def _names_by_spelling(self) -> dict[str, list[str]]:
        """The names of text, by their `_plain_spelling`. Empty if spelling tells codes apart."""
        texts = [name for name in self.names if isinstance(name, str)]
        names: dict[str, list[str]] = {}
        for text in texts:
            names.setdefault(_plain_spelling(text), []).append(text)
        # Among so many codes as "aB3" and "Ab3", a rare or new one often resembles a named one.
        return {} if self.n_rare and len(names) < len(texts) else names

    def _find_respellings(self, unmatched_values: list[Any]) -> dict[str, list[str]]:
        """For each value that differs from levels only in case or outer spaces, those levels."""
        if not (names := unmatched_values and self._names_by_spelling):
            return {}
        texts = (value for value in unmatched_values if isinstance(value, str))
        return {text: found for text in texts if (found := names.get(_plain_spelling(text)))}

    def _check_some_match(self, column: LevelColumn, numbers: np.ndarray, label: Any) -> None:
        """Several levels, none of them named, suggest that they are written in another way."""
        is_long = len(column) >= _MIN_ROWS_TO_EXPECT_A_MATCH
        if not (is_long and self.names and np.isnan(numbers).all()):
            return
        present = column.present()
        # Levels count, and not rows, since the rows of one level often come together.
        is_unlikely = self._unmatched_share ** len(present) < _MAX_CHANCE_OF_NO_MATCH
        if len(present) > 1 and is_unlikely:
            how_often = " often enough" if self.n_rare else ""
            outcome = "rare" if self.pooled else "missing"
            warn(
                f"No category in column {label!r} of X was seen{how_often} during fit, so all "
                f"count as {outcome}. It holds {present[0]!r:.40}, and fit had "
                f"{self.names[0]!r:.40}."
            )

    @cached_property
    def _search_table(self) -> np.ndarray:
        """Two rows: the levels that equal a float, sorted, and their numbers. Both end in NaN."""
        pairs = sorted(
            (float(level), number)
            for level, number in self.number_of.items()
            if kind_of(level) == "numbers" and float(level) == level
        )
        return np.array([*pairs, (np.nan, np.nan)]).T.copy()

    def look_up(self, values: Any, xp: Any = np) -> Any:
        """As `read`, for a vector of numbers that belongs to the array module `xp`."""
        levels, numbers = xp.asarray(self._search_table)
        values = values.astype(np.float64)
        positions = xp.searchsorted(levels[:-1], values)
        unmatched = xp.where(xp.isnan(values), np.nan, self.unnamed) if self.pooled else np.nan
        return xp.where(levels[positions] == values, numbers[positions], unmatched)
