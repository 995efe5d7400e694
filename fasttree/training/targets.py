"""Read y, with one output or several, into the arrays that `Targets` holds."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import narwhals as nw
import numpy as np

from fasttree.data.inputs import is_collection, is_sparse
from fasttree.data.target_columns import Labels
from fasttree.device import array_module, current_device, is_on_device, to_host
from fasttree.sklearn_conventions import parameter_error
from fasttree.training.labels import encode_labels
from fasttree.training.vectors import as_finite_floats, as_rows, as_target_vector, host_array
from fasttree.validation import warn
from fasttree_kernels.records import MAX_OUTPUT_SIZE, MAX_OUTPUTS


def column_names(*arguments: Any) -> list[str]:
    """Those of y and the weights that name a column of X. A list holds labels, never names."""
    return list(dict.fromkeys(name for name in arguments if isinstance(name, str)))


def columns_by_name(columns: Mapping[str, Any], *arguments: Any) -> list[Any]:
    """The arguments, with each name replaced by its column."""
    return [columns[given] if isinstance(given, str) else given for given in arguments]


def as_plain_labels(y: Any) -> Any:
    """A column of X as scikit-learn's metrics take it: they refuse numbers that are objects."""
    is_coded = isinstance(y, Labels) and y.codes.min() >= 0
    return np.array(y.values.tolist())[y.codes] if is_coded else y


def open_outputs(y: Any) -> Any:
    """y as an array, unless it is a series or a frame, whose labels are read faster as they are."""
    if type(y) is np.ndarray or isinstance(y, np.ma.MaskedArray) or y is None:
        return y
    if isinstance(y, str) or is_collection(y):  # A column's name, or rows that lie elsewhere.
        return y
    if is_on_device(y):
        return current_device().adopt(y)
    if is_sparse(y):
        raise parameter_error("y is sparse, which is not supported. Pass y.toarray().")
    if hasattr(y, "factorize"):  # A pandas series, which narwhals is slow to open.
        return y
    opened = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    return y if isinstance(opened, nw.DataFrame | nw.Series) else host_array(y)


def _count_columns(y: Any) -> int | None:
    """None unless y is a table."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2:
        return None
    if not 1 <= shape[1] <= MAX_OUTPUTS:
        raise ValueError(f"y has {shape[1]:,} columns, but must have 1 to {MAX_OUTPUTS:,}.")
    return shape[1]


def _columns(y: Any) -> list[Any]:
    """A frame's columns keep their own types."""
    if hasattr(y, "iloc"):  # pandas allows names that narwhals does not.
        return [column for _, column in y.items()]
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [column.to_native() for column in frame.iter_columns()]
    return list(y.T)


def warn_of_column_vector(y: Any) -> None:
    if _count_columns(y) == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()."
        warn(message, DataConversionWarning)


def read_labels(y: Any, n_rows: int, n_threads: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each output's sorted classes, and the rows' class numbers. `y` is from `open_outputs`."""
    columns = _columns(y) if _count_columns(y) else [y]
    if len(columns) == 1:
        labels, numbers = encode_labels(columns[0], n_rows, n_threads)
        return [labels], numbers
    classes, parts = zip(*(encode_labels(c, n_rows, n_threads) for c in columns), strict=True)
    numbers = array_module(y).empty((n_rows, len(parts)), np.int32)
    firsts = accumulate(map(len, classes), initial=0)
    for output, (part, first) in enumerate(zip(parts, firsts, strict=False)):
        numbers[:, output] = part + first
    return list(classes), numbers


def read_numbers(y: Any, n_rows: int, n_threads: int) -> np.ndarray:
    """(n_rows,) or (n_rows, n_outputs) float64. `y` is from `open_outputs`."""
    n_outputs = _count_columns(y)
    if n_outputs in (None, 1):
        vector = as_target_vector(_columns(y)[0] if n_outputs else y, n_rows)
        return as_finite_floats("y", vector, n_threads)
    values = as_finite_floats("y", as_rows("y", y, n_rows, 2), n_threads)
    if max(values.max(), -values.min()) > MAX_OUTPUT_SIZE:
        raise ValueError(
            f"With several outputs, y must lie within ±{MAX_OUTPUT_SIZE:g}, but row "
            f"{int(abs(values).max(axis=1).argmax())} does not. Scale it down."
        )
    return values


def read_on_host(
    y: Any, are_labels: bool, n_rows: int, n_threads: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """The classes, if any, and y as a NumPy array of shape (n_rows, n_outputs)."""
    y = open_outputs(y)
    if are_labels:
        classes, values = read_labels(y, n_rows, n_threads)
    else:
        classes = []
        values = read_numbers(y, n_rows, n_threads)
    return classes, to_host(values).reshape(n_rows, -1)


def check_counts(values: np.ndarray, criterion: str) -> None:
    """Refuse targets that cannot be counts or rates, which `criterion` needs."""
    if values.min() < 0:
        row = int(np.asarray(np.nonzero(to_host(values) < 0)[0])[0])
        raise ValueError(f"criterion={criterion!r} allows no negative y, but row {row} has one.")
    if values.max() == 0:
        raise ValueError(f"criterion={criterion!r} needs some positive y, but every y is 0.")
