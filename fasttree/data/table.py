"""`Table`: one interface that reads any X as numbers, a block at a time and without rounding."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.numeric import (
    ColumnLabels,
    NumberColumn,
    Selection,
    as_exact_numbers,
    check_numeric,
    float_type,
    has_huge_integers,
    read_column,
)
from fasttree.data.schema import Schema
from fasttree.device import array_module, current_device, to_host

Columns = np.ndarray | list[np.ndarray]  # One vector for each feature.

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def as_selection(numbers: np.ndarray) -> Selection:
    """Turn increasing numbers into a slice if they are consecutive, since a slice needs no copy."""
    first = int(numbers[0])
    last = int(numbers[-1])
    return slice(first, last + 1) if last - first + 1 == len(numbers) else numbers


def take_block(array: np.ndarray, rows: Selection, features: Selection) -> np.ndarray:
    """The block of `array` at these rows and features."""
    n_features = array.shape[1]
    takes_many = isinstance(features, slice) and 3 * len(range(n_features)[features]) >= n_features
    if takes_many and type(array) is type(rows) is np.ndarray and array.flags.c_contiguous:
        # For short rows, this is several times faster than indexing.
        return array.take(rows, axis=0)[:, features]
    if isinstance(rows, np.ndarray) and isinstance(features, np.ndarray):
        return array[rows[:, None], features]
    return array[rows, features]


class Table(ABC):
    """A validated table, as numbers. Any thread may read it.

    Attributes
    ----------
    shape : (n_rows, n_features)
        Neither is 0.
    schema : Schema
        The column labels, and what the numbers of each column stand for.
    float_type : dtype
        float32 if that holds every value of the columns' dtypes, else float64.
    on_device : bool
        Whether the table is in GPU memory. If so, `columns` and `rows` download what they need.
    counted : ndarray of shape (n_rows,), dtype bool, or None
        The rows of positive weight, or None if all have one. Only they decide the levels, the
        units of time and the bin edges. The others are still read and encoded as they are.
    """

    shape: tuple[int, int]
    schema: Schema
    float_type: np.dtype
    on_device = False
    counted: np.ndarray | None = None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def n_counted(self) -> int:
        return len(self) if self.counted is None else int(np.count_nonzero(self.counted))

    @property
    def feature_names(self) -> np.ndarray | None:
        return self.schema.names

    def _feature_numbers(self, features: Selection) -> Sequence[int]:
        return range(self.shape[1])[features] if isinstance(features, slice) else features.tolist()

    @abstractmethod
    def columns(self, rows: Selection, features: Selection) -> Columns:
        """Read a block by columns.

        Parameters
        ----------
        rows, features : slice or ndarray of integers

        Returns
        -------
        ndarray or list of ndarray
            One vector per feature, of a native numeric dtype, with NaN for missing values. They
            are views where the input allows it.
        """

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Read consecutive rows as the numbers that trees compare.

        Parameters
        ----------
        start, stop : int
            The first row, and the one after the last.

        Returns
        -------
        ndarray of shape (stop - start, n_features), dtype `float_type`
            It may have any strides, and may be read-only.
        """
        columns = self.columns(slice(start, stop), slice(None))
        n_rows = stop - start
        if isinstance(columns, np.ndarray) or n_rows % 256:
            return np.asarray(columns, self.float_type).T
        # Pad the columns. A power of two apart, they would evict each other from the cache.
        padded = np.empty((len(columns), n_rows + 16), self.float_type)
        return np.stack(columns, out=padded[:, :n_rows], casting="unsafe").T

    def rows_for_device(self, start: int, stop: int) -> Any:
        """As `rows`, but left in GPU memory if they are there."""
        return self.rows(start, stop)

    def view_column(self, feature: int) -> Any:
        """All rows of a feature where they lie, or None if kernels cannot read them there.

        Unlike `columns`, it does not check for integers that float64 would round.
        """
        return None

    def as_sparse_table(self) -> "SparseTable | None":
        """The numbers that trees compare, if they are stored sparse. It may lack the schema."""
        return None


def _if_readable(column: Any) -> np.ndarray | None:
    is_plain = type(column) is np.ndarray and column.dtype.isnative
    return column if is_plain and (column.dtype.kind != "f" or column.dtype in _FLOATS) else None


