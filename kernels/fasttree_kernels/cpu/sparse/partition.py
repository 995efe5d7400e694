"""Partition a sparse node by moving only the rows that do not follow the zeros."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64, put
from fasttree_kernels.cpu.grow.partition import goes_left, has_bit, left_codes_of
from fasttree_kernels.cpu.node.records import Split, Task
from fasttree_kernels.cpu.node.rows import NodeRows, load_entry, store_entry
from fasttree_kernels.cpu.sparse.bins import StoredBins, find_cells, row_of_cell


@inlined
def note_positions(bins: StoredBins, entries: np.ndarray, root: Task) -> None:
    positions = bins.node_cells.positions
    for row in range(bins.n_rows):
        put(positions, row, -1)
    for position in range(root.start, root.stop):
        put(positions, get(entries, position).row, position)


@inlined
def _swap(bins: StoredBins, entries: np.ndarray, first: int, second: int) -> None:
    entry = load_entry(entries, first)
    store_entry(entries, first, load_entry(entries, second))
    store_entry(entries, second, entry)
    put(bins.node_cells.positions, get(entries, first).row, first)
    put(bins.node_cells.positions, get(entries, second).row, second)


@inlined
def _goes_right(
    bins: StoredBins, split: Split, level_sides: np.ndarray | None, code: int, value: float
) -> bool:
    """The value counts only if the split `is_within_bin`."""
    if level_sides is not None and split.is_categorical:
        return has_bit(level_sides, code) == 0
    if code == split.cut and split.is_within_bin:
        return value > split.threshold
    return not goes_left(code, left_codes_of(bins, split))


@inlined
def partition_sparse_rows(
    bins: StoredBins,
    split: Split,
    level_sides: np.ndarray | None,
    entries: np.ndarray,
    rows: NodeRows,
) -> int:
    """Put the left rows first among a node's, in its tree's `entries`. Return how many they are."""
    columns = bins.by_column
    has_values = get(bins.is_zoomable, split.feature)
    zero_code = int64(get(columns.zero_codes, split.feature))
    zeros_go_right = _goes_right(bins, split, level_sides, zero_code, 0.0)
    free_position = rows.task.start if zeros_go_right else rows.task.stop - 1
    n_moved = 0
    for number in range(find_cells(bins, rows, split.feature)):
        cell = get(bins.node_cells.cells, number)
        value = columns.values.value_of(cell) if has_values else 0.0
        code = int64(get(columns.codes, cell))
        if _goes_right(bins, split, level_sides, code, value) != zeros_go_right:
            position = int64(get(bins.node_cells.positions, row_of_cell(bins, number)))
            _swap(bins, entries, position, free_position)
            free_position += 1 if zeros_go_right else -1
            n_moved += 1
    return n_moved if zeros_go_right else rows.n_rows - n_moved


@inlined
def put_lowest_row_first(bins: StoredBins, entries: np.ndarray, task: Task) -> None:
    lowest = task.start
    for position in range(task.start, task.stop):
        if get(entries, position).row < get(entries, lowest).row:
            lowest = position
    _swap(bins, entries, task.start, lowest)
