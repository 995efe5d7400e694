"""Parse numbers, booleans and times, in the many ways that people write them.

Each way is a *text format*, given as a string: one of DECIMAL_MARKS, a date format such as
"%d/%m/%Y", or BOOLEANS, TIMES_OF_DAY or DURATIONS. `parse_cells` turns an Arrow array of text into
values, which are null where a cell is not written in that format.

Arrow does what it can. DuckDB, which is imported on first use, parses the other dates and times and
normalises Unicode.
"""

import functools
import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_TEXTS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan", "NaT"),
    *("NULL", "null", "\\N", "?"),
)

# The text formats.
DECIMAL_MARKS = ("point", "comma")
BOOLEANS = "booleans"
TIMES_OF_DAY = "times of day"
DURATIONS = "durations"
ISO_DATE = "%Y-%m-%d"
_YEAR_LAST = ("%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y")
# In these, the day and the month can be mistaken for each other.
AMBIGUOUS_DATES = tuple(order.replace("/", mark) for order in _YEAR_LAST for mark in "/.-")
DATE_FORMATS = (
    *(ISO_DATE, "%Y/%m/%d", "%Y.%m.%d"),
    *AMBIGUOUS_DATES,
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %b %d, %Y", "%a, %d %b %Y"),
)
SHORT_MONTH = "%b-%y"
MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", SHORT_MONTH, "%b-%Y", "%b %Y", "%B %Y")
# Any of these may follow a date.
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")

# The Arrow type of each kind of parsed value.
PARSED_TYPES = {
    "numbers": pa.float64(),
    "dates": pa.timestamp("us"),
    BOOLEANS: pa.bool_(),
    TIMES_OF_DAY: pa.time64("us"),
    DURATIONS: pa.duration("us"),
}

# Regular expressions for cells.
UNIT_SIGNS = r"\p{Sc}%"  # The signs of currencies, and per cent.
# An amount after the letters of a currency. Other letters make a code, such as AB 123 or E11.65,
# and so do RM 101 and R 12.
_MONEY = (
    r"^[(+-]?(([A-Z]{1,3} ?[$£¥]|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|PKR"
    "|BDT|LKR|IDR|MYR|THB|VND|PHP|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|KZT|TRY|ILS|AED|SAR"
    r"|QAR|KWD|EGP|MAD|NGN|GHS|KES|ZAR|BRL|MXN|ARS|CLP|COP|PEN|(Rs|Rp|kr|S?Fr|KSh)\.?) ?[(-]?\d"
    r"|(RM ?|R |S/ ?)-?[\d ]+[.,]\d)[\d.,' ]*[)-]?$"
)
NUMBER_WITH_UNIT = rf"^[+-]?\d[\d.,]* ?[^\d]{{1,8}}$|{_MONEY}"
TIME_WITH_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
_NAMED_DAY = r"^([A-Za-z]+, )?[A-Za-z]+ \d\d?, \d|^[A-Za-z]+, \d\d? [A-Za-z]+ \d"
_NAMED_MONTH = r"^(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d(\d\d)?$"
MAYBE_NUMBER_OR_DATE = rf"^[^A-Za-z]*\d|{_NAMED_DAY}|{_NAMED_MONTH}|{_MONEY}"
_MAYBE_TIME = rf"\d[-/.: ]\w+[-/.:, ]+\d|^\d\d?:\d\d|{_NAMED_DAY}"
_YEAR = r"(1[89]|20)\d\d"
_HOURS_MINUTES_SECONDS = r"\d+:\d\d:\d\d(\.\d+)?"
# Codes can look like months or durations. So unless the user asks for one of these formats, it is
# inferred only if every cell also matches its pattern here.
STRICT_PATTERNS = {
    **dict.fromkeys(MONTH_FORMATS, rf"^{_YEAR}[-/]\d\d$|^\d+[-/]{_YEAR}$|{_NAMED_MONTH}"),
    DURATIONS: rf"^-?(\d+ days?(,? \+?{_HOURS_MINUTES_SECONDS})?|{_HOURS_MINUTES_SECONDS})$",
}

