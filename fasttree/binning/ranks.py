"""Bin a short, wide table for one fit on the CPU, without keeping its edges.

Every feature of such a table is lossless, so its codes are ranks and its edges are a sorted float64
copy of its values: four times the size of the codes. Growth reads a threshold from the two rows
beside a cut, or draws it between the node's values, so it can do with views of the table instead.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.binning.passes import make_bins
from fasttree.data.numeric import Selection
from fasttree.data.params import count_bins
from fasttree.data.table import ArrayTable, Columns, ColumnTable, Table, as_selection
from fasttree.data.value_blocks import ValueBlock
from fasttree.model.precision import measure_precision
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.records import Bins, Edges

_MIN_CELLS = 1 << 20
_CELLS_PER_JOB = 1 << 17
_PROBED_FEATURES = 8
_MAX_ROWS_PER_VALUE = 8  # With fewer distinct values, the edges are smaller than the codes.


class _SomeFeatures(Table):
    """The features first:stop of a table."""

    def __init__(self, table: Table, first: int, stop: int) -> None:
        self._table = table
        self._features = np.arange(first, stop)
        self.shape = (len(table), stop - first)
        self.float_type = table.float_type
        types = table.schema.column_types
        types = {f - first: types[f] for f in range(first, stop) if f in types}
        self.schema = replace(
            table.schema, n_features=stop - first, labels=None, column_types=types
        )

    def columns(self, rows: Selection, features: Selection) -> Columns:
        return self._table.columns(rows, as_selection(self._features[features]))


def _column(table: Table, feature: int) -> Any:
    view = table.view_column(feature)
    return table.columns(slice(None), slice(feature, feature + 1))[0] if view is None else view


def has_large_edges(table: Table) -> bool:
    """Whether "auto" gives a table in memory one bin per value, and those would weigh much."""
    n_rows, n_features = table.shape
    if n_rows * n_features < _MIN_CELLS or n_rows > count_bins("auto", n_rows):
        return False
    if not isinstance(table, ArrayTable | ColumnTable):
        return False
    probed = range(0, n_features, -(-n_features // _PROBED_FEATURES))
    n_values = np.mean([len(np.unique(_column(table, feature))) for feature in probed])
    return bool(n_values * _MAX_ROWS_PER_VALUE >= n_rows)


def rank_table(table: Table, n_threads: int) -> BinnedTable:
    """The bins of a table that `has_large_edges`, with views of all its ordered features.

    `uppers` and `centres` are empty, so the result cannot predict.
    """
    n_rows, n_features = table.shape
    max_bins = count_bins("auto", n_rows)

    def rank(bounds: tuple[int, int]) -> tuple[np.ndarray, ...]:
        raise_if_cancelled()
        codes, edges = make_bins(_SomeFeatures(table, *bounds), max_bins, "cpu", 1)
        precision = measure_precision(edges.centres, edges.starts)
        return codes, np.diff(edges.starts), edges.missing, precision

    jobs = even_ranges(n_features, n_rows * n_features // _CELLS_PER_JOB)
    parts = zip(*run_jobs(rank, jobs, n_threads), strict=True)
    codes, n_bins, missing, precision = map(np.hstack, parts)
    edges = Edges(
        starts=np.append(0, n_bins.cumsum()),
        uppers=np.empty(0),
        centres=np.empty(0),
        lossless=np.ones(n_features, bool),
        missing=missing,
    )
    ordered = np.flatnonzero(~table.schema.categorical)
    blocks = [
        ValueBlock(ordered[i : i + 1], _column(table, feature)[None])
        for i, feature in enumerate(ordered.tolist())
    ]
    ranks = BinnedTable(Bins(codes, edges), max_bins, table.schema, value_blocks=blocks)
    ranks._precision = precision
    return ranks
