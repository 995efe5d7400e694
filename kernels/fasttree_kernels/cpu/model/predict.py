"""Send rows down trees, and add up the leaves that they reach.

A lane is one row in one tree. The lanes of a tile step together, so their loads overlap and no
branch depends on a comparison, and finished lanes are dropped as the tile descends. `walk` reads
the trees as they are stored. `walk_tight` is several times faster, on a copy that `tighten` makes
and that only many rows repay.

Both write `leaves` (n_trees, n_rows) int32, each leaf's position in its tree. With `sparse`, its
negative entries stay as they are. They begin at a given tile, and return the tile to go on from,
or 0 at the end: however deep the trees, a call is short enough for Ctrl-C to be seen.
Their `sets` are None for trees without level splits, and then no code for those is compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, prefetch, put, word_bits
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MAX_LEVEL_BINS, MISSING_RIGHT

Array = np.ndarray

STEPS_PER_CALL = 1 << 24
TILE = 240
_CACHED_COLUMNS = 256  # A tile of longer rows leaves the cache, so its cells are prefetched.
_LINE_BITS = 512
_STREAMED_LINES_PER_TREE = 40
GROUP = 12  # Lanes that `walk_tight` keeps in registers: enough to hide a step's latency.
STEPS_PER_ROUND = 4  # Dropping finished lanes costs about two steps.

# The parts of the int64 scratch space. Each holds, for the lanes still moving: the node, where the
# row begins in `cells`, the entry of `leaves`, and the tree's root.
AT, ROW, ENTRY, ROOT, SCRATCH_SIZE = range(0, 5 * (TILE + GROUP), TILE + GROUP)

# The tight form compares keys: unsigned words of the cells' width, in the order of the values.
# Below every number's key lie the levels', from 1 up, and then that of a NaN that is to go left.
LEFT_KEY = MAX_LEVEL_BINS + 1
EMPTY_WORDS = MAX_LEVEL_BINS // 64 + 1  # They open the tight form's `sets`.
MOST_SET_WORDS = (1 << 32) // 64 - EMPTY_WORDS


class TightTrees(NamedTuple):
    """Nodes as two words of the cells' width: a threshold's key, then a route.

    From its low end, a route holds the column in `column_bits`, a bit that is set if NaN goes
    right, and the position of the left child. A leaf is its own left child, with a threshold of
    all ones in column 0, so that a finished lane can go on stepping.

    A level's key plus the threshold, modulo 2**32, is its bit in `sets`. So a level split's
    threshold is above LEFT_KEY, and a leaf's points at the empty words.

    words        (2 * n_nodes,) uint32 or uint64
    thresholds   the same memory, as floats
    depths       (n_trees, 2) int64: the mean over the training rows, rounded up, and the most
    by_level     (n_columns,) bool: some split reads the column as levels
    """

    words: Array
    thresholds: Array
    depths: Array
    by_level: Array
    column_bits: int


@inlined
def _node(nodes: Array, at: int) -> Any:
    return nodes[np.uint64(at)]


@inlined
def _tile_length(start: int, end: int) -> int:
    return select(end - start < TILE, end - start, TILE)


@inlined
def _keep(scratch: Array, lane: int, slot: int) -> None:
    """Move a lane down to `slot`, where the next one overwrites it unless it is counted."""
    at = get(scratch, AT + lane)
    row = get(scratch, ROW + lane)
    entry = get(scratch, ENTRY + lane)
    put(scratch, AT + slot, at)
    put(scratch, ROW + slot, row)
    put(scratch, ENTRY + slot, entry)


@inlined
def _bit(words: Array, number: int) -> int:
    return (get(words, number >> 6) >> (number & 63)) & 1


@inlined
def _step_stored(
    nodes: Array, sets: Any, cells: Array, n_rows: int, scratch: Array, lane: int
) -> None:
    at = get(scratch, AT + lane)
    node = _node(nodes, at)
    splits = node.link > 0
    x = get(cells, get(scratch, ROW + lane) + (node.feature & FEATURE_MASK & -np.int64(splits)))
    if x != x:  # A branch costs the other values less than arithmetic would.
        put(scratch, AT + lane, at + splits * (node.link + (node.feature >= MISSING_RIGHT)))
    else:
        goes_right = not x <= node.value
        if sets is not None and splits & (node.feature & CATEGORICAL != 0):
            first = get(sets[0], get(scratch, ENTRY + lane) // n_rows) + np.int64(node.value)
            goes_right = _bit(sets[1], 64 * first + np.int64(x)) != 0
        at = select(splits, at + node.link + goes_right, at)
        put(scratch, AT + lane, at)
        prefetch(nodes, at)


@kernel
def walk(
    nodes: Array,
    roots: Array,
    sets: tuple[Array, Array] | None,
    cells: Array,
    n_columns: int,
    leaves: Array,
    sparse: bool,
    scratch: Array,
    tile: int,
) -> int:
    """`cells` holds the rows end to end. A tile runs across rows and trees, so few fill it.

    `sets` is the trees' (set_starts, level_sets).
    """
    n_trees, n_rows = leaves.shape
    n_steps = 0
    line = _LINE_BITS // word_bits(cells)
    is_long = n_rows > 1 and n_columns > _CACHED_COLUMNS
    # Enough trees read most of a long row. Then a tile takes a few rows through all of them, and
    # each step fetches a line of the next tile's rows: memory is far quicker in order.
    streams = is_long and n_columns <= n_trees * _STREAMED_LINES_PER_TREE * line
    n_inner = select(streams, n_trees, n_rows)
    while tile * TILE < leaves.size:
        if n_steps > STEPS_PER_CALL:
            return tile
        start = tile * TILE
        n_moving = 0
        outer = start // n_inner
        inner = start - outer * n_inner
        for _ in range(_tile_length(start, leaves.size)):
            tree = select(streams, inner, outer)
            row = select(streams, outer, inner)
            entry = tree * n_rows + row
            put(scratch, AT + n_moving, get(roots, tree))
            put(scratch, ROOT + n_moving, get(roots, tree))
            put(scratch, ROW + n_moving, row * n_columns)
            put(scratch, ENTRY + n_moving, entry)
            n_moving += not sparse or get(leaves, entry) >= 0
            inner += 1
            if inner == n_inner:
                outer = outer + 1
                inner = 0
        ahead = (outer + (inner > 0)) * n_columns
        last = ahead + (TILE // n_trees + 1) * n_columns
        while n_moving:
            for _ in range(STEPS_PER_ROUND):
                for lane in range(n_moving * (is_long and not streams)):
                    column = _node(nodes, get(scratch, AT + lane)).feature & FEATURE_MASK
                    prefetch(cells, get(scratch, ROW + lane) + column)
                for lane in range(n_moving):
                    _step_stored(nodes, sets, cells, n_rows, scratch, lane)
                    if streams:
                        prefetch(cells, ahead)
                        ahead += line * (ahead < last)
            n_steps += n_moving * STEPS_PER_ROUND
            kept = 0
            for lane in range(n_moving):
                at = get(scratch, AT + lane)
                root = get(scratch, ROOT + lane)
                put(leaves, get(scratch, ENTRY + lane), at - root)
                put(scratch, ROOT + kept, root)
                _keep(scratch, lane, kept)
                kept += _node(nodes, at).link > 0
            n_moving = kept
        tile += 1
    return 0


@inlined
def _key(words: Array, at: int, sign: int) -> int:
    """The key of the float whose bits are words[at], and whose sign is bit number `sign`."""
    bits = np.int64(get(words, at))
    return bits ^ (-((bits >> sign) & 1) | (1 << sign))


@kernel
def plain_keys(cells: Array, words: Array, keys: Array) -> bool:
    """Write the keys of `cells`, whose bits are `words`. They are of no use if this finds NaN."""
    has_nan = False
    for at in range(len(cells)):
        put(keys, at, _key(words, at, word_bits(words) - 1))
        has_nan |= get(cells, at) != get(cells, at)
    return has_nan


@kernel
def mixed_keys(cells: Array, words: Array, by_level: Array, span: int, keys: Array) -> None:
    """The same with levels and NaN, into `keys` (n_rows, span + n_columns).

    Each cell is written for the splits that send NaN left and, `span` further on, for the others.
    """
    n_columns = len(by_level)
    for row in range(len(keys)):
        for column in range(n_columns):
            at = row * n_columns + column
            slot = row * (span + n_columns) + column
            x = get(cells, at)
            key = _key(words, at, word_bits(words) - 1)
            key = select(get(by_level, column), np.int64(x) + 1, key)
            put(keys, slot, select(x != x, LEFT_KEY, key))
            put(keys, slot + span, select(x != x, -1, key))


@kernel
def tighten(
    nodes: Array, starts: Array, set_starts: Array | None, first: int, last: int, tight: TightTrees
) -> None:
    """Fill in trees `first` to `last` of `tight`. Their routes must fit a word."""
    words, thresholds, depths, by_level, column_bits = tight
    for tree in range(first, last):
        root = get(starts, tree)
        n_rows = 0
        n_steps = 0
        deepest = 0
        put(words, 2 * root + 1, 0)  # Until its turn comes, a node's route holds its depth.
        for at in range(root, get(starts, tree + 1)):
            node = _node(nodes, at)
            depth = np.int64(get(words, 2 * at + 1))
            splits = -np.int64(node.link > 0)
            n_rows += node.feature & ~splits
            n_steps += (node.feature & ~splits) * depth
            deepest = select(depth > deepest, depth, deepest)
            child = at + (node.link & splits)
            put(words, 2 * child + 1, depth + 1)
            put(words, 2 * (child - splits) + 1, depth + 1)
            feature = node.feature & splits
            route = 2 * (child - root) + (feature >= MISSING_RIGHT)
            put(words, 2 * at + 1, (route << column_bits) | (feature & FEATURE_MASK))
            # Rounded down, a float32 threshold parts float32 values as the float64 one does.
            put(thresholds, 2 * at, node.value + 0.0)  # The key of -0.0 is below that of 0.0.
            rounded_up = get(thresholds, 2 * at) > node.value
            key = _key(words, 2 * at, word_bits(words) - 1) - rounded_up
            if set_starts is not None and feature & CATEGORICAL:
                key = 64 * (EMPTY_WORDS + get(set_starts, tree) + np.int64(node.value)) - 1
                if not get(by_level, feature & FEATURE_MASK):  # Threads share this line of cache.
                    put(by_level, feature & FEATURE_MASK, True)
            put(words, 2 * at, key | ~splits)
        put(depths, 2 * tree, (n_steps + n_rows - 1) // n_rows)
        put(depths, 2 * tree + 1, deepest)


@inlined
def _level_bit(sets: Any, key: int, threshold: int) -> int:
    if sets is None:
        return 0
    number = (np.int64(key) + np.int64(threshold)) & 0xFFFFFFFF
    return _bit(sets, select(np.uint64(key) < np.uint64(LEFT_KEY), number, 0))


@inlined
def _step(walker: Any, lane: int, at: int) -> int:
    words, sets, shift, keys, mask, scratch = walker
    threshold = get(words, 2 * at)
    route = np.int64(get(words, 2 * at + 1))
    key = get(keys, get(scratch, ROW + lane) + (route & mask))
    left = np.int64(np.uint64(route) >> shift)
    return left + (threshold < key) + _level_bit(sets, key, threshold)


@inlined
def _step_four(walker: Any, lane: int, at: Any) -> Any:
    return (
        _step(walker, lane, at[0]),
        _step(walker, lane + 1, at[1]),
        _step(walker, lane + 2, at[2]),
        _step(walker, lane + 3, at[3]),
    )


@inlined
def _get_four(array: Array, i: int) -> Any:
    return get(array, i), get(array, i + 1), get(array, i + 2), get(array, i + 3)


@inlined
def _put_four(array: Array, i: int, values: Any) -> None:
    put(array, i, values[0])
    put(array, i + 1, values[1])
    put(array, i + 2, values[2])
    put(array, i + 3, values[3])


@kernel
def walk_tight(
    tight: TightTrees,
    starts: Array,
    sets: Array | None,
    first: int,
    keys: Array,
    n_columns: int,
    mask: int,
    leaves: Array,
    sparse: bool,
    scratch: Array,
    tile: int,
) -> int:
    """Walk the trees from `first` on. A row reads its key number `route & mask`."""
    n_trees, n_rows = leaves.shape
    tiles_per_tree = (n_rows + TILE - 1) // TILE
    n_steps = 0
    shift = np.uint64(tight.column_bits + 1)
    line = _LINE_BITS // word_bits(keys)
    while tile < n_trees * tiles_per_tree:
        if n_steps > STEPS_PER_CALL:
            return tile
        tree = tile // tiles_per_tree
        start = (tile - tree * tiles_per_tree) * TILE
        words = after(tight.words, 2 * get(starts, first + tree))
        walker = (words, sets, shift, keys, mask, scratch)
        n_moving = _tile_length(start, n_rows)
        for lane in range(n_moving + GROUP):  # The last group's spare lanes need a node and a row.
            put(scratch, AT + lane, 0)
            put(scratch, ROW + lane, select(lane < n_moving, (start + lane) * n_columns, 0))
            put(scratch, ENTRY + lane, tree * n_rows + start + lane)
        if sparse:
            kept = 0
            for lane in range(n_moving):
                _keep(scratch, lane, kept)
                kept += get(leaves, get(scratch, ENTRY + lane)) >= 0
            n_moving = kept
        # The first round finishes about half the lanes, or all of them in a depth-limited tree.
        round_steps = get(tight.depths, 2 * (first + tree))
        is_one_round = (round_steps == get(tight.depths, 2 * (first + tree) + 1)) & (not sparse)
        # The first round fetches the keys of later groups, if a row's fill several lines.
        ahead = (start + 2 * GROUP) * n_columns
        n_fetched = GROUP * n_columns * (n_columns > 2 * line)
        while n_moving:
            for lane in range(0, n_moving, GROUP):
                a = _get_four(scratch, AT + lane)
                b = _get_four(scratch, AT + lane + 4)
                c = _get_four(scratch, AT + lane + 8)
                for cell in range(ahead, ahead + n_fetched, line):
                    prefetch(keys, cell)
                ahead += n_fetched
                for _ in range(round_steps):
                    a = _step_four(walker, lane, a)
                    b = _step_four(walker, lane + 4, b)
                    c = _step_four(walker, lane + 8, c)
                _put_four(scratch, AT + lane, a)
                _put_four(scratch, AT + lane + 4, b)
                _put_four(scratch, AT + lane + 8, c)
            n_steps += n_moving * round_steps
            if is_one_round:
                for lane in range(n_moving):
                    put(leaves, tree * n_rows + start + lane, get(scratch, AT + lane))
                break
            kept = 0
            round_steps = STEPS_PER_ROUND
            n_fetched = 0
            for lane in range(n_moving):
                at = get(scratch, AT + lane)
                entry = get(scratch, ENTRY + lane)
                _keep(scratch, lane, kept)
                put(leaves, entry, at)
                kept += np.int64(np.uint64(get(words, 2 * at + 1)) >> shift) != at
            n_moving = kept
        tile += 1
    return 0


@kernel
def add_values(nodes: Array, roots: Array, leaves: Array, scale: float, sums: Array) -> None:
    """Add `scale` times the leaves' values to `sums` (n_rows, 1). Negative `leaves` add nothing."""
    n_trees, n_rows = leaves.shape
    for tree in range(n_trees):
        root = get(roots, tree)
        for row in range(n_rows):
            leaf = get(leaves, tree * n_rows + row)
            if leaf >= 0:
                put(sums, row, get(sums, row) + scale * _node(nodes, root + leaf).value)


@kernel
def add_shares(
    nodes: Array,
    roots: Array,
    leaves: Array,
    mixed: tuple[Array, Array, Array],
    scale: float,
    sums: Array,
) -> None:
    """The same for `sums` (n_rows, width). `mixed` is the trees' (starts, classes, shares)."""
    starts, classes, shares = mixed
    n_trees, n_rows = leaves.shape
    for tree in range(n_trees):
        root = get(roots, tree)
        start = get(starts, tree)
        for row in range(n_rows):
            position = get(leaves, tree * n_rows + row)
            if position < 0:
                continue
            leaf = _node(nodes, root + position)
            number = np.int64(leaf.value)
            first = row * sums.shape[1]
            if leaf.link == 0:
                put(sums, first + number, get(sums, first + number) + scale)
            for entry in range(start + number, start + number - leaf.link):
                cell = first + get(classes, entry)
                put(sums, cell, get(sums, cell) + scale * get(shares, entry))
