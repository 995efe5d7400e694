"""Find the best split of a few rows, as most nodes of a deep tree are, with no histogram.

So few rows have few subsets. Each is scored once, and every feature looks up the subsets that
its cuts send left. A subset is a byte with a bit per row.
"""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    compare_pairs,
    gather,
    get,
    int64,
    lane,
    load,
    lowest_bit,
)
from fasttree_kernels.cpu.grow.histogram import (
    add_to_slot,
    clear,
    count_sweeps,
    load_block,
    negate,
    slot_width,
)
from fasttree_kernels.cpu.grow.state import NO_MISSING, Criterion, Data, Work
from fasttree_kernels.cpu.split.feature_sampling import draw_feature, undo_draws
from fasttree_kernels.cpu.split.scan import check_gain, limits_of, score_run, total_of
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK, MAX_BINS, GrowthParams

TINY_ROWS = 8
_FIRST_SLOT = 4  # The slots before it add up all rows.
TINY_SLOTS = _FIRST_SLOT + 2 ** (TINY_ROWS - 1)
_ROW_NUMBERS = np.arange(TINY_ROWS)
_EVERY_BYTE = 0x0101010101010101


def _list_subset_slots() -> np.ndarray:
    """(TINY_ROWS + 1, 256): by a node's rows and a byte, the slot that scores that subset.

    Subsets stand in the order of the Gray code. One that holds the last row shares the slot of
    its complement, whose score is the same. Bits beyond the node's rows are ignored.
    """
    slots = np.zeros((TINY_ROWS + 1, 256), np.uint8)
    for n_rows in range(2, TINY_ROWS + 1):
        steps = np.arange(2 ** (n_rows - 1))
        own = np.empty(2**n_rows, np.uint8)
        own[steps ^ steps >> 1] = own[~(steps ^ steps >> 1)] = _FIRST_SLOT + steps
        slots[n_rows] = np.resize(own, 256)
    return slots.reshape(-1)


_SUBSET_SLOTS = _list_subset_slots()


@inlined
def _score_subsets(
    criterion: Criterion,
    data: Data,
    params: GrowthParams,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_planes: int,
) -> float:
    """Score the subsets of a node's rows, and return the node's own statistic.

    Neighbours in the Gray code differ by one row. So the subsets are the running sums of a made-up
    feature, each of whose slots adds a row or takes one away.
    """
    n_rows = task.stop - task.start
    histogram = work.histogram
    run = get(work.runs, 0)
    n_subsets = 1 << (n_rows - 1)
    n_slots = _FIRST_SLOT + max(n_subsets, 4)
    clear(work, n_planes, data.plane, histogram, n_slots * slot_width(criterion))
    own_items = after(items, 2 * task.start)
    n_features = len(data.missing)
    for sweep in range(count_sweeps(criterion, data)):
        load_block(criterion, data, work, own_items, task, n_rows, n_features, sweep)
        for row in range(n_rows):
            add_to_slot(criterion, histogram, row & 3, load(work.block, 2 * row, 2))
        for step in range(1, n_subsets):
            row = lowest_bit(step)
            lanes = load(work.block, 2 * row, 2)
            lanes = select(step & (2 << row) != 0, negate(criterion, lanes), lanes)
            add_to_slot(criterion, histogram, _FIRST_SLOT + step, lanes)
    run.place = 0
    run.n_slots = _FIRST_SLOT
    run.missing_slot = NO_MISSING
    own = total_of(criterion, data, work, n_planes, histogram, run)
    run.place = _FIRST_SLOT
    run.n_slots = n_subsets
    score_run(criterion, data, work, n_planes, histogram, run, own, limits_of(data, params, task))
    return own


@inlined
def _score_of(scores: np.ndarray, slots: np.ndarray, subsets: int, row: int) -> float:
    return get(scores, get(slots, (subsets >> (8 * row)) & 255))


@inlined
def _best_of_four(scores: np.ndarray, slots: np.ndarray, subsets: int) -> float:
    a = _score_of(scores, slots, subsets, 0)
    b = _score_of(scores, slots, subsets, 1)
    c = _score_of(scores, slots, subsets, 2)
    d = _score_of(scores, slots, subsets, 3)
    a = select(a > b, a, b)
    c = select(c > d, c, d)
    return select(a > c, a, c)


