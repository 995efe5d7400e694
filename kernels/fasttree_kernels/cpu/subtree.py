"""Grow a subtree depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.histogram import build_histogram, list_planes, slot_width, subtract
from fasttree_kernels.cpu.items import open_node
from fasttree_kernels.cpu.jit import kernel
from fasttree_kernels.cpu.leaves import write_leaf
from fasttree_kernels.cpu.partition import copy_items, make_children, separate
from fasttree_kernels.cpu.search import search_node
from fasttree_kernels.cpu.simd import after, get, put
from fasttree_kernels.cpu.state import STACK_SIZE, Criterion, Data, Output, Work
from fasttree_kernels.records import Rules

_CELLS_PER_CALL = 20_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


@kernel
def grow_subtree(
    criterion: Criterion,
    data: Data,
    rules: Rules,
    work: Work,
    items: np.ndarray,
    spare: np.ndarray,
    stack: np.ndarray,
    splits: np.ndarray,
    kept: np.ndarray,
    output: Output,
) -> bool:
    """Grow the tasks that wait on `stack` for a while; return whether all are done.

    spare   as long as the first task's items
    stack   (STACK_SIZE + 1,) TASK; the last one is the task in hand
    splits  (1,) SPLIT
    kept    (n, histogram length) int64. A task may use these from its own `kept` on.
    """
    counters, task, split = work.counters[0], stack[STACK_SIZE], splits[0]
    all_kept, kept_length = kept.reshape(-1), kept.shape[1]
    n_cells = 0
    while counters.n_waiting and n_cells < _CELLS_PER_CALL:
        counters.n_waiting -= 1
        put(stack, STACK_SIZE, get(stack, counters.n_waiting))
        while counters.n_dead > task.n_dead:
            counters.n_dead -= 1
            get(work.features, get(work.features, counters.n_dead).dead).is_dead = 0
        n_rows, n_planes = task.stop - task.start, 0
        histogram = after(all_kept, task.kept * kept_length)
        split.score = -np.inf
        if open_node(criterion.n_classes, data.weights, data.count_bits, rules, items, task):
            n_planes = list_planes(criterion, work, items, task.start, task.stop)
            n_cells += (n_rows + 32) * (rules.n_tried + 4) * n_planes
            if n_rows >= data.keep_rows and not task.has_histogram:
                build_histogram(criterion, data, work, items, task, n_planes, histogram)
                task.has_histogram = 1
            share = (0, rules.n_tried)
            search_node(
                criterion, data, rules, work, items, task, n_planes, histogram, share, split
            )
        if split.score == -np.inf:
            write_leaf(criterion, data.weights, work, items, task, output)
            continue

        own = after(items, 2 * task.start)
        n_left = separate(data, split, own, n_rows, own, spare)
        copy_items(spare, n_rows - 1, -1, n_rows - n_left, after(own, 2 * n_left))
        task.n_dead = counters.n_dead
        at, left_is_smaller = counters.n_waiting, np.int64(2 * n_left <= n_rows)
        put(stack, at, task)
        put(stack, at + 1, task)
        left, right = get(stack, at + left_is_smaller), get(stack, at + 1 - left_is_smaller)
        make_children(task, split, n_left, output.nodes, counters.n_nodes, left, right)
        counters.n_nodes += 2
        counters.n_waiting += 2

        larger, smaller = get(stack, at), get(stack, at + 1)
        if (
            task.has_histogram
            and larger.stop - larger.start >= max(data.keep_rows, rules.min_samples_split)
            and larger.depth < rules.max_depth
            and task.kept + 1 < len(kept)
        ):
            part = after(histogram, kept_length)
            build_histogram(criterion, data, work, items, smaller, n_planes, part)
            length = data.places[-1] * slot_width(criterion)
            subtract(work, n_planes, data.plane, histogram, part, length)
            smaller.kept += 1
            larger.has_histogram = 1
            smaller.has_histogram = smaller.stop - smaller.start >= data.keep_rows
    return counters.n_waiting == 0
