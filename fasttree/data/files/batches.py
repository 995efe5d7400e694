"""`Files`: opened files, read as batches of typed columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from fasttree.data.files import parse
from fasttree.data.files.cell_errors import raise_together
from fasttree.data.files.convert import convert_column
from fasttree.data.files.decide import check_categories
from fasttree.data.files.file_column import FileColumn, no_such_column_error
from fasttree.data.files.file_formats import RawBatch, Source, is_text
from fasttree.data.files.options import Reading
from fasttree.data.files.prefetch import read_ahead
from fasttree.data.files.totals import refuse_total
from fasttree.public import with_plain_signatures
from fasttree.threads import count_threads, run_jobs

_BATCH_CELLS = 1 << 21
_BATCH_ROWS = (1 << 10, 1 << 18)  # The bounds of a batch's default length.


@with_plain_signatures
@dataclass
class Files:
    """One table in one or more files. `open_files` makes it.

    Attributes
    ----------
    columns : dict of str to FileColumn
        How each column is read. They have the order and the names of the first file, or of the
        fitted model.
    left_out : dict of str to str
        The reason for each column that was left out without being named in `drop`.
    target : str or None
        Rows that lack a value in this column are skipped.
    unchecked : tuple of str
        Columns that were taken for categories because they began with words. If a later batch has
        numbers in one, a pass checks that they are few.
    n_skipped : int
        How many rows the latest pass has skipped.
    refuses_totals : bool
        Whether a pass raises for a last row of sums.
    """

    sources: tuple[Source, ...]
    columns: dict[str, FileColumn]
    left_out: dict[str, str]
    reading: Reading
    target: str | None
    n_threads: int | None
    unchecked: tuple[str, ...]
    n_skipped: int = 0
    refuses_totals: bool = True

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def n_rows(self) -> int | None:
        """The number of stored rows, skipped ones included. None for CSV and Arrow streams."""
        lengths = [source.n_rows for source in self.sources]
        return None if None in lengths else sum(filter(None, lengths))

    @property
    def n_bytes(self) -> int:
        """The size of the files on disk. A part counts its entire file."""
        return sum(source.n_bytes for source in self.sources)

    @property
    def is_text(self) -> bool:
        """Whether each pass parses CSV."""
        return any(source.dialect for source in self.sources)

    def batches(
        self, names: Iterable[str] | None = None, n_rows: int | None = None
    ) -> Iterator[pa.Table]:
        """Read the rows in file order, a batch at a time.

        Parameters
        ----------
        names : iterable of str, optional
            The columns to read. By default, all.
        n_rows : int, optional
            The most rows in a batch. By default, that depends on the number of columns.

        Returns
        -------
        iterator of pyarrow.Table
            Each has at least one row.
        """
        return (batch for batch, _ in self.batches_keeping((), names, n_rows))

    def batches_keeping(
        self, keep: Sequence[str], names: Iterable[str] | None = None, n_rows: int | None = None
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Read batches, each with some columns left as the file has them.

        Parameters
        ----------
        keep : list of str
            The columns to leave unconverted. Those of a CSV file stay text.
        names : iterable of str, optional
            As in `batches`.
        n_rows : int, optional
            As in `batches`.

        Returns
        -------
        iterator of (pyarrow.Table, pyarrow.Table)
            Each batch, and the `keep` columns of the same rows.
        """
        columns = self._select(names)
        keep_schema = self.stored_schema(keep)
        n_threads = count_threads(self.n_threads)
        self.n_skipped = 0
        for raw in self._raw_batches(list(columns.values()), keep, n_rows, n_threads):
            raw = self._skip_rows_without_target(raw)
            if not len(raw.table):
                continue
            batch = _convert_batch(raw, columns, n_threads)
            if self._casts_doubt_on_categories(batch):
                self._check_categories()
            yield batch, raw.table.select(keep).cast(keep_schema)

    def read(self, names: Iterable[str] | None = None) -> pa.Table:
        """Read all rows at once.

        Parameters
        ----------
        names : iterable of str, optional
            The columns to read. By default, all.

        Returns
        -------
        pyarrow.Table
            It has a chunk for each batch.
        """
        types = {name: column.type for name, column in self._select(names).items()}
        return pa.concat_tables(list(self.batches(types)) or [pa.schema(types).empty_table()])

    def parts(self, least_rows: int = 1) -> list["Files"]:
        """Divide the rows into parts that can be pickled and read separately.

        Parameters
        ----------
        least_rows : int, default=1
            The row groups of a Parquet file are joined until they have this many rows.

        Returns
        -------
        list of Files
            One for each file or run of row groups, in order.
        """
        self._check_categories()  # A part cannot do that, since it sees only some of the rows.
        pieces = (piece for source in self.sources for piece in source.split(least_rows))
        return [replace(self, sources=(piece,)) for piece in pieces]

    def stored_schema(self, names: Sequence[str]) -> pa.Schema:
        """Find the types that `batches_keeping` gives to the columns that it keeps.

        Parameters
        ----------
        names : list of str
            The columns to keep.

        Returns
        -------
        pyarrow.Schema
            If the files' types cannot be reconciled, all the columns are strings.
        """
        schemas = []
        for source in self.sources:
            types = dict(source.fields)
            if unknown := set(names) - types.keys():
                raise no_such_column_error(unknown.pop(), types, source.file.label)
            schemas.append(pa.schema({name: _type_when_kept(types[name]) for name in names}))
        try:
            return pa.unify_schemas(schemas, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.schema(dict.fromkeys(names, pa.string()))

    def _select(self, names: Iterable[str] | None) -> dict[str, FileColumn]:
        try:
            return {name: self.columns[name] for name in (self.columns if names is None else names)}
        except KeyError as error:
            raise no_such_column_error(error.args[0], self.columns) from None

    def _raw_batches(
        self, columns: list[FileColumn], keep: Sequence[str], n_rows: int | None, n_threads: int
    ) -> Iterator[RawBatch]:
        names = [*(column.name for column in columns), *keep]
        if self.target:
            names.append(self.target)
        if not n_rows:
            min_rows, max_rows = _BATCH_ROWS
            n_rows = min(max(min_rows, _BATCH_CELLS // max(1, len(names))), max_rows)
        numbers = {column.name for column in columns if column.takes_plain_numbers} - set(keep)
        batches = (
            batch
            for source in self.sources
            for batch in source.batches(
                names, n_rows, n_threads, numbers, partial(refuse_total, self, source)
            )
        )
        return read_ahead(batches, 1) if n_threads > 1 else batches

    def _skip_rows_without_target(self, raw: RawBatch) -> RawBatch:
        if self.target is None:
            return raw
        is_missing = convert_column(raw, self.columns[self.target]).is_null(nan_is_null=True)
        self.n_skipped += is_missing.true_count
        return raw.without(is_missing)

    def _casts_doubt_on_categories(self, batch: pa.Table) -> bool:
        """Whether one of the `unchecked` columns has a level that looks like a number or a date."""
        return any(
            parse.may_hold_values(batch[name].chunk(0).dictionary)
            for name in set(self.unchecked).intersection(batch.column_names)
        )

    def _check_categories(self) -> None:
        target = self.columns[self.target] if self.target else None
        check_categories(self.sources, self.unchecked, self.reading, target)
        self.unchecked = ()


def _type_when_kept(dtype: pa.DataType | None) -> pa.DataType:
    if dtype is None or is_text(dtype):
        return pa.string()
    return _type_when_kept(dtype.value_type) if pa.types.is_dictionary(dtype) else dtype


def _convert_batch(raw: RawBatch, columns: dict[str, FileColumn], n_threads: int) -> pa.Table:
    """If several columns fail, the error names them in order, whatever the threads' timing."""
    if not columns:
        return raw.table.select([])  # This keeps the number of rows.

    def convert_or_fail(column: FileColumn) -> pa.Array | ValueError:
        try:
            return convert_column(raw, column)
        except pa.ArrowException as error:
            return ValueError(f"Cannot read column {column.name!r} of {raw.label}: {error}")
        except ValueError as error:
            return error

    min_rows, _ = _BATCH_ROWS
    is_worth_threads = (
        any(column.tidy for column in columns.values()) and len(raw.table) >= min_rows
    )
    results = run_jobs(
        convert_or_fail, list(columns.values()), n_threads if is_worth_threads else 1
    )
    raise_together([result for result in results if isinstance(result, ValueError)])
    return pa.Table.from_arrays(results, list(columns))
