"""Send rows down `CompactTrees`. `cursors` explains the method and the arguments."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import after, get, prefetch, put, word_bits
from fasttree_kernels.cpu.model.compact import EMPTY_SET_WORDS, NAN_LEFT_KEY, CompactTrees
from fasttree_kernels.cpu.model.cursors import (
    CACHE_LINE_BITS,
    ENTRY,
    GROUP,
    NODE,
    ROW_START,
    STEPS_PER_CALL,
    STEPS_PER_ROUND,
    TILE,
    move_cursor,
    tile_length,
)
from fasttree_kernels.cpu.model.lookups import bit_at, record_at, side_of_level
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray
Four = tuple[int, int, int, int]  # The nodes of four cursors. A tuple stays in registers.


class _CompactTraversal(NamedTuple):
    """What a step reads. `words` begins at the tree's root."""

    words: Array
    level_sets: Array | None
    keys: Array
    child_shift: int
    key_mask: int
    scratch: Array


@inlined
def _level_bit(level_sets: Array | None, key: int, threshold: int) -> int:
    """1 if the key is that of a level that goes right. Other keys read an empty word."""
    if level_sets is None:
        return 0
    is_level = np.uint64(key) < np.uint64(NAN_LEFT_KEY)
    bit_number = (np.int64(key) + np.int64(threshold)) & 0xFFFFFFFF
    return bit_at(level_sets, select(is_level, bit_number, 0))


@inlined
def _step(traversal: _CompactTraversal, cursor: int, node: int) -> int:
    """The child of `node` to which the cursor's row goes."""
    threshold = get(traversal.words, 2 * node)
    route = np.int64(get(traversal.words, 2 * node + 1))
    row_start = get(traversal.scratch, ROW_START + cursor)
    key = get(traversal.keys, row_start + (route & traversal.key_mask))
    left = np.int64(np.uint64(route) >> traversal.child_shift)
    return left + (threshold < key) + _level_bit(traversal.level_sets, key, threshold)


@inlined
def _step_four(traversal: _CompactTraversal, cursor: int, nodes: Four) -> Four:
    return (
        _step(traversal, cursor, nodes[0]),
        _step(traversal, cursor + 1, nodes[1]),
        _step(traversal, cursor + 2, nodes[2]),
        _step(traversal, cursor + 3, nodes[3]),
    )


@only_with("level_sets")
@inlined
def _pass_lists(
    traversal: _CompactTraversal, nodes: Array, level_sets: Array, first_word: int, n_moving: int
) -> None:
    """Move on the cursors that wait at LISTED splits, by the tree's stored `nodes` and sets."""
    scratch = traversal.scratch
    nan_shift = np.int64(traversal.child_shift) - 1
    for cursor in range(n_moving):
        position = get(scratch, NODE + cursor)
        while np.int64(get(traversal.words, 2 * position + 1)) >> nan_shift == 2 * position + 1:
            node = record_at(nodes, position)
            row_start = get(scratch, ROW_START + cursor)
            key = np.int64(get(traversal.keys, row_start + (node.feature & FEATURE_MASK)))
            side = np.int64(node.feature >= MISSING_RIGHT)
            if key != NAN_LEFT_KEY:
                side = side_of_level(level_sets, first_word, node, key - 1)
            position += node.link + side
        put(scratch, NODE + cursor, position)


@inlined
def _get_four(array: Array, i: int) -> Four:
    return get(array, i), get(array, i + 1), get(array, i + 2), get(array, i + 3)


@inlined
def _put_four(array: Array, i: int, values: Four) -> None:
    put(array, i, values[0])
    put(array, i + 1, values[1])
    put(array, i + 2, values[2])
    put(array, i + 3, values[3])


