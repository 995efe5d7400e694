"""Gini among many classes: take a node's rows left in order of slot, and keep two running terms.

That costs a few steps a row, where a histogram costs its slots times its classes. The terms are
integers that floats hold exactly, so they equal those of any other order of adding.

A row is packed in one word: its slot, its class and its weight, from the high bits down.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, put, shuffle, splat, store
from fasttree_kernels.cpu.compiler.structs import dtype_of
from fasttree_kernels.cpu.histogram.class_planes import FEW_CLASSES
from fasttree_kernels.cpu.node.bins import DenseView
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout, Problem
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import Batch, FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import max_lane, running_sums
from fasttree_kernels.cpu.split.scan import score_four_splits
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select

_WEIGHT_BITS = 25  # Terms then stay below 2**50, and convert exactly.
_CLASS_BITS = 20
_SLOT_SHIFT = _WEIGHT_BITS + _CLASS_BITS
_WEIGHT_MASK = (1 << _WEIGHT_BITS) - 1
_CLASS_MASK = (1 << _CLASS_BITS) - 1
_CELLS_PER_ROW = 12  # A row's steps take as long as clearing and scanning so many stats.
_MAX_SORTED_ROWS = 1 << 18

# The lines of `SortedRows.words`, each as long as the node.
_UNSORTED, _SLOTS, _SORTED, _N_LINES = range(4)


class ClassWeights:
    """A class's weight in the node, and in the left side so far."""

    total: int
    left: int


_CLASS_WEIGHTS = dtype_of(ClassWeights)


class SortedRows(NamedTuple):
    """One thread's space for this search.

    Attributes
    ----------
    words : ndarray, dtype int64
        Three lines: a node's packed rows without their slots, those slots, and the packed rows in
        order of slot. Empty if the fit does not suit this search.
    classes : ndarray of ClassWeights
        By class number.
    """

    words: np.ndarray
    classes: np.ndarray


class _GiniCriterion(Criterion, Protocol):
    scratch: SortedRows


def make_scratch(problem: Problem, layout: Layout) -> SortedRows | None:
    """None, which leaves the search out of the kernels, only where their types differ anyway."""
    if problem.n_outputs > 1 or problem.is_sparse:
        return None
    has_many_classes = FEW_CLASSES < problem.n_classes <= 1 << _CLASS_BITS
    suits = has_many_classes and not problem.has_float_weights and not problem.has_random_thresholds
    max_rows = min(problem.n_rows, _MAX_SORTED_ROWS) if suits else 0
    return SortedRows(
        words=np.empty(_N_LINES * max_rows, np.int64),
        classes=np.empty(problem.n_classes, _CLASS_WEIGHTS),
    )


