"""Identify what was passed as X, and check its shape and its column labels."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pyarrow

from fasttree.data.column_types import Column, column_from_array
from fasttree.data.dataframes import open_columns, view_as_array
from fasttree.data.levels import LevelColumn
from fasttree.data.numeric import is_missing, list_to_array
from fasttree.data.table import ArrayTable, DeviceTable, SparseTable, Table
from fasttree.device import current_device, is_on_device
from fasttree_kernels.records import MAX_ROWS


@dataclass(frozen=True)
class PlainFrame:
    """A minimal frame of numeric and categorical columns, which needs no data frame library."""

    columns: dict[str, np.ndarray | LevelColumn]

    def __getitem__(self, rows: np.ndarray) -> "PlainFrame":
        return PlainFrame({name: column[rows] for name, column in self.columns.items()})

    @property
    def shape(self) -> tuple[int, int]:
        (n_rows,) = set(map(len, self.columns.values()))
        return n_rows, len(self.columns)


class Input(NamedTuple):
    """An X in memory, before its column types are known. It has `numbers`, `open_columns` or both.

    Attributes
    ----------
    shape : (n_rows, n_features)
    labels : tuple or None
        A frame's column labels, which may have any type.
    numbers : Table or None
        All of X as a table that still lacks its schema, if X is one block of numbers.
    open_columns : callable or None
        Returns the columns one by one. None if X is sparse or on the GPU.
    """

    shape: tuple[int, int]
    labels: tuple[Any, ...] | None
    numbers: Table | None
    open_columns: Callable[[], list[Column]] | None


def is_collection(X: Any) -> bool:
    """Whether X is a Dask array or frame, without importing Dask."""
    return hasattr(type(X), "to_delayed")


def is_sparse(X: Any) -> bool:
    """Whether X is one of SciPy's sparse matrices or arrays, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def is_paths(X: Any) -> bool:
    """Whether X is a path or a list of paths."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, str | os.PathLike)


def refers_to_files(X: Any) -> bool:
    """Whether X is a path, a list of paths or opened `Files`, without importing their reader."""
    return is_paths(X) or hasattr(type(X), "batches_keeping")


def is_sparse_rows(X: Any) -> bool:
    """Whether X is the rows of libsvm files, without importing their reader."""
    return hasattr(type(X), "take_columns")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead: X has shape "
            f"{shape}. Reshape your data with X.reshape(-1, 1) if it is a single feature, or "
            "X.reshape(1, -1) if it is a single sample. From a data frame, select "
            "frame[[column]] or frame.iloc[[row]]."
        )
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must be rows by columns.")
    if 0 in shape:
        raise ValueError(
            f"Found array with 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(
            f"X has {shape[0]:,} rows, but at most {MAX_ROWS:,} are supported. Use fewer."
        )


def _array_input(array: Any) -> Input:
    check_shape(array.shape)
    numbers = ArrayTable(array) if array.dtype.kind in "biuf" else None
    labels = range(array.shape[1])
    return Input(array.shape, None, numbers, lambda: list(map(column_from_array, array.T, labels)))


def _frame_input(frame: nw.DataFrame[Any]) -> Input:
    check_shape(frame.shape)
    labels: tuple[Any, ...] = tuple(frame.columns)
    unnamed = [label for label in labels if not isinstance(label, str)]
    if 0 < len(unnamed) < len(labels):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"a column named {unnamed[0]!r}. Use X.columns = X.columns.astype(str)."
        )
    if unnamed:  # A label of NaN would not equal itself at predict time.
        labels = tuple(None if is_missing(label) else label for label in labels)
    array = view_as_array(frame)
    numbers = None if array is None else ArrayTable(array, labels)
    return Input(frame.shape, labels, numbers, lambda: open_columns(frame))


def identify_input(X: Any) -> Input:
    """Find out which kind of table X is, and check its shape. X must be in memory."""
    if type(X) is np.ndarray or isinstance(X, np.ma.MaskedArray):
        return _array_input(X)
    if isinstance(X, list | tuple):
        return _array_input(list_to_array(X))
    if isinstance(X, PlainFrame):
        check_shape(X.shape)
        return Input(X.shape, tuple(X.columns), None, lambda: list(X.columns.values()))
    if is_sparse(X):
        check_shape(X.shape)
        return Input(X.shape, None, SparseTable(X), None)
    if is_on_device(X):
        array = current_device().adopt(X)
        check_shape(array.shape)
        return Input(array.shape, None, DeviceTable(array), None)
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it into memory first.")
    if isinstance(frame, nw.DataFrame):
        return _frame_input(frame)
    return _array_input(np.asarray(X))
