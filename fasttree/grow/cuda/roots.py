"""Draw a batch's rows on the device, and make its roots."""

import numpy as np

from fasttree.device import Launch, ceil_div
from fasttree.grow.cuda.context import GpuContext
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.gpu.compiler.language import WARP, Records
from fasttree_kernels.gpu.grow import bootstrap as kernels
from fasttree_kernels.gpu.node.state import TASK, Fit


def _row_sample(context: GpuContext, seeds: np.ndarray) -> kernels.RowSample:
    bootstrap = context.request.bootstrap
    block_draws = [bootstrap.block_draws(seed) for seed in seeds] if bootstrap else []
    return kernels.RowSample(
        is_bootstrap=bootstrap is not None,
        is_weighted=len(context.row_weights) > 0,
        draws_by_weight=int(len(context.running_shares) > 0),
        n_rows=context.n_rows,
        n_blocks=ceil_div(context.n_rows, BLOCK_ROWS),
        seeds=context.device.upload(seeds.astype(np.int64)),
        block_draws=context.device.upload(np.array(block_draws, np.int64)),
        running=context.running_shares,
        weights=context.row_weights,
    )


def init_roots(context: GpuContext, seeds: np.ndarray) -> tuple[Fit, Records]:
    """The kernels' `Fit` with its entries filled, and the roots' tasks, padded to an even count."""
    device = context.device
    n_trees = len(seeds)
    sample = _row_sample(context, seeds)
    shared_bytes = kernels.DRAW_BYTES if sample.is_bootstrap else 0
    by_block = Launch(n_trees * sample.n_blocks, WARP, shared_bytes)

    counts = device.xp.zeros(by_block.n_blocks + 1, np.int64)
    device.run(kernels.count_entries, by_block, sample, counts)
    firsts = counts.cumsum()
    roots = device.records(n_trees + n_trees % 2, TASK, zeroed=True)
    device.run(kernels.init_roots, Launch.covering(n_trees), sample, firsts, roots, n_trees)

    fit = context.make_fit(int(firsts[-1]))
    device.run(kernels.fill_entries, by_block, fit, sample, firsts, roots)
    if fit.targets.is_multi_output:
        device.run(kernels.measure_roots, by_block, fit, sample, firsts, roots)
    return fit, roots
