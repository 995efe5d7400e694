"""Put the levels that a node holds in order of an output's mean or a class's share."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.compiler.structs import Int32, dtype_of
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import FeatureScan
from fasttree_kernels.cpu.node.state import LevelScratch, OpenNode
from fasttree_kernels.cpu.split.ranks import rank_by_comparison
from fasttree_kernels.formulas import to_float

BIN_ORDER = -2  # In place of a plane: leave the levels in the order of their bins.
_LEVEL_BITS = 8
_MAX_COMPARED_LEVELS = 1 << _LEVEL_BITS  # Up to here, comparing all pairs is the quicker way.
_ROUGH_STEPS = 2.0 ** (30 - _LEVEL_BITS)
_MAX_INSERTED_LEVELS = 16  # A fuller bucket is divided again.


class LevelState:
    """Four lists of a feature's levels, side by side.

    Attributes
    ----------
    slot, weight, key
        Of the i-th occupied slot: that slot, its weight, and what it is sorted by.
    sorted_level
        Which of those is i-th in the latest order.
    slot_place
        The place of slot i in that order, if it is occupied.
    pending
        While sorting, a stack of the starts and stops of the buckets that are still too full.
    """

    weight: float
    key: float
    slot: Int32
    sorted_level: Int32
    slot_place: Int32
    pending: Int32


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
def _key_at(states: np.ndarray, place: int) -> float:
    return get(states, get(states, place).sorted_level).key


@inlined
def _key_range(states: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The lowest key in a range of places, and how far the highest is above it."""
    lowest = highest = _key_at(states, start)
    for place in range(start, stop):
        lowest = min(lowest, _key_at(states, place))
        highest = max(highest, _key_at(states, place))
    return lowest, highest - lowest


@inlined
def _order_by_rough_keys(levels: LevelScratch, n_levels: int) -> None:
    """Nearly sort a few levels, by short keys of which a vector holds many."""
    states = levels.states
    lowest, spread = _key_range(states, 0, n_levels)
    scale = _ROUGH_STEPS / spread if spread > 0.0 else 0.0
    for level in range(n_levels):
        rough_key = int64((get(states, level).key - lowest) * scale)
        put(levels.rough_keys, level, (rough_key << _LEVEL_BITS) | level)
    rank_by_comparison(levels.rough_keys, n_levels, levels.ranks)
    for level in range(n_levels):
        get(states, get(levels.ranks, level)).sorted_level = level


@inlined
def _push_bucket(states: np.ndarray, n_pending: int, start: int, stop: int) -> int:
    get(states, n_pending).pending = start
    get(states, n_pending + 1).pending = stop
    return n_pending + 2


@inlined
def _divide_bucket(levels: LevelScratch, start: int, stop: int, n_pending: int) -> int:
    """Sort a range of places into as many buckets of equal width, stably, and push the full ones.

    Returns the new length of the stack.
    """
    states = levels.states
    lowest, spread = _key_range(states, start, stop)
    if spread == 0.0:
        return n_pending
    n_buckets = stop - start
    scale = (n_buckets - 1) / spread
    old_order = levels.ranks
    places = levels.rough_keys  # By bucket: first its count, then where its next level goes.
    for bucket in range(n_buckets):
        put(places, bucket, 0)
    for place in range(start, stop):
        put(old_order, place, get(states, place).sorted_level)
        bucket = int64((_key_at(states, place) - lowest) * scale)
        put(places, bucket, get(places, bucket) + 1)
    first = start
    for bucket in range(n_buckets):
        count = int64(get(places, bucket))
        put(places, bucket, first)
        if count > _MAX_INSERTED_LEVELS:
            n_pending = _push_bucket(states, n_pending, first, first + count)
        first += count
    for place in range(start, stop):
        level = get(old_order, place)
        bucket = int64((get(states, level).key - lowest) * scale)
        get(states, get(places, bucket)).sorted_level = level
        put(places, bucket, get(places, bucket) + 1)
    return n_pending


@inlined
def _order_by_buckets(levels: LevelScratch, n_levels: int) -> None:
    """Nearly sort many levels, until each bucket holds few levels or a single key.

    Each division narrows a bucket 16 times or more, so even far outliers cost only a few.
    """
    states = levels.states
    n_pending = _push_bucket(states, 0, 0, n_levels)
    while n_pending:
        n_pending -= 2
        start = int64(get(states, n_pending).pending)
        stop = int64(get(states, n_pending + 1).pending)
        n_pending = _divide_bucket(levels, start, stop, n_pending)


@inlined
def _sort_by_key(levels: LevelScratch, n_levels: int) -> None:
    """Sort levels that are in BIN_ORDER stably: first nearly, and then by insertion."""
    states = levels.states
    if n_levels <= _MAX_COMPARED_LEVELS:
        _order_by_rough_keys(levels, n_levels)
    else:
        _order_by_buckets(levels, n_levels)
    for n_sorted in range(1, n_levels):
        level = get(states, n_sorted).sorted_level
        key = get(states, level).key
        place = n_sorted
        while place and _key_at(states, place - 1) > key:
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
    for number in range(n_levels):
        get(states, number).sorted_level = number
    if order_plane != BIN_ORDER:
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
