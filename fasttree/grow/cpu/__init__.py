"""The CPU back end: whole trees per thread, and several threads per tree when trees are few."""

import math
from functools import partial

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.merged import MergedWorker, merge_rows
from fasttree.grow.cpu.sparse_worker import SparseWorker
from fasttree.grow.cpu.threaded import grow_on_threads
from fasttree.grow.cpu.worker import Workers
from fasttree.grow.memory import TREE_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import Trees

_ROWS_PER_JOB = 1 << 16  # Smaller trees share a call of the kernels.


def _grow_whole_trees(context: CpuContext, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    """Grow each tree on one thread."""
    if not len(seeds):
        return []

    def grow_some(numbers: tuple[int, int]) -> Trees:
        start, stop = numbers
        with workers.lend() as worker:
            trees = worker.grow_trees(seeds[start:stop])
        context.request.on_progress(stop - start)
        return trees

    n_threads = context.n_threads
    jobs_per_thread = math.ceil(len(seeds) * context.n_rows / (n_threads * _ROWS_PER_JOB))
    return run_jobs(grow_some, even_ranges(len(seeds), n_threads * jobs_per_thread), n_threads)


def _count_trees_at_once(context: CpuContext) -> int:
    """How many trees have room to grow, each with its own row entries."""
    spare_bytes = max(0, context.request.spare_bytes - context.data.bins.by_column.nbytes)
    return int(min(context.n_threads, 1 + spare_bytes / (TREE_ROW_BYTES * context.n_rows)))


def _grow_depthwise(context: CpuContext, workers: Workers, seeds: np.ndarray) -> list[Trees]:
    """Grow each tree on its share of the threads."""
    if not len(seeds):
        return []
    n_at_once = min(len(seeds), _count_trees_at_once(context))
    threads_per_tree = math.ceil(context.n_threads / n_at_once)

    def grow_one(seed: int) -> Trees:
        tree = grow_on_threads(context, seed, threads_per_tree, workers)
        context.request.on_progress(1)
        return tree

    return run_jobs(grow_one, seeds.tolist(), n_at_once)


def grow_in(context: CpuContext) -> list[Trees]:
    """Grow the trees of a context's request, in groups."""
    request = context.request
    seeds = request.seeds.astype(np.int64)
    if context.is_sparse:
        return _grow_whole_trees(context, Workers(context, SparseWorker), seeds)
    # The trees that are left over when each thread has had as many are shared.
    n_even = len(seeds)
    if context.is_worth_sharing():
        n_even -= len(seeds) % context.n_threads
    # A call of `grow_subtrees` takes at least a whole node. The depthwise driver can cut a node
    # into short calls, and needs less memory, so it also serves single threads.
    is_huge = context.n_rows > context.max_rows_per_call()
    lacks_memory = TREE_ROW_BYTES * context.n_rows * context.n_threads > request.spare_bytes
    grow_even = _grow_depthwise if is_huge or lacks_memory else _grow_whole_trees
    workers = Workers(context)
    even_trees = grow_even(context, workers, seeds[:n_even])
    return even_trees + _grow_depthwise(context, workers, seeds[n_even:])


def grow(request: GrowRequest) -> Trees:
    merged = merge_rows(request)
    if merged is None:
        return join_trees(grow_in(CpuContext(request)), request.n_threads)
    context = CpuContext(merged.request)
    workers = Workers(context, partial(MergedWorker, merged))
    groups = _grow_whole_trees(context, workers, request.seeds.astype(np.int64))
    return join_trees(groups, request.n_threads)
