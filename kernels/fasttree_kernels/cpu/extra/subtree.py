"""Grow subtrees of extra trees, depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import after, get, has_avx512, keep_loops_rolled
from fasttree_kernels.cpu.extra.partition import partition_by_lane
from fasttree_kernels.cpu.extra.search import search_lanes
from fasttree_kernels.cpu.extra.small import copy_rows
from fasttree_kernels.cpu.extra.state import Lanes
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.stack import push_children, take_task
from fasttree_kernels.cpu.node.feature_sampling import revive_features
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import STACK_SIZE, FitData, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.split.scan import describe_node

CELLS_PER_CALL = 50_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


@inlined
def count_cells(data: FitData, rows: NodeRows, n_planes: int) -> int:
    """The work of searching a node, with its fixed costs."""
    return (rows.n_rows + n_planes + 32) * (data.params.max_features + 8)


@wide_kernel
def grow_extra_subtrees(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    lanes: Lanes,
    subtrees: Subtrees,
    output: TreeOutput,
) -> bool:
    """`grow_subtrees` for random thresholds, one output, and no `data.features`."""
    keep_loops_rolled()
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    lanes = bundle(lanes)
    subtrees = bundle(subtrees)
    output = bundle(output)
    task = get(subtrees.stack, STACK_SIZE)
    split = scratch.split
    first_copied = stop_copied = 0  # The entries whose rows are in `lanes.small`.
    n_cells = 0
    while n_cells < CELLS_PER_CALL:
        if not take_task(subtrees, output, task):
            return True
        rows = bundle(rows_of(subtrees.entries, task))
        revive_features(scratch.sampler, task.n_dead)
        if open_node(data, rows):
            is_copied = (first_copied <= task.start) & (task.stop <= stop_copied)
            if (rows.n_rows <= lanes.small.max_rows) & (not is_copied):
                copy_rows(data.bins, lanes, rows)
                first_copied = task.start
                stop_copied = task.stop
            n_planes = criterion.layout.list_planes(data.targets, scratch, rows)
            n_cells += count_cells(data, rows, n_planes)
            node = bundle(describe_node(data, scratch, rows, n_planes, scratch.batch.histogram))
            leader = search_lanes(criterion, data, scratch, lanes, node)
            if split.score > -np.inf and not split.is_weak:
                sides = after(lanes.sides, leader.first_side)
                spare = subtrees.spare_entries
                n_left = partition_by_lane(rows, sides, leader.lane, spare, has_avx512())
                push_children(data.bins, scratch, subtrees, task, n_left, output)
                continue
        write_leaf(criterion, data.targets, scratch, rows, output)
    return False
