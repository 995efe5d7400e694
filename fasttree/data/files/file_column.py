"""`FileColumn`: how one column of the files is read, as decided when they were opened."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fasttree.data.cell_format import CellFormat
from fasttree.data.files.parse import PARSED_TYPES
from fasttree.data.files.parse_times import check_date_format
from fasttree.public import with_plain_signatures

CATEGORIES_TYPE = pa.dictionary(pa.int32(), pa.string())


@with_plain_signatures
@dataclass(frozen=True)
class FileColumn:
    """How one column is read, in all of the files.

    Attributes
    ----------
    name : str
        The column's name in the files.
    kind : str
        "numbers", "booleans", "categories", "ordered categories", "dates", "times of day",
        "durations" or "empty".
    type : pyarrow.DataType
        Its type in batches.
    spelling : str or None
        The format in which its text is parsed: a decimal mark or a date format. It is None for
        numbers if no cell shows a decimal mark.
    missing : tuple of str
        The texts that mean missing.
    levels : tuple
        For ordered categories, the categories from lowest to highest. Otherwise the categories of a
        fitted model, if any, which match exactly as they are written.
    tidy : bool
        Whether its text is trimmed and normalised, as that of a CSV file is.
    unit : str
        The currency or % sign of numbers that are written as text, if they have one.
    zone : {None, "UTC", "offsets"}
        Whether times that are written as text have no zone, only UTC, or other offsets.
    fitted : bool
        Whether all this comes from a fitted model, and not from these files.
    guessed : bool
        Whether `spelling` comes from these files because a fitted model has none. A cell whose
        value would then depend on other cells is refused.
    plain_strings : bool
        Whether the files store strings, which count as the text of a frame does and not as
        declared categories.
    note : str
        What `description` adds.
    """

    name: str
    kind: str
    type: pa.DataType
    spelling: str | None = None
    missing: tuple[str, ...] = ()
    levels: tuple[Any, ...] = ()
    tidy: bool = False
    unit: str = ""
    zone: str | None = None
    fitted: bool = False
    guessed: bool = False
    plain_strings: bool = False
    note: str = ""

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether a cell that is written as programs write numbers means just that number."""
        return self.kind == "numbers" and self.spelling != "comma" and self.unit != "%"

    @property
    def has_nanoseconds(self) -> bool:
        return self.kind == "dates" and getattr(self.type, "unit", None) == "ns"

    @property
    def cell_format(self) -> CellFormat | None:
        """What a model keeps of this. None if the cells are taken as they are stored."""
        if self.kind == "empty" or not (self.tidy or self.missing):
            return None
        kind = self.kind.removeprefix("ordered ")
        spelling = self.spelling if kind in ("numbers", "dates") else None
        is_fine = self.tidy and self.has_nanoseconds
        return CellFormat(kind, spelling, self.unit, self.missing, self.tidy, self.zone, is_fine)

    @property
    def description(self) -> str:
        """The kind and the text format, in words."""
        if self.kind == "ordered categories":
            return f"{self.kind}: {some_of(self.levels, 6, ' < ')}"
        if self.spelling == "comma":
            return "numbers with decimal commas"
        if self.kind == "dates" and self.spelling:
            return f"dates, written as {self.spelling}"
        return "true and false, as 1 and 0" if self.kind == "booleans" else self.kind + self.note


def type_of_dates(zone: str | None, has_nanoseconds: bool) -> pa.DataType:
    return pa.timestamp("ns" if has_nanoseconds else "us", "UTC" if zone else None)


def fitted_column(name: str, cell_format: CellFormat, levels: tuple[str, ...] = ()) -> FileColumn:
    """A column that is read as a fit read it. `levels` are the model's."""
    kind = cell_format.kind
    if kind == "dates" and cell_format.spelling:
        check_date_format(cell_format.spelling)  # It comes from a model's file.
    dtype = PARSED_TYPES.get(kind, CATEGORIES_TYPE)
    return FileColumn(
        name,
        kind,
        type_of_dates(cell_format.zone, cell_format.nanoseconds) if kind == "dates" else dtype,
        cell_format.spelling,
        cell_format.missing,
        levels,
        cell_format.trimmed,
        cell_format.unit,
        cell_format.zone,
        fitted=True,
    )


def ordered_column(
    name: str,
    levels: Iterable[Any],
    value_type: pa.DataType,
    missing: tuple[str, ...],
    tidy: bool = False,
) -> FileColumn:
    """A column of ordered categories."""
    dtype = pa.dictionary(pa.int32(), value_type, ordered=True)
    return FileColumn(
        name, "ordered categories", dtype, missing=missing, levels=tuple(levels), tidy=tidy
    )


def some_of(values: Sequence[Any], max_shown: int, separator: str = ", ") -> str:
    """The first few values, for a message. They are quoted, so control characters stay harmless."""
    shown = [repr(value[:30] if isinstance(value, str) else value) for value in values[:max_shown]]
    if len(values) > max_shown:
        shown.append("...")
    return separator.join(shown)


def no_such_column_error(wanted: str, names: Iterable[str], file_label: str = "") -> ValueError:
    by_lower_case = {name.lower(): name for name in names}
    if similar := difflib.get_close_matches(str(wanted).lower(), by_lower_case, 1):
        hint = f"Did you mean {by_lower_case[similar[0]]!r}?"
    else:
        hint = f"The header has {some_of(list(by_lower_case.values()), 20)}."
    in_file = f" in {file_label}" if file_label else ""
    return ValueError(f"There is no column {wanted!r}{in_file}. {hint}")
