"""Grow subtrees depth first on one thread. Nearly all of a fit's time is spent in this kernel."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, keep_loops_rolled
from fasttree_kernels.cpu.compiler.structs import copy_record
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.partition import partition_node
from fasttree_kernels.cpu.grow.presorted import grow_presorted
from fasttree_kernels.cpu.grow.stack import has_room_for_set, push_children, take_task
from fasttree_kernels.cpu.grow.thresholds import defer_threshold, set_deferred_thresholds
from fasttree_kernels.cpu.histogram.build import build_histogram, subtract
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import revive_features
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.records import NO_FEATURE
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import (
    STACK_SIZE,
    FitData,
    Scratch,
    Subtrees,
    TreeOutput,
)
from fasttree_kernels.cpu.split.best_split import lacks_threshold
from fasttree_kernels.cpu.split.scan import describe_node
from fasttree_kernels.cpu.split.search import search_node
from fasttree_kernels.cpu.split.tiny import search_tiny_node

_CELLS_PER_CALL = 20_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


@inlined
def _find_split(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    rows: NodeRows,
    n_planes: int,
    kept_histogram: np.ndarray,
) -> bool:
    """Write an open node's best split to `scratch.split`; return whether it is worth making."""
    task = rows.task
    if rows.n_rows >= data.tuning.min_kept_rows and not task.has_histogram:
        n_slots = data.bins.count_kept_slots(rows.n_rows)
        build_histogram(criterion.layout, data, scratch, rows, n_planes, kept_histogram, n_slots)
        task.has_histogram = True
    node = bundle(describe_node(data, scratch, rows, n_planes, kept_histogram))
    scratch.window.state.coded_feature = NO_FEATURE
    is_tiny = rows.n_rows <= data.tuning.max_tiny_rows
    n_draws = data.params.max_features
    if is_tiny:
        n_draws = search_tiny_node(criterion, data, scratch, node)
    if n_draws:
        search_node(criterion, data, scratch, node, 0, n_draws, is_tiny)
    return scratch.split.score > -np.inf and not scratch.split.is_weak


@inlined
def _split_node(
    bins: DenseBins, scratch: Scratch, subtrees: Subtrees, rows: NodeRows, output: TreeOutput
) -> None:
    """Partition a node's rows, write its split, and push its children: the smaller one on top."""
    task = rows.task
    split = scratch.split
    if lacks_threshold(split):
        defer_threshold(
            bins, scratch, task.node, split.feature, split.below_row, split.above_row, output
        )
    n_left = partition_node(bins, scratch, rows, subtrees.spare_entries)
    push_children(bins, scratch, subtrees, task, n_left, output)


@inlined
def _hand_histogram_down(
    layout: Layout,
    data: FitData,
    scratch: Scratch,
    subtrees: Subtrees,
    n_waiting: int,
    n_planes: int,
) -> None:
    """Build the smaller child's histogram, and subtract it from the parent's for the larger child.

    The children are the top two of `n_waiting` tasks. Nothing is done unless the larger one will
    use its histogram, and there is room for one more.
    """
    larger = get(subtrees.stack, n_waiting - 2)
    smaller = get(subtrees.stack, n_waiting - 1)
    length = len(scratch.batch.histogram)
    if (
        larger.stop - larger.start < max(data.tuning.min_kept_rows, data.params.min_samples_split)
        or larger.depth >= data.params.max_depth
        or (larger.histogram_number + 2) * length > len(scratch.kept_histograms)
    ):
        return
    parent_histogram = after(scratch.kept_histograms, larger.histogram_number * length)
    smaller_histogram = after(parent_histogram, length)
    rows = bundle(rows_of(subtrees.entries, smaller))
    n_slots = data.bins.count_kept_slots(larger.stop - larger.start)
    build_histogram(layout, data, scratch, rows, n_planes, smaller_histogram, n_slots)
    subtract(layout, scratch.planes, n_planes, parent_histogram, smaller_histogram, n_slots)
    larger.has_histogram = True
    smaller.has_histogram = rows.n_rows >= data.tuning.min_kept_rows
    smaller.histogram_number += 1
    scratch.path_counts.subtractions += 1


@kernel
def grow_subtrees(
    criterion: Criterion, data: FitData, scratch: Scratch, subtrees: Subtrees, output: TreeOutput
) -> bool:
    """Go on growing the subtrees for a while, and return whether all are done.

    `output.progress` and the stack hold what the next call needs to go on. It also stops if the
    window or `output.level_sets` has too little room, which the caller must then make.
    """
    keep_loops_rolled()
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    subtrees = bundle(subtrees)
    output = bundle(output)
    layout = criterion.layout
    task = get(subtrees.stack, STACK_SIZE)
    window = scratch.window
    is_done = False
    n_cells = 0
    while n_cells < _CELLS_PER_CALL and has_room_for_set(scratch, output):
        is_done = not take_task(subtrees, output, task)
        if is_done:
            break
        rows = bundle(rows_of(subtrees.entries, task))
        revive_features(scratch.sampler, task.n_dead)
        if open_node(data, rows):
            n_planes = layout.list_planes(data.targets, scratch, rows)
            n_cells += (rows.n_rows + 32) * (data.params.max_features + 4) * n_planes
            if grow_presorted(criterion, data, scratch, subtrees, rows, n_planes, output):
                continue
            histogram_start = task.histogram_number * len(scratch.batch.histogram)
            kept_histogram = after(scratch.kept_histograms, histogram_start)
            is_worth_making = _find_split(criterion, data, scratch, rows, n_planes, kept_histogram)
            if window.state.needed_rows > len(window.positions):
                copy_record(task, get(subtrees.stack, output.progress.n_waiting))
                output.progress.n_waiting += 1
                break
            if is_worth_making:
                _split_node(data.bins, scratch, subtrees, rows, output)
                if task.has_histogram:
                    n_waiting = output.progress.n_waiting
                    _hand_histogram_down(layout, data, scratch, subtrees, n_waiting, n_planes)
                continue
        write_leaf(criterion, data.targets, scratch, rows, output)
    set_deferred_thresholds(data.bins, scratch, output)
    return is_done
