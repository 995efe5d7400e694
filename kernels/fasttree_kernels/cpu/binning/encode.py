"""Values to bin codes.

A rising function of a value's bits names a cell, a table gives the cell's first bin, and one vector
compare with the next few edges finishes the search. The cells are narrow where the edges are
densest and widen away from there, so few hold more edges than that; those get a binary search.
Everything is compared as float64, which holds any input exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.memory import (
    ADDRESS,
    KIND,
    STRIDE,
    prefetch_address,
    read_floats,
)
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    load,
    put,
    splat,
    store,
)
from fasttree_kernels.formulas import finite
from fasttree_kernels.primitives import bits_of, float_of, select
from fasttree_kernels.records import Edges

BLOCK = 128
_RUN = 32  # A value off the grid sends only its run of a block through the slow loop.
_WINDOW = 4
_CELLS_PER_BIN = 4
_REACH = 4096.0  # In widths from the middle: a far outlier must not make every cell coarse.
_SPIKE = 4.0  # A few edges lie in a spike if they are about 100 times as dense as their run.
_MAGNITUDE = 2**63 - 1

# Values are held to low..high. A cell is 2**shift steps of the float |value - middle| + width,
# counted from `middle_cell`.
_GRID = np.dtype(
    [(name, "f8") for name in ("low", "high", "middle", "width", "lowest", "highest")]
    + [(name, "i8") for name in ("shift", "middle_cell", "first", "n_bins", "lossless")]
)


class Guide(NamedTuple):
    """Edges, arranged for searching.

    grids       (n_features,) _GRID
    first_bins  (n_cells,) uint16, the lowest code of a value in each cell
    uppers      float64: from its grid's `first`, a feature's uppers and then _WINDOW infinities
    """

    grids: np.ndarray
    first_bins: np.ndarray
    uppers: np.ndarray


@inlined
def _clamp(x: Any, low: float, high: float) -> Any:
    x = select(x > low, x, low)
    return select(x < high, x, high)


@inlined
def _cell(x: Any, middle: float, width: float, shift: int) -> Any:
    """A value's cell, counted from the middle one. It never falls as the value rises."""
    offset = x - middle
    steps = (bits_of(float_of(bits_of(offset) & _MAGNITUDE) + width) - bits_of(width)) >> shift
    return select(offset < 0.0, 0 - steps, steps)


@inlined
def _narrowest_run(uppers: np.ndarray, n_bins: int, run: int) -> tuple[float, float]:
    """Its middle and its width."""
    middle = 0.0
    width = np.inf
    for code in range(0, n_bins - run, 1 + (run >> 2)):
        below = get(uppers, code)
        above = get(uppers, code + run)
        if above - below < width:
            middle = 0.5 * below + 0.5 * above
            width = above - below
    return middle, finite(width)


@kernel
def _fill_guide(edges: Edges, spans: np.ndarray, guide: Guide) -> None:
    first_bins = guide.first_bins
    first_cell = np.int64(0)
    for feature in range(len(spans)):
        start = get(edges.starts, feature)
        n_bins = get(edges.starts, feature + 1) - start
        first = start + _WINDOW * feature
        for code in range(n_bins + _WINDOW):
            upper = get(edges.uppers, start + code) if code < n_bins else np.inf
            put(guide.uppers, first + code, upper)

        # The grid's middle is the narrowest run of an eighth of the edges, or a spike among them.
        own = after(edges.uppers, start)
        middle, width = _narrowest_run(own, n_bins, 1 + (n_bins >> 3))
        spike, spike_width = _narrowest_run(own, n_bins, _WINDOW)
        if spike_width * _SPIKE * n_bins < width:
            middle = spike
            width = spike_width
        lowest = get(spans, 2 * feature)
        highest = get(spans, 2 * feature + 1)
        low = middle - _REACH * width
        high = middle + _REACH * width
        outer = n_bins >> 4
        if outer:  # However heavy the tails, the grid holds most of the edges.
            low = min(low, get(own, outer))
            high = max(high, get(own, n_bins - 1 - outer))
        low = max(finite(lowest), low)
        high = min(finite(highest), high)
        low = min(low, high)

        # The finest cells that fit the feature's share of the table.
        low_cell = 0
        high_cell = 0
        shift = 64
        while shift > 0:
            finer = _cell(low, middle, width, shift - 1), _cell(high, middle, width, shift - 1)
            if finer[1] - finer[0] >= _CELLS_PER_BIN * n_bins:
                break
            low_cell, high_cell = finer
            shift = shift - 1
        middle_cell = first_cell - low_cell
        stop_cell = first_cell + high_cell - low_cell + 1

        # An edge in an earlier cell is below the value. `first_bins` comes in as zeros.
        for code in range(n_bins - 1):
            upper = _clamp(get(edges.uppers, start + code), low, high)
            put(first_bins, middle_cell + _cell(upper, middle, width, shift) + 1, code + 1)
        passed = np.int64(0)
        for cell in range(first_cell, stop_cell):
            passed = max(passed, np.int64(get(first_bins, cell)))
            put(first_bins, cell, passed)
        first_cell = stop_cell + 1

        grid = guide.grids[feature]
        grid.low = low
        grid.high = high
        grid.middle = middle
        grid.width = width
        grid.lowest = lowest
        grid.highest = highest
        grid.shift = shift
        grid.middle_cell = middle_cell
        grid.first = first
        grid.n_bins = n_bins
        grid.lossless = get(edges.lossless, feature)


