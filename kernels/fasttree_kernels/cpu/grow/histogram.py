"""Add a node's rows to histograms. Integer sums make every order of adding give the same."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    prefetch,
    put,
    shuffle,
    splat,
    store,
    widen,
)
from fasttree_kernels.cpu.grow.rows import (
    BinLayout,
    choose_layout,
    count_outputs,
    fixed_sum_of,
    offset_ahead,
    output_of,
)
from fasttree_kernels.cpu.grow.state import ROW_MASK, Criterion, Data, Work, by_criterion, by_field
from fasttree_kernels.primitives import float_of, select

_LISTED_ROWS = 4096  # A larger node is taken to hold every class.
_BAND_FEATURES = 64  # Their slots fit the second-level cache.


def _pair_lanes(criterion: Any, data: Data, task: Any, target: Any, weight: Any, own: Any) -> Any:
    return own, formulas.fixed_sum(target, weight, task.centre, task.target_scale, task.sum_scale)


def _packed_lanes(criterion: Any, data: Data, task: Any, target: Any, weight: Any, own: Any) -> Any:
    return weight + select(target > 0.0, weight << 32, 0), weight


def _plane_lanes(criterion: Any, data: Data, task: Any, target: Any, weight: Any, own: Any) -> Any:
    return own, formulas.to_integer(target * np.float64(data.plane))


# A row's two lanes in a block, given its `own` weight lane. With planes the second is where the
# row's plane begins; packed, it is unused.
_lanes_of = by_criterion(
    _pair_lanes,
    _plane_lanes,
    packed=_packed_lanes,
    outputs=lambda criterion, data, task, target, weight, own: (own, own & 0),
)

# A row adds to one plane at a time, so several outputs take several sweeps over a node's rows.
count_sweeps = by_criterion(
    lambda criterion, data: 1,
    lambda criterion, data: count_outputs(data),
    outputs=lambda criterion, data: 1 + data.n_outputs,
)


def _aim_later_sweep(
    data: Data,
    n_classes: int,
    block: np.ndarray,
    items: np.ndarray,
    task: Any,
    n_rows: int,
    sweep: int,
) -> None:
    """Change a block of the first sweep, the first output's classes or the weights, to another."""
    if sweep == 0:
        return
    for row in range(n_rows):
        if n_classes:
            put(block, 2 * row + 1, int64(output_of(data, items, row, sweep)) * data.plane)
        else:
            target = output_of(data, items, row, sweep - 1)
            weight = get(block, 2 * row) >> data.count_bits
            put(block, 2 * row, fixed_sum_of(data, task, target, sweep - 1, weight))
            put(block, 2 * row + 1, sweep * data.plane)


_aim_sweep = by_field("targets", _aim_later_sweep, lambda data, a, b, c, d, e, f: None)


def _add_pair(criterion: Any, histogram: np.ndarray, at: int, lanes: Any) -> None:
    store(histogram, at, load(histogram, at, 2) + lanes)


def _add_packed(criterion: Any, histogram: np.ndarray, at: int, lanes: Any) -> None:
    put(histogram, at, get(histogram, at) + lane(lanes, 0))


def _add_in_plane(criterion: Any, histogram: np.ndarray, at: int, lanes: Any) -> None:
    plane = after(histogram, lane(lanes, 1))
    put(plane, at, get(plane, at) + lane(lanes, 0))


_add = by_criterion(_add_pair, _add_in_plane, packed=_add_packed)
slot_width = by_criterion(lambda criterion: 2, lambda criterion: 1, packed=lambda criterion: 1)

# The lanes that take a row away again.
negate = by_criterion(
    lambda criterion, lanes: 0 - lanes, lambda criterion, lanes: shuffle(0 - lanes, lanes, (0, 3))
)


@inlined
def add_to_slot(criterion: Criterion, histogram: np.ndarray, slot: int, lanes: Any) -> None:
    _add(criterion, histogram, int64(slot) * slot_width(criterion), lanes)


