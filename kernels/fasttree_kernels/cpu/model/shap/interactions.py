"""What `many_rows` and `one_row` do in addition for interaction values.

The interaction of two features is the integral of the expected prediction's derivative by both
their chances. A split's part of its own feature's derivative depends on a feature above it only
through `reach`. So its derivative by that feature is the part times

    rate = (1 - p) / (t + (1 - t) * p)    if the row follows all the path's splits on the feature,
    rate = -1 / (1 - t)                   if it does not.

Those splits let the part p of the weight through. The derivative by a feature below the split
needs no work of its own: it is what the splits on that feature add, with the two exchanged.
"""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, lane, load, put, splat, store
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.cpu.model.shap.path import path_sign
from fasttree_kernels.cpu.model.shap.state import (
    POINT_LANES,
    ROW_LANES,
    PairScratch,
    ShapScratch,
    TileShape,
)
from fasttree_kernels.primitives import select

Array = np.ndarray


@only_with("pairs")
@inlined
def extend_path(
    pairs: PairScratch,
    scratch: ShapScratch,
    table: Array,
    depth: int,
    feature: int,
    shape: TileShape,
) -> None:
    """List the feature of the new split at `depth`, and write the rates of the branch above it."""
    split = record_at(scratch.path, depth)
    parent = record_at(scratch.path, depth - 1)
    put(pairs.features, parent.n_features, feature)
    split.n_features = parent.n_features + (split.earlier == 0)
    # No branch is above the root, so its place holds the rates of rows that have left the path.
    follows = np.float64(depth > 1)
    p = select(depth > 1, parent.p_after, 1.0)
    for point in range(0, shape.n_points, POINT_LANES):
        t = load(table, 2 * shape.max_points * shape.n_points + point, POINT_LANES)
        rate = (follows - p) / (t * follows + (1.0 - t) * p)
        store(pairs.rates, (depth - 1) * shape.max_points + point, rate)


@only_with("pairs")
@inlined
def keep_part(pairs: PairScratch, offset: int, part: Any) -> None:
    store(pairs.parts, offset, part)


@inlined
def _other_feature(pairs: PairScratch, number: int, n_others: int, feature: int) -> int:
    """A feature on the path. The last one stands in for `feature`, which saves a branch."""
    other = get(pairs.features, number)
    return select(other == feature, get(pairs.features, n_others), other)


@inlined
def _integrate(pairs: PairScratch, row: int, depth: int, shape: TileShape) -> Any:
    """The sum over the points of the parts times the rates at `depth`, for a vector of rows."""
    total = splat(0.0, ROW_LANES)
    for point in range(shape.n_points):
        part = load(pairs.parts, row * shape.n_points + point * ROW_LANES, ROW_LANES)
        total = total + part * get(pairs.rates, depth * shape.max_points + point)
    return total


@only_with("pairs")
@inlined
def add_pairs(
    pairs: PairScratch,
    scratch: ShapScratch,
    depth: int,
    feature: int,
    out: Array,
    out_start: int,
    shape: TileShape,
) -> None:
    """Add the kept parts' derivative by each other feature on the path.

    out.flat[out_start:] belongs to the split's own `feature`, paired with itself.
    """
    feature_stride = out.shape[3] * shape.n_rows
    for row in range(0, shape.n_rows, ROW_LANES):
        store(pairs.off_path, row, _integrate(pairs, row, 0, shape))
    n_others = record_at(scratch.path, depth).n_features - 1
    for number in range(n_others):
        other = _other_feature(pairs, number, n_others, feature)
        last = get(scratch.latest, other)
        sign = path_sign(record_at(scratch.path, last))
        start = out_start + (other - feature) * feature_stride
        for row in range(0, shape.n_rows, ROW_LANES):
            is_on_path = load(scratch.pulls, last * shape.n_rows + row, ROW_LANES) * sign > 0.0
            on_path = _integrate(pairs, row, last, shape)
            total = select(is_on_path, on_path, load(pairs.off_path, row, ROW_LANES))
            store(out, start + row, load(out, start + row, ROW_LANES) + total)


@only_with("pairs")
@inlined
def add_pairs_of_one_row(
    pairs: PairScratch, scratch: ShapScratch, depth: int, feature: int, out: Array, shape: TileShape
) -> None:
    """As `add_pairs`, with the points in the lanes. It adds them in the same order."""
    n_others = record_at(scratch.path, depth).n_features - 1
    for number in range(n_others):
        other = _other_feature(pairs, number, n_others, feature)
        last = get(scratch.latest, other)
        is_on_path = get(scratch.pulls, last) * path_sign(record_at(scratch.path, last)) > 0.0
        first_rate = select(is_on_path, last, 0) * shape.max_points
        total = 0.0
        point = 0
        while point < shape.n_points:
            rates = load(pairs.rates, first_rate + point, POINT_LANES)
            terms = load(pairs.parts, point, POINT_LANES) * rates
            total = total + lane(terms, 0) + lane(terms, 1) + lane(terms, 2) + lane(terms, 3)
            point += POINT_LANES
        cell = feature * out.shape[2] + other
        put(out, cell, get(out, cell) + total)
