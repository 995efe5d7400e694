"""Path-dependent TreeSHAP, as an integral over the chance t that each feature is known.

A feature's Shapley value is the integral, over t in [0, 1], of the expected prediction's derivative
by that feature's own chance. At a split, a row then goes to the lighter child with the chance

    turn = share + known(t) * pull

`share` is that child's part of the weight. `pull` is 1 - share if the row goes there, -share if it
does not, and 0 if the row has left the path at an earlier split on the same feature. Those earlier
splits let the part p of the weight through, so known(t) = t / (t + (1 - t) * p).

On the way down, `reach` is the product of such chances. On the way up, a subtree's mean is
heavy + turn * (light - heavy), and the split adds reach * known'(t) * pull * (light - heavy) to
its feature's derivative. Only chances and means are formed, so no depth makes this unstable.

Rows lie in vector lanes, and the points of a Gauss-Legendre rule in the inner loop. A lone row
would leave the lanes empty, so it has its own walk, with the same arithmetic in the same order.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, keep_loops_rolled, lane, load, put, splat, store
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray

LANES = 8
POINT_LANES = 4
WORK_PER_CALL = 1 << 26  # In rows times points.
_LEAST_SHARE = 1e-300  # A pull's sign tells the row's side, so it must not round to 0.

# A split on the path. `stage` counts the children entered, the heavier first, and `through` is
# their p. `earlier` is the last frame on the same feature; frame 0 stands for none.
FRAME = np.dtype(
    [(name, "i8") for name in ("at", "stage", "earlier", "heavy_slots", "light_slots")]
    + [(name, "f8") for name in ("share", "before", "through")]
)
# A subtree's mean in one column of the prediction. Only the columns that its leaves hold get a
# slot. A leaf's mean is the same at all points, so its `step` is 0. Slot 0 holds zeros.
SLOT = np.dtype([(name, "i8") for name in ("column", "below", "step")])


class Forest(NamedTuple):
    """The arrays of `Trees` that are read, and what `measure` adds.

    shares     (n_nodes,) float64: at a split, the lighter child's part; negative if it is the left
    is_scalar  a leaf's `value` is its prediction
    scale      a power of two for the leaves' values, which keeps all sums finite
    """

    nodes: Array
    node_starts: Array
    mixed_classes: Array
    mixed_shares: Array
    mixed_starts: Array
    set_starts: Array
    level_sets: Array
    shares: Array
    is_scalar: bool
    scale: float


class Stacks(NamedTuple):
    """The state of a walk, for a tile of rows. Vectors over rows and points are (groups of LANES
    rows, points, LANES).

    place   (4,) int64: the tile, tree, depth and number of slots to go on from; depth 0 at first
    frames  (n_frames,) FRAME, and for each of them
    pulls   a number per row, 1 in frame 0
    curves  known(t), then the rule's weight times known'(t)
    reach   a vector over rows and points
    slots   (n_slots,) SLOT, and for each of them
    means   a vector over rows and points
    latest  (n_features + n_columns,) int64 zeros: each feature's last frame, each column's top slot
    """

    place: Array
    frames: Array
    pulls: Array
    curves: Array
    reach: Array
    slots: Array
    means: Array
    latest: Array


@inlined
def _item(array: Array, at: int) -> Any:
    return array[np.uint64(at)]


@inlined
def _entry(forest: Forest, tree: int, leaf: Any, number: int) -> tuple[int, float]:
    """The column and scaled value of one of a leaf's max(1, -link) entries."""
    if forest.is_scalar:
        return 0, leaf.value * forest.scale
    if leaf.link == 0:
        return np.int64(leaf.value), forest.scale
    at = get(forest.mixed_starts, tree) + np.int64(leaf.value) + number
    return np.int64(get(forest.mixed_classes, at)), get(forest.mixed_shares, at) * forest.scale


