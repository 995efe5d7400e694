"""Add up the values of the leaves that rows have reached.

`leaves` (n_trees, n_rows) holds their positions in the trees that begin at `roots`. A negative
entry adds nothing.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.cpu.model.lookups import record_at

Array = np.ndarray


@kernel
def add_values(nodes: Array, roots: Array, leaves: Array, scale: float, sums: Array) -> None:
    """Add `scale` times the leaves' values to `sums` (n_rows, 1)."""
    n_trees, n_rows = leaves.shape
    for tree in range(n_trees):
        root = get(roots, tree)
        for row in range(n_rows):
            leaf = get(leaves, tree * n_rows + row)
            if leaf >= 0:
                put(sums, row, get(sums, row) + scale * record_at(nodes, root + leaf).value)


@kernel
def add_shares(
    nodes: Array,
    roots: Array,
    leaves: Array,
    mixed_starts: Array,
    mixed_classes: Array,
    mixed_shares: Array,
    scale: float,
    sums: Array,
) -> None:
    """Add `scale` times the leaves' class shares, or their outputs, to `sums` (n_rows, width)."""
    n_trees, n_rows = leaves.shape
    for tree in range(n_trees):
        root = get(roots, tree)
        tree_start = get(mixed_starts, tree)
        for row in range(n_rows):
            position = get(leaves, tree * n_rows + row)
            if position < 0:
                continue
            leaf = record_at(nodes, root + position)
            row_start = row * sums.shape[1]
            if leaf.link == 0:  # Its value is its only class.
                cell = row_start + np.int64(leaf.value)
                put(sums, cell, get(sums, cell) + scale)
            first_entry = tree_start + np.int64(leaf.value)
            n_entries = -leaf.link
            for entry in range(first_entry, first_entry + n_entries):
                cell = row_start + get(mixed_classes, entry)
                put(sums, cell, get(sums, cell) + scale * get(mixed_shares, entry))
