"""The condition of a branch, and the rule that all the branches down to a node make."""

import math
from typing import Any

import numpy as np

from fasttree.display.formatting import INFINITY_THRESHOLD, FeatureFormatter
from fasttree.public import with_plain_signatures

_MAX_PEELED_BITS = 32  # Taking off one bit copies the whole mask.


def to_bit_mask(flags: np.ndarray) -> int:
    """Return the integer whose bit i is `flags[i]`."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _bit_positions(mask: int, limit: int | None = None) -> list[int]:
    """Return the positions of the bits that are set, or of the lowest `limit` of them."""
    if limit is None and mask.bit_count() > _MAX_PEELED_BITS:
        mask_bytes = np.frombuffer(mask.to_bytes(mask.bit_length() // 8 + 1, "little"), np.uint8)
        return np.flatnonzero(np.unpackbits(mask_bytes, bitorder="little")).tolist()
    positions: list[int] = []
    while mask and len(positions) != limit:
        lowest_bit = mask & -mask
        positions.append(lowest_bit.bit_length() - 1)
        mask ^= lowest_bit
    return positions


@with_plain_signatures
class Condition:
    """The values of one feature that pass.

    `str()` rounds the thresholds, but the attributes are exact.

    Attributes
    ----------
    feature : int
        The column's position.
    name : str
        The column's name.
    lower, upper : float, datetime64, timedelta64 or None
        Numbers and times pass if `lower < x <= upper`. Either is None where there is no bound.
    levels : tuple or None
        The named categories that pass. None for numbers and times.
    rare : bool
        Whether rare and unseen categories pass.
    missing : bool
        Whether missing values pass.
    """

    __slots__ = ("formatter", "high", "low", "mask", "missing")

    def __init__(
        self, formatter: FeatureFormatter, low: float | None, high: float, mask: int, missing: bool
    ) -> None:
        self.formatter = formatter
        self.low = low  # `lower` and `upper`, as the numbers that the model compares.
        self.high = high
        self.mask = mask  # A bit for each level that passes.
        self.missing = missing

    @property
    def feature(self) -> int:
        return self.formatter.feature

    @property
    def name(self) -> Any:
        return self.formatter.label

    @property
    def lower(self) -> Any:
        return None if self.low is None else self.formatter.value(self.low)

    @property
    def upper(self) -> Any:
        return None if self.high == math.inf else self.formatter.value(self.high)

    @property
    def levels(self) -> tuple[Any, ...] | None:
        levels = self.formatter.levels
        if levels is None:
            return None
        named = self.mask & ~self.formatter.pooled_bit
        return tuple(levels.names[position] for position in _bit_positions(named))

    @property
    def rare(self) -> bool:
        if self.formatter.pooled_bit:
            return bool(self.mask & self.formatter.pooled_bit)
        return self.formatter.levels is not None and bool(self.missing)

    @property
    def is_only_missing(self) -> bool:
        if self.formatter.levels:
            return not self.mask
        return self.low is not None and self.low >= self.high

    def __and__(self, other: "Condition") -> "Condition":
        low = self.low
        if low is None or (other.low is not None and other.low > low):
            low = other.low
        high = min(self.high, other.high)
        missing = self.missing and other.missing
        return Condition(self.formatter, low, high, self.mask & other.mask, missing)

    def _membership_text(self, mask: int, max_levels: int | None, negated: bool = False) -> str:
        """Write "= a" or "in {a, b}", or if `negated`, "!= a" or "not in {a, b}"."""
        pooled_bit = self.formatter.pooled_bit
        count = mask.bit_count()
        if count - 1 == max_levels:  # The last level is no longer than "… 1 more".
            max_levels = count
        positions = _bit_positions(mask & pooled_bit)
        positions += _bit_positions(mask & ~pooled_bit, max_levels)
        texts = [self.formatter.level_texts[position] for position in positions[:max_levels]]
        if count == 1:
            return f"{'!=' if negated else '='} {texts[0]}"
        if count > len(texts):
            texts.append(f"… {count - len(texts):,} more")
        return f"{'not in' if negated else 'in'} {{{', '.join(texts)}}}"

    def _level_range_text(self, max_levels: int | None) -> str:
        """Write the range of ordered levels that pass."""
        name = self.formatter.name
        options = self.formatter.options
        texts = self.formatter.level_texts
        first = _bit_positions(self.mask, 1)[0]
        last = self.mask.bit_length() - 1
        if first == 0:
            return f"{name} {options.at_most} {texts[last]}"
        if last == len(texts) - 1:
            return f"{name} {options.above} {texts[first - 1]}"
        if first < last:
            return f"{texts[first]} {options.at_most} {name} {options.at_most} {texts[last]}"
        return f"{name} {self._membership_text(self.mask, max_levels)}"

    def _categorical_text(self, max_levels: int | None) -> tuple[str, bool]:
        """Return the shortest text, and whether it already implies that missing values pass."""
        formatter = self.formatter
        name = formatter.name
        passing = self.mask
        failing = formatter.all_levels ^ passing
        named_failing = failing & ~formatter.pooled_bit
        is_known = f"{name} is {'not missing' if passing & formatter.pooled_bit else 'known'}"
        if not (failing if self.missing else named_failing):
            return is_known, False
        if formatter.levels and formatter.levels.ordered:
            return self._level_range_text(max_levels), False
        if self.missing and failing.bit_count() <= passing.bit_count():
            return f"{name} {self._membership_text(failing, max_levels, negated=True)}", True
        if failing.bit_count() + 3 <= passing.bit_count():
            exceptions = self._membership_text(named_failing, max_levels, negated=True)
            return f"{is_known} and {exceptions}", False
        return f"{name} {self._membership_text(passing, max_levels)}", False

    def _interval_text(self, exact: bool) -> str:
        formatter = self.formatter
        name = formatter.name
        low = self.low
        high = self.high
        write = formatter.exact_text if exact else formatter.text
        if not exact and (low == INFINITY_THRESHOLD or high == -INFINITY_THRESHOLD):
            return f"{name} = {math.copysign(math.inf, high)}"
        if high == math.inf:
            if low is None:
                return f"{name} is not missing"
            return f"{name} {formatter.options.above} {write(low)}"
        sign = "<" if high == INFINITY_THRESHOLD and not exact else formatter.options.at_most
        upper_bound = f"{name} {sign} {write(high)}"
        return upper_bound if low is None else f"{write(low)} < {upper_bound}"

    def text(
        self,
        show_missing: bool | str = "auto",
        exact: bool = False,
        joined: bool = False,
        most_levels: int | None = None,
    ) -> str:
        """Write the condition in words.

        Parameters
        ----------
        show_missing : bool or "auto", default="auto"
            Add "or missing" if missing values pass. "auto" leaves it out for a feature that had
            none in training.
        exact : bool, default=False
            Leave thresholds unrounded.
        joined : bool, default=False
            Put a text that ends in "or missing" in brackets, so that "and" can join it to others.
        most_levels : int, default=None
            How many categories of a set to list. None lists as many as `str()` does.

        Returns
        -------
        str
            Such as `age <= 5.0 or missing`.
        """
        formatter = self.formatter
        missing_name = formatter.missing_name
        if show_missing == "auto":
            show_missing = formatter.had_missing is not False
            missing_name = formatter.training_missing_name
        if self.is_only_missing:
            return f"{formatter.name} is {missing_name}"
        if formatter.levels:
            max_levels = most_levels or formatter.options.max_levels
            text, implies_missing = self._categorical_text(max_levels)
        else:
            text = self._interval_text(exact)
            implies_missing = False
        if implies_missing or not (self.missing and show_missing):
            return text
        text = f"{text} or {missing_name}"
        return f"({text})" if joined else text

    def __repr__(self) -> str:
        return self.text()


class FirstLevels(Condition):
    """The levels up to a place in some order. `places` has each level's place.

    All cuts of one order share `places`. A mask for each would take the levels squared in bits.
    """

    __slots__ = ("last_place", "places")

    def __init__(
        self, formatter: FeatureFormatter, places: np.ndarray, last_place: int, missing: bool
    ) -> None:
        self.formatter = formatter
        self.low = None
        self.high = math.inf
        self.missing = missing
        self.places = places
        self.last_place = last_place

    @property
    def mask(self) -> int:  # type: ignore[override]
        return to_bit_mask(self.places <= self.last_place)

    def __reduce__(self) -> tuple[Any, ...]:
        return FirstLevels, (self.formatter, self.places, self.last_place, self.missing)


def add_condition(by_feature: dict[int, Condition], condition: Condition) -> dict[int, Condition]:
    """Return a copy of `by_feature` in which `condition` has narrowed that of its feature."""
    feature = condition.formatter.feature
    if feature in by_feature:
        condition = by_feature[feature] & condition
        if condition.low is not None:
            condition.formatter.keep_apart(condition.low, condition.high)
    return {**by_feature, feature: condition}


@with_plain_signatures
class Rule:
    """A sequence of one `Condition` for each feature that decides whether a row reaches a node.

    Exactly the rows that meet all of them reach the node. `str()` rounds the thresholds, and
    `text(exact=True)` does not. By default, both say "or missing" only for the features that had
    missing values in training.

    Attributes
    ----------
    conditions : tuple of Condition
        The conditions, which indexing the rule gives too.
    """

    __slots__ = ("conditions",)

    def __init__(self, conditions: tuple[Condition, ...]) -> None:
        self.conditions = conditions

    def __len__(self) -> int:
        return len(self.conditions)

    def __getitem__(self, index: int) -> Condition:
        return self.conditions[index]

    def text(self, exact: bool = False) -> str:
        """Write the rule in words.

        Parameters
        ----------
        exact : bool, default=False
            Leave thresholds unrounded.

        Returns
        -------
        str
            The conditions joined by "and", or "always" if there are none.
        """
        joined = len(self.conditions) > 1
        texts = [
            condition.text(condition.formatter.options.show_missing, exact, joined)
            for condition in self.conditions
        ]
        return " and ".join(texts) or "always"

    def __repr__(self) -> str:
        return self.text()
