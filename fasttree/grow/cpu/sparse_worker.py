"""One thread's memory for growing whole trees on sparse bins."""

from typing import Any

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.roots import empty_entries
from fasttree.grow.cpu.scratch import make_window
from fasttree.grow.cpu.sparse_bins import value_column
from fasttree.grow.cpu.worker import Worker
from fasttree_kernels.cpu.compiler.structs import new_record
from fasttree_kernels.cpu.node.records import CELL_LINK, KEPT_OWNER
from fasttree_kernels.cpu.node.state import Draws, Subtrees, TreeOutput
from fasttree_kernels.cpu.sparse.bins import NodeCells, StoredBins
from fasttree_kernels.cpu.sparse.kept import NO_OWNER
from fasttree_kernels.cpu.sparse.subtree import grow_sparse_trees
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.window import SPARE_ROWS

# What a draw costs, in cells that a node goes through by row: a fixed part, and its column's scan.
_CELLS_PER_DRAW = 1.5
_SCANNED_CELLS_PER_CELL = 5
_LINKED_SHARE = 0.125  # A node with more of the cells scans whole columns at little loss.
_LINK_COUNTS = (1 << 14, 1 << 24)


class SparseWorker(Worker):
    def __init__(self, context: CpuContext) -> None:
        super().__init__(context)
        shared: Any = context.data.bins
        n_rows = context.n_rows
        n_features = context.n_features
        # A column's cells are followed by the one that stands for its zeros.
        max_cells = int(np.diff(shared.by_column.starts).max()) + 1
        loaded_values = np.empty(n_rows)
        kept_owner = new_record(KEPT_OWNER)
        kept_owner["node"] = NO_OWNER
        bins: Any = StoredBins(
            **shared._asdict(),
            edges=context.request.bins.edges,
            n_rows=n_rows,
            n_features=n_features,
            node_cells=NodeCells(
                cells=np.empty(max_cells, np.int64),
                entries=empty_entries(max_cells),
                positions=np.empty(n_rows, np.int32),
            ),
            kept_owner=kept_owner,
            loaded_codes=np.empty(n_rows, np.uint16),
            loaded_values=loaded_values,
            loaded_column=value_column(loaded_values),
        )
        self._data: Any = context.data._replace(bins=bins)

        codes, ranks = np.empty((2, max_cells + CODES_PER_VECTOR), np.uint16)
        n_stored = len(shared.by_column.rows)
        cells_per_draw = _CELLS_PER_DRAW + n_stored / n_features / _SCANNED_CELLS_PER_CELL
        draws = Draws(
            features=np.empty(context.params.max_features + 1, np.int32),
            heads=np.zeros(n_features, np.int32),
            links=np.empty(int(np.clip(n_stored * _LINKED_SHARE, *_LINK_COUNTS)), CELL_LINK),
            draws_per_row=n_stored / n_rows / cells_per_draw,
        )
        self.scratch = self.scratch._replace(
            batch=self.scratch.batch._replace(codes=codes, ranks=ranks),
            window=make_window(context, n_rows + SPARE_ROWS),
            draws=draws,
        )

    def _grow_for_a_while(self, subtrees: Subtrees, output: TreeOutput) -> bool:
        return grow_sparse_trees(self.criterion, self._data, self.scratch, subtrees, output)