@inlined
def list_present(
    n_classes: int, data: Data, work: Work, items: np.ndarray, start: int, stop: int
) -> int:
    """Write the classes of these items to `work.classes`, rising, and return their number."""
    classes = work.classes
    n_present = 0
    n_unseen = n_classes
    for item in range(start, stop):
        for output in range(count_outputs(data)):
            number = int64(output_of(data, items, item, output))
            word = get(classes, number >> 6)
            n_unseen -= ~word.seen >> (number & 63) & 1
            word.seen |= 1 << (number & 63)
        if n_unseen == 0:
            break
    for first in range(0, n_classes, 64):
        seen = get(classes, first >> 6).seen
        get(classes, first >> 6).seen = 0
        while seen:
            get(classes, n_present).present = first + lowest_bit(seen)
            seen &= seen - 1
            n_present += 1
    return n_present


def _list_class_planes(criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any) -> int:
    if task.stop - task.start <= _LISTED_ROWS:
        return list_present(criterion.n_classes, data, work, items, task.start, task.stop)
    for number in range(criterion.n_classes):
        get(work.classes, number).present = number
    return criterion.n_classes


# A child's planes are among its parent's. Planes that are not listed hold rubbish.
list_planes = by_criterion(
    lambda criterion, data, work, items, task: 1,
    _list_class_planes,
    outputs=lambda criterion, data, work, items, task: 1 + data.n_outputs,
)


@inlined
def clear(work: Work, n_planes: int, plane: int, histogram: np.ndarray, length: int) -> None:
    """Zero the first `length` lanes, a multiple of 4, of each listed plane."""
    for at in range(n_planes):
        lanes = after(histogram, get(work.classes, at).present * plane)
        for offset in range(0, length, 4):
            store(lanes, offset, splat(0, 4))


@inlined
def subtract(
    work: Work, n_planes: int, plane: int, histogram: np.ndarray, part: np.ndarray, length: int
) -> None:
    for at in range(n_planes):
        first = get(work.classes, at).present * plane
        for offset in range(first, first + length, 4):
            store(histogram, offset, load(histogram, offset, 4) - load(part, offset, 4))


@inlined
def load_block(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_rows: int,
    row_stride: int,
    sweep: int,
) -> None:
    """Write the lanes and bin offsets of the first `n_rows` items, and up to 3 that follow."""
    block = work.block
    offsets = work.offsets
    real = len(data.weights) > 0
    counted = int64(data.count_bits > 0)
    if real:
        for row in range(n_rows):
            weight = get(data.weights, get(items, 2 * row) & ROW_MASK)
            put(offsets, row, formulas.fixed_weight(weight, task.weight_scale))
    for row in range(0, n_rows, 4):
        first = load(items, 2 * row, 4)
        second = load(items, 2 * row + 4, 4)
        words = shuffle(first, second, (0, 2, 4, 6))
        targets = float_of(shuffle(first, second, (1, 3, 5, 7)))
        weights = load(offsets, row, 4) if real else words >> 32
        own = (weights << data.count_bits) + counted
        first, second = _lanes_of(criterion, data, task, targets, weights, own)
        store(block, 2 * row, shuffle(first, second, (0, 4, 1, 5, 2, 6, 3, 7)))
        store(offsets, row, (words & ROW_MASK) * (row_stride & ROW_MASK))
    _aim_sweep(data, criterion.n_classes, block, items, task, n_rows, sweep)


@inlined
def _add_whole_rows(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    n_rows: int,
    histogram: np.ndarray,
) -> None:
    """Add a block to a kept histogram, for all features. Loading later rows overlaps the adds."""
    n_features = len(data.missing)
    width = slot_width(criterion)
    for first in range(0, n_features, _BAND_FEATURES):
        n_band = min(_BAND_FEATURES, n_features - first)
        band = after(data.codes, first)
        places = after(data.places, first)
        for row in range(n_rows):
            ahead = offset_ahead(items, row, n_features)
            prefetch(band, ahead)
            prefetch(band, ahead + n_band - 1)
            codes = after(band, get(work.offsets, row))
            lanes = load(work.block, 2 * row, 2)
            for feature in range(0, n_band & -4, 4):
                at = (widen(load(codes, feature, 4)) + load(places, feature, 4)) * width
                _add(criterion, histogram, int64(lane(at, 0)), lanes)
                _add(criterion, histogram, int64(lane(at, 1)), lanes)
                _add(criterion, histogram, int64(lane(at, 2)), lanes)
                _add(criterion, histogram, int64(lane(at, 3)), lanes)
            for feature in range(n_band & -4, n_band):
                add_to_slot(criterion, histogram, get(places, feature) + get(codes, feature), lanes)


