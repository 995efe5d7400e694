"""Find the bins of long tails, and place their edges again on all of their values."""

import numpy as np

from fasttree_kernels.cpu.binning.edges import blend, cut, tally
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.records import Edges

# `n_bins` of a feature's bins from `first_code` on. They hold the values in (above, up_to], and
# the lowest bin also holds -inf.
TAIL = np.dtype(
    [(name, "i8") for name in ("feature", "first_code", "n_bins")]
    + [(name, "f8") for name in ("above", "up_to")]
)


@kernel
def list_tails(edges: Edges, bodies: np.ndarray, tails: np.ndarray) -> int:
    """Write the runs of two or more bins that lie wholly outside `bodies`, and count them.

    bodies  (n_features, 2) float64, each feature's range without its long tails
    tails   (2 * n_features,) TAIL
    """
    n_tails = np.int64(0)
    for feature in range(len(bodies)):
        start = get(edges.starts, feature)
        uppers = after(edges.uppers, start)
        n_bins = get(edges.starts, feature + 1) - start
        n_low = np.int64(0)
        n_high = np.int64(0)
        while n_low < n_bins - 1 and get(uppers, n_low) < get(bodies, 2 * feature):
            n_low += 1
        highest = get(bodies, 2 * feature + 1)
        while n_high < n_bins - 1 and get(uppers, n_bins - 2 - n_high) >= highest:
            n_high += 1
        for first, n_own in ((np.int64(0), n_low), (n_bins - n_high, n_high)):
            if n_own > 1:
                tail = tails[n_tails]
                tail.feature = feature
                tail.first_code = first
                tail.n_bins = n_own
                tail.above = get(uppers, first - 1) if first else -np.inf
                tail.up_to = get(uppers, first + n_own - 1)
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
    """Place each tail's inner `edges` again, in place.

    reported  float64: feature f owns reported[starts[f]:starts[f + 1]], rising, with all its tails
    scratch   float64, each longer than the reported values of any one feature
    codes     (len(reported),) int64, written for the values of the tails that changed
    """
    values, ranks, masses = scratch
    for number in range(len(tails)):
        tail = tails[number]
        first = get(starts, tail.feature)
        stop = get(starts, tail.feature + 1)
        while tail.first_code and first < stop and get(reported, first) <= tail.above:
            first += 1
        while first < stop and get(reported, stop - 1) > tail.up_to:
            stop -= 1
        own = after(reported, first)
        n_bins = tail.n_bins
        n_values = tally(own, stop - first, 1.0, own, 0, values, ranks)
        if n_values <= n_bins:
            continue
        entry = get(edges.starts, tail.feature) + tail.first_code
        uppers = after(edges.uppers, entry)
        total = blend(values, ranks, masses, n_values, n_bins)
        cut(values, masses, n_values, total, uppers, after(edges.centres, entry), n_bins)
        put(uppers, n_bins - 1, tail.up_to)
        code = np.int64(0)
        for i in range(first, stop):
            while get(uppers, code) < get(reported, i):
                code += 1
            put(codes, i, tail.first_code + code)
