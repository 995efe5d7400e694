"""The stored cells of a sparse fit, and how a node finds its own among them."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.node.bins import DenseBins, DenseView, ValueColumn
from fasttree_kernels.cpu.node.records import KeptOwner
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, load_entry, store_entry
from fasttree_kernels.records import Edges, Features, GrowthParams

_DENSE: Any = DenseBins  # Its methods that read only the edges serve here too.
_CELLS_PER_LOOKUP = 20  # Scanning so many of a column's cells takes as long as searching one row.


class ByColumn(NamedTuple):
    """The fields of `records.SparseBins`. A cell is a place in `rows`, `codes` and `values`."""

    starts: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    values: ValueColumn
    zero_codes: np.ndarray


class ByRow(NamedTuple):
    """An index of the cells by row.

    Attributes
    ----------
    starts : ndarray of shape (n_rows + 1,), dtype int64
    features : ndarray of shape (n_stored,), dtype int32
        Rising within a row.
    offsets : ndarray of shape (n_stored,), dtype int32
        Each cell's place within its column.
    """

    starts: np.ndarray
    features: np.ndarray
    offsets: np.ndarray


class KeptSlots(NamedTuple):
    """Where the kept histogram lies in the planes of the batch's: see `kept.py`.

    Attributes
    ----------
    firsts : ndarray of shape (n_features + 1,), dtype int32
        Where each feature's slots begin. One that is not kept has none.
    cell_slots : ndarray of shape (n_stored,), dtype int32
        In the order of `ByRow`. The cells of other features share the slot before the first.
    min_rows : int
        A smaller node does without. If no node is so large, both arrays may be empty.
    """

    firsts: np.ndarray
    cell_slots: np.ndarray
    min_rows: int


class NodeCells(NamedTuple):
    """A node's cells in one feature, and one thread's means to find them.

    Attributes
    ----------
    cells : ndarray, dtype int64
    entries : ndarray of ROW_ENTRY
        Copies of the entries of the cells' rows. Both have room for the longest column, and more.
    positions : ndarray of shape (n_rows,), dtype int32
        Where each row is among the tree's entries, or -1.
    """

    cells: np.ndarray
    entries: np.ndarray
    positions: np.ndarray


@implements()
class StoredBins:
    """One thread's sparse bins, with the methods of `DenseBins` that a search needs.

    Those that read codes or values see only the feature and the rows that `load_feature` wrote.

    Attributes
    ----------
    by_column, by_row, kept, edges, n_rows, n_features
    is_zoomable : ndarray of shape (n_features,), dtype bool
        Whether a feature is lossy and has values.
    node_cells : NodeCells
        This and the following are the thread's own.
    kept_owner : KeptOwner
    loaded_codes, loaded_values : ndarray of shape (n_rows,), dtype uint16 and float64
    loaded_column : ValueColumn
        Where `loaded_values` lie.
    """

    by_column: ByColumn
    by_row: ByRow
    kept: KeptSlots
    edges: Edges
    n_rows: int
    n_features: int
    is_zoomable: np.ndarray
    node_cells: NodeCells
    kept_owner: KeptOwner
    loaded_codes: np.ndarray
    loaded_values: np.ndarray
    loaded_column: ValueColumn

    count_bins = _DENSE.count_bins
    bin_holding = _DENSE.bin_holding
    draw_threshold = _DENSE.draw_threshold

    @inlined
    def code_at(self, row: int, feature: int) -> int:
        return int64(get(self.loaded_codes, row))

    @inlined
    def values_of(self, feature: int) -> ValueColumn:
        column = self.loaded_column
        return ValueColumn(column.address, column.stride, column.kind)

    @inlined
    def is_pure(self, feature: int, code: int) -> bool:
        return False

    @inlined
    def needs_values(self, feature: int, low_bin: int, high_bin: int) -> bool:
        return get(self.is_zoomable, feature)

    @inlined
    def threshold_between(self, feature: int, low_bin: int, high_bin: int) -> float:
        first = get(self.edges.starts, feature)
        is_lossless = get(self.edges.lossless, feature)
        return formulas.middle_threshold(self.edges.uppers, first, is_lossless, low_bin, high_bin)

    @inlined
    def view_by_row(self) -> DenseView:
        return DenseView(self.loaded_codes, 1, 0, False, False)

    @inlined
    def choose_view(self, n_node_rows: int, n_read: int) -> DenseView:
        return self.view_by_row()


class SparseFitData(Protocol):
    """A `FitData` whose bins are sparse."""

    bins: StoredBins
    targets: KernelTargets
    features: Features | None
    params: GrowthParams


@inlined
def _scan_column(bins: StoredBins, rows: NodeRows, first_cell: int, stop_cell: int) -> int:
    found = bins.node_cells
    first_position = rows.task.start
    n_found = 0
    for cell in range(first_cell, stop_cell):
        position = get(found.positions, get(bins.by_column.rows, cell)) - first_position
        put(found.cells, n_found, cell)
        n_found += np.uint64(position) < np.uint64(rows.n_rows)  # Lower ones wrap around.
    return n_found


@inlined
def _search_rows(bins: StoredBins, rows: NodeRows, feature: int, first_cell: int) -> int:
    by_row = bins.by_row
    n_found = 0
    for position in range(rows.n_rows):
        row = get(rows.entries, position).row
        first = get(by_row.starts, row)
        length = get(by_row.starts, row + 1) - first
        if length:
            place = (
                first + max(formulas.count_up_to(by_row.features, first, length, feature), 1) - 1
            )
            put(bins.node_cells.cells, n_found, first_cell + get(by_row.offsets, place))
            n_found += get(by_row.features, place) == feature
    return n_found


@inlined
def find_cells(bins: StoredBins, rows: NodeRows, feature: int) -> int:
    """List a node's cells in one feature, and return how many there are."""
    first_cell = get(bins.by_column.starts, feature)
    stop_cell = get(bins.by_column.starts, feature + 1)
    if stop_cell - first_cell > _CELLS_PER_LOOKUP * rows.n_rows:
        return _search_rows(bins, rows, feature, first_cell)
    return _scan_column(bins, rows, first_cell, stop_cell)


@inlined
def row_of_cell(bins: StoredBins, number: int) -> int:
    """The row of one of the listed cells."""
    return int64(get(bins.by_column.rows, get(bins.node_cells.cells, number)))


@inlined
def copy_cells(bins: StoredBins, rows: NodeRows, n_cells: int, codes: np.ndarray) -> None:
    """Write the listed cells' `entries`, and their `codes`."""
    found = bins.node_cells
    tree_entries = after(rows.entries, -rows.task.start)
    for number in range(n_cells):
        position = int64(get(found.positions, row_of_cell(bins, number)))
        store_entry(found.entries, number, load_entry(tree_entries, position))
        put(codes, number, get(bins.by_column.codes, get(found.cells, number)))


@inlined
def load_feature(bins: StoredBins, rows: NodeRows, feature: int, n_cells: int, n_rows: int) -> None:
    """Let dense code read a feature, in the rows of its listed cells and the node's first rows."""
    zero_code = get(bins.by_column.zero_codes, feature)
    for position in range(n_rows):
        row = get(rows.entries, position).row
        put(bins.loaded_codes, row, zero_code)
        put(bins.loaded_values, row, 0.0)
    for number in range(n_cells):
        row = row_of_cell(bins, number)
        cell = get(bins.node_cells.cells, number)
        put(bins.loaded_codes, row, get(bins.by_column.codes, cell))
        if get(bins.is_zoomable, feature):
            put(bins.loaded_values, row, bins.by_column.values.value_of(cell))
