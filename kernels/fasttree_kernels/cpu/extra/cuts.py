"""Draw the random cut of each feature of a group."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    bit_mask,
    convert,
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
from fasttree_kernels.cpu.extra.groups import Group, Ranges
from fasttree_kernels.cpu.extra.state import (
    FIRST_SHIFT,
    LOSSLESS,
    N_LANES,
    TIER_BITS,
    TIER_STEP,
    ZOOMABLE,
    Cuts,
    Lanes,
    is_in,
    lane_numbers,
)
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.primitives import select


@inlined
def _cut_between_bins(
    lanes: Lanes, key: int, group: Group, low: Vector, high: Vector
) -> tuple[Vector, Vector]:
    """Each lane's `formulas.random_value` and `formulas.random_cut`."""
    tables = lanes.tables
    firsts = group.summaries >> FIRST_SHIFT
    stops = firsts + high
    found = min(firsts + low, stops)
    last = max(found, stops - 1)
    lowest = gather(tables.centres, found)
    values = formulas.random_between(key, group.features, lowest, gather(tables.centres, stops))
    store(lanes.thresholds, 0, values)
    for tier in range(len(tables.tier_starts) - 1, -1, -1):
        shift = TIER_BITS * tier
        starts = found >> shift
        store(lanes.places, 0, starts + (get(tables.tier_starts, tier) + 1))
        counts = 0  # A byte for each lane.
        for number in range(group.n_used - 1, -1, -1):
            later = load(tables.centres, get(lanes.places, number), TIER_STEP)
            counts = counts << 8 | lowest_bit(~bit_mask(later <= get(lanes.thresholds, number)))
        n_passed = (counts >> 8 * lane_numbers()) & 255
        # The centres after the last may be another feature's.
        found = max(found, min(starts + n_passed, last >> shift) << shift)
    return values, found - firsts


@inlined
def _cut_between_values(
    bins: DenseBins, lanes: Lanes, rows: NodeRows, feature: int, number: int
) -> float:
    """Draw a threshold between the values in one lane. Their codes become 0 if left, and else 1.

    Returns the threshold, which is inf if they are all equal.
    """
    values = lanes.values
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
        code = select(np.isnan(value), missing_code, int64(value > threshold))
        put(lanes.codes, N_LANES * position + number, code)
    return threshold


@inlined
def draw_cuts(bins: DenseBins, lanes: Lanes, rows: NodeRows, group: Group, ranges: Ranges) -> Cuts:
    """Draw the cuts of a group whose codes have been copied."""
    low = int64(ranges.low)
    high = int64(ranges.high)
    used = (1 << group.n_used) - 1
    with_values = used & bit_mask(low <= high)
    differing = used & bit_mask(low < high)
    is_zoomable = (group.summaries & ZOOMABLE) > 0
    zoomed = with_values & bit_mask(is_zoomable & formulas.spans_few_bins(rows.n_rows, low, high))

    # Unless the node can hold a bin between its outermost, every cut parts the same rows.
    thresholds = splat(np.nan, N_LANES)
    if select(rows.n_rows > 2, used & ~zoomed & bit_mask(high - low > 1), 0):
        values, low = _cut_between_bins(lanes, rows.task.key, group, low, high)
        high = low + 1  # Any value between these two bins gives a lossy feature's edge.
        thresholds = select((group.summaries & LOSSLESS) > 0, values, thresholds)

    waiting = zoomed
    while waiting:
        number = lowest_bit(waiting)
        waiting &= waiting - 1
        threshold = _cut_between_values(bins, lanes, rows, lane(group.features, number), number)
        thresholds = select(lane_numbers() == number, threshold, thresholds)
        differing |= int64(threshold < np.inf) << number
    last_left = convert(select(is_in(zoomed & differing), 0, low), lanes.codes.dtype)
    with_missing = with_values & ranges.missing
    return Cuts(
        group.features, last_left, ranges.last_bins, thresholds, low, high, differing, with_missing
    )
