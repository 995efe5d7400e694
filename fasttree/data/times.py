"""Dates and durations as numbers that depend on the instant alone, not on its unit or zone."""

import datetime
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fasttree.data.levels import LevelColumn, kind_of
from fasttree.data.values import EXACT_LIMIT, Piecewise, is_missing

TIME_KINDS = ("dates", "durations", "times of day")
NAT = np.iinfo(np.int64).min
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_NEAREST_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s", "generic": "s"}
_LIKE_NO_ZONE = (None, "UTC", "Etc/UTC", "+00:00", "Z")
_ROWS_TRIED_FIRST = 64


@dataclass(frozen=True)
class TimeColumn:
    """`ticks` is (n_rows,) int64 in `unit`, NAT if missing. Dates count from 1970 in UTC."""

    ticks: np.ndarray
    kind: str
    unit: str
    zone: str | None = None

    def present(self) -> np.ndarray:
        return self.ticks if self.ticks.min() > NAT else self.ticks[self.ticks > NAT]


def times_from_array(cells: np.ndarray, label: Any, zone: str | None = None) -> TimeColumn:
    """A vector of datetime64 or timedelta64, perhaps masked."""
    unit = np.datetime_data(cells.dtype)[0]
    is_date = cells.dtype.kind == "M"
    if is_date or unit not in ("Y", "M"):  # A month is no fixed duration.
        unit = _NEAREST_UNITS.get(unit, unit)
    if unit not in NANOSECONDS:
        raise ValueError(
            f"Column {label!r} of X is {cells.dtype}; give it a unit from days to nanoseconds."
        )
    ticks = cells.astype(f"{cells.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return TimeColumn(np.ma.filled(ticks, NAT), "dates" if is_date else "durations", unit, zone)


def _to_nanoseconds(value: Any, label: Any) -> int:
    if hasattr(value, "to_numpy"):  # pandas' subclasses are finer than Python's own.
        value = value.to_numpy()
    if isinstance(value, np.generic):
        column = times_from_array(np.array([value]), label)
        return int(column.ticks[0]) * NANOSECONDS[column.unit]
    epoch = datetime.datetime(1970, 1, 1)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(epoch, value)
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None) - epoch - (value.utcoffset() or datetime.timedelta())
    elif isinstance(value, datetime.date):
        value = value - epoch.date()
    return value // datetime.timedelta(microseconds=1) * 1000


