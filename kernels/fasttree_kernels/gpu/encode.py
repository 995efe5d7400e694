"""Values to bin codes, a thread per cell."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import atomic_add, quotient
from fasttree_kernels.gpu.compiler.threads import grid_thread
from fasttree_kernels.gpu.state import Array, Fit


def encode_cells(guide: Fit, values: Array, n_rows: int, first_row: int, codes: Array) -> None:
    """Write the guide's features of row-major `values` (under 2**32 cells) to `codes`.

    Values that the edges did not foresee are counted, and listed as far as there is room.
    """
    row = quotient(grid_thread(), guide.n_encoded)
    if row >= n_rows:
        return
    number = grid_thread() - row * guide.n_encoded
    cell = row * guide.n_features + guide.features[number]
    value = np.float64(values[cell])
    first = guide.starts[number]
    n_bins = guide.starts[number + 1] - first
    if value != value:
        codes[cell] = np.uint16(n_bins)
        guide.missing[number] = True
        return
    code = formulas.count_up_to(guide.uppers, first, n_bins, value)
    is_upper = guide.uppers[first + max(code - 1, 0)] == value
    codes[cell] = np.uint16(min(code - np.int64(is_upper), n_bins - 1))
    is_outside = value < guide.spans[2 * number] or value > guide.spans[2 * number + 1]
    if is_outside or (guide.lossless[number] and not is_upper):
        entry = atomic_add(guide.n_missed, 0, 1)
        if entry < guide.room:
            guide.missed[3 * entry] = np.float64(guide.features[number])
            guide.missed[3 * entry + 1] = value
            guide.missed[3 * entry + 2] = np.float64(first_row + row)