@kernel
def measure(
    forest: Forest, tree: int, leaf_weights: Array, scratch: Array, uses: Array, n_columns: int
) -> tuple[int, int, int]:
    """Write a tree's `shares`. Its predictions have `n_columns`.

    Returns its depth, the most distinct features on a path, and the slots that a walk needs.
    `scratch` is (3, the tree's n_nodes) float64, and `uses` (n_features,) int64 zeros.
    """
    keep_loops_rolled()
    root = get(forest.node_starts, tree)
    size = scratch.shape[1]
    held = size
    needed = 2 * size
    leaf = len(leaf_weights)
    for at in range(size - 1, -1, -1):
        link = _item(forest.nodes, root + at).link
        if link <= 0:
            leaf -= 1
            weight = get(leaf_weights, leaf)
            n_held = n_needed = np.float64(max(1, -link))
        else:
            left = get(scratch, at + link)
            right = get(scratch, at + link + 1)
            weight = left + right
            share = max(select(weight > 0, min(left, right) / weight, 0.5), _LEAST_SHARE)
            put(forest.shares, root + at, select(left < right, -share, share))
            heavy = at + link + (left < right)
            light = at + link + (left >= right)
            waiting = get(scratch, held + heavy)
            n_held = min(waiting + get(scratch, held + light), n_columns)
            n_needed = max(get(scratch, needed + heavy), waiting + get(scratch, needed + light))
        put(scratch, at, weight)
        put(scratch, held + at, n_held)
        put(scratch, needed + at, n_needed)
    n_slots = np.int64(get(scratch, needed))
    # Depth first, with the stack in place of `held`. A split stays there as ~at until it is left.
    put(scratch, held, 0)
    top = 0
    depth = 0
    deepest = 0
    n_distinct = 0
    most_distinct = 0
    while top >= 0:
        at = np.int64(get(scratch, held + top))
        node = _item(forest.nodes, root + select(at < 0, ~at, at))
        if node.link <= 0:
            deepest = max(deepest, depth)
            most_distinct = max(most_distinct, n_distinct)
            top -= 1
            continue
        feature = node.feature & FEATURE_MASK
        change = select(at < 0, -1, 1)
        n_distinct += change * (get(uses, feature) == (at < 0))
        put(uses, feature, get(uses, feature) + change)
        depth += change
        if at < 0:
            top -= 1
        else:
            put(scratch, held + top, ~at)
            put(scratch, held + top + 1, at + node.link)
            put(scratch, held + top + 2, at + node.link + 1)
            top += 2
    return deepest, most_distinct, n_slots


@inlined
def _open_frame(forest: Forest, stacks: Stacks, at: int, depth: int) -> Any:
    feature = _item(forest.nodes, at).feature & FEATURE_MASK
    frame = _item(stacks.frames, depth)
    frame.at, frame.share = at, abs(get(forest.shares, at))
    frame.earlier = get(stacks.latest, feature)
    frame.before = select(frame.earlier > 0, _item(stacks.frames, frame.earlier).through, 1.0)
    put(stacks.latest, feature, depth)
    return frame


@inlined
def _level_goes_right(forest: Forest, tree: int, node: Any, x: float) -> bool:
    level = np.int64(select(x == x, x, 0.0))
    word = get(forest.set_starts, tree) + np.int64(node.value) + (level >> 6)
    is_in_set = (get(forest.level_sets, word) >> (level & 63)) & 1 != 0
    return select(x == x, is_in_set, node.feature >= MISSING_RIGHT)


