"""One way to read any table as numbers, a piece at a time and without rounding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.values import (
    ColumnLabels,
    NumberColumn,
    Selection,
    check_numeric,
    float_type,
    has_huge_integers,
    read_column,
    readable,
)
from fasttree.device import array_module, to_host

if TYPE_CHECKING:
    from fasttree.data.schema import Schema

Columns = np.ndarray | list[np.ndarray]
Stored = tuple[np.ndarray, np.ndarray, np.ndarray]

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def select(numbers: np.ndarray) -> Selection:
    """Rising numbers as a slice if they are consecutive, since that selects without a copy."""
    first = int(numbers[0])
    last = int(numbers[-1])
    return slice(first, last + 1) if last - first + 1 == len(numbers) else numbers


def take_block(array: np.ndarray, rows: Selection, features: Selection) -> np.ndarray:
    is_integer = isinstance(features, slice) and features in (slice(None), slice(0, array.shape[1]))
    if is_integer and type(array) is type(rows) is np.ndarray and array.flags.c_contiguous:
        return array.take(rows, axis=0)  # Several times quicker than indexing, for short rows.
    crossed = isinstance(rows, np.ndarray) and isinstance(features, np.ndarray)
    return array[rows[:, None] if crossed else rows, features]  # type: ignore[index]


class Table(ABC):
    """A validated table, as numbers. Any thread may read it.

    shape          (n_rows, n_features), neither of them 0
    schema         its names, and what the numbers of each column stand for
    float_type     float32 if that holds every value of the columns' types, else float64
    on_card        it lies in GPU memory, from which `columns` and `rows` fetch what they need
    """

    shape: tuple[int, int]
    schema: "Schema"
    float_type: np.dtype
    on_device = False

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def feature_names(self) -> np.ndarray | None:
        return self.schema.names

    def _numbers(self, features: Selection) -> Sequence[int]:
        return range(self.shape[1])[features] if isinstance(features, slice) else features.tolist()

    @abstractmethod
    def columns(self, rows: Selection, features: Selection) -> Columns:
        """One vector per feature, of a native numeric type, with NaN for missing.

        They are views where the input allows it. A selection is a slice or an array of numbers.
        """

    def rows(self, start: int, stop: int) -> np.ndarray:
        """(stop - start, n_features) of `float_type`, with any strides, perhaps read-only."""
        columns = self.columns(slice(start, stop), slice(None))
        n_rows = stop - start
        if isinstance(columns, np.ndarray) or n_rows % 256:
            return np.asarray(columns, self.float_type).T
        # Columns that lie a power of two apart evict each other from cache as a row is read.
        padded = np.empty((len(columns), n_rows + 16), self.float_type)
        return np.stack(columns, out=padded[:, :n_rows], casting="unsafe").T

    def rows_for_device(self, start: int, stop: int) -> Any:
        """As `rows`, but left in GPU memory if they are there."""
        return self.rows(start, stop)


class ArrayTable(Table):
    def __init__(self, array: Any, labels: ColumnLabels | None = None) -> None:
        self._array = array
        self._labels = labels
        self.shape = array.shape
        self._is_ready = type(array) is np.ndarray and array.dtype in _FLOATS
        self.float_type = array.dtype if self._is_ready else float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        if self._is_ready and isinstance(rows, slice) and isinstance(features, np.ndarray):
            return [self._array[rows, feature] for feature in self._numbers(features)]
        block = take_block(self._array, rows, features)
        if self._is_ready:
            return block.T
        numbers = self._numbers(features)
        return readable(block, [self._labels[f] for f in numbers] if self._labels else numbers).T

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._array[start:stop] if self._is_ready else super().rows(start, stop)


class DeviceTable(Table):
    on_device = True

    def __init__(self, array: Any) -> None:
        check_numeric(array.dtype, 0)
        self._array = array
        self.shape = array.shape
        self.float_type = float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        block = to_host(take_block(self._array, rows, features))
        return readable(block, self._numbers(features)).T

    def rows_for_device(self, start: int, stop: int) -> Any:
        block = self._array[start:stop]
        if has_huge_integers(block):
            return self.rows(start, stop)  # This refuses those that would be rounded.
        return block.astype(self.float_type, copy=False)


class SparseTable(Table):
    """A SciPy matrix of any format. Only the block that is asked for is ever dense."""

    def __init__(self, matrix: Any) -> None:
        check_numeric(matrix.dtype, 0)
        self._matrix = matrix
        self.shape = matrix.shape
        self.float_type = float_type(matrix.dtype)

    @cached_property
    def _by_rows(self) -> Any:
        matrix = self._matrix
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy trusts their indices, as kernels do.
            matrix = type(matrix)(matrix)  # The check may replace this one's arrays.
            matrix.check_format(full_check=True)
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def stored(self, start: int, stop: int) -> Stored:
        """Some rows in compressed form, each cell at most once.

        They are where each row's entries begin and the last row's end, then the entries' features,
        both int64, and their float64 values.
        """
        matrix = self._by_rows
        bounds = matrix.indptr[start : stop + 1].astype(np.int64)
        own = slice(bounds[0], bounds[-1])
        features = matrix.indices[own].astype(np.int64)
        values = matrix.data[own]
        if has_huge_integers(values) or values.itemsize > 8:
            readable(values[None], features.tolist())  # This refuses those that would be rounded.
        return bounds - bounds[0], features, values.astype(np.float64)

    def compressed_columns(self, rows: Selection) -> Any:
        """Some rows as a CSC matrix, each cell at most once."""
        return self._by_rows[rows].tocsc()

    @cached_property
    def _by_columns(self) -> Any:
        return self._by_rows.tocsc()

    def columns(self, rows: Selection, features: Selection) -> Columns:
        numbers = self._numbers(features)
        n_rows = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        # The first cut copies the smaller share of the stored values.
        if n_rows * self.shape[1] <= len(numbers) * len(self):
            block = self._by_rows[rows][:, features]
        else:
            block = self._by_columns[:, features].tocsr()[rows]
        return readable(block.toarray(order="F"), numbers).T

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = readable(self._by_rows[start:stop].toarray(), range(self.shape[1]))
        return block.astype(self.float_type, copy=False)


class ColumnTable(Table):
    """Columns that lie apart. `labels` name them in errors."""

    def __init__(self, columns: list[NumberColumn], labels: ColumnLabels, n_rows: int) -> None:
        self._columns = columns
        self._labels = labels
        self.shape = (n_rows, len(columns))
        self.float_type = np.result_type(*map(float_type, {column.dtype for column in columns}))

    def columns(self, rows: Selection, features: Selection) -> Columns:
        numbers = self._numbers(features)
        return [read_column(self._columns[f], rows, self._labels[f]) for f in numbers]


class RecodedTable(Table):
    """A sparse table or one on the card, with the numbers of some features taken as levels."""

    def __init__(self, table: Table, levels: dict[int, Levels]) -> None:
        self._table = table
        self._levels = levels
        self.shape = table.shape
        self.float_type = table.float_type
        self.on_device = table.on_device

    def columns(self, rows: Selection, features: Selection) -> Columns:
        pairs = zip(self._numbers(features), self._table.columns(rows, features), strict=True)
        return [self._levels[f].look_up(own) if f in self._levels else own for f, own in pairs]

    def _recode(self, block: Any) -> Any:
        block = block.copy()
        for feature, levels in self._levels.items():
            block[:, feature] = levels.look_up(block[:, feature], array_module(block))
        return block

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._recode(self._table.rows(start, stop))

    def rows_for_device(self, start: int, stop: int) -> Any:
        return self._recode(self._table.rows_for_device(start, stop))
