"""Find the centres of a ranked table's bins, which its binning did not keep."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.cpu.node.bins import DenseBins


@kernel
def fill_centres(bins: DenseBins, first_feature: int, stop_feature: int, out: np.ndarray) -> None:
    """Write the value of each bin of some lossless features that have values."""
    bins = bundle(bins)
    for row in range(bins.n_rows):
        for feature in range(first_feature, stop_feature):
            code = bins.code_at(row, feature)
            if code < bins.count_bins(feature):
                value = bundle(bins.values_of(feature)).value_of(row)
                put(out, get(bins.edges.starts, feature) + code, value)
