"""Find the pure bins of lossy features: those that hold one value, and so nothing to look into.

A column of prices or minutes has most of its rows in such bins. Knowing them changes no tree.
"""

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.cpu.node.bins import DenseBins

_PROBED_ROWS = 1024
_MAX_MIXED_ROWS = 512  # A feature with more among the probed rows is not worth a pass.


@kernel
def find_pure_bins(bins: DenseBins, first_feature: int, stop_feature: int) -> None:
    """Fill in `is_mixed` and `pure_values`, which must be all True and all NaN."""
    bins = bundle(bins)
    for feature in range(first_feature, stop_feature):
        if not get(bins.is_zoomable, feature):
            continue
        column = bundle(bins.values_of(feature))
        n_bins = bins.count_bins(feature)
        is_mixed = after(bins.is_mixed, get(bins.edges.starts, feature))
        values = after(bins.pure_values, get(bins.edges.starts, feature))
        for code in range(n_bins):
            put(is_mixed, code, False)
        n_mixed_rows = 0
        for row in range(bins.n_rows):
            code = bins.code_at(row, feature)
            if code == n_bins:
                continue
            value = column.value_of(row)
            differs = (get(values, code) < value) | (get(values, code) > value)
            put(values, code, value)
            put(is_mixed, code, get(is_mixed, code) | differs)
            n_mixed_rows += get(is_mixed, code)
            if row < _PROBED_ROWS and n_mixed_rows > _MAX_MIXED_ROWS:
                for code in range(n_bins):
                    put(is_mixed, code, True)
                break
