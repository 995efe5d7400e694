"""Send rows down trees as they are stored. `cursors` explains the method and the arguments."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, prefetch, put, word_bits
from fasttree_kernels.cpu.model.cursors import (
    CACHE_LINE_BITS,
    ENTRY,
    NODE,
    ROOT,
    ROW_START,
    STEPS_PER_CALL,
    STEPS_PER_ROUND,
    TILE,
    move_cursor,
    tile_length,
)
from fasttree_kernels.cpu.model.lookups import record_at, side_of_level
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray

_MAX_CACHED_COLUMNS = 256  # A tile of longer rows leaves the cache, so its values are prefetched.
_MAX_STREAMED_LINES_PER_TREE = 40


@inlined
def _step(
    nodes: Array,
    set_starts: Array | None,
    level_sets: Array | None,
    cells: Array,
    n_rows: int,
    scratch: Array,
    cursor: int,
) -> None:
    """Move a cursor to its node's child. At a leaf it reads column 0, and stays."""
    position = get(scratch, NODE + cursor)
    node = record_at(nodes, position)
    is_split = node.link > 0
    split_mask = -np.int64(is_split)  # All ones at a split, 0 at a leaf.
    column = node.feature & FEATURE_MASK & split_mask
    x = get(cells, get(scratch, ROW_START + cursor) + column)
    if x != x:  # This branch for NaN costs the other values less than arithmetic would.
        to_child = node.link + (node.feature >= MISSING_RIGHT)
        put(scratch, NODE + cursor, position + (to_child & split_mask))
    else:
        goes_right = not x <= node.value
        if level_sets is not None and is_split & (node.feature & CATEGORICAL != 0):
            tree = get(scratch, ENTRY + cursor) // n_rows
            goes_right = side_of_level(level_sets, get(set_starts, tree), node, np.int64(x)) != 0
        position = select(is_split, position + node.link + goes_right, position)
        put(scratch, NODE + cursor, position)
        prefetch(nodes, position)


@kernel
def traverse_stored(
    nodes: Array,
    roots: Array,
    set_starts: Array | None,
    level_sets: Array | None,
    cells: Array,
    n_columns: int,
    leaves: Array,
    skip_negative: bool,
    scratch: Array,
    tile: int,
) -> int:
    """Find the leaves of the rows that lie end to end in `cells`, in the trees at `roots`.

    `set_starts` begins at the same tree as `roots`, and is None if `level_sets` is.
    A tile runs across both rows and trees, so it is full even if there are few of either.
    """
    n_trees, n_rows = leaves.shape
    n_steps = 0
    line = CACHE_LINE_BITS // word_bits(cells)
    has_long_rows = n_rows > 1 and n_columns > _MAX_CACHED_COLUMNS
    # Enough trees read most of a long row. Then a tile takes a few rows through all of them, and
    # each step fetches a cache line of the next tile's rows: memory is far quicker in order.
    # Otherwise a tile takes many rows through one tree.
    streams_rows = has_long_rows and n_columns <= n_trees * _MAX_STREAMED_LINES_PER_TREE * line
    n_inner = select(streams_rows, n_trees, n_rows)
    while tile * TILE < leaves.size:
        if n_steps > STEPS_PER_CALL:
            return tile

        # Put the tile's cursors at their roots.
        start = tile * TILE
        n_moving = 0
        outer = start // n_inner
        inner = start - outer * n_inner
        for _ in range(tile_length(start, leaves.size)):
            tree = select(streams_rows, inner, outer)
            row = select(streams_rows, outer, inner)
            entry = tree * n_rows + row
            put(scratch, NODE + n_moving, get(roots, tree))
            put(scratch, ROOT + n_moving, get(roots, tree))
            put(scratch, ROW_START + n_moving, row * n_columns)
            put(scratch, ENTRY + n_moving, entry)
            n_moving += not skip_negative or get(leaves, entry) >= 0
            inner += 1
            if inner == n_inner:
                outer = outer + 1
                inner = 0

        # The cells of the next tile's rows, if rows are streamed.
        next_cell = (outer + (inner > 0)) * n_columns
        last_cell = next_cell + (TILE // n_trees + 1) * n_columns
        while n_moving:
            for _ in range(STEPS_PER_ROUND):
                if has_long_rows and not streams_rows:
                    for cursor in range(n_moving):
                        column = (
                            record_at(nodes, get(scratch, NODE + cursor)).feature & FEATURE_MASK
                        )
                        prefetch(cells, get(scratch, ROW_START + cursor) + column)
                for cursor in range(n_moving):
                    _step(nodes, set_starts, level_sets, cells, n_rows, scratch, cursor)
                    if streams_rows:
                        prefetch(cells, next_cell)
                        next_cell += select(next_cell < last_cell, line, 0)
            n_steps += n_moving * STEPS_PER_ROUND

            # Write where each cursor is, and drop those at leaves.
            n_kept = 0
            for cursor in range(n_moving):
                position = get(scratch, NODE + cursor)
                root = get(scratch, ROOT + cursor)
                put(leaves, get(scratch, ENTRY + cursor), position - root)
                put(scratch, ROOT + n_kept, root)
                move_cursor(scratch, cursor, n_kept)
                n_kept += record_at(nodes, position).link > 0
            n_moving = n_kept
        tile += 1
    return 0
