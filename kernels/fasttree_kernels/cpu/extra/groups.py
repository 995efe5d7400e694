"""Draw a group of a node's features, copy the rows' codes in them, and find their ranges."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    gather,
    get,
    lane,
    load,
    prefetch,
    splat,
    store,
)
from fasttree_kernels.cpu.node.bins import DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows, Vector
from fasttree_kernels.cpu.node.state import Sampler
from fasttree_kernels.primitives import select

N_LANES = 8
LANE_NUMBERS = np.arange(N_LANES)


class Group(NamedTuple):
    """Some features of a node, one in each lane. Spare lanes repeat the last feature.

    Attributes
    ----------
    features : Vector
    codes : ndarray of shape (n_node_rows * N_LANES,), with the dtype of the codes
        A vector for each row.
    last_bins : Vector
        A higher code is NaN's.
    low, high : Vector
        The node's outermost bins. Where it holds only NaN, `low` is the greater.
    missing_lanes : int
        A bit for each feature in which the node holds NaN.
    """

    features: Vector
    codes: np.ndarray
    last_bins: Vector
    low: Vector
    high: Vector
    missing_lanes: int


@inlined
def draw_group(
    sampler: Sampler, max_features: int, key: int, n_drawn: int, stop_draw: int
) -> tuple[int, Vector, int]:
    """Draw features until all lanes hold a live one, or `stop_draw` have been drawn in all.

    Returns how many have been drawn now, the features, and a bit for each lane that is used.
    """
    features = splat(0, N_LANES)
    n_used = 0
    while n_drawn < stop_draw and n_used < N_LANES:
        feature = draw_feature(sampler, max_features, key, n_drawn)
        n_drawn += 1
        is_dead = get(sampler.states, feature).is_dead
        is_filled = load(LANE_NUMBERS, 0, N_LANES) >= n_used + N_LANES * is_dead
        features = select(is_filled, feature, features)
        n_used += 1 - is_dead
    return n_drawn, features, (1 << n_used) - 1


@inlined
def load_group(
    view: DenseView, rows: NodeRows, features: Vector, last_bins: Vector, codes: np.ndarray
) -> Group:
    """Copy the rows' codes in some features to `codes`."""
    offsets = features * view.feature_stride
    high = last_bins & 0
    low = high - 1
    for position in range(rows.n_rows):
        row_codes = after(view.codes, get(rows.entries, position).row * view.row_stride)
        vector = gather(row_codes, offsets)
        store(codes, N_LANES * position, vector)
        low = select(vector < low, vector, low)
        high = select(vector > high, vector, high)
    missing_lanes = bit_mask(high > last_bins)
    if missing_lanes:
        high = last_bins & 0
        for position in range(rows.n_rows):
            vector = load(codes, N_LANES * position, N_LANES)
            high = select((vector > high) & (vector <= last_bins), vector, high)
    return Group(features, codes, last_bins, low, high, missing_lanes)
