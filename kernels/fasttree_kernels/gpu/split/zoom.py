"""Add up the slots of the features that large nodes zoom into, for the scan to search.

The kernels run in this order: `choose_zooms`, `measure_zooms`, `add_zoomed`. The histograms of
bins stay as they are, since the children's may be found from them.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import ZOOM_BINS, ZOOM_SLOTS
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
    ballot,
    block_number,
    count_bits,
    quotient,
    record_type,
)
from fasttree_kernels.gpu.compiler.threads import (
    block_warps,
    grid_warp,
    lane_number,
    lower_lanes,
    warp_number,
)
from fasttree_kernels.gpu.histogram.build import HistogramBatch, complete_histogram
from fasttree_kernels.gpu.histogram.lines import (
    bin_weight,
    clear_lines,
    feature_lines,
    highest_occupied,
    lowest_occupied,
    node_histogram,
)
from fasttree_kernels.gpu.node.bins import code_of
from fasttree_kernels.gpu.node.feature_sampling import count_drawn, drawn_feature
from fasttree_kernels.gpu.node.pieces import piece_start, piece_stop, task_of_piece
from fasttree_kernels.gpu.node.state import NONE, Fit, Frontier
from fasttree_kernels.gpu.node.target_range import (
    clear_range,
    highest_of,
    lowest_of,
    take_into_range,
    widen_range,
)
from fasttree_kernels.gpu.node.values import has_values, value_of
from fasttree_kernels.gpu.split.slots import (
    N_SLOTS,
    SLOT_WIDTH,
    SlotBatch,
    add_to_slot,
    divides_bins,
    node_of_piece,
    slot_lines,
)

# One drawn feature of a node.
#   number           its place among the batch's
#   n_bins           how many bins the node holds, or 0 if it does not zoom
#   lowest, highest  the range of its values if it does: see target_range.py
ZOOM = record_type(i8="feature number n_bins lowest highest")


def zoom_of(fit: Fit, slots: SlotBatch, node: int, drawn: int) -> Record:
    return slots.zooms[node * fit.params.max_features + drawn]


def is_zoomed(zoom: Record) -> bool:
    """After `measure_zooms`. A node that holds only one value has no use for slots."""
    return lowest_of(zoom) < highest_of(zoom)


def random_threshold(fit: Fit, task: Record, zoom: Record) -> float:
    """A candidate's `zoomed_threshold`."""
    if fit.params.random_thresholds and is_zoomed(zoom):
        return formulas.random_between(task.key, zoom.feature, lowest_of(zoom), highest_of(zoom))
    return np.nan


def _rank_of_bin(fit: Fit, slots: SlotBatch, zoom: Record, row: int) -> int:
    code = code_of(fit.bins, row, zoom.feature)
    return np.int64(slots.bin_ranks[zoom.number * SLOT_WIDTH + code])


def _bin_range(slots: SlotBatch, zoom: Record, rank: int) -> Record:
    return slots.bin_ranges[zoom.number * ZOOM_BINS + rank]


def slot_in_zoom(fit: Fit, task: Record, slots: SlotBatch, zoom: Record, row: int) -> int:
    value = value_of(fit, row, zoom.feature)
    if value != value:
        return N_SLOTS
    if divides_bins(fit, task):
        rank = _rank_of_bin(fit, slots, zoom, row)
        held = _bin_range(slots, zoom, rank)
        n_slots = quotient(ZOOM_SLOTS, zoom.n_bins)
        slot = formulas.value_slot(value, lowest_of(held), highest_of(held), n_slots)
        return rank * n_slots + slot
    if fit.params.random_thresholds:
        return np.int64(value > random_threshold(fit, task, zoom))
    n_below = 0  # Such a node is tiny, unless there are many outputs.
    for entry in range(task.buffer + task.start, task.buffer + task.stop):
        n_below += np.int64(value_of(fit, fit.scratch.rows[entry], zoom.feature) < value)
    return n_below


