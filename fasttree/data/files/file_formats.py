"""`Source`: one CSV, Parquet or Arrow file, read as batches of cells just as it stores them."""

import codecs
import contextlib
import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fasttree.data.files.csv_blocks import read_blocks
from fasttree.data.files.csv_dialect import CsvDialect, sniff_dialect
from fasttree.data.files.csv_text import TextFile
from fasttree.data.files.options import Reading
from fasttree.data.files.paths import Found
from fasttree.data.files.signatures import read_signature
from fasttree.data.files.workbooks import choose_sheet

# What pandas, Dask, R and readr call row labels that have no name, once they are in a file.
_ROW_LABELS = re.compile(r"|__index_level_\d+__|__null_dask_index__|Unnamed: \d+(\.\d+)?|\.\.\.1")
_BUFFER_BYTES = 1 << 20  # Without a buffer, Arrow reads a row group's entire column at once.


def is_text(dtype: pa.DataType | None) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class RawBatch:
    """Some rows of one file, before their cells are converted.

    Attributes
    ----------
    table : pyarrow.Table
    label : str
        What messages call the file.
    rows : range or ndarray of shape (n_rows,)
        The rows' numbers in the file, from 1.
    """

    table: pa.Table
    label: str
    rows: range | np.ndarray

    def column(self, name: str) -> pa.Array:
        chunks = self.table[name]
        return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()

    def without(self, mask: pa.Array) -> "RawBatch":
        if not mask.true_count:
            return self
        kept = np.flatnonzero(~mask.to_numpy(zero_copy_only=False))
        return RawBatch(self.table.take(kept), self.label, np.asarray(self.rows)[kept])

    def cite(self, cells: pa.Array, position: Any) -> str:
        """Quote one of a column's `cells` for a message, with its row and its file."""
        cell = str(cells[int(position)].as_py())
        return f"{cell[:40]!r} in data row {self.rows[position]} of {self.label}"


@dataclass(frozen=True)
class Source:
    """A file, or some row groups of a Parquet file.

    Attributes
    ----------
    file : Found
    form : {"CSV", "a workbook", "Parquet", "Arrow", "an Arrow stream"}
        The file's format, in the words of error messages.
    n_bytes : int
        The size of the file when it was opened.
    fields : tuple of (name, type)
        The columns. The type is None for untyped text: that of a CSV file or of a folder's name.
    n_rows : int or None
        None if only a pass can tell.
    dialect : CsvDialect or None
        Only a CSV file or a workbook has one.
    groups : tuple of (number, n_rows)
        The Parquet row groups to read.
    first_row : int
        The number of the first of these rows in the file, from 1.
    index : tuple of str
        The columns that a Parquet or Arrow file marks as the index of a frame.
    stored_names : tuple of (name, stored name)
        The `fields` whose names the file has in another letter case.
    """

    file: Found
    form: str
    n_bytes: int
    fields: tuple[tuple[str, pa.DataType | None], ...]
    n_rows: int | None = None
    dialect: CsvDialect | None = None
    groups: tuple[tuple[int, int], ...] = ()
    first_row: int = 1
    index: tuple[str, ...] = ()
    stored_names: tuple[tuple[str, str], ...] = ()

    @property
    def row_labels(self) -> set[str]:
        """The columns that hold the saved labels of rows, and are no features."""
        return {*self.index, *(name for name, _ in self.fields if _ROW_LABELS.fullmatch(name))}

    def with_names(self, wanted: Collection[str]) -> "Source":
        """Give a `wanted` name that the file lacks to the one column that differs only in case."""
        own_names = dict(self.fields).keys()
        wanted = set(wanted)
        lacking, spare = by_folded_case(wanted - own_names), by_folded_case(own_names - wanted)
        pairs = tuple((lacking[key], spare[key]) for key in sorted(lacking.keys() & spare.keys()))
        new_names = {stored: name for name, stored in pairs}
        fields = tuple((new_names.get(name, name), dtype) for name, dtype in self.fields)
        return replace(self, fields=fields, stored_names=pairs)

    def split(self, min_rows: int) -> Iterator["Source"]:
        """Yield runs of row groups, all but the last of `min_rows` or more. Others stay in one."""
        if not self.groups:
            yield self
            return
        start = 0
        first_row = self.first_row
        n_rows = 0
        for stop, (_, n_group_rows) in enumerate(self.groups, 1):
            n_rows += n_group_rows
            if n_rows >= min_rows or stop == len(self.groups):
                groups = self.groups[start:stop]
                yield replace(self, groups=groups, n_rows=n_rows, first_row=first_row)
                start = stop
                first_row += n_rows
                n_rows = 0

    def batches(
        self,
        names: Sequence[str],
        n_rows: int,
        n_threads: int = 1,
        numbers: Collection[str] = (),
        on_last_line: Callable[[str], None] | None = None,
    ) -> Iterator[RawBatch]:
        """Yield batches of 1 to `n_rows` rows, with at least the columns `names`.

        The other parameters apply to CSV files, as in `read_blocks`.
        """
        if self.n_rows == 0:
            return
        folder_keys = dict(self.file.keys)
        renamed = dict(self.stored_names)
        new_names = {stored: name for name, stored in self.stored_names}
        in_file = (renamed.get(name, name) for name in dict.fromkeys(names))
        stored_names = [name for name in in_file if name not in folder_keys]
        if not stored_names:  # Some column must be read, to count the rows.
            first_name, _ = self.fields[0]
            stored_names = [renamed.get(first_name, first_name)]
        row = self.first_row
        with _explaining_errors(self.file.label, self.form):
            if self.file.n_bytes != self.n_bytes:
                raise ValueError(f"{self.file.label} has changed since it was opened.")
            if self.dialect:
                blocks = read_blocks(
                    self.dialect, self.file.label, stored_names, n_threads, numbers, on_last_line
                )
            else:
                blocks = self._typed_blocks(stored_names, n_rows)
            for table in _rebatch(blocks, n_rows):
                for name, value in folder_keys.items():
                    cell = pa.scalar(value or None, pa.string())
                    table = table.append_column(name, pa.repeat(cell, len(table)))
                if renamed:
                    table = table.rename_columns([new_names.get(n, n) for n in table.column_names])
                yield RawBatch(table, self.file.label, range(row, row + len(table)))
                row += len(table)

    def _typed_blocks(self, names: list[str], n_rows: int) -> Iterator[pa.Table]:
        """Yield the columns of a Parquet or Arrow file, in blocks of whatever length suits it."""
        path = self.file.path
        if self.form == "Parquet":
            stored = dict(self.stored_names)
            types = {stored.get(name, name): dtype for name, dtype in self.fields}
            texts = [name for name in names if is_text(types[name])]
            groups = [number for number, _ in self.groups]
            with _open_parquet(
                path, read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False
            ) as file:
                for block in file.iter_batches(n_rows, groups, names):
                    yield pa.Table.from_batches([block.select(names)])
        else:
            _, blocks = _open_arrow(path, self.form)
            for block in blocks:
                block = block.select(names)
                block.validate(full=True)  # Arrow would trust the file's offsets and codes.
                yield pa.Table.from_batches([block])


