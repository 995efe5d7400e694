"""The loop over depths. The nodes stay on the device, and the host reads five counters a round."""

from typing import NamedTuple

import numpy as np

from fasttree.device import Device, Launch, ceil_div
from fasttree.grow.cuda.context import GpuContext
from fasttree.grow.cuda.inside_bins import scan_inside_bins
from fasttree.grow.cuda.sizing import histogram_words, sort_words
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.gpu.compiler.language import MAX_THREADS, WARP, Array, Records
from fasttree_kernels.gpu.grow import nodes, partition
from fasttree_kernels.gpu.histogram import build
from fasttree_kernels.gpu.node import quantiser, state
from fasttree_kernels.gpu.node.state import Fit, Frontier
from fasttree_kernels.gpu.split import categorical, scan, tiny

_TINY_BLOCK_BYTES = 32_768
_MAX_TINY_WARPS = 4  # In a block.
_MAX_SCAN_WARPS = 16  # In a block.
_WARPS_TO_FILL = 128  # Per multiprocessor.


class _WorkCounts(NamedTuple):
    """`state.COUNTERS`, on the host."""

    n_open: int
    n_tiny: int
    n_large: int
    n_pieces: int
    n_chunks: int


def grow_depthwise(context: GpuContext, fit: Fit, tasks: Records) -> tuple[Records, Array]:
    """Grow the roots in `tasks`.

    Returns
    -------
    finished : Records
        Every node's FINISHED record, in no order and among unused ones.
    sets : device array of shape (n_records, 2, set_words), dtype int64
        Their sets of levels.
    """
    device = context.device
    finished = []
    sets = []
    histograms = device.empty(0, np.int64)
    may_subtract = False
    while True:
        raise_if_cancelled()
        frontier = _open_frontier(device, fit, tasks, may_subtract)
        finished.append(frontier.finished.words)
        sets.append(frontier.sets)
        counts = _WorkCounts(*device.download(frontier.counters.words)[0].tolist())
        if not counts.n_open:
            break
        if fit.params.set_words:
            by_piece = Launch.covering(WARP * counts.n_pieces)
            device.run(categorical.add_squares, by_piece, fit, frontier, counts.n_pieces)
        if counts.n_tiny:
            _search_tiny(context, fit, frontier, counts.n_tiny)
        if counts.n_large:
            histograms = _search_large(context, fit, frontier, counts, parents=histograms)
        # Subtraction needs the same features in parent and child, and each round's histograms
        # in one batch.
        searches_all = fit.params.max_features == fit.bins.n_features
        may_subtract = searches_all and 2 * counts.n_large <= context.limits.max_histograms
        tasks = _partition(device, fit, frontier, counts)
    return Records(state.FINISHED, device.xp.concatenate(finished)), device.xp.concatenate(sets)


