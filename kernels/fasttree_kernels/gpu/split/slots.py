"""The slots into which a node divides its values when it looks inside bins. Both searches use this.

`reference/slots.py` has the rule. Only the order of the slots matters, so some may be empty. They
take the place of a lossy feature's 255 bins, and NaN keeps its code.

The *window* is the rows of the two slots beside a cut.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import REFINE_SLOTS
from fasttree_kernels.gpu.compiler.language import (
    Array,
    Bundle,
    Record,
    Records,
    atomic_add,
    record_type,
)
from fasttree_kernels.gpu.compiler.threads import grid_warp
from fasttree_kernels.gpu.node.pieces import task_of_piece
from fasttree_kernels.gpu.node.quantiser import fixed_weight_of, sum_stat, weight_stat
from fasttree_kernels.gpu.node.rows import class_of, count_outputs
from fasttree_kernels.gpu.node.state import NONE, Fit, Frontier
from fasttree_kernels.primitives import select

N_SLOTS = 255  # Also the slot of NaN.
SLOT_WIDTH = N_SLOTS + 1  # Of a line.
BELOW_WINDOW = 0
ABOVE_WINDOW = N_SLOTS - 1

RANGE = record_type(i8="lowest highest")  # Of some rows' values: see target_range.py.


class SlotBatch(Bundle):
    """What the large nodes of a `HistogramBatch` need to look inside bins. Empty without values."""

    first_slot: int
    n_nodes: int
    lines: Array  # (n_nodes, max_features, n_stats, SLOT_WIDTH) int64
    zooms: Records  # (n_nodes, max_features) ZOOM: see zoom.py
    bin_ranks: Array  # (n_nodes, max_features, SLOT_WIDTH) uint8: by code, the held bins below it
    bin_ranges: Records  # (n_nodes, max_features, ZOOM_BINS) RANGE, by that rank
    # See windows.py.
    windows: Records  # (n_nodes,) WINDOW
    sides: Records  # (n_nodes, 2) RANGE
    few_entries: Array  # (n_nodes, FEW_ROWS) int32
    n_divided: Array  # (1,) int64


def node_of_piece(frontier: Frontier, slots: SlotBatch, n_pieces: int) -> int:
    """The node of this warp's piece, counted within the batch, or NONE if it is not in there."""
    if grid_warp() >= n_pieces:
        return NONE
    node = task_of_piece(frontier, grid_warp()).slot - slots.first_slot
    return select(node >= 0 and node < slots.n_nodes, node, NONE)


def slot_lines(fit: Fit, slots: SlotBatch, node: int, drawn: int) -> Array:
    return slots.lines + (node * fit.params.max_features + drawn) * fit.layout.n_stats * SLOT_WIDTH


def add_to_slot(fit: Fit, task: Record, entry: int, lines: Array, slot: int) -> None:
    """Add an entry to lines that do not hold running sums yet. Threads may do so at once."""
    weight = fixed_weight_of(fit, task, entry)
    if fit.layout.is_regression:
        atomic_add(lines, slot, weight_stat(fit, weight))
    for output in range(count_outputs(fit)):
        if fit.layout.is_regression:
            total = sum_stat(fit, task, entry, output, weight)
            atomic_add(lines, (1 + output) * SLOT_WIDTH + slot, total)
        else:
            stat = class_of(fit, entry, output)
            atomic_add(lines, stat * SLOT_WIDTH + slot, weight_stat(fit, weight))


def count_below(values: Array, n_values: int, value: float) -> int:
    """A value's rank. NaN is below nothing."""
    count = 0
    for i in range(n_values):
        count += np.int64(values[i] < value)
    return count


def divides_bins(fit: Fit, task: Record) -> bool:
    return formulas.divides_bins(task.stop - task.start, fit.params.random_thresholds)


def first_refined_slot(side: int) -> int:
    """That of the lowest value on the left (0) or the right (1) side of a window."""
    return BELOW_WINDOW + 1 + side * REFINE_SLOTS


def refined_slot(side: int, value: float, lowest: float, highest: float) -> int:
    """The slot of a value in a window of many rows, on a side that has this range."""
    return first_refined_slot(side) + formulas.value_slot(value, lowest, highest, REFINE_SLOTS)


def outer_slot(slot: int, cut: int) -> int:
    """The slot that a row outside the window gets when the window is divided."""
    return select(slot == N_SLOTS, slot, select(slot < cut, BELOW_WINDOW, ABOVE_WINDOW))