class ArrayTable(Table):
    """A NumPy array of numbers, which may be masked. `labels` name the columns in errors."""

    def __init__(self, array: Any, labels: ColumnLabels | None = None) -> None:
        self._array = array
        self._labels = labels
        self.shape = array.shape
        self._is_plain_float = type(array) is np.ndarray and array.dtype in _FLOATS
        self.float_type = array.dtype if self._is_plain_float else float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        if self._is_plain_float and isinstance(rows, slice) and isinstance(features, np.ndarray):
            return [self._array[rows, feature] for feature in self._feature_numbers(features)]
        block = take_block(self._array, rows, features)
        if self._is_plain_float:
            return block.T
        numbers = self._feature_numbers(features)
        labels = [self._labels[feature] for feature in numbers] if self._labels else numbers
        return as_exact_numbers(block, labels).T

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._array[start:stop] if self._is_plain_float else super().rows(start, stop)

    def view_column(self, feature: int) -> Any:
        return _if_readable(self._array[:, feature])


class DeviceTable(Table):
    """An array of numbers in GPU memory."""

    on_device = True

    def __init__(self, array: Any) -> None:
        check_numeric(array.dtype, 0)
        self._array = array
        self._fence = current_device().fence()
        self.shape = array.shape
        self.float_type = float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        with self._fence.passed():
            block = to_host(take_block(self._array, rows, features))
        return as_exact_numbers(block, self._feature_numbers(features)).T

    def rows_for_device(self, start: int, stop: int) -> Any:
        block = self._array[start:stop]
        if has_huge_integers(block):
            return self.rows(start, stop)  # Raises if one would be rounded.
        return block.astype(self.float_type, copy=False)

    def view_column(self, feature: int) -> Any:
        """Of float16 it is a wider copy, which also stays on the device."""
        column = self._array[:, feature]
        return column.astype(np.float32) if column.dtype == np.float16 else column


class CsrRows(NamedTuple):
    """Some sparse rows in CSR form.

    Attributes
    ----------
    row_starts : ndarray of shape (n_rows + 1,), dtype int64
        Where each row's entries begin, and where those of the last row end.
    features : ndarray of shape (n_entries,), dtype int64
    values : ndarray of shape (n_entries,), dtype float64
    """

    row_starts: np.ndarray
    features: np.ndarray
    values: np.ndarray


def _check_exact(values: np.ndarray, features: np.ndarray) -> None:
    if has_huge_integers(values) or values.itemsize > 8:
        as_exact_numbers(values[None], features.tolist())  # Raises if one would be rounded.


def _take_csr_rows(matrix: Any, start: int, stop: int) -> CsrRows:
    row_starts = matrix.indptr[start : stop + 1].astype(np.int64)
    entries = slice(row_starts[0], row_starts[-1])
    features = matrix.indices[entries].astype(np.int64)
    values = matrix.data[entries]
    _check_exact(values, features)
    return CsrRows(row_starts - row_starts[0], features, values.astype(np.float64))


class Markers(NamedTuple):
    """The numbers that mean missing in a feature. They are looked up as `Levels` are."""

    numbers: np.ndarray

    def look_up(self, values: Any, xp: Any = np) -> Any:
        return xp.where(xp.isin(values, xp.asarray(self.numbers)), np.nan, values)


