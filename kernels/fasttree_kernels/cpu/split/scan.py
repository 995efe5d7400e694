"""Score every split of one feature's histogram, four slots at a time."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    shuffle,
    splat,
    store,
)
from fasttree_kernels.cpu.grow.rows import count_outputs
from fasttree_kernels.cpu.grow.state import (
    LEVELS,
    NO_MISSING,
    PACKED_WEIGHT,
    Criterion,
    Data,
    Work,
    by_criterion,
    by_field,
)
from fasttree_kernels.cpu.split.feature_sampling import kind_of
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select
from fasttree_kernels.records import GrowthParams

FEW_CLASSES = 12
WALKED = 0  # In place of a number of planes: the run holds what `class_walk` wrote.
_EXACT_TERMS = 2.0**53

_term = by_criterion(
    None,
    lambda criterion, weight: formulas.gini_term(weight),
    entropy=lambda criterion, weight: formulas.entropy_term(weight),
)


def _score_outputs(criterion: Any, data: Data, a: Any, left: Any, b: Any, right: Any) -> Any:
    return left + right if data.is_rate else formulas.outputs_variance_score(a, b, left)


def _score_entropy(criterion: Any, data: Data, a: Any, left: Any, b: Any, right: Any) -> Any:
    return formulas.entropy_score(a, left, b, right, np.float64(count_outputs(data)))


# From the left weight and statistic, and the right ones.
_score = by_criterion(
    lambda criterion, data, a, left, b, right: formulas.variance_score(a, left, b, right),
    lambda criterion, data, a, left, b, right: formulas.gini_score(a, left, b, right),
    entropy=_score_entropy,
    outputs=_score_outputs,
)


def _gain_of_sums(criterion: Any, data: Data, task: Any, score: float, own: float) -> float:
    if criterion.n_classes:
        return formulas.two_class_gini_gain(score, np.float64(task.weight))
    if data.is_rate:
        return formulas.poisson_gain(score, own, task.target_scale, task.sum_scale)
    return formulas.variance_gain(score, np.float64(task.weight), task.target_scale, task.sum_scale)


def _gain_of_gini(criterion: Any, data: Data, task: Any, score: float, own: float) -> float:
    return formulas.gini_gain(score, np.float64(task.weight), own)


def _gain_of_entropy(criterion: Any, data: Data, task: Any, score: float, own: float) -> float:
    return formulas.entropy_gain(
        score, np.float64(task.weight), own, np.float64(count_outputs(data))
    )


def _gain_of_medians(criterion: Any, data: Data, task: Any, score: float, own: float) -> float:
    return formulas.absolute_gain(score, own, task.target_scale, task.sum_scale)


_gain = by_criterion(
    _gain_of_sums,
    _gain_of_gini,
    entropy=_gain_of_entropy,
    outputs=_gain_of_sums,
    medians=_gain_of_medians,
)


@inlined
def check_gain(
    criterion: Criterion, data: Data, params: GrowthParams, task: Any, own: float, split: Any
) -> None:
    """Note whether a node's best split gains too little."""
    split.is_weak = False
    if params.min_impurity_decrease > 0.0 and split.score > -np.inf:
        score = split.level_score if kind_of(data, split.feature) == LEVELS else split.score
        gain = _gain(criterion, data, task, score, own) / count_outputs(data)
        root_weight = task.root_weight * task.weight_scale
        split.is_weak = formulas.gains_too_little(gain, root_weight, params.min_impurity_decrease)


def _if_first_output(data: Data, state: Any, lanes: Any) -> Any:
    return lanes & -int64(state.present < data.n_first_classes)


# What a class's lanes add to the weight lane.
weight_in = by_field("targets", _if_first_output, lambda data, state, lanes: lanes)


@inlined
def _sum_of(lanes: np.ndarray, length: int) -> Any:
    """The sums of the even and of the odd lanes, up to a multiple of 4."""
    sums = splat(0, 4)
    for at in range(0, length, 4):
        sums = sums + load(lanes, at, 4)
    return lane(sums, 0) + lane(sums, 2), lane(sums, 1) + lane(sums, 3)


