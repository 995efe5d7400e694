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
    load,
    prefetch,
    splat,
    store,
    word_bits,
)
from fasttree_kernels.cpu.compiler.tmp import convert, pick
from fasttree_kernels.cpu.node.bins import DenseBins, DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, Sampler
from fasttree_kernels.primitives import select

N_LANES = 8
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
        n_rows -= 1
    return n_rows


@inlined
def _pick_codes(row_codes: np.ndarray, n_features: int, features: Vector) -> Vector:
    """The codes of some features in a short row, which is quicker to load whole."""
    n = _PIECE_BITS // word_bits(row_codes)
    picked = pick(row_codes, 0, features) | pick(row_codes, n, features - n)
    if n_features > 2 * n:
        picked = picked | pick(row_codes, 2 * n, features - 2 * n) | pick(row_codes, 3 * n, features - 3 * n)
    return picked


@inlined
def copy_codes(
    bins: DenseBins, view: DenseView, rows: NodeRows, group: Group, codes: np.ndarray
) -> Ranges:
    """Write a vector of the group's codes for each row to `codes`."""
    entries = rows.entries
    last_bins = group.last_bins
    high = last_bins & 0
    low = high - 1
    n_picked = _count_picked_rows(bins, view, rows)
    features = convert(group.features, codes.dtype)
    for position in range(n_picked):
        if view.is_uncached:
            ahead = get(entries, position + LOOK_AHEAD).row * view.row_stride
            prefetch(view.codes, ahead)
            prefetch(view.codes, ahead + view.row_stride)
        row_codes = after(view.codes, get(entries, position).row * view.row_stride)
        vector = _pick_codes(row_codes, bins.n_features, features)
        store(codes, N_LANES * position, vector)
        low = min(low, vector)
        high = max(high, vector)
    offsets = group.features * view.feature_stride
    for position in range(n_picked, rows.n_rows):
        vector = gather(after(view.codes, get(entries, position).row * view.row_stride), offsets)
        store(codes, N_LANES * position, vector)
        low = min(low, vector)
        high = max(high, vector)
    missing = bit_mask(high > last_bins)
    if missing:
        high = last_bins & 0
        for position in range(rows.n_rows):
            vector = load(codes, N_LANES * position, N_LANES)
            high = max(high, select(vector > last_bins, 0, vector))
    return Ranges(low, high, missing)
