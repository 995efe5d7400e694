"""Turn labels of any type into class numbers, without sorting the rows."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np

from fasttree.data.numeric import is_missing
from fasttree.device import array_module, is_on_device, to_host
from fasttree.training.vectors import as_target_vector, map_blocks

_SAMPLE_ROWS = 2048
_MAX_CLASSES_COMPARED = 8
_WIDEST_LOOKUP = 1 << 16
_TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)

# Writes a block's class numbers into its second argument, and returns a mask of the rows whose
# label it knew.
Numbering = Callable[[np.ndarray, np.ndarray], np.ndarray]


def encode_labels(y: Any, n_rows: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and (n_rows,) int32: each row's position among them."""
    if not isinstance(y, np.ndarray) and (factors := _factorise(y)):
        return _encode_factors(*factors, n_rows)
    labels = as_target_vector(y, n_rows)
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    # Guess the classes from a sample. A second pass is needed only if it missed a rare one.
    classes = np.unique(to_host(labels[:: max(1, n_rows // _SAMPLE_ROWS)]))
    _check_classes(classes, labels)
    if n_rows <= _SAMPLE_ROWS and not is_on_device(labels):
        return classes, classes.searchsorted(labels).astype(np.int32)
    numbers = array_module(labels).empty(n_rows, np.int32)
    while len(new_labels := _number_rows(labels, classes, numbers, n_threads)):
        classes = np.union1d(classes, new_labels)
        _check_classes(classes, labels)
    return classes, numbers


def _factorise(y: Any) -> tuple[Any, Any] | None:
    """Codes (-1 for missing) and levels of a series that NumPy would turn into an object a row."""
    if hasattr(y, "factorize"):
        return None if isinstance(y.dtype, np.dtype) and y.dtype.kind != "O" else y.factorize()
    series = nw.from_native(y, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series) or series.dtype not in _TEXT_TYPES:
        return None
    text = series.cast(nw.String)
    levels = text.unique().drop_nulls().to_list()
    codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy(), np.array(levels, object)


def _encode_factors(codes: Any, levels: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    codes = as_target_vector(codes, n_rows)
    if codes.min() < 0:
        raise _missing_label(codes.argmin())
    classes, level_numbers = encode_labels(np.asarray(levels), len(levels), 1)
    return classes, level_numbers.take(codes)


def _encode_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct = set(labels)
        if any(map(is_missing, distinct)):
            raise _missing_label(next(row for row, v in enumerate(labels) if is_missing(v)))
        classes = np.fromiter(sorted(distinct), object, len(distinct))
    except TypeError as error:
        raise ValueError(f"Unknown label type: the labels in y cannot be sorted: {error}") from None
    _check_discrete(np.array([v for v in classes if isinstance(v, (float, np.floating))]))
    number_of = {label: number for number, label in enumerate(classes)}
    return classes, np.fromiter(map(number_of.__getitem__, labels), np.int32, len(labels))


def _missing_label(row: int | np.integer) -> ValueError:
    return ValueError(f"Input y contains NaN or a missing label in row {row}.")


def _check_classes(classes: np.ndarray, labels: np.ndarray) -> None:
    if classes.dtype.kind in "fmMT" and np.isnan(classes).any():
        raise _missing_label(np.isnan(labels).argmax())
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError(f"Input y contains infinity in row {np.isinf(labels).argmax()}.")
        _check_discrete(classes)


def _check_discrete(floats: np.ndarray) -> None:
    if len(fractions := floats[floats != np.floor(floats)]):
        raise ValueError(
            f"Unknown label type: continuous. y holds values such as {fractions[0]}; "
            "use a regressor, or turn them into classes."
        )


def _number_rows(
    labels: np.ndarray, classes: np.ndarray, numbers: np.ndarray, n_threads: int
) -> np.ndarray:
    """Fill `numbers` for the labels that are among `classes`, and return those that are not."""
    if is_on_device(labels):
        known = _by_search(array_module(labels).asarray(classes))(labels, numbers)
        return classes[:0] if known.all() else np.unique(to_host(labels[~known]))
    numbering = _choose_numbering(classes)

    def number_block(rows: slice) -> np.ndarray:
        known = numbering(labels[rows], numbers[rows])
        return labels[:0] if known.all() else np.unique(labels[rows][~known])

    return np.concatenate(map_blocks(number_block, len(labels), n_threads))


def _choose_numbering(classes: np.ndarray) -> Numbering:
    if len(classes) <= _MAX_CLASSES_COMPARED:
        return _by_comparison(classes)
    if classes.dtype.kind in "iuf":
        lowest = int(classes[0])
        highest = int(classes[-1])
        if highest - lowest < _WIDEST_LOOKUP and abs(lowest) < 2**52:
            return _by_lookup(classes)
    return _by_search(classes)


def _by_comparison(classes: np.ndarray) -> Numbering:
    def number(block: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        known = block == classes[-1]
        counted = np.zeros(len(block), np.uint8)
        for label in classes[-2::-1]:  # A row is counted once for each class below its own.
            counted += known.view(np.uint8)
            known |= block == label
        numbers[:] = counted
        return known

    return number


def _by_lookup(classes: np.ndarray) -> Numbering:
    # The table has a spare entry at each end, to which all values outside it are clipped.
    origin = int(classes[0]) - 1
    table = np.full(int(classes[-1]) - origin + 2, -1, np.int32)
    table[classes.astype(np.int64) - origin] = np.arange(len(classes))

    def number(block: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            integers = block.astype(np.int64, copy=False)
        table.take(integers - origin, out=numbers, mode="clip")
        known = numbers >= 0
        return known & (integers == block) if block.dtype.kind == "f" else known

    return number


def _by_search(classes: np.ndarray) -> Numbering:
    def number(block: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        numbers[:] = positions = classes[:-1].searchsorted(block)
        return classes.take(positions) == block

    return number