def _open_frontier(device: Device, fit: Fit, tasks: Records, may_subtract: bool) -> Frontier:
    """Apply the stop rules, renew stale scales, and list the round's work."""
    n_tasks = len(tasks.words)
    n_entries = fit.scratch.n_entries
    set_words = fit.params.set_words
    task_lists = device.empty((3, n_tasks), np.int32)
    frontier = Frontier(
        tasks=tasks,
        n_tasks=n_tasks,
        may_subtract=int(may_subtract),
        finished=device.records(n_tasks, state.FINISHED),
        sets=device.xp.zeros((n_tasks if set_words else 0, 2, set_words), np.int64),
        counters=device.records(1, state.COUNTERS, zeroed=True),
        open_tasks=task_lists[0],
        tiny_tasks=task_lists[1],
        large_tasks=task_lists[2],
        pieces=device.records(n_tasks + n_entries // fit.tuning.piece_rows, state.PIECE),
        chunks=device.records(n_entries // fit.tuning.chunk_rows, state.CHUNK),
    )
    device.run(nodes.open_nodes, Launch.covering(n_tasks // 2, 128), fit, frontier)
    if fit.targets.has_float_weights:
        launch = Launch(8 * device.n_multiprocessors, 256)  # The host has no count of pieces yet.
        for step in quantiser.WEIGHING_STEPS:
            device.run(quantiser.weigh_pieces, launch, fit, frontier, step)
        device.run(quantiser.finish_scales, Launch.covering(n_tasks), fit, frontier)
    return frontier


def _search_tiny(context: GpuContext, fit: Fit, frontier: Frontier, n_tiny: int) -> None:
    memory = context.warp_memory
    n_warps = min(_MAX_TINY_WARPS, max(1, _TINY_BLOCK_BYTES // memory.size))
    launch = Launch(ceil_div(n_tiny, n_warps), WARP * n_warps, n_warps * memory.size)
    if fit.params.is_general:
        launch = launch._replace(n_registers=128)
    context.device.run(tiny.search_tiny, launch, fit, frontier, memory, n_tiny)
    if fit.values.are_at_hand:
        context.device.run(tiny.refine_tiny, launch, fit, frontier, memory, n_tiny)


def _size_tile_block(tiling: build.Tiling, n_entries: int, n_large: int) -> tuple[int, int]:
    """The threads and bytes of shared memory of a block that builds a tile."""
    cell_bytes = 4 * tiling.n_features * tiling.feature_words
    # Small blocks suit small nodes, unless so few tiles fit that the device would stand idle.
    is_light = cell_bytes < 16_384 and n_entries < 4096 * n_large
    n_threads = 128 if is_light else MAX_THREADS
    return n_threads, build.GROUP_BYTES + build.STAGE_BYTES * n_threads + cell_bytes


def _count_scan_warps(device: Device, n_features: int, n_nodes: int) -> int:
    """Warps share a node's features only while there are too few nodes to fill the device."""
    max_warps = min(_MAX_SCAN_WARPS, ceil_div(_WARPS_TO_FILL * device.n_multiprocessors, n_nodes))
    features_per_warp = ceil_div(n_features, max_warps)
    return ceil_div(n_features, features_per_warp)


def _search_large(
    context: GpuContext, fit: Fit, frontier: Frontier, counts: _WorkCounts, parents: Array
) -> Array:
    """Search by histogram, as many nodes at a time as fit. Return the last batch's histograms."""
    device = context.device
    capacity = min(counts.n_large, context.limits.max_histograms)
    histograms = device.empty(capacity * histogram_words(fit.layout), np.int64)
    sort_spaces = device.empty(capacity * sort_words(fit.layout, fit.params), np.int64)
    n_scan_warps = _count_scan_warps(device, fit.params.max_features, capacity)

    for first_slot in range(0, counts.n_large, capacity):
        batch = build.HistogramBatch(
            first_slot=first_slot,
            n_slots=min(capacity, counts.n_large - first_slot),
            n_chunks=counts.n_chunks,
            histograms=histograms,
            parents=parents,
            sort_spaces=sort_spaces,
        )
        by_chunk = Launch(batch.n_chunks, MAX_THREADS)
        device.run(build.clear_histograms, by_chunk, fit, frontier, batch)
        for tiling in context.tilings:
            n_tiles = (batch.n_chunks + batch.n_slots) * tiling.n_tiles
            block = _size_tile_block(tiling, fit.scratch.n_entries, counts.n_large)
            device.run(
                build.build_histograms, Launch(n_tiles, *block), fit, frontier, batch, tiling
            )
        by_node = Launch(batch.n_slots, WARP * n_scan_warps, scan.BEST_BYTES, n_registers=128)
        if fit.values.are_at_hand:
            scan_inside_bins(device, fit, frontier, batch, by_node, counts.n_pieces)
        else:
            device.run(scan.scan_histograms, by_node, fit, frontier, batch, context.no_slots)
    return histograms


def _partition(device: Device, fit: Fit, frontier: Frontier, counts: _WorkCounts) -> Records:
    """Split the searched nodes, and return the next frontier's tasks."""
    n_pieces = counts.n_pieces
    by_piece = Launch.covering(WARP * n_pieces)
    by_node = Launch.covering(counts.n_open, 128)
    children = device.records(2 * counts.n_open, state.TASK)
    device.run(partition.count_sides, by_piece, fit, frontier, n_pieces)
    device.run(partition.make_children, by_node, fit, frontier, counts.n_open, children)
    device.run(partition.move_entries, by_piece, fit, frontier, n_pieces, children)
    if fit.targets.is_multi_output:
        device.run(partition.measure_children, by_piece, fit, frontier, n_pieces, children)
    return children
