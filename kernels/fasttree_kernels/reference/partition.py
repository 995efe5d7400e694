"""Send a node's rows to its children."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Bins
from fasttree_kernels.reference.scan import Split


def partition(bins: Bins, rows: np.ndarray, split: Split) -> tuple[np.ndarray, ...]:
    """The left rows, the right rows, and for each bin and then NaN, whether it goes right.

    The last is meaningless for the bins of an ordered feature that the node does not hold.
    """
    is_right = np.isin(bins.codes[rows, split.feature], split.right_bins)
    left = rows[~is_right]
    right = rows[is_right]
    n_codes = np.diff(bins.edges.starts)[split.feature] + 1
    goes_right = np.full(n_codes, formulas.unseen_missing_goes_right(len(left), len(right)))
    goes_right[split.left_bins] = False
    goes_right[split.right_bins] = True
    return left, right, goes_right
