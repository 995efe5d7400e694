"""Add up the slots of the features that large nodes zoom into, for the scan to search.

The kernels run in this order: `choose_zooms`, `measure_zooms`, `add_zoomed`. The histograms of
bins stay as they are, since the children's may be found from them.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import WARP, Record, block_number, record_type
from fasttree_kernels.gpu.compiler.threads import block_warps, grid_warp, lane_number, warp_number
from fasttree_kernels.gpu.histogram.build import HistogramBatch, complete_histogram
from fasttree_kernels.gpu.histogram.lines import (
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
from fasttree_kernels.gpu.node.target_range import clear_range, highest_of, lowest_of, widen_range
from fasttree_kernels.gpu.node.values import has_values, value_of
from fasttree_kernels.gpu.split.slots import (
    N_SLOTS,
    SLOT_WIDTH,
    SlotBatch,
    add_to_slot,
    node_of_piece,
    slot_lines,
    zoomed_slot,
    zooms_by_rank,
)

# One drawn feature of a node.
#   low              the node's lowest bin, or NONE if it does not zoom
#   lowest, highest  the range of its values if it does: see target_range.py
ZOOM = record_type(i8="feature low lowest highest")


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


def slot_in_zoom(fit: Fit, task: Record, zoom: Record, row: int) -> int:
    value = value_of(fit, row, zoom.feature)
    if value != value:
        return N_SLOTS
    if zooms_by_rank(fit, task):  # Such a node is tiny, unless there are many outputs.
        rank = 0
        for entry in range(task.buffer + task.start, task.buffer + task.stop):
            rank += np.int64(value_of(fit, fit.scratch.rows[entry], zoom.feature) < value)
        return rank
    n_lower = code_of(fit.bins, row, zoom.feature) - zoom.low
    return zoomed_slot(fit, task, zoom.feature, n_lower, value, lowest_of(zoom), highest_of(zoom))


def choose_zooms(fit: Fit, frontier: Frontier, batch: HistogramBatch, slots: SlotBatch) -> None:
    """A block per node of the batch, and a warp per feature: see how many bins the node spans."""
    node = block_number()
    number = np.int64(frontier.large_tasks[batch.first_slot + node])
    task = frontier.tasks[number]
    histogram = node_histogram(fit, batch.histograms, node)
    complete_histogram(fit, frontier, batch, number)
    for drawn in range(warp_number(), count_drawn(fit, task), block_warps()):
        feature = drawn_feature(fit, task.key, task.first_draw + drawn)
        zoomed_low = NONE
        if has_values(fit, feature):
            lines = feature_lines(fit, histogram, drawn, feature)
            low = lowest_occupied(fit, lines, fit.layout.width, 0, N_SLOTS)
            high = highest_occupied(fit, lines, fit.layout.width, N_SLOTS)
            if low <= high and formulas.zooms(task.stop - task.start, low, high):
                zoomed_low = low
                clear_lines(fit, slot_lines(fit, slots, node, drawn), SLOT_WIDTH)
        if lane_number() == 0:
            zoom = zoom_of(fit, slots, node, drawn)
            zoom.feature = feature
            zoom.low = zoomed_low
            clear_range(zoom)


def measure_zooms(fit: Fit, frontier: Frontier, slots: SlotBatch, n_pieces: int) -> None:
    """A warp per piece: widen the ranges of its node's zoomed features."""
    node = node_of_piece(frontier, slots, n_pieces)
    if node == NONE:
        return
    task = task_of_piece(frontier, grid_warp())
    start = piece_start(fit, task, grid_warp())
    for drawn in range(count_drawn(fit, task)):
        zoom = zoom_of(fit, slots, node, drawn)
        if zoom.low == NONE:
            continue
        lowest = np.inf
        highest = -np.inf
        for entry in range(start + lane_number(), piece_stop(fit, task, start), WARP):
            value = value_of(fit, fit.scratch.rows[task.buffer + entry], zoom.feature)
            if value == value:
                lowest = min(lowest, value)
                highest = max(highest, value)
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
            slot = slot_in_zoom(fit, task, zoom, fit.scratch.rows[task.buffer + entry])
            add_to_slot(fit, task, task.buffer + entry, lines, slot)
