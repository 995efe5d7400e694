"""One way to read any table of numbers, a piece at a time and without rounding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from fasttree.data.frames import common_float_type, open_columns, read_column
from fasttree.data.values import (
    check_numeric,
    float_type,
    has_huge_integers,
    list_to_array,
    objects_to_floats,
    readable,
)
from fasttree.device import current_device, is_on_card, to_host
from fasttree_kernels.records import MAX_ROWS

Selection = slice | np.ndarray
Columns = np.ndarray | list[np.ndarray]

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def select(numbers: np.ndarray) -> Selection:
    """Rising numbers as a slice if they are consecutive, since that selects without a copy."""
    first, last = int(numbers[0]), int(numbers[-1])
    return slice(first, last + 1) if last - first + 1 == len(numbers) else numbers


def take_block(array: np.ndarray, rows: Selection, features: Selection) -> np.ndarray:
    crossed = isinstance(rows, np.ndarray) and isinstance(features, np.ndarray)
    return array[rows[:, None] if crossed else rows, features]  # type: ignore[index]


class Table(ABC):
    """A validated table. Any thread may read it.

    shape          (n_rows, n_features), neither of them 0
    feature_names  (n_features,) object array of str, or None
    float_type     float32 if that holds every value of the columns' types, else float64
    on_card        it lies in GPU memory, from which `columns` and `rows` fetch what they need
    """

    shape: tuple[int, int]
    feature_names: np.ndarray | None = None
    float_type: np.dtype
    on_card = False

    def __len__(self) -> int:
        return self.shape[0]

    def _numbers(self, features: Selection) -> Sequence[int]:
        return range(self.shape[1])[features] if isinstance(features, slice) else features.tolist()

    @abstractmethod
    def columns(self, rows: Selection, features: Selection) -> Columns:
        """One vector per feature, of a native numeric type, with NaN for missing.

        They are views where the input allows it. A selection is a slice or an array of numbers.
        """

    def rows(self, start: int, stop: int) -> np.ndarray:
        """(stop - start, n_features) of `float_type`, with any strides, perhaps read-only."""
        return np.asarray(self.columns(slice(start, stop), slice(None)), self.float_type).T

    def rows_for_card(self, start: int, stop: int) -> Any:
        """As `rows`, but left in GPU memory if they are there."""
        return self.rows(start, stop)


class ArrayTable(Table):
    def __init__(self, array: np.ndarray) -> None:
        self._array, self.shape = array, (array.shape[0], array.shape[1])
        self._is_ready = type(array) is np.ndarray and array.dtype in _FLOATS
        self.float_type = array.dtype if self._is_ready else float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        if self._is_ready and isinstance(rows, slice) and isinstance(features, np.ndarray):
            return [self._array[rows, feature] for feature in self._numbers(features)]
        block = take_block(self._array, rows, features)
        return (block if self._is_ready else readable(block, self._numbers(features))).T

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._array[start:stop] if self._is_ready else super().rows(start, stop)


class CardTable(Table):
    on_card = True

    def __init__(self, array: Any) -> None:
        _check_shape(array.shape)
        check_numeric(array.dtype, 0)
        self._array, self.shape, self.float_type = array, array.shape, float_type(array.dtype)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        block = to_host(take_block(self._array, rows, features))
        return readable(block, self._numbers(features)).T

    def rows_for_card(self, start: int, stop: int) -> Any:
        block = self._array[start:stop]
        if has_huge_integers(block):
            return self.rows(start, stop)  # This refuses those that would be rounded.
        return block.astype(self.float_type, copy=False)


class FrameTable(Table):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.shape, self._labels = frame.shape, frame.columns
        _check_shape(self.shape)
        self.feature_names = _feature_names(self._labels)
        self._columns = open_columns(frame)
        self.float_type = common_float_type(self._columns)

    def columns(self, rows: Selection, features: Selection) -> Columns:
        numbers = self._numbers(features)
        return [read_column(self._columns[f], rows, self._labels[f]) for f in numbers]


def _feature_names(labels: list[Any]) -> np.ndarray | None:
    others = [label for label in labels if not isinstance(label, str)]
    if 0 < len(others) < len(labels):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"a column named {others[0]!r}. Use X.columns = X.columns.astype(str)."
        )
    return None if others else np.array(labels, dtype=object)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead: X has shape "
            f"{shape}. Reshape your data with X.reshape(-1, 1) if it is a single feature, or "
            "X.reshape(1, -1) if it is a single sample."
        )
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must be rows by columns.")
    if 0 in shape:
        raise ValueError(
            f"Found array with 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows, but at most {MAX_ROWS:,} are supported.")


def _open_array(array: np.ndarray) -> ArrayTable:
    _check_shape(array.shape)
    if array.dtype.kind == "O":
        array = objects_to_floats(array, range(array.shape[1]))
    check_numeric(array.dtype, 0)
    return ArrayTable(array)


def as_table(X: Any) -> Table:
    """Validate an array, nested lists or a numeric data frame. A `Table` is returned as it is."""
    if type(X) is np.ndarray or isinstance(X, np.ma.MaskedArray):
        return _open_array(X)
    if isinstance(X, Table):
        return X
    if is_on_card(X):
        return CardTable(current_device().adopt(X))
    if isinstance(X, list | tuple):
        return _open_array(list_to_array(X))
    if issparse(X):
        raise TypeError("Sparse data was passed for X, but dense data is required: X.toarray().")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it into memory first.")
    return FrameTable(frame) if isinstance(frame, nw.DataFrame) else _open_array(np.asarray(X))
