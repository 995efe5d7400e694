"""Turn a file's columns into numbers, and refuse to guess where a column could mean two things."""

import contextlib
import difflib
import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np

from fasttree.cli import spellings
from fasttree.cli.options import DecimalMark, Reading
from fasttree.cli.printing import some_of
from fasttree.cli.loaded import LoadedFile
from fasttree.data.values import EXACT_LIMIT

_TEXT_TYPES = {"varchar", "enum", "boolean", "uuid"}
_NUMBER_TYPES = ("int", "integer", "float", "double", "decimal")
_ROW_LABELS = ("", "__index_level_0__")  # What R and pandas call the row labels that they save.
_CELLS_TRIED = 1000
_FEW_LEVELS = 20


@dataclass(frozen=True)
class Column:
    """`values` is (n_rows,) float64, NaN where missing. For text they are positions in `levels`."""

    name: str
    values: np.ndarray
    kind: str = "numbers"
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target. `left_out` gives the reason for each unused column."""

    features: list[Column]
    target: Column
    n_dropped_rows: int
    left_out: list[tuple[str, str]]


def read_dataset(path: Path, target: str, reading: Reading) -> Dataset:
    file = LoadedFile(path, target, reading.encoding)
    _check_names([name for name, _, _ in file.columns], target, reading)
    if reading.date_format:
        _check_date_format(file.database, reading.date_format)
    plain = _plain_number_columns(file, reading)
    sources = [
        _Source(file, name, sql_name, sql_type, sql_name in plain, reading)
        for name, sql_name, sql_type in file.columns
        if name == target or name not in (*reading.drop, *_ROW_LABELS)
    ]
    target_source = next(source for source in sources if source.name == target)
    n_dropped_rows = target_source.drop_rows_where_missing()
    evident = filter(None, (source.evident_mark() for source in sources if source.n_filled))
    marks = {reading.decimal} if reading.decimal else set(evident)
    columns = {source.name: source.read(marks) for source in sources}

    # Which numbers --missing names is known only now, with the decimal mark.
    kept = ~np.isnan(columns[target].values)
    if not kept.any():
        raise ValueError(f"No row of {path} has a value for {target!r}.")
    if not kept.all():
        n_dropped_rows += int(np.count_nonzero(~kept))
        columns = {name: replace(own, values=own.values[kept]) for name, own in columns.items()}
    target_column = columns.pop(target)
    empty = [name for name, column in columns.items() if np.isnan(column.values).all()]
    features = [column for name, column in columns.items() if name not in empty]
    if not features:
        raise ValueError(f"{path} has no column to predict {target!r} from.")
    left_out = [(name, "row labels") for name, _, _ in file.columns if name in _ROW_LABELS]
    left_out += [(name, "empty") for name in empty]
    return Dataset(features, target_column, n_dropped_rows, left_out)


def _check_names(names: list[str], target: str, reading: Reading) -> None:
    for wanted in (target, *reading.drop, *reading.text):
        if wanted not in names:
            lowered = {name.lower(): name for name in names}
            hint = f"The header has {some_of(names, most=20)}."
            if alike := difflib.get_close_matches(wanted.lower(), lowered, 1):
                hint = f"Did you mean {lowered[alike[0]]!r}?"
            raise ValueError(f"There is no column {wanted!r}. {hint}")
    if target in reading.drop:
        raise ValueError(f"Column {target!r} is the target, so it cannot be dropped.")
    for name, count in Counter(names).items():
        if count > 1 and name not in (*reading.drop, *_ROW_LABELS):
            raise ValueError(f"{count} columns are called {name!r}. Rename or --drop them.")


def _check_date_format(database: duckdb.DuckDBPyConnection, date_format: str) -> None:
    try:
        database.execute(f"SELECT {spellings.date(date_format)} FROM (SELECT '' AS cell)")
    except duckdb.Error as error:
        raise ValueError(f"--date-format {date_format} is not a format like %d/%m/%Y.") from error


def _plain_number_columns(file: LoadedFile, reading: Reading) -> set[str]:
    """The SQL names of text columns that a cast can read, which is far quicker than patterns.

    There are none if a comma stands between digits anywhere, since 1.234 may then mean 1234.
    """
    names = [sql_name for _, sql_name, sql_type in file.columns if sql_type == "varchar"]

    def having(condition: str) -> set[str]:
        tests = ", ".join(f"bool_or({condition.format(name)})" for name in names)
        found = file.database.execute(f"SELECT {tests} FROM cells").fetchall()[0]
        return set(itertools.compress(names, found))

    if not names or reading.decimal is DecimalMark.COMMA:
        return set()
    if having(r"contains({0}, ',') AND regexp_matches({0}, ',\d')"):
        return set()
    return set(names) - having("{0} IS NOT NULL AND TRY_CAST({0} AS DOUBLE) IS NULL")


class _Source:
    """One column of a file. Its queries read `cell`, which is NULL where the value is missing.

    `is_plain` says that it is text which a cast reads as numbers.
    """

    def __init__(
        self,
        file: LoadedFile,
        name: str,
        sql_name: str,
        sql_type: str,
        is_plain: bool,
        reading: Reading,
    ) -> None:
        self.file, self.name, self.reading = file, name, reading
        self.sql_name, self.sql_type = sql_name, sql_type
        self.is_number = is_plain or sql_type.endswith(_NUMBER_TYPES)
        self.is_text = (sql_type in _TEXT_TYPES and not is_plain) or name in reading.text
        if self.is_text:
            usual = () if name in reading.text else spellings.MISSING
            missing = ", ".join(map(spellings.sql_text, ("", *usual, *reading.missing)))
            text = f"trim(replace(nfc_normalize({sql_name}::VARCHAR), chr(160), ' '))"
            self.cell = f"CASE WHEN {text} NOT IN ({missing}) THEN {text} END"
        else:
            self.cell = f"nullif({self._typed_value(sql_name)}, 'NaN'::DOUBLE)"

    def _typed_value(self, sql_name: str) -> str:
        if self.is_number:
            return f"{sql_name}::DOUBLE"
        if self.sql_type.startswith(("date", "timestamp")):
            return spellings.days(sql_name)
        if self.sql_type.startswith(("time", "interval")):
            return f"epoch({sql_name})"
        raise ValueError(
            f"Column {self.name!r} holds values of type {self.sql_type}, which a tree cannot "
            "split. Leave it out with --drop."
        )

    def _select(self, what: str, rest: str = "") -> duckdb.DuckDBPyConnection:
        cells = f"""SELECT rowid + {self.file.first_row} AS row, {self.cell} AS cell,
            {self.sql_name} AS stored FROM cells"""
        return self.file.database.execute(f"SELECT {what} FROM ({cells}) {rest}")

    def _values(self, expression: str) -> np.ndarray:
        selected = self._select(f"coalesce({expression}, 'NaN'::DOUBLE) AS value")
        return np.asarray(selected.fetchnumpy()["value"])

    def _first(self, where: str) -> str:
        row, cell = self._select("row, cell", f"WHERE {where} ORDER BY row LIMIT 1").fetchall()[0]
        return f"{cell[:40]!r} in data row {row}"

    def _covers_cells(self, values: np.ndarray) -> bool:
        """Whether every cell that is not missing has been given a value."""
        return np.count_nonzero(~np.isnan(values)) == self.n_filled

    def drop_rows_where_missing(self) -> int:
        deleted = self.file.database.execute(f"DELETE FROM cells WHERE ({self.cell}) IS NULL")
        return deleted.fetchall()[0][0]

    @cached_property
    def _typed_values(self) -> np.ndarray:
        return self._values("cell")

    @cached_property
    def n_filled(self) -> int:
        if not self.is_text:
            return int(np.count_nonzero(~np.isnan(self._typed_values)))
        return self._select("count(cell)").fetchall()[0][0]

    @cached_property
    def _numbers(self) -> dict[DecimalMark, np.ndarray]:
        """The values under each decimal mark by which every cell is a number."""
        if not self.is_text or self.name in self.reading.text:
            return {}
        ways = {mark: spellings.number(mark) for mark in DecimalMark}
        plain = self._values("TRY_CAST(cell AS DOUBLE)")
        if self._covers_cells(plain):
            readings = {DecimalMark.POINT: plain}
            if not (plain[np.isfinite(plain)] % 1).any() and not self._holds("."):
                readings[DecimalMark.COMMA] = plain
            elif self._fits_sample(ways[DecimalMark.COMMA]):
                readings[DecimalMark.COMMA] = self._values(ways[DecimalMark.COMMA])
        else:
            readings = {mark: self._values(w) for mark, w in ways.items() if self._fits_sample(w)}
        return {mark: read for mark, read in readings.items() if self._covers_cells(read)}

    def _holds(self, sign: str) -> bool:
        return self._select(f"bool_or(contains(cell, '{sign}'))").fetchall()[0][0]

    @cached_property
    def _sample(self) -> list[str]:
        first = self._select("cell", f"WHERE cell IS NOT NULL LIMIT {_CELLS_TRIED}")
        return [cell for (cell,) in first.fetchall()]

    def _fits_sample(self, expression: str) -> bool:
        query = f"SELECT bool_and(({expression}) IS NOT NULL) FROM unnest(?) AS sample(cell)"
        return self.file.database.execute(query, [self._sample]).fetchall()[0][0]

    def evident_mark(self) -> DecimalMark | None:
        """The decimal mark, if this column's numbers allow only one."""
        return next(iter(self._numbers)) if len(self._numbers) == 1 else None

    def read(self, file_marks: set[DecimalMark]) -> Column:
        """`file_marks` are the decimal marks that the user chose, or else that the file shows."""
        if not self.n_filled:
            return Column(self.name, self._values("NULL"))
        if not self.is_text:
            if self.is_number:
                return self._number_column(self._typed_values, DecimalMark.POINT)
            is_date = self.sql_type.startswith(("date", "timestamp"))
            return Column(self.name, self._typed_values, "dates" if is_date else "times")
        if self.name in self.reading.text:
            return self._read_text()
        return self._read_numbers(file_marks) or self._read_moments() or self._read_text()

    def _read_numbers(self, file_marks: set[DecimalMark]) -> Column | None:
        readings = self._numbers
        if not readings:
            return None
        point, comma = readings.get(DecimalMark.POINT), readings.get(DecimalMark.COMMA)
        if point is not None and comma is not None:
            if np.array_equal(point, comma, equal_nan=True):
                return self._column_with(DecimalMark.POINT)
            if len(file_marks) == 1:
                return self._column_with(*file_marks)
            if not file_marks and not self._holds(","):
                return self._column_with(DecimalMark.POINT)
            differ = " <> ".join(spellings.number(mark) for mark in DecimalMark)
            raise ValueError(
                f"Column {self.name!r} holds {self._first(differ)}, which may have decimals or "
                "thousands. Give --decimal point or --decimal comma."
            )
        return self._column_with(next(iter(readings)))

    def _column_with(self, mark: DecimalMark) -> Column:
        return self._number_column(self._numbers[mark], mark)

    def _number_column(self, values: np.ndarray, mark: DecimalMark) -> Column:
        point = "." if mark is DecimalMark.POINT else ","
        stored_type = np.float32 if self.sql_type == "float" else np.float64
        for text in self.reading.missing:
            with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                values = np.where(values == stored_type(text.replace(point, ".")), np.nan, values)
        self._refuse_rounding(values, point)
        kind = "numbers" if mark is DecimalMark.POINT else "numbers with decimal commas"
        return Column(self.name, values, kind)

    def _refuse_rounding(self, values: np.ndarray, point: str) -> None:
        """Raise for an integer or decimal beyond 2**53 that float64 rounds, as the library does."""
        huge = np.isfinite(values) & (np.abs(values) >= EXACT_LIMIT)
        if self.sql_type in ("float", "double") or not huge.any():
            return
        found = self._select("row, stored::VARCHAR AS text", "ORDER BY row").fetchnumpy()
        for row, text in zip(found["row"][huge], found["text"][huge], strict=True):
            if self.sql_type == "decimal":
                exact = Decimal(text)
            elif re.search(f"[eE%{point}]", text):  # It is written as a float.
                continue
            else:
                exact = Decimal(re.sub(r"\D", "", text))
            if exact != float(exact):
                raise ValueError(
                    f"Column {self.name!r} holds {text[:40]!r} in data row {row}, which float64 "
                    "cannot hold exactly, so different values could be taken for one. Subtract an "
                    "offset from the column, or name it with --text or --drop."
                )

    def _date_formats(self) -> tuple[str, ...]:
        chosen = self.reading.date_format
        return (chosen, spellings.ISO_DATE) if chosen else spellings.DATE_FORMATS

    def _read_moments(self) -> Column | None:
        if not any(map(str.isdigit, self._sample[0])):
            return None
        ways = {date_format: spellings.date(date_format) for date_format in self._date_formats()}
        ways["time"] = spellings.TIME_OF_DAY
        tried = {name: self._values(way) for name, way in ways.items() if self._fits_sample(way)}
        fitting = [name for name, values in tried.items() if self._covers_cells(values)]
        if not fitting:
            return None
        best, *others = fitting
        for other in () if self.reading.date_format else others:
            if not np.array_equal(tried[best], tried[other], equal_nan=True):
                raise ValueError(
                    f"Column {self.name!r} holds {self._first(f'{ways[best]} <> {ways[other]}')}, "
                    f"which may be either of two dates. Give --date-format {best} or "
                    f"--date-format {other}."
                )
        return Column(self.name, tried[best], "times" if best == "time" else "dates")

    def _read_text(self) -> Column:
        database = self.file.database
        database.execute(
            f"""CREATE OR REPLACE TABLE levels AS
            SELECT cell, count(*) AS n_rows, row_number() OVER (ORDER BY cell) - 1 AS code
            FROM (SELECT {self.cell} AS cell FROM cells) WHERE cell IS NOT NULL GROUP BY cell"""
        )
        if self.name not in self.reading.text:
            self._refuse_stray_cells()
            self._refuse_units()
        levels = database.execute("SELECT cell FROM levels ORDER BY code").fetchall()
        codes = self._select(
            "coalesce(code, 'NaN'::DOUBLE) AS value", "LEFT JOIN levels USING (cell) ORDER BY row"
        ).fetchnumpy()["value"]
        return Column(self.name, np.asarray(codes), "text", tuple(level for (level,) in levels))

    def _refuse_stray_cells(self) -> None:
        """Raise if numbers or dates are most of the column's cells, or of its distinct values."""
        ways = [(spellings.number(mark), "numbers") for mark in DecimalMark]
        ways += [(spellings.date(date_format), "dates") for date_format in self._date_formats()]
        # Most text has no digits, and then there is no need to try each spelling.
        if not self.file.database.execute(r"FROM levels WHERE cell ~ '.*\d.*' LIMIT 1").fetchone():
            return
        fits = [f"(({way}) IS NOT NULL)::INT" for way, _ in ways]
        shares = ", ".join(
            f"greatest(avg({fit}), sum({fit} * n_rows) / sum(n_rows))" for fit in fits
        )
        commonest = f"FROM levels ORDER BY n_rows DESC, hash(cell) LIMIT {_CELLS_TRIED}"
        found = self.file.database.execute(f"SELECT {shares} FROM ({commonest})").fetchall()[0]
        way, kind = ways[int(np.argmax(found))]
        # Numbers may be split between the two decimal marks.
        if max(found) > 0.5 or found[0] + found[1] >= 1:
            raise ValueError(
                f"Column {self.name!r} holds {kind}, but also "
                f"{self._first(f'cell IS NOT NULL AND ({way}) IS NULL')}. Correct that cell, name "
                "its text with --missing, or name the column with --text to read it as categories."
            )

    def _refuse_units(self) -> None:
        """Raise for many values like '39.1 mm'. A few, like '1st' and '2nd', are categories."""
        query = f"SELECT count(*), count(*) FILTER ({spellings.WITH_UNIT}) FROM levels"
        n_levels, n_with_unit = self.file.database.execute(query).fetchall()[0]
        if n_with_unit > max(_FEW_LEVELS, n_levels / 2):
            raise ValueError(
                f"Column {self.name!r} holds numbers with units, such as "
                f"{self._first(spellings.WITH_UNIT)}. Remove the units, or name the column with "
                "--text to read it as categories."
            )
