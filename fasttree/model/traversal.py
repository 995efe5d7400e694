"""How each back end sends a block of rows down the trees and adds up their leaves."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.data.table import Table
from fasttree.model.packing import count_trees
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.model import compact
from fasttree_kernels.cpu.model.compact import CompactTrees
from fasttree_kernels.cpu.model.cursors import SCRATCH_SIZE
from fasttree_kernels.cpu.model.keys import STRIP_ROWS, write_keys
from fasttree_kernels.cpu.model.predict import add_shares, add_values
from fasttree_kernels.cpu.model.traverse_compact import traverse_compact
from fasttree_kernels.cpu.model.traverse_stored import traverse_stored
from fasttree_kernels.records import Trees
from fasttree_kernels.reference import predict as reference

MIN_NODES_PER_THREAD = 1 << 16
MAX_CACHED_NODES = 1 << 15  # So many stay in a core's cache, beside the rows.

# When a compact copy of the trees repays its making, and that of each block's keys. A lookup is one
# row in one tree.
_COMPACT_MIN_ROWS = 64
_COMPACT_MIN_LOOKUPS = 2048
_COMPACT_MAX_NODES_PER_LOOKUP = 4
_COMPACT_MAX_COLUMNS = 512
_COMPACT_MAX_COLUMNS_PER_TREE = 64
_COMPACT_MAX_BYTES = 1 << 31

# When keys of half the width repay the test of whether float64 values fit float32.
_FLOAT32_MAX_COLUMNS_PER_TREE = 4
_FLOAT32_TRIAL_ROWS = 16


class FindLeaves(Protocol):
    def __call__(self, first_tree: int, leaves: np.ndarray, skip_negative: bool) -> None:
        """Find the leaves of a block of rows, in the trees from `first_tree` on.

        `leaves` (n_trees, n_rows) int32 gets each leaf's position in its tree. With
        `skip_negative`, its negative entries stay as they are.
        """


class Traverser(Protocol):
    def prepare(self, table: Table, start: int, stop: int) -> FindLeaves:
        """Read a block of rows, and do the work on it that all trees share."""

    def add_leaves(
        self, first_tree: int, leaves: np.ndarray, scale: float, sums: np.ndarray
    ) -> None:
        """Add `scale` times the leaves' values to `sums` (n_rows, n_sums). Skip negative leaves."""


class ReferenceTraverser:
    """Plain NumPy, to check the others."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, table: Table, start: int, stop: int) -> FindLeaves:
        rows = table.rows(start, stop)

        def find_leaves(first_tree: int, leaves: np.ndarray, skip_negative: bool) -> None:
            for tree, tree_leaves in enumerate(leaves, first_tree):
                wanted = tree_leaves >= 0 if skip_negative else slice(None)
                tree_leaves[wanted] = reference.find_leaves(self.trees, tree, rows[wanted])

        return find_leaves

    def add_leaves(
        self, first_tree: int, leaves: np.ndarray, scale: float, sums: np.ndarray
    ) -> None:
        for tree, tree_leaves in enumerate(leaves, first_tree):
            votes = tree_leaves >= 0
            values = reference.leaf_values(self.trees, tree, tree_leaves[votes], sums.shape[1])
            sums[votes] += scale * values


def _flatten(rows: np.ndarray) -> np.ndarray:
    """Contiguous and read-only whatever the rows are, so that a kernel is compiled once."""
    cells = rows.ravel()
    cells.setflags(write=False)
    return cells


def _traverse_all_tiles(traverse: Callable[..., int], *arguments: Any) -> None:
    scratch = np.empty(SCRATCH_SIZE, np.int64)
    tile = 0
    while tile := traverse(*arguments, scratch, tile):
        raise_if_cancelled()


class StoredTraverser:
    """Reads the trees as they are stored, so it starts at once."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def prepare(self, table: Table, start: int, stop: int) -> FindLeaves:
        return partial(self.find_leaves, np.ascontiguousarray(table.rows(start, stop)))

    def find_leaves(
        self, rows: np.ndarray, first_tree: int, leaves: np.ndarray, skip_negative: bool
    ) -> None:
        trees = self.trees
        has_level_sets = len(trees.level_sets) > 0
        _traverse_all_tiles(
            traverse_stored,
            trees.nodes,
            trees.node_starts[first_tree:],
            trees.set_starts[first_tree:] if has_level_sets else None,
            trees.level_sets if has_level_sets else None,
            _flatten(rows),
            rows.shape[1],
            leaves,
            skip_negative,
        )

    def add_leaves(
        self, first_tree: int, leaves: np.ndarray, scale: float, sums: np.ndarray
    ) -> None:
        trees = self.trees
        roots = trees.node_starts[first_tree:]
        if sums.shape[1] == 1:
            add_values(trees.nodes, roots, leaves, scale, sums)
            return
        add_shares(
            trees.nodes,
            roots,
            leaves,
            trees.mixed_starts[first_tree:],
            trees.mixed_classes,
            trees.mixed_shares,
            scale,
            sums,
        )


