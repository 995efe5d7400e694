"""Split a CSV or TSV file into blocks of cells, with Arrow's parser.

The file is cut into pieces that end where a row ends (see csv_quotes.py), so that each piece can be
parsed on a thread of its own. Arrow's streaming reader would use only one thread.
"""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fasttree.data.files.csv_dialect import ALIGNED, BLANK_LINE, MAX_ROW_BYTES, CsvDialect
from fasttree.data.files.csv_quotes import (
    find_last_row,
    find_open_quote,
    find_stray_quote,
    stray_quote_error,
)
from fasttree.data.files.csv_text import not_text_error
from fasttree.data.files.prefetch import map_ahead
from fasttree.data.numeric import EXACT_LIMIT

_BYTE_ORDER_MARK = "\ufeff".encode()
_LARGE_BLOCK_BYTES = 1 << 22


class _Piece(NamedTuple):
    """Whole rows, which start `offset` bytes into the file's text."""

    text: bytes
    offset: int


class _Block(NamedTuple):
    """A parsed piece. `is_empty` marks the rows of bare separators, or is None if it has none."""

    table: pa.Table
    is_empty: np.ndarray | None
    last_line: bytes


def read_blocks(
    dialect: CsvDialect,
    label: str,
    names: Sequence[str],
    n_threads: int,
    numbers: Collection[str] = (),
    on_last_line: Callable[[str], None] | None = None,
) -> Iterator[pa.Table]:
    """Yield the file's rows as tables of text, in which empty cells are null.

    Parameters
    ----------
    label : str
        Names the file in errors.
    names : list of str
        The columns to read, without repeats.
    numbers : collection of str
        These columns come as float64 instead, for as long as all their cells are plain numbers.
    on_last_line : callable, optional
        Is given the last line that is not blank, once all rows have been read.
    """
    # Once glibc has freed a large block, it keeps the smaller ones that each piece needs. Until
    # then it may return them to the system every time, which makes a pass half as slow again.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    parser = _Parser(dialect, label, names, numbers)
    pieces = _cut_into_pieces(dialect, label)
    if n_threads > 1:
        blocks = map_ahead(parser.parse, pieces, n_threads, 2 * n_threads)
    else:
        blocks = map(parser.parse, pieces)
    last_line = b""
    n_rows = 0
    n_before_empty_row = None
    for table, is_empty, line in blocks:
        if is_empty is not None:
            if n_before_empty_row is None:
                n_before_empty_row = n_rows + int(is_empty.argmax())
            table = table.filter(~is_empty)
        n_rows += len(table)
        if not dialect.empty_rows and n_before_empty_row not in (None, n_rows):
            raise ValueError(
                f"Data row {(n_before_empty_row or 0) + 1} of {label} holds only separators. Give "
                "--empty-rows skip if it is a gap, or --empty-rows keep if it is a row whose "
                "values are all missing."
            )
        last_line = line or last_line
        yield table
    if on_last_line:
        on_last_line(last_line.decode(errors="replace"))


def _cut_into_pieces(dialect: CsvDialect, label: str) -> Iterator[_Piece]:
    separators = dialect.separators
    with dialect.text.open() as stream:
        text = stream.read(dialect.block_bytes)
        skipped = rb"(?:%b)?(?:[^\r\n]*+\r?\n?){%d}" % (_BYTE_ORDER_MARK, dialect.n_skipped)
        head = re.match(skipped, text)
        assert head
        offset = head.end()
        text = text[offset:]
        while more := stream.read(dialect.block_bytes):
            if cut := find_last_row(text, separators):
                yield _Piece(text[:cut], offset)
            elif len(text) > MAX_ROW_BYTES:
                raise ValueError(
                    f"Line {_line_number(dialect, offset)} of {label} has a quote that is never "
                    f"closed, or starts a row of over {MAX_ROW_BYTES >> 20} MiB."
                )
            text = text[cut:] + more
            offset += cut
    if dialect.empty_rows != "keep":  # With one column, each empty line at the end would be a row.
        text = text.rstrip(b"\r\n")
    if text:
        yield _Piece(text, offset)


def _line_number(dialect: CsvDialect, offset: int) -> int:
    """The number of the line that holds a byte of the file's text, from 1."""
    n_feeds = 0
    n_returns = 0
    with dialect.text.open() as stream:
        while text := stream.read(min(offset, dialect.block_bytes)):
            offset -= len(text)
            n_feeds += text.count(b"\n")
            n_returns += text.count(b"\r")
    return max(n_feeds, n_returns) + 1


