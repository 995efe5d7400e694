"""Interventional SHAP values: an unknown feature takes its value from a background row.

A row *fails* a feature at a node if some split on that feature above it sends the row elsewhere. A
mixture of an explained row and a background row can reach a leaf unless both fail the same feature.
Say that the background row fails a features, and the explained row b. Each of the a features then
gains B(a, b + 1) times the leaf's value, and each of the b loses B(b, a + 1) times it, where B is
the beta function. These weights are at most 1, so no depth makes this unstable.

One depth-first visit serves all pairs of up to 64 explained and 64 background rows. A set of rows
is the bits of an int64, and a subtree that no pair can reach is skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import (
    bit_mask,
    get,
    keep_loops_rolled,
    load,
    lowest_bit,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.cpu.model.shap.path import leaf_entry, level_goes_right
from fasttree_kernels.cpu.model.shap.state import MAX_TILE_ROWS, ROW_LANES, ShapForest, Tiles
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray

FEATURE_LANES = 8
_WORK_PER_CALL = 1 << 18  # In nodes: little enough for Ctrl-C to be seen.

# A split on the path from the root to the node that is being visited. The last four are sets.
BACKGROUND_SPLIT = np.dtype(
    [
        ("node", "i8"),
        ("n_entered", "i8"),  # How many of its children have been entered. The left one is first.
        ("place", "i8"),  # Its feature's place among the distinct features on the path.
        ("n_features", "i8"),  # How many of those there are, down to here.
        ("go_right", "i8"),
        ("background_go_right", "i8"),
        ("failed_before", "i8"),  # The rows that earlier splits on its feature sent elsewhere.
        ("background_failed_before", "i8"),
    ]
)


class Failures(NamedTuple):
    """The features that the rows of one tile fail. Both arrays are int64, and zeros at first.

    Attributes
    ----------
    rows : ndarray of shape (n_depths + FEATURE_LANES,)
        For each distinct feature on the path, the set of rows that fail it. Zeros follow.
    counts : ndarray of shape (n_depths * MAX_TILE_ROWS,)
        Below the split at each depth, how many features each row fails.
    """

    rows: Array
    counts: Array


class BackgroundScratch(NamedTuple):
    """The state of a depth-first visit. The root has depth 1, and depth 0 stands for no split.

    Attributes
    ----------
    path : ndarray of shape (n_depths,), dtype BACKGROUND_SPLIT
    features : ndarray of shape (n_depths,), dtype int64
        The distinct features on the path.
    places : ndarray of shape (n_features,), dtype int64
        Each feature's place among those. It is stale for a feature that is not on the path.
    explained, background : Failures
    partners : ndarray of shape (n_depths * MAX_TILE_ROWS,), dtype int64
        Below the split at each depth, the set of background rows with which each row gets there.
    gains : ndarray of shape (n_depths + FEATURE_LANES,), dtype float64
        The weight of a leaf in one row's value of each feature on the path.
    row_bits : ndarray of shape (MAX_TILE_ROWS,), dtype int64
        Each row as a set.
    """

    path: Array
    features: Array
    places: Array
    explained: Failures
    background: Failures
    partners: Array
    gains: Array
    row_bits: Array


@inlined
def _rows_of_tile(tiles: Tiles, tile: int) -> int:
    """The set of a tile's rows, without the padding."""
    tile_rows = tiles.cells.shape[2]
    n_rows = min(tile_rows, tiles.n_rows - tile * tile_rows)
    return ~(-2 << (n_rows - 1))


