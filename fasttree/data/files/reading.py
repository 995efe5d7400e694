"""What the user can say about files, and what is settled about each of their columns."""

import codecs
import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fasttree.data.files import spellings


@dataclass(frozen=True)
class Reading:
    """How to read files, where they do not speak for themselves.

    drop         columns to leave out
    text         columns to read as categories, in which "NA" and the like are levels too
    numbers      columns to read as numbers, though a Parquet or Arrow file stores them as text
    ordered      columns to read as ordered categories, each with its levels, rising
    missing      further texts that mean missing; among numbers they match by value
    decimal      "point" or "comma", for numbers such as 3,750
    date_format  such as "%d/%m/%Y", for dates such as 01/02/2024
    encoding     of CSV files: any that Python knows
    parse_strings  read Parquet and Arrow strings as cells of a CSV file, not as a frame's text
    """

    drop: Sequence[str] = ()
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    ordered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing: Sequence[str] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    parse_strings: bool = False

    def __post_init__(self) -> None:
        for name in ("drop", "text", "numbers", "missing"):
            object.__setattr__(self, name, _texts(getattr(self, name)))
        ordered = {name: _texts(levels) for name, levels in dict(self.ordered).items()}
        object.__setattr__(self, "ordered", ordered)
        for name, levels in ordered.items():
            if len(set(levels)) < max(1, len(levels)):
                raise ValueError(f"--ordered must list each level of {name!r} once.")
        if twice := set(self.numbers) & {*self.text, *ordered}:
            raise ValueError(f"Column {min(twice)!r} cannot be both numbers and categories.")
        if self.decimal not in (None, *spellings.MARKS):
            raise ValueError(f"--decimal must be 'point' or 'comma': {self.decimal!r}.")
        if self.date_format:
            spellings.check_date_format(self.date_format)
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding called {self.encoding!r}.") from None


def _texts(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


@dataclass(frozen=True)
class FileColumn:
    """How one column is read, in all of the files.

    kind      "numbers", "booleans", "categories", "ordered categories", "dates", "times of day",
              "durations" or "empty"
    type      its Arrow type in batches
    spelling  how its text is parsed: a decimal mark (None if nothing shows one) or a date format
    missing   the texts that mean missing
    levels    of ordered categories, rising; or those of a fitted model, which match as written
    tidy      its text is trimmed and normalised, as that of a CSV file is
    units     of written numbers: the first cell with each currency or % sign, or with none ("")
    """

    name: str
    kind: str
    type: Any
    spelling: str | None = None
    missing: tuple[str, ...] = ()
    levels: tuple[Any, ...] = ()
    tidy: bool = False
    units: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether a cell that is written as programs write numbers means just that number."""
        return self.kind == "numbers" and self.spelling != "comma" and "%" not in self.units

    @property
    def description(self) -> str:
        """The kind and the spelling, in words."""
        if self.kind == "ordered categories":
            return f"{self.kind}: {some_of(self.levels, 6, ' < ')}"
        if self.spelling == "comma":
            return "numbers with decimal commas"
        if self.kind == "dates" and self.spelling:
            return f"dates, written as {self.spelling}"
        return "true and false, as 1 and 0" if self.kind == "booleans" else self.kind


def some_of(values: Sequence[Any], most: int, between: str = ", ") -> str:
    """The first few, quoted, so that control characters in a file stay harmless."""
    shown = [repr(value[:30] if isinstance(value, str) else value) for value in values[:most]]
    return between.join(shown + ["..."] * (len(values) > most))


def no_such_column(wanted: str, names: Iterable[str], place: str = "") -> ValueError:
    lowered = {name.lower(): name for name in names}
    hint = f"The header has {some_of(list(lowered.values()), 20)}."
    if alike := difflib.get_close_matches(str(wanted).lower(), lowered, 1):
        hint = f"Did you mean {lowered[alike[0]]!r}?"
    return ValueError(f"There is no column {wanted!r}{place and ' in '}{place}. {hint}")
