"""How each back end sends a block of rows down the trees and adds up their leaves."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.model.packing import count_trees
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.cpu.model import predict as cpu
from fasttree_kernels.records import Trees
from fasttree_kernels.reference import predict as reference

# Takes a tree's number and `leaves` (n_trees, n_rows) int32, and writes the positions of the leaves
# in the trees from that one on. If the flag is set, negative entries are left as they are.
FindLeaves = Callable[[int, np.ndarray, bool], None]

_LEAST_NODES_PER_THREAD = 1 << 16
# When a tight copy of the trees repays its making, and that of each block's keys.
_TIGHT_LEAST_ROWS = 64
_TIGHT_LEAST_LEAVES = 2048
_TIGHT_MOST_NODES_PER_LEAF = 4
_TIGHT_MOST_COLUMNS = 512
_TIGHT_MOST_COLUMNS_PER_TREE = 64
_TIGHT_MOST_BYTES = 1 << 31
# When words of half the width repay the test of whether the cells fit them.
_NARROW_MOST_COLUMNS_PER_TREE = 4
_SAMPLED_ROWS = 16


class ReferenceWalker:
    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        def find(first: int, leaves: np.ndarray, sparse: bool) -> None:
            for tree, own in enumerate(leaves, first):
                wanted = own >= 0 if sparse else slice(None)
                own[wanted] = reference.find_leaves(self.trees, tree, rows[wanted])

        return find

    def add(self, first: int, leaves: np.ndarray, scale: float, sums: np.ndarray) -> None:
        for tree, own in enumerate(leaves, first):
            values = reference.leaf_values(self.trees, tree, own[own >= 0], sums.shape[1])
            sums[own >= 0] += scale * values


def _flatten(rows: np.ndarray) -> np.ndarray:
    """Contiguous and read-only whatever the rows are, so that a kernel is compiled once."""
    cells = rows.ravel()
    cells.setflags(write=False)
    return cells


def _finish(walk: Callable[..., int], *arguments: Any) -> None:
    scratch = np.empty(cpu.SCRATCH_SIZE, np.int64)
    tile = 0
    while tile := walk(*arguments, scratch, tile):
        checkpoint()


class StoredWalker:
    """Reads the trees as they are stored, so it starts at once."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        return partial(self.find, np.ascontiguousarray(rows))

    def find(self, rows: np.ndarray, first: int, leaves: np.ndarray, sparse: bool) -> None:
        trees = self.trees
        cells = _flatten(rows)
        sets = (trees.set_starts[first:], trees.level_sets) if len(trees.level_sets) else None
        roots = trees.node_starts[first:]
        _finish(cpu.walk, trees.nodes, roots, sets, cells, rows.shape[1], leaves, sparse)

    def add(self, first: int, leaves: np.ndarray, scale: float, sums: np.ndarray) -> None:
        trees = self.trees
        if sums.shape[1] == 1:
            cpu.add_values(trees.nodes, trees.node_starts[first:], leaves, scale, sums)
        else:
            mixed = (trees.mixed_starts[first:], trees.mixed_classes, trees.mixed_shares)
            cpu.add_shares(trees.nodes, trees.node_starts[first:], leaves, mixed, scale, sums)


def _column_bits(table: Table) -> int:
    return (table.shape[1] - 1).bit_length()


def _route_bits(trees: Trees, table: Table) -> int:
    return int(np.diff(trees.node_starts).max()).bit_length() + 1 + _column_bits(table)


def _narrowed(rows: np.ndarray) -> np.ndarray:
    """The rows as float32 if that changes no value, as with counts and levels."""
    with np.errstate(over="ignore"):
        for part in (rows[:_SAMPLED_ROWS], rows):
            narrow = part.astype(np.float32)
            if (narrow < part).any() or (narrow > part).any():
                return rows
    return narrow


