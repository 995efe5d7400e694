"""The ways in which people write numbers, truth values and times.

`parse(cells, spelling)` turns an Arrow array of text into values, which are null where a cell is
not written that way. A spelling is a decimal mark, a date format, or one of the names below.
"""

import functools
import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan", "NaT"),
    *("NULL", "null", "\\N", "?"),
)
MARKS = ("point", "comma")
_FIRST_CELLS = 64
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
BOOLEANS = "booleans"
TIMES_OF_DAY = "times of day"
DURATIONS = "durations"

ISO_DATE = "%Y-%m-%d"
_YEAR_LAST = ("%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y")
EITHER_ORDER = tuple(order.replace("/", mark) for order in _YEAR_LAST for mark in "/.-")
DATE_FORMATS = (
    *(ISO_DATE, "%Y/%m/%d", "%Y.%m.%d"),
    *EITHER_ORDER,
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %b %d, %Y", "%a, %d %b %Y"),
)
SHORT_MONTH = "%b-%y"
MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", SHORT_MONTH, "%b-%Y", "%b %Y", "%B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")

SIGNS = r"\p{Sc}%"  # Of currencies, and per cent.
# Other letters before a number make a code, such as AB 123 or E11.65. So do RM 101 and R 12.
_MONEY = (
    r"^[(+-]?(([A-Z]{1,3} ?[$£¥]|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|PKR"
    "|BDT|LKR|IDR|MYR|THB|VND|PHP|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|KZT|TRY|ILS|AED|SAR"
    r"|QAR|KWD|EGP|MAD|NGN|GHS|KES|ZAR|BRL|MXN|ARS|CLP|COP|PEN|(Rs|Rp|kr|S?Fr|KSh)\.?) ?[(-]?\d"
    r"|(RM ?|R |S/ ?)-?[\d ]+[.,]\d)[\d.,' ]*[)-]?$"
)
WITH_UNIT = rf"^[+-]?\d[\d.,]* ?[^\d]{{1,8}}$|{_MONEY}"
WITH_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
_NAMED_DAY = r"^([A-Za-z]+, )?[A-Za-z]+ \d\d?, \d|^[A-Za-z]+, \d\d? [A-Za-z]+ \d"
_NAMED_MONTH = r"^(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d(\d\d)?$"
# It may be a number or a date.
NOT_A_WORD = rf"^[^A-Za-z]*\d|{_NAMED_DAY}|{_NAMED_MONTH}|{_MONEY}"
_LIKE_A_TIME = rf"\d[-/.: ]\w+[-/.:, ]+\d|^\d\d?:\d\d|{_NAMED_DAY}"
# Codes can look like these, so they are taken unasked only if every cell has the shape.
_YEAR = r"(1[89]|20)\d\d"
_LAPSE = r"\d+:\d\d:\d\d(\.\d+)?"
SHAPES = {
    **dict.fromkeys(MONTH_FORMATS, rf"^{_YEAR}[-/]\d\d$|^\d+[-/]{_YEAR}$|{_NAMED_MONTH}"),
    DURATIONS: rf"^-?(\d+ days?(,? \+?{_LAPSE})?|{_LAPSE})$",
}

TYPES = {
    "numbers": pa.float64(),
    "dates": pa.timestamp("us"),
    BOOLEANS: pa.bool_(),
    TIMES_OF_DAY: pa.time64("us"),
    DURATIONS: pa.duration("us"),
}


def kind_of(spelling: str) -> str:
    return "numbers" if spelling in MARKS else spelling if spelling in TYPES else "dates"


@functools.cache
def _connect(process: int) -> Any:
    import duckdb

    # DuckDB would otherwise download extensions, and spill into the working folder.
    offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], False)
    connection = duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def database() -> Any:
    """A DuckDB connection for the calling thread."""
    return _connect(os.getpid()).cursor().execute("SET enable_progress_bar = false")