def times_from_objects(column: LevelColumn, label: Any) -> TimeColumn:
    """A column whose values, missing ones aside, are all of one of the TIME_KINDS."""
    present = {i: value for i, value in enumerate(column.values) if not is_missing(value)}
    tzinfos = (getattr(value, "tzinfo", None) for value in present.values())
    zones = {None if tzinfo is None else str(tzinfo) for tzinfo in tzinfos}
    local_zone = min(map(str, zones.difference(_LIKE_NO_ZONE)), default=None)
    if local_zone and None in zones:
        raise ValueError(f"Column {label!r} of X holds dates with and without a time zone.")
    counts = [_to_nanoseconds(value, label) for value in present.values()]
    divisor = math.gcd(*counts)
    unit = next(unit for unit, size in NANOSECONDS.items() if divisor % size == 0)
    ticks = np.full(len(column.values) + 1, NAT)
    try:
        ticks[list(present)] = [count // NANOSECONDS[unit] for count in counts]
    except OverflowError:
        raise ValueError(f"Column {label!r} of X holds a time too large for {unit!r}.") from None
    kind = kind_of(next(iter(present.values())))
    return TimeColumn(ticks[column.codes], kind, unit, local_zone or zones.pop())


def _coarsen(ticks: np.ndarray, unit: str) -> tuple[np.ndarray, str]:
    """The same times in the coarsest unit that holds them all."""
    for coarser, size in NANOSECONDS.items():
        ratio = size // NANOSECONDS[unit]
        if ratio == 1:
            break
        if not (ticks[:_ROWS_TRIED_FIRST] % ratio).any():
            wholes = ticks // ratio
            if np.array_equal(wholes * ratio, ticks):
                return wholes, coarser
    return ticks, unit


def _minus(ticks: np.ndarray, factor: int, origin: int) -> np.ndarray:
    """ticks * factor - origin as float64, rounded once."""
    ends = (int(ticks.min(initial=0)) * factor, int(ticks.max(initial=0)) * factor)
    if not all(abs(end) < 2**63 and abs(end - origin) < 2**63 for end in ends):
        ticks = ticks.astype(object)
    return (ticks * factor - origin).astype(np.float64)


def _choose_origin(lowest: int, highest: int, find: Callable[[], np.ndarray], label: Any) -> int:
    """Where to count from, so that float64 tells the ticks apart. It is 0 if that will do.

    `find` gives all the ticks, which only the widest spans need.
    """
    if 2 * max(-lowest, highest) <= EXACT_LIMIT:
        return 0
    if highest - lowest <= 2 * EXACT_LIMIT:
        return (lowest + highest) // 2
    # Neighbours stay apart within 2**53 times their gap, rounded down to a power of two.
    rising = np.sort(find())
    rising = rising[np.append(True, rising[1:] != rising[:-1])]
    gaps = np.diff(rising.view(np.uint64)).astype(np.float64)
    reach = np.ldexp(0.5 * EXACT_LIMIT, np.frexp(gaps)[1])
    middle = 0.5 * ((rising[1:] - reach).max() + (rising[:-1] + reach).min())
    origin = min(max(int(middle), lowest), highest)
    if n_merged := np.count_nonzero(np.diff(_minus(rising, 1, origin)) == 0):
        warnings.warn(
            f"Column {label!r} of X spans too long a time for float64 to keep its closest values "
            f"apart: {n_merged:,} of {len(rising):,} are taken for a neighbour.",
            stacklevel=2,
        )
    return origin


@dataclass(frozen=True)
class Times:
    """What the numbers of a column of times stand for: x is `origin + x` in `unit`.

    kind    one of TIME_KINDS. Dates count from 1970 in UTC, and times of day from midnight.
    unit    "D", "s", "ms", "us" or "ns": the coarsest that holds all the training values
    zone    that of the training dates, or None
    """

    kind: str
    unit: str
    origin: int = 0
    zone: str | None = field(default=None, compare=False)

    @classmethod
    def of(cls, column: TimeColumn, label: Any) -> "Times":
        span = TimeSpan.of(column)
        return span.times(lambda: span.ticks_of(column), label)

    def read(self, column: TimeColumn, label: Any) -> Piecewise:
        zones = (self.zone, column.zone)
        if None in zones and not set(zones).issubset(_LIKE_NO_ZONE) and len(column.present()):
            fitted, given = (f"the time zone {zone}" if zone else "no time zone" for zone in zones)
            raise ValueError(
                f"Column {label!r} of X has {given}, but it had {fitted} during fit, so its dates "
                "could be hours off. Give both a zone, or neither."
            )
        size = NANOSECONDS[self.unit]
        own_size = NANOSECONDS[column.unit]

        def convert(rows: Any) -> np.ndarray:
            missing = column.ticks[rows] == NAT
            ticks = np.where(missing, 0, column.ticks[rows])
            if own_size >= size:
                values = _minus(ticks, own_size // size, self.origin)
            else:
                wholes = ticks // (ratio := size // own_size)
                values = _minus(wholes, 1, self.origin) + (ticks - wholes * ratio) / ratio
            values[missing] = np.nan
            return values

        return Piecewise(convert, np.dtype(np.float64))


@dataclass(frozen=True)
class TimeSpan:
    """A summary of a column of times, or of some of its parts. Fields are as in `Times`.

    ends  the earliest and latest values in nanoseconds, or () if there are none
    """

    kind: str
    unit: str
    ends: tuple[int, ...]
    zone: str | None

    @classmethod
    def of(cls, column: TimeColumn) -> "TimeSpan":
        ticks, unit = _coarsen(column.present(), column.unit)
        ends = (ticks.min(), ticks.max()) if len(ticks) else ()
        size = NANOSECONDS[unit]
        return cls(column.kind, unit, tuple(int(end) * size for end in ends), column.zone)

    def joined(self, other: "TimeSpan", label: Any) -> "TimeSpan":
        if not (self.ends and other.ends):
            return other if other.ends else self
        zones = (self.zone, other.zone)
        if None in zones and not set(zones).issubset(_LIKE_NO_ZONE):
            raise ValueError(f"Column {label!r} of X holds dates with and without a time zone.")
        unit = min(self.unit, other.unit, key=NANOSECONDS.__getitem__)
        ends = self.ends + other.ends
        if max(map(abs, ends)) // NANOSECONDS[unit] >= 2**63:
            raise ValueError(f"Column {label!r} of X holds a time too large for {unit!r}.")
        return TimeSpan(self.kind, unit, (min(ends), max(ends)), self.zone or other.zone)

    def ticks_of(self, column: TimeColumn) -> np.ndarray:
        """The values of a part that this covers, in this unit."""
        size = NANOSECONDS[self.unit]
        own_size = NANOSECONDS[column.unit]
        ticks = column.present()
        return ticks * (own_size // size) if own_size >= size else ticks // (size // own_size)

    def times(self, find_ticks: Callable[[], np.ndarray], label: Any) -> Times:
        """`find_ticks` gives `ticks_of` the whole column, in any order, with or without repeats."""
        lowest, highest = (end // NANOSECONDS[self.unit] for end in self.ends or (0, 0))
        origin = _choose_origin(lowest, highest, find_ticks, label)
        return Times(self.kind, self.unit, origin, self.zone)
