"""Move rows up from their leaves, and add what the nodes that they reach predict."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, prefetch, put
from fasttree_kernels.primitives import select

Array = np.ndarray

_INT32S_PER_LINE = 16  # A cache line has 64 bytes.
_FLOATS_PER_LINE = 8


class Lineage(NamedTuple):
    """Trees end to end, with links from children to parents.

    A node's id is its place in its tree's preorder. Within a tree, `ids` is indexed by position in
    `Trees.nodes`, and the arrays after it by id.

    Attributes
    ----------
    node_starts : ndarray of shape (n_trees + 1,), dtype int64
        Where each tree's nodes begin.
    ids, depths : ndarray of shape (n_nodes,), dtype int32
        Each node's id and depth.
    parents : ndarray of shape (n_nodes,), dtype int32
        The id of each node's parent; 0 at the root.
    values : ndarray of shape (n_nodes * width,), dtype float64
        What each node would predict as a leaf.
    """

    node_starts: Array
    ids: Array
    depths: Array
    parents: Array
    values: Array


@kernel
def add_by_depth(trees: Lineage, leaves: Array, slots: Array, scratch: Array, sums: Array) -> None:
    """Add what the trees predict at each depth d to sums[slots[d]], unless slots[d] is negative.

    Parameters
    ----------
    trees : Lineage
        The trees.
    leaves : ndarray of shape (n_rows, n_trees)
        The position of each row's leaf in each tree.
    slots : ndarray of shape (max_depth + 1,)
        No leaf is deeper than `max_depth`.
    scratch : ndarray of shape (2, n_rows), dtype int32
        Overwritten.
    sums : ndarray of shape (n_slots, n_rows, width), dtype float64
        Added to in place.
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
        # Where the rows will touch most of the tree's cache lines, loading them in order is faster.
        if n_nodes * width < _FLOATS_PER_LINE * n_rows:
            for entry in range(0, n_nodes, _INT32S_PER_LINE):
                prefetch(trees.ids, root + entry)
                prefetch(trees.depths, root + entry)
                prefetch(parents, entry)
            for entry in range(0, n_nodes * width, _FLOATS_PER_LINE):
                prefetch(values, entry)
        for row in range(n_rows):
            node = get(trees.ids, root + get(leaves, row * n_trees + tree))
            put(nodes, row, node)
            put(leaf_depths, row, get(trees.depths, root + node))
        for depth in range(len(slots) - 1, 0, -1):
            first = get(slots, depth) * n_rows * width
            n_added = select(get(slots, depth) >= 0, width, 0)
            for row in range(n_rows):
                node = get(nodes, row)
                # A row waits in its leaf until the loop has come up to that leaf's depth.
                put(nodes, row, select(get(leaf_depths, row) < depth, node, get(parents, node)))
                if n_added == 1:
                    put(sums, first + row, get(sums, first + row) + get(values, node))
                    continue
                for column in range(n_added):
                    cell = first + row * width + column
                    put(sums, cell, get(sums, cell) + get(values, node * width + column))
