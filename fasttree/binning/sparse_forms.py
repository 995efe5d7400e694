"""Sparse bins in other forms: as a SciPy matrix, as some of their rows, and as dense bins."""

from typing import Any

import numpy as np

from fasttree.arrays import code_type_of
from fasttree.data.memory import check_bins_fit
from fasttree.data.value_blocks import ValueBlock
from fasttree_kernels.records import Bins, SparseBins


def as_matrix(bins: SparseBins, cells: np.ndarray) -> Any:
    """A CSC matrix that holds `cells` (n_stored,) where the bins store theirs."""
    from scipy import sparse  # It is slow to import.

    starts = bins.starts
    if starts[-1] < 2**31:  # Otherwise SciPy would widen the rows to match.
        starts = starts.astype(np.int32)
    return sparse.csc_array((cells, bins.rows, starts), bins.shape)


def features_of_cells(starts: np.ndarray) -> np.ndarray:
    """(n_stored,): the column of each cell."""
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))


def take_sparse_rows(bins: SparseBins, rows: np.ndarray) -> SparseBins:
    taken = as_matrix(bins, np.arange(len(bins.codes)))[rows]
    taken.sort_indices()
    return bins._replace(
        n_rows=len(rows),
        starts=taken.indptr.astype(np.int64),
        rows=taken.indices.astype(np.int32, copy=False),
        codes=bins.codes[taken.data],
        values=bins.values[taken.data] if len(bins.values) else bins.values,
    )


def dense_bins(bins: SparseBins) -> Bins:
    code_type = np.dtype(code_type_of(bins.edges))
    check_bins_fit(bins.shape, code_type.itemsize)
    codes = np.tile(bins.zero_codes.astype(code_type), (bins.n_rows, 1))
    codes[bins.rows, features_of_cells(bins.starts)] = bins.codes
    return Bins(codes, bins.edges)


def dense_column(bins: SparseBins, feature: int) -> tuple[np.ndarray, np.ndarray | None]:
    """One feature's codes in all rows, and its values if it is lossy and they are kept."""
    cells = slice(*bins.starts[feature : feature + 2])
    codes = np.full(bins.n_rows, bins.zero_codes[feature])
    codes[bins.rows[cells]] = bins.codes[cells]
    if bins.edges.lossless[feature] or not len(bins.values):
        return codes, None
    values = np.zeros(bins.n_rows)
    values[bins.rows[cells]] = bins.values[cells]
    return codes, values


def dense_values(bins: SparseBins) -> list[ValueBlock]:
    """The values of the lossy features, if they are kept."""
    lossy = np.flatnonzero(~bins.edges.lossless)
    if not (len(lossy) and len(bins.values)):
        return []
    check_bins_fit((bins.n_rows, len(lossy)), bins.values.itemsize)
    return [ValueBlock(lossy, as_matrix(bins, bins.values)[:, lossy].toarray(order="F").T)]
