"""Draw the random cut of each feature of a group."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    gather,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    put,
)
from fasttree_kernels.cpu.extra.groups import LANE_NUMBERS, N_LANES, Group
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Edges

_STEP_BITS = 4
_STEP = 1 << _STEP_BITS

NEVER, IN_FEW_BINS, ALWAYS = range(3)  # When a node zooms into a feature.


class CutTables(NamedTuple):
    """What drawing cuts needs to know of the features. All threads share it.

    Attributes
    ----------
    last_bins, zoom_rules : ndarray of shape (n_features,), with the dtype of the codes
        Each feature's last bin, and when a node zooms into it.
    centres : ndarray, dtype float64
        All bins' centres, then every 16th of those, every 256th, and so on. So a search compares
        one vector in each tier, and takes no branch.
    tier_starts : ndarray of shape (n_tiers,), dtype int64
    """

    last_bins: np.ndarray
    zoom_rules: np.ndarray
    centres: np.ndarray
    tier_starts: np.ndarray


def make_cut_tables(bins: DenseBins) -> CutTables:
    edges: Edges = bins.edges
    last_bins = np.diff(edges.starts) - 1
    n_tiers = max(1, -(-int(last_bins.max()).bit_length() // _STEP_BITS))
    tiers = [edges.centres[:: _STEP**tier] for tier in range(n_tiers)]
    # A lossless feature that has values has no centres to draw a threshold between.
    zoom_rules = np.where(edges.lossless, ALWAYS, IN_FEW_BINS) * bins.is_zoomable
    return CutTables(
        last_bins=last_bins.astype(bins.by_row.dtype),
        zoom_rules=zoom_rules.astype(bins.by_row.dtype),
        centres=np.concatenate([*tiers, np.zeros(_STEP + 1)]),
        tier_starts=np.cumsum([0, *map(len, tiers[:-1])]),
    )


@inlined
def _find_cut(tables: CutTables, value: float, first: int, low: int, high: int) -> int:
    """`formulas.random_cut`, without its binary search."""
    found = first + low
    last = first + high - 1
    for tier in range(len(tables.tier_starts) - 1, -1, -1):
        shift = _STEP_BITS * tier
        start = found >> shift
        later = load(tables.centres, get(tables.tier_starts, tier) + start + 1, _STEP)
        # The centres after the last may be another feature's, and lower again.
        n_passed = min(lowest_bit(~bit_mask(later <= value)), (last >> shift) - start)
        found = max(found, (start + n_passed) << shift)
    return found - first


@inlined
def _draw_between_bins(
    bins: DenseBins, tables: CutTables, key: int, group: Group, number: int
) -> tuple[float, int]:
    """The random value of the feature in one lane, and the last bin that goes left of it."""
    feature = lane(group.features, number)
    first = get(bins.edges.starts, feature)
    low = int64(lane(group.low, number))
    high = int64(lane(group.high, number))
    value = formulas.random_value(key, feature, tables.centres, first, low, high)
    return value, _find_cut(tables, value, first, low, high)


@inlined
def threshold_between_bins(
    bins: DenseBins, tables: CutTables, key: int, group: Group, number: int
) -> float:
    """The threshold of the feature in one lane, which holds several bins and is not zoomed."""
    edges = bins.edges
    feature = lane(group.features, number)
    value, cut = _draw_between_bins(bins, tables, key, group, number)
    first = get(edges.starts, feature)
    return formulas.random_threshold(value, edges.uppers, first, get(edges.lossless, feature), cut)


@inlined
def _cut_values(
    bins: DenseBins, rows: NodeRows, group: Group, number: int, values: np.ndarray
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
    codes = after(group.codes, number)
    missing_code = int64(lane(group.last_bins, number)) + 1
    for position in range(rows.n_rows):
        value = get(values, position)
        put(codes, N_LANES * position, select(value != value, missing_code, int64(value > threshold)))
    return threshold


@inlined
def draw_cuts(
    bins: DenseBins,
    tables: CutTables,
    rows: NodeRows,
    group: Group,
    lanes: int,
    values: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[Vector, int, int]:
    """Draw the cuts of some `lanes`. A feature of one value is cut after it, before NaN.

    Returns the last code that goes left in each lane, the lanes whose values differ, and those
    that are zoomed. The last have their `thresholds` written. `values` is scratch space.
    """
    low = group.low
    high = group.high
    rules = gather(tables.zoom_rules, group.features)
    differing = lanes & bit_mask(low < high)
    spans_few = formulas.spans_few_bins(rows.n_rows, low, high) & (low <= high)
    zoomed = lanes & bit_mask((rules == IN_FEW_BINS) & spans_few)
    zoomed |= differing & bit_mask(rules == ALWAYS)

    # Where the node cannot hold a bin between its outermost, every cut parts the same rows.
    cuts = low
    left = select(rows.n_rows > 2, differing & ~zoomed & bit_mask(high - low > 1), 0)
    while left:
        number = lowest_bit(left)
        left &= left - 1
        _, cut = _draw_between_bins(bins, tables, rows.task.key, group, number)
        cuts = select(load(LANE_NUMBERS, 0, N_LANES) == number, cut, cuts)

    left = zoomed
    while left:
        number = lowest_bit(left)
        left &= left - 1
        threshold = _cut_values(bins, rows, group, number, values)
        put(thresholds, number, threshold)
        differs = threshold < np.inf
        differing |= int64(differs) << number
        cuts = select(load(LANE_NUMBERS, 0, N_LANES) == select(differs, number, -1), 0, cuts)
    return cuts, differing, zoomed
