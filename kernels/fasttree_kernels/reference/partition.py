"""Send a node's rows to its children."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Bins
from fasttree_kernels.reference.scan import Split


def partition(bins: Bins, rows: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray, bool]:
    """The left rows, the right rows, and whether NaN goes right."""
    codes = bins.codes[rows, split.feature]
    goes_right = codes > split.cut
    missing_right = split.missing_right
    if missing_right is None:
        missing_right = formulas.unseen_missing_goes_right((~goes_right).sum(), goes_right.sum())
    else:
        goes_right[codes == np.diff(bins.edges.starts)[split.feature]] = missing_right
    return rows[~goes_right], rows[goes_right], bool(missing_right)
