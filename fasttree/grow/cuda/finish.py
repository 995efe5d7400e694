"""Put a batch's nodes in order on the device, work out the leaves, and download the trees."""

from functools import partial

import numpy as np

from fasttree.device import Device, Launch
from fasttree.grow.cuda.context import GpuContext
from fasttree.grow.cuda.sizing import lists_parts
from fasttree_kernels.gpu.compiler.language import MAX_THREADS, WARP, Array, Records
from fasttree_kernels.gpu.compiler.threads import REDUCTION_BYTES
from fasttree_kernels.gpu.grow.leaves import BatchLeaves, NodeOrder, write_leaves, write_nodes
from fasttree_kernels.gpu.node.state import INT_MAX, Fit
from fasttree_kernels.records import CATEGORICAL, NODE, Trees

_MAX_ROWS_PER_WARP = 2048


def _compute_leaves(device: Device, fit: Fit, finished: Records, places: Array) -> BatchLeaves:
    """Work out the leaves at `places` in `finished`."""
    xp = device.xp
    targets = fit.targets
    n_leaves = len(places)
    n_rows = finished.column("feature")[places]
    is_mixed = finished.column("is_plain")[places] == 0
    part_starts = places  # Unread, but of the right type.
    max_parts = 0
    if lists_parts(targets):  # Each mixed leaf gets room for all the parts that it may have.
        width = targets.n_classes or targets.n_outputs
        room = xp.minimum(n_rows * targets.n_outputs, width) * is_mixed
        part_stops = room.cumsum()
        part_starts = part_stops - room
        max_parts = int(part_stops[-1])
    leaves = BatchLeaves(
        finished=finished,
        places=places,
        values=finished.column("value")[places],
        weights=finished.column("weight")[places],
        impurities=xp.zeros(0 if targets.n_classes else n_leaves),
        lists_parts=int(lists_parts(targets)),
        n_parts=xp.zeros(n_leaves, np.int32),
        part_starts=part_starts,
        classes=xp.full(max_parts, -1, np.int32),
        shares=device.empty(max_parts, np.float64),
    )
    is_large = n_rows > _MAX_ROWS_PER_WARP
    for n_threads, is_chosen in ((WARP, ~is_large), (MAX_THREADS, is_large)):
        # A pure leaf of integer weights is complete as it is.
        numbers = xp.flatnonzero(is_chosen if targets.has_float_weights else is_chosen & is_mixed)
        launch = Launch(len(numbers), n_threads, REDUCTION_BYTES)
        device.run(write_leaves, launch, fit, leaves, numbers)
    return leaves


def _running_totals(device: Device, counts: Array) -> Array:
    """(n + 1,) int64, from 0."""
    totals = device.xp.zeros(len(counts) + 1, np.int64)
    totals[1:] = counts.cumsum()
    return totals


def finish_trees(
    context: GpuContext, fit: Fit, finished: Records, sets: Array, root_orders: Array
) -> Trees:
    """Make `Trees` from what `grow_depthwise` returns, and from each root's `order`."""
    device = context.device
    xp = device.xp
    n_trees = len(root_orders)
    orders = xp.ascontiguousarray(finished.column("order"))
    n_nodes = int((orders != INT_MAX).sum())
    places = orders.argsort()[:n_nodes]
    orders = orders[places]
    is_leaf = finished.column("first_entry")[places] >= 0
    leaves = _compute_leaves(device, fit, finished, places[is_leaf])
    node_starts = xp.full(n_trees + 1, n_nodes)
    node_starts[:-1] = xp.searchsorted(orders, root_orders)

    zeros = xp.zeros(n_trees + 1, np.int64)
    mixed_starts = mixed_firsts = zeros
    classes = leaves.classes
    shares = leaves.shares
    if len(classes):
        leaf_starts = (node_starts + xp.arange(n_trees + 1)) >> 1  # n leaves have n - 1 splits.
        mixed_firsts = _running_totals(device, leaves.n_parts)
        mixed_starts = mixed_firsts[leaf_starts]
        is_used = classes >= 0
        classes = classes[is_used]
        shares = shares[is_used]

    set_starts = set_firsts = zeros
    level_sets = zeros[:0]
    if fit.params.set_words:
        is_categorical = ~is_leaf & (finished.column("feature")[places] & CATEGORICAL != 0)
        set_firsts = _running_totals(device, is_categorical) * fit.params.set_words
        set_starts = set_firsts[node_starts]
        level_sets = sets[places[is_categorical], 1].ravel()

    order = NodeOrder(
        n_nodes=n_nodes,
        n_trees=n_trees,
        places=places,
        orders=orders,
        leaf_counts=is_leaf.cumsum(dtype=np.int64),
        mixed_firsts=mixed_firsts,
        set_firsts=set_firsts,
        node_starts=node_starts,
        mixed_starts=mixed_starts,
        set_starts=set_starts,
    )
    words = device.empty(2 * n_nodes, np.int64)
    device.run(write_nodes, Launch.covering(n_nodes), order, leaves, words)

    weights = leaves.weights
    if not fit.targets.has_float_weights:
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    download = partial(device.download, n_threads=context.request.n_threads)
    return Trees(
        nodes=download(words).view(NODE),
        node_starts=download(node_starts),
        leaf_weights=download(weights),
        leaf_impurities=download(leaves.impurities),
        mixed_classes=download(classes),
        mixed_shares=download(shares),
        mixed_starts=download(mixed_starts),
        set_starts=download(set_starts),
        level_sets=download(level_sets),
    )
