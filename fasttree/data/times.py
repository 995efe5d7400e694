"""Columns of dates, durations and times of day: `TimeColumn` holds one, and `Times` is its type.

A time's number depends on the instant alone, not on the unit or the zone in which it is given.
A *tick* is one unit of time, such as a day or a microsecond.
"""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fasttree.data.levels import LevelColumn, kind_of
from fasttree.data.numeric import EXACT_LIMIT, LazyColumn, Selection, is_missing
from fasttree.validation import warn

TIME_KINDS = ("dates", "durations", "times of day")
NAT = np.iinfo(np.int64).min
# The length of each unit, coarsest first.
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_NEAREST_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s", "generic": "s"}
_UTC_OR_NO_ZONE = (None, "UTC", "Etc/UTC", "GMT", "Etc/GMT", "+00:00", "+0000", "Z", "tzutc()")
_ROWS_TRIED_FIRST = 64


@dataclass(frozen=True)
class TimeColumn:
    """A column of times.

    Attributes
    ----------
    ticks : ndarray of shape (n_rows,), dtype int64
        In `unit`, and NAT where missing. Dates count from 1970 in UTC.
    kind : str
        One of TIME_KINDS.
    unit : str
        A key of NANOSECONDS.
    zone : str or None
    """

    ticks: np.ndarray
    kind: str
    unit: str
    zone: str | None = None

    def __getitem__(self, rows: np.ndarray) -> "TimeColumn":
        return replace(self, ticks=self.ticks[rows])

    def present(self) -> np.ndarray:
        """The ticks that are not missing."""
        return self.ticks if self.ticks.min(initial=0) > NAT else self.ticks[self.ticks > NAT]


def times_from_array(cells: np.ndarray, label: Any, zone: str | None = None) -> TimeColumn:
    """Convert a vector of datetime64 or timedelta64, which may be masked."""
    unit = np.datetime_data(cells.dtype)[0]
    is_date = cells.dtype.kind == "M"
    if is_date or unit not in ("Y", "M"):  # Years and months are no fixed durations.
        unit = _NEAREST_UNITS.get(unit, unit)
    if unit not in NANOSECONDS:
        raise ValueError(
            f"Column {label!r} of X is {cells.dtype}; give it a unit from days to nanoseconds."
        )
    ticks = cells.astype(f"{cells.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return TimeColumn(np.ma.filled(ticks, NAT), "dates" if is_date else "durations", unit, zone)


def _to_nanoseconds(value: Any, label: Any) -> int:
    if hasattr(value, "to_numpy"):  # pandas' subclasses are finer than Python's classes.
        value = value.to_numpy()
    if isinstance(value, np.generic):
        column = times_from_array(np.array([value]), label)
        return int(column.ticks[0]) * NANOSECONDS[column.unit]
    # Reduce the value to a timedelta.
    epoch = datetime.datetime(1970, 1, 1)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(epoch, value)
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None) - epoch - (value.utcoffset() or datetime.timedelta())
    elif isinstance(value, datetime.date):
        value = value - epoch.date()
    return value // datetime.timedelta(microseconds=1) * 1000


def _common_zone(values: list[Any], label: Any) -> str | None:
    """The zone to record for some time objects."""
    tzinfos = (getattr(value, "tzinfo", None) for value in values)
    zones = {None if tzinfo is None else str(tzinfo) for tzinfo in tzinfos}
    return join_zones(zones, f"Column {label!r} of X")


def join_zones(zones: set[str | None], subject: str) -> str | None:
    """The zone to record for instants in these zones. A local one is preferred to UTC."""
    local_zone = min(map(str, zones.difference(_UTC_OR_NO_ZONE)), default=None)
    if local_zone and None in zones:
        raise ValueError(f"{subject} holds dates with and without a time zone.")
    return local_zone or ("UTC" if any(zones) else None)


