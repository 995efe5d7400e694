"""Find values' bins through a grid of buckets, on any processor and for any number of bins.

A value's bucket is computed from its bits, a table gives the first bin of that bucket, and one
vector comparison with the next few edges finishes the search. Buckets are narrow where the edges
are densest and widen away from there, so few of them hold more edges than that.
"""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import bit_mask, count_bits, get, load, put, store
from fasttree_kernels.formulas import finite
from fasttree_kernels.primitives import bits_of, float_of, select

RUN_ROWS = 64  # A search takes so many values, and answers with a bit for each.
ALL_ROWS = -1
WINDOW = 4  # The edges in one vector comparison.
BUCKETS_PER_BIN = 4
# The grid ends this many widths from its middle, or a far outlier would make every bucket coarse.
_MAX_WIDTHS = 4096.0
# With this factor, a few edges count as a spike if they are about 100 times as dense as the
# densest eighth of all edges.
_SPIKE_FACTOR = 4.0
_ALL_BUT_SIGN_BIT = 2**63 - 1

# One feature's grid of buckets, and its places in the `SearchIndex`.
GRID = np.dtype(
    [
        # The range of the grid. Values are clamped to it.
        ("low", "f8"),
        ("high", "f8"),
        # The stretch in which the edges are densest.
        ("middle", "f8"),
        ("width", "f8"),
        # The span: a value outside it counts as missed.
        ("lowest", "f8"),
        ("highest", "f8"),
        # A bucket covers 2**shift consecutive floats of |value - middle| + width.
        ("shift", "i8"),
        ("middle_bucket", "i8"),  # The position in `first_bins` of the bucket of `middle`.
        ("first_upper", "i8"),  # Where the feature starts in `SearchIndex.uppers`.
        ("n_bins", "i8"),
        ("lossless", "i8"),
        ("first_key", "i8"),  # Where it starts in `SearchIndex.keys`, or NO_KEYS.
    ]
)


@inlined
def _clamp(x: Any, low: float, high: float) -> Any:
    x = select(x > low, x, low)
    return select(x < high, x, high)


@inlined
def _bucket(x: Any, middle: float, width: float, shift: int) -> Any:
    """A value's bucket, counted from the middle one. It never falls as the value rises.

    The bits of a positive float grow like its logarithm, so buckets widen away from the middle.
    """
    offset = x - middle
    distance = float_of(bits_of(offset) & _ALL_BUT_SIGN_BIT)
    steps = (bits_of(distance + width) - bits_of(width)) >> shift
    return select(offset < 0.0, 0 - steps, steps)


@inlined
def _densest_stretch(uppers: np.ndarray, n_bins: int, length: int) -> tuple[float, float]:
    """The middle and the width of about the narrowest stretch of `length` consecutive bins."""
    middle = 0.0
    width = np.inf
    for code in range(0, n_bins - length, 1 + (length >> 2)):
        below = get(uppers, code)
        above = get(uppers, code + length)
        if above - below < width:
            middle = 0.5 * below + 0.5 * above
            width = above - below
    return middle, finite(width)


@inlined
def place_grid(grid: Any, uppers: np.ndarray) -> None:
    """Set a grid's `middle`, `width`, `low` and `high`, from its edges and its span."""
    n_bins = grid.n_bins
    # The middle is the densest eighth of the edges, or else a spike among them.
    middle, width = _densest_stretch(uppers, n_bins, 1 + (n_bins >> 3))
    spike, spike_width = _densest_stretch(uppers, n_bins, WINDOW)
    if spike_width * _SPIKE_FACTOR * n_bins < width:
        middle = spike
        width = spike_width
    low = middle - _MAX_WIDTHS * width
    high = middle + _MAX_WIDTHS * width
    # However heavy the tails are, at most a sixteenth of the edges lie off each end of the grid.
    n_outer = n_bins >> 4
    if n_outer:
        low = min(low, get(uppers, n_outer))
        high = max(high, get(uppers, n_bins - 1 - n_outer))
    low = max(finite(grid.lowest), low)
    high = min(finite(grid.highest), high)
    grid.low = min(low, high)
    grid.high = high
    grid.middle = middle
    grid.width = width


@inlined
def fill_buckets(grid: Any, uppers: np.ndarray, first_bins: np.ndarray, start: int) -> int:
    """Choose a grid's buckets, write them to `first_bins[start:]`, and return the next start."""
    middle = grid.middle
    width = grid.width
    # Take the finest buckets that fit the feature's share of `first_bins`.
    low_bucket = 0
    high_bucket = 0
    shift = 64
    while shift > 0:
        finer_low = _bucket(grid.low, middle, width, shift - 1)
        finer_high = _bucket(grid.high, middle, width, shift - 1)
        if finer_high - finer_low >= BUCKETS_PER_BIN * grid.n_bins:
            break
        low_bucket = finer_low
        high_bucket = finer_high
        shift = shift - 1
    middle_bucket = start - low_bucket
    stop = middle_bucket + high_bucket + 1
    grid.shift = shift
    grid.middle_bucket = middle_bucket

    # An edge lies below every value of every later bucket. So mark the bucket after each edge, and
    # take a running maximum. `first_bins` comes in as zeros.
    for code in range(grid.n_bins - 1):
        upper = _clamp(get(uppers, code), grid.low, grid.high)
        put(first_bins, middle_bucket + _bucket(upper, middle, width, shift) + 1, code + 1)
    n_passed = np.int64(0)
    for bucket in range(start, stop):
        n_passed = max(n_passed, np.int64(get(first_bins, bucket)))
        put(first_bins, bucket, n_passed)
    return stop + 1  # Entry `stop` may have been marked.


@inlined
def find_buckets(grid: Any, values: np.ndarray, buckets: np.ndarray) -> int:
    """Fill `buckets` for a run of values. Return a bit for each that is NaN or off the grid."""
    low = grid.low
    high = grid.high
    middle = grid.middle
    width = grid.width
    shift = grid.shift
    middle_bucket = grid.middle_bucket
    on_grid = 0
    for i in range(0, RUN_ROWS, 4):
        x = load(values, i, 4)
        clamped = _clamp(x, low, high)
        on_grid |= bit_mask(clamped == x) << i
        store(buckets, i, _bucket(clamped, middle, width, shift) + middle_bucket)
    return ~on_grid


@inlined
def search_buckets(
    first_bins: np.ndarray,
    uppers: np.ndarray,
    values: np.ndarray,
    buckets: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Fill `codes` for a run of values. Return ALL_ROWS if one may lie beyond its window, or 0."""
    seen = 0
    for i in range(RUN_ROWS):
        code = np.int64(get(first_bins, get(buckets, i)))
        n_below = count_bits(bit_mask(load(uppers, code, WINDOW) < get(values, i)))
        put(codes, i, code + n_below)
        seen |= n_below
    return select(seen >= WINDOW, ALL_ROWS, 0)
