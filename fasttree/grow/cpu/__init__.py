"""The CPU back end: whole trees per thread, and several threads per tree when trees are few."""

import numpy as np

from fasttree.grow.cpu.layout import Layout
from fasttree.grow.cpu.levels import grow_on_threads
from fasttree.grow.cpu.worker import Workers
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import Trees

_ROWS_PER_JOB = 1 << 14  # Smaller trees share a call of the kernels.


def _grow_whole(layout: Layout, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    def grow_some(numbers: tuple[int, int]) -> Trees:
        first, last = numbers
        with workers.lend() as worker:
            trees = worker.grow_trees(seeds[first:last])
        layout.plan.on_progress(last - first)
        return trees

    n_threads = layout.n_threads
    n_jobs = n_threads * -(-len(seeds) * layout.n_rows // (n_threads * _ROWS_PER_JOB))
    return run_jobs(grow_some, even_ranges(len(seeds), n_jobs) if len(seeds) else [], n_threads)


def _count_trees_at_once(layout: Layout) -> int:
    """Each tree that is growing holds its own list of the rows."""
    spare_bytes = layout.plan.spare_bytes - layout.data.columns.nbytes
    return int(min(layout.n_threads, 1 + max(0, spare_bytes) / (TREE_ROW_BYTES * layout.n_rows)))


def _grow_by_levels(layout: Layout, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    n_at_once = min(len(seeds), _count_trees_at_once(layout))

    def grow_one(seed: int) -> Trees:
        tree = grow_on_threads(layout, seed, -(-layout.n_threads // n_at_once), workers)
        layout.plan.on_progress(1)
        return tree

    return run_jobs(grow_one, seeds.tolist(), n_at_once)


def grow(plan: Plan) -> Trees:
    layout, seeds = Layout(plan), plan.seeds.astype(np.int64)
    n_even = len(seeds)
    if layout.is_worth_sharing():
        n_even -= len(seeds) % layout.n_threads
    # A kernel call takes at least one whole node, so huge ones go by levels even on one thread.
    is_huge = layout.n_rows > layout.most_rows_per_call()
    is_tight = TREE_ROW_BYTES * layout.n_rows * layout.n_threads > plan.spare_bytes
    grow_even = _grow_by_levels if is_huge or is_tight else _grow_whole
    workers = Workers(layout)
    trees = grow_even(layout, workers, seeds[:n_even]) + _grow_by_levels(
        layout, workers, seeds[n_even:]
    )
    del workers
    return join_trees(trees, plan.n_threads)
