"""Split a CSV or TSV file into cells of text."""

import codecs
import csv
import io
import re
import sys
import time
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fasttree.data.files.ahead import map_ahead
from fasttree.data.files.paths import Spool
from fasttree.data.values import EXACT_LIMIT

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_HEAD_LINES = 100
_TAIL_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20  # Arrow reads up to 32 blocks ahead, and a row must fit in one.
_QUOTED = re.compile(rf'(?<![^{_SEPARATORS}\n ])(?:"[^"]*")+')  # A quote within a cell is text.
_BLANK = re.compile(r'[\s,;|"\x1a]*')


@dataclass(frozen=True)
class Layout:
    """`n_skipped` lines come before the first row, the header among them."""

    path: str
    names: tuple[str, ...]
    separator: str
    n_skipped: int
    has_rows: bool
    block_bytes: int
    encoding: str
    compression: str | None

    @cached_property
    def _as_utf8(self) -> Spool:
        """Arrow would decode on its own threads, which hang or crash if Python ends under them."""
        stream = pa.input_stream(self.path, self.compression)
        return Spool(pa.transcoding_input_stream(stream, self.encoding, "utf-8"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, astuple(self)  # Without the copy, which is this process's own.

    def _open(self) -> Any:
        if self.encoding in ("utf-8", "utf-8-sig"):
            return pa.input_stream(self.path, self.compression)
        return pa.OSFile(self._as_utf8.path)

    def last_line(self) -> str:
        """The last that is not blank. Empty for a compressed file, whose end is far to reach."""
        if self.compression:
            return ""
        with self._open() as stream:
            stream.seek(max(0, stream.size() - _TAIL_BYTES))
            lines = stream.read().decode(errors="replace").splitlines()
        return next((line for line in reversed(lines) if not _BLANK.fullmatch(line)), "")

    def _options(
        self,
        names: Sequence[str],
        n_skipped: int,
        block_bytes: int,
        on_ragged: Any,
        numbers: Collection[str] = (),
    ) -> tuple[Any, ...]:
        """Arrow's. It gives these columns and the last one, each called by its place."""
        places = [str(place) for place in range(len(self.names))]
        by_name = dict(zip(self.names, places, strict=True))
        return (
            pa.csv.ReadOptions(
                use_threads=False,  # Only then does Arrow know a ragged row's number.
                block_size=block_bytes,
                skip_rows=n_skipped,
                column_names=places,
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(places) > 1,  # With one column, it is a missing value.
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string())
                | {by_name[name]: pa.float64() for name in numbers},
                include_columns=list(dict.fromkeys([*map(by_name.get, names), places[-1]])),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _may_end_in_quotes(self, block: Any) -> bool:
        """Arrow lets a quote that is never closed take in all that follows."""
        cell = block[str(len(self.names) - 1)][-1].as_py() if len(block) else None
        pattern = f"[\n\r]$|\n.*[{self.separator}].*$"
        return re.search(pattern, str(cell)) is not None

    def _pieces(self) -> Iterator[tuple[Any, int]]:
        """Runs of whole lines, each with how many to skip. An overlong line gives None.

        They are in Arrow's memory, which its own threads can free while Python ends.
        """
        piece = pa.BufferOutputStream()
        n_skipped = self.n_skipped
        with self._open() as stream:
            while more := stream.read(self.block_bytes):
                if cut := more.rfind(b"\n") + 1:
                    piece.write(memoryview(more)[:cut])
                    yield piece.getvalue(), n_skipped
                    piece = pa.BufferOutputStream()
                    n_skipped = 0
                elif len(more) == self.block_bytes:
                    yield None, 0
                piece.write(more[cut:])
        if piece.tell():
            yield piece.getvalue(), n_skipped

    def _parse(
        self, names: Sequence[str], piece: tuple[Any, int], numbers: Collection[str] = ()
    ) -> Any:
        """The table of a piece that begins a row. None if it has a fault, or ends within a row."""
        text, n_skipped = piece
        if text is None:
            return None

        def on_ragged(row: Any) -> str:
            return "skip" if _BLANK.fullmatch(row.text) and '"' not in row.text else "error"

        options = self._options(names, n_skipped, len(text) + 1, on_ragged, numbers)
        try:
            block = pa.csv.read_csv(pa.BufferReader(text), *options)
        except (pa.ArrowInvalid, UnicodeError):
            return None
        return None if self._may_end_in_quotes(block) else _named(block, names)

    def blocks(
        self, label: str, names: Sequence[str], n_threads: int, numbers: Collection[str] = ()
    ) -> Iterator[Any]:
        """Tables of these distinct columns, as text in which empty cells are null.

        The columns `numbers` come as float64 instead, for as long as all are plainly written.

        Threads parse runs of lines, on the guess that each ends a row. From where that fails, one
        thread goes on, which follows quotes over lines and can say where a fault is.
        """
        if not self.has_rows:
            return
        plain = [name for name in names if name in numbers]
        n_done = 0

        def parse(piece: tuple[Any, int]) -> Any:
            if tried := plain.copy():  # Another thread may clear it.
                block = self._parse(names, piece, tried)
                if block and not _may_be_rounded(block.select(tried)):
                    return block
                plain.clear()
            return self._parse(names, piece)

        blocks: Iterator[Any] = map(parse, self._pieces())
        if n_threads > 1:
            blocks = map_ahead(parse, self._pieces(), n_threads, 2 * n_threads)
        for block in blocks:
            if block is None:
                break
            n_done += len(block)
            yield block
        else:
            return
        del blocks
        for block in self._blocks_in_turn(label, names):
            if n_done < len(block):
                yield block.slice(n_done)
            n_done = max(0, n_done - len(block))

    def _blocks_in_turn(self, label: str, names: Sequence[str]) -> Iterator[Any]:
        ragged = []
        may_be_open = False

        def on_ragged(row: Any) -> str:
            if _BLANK.fullmatch(row.text):
                return "skip"
            ragged.append(row)
            return "error"

        options = self._options(names, self.n_skipped, self.block_bytes, on_ragged)
        callback = weakref.ref(on_ragged)
        try:
            with pa.csv.open_csv(self._open(), *options) as reader:
                for block in filter(len, reader):
                    may_be_open = self._may_end_in_quotes(block)
                    yield _named(pa.Table.from_batches([block]), names)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._ragged(label, ragged[0]) from None
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise _not_text(label, self.encoding) from None
            if "straddl" in str(error):
                raise _open_quote(label) from None
            raise
        finally:
            reader = None
            del options, on_ragged
            _wait_until_freed(callback)
        if may_be_open:
            with _text(self.path, self.compression, self.encoding) as lines:
                if sum(line.count('"') for line in lines) % 2:
                    raise _open_quote(label)

    def _ragged(self, label: str, row: Any) -> ValueError:
        """Arrow's number leaves out empty lines and those within cells, so look for the line."""
        text = row.text.splitlines()[0]
        with _text(self.path, self.compression, self.encoding, "replace") as lines:
            found = (n for n, line in enumerate(lines, 1) if line.rstrip("\n") == text)
            number = next((n for n in found if n >= row.number), row.number)
        fault = "too many" if row.actual_columns > row.expected_columns else "missing"
        return ValueError(
            f"Line {number} of {label} does not fit the header ({fault} columns): {text[:80]!r}. "
            "Fix or remove it; a cell that holds the separator or a quote must be in double quotes."
        )


def _wait_until_freed(callback: weakref.ref[Any]) -> None:
    """One of Arrow's threads may be the last to hold a streaming reader, and so its callback.

    It needs the GIL to free that, which aborts the process if Python is ending by then.
    """
    deadline = time.monotonic() + 5  # A debugger may hold it too.
    while callback() and not sys.is_finalizing() and time.monotonic() < deadline:
        time.sleep(0.001)


def _named(block: Any, names: Sequence[str]) -> Any:
    return block.select(range(len(names))).rename_columns(list(names))


def _may_be_rounded(block: Any) -> bool:
    """Only the text of a huge number can tell."""
    tensors = (own.to_tensor(null_to_nan=True, row_major=False) for own in block.to_batches())
    return any((np.abs(own) >= EXACT_LIMIT).any() for own in tensors)


def _not_text(label: str, encoding: str) -> ValueError:
    return ValueError(
        f"{label} is neither Parquet, Arrow nor {encoding} text. If it is a CSV file, give its "
        "encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def no_header(label: str) -> ValueError:
    return ValueError(f"{label} starts with numbers. Add a first line that names the columns.")


def _open_quote(label: str) -> ValueError:
    return ValueError(f"{label} has a quote that is never closed, or a row of over a megabyte.")


def _text(path: str, compression: str | None, encoding: str, errors: str = "strict") -> Any:
    return io.TextIOWrapper(pa.input_stream(path, compression), encoding, errors)


def _sniff(lines: list[str]) -> str:
    """The separator that cuts the most rows alike. Later rows count first: they are no titles."""
    text = "".join(line for line in lines if not _BLANK.fullmatch(line))
    rows = _QUOTED.sub("", text).rstrip("\n").split("\n")

    def merit(separator: str) -> tuple[int, ...]:
        widths = [row.count(separator) + 1 for row in rows]
        later = Counter(width for width in widths[len(widths) // 2 :] if width > 1)
        width, count = max(later.items(), key=lambda pair: pair[::-1], default=(0, 0))
        return count, count and separator == "\t", widths.count(width), width  # Cells lack tabs.

    return max(_SEPARATORS, key=merit)


def _find_header(lines: list[str], known: Sequence[str]) -> int:
    """The first line that has a known name as a cell, or else that fills half of its cells."""
    titles = lines[:_MOST_TITLE_LINES]
    cell = rf' *"?({"|".join(map(re.escape, known))})"? *'
    separator = f"[{_SEPARATORS}]"
    named = re.compile(rf"^{cell}{separator}|{separator}{cell}({separator}|$)")
    for number, line in enumerate(titles if known else ()):
        if named.search(line):
            return number
    delimiter = _sniff(lines)
    rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
    widths = [len(row) for row in rows if any(row)]
    width = max(reversed(widths), key=widths.count, default=0)
    counts = [sum(map(bool, row)) if len(row) >= width else 0 for row in rows]
    least = max(counts) / 2
    for number, count in enumerate(counts[:_MOST_TITLE_LINES]):
        if count >= least and (count > 1 or max(counts) < 3):
            return number
    return 0


def find_layout(
    path: str, label: str, compression: str | None, encoding: str, known: Sequence[str]
) -> Layout | None:
    """None for a file with nothing in it. `known` names tell the header from titles above it."""
    encoding = codecs.lookup(encoding).name
    try:
        with _text(path, compression, encoding) as text:
            lines = [text.readline(64 * _BLOCK_BYTES).lstrip("\ufeff") for _ in range(_HEAD_LINES)]
    except UnicodeError:
        raise _not_text(label, encoding) from None
    if "\0" in lines[0]:
        raise _not_text(label, encoding)
    lines = list(filter(None, lines))
    if all(map(_BLANK.fullmatch, lines)):
        return None
    start = _find_header(lines, known)
    seen = [sign for sign in _SEPARATORS if sign in lines[start]] or [","]
    separator = seen[0] if len(seen) == 1 else _sniff(lines[start:])
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    names = tuple(name.strip() for name in next(rows))
    if all(re.fullmatch(r"[-+\d.,eE]*", name) for name in names) and "." in lines[start]:
        raise no_header(label)
    n_skipped = start + rows.line_num
    block_bytes = max(_BLOCK_BYTES, 2 * sum(map(len, lines)))
    has_rows = len(lines) > n_skipped
    return Layout(path, names, separator, n_skipped, has_rows, block_bytes, encoding, compression)