def _column_bits(table: Table) -> int:
    return (table.shape[1] - 1).bit_length()


def _max_tree_nodes(trees: Trees) -> int:
    return int(np.diff(trees.node_starts).max())


def _route_bits(trees: Trees, table: Table) -> int:
    """The bits of a compact node's route: its left child, the side for NaN and the column."""
    return _max_tree_nodes(trees).bit_length() + 1 + _column_bits(table)


def _as_float32_if_exact(rows: np.ndarray) -> np.ndarray:
    """The rows as float32 if that changes no value, as with counts and levels."""
    with np.errstate(over="ignore"):
        for part in (rows[:_FLOAT32_TRIAL_ROWS], rows):  # The first rows usually rule it out.
            narrow = part.astype(np.float32)
            if (narrow < part).any() or (narrow > part).any():  # `!=` would hold for NaN.
                return rows
    return narrow


def _empty_keys(n_rows: int, n_columns: int, dtype: np.dtype) -> np.ndarray:
    """Strips for the keys of some rows. Each of their columns starts on a cache line."""
    n_strips = math.ceil(n_rows / STRIP_ROWS)
    (memory,) = aligned_int64_arrays(n_strips * n_columns * STRIP_ROWS * dtype.itemsize // 8)
    return memory.view(dtype).reshape(n_strips, n_columns, STRIP_ROWS)


class CompactTraverser(StoredTraverser):
    """Copies the trees into a form that is quicker to traverse, once for each type of float."""

    def __init__(self, trees: Trees, table: Table, n_threads: int) -> None:
        super().__init__(trees)
        self._table = table
        self._n_threads = n_threads
        self._copies: dict[np.dtype, CompactTrees] = {}
        self._copies_lock = threading.Lock()
        self._tries_float32 = (
            table.float_type.itemsize > 4
            and table.shape[1] <= count_trees(trees) * _FLOAT32_MAX_COLUMNS_PER_TREE
            and _route_bits(trees, table) <= 32
        )
        self._level_sets = None
        if len(trees.level_sets):
            empty_words = np.zeros(compact.EMPTY_SET_WORDS, np.int64)
            self._level_sets = np.concatenate([empty_words, trees.level_sets])

    def _copy_trees(self, dtype: np.dtype) -> CompactTrees:
        trees = self.trees
        n_trees = count_trees(trees)
        words = np.empty(2 * len(trees.nodes), f"u{dtype.itemsize}")
        copy = CompactTrees(
            words=words,
            thresholds=words.view(dtype),
            tops=np.empty(n_trees, compact.TOP),
            exits=np.empty(n_trees * compact.MAX_EXITS, compact.EXIT),
            is_categorical=np.zeros(self._table.shape[1], bool),
            column_bits=_column_bits(self._table),
        )
        set_starts = None if self._level_sets is None else trees.set_starts

        def write(group: tuple[int, int]) -> None:
            subtrees = np.empty(_max_tree_nodes(trees) + 1, compact.SUBTREE)
            starts = trees.node_starts
            compact.write_compact_trees(trees.nodes, starts, set_starts, *group, copy, subtrees)

        groups = even_ranges(n_trees, len(trees.nodes) // MIN_NODES_PER_THREAD)
        run_jobs(write, groups, self._n_threads)
        return copy

    def _make_keys(self, rows: np.ndarray, copy: CompactTrees) -> tuple[np.ndarray, int]:
        """The rows' keys, and the mask that finds a route's key among those of a row."""
        n_rows, n_columns = rows.shape
        words = _flatten(rows).view(copy.words.dtype)
        strip = _empty_keys(1, n_columns, words.dtype).ravel()
        scratch = (strip, strip.view(rows.dtype), np.empty(TILE * TILE, words.dtype))
        nan_right_bit = 1 << copy.column_bits
        keys = _empty_keys(n_rows, n_columns, words.dtype)
        if write_keys(words, copy.is_categorical, 0, keys, *scratch):
            return keys, nan_right_bit - 1
        # Each value gets two keys, and the route's bit for NaN chooses between them.
        keys = _empty_keys(n_rows, nan_right_bit + n_columns, words.dtype)
        write_keys(words, copy.is_categorical, nan_right_bit, keys, *scratch)
        return keys, 2 * nan_right_bit - 1

    def prepare(self, table: Table, start: int, stop: int) -> FindLeaves:
        rows = table.rows(start, stop)
        if self._tries_float32:
            rows = _as_float32_if_exact(rows)
        with self._copies_lock:
            if rows.dtype not in self._copies:
                self._copies[rows.dtype] = self._copy_trees(rows.dtype)
        copy = self._copies[rows.dtype]
        keys, key_mask = self._make_keys(rows, copy)

        def find_leaves(first_tree: int, leaves: np.ndarray, skip_negative: bool) -> None:
            _traverse_all_tiles(
                traverse_compact,
                copy,
                self.trees.nodes,
                self.trees.node_starts,
                self.trees.set_starts,
                self._level_sets,
                first_tree,
                keys,
                key_mask,
                leaves,
                skip_negative,
                MAX_CACHED_NODES,
                np.empty(STRIP_ROWS, np.uint8),
            )

        return find_leaves


def _repays_compact_copy(trees: Trees, table: Table, n_threads: int) -> bool:
    n_rows, n_columns = table.shape
    n_trees = count_trees(trees)
    n_nodes = len(trees.nodes)
    n_lookups = n_rows * n_trees
    # One thread copies a whole tree, so threads that wait for it count as copying too.
    copy_cost = n_nodes * max(1, n_threads // n_trees)
    return (
        n_rows >= _COMPACT_MIN_ROWS
        and n_lookups >= _COMPACT_MIN_LOOKUPS
        and copy_cost <= n_lookups * _COMPACT_MAX_NODES_PER_LOOKUP
        and n_columns <= min(_COMPACT_MAX_COLUMNS, n_trees * _COMPACT_MAX_COLUMNS_PER_TREE)
        and 2 * table.float_type.itemsize * n_nodes <= _COMPACT_MAX_BYTES
    )


def _fits_compact_words(trees: Trees, table: Table) -> bool:
    routes_fit = _route_bits(trees, table) <= 8 * table.float_type.itemsize
    return routes_fit and len(trees.level_sets) <= compact.MAX_SET_WORDS


def choose_traverser(trees: Trees, table: Table, n_threads: int, backend: str) -> Traverser:
    """The back end's quickest way through dense blocks. All of them find the same leaves."""
    if backend == "reference":
        return ReferenceTraverser(trees)
    if _repays_compact_copy(trees, table, n_threads) and _fits_compact_words(trees, table):
        return CompactTraverser(trees, table, n_threads)
    return StoredTraverser(trees)
