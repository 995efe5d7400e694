"""How each database writes values, and reads a column as the model would."""

import math
import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import Any

from fasttree.data.levels import Levels
from fasttree.data.times import NANOSECONDS, Times

_BILLION = 10**9
_SECONDS_PER_DAY = 86_400
_MANTISSA_BITS = 53
_MAX_SHIFT = 62  # 2**62 is the largest power of two in a signed 64-bit integer.
# These are written by number, since terminals obey them, and shells and editors change line ends.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def quote_name(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL cannot name a column or table {name!r}.")
    return '"' + name.replace('"', '""') + '"'


def _modulo(value: str, divisor: int) -> str:
    """A remainder that is never negative, unlike that of SQL's `%`."""
    return f"(({value} % {divisor} + {divisor}) % {divisor})"


class Dialect(ABC):
    """What differs between databases.

    Each `read_` method returns an expression for a column, which is NULL where a value is missing.

    Attributes
    ----------
    greatest : str
        The function that returns its largest argument.
    integer_division : str
        The operator that divides integers and drops the remainder.
    character : str
        The function that returns the character with a given number.
    blob : str
        A template that makes a literal from bytes in hexadecimal.
    barrier : str
        Ends a step, so that the planner does not copy it into each use of its columns.
    max_columns : float
        How many columns one SELECT may have.
    """

    greatest: str
    integer_division: str
    character: str
    blob: str
    barrier = ""
    max_columns = math.inf

    def for_many_constants(self, null_column: str) -> "Dialect":
        """The dialect for a large query, in which `null_column` names a column of NULLs."""
        return self

    @abstractmethod
    def finite_literal(self, value: float) -> str:
        """An expression for exactly this finite float64."""

    @abstractmethod
    def read_numbers(self, column: str) -> str:
        """The column as float64."""

    @abstractmethod
    def read_text(self, column: str) -> str:
        """The column as text that is compared byte for byte."""

    @abstractmethod
    def read_seconds(self, column: str, times: Times) -> tuple[str, str]:
        """The column's seconds, rounded down, and the nanoseconds beyond them."""

    def float_literal(self, value: float) -> str:
        """An expression for exactly this float64."""
        if math.isfinite(value):
            return self.finite_literal(value)
        return "1e999" if value > 0 else "-1e999"

    def literal(self, value: Any) -> str:
        """An expression for a level or a class."""
        if isinstance(value, str):
            quoted = "'" + value.replace("'", "''") + "'"
            return _CONTROL_CHARACTERS.sub(
                lambda match: f"' || {self.character}({ord(match[0])}) || '", quoted
            )
        if isinstance(value, bytes):
            return self.blob.format(value.hex())
        if isinstance(value, float):
            return self.float_literal(value)
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return str(value).upper()  # A bool becomes TRUE or FALSE.
        raise ValueError(
            f"SQL has no portable literal for the level or class {value!r:.40}. Convert the column "
            "to text or numbers, and fit again."
        )

    def level_literals(self, levels: Levels) -> list[str]:
        """What `read_levels` gives for each level of an unordered column."""
        values = range(levels.n_numbers) if levels.pooled else levels.names
        return [self.literal(value) for value in values]

    def read_levels(self, column: str, levels: Levels, unseen_as_null: bool) -> str:
        """The levels' numbers if they are ordered or pooled, and otherwise the column's values.

        With `unseen_as_null`, such a value is NULL unless it is a level.
        """
        if len(levels.value_kinds) > 1:
            kinds = " and ".join(sorted(levels.value_kinds))
            raise ValueError(f"Column {column} mixes {kinds}, which an SQL column cannot.")
        null_if_missing = self.read_numbers(column) if "numbers" in levels.value_kinds else column
        if "text" in levels.value_kinds:
            column = self.read_text(column)
        elif any(isinstance(name, float) for name in levels.names):
            column = self.read_numbers(column)
        if not (levels.ordered or levels.pooled):
            if not unseen_as_null:
                return column
            names = ", ".join(self.level_literals(levels))
            return f"CASE WHEN {column} IN ({names}) THEN {column} END"
        pool = f"CASE WHEN {null_if_missing} IS NOT NULL THEN {levels.unnamed} END"
        if levels.pooled and not levels.names:
            return pool
        cases = [f"WHEN {self.literal(name)} THEN {i}" for i, name in enumerate(levels.names)]
        if levels.pooled:
            cases.append(f"ELSE {pool}")
        return f"CASE {column} {' '.join(cases)} END"

    def read_times(self, column: str, times: Times) -> str:
        """The column's times as numbers. This follows `Times.read`, so that both round alike."""
        seconds, nanoseconds = self.read_seconds(column, times)
        divide = self.integer_division
        if times.unit == "D":
            ns_per_unit = _SECONDS_PER_DAY * _BILLION
            second_of_day = _modulo(seconds, _SECONDS_PER_DAY)
            units = f"({seconds} - {second_of_day}) {divide} {_SECONDS_PER_DAY}"
            remainder = f"{second_of_day} * {_BILLION} + {nanoseconds}"
        else:
            ns_per_unit = NANOSECONDS[times.unit]
            units = f"{seconds} * {_BILLION // ns_per_unit} + {nanoseconds} {divide} {ns_per_unit}"
            remainder = f"{nanoseconds} % {ns_per_unit}"
        fraction = f"CAST({remainder} AS DOUBLE) / {ns_per_unit}"
        return f"CAST({units} - ({times.origin}) AS DOUBLE) + {fraction}"


