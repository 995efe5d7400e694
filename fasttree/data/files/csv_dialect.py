"""Find a CSV or TSV file's separator and header from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fasttree.data.files.csv_quotes import find_stray_quote, stray_quote_error
from fasttree.data.files.csv_text import TextFile, not_text_error
from fasttree.data.files.parse import MISSING_TEXTS

BLANK_LINE = re.compile(r'[\s,;|"\x1a]*')
ALIGNED = " "  # As a separator, it stands for any run of spaces and tabs.
MAX_ROW_BYTES = 1 << 26

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50  # Lines above the header.
_HEAD_LINES = 100
_HEAD_LONG_LINES = 8
_LONG_LINE = 1 << 12  # In characters.
_BLOCK_BYTES = 1 << 20
_BLOCK_BYTES_PER_COLUMN = 1 << 11  # Each column of a block has a fixed cost, which rows must repay.
_QUOTED_CELL = re.compile(rf'(?<![^{_SEPARATORS}\n ])(?:"[^"]*")+')
# A number, an amount, a date or a time.
_NUMBER = re.compile(r"[-+(]?[$£€¥]?[.,]?\d[-+\d.,:/eETZ ]*[%)€]?|[-+]?(?i:inf)")


@dataclass(frozen=True)
class CsvDialect:
    """One CSV or TSV file, with all that is needed to split it into cells.

    Attributes
    ----------
    names : tuple of str
        The cells of the header, or without one the columns' positions.
    n_skipped : int
        The lines before the first row, the header included. They lie in the first block.
    block_bytes : int
        How much text is parsed at once.
    empty_rows : {"keep", "skip"} or None
        As in `Reading`.
    """

    text: TextFile
    names: tuple[str, ...]
    separator: str
    n_skipped: int
    block_bytes: int
    empty_rows: str | None

    @property
    def separators(self) -> bytes:
        """Each byte that ends a cell within a line."""
        return b" \t" if self.separator == ALIGNED else self.separator.encode()


def dialect_of_format_2(*fields: object) -> CsvDialect:
    """What pickles of format 2 call to make a dialect."""
    path, names, separator, n_skipped, _, block_bytes, encoding, compression = fields
    text = TextFile(path, encoding, compression)  # type: ignore[arg-type]
    return CsvDialect(text, names, separator, n_skipped, block_bytes, "keep")  # type: ignore[arg-type]


def sniff_dialect(
    text: TextFile, label: str, known: Sequence[str], header: bool | None, empty_rows: str | None
) -> CsvDialect | None:
    """Find a file's dialect, or return None if the file is blank.

    `label` names the file in errors. The `known` column names tell the header from titles above it.
    `header` and `empty_rows` are as in `Reading`.
    """
    raw_lines = _read_head(text, label)
    lines = [line.rstrip("\r\n").lstrip("\ufeff") + "\n" for line in raw_lines]
    if all(map(BLANK_LINE.fullmatch, lines)):
        return None
    known_names = set() if header is False else {name.casefold() for name in known}
    separator = "," if text.sheet else _guess_separator(lines, known_names)
    if separator == ALIGNED:
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    rows = [_split(line, separator) for line in lines]

    if header is False:
        width = len(next(row for row in rows if any(row)))
        names = list(map(str, range(width)))
        n_skipped = 0
    else:
        start = _find_header(rows, known_names)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        names = [name.strip() for name in next(reader)]
        n_skipped = start + reader.line_num  # A quoted name may span lines.
        header_text = re.sub('(?m)(^|[,;|\t]) +"', r'\1"', "".join(lines[start:n_skipped])).encode()
        if find_stray_quote(header_text, separator.encode(), len(names)) is not None:
            raise stray_quote_error(label, start + 1)
        _refuse_lost_rows(label, rows[:start], names, rows[n_skipped:], known_names, bool(header))
    block_bytes = min(max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names)), MAX_ROW_BYTES)
    block_bytes += len("".join(raw_lines[:n_skipped]).encode())
    return CsvDialect(text, tuple(names), separator, n_skipped, block_bytes, empty_rows)


def _read_head(text: TextFile, label: str) -> list[str]:
    """The first lines of a file. Of long lines, a few are enough."""
    lines = []
    n_long_lines = 0
    try:
        with io.TextIOWrapper(text.open(), "utf-8", newline="") as stream:
            while line := stream.readline(MAX_ROW_BYTES):
                lines.append(line)
                n_long_lines += len(line) > _LONG_LINE
                if len(lines) == _HEAD_LINES or n_long_lines == _HEAD_LONG_LINES:
                    break
    except UnicodeError:
        raise not_text_error(label, text.encoding) from None
    if lines and "\0" in lines[0]:
        raise not_text_error(label, text.encoding)
    return lines


def _split(line: str, separator: str) -> list[str]:
    """The cells of one line, which serve only to find the header."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A cell is longer than this module allows, which Arrow does not mind.
        return []
    return list(map(str.strip, cells))


