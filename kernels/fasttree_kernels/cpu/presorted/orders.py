"""Sort a subtree's rows by each feature, and find a node's places in those orders."""

from collections.abc import Iterator

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    TILE,
    after,
    bit_mask,
    convert,
    get,
    int64,
    load,
    lowest_bit,
    pick_bits,
    put,
    store,
    transpose_tile,
)
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.vectors import first_bits
from fasttree_kernels.cpu.presorted.state import MAX_ROWS, Presorted
from fasttree_kernels.cpu.split.ranks import rank_floats
from fasttree_kernels.primitives import select

_LAST_PLACE = -(2**63)
_TILE_CELLS = TILE * TILE
_BAND_CELLS = MAX_ROWS * TILE
N_TILE_CELLS = 2 * _BAND_CELLS + _TILE_CELLS


def _list_exchanges() -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge exchange puts in order, for MAX_ROWS items."""
    bit = MAX_ROWS // 2
    while bit:
        distance, wanted, span = bit, 0, MAX_ROWS
        while span > bit:
            lows = range(MAX_ROWS - distance)
            yield from ((low, low + distance) for low in lows if low & bit == wanted)
            span //= 2
            distance, wanted = span - bit, bit
        bit //= 2


def _list_networks() -> tuple[np.ndarray, np.ndarray]:
    """A sorting network for each number of rows, as flat pairs end to end, and their starts."""
    pairs = np.array(list(_list_exchanges()), np.uint8)
    networks = [pairs[pairs[:, 1] < n_rows].reshape(-1) for n_rows in range(MAX_ROWS + 1)]
    return np.concatenate(networks), np.cumsum([0, *map(len, networks)])


_NETWORKS, _NETWORK_STARTS = _list_networks()


@inlined
def _sort_keys(keys: np.ndarray, n_rows: int) -> None:
    """Sort each of the TILE columns. A network takes the same steps for all, and no branch."""
    for pair in range(get(_NETWORK_STARTS, n_rows), get(_NETWORK_STARTS, n_rows + 1), 2):
        low = TILE * int64(get(_NETWORKS, pair))
        high = TILE * int64(get(_NETWORKS, pair + 1))
        a = load(keys, low, TILE)
        b = load(keys, high, TILE)
        store(keys, low, select(a < b, a, b))
        store(keys, high, select(a < b, b, a))


@inlined
def _copy_by_feature(
    by_place: np.ndarray, n_rows: int, tile: np.ndarray, by_feature: np.ndarray
) -> None:
    """Transpose (n_rows, TILE) to (TILE, MAX_ROWS)."""
    for start in range(0, n_rows, TILE):
        transpose_tile(by_place, start * TILE, TILE, tile)
        for feature in range(TILE):
            store(by_feature, feature * MAX_ROWS + start, load(tile, feature * TILE, TILE))


@inlined
def sort_by_bins(bins: DenseBins, presorted: Presorted, rows: NodeRows) -> None:
    """Fill in the `orders`, `codes` and `runs` of all features, a band of TILE at a time."""
    keys = presorted.keys
    tiles = presorted.tiles
    tile = after(tiles, 2 * _BAND_CELLS)
    n_rows = rows.n_rows
    for band in range(0, bins.n_features, TILE):
        first_codes = bins.load_codes(int64(get(rows.entries, 0).row), band, tile)
        differences = first_codes & 0
        for row in range(n_rows):
            codes = bins.load_codes(int64(get(rows.entries, row).row), band, tile)
            store(keys, row * TILE, (convert(codes, keys.dtype) << 8) + row)
            differences = differences | (codes ^ first_codes)
        if bit_mask(differences > 0):  # One-hot columns are often all constant, and so in order.
            _sort_keys(keys, n_rows)
        for start in range(0, n_rows * TILE, TILE):
            sorted_keys = load(keys, start, TILE)
            store(tiles, start, convert(sorted_keys, tiles.dtype))
            store(tiles, _BAND_CELLS + start, convert(sorted_keys >> 8, tiles.dtype))
        for half in range(2):
            target = after(presorted.orders if half else presorted.codes, band * MAX_ROWS)
            _copy_by_feature(after(tiles, (1 - half) * _BAND_CELLS), n_rows, tile, target)
    all_places = first_bits(n_rows)
    for feature in range(bins.n_features):
        start = feature * MAX_ROWS
        equal = load(presorted.codes, start, MAX_ROWS) == load(presorted.codes, start + 1, MAX_ROWS)
        like_next = bit_mask(equal) & first_bits(n_rows - 1)
        runs = get(presorted.runs, feature)
        runs.bin_starts = runs.value_starts = all_places & ~(like_next << 1)
        runs.unsorted = select(get(bins.is_zoomable, feature), like_next | (like_next << 1), 0)


@inlined
def sort_by_values(
    bins: DenseBins, presorted: Presorted, rows: NodeRows, feature: int, places: int
) -> None:
    """Sort the rows of some whole bins, given as their places, unless they are sorted already."""
    runs = get(presorted.runs, feature)
    order = after(presorted.orders, feature * MAX_ROWS)
    column = bundle(bins.values_of(feature))
    left = places & runs.unsorted
    runs.unsorted &= ~places
    listed_places = presorted.listed
    listed_rows = after(presorted.listed, MAX_ROWS)
    n_listed = 0
    while left:
        place = lowest_bit(left)
        left &= left - 1
        put(listed_places, n_listed, place)
        put(listed_rows, n_listed, get(order, place))
        n_listed += not bins.is_pure(feature, get(presorted.codes, feature * MAX_ROWS + place))
    for number in range(n_listed):
        entry = get(rows.entries, get(listed_rows, number))
        put(presorted.values, number, column.value_of(int64(entry.row)))
    rank_floats(presorted.values, n_listed, presorted.ranks)
    free_places = -1
    value_starts = runs.value_starts
    for number in range(n_listed):
        start = 1 << int64(get(listed_places, get(presorted.ranks, number)))
        value_starts |= start
        place = lowest_bit(free_places & -start)  # Equal values have one rank, and fill its run.
        free_places ^= 1 << place
        put(order, place, get(listed_rows, number))
    runs.value_starts = value_starts


@inlined
def places_of(presorted: Presorted, feature: int, rows: int, all_places: int) -> int:
    """The set of places that a set of rows has in a feature's order."""
    return pick_bits(rows, load(presorted.orders, feature * MAX_ROWS, MAX_ROWS)) & all_places


@inlined
def code_in_place(presorted: Presorted, feature: int, place: int) -> int:
    return int64(get(presorted.codes, feature * MAX_ROWS + place))


@inlined
def row_in_place(presorted: Presorted, feature: int, place: int) -> int:
    return int64(get(presorted.orders, feature * MAX_ROWS + place))


@inlined
def places_of_bins(presorted: Presorted, feature: int, low_bin: int, high_bin: int) -> int:
    """The places of the bins from `low_bin` to `high_bin`. Bits beyond the last are rubbish."""
    codes = load(presorted.codes, feature * MAX_ROWS, MAX_ROWS)
    return bit_mask((codes >= low_bin) & (codes <= high_bin))


@inlined
def cuts_among(places: int, run_starts: int) -> int:
    """Those of a node's places that lie in another run than its place before."""
    run_ends = (run_starts >> 1) | _LAST_PLACE
    # Taking 1 from each run clears its lowest set bit. With its end set, no run borrows.
    firsts = places & ~((places | run_ends) - run_starts)
    return firsts & (firsts - 1)
