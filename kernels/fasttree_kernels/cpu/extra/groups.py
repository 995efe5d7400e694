"""Draw a group of a node's features, copy the rows' codes in them, and find their ranges."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    gather,
    get,
    int64,
    lane,
    load,
    prefetch,
    splat,
    store,
    word_bits,
)
from fasttree_kernels.cpu.compiler.tmp import convert, join, part_of, pick, tile
from fasttree_kernels.cpu.node.bins import DenseBins, DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows, Vector, load_four_entries
from fasttree_kernels.cpu.node.state import FitData, Sampler
from fasttree_kernels.primitives import select

N_LANES = 8
FOUR_ROWS = 4 * N_LANES
LANE_NUMBERS = np.arange(N_LANES)
_PIECE_BITS = 128  # One instruction picks any codes from so long a piece of a row.
_MAX_PIECES = 4


class Group(NamedTuple):
    """Some live features of a node, one in each lane. Spare lanes repeat the last feature.

    Attributes
    ----------
    features : Vector
    firsts : Vector
        Each feature's first entry in the edges.
    last_bins : Vector, with the dtype of the codes
        A higher code is NaN's.
    n_used : int
    zoomable : int
        A bit for each lane whose feature has values.
    """

    features: Vector
    firsts: Vector
    last_bins: Vector
    n_used: int
    zoomable: int


class Ranges(NamedTuple):
    """What a node holds of a group's features.

    Attributes
    ----------
    low, high : Vector, with the dtype of the codes
        The outermost bins. Where the node holds only NaN, `low` is the greater.
    missing : int
        A bit for each lane in which it holds NaN.
    """

    low: Vector
    high: Vector
    missing: int


@inlined
def is_in(lanes: int) -> Vector:
    """Whether each lane has its bit set."""
    return ((1 << load(LANE_NUMBERS, 0, N_LANES)) & lanes) > 0


@inlined
def draw_group(
    data: FitData, sampler: Sampler, key: int, n_drawn: int, stop_draw: int
) -> tuple[int, Group]:
    """Draw features until all lanes are used, or `stop_draw` have been drawn in all.

    Returns how many have been drawn now, and the group.
    """
    bins = data.bins
    features = firsts = stops = splat(0, N_LANES)
    n_used = zoomable = 0
    while n_drawn < stop_draw and n_used < N_LANES:
        feature = draw_feature(sampler, data.params.max_features, key, n_drawn)
        n_drawn += 1
        is_dead = get(sampler.states, feature).is_dead
        is_filled = load(LANE_NUMBERS, 0, N_LANES) >= n_used + N_LANES * is_dead
        features = select(is_filled, feature, features)
        firsts = select(is_filled, get(bins.edges.starts, feature), firsts)
        stops = select(is_filled, get(bins.edges.starts, feature + 1), stops)
        zoomable |= (get(bins.is_zoomable, feature) & ~is_dead) << n_used
        n_used += 1 - is_dead
    last_bins = convert(stops - firsts - 1, bins.by_row.dtype)
    return n_drawn, Group(features, firsts, last_bins, n_used, zoomable)


@inlined
def _count_picked_rows(bins: DenseBins, view: DenseView, rows: NodeRows) -> int:
    """How many of a node's first rows `_pick_codes` can read. It reads on into later rows."""
    max_features = _MAX_PIECES * _PIECE_BITS // word_bits(view.codes)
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
    """Write the group's codes for each row to `codes`. The first row pads them to a multiple of 4."""
    entries = rows.entries
    last_bins = tile(group.last_bins, 4)
    high = last_bins & 0
    low = high - 1
    n_picked = _count_picked_rows(bins, view, rows)
    places = convert(group.features, codes.dtype)
    feature_offsets = group.features * view.feature_stride
    first_row = get(entries, 0).row
    for start in range(0, rows.n_rows, 4):
        row_numbers, _, _ = load_four_entries(entries, start)
        is_row = load(LANE_NUMBERS, 0, 4) < rows.n_rows - start
        offsets = view.locate(select(is_row, row_numbers, first_row) & 0xFFFFFFFF)
        if start < n_picked:
            if view.is_uncached:
                prefetch(view.codes, get(entries, start + LOOK_AHEAD - 4).row * view.row_stride)
                prefetch(view.codes, get(entries, start + LOOK_AHEAD - 3).row * view.row_stride)
                prefetch(view.codes, get(entries, start + LOOK_AHEAD - 2).row * view.row_stride)
                prefetch(view.codes, get(entries, start + LOOK_AHEAD - 1).row * view.row_stride)
            vector = _pick_codes(view, offsets, places)
        else:
            vector = _gather_codes(view.codes, offsets, feature_offsets)
        store(codes, N_LANES * start, vector)
        low = min(low, vector)
        high = max(high, vector)
    missing = bit_mask(_highest_of_four(high) > group.last_bins)
    if missing:
        high = last_bins & 0
        for start in range(0, rows.n_rows, 4):
            vector = load(codes, N_LANES * start, FOUR_ROWS)
            high = max(high, select(vector > last_bins, 0, vector))
    return Ranges(_lowest_of_four(low), _highest_of_four(high), missing)
