"""The median and absolute error of every node of grown trees, from the real targets."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel

_ROWS_PER_CALL = 10_000_000


@kernel
def count_rows(links: np.ndarray, counts: np.ndarray, starts: np.ndarray) -> None:
    """Complete `counts` from the leaves' and `starts` from the roots'."""
    for node in range(len(links) - 1, -1, -1):
        if links[node] > 0:
            counts[node] = counts[node + links[node]] + counts[node + links[node] + 1]
    for node in range(len(links)):
        if links[node] > 0:
            left = node + links[node]
            starts[left], starts[left + 1] = starts[node], starts[node] + counts[left]


@inlined
def _describe(items: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    heaviest = total = reached = error = 0.0
    for item in items:
        heaviest = max(heaviest, weights[item])
    unit = formulas.power_of_two(-formulas.exponent(heaviest))
    last = -1
    for item in items:
        total += weights[item] * unit
    while 2 * reached < total:
        last += 1
        reached += weights[items[last]] * unit
    median = targets[items[last]]
    if 2 * reached == total:
        median = formulas.centre(median, targets[items[last + 1]])
    for item in items:
        error += weights[item] * unit / total * abs(targets[item] - median)
    return median, error


@kernel
def describe_nodes(
    shape: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: tuple[np.ndarray, np.ndarray],
    order: np.ndarray,
    spare: np.ndarray,
    results: np.ndarray,
    first: int,
) -> int:
    """Write `results` (n_nodes, 2) from node `first` on, for a while; return the next node or 0.

    shape  each node's link, and the number and start of its items
    rows   each item's target and weight
    order  each root's items by target. A node hands its part on to its children, still in order.
    """
    links, counts, starts = shape
    n_rows = 0
    for node in range(first, len(links)):
        if n_rows > _ROWS_PER_CALL:
            return node
        items = order[starts[node] : starts[node] + counts[node]]
        results[node, 0], results[node, 1] = _describe(items, rows[0], rows[1])
        n_rows += len(items)
        if links[node] > 0:
            middle = starts[node + links[node] + 1]
            n_left = 0
            n_right = 0
            for at in range(len(items)):
                item = items[n_left] = spare[n_right] = items[at]
                n_left = n_left + (item < middle)
                n_right = n_right + (item >= middle)
            for at in range(n_right):
                items[n_left + at] = spare[at]
    return 0
