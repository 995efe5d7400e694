"""The only code that knows how the bins are stored."""

import numpy as np

from fasttree_kernels.gpu.compiler.language import Array, read
from fasttree_kernels.gpu.node.state import DeviceBins


def count_bins(bins: DeviceBins, feature: int) -> int:
    """The number of a feature's bins, which is also its code for NaN."""
    return bins.starts[feature + 1] - bins.starts[feature]


def count_codes(bins: DeviceBins, feature: int) -> int:
    """The same, and one more if the feature has NaN."""
    return count_bins(bins, feature) + np.int64(bins.missing[feature])


def code_of(bins: DeviceBins, row: int, feature: int) -> int:
    """One row's code in one feature, as a narrow integer."""
    return read(bins.codes, np.int64(row) * bins.n_features + feature)


def column_of(bins: DeviceBins, feature: int) -> Array:
    """What `code_in_column` needs, for a thread that reads many rows of one feature."""
    return bins.codes + feature


def code_in_column(bins: DeviceBins, column: Array, row: int) -> int:
    """Like `code_of`. Both factors fit 32 bits, which makes their product cheaper."""
    return read(column, np.int64(row) * np.uint32(bins.n_features))
