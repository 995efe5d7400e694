"""Draw the random cut of each feature of a group."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    gather,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.compiler.tmp import convert
from fasttree_kernels.cpu.extra.groups import LANE_NUMBERS, N_LANES, Group, Ranges, is_in
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Edges

_STEP_BITS = 4
_STEP = 1 << _STEP_BITS


class Tiers(NamedTuple):
    """The bins' centres, arranged so that a search compares one vector a tier, without a branch.

    Attributes
    ----------
    centres : ndarray, dtype float64
        Those of the edges, then every 16th of them, every 256th, and so on.
    starts : ndarray of shape (n_tiers,), dtype int64
    """

    centres: np.ndarray
    starts: np.ndarray


def make_tiers(edges: Edges) -> Tiers:
    n_bits = int(np.diff(edges.starts).max() - 1).bit_length()
    tiers = [edges.centres[:: 1 << shift] for shift in range(0, max(n_bits, 1), _STEP_BITS)]
    return Tiers(
        centres=np.concatenate([*tiers, np.zeros(_STEP + 1)]),
        starts=np.cumsum([0, *map(len, tiers[:-1])]),
    )


class CutScratch(NamedTuple):
    """One thread's space for drawing cuts.

    Attributes
    ----------
    places : ndarray of shape (N_LANES,), dtype int64
    drawn : ndarray of shape (N_LANES,), dtype float64
        Each lane's random value, or NaN if it has not been drawn.
    values : ndarray of shape (max_rows,), dtype float64
        Those of a zoomed feature.
    """

    places: np.ndarray
    drawn: np.ndarray
    values: np.ndarray


@inlined
def _cut_between_bins(
    tiers: Tiers, scratch: CutScratch, key: int, group: Group, ranges: Ranges
) -> Vector:
    """Draw each lane's `formulas.random_value`, and return its `random_cut`."""
    high = group.firsts + np.int64(ranges.high)
    found = min(group.firsts + np.int64(ranges.low), high)
    last = max(found, high - 1)
    lowest = gather(tiers.centres, found)
    highest = gather(tiers.centres, high)
    store(scratch.drawn, 0, formulas.random_between(key, group.features, lowest, highest))
    for tier in range(len(tiers.starts) - 1, -1, -1):
        shift = _STEP_BITS * tier
        starts = found >> shift
        store(scratch.places, 0, starts + (get(tiers.starts, tier) + 1))
        counts = 0  # A byte for each lane.
        for number in range(group.n_used - 1, -1, -1):
            later = load(tiers.centres, get(scratch.places, number), _STEP)
            counts = counts << 8 | lowest_bit(~bit_mask(later <= get(scratch.drawn, number)))
        n_passed = (counts >> 8 * load(LANE_NUMBERS, 0, N_LANES)) & 255
        # The centres after the last may be another feature's.
        found = max(found, min(starts + n_passed, last >> shift) << shift)
    return found - group.firsts


@inlined
def _cut_between_values(
    bins: DenseBins, rows: NodeRows, group: Group, number: int, values: np.ndarray, codes: np.ndarray
) -> float:
    """Draw a threshold between the values in one lane. Their codes become 0 if left, and else 1.

    Returns the threshold, which is inf if they are all equal. `values` is scratch space.
    """
    feature = lane(group.features, number)
    column = bundle(bins.values_of(feature))
    lowest = np.inf
    highest = -np.inf
    for position in range(rows.n_rows):
        value = column.value_of(int64(get(rows.entries, position).row))
        put(values, position, value)
        lowest = select(value < lowest, value, lowest)
        highest = select(value > highest, value, highest)
    if lowest == highest:
        return np.inf
    threshold = formulas.random_between(rows.task.key, feature, lowest, highest)
    missing_code = bins.count_bins(feature)
    for position in range(rows.n_rows):
        value = get(values, position)
        code = select(value != value, missing_code, int64(value > threshold))
        put(codes, N_LANES * position + number, code)
    return threshold


@inlined
def draw_cuts(
    bins: DenseBins,
    tiers: Tiers,
    scratch: CutScratch,
    rows: NodeRows,
    group: Group,
    ranges: Ranges,
    codes: np.ndarray,
) -> tuple[Vector, int, int]:
    """Draw the cuts of a group. A feature of one value is cut after it, before NaN.

    Returns the last of the `codes` that goes left in each lane, a bit for each lane whose values
    differ, and one for each that is zoomed.
    """
    low = ranges.low
    high = ranges.high
    differing = bit_mask(low < high) & ((1 << group.n_used) - 1)
    zoomed = group.zoomable & bit_mask(formulas.spans_few_bins(rows.n_rows, low, high) & (low <= high))

    # Unless the node can hold a bin between its outermost, every cut parts the same rows.
    if select(rows.n_rows > 2, differing & ~zoomed & bit_mask(high - low > 1), 0):
        cuts = convert(_cut_between_bins(tiers, scratch, rows.task.key, group, ranges), codes.dtype)
    else:
        cuts = low
        store(scratch.drawn, 0, splat(np.nan, N_LANES))

    waiting = zoomed
    while waiting:
        number = lowest_bit(waiting)
        waiting &= waiting - 1
        threshold = _cut_between_values(bins, rows, group, number, scratch.values, codes)
        put(scratch.drawn, number, threshold)
        differing |= int64(threshold < np.inf) << number
    return select(is_in(zoomed & differing), 0, cuts), differing, zoomed