@inlined
def _rows_going_right(forest: ShapForest, tree: int, node: Any, cells: Array, tile: int) -> int:
    _, n_features, tile_rows = cells.shape
    start = (tile * n_features + (node.feature & FEATURE_MASK)) * tile_rows
    rows = 0
    if node.feature & CATEGORICAL:
        for row in range(tile_rows):
            rows |= np.int64(level_goes_right(forest, tree, node, get(cells, start + row))) << row
        return rows
    if node.feature >= MISSING_RIGHT:
        for row in range(0, tile_rows, ROW_LANES):
            rows |= bit_mask(load(cells, start + row, ROW_LANES) <= node.value) << row
        return ~rows
    for row in range(0, tile_rows, ROW_LANES):
        rows |= bit_mask(load(cells, start + row, ROW_LANES) > node.value) << row
    return rows


@inlined
def _push_split(scratch: BackgroundScratch, position: int, feature: int, depth: int) -> Any:
    """Put a split on the path. Returns its BACKGROUND_SPLIT record."""
    n_features = record_at(scratch.path, depth - 1).n_features
    place = get(scratch.places, feature)
    is_on_path = (place < n_features) & (get(scratch.features, place) == feature)
    place = select(is_on_path, place, n_features)
    put(scratch.places, feature, place)
    put(scratch.features, place, feature)
    split = record_at(scratch.path, depth)
    split.node = position
    split.n_entered = 0
    split.place = place
    split.n_features = max(n_features, place + 1)
    split.failed_before = get(scratch.explained.rows, place)
    split.background_failed_before = get(scratch.background.rows, place)
    return split


@inlined
def _note_failures(
    failures: Failures,
    row_bits: Array,
    depth: int,
    place: int,
    failed_before: int,
    go_elsewhere: int,
    tile_rows: int,
) -> None:
    put(failures.rows, place, failed_before | go_elsewhere)
    newly_failed = go_elsewhere & ~failed_before
    for row in range(0, tile_rows, ROW_LANES):
        counts = load(failures.counts, (depth - 1) * MAX_TILE_ROWS + row, ROW_LANES)
        is_same = (load(row_bits, row, ROW_LANES) & newly_failed) == 0
        store(failures.counts, depth * MAX_TILE_ROWS + row, select(is_same, counts, counts + 1))


@inlined
def _write_partners(scratch: BackgroundScratch, depth: int, place: int, tile_rows: int) -> int:
    """Part the pairs that both fail a feature. Returns the set of rows that have no partner."""
    failed = get(scratch.explained.rows, place)
    background_passed = ~get(scratch.background.rows, place)
    alone = 0
    for row in range(0, tile_rows, ROW_LANES):
        partners = load(scratch.partners, (depth - 1) * MAX_TILE_ROWS + row, ROW_LANES)
        has_passed = (load(scratch.row_bits, row, ROW_LANES) & failed) == 0
        partners = select(has_passed, partners, partners & background_passed)
        store(scratch.partners, depth * MAX_TILE_ROWS + row, partners)
        alone |= bit_mask(partners == 0) << row
    return alone


@inlined
def _write_gains(scratch: BackgroundScratch, weights: Array, depth: int, row: int) -> None:
    """Weigh the leaf below `depth` for each feature on the path, over all partners of a row."""
    start = depth * MAX_TILE_ROWS
    stride = weights.shape[1]
    b = get(scratch.explained.counts, start + row)
    for place in range(0, record_at(scratch.path, depth).n_features, FEATURE_LANES):
        background_failed = load(scratch.background.rows, place, FEATURE_LANES)
        gains = splat(0.0, FEATURE_LANES)
        loss = 0.0
        partners = get(scratch.partners, start + row)
        while partners:
            a = get(scratch.background.counts, start + lowest_bit(partners))
            has_passed = (background_failed & (partners & -partners)) == 0
            gains = select(has_passed, gains, gains + get(weights, a * stride + b))
            loss += get(weights, b * stride + a)
            partners &= partners - 1
        has_passed = (load(scratch.explained.rows, place, FEATURE_LANES) & (1 << row)) == 0
        store(scratch.gains, place, select(has_passed, gains, splat(-loss, FEATURE_LANES)))


