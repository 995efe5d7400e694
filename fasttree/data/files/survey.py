"""Find what columns of text hold, and refuse to guess where one could mean two things."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.files import spellings
from fasttree.data.files.cells import as_text, clean, note_units, stray_cell, unclear_mark
from fasttree.data.files.reading import FileColumn, Reading
from fasttree.data.files.sources import Source, Stored
from fasttree.data.files.spellings import BOOLEANS, ISO_DATE, MARKS, TYPES, kind_of, parse
from fasttree.threads import run_jobs

CATEGORIES = pa.dictionary(pa.int32(), pa.string())
_ROWS_TRIED = 1 << 13
_CELLS_AT_ONCE = 1 << 20
_CELLS_TRIED = 1000
_FEW_LEVELS = 20
_NOT_THOUSANDS = r"\.(\d{0,2}|\d{4,})($|[eE])|^[+-]?(0?|\d{4,})\."
_NOT_A_DAY = re.compile(r"-(00|3[2-9]|[4-9]\d)$")


def _date_formats(given: str | None) -> list[str]:
    """One format serves all columns, so those that cannot contradict it are tried after it."""
    usual = [*spellings.DATE_FORMATS, *spellings.MONTH_FORMATS]
    if not given:
        return usual
    return [given, *(way for way in usual if way not in (given, *spellings.EITHER_ORDER))]


class Survey:
    """What has been seen of one column. `required` is its kind, if that is not in question.

    fitting   the spellings by which every cell so far has a value
    misfits   for each other spelling, in the order in which they failed, the first cell without one
    clashes   for a pair of spellings, the first cell that they read differently
    commonest the counts of the commonest cells, kept while the column may be categories
    is_words  every cell so far is plainly a word, which spares a pass; see `Files.unchecked`
    """

    def __init__(self, name: str, reading: Reading, required: str | None = None) -> None:
        self.name = name
        self.required = required
        self.is_words = True
        self.missing = ("", *spellings.MISSING, *reading.missing)
        self.given = reading.date_format
        self.dates = _date_formats(reading.date_format)
        self.shapes = {
            way: shape
            for way, shape in spellings.SHAPES.items()
            if way not in (self.given, required)
        }
        ways = [*MARKS, BOOLEANS, *self.dates, spellings.TIMES_OF_DAY, spellings.DURATIONS]
        allowed = (required, BOOLEANS) if required == "numbers" else (required,)
        self.fitting = [way for way in ways if not required or kind_of(way) in allowed]
        self.misfits: dict[str, str] = {}
        self.clashes: dict[tuple[str, str], str] = {}
        self.commonest: Counter[str] = Counter()
        self.units: dict[str, str] = {}
        self.is_filled = self.has_comma = self.has_zone = False
        self.with_unit = ""

    @property
    def _is_tentative(self) -> bool:
        """Whether a cell that does not fit would make categories, as a third word of booleans."""
        return self.fitting[0] in (BOOLEANS, *self.shapes)

    def _parse(self, cells: Any, way: str) -> Any:
        if way in self.shapes:
            cells = pc.if_else(spellings.has(cells, self.shapes[way]), cells, None)
        is_empty = cells.null_count == len(cells)
        return pa.nulls(len(cells), TYPES[kind_of(way)]) if is_empty else parse(cells, way)

    def is_open(self, marks: set[str], expects_commas: bool) -> bool:
        """Whether later rows could change the verdict, other than to an error."""
        if not self.is_filled:
            return True
        if not self.fitting:
            return not (self.required or self.is_words)
        if len(self.fitting) == 1 and self._is_tentative:
            return not self.required
        if self.fitting == list(MARKS):
            return len(marks) != 1 and (expects_commas or self.has_comma)
        return len(self.fitting) > 1

    def _narrow(self, cells: Any, stored: Stored) -> None:
        if "point" in self.fitting and spellings.parse_plain(cells, "point") is not None:
            has_point = spellings.any_holds(cells, ".")
            is_clear = has_point and spellings.any_has(cells, _NOT_THOUSANDS)
            self.fitting = [way for way in self.fitting if way in MARKS[: 1 if is_clear else 2]]
            if is_clear or not has_point:
                return
        n_first = spellings.where(cells.is_valid())[0] + _FEW_LEVELS
        readings = {}
        for way in self.fitting:
            for some in (cells[:n_first], cells):  # Most spellings fail at once.
                values = self._parse(some, way)
                if len(strays := spellings.misfits(some, values)):
                    self.misfits[way] = stored.cite(cells, strays[0])
                    break
            else:
                readings[way] = values
                if way in (ISO_DATE, spellings.TIMES_OF_DAY):  # They win over later ones.
                    break
        self.fitting = list(readings)
        for way, other in itertools.combinations(self.fitting, 2):
            if kind_of(way) == kind_of(other):
                for position in spellings.where(pc.not_equal(readings[way], readings[other]))[:1]:
                    self.clashes.setdefault((way, other), stored.cite(cells, position))

    def add(self, stored: Stored) -> None:
        cells = as_text(stored.column(self.name))
        if not self.fitting:
            coded = cells.dictionary_encode()
            cells = clean(coded.dictionary, self.missing).take(coded.indices)
        else:
            cells = clean(cells, self.missing)
        if cells.null_count == len(cells):
            return
        if self.fitting:
            self._narrow(cells, stored)
        if not self.is_filled and set(self.fitting) & set(MARKS):
            # The parts of a table are read apart, so each must know the unit that it began with.
            start = spellings.where(cells.is_valid())[0]
            note_units(cells[: start + _FEW_LEVELS], self.units, self.missing, stored)
        self.is_filled = True
        if self.fitting == list(MARKS):
            self.has_comma |= spellings.any_holds(cells, ",")
        elif self.fitting and kind_of(self.fitting[0]) == "dates":
            self.has_zone |= spellings.any_has(cells, spellings.WITH_ZONE)
        if len(self.fitting) != 1 or self._is_tentative:
            self._count(cells, stored)

    def _count(self, cells: Any, stored: Stored) -> None:
        distinct, counts = pc.value_counts(cells.drop_null()).flatten()
        self.is_words = self.is_words and not spellings.any_has(distinct, spellings.NOT_A_WORD)
        top = np.argsort(-counts.to_numpy(), kind="stable")[:_CELLS_TRIED]
        texts = distinct.take(top).to_pylist()
        sizes = counts.take(top).to_pylist()
        self.commonest.update(dict(zip(texts, sizes, strict=True)))
        self.commonest = Counter(dict(self.commonest.most_common(_CELLS_TRIED)))
        if not (self.fitting or self.with_unit) and spellings.any_has(
            distinct, spellings.WITH_UNIT
        ):
            first = spellings.where(spellings.has(cells, spellings.WITH_UNIT))[0]
            self.with_unit = stored.cite(cells, first)

    def _refuse_near_misses(self) -> None:
        """Raise if numbers or dates are most of the column's cells, or of its distinct values."""
        cells = pa.array(list(self.commonest))
        counts = np.array(list(self.commonest.values()))
        if self.is_words and not self.required:
            return
        shares = {}
        for way in (*MARKS, *self.dates):
            fits = spellings.where(self._parse(cells, way).is_valid())
            if way in self.shapes and spellings.has(cells, self.shapes[way]).true_count > len(fits):
                continue  # Such as the seasons 2011-12 and 2012-13.
            shares[way] = max(len(fits) / len(cells), counts[fits].sum() / counts.sum())
        best = max(shares, key=shares.__getitem__)
        # Numbers may be split between the two decimal marks.
        is_mostly = shares[best] > 0.5 or shares["point"] + shares["comma"] >= 1
        if is_mostly or self.required:
            cited = self.misfits.get(best) or next(reversed(self.misfits.values()))
            raise stray_cell(self.name, self.required or kind_of(best), cited, bool(self.required))
        # Many values like '39.1 mm' are numbers. A few, like '1st' and '2nd', are categories.
        if spellings.has(cells, spellings.WITH_UNIT).true_count > max(_FEW_LEVELS, len(cells) / 2):
            raise ValueError(
                f"Column {self.name!r} holds numbers with units, such as {self.with_unit}. Remove "
                "the units, or name the column with --text to read it as categories."
            )

    def _refuse_unclear_dates(self) -> None:
        best, *others = self.fitting
        for other in others:
            if cited := self.clashes.get((best, other)):
                raise ValueError(
                    f"Column {self.name!r} holds {cited}, which may be either of two dates. "
                    f"Give --date-format {best} or --date-format {other}."
                )
        is_short = best == spellings.SHORT_MONTH and not self.required
        if is_short and not any(map(_NOT_A_DAY.search, self.commonest)):
            raise ValueError(
                f"Column {self.name!r} holds {next(iter(self.commonest))!r}, whose number may be a "
                f"year or a day. Give --date-format {best} or --date-format %b-%d, or name the "
                "column with --text."
            )

    def verdict(self, marks: set[str], expects_commas: bool) -> FileColumn:
        """`marks` are the decimal marks that the user chose, or else that the files show."""
        column = FileColumn(self.name, "empty", pa.null(), missing=self.missing, tidy=True)
        if not (self.is_filled or self.required):
            return column
        if not self.fitting:
            self._refuse_near_misses()
            return replace(column, kind="categories", type=CATEGORIES)
        best, *others = self.fitting
        kind = kind_of(best)
        spelling = None
        if kind == "numbers" and others:
            if len(marks) == 1:
                (spelling,) = marks
            elif MARKS in self.clashes and (marks or self.has_comma or expects_commas):
                raise unclear_mark(self.name, self.clashes[MARKS])
        elif best == self.given:  # ISO dates fit any format, so it may have had no use.
            spelling = ISO_DATE if ISO_DATE in others and not self.clashes else best
        else:
            spelling = best
            self._refuse_unclear_dates()
        dtype = pa.timestamp("us", "UTC") if self.has_zone else TYPES[kind]
        return replace(column, kind=kind, type=dtype, spelling=spelling, units=self.units)


