"""Turn values into bin codes.

A binary search for every value would be slow, so each feature's range is covered by a grid of
buckets. A value's bucket is computed from its bits, a table gives the first bin of that bucket, and
one vector comparison with the next few edges finishes the search. Buckets are narrow where the
edges are densest and widen away from there, so few of them hold more edges than that. Values in
those, and values off the grid, get a binary search.

Everything is compared as float64, which holds any input exactly.

The kernels also list the values that the edges missed: those outside the feature's span, and those
of a lossless feature that have no bin.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.memory import (
    ADDRESS,
    KIND,
    STRIDE,
    prefetch_address,
    read_floats,
)
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    load,
    put,
    splat,
    store,
)
from fasttree_kernels.formulas import finite
from fasttree_kernels.primitives import bits_of, float_of, select
from fasttree_kernels.records import Edges

BLOCK_ROWS = 128
# A block is made of runs. A value off the grid sends only its run through the slow loop.
_RUN_ROWS = 32
_ALL_RUNS = -1  # As a mask with a bit for each run.
_WINDOW = 4  # The edges in one vector comparison.
_BUCKETS_PER_BIN = 4
# The grid ends this many widths from its middle, or a far outlier would make every bucket coarse.
_MAX_WIDTHS = 4096.0
# With this factor, a few edges count as a spike if they are about 100 times as dense as the
# densest eighth of all edges.
_SPIKE_FACTOR = 4.0
_ALL_BUT_SIGN_BIT = 2**63 - 1

# One feature's grid of buckets.
_GRID = np.dtype(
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
    ]
)


class SearchIndex(NamedTuple):
    """The edges of some features, arranged for searching.

    Attributes
    ----------
    grids : ndarray of shape (n_features,), dtype _GRID
    first_bins : ndarray of shape (n_buckets,), dtype uint16
        The lowest code that a value in each bucket can have.
    uppers : ndarray of dtype float64
        Each feature's upper edges, followed by _WINDOW infinities so that a window always fits.
    """

    grids: np.ndarray
    first_bins: np.ndarray
    uppers: np.ndarray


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
def _place_grid(grid: Any, uppers: np.ndarray) -> None:
    """Set a grid's `middle`, `width`, `low` and `high`, from its edges and its span."""
    n_bins = grid.n_bins
    # The middle is the densest eighth of the edges, or else a spike among them.
    middle, width = _densest_stretch(uppers, n_bins, 1 + (n_bins >> 3))
    spike, spike_width = _densest_stretch(uppers, n_bins, _WINDOW)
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
def _fill_buckets(grid: Any, uppers: np.ndarray, first_bins: np.ndarray, start: int) -> int:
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
        if finer_high - finer_low >= _BUCKETS_PER_BIN * grid.n_bins:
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


@kernel
def _fill_index(edges: Edges, spans: np.ndarray, index: SearchIndex) -> None:
    first_bucket = np.int64(0)
    for feature in range(len(spans)):
        start = get(edges.starts, feature)
        n_bins = get(edges.starts, feature + 1) - start
        uppers = after(edges.uppers, start)
        first_upper = start + _WINDOW * feature
        for code in range(n_bins + _WINDOW):
            put(index.uppers, first_upper + code, get(uppers, code) if code < n_bins else np.inf)

        grid = index.grids[feature]
        grid.lowest = get(spans, 2 * feature)
        grid.highest = get(spans, 2 * feature + 1)
        grid.first_upper = first_upper
        grid.n_bins = n_bins
        grid.lossless = get(edges.lossless, feature)
        _place_grid(grid, uppers)
        first_bucket = _fill_buckets(grid, uppers, index.first_bins, first_bucket)


