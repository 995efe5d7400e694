"""Find the bins of long tails, and place their edges again on all of their values."""

import numpy as np

from fasttree_kernels.cpu.binning.edges import assign_masses, count_distinct, cut_into_bins
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.records import Edges

# A tail is `n_bins` consecutive bins of a feature, from `first_code` on. They hold the values in
# (above, up_to]. A low tail has `first_code` 0, and also holds -inf.
TAIL = np.dtype(
    [(name, "i8") for name in ("feature", "first_code", "n_bins")]
    + [(name, "f8") for name in ("above", "up_to")]
)


@kernel
def list_tails(edges: Edges, bodies: np.ndarray, tails: np.ndarray) -> int:
    """List each run of two or more bins that lies outside a body, and return their number.

    Parameters
    ----------
    bodies : ndarray of shape (n_features, 2), dtype float64
        Each feature's range without its long tails.
    tails : ndarray of shape (2 * n_features,), dtype TAIL
        Written.
    """
    n_tails = np.int64(0)
    for feature in range(len(bodies)):
        start = get(edges.starts, feature)
        uppers = after(edges.uppers, start)
        n_bins = get(edges.starts, feature + 1) - start
        body_low = get(bodies, 2 * feature)
        body_high = get(bodies, 2 * feature + 1)
        n_low = np.int64(0)
        while n_low < n_bins - 1 and get(uppers, n_low) < body_low:
            n_low += 1
        n_high = np.int64(0)
        while n_high < n_bins - 1 and get(uppers, n_bins - 2 - n_high) >= body_high:
            n_high += 1
        for first_code, n_tail_bins in ((np.int64(0), n_low), (n_bins - n_high, n_high)):
            if n_tail_bins > 1:
                tail = tails[n_tails]
                tail.feature = feature
                tail.first_code = first_code
                tail.n_bins = n_tail_bins
                tail.above = get(uppers, first_code - 1) if first_code else -np.inf
                tail.up_to = get(uppers, first_code + n_tail_bins - 1)
                n_tails += 1
    return n_tails  # type: ignore[return-value]


@kernel
def recut(
    edges: Edges,
    tails: np.ndarray,
    starts: np.ndarray,
    reported: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    codes: np.ndarray,
) -> None:
    """Place the `edges` inside each tail again, in place.

    Parameters
    ----------
    starts : ndarray of shape (n_features + 1,), dtype int64
    reported : ndarray of shape (n_reported,), dtype float64
        Feature f has `reported[starts[f]:starts[f + 1]]`. They are sorted, and include every value
        of its tails.
    scratch : three ndarrays of dtype float64
        Each is longer than the reported values of any one feature.
    codes : ndarray of shape (n_reported,), dtype int64
        Written for the values of each tail that changed.
    """
    values, ranks, masses = scratch
    for number in range(len(tails)):
        tail = tails[number]
        # Narrow reported[first:stop] to the values of this tail.
        first = get(starts, tail.feature)
        stop = get(starts, tail.feature + 1)
        while tail.first_code > 0 and first < stop and get(reported, first) <= tail.above:
            first += 1
        while first < stop and get(reported, stop - 1) > tail.up_to:
            stop -= 1
        tail_values = after(reported, first)
        n_bins = tail.n_bins
        # Each value counts as one row, and there is no second vector to merge.
        n_values = count_distinct(tail_values, stop - first, 1.0, tail_values, 0, values, ranks)
        if n_values <= n_bins:
            continue
        first_entry = get(edges.starts, tail.feature) + tail.first_code
        uppers = after(edges.uppers, first_entry)
        centres = after(edges.centres, first_entry)
        total = assign_masses(values, ranks, masses, n_values, n_bins)
        cut_into_bins(values, masses, n_values, total, uppers, centres, n_bins)
        put(uppers, n_bins - 1, tail.up_to)
        code = np.int64(0)
        for i in range(first, stop):
            while get(uppers, code) < get(reported, i):
                code += 1
            put(codes, i, tail.first_code + code)