def by_folded_case(names: Collection[str]) -> dict[str, str]:
    """Each name under its folded case without outer spaces, unless another name has the same."""
    folded = {name: name.strip().casefold() for name in names}
    counts = Counter(folded.values())
    return {key: name for name, key in folded.items() if counts[key] == 1}


def open_source(file: Found, reading: Reading, known: Sequence[str]) -> Source | None:
    """Open a file, or return None if it is blank. Its first bytes decide the format, not its name.

    The `known` column names show which line is the header, and which sheet is the table.
    """
    form, compression = read_signature(file.path, file.label)
    if form == "libsvm":
        raise ValueError(
            f"{file.label} is a libsvm file, which is read as a sparse matrix. Pass its path to "
            "fit or predict in one process, and with no files of other formats."
        )
    source = Source(file, form, file.n_bytes, fields=())
    with _explaining_errors(file.label, form):
        if form not in ("CSV", "a workbook"):
            return _with_folder_keys(_with_metadata(source))
        if form == "CSV":
            text = TextFile(file.path, codecs.lookup(reading.encoding).name, compression)
        else:
            sheet = choose_sheet(file.path, file.label, reading.sheet, known)
            text = TextFile(file.path, sheet=sheet)
            # A sheet's row without cells is what a blank line is in a CSV file.
            reading = replace(reading, empty_rows=reading.empty_rows or "skip")
        dialect = sniff_dialect(text, file.label, known, reading.header, reading.empty_rows)
    if dialect is None:
        return None
    fields = tuple((name, None) for name in dialect.names)
    return _with_folder_keys(replace(source, fields=fields, dialect=dialect))


def _with_metadata(source: Source) -> Source:
    """Add what a Parquet or Arrow file says of itself. No rows are read."""
    path = source.file.path
    if source.form == "Parquet":
        with _open_parquet(path) as file:
            schema = file.schema_arrow
            lengths = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        source = replace(source, n_rows=sum(lengths), groups=tuple(enumerate(lengths)))
    else:
        schema, _ = _open_arrow(path, source.form)
    if source.form == "Arrow":
        from pyarrow.dataset import IpcFileFormat

        source = replace(source, n_rows=IpcFileFormat().make_fragment(pa.OSFile(path)).count_rows())
    fields = tuple((field.name, field.type) for field in schema)
    # A plain range is described by a dict, and has no column.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return replace(source, fields=fields, index=tuple(name for name in index if type(name) is str))


def _with_folder_keys(source: Source) -> Source:
    """Add the columns that come from folder names. A stored column of the same name wins."""
    stored = dict(source.fields)
    keys = tuple((name, value) for name, value in source.file.keys if name not in stored)
    fields = source.fields + tuple((name, None) for name, _ in keys)
    return replace(source, file=source.file._replace(keys=keys), fields=fields)


def _open_parquet(path: str, **options: Any) -> pq.ParquetFile:
    # In Arrow's default, nanoseconds, an INT96 date before 1677 or after 2262 would wrap around.
    return pq.ParquetFile(pa.OSFile(path), coerce_int96_timestamp_unit="us", **options)


def _open_arrow(path: str, form: str) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if form == "Arrow":
        reader = pa.ipc.open_file(pa.memory_map(path))
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    reader = pa.ipc.open_stream(pa.OSFile(path))
    return reader.schema, iter(reader)


def _rebatch(blocks: Iterator[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Cut long blocks and join short ones of the same types, into tables of up to `n_rows` rows."""
    waiting: list[pa.Table] = []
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


@contextlib.contextmanager
def _explaining_errors(label: str, form: str) -> Iterator[None]:
    """Turn a parser's error into a ValueError that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error) as error:
        first_line, _, _ = str(error).partition("\n")
        raise ValueError(f"Cannot read {label} as {form}. {first_line!r:.200}") from error
