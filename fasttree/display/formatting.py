"""Write a feature's numbers in the user's terms: rounded thresholds, dates and names of levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.data.column_types import ColumnType
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.display.strings import HUGE, printable, shorten
from fasttree.validation import refuse
from fasttree_kernels.formulas import LARGEST

# The threshold that separates infinity from ordinary numbers. Its negative separates -infinity.
INFINITY_THRESHOLD = LARGEST / 2
# The name shown for the bin that rare and unseen levels share.
POOLED_NAME = "rare/unseen"

# The digits of a short decimal, and its relative error: as float64, and as float32.
_SHORT_DECIMALS = ((10, 2.0**-50), (6, 2.0**-23))

_SECOND = 10**9  # In nanoseconds.
_DAY = 86_400 * _SECOND


@dataclass(frozen=True)
class TextOptions:
    """How a tree's names and numbers are written.

    Attributes
    ----------
    feature_names : sequence or None
        Names to use in place of the fitted ones.
    class_names : sequence, bool or None
        Names to use in place of the classes. True is y[0], y[1]..., and False shows no class.
    decimals : int
        The minimum number of decimals of a threshold.
    digits : int
        The minimum number of significant digits of a threshold. It is 0 if the user has set the
        `decimals`, to which other figures are then rounded too.
    padded : bool
        Whether to keep trailing zeros.
    unnamed : str
        The format string for a feature without a name, which is given its position.
    at_most, above : str
        The two comparison signs.
    max_levels : int or None
        How many levels of a set are listed. None is all.
    max_name_length : int or None
        Longer names are shortened. None is no limit.
    show_missing : bool or "auto"
        Whether to mark the branch that missing values take. "auto" marks it for the features that
        had some in training.
    """

    feature_names: Sequence[Any] | None = None
    class_names: Any = None
    decimals: int = 3
    digits: int = 6
    padded: bool = False
    unnamed: str = "x[{}]"
    at_most: str = "<="
    above: str = ">"
    max_levels: int | None = None
    max_name_length: int | None = None
    show_missing: bool | str = "auto"

    def __post_init__(self) -> None:
        if self.show_missing not in (True, False, "auto"):
            refuse("show_missing", self.show_missing, "True, False or 'auto'")

    def name_text(self, name: object) -> str:
        """Return the name of a feature, class or level as it is shown."""
        text = printable(name)
        return shorten(text, self.max_name_length) if self.max_name_length else text


def name_feature(schema: Schema, feature: int, unnamed: str = TextOptions.unnamed) -> str:
    """Return a feature's column name, or make one from the format string `unnamed`."""
    label = schema.label(feature)
    return label if isinstance(label, str) else unnamed.format(label)


