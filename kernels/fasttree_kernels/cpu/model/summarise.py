"""Number one tree's nodes in preorder, and merge its leaves' statistics up to the root.

After `number_nodes` every array is in preorder: a split's left child is the next node, and
`right` holds its right child, or -1 at a leaf. Merges work on ratios of weights and move from the
heavier child towards the lighter, so that neither scale nor offset costs precision.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.primitives import select

Array = np.ndarray


@kernel
def number_nodes(links: Array, ids: Array, right: Array, depths: Array) -> None:
    """From NODE's `links`, write each position's preorder id, and `right` and `depths` by id."""
    # Leaves come at random, so the loops have no branches: a leaf stands in for both its children.
    sizes = ids  # A subtree's size is last read just before its id is written.
    for position in range(len(links) - 1, -1, -1):
        is_split = get(links, position) > 0
        left_position = position + select(is_split, get(links, position), 0)
        size = 1 + get(sizes, left_position) + get(sizes, left_position + is_split)
        put(sizes, position, select(is_split, size, 1))
    put(ids, 0, 0)
    put(depths, 0, 0)
    for position in range(len(links)):
        node = get(ids, position)
        is_split = get(links, position) > 0
        left_position = position + select(is_split, get(links, position), 0)
        child_depth = get(depths, node) + is_split
        left_child = node + is_split
        right_child = select(is_split, node + 1 + get(sizes, left_position), node)
        put(right, node, select(is_split, right_child, -1))
        put(ids, left_position, left_child)
        put(ids, left_position + is_split, right_child)
        put(depths, left_child, child_depth)
        put(depths, right_child, child_depth)


@kernel
def add_up(right: Array, splits: Array, totals: Array) -> None:
    """Set `totals` (n_nodes,) float64, at each of the rising `splits`, to its leaves' sum."""
    for number in range(len(splits) - 1, -1, -1):
        node = get(splits, number)
        put(totals, node, get(totals, node + 1) + get(totals, get(right, node)))


@inlined
def _children_by_weight(right: Array, weights: Array, node: int) -> tuple[int, int, float]:
    """A split's heavier child, its lighter child, and the lighter's share of the weight."""
    left_child = node + 1
    right_child = get(right, node)
    right_is_heavier = get(weights, left_child) < get(weights, right_child)
    heavy = select(right_is_heavier, right_child, left_child)
    light = select(right_is_heavier, left_child, right_child)
    return heavy, light, get(weights, light) / get(weights, node)


@kernel
def merge_means(
    right: Array, splits: Array, weights: Array, anchors: Array, offsets: Array, gaps: Array
) -> None:
    """Find every split's mean from its leaves'.

    A node's mean is its anchor, which is one of its leaves' values, plus its offset. `anchors` and
    `offsets` are (n_nodes, n_outputs) float64. They come filled in at the leaves, and are written
    at the splits. `gaps` (n_splits, n_outputs) gets each right child's mean less the left child's.
    """
    n_outputs = anchors.shape[1]
    for number in range(len(splits) - 1, -1, -1):
        node = get(splits, number)
        heavy, light, light_share = _children_by_weight(right, weights, node)
        sign = select(heavy < light, 1.0, -1.0)  # 1 if the lighter child is the right one.
        for output in range(n_outputs):
            node_cell = node * n_outputs + output
            heavy_cell = heavy * n_outputs + output
            light_cell = light * n_outputs + output
            anchor_gap = get(anchors, light_cell) - get(anchors, heavy_cell)
            gap = anchor_gap + (get(offsets, light_cell) - get(offsets, heavy_cell))
            put(anchors, node_cell, get(anchors, heavy_cell))
            put(offsets, node_cell, get(offsets, heavy_cell) + light_share * gap)
            put(gaps, number * n_outputs + output, gap * sign)