@inlined
def _add_group(
    criterion: Criterion,
    work: Work,
    runs: np.ndarray,
    n_runs: int,
    bins: BinLayout,
    block: tuple[np.ndarray, int],
    histogram: np.ndarray,
) -> None:
    """Add a block (items, rows) to the slots of one to four dense runs.

    An add waits for the last one to its slot, so few-valued features are slow one at a time.
    """
    codes, row_stride, feature_stride, is_uncached = bins
    items, n_rows = block
    width = slot_width(criterion)
    last = n_runs - 1
    a = get(runs, 0)
    b = get(runs, min(1, last))
    c = get(runs, min(2, last))
    d = get(runs, last)
    codes_a = after(codes, a.feature * feature_stride)
    slots_a = after(histogram, a.place * width)
    codes_b = after(codes, b.feature * feature_stride)
    slots_b = after(histogram, b.place * width)
    codes_c = after(codes, c.feature * feature_stride)
    slots_c = after(histogram, c.place * width)
    codes_d = after(codes, d.feature * feature_stride)
    slots_d = after(histogram, d.place * width)
    for row in range(n_rows):
        if is_uncached:
            ahead = offset_ahead(items, row, row_stride)
            prefetch(codes_a, ahead)
            prefetch(codes_b, ahead)
            prefetch(codes_c, ahead)
            prefetch(codes_d, ahead)
        offset = get(work.offsets, row)
        lanes = load(work.block, 2 * row, 2)
        add_to_slot(criterion, slots_a, get(codes_a, offset), lanes)
        if n_runs > 1:
            add_to_slot(criterion, slots_b, get(codes_b, offset), lanes)
            if n_runs > 2:
                add_to_slot(criterion, slots_c, get(codes_c, offset), lanes)
                if n_runs > 3:
                    add_to_slot(criterion, slots_d, get(codes_d, offset), lanes)


@inlined
def add_dense(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_dense: int,
    n_read: int,
    sweep: int,
    histogram: np.ndarray,
) -> BinLayout:
    """Add a task's rows to the batch's runs whose slots are bins, of `n_read` runs in all.

    Returns the layout of the bins that `work.offsets`, left at the last block, refers to.
    """
    n_node_rows = task.stop - task.start
    block_rows = len(work.offsets)
    bins = choose_layout(data, n_node_rows, n_read)
    for start in range(task.start, task.stop, block_rows):
        own = after(items, 2 * start)
        n_rows = min(block_rows, task.stop - start)
        at = 0
        load_block(criterion, data, work, own, task, n_rows, bins[1], sweep)
        while at < n_dense:
            n_runs = 3 if n_dense - at == 5 else min(4, n_dense - at)
            block = own, n_rows
            _add_group(criterion, work, after(work.runs, at), n_runs, bins, block, histogram)
            at += n_runs
    return bins


@inlined
def add_ranked(criterion: Criterion, work: Work, run: Any, n_rows: int) -> None:
    """Add a block to the slots of a ranked run."""
    ranks = after(work.ranks, run.place)
    slots = after(work.histogram, run.place * slot_width(criterion))
    for row in range(n_rows):
        add_to_slot(criterion, slots, get(ranks, row), load(work.block, 2 * row, 2))


@inlined
def build_histogram(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_planes: int,
    histogram: np.ndarray,
) -> None:
    """Fill a kept histogram's listed planes with a task's rows, for every feature not dead."""
    n_features = len(data.missing)
    n_live = 0
    block_rows = len(work.offsets)
    for feature in range(n_features):
        run = get(work.runs, n_live)
        run.feature, run.place = feature, get(data.places, feature)
        n_live += 1 - get(work.features, feature).is_dead
    length = int64(get(data.places, n_features)) * slot_width(criterion)
    clear(work, n_planes, data.plane, histogram, length)
    for sweep in range(count_sweeps(criterion, data)):
        if 3 * n_live < 2 * n_features:
            add_dense(criterion, data, work, items, task, n_live, n_live, sweep, histogram)
            continue
        for start in range(task.start, task.stop, block_rows):
            own = after(items, 2 * start)
            n_rows = min(block_rows, task.stop - start)
            load_block(criterion, data, work, own, task, n_rows, n_features, sweep)
            _add_whole_rows(criterion, data, work, own, n_rows, histogram)
