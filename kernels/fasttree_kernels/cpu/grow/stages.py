"""The stages of `grow_subtrees` as kernels of their own, for nodes that several threads share."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, keep_loops_rolled
from fasttree_kernels.cpu.grow import histogram, partition
from fasttree_kernels.cpu.grow import quantiser as frames
from fasttree_kernels.cpu.grow.state import Criterion, Data, Work
from fasttree_kernels.cpu.split import search
from fasttree_kernels.records import GrowthParams

# A range of one shared node's items, and where it has `room` while it is being partitioned.
PIECE = np.dtype(
    [(name, "i8") for name in ("node", "start", "stop", "room", "n_left", "left", "right")]
)


@kernel
def open_node(n_classes: int, data: Data, *others: Any) -> bool:
    return frames.open_node(n_classes, bundle(data), *others)


@kernel
def build_histograms(
    criterion: Criterion,
    data: Data,
    work: Work,
    items: np.ndarray,
    tasks: np.ndarray,
    n_planes: int,
    histograms: np.ndarray,
) -> None:
    """Write one histogram per TASK to flat `histograms`."""
    keep_loops_rolled()
    data = bundle(data)
    work = bundle(work)
    for at in range(len(tasks)):
        own = after(histograms, at * len(work.histogram))
        histogram.build_histogram(criterion, data, work, items, get(tasks, at), n_planes, own)


@kernel
def search_node(
    criterion: Criterion, data: Data, params: GrowthParams, work: Work, *others: Any
) -> None:
    keep_loops_rolled()
    search.search_node(criterion, bundle(data), params, bundle(work), *others)


@kernel
def separate_pieces(
    data: Data,
    splits: np.ndarray,
    sets: np.ndarray,
    pieces: np.ndarray,
    items: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Separate each PIECE into its room in `spare`, and set its `n_left`.

    `splits` and `sets` (n_nodes, n_words) are by node.
    """
    data = bundle(data)
    for at in range(len(pieces)):
        piece = get(pieces, at)
        own = after(items, 2 * piece.start)
        room = after(spare, 2 * piece.room)
        split = get(splits, piece.node)
        n_items = piece.stop - piece.start
        piece.n_left = partition.separate(data, split, sets[piece.node], own, n_items, room, room)


@kernel
def place_pieces(pieces: np.ndarray, spare: np.ndarray, items: np.ndarray) -> None:
    """Bring separated pieces back, to their places `left` and `right`."""
    for at in range(len(pieces)):
        piece = get(pieces, at)
        n_items = piece.stop - piece.start
        last = piece.room + n_items - 1
        n_right = n_items - piece.n_left
        partition.copy_items(spare, piece.room, 1, piece.n_left, after(items, 2 * piece.left))
        partition.copy_items(spare, last, -1, n_right, after(items, 2 * piece.right))


@kernel
def make_children(data: Data, *others: Any) -> None:
    partition.make_children(bundle(data), *others)


@kernel
def write_levels(data: Data, *others: Any) -> int:
    return partition.write_levels(bundle(data), *others)
