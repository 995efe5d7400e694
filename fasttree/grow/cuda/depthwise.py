"""The level loop. The nodes stay on the card; the host reads five counters per level."""

from typing import Any

import numpy as np

from fasttree.device import Launch
from fasttree.grow.cuda.context import GpuContext
from fasttree.threads import checkpoint
from fasttree_kernels.gpu import categorical as levels
from fasttree_kernels.gpu import histogram, nodes, partition, scan, small, state
from fasttree_kernels.gpu.compiler.language import MOST_THREADS, WARP, Bundle, Records

_SMALL_BLOCK_BYTES = 32_768
_MOST_SCAN_WARPS = 16
_FULL_WARPS = 128  # Per multiprocessor.


def _open_level(context: GpuContext, fit: Bundle, tasks: Records, may_subtract: bool) -> Bundle:
    device = context.device
    n_tasks = len(tasks.words)
    lists = device.empty((3, n_tasks), np.int32)
    level = Bundle(
        tasks=tasks,
        n_tasks=n_tasks,
        may_subtract=int(may_subtract),
        finished=device.records(n_tasks, state.FINISHED),
        counters=device.records(1, state.COUNTERS, zeroed=True),
        sets=device.xp.zeros((n_tasks * bool(fit.set_words), 2, fit.set_words), np.int64),
        open_tasks=lists[0],
        small_tasks=lists[1],
        large_tasks=lists[2],
        pieces=device.records(n_tasks + fit.n_items // fit.piece_rows, state.PIECE),
        chunks=device.records(fit.n_items // fit.chunk_rows, state.CHUNK),
    )
    device.run(nodes.open_nodes, Launch.covering(n_tasks // 2, 128), fit, level)
    if fit.float_weights:
        for step in range(3):
            device.run(
                nodes.weigh_pieces, Launch(8 * device.n_multiprocessors, 256), fit, level, step
            )
        device.run(nodes.finish_frames, Launch.covering(n_tasks), fit, level)
    return level


def _search_small(context: GpuContext, fit: Bundle, level: Bundle, n_small: int) -> None:
    n_warps = min(4, max(1, _SMALL_BLOCK_BYTES // context.small_memory.size))
    launch = Launch(-(-n_small // n_warps), WARP * n_warps, n_warps * context.small_memory.size)
    if fit.is_general:
        launch = launch._replace(n_registers=128)
    context.device.run(small.search_small, launch, fit, level, context.small_memory, n_small)


def _search_large(
    context: GpuContext, fit: Bundle, level: Bundle, n_large: int, n_chunks: int, parents: Any
) -> Any:
    """Search by histogram, as many nodes at a time as fit; return the last histograms."""
    device = context.device
    tiling = context.tiling
    capacity = min(n_large, context.most_histograms)
    histograms = device.empty(capacity * context.histogram_length, np.int64)
    cell_bytes = 4 * tiling.n_features * tiling.feature_words
    # Small blocks suit small nodes, unless so few tiles fit that the card would stand idle.
    is_light = cell_bytes < 16_384 and fit.n_items < 4096 * n_large
    n_threads = 128 if is_light else MOST_THREADS
    tile_bytes = histogram.GROUP_BYTES + histogram.STAGE_BYTES * n_threads + cell_bytes
    # Warps share a node only while there are too few nodes to fill the card.
    most_warps = min(_MOST_SCAN_WARPS, -(-_FULL_WARPS * device.n_multiprocessors // capacity))
    n_scan_warps = -(-fit.max_features // -(-fit.max_features // most_warps))
    n_scratch_lines = capacity * n_scan_warps * (fit.n_lanes + scan.SCRATCH_LINES)
    scratch = device.empty(n_scratch_lines * fit.n_slots if fit.set_words else 0, np.int64)
    for first_slot in range(0, n_large, capacity):
        batch = Bundle(
            histograms=histograms,
            parents=parents,
            scratch=scratch,
            first_slot=first_slot,
            n_slots=min(capacity, n_large - first_slot),
            n_chunks=n_chunks,
        )
        device.run(histogram.clear_histograms, Launch(n_chunks, MOST_THREADS), fit, level, batch)
        launch = Launch((n_chunks + batch.n_slots) * tiling.n_tiles, n_threads, tile_bytes)
        device.run(histogram.build_histograms, launch, fit, level, batch, tiling)
        launch = Launch(batch.n_slots, WARP * n_scan_warps, scan.BEST_BYTES, n_registers=128)
        device.run(scan.scan_histograms, launch, fit, level, batch)
    return histograms


def _split_level(
    context: GpuContext, fit: Bundle, level: Bundle, n_open: int, n_pieces: int
) -> Records:
    device = context.device
    by_piece = Launch.covering(WARP * n_pieces)
    children = device.records(2 * n_open, state.TASK)
    device.run(partition.count_sides, by_piece, fit, level, n_pieces)
    device.run(partition.make_children, Launch.covering(n_open, 128), fit, level, n_open, children)
    device.run(partition.move_items, by_piece, fit, level, n_pieces, children)
    if fit.has_outputs:
        device.run(partition.measure_children, by_piece, fit, level, n_pieces, children)
    return children


def grow_levels(context: GpuContext, fit: Bundle, tasks: Records) -> tuple[Records, Any]:
    """Grow the roots in `tasks`.

    Returns every FINISHED node, in no order and among void ones, and (n, 2, set_words) their sets.
    """
    device = context.device
    finished = []
    sets = []
    histograms = device.empty(0, np.int64)
    may_subtract = False
    while True:
        checkpoint()
        level = _open_level(context, fit, tasks, may_subtract)
        finished.append(level.finished.words)
        sets.append(level.sets)
        counters = device.download(level.counters.words)[0].tolist()
        n_open, n_small, n_large, n_pieces, n_chunks = counters
        if not n_open:
            words = device.xp.concatenate(finished)
            return Records(state.FINISHED, words), device.xp.concatenate(sets)
        if fit.set_words:
            device.run(levels.add_squares, Launch.covering(WARP * n_pieces), fit, level, n_pieces)
        if n_small:
            _search_small(context, fit, level, n_small)
        if n_large:
            histograms = _search_large(context, fit, level, n_large, n_chunks, histograms)
        # Parents and siblings must be at hand, so both levels' histograms must fit one batch.
        may_subtract = fit.max_features == fit.n_features and 2 * n_large <= context.most_histograms
        tasks = _split_level(context, fit, level, n_open, n_pieces)
