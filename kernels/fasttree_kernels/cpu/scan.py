"""Score every split of one feature's histogram, four slots at a time."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.jit import inlined
from fasttree_kernels.cpu.simd import after, get, lane, load, shuffle, splat, store
from fasttree_kernels.cpu.state import NO_MISSING, Criterion, Data, Work, by_criterion
from fasttree_kernels.formulas import to_real
from fasttree_kernels.primitives import select

_term = by_criterion(
    None,
    lambda criterion, weight: formulas.gini_term(weight),
    lambda criterion, weight: formulas.entropy_term(weight),
)
_score = by_criterion(
    lambda criterion, a, b, c, d: formulas.variance_score(a, b, c, d),
    lambda criterion, a, b, c, d: formulas.gini_score(a, b, c, d),
    lambda criterion, a, b, c, d: formulas.entropy_score(a, b, c, d, 1.0),
)


def _variance_gain(criterion: Any, task: Any, score: float, weight: float, own: float) -> float:
    if criterion.n_classes:
        return formulas.two_class_gini_gain(score, weight)
    return formulas.variance_gain(score, weight, task.target_scale, task.sum_scale)


gain_of = by_criterion(
    _variance_gain,
    lambda criterion, task, score, weight, own: formulas.gini_gain(score, weight, own),
    lambda criterion, task, score, weight, own: formulas.entropy_gain(score, weight, own, 1.0),
)


def _total_pairs(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    sums = splat(0, 4)
    for slot in range(run.place, run.place + run.n_slots, 2):
        sums = sums + load(histogram, 2 * slot, 4)
    return to_real(lane(sums, 1) + lane(sums, 3))


def _total_planes(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    terms = 0.0
    for at in range(n_planes):
        state, sums = get(work.classes, at), splat(0, 4)
        for slot in range(run.place, run.place + run.n_slots, 4):
            sums = sums + load(histogram, state.present * data.plane + slot, 4)
        packed = lane(sums, 0) + lane(sums, 1) + lane(sums, 2) + lane(sums, 3)
        state.total = to_real(packed >> data.count_bits)
        terms += _term(criterion, state.total)
    return terms


# The node's own statistic, from any one feature: its sum, or its sum of class terms.
total_of = by_criterion(_total_pairs, _total_planes)


def _begin_pairs(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> Any:
    return splat(0, 2) if slot < 0 else load(histogram, 2 * slot, 2)


def _begin_planes(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> Any:
    packed = 0
    for at in range(n_planes):
        state = get(work.classes, at)
        state.running = 0 if slot < 0 else get(histogram, state.present * data.plane + slot)
        packed += state.running
    return splat(packed, 2)


# Start the left side's running sums from one slot's contents, or from zero if it is negative.
_begin = by_criterion(_begin_pairs, _begin_planes)


def _advance_pairs(
    criterion: Any,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    slot: int,
    running: Any,
    own: float,
) -> Any:
    a = running + load(histogram, 2 * slot, 2)
    b = a + load(histogram, 2 * slot + 2, 2)
    c = b + load(histogram, 2 * slot + 4, 2)
    d = c + load(histogram, 2 * slot + 6, 2)
    even, odd = shuffle(a, c, (0, 1, 2, 3)), shuffle(b, d, (0, 1, 2, 3))
    left_sum = to_real(shuffle(even, odd, (1, 5, 3, 7)))
    return d, shuffle(even, odd, (0, 4, 2, 6)), left_sum, own - left_sum


def _advance_planes(
    criterion: Any,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    slot: int,
    running: Any,
    own: float,
) -> Any:
    zero = packed = splat(0, 4)
    left_terms = right_terms = splat(0.0, 4)
    for at in range(n_planes):
        state = get(work.classes, at)
        lanes = load(histogram, state.present * data.plane + slot, 4)
        lanes = lanes + shuffle(lanes, zero, (4, 0, 4, 2))
        lanes = lanes + shuffle(lanes, zero, (4, 4, 1, 1)) + state.running
        state.running = lane(lanes, 3)
        packed = packed + lanes
        left = to_real(lanes >> data.count_bits)
        left_terms = left_terms + _term(criterion, left)
        right_terms = right_terms + _term(criterion, state.total - left)
    return running, packed, left_terms, right_terms


# Take four more slots left. Returns the running sums, then by slot: the left weight lane, and the
# left and right statistics.
_advance = by_criterion(_advance_pairs, _advance_planes)


@inlined
def score_run(
    criterion: Criterion,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    run: Any,
    node: tuple[float, float, float, int, int],
) -> float:
    """Write a feature's scores and left weights to `work.scans`; return the best score.

    `node` holds its weight, its own statistic, a child's least weight, and the left child's
    least and most rows. A split that is not allowed scores -inf. `run.missing_slot` becomes
    NO_MISSING if that slot is empty.
    """
    weight, own, min_weight, least_rows, most_rows = node
    count_mask = (1 << data.count_bits) - 1
    place, stop = run.place, run.place + run.n_slots
    scores, left_weights = work.scans, after(work.scans, 2 * data.plane)
    best, first_slot = splat(-np.inf, 4), -1
    while True:
        running = _begin(criterion, data, work, n_planes, histogram, first_slot)
        if first_slot >= 0 and lane(running, 0) == 0:
            run.missing_slot = NO_MISSING
            break
        # With NaN on the left, its own slot is counted twice, which leaves no weight on the right.
        for slot in range(place, stop, 4):
            running, packed, left, right = _advance(
                criterion, data, work, n_planes, histogram, slot, running, own
            )
            left_weight = to_real(packed >> data.count_bits)
            right_weight = weight - left_weight
            allowed = (left_weight >= min_weight) & (right_weight >= min_weight)
            if count_mask:
                rows = packed & count_mask
                allowed = allowed & (rows >= least_rows) & (rows <= most_rows)
            score = _score(criterion, left_weight, left, right_weight, right)
            score = select(allowed, score, -np.inf)
            best = select(best > score, best, score)
            store(scores, slot, score)
            store(left_weights, slot, left_weight)
        if first_slot >= 0 or run.missing_slot == NO_MISSING:
            break
        first_slot = place + run.missing_slot
        scores, left_weights = after(scores, data.plane), after(left_weights, data.plane)
    swapped = shuffle(best, best, (2, 3, 0, 1))
    best = select(best > swapped, best, swapped)
    return max(lane(best, 0), lane(best, 1))