def make_guide(edges: Edges, spans: np.ndarray) -> Guide:
    """`spans` is (n_features, 2) float64: a value outside (lowest, highest) counts as missed."""
    n_features = len(spans)
    n_entries = len(edges.uppers)
    guide = Guide(
        np.empty(n_features, _GRID),
        np.zeros(_CELLS_PER_BIN * n_entries + n_features, np.uint16),
        np.empty(n_entries + _WINDOW * n_features),
    )
    _fill_guide(edges, spans, guide)
    return guide


@inlined
def _find_cells(grid: Any, values: np.ndarray, n_values: int, cells: np.ndarray) -> int:
    """Fill `cells`, and return a bit for each run with a value off the grid, as NaN is."""
    low = grid.low
    high = grid.high
    middle = grid.middle
    width = grid.width
    shift = grid.shift
    middle_cell = grid.middle_cell
    unsettled = np.int64(0)
    for first in range(0, n_values, _RUN):
        on_grid = splat(-1, 4)
        for i in range(first, min(first + _RUN, n_values), 4):
            x = load(values, i, 4)
            held = _clamp(x, low, high)
            on_grid = select(held == x, on_grid, 0)
            store(cells, i, _cell(held, middle, width, shift) + middle_cell)
        unsettled |= np.int64(bit_mask(on_grid == 0) != 0) << (first // _RUN)
    return unsettled  # type: ignore[return-value]


@inlined
def _match_few(
    uppers: np.ndarray, n_bins: int, values: np.ndarray, n_values: int, found: np.ndarray
) -> bool:
    """Put codes in `found`, and say whether all values were among at most four `uppers`."""
    last = n_bins - 1  # The last upper is repeated, since the padding would match an infinity.
    a = get(uppers, 0)
    b = get(uppers, min(1, last))
    c = get(uppers, min(2, last))
    d = get(uppers, last)
    seen = splat(0, 4)
    for i in range(0, n_values, 4):
        x = load(values, i, 4)
        code = select(x == b, 1, select(x == c, 2, select(x == d, 3, splat(4, 4))))
        code = select(x == a, 0, code)
        seen = seen | code
        store(found, i, code & 3)
    return bit_mask(seen > 3) == 0


@inlined
def _search(uppers: np.ndarray, code: int, n_bins: int, x: float) -> int:
    """The first bin from `code` on whose upper is at least x, or else the last."""
    n_left = n_bins - code
    while n_left > 1:
        half = n_left >> 1
        code += half * (get(uppers, code + half - 1) < x)
        n_left -= half
    return code


@inlined
def _note_missed(missed: np.ndarray, n_missed: int, feature: int, x: float, row: int) -> int:
    if n_missed < len(missed):
        put(missed, 3 * n_missed, feature)
        put(missed, 3 * n_missed + 1, x)
        put(missed, 3 * n_missed + 2, row)
    return n_missed + 1


@kernel
def encode_rows(
    places: np.ndarray,
    guide: Guide,
    features: np.ndarray,
    codes: np.ndarray,
    step: int,
    missing: np.ndarray,
    missed: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
) -> int:
    """Encode some columns, and return how many of their values the edges missed.

    places    (n_columns, 3) from `locate`, for vectors of n_rows; `guide.grids` matches it
    features  (n_columns,) int64, each one's column in `codes`
    codes     (n_rows * step,) uint8 or uint16, written: rows of `step` features, end to end
    missing   (n_columns,) bool, set where there is NaN
    missed    (room, 3) float64, written while there is room: the feature, the value and its row
    values    (BLOCK,) float64, scratch
    cells     (BLOCK,) int64, scratch
    """
    n_rows = len(codes) // step
    n_missed = np.int64(0)
    # A block of rows stays in cache while its columns take their turns.
    for start in range(0, n_rows, BLOCK):
        n_values = min(BLOCK, n_rows - start)
        n_quick = n_values & -8
        for column in range(len(places)):
            stride = get(places, 3 * column + STRIDE)
            feature = get(features, column)
            address = get(places, 3 * column + ADDRESS) + start * stride
            read_floats(address, stride, get(places, 3 * column + KIND), n_values, values)
            grid = guide.grids[column]
            n_bins = grid.n_bins
            lossless = grid.lossless
            uppers = after(guide.uppers, grid.first)
            out = after(codes, start * step + feature)
            # Each column fetches every eighth row of its next block. By rows or by columns,
            # that covers every cache line.
            ahead = address + (BLOCK + (column & 7)) * stride

            # The quick loops never write too high a code, and say in which runs one may be wrong.
            if lossless and n_bins <= 4:
                unsettled = np.int64(_match_few(uppers, n_bins, values, n_quick, cells)) - 1
                for eight in range(0, n_quick, 8):
                    prefetch_address(ahead + eight * stride)
                    for i in range(8):
                        put(after(out, eight * step), i * step, get(cells, eight + i))
            else:
                unsettled = _find_cells(grid, values, n_quick, cells)
                first_bins = guide.first_bins
                doubts = np.int64(0)
                for eight in range(0, n_quick, 8):
                    prefetch_address(ahead + eight * stride)
                    for i in range(8):
                        code = np.int64(get(first_bins, get(cells, eight + i)))
                        x = get(values, eight + i)
                        n_below = count_bits(bit_mask(load(uppers, code, _WINDOW) < x))
                        put(after(out, eight * step), i * step, code + n_below)
                        doubts |= n_below
                        if lossless:
                            doubts |= _WINDOW * (get(uppers, code + n_below) != x)
                unsettled |= -np.int64(doubts >= _WINDOW)

            lowest = grid.lowest
            highest = grid.highest
            has_nan = False
            # Neither loop looks at the span, which is empty if the sample had only NaN.
            unsettled |= np.int64(lowest <= grid.low) - 1
            unsettled |= np.int64(n_quick < n_values) << (n_quick // _RUN)
            for first in range(0, n_values if unsettled else 0, _RUN):
                is_unsettled: Any = (unsettled >> (first // _RUN)) & 1
                for i in range(first, min(first + _RUN * is_unsettled, n_values)):
                    x = get(values, i)
                    code = np.int64(get(out, i * step)) * (i < n_quick)
                    if get(uppers, code) < x:
                        code = _search(uppers, code, n_bins, x)
                    put(out, i * step, select(x == x, code, n_bins))
                    has_nan |= x != x
                    if (x < lowest) | (x > highest) | (lossless & (x < get(uppers, code))):
                        n_missed = _note_missed(missed, n_missed, feature, x, start + i)
            if has_nan:
                put(missing, column, True)
    return n_missed  # type: ignore[return-value]


@kernel
def encode_stored(
    stored: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    edges: Edges,
    spans: np.ndarray,
    codes: np.ndarray,
    missed: np.ndarray,
) -> int:
    """Encode the stored values of sparse rows, and return how many of them the edges missed.

    stored  where each row's entries begin and the last row's end; their features; their values
    places  (n_features,) int64, each feature's place in `edges` and `spans`, or -1 to skip it
    codes   (n_rows * n_features,) uint8 or uint16, written at the entries
    missed  as in `encode_rows`. `edges.missing` is set where there is NaN.
    """
    bounds, features, values = stored
    n_missed = np.int64(0)
    for row in range(len(bounds) - 1):
        for entry in range(get(bounds, row), get(bounds, row + 1)):
            feature = get(features, entry)
            x = get(values, entry)
            place = get(places, feature)
            if place < 0:
                continue
            first = get(edges.starts, place)
            uppers = after(edges.uppers, first)
            n_bins = get(edges.starts, place + 1) - first
            code = _search(uppers, np.int64(0), n_bins, x)
            put(codes, row * len(places) + feature, select(x == x, code, n_bins))
            if x != x:
                put(edges.missing, place, True)
            is_outside = (x < get(spans, 2 * place)) | (x > get(spans, 2 * place + 1))
            if is_outside | (get(edges.lossless, place) & (x < get(uppers, code))):
                n_missed = _note_missed(missed, n_missed, feature, x, row)
    return n_missed  # type: ignore[return-value]