@wide_kernel
def traverse_compact(
    compact: CompactTrees,
    nodes: Array,
    node_starts: Array,
    set_starts: Array,
    level_sets: Array | None,
    first_tree: int,
    keys: Array,
    keys_per_row: int,
    key_mask: int,
    leaves: Array,
    skip_negative: bool,
    scratch: Array,
    tile: int,
) -> int:
    """Find the rows' leaves in the trees from `first_tree` on. A tile lies within one tree.

    At a node, a row reads its key number `route & key_mask`. `nodes` and the starts are the stored
    trees', and `level_sets` are theirs after the empty words.
    """
    n_trees, n_rows = leaves.shape
    tiles_per_tree = (n_rows + TILE - 1) // TILE
    n_steps = 0
    child_shift = np.uint64(compact.column_bits + 1)
    line = CACHE_LINE_BITS // word_bits(keys)
    while tile < n_trees * tiles_per_tree:
        if n_steps > STEPS_PER_CALL:
            return tile
        tree = tile // tiles_per_tree
        start = (tile - tree * tiles_per_tree) * TILE
        root = get(node_starts, first_tree + tree)
        words = after(compact.words, 2 * root)
        traversal = _CompactTraversal(words, level_sets, keys, child_shift, key_mask, scratch)

        # Put the tile's cursors at the root. The last group's spare ones need a node and a row too.
        n_moving = tile_length(start, n_rows)
        for cursor in range(n_moving + GROUP):
            row_start = select(cursor < n_moving, (start + cursor) * keys_per_row, 0)
            put(scratch, NODE + cursor, 0)
            put(scratch, ROW_START + cursor, row_start)
            put(scratch, ENTRY + cursor, tree * n_rows + start + cursor)
        if skip_negative:
            n_kept = 0
            for cursor in range(n_moving):
                move_cursor(scratch, cursor, n_kept)
                n_kept += get(leaves, get(scratch, ENTRY + cursor)) >= 0
            n_moving = n_kept

        # The first round goes to the mean depth. That finishes about half the cursors, or all of
        # them in a depth-limited tree.
        round_steps = get(compact.depths, 2 * (first_tree + tree))
        max_depth = get(compact.depths, 2 * (first_tree + tree) + 1)
        is_one_round = (round_steps == max_depth) & (not skip_negative)
        # It also prefetches the keys of later groups, if a row's keys fill several cache lines.
        next_key = (start + 2 * GROUP) * keys_per_row
        n_prefetched = select(keys_per_row > 2 * line, GROUP * keys_per_row, 0)
        while n_moving:
            for cursor in range(0, n_moving, GROUP):
                a = _get_four(scratch, NODE + cursor)
                b = _get_four(scratch, NODE + cursor + 4)
                c = _get_four(scratch, NODE + cursor + 8)
                for key in range(next_key, next_key + n_prefetched, line):
                    prefetch(keys, key)
                next_key += n_prefetched
                for _ in range(round_steps):
                    a = _step_four(traversal, cursor, a)
                    b = _step_four(traversal, cursor + 4, b)
                    c = _step_four(traversal, cursor + 8, c)
                _put_four(scratch, NODE + cursor, a)
                _put_four(scratch, NODE + cursor + 4, b)
                _put_four(scratch, NODE + cursor + 8, c)
            n_steps += n_moving * round_steps
            if is_one_round:
                for cursor in range(n_moving):
                    put(leaves, tree * n_rows + start + cursor, get(scratch, NODE + cursor))
                break
            round_steps = STEPS_PER_ROUND
            n_prefetched = 0

            if max_depth < 0:
                first_word = EMPTY_SET_WORDS + get(set_starts, first_tree + tree)
                _pass_lists(traversal, after(nodes, root), level_sets, first_word, n_moving)

            # Write where each cursor is, and drop those at leaves.
            n_kept = 0
            for cursor in range(n_moving):
                node = get(scratch, NODE + cursor)
                entry = get(scratch, ENTRY + cursor)
                move_cursor(scratch, cursor, n_kept)
                put(leaves, entry, node)
                left = np.int64(np.uint64(get(words, 2 * node + 1)) >> child_shift)
                n_kept += left != node
            n_moving = n_kept
        tile += 1
    return 0
