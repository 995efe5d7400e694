"""Put the levels that a node holds in order of an output's mean or a class's share.

`work.level_numbers` and `work.level_reals` are cut into equal lines, with room for every slot.
"""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.grow.histogram import slot_width
from fasttree_kernels.cpu.grow.state import PACKED_WEIGHT, Criterion, Data, Work, by_criterion
from fasttree_kernels.cpu.split.ranks import rank_by_comparison
from fasttree_kernels.cpu.split.scan import weight_in
from fasttree_kernels.formulas import to_float
from fasttree_kernels.records import MAX_LEVEL_BINS

_SLOTS, _ROUGH_KEYS, _RANKS, _ORDER, _PLACES, NUMBER_LINES = range(6)
_WEIGHTS, _KEYS, REAL_LINES = range(3)
OWN_ORDER = -2
_LEVEL_BITS = MAX_LEVEL_BINS.bit_length()
_ROUGH_STEPS = 2.0 ** (30 - _LEVEL_BITS)


@inlined
def _numbers(work: Work) -> tuple[np.ndarray, ...]:
    lines = work.level_numbers
    n = len(work.level_numbers) // NUMBER_LINES
    return lines, after(lines, n), after(lines, 2 * n), after(lines, 3 * n), after(lines, 4 * n)


@inlined
def _reals(work: Work) -> tuple[np.ndarray, np.ndarray]:
    return work.level_reals, after(work.level_reals, len(work.level_reals) // REAL_LINES)


@inlined
def place_of(work: Work, slot: int) -> int:
    """An occupied slot's place in the latest order."""
    return int64(get(_numbers(work)[_PLACES], slot))


def _weight_in_planes(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> int:
    total = 0
    for at in range(n_planes):
        state = get(work.classes, at)
        total += weight_in(data, state, get(histogram, state.present * data.plane + slot))
    return total


_weight_lane = by_criterion(
    lambda criterion, data, work, n_planes, histogram, slot: get(histogram, 2 * slot),
    _weight_in_planes,
    packed=lambda criterion, data, work, n, histogram, slot: get(histogram, slot) & PACKED_WEIGHT,
    outputs=lambda criterion, data, work, n_planes, histogram, slot: get(histogram, slot),
)
_part = by_criterion(
    lambda criterion, data, plane, slot: get(plane, 2 * slot + 1),
    lambda criterion, data, plane, slot: get(plane, slot) >> data.count_bits,
    packed=lambda criterion, data, plane, slot: get(plane, slot) >> 32,
    outputs=lambda criterion, data, plane, slot: get(plane, slot),
)


@inlined
def list_levels(
    criterion: Criterion, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> int:
    """Note a run's occupied slots and their weights; return their number."""
    slots = _numbers(work)[_SLOTS]
    weights = _reals(work)[_WEIGHTS]
    n_levels = 0
    for slot in range(run.n_slots):
        weight = _weight_lane(criterion, data, work, n_planes, histogram, run.place + slot)
        put(slots, n_levels, slot)
        put(weights, n_levels, to_float(weight >> data.count_bits))
        n_levels += weight != 0
    return n_levels


@inlined
def _sort_keys(work: Work, n_levels: int) -> None:
    """Sort stably: by rough keys, many to a vector, and then by insertion where those tie."""
    keys = _reals(work)[_KEYS]
    rough = _numbers(work)[_ROUGH_KEYS]
    ranks = _numbers(work)[_RANKS]
    order = _numbers(work)[_ORDER]
    lowest = highest = get(keys, 0)
    for level in range(n_levels):
        lowest = min(lowest, get(keys, level))
        highest = max(highest, get(keys, level))
    scale = _ROUGH_STEPS / (highest - lowest) if highest > lowest else 0.0
    for level in range(n_levels):
        put(rough, level, (int64((get(keys, level) - lowest) * scale) << _LEVEL_BITS) | level)
    rank_by_comparison(rough, n_levels, ranks)
    for level in range(n_levels):
        put(order, get(ranks, level), level)
    for place in range(1, n_levels):
        level = get(order, place)
        at = place
        while at and get(keys, get(order, at - 1)) > get(keys, level):
            put(order, at, get(order, at - 1))
            at -= 1
        put(order, at, level)


@inlined
def order_levels(
    criterion: Criterion,
    data: Data,
    work: Work,
    planes: tuple[int, int],
    histogram: np.ndarray,
    run: Any,
    n_levels: int,
) -> None:
    """Copy the listed levels to `data.sorted_place`, in order of one of the node's planes.

    `planes` is their number, and which one: OWN_ORDER leaves the levels as they are listed.
    """
    slots = _numbers(work)[_SLOTS]
    weights = _reals(work)[_WEIGHTS]
    keys = _reals(work)[_KEYS]
    order = _numbers(work)[_ORDER]
    places = _numbers(work)[_PLACES]
    width = slot_width(criterion)
    if planes[1] == OWN_ORDER:
        for level in range(n_levels):
            put(order, level, level)
    else:
        plane = after(histogram, get(work.classes, planes[1]).present * data.plane)
        for level in range(n_levels):
            part = _part(criterion, data, plane, run.place + get(slots, level))
            put(keys, level, formulas.level_key(get(weights, level), to_float(part)))
        _sort_keys(work, n_levels)
    for place in range(n_levels):
        put(places, get(slots, get(order, place)), place)
    for at in range(planes[0]):
        first = get(work.classes, at).present * data.plane
        source = after(histogram, first + run.place * width)
        target = after(work.histogram, first + data.sorted_place * width)
        for place in range(n_levels):
            for part in range(width):
                put(
                    target,
                    place * width + part,
                    get(source, get(slots, get(order, place)) * width + part),
                )
        for lane in range(n_levels * width, (n_levels + 3) * width):
            put(target, lane, 0)


@inlined
def write_sets(work: Work, run: Any, n_rows: int, n_levels: int, cut: int) -> None:
    """Write the codes up to place `cut` of the latest order to `work.sets`, and then the others."""
    slots = _numbers(work)[_SLOTS]
    places = _numbers(work)[_PLACES]
    n_words = len(work.sets) // 2
    for word in range(2 * n_words):
        put(work.sets, word, 0)
    for at in range(n_rows if run.is_ranked else n_levels):
        code = slot = int64(get(slots, min(at, n_levels - 1)))
        if run.is_ranked:
            code = int64(get(work.codes, run.place + at))
            slot = int64(get(work.ranks, run.place + at))
        word = n_words * (get(places, slot) > cut) + (code >> 6)
        put(work.sets, word, get(work.sets, word) | (1 << (code & 63)))
