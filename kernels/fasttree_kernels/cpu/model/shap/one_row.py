"""SHAP values of one row, for a forest whose leaves hold one number.

The points lie in the vector lanes, and `means` is a plain stack with `max_points` numbers for each
subtree. Loops over points use `while`, which costs less to enter.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, keep_loops_rolled, lane, load, put, splat, store
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.cpu.model.shap.interactions import (
    add_pairs_of_one_row,
    extend_path,
    keep_part,
)
from fasttree_kernels.cpu.model.shap.path import (
    level_goes_right,
    path_sign,
    push_split,
    write_curves,
)
from fasttree_kernels.cpu.model.shap.state import (
    POINT_LANES,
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


@inlined
def _merge_top_means(
    scratch: ShapScratch,
    pairs: PairScratch | None,
    depth: int,
    top: int,
    last_point: int,
    max_points: int,
) -> float:
    """Merge the heavy child's mean, at `top`, with the light child's, which follows it.

    Returns the split's part of its feature's SHAP value.
    """
    share = record_at(scratch.path, depth).share
    pull = get(scratch.pulls, depth)
    known = 2 * max_points * depth  # Where the two curves begin.
    slope = known + max_points
    total = 0.0
    point = last_point
    while point >= 0:
        heavy = load(scratch.means, top + point, POINT_LANES)
        gap = load(scratch.means, top + max_points + point, POINT_LANES) - heavy
        reach = load(scratch.reach, depth * max_points + point, POINT_LANES)
        parts = reach * load(scratch.curves, slope + point, POINT_LANES) * gap
        keep_part(pairs, point, parts * pull)
        # Backwards and one by one, so that it rounds as in `many_rows`.
        total = total + lane(parts, 3) + lane(parts, 2) + lane(parts, 1) + lane(parts, 0)
        turn = share + load(scratch.curves, known + point, POINT_LANES) * pull
        store(scratch.means, top + point, heavy + turn * gap)
        point -= POINT_LANES
    return total * pull


@kernel
def add_shap_of_one_row(
    forest: ShapForest,
    first_tree: int,
    stop_tree: int,
    quadrature: Quadrature,
    cells: Array,
    scratch: ShapScratch,
    pairs: PairScratch | None,
    out: Array,
) -> bool:
    """As `add_shap_of_tiles`, for one tile of one row. It pauses only between trees."""
    keep_loops_rolled()
    path = scratch.path
    pulls = scratch.pulls
    reach = scratch.reach
    tree = get(scratch.progress, TREE)
    max_points = quadrature.table.shape[2]
    n_others = out.shape[2]
    work = 0
    while tree < stop_tree and work < WORK_PER_CALL:
        position = get(forest.node_starts, tree)
        n_nodes = get(forest.node_starts, tree + 1) - position
        depth = 0
        top = 0  # Where the next mean goes.
        n_points = get(quadrature.n_points, tree)
        last_point = (n_points - 1) & -POINT_LANES  # Where the last vector of points begins.
        shape = TileShape(1, n_points, max_points)
        work += n_nodes * (last_point + POINT_LANES)
        for point in range(max_points):
            put(reach, max_points + point, 1.0)
        while True:
            node = record_at(forest.nodes, position)
            if node.link > 0:
                # Put the split on the path, and go to its heavy child.
                depth += 1
                split = push_split(forest, scratch, position, depth)
                feature = node.feature & FEATURE_MASK
                extend_path(pairs, scratch, quadrature.table, depth, feature, shape)
                x = get(cells, feature)
                goes_right = (x > node.value) | ((x != x) & (node.feature >= MISSING_RIGHT))
                if node.feature & CATEGORICAL:
                    goes_right = level_goes_right(forest, tree, node, x)
                light_is_left = get(forest.light_shares, position) < 0
                earlier_sign = path_sign(record_at(path, split.earlier))
                is_on_path = get(pulls, split.earlier) * earlier_sign > 0.0
                goes_light = goes_right != light_is_left
                put(pulls, depth, select(is_on_path, np.float64(goes_light) - split.share, 0.0))
                write_curves(quadrature.table, n_points, split.p_before, scratch.curves, depth)
                position += node.link + light_is_left
                split.n_entered = 1
                share = 1.0 - split.share
                pull = -get(pulls, depth)
            else:
                # Push the leaf's mean, leave the splits that are done, and go to a light child.
                split = record_at(path, depth)
                point = last_point
                while point >= 0:
                    store(scratch.means, top + point, splat(node.value * forest.scale, POINT_LANES))
                    point -= POINT_LANES
                while split.n_entered == 2:
                    top = top - max_points
                    feature = record_at(forest.nodes, split.node).feature & FEATURE_MASK
                    part = _merge_top_means(scratch, pairs, depth, top, last_point, max_points)
                    cell = feature * n_others + min(feature, n_others - 1)
                    put(out, cell, get(out, cell) + part)
                    add_pairs_of_one_row(pairs, scratch, depth, feature, out, shape)
                    put(scratch.latest, feature, split.earlier)
                    depth -= 1
                    split = record_at(path, depth)
                if depth == 0:
                    break
                left = split.node + record_at(forest.nodes, split.node).link
                light_is_right = get(forest.light_shares, split.node) > 0
                position = left + light_is_right
                split.n_entered = 2
                top = top + max_points
                share = split.share
                pull = get(pulls, depth)

            # Write the child's reach.
            split.p_after = split.p_before * share
            point = last_point
            while point >= 0:
                known = load(scratch.curves, 2 * max_points * depth + point, POINT_LANES)
                turn = share + known * pull
                parent = depth * max_points + point
                store(reach, parent + max_points, load(reach, parent, POINT_LANES) * turn)
                point -= POINT_LANES
        tree += 1
    put(scratch.progress, TREE, tree)
    return tree < stop_tree
