"""Find the pure bins of lossy features: those that hold one value, and so nothing to look into.

A column of prices or minutes has most of its rows in such bins. Knowing them changes no tree.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, prefetch, put
from fasttree_kernels.cpu.node.bins import DenseBins

_BLOCK_ROWS = 256  # All features read them while they are in the cache.


@inlined
def _compare_rows(bins: DenseBins, feature: int, start: int, stop: int) -> int:
    """Compare each value with the last one of its bin. Return how many lie in mixed bins."""
    column = bundle(bins.values_of(feature))
    n_bins = bins.count_bins(feature)
    codes = after(bins.by_row, feature)
    row_length = bins.n_features
    is_mixed = after(bins.is_mixed, get(bins.edges.starts, feature))
    values = after(bins.pure_values, get(bins.edges.starts, feature))
    n_mixed_rows = 0
    for row in range(start, stop):
        column.prefetch(row + _BLOCK_ROWS)
        prefetch(codes, (row + _BLOCK_ROWS) * row_length)
        code = int64(get(codes, row * row_length))
        if code == n_bins:
            continue
        value = column.value_of(row)
        differs = (get(values, code) < value) | (get(values, code) > value)
        put(values, code, value)
        put(is_mixed, code, get(is_mixed, code) | differs)
        n_mixed_rows += get(is_mixed, code)
    return n_mixed_rows


@kernel
def compare_values(
    bins: DenseBins, features: np.ndarray, start: int, stop: int, n_mixed_rows: np.ndarray
) -> None:
    """Update `is_mixed` and `pure_values` of some zoomable features from the rows start:stop.

    A bin that has had no row is not mixed, and its value is NaN. `n_mixed_rows` has an entry for
    each of `features`, which grows by the rows whose bin was found to be mixed by then.
    """
    bins = bundle(bins)
    for first in range(start, stop, _BLOCK_ROWS):
        for number in range(len(features)):
            count = _compare_rows(
                bins, get(features, number), first, min(first + _BLOCK_ROWS, stop)
            )
            put(n_mixed_rows, number, get(n_mixed_rows, number) + count)
