"""The CPU back end: whole trees per thread, and several threads per tree when trees are few."""

import threading

import numpy as np

from fasttree.grow.cpu.layout import Layout
from fasttree.grow.cpu.levels import grow_on_threads
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import Trees

_ROWS_PER_JOB = 1 << 14  # Smaller trees share a call of the kernels.


def grow(plan: Plan) -> Trees:
    layout = Layout(plan)
    seeds = plan.seeds.astype(np.int64)
    n_whole = len(seeds)
    if layout.is_worth_sharing():
        n_whole -= len(seeds) % plan.n_threads
    workers: dict[int, Worker] = {}

    def own_worker() -> Worker:
        thread = threading.get_ident()
        if thread not in workers:
            workers[thread] = Worker(layout)
        return workers[thread]

    def grow_whole(numbers: tuple[int, int]) -> Trees:
        first, last = numbers
        trees = own_worker().grow_trees(seeds[first:last])
        plan.on_progress(last - first)
        return trees

    def grow_shared(seed: int) -> Trees:
        n_threads = -(-plan.n_threads // (len(seeds) - n_whole))
        tree = grow_on_threads(layout, seed, n_threads, own_worker)
        plan.on_progress(1)
        return tree

    n_jobs = plan.n_threads * -(-n_whole * layout.n_rows // (plan.n_threads * _ROWS_PER_JOB))
    trees = run_jobs(grow_whole, even_ranges(n_whole, n_jobs) if n_whole else [], plan.n_threads)
    workers.clear()
    trees += run_jobs(grow_shared, seeds[n_whole:].tolist(), plan.n_threads)
    workers.clear()
    return join_trees(trees, plan.n_threads)
