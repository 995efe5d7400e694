"""Find a CSV or TSV file's header line and separator, from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from fasttree.data.files.paths import Spool

BLANK_LINE = re.compile(r'[\s,;|"\x1a]*')

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50  # Lines above the header.
_HEAD_LINES = 100
_TAIL_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20  # Arrow reads up to 32 blocks ahead, and a row must fit in one.
# A quote opens a quoted cell only at the start of a cell. Anywhere else it is text.
_QUOTED_CELL = re.compile(rf'(?<![^{_SEPARATORS}\n ])(?:"[^"]*")+')


@dataclass(frozen=True)
class CsvDialect:
    """One CSV or TSV file, with all that is needed to split it into cells.

    Attributes
    ----------
    names : tuple of str
        The cells of the header.
    n_skipped : int
        The lines before the first row, the header included.
    block_bytes : int
        How much text is parsed at once.
    """

    path: str
    names: tuple[str, ...]
    separator: str
    n_skipped: int
    has_rows: bool
    block_bytes: int
    encoding: str
    compression: str | None

    @cached_property
    def _utf8_copy(self) -> Spool:
        """Left to itself, Arrow decodes on threads that hang or crash if Python exits meanwhile."""
        stream = pa.input_stream(self.path, self.compression)
        return Spool(pa.transcoding_input_stream(stream, self.encoding, "utf-8"))

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvDialect, astuple(self)  # Without `_utf8_copy`, which belongs to this process.

    def open_utf8(self) -> pa.NativeFile:
        """The file as uncompressed UTF-8 bytes."""
        if self.encoding in ("utf-8", "utf-8-sig"):
            return pa.input_stream(self.path, self.compression)
        return pa.OSFile(self._utf8_copy.path)

    def open_text(self, errors: str = "strict") -> io.TextIOWrapper:
        return _open_text(self.path, self.compression, self.encoding, errors)

    def last_line(self) -> str:
        """The last line that is not blank. It is "" for a compressed file, which cannot seek."""
        if self.compression:
            return ""
        with self.open_utf8() as stream:
            stream.seek(max(0, stream.size() - _TAIL_BYTES))
            lines = stream.read().decode(errors="replace").splitlines()
        return next((line for line in reversed(lines) if not BLANK_LINE.fullmatch(line)), "")


def sniff_dialect(
    path: str, label: str, compression: str | None, encoding: str, known: Sequence[str]
) -> CsvDialect | None:
    """Find a file's dialect, or return None if the file is blank.

    `label` names the file in errors. The `known` column names tell the header from titles above it.
    """
    encoding = codecs.lookup(encoding).name
    lines = _read_head(path, label, compression, encoding)
    if all(map(BLANK_LINE.fullmatch, lines)):
        return None
    header_line = _find_header(lines, known)
    header = lines[header_line]
    candidates = [sign for sign in _SEPARATORS if sign in header] or [","]
    separator = candidates[0] if len(candidates) == 1 else _guess_separator(lines[header_line:])
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    names = tuple(name.strip() for name in next(reader))
    if all(re.fullmatch(r"[-+\d.,eE]*", name) for name in names) and "." in header:
        raise no_header_error(label)
    n_skipped = header_line + reader.line_num  # A quoted name may span lines.
    return CsvDialect(
        path=path,
        names=names,
        separator=separator,
        n_skipped=n_skipped,
        has_rows=len(lines) > n_skipped,
        block_bytes=max(_BLOCK_BYTES, 2 * sum(map(len, lines))),
        encoding=encoding,
        compression=compression,
    )


def _open_text(
    path: str, compression: str | None, encoding: str, errors: str = "strict"
) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path, compression), encoding, errors)


def _read_head(path: str, label: str, compression: str | None, encoding: str) -> list[str]:
    """The first lines of a file, without byte order marks."""
    try:
        with _open_text(path, compression, encoding) as text:
            lines = [text.readline(64 * _BLOCK_BYTES).lstrip("\ufeff") for _ in range(_HEAD_LINES)]
    except UnicodeError:
        raise not_text_error(label, encoding) from None
    if "\0" in lines[0]:
        raise not_text_error(label, encoding)
    return [line for line in lines if line]


def _guess_separator(lines: list[str]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    text = "".join(line for line in lines if not BLANK_LINE.fullmatch(line))
    rows = _QUOTED_CELL.sub("", text).rstrip("\n").split("\n")

    def score(separator: str) -> tuple[int, bool, int, int]:
        widths = [row.count(separator) + 1 for row in rows]
        # The second half of the rows counts first, since it holds no titles.
        late_widths = Counter(width for width in widths[len(widths) // 2 :] if width > 1)
        n_late_rows, width = max(((n, width) for width, n in late_widths.items()), default=(0, 0))
        wins_ties = n_late_rows > 0 and separator == "\t"  # Cells hardly ever hold a tab.
        return n_late_rows, wins_ties, widths.count(width), width

    return max(_SEPARATORS, key=score)


def _find_header(lines: list[str], known: Sequence[str]) -> int:
    """The number of the header line, from 0. Lines above it are titles."""
    number = _find_line_with_name(lines[:_MAX_TITLE_LINES], known) if known else None
    return _find_first_full_line(lines) if number is None else number


def _find_line_with_name(lines: list[str], names: Sequence[str]) -> int | None:
    """The first line of several cells in which one cell is one of `names`."""
    cell = rf' *"?({"|".join(map(re.escape, names))})"? *'
    separator = f"[{_SEPARATORS}]"
    pattern = re.compile(rf"^{cell}{separator}|{separator}{cell}({separator}|$)")
    return next((number for number, line in enumerate(lines) if pattern.search(line)), None)


def _find_first_full_line(lines: list[str]) -> int:
    """The first line of the usual width that fills half as many cells as the fullest one does."""
    separator = _guess_separator(lines)
    rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
    widths = [len(row) for row in rows if any(row)]
    usual_width = max(reversed(widths), key=widths.count, default=0)  # Later rows win ties.
    filled_cells = [sum(map(bool, row)) if len(row) >= usual_width else 0 for row in rows]
    max_filled = max(filled_cells)
    for number, n_filled in enumerate(filled_cells[:_MAX_TITLE_LINES]):
        # A single filled cell is a title, unless the table is very narrow.
        if n_filled >= max_filled / 2 and (n_filled > 1 or max_filled < 3):
            return number
    return 0


def not_text_error(label: str, encoding: str) -> ValueError:
    return ValueError(
        f"{label} is neither Parquet, Arrow nor {encoding} text. If it is a CSV file, give its "
        "encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def no_header_error(label: str) -> ValueError:
    return ValueError(f"{label} starts with numbers. Add a first line that names the columns.")
