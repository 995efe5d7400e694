"""Parse numbers, booleans and times, in the many ways that people write them.

Each way is a *text format*, given as a string: one of DECIMAL_MARKS, a date format such as
"%d/%m/%Y", or BOOLEANS, TIMES_OF_DAY or DURATIONS. `parse_cells` turns an Arrow array of text into
values, which are null where a cell is not written in that format.
"""

import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.cell_format import DECIMAL_MARKS
from fasttree.data.files.parse_times import DURATIONS, TIMES_OF_DAY, parse_times, pattern_of

# These include all that pandas.read_csv takes for missing, so that a file agrees with its frame.
MISSING_TEXTS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "#N/A N/A", "<NA>", "NaN", "nan", "-NaN", "-nan", "NaT"),
    *("NULL", "null", "None", "\\N", "?", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)

# The text formats.
BOOLEANS = "booleans"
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
# A dash after the digits makes a code, such as 1000-WQNHJ.
NUMBER_WITH_UNIT = rf"^[+-]?\d[\d.,]* ?[^\d_ .,-][^\d]{{0,7}}$|{_MONEY}"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IP_ADDRESS = rf"^({_OCTET}\.){{3}}{_OCTET}$"
TIME_WITH_ZONE = r"(?i):\d\d(\.\d+)?( ?[AP]M)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)\s*$"
TIME_WITH_OFFSET = r"(?i):\d\d(\.\d+)?( ?[AP]M)? ?[+-][0:]*[1-9][\d:]*\s*$"
TIME_WITH_NANOSECONDS = r":\d\d\.\d{6}0{0,2}[1-9]"
_NAMED_DAY = r"^([A-Za-z]+, )?[A-Za-z]+ \d\d?, \d|^[A-Za-z]+, \d\d? [A-Za-z]+ \d"
_NAMED_MONTH = r"^(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d(\d\d)?$"
_MAYBE_NUMBER_OR_DATE = re.compile(rf"^[^A-Za-z]*\d|{_NAMED_DAY}|{_NAMED_MONTH}|{_MONEY}", re.ASCII)
_MAYBE_NUMBER = re.compile(r"(?is)(?!.*\d[-/:]\d)[^a-df-z]*$|.*(inf|nan)")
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
    encoded = cells.dictionary_encode()  # Each distinct text is parsed once.
    values = parse_times(encoded.dictionary, text_format)
    if values.null_count and kind_of_format(text_format) == "dates" and text_format != ISO_DATE:
        # An ISO date is unambiguous, so it is accepted among any others.
        values = pc.coalesce(values, parse_times(encoded.dictionary, ISO_DATE))
    return values.cast(dtype).take(encoded.indices)


