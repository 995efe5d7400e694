"""Grow trees on sparse bins, depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, keep_loops_rolled
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.stack import has_room_for_set, push_children, take_task
from fasttree_kernels.cpu.histogram.build import block_of, load_block
from fasttree_kernels.cpu.histogram.totals import (
    clear_totals,
    list_planes_of_totals,
    locate_totals,
    subtract_totals,
)
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import STACK_SIZE, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.sparse.bins import SparseFitData
from fasttree_kernels.cpu.sparse.kept import (
    hand_histogram_down,
    owns_histogram,
    release_histogram,
    take_histogram,
)
from fasttree_kernels.cpu.sparse.partition import (
    note_positions,
    partition_sparse_rows,
    put_lowest_row_first,
)
from fasttree_kernels.cpu.sparse.search import search_sparse_node
from fasttree_kernels.cpu.split.best_split import lacks_threshold, threshold_between_rows
from fasttree_kernels.cpu.split.scan import describe_node

_STEPS_PER_CALL = 5_000_000  # Rows and draws. After them Python can see Ctrl-C.


@inlined
def _add_up_totals(layout: Layout, data: SparseFitData, scratch: Scratch, rows: NodeRows) -> None:
    block = scratch.block
    view = bundle(data.bins.view_by_row())
    totals = after(scratch.batch.histogram, locate_totals(layout, rows.task))
    clear_totals(layout, totals)
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, rows.n_rows, len(block.offsets)):
            block_rows = bundle(block_of(rows, start, block))
            load_block(layout, data, view, block_rows, sweep, block)
            for position in range(block_rows.n_rows):
                layout.add(totals, 0, block.stats_of(position))
    rows.task.has_histogram = True


@inlined
def _split_node(
    layout: Layout,
    data: SparseFitData,
    scratch: Scratch,
    subtrees: Subtrees,
    rows: NodeRows,
    output: TreeOutput,
) -> None:
    """Partition a node and push its children. The larger one's totals follow by subtraction."""
    bins = data.bins
    split = scratch.split
    if lacks_threshold(split):
        split.threshold = threshold_between_rows(
            bins, split.feature, split.below_row, split.above_row
        )
    n_left = partition_sparse_rows(bins, split, scratch.level_sides, subtrees.entries, rows)
    push_children(bins, scratch, subtrees, rows.task, n_left, output)

    larger = get(subtrees.stack, output.progress.n_waiting - 2)
    smaller = get(subtrees.stack, output.progress.n_waiting - 1)
    smaller.histogram_number += 1
    smaller_rows = bundle(rows_of(subtrees.entries, smaller))
    _add_up_totals(layout, data, scratch, smaller_rows)
    larger_totals = after(scratch.batch.histogram, locate_totals(layout, larger))
    smaller_totals = after(scratch.batch.histogram, locate_totals(layout, smaller))
    subtract_totals(layout, larger_totals, smaller_totals)
    larger.has_histogram = True
    if owns_histogram(bins, rows.task):
        hand_histogram_down(layout, data, scratch, larger, smaller_rows)


@kernel
def grow_sparse_trees(
    criterion: Criterion,
    data: SparseFitData,
    scratch: Scratch,
    subtrees: Subtrees,
    output: TreeOutput,
) -> bool:
    """`grow_subtrees` for `StoredBins`, and whole trees. The window must have room for all rows."""
    keep_loops_rolled()
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    subtrees = bundle(subtrees)
    output = bundle(output)
    layout = criterion.layout
    histogram = scratch.batch.histogram
    task = get(subtrees.stack, STACK_SIZE)
    n_steps = 0
    while n_steps < _STEPS_PER_CALL and has_room_for_set(scratch, output):
        if not take_task(subtrees, output, task):
            return True
        if task.depth == 0:
            note_positions(data.bins, subtrees.entries, task)
        if data.targets.n_outputs > 1 and data.targets.n_classes == 0:
            # Several outputs are centred on the first row, which must be dense growth's.
            put_lowest_row_first(data.bins, subtrees.entries, task)
        rows = bundle(rows_of(subtrees.entries, task))
        n_steps += rows.n_rows + data.params.max_features
        if open_node(data, rows):
            if not task.has_histogram:  # It has new scales.
                release_histogram(data.bins, task)
                _add_up_totals(layout, data, scratch, rows)
            totals = after(histogram, locate_totals(layout, task))
            n_planes = list_planes_of_totals(layout, totals, scratch.planes)
            node = bundle(describe_node(data, scratch, rows, n_planes, histogram))
            take_histogram(layout, data, scratch, node)
            search_sparse_node(criterion, data, scratch, node)
            if scratch.split.score > -np.inf and not scratch.split.is_weak:
                _split_node(layout, data, scratch, subtrees, rows, output)
                continue
        release_histogram(data.bins, task)
        write_leaf(criterion, data.targets, scratch, rows, output)
    return False