@only_with("criterion.scratch")
@inlined
def begin_node(criterion: _GiniCriterion, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    """If sorting is the cheaper way for a node, pack its rows and let it skip the histogram."""
    rows = node.rows
    words = criterion.scratch.words
    classes = criterion.scratch.classes
    if _N_LINES * rows.n_rows > len(words) or node.task.weight > _WEIGHT_MASK:
        return
    n_narrow_slots = data.bins.count_kept_slots(0)
    slots_per_feature = min(rows.n_rows, n_narrow_slots // data.bins.n_features)
    if node.task.has_histogram or node.n_planes * slots_per_feature <= _CELLS_PER_ROW * rows.n_rows:
        return
    for position in range(node.n_planes):
        get(classes, get(node.planes, position).number).total = 0
    terms = 0
    for position in range(rows.n_rows):
        entry = get(rows.entries, position)
        number = int64(entry.target)
        weight = int64(entry.weight)
        put(words, _UNSORTED * rows.n_rows + position, (number << _WEIGHT_BITS) | weight)
        class_weights = get(classes, number)
        terms += weight * (2 * class_weights.total + weight)  # The growth of its square.
        class_weights.total += weight
    node.search.parent_stat = terms
    node.search.has_parent_stat = True
    node.search.skips_histogram = True
    scratch.path_counts.sorted_nodes += 1


@inlined
def _sort_by_slot(
    view: DenseView, batch: Batch, rows: NodeRows, scan: FeatureScan, words: np.ndarray
) -> int:
    """Fill the sorted line by a counting sort. Return where its last rows, with NaN, begin."""
    n_rows = rows.n_rows
    n_slots = scan.n_slots
    unsorted = after(words, _UNSORTED * n_rows)
    slots = after(words, _SLOTS * n_rows)
    in_order = after(words, _SORTED * n_rows)
    if scan.is_ranked:
        ranks = after(batch.ranks, scan.first_slot)
        for position in range(n_rows):
            put(slots, position, get(ranks, position))
    else:
        feature = scan.feature
        for position in range(n_rows):
            put(slots, position, view.code_of(feature, rows.entries, position))

    # By slot: first how many rows it has, then where its next row goes.
    places = after(batch.histogram, scan.first_slot)
    for slot in range(0, n_slots, 4):
        store(places, slot, splat(0, 4))
    for position in range(n_rows):
        slot = get(slots, position)
        put(places, slot, get(places, slot) + 1)
    n_before = splat(0, 4)
    for slot in range(0, n_slots, 4):
        counts = load(places, slot, 4)
        stops = n_before + running_sums(counts)
        store(places, slot, stops - counts)
        n_before = shuffle(stops, stops, (3, 3, 3, 3))
    first_missing = n_rows if scan.missing_slot == NO_SLOT else get(places, scan.missing_slot)
    for position in range(n_rows):
        slot = get(slots, position)
        place = get(places, slot)
        put(places, slot, place + 1)
        put(in_order, place, (slot << _SLOT_SHIFT) | get(unsorted, position))
    return first_missing


@inlined
def _take_rows_left(
    criterion: _GiniCriterion,
    node: OpenNode,
    first_row: int,
    n_slots: int,
    sums: tuple[np.ndarray, ...],
) -> None:
    """Take the sorted rows left, from `first_row` round to it again.

    The three `sums` get, by slot, what `Layout.advance` would return. An empty slot gets no weight.
    """
    weight_stats, left_terms, right_terms = sums
    n_rows = node.rows.n_rows
    in_order = after(criterion.scratch.words, _SORTED * n_rows)
    classes = criterion.scratch.classes
    count_bits = criterion.layout.count_bits
    row_count = int64(count_bits > 0)
    for slot in range(0, n_slots, 4):
        store(weight_stats, slot, splat(0, 4))
    for position in range(node.n_planes):
        get(classes, get(node.planes, position).number).left = 0
    weight_stat = 0
    left_term = 0
    right_term = int64(node.search.parent_stat)
    position = first_row
    for _ in range(n_rows):
        word = get(in_order, position)
        position = 0 if position + 1 == n_rows else position + 1
        class_weights = get(classes, (word >> _WEIGHT_BITS) & _CLASS_MASK)
        weight = word & _WEIGHT_MASK
        old_left = class_weights.left
        class_weights.left = old_left + weight
        left_term += weight * (2 * old_left + weight)
        right_term -= weight * (2 * (class_weights.total - old_left) - weight)
        weight_stat += (weight << count_bits) + row_count
        slot = word >> _SLOT_SHIFT
        put(weight_stats, slot, weight_stat)
        put(left_terms, slot, left_term)
        put(right_terms, slot, right_term)


@only_with("criterion.scratch")
@inlined
def scan_rows(
    criterion: _GiniCriterion,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    scan: FeatureScan,
    n_read: int,
) -> None:
    """Score a feature's splits, as `scan_histogram` would."""
    rows = node.rows
    lines = scratch.lines
    n_slots = scan.n_slots
    view = bundle(data.bins.choose_view(rows.n_rows, n_read))
    first_missing = _sort_by_slot(view, scratch.batch, rows, scan, criterion.scratch.words)
    has_missing = first_missing < rows.n_rows
    if not has_missing:
        scan.missing_slot = NO_SLOT
    # The batch's histogram is unused, and lends three of its many planes.
    weight_stats = after(scratch.batch.histogram, scan.first_slot)
    left_terms = after(weight_stats, criterion.layout.plane_size)
    right_terms = after(left_terms, criterion.layout.plane_size)
    best = splat(-np.inf, 4)
    for missing_goes_left in range(1 + has_missing):
        first_row = first_missing if missing_goes_left else 0
        _take_rows_left(
            criterion, node, first_row, n_slots, (weight_stats, left_terms, right_terms)
        )
        first_place = missing_goes_left * lines.missing_left + scan.first_slot
        for slot in range(0, n_slots, 4):
            left = to_float(load(left_terms, slot, 4))
            right = to_float(load(right_terms, slot, 4))
            score, left_weight = score_four_splits(
                criterion, node, load(weight_stats, slot, 4), left, right
            )
            best = select(best > score, best, score)
            store(lines.scores, first_place + slot, score)
            store(lines.left_weights, first_place + slot, left_weight)
    scan.score = max_lane(best)
