"""The forests' `proximities`."""

import numpy as np
from scipy.sparse import csr_array, vstack

from fasttree.model.predict import visit_leaves
from fasttree.model.proximity import find_nearest
from fasttree.model.shared_leaves import group_by_leaf
from fasttree.prediction import Query
from fasttree.validation import check_limit


def proximities(asked: Query, training: Query | None, n_neighbors: int | None) -> csr_array:
    """See the forests' method. Without `training`, the rows are compared with each other."""
    n_neighbors = check_limit("n_neighbors", n_neighbors, 1)
    model, table, n_threads, backend = asked
    roots = model.trees.node_starts[:-1]
    members = group_by_leaf((training or asked).leaves() + roots, len(model.trees.nodes))
    found = {}

    def on_block(rows: slice, positions: np.ndarray) -> None:
        leaves = np.ascontiguousarray(positions.T) + roots
        ones = np.ones(leaves.shape, members.dtype)
        own_columns = None if training else np.arange(rows.start, rows.stop)
        found[rows.start] = find_nearest(members, leaves, ones, n_neighbors, own_columns)

    visit_leaves(model.trees, table, n_threads, backend, on_block)
    counts = vstack([block for start in sorted(found) for block in found[start]], "csr")
    counts.sort_indices()
    return csr_array((counts.data / model.n_trees, counts.indices, counts.indptr), counts.shape)
