"""Turn cells into numbers that kernels can read, and refuse any that float64 would round."""

import itertools
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas

ColumnLabels = Sequence[Any]
Selection = slice | np.ndarray  # Of rows or of features: a slice, or an array of their numbers.

EXACT_LIMIT = 2**53  # float64 holds every integer up to this.


@dataclass(frozen=True)
class LazyColumn:
    """A column of numbers that NumPy cannot view. `column[rows]` converts only those rows."""

    convert: Callable[[Selection], np.ndarray]
    dtype: np.dtype

    def __getitem__(self, rows: Selection) -> np.ndarray:
        return self.convert(rows)


NumberColumn = np.ndarray | LazyColumn


def float_type(dtype: np.dtype) -> np.dtype:
    """The narrower of float32 and float64 that holds every value of a numeric type."""
    fits_float32 = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype(np.float32 if fits_float32 else np.float64)


def not_numbers_error(label: Any, content: str) -> ValueError:
    return ValueError(f"Column {label!r} of X holds {content}; convert it to numbers or drop it.")


def check_numeric(dtype: np.dtype, label: Any) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {label!r} of X is {dtype}.")
    if dtype.kind not in "biuf":
        raise not_numbers_error(label, f"values of type {dtype}")


def _refuse_rounding(block: np.ndarray, is_rounded: np.ndarray, labels: ColumnLabels) -> None:
    if is_rounded.any():
        row, column = np.argwhere(is_rounded)[0]
        raise ValueError(
            f"Column {labels[column]!r} of X holds {block[row, column]!s}, which float64 cannot "
            "hold exactly, so different values could be taken for one. Subtract an offset from "
            "the column, or convert it to float64 yourself if the rounding does not matter."
        )


def has_huge_integers(block: Any) -> bool:
    """Whether float64 might round an integer of this NumPy or CuPy array."""
    if block.dtype.kind not in "iu" or block.dtype.itemsize != 8 or not block.size:
        return False
    return bool(block.max() > EXACT_LIMIT or block.min() < -EXACT_LIMIT)


def as_exact_numbers(block: np.ndarray, labels: ColumnLabels) -> np.ndarray:
    """Make a numeric block readable by kernels, or raise if float64 would round one of its values.

    Parameters
    ----------
    block : ndarray or masked array of shape (n_rows, n_columns)
    labels : sequence of length n_columns
        Name the columns in errors.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        In native byte order, with NaN for masked cells. It is `block` itself where that will do.
    """
    if isinstance(block, np.ma.MaskedArray):
        values = as_exact_numbers(block.filled(0), labels).astype(float_type(block.dtype))
        values[np.ma.getmaskarray(block)] = np.nan
        return values
    dtype = block.dtype
    if dtype.kind == "f" and dtype.char not in "fd":  # float16 or long double
        with np.errstate(over="ignore"):
            values = block.astype(float_type(dtype))
        if values.itemsize < dtype.itemsize:
            _refuse_rounding(block, (values != block) & ~np.isnan(block), labels)
        return values
    if has_huge_integers(block):
        with np.errstate(invalid="ignore"):
            values = block.astype(np.float64)
            overflows = values >= float(np.iinfo(dtype).max)
            _refuse_rounding(block, overflows | (values.astype(dtype) != block), labels)
    return block if dtype.isnative else block.astype(dtype.newbyteorder("="))


def read_column(column: NumberColumn, rows: Selection, label: Any) -> np.ndarray:
    """Some rows of one column, checked as by `as_exact_numbers`."""
    return as_exact_numbers(column[rows][:, None], [label])[:, 0]


def is_missing(cell: Any) -> bool:
    """Whether an object is None, pandas' NA, or a NaN or NaT of any type."""
    return cell is None or cell is getattr(get_pandas(), "NA", None) or bool(cell != cell)


def _object_to_float(cell: Any, label: Any) -> float:
    if not isinstance(cell, np.ndarray) and is_missing(cell):
        return np.nan
    if isinstance(cell, np.generic):
        check_numeric(cell.dtype, label)
    elif isinstance(cell, complex):
        check_numeric(np.dtype(complex), label)
    try:
        return float(cell)
    except TypeError as error:
        raise TypeError(f"Column {label!r} of X holds a value that is no number: {error}") from None
    except OverflowError:
        raise ValueError(f"Column {label!r} of X holds a number too large for float64.") from None


def _float_would_round(cell: Any) -> bool:
    if isinstance(cell, numbers.Integral):
        return int(cell) != float(cell)
    return isinstance(cell, Decimal) and cell != Decimal(float(cell))


def objects_to_floats(cells: np.ndarray, label: Any) -> np.ndarray:
    """A vector of objects other than text, as float64.

    A decimal becomes the nearest float. Only beyond `EXACT_LIMIT` is rounding refused.
    """
    values = np.array(
        [cell if type(cell) is float else _object_to_float(cell, label) for cell in cells.tolist()],
        np.float64,
    )
    is_huge = np.abs(values) >= EXACT_LIMIT
    is_rounded = np.zeros(len(values), bool)
    is_rounded[is_huge] = [_float_would_round(cell) for cell in cells[is_huge]]
    _refuse_rounding(cells[:, None], is_rounded[:, None], [label])
    return values


def as_objects(cells: Sequence[Any]) -> np.ndarray:
    """A vector of dtype object, even if the cells are sequences themselves."""
    return np.fromiter(cells, object, len(cells))


def list_to_array(rows: Sequence[Any]) -> np.ndarray:
    """Nested sequences as an array: of objects, if NumPy's choice of dtype could alter a cell."""
    cells = itertools.chain.from_iterable(row for row in rows if isinstance(row, list | tuple))
    # NumPy would make every cell as wide as the longest text.
    has_text = any(issubclass(cell_type, str | bytes) for cell_type in set(map(type, cells)))
    try:
        array = np.asarray(rows, dtype=object if has_text else None)
    except ValueError as error:
        raise ValueError(f"The rows of X must all have the same length: {error}") from None
    if has_text and array.ndim < 2:
        raise ValueError("The rows of X must all have the same length.")
    may_be_mixed = array.dtype.kind in "USMm"
    may_be_rounded = array.dtype == np.float64 and (np.abs(array) >= EXACT_LIMIT).any()
    return np.asarray(rows, dtype=object) if may_be_mixed or may_be_rounded else array
