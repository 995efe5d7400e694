"""Choose which splits of one tree stay. Arrays are (n_nodes,) and in preorder, as in summarise.py.

Both searches keep nodes in skew heaps. `heaps` (n_nodes, 2) comes filled with -1, and holds each
node's two children in its heap. A heap is known by its top node, or -1 if it is empty. The highest
key is on top, and of equal keys the earlier node.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, put

Array = np.ndarray

SLACK = 1.0 + 2.0**-30  # Two alphas within this ratio are equal but for rounding.


@inlined
def _merge(keys: Array, heaps: Array, first: int, second: int) -> int:
    """Merge two heaps, and return the top."""
    top = -1
    slot = -1  # The cell of `heaps` from which the next node will hang; none yet for the top.
    while (first >= 0) | (second >= 0):
        is_last = (first < 0) | (second < 0)
        if is_last:
            first = max(first, second)
        else:
            is_higher = get(keys, first) > get(keys, second)
            wins_tie = (get(keys, first) == get(keys, second)) & (first < second)
            if not (is_higher | wins_tie):
                first, second = second, first
        if slot < 0:
            top = first
        else:
            put(heaps, slot, first)
        if is_last:
            break
        # Go on with the node's right subheap. The result becomes its left, and its left its right.
        slot = 2 * first
        first = get(heaps, slot + 1)
        put(heaps, slot + 1, get(heaps, slot))
    return top


@inlined
def _pop(keys: Array, heaps: Array, top: int) -> int:
    """Remove a heap's top, and return the new top."""
    return _merge(keys, heaps, get(heaps, 2 * top), get(heaps, 2 * top + 1))


@kernel
def pick_best_first(
    right: Array, priorities: Array, max_splits: int, heaps: Array, is_kept: Array
) -> None:
    """Mark up to `max_splits` in `is_kept`, each the best split whose parent is already marked."""
    top = 0 if get(right, 0) >= 0 else -1
    n_kept = 0
    while (top >= 0) & (n_kept < max_splits):
        node = top
        top = _pop(priorities, heaps, top)
        put(is_kept, node, True)
        n_kept = n_kept + 1
        for child in (node + 1, get(right, node)):
            if get(right, child) >= 0:
                top = _merge(priorities, heaps, top, child)


@kernel
def find_weakest_links(
    right: Array, min_alpha: float, heaps: Array, tops: Array, links: tuple[Array, Array, Array]
) -> None:
    """Find each split's effective alpha: the smallest `ccp_alpha` at which pruning removes it.

    `links` is (gains, sizes, alphas), and comes as each split's gain, 1 and 0. A split takes over
    the gains and sizes of the splits below it that are removed in the same step, whose sizes become
    0. An alpha up to `min_alpha` is not exact: it is only known to be that small.

    `tops` comes filled with -1, and gets the heap of the pruning steps within each node's subtree.
    """
    gains, sizes, alphas = links
    for node in range(len(right) - 1, -1, -1):
        if get(right, node) < 0:
            continue
        top = _merge(alphas, heaps, get(tops, node + 1), get(tops, get(right, node)))
        gain = get(gains, node)
        size = 1
        while top >= 0 and get(alphas, top) * SLACK >= gain / size:
            gain = gain + get(gains, top)
            size = size + get(sizes, top)
            put(sizes, top, 0)
            top = _pop(alphas, heaps, top)
        alpha = gain / size
        put(gains, node, gain)
        put(sizes, node, size)
        put(alphas, node, alpha)
        put(tops, node, _merge(alphas, heaps, top, node) if alpha > min_alpha else -1)
    # No split outlasts its parent.
    for node in range(len(right)):
        if get(right, node) >= 0:
            for child in (node + 1, get(right, node)):
                put(alphas, child, min(get(alphas, child), get(alphas, node)))
