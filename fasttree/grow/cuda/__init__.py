"""The CUDA back end: many trees grow at once, by one depth per round of launches."""

import numpy as np

from fasttree.device import ceil_div, current_device, explaining_memory
from fasttree.grow.cuda.context import GpuContext
from fasttree.grow.cuda.depthwise import grow_depthwise
from fasttree.grow.cuda.finish import finish_trees
from fasttree.grow.cuda.roots import init_roots
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees, shorten_level_sets
from fasttree.threads import even_ranges
from fasttree_kernels.records import Trees


def grow(request: GrowRequest) -> Trees:
    """Grow one tree per seed, in batches that fit the device's memory."""
    criterion = request.criterion
    if not criterion.runs_on_gpu:
        raise ValueError(f"backend='cuda' has no criterion={criterion.name!r}; use backend='cpu'.")
    batches = []
    with explaining_memory():
        context = GpuContext(request, current_device())
        n_trees = len(request.seeds)
        for first, stop in even_ranges(n_trees, ceil_div(n_trees, context.limits.max_trees)):
            batches.append(_grow_batch(context, first, stop))
            request.on_progress(stop - first)
    return join_trees(batches, request.n_threads)


def _grow_batch(context: GpuContext, first: int, stop: int) -> Trees:
    fit, roots = init_roots(context, context.request.seeds[first:stop])
    root_orders = roots.column("order")[: stop - first].copy()
    finished, sets = grow_depthwise(context, fit, roots)
    trees = finish_trees(context, fit, finished, sets, root_orders)
    return shorten_level_sets(trees, np.diff(context.request.bins.edges.starts))