@inlined
def _write_pulls(
    forest: Forest, tree: int, cells: Array, first: int, stacks: Stacks, depth: int, n_rows: int
) -> None:
    """The rows' values of the split's feature begin at cells.flat[first]."""
    frame = _item(stacks.frames, depth)
    pulls = stacks.pulls
    node = _item(forest.nodes, frame.at)
    own = depth * n_rows
    earlier = frame.earlier * n_rows
    light_is_left = get(forest.shares, frame.at) < 0
    left = select(light_is_left, 1.0 - frame.share, -frame.share)
    right = select(light_is_left, -frame.share, 1.0 - frame.share)
    missing = select(node.feature >= MISSING_RIGHT, right, left)
    side = select(_item(stacks.frames, frame.earlier).stage == 1, -1.0, 1.0)
    if node.feature & CATEGORICAL:
        for row in range(n_rows):
            goes_right = _level_goes_right(forest, tree, node, get(cells, first + row))
            put(pulls, own + row, select(goes_right, right, left))
    for row in range(0, n_rows, LANES):
        if node.feature & CATEGORICAL:
            pull = load(pulls, own + row, LANES)
        else:
            values = load(cells, first + row, LANES)
            pull = select(values > node.value, right, splat(missing, LANES))
            pull = select(values <= node.value, left, pull)
        store(pulls, own + row, select(load(pulls, earlier + row, LANES) * side > 0.0, pull, 0.0))


@inlined
def _write_curves(rule: Array, before: float, curves: Array, first: int, n_points: int) -> None:
    span = rule.shape[2]
    point = 0
    while point < n_points:
        t = load(rule, 2 * span * n_points + point, POINT_LANES)
        weight = load(rule, 2 * span * n_points + span + point, POINT_LANES)
        inverse = 1.0 / (t + (1.0 - t) * before)
        store(curves, first + point, t * inverse)
        store(curves, first + span + point, weight * before * inverse * inverse)
        point += POINT_LANES


@inlined
def _descend(stacks: Stacks, depth: int, share: float, sign: float, shape: Any) -> None:
    """Write the reach of a child, which has `share` of the weight. `sign` is 1 for the lighter."""
    n_rows, n_points, span = shape
    size = n_rows * n_points
    for row in range(0, n_rows, LANES):
        pull = load(stacks.pulls, depth * n_rows + row, LANES) * sign
        at = row * n_points
        for point in range(n_points):
            turn = share + get(stacks.curves, 2 * span * depth + point) * pull
            own = depth * size + at + point * LANES
            store(stacks.reach, own + size, load(stacks.reach, own, LANES) * turn)


@inlined
def _merge(stacks: Stacks, depth: int, slots: Any, out: Array, first: int, shape: Any) -> None:
    """Make a split's mean from its children's, and add its part to out.flat[first:]."""
    heavy, light, merged = slots
    n_rows, n_points, span = shape
    size = n_rows * n_points
    share = _item(stacks.frames, depth).share
    curve = 2 * span * depth
    heavy_step = _item(stacks.slots, heavy).step
    light_step = _item(stacks.slots, light).step
    for row in range(0, n_rows, LANES):
        pull = load(stacks.pulls, depth * n_rows + row, LANES)
        at = row * n_points
        total = splat(0.0, LANES)
        # Backwards, as the result may overwrite a leaf's mean, which lies at point 0.
        for point in range(n_points - 1, -1, -1):
            base = load(stacks.means, heavy * size + at + point * heavy_step, LANES)
            gap = load(stacks.means, light * size + at + point * light_step, LANES) - base
            reach = load(stacks.reach, depth * size + at + point * LANES, LANES)
            total = total + reach * get(stacks.curves, curve + span + point) * gap
            turn = share + get(stacks.curves, curve + point) * pull
            store(stacks.means, merged * size + at + point * LANES, base + turn * gap)
        store(out, first + row, load(out, first + row, LANES) + total * pull)
    _item(stacks.slots, merged).step = LANES


