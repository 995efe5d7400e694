"""The steps at a node that do not depend on the number of rows."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, load, put, store
from fasttree_kernels.cpu.model.lookups import record_at, side_of_level
from fasttree_kernels.cpu.model.shap.state import POINT_LANES, ShapForest, ShapScratch
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray


@inlined
def push_split(forest: ShapForest, scratch: ShapScratch, position: int, depth: int) -> Any:
    """Put the split at `position` on the path. Returns its PATH_SPLIT record."""
    feature = record_at(forest.nodes, position).feature & FEATURE_MASK
    split = record_at(scratch.path, depth)
    split.node = position
    split.share = abs(get(forest.light_shares, position))
    split.earlier = get(scratch.latest, feature)
    split.p_before = select(split.earlier > 0, record_at(scratch.path, split.earlier).p_after, 1.0)
    put(scratch.latest, feature, depth)
    return split


@inlined
def path_sign(split: Any) -> float:
    """The sign of the pull of the rows that stay on the path at this split."""
    return select(split.n_entered == 1, -1.0, 1.0)


@inlined
def level_goes_right(forest: ShapForest, tree: int, node: Any, x: float) -> bool:
    """The side of a level, or of NaN, at a categorical split."""
    level = np.int64(select(x == x, x, 0.0))
    side = side_of_level(forest.level_sets, get(forest.set_starts, tree), node, level)
    return select(x == x, side != 0, node.feature >= MISSING_RIGHT)


@inlined
def leaf_entry(forest: ShapForest, tree: int, leaf: Any, number: int) -> tuple[int, float]:
    """The column and scaled value of one of a leaf's max(1, -link) entries."""
    if forest.is_scalar:
        return 0, leaf.value * forest.scale
    if leaf.link == 0:
        return np.int64(leaf.value), forest.scale
    entry = get(forest.mixed_starts, tree) + np.int64(leaf.value) + number
    column = np.int64(get(forest.mixed_classes, entry))
    return column, get(forest.mixed_shares, entry) * forest.scale


@inlined
def write_curves(table: Array, n_points: int, p: float, curves: Array, depth: int) -> None:
    """Write known(t), and the weight times known'(t), at the points of a `Quadrature.table`."""
    max_points = table.shape[2]
    source = 2 * max_points * n_points
    target = 2 * max_points * depth
    point = 0
    while point < n_points:
        t = load(table, source + point, POINT_LANES)
        weight = load(table, source + max_points + point, POINT_LANES)
        inverse = 1.0 / (t + (1.0 - t) * p)
        store(curves, target + point, t * inverse)
        store(curves, target + max_points + point, weight * p * inverse * inverse)
        point += POINT_LANES