def _nanoseconds_in(unit: str) -> int:
    return int(np.timedelta64(1, unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]


def _to_nanoseconds(number: float, times: Times) -> int:
    return math.floor((times.origin + Fraction(number)) * _nanoseconds_in(times.unit))


def _clock_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock


def _time_text(number: float, times: Times) -> str:
    """Write a date, a time of day or a duration."""
    total = _to_nanoseconds(number, times)
    days, within_day = divmod(abs(total) if times.kind == "durations" else total, _DAY)
    clock = _clock_text(within_day)
    if times.kind == "times of day":
        return clock
    shows_clock = within_day or times.unit != "D" or times.zone
    if times.kind == "dates":
        date = str(np.datetime64(days, "D"))
        if times.zone:
            return f"{date} {clock} UTC"
        return f"{date} {clock}" if shows_clock else date
    sign = "-" if total < 0 else ""
    day_count = "1 day" if days == 1 else f"{days} days"
    if not shows_clock:
        return f"{sign}{day_count}"
    return f"{sign}{day_count} {clock}" if days else f"{sign}{clock}"


def _decimals_in_full(number: float) -> int:
    """How many decimals a number has, if it is a short decimal. Otherwise 0."""
    for digits, tolerance in _SHORT_DECIMALS:
        short = f"{number:.{digits}g}"
        if abs(float(short) - number) <= tolerance * abs(number):
            return -int(Decimal(short).as_tuple().exponent)
    return 0


class FeatureFormatter:
    """Writes the thresholds and levels of one feature.

    A set of levels is held as a bit mask, in which bit i is the level with the number i.

    Attributes
    ----------
    feature : int
        The column's position.
    label : object
        The column's name, as the user gave it.
    name : str
        That name as it is shown.
    options : TextOptions
        How names and numbers are written.
    levels : Levels or None
        The column type of a categorical feature.
    times : Times or None
        The column type of dates, times of day or durations.
    all_levels : int
        The mask of all levels, the pooled ones included.
    pooled_bit : int
        The mask of the bin that rare and unseen levels share. 0 if there is no such bin.
    missing_name : str
        What missing values are called. Without that bin, rare and unseen levels are among them.
    had_missing : bool or None
        Whether some training row counted as missing. None if that is not known.
    """

    had_missing: bool | None = None  # Earlier pickles of rules lack it.

    def __init__(
        self,
        feature: int,
        label: Any,
        column_type: ColumnType,
        options: TextOptions,
        had_missing: bool | None = None,
    ) -> None:
        self.had_missing = had_missing
        self.feature = feature
        self.label = label
        self.name = options.name_text(label)
        self.options = options
        self.levels = column_type if isinstance(column_type, Levels) else None
        self.times = column_type if isinstance(column_type, Times) else None
        self.all_levels = 0
        self.pooled_bit = 0
        self.missing_name = "missing"
        if levels := self.levels:
            self.all_levels = (1 << levels.n_numbers) - 1
            if levels.pooled:
                self.pooled_bit = 1 << len(levels.names)
            else:
                self.missing_name = f"missing/{POOLED_NAME}" if levels.n_rare else "missing/unseen"
        # By threshold, the distance to the nearest other that it must not read like.
        self._gaps: dict[float, float] = {}
        self._text_cache: dict[float, str] = {}

    @property
    def training_missing_name(self) -> str:
        """What the training rows that counted as missing held."""
        levels = self.levels
        # Beside values that are really missing, rare levels would have been pooled.
        are_rare = self.had_missing and levels and levels.n_rare and not levels.pooled
        return POOLED_NAME if are_rare else self.missing_name

    @cached_property
    def level_texts(self) -> list[str]:
        """Each level's name, in quotes where the bare text could be misread."""
        assert self.levels
        has_mixed_types = len(self.levels.value_kinds) > 1
        texts = []
        for level in self.levels.names:
            text = self.options.name_text(level)
            needs_quotes = (
                text in ("", "missing", POOLED_NAME)
                or text != text.strip()
                or any(mark in text for mark in ",{}")
                or (has_mixed_types and isinstance(level, str))
            )
            texts.append(f'"{text}"' if needs_quotes else text)
        if self.levels.pooled:
            texts.append(POOLED_NAME)
        return texts

    def _decimals(self, number: float) -> int:
        decimals = self.options.decimals
        digits = self.options.digits
        if not (digits and number):
            return decimals
        # Between the values 7.19 and 7.20 lies 7.195, which rounding would put on one of them.
        in_full = _decimals_in_full(number)
        return max(decimals, digits - 1 - math.floor(math.log10(abs(number))), in_full)

    def keep_apart(self, low: float, high: float) -> None:
        """Note that two thresholds must not read alike. Call this before `text`."""
        gap = high - low
        is_close = 0 < gap <= 10.0**-self.options.decimals
        if is_close and round(low, self._decimals(low)) == round(high, self._decimals(high)):
            for threshold in (low, high):
                self._gaps[threshold] = min(gap, self._gaps.get(threshold, gap))

    def rounded(self, number: float) -> float:
        """Return the number that `text` shows."""
        if abs(number) == INFINITY_THRESHOLD:
            return math.copysign(math.inf, number)
        if abs(number) >= HUGE or math.isnan(number):
            return number
        if self.times:  # The training values are integer counts of the unit.
            return math.floor(number)
        decimals = self._decimals(number)
        shown = round(number, decimals)
        is_far_off = abs(shown - number) > abs(number) / 20
        if number in self._gaps or is_far_off:
            # Show two significant digits of the gap, or of the number itself.
            gap = min(self._gaps.get(number, math.inf), abs(number) or math.inf)
            shown = round(number, max(decimals, 1 - math.floor(math.log10(gap))))
        return shown + 0.0  # Adding 0.0 turns -0.0 into 0.0.

    def exact_text(self, number: float) -> str:
        """Write a threshold or value without rounding it."""
        return _time_text(number, self.times) if self.times else repr(number)

    def text(self, number: float) -> str:
        """Write a threshold or value, with more than the set decimals where those would mislead."""
        if (text := self._text_cache.get(number)) is None:
            shown = self.rounded(number)
            decimals = self.options.decimals
            fits = not self.times and abs(shown) < HUGE and round(shown, decimals) == shown
            is_padded = fits and self.options.padded
            text = f"{shown:.{decimals}f}" if is_padded else self.exact_text(shown)
            self._text_cache[number] = text
        return text

    def value(self, number: float) -> float | np.datetime64 | np.timedelta64:
        """Return the number as it is, or a time in the finest unit that can hold it."""
        if not self.times or math.isinf(number):
            return number
        total = _to_nanoseconds(number, self.times)
        counts = {unit: total // _nanoseconds_in(unit) for unit in ("ns", "us", "ms", "s", "D")}
        unit = next(unit for unit, count in counts.items() if abs(count) < 2**63)
        time_type: Any = np.datetime64 if self.times.kind == "dates" else np.timedelta64
        return time_type(counts[unit], unit)
