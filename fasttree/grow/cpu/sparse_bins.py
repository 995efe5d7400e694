"""Sparse bins as the growth kernel takes them."""

from typing import NamedTuple

import numpy as np

from fasttree.binning.sparse_forms import as_matrix
from fasttree.grow.cpu.sizes import HistogramSizes
from fasttree_kernels.cpu.compiler.memory import locate
from fasttree_kernels.cpu.node.bins import ValueColumn
from fasttree_kernels.cpu.sparse.bins import ByColumn, ByRow, KeptSlots
from fasttree_kernels.cpu.sparse.kept import find_cell_slots
from fasttree_kernels.records import MAX_ROWS, SparseBins

_MIN_CELLS_PER_FEATURE = 2  # A node of fewer cells goes through them sooner than all features.


class SharedBins(NamedTuple):
    """The arrays of `StoredBins` that all threads share."""

    by_column: ByColumn
    by_row: ByRow
    kept: KeptSlots
    is_zoomable: np.ndarray


def value_column(values: np.ndarray) -> ValueColumn:
    """The caller keeps the values alive."""
    return ValueColumn(*locate([values])[0].tolist())


def _index_rows(bins: SparseBins) -> ByRow:
    # The sums wrap around beyond 2**31 cells, but their differences stay right.
    offsets = np.arange(len(bins.rows), dtype=np.int32)
    offsets -= bins.starts[:-1].astype(np.int32).repeat(np.diff(bins.starts))
    matrix = as_matrix(bins, offsets).tocsr()
    return ByRow(
        starts=matrix.indptr.astype(np.int64),
        features=matrix.indices.astype(np.int32, copy=False),
        offsets=matrix.data,
    )


def _place_kept_slots(by_column: ByColumn, by_row: ByRow, sizes: HistogramSizes) -> KeptSlots:
    if sizes.kept_counts is None:
        return KeptSlots(np.empty(0, np.int32), np.empty(0, np.int32), MAX_ROWS + 1)
    n_stored = len(by_row.features)
    cells_per_row = n_stored / (len(by_row.starts) - 1)
    n_used_features = np.count_nonzero(np.diff(by_column.starts))
    kept = KeptSlots(
        firsts=np.append(sizes.n_scanned_slots + 1, sizes.kept_counts).cumsum().astype(np.int32),
        cell_slots=np.empty(n_stored, np.int32),
        min_rows=int(_MIN_CELLS_PER_FEATURE * n_used_features / cells_per_row),
    )
    find_cell_slots(by_column, by_row, kept)
    return kept


def share_bins(bins: SparseBins, sizes: HistogramSizes) -> SharedBins:
    by_column = ByColumn(
        starts=bins.starts,
        rows=bins.rows,
        codes=bins.codes,
        values=value_column(bins.values),
        zero_codes=bins.zero_codes,
    )
    is_zoomable = ~bins.edges.lossless & (len(bins.values) > 0)
    by_row = _index_rows(bins)
    return SharedBins(by_column, by_row, _place_kept_slots(by_column, by_row, sizes), is_zoomable)