class DuckDB(Dialect):
    greatest = "greatest"
    integer_division = "//"
    character = "chr"
    blob = "from_hex('{}')"

    def finite_literal(self, value: float) -> str:
        text = repr(value)
        return text if "e" in text else f"{text}e0"  # Without an exponent it is a DECIMAL.

    def read_numbers(self, column: str) -> str:
        # A DECIMAL is cast through text, the only way that gives its nearest float.
        # NaN becomes NULL, since it would compare as the largest number.
        return (
            f"CASE WHEN typeof({column}) LIKE 'DECIMAL%' THEN {column}::VARCHAR::DOUBLE "
            f"ELSE nullif({column}::DOUBLE, 'NaN'::DOUBLE) END"
        )

    def read_text(self, column: str) -> str:
        return f'({column}::VARCHAR COLLATE "binary")'

    def read_seconds(self, column: str, times: Times) -> tuple[str, str]:
        microseconds = f"epoch_us({column})::HUGEINT"
        remainder = _modulo(microseconds, 10**6)
        return (
            f"(({microseconds} - {remainder}) // 1000000)",
            f"({remainder} * 1000 + nanosecond({column}) % 1000)",
        )


class SQLite(Dialect):
    greatest = "max"
    integer_division = "/"
    character = "char"
    blob = "X'{}'"
    barrier = " LIMIT -1 OFFSET 0"
    max_columns = 2000

    def __init__(self, constant_template: str = "{}") -> None:
        self._wrap_constant = constant_template.format

    def for_many_constants(self, null_column: str) -> Dialect:
        # SQLite compares each constant operand with all earlier ones, in quadratic time.
        # `ifnull(column, x)` still gives x, but is not a constant.
        return SQLite(f"ifnull({null_column},{{}})")

    def finite_literal(self, value: float) -> str:
        """A short decimal if that is exact, and otherwise an integer scaled by powers of two.

        SQLite may read a decimal fraction as a neighbouring float, but it reads integers exactly.
        """
        text = repr(value)
        if len(text) < 16 and "e" not in text and Decimal(text) == Decimal(value):
            return self._wrap_constant(text)
        fraction, exponent = math.frexp(value)
        mantissa = int(fraction * 2**_MANTISSA_BITS)
        shift = exponent - _MANTISSA_BITS
        operator = "*" if shift > 0 else "/"
        n_full_shifts, last_shift = divmod(abs(shift), _MAX_SHIFT)
        scaling = f"{operator}{1 << _MAX_SHIFT}" * n_full_shifts + f"{operator}{1 << last_shift}"
        return self._wrap_constant(f"{mantissa}.0") + scaling

    def read_numbers(self, column: str) -> str:
        # Text that is not a number, such as the '' of an imported CSV file, would be cast to 0.
        return f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN CAST({column} AS REAL) END"

    def read_text(self, column: str) -> str:
        return f"(CAST({column} AS TEXT) COLLATE BINARY)"

    def read_seconds(self, column: str, times: Times) -> tuple[str, str]:
        if times.kind == "durations":
            raise ValueError(
                f"Column {column} holds durations, for which SQLite has no type. Convert them to "
                "numbers and fit again, or use dialect='duckdb'."
            )
        text = column if times.kind == "dates" else f"'1970-01-01 ' || {column}"
        # strftime would round to milliseconds, so the fraction of a second is read separately.
        without_fraction = f"substr({text}, 1, 19) || ltrim(substr({text}, 20), '.0123456789')"
        fraction = f"CAST('0' || substr({text}, 20) AS REAL)"
        return (
            f"CAST(strftime('%s', {without_fraction}) AS INTEGER)",
            f"CAST(round({fraction} * {_BILLION}) AS INTEGER)",
        )


DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite()}
