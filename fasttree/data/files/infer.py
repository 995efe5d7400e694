"""Infer how a column of text is written, and refuse to guess where a cell could mean two things.

A column starts with every text format as a candidate. Each batch of cells removes those that some
cell does not fit. If one remains, it gives the column's type. If none remains, the column is
categorical, unless it looks like numbers or dates with a few faulty cells (near_misses.py).
"""

import functools
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.cell_format import DECIMAL_MARKS
from fasttree.data.files import parse
from fasttree.data.files.cell_errors import (
    CellError,
    Cite,
    stray_cell_error,
    unclear_date_error,
    unclear_mark_error,
)
from fasttree.data.files.file_column import CATEGORIES_TYPE, FileColumn, some_of, type_of_dates
from fasttree.data.files.near_misses import TextSample
from fasttree.data.files.options import Reading
from fasttree.data.files.parse import BOOLEANS, ISO_DATE, PARSED_TYPES, kind_of_format
from fasttree.data.files.parse_times import DURATIONS, TIMES_OF_DAY

_CELLS_TRIED_FIRST = 4
# A number whose point cannot separate thousands, such as 1.5 or 0.250.
_CLEAR_DECIMAL_POINT = re.compile(r"\.(\d{0,2}|\d{4,})($|[eE])|^[+-]?(0?|\d{4,})\.")
_NOT_A_DAY = re.compile(r"-(00|3[2-9]|[4-9]\d)$")
_SHORT_DAY_FIRST = {"%d/%m/%y", "%d.%m.%y", "%d-%m-%y"}
_MAX_FEW_YEARS = 12
_TWO_CAPITALS = re.compile("[A-Z]{2}")


class DecimalHints(NamedTuple):
    """What is known of the decimal mark from outside one column.

    Attributes
    ----------
    marks : set of str
        The mark that the user chose, or else each mark that some column clearly uses.
    expects_commas : bool
        A file is separated by semicolons, which suggests decimal commas.
    """

    marks: set[str]
    expects_commas: bool

    @classmethod
    def of(
        cls, columns: Iterable["ColumnInference"], given: str | None, expects_commas: bool
    ) -> "DecimalHints":
        formats = {column.candidates[0] for column in columns if len(column.candidates) == 1}
        return cls({given} if given else formats & set(DECIMAL_MARKS), expects_commas)


