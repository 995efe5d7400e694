"""How each database writes values, and the operations on cells in which they differ."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

_MANTISSA_BITS = 53
_MAX_SHIFT = 62  # 2**62 is the largest power of two in a signed 64-bit integer.
# These are written by number, since terminals obey them, and shells and editors change line ends.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WHITE_SPACE = [code for code in range(0x3001) if chr(code).isspace()]


def quote_name(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL cannot name a column or table {name!r}.")
    return '"' + name.replace('"', '""') + '"'


class Dialect(ABC):
    """What differs between databases.

    Methods take and return SQL expressions.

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
    def chain(self, *steps: str) -> str:
        """The value of the last step. In each step but the first, `v` is that of the one before."""

    @abstractmethod
    def fail(self, message: str) -> str:
        """Stops the query with a message, if it is evaluated."""

    @abstractmethod
    def is_text(self, column: str) -> str:
        """Whether a cell is stored as text."""

    @abstractmethod
    def is_number(self, column: str) -> str:
        """Whether a cell is stored as a number or a boolean."""

    @abstractmethod
    def as_text(self, column: str) -> str:
        """The column as text that is compared byte for byte."""

    @abstractmethod
    def as_float(self, column: str) -> str:
        """A stored number as float64. NaN becomes NULL."""

    @abstractmethod
    def parse_float(self, text: str) -> str:
        """The float64 that a plain numeral spells, and NULL for any other text."""

    @abstractmethod
    def trim(self, text: str) -> str:
        """Text without its outer white space, and with spaces for no-break spaces."""

    @abstractmethod
    def compose(self, text: str, levels: Iterable[str]) -> str:
        """Text in Unicode's form NFC, at least if it then is one of `levels`."""

    def glob(self, text: str, pattern: str) -> str:
        """Whether text matches a pattern of ASCII characters, in which `[^` negates a set."""
        return f"{text} GLOB '{pattern}'"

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
            f"SQL has no portable literal for the category or class {value!r:.40}. Convert the "
            "column to text or numbers, and fit again."
        )

    def literals(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.literal, values))

    def translate(self, text: str, new_texts: Mapping[str, str]) -> str:
        """Text that is replaced as a whole if it is among the keys."""
        cases = (
            f"WHEN {self.literal(old)} THEN {self.literal(new_texts[old])}" for old in new_texts
        )
        return f"CASE {text} {' '.join(cases)} ELSE {text} END" if new_texts else text


class DuckDB(Dialect):
    greatest = "greatest"
    integer_division = "//"
    character = "chr"
    blob = "from_hex('{}')"

    def finite_literal(self, value: float) -> str:
        text = repr(value)
        return text if "e" in text else f"{text}e0"  # Without an exponent it is a DECIMAL.

    def chain(self, *steps: str) -> str:
        value = f"[{steps[0]}]"
        for step in steps[1:]:
            value += f".list_transform(lambda v: {step})"
        return f"({value})[1]"

    def fail(self, message: str) -> str:
        return f"error({message})"

    def is_text(self, column: str) -> str:
        return f"regexp_matches(typeof({column}), '^(VARCHAR|ENUM)')"

    def is_number(self, column: str) -> str:
        return f"regexp_matches(typeof({column}), '^(BOOL|FLOAT|DOUBLE|DECIMAL|\\w*INT(EGER)?$)')"

    def as_text(self, column: str) -> str:
        return f'({column}::VARCHAR COLLATE "binary")'

    def as_float(self, column: str) -> str:
        # A DECIMAL is cast through text, the only way that gives its nearest float.
        # NaN would compare as the largest number.
        return (
            f"CASE WHEN typeof({column}) LIKE 'DECIMAL%' THEN {column}::VARCHAR::DOUBLE "
            f"ELSE nullif({column}::DOUBLE, 'NaN'::DOUBLE) END"
        )

    def parse_float(self, text: str) -> str:
        is_numeral = self.glob(text, "*[0-9]*") + f" AND NOT contains({text}, '_')"
        return f"CASE WHEN {is_numeral} THEN TRY_CAST({text} AS DOUBLE) END"

    def trim(self, text: str) -> str:
        spaces = r"[\t-\r\x1c-\x1f\x85\pZ]+"
        return f"regexp_replace(replace({text}, chr(160), ' '), '^{spaces}|{spaces}$', '', 'g')"

    def compose(self, text: str, levels: Iterable[str]) -> str:
        return f"nfc_normalize({text})"

    def glob(self, text: str, pattern: str) -> str:
        return super().glob(text, pattern.replace("[^", "[!"))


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

    def chain(self, *steps: str) -> str:
        return self.chain_rows(*(f"{step} AS v" for step in steps))

    def chain_rows(self, *steps: str) -> str:
        """As `chain`, but each step is a list of named values, which the next one can use."""
        selects = [f"SELECT {steps[0]}"]
        selects += [f"SELECT {step} FROM s{number}" for number, step in enumerate(steps[1:])]
        tables = (f"s{n} AS ({select}{self.barrier})" for n, select in enumerate(selects[:-1]))
        return f"(WITH {', '.join(tables)} {selects[-1]})"

    def fail(self, message: str) -> str:
        # SQLite's RAISE works only in triggers. The error of a bad JSON path quotes that path.
        return f"json_extract('0', {message})"

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def is_number(self, column: str) -> str:
        return f"typeof({column}) IN ('integer', 'real')"

    def as_text(self, column: str) -> str:
        return f"(CAST({column} AS TEXT) COLLATE BINARY)"

    def as_float(self, column: str) -> str:
        return f"CAST({column} AS REAL)"

    def parse_float(self, text: str) -> str:
        # A cast takes any text for 0, but a comparison converts only a numeral.
        return f"CASE WHEN {text} = CAST({text} AS NUMERIC) THEN CAST({text} AS REAL) END"

    def trim(self, text: str) -> str:
        spaces = ",".join(map(str, _WHITE_SPACE))
        return f"trim(replace({text}, char(160), ' '), char({spaces}))"

    def compose(self, text: str, levels: Iterable[str]) -> str:
        pairs = ((unicodedata.normalize("NFD", level), level) for level in levels)
        return self.translate(text, {apart: level for apart, level in pairs if apart != level})


DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite()}
