"""Follow a CSV file's quotes as Arrow's parser does: to cut it between rows, and to find strays.

A quote opens a quoted cell only at the start of a cell. Anywhere else it is text, as in 3" pipe.
Inside a quoted cell, two quotes stand for one, and a single one closes the cell. All `text` here
starts at the start of a row. `separators` holds each byte that can end a cell within a line.
"""

import re

import numpy as np

# The last run of an odd number of quotes. An even run never changes whether a cell is open.
_LAST_ODD_RUN = re.compile(rb'(?s).*("(?<!"")(?:"")*+)(?!")')
_MANY_CELLS = 8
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
    """The position of the first quote that joins lines which are rows of their own, if any.

    The parser would close its cell at the next quote of the file, and lose the rows between.
    """
    text = b"\n" + text + b"\n"  # Now each line lies between two breaks.
    codes = np.frombuffer(text, np.uint8)
    ends_cell = np.isin(np.arange(256), list(separators + b"\r\n"))
    starts, stops = _find_quoted_cells(codes, ends_cell)
    unclosed = starts[len(stops) :]
    starts = starts[: len(stops)]
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    first_lines = breaks.searchsorted(starts) - 1
    last_lines = breaks.searchsorted(stops) - 1
    widths = np.diff(np.flatnonzero(codes == separators[0]).searchsorted(breaks)) + 1
    n_misfits = np.r_[0, np.cumsum((widths != n_columns) & (np.diff(breaks) > 1))]
    may_be_rows = n_misfits[last_lines + 1] == n_misfits[first_lines]
    is_suspect = (first_lines < last_lines) & (may_be_rows | ~ends_cell[codes[stops + 1]])
    for cell in np.flatnonzero(is_suspect):
        end = breaks[last_lines[cell] + 1]
        after = text[stops[cell] + 1 : end + 1].lstrip(b" ")
        lines = filter(None, text[breaks[first_lines[cell]] : end].splitlines())
        rows = [line.split(separators[:1]) for line in lines]
        if not ends_cell[after[0]] or (may_be_rows[cell] and _are_rows(rows, separators)):
            return int(starts[cell]) - 1
    return int(unclosed[0]) - 1 if len(unclosed) else None


def _find_quoted_cells(codes: np.ndarray, ends_cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where cells open and where they close, by the rule of `find_open_quote`."""
    quotes = np.flatnonzero(codes == _QUOTE)
    firsts = quotes[codes[quotes - 1] != _QUOTE]
    lasts = quotes[codes[quotes + 1] != _QUOTE]
    is_odd = (lasts - firsts) & 1 == 0
    firsts = firsts[is_odd]
    lasts = lasts[is_odd]
    runs = np.arange(len(firsts))
    last_after_text = np.maximum.accumulate(np.where(ends_cell[codes[firsts - 1]], -1, runs))
    opens = (runs - last_after_text) & 1 == 1
    return firsts[opens], lasts[1:][opens[:-1]]


def _are_rows(rows: list[list[bytes]], separators: bytes) -> bool:
    """Whether the lines of a quoted cell have the width of rows by more than chance."""
    is_indented = not all(row[0] for row in rows)
    if (separators == b"\t" and not is_indented) or len(rows) * (len(rows[0]) - 2) >= _MANY_CELLS:
        return True
    columns = (list(filter(None, cells)) for cells in zip(*rows, strict=True))
    return any(len(cells) > 1 and all(map(_NUMBER.fullmatch, cells)) for cells in columns)


def _line_start(text: bytes, position: int) -> int:
    after_line_feed = text.rfind(b"\n", 0, position) + 1
    return max(after_line_feed, text.rfind(b"\r", after_line_feed, position) + 1)


def stray_quote_error(label: str, line_number: int) -> ValueError:
    return ValueError(
        f"Line {line_number} of {label} has a quote that is never closed, or only by a quote in "
        "another row. Close it, or remove it."
    )
