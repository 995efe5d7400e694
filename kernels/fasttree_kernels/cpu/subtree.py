"""Grow subtrees depth first on one thread."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.bundles import bundle
from fasttree_kernels.cpu.features import kind_of, revive_features
from fasttree_kernels.cpu.frames import open_node
from fasttree_kernels.cpu.histogram import build_histogram, list_planes, slot_width, subtract
from fasttree_kernels.cpu.jit import inlined, kernel
from fasttree_kernels.cpu.leaves import write_leaf
from fasttree_kernels.cpu.partition import copy_items, make_children, separate, write_levels
from fasttree_kernels.cpu.search import search_node
from fasttree_kernels.cpu.simd import after, get, int64, keep_loops_rolled, put
from fasttree_kernels.cpu.state import LEVELS, STACK_SIZE, Criterion, Data, Output, Work, by_field
from fasttree_kernels.cpu.tiny import search_tiny_node
from fasttree_kernels.records import Rules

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
    counters, stack = get(work.counters, 0), work.stack
    task.n_dead = counters.n_dead
    at, left_is_smaller = counters.n_waiting, int64(2 * n_left <= task.stop - task.start)
    put(stack, at, task)
    put(stack, at + 1, task)
    left, right = get(stack, at + left_is_smaller), get(stack, at + 1 - left_is_smaller)
    make_children(data, task, split, n_left, output.nodes, counters.n_nodes, left, right)
    if kind_of(data, split.feature) == LEVELS:
        node, sizes = get(output.nodes, task.node), (n_left, right.stop - right.start)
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
    rules: Rules,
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
    data, work, output = bundle(data), bundle(work), bundle(output)
    counters, stack, split = get(work.counters, 0), work.stack, get(work.splits, 0)
    task, kept_length = get(stack, STACK_SIZE), len(work.histogram)
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if not counters.n_waiting:
            if counters.n_roots == len(roots):
                return True
            _begin_tree(roots, counters, stack, output)
        counters.n_waiting -= 1
        put(stack, STACK_SIZE, get(stack, counters.n_waiting))
        revive_features(work.features, counters, task.n_dead)
        n_rows, n_planes = task.stop - task.start, 0
        histogram = after(work.kept, task.kept * kept_length)
        split.score = -np.inf
        if open_node(criterion.n_classes, data, rules, items, task):
            n_planes = list_planes(criterion, data, work, items, task)
            n_cells += (n_rows + 32) * (rules.n_tried + 4) * n_planes
            if n_rows <= data.tiny_rows:
                _search_tiny_node(data, criterion, rules, work, items, task, n_planes, split)
            else:
                if n_rows >= data.keep_rows and not task.has_histogram:
                    build_histogram(criterion, data, work, items, task, n_planes, histogram)
                    task.has_histogram = 1
                share = (0, rules.n_tried)
                search_node(
                    criterion, data, rules, work, items, task, n_planes, histogram, share, split
                )
        if split.score == -np.inf or split.is_weak:
            write_leaf(criterion, data, work, items, task, output)
            continue

        own = after(items, 2 * task.start)
        n_left = separate(data, split, work.sets, own, n_rows, own, spare)
        copy_items(spare, n_rows - 1, -1, n_rows - n_left, after(own, 2 * n_left))
        _push_children(data, work, task, split, n_left, output)
        larger, smaller = get(stack, counters.n_waiting - 2), get(stack, counters.n_waiting - 1)
        if (
            task.has_histogram
            and larger.stop - larger.start >= max(data.keep_rows, rules.min_samples_split)
            and larger.depth < rules.max_depth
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
