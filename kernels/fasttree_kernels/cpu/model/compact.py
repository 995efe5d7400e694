"""Turn trees and rows into the compact form, in which a step down a tree is a few instructions.

The compact form compares keys: unsigned integers as wide as the rows' floats, which sort as the
values do. From the bottom, the keys are those of

    the levels             level + 1
    NaN that goes left     NAN_LEFT_KEY
    the numbers            the float's bits, rearranged by `_number_key`
    NaN that goes right    all ones
"""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put, word_bits
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.primitives import select
from fasttree_kernels.records import (
    CATEGORICAL,
    FEATURE_MASK,
    LISTED,
    MAX_LEVEL_BINS,
    MISSING_RIGHT,
)

Array = np.ndarray

NAN_LEFT_KEY = MAX_LEVEL_BINS + 1
_NAN_RIGHT_KEY = -1
EMPTY_SET_WORDS = NAN_LEFT_KEY // 64 + 1  # So many zeros precede the compact form's level sets.
MAX_SET_WORDS = (1 << 32) // 64 - EMPTY_SET_WORDS


class CompactTrees(NamedTuple):
    """Trees whose nodes are two words as wide as the keys: a threshold's key, then a route.

    From its low end, a route holds the column in `column_bits`, a bit that is set if NaN goes
    right, and the position of the left child. A leaf is its own left child, with a threshold of
    all ones in column 0, so that a finished cursor can go on stepping.

    A level's key plus the threshold, modulo 2**32, is the number of its bit in the level sets. So a
    categorical split's threshold is above NAN_LEFT_KEY, and a leaf's points at the empty words.

    Searching a list would slow every step. So a LISTED split looks like a leaf but for its column
    and its bit for NaN, which is set. Cursors wait there until the round ends.

    Attributes
    ----------
    words : ndarray of shape (2 * n_nodes,), dtype uint32 or uint64
    thresholds : ndarray of shape (2 * n_nodes,), dtype float32 or float64
        The same memory as `words`.
    depths : ndarray of shape (n_trees, 2), dtype int64
        The steps of the first round, about the mean depth of the training rows' leaves; and the
        greatest depth, or -1 if cursors may have to wait.
    is_categorical : ndarray of shape (n_columns,), dtype bool
        Whether some split reads the column as levels.
    column_bits : int
    """

    words: Array
    thresholds: Array
    depths: Array
    is_categorical: Array
    column_bits: int


@inlined
def _number_key(words: Array, index: int, sign_bit: int) -> int:
    """The key of the float whose bits are words[index].

    A negative float has all its bits flipped, and any other only its sign.
    """
    bits = np.int64(get(words, index))
    negative_mask = -((bits >> sign_bit) & 1)
    return bits ^ (negative_mask | (1 << sign_bit))


@kernel
def write_number_keys(cells: Array, words: Array, keys: Array) -> bool:
    """Write the keys of `cells`, whose bits are `words`.

    Returns whether any cell is NaN, in which case the keys are of no use.
    """
    has_nan = False
    for cell in range(len(cells)):
        put(keys, cell, _number_key(words, cell, word_bits(words) - 1))
        has_nan |= get(cells, cell) != get(cells, cell)
    return has_nan


@kernel
def write_general_keys(
    cells: Array, words: Array, is_categorical: Array, nan_right_offset: int, keys: Array
) -> None:
    """As `write_number_keys`, for cells that may be levels or NaN.

    `keys` is (n_rows, nan_right_offset + n_columns). Each cell is written twice: for the splits
    that send NaN left and, `nan_right_offset` further on, for those that send it right.
    """
    n_columns = len(is_categorical)
    for row in range(len(keys)):
        for column in range(n_columns):
            cell = row * n_columns + column
            entry = row * (nan_right_offset + n_columns) + column
            x = get(cells, cell)
            key = _number_key(words, cell, word_bits(words) - 1)
            key = select(get(is_categorical, column), np.int64(x) + 1, key)
            put(keys, entry, select(x != x, NAN_LEFT_KEY, key))
            put(keys, entry + nan_right_offset, select(x != x, _NAN_RIGHT_KEY, key))


@kernel
def write_compact_trees(
    nodes: Array,
    node_starts: Array,
    set_starts: Array | None,
    first_tree: int,
    stop_tree: int,
    compact: CompactTrees,
) -> None:
    """Fill in a range of the trees of `compact`. Their routes must fit a word."""
    words = compact.words
    for tree in range(first_tree, stop_tree):
        root = get(node_starts, tree)
        n_rows = 0
        sum_of_depths = 0
        max_depth = 0
        has_lists = False
        put(words, 2 * root + 1, 0)  # Until its turn comes, a node's route holds its depth.
        for position in range(root, get(node_starts, tree + 1)):
            node = record_at(nodes, position)
            depth = np.int64(get(words, 2 * position + 1))
            # Splits and leaves come in no order, so masks take the place of a branch.
            is_split = np.int64(node.link > 0)
            split_mask = -is_split
            n_leaf_rows = node.feature & ~split_mask
            n_rows += n_leaf_rows
            sum_of_depths += n_leaf_rows * depth
            max_depth = select(depth > max_depth, depth, max_depth)
            left = position + (node.link & split_mask)
            put(words, 2 * left + 1, depth + 1)
            put(words, 2 * (left + is_split) + 1, depth + 1)

            feature = node.feature & split_mask
            column = feature & FEATURE_MASK
            route = 2 * (left - root) + (feature >= MISSING_RIGHT)
            put(words, 2 * position + 1, (route << compact.column_bits) | column)

            # Adding 0.0 turns -0.0, whose key is lower, into 0.0.
            put(compact.thresholds, 2 * position, node.value + 0.0)
            # Rounded down, a float32 threshold splits float32 values as the float64 one does.
            was_rounded_up = get(compact.thresholds, 2 * position) > node.value
            key = _number_key(words, 2 * position, word_bits(words) - 1) - was_rounded_up
            if set_starts is not None and feature & CATEGORICAL:
                key = 64 * (EMPTY_SET_WORDS + get(set_starts, tree) + np.int64(node.value)) - 1
                if feature & LISTED:
                    key = -1
                    route = 2 * (position - root) + 1
                    put(words, 2 * position + 1, (route << compact.column_bits) | column)
                    has_lists = True
                if not get(compact.is_categorical, column):  # Threads share this cache line.
                    put(compact.is_categorical, column, True)
            put(words, 2 * position, key | ~split_mask)
        # Two more steps for all cursors cost less than dropping the finished ones does.
        mean_depth = (sum_of_depths + n_rows - 1) // n_rows
        put(compact.depths, 2 * tree, select(max_depth - mean_depth <= 2, max_depth, mean_depth))
        put(compact.depths, 2 * tree + 1, select(has_lists, -1, max_depth))