@kernel
def add_shap_values(
    forest: Forest,
    trees: tuple[int, int],
    points: Array,
    rule: Array,
    cells: Array,
    stacks: Stacks,
    out: Array,
) -> bool:
    """Add the scaled values of a range of trees. Returns True to be called again, soon enough
    for Ctrl-C to be seen.

    points  (n_trees,) int64: how many each tree needs
    rule    (span + 1, 2, span) float64: rule[n] has the n points and their weights, then points
            of weight 0; span is a multiple of POINT_LANES
    cells   (n_tiles, n_features, n_rows) float64, with n_rows a multiple of LANES
    out     (n_tiles, n_features, n_columns, n_rows) float64
    """
    keep_loops_rolled()
    place, frames, _, _, _, slots, means, latest = stacks
    n_tiles, n_features, n_columns, n_rows = out.shape
    tile = get(place, 0)
    tree = get(place, 1)
    depth = get(place, 2)
    n_slots = get(place, 3)
    work = 0
    while tile < n_tiles and work < WORK_PER_CALL:
        n_points = get(points, tree)
        shape = (n_rows, n_points, rule.shape[2])
        size = n_rows * n_points
        frame = _item(frames, depth)
        work += size
        if depth == 0:
            at = get(forest.node_starts, tree)
            n_slots = 1
            share = 1.0
            sign = 0.0
            for cell in range(0, size, LANES):
                store(stacks.reach, size + cell, splat(1.0, LANES))
                store(means, cell, splat(0.0, LANES))
        elif frame.stage < 2:
            is_light = frame.stage == 1
            at = frame.at + _item(forest.nodes, frame.at).link
            at += is_light != (get(forest.shares, frame.at) < 0)
            share = select(is_light, frame.share, 1.0 - frame.share)
            sign = 2.0 * is_light - 1.0
            frame.stage, frame.through = frame.stage + 1, frame.before * share
            frame.light_slots = n_slots
        else:
            # Both children's slots become one list. Where a child lacks a column, slot 0 serves.
            feature = _item(forest.nodes, frame.at).feature & FEATURE_MASK
            n_merged = frame.heavy_slots
            for number in range(frame.heavy_slots, n_slots):
                column = _item(slots, number).column
                below = _item(slots, number).below
                top = get(latest, n_features + column)
                if below >= frame.heavy_slots:
                    continue  # Merged already, with the heavier child's.
                heavy = select(number < frame.light_slots, number, 0)
                light = select(top >= frame.light_slots, top, 0)
                first = ((tile * n_features + feature) * n_columns + column) * n_rows
                _merge(stacks, depth, (heavy, light, n_merged), out, first, shape)
                _item(slots, n_merged).column = column
                _item(slots, n_merged).below = below
                put(latest, n_features + column, n_merged)
                n_merged += 1
                work += size
            put(latest, feature, frame.earlier)
            at = -1
            n_slots = n_merged
            depth = depth - 1
            share = 0.0
            sign = 0.0
        if at >= 0:
            node = _item(forest.nodes, at)
            if node.link > 0:
                if depth:
                    _descend(stacks, depth, share, sign, shape)
                depth += 1
                frame = _open_frame(forest, stacks, at, depth)
                frame.stage = 0
                frame.heavy_slots = n_slots
                first = (tile * n_features + (node.feature & FEATURE_MASK)) * n_rows
                _write_pulls(forest, tree, cells, first, stacks, depth, n_rows)
                _write_curves(rule, frame.before, stacks.curves, 2 * shape[2] * depth, n_points)
            else:
                for number in range(max(1, -node.link)):
                    column, value = _entry(forest, tree, node, number)
                    slot = _item(slots, n_slots)
                    slot.column, slot.below, slot.step = column, get(latest, n_features + column), 0
                    put(latest, n_features + column, n_slots)
                    for row in range(0, n_rows, LANES):
                        store(means, n_slots * size + row * n_points, splat(value, LANES))
                    n_slots += 1
        if depth == 0:
            for number in range(1, n_slots):
                put(latest, n_features + _item(slots, number).column, 0)
            tree += 1
            if tree == trees[1]:
                tile = tile + 1
                tree = trees[0]
    put(place, 0, tile)
    put(place, 1, tree)
    put(place, 2, depth)
    put(place, 3, n_slots)
    return tile < n_tiles