def make_search_index(edges: Edges, spans: np.ndarray) -> SearchIndex:
    """Arrange edges for `encode_rows`.

    Parameters
    ----------
    spans : ndarray of shape (n_features, 2), dtype float64
        A value outside its feature's (lowest, highest) counts as missed.
    """
    n_features = len(spans)
    n_entries = len(edges.uppers)
    index = SearchIndex(
        grids=np.empty(n_features, _GRID),
        first_bins=np.zeros(_BUCKETS_PER_BIN * n_entries + n_features, np.uint16),
        uppers=np.empty(n_entries + _WINDOW * n_features),
    )
    _fill_index(edges, spans, index)
    return index


@inlined
def _find_buckets(grid: Any, values: np.ndarray, n_values: int, buckets: np.ndarray) -> int:
    """Fill `buckets`, and return a mask of the runs that have NaN or a value off the grid."""
    low = grid.low
    high = grid.high
    middle = grid.middle
    width = grid.width
    shift = grid.shift
    middle_bucket = grid.middle_bucket
    slow_runs = np.int64(0)
    for first in range(0, n_values, _RUN_ROWS):
        on_grid = splat(-1, 4)
        for i in range(first, min(first + _RUN_ROWS, n_values), 4):
            x = load(values, i, 4)
            clamped = _clamp(x, low, high)
            on_grid = select(clamped == x, on_grid, 0)
            store(buckets, i, _bucket(clamped, middle, width, shift) + middle_bucket)
        slow_runs |= np.int64(bit_mask(on_grid == 0) != 0) << (first // _RUN_ROWS)
    return slow_runs  # type: ignore[return-value]


@inlined
def _match_few(
    uppers: np.ndarray, n_bins: int, values: np.ndarray, n_values: int, codes: np.ndarray
) -> bool:
    """Fill `codes` for a lossless feature of up to four bins. Return whether all matched."""
    last = n_bins - 1  # The last upper is repeated, since the padding would match an infinity.
    a = get(uppers, 0)
    b = get(uppers, min(1, last))
    c = get(uppers, min(2, last))
    d = get(uppers, last)
    seen = splat(0, 4)
    for i in range(0, n_values, 4):
        x = load(values, i, 4)
        # A value without a match gets 4, which shows in `seen` and is stored as 0.
        code = select(x == b, 1, select(x == c, 2, select(x == d, 3, splat(4, 4))))
        code = select(x == a, 0, code)
        seen = seen | code
        store(codes, i, code & 3)
    return bit_mask(seen > 3) == 0


@inlined
def binary_search(uppers: np.ndarray, code: int, n_bins: int, x: float) -> int:
    """The first bin from `code` on whose upper is at least x, or else the last bin."""
    n_left = n_bins - code
    while n_left > 1:
        half = n_left >> 1
        code += half * (get(uppers, code + half - 1) < x)  # A branch would be unpredictable.
        n_left -= half
    return code


@inlined
def note_missed(missed: np.ndarray, n_missed: int, feature: int, x: float, row: int) -> int:
    """List a missed value if there is room, and return the new count in any case."""
    if n_missed < len(missed):
        put(missed, 3 * n_missed, feature)
        put(missed, 3 * n_missed + 1, x)
        put(missed, 3 * n_missed + 2, row)
    return n_missed + 1


@kernel
def encode_rows(
    places: np.ndarray,
    index: SearchIndex,
    features: np.ndarray,
    codes: np.ndarray,
    row_length: int,
    missing: np.ndarray,
    missed: np.ndarray,
    values: np.ndarray,
    buckets: np.ndarray,
) -> int:
    """Encode some dense columns, and return how many of their values the edges missed.

    Parameters
    ----------
    places : ndarray of shape (n_columns, 3), dtype int64
        Where each column of n_rows values lies in memory, from `locate`.
    index : SearchIndex
        Has a grid for each column.
    features : ndarray of shape (n_columns,), dtype int64
        Each column's position in a row of `codes`.
    codes : ndarray of shape (n_rows * row_length,), dtype uint8 or uint16
        Written, row-major.
    missing : ndarray of shape (n_columns,), dtype bool
        Set for each column that has NaN.
    missed : ndarray of shape (capacity, 3), dtype float64
        Written until it is full: the feature, the value and the row of each missed value.
    values : ndarray of shape (BLOCK_ROWS,), dtype float64
        Scratch.
    buckets : ndarray of shape (BLOCK_ROWS,), dtype int64
        Scratch.
    """
    n_rows = len(codes) // row_length
    n_missed = np.int64(0)
    # A block of rows stays in cache while its columns are encoded one after the other.
    for start in range(0, n_rows, BLOCK_ROWS):
        n_values = min(BLOCK_ROWS, n_rows - start)
        n_fast = n_values & -8  # The fast loops take eight values at a time.
        for column in range(len(places)):
            stride = get(places, 3 * column + STRIDE)
            feature = get(features, column)
            address = get(places, 3 * column + ADDRESS) + start * stride
            read_floats(address, stride, get(places, 3 * column + KIND), n_values, values)
            grid = index.grids[column]
            n_bins = grid.n_bins
            lossless = grid.lossless
            uppers = after(index.uppers, grid.first_upper)
            out = after(codes, start * row_length + feature)
            # Each column prefetches every eighth row of its next block. That covers every cache
            # line, whether the table is stored by rows or by columns.
            next_block = address + (BLOCK_ROWS + (column & 7)) * stride

            # Step 1: a fast loop. It never writes too high a code, and `slow_runs` gets a bit for
            # each run in which a code may be wrong.
            if lossless and n_bins <= 4:
                all_matched = _match_few(uppers, n_bins, values, n_fast, buckets)
                slow_runs = 0 if all_matched else _ALL_RUNS
                for first in range(0, n_fast, 8):
                    prefetch_address(next_block + first * stride, 2)
                    for i in range(8):
                        put(after(out, first * row_length), i * row_length, get(buckets, first + i))
            else:
                slow_runs = _find_buckets(grid, values, n_fast, buckets)
                first_bins = index.first_bins
                # This reaches _WINDOW if a value lies beyond its window, or if a value of a
                # lossless feature has no bin.
                doubts = np.int64(0)
                for first in range(0, n_fast, 8):
                    prefetch_address(next_block + first * stride, 2)
                    for i in range(8):
                        code = np.int64(get(first_bins, get(buckets, first + i)))
                        x = get(values, first + i)
                        n_below = count_bits(bit_mask(load(uppers, code, _WINDOW) < x))
                        put(after(out, first * row_length), i * row_length, code + n_below)
                        doubts |= n_below
                        if lossless:
                            doubts |= _WINDOW * (get(uppers, code + n_below) != x)
                if doubts >= _WINDOW:
                    slow_runs = _ALL_RUNS

            lowest = grid.lowest
            highest = grid.highest
            # Neither fast loop looks at the span, which is empty if the sample had only NaN.
            if lowest > grid.low:
                slow_runs = _ALL_RUNS
            if n_fast < n_values:
                slow_runs |= 1 << (n_fast // _RUN_ROWS)
            if not slow_runs:
                continue

            # Step 2: the slow loop, which handles every case.
            has_nan = False
            for first in range(0, n_values, _RUN_ROWS):
                if not (slow_runs >> (first // _RUN_ROWS)) & 1:
                    continue
                for i in range(first, min(first + _RUN_ROWS, n_values)):
                    x = get(values, i)
                    code = np.int64(get(out, i * row_length)) if i < n_fast else 0
                    if get(uppers, code) < x:
                        code = binary_search(uppers, code, n_bins, x)
                    put(out, i * row_length, select(x == x, code, n_bins))  # NaN gets `n_bins`.
                    has_nan |= x != x
                    if (x < lowest) | (x > highest) | (lossless & (x < get(uppers, code))):
                        n_missed = note_missed(missed, n_missed, feature, x, start + i)
            if has_nan:
                put(missing, column, True)
    return n_missed  # type: ignore[return-value]
