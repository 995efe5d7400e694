"""The CPU back end: whole trees per thread, and several threads per tree when trees are few."""

import threading

from fasttree.grow.cpu.layout import Layout
from fasttree.grow.cpu.levels import grow_on_threads
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees
from fasttree.threads import run_jobs
from fasttree_kernels.records import Trees


def grow(plan: Plan) -> Trees:
    layout = Layout(plan)
    seeds = plan.seeds.tolist()
    n_whole = len(seeds)
    if layout.is_worth_sharing():
        n_whole -= len(seeds) % plan.n_threads
    workers: dict[int, Worker] = {}

    def own_worker() -> Worker:
        thread = threading.get_ident()
        if thread not in workers:
            workers[thread] = Worker(layout)
        return workers[thread]

    def grow_whole(seed: int) -> Trees:
        tree = own_worker().grow_tree(seed)
        plan.on_progress(1)
        return tree

    def grow_shared(seed: int) -> Trees:
        n_threads = -(-plan.n_threads // (len(seeds) - n_whole))
        tree = grow_on_threads(layout, seed, n_threads, own_worker)
        plan.on_progress(1)
        return tree

    trees = run_jobs(grow_whole, seeds[:n_whole], plan.n_threads)
    workers.clear()
    trees += run_jobs(grow_shared, seeds[n_whole:], plan.n_threads)
    workers.clear()
    return join_trees(trees, plan.n_threads)
