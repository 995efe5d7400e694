"""The roots of trees: their tasks and their row entries."""

import math

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.sampler import Sampler
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.cpu.grow.roots import fill_entries, fill_roots, start_roots
from fasttree_kernels.cpu.node.records import ROW_ENTRY, TASK
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD
from fasttree_kernels.formulas import BLOCK_ROWS

_MIN_ROWS_PER_THREAD = 1 << 15


def empty_entries(n_entries: int) -> np.ndarray:
    """Room for row entries, and for the kernels to read past the last."""
    return np.empty(n_entries + LOOK_AHEAD, ROW_ENTRY)


def new_roots(seeds: np.ndarray, integer_weight: int) -> np.ndarray:
    """A TASK for each int64 seed, without rows or scales."""
    roots = np.zeros(len(seeds), TASK)
    start_roots(seeds, integer_weight, roots)
    return roots


def _fill_on_threads(
    context: CpuContext, seed: int, weights: np.ndarray, entries: np.ndarray, n_threads: int
) -> int:
    """Write one tree's entries, a range of rows per thread; return how many there are."""
    bootstrap = context.request.bootstrap
    block_draws = bootstrap.block_draws(seed) if bootstrap else np.empty(0, np.int64)
    n_blocks = math.ceil(context.n_rows / BLOCK_ROWS)
    blocks = even_ranges(n_blocks, n_threads, _MIN_ROWS_PER_THREAD // BLOCK_ROWS)
    ranges = [
        (start * BLOCK_ROWS, min(stop * BLOCK_ROWS, context.n_rows)) for start, stop in blocks
    ]

    def count_entries(rows: tuple[int, int]) -> int:
        start, stop = rows
        if bootstrap:
            count_draws(seed, block_draws, bootstrap.running[start:], start, weights[start:stop])
        return int(np.count_nonzero(weights[start:stop])) if len(weights) else stop - start

    counts = run_jobs(count_entries, ranges, n_threads)

    def fill(job: int) -> None:
        fill_entries(context.first_targets, weights, *ranges[job], entries[sum(counts[:job]) :])

    run_jobs(fill, range(len(ranges)), n_threads)
    return sum(counts)


def _fill_sampled(
    context: CpuContext, sampler: Sampler, seeds: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    roots = new_roots(seeds, 0)
    stop = 0
    for root, seed in zip(roots, seeds, strict=True):
        draws = sampler.row_draws(seed)
        start = stop
        stop += fill_entries(context.first_targets, draws, 0, context.n_rows, entries[start:])
        root["start"] = start
        root["stop"] = stop
        root["weight"] = entries["weight"][start:stop].sum(dtype=np.int64)
    return roots


def init_roots(
    context: CpuContext, seeds: np.ndarray, entries: np.ndarray, n_threads: int = 1
) -> np.ndarray:
    """Lay the row entries of a tree for each seed end to end, and return their TASK roots.

    Several threads share the rows of a lone tree. Otherwise one call of a kernel does all trees.
    """
    if sampler := context.request.sampler:
        return _fill_sampled(context, sampler, seeds, entries)
    bootstrap = context.request.bootstrap
    roots = new_roots(seeds, context.total_integer_weight)
    weights = np.empty(context.n_rows, np.uint32) if bootstrap else context.integer_weights
    if len(seeds) == 1 and n_threads > 1:
        roots["stop"] = _fill_on_threads(context, int(seeds[0]), weights, entries, n_threads)
        return roots
    if bootstrap:
        draws = np.array([bootstrap.block_draws(seed) for seed in seeds]), bootstrap.running
    else:
        draws = np.empty((0, 0), np.int64), np.empty(0)
    fill_roots(seeds, draws, context.first_targets, weights, entries, roots)
    return roots
