"""SHAP values of tiles of rows: rows lie in the vector lanes, and points in the inner loop."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import get, keep_loops_rolled, load, put, splat, store
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.cpu.model.shap.interactions import add_pairs, extend_path, keep_part
from fasttree_kernels.cpu.model.shap.path import (
    leaf_entry,
    level_goes_right,
    path_sign,
    push_split,
    write_curves,
)
from fasttree_kernels.cpu.model.shap.state import (
    DEPTH,
    N_SLOTS,
    ROW_LANES,
    TILE,
    TREE,
    WORK_PER_CALL,
    PairScratch,
    Quadrature,
    ShapForest,
    ShapScratch,
    TileShape,
)
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray

_NO_NODE = -1


@inlined
def _write_pulls(
    forest: ShapForest,
    tree: int,
    cells: Array,
    first_cell: int,
    scratch: ShapScratch,
    depth: int,
    n_rows: int,
) -> None:
    """Write each row's pull at a split. Their values of its feature begin at `first_cell`."""
    split = record_at(scratch.path, depth)
    node = record_at(forest.nodes, split.node)
    pulls = scratch.pulls
    start = depth * n_rows
    earlier_start = split.earlier * n_rows
    earlier_sign = path_sign(record_at(scratch.path, split.earlier))
    light_is_left = get(forest.light_shares, split.node) < 0
    left_pull = select(light_is_left, 1.0 - split.share, -split.share)
    right_pull = select(light_is_left, -split.share, 1.0 - split.share)
    missing_pull = select(node.feature >= MISSING_RIGHT, right_pull, left_pull)
    if node.feature & CATEGORICAL:
        for row in range(n_rows):
            goes_right = level_goes_right(forest, tree, node, get(cells, first_cell + row))
            put(pulls, start + row, select(goes_right, right_pull, left_pull))
    for row in range(0, n_rows, ROW_LANES):
        if node.feature & CATEGORICAL:
            pull = load(pulls, start + row, ROW_LANES)
        else:
            values = load(cells, first_cell + row, ROW_LANES)
            pull = select(values > node.value, right_pull, splat(missing_pull, ROW_LANES))
            pull = select(values <= node.value, left_pull, pull)
        is_on_path = load(pulls, earlier_start + row, ROW_LANES) * earlier_sign > 0.0
        store(pulls, start + row, select(is_on_path, pull, 0.0))


@inlined
def _write_child_reach(
    scratch: ShapScratch, depth: int, share: float, sign: float, shape: TileShape
) -> None:
    """The child has `share` of the weight. `sign` is 1 for the light child and -1 for the heavy."""
    size = shape.n_rows * shape.n_points
    for row in range(0, shape.n_rows, ROW_LANES):
        pull = load(scratch.pulls, depth * shape.n_rows + row, ROW_LANES) * sign
        row_start = row * shape.n_points
        for point in range(shape.n_points):
            turn = share + get(scratch.curves, 2 * shape.max_points * depth + point) * pull
            parent = depth * size + row_start + point * ROW_LANES
            store(scratch.reach, parent + size, load(scratch.reach, parent, ROW_LANES) * turn)


@inlined
def _merge_means(
    scratch: ShapScratch,
    pairs: PairScratch | None,
    depth: int,
    heavy_slot: int,
    light_slot: int,
    merged_slot: int,
    out: Array,
    out_start: int,
    shape: TileShape,
) -> None:
    """Make a split's mean from its children's, and add its part to out.flat[out_start:]."""
    means = scratch.means
    size = shape.n_rows * shape.n_points
    share = record_at(scratch.path, depth).share
    known = 2 * shape.max_points * depth  # Where the two curves begin.
    slope = known + shape.max_points
    heavy_stride = record_at(scratch.slots, heavy_slot).point_stride
    light_stride = record_at(scratch.slots, light_slot).point_stride
    for row in range(0, shape.n_rows, ROW_LANES):
        pull = load(scratch.pulls, depth * shape.n_rows + row, ROW_LANES)
        row_start = row * shape.n_points
        total = splat(0.0, ROW_LANES)
        # Backwards, as the result may overwrite a leaf's mean, which lies at point 0.
        for point in range(shape.n_points - 1, -1, -1):
            heavy = load(means, heavy_slot * size + row_start + point * heavy_stride, ROW_LANES)
            light = load(means, light_slot * size + row_start + point * light_stride, ROW_LANES)
            gap = light - heavy
            reach = load(scratch.reach, depth * size + row_start + point * ROW_LANES, ROW_LANES)
            part = reach * get(scratch.curves, slope + point) * gap
            total = total + part
            keep_part(pairs, row_start + point * ROW_LANES, part * pull)
            turn = share + get(scratch.curves, known + point) * pull
            store(means, merged_slot * size + row_start + point * ROW_LANES, heavy + turn * gap)
        store(out, out_start + row, load(out, out_start + row, ROW_LANES) + total * pull)
    record_at(scratch.slots, merged_slot).point_stride = ROW_LANES


