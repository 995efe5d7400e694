"""Each row's nearest training rows, by the number of leaves that they share."""

import numpy as np
from scipy.sparse import csr_array

from fasttree.model.shared_leaves import add_leaves, as_csr, sort_columns


def _keep_largest(counts: csr_array, n_kept: int | None) -> csr_array:
    """Each row's largest entries, falling. Of equal ones, the first columns come first."""
    counts = sort_columns(counts)
    lengths = np.diff(counts.indptr)
    rows = np.arange(len(lengths)).repeat(lengths)
    order = np.lexsort((-counts.data, rows))
    if n_kept is not None:
        order = order[np.arange(len(order)) - counts.indptr.take(rows) < n_kept]
        lengths = lengths.clip(max=n_kept)
    return as_csr(counts.data.take(order), counts.indices.take(order), lengths, counts.shape[1])


def find_nearest(
    members: csr_array,
    leaves: np.ndarray,
    factors: np.ndarray,
    n_neighbors: int | None,
    own_columns: np.ndarray | None = None,
) -> list[csr_array]:
    """Consecutive blocks of the rows' largest sums. The first arguments are as in `add_leaves`.

    `own_columns` (n_rows,) is each row's number among the training rows, which is left out.
    """
    blocks = []
    for rows, counts in add_leaves(members, leaves, factors):
        if own_columns is not None:
            counts.data[counts.indices == own_columns[rows].repeat(np.diff(counts.indptr))] = 0
            counts.eliminate_zeros()
        blocks.append(_keep_largest(counts, n_neighbors))
    return blocks