def times_from_objects(column: LevelColumn, label: Any) -> TimeColumn:
    """Convert a column whose values are missing or else all of one of the TIME_KINDS."""
    positions = [i for i, value in enumerate(column.values) if not is_missing(value)]
    values = [column.values[i] for i in positions]
    zone = _common_zone(values, label)
    nanoseconds = [_to_nanoseconds(value, label) for value in values]
    divisor = math.gcd(*nanoseconds)
    unit = next(unit for unit, length in NANOSECONDS.items() if divisor % length == 0)
    ticks_by_code = np.full(len(column.values) + 1, NAT)  # The code -1 takes the last entry.
    try:
        ticks_by_code[positions] = [count // NANOSECONDS[unit] for count in nanoseconds]
    except OverflowError:
        raise ValueError(f"Column {label!r} of X holds a time too large for {unit!r}.") from None
    return TimeColumn(ticks_by_code[column.codes], kind_of(values[0]), unit, zone)


def zones_conflict(first: str | None, second: str | None) -> bool:
    """Whether one is a local zone and the other is None. Dates without a zone count as UTC."""
    zones = (first, second)
    return None in zones and not set(zones).issubset(_UTC_OR_NO_ZONE)


def _coarsen(ticks: np.ndarray, unit: str) -> tuple[np.ndarray, str]:
    """The same times in the coarsest unit that holds them all."""
    for coarser_unit, length in NANOSECONDS.items():
        ratio = length // NANOSECONDS[unit]
        if ratio == 1:
            break
        if not (ticks[:_ROWS_TRIED_FIRST] % ratio).any():
            coarser_ticks = ticks // ratio
            if np.array_equal(coarser_ticks * ratio, ticks):
                return coarser_ticks, coarser_unit
    return ticks, unit


def _from_origin(ticks: np.ndarray, factor: int, origin: int) -> np.ndarray:
    """`ticks * factor - origin` as float64, rounded only once."""
    ends = (int(ticks.min(initial=0)) * factor, int(ticks.max(initial=0)) * factor)
    if not all(abs(end) < 2**63 and abs(end - origin) < 2**63 for end in ends):
        ticks = ticks.astype(object)  # Python's integers do not overflow.
    return (ticks * factor - origin).astype(np.float64)


def _choose_origin(
    lowest: int, highest: int, find_ticks: Callable[[], np.ndarray], label: Any
) -> int:
    """The tick to count from, so that float64 tells the ticks apart. It is 0 if that will do.

    `find_ticks` gives all the ticks. It is called only for the widest spans.
    """
    if 2 * max(-lowest, highest) <= EXACT_LIMIT:
        return 0
    if highest - lowest <= 2 * EXACT_LIMIT:
        return (lowest + highest) // 2
    ticks = np.sort(find_ticks())
    ticks = ticks[np.append(True, ticks[1:] != ticks[:-1])]
    # Two neighbours stay apart as long as the origin is within their reach, which is 2**53 times
    # their gap, rounded down to a power of two. Take the middle of what all pairs allow.
    gaps = np.diff(ticks.view(np.uint64)).astype(np.float64)
    reach = np.ldexp(0.5 * EXACT_LIMIT, np.frexp(gaps)[1])
    middle = 0.5 * ((ticks[1:] - reach).max() + (ticks[:-1] + reach).min())
    origin = min(max(int(middle), lowest), highest)
    if n_merged := np.count_nonzero(np.diff(_from_origin(ticks, 1, origin)) == 0):
        warn(
            f"Column {label!r} of X spans too long a time for float64 to keep its closest values "
            f"apart: {n_merged:,} of {len(ticks):,} are taken for a neighbour."
        )
    return origin


@dataclass(frozen=True)
class Times:
    """The type of a column of times: the number x stands for `origin + x` ticks of `unit`.

    Attributes
    ----------
    kind : {"dates", "durations", "times of day"}
        Dates count from 1970 in UTC, and times of day from midnight.
    unit : {"D", "s", "ms", "us", "ns"}
        The coarsest that holds all the training values.
    origin : int
        0, unless float64 could not tell the training values apart from there.
    zone : str or None
        The time zone of the training dates.
    """

    kind: str
    unit: str
    origin: int = 0
    zone: str | None = field(default=None, compare=False)

    @classmethod
    def of(cls, column: TimeColumn, label: Any) -> "Times":
        """Infer the type of a training column."""
        span = TimeSpan.of(column)
        return span.column_type(lambda: span.ticks_of(column), label)

    def read(self, column: TimeColumn, label: Any) -> LazyColumn:
        """The number of each row's time, or NaN."""
        if zones_conflict(self.zone, column.zone) and len(column.present()):
            fitted, given = (
                f"the time zone {zone}" if zone else "no time zone"
                for zone in (self.zone, column.zone)
            )
            raise ValueError(
                f"Column {label!r} of X has {given}, but it had {fitted} during fit, so its dates "
                "could be hours off. Give both a zone, or neither."
            )
        fitted_length = NANOSECONDS[self.unit]
        given_length = NANOSECONDS[column.unit]

        def convert(rows: Selection) -> np.ndarray:
            missing = column.ticks[rows] == NAT
            ticks = np.where(missing, 0, column.ticks[rows])
            if given_length >= fitted_length:
                values = _from_origin(ticks, given_length // fitted_length, self.origin)
            else:
                ratio = fitted_length // given_length
                fitted_ticks = ticks // ratio
                fractions = (ticks - fitted_ticks * ratio) / ratio
                values = _from_origin(fitted_ticks, 1, self.origin) + fractions
            values[missing] = np.nan
            return values

        return LazyColumn(convert, np.dtype(np.float64))


@dataclass(frozen=True)
class TimeSpan:
    """The range of a column of times, or of some of its parts. `Times` is inferred from it.

    Attributes
    ----------
    kind, unit, zone
        As in `Times`.
    ends : tuple of int
        The earliest and the latest value in nanoseconds, or () if there are no values.
    """

    kind: str
    unit: str
    ends: tuple[int, ...]
    zone: str | None

    @classmethod
    def of(cls, column: TimeColumn) -> "TimeSpan":
        ticks, unit = _coarsen(column.present(), column.unit)
        ends = (ticks.min(), ticks.max()) if len(ticks) else ()
        length = NANOSECONDS[unit]
        return cls(column.kind, unit, tuple(int(end) * length for end in ends), column.zone)

    def joined(self, other: "TimeSpan", label: Any) -> "TimeSpan":
        """The span that covers both."""
        if not other.ends:
            return self
        if not self.ends:
            return other
        if zones_conflict(self.zone, other.zone):
            raise ValueError(f"Column {label!r} of X holds dates with and without a time zone.")
        unit = min(self.unit, other.unit, key=NANOSECONDS.__getitem__)
        ends = self.ends + other.ends
        if max(map(abs, ends)) // NANOSECONDS[unit] >= 2**63:
            raise ValueError(f"Column {label!r} of X holds a time too large for {unit!r}.")
        return TimeSpan(self.kind, unit, (min(ends), max(ends)), self.zone or other.zone)

    def ticks_of(self, column: TimeColumn) -> np.ndarray:
        """The values of a column that this span covers, in the span's unit."""
        span_length = NANOSECONDS[self.unit]
        column_length = NANOSECONDS[column.unit]
        ticks = column.present()
        if column_length >= span_length:
            return ticks * (column_length // span_length)
        return ticks // (span_length // column_length)

    def column_type(self, find_ticks: Callable[[], np.ndarray], label: Any) -> Times:
        """`find_ticks` gives `ticks_of` all rows, in any order, with or without repeats."""
        lowest, highest = (end // NANOSECONDS[self.unit] for end in self.ends or (0, 0))
        origin = _choose_origin(lowest, highest, find_ticks, label)
        return Times(self.kind, self.unit, origin, self.zone)