class SparseTable(Table):
    """A SciPy matrix of any format. Only the block that is asked for is ever dense."""

    def __init__(self, matrix: Any) -> None:
        check_numeric(matrix.dtype, 0)
        self._matrix = matrix
        self.shape = matrix.shape
        self.float_type = float_type(matrix.dtype)

    @cached_property
    def _csr_as_stored(self) -> Any:
        """CSR whose indices are in range, but may be unsorted or repeat."""
        matrix = self._matrix
        # Neither SciPy's routines nor our kernels check the indices of these formats.
        if matrix.format in ("csr", "csc", "bsr"):
            matrix = copy.copy(matrix)  # The check may replace its arrays.
            matrix.check_format(full_check=True)
            if not matrix.indptr[-1] and matrix.indptr.any():  # The check passes over this.
                raise ValueError("indptr must be a non-decreasing sequence")
        return matrix.tocsr()

    @cached_property
    def _csr(self) -> Any:
        """CSR whose indices rise within each row."""
        matrix = self._csr_as_stored
        matrix = type(matrix)(matrix)  # A shallow copy without SciPy's flags, which may be stale.
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    @property
    def n_stored(self) -> int:
        return len(self._csr_as_stored.data)

    def as_sparse_table(self) -> "SparseTable":
        return self

    def csr_rows(self, start: int, stop: int) -> CsrRows:
        """Consecutive rows, with at most one entry for each cell."""
        return _take_csr_rows(self._csr, start, stop)

    def csr_rows_as_stored(self, start: int, stop: int) -> CsrRows:
        """As `csr_rows`, without the cost of sorting. A cell may have several entries."""
        return _take_csr_rows(self._csr_as_stored, start, stop)

    def take_cells(self, rows: Selection, features: np.ndarray) -> Any:
        """The block at these rows and features, as a CSR matrix."""
        self.check_exact()  # While errors can still name the right column.
        return self._csr_as_stored[:, features][rows]

    def take_features(self, features: np.ndarray) -> "SparseTable":
        """A table of these features alone."""
        return SparseTable(self.take_cells(slice(None), features))

    def check_exact(self) -> None:
        """Raise if float64 would round a stored value."""
        _check_exact(self._csr_as_stored.data, self._csr_as_stored.indices)

    def with_levels(self, levels: Mapping[int, Levels | Markers]) -> "SparseTable":
        """The table with the numbers of their `levels` in place of some features' values.

        Where level 0 does not have the number 0, the feature is then stored in every row.
        """
        from scipy import sparse  # The caller has imported it.

        self.check_exact()
        others = sparse.csc_array(self.csc, dtype=np.float64, copy=True)
        cells = []
        for feature, feature_levels in levels.items():
            entries = slice(*others.indptr[feature : feature + 2])
            rows = others.indices[entries]
            numbers = feature_levels.look_up(np.append(others.data[entries], 0))
            others.data[entries] = 0
            if numbers[-1] != 0:
                column = np.full(len(self), numbers[-1])
                column[rows] = numbers[:-1]
                rows, numbers = np.arange(len(self)), column
            cells.append((numbers[: len(rows)], rows, np.full(len(rows), feature)))
        values, rows, features = map(np.concatenate, zip(*cells, strict=True))
        return SparseTable(others + sparse.csc_array((values, (rows, features)), self.shape))

    @cached_property
    def csc(self) -> Any:
        """A CSC copy of `float_type`, whose rows rise within each column. It stores no 0."""
        matrix = self._csr_as_stored.tocsc()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if has_huge_integers(matrix.data) or matrix.data.itemsize > 8:
            _check_exact(matrix.data, matrix.tocoo().col)
        return matrix.astype(self.float_type, copy=False)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        numbers = self._feature_numbers(features)
        n_rows = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        # Select first along the axis that leaves the smaller fraction of the values to copy.
        if n_rows * self.shape[1] <= len(numbers) * len(self):
            block = self._csr[rows][:, features]
        else:
            block = self.csc[:, features].tocsr()[rows]
        return as_exact_numbers(block.toarray(order="F"), numbers).T

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = as_exact_numbers(self._csr[start:stop].toarray(), range(self.shape[1]))
        return block.astype(self.float_type, copy=False)


class ColumnTable(Table):
    """Columns that are stored separately, as those of a frame are. `labels` name them in errors."""

    def __init__(self, columns: list[NumberColumn], labels: ColumnLabels, n_rows: int) -> None:
        self._columns = columns
        self._labels = labels
        self.shape = (n_rows, len(columns))
        self.float_type = np.result_type(*map(float_type, {column.dtype for column in columns}))

    def columns(self, rows: Selection, features: Selection) -> Columns:
        numbers = self._feature_numbers(features)
        return [read_column(self._columns[f], rows, self._labels[f]) for f in numbers]

    def view_column(self, feature: int) -> Any:
        return _if_readable(self._columns[feature])


class RecodedTable(Table):
    """A sparse or GPU table in which some features' values are levels, or may mean missing."""

    def __init__(self, table: Table, levels: Mapping[int, Levels | Markers]) -> None:
        self._table = table
        self._levels = levels
        self.shape = table.shape
        self.float_type = table.float_type
        self.on_device = table.on_device

    def columns(self, rows: Selection, features: Selection) -> Columns:
        columns = self._table.columns(rows, features)
        return [
            self._levels[feature].look_up(column) if feature in self._levels else column
            for feature, column in zip(self._feature_numbers(features), columns, strict=True)
        ]

    def _recode(self, block: Any) -> Any:
        block = block.copy()
        for feature, levels in self._levels.items():
            block[:, feature] = levels.look_up(block[:, feature], array_module(block))
        return block

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._recode(self._table.rows(start, stop))

    def rows_for_device(self, start: int, stop: int) -> Any:
        return self._recode(self._table.rows_for_device(start, stop))

    def view_column(self, feature: int) -> Any:
        return None if feature in self._levels else self._table.view_column(feature)

    def as_sparse_table(self) -> SparseTable | None:
        return self._sparse_table

    @cached_property
    def _sparse_table(self) -> SparseTable | None:
        table = self._table.as_sparse_table()
        return table.with_levels(self._levels) if table and self._levels else table
