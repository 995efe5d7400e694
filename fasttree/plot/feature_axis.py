"""Lay one feature along an axis, whether it holds numbers, levels or times."""

import contextlib
import datetime
import math
import zoneinfo
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.column_types import ColumnType
from fasttree.data.levels import Levels
from fasttree.data.times import Times
from fasttree.display.formatting import POOLED_NAME
from fasttree.plot.base import group_digits, import_matplotlib
from fasttree.plot.labels import PLAIN_TEXT, axis_label, short_label

# Shares of the range of the values. From its low end, an axis holds:
#     strip of missing values | gap | pad | the values | pad
_STRIP = 0.1
_GAP = 0.02
_PAD = 0.04

_MAX_MAGNITUDE = 1e300  # Matplotlib's arithmetic overflows not far beyond this.
_MAX_LEVELS_NAMED = 26
_MAX_LEVEL_LENGTH = 20
_INCHES_PER_CHARACTER = 0.075  # Names of levels that do not fit along an x axis are rotated.
_DURATION_UNITS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "milliseconds": "ms"}


class Intervals(NamedTuple):
    """An axis, cut into n intervals.

    Attributes
    ----------
    edges : ndarray of shape (n + 1,)
        Their ends, as rising positions on the axis.
    numbers : ndarray of shape (n,)
        A value of the feature within each. NaN in the strip of missing values.
    is_shown : ndarray of shape (n,), dtype bool
        False for the gap beside that strip.
    """

    edges: np.ndarray
    numbers: np.ndarray
    is_shown: np.ndarray


def _unit_ratio(unit: str, other: str) -> float:
    return float(np.timedelta64(1, unit) / np.timedelta64(1, other))  # type: ignore[call-overload]


def _time_zone(name: str | None) -> datetime.tzinfo:
    """Return the zone of this name or offset, or else UTC."""
    try:
        return zoneinfo.ZoneInfo(name or "UTC")
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        offset = (name or "").removeprefix("UTC")
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(offset, "%z").tzinfo or datetime.UTC
        return datetime.UTC


