"""Split a CSV or TSV file into blocks of cells, with Arrow's parser.

The fast way cuts the file at line ends and parses the pieces on several threads. That goes wrong if
a cut falls inside a quoted cell. From the first piece that fails, the slow way takes over: one
streaming reader, which follows quotes across lines and can say where a fault is.
"""

import re
import sys
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fasttree.data.files.csv_dialect import BLANK_LINE, CsvDialect, not_text_error
from fasttree.data.files.prefetch import map_ahead
from fasttree.data.numeric import EXACT_LIMIT

_MAX_WAIT_SECONDS = 5


class _Piece(NamedTuple):
    """A run of complete lines, of which the first `n_skipped` come before the rows.

    `text` is None in place of a line that is longer than a block.
    """

    text: pa.Buffer | None
    n_skipped: int


def read_blocks(
    dialect: CsvDialect,
    label: str,
    names: Sequence[str],
    n_threads: int,
    numbers: Collection[str] = (),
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
    """
    if not dialect.has_rows:
        return
    float_columns = [name for name in names if name in numbers]

    def parse(piece: _Piece) -> pa.Table | None:
        if as_floats := float_columns.copy():  # Another thread may clear the list.
            block = _parse_piece(dialect, names, piece, as_floats)
            if block and not _may_be_rounded(block.select(as_floats)):
                return block
            float_columns.clear()
        return _parse_piece(dialect, names, piece)

    blocks: Iterator[pa.Table | None]
    if n_threads > 1:
        blocks = map_ahead(parse, _cut_into_pieces(dialect), n_threads, 2 * n_threads)
    else:
        blocks = map(parse, _cut_into_pieces(dialect))
    n_rows_done = 0
    for block in blocks:
        if block is None:
            break
        n_rows_done += len(block)
        yield block
    else:
        return
    del blocks  # This stops the threads.
    yield from _skip_rows(_stream_blocks(dialect, label, names), n_rows_done)


def _skip_rows(blocks: Iterator[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    for block in blocks:
        if n_rows < len(block):
            yield block.slice(n_rows)
        n_rows = max(0, n_rows - len(block))


def _cut_into_pieces(dialect: CsvDialect) -> Iterator[_Piece]:
    """The pieces are in Arrow's memory, which its threads can free even while Python exits."""
    text = pa.BufferOutputStream()
    n_skipped = dialect.n_skipped
    with dialect.open_utf8() as stream:
        while chunk := stream.read(dialect.block_bytes):
            end_of_lines = chunk.rfind(b"\n") + 1
            if end_of_lines:
                text.write(memoryview(chunk)[:end_of_lines])
                yield _Piece(text.getvalue(), n_skipped)
                text = pa.BufferOutputStream()
                n_skipped = 0
            elif len(chunk) == dialect.block_bytes:
                yield _Piece(None, 0)
            text.write(chunk[end_of_lines:])
    if text.tell():
        yield _Piece(text.getvalue(), n_skipped)


def _parse_piece(
    dialect: CsvDialect, names: Sequence[str], piece: _Piece, numbers: Collection[str] = ()
) -> pa.Table | None:
    """Parse a piece that starts at a row. Returns None if it has a fault or ends inside a row."""
    if piece.text is None:
        return None

    def on_ragged(row: Any) -> str:
        return "skip" if BLANK_LINE.fullmatch(row.text) and '"' not in row.text else "error"

    block_bytes = len(piece.text) + 1
    options = _arrow_options(dialect, names, piece.n_skipped, block_bytes, on_ragged, numbers)
    try:
        block = pa.csv.read_csv(pa.BufferReader(piece.text), *options)
    except (pa.ArrowInvalid, UnicodeError):
        return None
    return None if _may_end_in_quotes(dialect, block) else _with_names(block, names)


def _stream_blocks(dialect: CsvDialect, label: str, names: Sequence[str]) -> Iterator[pa.Table]:
    """The slow way: read the file from its start on one thread, and explain any fault."""
    ragged_rows = []
    may_end_in_quotes = False

    def on_ragged(row: Any) -> str:
        if BLANK_LINE.fullmatch(row.text):
            return "skip"
        ragged_rows.append(row)
        return "error"

    options = _arrow_options(dialect, names, dialect.n_skipped, dialect.block_bytes, on_ragged)
    callback = weakref.ref(on_ragged)
    try:
        with pa.csv.open_csv(dialect.open_utf8(), *options) as reader:
            for block in filter(len, reader):
                may_end_in_quotes = _may_end_in_quotes(dialect, block)
                yield _with_names(pa.Table.from_batches([block]), names)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged_rows:
            raise _ragged_row_error(dialect, label, ragged_rows[0]) from None
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise not_text_error(label, dialect.encoding) from None
        if "straddl" in str(error):  # Arrow's word for a row that is longer than a block.
            raise _open_quote_error(label) from None
        raise
    finally:
        # Drop our references to the callback, so that only Arrow's remain.
        reader = None
        del options, on_ragged
        _wait_until_freed(callback)
    if may_end_in_quotes:
        with dialect.open_text() as lines:
            if sum(line.count('"') for line in lines) % 2:
                raise _open_quote_error(label)


def _wait_until_freed(callback: weakref.ref[Any]) -> None:
    """Wait until Arrow has let go of a streaming reader's callback.

    One of Arrow's threads may be the last to hold it. Freeing it needs the GIL, which aborts the
    process if Python is exiting by then. The wait is limited, since a debugger may hold it too.
    """
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while callback() and not sys.is_finalizing() and time.monotonic() < deadline:
        time.sleep(0.001)


def _arrow_options(
    dialect: CsvDialect,
    names: Sequence[str],
    n_skipped: int,
    block_bytes: int,
    on_ragged: Callable[[Any], str],
    numbers: Collection[str] = (),
) -> tuple[Any, ...]:
    """Options that make Arrow read `names`, and the last column for `_may_end_in_quotes`.

    Arrow knows each column by its position, since a header may repeat a name.
    """
    positions = [str(position) for position in range(len(dialect.names))]
    position_of = dict(zip(dialect.names, positions, strict=True))
    return (
        pa.csv.ReadOptions(
            use_threads=False,  # Only then does Arrow know a ragged row's number.
            block_size=block_bytes,
            skip_rows=n_skipped,
            column_names=positions,
        ),
        pa.csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=len(positions) > 1,  # With one column, that is a missing value.
            invalid_row_handler=on_ragged,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string())
            | {position_of[name]: pa.float64() for name in numbers},
            include_columns=list(dict.fromkeys([*map(position_of.get, names), positions[-1]])),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _with_names(block: pa.Table, names: Sequence[str]) -> pa.Table:
    return block.select(range(len(names))).rename_columns(list(names))


def _may_end_in_quotes(dialect: CsvDialect, block: pa.Table | pa.RecordBatch) -> bool:
    """Whether the last cell seems to have swallowed lines, as it does after an unclosed quote."""
    last_column = str(len(dialect.names) - 1)
    cell = block[last_column][-1].as_py() if len(block) else None
    return re.search(f"[\n\r]$|\n.*[{dialect.separator}].*$", str(cell)) is not None


def _may_be_rounded(block: pa.Table) -> bool:
    """Whether a number is so large that only its text can show whether it was rounded."""
    tensors = (batch.to_tensor(null_to_nan=True, row_major=False) for batch in block.to_batches())
    return any((np.abs(tensor) >= EXACT_LIMIT).any() for tensor in tensors)


def _ragged_row_error(dialect: CsvDialect, label: str, row: Any) -> ValueError:
    # Arrow's row number leaves out empty lines and lines inside cells, so search for the line.
    text = row.text.splitlines()[0]
    with dialect.open_text(errors="replace") as lines:
        matches = (n for n, line in enumerate(lines, 1) if line.rstrip("\n") == text)
        number = next((n for n in matches if n >= row.number), row.number)
    fault = "too many" if row.actual_columns > row.expected_columns else "missing"
    return ValueError(
        f"Line {number} of {label} does not fit the header ({fault} columns): {text[:80]!r}. "
        "Fix or remove it; a cell that holds the separator or a quote must be in double quotes."
    )


def _open_quote_error(label: str) -> ValueError:
    return ValueError(f"{label} has a quote that is never closed, or a row of over a megabyte.")