@kernel
def merge_impurities(right: Array, weights: Array, impurities: Array) -> None:
    """Turn each split's entry from its impurity decrease into its impurity.

    That adds the weighted mean of its children's impurities. The leaves' come filled in.
    """
    for node in range(len(right) - 1, -1, -1):
        if get(right, node) < 0:
            continue
        heavy, light, light_share = _children_by_weight(right, weights, node)
        impurity = get(impurities, node) + (1.0 - light_share) * get(impurities, heavy)
        if light_share > 0.0:  # The child's impurity may have overflowed, and 0 * inf is NaN.
            impurity += light_share * get(impurities, light)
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
        left_child = node + 1
        right_child = get(right, node)
        direction = get(directions, node)
        if right_child < 0:
            continue
        # Growth kept the middle within the bounds, but it used the integer sums, not these values.
        middle = formulas.centre(get(values, left_child), get(values, right_child))
        middle = min(max(middle, low), high)
        put(lower, left_child, middle if direction < 0 else low)
        put(upper, left_child, middle if direction > 0 else high)
        put(lower, right_child, middle if direction > 0 else low)
        put(upper, right_child, middle if direction < 0 else high)


class ClassLists(NamedTuple):
    """The classes that each node holds, in rising order, and their shares.

    Attributes
    ----------
    starts, lengths : ndarray of shape (n_nodes,), dtype intp
        A node's list takes `lengths[node]` entries from `starts[node]`.
    classes : ndarray of shape (n_entries + n_classes,), dtype intp
        The lists in preorder, followed by spare entries in which two lists are merged.
    shares : ndarray of shape (n_entries + n_classes,), dtype float64
        The share of each of `classes`.
    """

    starts: Array
    lengths: Array
    classes: Array
    shares: Array


@inlined
def _merge_lists(right: Array, weights: Array, lists: ClassLists, node: int, n_classes: int) -> int:
    """Merge a split's two children's lists into the spare entries, and return the length."""
    starts, lengths, classes, shares = lists
    heavy, light, light_share = _children_by_weight(right, weights, node)
    heavy_entry = get(starts, heavy)
    light_entry = get(starts, light)
    heavy_stop = heavy_entry + get(lengths, heavy)
    light_stop = light_entry + get(lengths, light)
    spare = len(classes) - n_classes
    length = 0
    while (heavy_entry < heavy_stop) | (light_entry < light_stop):
        heavy_class = get(classes, heavy_entry) if heavy_entry < heavy_stop else n_classes
        light_class = get(classes, light_entry) if light_entry < light_stop else n_classes
        in_heavy = heavy_class <= light_class
        in_light = light_class <= heavy_class
        share_in_heavy = select(in_heavy, get(shares, heavy_entry), 0.0)
        share_in_light = select(in_light, get(shares, light_entry), 0.0)
        share = share_in_heavy + light_share * (share_in_light - share_in_heavy)
        put(classes, spare + length, min(heavy_class, light_class))
        put(shares, spare + length, share)
        heavy_entry = heavy_entry + in_heavy
        light_entry = light_entry + in_light
        length = length + 1
    return length


@functools.cache
def class_merger(impurity_term: Callable[[float], float]) -> Callable[..., None]:
    """The kernel `merge_classes` for one criterion, whose `impurity_term` is in `formulas`."""

    def merge_classes(
        right: Array, weights: Array, lists: ClassLists, impurities: Array, table: Array
    ) -> None:
        """Write every node's impurity and, unless `table` (n_nodes, n_classes) is empty, shares.

        `lists` comes filled in for the leaves. A split's list overwrites its children's, so the
        cost depends on the classes that a node holds, not on all that exist.
        """
        starts, lengths, classes, shares = lists
        n_classes = table.shape[1]
        for node in range(len(right) - 1, -1, -1):
            start = get(starts, node)
            source = start
            if get(right, node) >= 0:
                put(lengths, node, _merge_lists(right, weights, lists, node, n_classes))
                source = len(classes) - n_classes
            impurity = 0.0
            for entry in range(get(lengths, node)):
                class_number = get(classes, source + entry)
                share = get(shares, source + entry)
                put(classes, start + entry, class_number)
                put(shares, start + entry, share)
                impurity += impurity_term(share)
                if len(table):
                    put(table, node * n_classes + class_number, share)
            put(impurities, node, impurity)

    # Numba names the machine code and its cache file after the function, so each needs its own.
    merge_classes.__qualname__ = f"merge_classes_{impurity_term.__name__}"
    return kernel(merge_classes)
