"""The CUDA back end: many trees grow at once, a level per round of launches."""

from fasttree.criteria import ABSOLUTE_ERROR
from fasttree.device import current_device, explaining_memory
from fasttree.grow.cuda.context import GpuContext
from fasttree.grow.cuda.depthwise import grow_levels
from fasttree.grow.cuda.finish import finish_trees
from fasttree.grow.cuda.roots import plant
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree.threads import even_ranges
from fasttree_kernels.records import Trees


def grow(request: GrowRequest) -> Trees:
    if request.criterion == ABSOLUTE_ERROR:
        raise ValueError("backend='cuda' has no criterion='absolute_error'; use backend='cpu'.")
    batches = []
    with explaining_memory():
        context = GpuContext(request, current_device())
        n_trees = len(request.seeds)
        for first, last in even_ranges(n_trees, -(-n_trees // context.most_trees)):
            batches.append(_grow_batch(context, first, last))
            request.on_progress(last - first)
    return join_trees(batches, request.n_threads)


def _grow_batch(context: GpuContext, first: int, last: int) -> Trees:
    fit, roots = plant(context, context.request.seeds[first:last])
    root_orders = roots.column("order")[: last - first].copy()
    return finish_trees(context, fit, *grow_levels(context, fit, roots), root_orders)
