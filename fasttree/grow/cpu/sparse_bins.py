"""Sparse bins as the growth kernel takes them."""

from typing import NamedTuple

import numpy as np

from fasttree.binning.sparse_forms import as_matrix
from fasttree_kernels.cpu.compiler.memory import locate
from fasttree_kernels.cpu.node.bins import ValueColumn
from fasttree_kernels.cpu.sparse.bins import ByColumn, ByRow
from fasttree_kernels.records import SparseBins


class SharedBins(NamedTuple):
    """The arrays of `StoredBins` that all threads share."""

    by_column: ByColumn
    by_row: ByRow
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


def share_bins(bins: SparseBins) -> SharedBins:
    by_column = ByColumn(
        starts=bins.starts,
        rows=bins.rows,
        codes=bins.codes,
        values=value_column(bins.values),
        zero_codes=bins.zero_codes,
    )
    is_zoomable = ~bins.edges.lossless & (len(bins.values) > 0)
    return SharedBins(by_column, _index_rows(bins), is_zoomable)