def _labelled(stored: Stored, target: str, missing: tuple[str, ...]) -> Stored:
    cells = clean(stored.column(target), missing)
    return stored.only(spellings.where(cells.is_valid())) if cells.null_count else stored


def settle(
    sources: Sequence[Source],
    surveys: list[Survey],
    reading: Reading,
    target: str | None,
    n_threads: int = 1,
) -> dict[str, FileColumn]:
    """Show the surveys as many rows as they need. Rows without a `target` do not count."""
    if not surveys:
        return {}
    # Semicolons suggest decimal commas, which may come late.
    is_suspect = any(source.layout and source.layout.separator == ";" for source in sources)
    is_literal = target in (*reading.text, *reading.ordered)
    missing = ("", *(() if is_literal else spellings.MISSING), *reading.missing)
    n_rows = max(_CELLS_TRIED, min(_ROWS_TRIED, _CELLS_AT_ONCE // len(surveys)))
    marks = {str(reading.decimal)} if reading.decimal else set()
    unsettled = surveys

    def batches(start: int, stop: int | None, n_parsing: int) -> Iterator[Stored]:
        names = [survey.name for survey in unsettled] + ([target] if target else [])
        every = (
            stored for source in sources for stored in source.batches(names, n_rows, n_parsing)
        )
        yield from itertools.islice(every, start, stop)

    # The first batch settles most columns, and later ones are read without them.
    for stored in itertools.chain(batches(0, 1, 1), batches(1, None, n_threads)):
        labelled = _labelled(stored, target, missing) if target else stored
        n_busy = n_threads if len(labelled.table) >= _CELLS_TRIED else 1
        run_jobs(partial(Survey.add, stored=labelled), unsettled, n_busy)
        if not reading.decimal:
            marks = {own.fitting[0] for own in surveys if len(own.fitting) == 1} & set(MARKS)
        if not (unsettled := [own for own in unsettled if own.is_open(marks, is_suspect)]):
            break
    return {survey.name: survey.verdict(marks, is_suspect) for survey in surveys}


def check_categories(
    sources: Sequence[Source], names: Sequence[str], reading: Reading, target: str | None
) -> None:
    """Read all of some columns that began with words, and raise if they are mostly numbers."""
    surveys = [Survey(name, reading) for name in names]
    for survey in surveys:
        survey.is_words = False
    settle(sources, surveys, reading, target)
