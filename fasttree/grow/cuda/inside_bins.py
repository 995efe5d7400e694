"""The launches with which large nodes look inside bins."""

import numpy as np

from fasttree.device import Device, Launch, ceil_div
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.formulas import FEW_ROWS, ZOOM_BINS
from fasttree_kernels.gpu.compiler.language import WARP
from fasttree_kernels.gpu.histogram.build import HistogramBatch
from fasttree_kernels.gpu.node.state import DeviceParams, Fit, Frontier, HistogramLayout
from fasttree_kernels.gpu.split import refine, scan, windows, zoom
from fasttree_kernels.gpu.split.slots import RANGE, SLOT_WIDTH, SlotBatch

_WINDOW_WARPS = 4  # In a block.


def allocate_slots(
    device: Device, layout: HistogramLayout, params: DeviceParams, first_slot: int, n_nodes: int
) -> SlotBatch:
    """Room for a batch of large nodes to zoom and refine."""
    n_zooms = n_nodes * params.max_features
    return SlotBatch(
        first_slot=first_slot,
        n_nodes=n_nodes,
        lines=device.empty(n_zooms * layout.n_stats * SLOT_WIDTH, np.int64),
        zooms=device.records(n_zooms, zoom.ZOOM),
        bin_ranks=device.empty(n_zooms * SLOT_WIDTH, np.uint8),
        bin_ranges=device.records(n_zooms * ZOOM_BINS, RANGE),
        windows=device.records(n_nodes, windows.WINDOW),
        sides=device.records(2 * n_nodes, RANGE),
        few_entries=device.empty(n_nodes * FEW_ROWS, np.int32),
        n_divided=device.xp.zeros(min(n_nodes, 1), np.int64),
    )


def scan_inside_bins(
    device: Device,
    fit: Fit,
    frontier: Frontier,
    batch: HistogramBatch,
    by_node: Launch,
    n_pieces: int,
) -> None:
    """Zoom, scan and refine the nodes of a batch. `by_node` is the launch of the scan."""
    slots = allocate_slots(device, fit.layout, fit.params, batch.first_slot, batch.n_slots)
    by_piece = Launch.covering(WARP * n_pieces)
    choosing = Launch(by_node.n_blocks, by_node.n_threads)
    device.run(zoom.choose_zooms, choosing, fit, frontier, batch, slots)
    device.run(zoom.measure_zooms, by_piece, fit, frontier, slots, n_pieces)
    device.run(zoom.add_zoomed, by_piece, fit, frontier, slots, n_pieces)
    device.run(scan.scan_histograms, by_node, fit, frontier, batch, slots)
    device.run(windows.note_slots, by_piece, fit, frontier, slots, n_pieces)
    if not fit.params.random_thresholds:
        _refine_cuts(device, fit, frontier, batch, slots, n_pieces)


def _refine_cuts(
    device: Device,
    fit: Fit,
    frontier: Frontier,
    batch: HistogramBatch,
    slots: SlotBatch,
    n_pieces: int,
) -> None:
    """Move each cut until it lies between two neighbouring values. The host reads one counter."""
    by_piece = Launch.covering(WARP * n_pieces)
    by_node = Launch(
        n_blocks=ceil_div(slots.n_nodes, _WINDOW_WARPS),
        n_threads=WARP * _WINDOW_WARPS,
        shared_bytes=refine.FEW_VALUES_BYTES * _WINDOW_WARPS,
        n_registers=128,
    )
    n_divided = 0
    while True:
        raise_if_cancelled()
        device.run(windows.measure_windows, by_piece, fit, frontier, slots, n_pieces)
        device.run(refine.close_windows, by_node, fit, frontier, slots, batch.histograms)
        n_earlier = n_divided
        n_divided = int(device.download(slots.n_divided)[0])
        if n_divided == n_earlier:
            return
        device.run(windows.divide_windows, by_piece, fit, frontier, slots, n_pieces)
        device.run(refine.scan_windows, by_node, fit, frontier, slots)
