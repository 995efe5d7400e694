"""Add up the training rows in the leaves that other rows reach, as a product of sparse matrices."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from fasttree.threads import raise_if_cancelled

MAX_BLOCK_ROWS = 1 << 16
_BLOCK_ENTRIES = 1 << 18


def as_csr(values: np.ndarray, columns: np.ndarray, counts: np.ndarray, width: int) -> csr_array:
    """Rows of `counts` entries each. Its indices are narrow, or every product would widen them."""
    dtype = np.int32 if max(len(values), width) < 2**31 else np.int64
    starts = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, out=starts[1:])
    return csr_array((values, columns.astype(dtype, copy=False), starts), (len(counts), width))


def group_by_leaf(leaves: np.ndarray, n_leaves: int) -> csr_array:
    """(n_leaves, n_rows) with a 1 for each row's leaves, from `leaves` (n_rows, n_trees)."""
    n_rows, n_trees = leaves.shape
    ones = np.ones(leaves.size, np.int32)
    return as_csr(ones, leaves.ravel(), np.full(n_rows, n_trees), n_leaves).T.tocsr()


def sort_columns(rows: csr_array) -> csr_array:
    """Two counting sorts take a third of the time of `sort_indices`."""
    return rows.tocsc().tocsr()


def add_leaves(
    members: csr_array, leaves: np.ndarray, factors: np.ndarray
) -> Iterator[tuple[slice, csr_array]]:
    """Yield ranges of rows, each with the sum of its leaves' members. Its columns are unsorted.

    Parameters
    ----------
    members : CSR array of shape (n_leaves, n_training_rows)
    leaves : ndarray of shape (n_rows, n_trees)
        Each row's leaves, as rows of `members`.
    factors : ndarray of shape (n_rows, n_trees)
        What each leaf is multiplied by. It has the type of `members`, which is otherwise copied.
    """
    n_rows, n_trees = leaves.shape
    n_leaves, n_training_rows = members.shape
    # Each product first clears an entry for every training row, which a block must repay.
    block_entries = max(_BLOCK_ENTRIES, n_training_rows)
    sizes = (members.indptr[1:].take(leaves) - members.indptr.take(leaves)).sum(axis=1)
    sizes = sizes.clip(2 * block_entries // MAX_BLOCK_ROWS, n_training_rows + _BLOCK_ENTRIES)
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // block_entries)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), n_rows]):
        raise_if_cancelled()
        rows = slice(start, stop)
        counts = np.full(stop - start, n_trees)
        yield rows, as_csr(factors[rows].ravel(), leaves[rows].ravel(), counts, n_leaves) @ members
