"""Send the rows of a sparse table down the trees, without making them dense."""

import math
import weakref
from typing import NamedTuple

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.data.table import CsrRows, SparseTable, Table
from fasttree.model.packing import count_trees
from fasttree.model.traversal import MIN_NODES_PER_THREAD, FindLeaves, StoredTraverser
from fasttree.model.used_features import mark_used_features
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.model import traverse_sparse as kernels
from fasttree_kernels.cpu.model.chains import Chains, write_chains
from fasttree_kernels.cpu.model.traverse_sparse import SET_WORDS, TILE_ROWS, SparseScratch
from fasttree_kernels.records import NODE, Trees


class _ChainedTrees(NamedTuple):
    chains: Chains
    n_columns: int


# Making chains takes as long as predicting hundreds of rows, so they live as long as their nodes.
_chained: dict[tuple[int, int], _ChainedTrees] = {}


def _make_chains(trees: Trees, n_features: int, n_threads: int) -> _ChainedTrees:
    n_trees = count_trees(trees)
    n_nodes = len(trees.nodes)
    is_used = mark_used_features(trees, 64 * math.ceil(n_features / 64))
    words = np.packbits(is_used, bitorder="little").view("<u8")
    counts = np.bitwise_count(words).astype(np.int64)
    chains = Chains(  # Copies, since a view could keep the nodes alive.
        node_starts=trees.node_starts.copy(),
        set_starts=trees.set_starts.copy(),
        level_sets=trees.level_sets.copy(),
        used=np.column_stack([words.astype(np.int64), counts.cumsum() - counts]),
        entries=np.empty(n_nodes, np.int32),
        exits=np.empty((n_nodes - n_trees) // 2, NODE),
    )
    groups = even_ranges(n_trees, n_nodes // MIN_NODES_PER_THREAD)
    run_jobs(lambda group: write_chains(trees.nodes, *group, chains), groups, n_threads)
    return _ChainedTrees(chains, int(counts.sum()))


def _make_scratch(rows: CsrRows, n_columns: int) -> SparseScratch:
    n_cells = len(rows.values)
    if len(rows.row_starts) > TILE_ROWS + 1:
        n_cells = int(np.diff(rows.row_starts[::TILE_ROWS], append=n_cells).max())
    n_slots = min(n_cells, n_columns) + 2
    row_sets, value_starts, queued_sets, queued_chains = aligned_int64_arrays(
        n_slots * SET_WORDS,
        n_slots * SET_WORDS,
        kernels.QUEUE_LENGTH * SET_WORDS,
        kernels.QUEUE_LENGTH * 2,
    )
    return SparseScratch(
        slot_numbers=np.zeros(n_columns, np.int32),
        cells=np.empty(n_cells + 1, kernels.CELL),
        slots=np.empty(n_slots, kernels.SLOT),
        row_sets=row_sets,
        value_starts=value_starts,
        values=np.empty(n_cells),
        queued_sets=queued_sets,
        queued_chains=queued_chains,
    )


class SparseTraverser(StoredTraverser):
    """Reads a `SparseTable`, and the trees as `Chains`."""

    def __init__(self, trees: Trees, n_features: int, n_threads: int) -> None:
        super().__init__(trees)
        key = (id(trees.nodes), n_features)
        if key not in _chained:
            _chained[key] = _make_chains(trees, n_features, n_threads)
            weakref.finalize(trees.nodes, _chained.pop, key, None)
        self._chains, self._n_columns = _chained[key]

    def prepare(self, table: Table, start: int, stop: int) -> FindLeaves:
        assert isinstance(table, SparseTable)
        rows = table.csr_rows_as_stored(start, stop)

        def find_leaves(first_tree: int, leaves: np.ndarray, skip_negative: bool) -> None:
            if not self._traverse(rows, first_tree, leaves, skip_negative):
                self._traverse(table.csr_rows(start, stop), first_tree, leaves, skip_negative)

        return find_leaves

    def _traverse(
        self, rows: CsrRows, first_tree: int, leaves: np.ndarray, skip_negative: bool
    ) -> bool:
        """As `FindLeaves`. Returns False, with `leaves` unfinished, if a cell is stored twice."""
        scratch = _make_scratch(rows, self._n_columns)
        arguments = (self._chains, first_tree, *rows, leaves.ravel(), leaves.shape[1])
        n_done = 0
        while (n_done := kernels.traverse_sparse(*arguments, skip_negative, scratch, n_done)) > 0:
            raise_if_cancelled()
        return n_done != kernels.REPEATED
