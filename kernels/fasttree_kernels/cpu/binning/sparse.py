"""Bin the stored values of a sparse matrix, by column."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.binning.encode import binary_search, note_missed
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Edges


class StoredColumns(NamedTuple):
    """Some columns of a matrix in CSC form.

    Attributes
    ----------
    starts : ndarray of shape (n_features + 1,), dtype int64
        Where each column's cells begin in the other two.
    rows : ndarray, dtype int32
    values : ndarray, dtype float32 or float64
    """

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray


@inlined
def _insert(values: np.ndarray, n_values: int, x: float) -> int:
    """Put a number among rising, distinct values unless it is there, and return their count."""
    put(values, n_values, np.inf)
    place = binary_search(values, np.int64(0), n_values + 1, x)
    if place < n_values and get(values, place) == x:
        return n_values
    for later in range(n_values, place, -1):
        put(values, later, get(values, later - 1))
    put(values, place, x)
    return n_values + 1


@kernel
def list_few_values(
    columns: StoredColumns,
    counted: np.ndarray,
    n_counted: int,
    max_values: int,
    n_values: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the rising, distinct `values` of each column, end to end, and return their number.

    Only the `n_counted` rows of the mask `counted` count, or all if that is empty. A column of more
    than `max_values` gets none, and a column of only NaN gets 0. `n_values` gets each one's count.
    `values` needs room for each cell, for a zero in each column, and for one more.
    """
    n_listed = np.int64(0)
    for feature in range(len(n_values)):
        listed = after(values, n_listed)
        count = np.int64(0)
        n_zeros = n_counted
        for cell in range(get(columns.starts, feature), get(columns.starts, feature + 1)):
            if len(counted) and not get(counted, get(columns.rows, cell)):
                continue
            n_zeros -= 1
            x = np.float64(get(columns.values, cell))
            if x == x:
                count = _insert(listed, count, x)
            if count > max_values:
                break
        if n_zeros or count == 0:
            count = _insert(listed, count, 0.0)
        count = select(count > max_values, 0, count)
        put(n_values, feature, count)
        n_listed += count
    return n_listed


@kernel
def encode_columns(
    columns: StoredColumns, edges: Edges, spans: np.ndarray, codes: np.ndarray, missed: np.ndarray
) -> int:
    """Write each cell's code, and return how many values the edges missed.

    `edges.missing` is set for each feature that has NaN. `missed` is as in `encode_rows`. If
    `codes` is empty, none are written. If `spans` is, no value counts as missed.
    """
    n_missed = np.int64(0)
    for feature in range(len(columns.starts) - 1):
        first = get(edges.starts, feature)
        uppers = after(edges.uppers, first)
        n_bins = get(edges.starts, feature + 1) - first
        is_lossless = get(edges.lossless, feature)
        n_searched = n_bins if len(codes) or is_lossless else 1
        for cell in range(get(columns.starts, feature), get(columns.starts, feature + 1)):
            x = np.float64(get(columns.values, cell))
            code = binary_search(uppers, np.int64(0), n_searched, x)
            if len(codes):
                put(codes, cell, select(x == x, code, n_bins))
            if x != x:
                put(edges.missing, feature, True)
            if len(spans):
                is_outside = (x < get(spans, 2 * feature)) | (x > get(spans, 2 * feature + 1))
                if is_outside | (is_lossless & (x < get(uppers, code))):
                    n_missed = note_missed(missed, n_missed, feature, x, get(columns.rows, cell))
    return n_missed
