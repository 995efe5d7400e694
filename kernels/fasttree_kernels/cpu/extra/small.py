"""Draw the cuts of a small subtree whose nodes try all features, from a copy of its rows.

The copy holds each cell's value and the centre of its bin, so a cut is found by comparing vectors.
No centre is searched for, and zoomed features are not read one by one.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.shuffles import join
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    gather,
    get,
    int64,
    load,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.extra.state import (
    FIRST_SHIFT,
    LOSSLESS,
    N_LANES,
    ZOOMABLE,
    Cuts,
    Lanes,
    SmallRows,
    lane_numbers,
    last_bins_of,
)
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.primitives import select

_CODES, _CENTRES, _VALUES, GROUP_CELLS = range(0, 4 * N_LANES, N_LANES)
_LEFT, _RIGHT, _MISSING = range(3)  # The codes that the rows get once the cuts are drawn.

Range = tuple[Vector, Vector]


@inlined
def _row_cells(bins: DenseBins) -> int:
    return (bins.n_features + N_LANES - 1) // N_LANES * GROUP_CELLS


@inlined
def copy_rows(bins: DenseBins, lanes: Lanes, rows: NodeRows) -> None:
    """Fill `lanes.small` with the rows of a subtree's root."""
    small = lanes.small
    entries = rows.entries
    row_cells = _row_cells(bins)
    for feature in range(bins.n_features):
        if get(bins.is_zoomable, feature):
            column = bundle(bins.values_of(feature))
            cells = after(small.cells, feature // N_LANES * GROUP_CELLS + feature % N_LANES)
            for position in range(rows.n_rows):
                value = column.value_of(int64(get(entries, position).row))
                put(cells, position * row_cells + _VALUES, value)
    for first in range(0, bins.n_features, N_LANES):
        features = min(lane_numbers() + first, bins.n_features - 1)
        summaries = load(lanes.tables.summaries, first, N_LANES)
        last_bins = last_bins_of(summaries)
        for position in range(rows.n_rows):
            row = get(entries, position).row
            put(small.numbers, row, position)
            codes = int64(gather(after(bins.by_row, row * bins.n_features), features))
            centres = gather(lanes.tables.centres, (summaries >> FIRST_SHIFT) + codes)
            cells = after(small.cells, position * row_cells + first // N_LANES * GROUP_CELLS)
            store(cells, _CODES, select(codes > last_bins, np.nan, formulas.to_float(codes)))
            store(cells, _CENTRES, select(codes > last_bins, np.nan, centres))


@inlined
def locate_rows(bins: DenseBins, small: SmallRows, rows: NodeRows) -> None:
    """Find a node's rows in the copy. The last is repeated, up to a multiple of 4."""
    for position in range((rows.n_rows + 3) & -4):
        row = get(rows.entries, min(position, rows.n_rows - 1)).row
        put(small.offsets, position, int64(get(small.numbers, row)) * _row_cells(bins))


@inlined
def _widen(bounds: Range, first: Vector, second: Vector) -> Range:
    """NaN is beyond nothing, so it changes no range."""
    return min(min(bounds[0], first), second), max(max(bounds[1], first), second)


@inlined
def _side_of(cells: np.ndarray, is_zoomed: Vector, thresholds: Vector, codes: np.ndarray) -> Vector:
    keys = select(is_zoomed, load(cells, _VALUES, N_LANES), load(cells, _CENTRES, N_LANES))
    missing = convert(splat(_MISSING, N_LANES), codes.dtype)
    return select(keys <= thresholds, _LEFT, select(keys > thresholds, _RIGHT, missing))


@inlined
def draw_small_cuts(bins: DenseBins, lanes: Lanes, rows: NodeRows, first_feature: int) -> Cuts:
    """Draw the cuts of the group that begins with a feature, in a node whose rows are located."""
    offsets = lanes.small.offsets
    cells = after(lanes.small.cells, first_feature // N_LANES * GROUP_CELLS)
    codes = centres = values = splat(np.inf, N_LANES), splat(-np.inf, N_LANES)
    total = splat(0.0, N_LANES)  # Only to find NaN.
    for start in range(0, rows.n_rows, 2):
        a = after(cells, get(offsets, start))
        b = after(cells, get(offsets, start + 1))
        codes = _widen(codes, load(a, _CODES, N_LANES), load(b, _CODES, N_LANES))
        centres = _widen(centres, load(a, _CENTRES, N_LANES), load(b, _CENTRES, N_LANES))
        values = _widen(values, load(a, _VALUES, N_LANES), load(b, _VALUES, N_LANES))
        total = total + (load(a, _CODES, N_LANES) + load(b, _CODES, N_LANES))

    features = lane_numbers() + first_feature
    summaries = load(lanes.tables.summaries, first_feature, N_LANES)
    has_values = (features < bins.n_features) & (codes[0] <= codes[1])
    is_zoomed = ((summaries & ZOOMABLE) > 0) & formulas.spans_few_bins(rows.n_rows, *codes)
    lowest = select(is_zoomed, values[0], centres[0])
    highest = select(is_zoomed, values[1], centres[1])
    differing = bit_mask(has_values & (lowest < highest))
    with_missing = bit_mask(has_values) & ~bit_mask(total == total)
    thresholds = formulas.random_between(rows.task.key, features, lowest, highest)
    if differing | with_missing:
        for start in range(0, rows.n_rows, 4):
            w = _side_of(after(cells, get(offsets, start)), is_zoomed, thresholds, lanes.codes)
            x = _side_of(after(cells, get(offsets, start + 1)), is_zoomed, thresholds, lanes.codes)
            y = _side_of(after(cells, get(offsets, start + 2)), is_zoomed, thresholds, lanes.codes)
            z = _side_of(after(cells, get(offsets, start + 3)), is_zoomed, thresholds, lanes.codes)
            store(lanes.codes, N_LANES * start, join(join(w, x), join(y, z)))
    last_left = convert(splat(_LEFT, N_LANES), lanes.codes.dtype)
    thresholds = select(is_zoomed | ((summaries & LOSSLESS) > 0), thresholds, np.nan)
    low = formulas.to_integer(codes[0])
    high = formulas.to_integer(codes[1])
    return Cuts(
        features, last_left, last_left + _RIGHT, thresholds, low, high, differing, with_missing
    )
