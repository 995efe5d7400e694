"""Refuse a CSV file whose header, or a title above it, may in truth be a row."""

import itertools
import re
from collections.abc import Collection

from fasttree.data.files.parse import MISSING_TEXTS

# A number, an amount, a date, a time or a boolean.
_VALUE = re.compile(r"[-+(]?[$£€¥]?[.,]?\d[-+\d.,:/eETZ ]*[%)€]?|(?i:[-+]?inf|true|false)")
_MISSING = frozenset(("", *MISSING_TEXTS))

_Columns = list[tuple[str, ...]]


def check_header(
    label: str,
    titles: list[list[str]],
    names: list[str],
    rows: list[list[str]],
    known: Collection[str],
    is_declared: bool,
) -> None:
    """Raise unless it is clear that no row is lost.

    Parameters
    ----------
    label : str
        Names the file in errors.
    titles, names, rows
        The cells of the lines above the header, of the header, and of some lines below it.
    known : collection of str
        The names that the user or a model expects, in lower case.
    is_declared : bool
        The user has said that there is a header.
    """
    rows = [row for row in rows if len(row) == len(names) and any(row)]
    # Without rows, the header's own cells show whether it is all numbers.
    columns = list(zip(*(rows or [names]), strict=True))
    line = len(titles) + 1
    is_clear = is_declared or _has_known_names(names, columns, known)
    if not (is_clear or _are_positions(names, columns) or _has_word_over_values(names, columns)):
        if _looks_like_row(names, columns, bool(rows)):
            raise ValueError(
                f"{label} seems to have no header: line {line} looks like the rows below it. Give "
                "--no-header to call the columns 0, 1, 2 and so on, or --header if that line does "
                "name them."
            )
        if any(map(any, titles)):
            raise ValueError(
                f"Line {line} of {label} may be a header below a title, or a row below a header "
                "with too few names. Give --header if it is the header."
            )
    for number, title in enumerate(titles if rows else (), 1):
        is_full = len(title) == len(names) and sum(map(bool, title)) > len(names) / 2
        if (
            is_full
            and not _has_word_over_values(title, columns)
            and _looks_like_row(title, columns)
        ):
            raise ValueError(
                f"Line {number} of {label} looks like a row, but lies above the header in line "
                f"{line}. Move or remove it, or give --no-header if there is no header."
            )


def _holds_values(column: tuple[str, ...]) -> bool:
    """Whether most of a column's cells are numbers or the like, and not words."""
    cells = [cell for cell in column if cell not in _MISSING]
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > len(cells) / 2


def _has_word_over_values(line: list[str], columns: _Columns) -> bool:
    """A line with as many fractions as words does not count: its words may mean missing."""
    fractions = [cell for cell in line if "." in cell and _VALUE.fullmatch(cell)]
    words = (
        cell
        for cell, column in zip(line, columns, strict=True)
        if cell not in _MISSING and not _VALUE.fullmatch(cell) and _holds_values(column)
    )
    return any(itertools.islice(words, len(fractions), None))


def _looks_like_row(line: list[str], columns: _Columns, has_rows: bool = True) -> bool:
    """Whether a line fills a column of values, or most of its cells are found again below."""
    pairs = list(zip(line, columns, strict=True))
    if any(cell and _holds_values(column) for cell, column in pairs):
        return True
    return has_rows and sum(cell in column for cell, column in pairs) > len(line) / 2


def _has_known_names(names: list[str], columns: _Columns, known: Collection[str]) -> bool:
    """Whether the user or the model shows that these are names, even if some are like 2023."""
    pairs = zip(names, columns, strict=True)
    named = {name: cells for name, cells in pairs if name.casefold() in known}
    if len(named) == len(known) > 1:
        return True
    # The user may have meant a column's position, or have named one of its values.
    positions = set(map(str, range(len(names))))
    return any(name not in positions and name not in cells for name, cells in named.items())


def _are_positions(names: list[str], columns: _Columns) -> bool:
    """Whether these are the names that pandas gives, and unlikely to be a row of integers."""
    names = names[1:] if names[:1] == [""] else names
    if names != list(map(str, range(len(names)))):
        return False
    return len(names) > 2 or any("." in cell for column in columns for cell in column)