def has(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def any_has(cells: Any, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
    return any(has(some, pattern).true_count for some in parts if len(some))


def any_holds(cells: Any, text: str) -> bool:
    """Several times quicker than a pattern."""
    return any(pc.match_substring(some, text).true_count for some in (cells[:_FIRST_CELLS], cells))


def blank_out(cells: Any, missing: tuple[str, ...]) -> Any:
    absent = pc.is_in(cells, pa.array(missing, cells.type))
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def tidy(cells: Any) -> Any:
    """Without outer spaces, and with one form for each accented letter."""
    text = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # Beyond ASCII, bytes are negative.
    if (text > ord(" ")).all():
        return cells
    if pc.string_is_ascii(cells).false_count:
        cells = pc.replace_substring(cells, "\xa0", " ")
        cells = _select("nfc_normalize(cell)", cells).cast(cells.type)
    return pc.utf8_trim_whitespace(cells)


def cast_or_none(cells: Any, dtype: Any) -> Any:
    try:
        cells[:_FIRST_CELLS].cast(dtype)  # A cast that fails is slow, for it goes on to the end.
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def parse_plain(cells: Any, spelling: str) -> Any:
    """The values if every cell is as programs write it, else None."""
    if spelling == "comma":
        # Swapping the marks in the buffer is far quicker than in each cell.
        valid, offsets, text = cells.buffers()
        swapped = pa.py_buffer((text.to_pybytes() if text else b"").translate(_SWAP_MARKS))
        buffers = [valid, offsets, swapped]
        cells = pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
    if spelling in MARKS:
        return cast_or_none(cells, pa.float64())
    if spelling == ISO_DATE:
        naive = cast_or_none(cells, TYPES["dates"])
        return cast_or_none(cells, pa.timestamp("us", "UTC")) if naive is None else naive
    return None


def _numbers(cells: Any, mark: str) -> Any:
    """Perhaps with grouped digits, a currency sign or a % sign."""
    point, group = (".", ",") if mark == "point" else (",", ".")
    signed = pc.replace_substring(cells, "\u2212", "-")
    text = pc.replace_substring_regex(signed, rf"\pZ*[{SIGNS}]\pZ*", "", max_replacements=1)
    is_zero = pc.and_(pc.equal(text, "-"), pc.not_equal(signed, "-"))  # Ledgers' $-.
    text = pc.if_else(is_zero, "0", text)
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # Ledgers' (5), 5-.
    groups = rf"[{group}'\x{{2019}}\pZ]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}})"
    shape = rf"(?i)^[+-]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    text = pc.replace_substring_regex(pc.if_else(has(text, shape), text, None), groups, "")
    values = pc.replace_substring(text, point, ".").cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(values, 100.0), values)


def _strptime(date_format: str) -> str:
    formats = ", ".join("'" + date_format.replace("'", "''") + clock + "'" for clock in _CLOCKS)
    return f"try_strptime(cell, [{formats}])"


def _sql(spelling: str) -> str:
    if spelling == DURATIONS:
        return r"epoch_us(TRY_CAST(regexp_replace(cell, '(days?),? \+?', '\1 ') AS INTERVAL))"
    if spelling == TIMES_OF_DAY:
        return r"""CASE WHEN regexp_matches(cell, '^\d\d?:\d\d') THEN epoch_us(coalesce(
            try_strptime(cell, ['%I:%M %p', '%I:%M:%S %p'])::TIME, TRY_CAST(cell AS TIME))) END"""
    moment = f"""coalesce({_strptime(ISO_DATE)}, CASE WHEN regexp_matches(cell, '^[0-9]{{4}}-')
        THEN TRY_CAST(cell AS TIMESTAMPTZ)::TIMESTAMP END)"""
    if spelling != ISO_DATE:  # ISO dates are clear among any others.
        own = _strptime(spelling)
        moment = f"coalesce(CASE WHEN year({own}) >= 100 THEN {own} END, {moment})"
    # %Y also takes two digits, for a year in antiquity.
    return f"CASE WHEN year({moment}) >= 100 THEN epoch_us({moment}) END"


def _select(expression: str, cells: Any) -> Any:
    with database() as connection:
        rows = connection.from_arrow(pa.table({"cell": cells})).project(expression)
        return rows.to_arrow_table().column(0).combine_chunks()


def check_date_format(date_format: str) -> None:
    import duckdb

    try:
        if "%" in date_format:
            _select(_sql(date_format), pa.array([""]))
            return
    except duckdb.Error:
        pass
    raise ValueError(f"--date-format {date_format} is not a format like %d/%m/%Y.")


def parse(cells: Any, spelling: str) -> Any:
    """`cells` are tidy, and null where they are missing."""
    dtype = TYPES[kind_of(spelling)]
    if (plain := parse_plain(cells, spelling)) is not None:
        return plain.cast(dtype)
    if spelling in MARKS:
        return _numbers(cells, spelling)
    if spelling == BOOLEANS:
        return pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"])).cast(dtype)
    is_usual = spelling in (*DATE_FORMATS, TIMES_OF_DAY)
    if is_usual and not any_has(cells, _LIKE_A_TIME):
        return pa.nulls(len(cells), dtype)
    coded = cells.dictionary_encode()
    return _select(_sql(spelling), coded.dictionary).cast(dtype).take(coded.indices)


def where(mask: Any) -> np.ndarray:
    """The positions at which an Arrow array of booleans is true."""
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False))


def misfits(cells: Any, values: Any) -> np.ndarray:
    """The positions of the cells that have been given no value."""
    if cells.null_count == values.null_count:
        return np.empty(0, np.intp)
    return where(pc.and_(cells.is_valid(), values.is_null()))