class ColumnInference:
    """What the cells so far have shown of one column of text.

    Attributes
    ----------
    required_kind : str or None
        The column's kind, if the user or a fitted model has fixed it.
    is_label : bool
        The column is a target, so that a missing cell costs its row.
    for_model : bool
        The column is a feature of a fitted model, which does not tell how it is written.
    candidates : list of str
        The text formats that every cell so far fits, the preferred one first.
    only_words : bool
        No cell so far looks like a number or a date. Such a column is taken for categories without
        reading on; see `Files.unchecked`.
    """

    def __init__(
        self,
        name: str,
        reading: Reading,
        required_kind: str | None = None,
        is_label: bool = False,
        for_model: bool = False,
        unit: str | None = None,
    ) -> None:
        self.name = name
        self.required_kind = required_kind
        self.is_label = is_label
        self.for_model = for_model
        self.only_words = True
        self._reading = reading
        self._missing = ("", *parse.MISSING_TEXTS, *reading.missing)
        self.candidates = list(_first_candidates(reading.date_format, required_kind))
        if for_model and reading.decimal:
            others = set(DECIMAL_MARKS) - {reading.decimal}
            self.candidates = [each for each in self.candidates if each not in others]
        # For each other format, a citation of the first cell that did not fit. In order of failure.
        self._failures: dict[str, str] = {}
        # For two formats, a citation of the first cell that they parse to different values.
        self._disagreements: dict[tuple[str, str], str] = {}
        # A citation and both formats, if dates such as 24-01-15 seem to start with the year.
        self._year_first: tuple[str, str, str] | None = None
        self._sample = TextSample()  # Gathered as long as the column may be categorical.
        self._markers: set[str] = set()  # The texts for missing that a label has held.
        self._first_kind: str | None = None  # Set if the first cells all had one kind.
        self._unit = unit  # A fitted model's, or else None until a cell has one.
        self._unit_is_fitted = unit is not None
        self._has_values = False
        self._has_comma = False
        self._zone: str | None = None
        self._has_nanoseconds = False

    @property
    def missing(self) -> tuple[str, ...]:
        """The texts that mean missing, as far as the cells so far tell."""
        if not self.is_label or self.candidates:
            return self._missing
        # Beside classes such as EU and AS, NA is one too.
        are_codes = all(map(_TWO_CAPITALS.fullmatch, self._sample.counts))
        classes = {"None", "NA"} if are_codes else {"None"}
        classes.difference_update(self._reading.missing)
        return tuple(text for text in self._missing if text not in classes)

    def _strict_pattern(self, text_format: str) -> str | None:
        is_asked_for = text_format in (self._reading.date_format, self.required_kind)
        return None if is_asked_for else parse.STRICT_PATTERNS.get(text_format)

    @property
    def _is_tentative(self) -> bool:
        """Whether a cell that does not fit would make the column categorical, and be no error.

        That is so for booleans, which may be two levels of several, and for formats like codes.
        """
        return self.candidates[0] == BOOLEANS or bool(self._strict_pattern(self.candidates[0]))

    def needs_more_rows(self, hints: DecimalHints) -> bool:
        """Whether later rows could change the result, other than by causing an error."""
        if not self._has_values:
            return True
        if not self.candidates:
            return not (self.required_kind or self._first_kind or self.only_words)
        if len(self.candidates) == 1 and self._is_tentative:
            return not self.required_kind
        if self.candidates == list(DECIMAL_MARKS):
            return len(hints.marks) != 1 and (hints.expects_commas or self._has_comma)
        return len(self.candidates) > 1

    def add(self, cells: pa.Array, cite: Cite, counts: np.ndarray | None = None) -> None:
        """Take more cells into account. Each stands for one row, or for `counts` rows."""
        cells = parse.as_text(cells)
        if self.is_label:
            texts = parse.tidy_text(cells.unique())
            markers = texts.filter(pc.is_in(texts, pa.array(parse.MISSING_TEXTS)))
            self._markers.update(markers.to_pylist())
        if self._reading.missing or not self._add_plain_numbers(cells):
            self._add_text(self._clean(cells), cite, counts)
        if self._has_values and self.candidates and not self._is_tentative:
            self._first_kind = kind_of_format(self.candidates[0])

    def _clean(self, cells: pa.Array) -> pa.Array:
        if self.candidates:
            return parse.clean_text(cells, self._missing)
        encoded = cells.dictionary_encode()  # Categories repeat, so clean each text once.
        return parse.clean_text(encoded.dictionary, self._missing).take(encoded.indices)

    def _add_plain_numbers(self, cells: pa.Array) -> bool:
        """The usual case, in few calls. False unless that settles what the cells show."""
        if self.candidates[:1] != ["point"] or not parse.has_digit(cells):
            return False
        if parse.parse_plain(cells, "point") is None:
            return False
        marks: tuple[str, ...] = DECIMAL_MARKS
        if b"." in parse.text_bytes(cells):
            first_cells = filter(None, cells[:_CELLS_TRIED_FIRST].to_pylist())
            is_clear = any(map(_CLEAR_DECIMAL_POINT.search, first_cells))
            if not (is_clear or parse.any_matches(cells, _CLEAR_DECIMAL_POINT.pattern)):
                return False  # A cell such as 3.750 needs a closer look.
            marks = ("point",)
        self.candidates = [each for each in marks if each in self.candidates]
        self._has_values = True
        return True

    def _add_text(self, cells: pa.Array, cite: Cite, counts: np.ndarray | None) -> None:
        if cells.null_count == len(cells) or self._add_plain_numbers(cells):
            return
        if not (self._has_values or self.required_kind) and _are_addresses(cells):
            self.candidates = []
        self._has_values = True
        if self.candidates:
            self._narrow_candidates(cells, cite)
        kind = kind_of_format(self.candidates[0]) if self.candidates else None
        if kind == "numbers":
            self._has_comma |= b"," in parse.text_bytes(cells.drop_null())
            if self._unit is None and parse.may_have_signs(cells):
                self._unit = next(filter(None, parse.find_signs(cells).unique().to_pylist()), None)
        elif kind in ("dates", TIMES_OF_DAY) and parse.any_matches(cells, parse.TIME_WITH_ZONE):
            has_offsets = parse.any_matches(cells, parse.TIME_WITH_OFFSET)
            self._zone = "offsets" if has_offsets else self._zone or "UTC"
        if self.candidates[:1] == [ISO_DATE]:
            self._has_nanoseconds |= _needs_nanoseconds(cells)
        if not self.candidates or self._is_tentative:
            if counts is None:
                cells, n_rows = pc.value_counts(cells).flatten()
                counts = n_rows.to_numpy()
            self.only_words = self.only_words and not parse.may_hold_values(cells)
            self._sample.add(cells, counts)

    def _narrow_candidates(self, cells: pa.Array, cite: Cite) -> None:
        """Remove the candidates that some cell does not fit."""
        first = parse.true_positions(cells.is_valid())[0] if cells.null_count else 0
        first_cell = cells[first].as_py()
        first_citation = cite(cells, first)
        parsed = {}
        for text_format in self.candidates:
            if not parse.may_fit(first_cell, text_format):  # Most formats fail here.
                self._failures[text_format] = first_citation
                continue
            values = parse.parse_strictly(cells, text_format, self._strict_pattern(text_format))
            failed = parse.failed_positions(cells, values)
            if len(failed):
                self._failures[text_format] = cite(cells, failed[0])
                continue
            parsed[text_format] = values
            if text_format in (ISO_DATE, TIMES_OF_DAY):  # These win over all later formats.
                break
        self.candidates = list(parsed)
        for text_format in _SHORT_DAY_FIRST.intersection(parsed) - {self._reading.date_format}:
            if year_first := _as_year_first(cells, text_format, parsed[text_format]):
                self._year_first = (first_citation, text_format, year_first)
        for pair in itertools.combinations(self.candidates, 2):
            if kind_of_format(pair[0]) == kind_of_format(pair[1]):
                different = parse.true_positions(pc.not_equal(*map(parsed.get, pair)))
                if len(different):
                    self._disagreements.setdefault(pair, cite(cells, different[0]))

    def result(self, hints: DecimalHints) -> FileColumn:
        """How to read the column. Raises CellError if its cells leave that in doubt."""
        missing = self.missing
        if not (self._has_values or self.required_kind):
            return FileColumn(self.name, "empty", pa.null(), missing=missing, tidy=True)
        if not self.candidates:
            self._refuse_near_misses()
            column = FileColumn(self.name, "categories", CATEGORIES_TYPE, None, missing, tidy=True)
            if markers := sorted(self._markers.intersection(missing)):
                return replace(
                    column, note=f", with {some_of(markers, 3)} as missing (or give --text)"
                )
            return column
        kind = kind_of_format(self.candidates[0])
        dtype = PARSED_TYPES[kind]
        if kind == "dates":
            dtype = type_of_dates(self._zone, self._has_nanoseconds)
        spelling = self._choose_format(hints)
        column = FileColumn(self.name, kind, dtype, spelling, missing, tidy=True, zone=self._zone)
        is_given = spelling in (self._reading.decimal, self._reading.date_format)
        guessed = self.for_model and not is_given
        fitted = kind == "numbers" and self._unit_is_fitted
        return replace(column, unit=self._unit or "", fitted=fitted, guessed=guessed)

    def _choose_format(self, hints: DecimalHints) -> str | None:
        best, *alternatives = self.candidates
        if kind_of_format(best) == "numbers" and alternatives:
            return self._choose_decimal_mark(hints)
        if best == self._reading.date_format:
            # ISO dates are accepted under any format, so the given one may not have been used.
            return ISO_DATE if ISO_DATE in alternatives and not self._disagreements else best
        self._refuse_unclear_dates()
        return best

    def _choose_decimal_mark(self, hints: DecimalHints) -> str | None:
        """For numbers that fit both marks: the one that is known from elsewhere, or else None."""
        if len(hints.marks) == 1:
            (mark,) = hints.marks
            return mark
        commas_are_possible = hints.marks or self._has_comma or hints.expects_commas
        if DECIMAL_MARKS in self._disagreements and commas_are_possible:
            raise unclear_mark_error(self.name, self._disagreements[DECIMAL_MARKS])
        return None

    def _refuse_unclear_dates(self) -> None:
        best, *alternatives = self.candidates
        for other in alternatives:
            if citation := self._disagreements.get((best, other)):
                raise unclear_date_error(self.name, citation, best, other)
        if self._year_first:
            raise unclear_date_error(self.name, *self._year_first)
        texts = self._sample.counts
        may_be_days = best == parse.SHORT_MONTH and not self.required_kind  # As in Mar-12.
        if may_be_days and not any(map(_NOT_A_DAY.search, texts)):
            raise CellError(
                f"Column {self.name!r} holds {next(iter(texts))!r}, whose number may be a year or "
                "a day.",
                f"Give --date-format {best} or --date-format %b-%d, or name the column with "
                "--text.",
            )

    def _refuse_near_misses(self) -> None:
        """Raise if a column that fits no format should not be read as categories either."""
        kind = self.required_kind or self._first_kind
        if not kind and (self.only_words or self._sample.are_addresses()):
            return
        formats = _first_candidates(self._reading.date_format, kind)
        best, mostly_fits = self._sample.best_format(formats, self._strict_pattern)
        citation = self._failures.get(best) or next(reversed(self._failures.values()), "")
        if kind or (mostly_fits and not self._sample.are_codes()):
            kind = kind or kind_of_format(best)
            raise stray_cell_error(self.name, kind, citation, bool(self.required_kind))
        if self._sample.have_units():
            citation = self._failures["point"]
            raise CellError(
                f"Column {self.name!r} holds numbers with units, such as {citation}.",
                "Remove the units, or name the column with --text to read it as categories.",
            )
        if self._sample.are_unknown_dates():
            raise CellError(
                f"Column {self.name!r} holds dates in an unknown form, such as {citation}.",
                "Give --date-format, or name the column with --text to read it as categories.",
            )


