"""Draw a batch's rows on the card."""

import numpy as np

from fasttree.device import Launch
from fasttree.grow.cuda.context import GpuContext
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.gpu import bootstrap as kernels
from fasttree_kernels.gpu.compiler.language import WARP, Bundle, Records
from fasttree_kernels.gpu.state import TASK


def plant(context: GpuContext, seeds: np.ndarray) -> tuple[Bundle, Records]:
    """The kernels' `fit` with its items filled, and the roots, padded to an even number."""
    device = context.device
    bootstrap = context.request.bootstrap
    n_trees = len(seeds)
    n_blocks = -(-context.n_rows // BLOCK_ROWS)
    block_draws = [bootstrap.block_draws(seed) for seed in seeds] if bootstrap else []
    sample = Bundle(
        is_drawn=bootstrap is not None,
        is_weighted=len(context.weights) > 0,
        by_weight=len(context.running),
        n_rows=context.n_rows,
        n_blocks=n_blocks,
        seeds=device.upload(seeds.astype(np.int64)),
        block_draws=device.upload(np.array(block_draws, np.int64)),
        running=context.running,
        weights=context.weights,
    )
    launch = Launch(n_trees * n_blocks, WARP, kernels.DRAW_BYTES if bootstrap else 0)
    counts = device.xp.zeros(n_trees * n_blocks + 1, np.int64)
    device.run(kernels.count_items, launch, sample, counts)
    firsts = counts.cumsum()
    roots = device.records(n_trees + n_trees % 2, TASK, zeroed=True)
    device.run(kernels.plant_roots, Launch.covering(n_trees), sample, firsts, roots, n_trees)
    fit = context.bundle(int(firsts[-1]))
    device.run(kernels.fill_items, launch, fit, sample, firsts, roots)
    if fit.has_outputs:
        device.run(kernels.measure_roots, launch, fit, sample, firsts, roots)
    return fit, roots
