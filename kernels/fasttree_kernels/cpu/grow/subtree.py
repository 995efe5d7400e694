"""Grow subtrees depth first on one thread."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, keep_loops_rolled, put
from fasttree_kernels.cpu.grow.histogram import build_histogram, list_planes, slot_width, subtract
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.partition import copy_items, make_children, separate, write_levels
from fasttree_kernels.cpu.grow.quantiser import open_node
from fasttree_kernels.cpu.grow.state import (
    LEVELS,
    STACK_SIZE,
    Criterion,
    Data,
    Output,
    Work,
    by_field,
)
from fasttree_kernels.cpu.split.feature_sampling import kind_of, revive_features
from fasttree_kernels.cpu.split.search import search_node
from fasttree_kernels.cpu.split.tiny import search_tiny_node
from fasttree_kernels.records import GrowthParams

_CELLS_PER_CALL = 20_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


# Its subsets have one score for all features, which levels and constraints do not allow.
_search_tiny_node = by_field("kinds", lambda data, a, b, c, d, e, f, g: None, search_tiny_node)
_write_levels = by_field("kinds", write_levels, lambda data, a, b, c, d, e: 0)


@inlined
def _begin_tree(roots: np.ndarray, counters: Any, stack: np.ndarray, output: Output) -> None:
    put(stack, 0, get(roots, counters.n_roots))
    get(stack, 0).node = counters.n_nodes
    put(output.node_starts, counters.n_roots, counters.n_nodes)
    put(output.mixed_starts, counters.n_roots, counters.n_mixed)
    counters.n_waiting, counters.first_mixed = 1, counters.n_mixed
    put(output.set_starts, counters.n_roots, counters.n_words)
    counters.first_word = counters.n_words
    counters.n_roots += 1
    counters.n_nodes += 1


@inlined
def _push_children(
    data: Data, work: Work, task: Any, split: Any, n_left: int, output: Output
) -> None:
    """Leave the smaller child on top."""
    counters = get(work.counters, 0)
    stack = work.stack
    task.n_dead = counters.n_dead
    at = counters.n_waiting
    left_is_smaller = int64(2 * n_left <= task.stop - task.start)
    put(stack, at, task)
    put(stack, at + 1, task)
    left = get(stack, at + left_is_smaller)
    right = get(stack, at + 1 - left_is_smaller)
    make_children(data, task, split, n_left, output.nodes, counters.n_nodes, left, right)
    if kind_of(data, split.feature) == LEVELS:
        node = get(output.nodes, task.node)
        sizes = (n_left, right.stop - right.start)
        node.value, words = (
            counters.n_words - counters.first_word,
            after(output.level_sets, counters.n_words),
        )
        counters.n_words += _write_levels(data, split, work.sets, sizes, node, words)
    counters.n_nodes += 2
    counters.n_waiting += 2


@kernel
def grow_subtrees(
    criterion: Criterion,
    data: Data,
    params: GrowthParams,
    work: Work,
    roots: np.ndarray,
    items: np.ndarray,
    spare: np.ndarray,
    output: Output,
) -> bool:
    """Go on growing `roots` (TASK) for a while; return whether all are done.

    `work.counters` hold the progress. `spare` is as long as any root's items.
    """
    keep_loops_rolled()
    data = bundle(data)
    work = bundle(work)
    output = bundle(output)
    counters = get(work.counters, 0)
    stack = work.stack
    split = get(work.splits, 0)
    task = get(stack, STACK_SIZE)
    kept_length = len(work.histogram)
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if not counters.n_waiting:
            if counters.n_roots == len(roots):
                return True
            _begin_tree(roots, counters, stack, output)
        counters.n_waiting -= 1
        put(stack, STACK_SIZE, get(stack, counters.n_waiting))
        revive_features(work.features, counters, task.n_dead)
        n_rows = task.stop - task.start
        n_planes = 0
        histogram = after(work.kept, task.kept * kept_length)
        split.score = -np.inf
        if open_node(criterion.n_classes, data, params, items, task):
            n_planes = list_planes(criterion, data, work, items, task)
            n_cells += (n_rows + 32) * (params.max_features + 4) * n_planes
            if n_rows <= data.tiny_rows:
                _search_tiny_node(data, criterion, params, work, items, task, n_planes, split)
            else:
                if n_rows >= data.keep_rows and not task.has_histogram:
                    build_histogram(criterion, data, work, items, task, n_planes, histogram)
                    task.has_histogram = 1
                share = (0, params.max_features)
                search_node(
                    criterion, data, params, work, items, task, n_planes, histogram, share, split
                )
        if split.score == -np.inf or split.is_weak:
            write_leaf(criterion, data, work, items, task, output)
            continue

        own = after(items, 2 * task.start)
        n_left = separate(data, split, work.sets, own, n_rows, own, spare)
        copy_items(spare, n_rows - 1, -1, n_rows - n_left, after(own, 2 * n_left))
        _push_children(data, work, task, split, n_left, output)
        larger = get(stack, counters.n_waiting - 2)
        smaller = get(stack, counters.n_waiting - 1)
        if (
            task.has_histogram
            and larger.stop - larger.start >= max(data.keep_rows, params.min_samples_split)
            and larger.depth < params.max_depth
            and (task.kept + 2) * kept_length <= len(work.kept)
        ):
            part = after(histogram, kept_length)
            build_histogram(criterion, data, work, items, smaller, n_planes, part)
            length = int64(get(data.places, len(data.missing))) * slot_width(criterion)
            subtract(work, n_planes, data.plane, histogram, part, length)
            smaller.kept += 1
            larger.has_histogram = 1
            smaller.has_histogram = smaller.stop - smaller.start >= data.keep_rows
    return False
