"""Infer the types of columns of text, and refuse to guess where a cell could mean two things.

A column starts with every text format as a candidate. Each batch removes those that some cell does
not fit. If one remains, it gives the column's type. If none remains, the column is categorical,
unless it looks like numbers or dates with a few faulty cells.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.files import parse
from fasttree.data.files.convert import record_units, stray_cell_error, unclear_mark_error
from fasttree.data.files.file_column import CATEGORIES_TYPE, FileColumn
from fasttree.data.files.file_formats import RawBatch, Source
from fasttree.data.files.options import Reading
from fasttree.data.files.parse import (
    BOOLEANS,
    DECIMAL_MARKS,
    DURATIONS,
    ISO_DATE,
    PARSED_TYPES,
    TIMES_OF_DAY,
    kind_of_format,
)
from fasttree.threads import run_jobs

_MIN_BATCH_ROWS = 1000
_MAX_BATCH_ROWS = 1 << 13
_BATCH_CELLS = 1 << 20
_CELLS_TRIED_FIRST = 20
_MAX_TEXTS_COUNTED = 1000
_MAX_LEVELS_WITH_UNITS = 20
# A number whose point cannot separate thousands, such as 1.5 or 0.250.
_CLEAR_DECIMAL_POINT = r"\.(\d{0,2}|\d{4,})($|[eE])|^[+-]?(0?|\d{4,})\."
_NOT_A_DAY = re.compile(r"-(00|3[2-9]|[4-9]\d)$")


class _DecimalHints(NamedTuple):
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


class ColumnInference:
    """What the batches so far have shown of one column of text.

    Attributes
    ----------
    required_kind : str or None
        The column's kind, if the user or a fitted model has fixed it.
    candidates : list of str
        The text formats that every cell so far fits, the preferred one first.
    failures : dict of str to str
        For each other format, a citation of the first cell that did not fit. In order of failure.
    disagreements : dict of (str, str) to str
        For two formats, a citation of the first cell that they parse to different values.
    frequent_texts : Counter
        The most frequent cells. They are counted as long as the column may be categorical.
    only_words : bool
        No cell so far looks like a number or a date. Such a column is taken for categories without
        reading on; see `Files.unchecked`.
    units : dict of str to str
        As in `FileColumn`.
    """

    def __init__(self, name: str, reading: Reading, required_kind: str | None = None) -> None:
        self.name = name
        self.required_kind = required_kind
        self._missing = ("", *parse.MISSING_TEXTS, *reading.missing)
        self._given_format = reading.date_format
        self._date_formats = _date_formats(reading.date_format)
        self._strict_patterns = {
            text_format: pattern
            for text_format, pattern in parse.STRICT_PATTERNS.items()
            if text_format not in (reading.date_format, required_kind)
        }
        self.candidates = [*DECIMAL_MARKS, BOOLEANS, *self._date_formats, TIMES_OF_DAY, DURATIONS]
        if required_kind:
            kinds = ("numbers", BOOLEANS) if required_kind == "numbers" else (required_kind,)
            self.candidates = [each for each in self.candidates if kind_of_format(each) in kinds]
        self.failures: dict[str, str] = {}
        self.disagreements: dict[tuple[str, str], str] = {}
        self.frequent_texts: Counter[str] = Counter()
        self.only_words = True
        self.units: dict[str, str] = {}
        self._has_values = False
        self._has_comma = False
        self._has_zone = False
        self._first_with_unit = ""  # A citation of a cell such as '39.1 mm'.

    @property
    def _is_tentative(self) -> bool:
        """Whether a cell that does not fit would make the column categorical, and be no error.

        That is so for booleans, which may be two levels of several, and for formats like codes.
        """
        return self.candidates[0] in (BOOLEANS, *self._strict_patterns)

    @property
    def _fits_both_marks(self) -> bool:
        return self.candidates == list(DECIMAL_MARKS)

    def needs_more_rows(self, hints: _DecimalHints) -> bool:
        """Whether later rows could change the result, other than by causing an error."""
        if not self._has_values:
            return True
        if not self.candidates:
            return not (self.required_kind or self.only_words)
        if len(self.candidates) == 1 and self._is_tentative:
            return not self.required_kind
        if self._fits_both_marks:
            return len(hints.marks) != 1 and (hints.expects_commas or self._has_comma)
        return len(self.candidates) > 1

    def add(self, batch: RawBatch) -> None:
        """Take the column's cells in one more batch into account."""
        cells = self._clean_cells(batch)
        if cells.null_count == len(cells):
            return
        if self.candidates:
            self._narrow_candidates(cells, batch)
        if not self._has_values and set(self.candidates) & set(DECIMAL_MARKS):
            # The parts of a table are read separately, so each must know the first unit in advance.
            record_units(_first_cells(cells), self.units, self._missing, batch)
        self._has_values = True
        if self._fits_both_marks:
            self._has_comma |= parse.any_contains(cells, ",")
        elif self.candidates and kind_of_format(self.candidates[0]) == "dates":
            self._has_zone |= parse.any_matches(cells, parse.TIME_WITH_ZONE)
        if len(self.candidates) != 1 or self._is_tentative:
            self._count_texts(cells, batch)

    def _clean_cells(self, batch: RawBatch) -> pa.Array:
        cells = parse.as_text(batch.column(self.name))
        if self.candidates:
            return parse.clean_text(cells, self._missing)
        encoded = cells.dictionary_encode()  # Categories repeat, so clean each text once.
        return parse.clean_text(encoded.dictionary, self._missing).take(encoded.indices)

    def _parse(self, cells: pa.Array, text_format: str) -> pa.Array:
        if pattern := self._strict_patterns.get(text_format):
            cells = pc.if_else(parse.matches(cells, pattern), cells, None)
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), PARSED_TYPES[kind_of_format(text_format)])
        return parse.parse_cells(cells, text_format)

    def _narrow_candidates(self, cells: pa.Array, batch: RawBatch) -> None:
        """Remove the candidates that some cell does not fit."""
        if "point" in self.candidates and parse.parse_plain(cells, "point") is not None:
            # The usual case: plain numbers. Only a cell such as 3.750 needs a closer look.
            has_point = parse.any_contains(cells, ".")
            is_clear = has_point and parse.any_matches(cells, _CLEAR_DECIMAL_POINT)
            marks = ("point",) if is_clear else DECIMAL_MARKS
            self.candidates = [each for each in self.candidates if each in marks]
            if is_clear or not has_point:
                return
        parsed = self._try_candidates(cells, batch)
        self.candidates = list(parsed)
        for first, second in itertools.combinations(self.candidates, 2):
            if kind_of_format(first) == kind_of_format(second):
                different = parse.true_positions(pc.not_equal(parsed[first], parsed[second]))
                if len(different):
                    self.disagreements.setdefault((first, second), batch.cite(cells, different[0]))

    def _try_candidates(self, cells: pa.Array, batch: RawBatch) -> dict[str, pa.Array]:
        """The values under each candidate that all cells fit. The others go into `failures`."""
        first_cells = _first_cells(cells)
        parsed = {}
        for text_format in self.candidates:
            for some_cells in (first_cells, cells):  # Most formats fail on the first cells.
                values = self._parse(some_cells, text_format)
                failed = parse.failed_positions(some_cells, values)
                if len(failed):
                    self.failures[text_format] = batch.cite(cells, failed[0])
                    break
            else:
                parsed[text_format] = values
                if text_format in (ISO_DATE, TIMES_OF_DAY):  # These win over all later formats.
                    break
        return parsed

    def _count_texts(self, cells: pa.Array, batch: RawBatch) -> None:
        """Gather what is needed to tell categories from faulty numbers or dates."""
        texts, counts = pc.value_counts(cells.drop_null()).flatten()
        if self.only_words:
            self.only_words = not parse.any_matches(texts, parse.MAYBE_NUMBER_OR_DATE)
        top = np.argsort(-counts.to_numpy(), kind="stable")[:_MAX_TEXTS_COUNTED]
        top_counts = zip(texts.take(top).to_pylist(), counts.take(top).to_pylist(), strict=True)
        self.frequent_texts.update(dict(top_counts))
        self.frequent_texts = Counter(dict(self.frequent_texts.most_common(_MAX_TEXTS_COUNTED)))
        if self.candidates or self._first_with_unit:
            return
        if parse.any_matches(texts, parse.NUMBER_WITH_UNIT):
            with_unit = parse.true_positions(parse.matches(cells, parse.NUMBER_WITH_UNIT))
            self._first_with_unit = batch.cite(cells, with_unit[0])

    def result(self, hints: _DecimalHints) -> FileColumn:
        """How to read the column. Raises if its cells leave that in doubt."""
        column = FileColumn(self.name, "empty", pa.null(), missing=self._missing, tidy=True)
        if not (self._has_values or self.required_kind):
            return column
        if not self.candidates:
            self._refuse_near_misses()
            return replace(column, kind="categories", type=CATEGORIES_TYPE)
        kind = kind_of_format(self.candidates[0])
        text_format = self._choose_format(hints)
        dtype = pa.timestamp("us", "UTC") if self._has_zone else PARSED_TYPES[kind]
        return replace(column, kind=kind, type=dtype, spelling=text_format, units=self.units)

    def _choose_format(self, hints: _DecimalHints) -> str | None:
        best, *alternatives = self.candidates
        if kind_of_format(best) == "numbers" and alternatives:
            return self._choose_decimal_mark(hints)
        if best == self._given_format:
            # ISO dates are accepted under any format, so the given one may not have been used.
            return ISO_DATE if ISO_DATE in alternatives and not self.disagreements else best
        self._refuse_unclear_dates()
        return best

    def _choose_decimal_mark(self, hints: _DecimalHints) -> str | None:
        """For numbers that fit both marks: the one that is known from elsewhere, or else None."""
        if len(hints.marks) == 1:
            (mark,) = hints.marks
            return mark
        commas_are_possible = hints.marks or self._has_comma or hints.expects_commas
        if DECIMAL_MARKS in self.disagreements and commas_are_possible:
            raise unclear_mark_error(self.name, self.disagreements[DECIMAL_MARKS])
        return None

    def _refuse_unclear_dates(self) -> None:
        best, *alternatives = self.candidates
        for other in alternatives:
            if citation := self.disagreements.get((best, other)):
                raise ValueError(
                    f"Column {self.name!r} holds {citation}, which may be either of two dates. "
                    f"Give --date-format {best} or --date-format {other}."
                )
        may_be_days = best == parse.SHORT_MONTH and not self.required_kind  # As in Mar-12.
        if may_be_days and not any(map(_NOT_A_DAY.search, self.frequent_texts)):
            raise ValueError(
                f"Column {self.name!r} holds {next(iter(self.frequent_texts))!r}, whose number may "
                f"be a year or a day. Give --date-format {best} or --date-format %b-%d, or name "
                "the column with --text."
            )

    def _refuse_near_misses(self) -> None:
        """Raise if a column that fits no format should not be read as categories either."""
        if self.only_words and not self.required_kind:
            return
        texts = pa.array(list(self.frequent_texts))
        fractions = self._fractions_that_fit(texts)
        best = max(fractions, key=fractions.__getitem__)
        # Numbers may be divided between the two decimal marks.
        mostly_fits = fractions[best] > 0.5 or fractions["point"] + fractions["comma"] >= 1
        if mostly_fits or self.required_kind:
            citation = self.failures.get(best) or next(reversed(self.failures.values()))
            kind = self.required_kind or kind_of_format(best)
            raise stray_cell_error(self.name, kind, citation, bool(self.required_kind))
        # Many values like '39.1 mm' are numbers. A few, like '1st' and '2nd', are categories.
        n_with_unit = parse.matches(texts, parse.NUMBER_WITH_UNIT).true_count
        if n_with_unit > max(_MAX_LEVELS_WITH_UNITS, len(texts) / 2):
            raise ValueError(
                f"Column {self.name!r} holds numbers with units, such as {self._first_with_unit}. "
                "Remove the units, or name the column with --text to read it as categories."
            )

    def _fractions_that_fit(self, texts: pa.Array) -> dict[str, float]:
        """For each format of numbers or dates, how much of `frequent_texts` fits it.

        That is the fraction of the distinct texts or of the cells, whichever is greater.
        """
        counts = np.array(list(self.frequent_texts.values()))
        fractions = {}
        for text_format in (*DECIMAL_MARKS, *self._date_formats):
            fits = parse.true_positions(self._parse(texts, text_format).is_valid())
            pattern = self._strict_patterns.get(text_format)
            if pattern and parse.matches(texts, pattern).true_count > len(fits):
                continue  # They only look like months, as the seasons 2011-12 and 2012-13 do.
            fractions[text_format] = max(len(fits) / len(texts), counts[fits].sum() / counts.sum())
        return fractions


