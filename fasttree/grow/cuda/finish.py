"""Put a batch's nodes in order on the card, work out the leaves, and bring the trees home."""

from typing import Any

import numpy as np

from fasttree.device import Launch
from fasttree.grow.cuda.context import GpuContext
from fasttree_kernels.gpu import leaves as kernels
from fasttree_kernels.gpu.compiler.language import MOST_THREADS, WARP, Bundle, Records
from fasttree_kernels.gpu.compiler.threads import REDUCTION_BYTES
from fasttree_kernels.gpu.state import LAST
from fasttree_kernels.records import CATEGORICAL, NODE, Trees

_MOST_ROWS_PER_WARP = 2048


def _write_leaves(
    context: GpuContext, fit: Bundle, finished: Records, places: np.ndarray
) -> Bundle:
    """`places` are the leaves' in `finished`. Mixed leaves get room for all that they may hold."""
    device = context.device
    xp = context.device.xp
    n_leaves = len(places)
    sizes = finished.column("feature")[places]
    is_mixed = finished.column("is_plain")[places] == 0
    room_starts = places
    n_entries = 0
    if context.has_entries:
        room = (
            xp.minimum(sizes * context.n_outputs, context.n_classes or context.n_outputs) * is_mixed
        )
        room_stops = room.cumsum()
        room_starts = room_stops - room
        n_entries = int(room_stops[-1])
    leaves = Bundle(
        finished=finished,
        nodes=places,
        n_leaves=n_leaves,
        values=finished.column("value")[places],
        weights=finished.column("weight")[places],
        has_entries=int(context.has_entries),
        impurities=xp.zeros(0 if context.n_classes else n_leaves),
        n_mixed=xp.zeros(n_leaves, np.int32),
        room_starts=room_starts,
        classes=xp.full(n_entries, -1, np.int32),
        shares=device.empty(n_entries, np.float64),
    )
    is_large = sizes > _MOST_ROWS_PER_WARP
    for n_threads, suits in ((WARP, ~is_large), (MOST_THREADS, is_large)):
        # A pure leaf of whole weights is complete as it is.
        numbers = xp.flatnonzero(suits if context.float_weights else suits & is_mixed)
        launch = Launch(len(numbers), n_threads, REDUCTION_BYTES)
        device.run(kernels.write_leaves, launch, fit, leaves, numbers)
    return leaves


def _running_totals(xp: Any, counts: Any) -> Any:
    """(n + 1,) int64, from 0."""
    totals = xp.zeros(len(counts) + 1, np.int64)
    totals[1:] = counts.cumsum()
    return totals


def finish_trees(
    context: GpuContext, fit: Bundle, finished: Records, sets: Any, root_orders: Any
) -> Trees:
    device = context.device
    xp = context.device.xp
    n_trees = len(root_orders)
    orders = xp.ascontiguousarray(finished.column("order"))
    places = orders.argsort()[: int((orders != LAST).sum())]
    orders = orders[places]
    n_nodes = len(places)
    is_leaf = finished.column("first_item")[places] >= 0
    leaves = _write_leaves(context, fit, finished, places[is_leaf])
    node_starts = xp.full(n_trees + 1, n_nodes)
    node_starts[:-1] = xp.searchsorted(orders, root_orders)

    mixed_starts = mixed_firsts = set_starts = set_firsts = xp.zeros(n_trees + 1, np.int64)
    classes = leaves.classes
    shares = leaves.shares
    level_sets = set_starts[:0]
    if len(classes):
        mixed_firsts = _running_totals(xp, leaves.n_mixed)
        mixed_starts = mixed_firsts[(node_starts + xp.arange(n_trees + 1)) >> 1]
        classes, shares = classes[classes >= 0], shares[classes >= 0]
    if context.set_words:
        by_level = ~is_leaf & (finished.column("feature")[places] & CATEGORICAL != 0)
        set_firsts = _running_totals(xp, by_level) * context.set_words
        set_starts = set_firsts[node_starts]
        level_sets = sets[places[by_level], 1].ravel()
    tree = Bundle(
        n_nodes=n_nodes,
        n_trees=n_trees,
        places=places,
        orders=orders,
        leaf_counts=is_leaf.cumsum(dtype=np.int64),
        node_starts=node_starts,
        mixed_firsts=mixed_firsts,
        mixed_starts=mixed_starts,
        set_firsts=set_firsts,
        set_starts=set_starts,
    )
    words = device.empty(2 * n_nodes, np.int64)
    device.run(kernels.write_nodes, Launch.covering(n_nodes), tree, leaves, words)
    weights = leaves.weights
    if not context.float_weights:
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    arrays = (words, node_starts, weights, leaves.impurities, classes, shares, mixed_starts)
    nodes, *others = (
        device.download(array, context.request.n_threads)
        for array in (*arrays, set_starts, level_sets)
    )
    return Trees(nodes.view(NODE), *others)