@inlined
def _best_of(scores: np.ndarray, slots: np.ndarray, subsets: int, n_rows: int) -> float:
    best = _best_of_four(scores, slots, subsets)
    if n_rows > 4:
        other = _best_of_four(scores, slots, subsets >> 32)
        best = select(best > other, best, other)
    return best


@inlined
def _missing_rows(data: Data, feature: int, codes: Any) -> int:
    """The subset of rows that hold NaN, in every byte."""
    n_bins = get(data.starts, feature + 1) - get(data.starts, feature)
    return bit_mask(codes == n_bins) * _EVERY_BYTE


@inlined
def _read_split(data: Data, work: Work, task: Any, offsets: Any, split: Any) -> None:
    """Fill in the cut of a split whose feature, score and side for NaN are known."""
    n_rows = task.stop - task.start
    feature = split.feature
    slots = after(_SUBSET_SLOTS, 256 * n_rows)
    codes = gather(after(data.codes, feature), offsets)
    subsets = compare_pairs(codes)
    missing = 0
    if get(data.missing, feature):
        missing = _missing_rows(data, feature, codes)
        subsets |= missing * (1 - split.missing_side)
    lowest = following = MAX_BINS << 8
    for row in range(TINY_ROWS):
        candidate = (int64(lane(codes, row)) << 8) | ((subsets >> (8 * row)) & 255)
        is_best = _score_of(work.scans, slots, subsets, row) == split.score
        lowest = min(lowest, select(is_best, candidate, lowest))
    cut = lowest >> 8
    left_rows = lowest & 255
    for row in range(TINY_ROWS):
        code = int64(lane(codes, row))
        following = min(following, select(code > cut, code, following))
    weight = int64(get(work.scans, 2 * data.plane + get(slots, left_rows)))
    split.left_weight = select((left_rows >> (n_rows - 1)) & 1 != 0, task.weight - weight, weight)
    split.cut = cut
    split.threshold = np.inf
    if not missing:
        split.missing_side = NO_MISSING
    first = get(data.starts, feature)
    lossless = get(data.lossless, feature)
    if first + following < get(data.starts, feature + 1):
        split.threshold = formulas.middle_threshold(data.uppers, first, lossless, cut, following)


def search_tiny_node(
    data: Data,
    criterion: Criterion,
    params: GrowthParams,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_planes: int,
    split: Any,
) -> None:
    """What `search_node` does, for up to TINY_ROWS rows and thresholds that are not random."""
    features = work.features
    n_rows = task.stop - task.start
    own = _score_subsets(criterion, data, params, work, items, task, n_planes)
    # Copies of the first row fill the vector. They only repeat its cut.
    is_row = load(_ROW_NUMBERS, 0, TINY_ROWS) < n_rows
    offsets = select(is_row, load(work.offsets, 0, TINY_ROWS), get(work.offsets, 0))
    slots = after(_SUBSET_SLOTS, 256 * n_rows)
    best_score = -np.inf
    best_rank = 0
    best_side = 1
    n_drawn = 0
    while n_drawn < params.max_features or (n_drawn < len(features) and best_score == -np.inf):
        feature = draw_feature(features, params.max_features, task.key, n_drawn)
        n_drawn += 1
        if get(features, feature).is_dead:
            continue
        codes = gather(after(data.codes, feature), offsets)
        subsets = compare_pairs(codes)
        score = _best_of(work.scans, slots, subsets, n_rows)
        side = 1
        if get(data.missing, feature):
            subsets |= _missing_rows(data, feature, codes)
            other = _best_of(work.scans, slots, subsets, n_rows)
            score, side = select(other > score, other, score), select(other > score, 0, 1)
        rank = formulas.tie_rank(task.key, feature)
        leads = (score > best_score) | ((score == best_score) & (rank > best_rank))
        best_rank = select(leads, rank, best_rank)
        best_side = select(leads, side, best_side)
        best_score = select(score > best_score, score, best_score)
    undo_draws(features, params.max_features, n_drawn)
    split.score = best_score
    split.feature = best_rank & FEATURE_MASK
    split.missing_side = best_side
    check_gain(criterion, data, params, task, own, split)
    if split.score > -np.inf:
        _read_split(data, work, task, offsets, split)
