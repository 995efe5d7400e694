"""Number one tree's nodes in preorder, and merge its leaves' statistics up to the root.

After `number_nodes` every array is in preorder: a split's left child is the next node, and
`right` holds its right child, or -1 at a leaf. Merges work on ratios of weights and move from the
heavier child towards the lighter, so that neither scale nor offset costs precision.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.primitives import select

Array = np.ndarray


@kernel
def number_nodes(links: Array, ids: Array, right: Array, depths: Array) -> None:
    """From NODE's `links`, write each position's preorder id, and `right` and `depths` by id."""
    # Without branches, as leaves come at random. A leaf stands in for its own children.
    sizes = ids  # A subtree's size is last read just before its id is written.
    for at in range(len(links) - 1, -1, -1):
        splits = get(links, at) > 0
        child = at + select(splits, get(links, at), 0)
        put(sizes, at, select(splits, 1 + get(sizes, child) + get(sizes, child + splits), 1))
    put(ids, 0, 0)
    put(depths, 0, 0)
    for at in range(len(links)):
        node = get(ids, at)
        splits = get(links, at) > 0
        child = at + select(splits, get(links, at), 0)
        depth = get(depths, node) + splits
        second = select(splits, node + 1 + get(sizes, child), node)
        put(right, node, select(splits, second, -1))
        put(ids, child, node + splits)
        put(ids, child + splits, second)
        put(depths, node + splits, depth)
        put(depths, second, depth)


@kernel
def add_up(right: Array, splits: Array, totals: Array) -> None:
    """Set `totals` (n_nodes,) float64, at each of the rising `splits`, to its leaves' sum."""
    for number in range(len(splits) - 1, -1, -1):
        node = get(splits, number)
        put(totals, node, get(totals, node + 1) + get(totals, get(right, node)))


@inlined
def _by_weight(right: Array, weights: Array, node: int) -> tuple[int, int, float]:
    """A split's heavier child, its lighter child, and the lighter's share of the weight."""
    first = node + 1
    second = get(right, node)
    swaps = get(weights, first) < get(weights, second)
    heavy = select(swaps, second, first)
    light = select(swaps, first, second)
    return heavy, light, get(weights, light) / get(weights, node)


@kernel
def merge_means(
    right: Array, splits: Array, weights: Array, anchors: Array, offsets: Array, gaps: Array
) -> None:
    """Fill the splits' rows of `anchors` and `offsets`, (n_nodes, n_outputs) float64, from the
    leaves', and write `gaps` (n_splits, n_outputs).

    A node's mean is its anchor, which is one of its leaves' values, plus its offset. A split's gap
    is its right child's mean less its left child's.
    """
    n_outputs = anchors.shape[1]
    for number in range(len(splits) - 1, -1, -1):
        node = get(splits, number)
        heavy, light, share = _by_weight(right, weights, node)
        for output in range(n_outputs):
            own = node * n_outputs + output
            i = heavy * n_outputs + output
            j = light * n_outputs + output
            gap = (get(anchors, j) - get(anchors, i)) + (get(offsets, j) - get(offsets, i))
            put(anchors, own, get(anchors, i))
            put(offsets, own, get(offsets, i) + share * gap)
            put(gaps, number * n_outputs + output, gap * (2.0 * (heavy < light) - 1.0))


@kernel
def merge_impurities(right: Array, weights: Array, impurities: Array) -> None:
    """Add to each split's entry, which comes as its fall in impurity, its children's mean."""
    for node in range(len(right) - 1, -1, -1):
        if get(right, node) < 0:
            continue
        heavy, light, share = _by_weight(right, weights, node)
        impurity = get(impurities, node) + (1.0 - share) * get(impurities, heavy)
        if share > 0.0:  # The impurity may have overflowed.
            impurity += share * get(impurities, light)
        put(impurities, node, impurity)


@kernel
def clip_values(right: Array, directions: Array, values: Array, lower: Array, upper: Array) -> None:
    """Clip `values` to the bounds that the splits above set. All arrays are (n_nodes,).

    `directions` is each split's constraint. `lower` and `upper` come with the root's bounds.
    """
    for node in range(len(right)):
        low = get(lower, node)
        high = get(upper, node)
        put(values, node, min(max(get(values, node), low), high))
        first = node + 1
        second = get(right, node)
        direction = get(directions, node)
        if second < 0:
            continue
        # Growth kept the middle within the bounds, but in other arithmetic.
        middle = min(max(formulas.centre(get(values, first), get(values, second)), low), high)
        put(lower, first, middle if direction < 0 else low)
        put(upper, first, middle if direction > 0 else high)
        put(lower, second, middle if direction > 0 else low)
        put(upper, second, middle if direction < 0 else high)


@kernel
def merge_classes(
    right: Array,
    weights: Array,
    lists: tuple[Array, Array, Array, Array],
    entropy: bool,
    impurities: Array,
    table: Array,
) -> None:
    """Write every node's impurity and, unless `table` (n_nodes, n_classes) is empty, its shares.

    `lists` is (starts, lengths, classes, shares). A node's rising classes and their shares take
    `lengths[node]` entries from `starts[node]`. The leaves' come filled in, in preorder, and are
    followed by n_classes spare entries. A split's list overwrites its children's, so the cost
    follows the classes that a node holds, not those that exist.
    """
    starts, lengths, classes, shares = lists
    n_classes = table.shape[1]
    spare = len(classes) - n_classes
    for node in range(len(right) - 1, -1, -1):
        start = source = get(starts, node)
        if get(right, node) >= 0:
            heavy, light, light_share = _by_weight(right, weights, node)
            i = get(starts, heavy)
            j = get(starts, light)
            i_stop = i + get(lengths, heavy)
            j_stop = j + get(lengths, light)
            source = end = spare
            while (i < i_stop) | (j < j_stop):
                heavy_class = get(classes, i) if i < i_stop else n_classes
                light_class = get(classes, j) if j < j_stop else n_classes
                in_heavy = heavy_class <= light_class
                in_light = light_class <= heavy_class
                base = get(shares, i) * in_heavy
                put(classes, end, heavy_class if in_heavy else light_class)
                put(shares, end, base + light_share * (get(shares, j) * in_light - base))
                i = i + in_heavy
                j = j + in_light
                end = end + 1
            put(lengths, node, end - spare)
        impurity = 0.0
        for entry in range(get(lengths, node)):
            number = get(classes, source + entry)
            share = get(shares, source + entry)
            put(classes, start + entry, number)
            put(shares, start + entry, share)
            impurity += -formulas.entropy_term(share) if entropy else share * (1.0 - share)
            if len(table):
                put(table, node * n_classes + number, share)
        put(impurities, node, impurity)
