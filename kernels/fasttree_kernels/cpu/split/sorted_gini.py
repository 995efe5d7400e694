"""Gini among many classes: take a node's rows left in order of slot, and keep two running terms.

That costs a few steps a row, where a histogram costs its slots times its classes. The terms are
whole numbers that floats hold exactly, so they equal those of any other order of adding.

`work.walk` has three lines with an entry per row: its class and weight, its slot, and
all three in order of slot. By class number, `work.classes` holds the node's weight in `touched` and
the left side's in `running`.
"""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, put, shuffle, splat, store
from fasttree_kernels.cpu.grow.rows import BinLayout, row_of, target_of
from fasttree_kernels.cpu.grow.state import NO_MISSING, Data, Work
from fasttree_kernels.cpu.split.scan import running_sums

WEIGHT_BITS, CLASS_BITS = 25, 20  # Terms then stay below 2**50, and convert exactly.
WALK_LINES = 3
_SLOT_SHIFT = WEIGHT_BITS + CLASS_BITS
_WEIGHT_MASK = (1 << WEIGHT_BITS) - 1
_CLASS_MASK = (1 << CLASS_BITS) - 1
_CELLS_PER_ROW = 12  # A row's steps take as long as clearing and scanning so many lanes.


def is_walked(criterion: Any, data: Data, work: Work, task: Any, n_planes: int) -> bool:
    n_rows = task.stop - task.start
    n_features = len(data.missing)
    n_slots = min(n_rows, int64(get(data.places, n_features)) // n_features)
    fits = WALK_LINES * n_rows <= len(work.walk) and task.weight <= _WEIGHT_MASK
    return fits and not task.has_histogram and n_planes * n_slots > _CELLS_PER_ROW * n_rows


def list_rows(criterion: Any, work: Work, items: np.ndarray, task: Any, n_planes: int) -> float:
    """Prepare a node's walks, and return its own sum of terms."""
    classes = work.classes
    terms = 0
    for at in range(n_planes):
        get(classes, get(classes, at).present).touched = 0
    for item in range(task.start, task.stop):
        number = int64(target_of(items, item))
        weight = get(items, 2 * item) >> 32
        put(work.walk, item - task.start, (number << WEIGHT_BITS) | weight)
        state = get(classes, number)
        terms += weight * (2 * state.touched + weight)
        state.touched += weight
    return np.float64(terms)


@inlined
def _sort_rows(work: Work, items: np.ndarray, task: Any, run: Any, bins: BinLayout) -> int:
    """Fill the third line, and return where its missing rows begin, which are the last."""
    n_rows = task.stop - task.start
    n_slots = run.n_slots
    ends = after(work.histogram, run.place)
    words = after(work.walk, n_rows)
    ordered = after(work.walk, 2 * n_rows)
    for slot in range(0, n_slots, 4):
        store(ends, slot, splat(0, 4))
    if run.is_ranked:
        ranks = after(work.ranks, run.place)
        for row in range(n_rows):
            put(words, row, get(ranks, row))
    else:
        column = after(bins[0], run.feature * bins[2])
        own_items = after(items, 2 * task.start)
        for row in range(n_rows):
            put(words, row, get(column, row_of(own_items, row) * bins[1]))
    for row in range(n_rows):
        put(ends, get(words, row), get(ends, get(words, row)) + 1)
    before = splat(0, 4)
    for slot in range(0, n_slots, 4):
        counts = load(ends, slot, 4)
        totals = before + running_sums(counts)
        store(ends, slot, totals - counts)
        before = shuffle(totals, totals, (3, 3, 3, 3))
    first_missing = n_rows if run.missing_slot == NO_MISSING else get(ends, run.missing_slot)
    for row in range(n_rows):
        slot = get(words, row)
        place = get(ends, slot)
        put(ends, slot, place + 1)
        put(ordered, place, (slot << _SLOT_SHIFT) | get(work.walk, row))
    return first_missing


def walk_run(
    criterion: Any,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    run: Any,
    node: tuple[int, float, BinLayout],
) -> None:
    """Write three planes of a run: by slot, the left weight lane and both sides' terms.

    An empty slot gets no weight. Three more planes follow for NaN on the left, if there is any.
    `node` is its number of classes, its own terms and its bins.
    """
    n_planes, own, bins = node
    n_rows = task.stop - task.start
    classes = work.classes
    plane = data.plane
    first_missing = _sort_rows(work, items, task, run, bins)
    ordered = after(work.walk, 2 * n_rows)
    if first_missing == n_rows:
        run.missing_slot = NO_MISSING
    counted = int64(data.count_bits > 0)
    count_bits = data.count_bits
    n_slots = run.n_slots
    for side in range(1 + int64(first_missing < n_rows)):
        out = after(work.histogram, 3 * side * plane + run.place)
        at = side * first_missing
        for slot in range(0, n_slots, 4):
            store(out, slot, splat(0, 4))
        for number in range(n_planes):
            get(classes, get(classes, number).present).running = 0
        lane = 0
        left_terms = 0
        right_terms = int64(own)
        for _ in range(n_rows):
            word = get(ordered, at)
            at = 0 if at + 1 == n_rows else at + 1
            state = get(classes, (word >> WEIGHT_BITS) & _CLASS_MASK)
            weight = word & _WEIGHT_MASK
            before = state.running
            state.running = before + weight
            left_terms += weight * (2 * before + weight)
            right_terms -= weight * (2 * (state.touched - before) - weight)
            lane += (weight << count_bits) + counted
            slot = word >> _SLOT_SHIFT
            put(out, slot, lane)
            put(out, plane + slot, left_terms)
            put(out, 2 * plane + slot, right_terms)
