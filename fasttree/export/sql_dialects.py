"""How each database spells values, and reads a column as the model would."""

import math
import re
from decimal import Decimal
from typing import Any

from fasttree.data.levels import Levels
from fasttree.data.times import NANOSECONDS, Times

_BILLION = 10**9
_DAY = 86_400
_LONGEST_SHIFT = 62
# A terminal would obey these, and shells and editors change line ends.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def quote_name(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL cannot name a column or table {name!r}.")
    return '"' + name.replace('"', '""') + '"'


def _modulo(value: str, size: int) -> str:
    """Never negative, which SQL's own may be."""
    return f"(({value} % {size} + {size}) % {size})"


class Dialect:
    """Each `read_` method gives an expression of a column that is NULL where a value is missing."""

    greatest: str
    divide_wholes: str
    character: str
    blob: str
    barrier = ""  # Ends a step that the planner must not copy into each use of its columns.
    most_columns = math.inf

    def for_many_constants(self, null: str) -> "Dialect":
        """The dialect for a large query, in which `null` names a column of NULLs."""
        return self

    def finite(self, value: float) -> str:
        raise NotImplementedError

    def read_numbers(self, column: str) -> str:
        raise NotImplementedError

    def read_text(self, column: str) -> str:
        raise NotImplementedError

    def read_clock(self, column: str, times: Times) -> tuple[str, str]:
        """Whole seconds, rounded down, and the nanoseconds beyond them."""
        raise NotImplementedError

    def real(self, value: float) -> str:
        """An expression for exactly this float64."""
        return self.finite(value) if math.isfinite(value) else "1e999" if value > 0 else "-1e999"

    def literal(self, value: Any) -> str:
        """A level or a class."""
        if isinstance(value, str):
            quoted = "'" + value.replace("'", "''") + "'"
            return _CONTROLS.sub(lambda own: f"' || {self.character}({ord(own[0])}) || '", quoted)
        if isinstance(value, bytes):
            return self.blob.format(value.hex())
        if isinstance(value, float):
            return self.real(value)
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return str(value).upper()
        raise ValueError(
            f"SQL has no portable literal for the level or class {value!r:.40}. Convert the column "
            "to text or numbers, and fit again."
        )

    def read_levels(self, column: str, levels: Levels) -> str:
        """Ordered and pooled levels become their numbers. Others stay values."""
        if len(levels.value_kinds) > 1:
            kinds = " and ".join(sorted(levels.value_kinds))
            raise ValueError(f"Column {column} mixes {kinds}, which an SQL column cannot.")
        present = self.read_numbers(column) if "numbers" in levels.value_kinds else column
        if "text" in levels.value_kinds:
            column = self.read_text(column)
        elif any(isinstance(name, float) for name in levels.names):
            column = self.read_numbers(column)
        if not (levels.ordered or levels.pooled):
            return column
        cases = [f"WHEN {self.literal(name)} THEN {i}" for i, name in enumerate(levels.names)]
        if levels.pooled:
            cases.append(f"ELSE CASE WHEN {present} IS NOT NULL THEN {levels.unnamed} END")
        return f"CASE {column} {' '.join(cases)} END"

    def read_times(self, column: str, times: Times) -> str:
        """The arithmetic of `Times.read`, so that it rounds alike."""
        seconds, nanoseconds = self.read_clock(column, times)
        divide = self.divide_wholes
        if times.unit == "D":
            size = _DAY * _BILLION
            beyond = _modulo(seconds, _DAY)
            wholes = f"({seconds} - {beyond}) {divide} {_DAY}"
            rest = f"{beyond} * {_BILLION} + {nanoseconds}"
        else:
            size = NANOSECONDS[times.unit]
            wholes = f"{seconds} * {_BILLION // size} + {nanoseconds} {divide} {size}"
            rest = f"{nanoseconds} % {size}"
        return f"CAST({wholes} - ({times.origin}) AS DOUBLE) + CAST({rest} AS DOUBLE) / {size}"


class DuckDB(Dialect):
    greatest = "greatest"
    divide_wholes = "//"
    character = "chr"
    blob = "from_hex('{}')"

    def finite(self, value: float) -> str:
        text = repr(value)
        return text if "e" in text else f"{text}e0"  # Without an exponent it is a DECIMAL.

    def read_numbers(self, column: str) -> str:
        # NaN would compare as the largest number, and only text gives a decimal's nearest float.
        return (
            f"CASE WHEN typeof({column}) LIKE 'DECIMAL%' THEN {column}::VARCHAR::DOUBLE "
            f"ELSE nullif({column}::DOUBLE, 'NaN'::DOUBLE) END"
        )

    def read_text(self, column: str) -> str:
        return f'({column}::VARCHAR COLLATE "binary")'

    def read_clock(self, column: str, times: Times) -> tuple[str, str]:
        microseconds = f"epoch_us({column})::HUGEINT"
        beyond = _modulo(microseconds, 10**6)
        return (
            f"(({microseconds} - {beyond}) // 1000000)",
            f"({beyond} * 1000 + nanosecond({column}) % 1000)",
        )


class SQLite(Dialect):
    greatest = "max"
    divide_wholes = "/"
    character = "char"
    blob = "X'{}'"
    barrier = " LIMIT -1 OFFSET 0"
    most_columns = 2000

    def __init__(self, disguise: str = "{}") -> None:
        self._disguise = disguise.format

    def for_many_constants(self, null: str) -> Dialect:
        # SQLite compares each constant operand with all earlier ones, in quadratic time.
        return SQLite(f"ifnull({null},{{}})")

    def finite(self, value: float) -> str:
        """SQLite may read a decimal fraction as a neighbouring float, but never a whole number."""
        text = repr(value)
        if len(text) < 16 and "e" not in text and Decimal(text) == Decimal(value):
            return self._disguise(text)
        fraction, exponent = math.frexp(value)
        sign = "/*"[exponent > 53]
        n_long, rest = divmod(abs(exponent - 53), _LONGEST_SHIFT)
        shifts = f"{sign}{1 << _LONGEST_SHIFT}" * n_long + f"{sign}{1 << rest}"
        return self._disguise(f"{int(fraction * 2**53)}.0") + shifts

    def read_numbers(self, column: str) -> str:
        # Text that spells no number, such as the '' of an imported CSV file, would be cast to 0.
        return f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN CAST({column} AS REAL) END"

    def read_text(self, column: str) -> str:
        return f"(CAST({column} AS TEXT) COLLATE BINARY)"

    def read_clock(self, column: str, times: Times) -> tuple[str, str]:
        if times.kind == "durations":
            raise ValueError(
                f"Column {column} holds durations, for which SQLite has no type. Convert them to "
                "numbers and fit again, or use dialect='duckdb'."
            )
        text = column if times.kind == "dates" else f"'1970-01-01 ' || {column}"
        # strftime would round to milliseconds, so the fraction of a second is read apart.
        whole = f"substr({text}, 1, 19) || ltrim(substr({text}, 20), '.0123456789')"
        fraction = f"CAST('0' || substr({text}, 20) AS REAL)"
        return (
            f"CAST(strftime('%s', {whole}) AS INTEGER)",
            f"CAST(round({fraction} * {_BILLION}) AS INTEGER)",
        )


DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite()}
