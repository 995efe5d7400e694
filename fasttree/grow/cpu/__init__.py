"""The CPU back end: whole trees per thread, and several threads per tree when trees are few."""

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.threaded import grow_on_threads
from fasttree.grow.cpu.worker import Workers
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import Trees

_ROWS_PER_JOB = 1 << 14  # Smaller trees share a call of the kernels.


def _grow_whole(context: CpuContext, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    def grow_some(numbers: tuple[int, int]) -> Trees:
        first, last = numbers
        with workers.lend() as worker:
            trees = worker.grow_trees(seeds[first:last])
        context.request.on_progress(last - first)
        return trees

    n_threads = context.n_threads
    n_jobs = n_threads * -(-len(seeds) * context.n_rows // (n_threads * _ROWS_PER_JOB))
    return run_jobs(grow_some, even_ranges(len(seeds), n_jobs) if len(seeds) else [], n_threads)


def _count_trees_at_once(context: CpuContext) -> int:
    """Each tree that is growing holds its own list of the rows."""
    spare_bytes = context.request.spare_bytes - context.data.columns.nbytes
    return int(min(context.n_threads, 1 + max(0, spare_bytes) / (TREE_ROW_BYTES * context.n_rows)))


def _grow_by_levels(context: CpuContext, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    n_at_once = min(len(seeds), _count_trees_at_once(context))

    def grow_one(seed: int) -> Trees:
        tree = grow_on_threads(context, seed, -(-context.n_threads // n_at_once), workers)
        context.request.on_progress(1)
        return tree

    return run_jobs(grow_one, seeds.tolist(), n_at_once)


def grow(request: GrowRequest) -> Trees:
    context = CpuContext(request)
    seeds = request.seeds.astype(np.int64)
    n_even = len(seeds)
    if context.is_worth_sharing():
        n_even -= len(seeds) % context.n_threads
    # A kernel call takes at least one whole node, so huge ones go by levels even on one thread.
    is_huge = context.n_rows > context.most_rows_per_call()
    is_tight = TREE_ROW_BYTES * context.n_rows * context.n_threads > request.spare_bytes
    grow_even = _grow_by_levels if is_huge or is_tight else _grow_whole
    workers = Workers(context)
    trees = grow_even(context, workers, seeds[:n_even]) + _grow_by_levels(
        context, workers, seeds[n_even:]
    )
    del workers
    return join_trees(trees, request.n_threads)
