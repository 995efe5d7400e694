"""Send a node's rows to its children."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Bins
from fasttree_kernels.reference.scan import Split, missing_bin


class Partition(NamedTuple):
    """A node's rows after a split.

    Attributes
    ----------
    left_rows, right_rows : ndarray
        The rows of each child, rising.
    goes_right : ndarray of shape (n_bins + 1,), dtype bool
        The side of each bin, and then of NaN. For an ordered feature, the entries of bins that the
        node does not hold mean nothing.
    """

    left_rows: np.ndarray
    right_rows: np.ndarray
    goes_right: np.ndarray


def partition(bins: Bins, rows: np.ndarray, split: Split) -> Partition:
    """Divide a node's `rows` by its `split`."""
    is_right = np.isin(bins.codes[rows, split.feature], split.right_bins)
    left_rows = rows[~is_right]
    right_rows = rows[is_right]
    unseen_go_right = formulas.unseen_missing_goes_right(len(left_rows), len(right_rows))
    goes_right = np.full(missing_bin(bins.edges, split.feature) + 1, unseen_go_right)
    goes_right[split.left_bins] = False
    goes_right[split.right_bins] = True
    return Partition(left_rows, right_rows, goes_right)
