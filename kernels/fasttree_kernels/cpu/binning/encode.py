"""Turn values into bin codes.

A block of rows is encoded a band of eight columns at a time. The band's values are read as float64,
which holds any input exactly, and laid out by column. Its codes are turned back into rows.

A binary search for every value would be slow. So a quick search, by `keys` or by `buckets`, gives
each value a code that is never too high, and a bit if it is in doubt. Only those get a binary
search.

The kernels also list the values that the edges missed: those outside the feature's span, and those
of a lossless feature that have no bin.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.binning import buckets, keys
from fasttree_kernels.cpu.binning.buckets import ALL_ROWS, GRID, RUN_ROWS, WINDOW
from fasttree_kernels.cpu.binning.keys import NO_KEYS
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel, wide_kernel
from fasttree_kernels.cpu.compiler.memory import (
    ADDRESS,
    KIND,
    KIND_BYTES,
    STRIDE,
    prefetch_address,
    read_floats,
    read_vectors,
)
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    count_bits,
    gather,
    get,
    has_avx512,
    int64,
    load,
    lowest_bit,
    put,
    splat,
    store,
    store_transposed,
)
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Edges

_BLOCK_ROWS = 4 * RUN_ROWS
_BAND = 8
_CACHE_LINE = 64
_MAX_UNCHECKED_DOUBTS = 12  # It is quicker to check a whole run than to search again for more.


class SearchIndex(NamedTuple):
    """The edges of some features, arranged for searching.

    Attributes
    ----------
    grids : ndarray of shape (n_features,), dtype GRID
    first_bins : ndarray of shape (n_buckets,), dtype uint16
        The lowest code that a value in each bucket can have.
    uppers : ndarray of dtype float64
        Each feature's upper edges, followed by WINDOW infinities so that a window always fits.
    keys : ndarray of dtype float32
        The tables of the features that suit `keys`.
    """

    grids: np.ndarray
    first_bins: np.ndarray
    uppers: np.ndarray
    keys: np.ndarray


class Band(NamedTuple):
    """Scratch space for some rows of a few columns.

    Attributes
    ----------
    values, codes : ndarray of shape (_BAND * _BLOCK_ROWS,)
        By column. The values are float64.
    buckets : ndarray of shape (RUN_ROWS,), dtype int64
    """

    values: np.ndarray
    codes: np.ndarray
    buckets: np.ndarray


def _aligned_zeros(length: int, dtype: Any) -> np.ndarray:
    """A vector that starts on a cache line, so that no load of 64 bytes straddles two."""
    array = np.zeros(length + _CACHE_LINE, dtype)
    return array[-array.ctypes.data % _CACHE_LINE // array.itemsize :][:length]


def make_band(code_type: np.dtype) -> Band:
    n_cells = _BAND * _BLOCK_ROWS
    return Band(
        _aligned_zeros(n_cells, np.float64),
        _aligned_zeros(n_cells, code_type),
        np.empty(RUN_ROWS, np.int64),
    )


@kernel
def _fill_index(edges: Edges, spans: np.ndarray, index: SearchIndex) -> None:
    first_bucket = np.int64(0)
    n_keys = np.int64(0)
    for feature in range(len(spans)):
        start = get(edges.starts, feature)
        n_bins = get(edges.starts, feature + 1) - start
        uppers = after(edges.uppers, start)
        first_upper = start + WINDOW * feature
        for code in range(n_bins + WINDOW):
            put(index.uppers, first_upper + code, get(uppers, code) if code < n_bins else np.inf)

        grid = index.grids[feature]
        grid.lowest = get(spans, 2 * feature)
        grid.highest = get(spans, 2 * feature + 1)
        grid.first_upper = first_upper
        grid.n_bins = n_bins
        grid.lossless = get(edges.lossless, feature)
        buckets.place_grid(grid, uppers)
        first_bucket = buckets.fill_buckets(grid, uppers, index.first_bins, first_bucket)
        grid.first_key = NO_KEYS
        if keys.suits_keys(uppers, n_bins):
            grid.first_key = n_keys
            n_keys += keys.fill_keys(uppers, n_bins, after(index.keys, n_keys))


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
        grids=np.empty(n_features, GRID),
        first_bins=np.zeros(buckets.BUCKETS_PER_BIN * n_entries + n_features, np.uint16),
        uppers=np.empty(n_entries + WINDOW * n_features),
        keys=_aligned_zeros(
            min(keys.MAX_BINS * n_features, keys.LANES * n_entries) + 3, np.float32
        ),
    )
    _fill_index(edges, spans, index)
    return index


@inlined
def _match_few(uppers: np.ndarray, n_bins: int, values: np.ndarray, codes: np.ndarray) -> int:
    """Fill `codes` for a run of a lossless feature of up to four bins.

    Returns a bit for each value that has no bin. Its code is 0.
    """
    last = n_bins - 1  # The last upper is repeated, since the padding would match an infinity.
    a = get(uppers, 0)
    b = get(uppers, min(1, last))
    c = get(uppers, min(2, last))
    d = get(uppers, last)
    unmatched = 0
    for i in range(0, RUN_ROWS, 16):
        x = load(values, i, 16)
        code = select(x == b, 1, select(x == c, 2, select(x == d, 3, splat(np.int32(4), 16))))
        code = select(x == a, 0, code)
        unmatched |= bit_mask(code == 4) << i
        store(codes, i, convert(code & 3, codes.dtype))
    return unmatched


@inlined
def _check_codes(grid: Any, uppers: np.ndarray, values: np.ndarray, codes: np.ndarray) -> int:
    """A bit for each value of a run that is NaN, missed, or above the bin of its code."""
    lowest = grid.lowest
    highest = grid.highest
    lossless = grid.lossless != 0
    right = 0
    for i in range(0, RUN_ROWS, 8):
        x = load(values, i, 8)
        upper = gather(uppers, convert(load(codes, i, 8), np.int64))
        fits = upper == x if lossless else upper >= x
        right |= bit_mask(fits & (x >= lowest) & (x <= highest)) << i
    return ~right


@inlined
def _search_run(index: SearchIndex, grid: Any, band: Band, cell: int, is_wide: bool) -> int:
    """Give a band's run from `cell` on codes that are not too high. Return a bit for each doubt.

    NaN and missed values are always in doubt.
    """
    values = after(band.values, cell)
    codes = after(band.codes, cell)
    uppers = after(index.uppers, grid.first_upper)
    lossless = grid.lossless != 0
    if lossless and grid.n_bins <= 4:
        unmatched = _match_few(uppers, grid.n_bins, values, codes)
        return select(grid.lowest > grid.low, ALL_ROWS, unmatched)  # The sample had only NaN.
    if is_wide and grid.first_key != NO_KEYS:
        doubts = keys.search_keys(grid, index.keys, values, codes)
    else:
        doubts = buckets.find_buckets(grid, values, band.buckets)
        doubts |= buckets.search_buckets(index.first_bins, uppers, values, band.buckets, codes)
        doubts |= select(grid.lowest > grid.low, ALL_ROWS, 0)
    if lossless or count_bits(doubts) > _MAX_UNCHECKED_DOUBTS:
        return _check_codes(grid, uppers, values, codes)
    return doubts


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


@inlined
def _lie_side_by_side(places: np.ndarray, first: int, stop: int) -> bool:
    """Whether some columns are of one type, and each row has their values in a row."""
    address = get(places, 3 * first + ADDRESS)
    kind = get(places, 3 * first + KIND)
    are_alike = True
    for column in range(first + 1, stop):
        address += get(KIND_BYTES, kind)
        are_alike &= get(places, 3 * column + ADDRESS) == address
        are_alike &= get(places, 3 * column + STRIDE) == get(places, 3 * first + STRIDE)
        are_alike &= get(places, 3 * column + KIND) == kind
    return are_alike


@inlined
def _read_band(
    places: np.ndarray,
    is_shared: bool,
    first: int,
    stop: int,
    start: int,
    n_rows: int,
    values: np.ndarray,
) -> None:
    """Read `n_rows` from `start` on of the columns first:stop, as `Band.values`.

    A band `is_shared` if it is full, and its columns lie side by side.
    """
    n_shared = 0  # The rows that are read for all columns at once.
    if is_shared:
        stride = get(places, 3 * first + STRIDE)
        address = get(places, 3 * first + ADDRESS) + start * stride
        n_shared = n_rows & -8
        for row in range(0, n_shared, 8):
            rows = read_vectors(address + row * stride, stride, get(places, 3 * first + KIND))
            store_transposed(values, row, _BLOCK_ROWS, rows)
    if n_shared == n_rows:
        return
    for column in range(first, stop):
        stride = get(places, 3 * column + STRIDE)
        kind = get(places, 3 * column + KIND)
        address = get(places, 3 * column + ADDRESS) + start * stride
        out = after(values, (column - first) * _BLOCK_ROWS)
        row = n_shared
        while stride == get(KIND_BYTES, kind) and row + 64 <= n_rows:
            for vector in read_vectors(address + row * stride, 8 * stride, kind):
                store(out, row, vector)
                row += 8
        read_floats(address + row * stride, stride, kind, n_rows - row, after(out, row))


@inlined
def _write_band(
    band: np.ndarray, features: np.ndarray, n_columns: int, n_rows: int, out: np.ndarray, step: int
) -> None:
    """Copy `Band.codes` to the columns `features` of `out`, whose rows have `step` codes."""
    n_shared = 0
    if n_columns == _BAND and get(features, _BAND - 1) - get(features, 0) == _BAND - 1:
        n_shared = n_rows & -16
        for row in range(0, n_shared, 16):
            columns = (
                load(band, row, 16),
                load(band, row + _BLOCK_ROWS, 16),
                load(band, row + 2 * _BLOCK_ROWS, 16),
                load(band, row + 3 * _BLOCK_ROWS, 16),
                load(band, row + 4 * _BLOCK_ROWS, 16),
                load(band, row + 5 * _BLOCK_ROWS, 16),
                load(band, row + 6 * _BLOCK_ROWS, 16),
                load(band, row + 7 * _BLOCK_ROWS, 16),
            )
            store_transposed(out, row * step + get(features, 0), step, columns)
    for column in range(n_columns):
        feature = get(features, column)
        for row in range(n_shared, n_rows):
            put(out, row * step + feature, get(band, column * _BLOCK_ROWS + row))


@inlined
def _share_of_rows(places: np.ndarray) -> int:
    """The bytes of a run of rows that fall to each column, if those fill most of a row. Else 0."""
    n_columns = len(places)
    stride = get(places, STRIDE)
    is_filled = 0 < stride <= 2 * n_columns * get(KIND_BYTES, get(places, KIND))
    if is_filled and _lie_side_by_side(places, 0, n_columns):
        return RUN_ROWS * stride // n_columns
    return 0


@inlined
def _prefetch_run(places: np.ndarray, is_shared: bool, column: int, row: int) -> None:
    """Prefetch a run of a column. Neighbours that share their cache lines take every eighth row."""
    stride = get(places, 3 * column + STRIDE)
    step = 8 if is_shared or abs(stride) <= 8 else 1
    address = get(places, 3 * column + ADDRESS) + (row + (column & (step - 1))) * stride
    for i in range(0, RUN_ROWS, step):
        prefetch_address(address + i * stride, 2)


@inlined
def _prefetch_share(places: np.ndarray, share: int, start: int, column: int, run: int) -> None:
    """Prefetch the next `_share_of_rows` from `start` on. Memory is quickest in rising order."""
    n_earlier_runs = (column * _BLOCK_ROWS + run) // RUN_ROWS
    address = get(places, ADDRESS) + start * get(places, STRIDE) + n_earlier_runs * share
    for offset in range(0, share, _CACHE_LINE):
        prefetch_address(address + offset, 2)


@wide_kernel
def encode_rows(
    places: np.ndarray,
    index: SearchIndex,
    features: np.ndarray,
    codes: np.ndarray,
    row_length: int,
    missing: np.ndarray,
    missed: np.ndarray,
    band: Band,
) -> int:
    """Encode some dense columns, and return how many of their values the edges missed.

    Parameters
    ----------
    places : ndarray of shape (n_columns, 3), dtype int64
        Where each column of n_rows values lies in memory, from `locate`.
    index : SearchIndex
        Has a grid for each column.
    features : ndarray of shape (n_columns,), dtype int64
        Each column's position in a row of `codes`, in rising order.
    codes : ndarray of shape (n_rows * row_length,), dtype uint8 or uint16
        Written, row-major.
    missing : ndarray of shape (n_columns,), dtype bool
        Set for each column that has NaN.
    missed : ndarray of shape (capacity, 3), dtype float64
        Written until it is full: the feature, the value and the row of each missed value.
    band : Band
    """
    index = bundle(index)
    band = bundle(band)
    n_columns = len(places)
    n_rows = len(codes) // row_length
    n_missed = np.int64(0)
    share = _share_of_rows(places)
    for start in range(0, n_rows, _BLOCK_ROWS):
        n_values = min(_BLOCK_ROWS, n_rows - start)
        for first_new in range(0, n_columns, _BAND):
            stop = min(first_new + _BAND, n_columns)
            # A short band is filled up with earlier columns, to be read and written as a whole.
            first = max(0, stop - _BAND)
            is_shared = stop - first == _BAND and _lie_side_by_side(places, first, stop)
            _read_band(places, is_shared, first, stop, start, n_values, band.values)
            for cell in range(0, (first_new - first) * _BLOCK_ROWS, RUN_ROWS):
                kept = load(band.codes, cell + (first + _BAND - first_new) * _BLOCK_ROWS, RUN_ROWS)
                store(band.codes, cell, kept)

            for column in range(first_new, stop):
                grid = get(index.grids, column)
                uppers = after(index.uppers, grid.first_upper)
                for run in range(0, n_values, RUN_ROWS):
                    if share:
                        _prefetch_share(places, share, start + _BLOCK_ROWS, column, run)
                    else:
                        _prefetch_run(places, is_shared, column, start + _BLOCK_ROWS + run)
                    cell = (column - first) * _BLOCK_ROWS + run
                    doubts = _search_run(index, grid, band, cell, has_avx512())
                    if n_values - run < RUN_ROWS:
                        doubts &= (1 << (n_values - run)) - 1
                    while doubts:
                        i = lowest_bit(doubts)
                        doubts &= doubts - 1
                        x = get(band.values, cell + i)
                        code = int64(get(band.codes, cell + i))
                        if x != x:
                            put(band.codes, cell + i, grid.n_bins)
                            put(missing, column, True)
                            continue
                        if get(uppers, code) < x:
                            code = binary_search(uppers, code, grid.n_bins, x)
                            put(band.codes, cell + i, code)
                        has_no_bin = (grid.lossless != 0) & (x < get(uppers, code))
                        if (x < grid.lowest) | (x > grid.highest) | has_no_bin:
                            feature = get(features, column)
                            n_missed = note_missed(missed, n_missed, feature, x, start + run + i)

            out = after(codes, start * row_length)
            _write_band(band.codes, after(features, first), stop - first, n_values, out, row_length)
    return n_missed  # type: ignore[return-value]
