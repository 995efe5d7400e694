"""Send a node's rows to its children."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.scan import Split


class Partition(NamedTuple):
    """A node's rows after a split.

    Attributes
    ----------
    left_rows, right_rows : ndarray
        The rows of each child, rising.
    goes_right : ndarray of shape (n_slots,), dtype bool
        The side of each slot, NaN's last. For an ordered feature, the entries of slots that hold
        no row mean nothing.
    """

    left_rows: np.ndarray
    right_rows: np.ndarray
    goes_right: np.ndarray


def partition(rows: np.ndarray, split: Split) -> Partition:
    """Divide a node's `rows` by its `split`."""
    is_right = np.isin(split.slots.numbers, split.right_slots)
    left_rows = rows[~is_right]
    right_rows = rows[is_right]
    unseen_go_right = formulas.unseen_missing_goes_right(len(left_rows), len(right_rows))
    goes_right = np.full(split.slots.missing + 1, unseen_go_right)
    goes_right[split.left_slots] = False
    goes_right[split.right_slots] = True
    return Partition(left_rows, right_rows, goes_right)
