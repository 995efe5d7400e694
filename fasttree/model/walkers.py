"""How each back end sends a block of rows down the trees and adds up their leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.cpu import predict as cpu
from fasttree_kernels.records import Trees
from fasttree_kernels.reference import predict as reference

# Takes a tree's number and `leaves` (n_trees, n_rows) int32, and writes the positions of the leaves
# in the trees from that one on. If the flag is set, negative entries are left as they are.
FindLeaves = Callable[[int, np.ndarray, bool], None]

_LEAST_NODES_PER_THREAD = 1 << 16
# When a tight copy of the trees repays its making, and the search of each block for NaN.
_TIGHT_LEAST_ROWS = 64
_TIGHT_LEAST_LEAVES = 2048
_TIGHT_MOST_NODES_PER_LEAF = 4
_TIGHT_MOST_COLUMNS_PER_TREE = 64
_TIGHT_MOST_BYTES = 1 << 31


class ReferenceWalker:
    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        def find(first: int, leaves: np.ndarray, sparse: bool) -> None:
            for tree, own in enumerate(leaves, first):
                wanted = own >= 0 if sparse else slice(None)
                own[wanted] = reference.find_leaves(self.trees, tree, rows[wanted])

        return find

    def add(
        self, first: int, leaves: np.ndarray, n_classes: int, scale: float, sums: np.ndarray
    ) -> None:
        for tree, own in enumerate(leaves, first):
            values = reference.leaf_values(self.trees, tree, own[own >= 0], n_classes)
            sums[own >= 0] += scale * values


def _flatten(rows: np.ndarray) -> np.ndarray:
    """Contiguous and read-only whatever the rows are, so that a kernel is compiled once."""
    cells = rows.ravel()
    cells.setflags(write=False)
    return cells


def _finish(walk: Callable[..., int], *arguments: Any) -> None:
    scratch, tile = np.empty(cpu.SCRATCH_SIZE, np.int64), 0
    while tile := walk(*arguments, scratch, tile):
        checkpoint()


class StoredWalker:
    """Reads the trees as they are stored, so it starts at once."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        nodes, starts, cells = self.trees.nodes, self.trees.node_starts, _flatten(rows)
        return lambda first, leaves, sparse: _finish(
            cpu.walk, nodes, starts[first:], cells, rows.shape[1], leaves, sparse
        )

    def add(
        self, first: int, leaves: np.ndarray, n_classes: int, scale: float, sums: np.ndarray
    ) -> None:
        trees = self.trees
        if n_classes <= 2:
            cpu.add_values(trees.nodes, trees.node_starts[first:], leaves, scale, sums)
        else:
            mixed = (trees.mixed_starts[first:], trees.mixed_classes, trees.mixed_shares)
            cpu.add_shares(trees.nodes, trees.node_starts[first:], leaves, mixed, sums)


def _column_bits(table: Table) -> int:
    return (table.shape[1] - 1).bit_length()


class TightWalker(StoredWalker):
    """Copies the trees into a form that is quicker to walk, for cells of one dtype."""

    def __init__(self, trees: Trees, table: Table, n_threads: int) -> None:
        super().__init__(trees)
        nodes, starts, dtype = trees.nodes, trees.node_starts, table.float_type
        words = np.empty(2 * len(nodes), f"u{dtype.itemsize}")
        depths = np.empty(len(starts) - 1, np.int64)
        self.tight = cpu.TightTrees(words, words.view(dtype), depths, _column_bits(table))
        groups = even_ranges(len(depths), len(nodes) // _LEAST_NODES_PER_THREAD)
        run_jobs(lambda group: cpu.tighten(nodes, starts, *group, self.tight), groups, n_threads)

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        n_rows, n_columns = rows.shape
        cells, span = _flatten(rows), 1 << self.tight.column_bits
        if np.isnan(cells.min()):
            # Each cell twice: as -inf for the splits that send NaN left, and as NaN for the others.
            doubled = np.empty((n_rows, span + n_columns), rows.dtype)
            np.fmax(rows, -np.inf, out=doubled[:, :n_columns])
            doubled[:, span:] = rows
            cells, n_columns, span = _flatten(doubled), span + n_columns, 2 * span
        starts = self.trees.node_starts
        return lambda first, leaves, sparse: _finish(
            cpu.walk_tight, self.tight, starts, first, cells, n_columns, span - 1, leaves, sparse
        )


Walker = ReferenceWalker | StoredWalker


def _repays_tightening(trees: Trees, table: Table, n_threads: int) -> bool:
    (n_rows, n_columns), n_trees, n_nodes = (
        table.shape,
        len(trees.node_starts) - 1,
        len(trees.nodes),
    )
    return (
        n_rows >= _TIGHT_LEAST_ROWS
        and n_rows * n_trees >= _TIGHT_LEAST_LEAVES
        # One thread copies a whole tree, so spare threads count as copying too.
        and n_nodes * max(1, n_threads // n_trees) <= n_rows * n_trees * _TIGHT_MOST_NODES_PER_LEAF
        and n_columns <= n_trees * _TIGHT_MOST_COLUMNS_PER_TREE
        and 2 * table.float_type.itemsize * n_nodes <= _TIGHT_MOST_BYTES
    )


def _routes_fit(trees: Trees, table: Table) -> bool:
    position_bits = int(np.diff(trees.node_starts).max()).bit_length()
    return position_bits + 1 + _column_bits(table) <= 8 * table.float_type.itemsize


def choose_walker(trees: Trees, table: Table, n_threads: int, backend: str) -> Walker:
    """The back end's quickest way through this table. All of them find the same leaves."""
    if backend == "reference":
        return ReferenceWalker(trees)
    if _repays_tightening(trees, table, n_threads) and _routes_fit(trees, table):
        return TightWalker(trees, table, n_threads)
    return StoredWalker(trees)
