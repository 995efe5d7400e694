"""Set a split's threshold some nodes later, once its two values are in the cache.

Waiting for them would double a small node's time.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.records import NO_ROW, PendingThreshold
from fasttree_kernels.cpu.node.state import MAX_PENDING, Scratch, TreeOutput
from fasttree_kernels.cpu.split.best_split import threshold_between_rows


@inlined
def _set_threshold(bins: DenseBins, pending: PendingThreshold, nodes: np.ndarray) -> None:
    if pending.below_row != NO_ROW:
        get(nodes, pending.node).value = threshold_between_rows(
            bins, pending.feature, pending.below_row, pending.above_row
        )
        pending.below_row = NO_ROW


@inlined
def defer_threshold(
    bins: DenseBins,
    scratch: Scratch,
    node: int,
    feature: int,
    below_row: int,
    above_row: int,
    output: TreeOutput,
) -> None:
    """Start to load the values of the rows on either side of a split, and set an older one."""
    pending = get(scratch.pending, (output.progress.n_nodes >> 1) & (MAX_PENDING - 1))
    _set_threshold(bins, pending, output.nodes)
    column = bundle(bins.values_of(feature))
    column.prefetch(below_row)
    column.prefetch(above_row)
    pending.node = node
    pending.feature = feature
    pending.below_row = below_row
    pending.above_row = above_row


@inlined
def set_deferred_thresholds(bins: DenseBins, scratch: Scratch, output: TreeOutput) -> None:
    for number in range(MAX_PENDING):
        _set_threshold(bins, get(scratch.pending, number), output.nodes)
