"""Move rows up from their leaves, and add what the nodes that they reach predict."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, prefetch, put
from fasttree_kernels.primitives import select

Array = np.ndarray


class Lineage(NamedTuple):
    """Trees end to end, from their `node_starts`. Within each, nodes are numbered in preorder.

    ids      (n_nodes,) int32, each position's number. The others are by that number:
    depths   (n_nodes,) int32
    parents  (n_nodes,) int32, 0 at the root
    values   (n_nodes * width,) float64
    """

    node_starts: Array
    ids: Array
    depths: Array
    parents: Array
    values: Array


@kernel
def add_by_depth(trees: Lineage, leaves: Array, planes: Array, scratch: Array, sums: Array) -> None:
    """Add what the trees predict at each depth d to sums[planes[d]], unless that is negative.

    leaves   (n_rows, n_trees) positions, none of them deeper than len(planes) - 1
    scratch  (2, n_rows) int32
    sums     (n_planes, n_rows, width) float64
    """
    _, n_rows, width = sums.shape
    n_trees = leaves.shape[1]
    nodes = scratch[0]
    leaf_depths = scratch[1]
    for tree in range(n_trees):
        root = get(trees.node_starts, tree)
        parents = after(trees.parents, root)
        values = after(trees.values, root * width)
        n_nodes = get(trees.node_starts, tree + 1) - root
        if n_nodes * width < 8 * n_rows:  # Rows touch most lines, which load faster in order.
            for at in range(0, n_nodes, 16):
                prefetch(trees.ids, root + at)
                prefetch(trees.depths, root + at)
                prefetch(parents, at)
            for at in range(0, n_nodes * width, 8):
                prefetch(values, at)
        for row in range(n_rows):
            node = get(trees.ids, root + get(leaves, row * n_trees + tree))
            put(nodes, row, node)
            put(leaf_depths, row, get(trees.depths, root + node))
        for depth in range(len(planes) - 1, 0, -1):
            first = get(planes, depth) * n_rows * width
            n_added = width * (get(planes, depth) >= 0)
            for row in range(n_rows):
                node = get(nodes, row)
                put(nodes, row, select(get(leaf_depths, row) < depth, node, get(parents, node)))
                if n_added == 1:
                    put(sums, first + row, get(sums, first + row) + get(values, node))
                    continue
                for column in range(n_added):
                    at = first + row * width + column
                    put(sums, at, get(sums, at) + get(values, node * width + column))
