"""Put the levels that a node holds in order of an output's mean or a class's share."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.compiler.structs import Int32, dtype_of
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import FeatureScan
from fasttree_kernels.cpu.node.state import Batch, LevelScratch, OpenNode
from fasttree_kernels.cpu.split.ranks import rank_by_comparison
from fasttree_kernels.formulas import to_float
from fasttree_kernels.records import MAX_LEVEL_BINS

BIN_ORDER = -2  # In place of a plane: leave the levels in the order of their bins.
_LEVEL_BITS = MAX_LEVEL_BINS.bit_length()
_ROUGH_STEPS = 2.0 ** (30 - _LEVEL_BITS)


class LevelState:
    """Three lists of a feature's levels, side by side.

    Attributes
    ----------
    slot, weight, key
        Of the i-th occupied slot: that slot, its weight, and what it is sorted by.
    sorted_level
        Which of those is i-th in the latest order.
    slot_place
        The place of slot i in that order, if it is occupied.
    """

    weight: float
    key: float
    slot: int
    sorted_level: Int32
    slot_place: Int32


LEVEL_STATE = dtype_of(LevelState)


@inlined
def list_levels(layout: Layout, node: OpenNode, scan: FeatureScan, levels: LevelScratch) -> int:
    """List a feature's occupied slots and their weights; return how many there are."""
    first_slot = scan.first_slot
    n_levels = 0
    for slot in range(scan.n_slots):
        weight_stat = layout.slot_weight(node, node.histogram, first_slot + slot)
        level = get(levels.states, n_levels)
        level.slot = slot
        level.weight = to_float(weight_stat >> layout.count_bits)
        n_levels += weight_stat != 0
    return n_levels


@inlined
def _sort_by_key(levels: LevelScratch, n_levels: int) -> None:
    """Sort stably: by rough keys, many to a vector, and then by insertion where those tie."""
    states = levels.states
    lowest = highest = get(states, 0).key
    for level in range(n_levels):
        lowest = min(lowest, get(states, level).key)
        highest = max(highest, get(states, level).key)
    scale = _ROUGH_STEPS / (highest - lowest) if highest > lowest else 0.0
    for level in range(n_levels):
        rough_key = int64((get(states, level).key - lowest) * scale)
        put(levels.rough_keys, level, (rough_key << _LEVEL_BITS) | level)
    rank_by_comparison(levels.rough_keys, n_levels, levels.ranks)
    for level in range(n_levels):
        get(states, get(levels.ranks, level)).sorted_level = level
    for n_sorted in range(1, n_levels):
        level = get(states, n_sorted).sorted_level
        key = get(states, level).key
        place = n_sorted
        while place and get(states, get(states, place - 1).sorted_level).key > key:
            get(states, place).sorted_level = get(states, place - 1).sorted_level
            place -= 1
        get(states, place).sorted_level = level


@inlined
def order_levels(
    layout: Layout, node: OpenNode, scan: FeatureScan, order_plane: int, levels: LevelScratch
) -> None:
    """Sort the listed levels by one of the node's planes, or leave them in BIN_ORDER."""
    states = levels.states
    n_levels = levels.ordered.n_slots
    if order_plane == BIN_ORDER:
        for number in range(n_levels):
            get(states, number).sorted_level = number
    else:
        plane = after(node.histogram, get(node.planes, order_plane).number * layout.plane_size)
        for number in range(n_levels):
            level = get(states, number)
            total = layout.slot_sum(plane, scan.first_slot + level.slot)
            level.key = formulas.level_key(level.weight, to_float(total))
        _sort_by_key(levels, n_levels)
    for place in range(n_levels):
        slot = get(states, get(states, place).sorted_level).slot
        get(states, slot).slot_place = place


@inlined
def copy_in_order(
    layout: Layout, node: OpenNode, scan: FeatureScan, levels: LevelScratch, histogram: np.ndarray
) -> None:
    """Copy a feature's slots, in the latest order, to those of `levels.ordered` in `histogram`."""
    states = levels.states
    n_levels = levels.ordered.n_slots
    width = layout.slot_width
    for position in range(node.n_planes):
        plane_start = get(node.planes, position).number * layout.plane_size
        source = after(node.histogram, plane_start + scan.first_slot * width)
        target = after(histogram, plane_start + levels.ordered.first_slot * width)
        for place in range(n_levels):
            slot = get(states, get(states, place).sorted_level).slot
            for word in range(width):
                put(target, place * width + word, get(source, slot * width + word))
        for word in range(n_levels * width, (n_levels + 3) * width):  # A scan reads whole vectors.
            put(target, word, 0)


@inlined
def write_level_sides(
    levels: LevelScratch, batch: Batch, scan: FeatureScan, n_rows: int, cut: int, sides: np.ndarray
) -> None:
    """Write the `level_sides` of the split that sends the latest order left up to place `cut`."""
    n_words = len(sides) // 2
    for word in range(2 * n_words):
        put(sides, word, 0)
    # Only the rows tell which code a ranked slot stands for.
    for number in range(n_rows if scan.is_ranked else levels.ordered.n_slots):
        if scan.is_ranked:
            code = int64(get(batch.codes, scan.first_slot + number))
            slot = int64(get(batch.ranks, scan.first_slot + number))
        else:
            code = slot = get(levels.states, number).slot
        goes_right = get(levels.states, slot).slot_place > cut
        word = n_words * goes_right + (code >> 6)
        put(sides, word, get(sides, word) | (1 << (code & 63)))