@inlined
def _merge_lone(stacks: Stacks, depth: int, heavy: int, last: int, span: int) -> float:
    """As `_merge`, for the means at `heavy` and `heavy + span`. Returns the split's part."""
    share = _item(stacks.frames, depth).share
    pull = get(stacks.pulls, depth)
    total = 0.0
    point = last
    curve = 2 * span * depth
    while point >= 0:
        base = load(stacks.means, heavy + point, POINT_LANES)
        gap = load(stacks.means, heavy + span + point, POINT_LANES) - base
        reach = load(stacks.reach, depth * span + point, POINT_LANES)
        parts = reach * load(stacks.curves, curve + span + point, POINT_LANES) * gap
        total = total + lane(parts, 3) + lane(parts, 2) + lane(parts, 1) + lane(parts, 0)
        turn = share + load(stacks.curves, curve + point, POINT_LANES) * pull
        store(stacks.means, heavy + point, base + turn * gap)
        point -= POINT_LANES
    return total * pull


@kernel
def add_lone_row(
    forest: Forest,
    trees: tuple[int, int],
    points: Array,
    rule: Array,
    cells: Array,
    stacks: Stacks,
    out: Array,
) -> bool:
    """As `add_shap_values`, for one row and a scalar forest. The points lie in the lanes, and
    `means` is a plain stack. Loops over points use `while`, which costs less to enter."""
    keep_loops_rolled()
    place, frames, pulls, curves, reach, _, means, latest = stacks
    tree = get(place, 1)
    span = rule.shape[2]
    work = 0
    while tree < trees[1] and work < WORK_PER_CALL:
        at = get(forest.node_starts, tree)
        depth = 0
        top = 0
        n_points = get(points, tree)
        last = (n_points - 1) & -POINT_LANES
        work += (get(forest.node_starts, tree + 1) - at) * (last + POINT_LANES)
        for point in range(span):
            put(reach, span + point, 1.0)
        while True:
            node = _item(forest.nodes, at)
            if node.link > 0:
                depth += 1
                frame = _open_frame(forest, stacks, at, depth)
                x = get(cells, node.feature & FEATURE_MASK)
                goes_right = (x > node.value) | ((x != x) & (node.feature >= MISSING_RIGHT))
                if node.feature & CATEGORICAL:
                    goes_right = _level_goes_right(forest, tree, node, x)
                light_is_left = get(forest.shares, at) < 0
                side = select(_item(frames, frame.earlier).stage == 1, -1.0, 1.0)
                pull = np.float64(goes_right != light_is_left) - frame.share
                put(pulls, depth, select(get(pulls, frame.earlier) * side > 0.0, pull, 0.0))
                _write_curves(rule, frame.before, curves, 2 * span * depth, n_points)
                at += node.link + light_is_left
                frame.stage, share, pull = 1, 1.0 - frame.share, -get(pulls, depth)
            else:
                frame = _item(frames, depth)
                point = last
                while point >= 0:
                    store(means, top + point, splat(node.value * forest.scale, POINT_LANES))
                    point -= POINT_LANES
                while frame.stage == 2:
                    top = top - span
                    feature = _item(forest.nodes, frame.at).feature & FEATURE_MASK
                    put(
                        out,
                        feature,
                        get(out, feature) + _merge_lone(stacks, depth, top, last, span),
                    )
                    put(latest, feature, frame.earlier)
                    depth -= 1
                    frame = _item(frames, depth)
                if depth == 0:
                    break
                at = frame.at + _item(forest.nodes, frame.at).link
                at += get(forest.shares, frame.at) > 0
                frame.stage, top, share, pull = 2, top + span, frame.share, get(pulls, depth)
            frame.through = frame.before * share
            point = last
            while point >= 0:
                turn = share + load(curves, 2 * span * depth + point, POINT_LANES) * pull
                own = depth * span + point
                store(reach, own + span, load(reach, own, POINT_LANES) * turn)
                point -= POINT_LANES
        tree += 1
    put(place, 1, tree)
    return tree < trees[1]
