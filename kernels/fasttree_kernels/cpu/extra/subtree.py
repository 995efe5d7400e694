"""Grow subtrees of extra trees, depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel, wide_kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, keep_loops_rolled
from fasttree_kernels.cpu.extra.groups import N_LANES
from fasttree_kernels.cpu.extra.search import Lanes, search_lanes
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.partition import _send_entry, copy_entries
from fasttree_kernels.cpu.grow.stack import push_children, take_task
from fasttree_kernels.cpu.node.feature_sampling import revive_features
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import STACK_SIZE, FitData, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.split.scan import describe_node

_CELLS_PER_CALL = 50_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


@inlined
def _partition(
    rows: NodeRows, row_sides: np.ndarray, number: int, spare_entries: np.ndarray
) -> int:
    """Send a node's rows to the sides of a cut in one lane, and return how many go left."""
    n_rows = rows.n_rows
    sides = rows.entries, spare_entries
    n_left = 0
    for position in range(n_rows):
        goes_left = (int64(get(row_sides, position)) >> number) & 1
        _send_entry(rows.entries, position, n_rows, n_left, sides)
        n_left += goes_left
    copy_entries(spare_entries, n_rows - 1, -1, n_rows - n_left, after(rows.entries, n_left))
    return n_left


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
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if not take_task(subtrees, output, task):
            return True
        rows = bundle(rows_of(subtrees.entries, task))
        revive_features(scratch.sampler, task.n_dead)
        if open_node(data, rows):
            n_planes = criterion.layout.list_planes(data.targets, scratch, rows)
            n_cells += (rows.n_rows + n_planes + 32) * (data.params.max_features + 8)
            node = bundle(describe_node(data, scratch, rows, n_planes, scratch.batch.histogram))
            place, number = search_lanes(criterion, data, scratch, lanes, node)
            if split.score > -np.inf and not split.is_weak:
                row_sides = after(lanes.side_bytes, 4 * place)
                n_left = _partition(rows, row_sides, number, subtrees.spare_entries)
                push_children(data.bins, scratch, subtrees, task, n_left, output)
                continue
        write_leaf(criterion, data.targets, scratch, rows, output)
    return False
