"""A node's rows: how they are laid out, and their weights and targets."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, int64, put
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.cpu.grow.state import LOOK_AHEAD, ROW_MASK, Data, by_field
from fasttree_kernels.primitives import bits_of, float_of

_CACHED_ROWS = 512  # A smaller node's bins are still in cache from its parent.
_CACHE_LINE = 64
_CACHED_BYTES = 1 << 19

# The bins, their row stride and feature stride, and whether a node should prefetch them.
BinLayout = tuple[np.ndarray, int, int, bool]


@kernel
def fill_items(
    targets: np.ndarray, draws: np.ndarray, start: int, stop: int, items: np.ndarray, at: int
) -> int:
    """Write the drawn rows of start:stop from item `at` on; return the next free item.

    `draws` holds whole weights by row, and is empty if all are 1.
    """
    while len(draws) and stop > start and draws[stop - 1] == 0:
        stop -= 1  # An undrawn row is written and then overwritten, so none may come last.
    for row in range(start, stop):
        weight = int64(get(draws, row)) if len(draws) else 1
        put(items, 2 * at, (weight << 32) | row)
        put(items, 2 * at + 1, bits_of(np.float64(get(targets, row))))
        at += weight > 0
    return at


@kernel
def plant_trees(
    seeds: np.ndarray,
    block_draws: np.ndarray,
    running: np.ndarray,
    targets: np.ndarray,
    draws: np.ndarray,
    items: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Lay several trees' items end to end, and write their ranges to `roots`.

    With a bootstrap, `block_draws` is (n_trees, n_blocks) and `draws` is scratch space. Without,
    there are no blocks.
    """
    at = first_row = int64(0)
    for tree in range(len(seeds)):
        seed = get(seeds, tree)
        root = get(roots, tree)
        if block_draws.size:
            count_draws(seed, block_draws[tree], running, first_row, draws)
        root.start = at
        root.stop = at = fill_items(targets, draws, first_row, len(targets), items, at)


@inlined
def choose_layout(data: Data, n_node_rows: int, n_read: int) -> BinLayout:
    """The copy of the bins that loads fewer cache lines for `n_read` features of a node.

    A line of a column counts a third: these stream in order, and other nodes load them too.
    """
    n_features = len(data.missing)
    size = data.codes.itemsize
    by_column = n_read * min(n_node_rows, data.n_rows * size // (3 * _CACHE_LINE))
    by_row = n_node_rows * min(n_read, 1 + n_features * size // _CACHE_LINE)
    is_large = n_node_rows > _CACHED_ROWS
    if len(data.columns) and by_column < by_row:
        return data.columns, 1, data.n_rows, is_large and 16 * n_node_rows < data.n_rows
    return data.codes, n_features, 1, is_large and len(data.codes) * size > _CACHED_BYTES


@inlined
def offset_ahead(items: np.ndarray, item: int, row_stride: int) -> int:
    """Where the bins of a later item are, to prefetch them."""
    return (get(items, 2 * (item + LOOK_AHEAD)) & ROW_MASK) * row_stride


@inlined
def target_of(items: np.ndarray, item: int) -> float:
    return float_of(get(items, 2 * item + 1))


@inlined
def weight_of(weights: np.ndarray, items: np.ndarray, item: int) -> float:
    word = get(items, 2 * item)
    return get(weights, word & ROW_MASK) if len(weights) else np.float64(word >> 32)


@inlined
def heaviest_of(weights: np.ndarray, items: np.ndarray, start: int, stop: int) -> float:
    heaviest = 0.0
    for item in range(start, stop):
        heaviest = max(heaviest, weight_of(weights, items, item))
    return heaviest


@inlined
def row_of(items: np.ndarray, item: int) -> int:
    return get(items, 2 * item) & ROW_MASK


@inlined
def fixed_weight_of(data: Data, items: np.ndarray, task: Any, item: int) -> int:
    if len(data.weights):
        return formulas.fixed_weight(get(data.weights, row_of(items, item)), task.weight_scale)
    return get(items, 2 * item) >> 32


def _one_of_several(data: Data, items: np.ndarray, item: int, output: int) -> float:
    if output == 0:
        return target_of(items, item)
    return get(data.targets, row_of(items, item) * data.n_outputs + output)


def _centre_among_several(data: Data, task: Any, output: int) -> float:
    if data.n_outputs == 1 or data.is_rate:
        return task.centre
    return get(data.targets, int64(task.centre_row) * data.n_outputs + output)


count_outputs = by_field("targets", lambda data: data.n_outputs, lambda data: 1)
output_of = by_field("targets", _one_of_several, lambda data, items, at, _: target_of(items, at))
centre_of = by_field("targets", _centre_among_several, lambda data, task, output: task.centre)


@inlined
def fixed_sum_of(data: Data, task: Any, target: float, output: int, weight: int) -> int:
    if data.is_rate:
        return formulas.fixed_poisson_sum(target, weight, task.target_scale, task.sum_scale)
    centre = centre_of(data, task, output)
    return formulas.fixed_sum(target, weight, centre, task.target_scale, task.sum_scale)
