"""The CUDA back end: many trees grow at once, a level per round of launches."""

from fasttree.device import current_device, explaining_memory
from fasttree.grow.cuda.finish import finish_trees
from fasttree.grow.cuda.layout import Layout
from fasttree.grow.cuda.levels import grow_levels
from fasttree.grow.cuda.roots import plant
from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges
from fasttree_kernels.records import ABSOLUTE, Trees


def grow(plan: Plan) -> Trees:
    if plan.rules.criterion == ABSOLUTE:
        raise ValueError("backend='cuda' has no criterion='absolute_error'; use backend='cpu'.")
    batches = []
    with explaining_memory():
        layout = Layout(plan, current_device())
        n_trees = len(plan.seeds)
        for first, last in even_ranges(n_trees, -(-n_trees // layout.most_trees)):
            batches.append(_grow_batch(layout, first, last))
            plan.on_progress(last - first)
    return join_trees(batches, plan.n_threads)


def _grow_batch(layout: Layout, first: int, last: int) -> Trees:
    fit, roots = plant(layout, layout.plan.seeds[first:last])
    root_orders = roots.column("order")[: last - first].copy()
    return finish_trees(layout, fit, *grow_levels(layout, fit, roots), root_orders)