def _total_pairs(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    return to_float(_sum_of(after(histogram, 2 * run.place), 2 * run.n_slots)[1])


def _total_packed(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    even, odd = _sum_of(after(histogram, run.place), run.n_slots)
    return to_float((even + odd) >> 32)


def _total_planes(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    terms = 0.0
    for at in range(n_planes):
        state = get(work.classes, at)
        even, odd = _sum_of(after(histogram, state.present * data.plane + run.place), run.n_slots)
        state.total = to_float((even + odd) >> data.count_bits)
        terms += _term(criterion, state.total)
    return terms


def _total_outputs(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, run: Any
) -> float:
    terms = 0.0
    for at in range(n_planes):
        even, odd = _sum_of(after(histogram, at * data.plane + run.place), run.n_slots)
        get(work.classes, at).total = to_float((even + odd) >> (0 if at else data.count_bits))
        if at and data.is_rate:
            terms += formulas.poisson_term(get(work.classes, 0).total, get(work.classes, at).total)
    return terms


# The node's own statistic, from any one feature: its sum, or its sum of terms. Each plane's total
# is left in `work.classes`.
total_of = by_criterion(_total_pairs, _total_planes, packed=_total_packed, outputs=_total_outputs)


def _begin_pairs(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> Any:
    lanes = splat(0, 2) if slot < 0 else load(histogram, 2 * slot, 2)
    return lane(lanes, 0), lanes


def _begin_packed(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> Any:
    packed = 0 if slot < 0 else get(histogram, slot)
    return packed, splat(packed, 4)


def _begin_planes(
    criterion: Any, data: Data, work: Work, n_planes: int, histogram: np.ndarray, slot: int
) -> Any:
    packed = 0
    left_terms = 0.0
    right_terms = 0.0
    if n_planes == WALKED:  # All that runs on is where the side's planes begin.
        return 1, (0 if slot < 0 else 3 * data.plane, left_terms, right_terms)
    for at in range(n_planes):
        state = get(work.classes, at)
        state.running = 0 if slot < 0 else get(histogram, state.present * data.plane + slot)
        packed += weight_in(data, state, state.running)
        left = to_float(state.running >> data.count_bits)
        left_terms += formulas.gini_term(left)
        right_terms += formulas.gini_term(state.total - left)
    return packed, (packed, left_terms, right_terms)  # Only `_advance_gini` reads these terms.


# Start the left side from one slot's contents, or from nothing if the slot is negative. Returns
# its weight lane, and the running sums.
_begin = by_criterion(_begin_pairs, _begin_planes, packed=_begin_packed)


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
    even = shuffle(a, c, (0, 1, 2, 3))
    odd = shuffle(b, d, (0, 1, 2, 3))
    left_sum = to_float(shuffle(even, odd, (1, 5, 3, 7)))
    return d, shuffle(even, odd, (0, 4, 2, 6)), left_sum, own - left_sum


@inlined
def running_sums(lanes: Any) -> Any:
    zero = splat(0, 4)
    lanes = lanes + shuffle(lanes, zero, (4, 0, 4, 2))
    return lanes + shuffle(lanes, zero, (4, 4, 1, 1))


def _advance_packed(
    criterion: Any,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    slot: int,
    running: Any,
    own: float,
) -> Any:
    sums = running_sums(load(histogram, slot, 4))
    lanes = running + sums
    left_sum = to_float(lanes >> 32)
    running = running + shuffle(sums, sums, (3, 3, 3, 3))
    return running, lanes & PACKED_WEIGHT, left_sum, own - left_sum


@inlined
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
    packed = splat(0, 4)
    left_terms = right_terms = splat(0.0, 4)
    for at in range(n_planes):
        state = get(work.classes, at)
        lanes = _advance_plane(data, work, histogram, at, slot)
        packed = packed + weight_in(data, state, lanes)
        left = to_float(lanes >> data.count_bits)
        left_terms = left_terms + _term(criterion, left)
        right_terms = right_terms + _term(criterion, state.total - left)
    return running, packed, left_terms, right_terms


def _advance_gini(
    criterion: Any,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    slot: int,
    running: Any,
    own: float,
) -> Any:
    """Among many classes, four slots hold few. Only their terms change, and where the terms are
    exact whole numbers it makes no difference in what order they are added."""
    if n_planes == WALKED:
        lanes = after(histogram, running[0] + slot)
        lefts = load(lanes, data.plane, 4)
        rights = load(lanes, 2 * data.plane, 4)
        return running, load(lanes, 0, 4), to_float(lefts), to_float(rights)
    if n_planes <= FEW_CLASSES or own >= _EXACT_TERMS:
        return _advance_planes(criterion, data, work, n_planes, histogram, slot, running, own)
    classes = work.classes
    slots = after(histogram, slot)
    n_touched = 0
    for at in range(n_planes):
        get(classes, n_touched).touched = at
        n_touched += bit_mask(load(slots, get(classes, at).present * data.plane, 4) == 0) != 15
    packed = splat(running[0], 4)
    left_terms = splat(running[1], 4)
    right_terms = splat(running[2], 4)
    for at in range(n_touched):
        state = get(classes, get(classes, at).touched)
        added = running_sums(load(slots, state.present * data.plane, 4))
        before = to_float(state.running >> data.count_bits)
        left = to_float((added + state.running) >> data.count_bits)
        state.running += lane(added, 3)
        packed = packed + weight_in(data, state, added)
        left_terms = left_terms + (_term(criterion, left) - _term(criterion, before))
        right = state.total - left
        earlier = state.total - before
        right_terms = right_terms + (_term(criterion, right) - _term(criterion, earlier))
    running = lane(packed, 3), lane(left_terms, 3), lane(right_terms, 3)
    return running, packed, left_terms, right_terms


@inlined
def _advance_plane(data: Data, work: Work, histogram: np.ndarray, at: int, slot: int) -> Any:
    state = get(work.classes, at)
    lanes = running_sums(load(histogram, state.present * data.plane + slot, 4)) + state.running
    state.running = lane(lanes, 3)
    return lanes


def _advance_outputs(
    criterion: Any,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    slot: int,
    running: Any,
    own: float,
) -> Any:
    packed = _advance_plane(data, work, histogram, 0, slot)
    left_weight = to_float(packed >> data.count_bits)
    right_weight = get(work.classes, 0).total - left_weight
    left_terms = right_terms = splat(0.0, 4)
    for at in range(1, n_planes):
        left = to_float(_advance_plane(data, work, histogram, at, slot))
        right = get(work.classes, at).total - left
        if data.is_rate:
            left_terms = left_terms + formulas.poisson_term(left_weight, left)
            right_terms = right_terms + formulas.poisson_term(right_weight, right)
        else:
            left_terms = left_terms + formulas.variance_term(left_weight, left, right_weight, right)
    return running, packed, left_terms, right_terms


# Take four more slots left. Returns the running sums, then by slot: the left weight lane, and the
# left and right statistics.
_advance = by_criterion(
    _advance_pairs,
    _advance_gini,
    packed=_advance_packed,
    entropy=_advance_planes,
    outputs=_advance_outputs,
)

# Packed lanes count no rows, and a constant takes the counts out of the loop.
_count_bits = by_criterion(
    lambda criterion, data: data.count_bits,
    lambda criterion, data: data.count_bits,
    packed=lambda criterion, data: 0,
)


@inlined
def limits_of(data: Data, params: GrowthParams, task: Any) -> tuple[float, float, int, int]:
    """A node's weight, a child's least weight, and the left child's least and most rows."""
    least_rows = params.min_samples_leaf
    min_weight = params.min_weight_fraction * task.root_weight * task.weight_scale
    min_weight = max(min_weight, 1.0 if data.count_bits else np.float64(least_rows))
    return np.float64(task.weight), min_weight, least_rows, task.stop - task.start - least_rows


@inlined
def score_run(
    criterion: Criterion,
    data: Data,
    work: Work,
    n_planes: int,
    histogram: np.ndarray,
    run: Any,
    own: float,
    limits: tuple[float, float, int, int],
) -> float:
    """Write a feature's scores and left weights to `work.scans`; return the best score.

    `own` is from `total_of`. A split outside the `limits` scores -inf. `run.missing_slot` becomes
    NO_MISSING if that slot is empty.
    """
    weight, min_weight, least_rows, most_rows = limits
    count_bits = _count_bits(criterion, data)
    count_mask = (1 << count_bits) - 1
    place = run.place
    stop = run.place + run.n_slots
    scores = work.scans
    left_weights = after(work.scans, 2 * data.plane)
    best = splat(-np.inf, 4)
    first_slot = -1
    while True:
        first_lane, running = _begin(criterion, data, work, n_planes, histogram, first_slot)
        if first_slot >= 0 and first_lane == 0:
            run.missing_slot = NO_MISSING
            break
        # With NaN on the left, its own slot is counted twice, which leaves no weight on the right.
        for slot in range(place, stop, 4):
            running, packed, left, right = _advance(
                criterion, data, work, n_planes, histogram, slot, running, own
            )
            left_weight = to_float(packed >> count_bits)
            right_weight = weight - left_weight
            allowed = select(left_weight < right_weight, left_weight, right_weight) >= min_weight
            if count_mask:
                rows = packed & count_mask
                allowed = allowed & (rows > least_rows - 1) & (rows < most_rows + 1)
            score = _score(criterion, data, left_weight, left, right_weight, right)
            score = select(allowed, score, -np.inf)
            best = select(best > score, best, score)
            store(scores, slot, score)
            store(left_weights, slot, left_weight)
        if first_slot >= 0 or run.missing_slot == NO_MISSING:
            break
        first_slot = place + run.missing_slot
        scores = after(scores, data.plane)
        left_weights = after(left_weights, data.plane)
    return largest_of(best)


@inlined
def largest_of(best: Any) -> float:
    swapped = shuffle(best, best, (2, 3, 0, 1))
    best = select(best > swapped, best, swapped)
    return select(lane(best, 0) > lane(best, 1), lane(best, 0), lane(best, 1))


@inlined
def first_above(values: np.ndarray, start: int, limit: float) -> int:
    """The first position from `start` on whose value is above `limit`. There is one."""
    while True:
        above = bit_mask(load(values, start, 4) > limit)
        if above:
            return start + lowest_bit(above)
        start += 4
