"""Opened files, as batches of typed columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.files import spellings
from fasttree.data.files.ahead import read_ahead
from fasttree.data.files.cells import convert
from fasttree.data.files.reading import FileColumn, Reading, no_such_column
from fasttree.data.files.sources import Source, Stored, is_text
from fasttree.data.files.survey import check_categories
from fasttree.threads import count_threads, run_jobs

_BATCH_CELLS = 1 << 21
_BATCH_ROWS = (1 << 10, 1 << 18)


def _kept_type(dtype: Any) -> Any:
    if dtype is None or is_text(dtype):
        return pa.string()
    return _kept_type(dtype.value_type) if pa.types.is_dictionary(dtype) else dtype


@dataclass
class Files:
    """One table in one or more files. `open_files` makes it.

    columns    how each column is read, in the first file's order, or else the fitted model's
    left_out   the reason for each column that is left out unasked
    target     rows that lack a value in this column are skipped
    unchecked  columns that began with words. If numbers follow, a pass checks that they are few.
    n_skipped  how many rows the latest pass has skipped
    """

    sources: tuple[Source, ...]
    columns: dict[str, FileColumn]
    left_out: dict[str, str]
    reading: Reading
    target: str | None
    n_threads: int | None
    unchecked: tuple[str, ...]
    n_skipped: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def paths(self) -> list[str]:
        return [source.file.path for source in self.sources]

    @property
    def n_rows(self) -> int | None:
        """The stored rows, skipped ones included. None for CSV files and Arrow streams."""
        sizes = [source.n_rows for source in self.sources]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def n_bytes(self) -> int:
        """The size of the whole files on disk."""
        return sum(source.n_bytes for source in self.sources)

    @property
    def is_text(self) -> bool:
        """Whether each pass parses CSV."""
        return any(source.layout for source in self.sources)

    def parts(self, least_rows: int = 1) -> list["Files"]:
        """The same rows, in order, as a part for each file or run of Parquet row groups."""
        self._check_categories()  # A part cannot, for it sees only its own rows.
        pieces = (piece for source in self.sources for piece in source.split(least_rows))
        return [replace(self, sources=(piece,)) for piece in pieces]

    def _check_categories(self) -> None:
        check_categories(self.sources, self.unchecked, self.reading, self.target)
        self.unchecked = ()

    def _chosen(self, names: Iterable[str] | None) -> list[FileColumn]:
        try:
            return [self.columns[name] for name in (self.columns if names is None else names)]
        except KeyError as error:
            raise no_such_column(error.args[0], self.columns) from None

    def batches(
        self, names: Iterable[str] | None = None, n_rows: int | None = None
    ) -> Iterator[Any]:
        """pyarrow Tables of these columns, or of all, with 1 to `n_rows` rows each."""
        return (batch for batch, _ in self.batches_keeping((), names, n_rows))

    def batches_keeping(
        self, keep: Sequence[str], names: Iterable[str] | None = None, n_rows: int | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Each batch, with a Table of the `keep` columns as stored: as text, for a CSV file."""
        columns = self._chosen(names)
        kept = self.stored_schema(keep)
        needed = [*(column.name for column in columns), *keep, *filter(None, [self.target])]
        least, most = _BATCH_ROWS
        n_rows = n_rows or min(max(least, _BATCH_CELLS // max(1, len(needed))), most)
        n_threads = count_threads(self.n_threads)
        self.n_skipped = 0
        numbers = {column.name for column in columns if column.takes_plain_numbers} - set(keep)
        batches = (
            own for file in self.sources for own in file.batches(needed, n_rows, n_threads, numbers)
        )
        for stored in read_ahead(batches, 1) if n_threads > 1 else batches:
            if not len((stored := self._labelled(stored)).table):
                continue
            batch = _typed(stored, columns, n_threads)
            levels = (
                batch[n].chunk(0).dictionary for n in self.unchecked if n in batch.schema.names
            )
            if any(spellings.any_has(own, spellings.NOT_A_WORD) for own in levels):
                self._check_categories()
            yield batch, stored.table.select(keep).cast(kept)

    def stored_schema(self, names: Sequence[str]) -> Any:
        """The Arrow schema of these columns when they are kept."""
        schemas = []
        for source in self.sources:
            types = dict(source.fields)
            for name in set(names) - types.keys():
                raise no_such_column(name, types, source.file.label)
            schemas.append(pa.schema({name: _kept_type(types[name]) for name in names}))
        try:
            return pa.unify_schemas(schemas, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.schema(dict.fromkeys(names, pa.string()))

    def _labelled(self, stored: Stored) -> Stored:
        if self.target is None:
            return stored
        absent = convert(stored, self.columns[self.target]).is_null(nan_is_null=True)
        self.n_skipped += absent.true_count
        return stored.only(spellings.where(pc.invert(absent))) if absent.true_count else stored

    def read(self, names: Iterable[str] | None = None) -> Any:
        """All rows as a pyarrow Table, with a chunk for each batch."""
        types = {column.name: column.type for column in self._chosen(names)}
        return pa.concat_tables(list(self.batches(types)) or [pa.schema(types).empty_table()])


def _typed(stored: Stored, columns: list[FileColumn], n_threads: int) -> Any:
    def attempt(column: FileColumn) -> Any:
        try:
            return convert(stored, column)
        except pa.ArrowException as error:
            return ValueError(f"Cannot read column {column.name!r} of {stored.label}: {error}")
        except ValueError as error:
            return error

    is_slow = any(column.tidy for column in columns) and len(stored.table) >= _BATCH_ROWS[0]
    arrays = run_jobs(attempt, columns, n_threads if is_slow else 1)
    for array in arrays:  # The error is the first column's, whichever thread was first.
        if isinstance(array, ValueError):
            raise array
    if not columns:
        return stored.table.select([])
    return pa.Table.from_arrays(arrays, [column.name for column in columns])
