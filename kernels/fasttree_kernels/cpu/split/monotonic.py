"""Strike out the splits of a scored feature that break its monotonic constraint."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, lane, load, shuffle, splat, store
from fasttree_kernels.cpu.grow.state import (
    LEFT_WEIGHTS,
    MIDDLES,
    NO_MISSING,
    SIDE_MEDIANS,
    Criterion,
    Data,
    Work,
    by_criterion,
)
from fasttree_kernels.cpu.split.feature_sampling import kind_of
from fasttree_kernels.cpu.split.scan import largest_of, running_sums
from fasttree_kernels.primitives import select


def _sums_of_pairs(criterion: Any, data: Data, histogram: np.ndarray, slot: int) -> Any:
    return shuffle(load(histogram, 2 * slot, 4), load(histogram, 2 * slot + 4, 4), (1, 3, 5, 7))


# Four slots' sums, or weights of the second class.
_parts = by_criterion(
    _sums_of_pairs,
    lambda criterion, data, histogram, slot: (
        load(histogram, data.plane + slot, 4) >> data.count_bits
    ),
    packed=lambda criterion, data, histogram, slot: load(histogram, slot, 4) >> 32,
    outputs=lambda criterion, data, histogram, slot: load(histogram, data.plane + slot, 4),
)
_whole_part = by_criterion(
    lambda criterion, work, own: own, lambda criterion, work, own: get(work.classes, 1).total
)


@inlined
def _strike(
    data: Data, work: Work, at: tuple[int, int], task: Any, direction: float, left: Any, right: Any
) -> Any:
    """Apply a constraint to four slots whose sides have these values; return their scores.

    `at` is the side of NaN, 1 for left, and the first slot.
    """
    scores = after(work.scans, at[0] * data.plane)
    slot = at[1]
    keeps = formulas.keeps_order(left, right, direction, task.lower, task.upper)
    # NaN alone is a split only on the right, but empty first slots offer it on the left too.
    keeps = keeps & (load(work.scans, LEFT_WEIGHTS * data.plane + slot, 4) > 0.0)
    kept = select(keeps, load(scores, slot, 4), -np.inf)
    store(scores, slot, kept)
    store(scores, MIDDLES * data.plane + slot, formulas.centre(left, right))
    return kept


def _restrict_means(
    criterion: Any, data: Data, work: Work, task: Any, histogram: np.ndarray, run: Any, own: float
) -> float:
    direction = np.float64(kind_of(data, run.feature))
    whole = _whole_part(criterion, work, own)
    weight = np.float64(task.weight)
    centre = task.centre
    scale = task.target_scale
    sum_scale = task.sum_scale
    best = splat(-np.inf, 4)
    for side in range(1 + (run.missing_slot != NO_MISSING)):
        scores = after(work.scans, side * data.plane)
        running = 0
        if side:
            running = lane(_parts(criterion, data, histogram, run.place + run.missing_slot), 0)
        for slot in range(run.place, run.place + run.n_slots, 4):
            sums = running_sums(_parts(criterion, data, histogram, slot)) + running
            running = lane(sums, 3)
            part = formulas.to_float(sums)
            left_weight = load(scores, LEFT_WEIGHTS * data.plane + slot, 4)
            left = formulas.side_value(left_weight, part, centre, scale, sum_scale)
            right = formulas.side_value(
                weight - left_weight, whole - part, centre, scale, sum_scale
            )
            kept = _strike(data, work, (side, slot), task, direction, left, right)
            best = select(best > kept, best, kept)
    return largest_of(best)


@inlined
def restrict_medians(data: Data, work: Work, task: Any, run: Any, side: int) -> None:
    """The same for one side of NaN, while `work.scans` holds its sides' medians."""
    direction = np.float64(kind_of(data, run.feature))
    medians = after(work.scans, SIDE_MEDIANS * data.plane)
    for slot in range(run.place, run.place + run.n_slots, 4):
        left = load(medians, slot, 4)
        right = load(medians, data.plane + slot, 4)
        _strike(data, work, (side, slot), task, direction, left, right)


_restrict = by_criterion(
    _restrict_means,
    _restrict_means,
    medians=lambda criterion, data, work, task, _, run, own: run.score,
)


def restrict_run(
    data: Data,
    criterion: Criterion,
    work: Work,
    task: Any,
    histogram: np.ndarray,
    run: Any,
    own: float,
) -> None:
    if kind_of(data, run.feature) and run.score > -np.inf:
        run.score = _restrict(criterion, data, work, task, histogram, run, own)