def add_nanoseconds(dates: pa.Array, cells: pa.Array) -> pa.Array:
    """`dates` with their cells' seventh to ninth decimals. Null outside the years 1677 to 2262."""
    found = pc.extract_regex(cells, r":\d\d\.\d{6}(?P<digits>\d{1,3})")
    rest = pc.ascii_rpad(pc.struct_field(found, "digits").fill_null(""), 3, "0").cast(pa.int64())
    ticks = dates.cast(pa.int64())
    ticks = pc.if_else(pc.less(pc.abs(ticks), 2**63 // 1000), ticks, None)
    return pc.add(pc.multiply(ticks, 1000), rest).cast(pa.timestamp("ns", dates.type.tz))


def parse_strictly(cells: pa.Array, text_format: str, pattern: str | None) -> pa.Array:
    """As `parse_cells`, but a cell must also match the `pattern`, if there is one."""
    if pattern:
        cells = _null_unless(matches(cells, pattern), cells)
    return parse_cells(cells, text_format)


def may_fit(cell: str, text_format: str) -> bool:
    """A quick test of one clean cell. If it fails, so does `parse_cells`."""
    if text_format in DECIMAL_MARKS:
        return bool(_MAYBE_NUMBER.match(cell))
    if text_format == BOOLEANS:
        return cell.lower() in ("false", "true")
    is_iso = kind_of_format(text_format) == "dates" and pattern_of(ISO_DATE).match(cell)
    return bool(is_iso or pattern_of(text_format).match(cell))


def may_hold_values(cells: pa.Array) -> bool:
    """Whether some cell looks like a number or a date."""
    if not has_digit(cells):
        return False
    if len(cells) <= _CELLS_TRIED_FIRST:  # Arrow would take longer to compile the pattern.
        return any(map(_MAYBE_NUMBER_OR_DATE.search, filter(None, cells.to_pylist())))
    return any_matches(cells, _MAYBE_NUMBER_OR_DATE.pattern)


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
        if len(cells) > _CELLS_TRIED_FIRST:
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
    text = _null_unless(matches(text, number), text)
    text = pc.replace_substring_regex(text, gap, "")
    values = pc.replace_substring(text, point, ".").cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(values, 100.0), values)


def find_signs(cells: pa.Array) -> pa.Array:
    """Each number's currency or % sign: "" if it has none. A bare 0 suits any, and gets null."""
    # The short class compiles far faster, and is enough for ASCII text.
    signs = "$%" if text_bytes(cells).isascii() else UNIT_SIGNS
    return pc.struct_field(
        pc.extract_regex(cells, f"^[^{signs}]*(?P<sign>[{signs}])|[1-9]"), "sign"
    )


def may_have_signs(cells: pa.Array) -> bool:
    text = text_bytes(cells)
    return b"$" in text or b"%" in text or not text.isascii()


def text_bytes(cells: pa.Array) -> bytes:
    """The text of all cells, joined. It is far faster to search than the cells are one by one.

    It may also hold the former text of cells that are null.
    """
    _, offsets, text = cells.buffers()
    if not (text and len(cells)):
        return b""
    bounds = memoryview(offsets)[: 4 * (cells.offset + len(cells) + 1)].cast("i")
    return text[bounds[cells.offset] : bounds[-1]].to_pybytes()


def has_digit(cells: pa.Array) -> bool:
    text = text_bytes(cells)
    return any(digit in text for digit in b"0123456789")  # Far faster than a regular expression.


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as strings, with null for NaN."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    return cells if pa.types.is_string(cells.type) else cells.cast(pa.string())


def tidy_text(cells: pa.Array) -> pa.Array:
    """Trim spaces, and give each accented letter one form (NFC)."""
    signed_bytes = np.frombuffer(text_bytes(cells), np.int8)  # Those beyond ASCII are negative.
    lowest = signed_bytes.min(initial=127)
    if lowest > ord(" "):
        return cells
    if lowest < 0:
        cells = pc.replace_substring(cells, "\xa0", " ")
        # Only these characters can change. Arrow's `utf8_normalize` does not compose in version 18.
        may_change = matches(cells, r"[^\x00-\x{2ff}\x{20ac}]").fill_null(False)
        if may_change.true_count:
            texts = cells.filter(may_change).to_pylist()
            normal = [unicodedata.normalize("NFC", text) for text in texts]
            cells = pc.replace_with_mask(cells, may_change, pa.array(normal, cells.type))
    return pc.utf8_trim_whitespace(cells)


@functools.lru_cache(maxsize=16)
def _as_array(texts: tuple[str, ...]) -> pa.Array:
    return pa.array(texts, pa.string())


def null_missing(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Replace the texts that mean missing by null."""
    is_missing = pc.is_in(cells, _as_array(missing))
    return _null_unless(pc.invert(is_missing), cells) if is_missing.true_count else cells


def _null_unless(is_kept: pa.Array, cells: pa.Array) -> pa.Array:
    """Arrow's `if_else` would garble a slice of text in version 18."""
    return cells.filter(pc.if_else(is_kept, True, None), null_selection_behavior="emit_null")


def clean_text(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Cells of any type as tidy text, which is null where it means missing."""
    return null_missing(tidy_text(as_text(cells)), missing)


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Whether each cell contains a match of a regular expression."""
    return pc.match_substring_regex(cells, pattern)


def any_matches(cells: pa.Array, pattern: str) -> bool:
    slices = (cells[:_CELLS_TRIED_FIRST], cells[_CELLS_TRIED_FIRST:])
    return any(matches(some, pattern).true_count for some in slices if len(some))


def true_positions(mask: pa.Array) -> np.ndarray:
    """The positions at which an Arrow array of booleans is true."""
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False))


def failed_positions(cells: pa.Array, values: pa.Array) -> np.ndarray:
    """The positions of the cells that are not null, but were parsed to null `values`."""
    if cells.null_count == values.null_count:
        return np.empty(0, np.intp)
    return true_positions(pc.and_(cells.is_valid(), values.is_null()))
