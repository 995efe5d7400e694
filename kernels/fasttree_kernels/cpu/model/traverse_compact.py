"""Send rows down `CompactTrees`. `cursors` explains the method and the arguments.

A strip of rows first passes a tree's top together. Its cursors then start at the top's exits.
"""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import (
    after,
    get,
    load,
    prefetch,
    put,
    splat,
    store,
    word_bits,
)
from fasttree_kernels.cpu.model.compact import EMPTY_SET_WORDS, MAX_EXITS, CompactTrees
from fasttree_kernels.cpu.model.cursors import (
    CACHE_LINE_BITS,
    ENTRY,
    GROUP,
    NODE,
    ROW_START,
    STEPS_PER_CALL,
    STEPS_PER_ROUND,
    move_cursor,
)
from fasttree_kernels.cpu.model.keys import NAN_LEFT_KEY, STRIP_ROWS
from fasttree_kernels.cpu.model.lookups import bit_at, record_at, side_of_level
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray
Four = tuple[int, int, int, int]  # The nodes of four cursors. A tuple stays in registers.

# Fewer cursors than this cannot hide the latency of their steps, and wait for the next strip's.
_MIN_CURSORS = 48
_STRIPS_PER_TILE = 8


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
    key = get(traversal.keys, row_start + (route & traversal.key_mask) * STRIP_ROWS)
    left = np.int64(np.uint64(route) >> traversal.child_shift)
    return left + (threshold < key) + _level_bit(traversal.level_sets, key, threshold)


@inlined
def _get_four(traversal: _CompactTraversal, cursor: int) -> Four:
    nodes = after(traversal.scratch, NODE + cursor)
    return get(nodes, 0), get(nodes, 1), get(nodes, 2), get(nodes, 3)


@inlined
def _step_four(traversal: _CompactTraversal, cursor: int, nodes: Four) -> Four:
    return (
        _step(traversal, cursor, nodes[0]),
        _step(traversal, cursor + 1, nodes[1]),
        _step(traversal, cursor + 2, nodes[2]),
        _step(traversal, cursor + 3, nodes[3]),
    )


@inlined
def _put_four(traversal: _CompactTraversal, cursor: int, nodes: Four) -> None:
    """Store four cursors' nodes, and start to fetch them."""
    for i in range(4):
        put(traversal.scratch, NODE + cursor + i, nodes[i])
        prefetch(traversal.words, 2 * nodes[i])


@inlined
def _run_round(
    traversal: _CompactTraversal, start: int, stop: int, n_steps: int, is_cached: bool
) -> None:
    """Move some cursors down. In a tree that the cache holds, a group takes all its steps at once.

    Otherwise the groups take turns, so that each one's nodes arrive while the others step.
    """
    for cursor in range(stop, stop + GROUP):  # The last group's spare cursors need a node too.
        put(traversal.scratch, NODE + cursor, 0)
        put(traversal.scratch, ROW_START + cursor, 0)
    n_turns = select(is_cached, min(1, n_steps), n_steps)
    steps_per_turn = select(is_cached, n_steps, 1)
    for _ in range(n_turns):
        cursor = start
        while cursor < stop:
            a = _get_four(traversal, cursor)
            b = _get_four(traversal, cursor + 4)
            c = _get_four(traversal, cursor + 8)
            n_left = steps_per_turn
            while True:
                a = _step_four(traversal, cursor, a)
                b = _step_four(traversal, cursor + 4, b)
                c = _step_four(traversal, cursor + 8, c)
                n_left -= 1
                if n_left == 0:
                    break
            _put_four(traversal, cursor, a)
            _put_four(traversal, cursor + 4, b)
            _put_four(traversal, cursor + 8, c)
            cursor += GROUP


@only_with("level_sets")
@inlined
def _pass_lists(
    traversal: _CompactTraversal,
    nodes: Array,
    level_sets: Array,
    first_word: int,
    start: int,
    stop: int,
) -> None:
    """Move on the cursors that wait at LISTED splits, by the tree's stored `nodes` and sets."""
    scratch = traversal.scratch
    nan_shift = np.int64(traversal.child_shift) - 1
    for cursor in range(start, stop):
        position = get(scratch, NODE + cursor)
        while np.int64(get(traversal.words, 2 * position + 1)) >> nan_shift == 2 * position + 1:
            node = record_at(nodes, position)
            row_start = get(scratch, ROW_START + cursor)
            column = node.feature & FEATURE_MASK
            key = np.int64(get(traversal.keys, row_start + column * STRIP_ROWS))
            side = np.int64(node.feature >= MISSING_RIGHT)
            if key != NAN_LEFT_KEY:
                side = side_of_level(level_sets, first_word, node, key - 1)
            position += node.link + side
        put(scratch, NODE + cursor, position)


