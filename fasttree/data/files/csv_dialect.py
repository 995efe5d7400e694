"""Find a CSV or TSV file's separator and header from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fasttree.data.files.csv_header import check_header
from fasttree.data.files.csv_quotes import find_stray_quote, stray_quote_error
from fasttree.data.files.csv_text import TextFile, not_text_error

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
_PLAIN_NUMBER = re.compile(r"(?<!\S)[-+]?[\d.]+(?:[eE][-+]?\d+)?(?!\S)")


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
    known_names = set() if header is False else {name.strip().casefold() for name in known}
    separator = "," if text.sheet else _guess_separator(lines, known_names)
    if separator == ALIGNED:
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    rows = _split_rows(lines, separator)

    if header is False:
        names = list(map(str, range(_usual_width(rows))))
        n_skipped = 0
    else:
        start = _find_header(rows, known_names)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        names = [name.strip() for name in next(reader)]
        n_skipped = start + reader.line_num  # A quoted name may span lines.
        # Unlike in a row, a quote after a space opens a cell.
        header_text = "".join(lines[start:n_skipped])
        header_text = re.sub(f'(?m)(^|[{separator}]) +"', r'\1"', header_text)
        if find_stray_quote(header_text.encode(), separator.encode(), len(names)) is not None:
            raise stray_quote_error(label, start + 1)
        check_header(label, rows[:start], names, rows[n_skipped:], known_names, bool(header))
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


def _split_rows(lines: list[str], separator: str) -> list[list[str]]:
    """For each line, the cells of the row that starts in it. A stray quote joins no lines."""
    rows: list[list[str]] = []
    while (start := len(rows)) < len(lines):
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            rows.append(list(map(str.strip, next(reader))))
            rows += [[]] * (reader.line_num - 1)
        except csv.Error:
            rows.append(_split(lines[start], separator))
    return rows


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
    named_widths = set()
    if not names_a_column(best):
        first_lines = [line.casefold().replace('"', "") for line in lines[:_MAX_TITLE_LINES]]
        if any(line.strip() in known for line in first_lines):  # There is only one column.
            return ","
        named_widths = {len(words) for words in map(str.split, first_lines) if known & set(words)}
    elif best != "\t":
        return best
    width, n_rows = Counter(len(row.split()) for row in late_rows).most_common(1)[0]
    if width not in named_widths:
        n_rows = min(n_rows, sum(_may_be_aligned(row, best) for row in late_rows))
    return ALIGNED if width > 1 and n_rows > len(late_rows) / 2 else best


def _may_be_aligned(row: str, separator: str) -> bool:
    """Whether the spaces of a row part its cells, and are not those of text such as 12 Main St."""
    if separator in row:
        # Some files have spaces between their numbers, and a tab before a last column of text.
        return separator == "\t" and bool(re.search(r"\d  +-?\d", row))
    return "  " in row.strip() or 2 * len(_PLAIN_NUMBER.findall(row)) >= len(row.split())


def _usual_width(rows: list[list[str]]) -> int:
    widths = [len(row) for row in rows if any(row)]
    return max(reversed(widths), key=widths.count, default=1)  # Later rows win ties.


def _find_header(rows: list[list[str]], known: set[str]) -> int:
    """The number of the header line, from 0. Lines above it are titles.

    It is the line with the most `known` names. If none has any, it is the first line of the usual
    width that fills half as many cells as the fullest one does.
    """
    width = _usual_width(rows)
    n_filled = [sum(map(bool, row)) if len(row) >= width else 0 for row in rows]
    max_filled = max(n_filled)

    def score(number: int) -> tuple[int, bool]:
        row = rows[number]
        n_known = len(known.intersection(map(str.casefold, row))) if known else 0
        is_title = max_filled > 1 and not any(row[1:])
        return n_known, n_filled[number] >= max_filled / 2 and not is_title

    return max(range(min(len(rows), _MAX_TITLE_LINES)), key=score)
