"""Give each value of a short column its rank among the column's distinct values.

NumPy sorts integers three times as fast as it finds the order of floats. So `make_keys` packs each
value's high bits with its row, the caller sorts those keys, and `rank_values` reads off the rows.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.primitives import bits_of, select
from fasttree_kernels.records import Edges

_LARGEST_KEY = 2**63 - 1


@kernel
def make_keys(values: np.ndarray, row_mask: int, keys: np.ndarray) -> None:
    """Write int64 `keys` that rise with the float64 `values`, and are highest for NaN.

    Both have shape (n_features, n_rows). A key's bits in `row_mask` hold its row instead.
    """
    n_features, n_rows = values.shape
    for start in range(0, n_features * n_rows, n_rows):
        for row in range(n_rows):
            value = get(values, start + row)
            bits = bits_of(value)
            key = select(bits < 0, bits ^ _LARGEST_KEY, bits)
            key = select(value == value, key, _LARGEST_KEY)
            put(keys, start + row, (key & ~row_mask) | row)


@kernel
def rank_values(
    values: np.ndarray, keys: np.ndarray, row_mask: int, edges: Edges, codes: np.ndarray
) -> bool:
    """Write lossless `edges` and their `codes`. Return whether the keys had the values in order.

    Parameters
    ----------
    values : ndarray of shape (n_features, n_rows), dtype float64
    keys : ndarray of shape (n_features, n_rows), dtype int64
        Their bits in `row_mask` list each feature's rows, with NaN last.
    edges : Edges
        Has room for every value. Only `starts`, `uppers` and `missing` are written.
    codes : ndarray of shape (n_features, n_rows), dtype uint16
    """
    n_features, n_rows = values.shape
    is_in_order = True
    put(edges.starts, 0, 0)
    for feature in range(n_features):
        start = feature * n_rows
        first_entry = get(edges.starts, feature)
        uppers = after(edges.uppers, first_entry)
        put(uppers, 0, 0.0)  # A feature without values gets one bin, for 0.
        code = int64(-1)
        previous = np.nan
        n_present = n_rows
        for position in range(n_rows):
            cell = start + (get(keys, start + position) & row_mask)
            value = get(values, cell)
            if value != value:
                n_present = position
                break
            is_in_order &= not value < previous
            code += value != previous
            put(uppers, code, value)
            put(codes, cell, code)
            previous = value
        n_bins = max(code + 1, 1)
        for position in range(n_present, n_rows):
            put(codes, start + (get(keys, start + position) & row_mask), n_bins)
        put(edges.starts, feature + 1, first_entry + n_bins)
        put(edges.missing, feature, n_present < n_rows)
    return is_in_order
