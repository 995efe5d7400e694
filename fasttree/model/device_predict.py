"""Walk rows down trees on the GPU."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from fasttree.binning.device_encoder import blocks_on_device
from fasttree.data.table import Table
from fasttree.device import Device, Launch, current_device, explaining_memory
from fasttree.threads import even_ranges
from fasttree_kernels.gpu import predict as kernels
from fasttree_kernels.gpu.compiler.language import Bundle, Records
from fasttree_kernels.records import Trees

_BLOCK_ROWS = 256
_MOST_STAGED_BYTES = 64 * 1024
_NODE_BYTES_PER_LAUNCH = 12 << 20  # So many stay in the second-level cache.

# A model stays on a card for as long as its nodes live on the host.
_models: dict[tuple[Device, int], Bundle] = {}


def _on_card(trees: Trees, device: Device) -> Bundle:
    key = (device, id(trees.nodes))
    if key not in _models:
        words = np.ascontiguousarray(trees.nodes).view(np.int64)
        names = (
            "node_starts",
            "mixed_classes",
            "mixed_shares",
            "mixed_starts",
            "set_starts",
            "level_sets",
        )
        _models[key] = Bundle(
            nodes=Records(kernels.NODE_WORDS, device.upload(words)),
            has_levels=len(trees.level_sets) > 0,
            n_trees=len(trees.node_starts) - 1,
            **{name: device.upload(getattr(trees, name)) for name in names},
        )
        weakref.finalize(trees.nodes, _models.pop, key, None)
    return _models[key]


def _walk(trees: Trees, device: Device, rows: Any, kernel: Any, *arguments: Any) -> None:
    model = _on_card(trees, device)
    staged_bytes = _BLOCK_ROWS * rows[0].nbytes
    is_staged = staged_bytes <= min(_MOST_STAGED_BYTES, device.most_shared_bytes)
    launch = Launch(-(-len(rows) // _BLOCK_ROWS), _BLOCK_ROWS, staged_bytes * is_staged)
    n_launches = -(-trees.nodes.nbytes // _NODE_BYTES_PER_LAUNCH)
    for first, stop in even_ranges(model.n_trees, n_launches):
        walk = Bundle(
            rows=rows,
            n_rows=len(rows),
            n_features=rows.shape[1],
            is_staged=is_staged,
            first_tree=first,
            stop_tree=stop,
        )
        device.run(kernel, launch, model, walk, *arguments)


def sums_by_block(
    trees: Trees, table: Table, width: int, scale: float, n_threads: int
) -> Iterator[tuple[slice, Any]]:
    """Blocks of rows and their leaves' sums (n_rows, width), on the card if the table is."""
    device = current_device()
    with explaining_memory():
        for start, rows in blocks_on_device(table, device, n_threads, width):
            sums = device.xp.zeros((len(rows), width))
            _walk(trees, device, rows, kernels.add_leaves, width, scale, sums)
            yield (
                slice(start, start + len(rows)),
                sums if table.on_device else device.download(sums, n_threads),
            )


def write_leaves(trees: Trees, table: Table, positions: np.ndarray, n_threads: int) -> None:
    """Fill `positions` (n_rows, n_trees), on the host, with each leaf's place in its tree."""
    device = current_device()
    n_trees = positions.shape[1]
    with explaining_memory():
        for start, rows in blocks_on_device(table, device, n_threads, n_trees):
            own = device.empty((len(rows), n_trees), np.int32)
            _walk(trees, device, rows, kernels.find_leaves, own)
            positions[start : start + len(rows)] = device.download(own, n_threads)
