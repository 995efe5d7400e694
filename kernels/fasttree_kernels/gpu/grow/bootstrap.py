"""Draw each tree's rows, and make them its root's entries.

The kernels run in this order: `count_entries`, `init_roots`, `fill_entries`, `measure_roots`.
All but `init_roots` have one CUDA block, of one warp, per tree and block of BLOCK_ROWS rows.
`firsts` holds the first entry of each such block, and then the number of all entries.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Bundle,
    atomic_add,
    atomic_add_to,
    ballot,
    block_number,
    count_bits,
    quotient,
    shared_array,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import grid_thread, lane_number, lower_lanes, warp_sum
from fasttree_kernels.gpu.grow.nodes import order_of
from fasttree_kernels.gpu.node.state import Fit
from fasttree_kernels.gpu.node.target_range import clear_range, measure_outputs, widen_range

DRAW_BYTES = 4 * BLOCK_ROWS  # Shared memory for how often each row of a block was drawn.


class RowSample(Bundle):
    """Which rows each tree of a batch takes, and with what weights."""

    is_bootstrap: bool
    is_weighted: bool  # Without a bootstrap: the rows have `weights`.
    draws_by_weight: int  # With one: rows are drawn by their `running` shares.
    n_rows: int
    n_blocks: int  # Of rows.
    seeds: Array  # (n_trees,) int64
    block_draws: Array  # (n_trees, n_blocks) int64: how many draws fall in each block
    running: Array  # (n_rows,) float64: the share of its block's weight up to each row
    weights: Array  # (n_rows,) float64


def _draw_block(sample: RowSample, tree: int, block: int, n_rows: int, draws: Array) -> None:
    for row in range(lane_number(), n_rows, WARP):
        draws[row] = np.uint32(0)
    sync_warp()
    key = formulas.block_key(sample.seeds[tree], block)
    for number in range(lane_number(), sample.block_draws[block_number()], WARP):
        if sample.draws_by_weight:
            first_row = block * BLOCK_ROWS
            row = formulas.drawn_weighted_row(key, number, sample.running, first_row, n_rows)
        else:
            row = formulas.drawn_row(key, number, n_rows)
        atomic_add(draws, row, 1)
    sync_warp()


def _weight(sample: RowSample, draws: Array, first_row: int, row: int, n_rows: int) -> float:
    """The weight of a block's `row` in this tree, or 0 past the block's end."""
    if row >= n_rows:
        return 0.0
    if sample.is_bootstrap:
        return np.float64(draws[row])
    elif sample.is_weighted:
        return sample.weights[first_row + row]
    else:
        return 1.0


def count_entries(sample: RowSample, counts: Array) -> None:
    """Count each block's rows of positive weight. The running sums of `counts` are `firsts`."""
    tree = quotient(block_number(), sample.n_blocks)
    block = block_number() - tree * sample.n_blocks
    n_rows = min(BLOCK_ROWS, sample.n_rows - block * BLOCK_ROWS)
    draws = shared_array(np.uint32, 0)
    if sample.is_bootstrap:
        _draw_block(sample, tree, block, n_rows, draws)
    count = 0
    for row in range(lane_number(), n_rows, WARP):
        count += np.int64(_weight(sample, draws, block * BLOCK_ROWS, row, n_rows) > 0.0)
    count = warp_sum(count)
    if lane_number() == 0:
        counts[block_number() + 1] = count


def init_roots(sample: RowSample, firsts: Array, tasks: Array, n_trees: int) -> None:
    """A thread per tree. `tasks` must be zeroed."""
    tree = grid_thread()
    if tree < n_trees:
        task = tasks[tree]
        task.start = firsts[tree * sample.n_blocks]
        task.stop = firsts[(tree + 1) * sample.n_blocks]
        task.order = order_of(task.start, 0, 0)
        task.key = formulas.root_key(sample.seeds[tree])
        clear_range(task)
        task.lower = -np.inf
        task.upper = np.inf


def fill_entries(fit: Fit, sample: RowSample, firsts: Array, tasks: Array) -> None:
    """Write the entries, and find the roots' integer weights and one output's range."""
    scratch = fit.scratch
    tree = quotient(block_number(), sample.n_blocks)
    block = block_number() - tree * sample.n_blocks
    first_row = block * BLOCK_ROWS
    n_rows = min(BLOCK_ROWS, sample.n_rows - first_row)
    draws = shared_array(np.uint32, 0)
    if sample.is_bootstrap:
        _draw_block(sample, tree, block, n_rows, draws)
    next_entry = firsts[block_number()]
    lowest = np.inf
    highest = -np.inf
    total = 0
    for start in range(0, n_rows, WARP):
        row = start + lane_number()
        weight = _weight(sample, draws, first_row, row, n_rows)
        taken = ballot(weight > 0.0)
        if weight > 0.0:
            entry = next_entry + count_bits(taken & lower_lanes())
            scratch.rows[entry] = first_row + row
            if not fit.targets.is_multi_output:
                target = fit.targets.values[first_row + row]
                scratch.targets[entry] = target
                lowest = min(lowest, target)
                highest = max(highest, target)
            if fit.targets.has_float_weights:
                scratch.weights[entry] = weight
            else:
                if fit.targets.has_weights or entry == 0:
                    scratch.weights[entry] = np.int32(weight)
                total += np.int64(weight)
        next_entry += count_bits(taken)
    widen_range(tasks[tree], lowest, highest)
    total = warp_sum(total)
    if lane_number() == 0:
        atomic_add_to(tasks[tree].weight, total)


def measure_roots(fit: Fit, sample: RowSample, firsts: Array, tasks: Array) -> None:
    """For several outputs: find the range of each root's targets."""
    task = tasks[quotient(block_number(), sample.n_blocks)]
    measure_outputs(fit, task, firsts[block_number()], firsts[block_number() + 1])
