"""Bin a sparse matrix without visiting its zeros. The edges are those of its dense form."""

import numpy as np

from fasttree.binning.edges import Placement, choose_edges, join_placements, replace_edges
from fasttree.binning.encoders import (
    STORED_CELLS_PER_JOB,
    encode_stored,
    list_missed_in_sparse,
    runs_of_columns,
    stored_columns,
)
from fasttree.binning.passes import CodeType, find_edges
from fasttree.binning.tails import CodeUpdates
from fasttree.data.memory import check_columns_fit
from fasttree.data.schema import Schema
from fasttree.data.table import SparseTable, Table
from fasttree.threads import raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.binning.sparse import StoredColumns, list_few_values
from fasttree_kernels.formulas import MAX_SWAPPED_FEATURES
from fasttree_kernels.records import Edges, SparseBins

_MAX_DENSITY = 0.05  # With more cells stored, dense bins grow trees sooner.
_MAX_LISTED_VALUES = 255  # Listing values takes quadratic time.
_SAMPLED_CELLS_PER_JOB = 1 << 18


def suits_sparse_bins(table: SparseTable) -> bool:
    """Whether to store only a table's own cells. Sparse growth needs the shuffle of wide tables."""
    n_rows, n_features = table.shape
    is_wide = n_features > MAX_SWAPPED_FEATURES
    return is_wide and table.n_stored <= _MAX_DENSITY * n_rows * n_features


def _edges_of_few_values(
    table: Table, columns: StoredColumns, max_values: int, n_threads: int
) -> Edges:
    """One bin for each value of a feature, or no bins if it has more than `max_values`."""
    n_features = table.shape[1]
    counted = np.empty(0, bool) if table.counted is None else table.counted
    n_counted = table.n_counted
    starts = np.zeros(n_features + 1, np.int64)

    def list_values(bounds: tuple[int, int]) -> np.ndarray:
        first, stop = bounds
        run = columns._replace(starts=columns.starts[first : stop + 1])
        values = np.empty(run.starts[-1] - run.starts[0] + len(run.starts))
        n_values = starts[first + 1 : stop + 1]
        n_listed = list_few_values(run, counted, n_counted, max_values, n_values, values)
        return values[:n_listed].copy()

    jobs = runs_of_columns(columns.starts, STORED_CELLS_PER_JOB)
    values = np.concatenate(run_jobs(list_values, jobs, n_threads))
    return Edges(
        starts=starts.cumsum(out=starts),
        uppers=values,
        centres=values,
        lossless=np.ones(n_features, bool),
        missing=np.zeros(n_features, bool),
    )


class _UnkeptCodes:
    """`Codes` that only tell what the edges miss. The cells are encoded once those are final."""

    def __init__(self, table: SparseTable) -> None:
        self._table = table

    def encode(self, placement: Placement, code_type: CodeType) -> np.ndarray:
        columns = stored_columns(self._table, placement.features)
        return list_missed_in_sparse(columns, len(self._table), placement)

    def recode(self, updates: CodeUpdates) -> None:
        pass


def _place_from_samples(
    table: Table, numbers: SparseTable, features: np.ndarray, max_bins: int, n_threads: int
) -> list[Placement]:
    """Bin some features as a dense table would, a few at a time to save memory."""
    n_cells = np.diff(numbers.csc.indptr)[features]

    def place(bounds: tuple[int, int]) -> Placement:
        raise_if_cancelled()
        some = features[slice(*bounds)]
        part = SparseTable(numbers.csc[:, some])
        part.schema = Schema(len(some))
        part.counted = table.counted
        edges = find_edges(part, max_bins, 1, _UnkeptCodes(part))
        no_ranges = np.empty((len(some), 2))
        return Placement(some, edges, no_ranges, no_ranges)

    cells_per_job = min(_SAMPLED_CELLS_PER_JOB, 1 + n_cells.sum() // (4 * n_threads))
    return run_jobs(
        place, runs_of_columns(np.append(0, n_cells.cumsum()), cells_per_job), n_threads
    )


def make_sparse_bins(
    table: Table, numbers: SparseTable, max_bins: int, keeps_values: bool, n_threads: int
) -> SparseBins:
    """Bin a table, whose `as_sparse_table()` is `numbers`."""
    check_columns_fit(table.shape[1])
    columns = stored_columns(numbers)
    edges = _edges_of_few_values(table, columns, min(max_bins, _MAX_LISTED_VALUES), n_threads)
    is_categorical = table.schema.categorical
    has_many_values = (edges.starts[1:] == edges.starts[:-1]) & ~is_categorical
    placements = []
    if has_many_values.any():
        features = np.flatnonzero(has_many_values)
        placements += _place_from_samples(table, numbers, features, max_bins, n_threads)
    if is_categorical.any():
        placements.append(choose_edges(table, np.flatnonzero(is_categorical), max_bins, n_threads))
    if placements:
        edges = replace_edges(edges, join_placements(placements))
    codes, zero_codes = encode_stored(columns, edges, n_threads)
    return SparseBins(
        n_rows=len(table),
        starts=columns.starts,
        rows=columns.rows,
        codes=codes,
        values=columns.values if keeps_values else np.empty(0),
        zero_codes=zero_codes,
        edges=edges,
    )