class FeatureAxis:
    """Turns the numbers that a model reads for one feature into positions on an axis.

    A plain number is its position. Level i lies at i, a date at Matplotlib's number for it, and a
    duration at its length in the unit that the label gives.

    Parameters
    ----------
    name : object
        The feature's name.
    column_type : ColumnType
        What its numbers stand for.
    values : ndarray of shape (n_rows,)
        The numbers that the axis must span.

    Attributes
    ----------
    name : str
        The label of the axis.
    has_missing : bool
        Whether the axis has a strip for missing values.
    low, high : float
        The ends of the rest of the axis, as the model's numbers.
    """

    def __init__(self, name: object, column_type: ColumnType, values: np.ndarray) -> None:
        self.name = axis_label(name)
        self.column_type = column_type
        self.has_missing = bool(np.isnan(values).any())
        finite = values[np.isfinite(values)].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        lowest = float(finite.min()) if len(finite) else 0.0
        highest = float(finite.max()) if len(finite) else 0.0
        self._pad = _PAD * (highest - lowest) or max(0.5, _PAD * abs(lowest))
        self.low = lowest - self._pad
        self.high = highest + self._pad
        self._infinities = [infinity for infinity in (-np.inf, np.inf) if infinity in values]
        self._strip_width = _STRIP * (self.high - self.low)
        self._strip_name = "missing"
        self._level_names: list[Any] = []
        self._origin = 0.0  # A position is (number + origin) * factor.
        self._factor = 1.0
        if isinstance(column_type, Levels):
            self._lay_out_levels(column_type)
        elif isinstance(column_type, Times):
            self._lay_out_times(column_type, highest - lowest)
        self._strip_end = self.low - _GAP * (self.high - self.low)
        self._strip_start = self._strip_end - self._strip_width

    def _lay_out_levels(self, levels: Levels) -> None:
        self._level_names = list(levels.names)
        if levels.pooled:
            self._level_names.append(POOLED_NAME)
        self.low = -0.5
        self.high = levels.n_bins - 0.5
        self._strip_width = max(1, levels.n_bins / _MAX_LEVELS_NAMED)
        if levels.n_rare and not levels.pooled:
            # Rare levels then count as missing, and may be most of the rows.
            self._strip_name = "rare/missing"
            self._strip_width = max(1, _STRIP * levels.n_bins)

    def _lay_out_times(self, times: Times, span: float) -> None:
        self._origin = float(times.origin)
        if times.kind == "dates":
            self._factor = _unit_ratio(times.unit, "D")
            epoch = import_matplotlib("dates").date2num(np.datetime64("1970-01-01"))
            self._origin += epoch / self._factor
            return
        # Take the largest unit of which the values span at least 3.
        factors = {name: _unit_ratio(times.unit, unit) for name, unit in _DURATION_UNITS.items()}
        suitable = (name for name, factor in factors.items() if factor * span >= 3)
        unit_name = next(suitable, "milliseconds")
        self.name = f"{self.name} ({unit_name})"
        self._factor = factors[unit_name]

    def _to_axis(self, numbers: Any) -> Any:
        return (numbers + self._origin) * self._factor

    def positions(self, values: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Place values, with infinities at the ends. `rng` jitters levels and missing values."""
        jitter = 0.0 if rng is None else rng.uniform(-0.33, 0.33, len(values))
        if isinstance(self.column_type, Levels):
            numbers = values + jitter
        else:
            numbers = values.clip(self.low + self._pad / 4, self.high - self._pad / 4)
        in_strip = self._strip_end + self._strip_width * (jitter - 0.5)
        return self._to_axis(np.where(np.isnan(values), in_strip, numbers))

    def intervals(self, thresholds: np.ndarray) -> Intervals:
        """Cut the axis at `thresholds`. Each level and each infinity gets an interval to itself."""
        if isinstance(self.column_type, Levels):
            thresholds = np.arange(self.column_type.n_bins) + 0.5
        cuts = {-np.inf: self.low + self._pad / 2, np.inf: self.high - self._pad / 2}
        thresholds = np.append(thresholds, [cuts[infinity] for infinity in self._infinities])
        inside = thresholds[(thresholds > self.low) & (thresholds < self.high)]
        edges = np.concatenate([[self.low], np.unique(inside), [self.high]])
        middles = edges[:-1] / 2 + edges[1:] / 2
        # An interval excludes its lower edge, to which the middle of a narrow one may round.
        numbers = np.where(middles > edges[:-1], middles, edges[1:])
        is_shown = np.ones(len(numbers), bool)
        for infinity in self._infinities:
            numbers[0 if infinity < 0 else -1] = infinity
        if self.has_missing:
            edges = np.r_[self._strip_start, self._strip_end, edges]
            numbers = np.r_[np.nan, np.nan, numbers]
            is_shown = np.r_[True, False, is_shown]
        return Intervals(self._to_axis(edges), numbers, is_shown)

    def even_intervals(self, n_intervals: int) -> Intervals:
        """Cut the axis into intervals of equal width."""
        return self.intervals(np.linspace(self.low, self.high, n_intervals + 1))

    @property
    def tick_inches(self) -> float:
        """About how many more inches the names of levels take than numbers do."""
        lengths = (len(short_label(name, _MAX_LEVEL_LENGTH)) for name in self._level_names)
        return 0.06 * (max(lengths, default=4) - 4)

    def set_ticks(self, axis: Any) -> None:
        """Set the limits and ticks of a Matplotlib XAxis or YAxis."""
        start = self._to_axis(self._strip_start if self.has_missing else self.low)
        axis.axes.set(**{f"{axis.axis_name}lim": (start, self._to_axis(self.high))})
        strip_ticks = list(self.positions(np.array([np.nan]))) if self.has_missing else []
        if isinstance(self.column_type, Levels):
            self._set_level_ticks(axis, self.column_type, strip_ticks)
        else:
            self._set_number_ticks(axis, strip_ticks)

    def _set_level_ticks(self, axis: Any, levels: Levels, strip_ticks: list[float]) -> None:
        step = math.ceil(levels.n_bins / _MAX_LEVELS_NAMED)
        named = list(range(0, len(self._level_names), step))
        if levels.pooled:
            named[-1] = len(levels.names)
        names = [self._strip_name for _ in strip_ticks]
        names += [short_label(self._level_names[level], _MAX_LEVEL_LENGTH) for level in named]
        is_crowded = len(names) > 12
        style: dict[str, Any] = {"fontsize": "x-small" if is_crowded else "small"}
        n_characters = len(names) * max(map(len, names), default=0)
        inches = axis.axes.bbox.width / axis.figure.dpi
        if axis.axis_name == "x" and n_characters * _INCHES_PER_CHARACTER > inches:
            style |= {"rotation": 90 if is_crowded else 35, "rotation_mode": "anchor"}
            style |= {"ha": "right", "va": "center" if is_crowded else "top"}
        axis.set_ticks([*strip_ticks, *named], names, **style, **PLAIN_TEXT)

    def _set_number_ticks(self, axis: Any, strip_ticks: list[float]) -> None:
        is_x = axis.axis_name == "x"
        low = self._to_axis(self.low)
        high = self._to_axis(self.high)
        locator = import_matplotlib("ticker").MaxNLocator("auto", steps=[1, 2, 5, 10])
        largest = max(abs(low), abs(high))
        if is_x and (largest >= 1e4 or largest > 300 * (high - low)):
            locator.set_params(nbins=4)  # Long numbers would run into each other.
        axis.set_major_locator(locator)
        if not isinstance(self.column_type, Times):
            group_digits(axis)
        if isinstance(self.column_type, Times) and self.column_type.kind == "dates":
            dates = import_matplotlib("dates")
            zone = _time_zone(self.column_type.zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=6)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        if self.has_missing:  # No number may stand at the strip, or run into its name.
            ticks = np.array(axis.get_major_locator()())
            first = low + 0.16 * (high - low) if is_x else low
            axis.set_ticks(ticks[(ticks >= first) & (ticks <= high)])
            axis.set_ticks(strip_ticks, ["missing"], minor=True, fontsize="small")
            axis.set_tick_params(which="minor", length=3.5)