class TightWalker(StoredWalker):
    """Copies the trees into a form that is quicker to walk, once for each width of cells."""

    def __init__(self, trees: Trees, table: Table, n_threads: int) -> None:
        super().__init__(trees)
        self._table = table
        self._n_threads = n_threads
        self._copies: dict[np.dtype, cpu.TightTrees] = {}
        self._copying = threading.Lock()
        self._may_narrow = (
            table.float_type.itemsize > 4
            and table.shape[1] <= count_trees(trees) * _NARROW_MOST_COLUMNS_PER_TREE
            and _route_bits(trees, table) <= 32
        )
        self._sets = None
        if len(trees.level_sets):
            self._sets = np.concatenate([np.zeros(cpu.EMPTY_WORDS, np.int64), trees.level_sets])

    def _copy(self, dtype: np.dtype) -> cpu.TightTrees:
        trees = self.trees
        table = self._table
        n_trees = count_trees(self.trees)
        words = np.empty(2 * len(trees.nodes), f"u{dtype.itemsize}")
        depths = np.empty((n_trees, 2), np.int64)
        by_level = np.zeros(table.shape[1], bool)
        tight = cpu.TightTrees(words, words.view(dtype), depths, by_level, _column_bits(table))
        stored = trees.nodes, trees.node_starts, None if self._sets is None else trees.set_starts
        groups = even_ranges(n_trees, len(trees.nodes) // _LEAST_NODES_PER_THREAD)
        run_jobs(lambda group: cpu.tighten(*stored, *group, tight), groups, self._n_threads)
        return tight

    def _keys(self, rows: np.ndarray, tight: cpu.TightTrees) -> tuple[np.ndarray, int]:
        """The rows' keys, and the mask that finds a route's key among those of a row."""
        cells = _flatten(rows)
        span = 1 << tight.column_bits
        words = cells.view(tight.words.dtype)
        keys = np.empty(rows.shape, words.dtype)
        has_nan = cpu.plain_keys(cells, words, keys)
        if has_nan:
            keys = np.empty((len(rows), span + rows.shape[1]), words.dtype)
        if has_nan or self._sets is not None:
            cpu.mixed_keys(cells, words, tight.by_level, span * has_nan, keys)
        return keys, (span << has_nan) - 1

    def prepare(self, rows: np.ndarray) -> FindLeaves:
        rows = _narrowed(rows) if self._may_narrow else rows
        with self._copying:
            if rows.dtype not in self._copies:
                self._copies[rows.dtype] = self._copy(rows.dtype)
        tight = self._copies[rows.dtype]
        model = (tight, self.trees.node_starts, self._sets)
        keys, mask = self._keys(rows, tight)
        return lambda first, leaves, sparse: _finish(
            cpu.walk_tight, *model, first, keys, keys.shape[1], mask, leaves, sparse
        )


Walker = ReferenceWalker | StoredWalker


def _repays_tightening(trees: Trees, table: Table, n_threads: int) -> bool:
    n_rows, n_columns = table.shape
    n_trees = count_trees(trees)
    n_nodes = len(trees.nodes)
    return (
        n_rows >= _TIGHT_LEAST_ROWS
        and n_rows * n_trees >= _TIGHT_LEAST_LEAVES
        # One thread copies a whole tree, so spare threads count as copying too.
        and n_nodes * max(1, n_threads // n_trees) <= n_rows * n_trees * _TIGHT_MOST_NODES_PER_LEAF
        and n_columns <= min(_TIGHT_MOST_COLUMNS, n_trees * _TIGHT_MOST_COLUMNS_PER_TREE)
        and 2 * table.float_type.itemsize * n_nodes <= _TIGHT_MOST_BYTES
    )


def _fits_tight_words(trees: Trees, table: Table) -> bool:
    routes_fit = _route_bits(trees, table) <= 8 * table.float_type.itemsize
    return routes_fit and len(trees.level_sets) <= cpu.MOST_SET_WORDS


def choose_walker(trees: Trees, table: Table, n_threads: int, backend: str) -> Walker:
    """The back end's quickest way through this table. All of them find the same leaves."""
    if backend == "reference":
        return ReferenceWalker(trees)
    if _repays_tightening(trees, table, n_threads) and _fits_tight_words(trees, table):
        return TightWalker(trees, table, n_threads)
    return StoredWalker(trees)
