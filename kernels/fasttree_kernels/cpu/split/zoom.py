"""Tell whether a node zooms into a feature: whether it has so few bins that it needs values.

Zooming into bins that are pure or hold one row would find only the cuts between them, so it is
skipped. Extra trees zoom even then, as they draw another threshold.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    bit_mask,
    count_bits,
    get,
    highest_bit,
    int64,
    lane,
    load,
    lowest_bit,
    shuffle,
    splat,
)
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import OpenNode
from fasttree_kernels.primitives import select

MAX_CODES = 256  # Of a zoomable feature. The last is NaN's.

# By code, four words in which its bit is set. NaN has no bit.
_SETS_OF_ONE = np.packbits(np.diag(np.arange(MAX_CODES) < 255), bitorder="little").view(np.int64)

Witnesses = tuple[int, int, int, int]


@inlined
def choose_witnesses(rows: NodeRows) -> Witnesses:
    """Four rows whose codes rule out most features: far apart, as a table may be sorted."""
    entries = rows.entries
    n_rows = min(rows.n_rows, len(entries))  # A driver without rows passes one blank entry.
    last = n_rows - 1
    step = (n_rows * 21) >> 6  # A third.
    return (
        get(entries, 0).row,
        get(entries, step).row,
        get(entries, last - step).row,
        get(entries, last).row,
    )


@inlined
def may_zoom(
    bins: DenseBins, feature: int, witnesses: Witnesses, n_rows: int, is_random: bool
) -> bool:
    """False where four rows show that a node does not zoom into a feature. It takes no branch."""
    a = bins.code_at(witnesses[0], feature)
    b = bins.code_at(witnesses[1], feature)
    c = bins.code_at(witnesses[2], feature)
    d = bins.code_at(witnesses[3], feature)
    low = min(min(a, b), min(c, d))
    high = max(max(a, b), max(c, d))
    has_missing = high == bins.count_bins(feature)
    ignores_span = formulas.divides_bins(n_rows, is_random) | get(bins.edges.lossless, feature)
    may_span_few = has_missing | formulas.spans_few_bins(n_rows, low, high)
    return get(bins.is_zoomable, feature) & (ignores_span | may_span_few)


@inlined
def spans_few_bins(
    bins: DenseBins, feature: int, rows: NodeRows, n_rows: int, is_random: bool
) -> bool:
    """Whether a node that does not divide bins zooms into a zoomable feature."""
    view = bundle(bins.choose_view(rows.n_rows, 1))
    missing_code = bins.count_bins(feature)
    low = missing_code
    high = 0
    # The bins that hold a row, and several. So few have a bit each, by their codes modulo 64.
    held = shared = 0
    for position in range(rows.n_rows):
        code = view.code_of(feature, rows.entries, position)
        low = min(low, code)
        high = max(high, select(code == missing_code, 0, code))
        if not formulas.spans_few_bins(n_rows, low, high):
            return False
        bit = int64(code != missing_code) << (code & 63)
        shared |= held & bit
        held |= bit
    if is_random:
        return held != 0
    while shared:
        if not bins.is_pure(feature, low + ((lowest_bit(shared) - low) & 63)):
            return True
        shared &= shared - 1
    return False


@inlined
def with_bin(held: Vector, code: int) -> Vector:
    """A set of bins, as four words, with one more."""
    return held | load(_SETS_OF_ONE, 4 * code, 4)


@inlined
def count_held(held: Vector) -> int:
    low_half = count_bits(lane(held, 0)) + count_bits(lane(held, 1))
    return low_half + count_bits(lane(held, 2)) + count_bits(lane(held, 3))


@inlined
def _first_held(held: Vector) -> int:
    code = 192 + lowest_bit(lane(held, 3))
    code = select(lane(held, 2) != 0, 128 + lowest_bit(lane(held, 2)), code)
    code = select(lane(held, 1) != 0, 64 + lowest_bit(lane(held, 1)), code)
    return select(lane(held, 0) != 0, lowest_bit(lane(held, 0)), code)


@inlined
def _last_held(held: Vector) -> int:
    code = highest_bit(lane(held, 0) | 1)
    code = select(lane(held, 1) != 0, 64 + highest_bit(lane(held, 1) | 1), code)
    code = select(lane(held, 2) != 0, 128 + highest_bit(lane(held, 2) | 1), code)
    return select(lane(held, 3) != 0, 192 + highest_bit(lane(held, 3) | 1), code)


@inlined
def _are_few(held: Vector, n_rows: int) -> bool:
    """Whether a node that holds only these bins would zoom."""
    return formulas.zooms(n_rows, count_held(held), _first_held(held), _last_held(held), False)


@inlined
def _has_mixed_bin(bins: DenseBins, feature: int, held: Vector) -> bool:
    for word in range(4):
        bits = lane(held, word)
        while bits:
            if not bins.is_pure(feature, 64 * word + lowest_bit(bits)):
                return True
            bits &= bits - 1
    return False


@inlined
def _holds_few_bins(bins: DenseBins, feature: int, rows: NodeRows, n_rows: int) -> bool:
    """Whether a node that divides bins zooms into a zoomable feature. A few rows mostly tell."""
    view = bundle(bins.choose_view(rows.n_rows, 1))
    held = splat(0, 4)
    step = (6 + ((5 * formulas.max_crowded_bins(n_rows)) >> 2)) & -4  # Some may share a bin.
    n_by_four = rows.n_rows & -4
    for position in range(n_by_four, rows.n_rows):
        held = with_bin(held, view.code_of(feature, rows.entries, position))
    start = 0
    while True:
        stop = min(start + step, n_by_four)
        for position in range(start, stop, 4):
            a, b, c, d = view.four_codes_of(feature, rows.entries, position)
            held = held | with_bin(with_bin(with_bin(with_bin(splat(0, 4), a), b), c), d)
        if not _are_few(held, n_rows):
            return False
        if stop == n_by_four:
            return _has_mixed_bin(bins, feature, held)
        start = stop
        step *= 2


@inlined
def _held_slots(layout: Layout, node: OpenNode, slot: int) -> int:
    """A bit for each of 16 slots from this one on that holds rows. No row's weight is 0."""
    if layout.slot_width == 2:
        low_half = load(node.histogram, 2 * slot, 16)
        high_half = load(node.histogram, 2 * slot + 16, 16)
        evens = (0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
        return bit_mask(shuffle(low_half, high_half, evens) > 0)
    words = splat(0, 16)
    for position in range(node.n_planes):
        plane_start = get(node.planes, position).number * layout.plane_size
        words = words | load(node.histogram, plane_start + slot, 16)
    return bit_mask(words == 0) ^ 0xFFFF


@inlined
def zooms_by_histogram(layout: Layout, bins: DenseBins, feature: int, node: OpenNode) -> bool:
    """`zooms` for a node that divides bins, from its kept histogram in place of its rows."""
    first_slot = int64(get(bins.first_slots, feature))
    n_bins = bins.count_bins(feature)
    n_held = 0
    low = n_bins
    high = 0
    has_mixed = False
    for first in range(0, n_bins, 16):
        is_bin = (1 << min(n_bins - first, 16)) - 1
        held = _held_slots(layout, node, first_slot + first) & is_bin
        if not held:
            continue
        n_held += count_bits(held)
        low = min(low, first + lowest_bit(held))
        high = first + highest_bit(held)
        if not formulas.zooms(node.n_rows, n_held, low, high, False):
            return False
        while held and not has_mixed:
            has_mixed = not bins.is_pure(feature, first + lowest_bit(held))
            held &= held - 1
    return has_mixed


@inlined
def zooms(bins: DenseBins, feature: int, node: OpenNode, is_random: bool) -> bool:
    """Whether a node zooms into a zoomable feature."""
    if get(bins.edges.lossless, feature):  # It has no edges to draw a threshold between.
        return True
    n_rows = node.n_rows
    if formulas.divides_bins(n_rows, is_random):
        return _holds_few_bins(bins, feature, node.rows, n_rows)
    return spans_few_bins(bins, feature, node.rows, n_rows, is_random)
