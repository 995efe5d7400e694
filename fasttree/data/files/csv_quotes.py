"""Follow a CSV file's quotes as Arrow's parser does: to cut it between rows, and to find strays.

A quote opens a quoted cell only at the start of a cell. Anywhere else it is text, as in 3" pipe.
Inside a quoted cell, two quotes stand for one, and a single one closes the cell. All `text` here
starts at the start of a row. `separators` holds each byte that can end a cell within a line.
"""

import functools
import itertools
import re

import numpy as np

# The last run of an odd number of quotes. An even run never changes whether a cell is open.
_LAST_ODD_RUN = re.compile(rb'(?s).*("(?<!"")(?:"")*+)(?!")')
_MANY_CELLS = 8
_N_OTHER_ROWS = 200
_WORD = 64
_LAST_BIT = _WORD - 1
_QUOTE = ord('"')
_NUMBER = re.compile(rb"\s*[-+]?\d[-+\d.,eE]*\s*")


def find_open_quote(text: bytes, end: int, separators: bytes) -> int | None:
    """The position of the quote whose cell is still open at `end`, if there is one.

    An odd run of quotes after other text closes a cell or is itself text, so no cell is open after
    it. Any other odd run opens a cell or closes one. It is enough to count back to the first kind.
    """
    starts = []
    while run := _LAST_ODD_RUN.match(text, 0, text.rfind(b'"', 0, end) + 1):
        end = run.start(1)
        if end and text[end - 1] not in separators + b"\r\n":
            break
        starts.append(end)
    return starts[0] if len(starts) % 2 else None


def find_last_row(text: bytes, separators: bytes) -> int:
    """The position at which the last row starts. Empty lines at the end belong to that row."""
    end: int | None = len(text)
    while end and text[end - 1] in b"\r\n":
        end -= 1
    while end is not None:
        start = _line_start(text, end)
        end = find_open_quote(text, start, separators)
    return start


def find_stray_quote(text: bytes, separators: bytes, n_columns: int) -> int | None:
    """A position in the first line whose quote joins lines which are rows of their own, if any.

    The parser would close its cell at the next quote of the file, and lose the rows between.
    """
    # Now each line lies between two breaks, and the bytes fill whole words of bits.
    text = b"".join((b"\n", text, b"\n" * (_WORD - (len(text) + 1) % _WORD)))
    codes = np.frombuffer(text, np.uint8)
    mask = codes == ord("\n")  # It is reused, since fresh memory costs more than comparing does.
    if b"\r" in text:
        mask |= codes == ord("\r")
    breaks = np.flatnonzero(mask)
    edges = _as_bits(mask)
    quotes, *by_separator = (_as_bits(np.equal(codes, code, mask)) for code in b'"' + separators)
    edges |= functools.reduce(np.bitwise_or, by_separator, quotes)
    in_cell = _odd_so_far(quotes)
    strays: list[int] = []
    # Usually each quote is at the edge of a cell or doubled, so that it opens or closes one.
    if in_cell[-1] >> _LAST_BIT or _has_quote_in_text(quotes, in_cell, edges):
        in_cell, strays = _follow_quotes(text, separators, breaks)

    # A row that spans lines is suspect if each of its lines is blank or as wide as a row.
    is_inner = in_cell[breaks >> 6] >> (breaks & _LAST_BIT).view(np.uint64) & 1
    row_ends = np.flatnonzero(is_inner == 0)
    widths = np.diff(_count_before(by_separator[0], breaks)) + 1
    n_misfits = np.r_[0, np.cumsum((widths != n_columns) & (np.diff(breaks) > 1))]
    suspects = np.flatnonzero((np.diff(row_ends) > 1) & (np.diff(n_misfits[row_ends]) == 0))
    bounds = breaks[row_ends]
    if len(suspects):
        single_lines = np.flatnonzero((np.diff(row_ends) == 1) & (np.diff(bounds) > 1))
        others = (text[bounds[row] + 1 : bounds[row + 1]] for row in single_lines[:_N_OTHER_ROWS])
        plain_rows = (line.split(separators[:1]) for line in others if b'"' not in line)
        known_cells = [set(cells) for cells in zip(*plain_rows, strict=False)]
    for row in suspects:
        lines = filter(None, text[bounds[row] : bounds[row + 1]].splitlines())
        if _are_rows([line.split(separators[:1]) for line in lines], separators, known_cells):
            strays.append(bounds[row] + 1)
            break
    return int(min(strays)) - 1 if strays else None


