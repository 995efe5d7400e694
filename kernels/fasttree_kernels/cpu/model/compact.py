"""Turn trees into the compact form, in which a step down a tree is a few instructions.

The compact form compares keys, which `keys` describes.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.model.keys import NAN_LEFT_KEY, number_key
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, LISTED, MISSING_RIGHT

Array = np.ndarray

EMPTY_SET_WORDS = NAN_LEFT_KEY // 64 + 1  # So many zeros precede the compact form's level sets.
MAX_SET_WORDS = (1 << 32) // 64 - EMPTY_SET_WORDS

# A tree's top is the splits that so many rows reach that it is quicker to test every row there,
# with vector instructions, than to send each row on its own way. The nodes just below the top are
# its exits. A row starts at exit 0. The top's split number i leaves the rows that go left at their
# exit, and moves those that go right to exit i + 1.
_TOP_SHARE = 24  # At least one training row in so many reaches a split of the top.
MAX_EXITS = 256

TOP = np.dtype(
    [
        ("n_splits", "i8"),
        ("first_steps", "i8"),  # About the mean number of steps from an exit to a leaf.
        ("max_steps", "i8"),  # The most such steps, or -1 if cursors may have to wait.
    ]
)
# Entry i describes exit i, and the top's split number i.
EXIT = np.dtype([("node", "i4"), ("split", "i4"), ("split_exit", "u1")], align=True)
# What lies below a node: the training rows, and the steps to its deepest leaf.
SUBTREE = np.dtype([("n_rows", "u4"), ("height", "u4")])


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
    tops : ndarray of shape (n_trees,), dtype TOP
    exits : ndarray of shape (n_trees * MAX_EXITS,), dtype EXIT
    is_categorical : ndarray of shape (n_columns,), dtype bool
        Whether some split reads the column as levels.
    column_bits : int
    """

    words: Array
    thresholds: Array
    tops: Array
    exits: Array
    is_categorical: Array
    column_bits: int


@inlined
def _write_top(
    nodes: Array, subtrees: Array, n_steps: int, takes_all: bool, top: Any, exits: Array
) -> None:
    """Choose a tree's top. `n_steps` is the sum of the depths of its training rows."""
    n_rows = max(1, int64(record_at(subtrees, 0).n_rows))
    n_splits = 0
    max_steps = 0
    record_at(exits, 0).node = 0
    number = 0
    while number <= n_splits:
        position = int64(record_at(exits, number).node)
        node = record_at(nodes, position)
        subtree = record_at(subtrees, position)
        is_ordered_split = node.link > 0 and not node.feature & CATEGORICAL
        is_common = int64(subtree.n_rows) * _TOP_SHARE > n_rows
        if is_ordered_split and (is_common or takes_all) and n_splits + 1 < MAX_EXITS:
            record_at(exits, n_splits).split = position
            record_at(exits, n_splits).split_exit = number
            n_splits += 1
            record_at(exits, number).node = position + node.link
            record_at(exits, n_splits).node = position + node.link + 1
            n_steps -= int64(subtree.n_rows)
        else:
            max_steps = max(max_steps, int64(subtree.height))
            number += 1
    mean_steps = min(max_steps, n_steps // n_rows + 1)
    top.n_splits = n_splits
    # Two more steps for all cursors cost less than dropping the finished ones does.
    top.first_steps = select(max_steps - mean_steps <= 2, max_steps, mean_steps)
    top.max_steps = max_steps


@kernel
def write_compact_trees(
    nodes: Array,
    node_starts: Array,
    set_starts: Array | None,
    first_tree: int,
    stop_tree: int,
    compact: CompactTrees,
    subtrees: Array,
) -> None:
    """Fill in a range of the trees of `compact`. Their routes must fit a word.

    `subtrees` is scratch, of dtype SUBTREE, and is longer than any tree.
    """
    for tree in range(first_tree, stop_tree):
        root = get(node_starts, tree)
        tree_nodes = after(nodes, root)
        words = after(compact.words, 2 * root)
        thresholds = after(compact.thresholds, 2 * root)
        n_steps = 0
        has_levels = False
        has_lists = False
        # Children follow their parent, so going backwards meets them first.
        for position in range(get(node_starts, tree + 1) - root - 1, -1, -1):
            node = record_at(tree_nodes, position)
            # Splits and leaves come in no order, so masks take the place of a branch.
            split_mask = -int64(node.link > 0)
            left = position + (node.link & split_mask)
            first = record_at(subtrees, left)
            second = record_at(subtrees, left + 1)
            n_split_rows = (int64(first.n_rows) + int64(second.n_rows)) & split_mask
            height = (int64(max(first.height, second.height)) + 1) & split_mask
            record_at(subtrees, position).n_rows = n_split_rows | (node.feature & ~split_mask)
            record_at(subtrees, position).height = height
            n_steps += n_split_rows

            feature = node.feature & split_mask
            column = feature & FEATURE_MASK
            route = 2 * left + (feature >= MISSING_RIGHT)

            # Adding 0.0 turns -0.0, whose key is lower, into 0.0.
            put(thresholds, 2 * position, node.value + 0.0)
            # Rounded down, a float32 threshold splits float32 values as the float64 one does.
            was_rounded_up = get(thresholds, 2 * position) > node.value
            key = number_key(words, 2 * position) - was_rounded_up
            if set_starts is not None and feature & CATEGORICAL:
                key = 64 * (EMPTY_SET_WORDS + get(set_starts, tree) + int64(node.value)) - 1
                has_levels = True
                if feature & LISTED:
                    key = -1
                    route = 2 * position + 1
                    has_lists = True
                if not get(compact.is_categorical, column):  # Threads share this cache line.
                    put(compact.is_categorical, column, True)
            put(words, 2 * position, key | ~split_mask)
            put(words, 2 * position + 1, (route << compact.column_bits) | column)
        exits = after(compact.exits, tree * MAX_EXITS)
        top = record_at(compact.tops, tree)
        _write_top(tree_nodes, subtrees, n_steps, False, top, exits)
        # Every row takes the first steps, even from a leaf. A top of all splits may cost less.
        n_splits = (get(node_starts, tree + 1) - root) // 2
        is_cheaper = n_splits - top.n_splits < _TOP_SHARE * top.first_steps
        if is_cheaper and n_splits < MAX_EXITS and not has_levels:
            _write_top(tree_nodes, subtrees, n_steps, True, top, exits)
        top.max_steps = select(has_lists, -1, top.max_steps)
