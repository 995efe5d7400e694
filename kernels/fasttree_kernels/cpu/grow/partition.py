"""Send a node's rows to its children, keeping their order."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import (
    TILE,
    after,
    get,
    int64,
    load,
    prefetch,
    put,
    store,
    transpose_tile,
)
from fasttree_kernels.cpu.grow.rows import choose_layout, offset_ahead
from fasttree_kernels.cpu.grow.state import LEVELS, NO_MISSING, ROW_MASK, Data
from fasttree_kernels.cpu.split.feature_sampling import kind_of
from fasttree_kernels.records import CATEGORICAL, MISSING_RIGHT


@inlined
def _has_bit(words: np.ndarray, number: int) -> int:
    return (get(words, number >> 6) >> (number & 63)) & 1


@inlined
def separate(
    data: Data,
    split: Any,
    sets: np.ndarray,
    items: np.ndarray,
    n_items: int,
    lefts: np.ndarray,
    rights: np.ndarray,
) -> int:
    """Write the left items to the front of `lefts`, and return their number.

    The right ones go to `rights`, backwards from place `n_items`. `lefts` may be either array.
    """
    bins, stride, feature_stride, is_uncached = choose_layout(data, n_items, 1)
    column = after(bins, split.feature * feature_stride)
    first_right = np.uint64(split.cut + 1)
    n_bins = get(data.starts, split.feature + 1) - get(data.starts, split.feature)
    n_right_codes = np.uint64(n_bins - split.cut - (split.missing_side == 0))
    by_level = kind_of(data, split.feature) == LEVELS
    left = 0
    right = 2 * n_items - 2
    for at in range(n_items):
        if is_uncached:
            prefetch(column, offset_ahead(items, at, stride))
        item = load(items, 2 * at, 2)
        code = np.uint64(get(column, (get(items, 2 * at) & ROW_MASK) * stride))
        step = 2 * int64(code - first_right < n_right_codes)  # Lower codes wrap around.
        if by_level:
            step = 2 - 2 * _has_bit(sets, int64(code))
        store(lefts, left, item)
        store(rights, right, item)
        left += 2 - step
        right -= step
    return left >> 1


@inlined
def copy_items(source: np.ndarray, first: int, step: int, n_items: int, items: np.ndarray) -> None:
    """Copy source items first, first + step, ... to the front of `items`."""
    for at in range(n_items):
        store(items, 2 * at, load(source, 2 * (first + at * step), 2))


@inlined
def make_children(
    data: Data,
    task: Any,
    split: Any,
    n_left: int,
    nodes: np.ndarray,
    first_child: int,
    left: Any,
    right: Any,
) -> None:
    """Write a task's split to `nodes`, and its children's tasks to `left` and `right`.

    These come as copies of the task.
    """
    goes_right = split.missing_side == 1
    if split.missing_side == NO_MISSING:
        goes_right = formulas.unseen_missing_goes_right(n_left, task.stop - task.start - n_left)
    node = get(nodes, task.node)
    node.value, node.feature = split.threshold, split.feature + MISSING_RIGHT * goes_right
    node.link = first_child - task.node
    left.stop = right.start = task.start + n_left
    left.depth = right.depth = task.depth + 1
    left.has_histogram = right.has_histogram = 0
    left.node = first_child
    right.node = first_child + 1
    left.weight, right.weight = split.left_weight, task.weight - split.left_weight
    left.key, right.key = formulas.child_key(task.key, 0), formulas.child_key(task.key, 1)
    if kind_of(data, split.feature) == 1:
        left.upper = right.lower = split.middle
    elif kind_of(data, split.feature) == -1:
        left.lower = right.upper = split.middle


@inlined
def write_levels(
    data: Data, split: Any, sets: np.ndarray, sizes: tuple[int, int], node: Any, words: np.ndarray
) -> int:
    """After `make_children`, write a split's right levels to `words`; return how many it takes.

    The node's `value` is left to the caller.
    """
    n_bins = get(data.starts, split.feature + 1) - get(data.starts, split.feature)
    rights = after(sets, len(sets) // 2)
    if formulas.unseen_missing_goes_right(sizes[0], sizes[1]):
        for word in range(len(rights)):
            put(rights, word, ~get(sets, word))
    node.feature = split.feature + CATEGORICAL + MISSING_RIGHT * _has_bit(rights, n_bins)
    n_words = (n_bins + 63) >> 6
    for word in range(n_words):
        put(words, word, get(rights, word))
    return n_words


@kernel
def transpose(
    codes: np.ndarray, start: int, stop: int, tiles: np.ndarray, columns: np.ndarray
) -> None:
    """Copy rows start:stop of `codes` (n_rows, n_features) to flat, column-major `columns`.

    `tiles` is scratch space for whole tiles, enough for a cache line or more of each column.
    """
    n_rows, n_features = codes.shape
    step = len(tiles) // TILE
    for first in range(start, stop, step):
        if first + step > min(stop, n_rows - TILE):  # A tile reads on into the rows that follow.
            for row in range(first, min(first + step, stop)):
                for feature in range(n_features):
                    put(columns, feature * n_rows + row, get(codes, row * n_features + feature))
            continue
        for band in range(0, n_features, TILE):
            for row in range(0, step, TILE):
                offset = (first + row) * n_features + band
                transpose_tile(codes, offset, n_features, after(tiles, row * TILE))
            for feature in range(min(TILE, n_features - band)):
                column = after(columns, (band + feature) * n_rows + first)
                for row in range(0, step, TILE):
                    store(column, row, load(tiles, (row + feature) * TILE, TILE))
