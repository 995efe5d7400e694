"""Put a batch's nodes in order on the card, work out the leaves, and bring the trees home."""

import numpy as np

from fasttree.device import Launch
from fasttree.grow.cuda.layout import Layout
from fasttree_kernels.gpu import leaves as kernels
from fasttree_kernels.gpu.language import WARP, Bundle, Records
from fasttree_kernels.gpu.state import LAST
from fasttree_kernels.gpu.threads import REDUCTION_BYTES
from fasttree_kernels.records import MAX_ROWS, NODE, Trees

_MOST_ROWS_PER_WARP = 2048


def _write_leaves(layout: Layout, fit: Bundle, finished: Records, places: np.ndarray) -> Bundle:
    """`places` are the leaves' in `finished`. Mixed leaves get room for all that they may hold."""
    device, xp, n_leaves = layout.device, layout.device.xp, len(places)
    room_starts, n_entries = places, 0
    if layout.n_classes > 2:
        room = xp.minimum(finished.column("feature")[places], layout.n_classes)
        room *= 1 - finished.column("is_pure")[places]
        room_stops = room.cumsum()
        room_starts, n_entries = room_stops - room, int(room_stops[-1])
    leaves = Bundle(
        finished=finished,
        nodes=places,
        n_leaves=n_leaves,
        values=device.empty(n_leaves, np.float64),
        weights=device.empty(n_leaves, np.float64),
        variances=xp.zeros(0 if layout.n_classes else n_leaves),
        n_mixed=xp.zeros(n_leaves, np.int32),
        room_starts=room_starts,
        classes=xp.full(n_entries, -1, np.int32),
        shares=device.empty(n_entries, np.float64),
    )
    by_warp = Launch(min(n_leaves, 256 * device.n_multiprocessors), WARP)
    device.run(kernels.write_leaves, by_warp, fit, leaves, 0, _MOST_ROWS_PER_WARP)
    if layout.n_rows > _MOST_ROWS_PER_WARP:
        by_block = Launch(min(n_leaves, 16 * device.n_multiprocessors), 512, REDUCTION_BYTES)
        device.run(kernels.write_leaves, by_block, fit, leaves, _MOST_ROWS_PER_WARP + 1, MAX_ROWS)
    return leaves


def finish_trees(
    layout: Layout, fit: Bundle, finished: Records, roots: Records, n_trees: int
) -> Trees:
    device, xp = layout.device, layout.device.xp
    orders = xp.ascontiguousarray(finished.column("order"))
    places = orders.argsort()[: int((orders != LAST).sum())]
    orders, n_nodes = orders[places], len(places)
    is_leaf = finished.column("first_item")[places] >= 0
    leaves = _write_leaves(layout, fit, finished, places[is_leaf])

    node_starts = xp.full(n_trees + 1, n_nodes)
    node_starts[:-1] = xp.searchsorted(
        orders, xp.ascontiguousarray(roots.column("order")[:n_trees])
    )
    mixed_firsts = xp.zeros(leaves.n_leaves + 1, np.int64)
    classes, shares = leaves.classes, leaves.shares
    if len(classes):
        mixed_firsts[1:] = leaves.n_mixed.cumsum()
        classes, shares = classes[classes >= 0], shares[classes >= 0]
    tree = Bundle(
        n_nodes=n_nodes,
        n_trees=n_trees,
        places=places,
        orders=orders,
        leaf_counts=is_leaf.cumsum(dtype=np.int64),
        node_starts=node_starts,
        mixed_firsts=mixed_firsts,
        mixed_starts=mixed_firsts[(node_starts + xp.arange(n_trees + 1)) >> 1],
    )
    words = device.empty(2 * n_nodes, np.int64)
    device.run(kernels.write_nodes, Launch.covering(n_nodes), tree, leaves, words)
    weights = leaves.weights
    if not layout.real_weights:
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    arrays = (words, node_starts, weights, leaves.variances, classes, shares, tree.mixed_starts)
    nodes, *others = map(device.download, arrays)
    return Trees(nodes.view(NODE), *others)
