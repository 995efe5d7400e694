"""Leaf values, from the real targets and weights, added in the order of the rows."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.histogram import list_present
from fasttree_kernels.cpu.items import heaviest_of, target_of, weight_of
from fasttree_kernels.cpu.jit import inlined, kernel
from fasttree_kernels.cpu.simd import get, int64, put
from fasttree_kernels.cpu.state import Output, Work, by_criterion


def _write_mean(
    criterion: Any,
    weights: np.ndarray,
    work: Work,
    items: np.ndarray,
    task: Any,
    totals: tuple[float, float, float],
    output: Output,
) -> None:
    unit, total, weighted_sum = totals
    mean, per_weight = weighted_sum / total, unit / total
    if criterion.n_classes == 0:
        if not np.isfinite(mean):  # The sum overflowed, which a sum of shares cannot.
            mean = 0.0
            for item in range(task.start, task.stop):
                mean += weight_of(weights, items, item) * per_weight * target_of(items, item)
        drift = squares = 0.0
        for item in range(task.start, task.stop):
            deviation = target_of(items, item) - mean
            part = weight_of(weights, items, item) * per_weight * deviation
            drift += part
            squares += part * deviation
        if np.isfinite(squares):  # The drift is the rounding error of the first sum.
            mean, squares = mean + drift, max(0.0, squares - drift * drift)
        put(output.variances, task.node, squares)
    get(output.nodes, task.node).value = mean


def _write_shares(
    criterion: Any,
    weights: np.ndarray,
    work: Work,
    items: np.ndarray,
    task: Any,
    totals: tuple[float, float, float],
    output: Output,
) -> None:
    unit, total, weighted_sum = totals
    node, classes, counters = get(output.nodes, task.node), work.classes, get(work.counters, 0)
    if criterion.n_classes <= 2:
        node.value = weighted_sum / total
        return
    n_present = list_present(criterion.n_classes, work, items, task.start, task.stop)
    for at in range(n_present):
        get(classes, get(classes, at).present).total = 0.0
    for item in range(task.start, task.stop):
        state = get(classes, int64(target_of(items, item)))
        state.total += weight_of(weights, items, item) * unit
    node.value, node.link = counters.n_mixed - counters.first_mixed, -n_present
    for at in range(n_present):
        number = get(classes, at).present
        put(output.mixed_classes, counters.n_mixed + at, number)
        put(output.mixed_shares, counters.n_mixed + at, get(classes, number).total / total)
    counters.n_mixed += n_present


_write_mixed = by_criterion(_write_mean, _write_shares)


@inlined
def write_leaf(
    criterion: Any, weights: np.ndarray, work: Work, items: np.ndarray, task: Any, output: Output
) -> None:
    unit = 1.0  # Real weights are brought near 1, so that their products cannot underflow.
    if len(weights):
        heaviest = heaviest_of(weights, items, task.start, task.stop)
        unit = formulas.power_of_two(-formulas.exponent(heaviest))
    first, is_pure, total, weighted_sum = target_of(items, task.start), True, 0.0, 0.0
    for item in range(task.start, task.stop):
        weight, target = weight_of(weights, items, item) * unit, target_of(items, item)
        total += weight
        weighted_sum += weight * target
        is_pure &= target == first
    node = get(output.nodes, task.node)
    node.value, node.feature, node.link = first, task.stop - task.start, 0
    put(output.weights, task.node, total / unit)
    if criterion.n_classes == 0:
        put(output.variances, task.node, 0.0)
    if not is_pure:
        _write_mixed(criterion, weights, work, items, task, (unit, total, weighted_sum), output)


@kernel
def pack_leaves(nodes: np.ndarray, weights: np.ndarray, variances: np.ndarray) -> float:
    """Move the leaves' entries to the front of arrays by node; return the greatest weight."""
    n_leaves, heaviest = 0, 0.0
    for node in range(len(nodes)):
        put(weights, n_leaves, get(weights, node))
        if len(variances):
            put(variances, n_leaves, get(variances, node))
        n_leaves += get(nodes, node).link <= 0
    for leaf in range(n_leaves):
        heaviest = max(heaviest, get(weights, leaf))
    return heaviest