def _guess_separator(lines: list[str], known: set[str]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    text = "".join(line for line in lines if not BLANK_LINE.fullmatch(line))
    rows = _QUOTED_CELL.sub("_", text).rstrip("\n").split("\n")
    late_rows = rows[len(rows) // 2 :]  # These hold no titles.

    def names_a_column(separator: str) -> bool:
        first_lines = (line for line in lines[:_MAX_TITLE_LINES] if known and separator in line)
        return any(known.intersection(_split(line.casefold(), separator)) for line in first_lines)

    def score(separator: str) -> tuple[int, ...]:
        widths = Counter(row.count(separator) + 1 for row in late_rows if separator in row)
        n_late_rows, width = max(((n, width) for width, n in widths.items()), default=(0, 0))
        n_rows = sum(row.count(separator) + 1 == width for row in rows)
        wins_ties = n_late_rows > 0 and separator == "\t"  # Cells hardly ever hold a tab.
        return names_a_column(separator), n_late_rows, wins_ties, n_rows, width

    best = max(_SEPARATORS, key=score)
    has_one_column = not names_a_column(best) and any(
        line.strip().strip('"').casefold() in known for line in lines[:_MAX_TITLE_LINES]
    )
    if has_one_column:
        return best if best not in text else ","
    # Some files have spaces between their numbers, and a tab before a last column of text.
    may_be_aligned = all(
        best not in row or (best == "\t" and re.search(r"\d  +-?\d", row)) for row in late_rows
    )
    return ALIGNED if may_be_aligned and _is_aligned(late_rows) else best


def _is_aligned(rows: list[str]) -> bool:
    """Whether most rows have the same number of words, of which one is a number."""
    widths = [len(words) for words in map(str.split, rows) if any(map(_NUMBER.fullmatch, words))]
    width, n_rows = max(Counter(widths).items(), key=lambda item: item[1], default=(0, 0))
    return width > 1 and n_rows > len(rows) / 2


def _find_header(rows: list[list[str]], known: set[str]) -> int:
    """The number of the header line, from 0. Lines above it are titles.

    It is the line with the most `known` names. If none has any, it is the first line of the usual
    width that fills half as many cells as the fullest one does.
    """
    widths = [len(row) for row in rows if any(row)]
    usual_width = max(reversed(widths), key=widths.count, default=0)  # Later rows win ties.
    n_filled = [sum(map(bool, row)) if len(row) >= usual_width else 0 for row in rows]
    max_filled = max(n_filled)

    def score(number: int) -> tuple[int, bool]:
        n_known = len(known.intersection(map(str.casefold, rows[number]))) if known else 0
        # A single filled cell is a title, unless the table is very narrow.
        is_full = n_filled[number] >= max_filled / 2 and (n_filled[number] > 1 or max_filled < 3)
        return n_known, is_full

    return max(range(min(len(rows), _MAX_TITLE_LINES)), key=score)


def _refuse_lost_rows(
    label: str,
    titles: list[list[str]],
    names: list[str],
    rows: list[list[str]],
    known: Collection[str],
    has_header: bool,
) -> None:
    """Raise if the header, or a title above it, looks like the rows below."""
    rows = [row for row in rows if len(row) == len(names) and any(row)]
    # Without rows, the header's own cells show whether it is all numbers.
    columns = list(zip(*(rows or [names]), strict=True))
    if not has_header and _looks_like_row(names, columns, bool(rows)):
        is_header = _has_known_names(names, columns, known) or _are_positions(names, columns)
        if not is_header:
            raise ValueError(
                f"{label} seems to have no header: line {len(titles) + 1} looks like the rows "
                "below it. Give --no-header to call the columns 0, 1, 2 and so on, or --header if "
                "that line does name them."
            )
    for number, title in enumerate(titles, 1):
        is_full = len(title) == len(names) and sum(map(bool, title)) > len(names) / 2
        if rows and is_full and _looks_like_row(title, columns, True):
            raise ValueError(
                f"Line {number} of {label} looks like a row, but lies above the header in line "
                f"{len(titles) + 1}. Move or remove it, or give --no-header if there is no header."
            )


def _looks_like_row(line: list[str], columns: list[tuple[str, ...]], has_rows: bool) -> bool:
    """Whether a line has no word over a column of numbers.

    If all columns hold text, most of its cells must be found again below.
    """
    missing = {"", *MISSING_TEXTS}
    has_numbers = False
    for cell, column in zip(line, columns, strict=True):
        values = [value for value in column if value not in missing]
        if sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values) / 2:
            if cell not in missing and not _NUMBER.fullmatch(cell):
                return False
            has_numbers |= bool(cell)
    n_found = sum(cell in column for cell, column in zip(line, columns, strict=True))
    return has_numbers or (has_rows and n_found > len(line) / 2)


def _has_known_names(
    names: list[str], columns: list[tuple[str, ...]], known: Collection[str]
) -> bool:
    """Whether the user or the model shows that these are names, though some are like 2023."""
    named = {
        name: cells for name, cells in zip(names, columns, strict=True) if name.casefold() in known
    }
    if len(named) == len(known) > 1:
        return True
    # The user may have meant a column's position, or have named one of its values.
    positions = set(map(str, range(len(names))))
    return any(name not in positions and name not in cells for name, cells in named.items())


def _are_positions(names: list[str], columns: list[tuple[str, ...]]) -> bool:
    """Whether these are the names that pandas gives, and unlikely to be a row of integers."""
    names = names[1:] if names[0] == "" else names
    has_fractions = any("." in cell for column in columns for cell in column)
    return names == list(map(str, range(len(names)))) and (len(names) > 2 or has_fractions)
