"""`Reading`: what the user can say about how files are to be read."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fasttree.data.cell_format import DECIMAL_MARKS
from fasttree.data.files.parse_times import check_date_format
from fasttree.data.schema import Schema
from fasttree.public import with_plain_signatures


@with_plain_signatures
@dataclass(frozen=True)
class Reading:
    """How to read files, where their contents leave it open.

    Parameters
    ----------
    drop : str or list of str
        Columns to leave out.
    text : str or list of str
        Columns to read as categories. In them, "NA" and the like are categories too.
    numbers : str or list of str
        Columns to read as numbers, even if a Parquet or Arrow file stores them as text.
    ordered : dict of str to list of str
        Columns to read as ordered categories, each with its categories from lowest to highest.
    missing : str or list of str
        Further texts that mean missing. In a column of numbers they match by value.
    decimal : {"point", "comma"}, optional
        The decimal mark, for numbers such as 3,750.
    date_format : str, optional
        A format such as "%d/%m/%Y", for dates such as 01/02/2024.
    encoding : str, default="utf-8"
        The encoding of CSV files: any that Python knows.
    parse_strings : bool, default=False
        Read the strings of Parquet and Arrow files like the cells of a CSV file, and not like the
        text of a frame.
    header : bool, optional
        False if CSV files have no header: their columns are then called "0", "1" and so on. True if
        they have one. By default they must have one, and it must not look like a row.
    empty_rows : {"keep", "skip"}, optional
        Whether a CSV file's rows of bare separators are rows of missing values, or gaps. By default
        they are skipped at the end of a file, and wherever a target is read. Otherwise they are an
        error.
    sheet : str, optional
        The sheet to read, of a workbook that has several.
    n_columns : int, optional
        How many columns a model's own files had, if they had no header. A later file must have as
        many, or else only the model's features.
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
    header: bool | None = None
    empty_rows: str | None = None
    sheet: str | None = None
    n_columns: int | None = None

    def __post_init__(self) -> None:
        for name in ("drop", "text", "numbers", "missing"):
            object.__setattr__(self, name, _as_texts(getattr(self, name)))
        ordered = {name: _as_texts(levels) for name, levels in dict(self.ordered).items()}
        object.__setattr__(self, "ordered", ordered)
        for name, levels in ordered.items():
            if not levels or len(set(levels)) < len(levels):
                raise ValueError(f"--ordered must list each category of {name!r} once.")
        if conflicts := set(self.numbers) & {*self.text, *ordered}:
            raise ValueError(f"Column {min(conflicts)!r} cannot be both numbers and categories.")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise ValueError(f"--decimal must be 'point' or 'comma': {self.decimal!r}.")
        if self.empty_rows not in (None, "keep", "skip"):
            raise ValueError(f"--empty-rows must be 'keep' or 'skip': {self.empty_rows!r}.")
        if self.date_format:
            check_date_format(self.date_format)
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding called {self.encoding!r}.") from None


def reading_of_fit(options: Mapping[str, Any], schema: Schema) -> Reading:
    """The `options` that `fasttree fit` saved, for reading later files.

    Its --decimal only settled unclear columns, so it must not overrule one that had the other mark.
    """
    reading = Reading(**options)
    marks = {each.spelling for each in schema.cell_formats.values()}.intersection(DECIMAL_MARKS)
    return replace(reading, decimal=None) if marks - {reading.decimal} else reading


def _as_texts(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))
