"""Draw a group of a node's features, copy the rows' codes in them, and find their ranges."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.processors import has_byte_shuffle
from fasttree_kernels.cpu.compiler.shuffles import PIECE_BYTES, join, part_of, pick, tile
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    gather,
    get,
    lane,
    load,
    prefetch,
    splat,
    store,
    word_bits,
)
from fasttree_kernels.cpu.extra.state import (
    FOUR_ROWS,
    N_LANES,
    CutTables,
    are_rows,
    lane_numbers,
    last_bins_of,
)
from fasttree_kernels.cpu.node.bins import DenseBins, DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature
from fasttree_kernels.cpu.node.rows import NodeRows, Vector, load_four_entries
from fasttree_kernels.cpu.node.state import Sampler
from fasttree_kernels.primitives import select

_ROWS_AHEAD = 96  # So many rows take as long as a load from memory.
_PIECE_BITS = 8 * PIECE_BYTES
MAX_PICKED_BITS = 4 * _PIECE_BITS if has_byte_shuffle() else 0  # Longer rows are gathered from.


class Group(NamedTuple):
    """Some live features, one in each of the first `n_used` lanes. The rest repeat the last."""

    features: Vector
    summaries: Vector
    n_used: int


class Ranges(NamedTuple):
    """What a node holds of a group's features.

    Attributes
    ----------
    low, high : Vector, with the dtype of the codes
        The outermost bins. Where the node holds only NaN, `low` is the greater.
    last_bins : Vector, with the dtype of the codes
    missing : int
        A bit for each lane in which it holds NaN.
    """

    low: Vector
    high: Vector
    last_bins: Vector
    missing: int


@inlined
def draw_group(
    tables: CutTables, sampler: Sampler, max_features: int, key: int, n_drawn: int, stop_draw: int
) -> tuple[int, Group]:
    """Draw features until all lanes are used, or `stop_draw` have been drawn in all.

    Returns how many have been drawn now, and the group.
    """
    if max_features == len(sampler.states) and sampler.dead_log.length == 0:
        n_used = min(N_LANES, stop_draw - n_drawn)
        features = min(lane_numbers() + n_drawn, stop_draw - 1)
        return n_drawn + n_used, Group(features, load(tables.summaries, n_drawn, N_LANES), n_used)
    features = summaries = splat(0, N_LANES)
    n_used = 0
    while n_drawn < stop_draw and n_used < N_LANES:
        feature = draw_feature(sampler, max_features, key, n_drawn)
        n_drawn += 1
        is_dead = get(sampler.states, feature).is_dead
        is_filled = lane_numbers() >= n_used + N_LANES * is_dead
        features = select(is_filled, feature, features)
        summaries = select(is_filled, get(tables.summaries, feature), summaries)
        n_used += 1 - is_dead
    return n_drawn, Group(features, summaries, n_used)


@inlined
def _count_picked_rows(bins: DenseBins, view: DenseView, rows: NodeRows) -> int:
    """How many of a node's first rows `_pick_codes` can read. It reads on into later rows."""
    max_features = MAX_PICKED_BITS // word_bits(view.codes)
    if view.is_by_column or bins.n_features > max_features:
        return 0
    last_offset = len(view.codes) - max_features
    n_rows = rows.n_rows
    while n_rows and get(rows.entries, n_rows - 1).row * bins.n_features > last_offset:
        n_rows = (n_rows - 1) & -4
    return n_rows


@inlined
def _pick_piece(codes: np.ndarray, offsets: Vector, first: int, features: Vector) -> Vector:
    piece = after(codes, first)
    places = features - first
    front = join(pick(piece, lane(offsets, 0), places), pick(piece, lane(offsets, 1), places))
    back = join(pick(piece, lane(offsets, 2), places), pick(piece, lane(offsets, 3), places))
    return join(front, back)


@inlined
def _pick_codes(view: DenseView, offsets: Vector, features: Vector) -> Vector:
    """The codes of some features in four short rows, which are quicker to load whole."""
    codes = view.codes
    n = _PIECE_BITS // word_bits(codes)
    picked = _pick_piece(codes, offsets, 0, features)
    if view.row_stride > n:
        picked = picked | _pick_piece(codes, offsets, n, features)
        if view.row_stride > 2 * n:
            picked = picked | _pick_piece(codes, offsets, 2 * n, features)
            picked = picked | _pick_piece(codes, offsets, 3 * n, features)
    return picked


@inlined
def _prefetch_row(view: DenseView, row: int) -> None:
    prefetch(view.codes, row * view.row_stride)
    prefetch(view.codes, row * view.row_stride + view.row_stride - 1)  # It may be in the next line.


@inlined
def _prefetch_four_rows(view: DenseView, entries: np.ndarray) -> None:
    _prefetch_row(view, get(entries, 0).row)
    _prefetch_row(view, get(entries, 1).row)
    _prefetch_row(view, get(entries, 2).row)
    _prefetch_row(view, get(entries, 3).row)


@inlined
def _gather_codes(codes: np.ndarray, offsets: Vector, feature_offsets: Vector) -> Vector:
    a = gather(after(codes, lane(offsets, 0)), feature_offsets)
    b = gather(after(codes, lane(offsets, 1)), feature_offsets)
    c = gather(after(codes, lane(offsets, 2)), feature_offsets)
    d = gather(after(codes, lane(offsets, 3)), feature_offsets)
    return join(join(a, b), join(c, d))


@inlined
def _lowest_of_four(codes: Vector) -> Vector:
    halves = min(part_of(codes, 0, 16), part_of(codes, 16, 16))
    return min(part_of(halves, 0, N_LANES), part_of(halves, 8, N_LANES))


@inlined
def _highest_of_four(codes: Vector) -> Vector:
    halves = max(part_of(codes, 0, 16), part_of(codes, 16, 16))
    return max(part_of(halves, 0, N_LANES), part_of(halves, 8, N_LANES))


@inlined
def copy_codes(
    bins: DenseBins, view: DenseView, rows: NodeRows, group: Group, codes: np.ndarray
) -> Ranges:
    """Write the group's codes row by row. Copies of the first row pad them to a multiple of 4."""
    entries = rows.entries
    last_bins = convert(last_bins_of(group.summaries), codes.dtype)
    high = tile(last_bins, 4) & 0
    low = high - 1
    n_picked = _count_picked_rows(bins, view, rows)
    places = convert(group.features, codes.dtype)
    feature_offsets = group.features * view.feature_stride
    first_row = get(entries, 0).row
    for start in range(0, rows.n_rows, 4):
        row_numbers, _, _ = load_four_entries(entries, start)
        is_row = are_rows(start, rows.n_rows)
        offsets = view.locate(select(is_row, row_numbers, first_row) & 0xFFFFFFFF)
        if start < n_picked:
            if view.is_uncached:
                _prefetch_four_rows(view, after(entries, min(start + _ROWS_AHEAD, rows.n_rows)))
            vector = _pick_codes(view, offsets, places)
        else:
            vector = _gather_codes(view.codes, offsets, feature_offsets)
        store(codes, N_LANES * start, vector)
        low = min(low, vector)
        high = max(high, vector)
    missing = bit_mask(_highest_of_four(high) > last_bins)
    if missing:
        high = high & 0
        for start in range(0, rows.n_rows, 4):
            vector = load(codes, N_LANES * start, FOUR_ROWS)
            high = max(high, select(vector > tile(last_bins, 4), 0, vector))
    return Ranges(_lowest_of_four(low), _highest_of_four(high), last_bins, missing)
