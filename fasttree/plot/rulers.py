"""Lay one feature along an axis, whether it holds numbers, levels or times."""

import contextlib
import datetime
import math
import zoneinfo
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.times import Times
from fasttree.display.scales import POOL
from fasttree.plot.display import PLAIN, axis_label, label, matplotlib

_PAD = 0.04
_GAP, _STRIP = 0.02, 0.1  # Shares of the range: missing values lie in a strip below it.
_FARTHEST = 1e300  # Matplotlib's own arithmetic overflows not far beyond this.
_MOST_LEVELS_NAMED = 26
_LONGEST_LEVEL = 20
_CHARACTERS_ACROSS = 32
_DURATIONS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "milliseconds": "ms"}


class Cells(NamedTuple):
    """Stretches of an axis.

    edges    (n + 1,) rising places
    numbers  (n,) a feature value within each; NaN in the strip of missing values
    shown    (n,) False for the gap beside that strip
    """

    edges: np.ndarray
    numbers: np.ndarray
    shown: np.ndarray


def _ratio(unit: str, other: str) -> float:
    return float(np.timedelta64(1, unit) / np.timedelta64(1, other))  # type: ignore[call-overload]


class Ruler:
    """Turns a model's numbers for one feature into places on an axis that spans `values`.

    Numbers are their own places. Level i lies at i, dates at Matplotlib's date numbers, and
    durations at their length in the unit that `name` gives.
    """

    def __init__(self, name: Any, column_type: Any, values: np.ndarray) -> None:
        self.name = axis_label(name)
        self.column_type = column_type
        self.has_missing = bool(np.isnan(values).any())
        finite = values[np.isfinite(values)].clip(-_FARTHEST, _FARTHEST)
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        pad = _PAD * (high - low) or max(0.5, _PAD * abs(low))
        self.low = low - pad
        self.high = high + pad
        self._origin = 0.0
        self._factor = 1.0
        self._infinities = [end for end in (-np.inf, np.inf) if end in values]
        self._pad, self._strip = pad, _STRIP * (self.high - self.low)
        self._levels: list[Any] = []
        self._strip_name = "missing"
        if isinstance(column_type, Levels):
            self._levels = [*column_type.names, *[POOL] * column_type.pooled]
            self.low = -0.5
            self.high = column_type.n_bins - 0.5
            self._strip = max(1, column_type.n_bins / _MOST_LEVELS_NAMED)
            if (
                column_type.n_rare and not column_type.pooled
            ):  # They count as missing, and may be most rows.
                self._strip_name = "rare/missing"
                self._strip = max(1, _STRIP * column_type.n_bins)
        elif isinstance(column_type, Times):
            self._origin = float(column_type.origin)
            if column_type.kind == "dates":
                self._factor = _ratio(column_type.unit, "D")
                epoch = matplotlib("dates").date2num(np.datetime64("1970-01-01"))
                self._origin += epoch / self._factor
            else:
                factors = {
                    name: _ratio(column_type.unit, unit) for name, unit in _DURATIONS.items()
                }
                fitting = (name for name, own in factors.items() if own * (high - low) >= 3)
                unit = next(fitting, "milliseconds")
                self.name = f"{self.name} ({unit})"
                self._factor = factors[unit]
        self._strip_end = self.low - _GAP * (self.high - self.low)

    def _to_axis(self, numbers: Any) -> Any:
        return (numbers + self._origin) * self._factor

    def place(self, values: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """Infinities lie at the ends. With `random`, levels and missing values spread a little."""
        spread = 0.0 if random is None else random.uniform(-0.33, 0.33, len(values))
        numbers = values.clip(self.low + self._pad / 4, self.high - self._pad / 4)
        if isinstance(self.column_type, Levels):
            numbers = values + spread
        in_strip = self._strip_end + self._strip * (spread - 0.5)
        return self._to_axis(np.where(np.isnan(values), in_strip, numbers))

    def cells(self, thresholds: np.ndarray) -> Cells:
        """Stretches that no threshold cuts. Levels and infinities have their own."""
        if isinstance(self.column_type, Levels):
            thresholds = np.arange(self.column_type.n_bins) + 0.5
        rims = {-np.inf: self.low + self._pad / 2, np.inf: self.high - self._pad / 2}
        thresholds = np.append(thresholds, [rims[end] for end in self._infinities])
        inside = thresholds[(thresholds > self.low) & (thresholds < self.high)]
        edges = np.concatenate([[self.low], np.unique(inside), [self.high]])
        middles = edges[:-1] / 2 + edges[1:] / 2
        numbers = np.where(middles > edges[:-1], middles, edges[1:])
        shown = np.ones(len(numbers), bool)
        for end in self._infinities:
            numbers[0 if end < 0 else -1] = end
        if self.has_missing:
            edges = np.r_[self._strip_end - self._strip, self._strip_end, edges]
            numbers = np.r_[np.nan, np.nan, numbers]
            shown = np.r_[True, False, shown]
        return Cells(self._to_axis(edges), numbers, shown)

    def even_cells(self, n_cells: int) -> Cells:
        return self.cells(np.linspace(self.low, self.high, n_cells + 1))

    @property
    def tick_inches(self) -> float:
        """About how much more room the names of levels take than numbers do."""
        return 0.06 * max((len(label(own, _LONGEST_LEVEL)) - 4 for own in self._levels), default=0)

    def mark(self, axis: Any) -> None:
        """Set the limits and ticks of a Matplotlib XAxis or YAxis."""
        ends = self._to_axis(np.array([self.low, self.high]))
        start = self._to_axis(self._strip_end - self._strip) if self.has_missing else ends[0]
        is_x = axis.axis_name == "x"
        missing = self.place(np.array([np.nan]))[: self.has_missing]
        axis.axes.set(**{f"{axis.axis_name}lim": (start, ends[1])})
        if isinstance(self.column_type, Levels):
            step = math.ceil(self.column_type.n_bins / _MOST_LEVELS_NAMED)
            places = list(range(0, len(self._levels), step))
            if self.column_type.pooled:
                places[-1] = len(self.column_type.names)
            names = [label(self._levels[place], _LONGEST_LEVEL) for place in places]
            ticks = [*missing, *places]
            names = [self._strip_name] * len(missing) + names
            style: dict[str, Any] = {"fontsize": "x-small" if len(names) > 12 else "small"}
            if is_x and len(names) * max(map(len, names), default=0) > _CHARACTERS_ACROSS:
                style |= {"rotation": 90 if len(names) > 12 else 35, "rotation_mode": "anchor"}
                style |= {"ha": "right", "va": "center" if len(names) > 12 else "top"}
            axis.set_ticks(ticks, names, **style, **PLAIN)
            return
        locator = matplotlib("ticker").MaxNLocator("auto", steps=[1, 2, 5, 10])
        if is_x and np.abs(ends).max() >= 1e4:  # Long numbers would run into each other.
            locator.set_params(nbins=4)
        axis.set_major_locator(locator)
        if self.column_type.kind == "dates":
            dates = matplotlib("dates")
            zone = _zone(self.column_type.zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=6)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        if self.has_missing:  # No number may stand at the strip, or run into its name.
            marks = np.array(locator())
            first = ends[0] + 0.16 * (ends[1] - ends[0]) * is_x
            axis.set_ticks(marks[(marks >= first) & (marks <= ends[1])])
            axis.set_ticks(missing, ["missing"], minor=True, fontsize="small")
            axis.set_tick_params(which="minor", length=3.5)


def _zone(name: str | None) -> datetime.tzinfo:
    """The zone of this name or offset, or else UTC."""
    try:
        return zoneinfo.ZoneInfo(name or "UTC")
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        offset = (name or "").removeprefix("UTC")
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(offset, "%z").tzinfo or datetime.UTC
        return datetime.UTC
