"""The median and absolute error of every node of grown trees, from the float targets."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel

_ROWS_PER_CALL = 10_000_000  # After these, Python can see Ctrl-C.


class NodeRanges(NamedTuple):
    """By node: its `link`, and the start and number of its row entries."""

    links: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


class SortedTargets(NamedTuple):
    """One output of some trees' row entries.

    Attributes
    ----------
    targets, weights : ndarray of shape (n_entries,), dtype float64
    order : ndarray of shape (n_entries,), dtype int64
        Each root's entries in order of target. A node hands its part on to its children, in order.
    spare : ndarray
        Scratch space like `order`.
    """

    targets: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    spare: np.ndarray


@kernel
def complete_ranges(ranges: NodeRanges) -> None:
    """Fill in all `counts` from the leaves', and all `starts` from the roots'."""
    links, starts, counts = ranges
    for node in range(len(links) - 1, -1, -1):
        if links[node] > 0:
            left = node + links[node]
            counts[node] = counts[left] + counts[left + 1]
    for node in range(len(links)):
        if links[node] > 0:
            left = node + links[node]
            starts[left] = starts[node]
            starts[left + 1] = starts[node] + counts[left]


@inlined
def _median_and_error(
    order: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    max_weight = 0.0
    for entry in order:
        max_weight = max(max_weight, weights[entry])
    weight_unit = formulas.power_of_two(-formulas.exponent(max_weight))
    total = 0.0
    for entry in order:
        total += weights[entry] * weight_unit
    last_low = -1
    low_weight = 0.0
    while 2 * low_weight < total:
        last_low += 1
        low_weight += weights[order[last_low]] * weight_unit
    median = targets[order[last_low]]
    if 2 * low_weight == total:
        median = formulas.centre(median, targets[order[last_low + 1]])
    error = 0.0
    for entry in order:
        error += weights[entry] * weight_unit / total * abs(targets[entry] - median)
    return median, error


@kernel
def find_medians(
    ranges: NodeRanges,
    column: SortedTargets,
    medians: np.ndarray,
    errors: np.ndarray,
    first_node: int,
) -> int:
    """Write `medians` and `errors` by node, for a while. Return the next node, or 0 when done."""
    links, starts, counts = ranges
    spare = column.spare
    n_rows = 0
    for node in range(first_node, len(links)):
        if n_rows > _ROWS_PER_CALL:
            return node
        order = column.order[starts[node] : starts[node] + counts[node]]
        medians[node], errors[node] = _median_and_error(order, column.targets, column.weights)
        n_rows += len(order)
        if links[node] > 0:
            right_start = starts[node + links[node] + 1]
            n_left = 0
            n_right = 0
            for position in range(len(order)):
                entry = order[position]
                order[n_left] = entry
                spare[n_right] = entry
                n_left += entry < right_start
                n_right += entry >= right_start
            for position in range(n_right):
                order[n_left + position] = spare[position]
    return 0