@inlined
def _pass_top(
    traversal: _CompactTraversal, exits: Array, n_splits: int, first_key: int, row_exits: Array
) -> None:
    """Write the exit of each row of the strip at `first_key`, and prefetch the next strip."""
    keys = traversal.keys
    strip_length = keys.shape[1] * STRIP_ROWS
    line = CACHE_LINE_BITS // word_bits(keys)
    next_key = first_key + strip_length
    n_prefetched = strip_length // (line * max(1, n_splits)) + 1
    numbers = splat(np.uint8(0), STRIP_ROWS)
    for number in range(n_splits):
        last_key = next_key + n_prefetched * line
        while next_key < last_key:
            prefetch(keys, next_key)
            prefetch(keys, next_key + line)
            prefetch(keys, next_key + 2 * line)
            prefetch(keys, next_key + 3 * line)
            next_key += 4 * line
        entry = record_at(exits, number)
        threshold = get(traversal.words, 2 * np.int64(entry.split))
        route = np.int64(get(traversal.words, 2 * np.int64(entry.split) + 1))
        column = load(keys, first_key + (route & traversal.key_mask) * STRIP_ROWS, STRIP_ROWS)
        goes_right = (numbers == entry.split_exit) & (column > threshold)
        numbers = select(goes_right, np.uint8(number + 1), numbers)
    store(row_exits, 0, numbers)


@inlined
def _drop_finished(traversal: _CompactTraversal, leaves: Array, start: int, stop: int) -> int:
    """Write where these cursors are, and drop those at leaves. Return the new `stop`."""
    scratch = traversal.scratch
    n_kept = start
    for cursor in range(start, stop):
        node = get(scratch, NODE + cursor)
        entry = get(scratch, ENTRY + cursor)
        move_cursor(scratch, cursor, n_kept)
        put(leaves, entry, node)
        left = np.int64(np.uint64(get(traversal.words, 2 * node + 1)) >> traversal.child_shift)
        n_kept += left != node
    return n_kept


@wide_kernel
def traverse_compact(
    compact: CompactTrees,
    nodes: Array,
    node_starts: Array,
    set_starts: Array,
    level_sets: Array | None,
    first_tree: int,
    keys: Array,
    key_mask: int,
    leaves: Array,
    skip_negative: bool,
    max_cached_nodes: int,
    row_exits: Array,
    scratch: Array,
    tile: int,
) -> int:
    """Find the rows' leaves in the trees from `first_tree` on. A tile is some strips in one tree.

    At a node, a row reads column `route & key_mask` of `keys`. `nodes` and the starts are the
    stored trees', and `level_sets` are theirs after the empty words. A tree of up to
    `max_cached_nodes` is taken to stay in the cache. `row_exits` is scratch, of STRIP_ROWS bytes.
    """
    n_trees, n_rows = leaves.shape
    tile_rows = _STRIPS_PER_TILE * STRIP_ROWS
    tiles_per_tree = (n_rows + tile_rows - 1) // tile_rows
    n_steps = 0
    child_shift = np.uint64(compact.column_bits + 1)
    while tile < n_trees * tiles_per_tree:
        if n_steps > STEPS_PER_CALL:
            return tile
        tree = first_tree + tile // tiles_per_tree
        tile_start = tile % tiles_per_tree * tile_rows
        tile_stop = min(tile_start + tile_rows, n_rows)
        root = get(node_starts, tree)
        words = after(compact.words, 2 * root)
        traversal = _CompactTraversal(words, level_sets, keys, child_shift, key_mask, scratch)
        top = record_at(compact.tops, tree)
        exits = after(compact.exits, tree * MAX_EXITS)
        is_cached = get(node_starts, tree + 1) - root <= max_cached_nodes
        is_one_round = (top.first_steps == top.max_steps) & (not skip_negative)

        n_moving = 0
        for first_row in range(tile_start, tile_stop, STRIP_ROWS):
            first_key = first_row * keys.shape[1]
            first_entry = (tree - first_tree) * n_rows + first_row
            n_new = min(STRIP_ROWS, tile_stop - first_row)
            _pass_top(traversal, exits, top.n_splits, first_key, row_exits)
            if top.max_steps == 0 and not skip_negative:  # Every exit is a leaf.
                for row in range(n_new):
                    put(leaves, first_entry + row, record_at(exits, get(row_exits, row)).node)
                n_steps += STRIP_ROWS
                continue

            # The strip's cursors follow those that wait.
            start = n_moving
            for row in range(n_new):
                put(scratch, NODE + start + row, record_at(exits, get(row_exits, row)).node)
            for row in range(n_new):
                put(scratch, ROW_START + start + row, first_key + row)
                put(scratch, ENTRY + start + row, first_entry + row)
            if skip_negative:
                for row in range(n_new):
                    move_cursor(scratch, start + row, n_moving)
                    n_moving += get(leaves, first_entry + row) >= 0
            else:
                n_moving += n_new

            # Their first round finishes about half of them, or all in a depth-limited tree.
            round_steps = top.first_steps
            min_cursors = select(first_row + STRIP_ROWS < tile_stop, _MIN_CURSORS, 1)
            while True:
                _run_round(traversal, start, n_moving, round_steps, is_cached)
                n_steps += (n_moving - start) * round_steps + STRIP_ROWS
                if is_one_round:
                    for row in range(n_new):
                        put(leaves, first_entry + row, get(scratch, NODE + row))
                    n_moving = 0
                    break
                if top.max_steps < 0:
                    first_word = EMPTY_SET_WORDS + get(set_starts, tree)
                    tree_nodes = after(nodes, root)
                    _pass_lists(traversal, tree_nodes, level_sets, first_word, start, n_moving)
                n_moving = _drop_finished(traversal, leaves, start, n_moving)
                if n_moving < min_cursors:
                    break
                start = 0
                round_steps = STEPS_PER_ROUND
        tile += 1
    return 0