_CELLS_TRIED_FIRST = 64
_SWAP_MARKS = bytes.maketrans(b".,", b",.")


def kind_of_format(text_format: str) -> str:
    """The kind of value that a text format gives: a key of PARSED_TYPES."""
    if text_format in DECIMAL_MARKS:
        return "numbers"
    return text_format if text_format in PARSED_TYPES else "dates"


def parse_cells(cells: pa.Array, text_format: str) -> pa.Array:
    """Parse text that has been through `clean_text`. A cell that does not fit becomes null."""
    dtype = PARSED_TYPES[kind_of_format(text_format)]
    if (values := parse_plain(cells, text_format)) is not None:
        return values.cast(dtype)
    if text_format in DECIMAL_MARKS:
        return _parse_numbers(cells, text_format)
    if text_format == BOOLEANS:
        return pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"])).cast(dtype)
    if text_format in (*DATE_FORMATS, TIMES_OF_DAY) and not any_matches(cells, _MAYBE_TIME):
        return pa.nulls(len(cells), dtype)  # No cell can fit, so DuckDB is not needed.
    encoded = cells.dictionary_encode()  # Each distinct text is parsed once.
    values = _evaluate_sql(_time_sql(text_format), encoded.dictionary)
    return values.cast(dtype).take(encoded.indices)


def parse_plain(cells: pa.Array, text_format: str) -> pa.Array | None:
    """The fast way: Arrow's cast. Returns None unless every cell is as programs write it."""
    if text_format == "comma":
        cells = _swap_decimal_marks(cells)
    if text_format in DECIMAL_MARKS:
        return _cast_or_none(cells, pa.float64())
    if text_format == ISO_DATE:
        naive = _cast_or_none(cells, PARSED_TYPES["dates"])
        return _cast_or_none(cells, pa.timestamp("us", "UTC")) if naive is None else naive
    return None


def _swap_decimal_marks(cells: pa.Array) -> pa.Array:
    """Exchange points and commas. That is far faster in the array's buffer than cell by cell."""
    validity, offsets, text = cells.buffers()
    swapped = pa.py_buffer((text.to_pybytes() if text else b"").translate(_SWAP_MARKS))
    buffers = [validity, offsets, swapped]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _cast_or_none(cells: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    try:
        # Try a few cells first, since a cast that fails still runs to the end.
        cells[:_CELLS_TRIED_FIRST].cast(dtype)
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def _parse_numbers(cells: pa.Array, decimal_mark: str) -> pa.Array:
    """Parse numbers that may have grouped digits, a currency sign or a % sign."""
    point, group_mark = (".", ",") if decimal_mark == "point" else (",", ".")
    with_unit = pc.replace_substring(cells, "\u2212", "-")
    text = pc.replace_substring_regex(with_unit, rf"\pZ*[{UNIT_SIGNS}]\pZ*", "", max_replacements=1)
    # Accountants write zero as $-, and a negative number as (5) or 5-.
    is_zero = pc.and_(pc.equal(text, "-"), pc.not_equal(with_unit, "-"))
    text = pc.if_else(is_zero, "0", text)
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")

    gap = rf"[{group_mark}'\x{{2019}}\pZ]"  # Between groups of digits.
    integer = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}})"
    number = rf"(?i)^[+-]?(({integer}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    text = pc.if_else(matches(text, number), text, None)
    text = pc.replace_substring_regex(text, gap, "")
    values = pc.replace_substring(text, point, ".").cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(values, 100.0), values)


def check_date_format(date_format: str) -> None:
    """Raise unless DuckDB accepts a format that the user gave."""
    import duckdb

    try:
        if "%" in date_format:
            _evaluate_sql(_time_sql(date_format), pa.array([""]))
            return
    except duckdb.Error:
        pass
    raise ValueError(f"--date-format {date_format} is not a format like %d/%m/%Y.")