class _Parser:
    """Parses the pieces of one pass over a file, on any thread. Parameters as in `read_blocks`.

    Arrow knows each column by its position, since a header may repeat a name.
    """

    def __init__(
        self, dialect: CsvDialect, label: str, names: Sequence[str], numbers: Collection[str]
    ) -> None:
        self._dialect = dialect
        self._label = label
        self._names = list(names)
        self._all_columns = list(map(str, range(len(dialect.names))))
        position_of = dict(zip(dialect.names, self._all_columns, strict=True))
        self._columns = [position_of[name] for name in names]
        self._float_columns = [position_of[name] for name in names if name in numbers]

    def parse(self, piece: _Piece) -> _Block:
        is_aligned = self._dialect.separator == ALIGNED
        text = _with_single_spaces(piece.text) if is_aligned else piece.text
        ragged_rows: list[Any] = []
        try:
            table = self._read_floats(text) or self._read(text, self._columns, (), ragged_rows)
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._refuse_stray_quote(piece)
            raise self._explain(error, text, piece.offset, ragged_rows) from None
        if b'"' in text and not self._has_row_per_line(text, len(table)):
            self._refuse_stray_quote(piece)
        filled_text = text[-(1 << 16) :].rstrip(b' \t\r\n,;|"\x1a')
        last_line = filled_text[max(map(filled_text.rfind, b"\r\n")) + 1 :]
        is_empty = self._find_empty_rows(text, table)
        return _Block(table.rename_columns(self._names), is_empty, last_line)

    def _read(
        self,
        text: bytes,
        columns: list[str],
        floats: Sequence[str] = (),
        ragged_rows: list[Any] | None = None,
    ) -> pa.Table:
        def on_ragged(row: Any) -> str:
            if BLANK_LINE.fullmatch(row.text):
                return "skip"
            if ragged_rows is not None:
                ragged_rows.append(row)
            return "error"

        # Arrow's threads can free its own memory even while Python exits.
        buffer = pa.allocate_buffer(len(text))
        memoryview(buffer).cast("B")[:] = text
        return pa.csv.read_csv(
            pa.BufferReader(buffer),
            pa.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=self._all_columns
            ),
            pa.csv.ParseOptions(
                delimiter=self._dialect.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(self._all_columns) > 1,  # Else that is a missing value.
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string())
                | dict.fromkeys(floats, pa.float64()),
                include_columns=columns,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _read_floats(self, text: bytes) -> pa.Table | None:
        """The fast way. After the first cell that is no plain number, it is not tried again."""
        floats = self._float_columns
        if not floats:
            return None
        try:
            table = self._read(text, self._columns, floats)
            if not _may_be_rounded(table.select(floats)):
                return table
        except pa.ArrowInvalid:
            pass
        self._float_columns = []
        return None

    def _has_row_per_line(self, text: bytes, n_rows: int) -> bool:
        """Whether no quoted cell goes past the end of its line."""
        n_lines = np.count_nonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")) + 1
        is_closed = find_open_quote(text, len(text), self._dialect.separators) is None
        return is_closed and n_lines == n_rows

    def _refuse_stray_quote(self, piece: _Piece) -> None:
        dialect = self._dialect
        position = find_stray_quote(piece.text, dialect.separators, len(dialect.names))
        if position is not None:
            raise stray_quote_error(self._label, _line_number(dialect, piece.offset + position))

    def _find_empty_rows(self, text: bytes, table: pa.Table) -> np.ndarray | None:
        """All columns count, so that the rows do not depend on which columns are read."""
        n_separators = len(self._all_columns) - 1
        if self._dialect.empty_rows == "keep" or not n_separators:
            return None
        separator = self._dialect.separator.encode()
        # Only a file with a space after each separator is searched for rows of such separators.
        start = text[: 1 << 12].rstrip(separator)
        is_padded = start.count(separator) == start.count(separator + b" ")
        is_padded = is_padded and n_separators * (separator + b" ") in text
        has_gaps = all(column.null_count for column in table.itercolumns())
        if not (is_padded or (has_gaps and n_separators * separator in text.replace(b'"', b""))):
            return None
        columns = self._read(text.decode(errors="replace").encode(), self._all_columns).columns
        if is_padded:
            columns = [pc.if_else(pc.ascii_is_space(cells), None, cells) for cells in columns]
        is_empty = functools.reduce(pc.and_, map(pc.is_null, columns)).to_numpy()
        return is_empty if is_empty.any() else None

    def _explain(
        self, error: Exception, text: bytes, offset: int, ragged_rows: list[Any]
    ) -> Exception:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            return not_text_error(self._label, self._dialect.text.encoding)
        if not ragged_rows:
            return error
        # Arrow's row number leaves out empty lines and lines inside cells, so search for the line.
        row = ragged_rows[0]
        line = row.text.encode().splitlines()[0]
        number = _line_number(self._dialect, offset) + text.splitlines().index(line)
        fault = "too many" if row.actual_columns > row.expected_columns else "missing"
        return ValueError(
            f"Line {number} of {self._label} does not fit the header ({fault} columns): "
            f"{line.decode()[:80]!r}. Fix or remove it; a cell that holds the separator or a quote "
            "must be in double quotes."
        )


def _with_single_spaces(text: bytes) -> bytes:
    """Aligned columns, with one space between cells and none at the ends of a line."""
    parts = re.split(rb'((?<!\S)(?:"[^"]*")+)', b"\n" + text + b"\n")
    parts[::2] = (
        re.sub(rb"  +", b" ", part.replace(b"\t", b" "))
        .replace(b"\n ", b"\n")
        .replace(b"\r ", b"\r")
        .replace(b" \n", b"\n")
        .replace(b" \r", b"\r")
        for part in parts[::2]
    )
    return b"".join(parts)[1:]


def _may_be_rounded(block: pa.Table) -> bool:
    """Whether a number is so large that only its text can show whether it was rounded."""
    tensors = (batch.to_tensor(null_to_nan=True, row_major=False) for batch in block.to_batches())
    return any((np.abs(tensor) >= EXACT_LIMIT).any() for tensor in tensors)
