"""Choose which splits of one tree stay. Arrays are (n_nodes,) and in preorder, as in summarise.py.

Both searches keep nodes in skew heaps: `below` (n_nodes, 2) comes filled with -1 and holds a
node's children there. The highest key is on top, and of equal keys the earlier node.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put

Array = np.ndarray

SLACK = 1.0 + 2.0**-30  # Strengths as close as this are equal but for rounding.


@inlined
def _merge(keys: Array, below: Array, first: int, second: int) -> int:
    """The top of the heap that two make. An empty one is -1."""
    top = slot = -1
    while (first >= 0) | (second >= 0):
        is_last = (first < 0) | (second < 0)
        if is_last:
            first = max(first, second)
        else:
            lead = get(keys, first) > get(keys, second)
            if not lead | ((get(keys, first) == get(keys, second)) & (first < second)):
                first, second = second, first
        if slot < 0:
            top = first
        else:
            put(below, slot, first)
        if is_last:
            break
        slot = 2 * first
        first = get(below, 2 * first + 1)
        put(below, slot + 1, get(below, slot))
    return top


@inlined
def _pop(keys: Array, below: Array, top: int) -> int:
    return _merge(keys, below, get(below, 2 * top), get(below, 2 * top + 1))


@kernel
def pick_best_first(right: Array, priorities: Array, most: int, below: Array, kept: Array) -> None:
    """Mark up to `most` splits in `kept`, each the best of those whose parent is marked."""
    top = 0 if get(right, 0) >= 0 else -1
    while (top >= 0) & (most > 0):
        node = top
        top = _pop(priorities, below, top)
        most = most - 1
        put(kept, node, True)
        for child in (node + 1, get(right, node)):
            if get(right, child) >= 0:
                top = _merge(priorities, below, top, child)


@kernel
def find_weakest_links(
    right: Array, floor: float, below: Array, tops: Array, links: tuple[Array, Array, Array]
) -> None:
    """Find each split's strength: the least cost per leaf at which pruning takes it.

    `links` is (gains, sizes, strengths), and comes as each split's gain, 1 and 0. A split takes
    over the gains and sizes of those that go with it, whose sizes become 0. Of a strength up to
    `floor`, only that is known. `tops` comes filled with -1.
    """
    gains, sizes, strengths = links
    for node in range(len(right) - 1, -1, -1):
        if get(right, node) < 0:
            continue
        top = _merge(strengths, below, get(tops, node + 1), get(tops, get(right, node)))
        gain = get(gains, node)
        size = 1
        while top >= 0 and get(strengths, top) * SLACK >= gain / size:
            gain = gain + get(gains, top)
            size = size + get(sizes, top)
            put(sizes, top, 0)
            top = _pop(strengths, below, top)
        put(gains, node, gain)
        put(sizes, node, size)
        put(strengths, node, gain / size)
        put(tops, node, _merge(strengths, below, top, node) if gain / size > floor else -1)
    for node in range(len(right)):
        if get(right, node) >= 0:
            for child in (node + 1, get(right, node)):
                put(strengths, child, min(get(strengths, child), get(strengths, node)))
