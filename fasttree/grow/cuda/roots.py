"""Draw a batch's rows on the card."""

import numpy as np

from fasttree.device import Launch
from fasttree.grow.cuda.layout import Layout
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.gpu import bootstrap as kernels
from fasttree_kernels.gpu.language import WARP, Bundle, Records
from fasttree_kernels.gpu.state import TASK


def plant(layout: Layout, seeds: np.ndarray) -> tuple[Bundle, Records]:
    """The kernels' `fit` with its items filled, and the roots, padded to an even number."""
    device, bootstrap = layout.device, layout.plan.bootstrap
    n_trees, n_blocks = len(seeds), -(-layout.n_rows // BLOCK_ROWS)
    block_draws = [bootstrap.block_draws(seed) for seed in seeds] if bootstrap else []
    sample = Bundle(
        is_drawn=bootstrap is not None,
        is_weighted=len(layout.weights) > 0,
        by_weight=len(layout.running),
        n_rows=layout.n_rows,
        n_blocks=n_blocks,
        seeds=device.upload(seeds.astype(np.int64)),
        block_draws=device.upload(np.array(block_draws, np.int64)),
        running=layout.running,
        weights=layout.weights,
    )
    launch = Launch(n_trees * n_blocks, WARP, kernels.DRAW_BYTES if bootstrap else 0)
    counts = device.xp.zeros(n_trees * n_blocks + 1, np.int64)
    device.run(kernels.count_items, launch, sample, counts)
    firsts = counts.cumsum()
    roots = device.records(n_trees + n_trees % 2, TASK, zeroed=True)
    device.run(kernels.plant_roots, Launch.covering(n_trees), sample, firsts, roots, n_trees)
    fit = layout.bundle(int(firsts[-1]))
    device.run(kernels.fill_items, launch, fit, sample, firsts, roots)
    if fit.has_outputs:
        device.run(kernels.measure_roots, launch, fit, sample, firsts, roots)
    return fit, roots