def _time_sql(text_format: str) -> str:
    """An expression for the microseconds in the text `cell`, or NULL if it does not fit."""
    if text_format == DURATIONS:
        return r"epoch_us(TRY_CAST(regexp_replace(cell, '(days?),? \+?', '\1 ') AS INTERVAL))"
    if text_format == TIMES_OF_DAY:
        return r"""CASE WHEN regexp_matches(cell, '^\d\d?:\d\d') THEN epoch_us(coalesce(
            try_strptime(cell, ['%I:%M %p', '%I:%M:%S %p'])::TIME, TRY_CAST(cell AS TIME))) END"""
    date = f"""coalesce({_strptime_sql(ISO_DATE)}, CASE WHEN regexp_matches(cell, '^[0-9]{{4}}-')
        THEN TRY_CAST(cell AS TIMESTAMPTZ)::TIMESTAMP END)"""
    if text_format != ISO_DATE:  # An ISO date is unambiguous, so it is accepted among any others.
        formatted = _strptime_sql(text_format)
        date = f"coalesce(CASE WHEN year({formatted}) >= 100 THEN {formatted} END, {date})"
    # %Y also accepts two digits, and would take them for a year in antiquity.
    return f"CASE WHEN year({date}) >= 100 THEN epoch_us({date}) END"


def _strptime_sql(date_format: str) -> str:
    escaped = date_format.replace("'", "''")
    formats = ", ".join(f"'{escaped}{clock}'" for clock in _CLOCK_FORMATS)
    return f"try_strptime(cell, [{formats}])"


def _evaluate_sql(expression: str, cells: pa.Array) -> pa.Array:
    """Evaluate a DuckDB expression of `cell` for each of `cells`. Any thread may call this."""
    with _connect(os.getpid()).cursor().execute("SET enable_progress_bar = false") as connection:
        rows = connection.from_arrow(pa.table({"cell": cells})).project(expression)
        return rows.to_arrow_table().column(0).combine_chunks()


@functools.cache
def _connect(process_id: int) -> Any:
    """One DuckDB connection for each process, so that a fork does not use its parent's."""
    import duckdb

    # DuckDB would otherwise download extensions, and spill into the working folder.
    offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], False)
    connection = duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as strings, with null for NaN."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    return cells.cast(pa.string())


def tidy_text(cells: pa.Array) -> pa.Array:
    """Trim spaces, and give each accented letter one form (NFC)."""
    _, _, text = cells.buffers()
    signed_bytes = np.frombuffer(text or b"", np.int8)  # Those beyond ASCII are negative.
    if (signed_bytes > ord(" ")).all():
        return cells
    if pc.string_is_ascii(cells).false_count:
        cells = pc.replace_substring(cells, "\xa0", " ")
        cells = _evaluate_sql("nfc_normalize(cell)", cells).cast(cells.type)
    return pc.utf8_trim_whitespace(cells)


def null_missing(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Replace the texts that mean missing by null."""
    is_missing = pc.is_in(cells, pa.array(missing, cells.type))
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells


def clean_text(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Cells of any type as tidy text, which is null where it means missing."""
    return null_missing(tidy_text(as_text(cells)), missing)


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Whether each cell contains a match of a regular expression."""
    return pc.match_substring_regex(cells, pattern)


def any_matches(cells: pa.Array, pattern: str) -> bool:
    slices = (cells[:_CELLS_TRIED_FIRST], cells[_CELLS_TRIED_FIRST:])
    return any(matches(some, pattern).true_count for some in slices if len(some))


def any_contains(cells: pa.Array, text: str) -> bool:
    """As `any_matches` for literal text, but several times faster."""
    slices = (cells[:_CELLS_TRIED_FIRST], cells)
    return any(pc.match_substring(some, text).true_count for some in slices)


def true_positions(mask: pa.Array) -> np.ndarray:
    """The positions at which an Arrow array of booleans is true."""
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False))


def failed_positions(cells: pa.Array, values: pa.Array) -> np.ndarray:
    """The positions of the cells that are not null, but were parsed to null `values`."""
    if cells.null_count == values.null_count:
        return np.empty(0, np.intp)
    return true_positions(pc.and_(cells.is_valid(), values.is_null()))
