"""Add a node's rows to histograms. Integer sums make every order of adding give the same."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.items import target_of
from fasttree_kernels.cpu.jit import inlined, stage
from fasttree_kernels.cpu.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    lane,
    load,
    prefetch,
    put,
    shuffle,
    splat,
    store,
)
from fasttree_kernels.cpu.state import NO_MISSING, ROW_MASK, Criterion, Data, Work, by_criterion
from fasttree_kernels.primitives import float_of

COMPARED_ROWS = 32  # Up to here, a bin's rank is one vector comparison with the node's bins.
_LISTED_ROWS = 4096  # A larger node is taken to hold every class.
_CACHE_LINE = 64


def _sum_lane(criterion: Any, plane: int, task: Any, target: Any, weight: Any) -> Any:
    return formulas.fixed_sum(target, weight, task.centre, task.target_scale, task.sum_scale)


def _plane_offset(criterion: Any, plane: int, task: Any, target: Any, weight: Any) -> Any:
    return formulas.to_whole(target * np.float64(plane))


_second_lane = by_criterion(_sum_lane, _plane_offset)
slot_width = by_criterion(lambda criterion: 2, lambda criterion: 1)


def _add_to_pair(criterion: Any, slots: np.ndarray, slot: int, lanes: Any) -> None:
    store(slots, 2 * slot, load(slots, 2 * slot, 2) + lanes)


def _add_to_plane(criterion: Any, slots: np.ndarray, slot: int, lanes: Any) -> None:
    at = lane(lanes, 1) + slot
    put(slots, at, get(slots, at) + lane(lanes, 0))


_add = by_criterion(_add_to_pair, _add_to_plane)


@inlined
def list_present(n_classes: int, work: Work, items: np.ndarray, start: int, stop: int) -> int:
    """Write the classes of these items to `work.classes`, rising, and return their number."""
    classes, n_present = work.classes, 0
    for item in range(start, stop):
        number = np.int64(target_of(items, item))
        if not get(classes, number).is_seen:
            get(classes, number).is_seen = 1
            at = n_present
            while at > 0 and get(classes, at - 1).present > number:
                get(classes, at).present = get(classes, at - 1).present
                at -= 1
            get(classes, at).present = number
            n_present += 1
            if n_present == n_classes:
                break
    for at in range(n_present):
        get(classes, get(classes, at).present).is_seen = 0
    return n_present


def _list_one_plane(criterion: Any, work: Work, items: np.ndarray, start: int, stop: int) -> int:
    return 1


def _list_class_planes(criterion: Any, work: Work, items: np.ndarray, start: int, stop: int) -> int:
    if stop - start <= _LISTED_ROWS:
        return list_present(criterion.n_classes, work, items, start, stop)
    for number in range(criterion.n_classes):
        work.classes[number].present = number
    return criterion.n_classes


# A child's planes are among its parent's. Planes that are not listed hold rubbish.
list_planes = by_criterion(_list_one_plane, _list_class_planes)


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
def choose_layout(data: Data, n_node_rows: int, n_read: int) -> tuple[np.ndarray, int, int]:
    """The bins, row stride and feature stride that touch fewer cache lines for `n_read` features."""
    n_features, size = len(data.missing), data.codes.itemsize
    by_column = n_read * min(n_node_rows, data.n_rows * size // _CACHE_LINE)
    by_row = n_node_rows * min(n_read, 1 + n_features * size // _CACHE_LINE)
    if len(data.columns) and by_column < by_row:
        return data.columns, 1, data.n_rows
    return data.codes, n_features, 1


@inlined
def _load_block(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_rows: int,
    row_stride: int,
) -> None:
    """Write the lanes and bin offsets of the first `n_rows` items, and up to 3 that follow."""
    block, offsets = work.block, after(work.block, 2 * work.block_rows)
    real, counted = len(data.weights) > 0, np.int64(data.count_bits > 0)
    if real:
        for row in range(n_rows):
            weight = get(data.weights, get(items, 2 * row) & ROW_MASK)
            put(offsets, row, formulas.fixed_weight(weight, task.weight_scale))
    for row in range(0, n_rows, 4):
        first, second = load(items, 2 * row, 4), load(items, 2 * row + 4, 4)
        words = shuffle(first, second, (0, 2, 4, 6))
        targets = float_of(shuffle(first, second, (1, 3, 5, 7)))
        weights = load(offsets, row, 4) if real else words >> 32
        packed = (weights << data.count_bits) + counted
        other = _second_lane(criterion, data.plane, task, targets, weights)
        store(block, 2 * row, shuffle(packed, other, (0, 4, 1, 5, 2, 6, 3, 7)))
        store(offsets, row, (words & ROW_MASK) * (row_stride & ROW_MASK))


@inlined
def _add_dense(
    criterion: Criterion,
    work: Work,
    n_dense: int,
    codes: np.ndarray,
    feature_stride: int,
    n_rows: int,
    histogram: np.ndarray,
) -> None:
    """Add a block to slots that are bins. Four features' slots fit the first-level cache."""
    block, offsets = work.block, after(work.block, 2 * work.block_rows)
    runs, width, at = work.runs, slot_width(criterion), 0
    while at < n_dense:
        codes_a = after(codes, get(runs, at).feature * feature_stride)
        slots_a = after(histogram, get(runs, at).place * width)
        if at + 4 > n_dense:
            for row in range(n_rows):
                _add(criterion, slots_a, get(codes_a, get(offsets, row)), load(block, 2 * row, 2))
            at += 1
            continue
        codes_b = after(codes, get(runs, at + 1).feature * feature_stride)
        codes_c = after(codes, get(runs, at + 2).feature * feature_stride)
        codes_d = after(codes, get(runs, at + 3).feature * feature_stride)
        slots_b = after(histogram, get(runs, at + 1).place * width)
        slots_c = after(histogram, get(runs, at + 2).place * width)
        slots_d = after(histogram, get(runs, at + 3).place * width)
        for row in range(n_rows):
            offset, lanes = get(offsets, row), load(block, 2 * row, 2)
            _add(criterion, slots_a, get(codes_a, offset), lanes)
            _add(criterion, slots_b, get(codes_b, offset), lanes)
            _add(criterion, slots_c, get(codes_c, offset), lanes)
            _add(criterion, slots_d, get(codes_d, offset), lanes)
        at += 4