def _as_bits(mask: np.ndarray) -> np.ndarray:
    """A mask as uint64 words, lowest bit first, which are far faster to combine and to count."""
    return np.packbits(mask, bitorder="little").view("<u8")


def _odd_so_far(bits: np.ndarray) -> np.ndarray:
    """The bits up to which an odd number are set."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << shift
    bits[1:] ^= -np.bitwise_xor.accumulate(bits[:-1] >> _LAST_BIT)
    return bits


def _count_before(bits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    words = positions >> 6
    later = bits[words] >> (positions & _LAST_BIT).view(np.uint64)
    return np.bitwise_count(bits).cumsum(dtype=np.intp)[words] - np.bitwise_count(later)


def _has_quote_in_text(quotes: np.ndarray, is_odd: np.ndarray, edges: np.ndarray) -> bool:
    """Whether an odd quote does not follow one of the `edges`, or an even one precede one."""
    follows_edge = edges << 1 | np.roll(edges, 1) >> _LAST_BIT
    precedes_edge = edges >> 1 | np.roll(edges, -1) << _LAST_BIT
    return bool((quotes & ~(is_odd & follows_edge | ~is_odd & precedes_edge)).any())


def _follow_quotes(
    text: bytes, separators: bytes, breaks: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """The bits inside quoted cells, by the rule of `find_open_quote`, and the certain strays.

    Such a quote is never closed, or is closed in a later line and in the middle of a cell.
    """
    codes = np.frombuffer(text, np.uint8)
    ends_cell = np.isin(np.arange(256), list(separators + b"\r\n"))
    quotes = np.flatnonzero(codes == _QUOTE)
    firsts = quotes[codes[quotes - 1] != _QUOTE]
    lasts = quotes[codes[quotes + 1] != _QUOTE]
    is_odd = (lasts - firsts) & 1 == 0
    firsts = firsts[is_odd]
    lasts = lasts[is_odd]
    runs = np.arange(len(firsts))
    last_after_text = np.maximum.accumulate(np.where(ends_cell[codes[firsts - 1]], -1, runs))
    opens = (runs - last_after_text) & 1 == 1
    starts = firsts[opens]
    stops = lasts[1:][opens[:-1]]

    strays = starts[len(stops) :].tolist()
    cells = np.flatnonzero(~ends_cell[codes[stops + 1]])
    for cell in cells[breaks.searchsorted(starts[cells]) < breaks.searchsorted(stops[cells])]:
        if not ends_cell[next(code for code in codes[stops[cell] + 1 :] if code != ord(" "))]:
            strays.append(starts[cell])
    is_bound = np.zeros(len(text), bool)
    is_bound[np.r_[starts, stops]] = True
    return _odd_so_far(_as_bits(is_bound)), strays


def _are_rows(rows: list[list[bytes]], separators: bytes, known_cells: list[set[bytes]]) -> bool:
    """Whether the lines of a quoted cell have the width of rows by more than chance.

    So they do if they are many, or if in some column all have numbers or cells of other rows.
    """
    is_indented = not all(row[0] for row in rows)
    if (separators == b"\t" and not is_indented) or len(rows) * (len(rows[0]) - 2) >= _MANY_CELLS:
        return True
    columns = (list(filter(None, cells)) for cells in zip(*rows, strict=True))
    return any(
        len(cells) > 1 and (all(map(_NUMBER.fullmatch, cells)) or set(cells) <= (known or set()))
        for cells, known in itertools.zip_longest(columns, known_cells[: len(rows[0])])
    )


def _line_start(text: bytes, position: int) -> int:
    after_line_feed = text.rfind(b"\n", 0, position) + 1
    return max(after_line_feed, text.rfind(b"\r", after_line_feed, position) + 1)


def stray_quote_error(label: str, line_number: int) -> ValueError:
    return ValueError(
        f"Line {line_number} of {label} has a quote that is never closed, or only by a quote in "
        "another row. Close it, or remove it."
    )