def _as_year_first(cells: pa.Array, day_first: str, dates: pa.Array) -> str | None:
    """The reverse format, if the cells fit it and `dates` have many years but fewer days."""
    n_years, n_days = (pc.count_distinct(part(dates)).as_py() for part in (pc.year, pc.day))
    year_first = day_first.translate(str.maketrans("dy", "yd"))
    if n_years <= max(n_days, _MAX_FEW_YEARS):
        return None
    return (
        year_first if parse.parse_cells(cells, year_first).null_count == cells.null_count else None
    )


@functools.lru_cache(maxsize=16)
def _first_candidates(given: str | None, required_kind: str | None) -> tuple[str, ...]:
    """The formats to try. A given date format comes first, then those that cannot contradict it."""
    dates = (*parse.DATE_FORMATS, *parse.MONTH_FORMATS)
    formats = (*DECIMAL_MARKS, BOOLEANS, *dates, TIMES_OF_DAY, DURATIONS)
    if given:
        formats = (
            given,
            *(each for each in formats if each not in (given, *parse.AMBIGUOUS_DATES)),
        )
    if not required_kind:
        return formats
    kinds = ("numbers", BOOLEANS) if required_kind == "numbers" else (required_kind,)
    return tuple(each for each in formats if kind_of_format(each) in kinds)


def _are_addresses(cells: pa.Array) -> bool:
    """Whether most cells are IP addresses. Hardly any amount has only groups from 100 to 255."""
    n_cells = len(cells) - cells.null_count
    if 2 * parse.text_bytes(cells).count(b".") <= 3 * n_cells:  # Far faster than the pattern.
        return False
    return 2 * parse.matches(cells, parse.IP_ADDRESS).true_count > n_cells


def _needs_nanoseconds(cells: pa.Array) -> bool:
    """Whether some ISO dates have nanoseconds, and all lie in the years that those can count."""
    if b"." not in parse.text_bytes(cells):
        return False
    if not parse.any_matches(cells, parse.TIME_WITH_NANOSECONDS):
        return False
    dates = parse.add_nanoseconds(parse.parse_cells(cells, ISO_DATE), cells)
    return dates.null_count == cells.null_count
