"""One file of any format, as batches of its cells as they are stored."""

import contextlib
import csv
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fasttree.data.files.delimited import Layout, find_layout
from fasttree.data.files.paths import Found

_FORMATS = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "an Arrow stream"}
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BUFFER_BYTES = 1 << 20  # Without a buffer, Arrow reads a row group's whole column at once.


@dataclass(frozen=True)
class Stored:
    """Some rows of one file. `rows` (n_rows,) are their numbers in it, from 1."""

    table: Any
    label: str
    rows: range | np.ndarray

    def column(self, name: str) -> Any:
        chunks = self.table[name]
        return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()

    def only(self, kept: np.ndarray) -> "Stored":
        return Stored(self.table.take(kept), self.label, np.asarray(self.rows)[kept])

    def cite(self, cells: Any, position: Any) -> str:
        cell = str(cells[int(position)].as_py())
        return f"{cell[:40]!r} in data row {self.rows[position]} of {self.label}"


@contextlib.contextmanager
def _naming(label: str, form: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {label} as {form}. {cause!r:.200}") from error


def _open_arrow(path: str, form: str) -> tuple[Any, Iterator[Any]]:
    if form != "Arrow":
        reader = pa.ipc.open_stream(pa.OSFile(path))
        return reader, iter(reader)
    reader = pa.ipc.open_file(pa.memory_map(path))
    return reader, map(reader.get_batch, range(reader.num_record_batches))


def _in_batches(blocks: Iterator[Any], n_rows: int) -> Iterator[Any]:
    """Small blocks of the same types joined, and large ones cut."""
    waiting = list[Any]()
    n_waiting = 0
    for block in blocks:
        for start in range(0, len(block), n_rows):
            piece = block.slice(start, n_rows)
            if n_waiting + len(piece) > n_rows or (waiting and waiting[0].schema != piece.schema):
                yield pa.concat_tables(waiting)
                waiting = []
                n_waiting = 0
            waiting.append(piece)
            n_waiting += len(piece)
            if n_waiting == n_rows:
                yield pa.concat_tables(waiting)
                waiting = []
                n_waiting = 0
    if waiting:
        yield pa.concat_tables(waiting)


def _count_arrow_rows(path: str) -> int:
    """From the batches' headers alone."""
    import pyarrow.dataset

    return pyarrow.dataset.IpcFileFormat().make_fragment(pa.OSFile(path)).count_rows()


@dataclass(frozen=True)
class Source:
    """A file, or some row groups of it.

    fields  its columns; those that are only written, in CSV or in folder names, have the type None
    groups  the number and the rows of each Parquet row group
    """

    file: Found
    form: str
    n_bytes: int
    fields: tuple[tuple[str, Any], ...]
    n_rows: int | None = None
    layout: Layout | None = None
    groups: tuple[tuple[int, int], ...] = ()
    first_row: int = 1

    def split(self, least_rows: int) -> Iterator["Source"]:
        if not self.groups:
            yield self
        start = 0
        first_row = self.first_row
        n_rows = 0
        for stop, (_, size) in enumerate(self.groups, 1):
            n_rows += size
            if n_rows >= least_rows or stop == len(self.groups):
                groups = self.groups[start:stop]
                yield replace(self, groups=groups, n_rows=n_rows, first_row=first_row)
                start = stop
                first_row = first_row + n_rows
                n_rows = 0

    def _blocks(
        self, names: list[str], n_rows: int, n_threads: int, numbers: Collection[str]
    ) -> Iterator[Any]:
        path = self.file.path
        if os.path.getsize(path) != self.n_bytes:
            raise ValueError(f"{self.file.label} has changed since it was opened.")
        if self.layout:
            yield from self.layout.blocks(self.file.label, names, n_threads, numbers)
        elif self.form == "Parquet":
            texts = [name for name, dtype in self.fields if name in names and is_text(dtype)]
            with pq.ParquetFile(
                pa.OSFile(path), read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False
            ) as file:
                for block in file.iter_batches(n_rows, [group for group, _ in self.groups], names):
                    yield pa.Table.from_batches([block.select(names)])
        else:
            for block in _open_arrow(path, self.form)[1]:
                block = block.select(names)
                block.validate(full=True)  # Arrow trusts the file's offsets and codes.
                yield pa.Table.from_batches([block])

    def batches(
        self, names: Sequence[str], n_rows: int, n_threads: int = 1, numbers: Collection[str] = ()
    ) -> Iterator[Stored]:
        """At least these columns, in batches of 1 to `n_rows` rows. See `blocks` for `numbers`."""
        keys = dict(self.file.keys)
        row = self.first_row
        inside = [name for name in dict.fromkeys(names) if name not in keys] or [self.fields[0][0]]
        with _naming(self.file.label, self.form):
            blocks = self._blocks(inside, n_rows, n_threads, numbers)
            for table in _in_batches(blocks, n_rows) if self.n_rows != 0 else ():
                for key, value in keys.items():
                    cell = pa.scalar(value or None, pa.string())
                    table = table.append_column(key, pa.repeat(cell, len(table)))
                yield Stored(table, self.file.label, range(row, row + len(table)))
                row += len(table)


def is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def open_source(file: Found, encoding: str, known: Sequence[str]) -> Source | None:
    """The format goes by the first bytes, not by the name. None for a file with nothing in it."""
    with open(file.path, "rb") as stream:
        start = stream.read(8)
    if start.startswith(_WORKBOOKS):
        raise ValueError(f"{file.label} is a workbook or a zip file. Save or unpack it as CSV.")
    form = next((form for sign, form in _FORMATS.items() if start.startswith(sign)), "CSV")
    source = Source(file, form, os.path.getsize(file.path), ())
    with _naming(file.label, form):
        if form == "CSV":
            codec = next(
                (own for sign, own in _COMPRESSIONS.items() if start.startswith(sign)), None
            )
            if not (layout := find_layout(file.path, file.label, codec, encoding, known)):
                return None
            source = replace(source, layout=layout)
            fields = [(name, None) for name in layout.names]
        elif form == "Parquet":
            with pq.ParquetFile(pa.OSFile(file.path)) as parquet:
                fields = [(f.name, f.type) for f in parquet.schema_arrow]
                about = parquet.metadata
            sizes = [about.row_group(group).num_rows for group in range(about.num_row_groups)]
            source = replace(source, n_rows=sum(sizes), groups=tuple(enumerate(sizes)))
        else:
            reader = _open_arrow(file.path, form)[0]
            fields = [(field.name, field.type) for field in reader.schema]
            if form == "Arrow":
                source = replace(source, n_rows=_count_arrow_rows(file.path))
    keys = tuple((key, own) for key, own in file.keys if key not in dict(fields))
    fields += [(key, None) for key, _ in keys]
    return replace(source, file=file._replace(keys=keys), fields=tuple(fields))