@wide_kernel
def add_shap_of_tiles(
    forest: ShapForest,
    first_tree: int,
    stop_tree: int,
    quadrature: Quadrature,
    cells: Array,
    scratch: ShapScratch,
    pairs: PairScratch | None,
    out: Array,
) -> bool:
    """Add up the scaled SHAP values of a range of trees.

    Parameters
    ----------
    cells : ndarray of shape (n_tiles, n_features, n_rows), dtype float64
        `n_rows` is a multiple of ROW_LANES.
    pairs : PairScratch or None
        Given for interaction values.
    out : ndarray of shape (n_tiles, n_features, n_others, n_columns, n_rows), dtype float64
        `n_others` is 1, or with `pairs` it is `n_features`. The SHAP values then lie on the
        diagonal, and the entries [i, j] and [j, i] add up to the interaction of i and j.

    Returns
    -------
    bool
        Whether work is left for another call.
    """
    keep_loops_rolled()
    slots = scratch.slots
    latest = scratch.latest
    n_tiles, n_features, n_others, n_columns, n_rows = out.shape
    tile = get(scratch.progress, TILE)
    tree = get(scratch.progress, TREE)
    depth = get(scratch.progress, DEPTH)
    n_slots = get(scratch.progress, N_SLOTS)
    work = 0
    while tile < n_tiles and work < WORK_PER_CALL:
        n_points = get(quadrature.n_points, tree)
        shape = TileShape(n_rows, n_points, quadrature.table.shape[2])
        size = n_rows * n_points
        split = record_at(scratch.path, depth)
        work += size

        # Choose the node to enter, if there is one.
        if depth == 0:
            # The root, which every row reaches.
            position = get(forest.node_starts, tree)
            n_slots = 1
            share = 1.0
            sign = 0.0
            for cell in range(0, size, ROW_LANES):
                store(scratch.reach, size + cell, splat(1.0, ROW_LANES))
                store(scratch.means, cell, splat(0.0, ROW_LANES))
        elif split.n_entered < 2:
            # The split's next child.
            is_light = split.n_entered == 1
            light_is_left = get(forest.light_shares, split.node) < 0
            left = split.node + record_at(forest.nodes, split.node).link
            position = left + (is_light != light_is_left)
            share = select(is_light, split.share, 1.0 - split.share)
            sign = select(is_light, 1.0, -1.0)
            split.n_entered += 1
            split.p_after = split.p_before * share
            split.light_slots = n_slots
        else:
            # None: leave the split. Its children's slots become one list, and where a child lacks
            # a column, slot 0 serves.
            feature = record_at(forest.nodes, split.node).feature & FEATURE_MASK
            entry = (tile * n_features + feature) * n_others + min(feature, n_others - 1)
            merged = split.heavy_slots
            for number in range(split.heavy_slots, n_slots):
                column = record_at(slots, number).column
                below = record_at(slots, number).below
                top = get(latest, n_features + column)
                if below >= split.heavy_slots:
                    continue  # Merged already, with the heavy child's.
                heavy = select(number < split.light_slots, number, 0)
                light = select(top >= split.light_slots, top, 0)
                out_start = (entry * n_columns + column) * n_rows
                _merge_means(scratch, pairs, depth, heavy, light, merged, out, out_start, shape)
                add_pairs(pairs, scratch, depth, feature, out, out_start, shape)
                record_at(slots, merged).column = column
                record_at(slots, merged).below = below
                put(latest, n_features + column, merged)
                merged += 1
                work += size * (1 + split.n_features)
            put(latest, feature, split.earlier)
            position = _NO_NODE
            n_slots = merged
            depth = depth - 1
            share = 0.0
            sign = 0.0

        # Enter it. A split goes on the path, and a leaf's entries go on the stack of slots.
        if position > _NO_NODE:
            node = record_at(forest.nodes, position)
            if node.link > 0:
                if depth:
                    _write_child_reach(scratch, depth, share, sign, shape)
                depth += 1
                split = push_split(forest, scratch, position, depth)
                split.n_entered = 0
                split.heavy_slots = n_slots
                feature = node.feature & FEATURE_MASK
                extend_path(pairs, scratch, quadrature.table, depth, feature, shape)
                first_cell = (tile * n_features + feature) * n_rows
                _write_pulls(forest, tree, cells, first_cell, scratch, depth, n_rows)
                write_curves(quadrature.table, n_points, split.p_before, scratch.curves, depth)
            else:
                for number in range(max(1, -node.link)):
                    column, value = leaf_entry(forest, tree, node, number)
                    slot = record_at(slots, n_slots)
                    slot.column = column
                    slot.below = get(latest, n_features + column)
                    slot.point_stride = 0
                    put(latest, n_features + column, n_slots)
                    for row in range(0, n_rows, ROW_LANES):
                        store(
                            scratch.means, n_slots * size + row * n_points, splat(value, ROW_LANES)
                        )
                    n_slots += 1

        if depth == 0:  # The tree is done.
            for number in range(1, n_slots):
                put(latest, n_features + record_at(slots, number).column, 0)
            tree += 1
            if tree == stop_tree:
                tile = tile + 1
                tree = first_tree
    put(scratch.progress, TILE, tile)
    put(scratch.progress, TREE, tree)
    put(scratch.progress, DEPTH, depth)
    put(scratch.progress, N_SLOTS, n_slots)
    return tile < n_tiles
