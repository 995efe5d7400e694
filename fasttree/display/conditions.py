"""What a branch asks of a feature, and what the branches down to a node ask together."""

import math
from typing import Any

from fasttree.display.scales import BY_INFINITY, Scale


def _set_bits(mask: int, most: int | None = None) -> list[int]:
    places: list[int] = []
    while mask and len(places) != most:
        places.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return places


class Condition:
    """The values of one feature that pass. `str()` rounds the thresholds; the attributes are exact.

    feature  the column's position, and `name` its name
    lower    numbers and times pass if lower < x <= upper; either is None where there is no bound
    levels   the named levels that pass; None for numbers and times
    rare     whether rare and unseen levels pass
    missing  whether missing values pass
    """

    __slots__ = ("high", "low", "mask", "missing", "scale")

    def __init__(
        self, scale: Scale, low: float | None, high: float, mask: int, missing: bool
    ) -> None:
        """`low` and `high` are in the model's numbers, and `mask` has a bit for each level."""
        self.scale = scale
        self.low = low
        self.high = high
        self.mask = mask
        self.missing = missing

    @property
    def feature(self) -> int:
        return self.scale.feature

    @property
    def name(self) -> Any:
        return self.scale.label

    @property
    def lower(self) -> Any:
        return None if self.low is None else self.scale.value(self.low)

    @property
    def upper(self) -> Any:
        return None if self.high == math.inf else self.scale.value(self.high)

    @property
    def levels(self) -> tuple[Any, ...] | None:
        levels = self.scale.levels
        named = self.mask & ~self.scale.pool
        return tuple(levels.names[place] for place in _set_bits(named)) if levels else None

    @property
    def rare(self) -> bool:
        scale = self.scale
        return bool(self.mask & scale.pool if scale.pool else scale.levels and self.missing)

    @property
    def is_only_missing(self) -> bool:
        if self.scale.levels:
            return not self.mask
        return self.low is not None and self.low >= self.high

    def __and__(self, other: "Condition") -> "Condition":
        low = self.low
        high = min(self.high, other.high)
        if low is None or (other.low is not None and other.low > low):
            low = other.low
        missing = self.missing and other.missing
        return Condition(self.scale, low, high, self.mask & other.mask, missing)

    def _listed(self, mask: int, one: str, several: str, most: int | None) -> str:
        scale = self.scale
        count = mask.bit_count()
        most = count if count - 1 == most else most
        places = _set_bits(mask & scale.pool) + _set_bits(mask & ~scale.pool, most)
        texts = [scale.level_texts[place] for place in places[:most]]
        if count == 1:
            return f"{one} {texts[0]}"
        rest = [f"… {count - len(texts):,} more"] * (count > len(texts))
        return f"{several} {{{', '.join(texts + rest)}}}"

    def _of_levels(self, most: int | None) -> tuple[str, bool]:
        """The text, and whether it covers missing values already."""
        scale = self.scale
        mask = self.mask
        name = scale.name
        others = scale.all_levels ^ mask
        at_most = scale.wording.at_most
        known = "not missing" if mask & scale.pool else "known"
        excepted = others & ~scale.pool
        if not (others if self.missing else excepted):
            return f"{name} is {known}", False
        if scale.levels and scale.levels.ordered:
            first = _set_bits(mask, 1)[0]
            last = mask.bit_length() - 1
            texts = scale.level_texts
            if first == 0:
                return f"{name} {at_most} {texts[last]}", False
            if last == len(texts) - 1:
                return f"{name} {scale.wording.above} {texts[first - 1]}", False
            if first < last:
                return f"{texts[first]} {at_most} {name} {at_most} {texts[last]}", False
        elif self.missing and others.bit_count() <= mask.bit_count():
            return f"{name} {self._listed(others, '!=', 'not in', most)}", True
        elif others.bit_count() + 3 <= mask.bit_count():
            return (
                f"{name} is {known} and {self._listed(excepted, '!=', 'not in', most)}",
                False,
            )
        return f"{name} {self._listed(mask, '=', 'in', most)}", False

    def _of_numbers(self, exact: bool) -> str:
        scale = self.scale
        low = self.low
        high = self.high
        text = scale.exact_text if exact else scale.text
        if not exact and (low == BY_INFINITY or high == -BY_INFINITY):
            return f"{scale.name} = {math.copysign(math.inf, high)}"
        if high == math.inf:
            words = "is not missing" if low is None else f"{scale.wording.above} {text(low)}"
            return f"{scale.name} {words}"
        sign = "<" if high == BY_INFINITY and not exact else scale.wording.at_most
        upper = f"{scale.name} {sign} {text(high)}"
        return upper if low is None else f"{text(low)} < {upper}"

    def text(
        self,
        show_missing: bool = True,
        exact: bool = False,
        joined: bool = False,
        most_levels: int | None = None,
    ) -> str:
        """In words. `exact` leaves thresholds unrounded; `joined` puts an 'or' in brackets."""
        scale = self.scale
        if self.is_only_missing:
            return f"{scale.name} is {scale.unknown}"
        if scale.levels:
            text, is_covered = self._of_levels(most_levels or scale.wording.most_levels)
        else:
            text = self._of_numbers(exact)
            is_covered = False
        if is_covered or not (self.missing and show_missing):
            return text
        return f"({text} or {scale.unknown})" if joined else f"{text} or {scale.unknown}"

    def __repr__(self) -> str:
        return self.text()


class Rule:
    """A `Condition` for each feature that matters. Exactly the rows that meet all reach the node.

    It is a sequence of them. `str()` rounds the thresholds, and `text(exact=True)` does not.
    """

    __slots__ = ("conditions",)

    def __init__(self, conditions: tuple[Condition, ...]) -> None:
        self.conditions = conditions

    def __len__(self) -> int:
        return len(self.conditions)

    def __getitem__(self, index: int) -> Condition:
        return self.conditions[index]

    def text(self, exact: bool = False) -> str:
        joined = len(self.conditions) > 1
        texts = (
            own.text(bool(own.scale.wording.show_missing), exact, joined) for own in self.conditions
        )
        return " and ".join(texts) or "always"

    def __repr__(self) -> str:
        return self.text()
