"""What the two kernels that traverse trees have in common.

A cursor is one row's position in one tree. A tile of cursors steps together, so their loads overlap
and no branch depends on a comparison. After each round of steps, the cursors at leaves are dropped.

`traverse_stored` reads the trees as they are stored. `traverse_compact` is several times faster,
on a copy of the trees that only many rows repay. Both take these arguments:

leaves : ndarray of shape (n_trees, n_rows), dtype int32
    Gets the position of each row's leaf in its tree.
skip_negative : bool
    Whether negative entries of `leaves` stay as they are.
scratch : ndarray of shape (SCRATCH_SIZE,), dtype int64
tile : int
    The tile to begin at. A kernel returns the tile to go on from, or 0 at the end, so however deep
    the trees, a call is short enough for Ctrl-C to be seen.

Their `level_sets` is None if no split is categorical, and then no code for such splits is compiled.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.primitives import select

STEPS_PER_CALL = 1 << 24
STEPS_PER_ROUND = 4  # Dropping the finished cursors costs about two steps.
TILE = 240
GROUP = 12  # Cursors that `traverse_compact` keeps in registers: enough to hide a step's latency.
CACHE_LINE_BITS = 512

# `scratch` holds the fields of the cursors that still move: cursor i's node is scratch[NODE + i].
_FIELD_SIZE = TILE  # That also holds a strip's cursors, those that wait for it, and a spare group.
NODE = 0
ROW_START = _FIELD_SIZE  # Where its row begins, among the values or keys of all rows.
ENTRY = 2 * _FIELD_SIZE  # The entry of `leaves` that it writes.
ROOT = 3 * _FIELD_SIZE  # Its tree's root, in `traverse_stored` only.
SCRATCH_SIZE = 4 * _FIELD_SIZE


@inlined
def tile_length(start: int, end: int) -> int:
    return select(end - start < TILE, end - start, TILE)


@inlined
def move_cursor(scratch: np.ndarray, source: int, target: int) -> None:
    """Copy all fields but ROOT.

    To drop cursors without a branch, move each one to `n_kept`, and add 1 to that only if it stays.
    """
    node = get(scratch, NODE + source)
    row_start = get(scratch, ROW_START + source)
    entry = get(scratch, ENTRY + source)
    put(scratch, NODE + target, node)
    put(scratch, ROW_START + target, row_start)
    put(scratch, ENTRY + target, entry)