def _date_formats(given: str | None) -> list[str]:
    """The date formats to try. A given one comes first, then those that cannot contradict it."""
    usual = [*parse.DATE_FORMATS, *parse.MONTH_FORMATS]
    if not given:
        return usual
    return [given, *(each for each in usual if each not in (given, *parse.AMBIGUOUS_DATES))]


def _first_cells(cells: pa.Array) -> pa.Array:
    """The cells up to a little past the first one that is not null."""
    first_valid = parse.true_positions(cells.is_valid())[0]
    return cells[: first_valid + _CELLS_TRIED_FIRST]


def _rows_with_target(batch: RawBatch, target: str, reading: Reading) -> RawBatch:
    is_literal = target in (*reading.text, *reading.ordered)  # Then "NA" is a value.
    missing = ("", *(() if is_literal else parse.MISSING_TEXTS), *reading.missing)
    cells = parse.clean_text(batch.column(target), missing)
    return batch.take(parse.true_positions(cells.is_valid())) if cells.null_count else batch


def infer_types(
    sources: Sequence[Source],
    columns: list[ColumnInference],
    reading: Reading,
    target: str | None,
    n_threads: int = 1,
) -> dict[str, FileColumn]:
    """Show each column as many rows as it needs. Rows that lack the `target` do not count."""
    if not columns:
        return {}
    separators = {source.dialect.separator for source in sources if source.dialect}
    hints = _DecimalHints(
        marks={str(reading.decimal)} if reading.decimal else set(),
        expects_commas=";" in separators,
    )
    n_rows = max(_MIN_BATCH_ROWS, min(_MAX_BATCH_ROWS, _BATCH_CELLS // len(columns)))
    undecided = columns

    def read_batches(start: int, stop: int | None, n_parsers: int) -> Iterator[RawBatch]:
        """A generator, so it reads the columns that are undecided when it is first advanced."""
        names = [column.name for column in undecided] + ([target] if target else [])
        batches = (
            batch for source in sources for batch in source.batches(names, n_rows, n_parsers)
        )
        yield from itertools.islice(batches, start, stop)

    # The first batch decides most columns, so the later ones are read without those.
    for batch in itertools.chain(read_batches(0, 1, 1), read_batches(1, None, n_threads)):
        if target:
            batch = _rows_with_target(batch, target, reading)
        n_workers = n_threads if len(batch.table) >= _MIN_BATCH_ROWS else 1
        run_jobs(partial(ColumnInference.add, batch=batch), undecided, n_workers)
        if not reading.decimal:
            formats = {column.candidates[0] for column in columns if len(column.candidates) == 1}
            hints = hints._replace(marks=formats & set(DECIMAL_MARKS))
        undecided = [column for column in undecided if column.needs_more_rows(hints)]
        if not undecided:
            break
    return {column.name: column.result(hints) for column in columns}


def check_categories(
    sources: Sequence[Source], names: Sequence[str], reading: Reading, target: str | None
) -> None:
    """Read all of some columns that began with words, and raise if they are mostly numbers."""
    columns = [ColumnInference(name, reading) for name in names]
    for column in columns:
        column.only_words = False
    infer_types(sources, columns, reading, target)
