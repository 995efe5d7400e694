"""Move rows up from their leaves, and add what the nodes that they reach predict."""

import numpy as np

from fasttree_kernels.cpu.jit import kernel
from fasttree_kernels.cpu.simd import get, put

Array = np.ndarray


@kernel
def lift_rows(nodes: Array, above: Array, values: Array, sums: Array) -> None:
    """Replace each of `nodes` by its entry in `above`, and add that node's values, tree by tree.

    nodes   (n_trees, n_rows) int32, and `above` (n_nodes,) int32
    values  (n_nodes, width) float64, and `sums` (n_rows, width) float64
    """
    n_rows, width = sums.shape
    for first in range(0, nodes.size, n_rows):
        for row in range(n_rows):
            node = get(above, get(nodes, first + row))
            put(nodes, first + row, node)
            if width == 1:
                put(sums, row, get(sums, row) + get(values, node))
                continue
            for column in range(width):
                at = row * width + column
                put(sums, at, get(sums, at) + get(values, node * width + column))
