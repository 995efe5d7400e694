"""Leaf values, from the real targets and weights, added in the order of the rows."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, int64, put
from fasttree_kernels.cpu.grow.histogram import list_present
from fasttree_kernels.cpu.grow.rows import (
    count_outputs,
    heaviest_of,
    output_of,
    target_of,
    weight_of,
)
from fasttree_kernels.cpu.grow.state import Data, Output, Work, by_criterion

# The power of two by which weights are scaled, their total, and the first output's weighted sum.
Totals = tuple[float, float, float]


@inlined
def _add_entry(work: Work, output: Output, node: Any, key: int, value: float) -> None:
    counters = get(work.counters, 0)
    if node.link == 0:
        node.value = counters.n_mixed - counters.first_mixed
    put(output.mixed_classes, counters.n_mixed, key)
    put(output.mixed_shares, counters.n_mixed, value)
    node.link -= 1
    counters.n_mixed += 1


@inlined
def _regress(
    data: Data, items: np.ndarray, task: Any, number: int, mean: float, per_weight: float
) -> tuple[float, float]:
    """One output's mean and impurity. The `mean` that is given may be rough, or not finite."""
    weights = data.weights
    if not np.isfinite(mean):  # A sum of shares cannot overflow.
        mean = 0.0
        for item in range(task.start, task.stop):
            mean += (
                weight_of(weights, items, item) * per_weight * output_of(data, items, item, number)
            )
    drift = loss = 0.0
    for item in range(task.start, task.stop):
        share = weight_of(weights, items, item) * per_weight
        target = output_of(data, items, item, number)
        drift += share * (target - mean)
        if not data.is_rate:
            loss += share * (target - mean) * (target - mean)
        elif target > 0.0:
            loss += share * target * np.log(target / mean)
    if np.isfinite(loss):  # The drift is the rounding error of the first sum.
        return mean + drift, max(0.0, loss - (drift if data.is_rate else drift * drift))
    return mean, loss


def _write_means(
    criterion: Any,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    totals: Totals,
    output: Output,
) -> None:
    unit, total, weighted_sum = totals
    node = get(output.nodes, task.node)
    n_outputs = count_outputs(data)
    node.value = weighted_sum / total
    if criterion.n_classes:
        return
    for number in range(n_outputs):
        rough = np.nan if number else weighted_sum / total
        mean, impurity = _regress(data, items, task, number, rough, unit / total)
        put(output.impurities, task.node, get(output.impurities, task.node) + impurity / n_outputs)
        if n_outputs == 1:
            node.value = mean
        else:
            _add_entry(work, output, node, number, mean)


def _write_shares(
    criterion: Any,
    data: Data,
    work: Work,
    items: np.ndarray,
    task: Any,
    totals: Totals,
    output: Output,
) -> None:
    unit, total, weighted_sum = totals
    node = get(output.nodes, task.node)
    classes = work.classes
    if criterion.n_classes <= 2 and count_outputs(data) == 1:
        node.value = weighted_sum / total
        return
    n_present = list_present(criterion.n_classes, data, work, items, task.start, task.stop)
    for at in range(n_present):
        get(classes, get(classes, at).present).total = 0.0
    for item in range(task.start, task.stop):
        for number in range(count_outputs(data)):
            state = get(classes, int64(output_of(data, items, item, number)))
            state.total += weight_of(data.weights, items, item) * unit
    for at in range(n_present):
        number = get(classes, at).present
        _add_entry(work, output, node, number, get(classes, number).total / total)


# Medians take the place of their means when the tree is complete.
_write_mixed = by_criterion(_write_means, _write_shares, outputs=_write_means)


@inlined
def write_leaf(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, output: Output
) -> None:
    weights = data.weights
    unit = 1.0
    if len(weights):  # They are brought near 1, so that their products cannot underflow.
        heaviest = heaviest_of(weights, items, task.start, task.stop)
        unit = formulas.power_of_two(-formulas.exponent(heaviest))
    first = target_of(items, task.start)
    is_pure = True
    total = 0.0
    weighted_sum = 0.0
    for item in range(task.start, task.stop):
        weight = weight_of(weights, items, item) * unit
        target = target_of(items, item)
        total += weight
        weighted_sum += weight * target
        is_pure &= target == first
    node = get(output.nodes, task.node)
    node.value, node.feature, node.link = first, task.stop - task.start, 0
    put(output.weights, task.node, total / unit)
    if criterion.n_classes == 0:
        put(output.impurities, task.node, 0.0)
    if not is_pure or count_outputs(data) > 1:
        _write_mixed(criterion, data, work, items, task, (unit, total, weighted_sum), output)


@kernel
def pack_leaves(nodes: np.ndarray, weights: np.ndarray, impurities: np.ndarray) -> float:
    """Move the leaves' entries to the front of arrays by node; return the greatest weight."""
    n_leaves = 0
    heaviest = 0.0
    for node in range(len(nodes)):
        put(weights, n_leaves, get(weights, node))
        if len(impurities):
            put(impurities, n_leaves, get(impurities, node))
        n_leaves += get(nodes, node).link <= 0
    for leaf in range(n_leaves):
        heaviest = max(heaviest, get(weights, leaf))
    return heaviest