def _rank_held_bins(fit: Fit, lines: Array, ranks: Array) -> int:
    """For a warp: write how many of a node's bins lie below each code, and return them all."""
    n_held = 0
    for start in range(0, SLOT_WIDTH, WARP):
        code = start + lane_number()
        weight = bin_weight(fit, lines, fit.layout.width, min(code, N_SLOTS - 1))
        held = ballot(code < N_SLOTS and weight != 0)
        ranks[code] = np.uint8(n_held + count_bits(held & lower_lanes()))
        n_held += count_bits(held)
    return n_held


def _zooms(fit: Fit, task: Record, lines: Array, n_bins: int) -> bool:
    low = lowest_occupied(fit, lines, fit.layout.width, 0, N_SLOTS)
    high = highest_occupied(fit, lines, fit.layout.width, N_SLOTS)
    return formulas.zooms(task.stop - task.start, n_bins, low, high, fit.params.random_thresholds)


def choose_zooms(fit: Fit, frontier: Frontier, batch: HistogramBatch, slots: SlotBatch) -> None:
    """A block per node of the batch, and a warp per feature: see how many bins the node holds."""
    node = block_number()
    number = np.int64(frontier.large_tasks[batch.first_slot + node])
    task = frontier.tasks[number]
    histogram = node_histogram(fit, batch.histograms, node)
    complete_histogram(fit, frontier, batch, number)
    for drawn in range(warp_number(), count_drawn(fit, task), block_warps()):
        feature = drawn_feature(fit, task.key, task.first_draw + drawn)
        zoom_number = node * fit.params.max_features + drawn
        n_zoomed_bins = 0
        if has_values(fit, feature):
            lines = feature_lines(fit, histogram, drawn, feature)
            n_bins = _rank_held_bins(fit, lines, slots.bin_ranks + zoom_number * SLOT_WIDTH)
            if _zooms(fit, task, lines, n_bins):
                n_zoomed_bins = n_bins
                clear_lines(fit, slot_lines(fit, slots, node, drawn), SLOT_WIDTH)
                for rank in range(lane_number(), n_bins, WARP):
                    clear_range(slots.bin_ranges[zoom_number * ZOOM_BINS + rank])
        if lane_number() == 0:
            zoom = slots.zooms[zoom_number]
            zoom.feature = feature
            zoom.number = zoom_number
            zoom.n_bins = n_zoomed_bins
            clear_range(zoom)


def measure_zooms(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: widen the ranges of its node's zoomed features, and of their bins."""
    node = node_of_piece(frontier, slots, n_pieces)
    if node == NONE:
        return
    task = task_of_piece(frontier, grid_warp())
    start = piece_start(fit, task, grid_warp())
    for drawn in range(count_drawn(fit, task)):
        zoom = zoom_of(fit, slots, node, drawn)
        if zoom.n_bins == 0:
            continue
        lowest = np.inf
        highest = -np.inf
        for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
            row = fit.scratch.rows[task.buffer + entry]
            value = value_of(fit, row, zoom.feature)
            if value == value:
                lowest = min(lowest, value)
                highest = max(highest, value)
                held = _bin_range(slots, zoom, _rank_of_bin(fit, slots, zoom, row))
                # Few rows widen a range. One that is out of date only costs needless atomics.
                if not (lowest_of(held) <= value and value <= highest_of(held)):
                    take_into_range(held, value, value)
        widen_range(zoom, lowest, highest)


def add_zoomed(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: add its entries to the lines of its node's zoomed features."""
    node = node_of_piece(frontier, slots, n_pieces)
    if node == NONE:
        return
    task = task_of_piece(frontier, grid_warp())
    start = piece_start(fit, task, grid_warp())
    for drawn in range(count_drawn(fit, task)):
        zoom = zoom_of(fit, slots, node, drawn)
        if not is_zoomed(zoom):
            continue
        lines = slot_lines(fit, slots, node, drawn)
        for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
            slot = slot_in_zoom(fit, task, slots, zoom, fit.scratch.rows[task.buffer + entry])
            add_to_slot(fit, task, task.buffer + entry, lines, slot)