@inlined
def _add_leaf(
    forest: ShapForest,
    tree: int,
    leaf: Any,
    scratch: BackgroundScratch,
    depth: int,
    out: Array,
    out_start: int,
) -> None:
    """Add a leaf's value times the `gains` to the row whose values begin at `out_start`."""
    _, _, n_columns, tile_rows = out.shape
    for number in range(max(1, -leaf.link)):
        column, value = leaf_entry(forest, tree, leaf, number)
        for place in range(record_at(scratch.path, depth).n_features):
            cell = out_start + (get(scratch.features, place) * n_columns + column) * tile_rows
            put(out, cell, get(out, cell) + value * get(scratch.gains, place))


@wide_kernel
def add_shap_against_background(
    forest: ShapForest,
    first_tree: int,
    stop_tree: int,
    explained: Tiles,
    background: Tiles,
    weights: Array,
    scratch: BackgroundScratch,
    visit: int,
    out: Array,
) -> int:
    """Add up the scaled SHAP values of a range of trees.

    Parameters
    ----------
    weights : ndarray of shape (max_path_features + 1, max_path_features + 1), dtype float64
        B(a, b + 1) over the number of background rows; 0 where a is 0.
    visit : int
        The visit to go on from, 0 at first. There is one for each tree and each pair of tiles.
    out : ndarray of shape (n_tiles, n_features, n_columns, tile_rows), dtype float64

    Returns
    -------
    int
        The `visit` for the next call, or 0 if all are done.
    """
    keep_loops_rolled()
    n_tiles, n_features, n_columns, tile_rows = out.shape
    n_background_tiles, _, background_tile_rows = background.cells.shape
    n_visits = (stop_tree - first_tree) * n_tiles * n_background_tiles
    work = 0
    while visit < n_visits and work < _WORK_PER_CALL:
        background_tile = visit % n_background_tiles
        tile = visit // n_background_tiles % n_tiles
        tree = first_tree + visit // (n_background_tiles * n_tiles)
        out_start = tile * n_features * n_columns * tile_rows
        all_rows = _rows_of_tile(explained, tile)
        for row in range(tile_rows):
            put(scratch.partners, row, _rows_of_tile(background, background_tile))

        position = get(forest.node_starts, tree)
        rows = all_rows  # Those that get to `position` with some partner.
        depth = 0
        while True:
            work += 1
            node = record_at(forest.nodes, position)
            if node.link <= 0:
                while rows:
                    row = lowest_bit(rows)
                    _write_gains(scratch, weights, depth, row)
                    _add_leaf(forest, tree, node, scratch, depth, out, out_start + row)
                    rows &= rows - 1
            elif rows:
                depth += 1
                split = _push_split(scratch, position, node.feature & FEATURE_MASK, depth)
                split.go_right = _rows_going_right(forest, tree, node, explained.cells, tile)
                split.background_go_right = _rows_going_right(
                    forest, tree, node, background.cells, background_tile
                )

            # Leave the splits that are done.
            split = record_at(scratch.path, depth)
            while split.n_entered == 2:
                put(scratch.explained.rows, split.place, split.failed_before)
                put(scratch.background.rows, split.place, split.background_failed_before)
                depth -= 1
                split = record_at(scratch.path, depth)
            if depth == 0:
                break

            # Enter the next child. For the right one, all bits of `flip` are set.
            flip = -split.n_entered
            position = split.node + record_at(forest.nodes, split.node).link + split.n_entered
            split.n_entered += 1
            _note_failures(
                scratch.explained,
                scratch.row_bits,
                depth,
                split.place,
                split.failed_before,
                split.go_right ^ flip,
                tile_rows,
            )
            _note_failures(
                scratch.background,
                scratch.row_bits,
                depth,
                split.place,
                split.background_failed_before,
                split.background_go_right ^ flip,
                background_tile_rows,
            )
            rows = all_rows & ~_write_partners(scratch, depth, split.place, tile_rows)
        visit += 1
    return select(visit < n_visits, visit, 0)
