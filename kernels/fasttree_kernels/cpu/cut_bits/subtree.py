"""Grow subtrees from the rows' bits, depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import wide_kernel
from fasttree_kernels.cpu.compiler.simd import after, get, has_avx512, keep_loops_rolled, lane
from fasttree_kernels.cpu.cut_bits.search import BitLanes, copy_words, search_bits
from fasttree_kernels.cpu.extra.partition import partition_by_lane
from fasttree_kernels.cpu.extra.subtree import CELLS_PER_CALL, count_cells
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.stack import push_children, take_task
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.rows import rows_of
from fasttree_kernels.cpu.node.state import STACK_SIZE, FitData, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.split.scan import describe_node


@wide_kernel
def grow_bit_subtrees(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    lanes: BitLanes,
    subtrees: Subtrees,
    output: TreeOutput,
) -> bool:
    """`grow_subtrees` for the best thresholds, one output, and no `data.features`."""
    keep_loops_rolled()
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    lanes = bundle(lanes)
    subtrees = bundle(subtrees)
    output = bundle(output)
    task = get(subtrees.stack, STACK_SIZE)
    split = scratch.split
    n_cells = 0
    while n_cells < CELLS_PER_CALL:
        if not take_task(subtrees, output, task):
            return True
        rows = bundle(rows_of(subtrees.entries, task))
        if open_node(data, rows):
            parting = copy_words(lanes, rows)
            if lane(parting, 0) | lane(parting, 1):
                n_planes = criterion.layout.list_planes(data.targets, scratch, rows)
                n_cells += count_cells(data, rows, n_planes)
                node = bundle(describe_node(data, scratch, rows, n_planes, scratch.batch.histogram))
                side, best = search_bits(criterion, data, scratch.sampler, lanes, node, parting)
                if split.score > -np.inf and not split.is_weak:
                    sides = after(lanes.sides, side)
                    spare = subtrees.spare_entries
                    n_left = partition_by_lane(rows, sides, best, spare, has_avx512())
                    push_children(data.bins, scratch, subtrees, task, n_left, output)
                    continue
        write_leaf(criterion, data.targets, scratch, rows, output)
    return False
