"""Draw each tree's rows, and make them its root's items."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    atomic_add,
    atomic_add_to,
    ballot,
    block_number,
    count_bits,
    quotient,
    shared_array,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import grid_thread, lane_number, warp_sum
from fasttree_kernels.gpu.extents import measure_outputs, widen_extent
from fasttree_kernels.gpu.nodes import order_of
from fasttree_kernels.gpu.state import LAST, Array, Fit

DRAW_BYTES = 4 * BLOCK_ROWS


def _draw_block(sample: Fit, tree: int, block: int, n_rows: int, draws: Array) -> None:
    for row in range(lane_number(), n_rows, WARP):
        draws[row] = np.uint32(0)
    sync_warp()
    key = formulas.block_key(sample.seeds[tree], block)
    for number in range(lane_number(), sample.block_draws[block_number()], WARP):
        if sample.by_weight:
            row = formulas.drawn_weighted_row(
                key, number, sample.running, block * BLOCK_ROWS, n_rows
            )
        else:
            row = formulas.drawn_row(key, number, n_rows)
        atomic_add(draws, row, 1)
    sync_warp()


def _weight(sample: Fit, draws: Array, first_row: int, row: int, n_rows: int) -> float:
    if row >= n_rows:
        return 0.0
    if sample.is_drawn:
        return np.float64(draws[row])
    elif sample.is_weighted:
        return sample.weights[first_row + row]
    else:
        return 1.0


def count_items(sample: Fit, counts: Array) -> None:
    """A one-warp block per tree and block of rows: count the rows of positive weight."""
    tree = quotient(block_number(), sample.n_blocks)
    block = block_number() - tree * sample.n_blocks
    n_rows = min(BLOCK_ROWS, sample.n_rows - block * BLOCK_ROWS)
    draws = shared_array(np.uint32, 0)
    if sample.is_drawn:
        _draw_block(sample, tree, block, n_rows, draws)
    count = 0
    for row in range(lane_number(), n_rows, WARP):
        count += np.int64(_weight(sample, draws, block * BLOCK_ROWS, row, n_rows) > 0.0)
    count = warp_sum(count)
    if lane_number() == 0:
        counts[block_number() + 1] = count


def plant_roots(sample: Fit, firsts: Array, tasks: Array, n_trees: int) -> None:
    """A thread per tree. `tasks` is zeroed, and `firsts` holds the running counts of items."""
    tree = grid_thread()
    if tree < n_trees:
        task = tasks[tree]
        task.start = firsts[tree * sample.n_blocks]
        task.stop = firsts[(tree + 1) * sample.n_blocks]
        task.order = order_of(task.start, 0, 0)
        task.key = formulas.root_key(sample.seeds[tree])
        task.lowest = LAST
        task.highest = -LAST
        task.lower = -np.inf
        task.upper = np.inf


def fill_items(fit: Fit, sample: Fit, firsts: Array, tasks: Array) -> None:
    """Launched like `count_items`."""
    tree = quotient(block_number(), sample.n_blocks)
    block = block_number() - tree * sample.n_blocks
    first_row = block * BLOCK_ROWS
    n_rows = min(BLOCK_ROWS, sample.n_rows - first_row)
    draws = shared_array(np.uint32, 0)
    if sample.is_drawn:
        _draw_block(sample, tree, block, n_rows, draws)
    at = firsts[block_number()]
    lowest = np.inf
    highest = -np.inf
    total = 0
    for start in range(0, n_rows, WARP):
        row = start + lane_number()
        weight = _weight(sample, draws, first_row, row, n_rows)
        taken = ballot(weight > 0.0)
        if weight > 0.0:
            item = at + count_bits(taken & ((1 << lane_number()) - 1))
            fit.item_rows[item] = first_row + row
            if not fit.has_outputs:
                target = fit.targets[first_row + row]
                fit.item_targets[item] = target
                lowest = min(lowest, target)
                highest = max(highest, target)
            if fit.float_weights:
                fit.item_weights[item] = weight
            else:
                if fit.has_weights or item == 0:
                    fit.item_weights[item] = np.int32(weight)
                total += np.int64(weight)
        at += count_bits(taken)
    widen_extent(tasks[tree], lowest, highest)
    total = warp_sum(total)
    if lane_number() == 0:
        atomic_add_to(tasks[tree].weight, total)


def measure_roots(fit: Fit, sample: Fit, firsts: Array, tasks: Array) -> None:
    """For several outputs, after `fill_items` and launched like it."""
    task = tasks[quotient(block_number(), sample.n_blocks)]
    measure_outputs(fit, task, firsts[block_number()], firsts[block_number() + 1])
