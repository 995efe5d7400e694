"""What a driver must know of a node whose rows lie elsewhere, besides its histogram."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, max_weight_of, rows_of
from fasttree_kernels.cpu.node.state import FitData
from fasttree_kernels.cpu.split.penalty import sum_target_squares, sum_weight_squares


class NodeStats(NamedTuple):
    """Sums and extremes over some rows of each of several nodes.

    Attributes
    ----------
    integer_weights : ndarray of shape (n_nodes,), dtype int64
        The total of the entries' weights, for nodes that have no scales yet.
    weight_squares, target_squares, low_target_squares : ndarray of shape (n_nodes,), dtype int64
        As in `SearchState`, for nodes that have scales, if they are asked for.
    max_weights : ndarray of shape (n_nodes,), dtype float64
        The greatest float weight.
    min_targets, max_targets : ndarray of shape (n_nodes, n_outputs), dtype float64
        Of classes, they only tell whether any differ.
    """

    integer_weights: np.ndarray
    weight_squares: np.ndarray
    target_squares: np.ndarray
    low_target_squares: np.ndarray
    max_weights: np.ndarray
    min_targets: np.ndarray
    max_targets: np.ndarray


@inlined
def _target_range(targets: KernelTargets, rows: NodeRows, output: int) -> tuple[float, float]:
    lowest = np.inf
    highest = -np.inf
    for position in range(rows.n_rows):
        target = targets.value(get(rows.entries, position), output)
        if target < lowest or target > highest:
            lowest = min(lowest, target)
            highest = max(highest, target)
            if targets.n_classes and lowest < highest:
                break
    return lowest, highest


@kernel
def measure_nodes(
    data: FitData, entries: np.ndarray, tasks: np.ndarray, with_squares: bool, stats: NodeStats
) -> None:
    """Write the `stats` of each TASK. They come as zeros, and what does not apply is left so."""
    data = bundle(data)
    targets = data.targets
    for number in range(len(tasks)):
        task = get(tasks, number)
        rows = bundle(rows_of(entries, task))
        if len(targets.float_weights):
            put(stats.max_weights, number, max_weight_of(targets.float_weights, rows))
        for output in range(targets.n_outputs):
            lowest, highest = _target_range(targets, rows, output)
            put(stats.min_targets, number * targets.n_outputs + output, lowest)
            put(stats.max_targets, number * targets.n_outputs + output, highest)
        if task.weight_scale == 0.0:
            total = 0
            for position in range(rows.n_rows):
                total += get(rows.entries, position).weight
            put(stats.integer_weights, number, total)
        elif with_squares:
            squares, low_squares = sum_target_squares(data, rows)
            put(stats.weight_squares, number, sum_weight_squares(targets.float_weights, rows))
            put(stats.target_squares, number, squares)
            put(stats.low_target_squares, number, low_squares)
