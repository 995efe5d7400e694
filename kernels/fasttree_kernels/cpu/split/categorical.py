"""Search a feature of unordered levels, and let it compete less what luck would give it."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64
from fasttree_kernels.cpu.grow.rows import centre_of, count_outputs, fixed_weight_of, output_of
from fasttree_kernels.cpu.grow.state import (
    LEFT_WEIGHTS,
    NO_MISSING,
    SUMMED,
    Criterion,
    Data,
    Work,
    by_criterion,
)
from fasttree_kernels.cpu.split.feature_sampling import mark_feature
from fasttree_kernels.cpu.split.level_order import OWN_ORDER, list_levels, order_levels, write_sets
from fasttree_kernels.cpu.split.medians import rescore_run
from fasttree_kernels.cpu.split.scan import score_run
from fasttree_kernels.records import GrowthParams

_NO_ORDER = -1


def _next_class(
    criterion: Any, work: Work, n_planes: int, weight: int, order: int, last: int
) -> int:
    if criterion.n_classes == 2:
        return _NO_ORDER if order else 1
    limit = formulas.evenness(weight, int64(get(work.classes, last).total)) if order else weight
    best = _NO_ORDER
    most = 0
    for at in range(n_planes if order < formulas.MAX_CLASS_ORDERS else 0):
        evenness = formulas.evenness(weight, int64(get(work.classes, at).total))
        if evenness > most and (evenness < limit or (evenness == limit and at > last)):
            best = at
            most = evenness
    return best


# Which of the node's planes gives an order, after the `last` one gave the order before it.
_next_plane = by_criterion(
    lambda criterion, work, n_planes, weight, order, last: _NO_ORDER if order else 0,
    _next_class,
    outputs=lambda c, work, n_planes, weight, order, last: (
        order + 1 if order + 1 < n_planes else _NO_ORDER
    ),
)


@inlined
def weight_squares(data: Data, items: np.ndarray, task: Any) -> int:
    squares = 0
    weight = np.float64(task.weight)
    for item in range(task.start, task.stop):
        squares += formulas.weight_square(fixed_weight_of(data, items, task, item), weight)
    return squares


@inlined
def _concentration(data: Data, items: np.ndarray, task: Any) -> float:
    n_rows = task.stop - task.start
    weight = np.float64(task.weight)
    if task.weight == n_rows:  # Every row weighs 1.
        return formulas.concentration(n_rows * formulas.weight_square(1, weight), n_rows)
    squares = get(items, 0) if task.has_histogram == SUMMED else weight_squares(data, items, task)
    return formulas.concentration(squares, n_rows)


@inlined
def target_squares(data: Data, items: np.ndarray, task: Any) -> tuple[int, int]:
    node_weight = np.float64(task.weight)
    squares = 0
    low_squares = 0
    for item in range(task.start, task.stop):
        weight = fixed_weight_of(data, items, task, item)
        for output in range(count_outputs(data)):
            target = output_of(data, items, item, output)
            centre = centre_of(data, task, output)
            rounded = formulas.rounded_target(target, centre, task.target_scale)
            square = formulas.target_square(rounded, weight, node_weight, task.sum_scale)
            squares += formulas.to_integer(square)
            low_squares += formulas.low_limb(square)
    return squares, low_squares


@inlined
def _scatter(data: Data, items: np.ndarray, task: Any, squared_sums: float) -> float:
    if task.has_histogram == SUMMED:
        return formulas.scatter(get(items, 1), get(items, 2), squared_sums)
    squares, low_squares = target_squares(data, items, task)
    return formulas.scatter(squares, low_squares, squared_sums)


def _luck_of_pairs(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, own: float, first: int
) -> float:
    if criterion.n_classes:
        return formulas.two_class_penalty(np.float64(task.weight), own)
    return _scatter(data, items, task, own * own)


def _luck_of_gini(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, own: float, first: int
) -> float:
    return formulas.gini_penalty(np.float64(task.weight), get(work.classes, first).total)


def _luck_of_outputs(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, own: float, first: int
) -> float:
    sums = squared_sums = 0.0
    for output in range(data.n_outputs):
        total = get(work.classes, 1 + output).total
        sums = sums + total
        squared_sums = squared_sums + total * total
    scatter = _scatter(data, items, task, squared_sums)
    return formulas.poisson_penalty(scatter, sums) if data.is_rate else scatter


# `first` is the plane of the first order.
_luck = by_criterion(
    _luck_of_pairs,
    _luck_of_gini,
    entropy=lambda c, data, work, items, task, own, _: formulas.entropy_penalty(
        np.float64(task.weight)
    ),
    outputs=_luck_of_outputs,
    medians=lambda criterion, data, work, items, task, own, first: formulas.absolute_penalty(own),
)


def search_levels(
    data: Data,
    criterion: Criterion,
    params: GrowthParams,
    work: Work,
    items: np.ndarray,
    task: Any,
    node: tuple[int, np.ndarray, float, Any],
    runs: tuple[Any, Any],
    split: Any,
) -> None:
    """Let a filled run's best split compete with `split`, whose levels go to `work.sets`.

    node  its number of planes, histogram, own statistic and limits, as `score_run` takes them
    runs  the feature's, and a spare one
    """
    n_planes, histogram, own, limits = node
    run, ordered = runs
    n_levels = list_levels(criterion, data, work, n_planes, histogram, run)
    mark_feature(work.features, get(work.counters, 0), run.feature, n_levels < 2)
    ordered.place = data.sorted_place
    ordered.n_slots = n_levels
    ordered.missing_slot = NO_MISSING
    scores = after(work.scans, ordered.place)
    rank = formulas.tie_rank(task.key, run.feature)
    first = plane = _next_plane(criterion, work, n_planes, task.weight, 0, 0)
    order = 0
    while plane != _NO_ORDER and n_levels > 1:
        order_levels(criterion, data, work, (n_planes, plane), histogram, run, n_levels)
        ordered.score = score_run(
            criterion, data, work, n_planes, work.histogram, ordered, own, limits
        )
        rescore_run(criterion, data, work, items, task, run, ordered)
        score = ordered.score
        cut = 0
        if params.random_thresholds:
            cut = formulas.random_level_cut(task.key, run.feature, n_levels)
            score = get(scores, cut)
        if score > -np.inf and score >= split.score:
            if np.isnan(split.luck):
                split.luck = _luck(criterion, data, work, items, task, own, first)
                split.concentration = _concentration(data, items, task)
            n_lucky = formulas.FEW_LEVELS if plane == OWN_ORDER else n_levels
            merit = formulas.penalised_score(score, n_lucky, split.concentration, split.luck)
            wins_tie = rank > split.rank or (rank == split.rank and score > split.level_score)
            if merit > split.score or (merit == split.score and wins_tie):
                while get(scores, cut) != score:
                    cut += 1
                split.score = merit
                split.level_score = score
                split.rank, split.feature = rank, run.feature
                split.left_weight = get(scores, LEFT_WEIGHTS * data.plane + cut)
                write_sets(work, run, task.stop - task.start, n_levels, cut)
        if plane == OWN_ORDER or params.random_thresholds:
            return
        order += 1
        plane = _next_plane(criterion, work, n_planes, task.weight, order, plane)
        if plane == _NO_ORDER and n_levels > formulas.FEW_LEVELS:
            plane = OWN_ORDER
