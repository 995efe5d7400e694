"""A feature's numbers in the user's terms: rounded thresholds, dates and the names of levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.data.columns import ColumnType
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.display.words import printable, shorten
from fasttree.validation import refuse
from fasttree_kernels.formulas import LARGEST

_SECOND = 10**9
_DAY = 86_400 * _SECOND
BY_INFINITY = LARGEST / 2  # The threshold between an ordinary number and an infinity.
POOL = "rare/unseen"  # The levels that share a bin.


@dataclass(frozen=True)
class Wording:
    """How a tree is put into words.

    class_names   None for the model's own, True for y[0], y[1]..., False for none
    decimals      the least decimals of a threshold, and `digits` its least significant digits.
                  With 0 `digits`, predictions have `decimals` too.
    padded        keeps trailing zeros
    unnamed       the pattern for a feature without a name
    most_levels   listed of a set, and `longest_name` in characters; None for no limit
    show_missing  marks the side for missing values: always, never, or with "auto" on features
                  where they do not simply follow the larger branch
    """

    feature_names: Sequence[Any] | None = None
    class_names: Any = None
    decimals: int = 3
    digits: int = 6
    padded: bool = False
    unnamed: str = "x[{}]"
    at_most: str = "<="
    above: str = ">"
    most_levels: int | None = None
    longest_name: int | None = None
    show_missing: bool | str = "auto"

    def __post_init__(self) -> None:
        if self.show_missing not in (True, False, "auto"):
            refuse("show_missing", self.show_missing, "True, False or 'auto'")

    def name(self, value: Any) -> str:
        text = printable(value)
        return shorten(text, self.longest_name) if self.longest_name else text


def name_feature(schema: Schema, feature: int, unnamed: str = Wording.unnamed) -> str:
    label = schema.label(feature)
    return label if isinstance(label, str) else unnamed.format(label)


def _nanoseconds_in(unit: str) -> int:
    return int(np.timedelta64(1, unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]


def _nanoseconds(number: float, times: Times) -> int:
    return math.floor((times.origin + Fraction(number)) * _nanoseconds_in(times.unit))


def _time_text(number: float, times: Times) -> str:
    total = _nanoseconds(number, times)
    days, rest = divmod(abs(total) if times.kind == "durations" else total, _DAY)
    seconds, fraction = divmod(rest, _SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    clock += f".{fraction:09}".rstrip("0").rstrip(".")
    if times.kind == "times of day":
        return clock
    clocks = [clock] if rest or times.unit != "D" or times.zone else []
    if times.kind == "dates":
        return " ".join([str(np.datetime64(days, "D")), *clocks, *["UTC"] * bool(times.zone)])
    day_counts = [f"{days} day{'s' * (days != 1)}"] if days or not clocks else []
    return "-" * (total < 0) + " ".join(day_counts + clocks)


class Scale:
    """One feature. `name` is safe to show, and `label` is the name as the user gave it."""

    def __init__(self, feature: int, label: Any, column_type: ColumnType, wording: Wording) -> None:
        self.feature = feature
        self.label = label
        self.name = wording.name(label)
        self.wording = wording
        self.levels = column_type if isinstance(column_type, Levels) else None
        self.times = column_type if isinstance(column_type, Times) else None
        self.all_levels = (1 << self.levels.n_numbers) - 1 if self.levels else 0
        self.pool = self.levels.pooled << len(self.levels.names) if self.levels else 0  # Its bit.
        self.unknown = "missing"
        if self.levels and not self.pool:
            self.unknown = f"missing/{POOL}" if self.levels.n_rare else "missing/unseen"
        self._gaps: dict[float, float] = {}
        self._texts: dict[float, str] = {}

    @cached_property
    def level_texts(self) -> list[str]:
        """By number, and in quotes where the bare text could be misread."""
        assert self.levels
        is_mixed = len(self.levels.value_kinds) > 1
        texts = []
        for level in self.levels.names:
            text = self.wording.name(level)
            is_odd = not text or text != text.strip() or any(mark in text for mark in ",{}")
            is_odd = is_odd or text in ("missing", POOL) or (is_mixed and isinstance(level, str))
            texts.append(f'"{text}"' if is_odd else text)
        return texts + [POOL] * self.levels.pooled

    def _decimals(self, number: float) -> int:
        decimals = self.wording.decimals
        digits = self.wording.digits
        if digits and number:
            return max(decimals, digits - 1 - math.floor(math.log10(abs(number))))
        return decimals

    def keep_apart(self, low: float, high: float) -> None:
        """Both thresholds bound one node, so they must not read alike. Call this before `text`."""
        gap = high - low
        if 0 < gap <= 10.0**-self.wording.decimals and (
            round(low, self._decimals(low)) == round(high, self._decimals(high))
        ):
            for end in (low, high):
                self._gaps[end] = min(gap, self._gaps.get(end, gap))

    def rounded(self, number: float) -> float:
        """The number that `text` shows."""
        if not abs(number) < 1e15:
            return math.copysign(math.inf, number) if abs(number) == BY_INFINITY else number
        if self.times:  # The training values are whole units.
            return math.floor(number)
        decimals = self._decimals(number)
        shown = round(number, decimals)
        if number in self._gaps or abs(shown - number) > abs(number) / 20:
            gap = min(self._gaps.get(number, math.inf), abs(number) or math.inf)
            shown = round(number, max(decimals, 1 - math.floor(math.log10(gap))))
        return shown + 0.0

    def exact_text(self, number: float) -> str:
        return _time_text(number, self.times) if self.times else repr(number)

    def text(self, number: float) -> str:
        """A threshold or value, with more than the wanted decimals where those would mislead."""
        if (text := self._texts.get(number)) is None:
            shown = self.rounded(number)
            decimals = self.wording.decimals
            is_plain = not self.times and abs(shown) < 1e15 and round(shown, decimals) == shown
            is_padded = is_plain and self.wording.padded
            text = f"{shown:.{decimals}f}" if is_padded else self.exact_text(shown)
            self._texts[number] = text
        return text

    def value(self, number: float) -> Any:
        """The number as a float or, for times, as the finest datetime64 or timedelta64."""
        if not self.times or math.isinf(number):
            return number
        total = _nanoseconds(number, self.times)
        ticks = {unit: total // _nanoseconds_in(unit) for unit in ("ns", "us", "ms", "s", "D")}
        unit = next(unit for unit, count in ticks.items() if abs(count) < 2**63)
        kind: Any = np.datetime64 if self.times.kind == "dates" else np.timedelta64
        return kind(ticks[unit], unit)