@inlined
def _add_by_comparison(
    criterion: Criterion,
    work: Work,
    run: Any,
    n_rows: int,
    missing_code: int,
    histogram: np.ndarray,
) -> None:
    """A bin's slot is the number of rows in lower bins."""
    by_row, by_slot = after(work.ranking, run.place), after(work.ranking, len(work.ranking) // 2)
    place, in_node = run.place, (1 << n_rows) - 1
    node_codes = load(by_row, 0, COMPARED_ROWS)
    for row in range(n_rows):
        code = get(by_row, row)
        slot = place + count_bits(bit_mask(node_codes < code) & in_node)
        put(by_slot, slot, code)
        _add(criterion, histogram, slot, load(work.block, 2 * row, 2))
    if missing_code != NO_MISSING:
        n_below = count_bits(bit_mask(node_codes < missing_code) & in_node)
        run.missing_slot = n_below if n_below < n_rows else NO_MISSING


@inlined
def _add_by_bit_mask(
    criterion: Criterion, work: Work, run: Any, n_rows: int, n_bins: int, histogram: np.ndarray
) -> None:
    """A bin's slot is the number of occupied bins below it."""
    by_row, by_slot = after(work.ranking, run.place), after(work.ranking, len(work.ranking) // 2)
    words, n_words = work.words, (n_bins >> 6) + 1
    for row in range(n_rows):
        code = np.int64(get(by_row, row))
        put(words, code >> 6, get(words, code >> 6) | (1 << (code & 63)))
    # The words move to the second part, each beside its first slot, and are left zero.
    ranked, slot = after(words, len(words) // 3), run.place
    has_missing = (get(words, n_bins >> 6) >> (n_bins & 63)) & 1
    for number in range(n_words):
        word = get(words, number)
        put(words, number, 0)
        put(ranked, 2 * number, word)
        put(ranked, 2 * number + 1, slot)
        slot += count_bits(word)
    run.n_slots = slot - run.place
    run.missing_slot = run.n_slots - 1 if has_missing else NO_MISSING
    for row in range(n_rows):
        code = np.int64(get(by_row, row))
        below = get(ranked, 2 * (code >> 6)) & ((1 << (code & 63)) - 1)
        slot = get(ranked, 2 * (code >> 6) + 1) + count_bits(below)
        put(by_slot, slot, code)
        _add(criterion, histogram, slot, load(work.block, 2 * row, 2))


@inlined
def add_rows(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_dense: int,
    n_ranked: int,
    histogram: np.ndarray,
) -> None:
    """Add a task's rows to the batch in `work.runs`. Ranked features need all rows in one block."""
    n_rows = task.stop - task.start
    codes, row_stride, feature_stride = choose_layout(data, n_rows, n_dense + n_ranked)
    offsets = after(work.block, 2 * work.block_rows)
    for start in range(task.start, task.stop, work.block_rows):
        n_block_rows = min(work.block_rows, task.stop - start)
        _load_block(criterion, data, work, after(items, 2 * start), task, n_block_rows, row_stride)
        if n_rows > work.block_rows and row_stride > 1:
            for row in range(n_block_rows):
                prefetch(codes, get(offsets, row))
                prefetch(codes, get(offsets, row) + row_stride - 1)
        _add_dense(criterion, work, n_dense, codes, feature_stride, n_block_rows, histogram)
    ranked = after(work.runs, len(work.runs) - n_ranked)
    for at in range(n_ranked):  # All are gathered first: a vector load must wait for fresh bytes.
        column = after(codes, get(ranked, at).feature * feature_stride)
        by_row = after(work.ranking, get(ranked, at).place)
        for row in range(n_rows):
            put(by_row, row, get(column, get(offsets, row)))
    for at in range(n_ranked):
        run = get(ranked, at)
        n_bins = get(data.starts, run.feature + 1) - get(data.starts, run.feature)
        if n_rows <= COMPARED_ROWS:
            missing_code = n_bins if get(data.missing, run.feature) else NO_MISSING
            _add_by_comparison(criterion, work, run, n_rows, missing_code, histogram)
        else:
            _add_by_bit_mask(criterion, work, run, n_rows, n_bins, histogram)


@stage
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
    n_live = 0
    for feature in range(len(data.missing)):
        run = get(work.runs, n_live)
        run.feature, run.place = feature, get(data.places, feature)
        n_live += 1 - get(work.features, feature).is_dead
    clear(work, n_planes, data.plane, histogram, data.places[-1] * slot_width(criterion))
    add_rows(criterion, data, work, items, task, n_live, 0, histogram)
