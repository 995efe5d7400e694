"""Send rows down trees on the GPU."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fasttree.data.device_blocks import blocks_on_device
from fasttree.data.table import Table
from fasttree.device import Device, Launch, ceil_div, current_device, explaining_memory
from fasttree.threads import even_ranges
from fasttree_kernels.gpu.compiler.language import Array, Records
from fasttree_kernels.gpu.model import predict as kernels
from fasttree_kernels.records import Trees

_BLOCK_ROWS = 256
_MAX_STAGED_BYTES = 64 * 1024
_NODE_BYTES_PER_LAUNCH = 12 << 20  # This many stay in the L2 cache.

# Trees stay on a device for as long as their nodes live on the host.
_uploaded: dict[tuple[Device, int], kernels.DeviceTrees] = {}


def _on_device(trees: Trees, device: Device) -> kernels.DeviceTrees:
    key = (device, id(trees.nodes))
    if key not in _uploaded:
        words = np.ascontiguousarray(trees.nodes).view(np.int64)
        _uploaded[key] = kernels.DeviceTrees(
            has_categorical=len(trees.level_sets) > 0,
            n_trees=len(trees.node_starts) - 1,
            nodes=Records(kernels.NODE_WORDS, device.upload(words)),
            node_starts=device.upload(trees.node_starts),
            mixed_classes=device.upload(trees.mixed_classes),
            mixed_shares=device.upload(trees.mixed_shares),
            mixed_starts=device.upload(trees.mixed_starts),
            set_starts=device.upload(trees.set_starts),
            level_sets=device.upload(trees.level_sets),
        )
        weakref.finalize(trees.nodes, _uploaded.pop, key, None)
    return _uploaded[key]


def _traverse(
    trees: Trees, device: Device, rows: Array, kernel: Callable[..., None], *arguments: Any
) -> None:
    """Run a kernel on all `rows`, with as many trees per launch as stay in the cache."""
    device_trees = _on_device(trees, device)
    staged_bytes = _BLOCK_ROWS * rows[0].nbytes
    is_staged = staged_bytes <= min(_MAX_STAGED_BYTES, device.max_shared_bytes)
    launch = Launch(ceil_div(len(rows), _BLOCK_ROWS), _BLOCK_ROWS, staged_bytes if is_staged else 0)
    n_launches = ceil_div(trees.nodes.nbytes, _NODE_BYTES_PER_LAUNCH)
    for first, stop in even_ranges(device_trees.n_trees, n_launches):
        job = kernels.TraversalJob(
            rows=rows,
            n_rows=len(rows),
            n_features=rows.shape[1],
            is_staged=is_staged,
            first_tree=first,
            stop_tree=stop,
        )
        device.run(kernel, launch, device_trees, job, *arguments)


def sums_by_block(
    trees: Trees, table: Table, width: int, scale: float, n_threads: int
) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows and their leaves' sums (n_rows, width), on the device if the table is."""
    device = current_device()
    with explaining_memory():
        for start, rows in blocks_on_device(table, device, n_threads, width):
            sums = device.xp.zeros((len(rows), width))
            _traverse(trees, device, rows, kernels.add_leaves, width, scale, sums)
            if not table.on_device:
                sums = device.download(sums, n_threads)
            yield slice(start, start + len(rows)), sums


def write_leaves(trees: Trees, table: Table, positions: np.ndarray, n_threads: int) -> None:
    """Fill `positions` (n_rows, n_trees), on the host, with each leaf's place in its tree."""
    device = current_device()
    n_trees = positions.shape[1]
    with explaining_memory():
        for start, rows in blocks_on_device(table, device, n_threads, n_trees):
            block = device.empty((len(rows), n_trees), np.int32)
            _traverse(trees, device, rows, kernels.find_leaves, block)
            positions[start : start + len(rows)] = device.download(block, n_threads)
