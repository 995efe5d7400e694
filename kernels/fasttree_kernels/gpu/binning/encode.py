"""Turn values into bin codes, with a thread per cell."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Array, Bundle, atomic_add, quotient
from fasttree_kernels.gpu.compiler.threads import grid_thread


class EncodedFeatures(Bundle):
    """The features to encode, and their edges."""

    n_features: int  # In the table.
    n_encoded: int
    features: Array  # (n_encoded,) int64
    spans: Array  # (n_encoded, 2) float64: the range of values that the edges were placed for
    # As in `records.Edges`. `missing` is written.
    starts: Array
    uppers: Array
    lossless: Array
    missing: Array


class MissedValues(Bundle):
    """The values that the edges did not foresee. All are counted, and listed if there is room."""

    count: Array  # (1,) int64
    capacity: int
    cells: Array  # (capacity, 3) float64: feature, value and row


def encode_cells(
    encoded: EncodedFeatures,
    missed: MissedValues,
    values: Array,
    n_rows: int,
    first_row: int,
    codes: Array,
) -> None:
    """Encode the row-major `values`, of fewer than 2**32 cells, into `codes` of the same shape."""
    row = quotient(grid_thread(), encoded.n_encoded)
    if row >= n_rows:
        return
    number = grid_thread() - row * encoded.n_encoded
    cell = row * encoded.n_features + encoded.features[number]
    value = np.float64(values[cell])
    first = encoded.starts[number]
    n_bins = encoded.starts[number + 1] - first
    if value != value:
        codes[cell] = np.uint16(n_bins)
        encoded.missing[number] = True
        return
    code = formulas.count_up_to(encoded.uppers, first, n_bins, value)
    is_upper = encoded.uppers[first + max(code - 1, 0)] == value
    codes[cell] = np.uint16(min(code - np.int64(is_upper), n_bins - 1))
    is_outside = value < encoded.spans[2 * number] or value > encoded.spans[2 * number + 1]
    if is_outside or (encoded.lossless[number] and not is_upper):
        place = atomic_add(missed.count, 0, 1)
        if place < missed.capacity:
            missed.cells[3 * place] = np.float64(encoded.features[number])
            missed.cells[3 * place + 1] = value
            missed.cells[3 * place + 2] = np.float64(first_row + row)
