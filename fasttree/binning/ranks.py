"""Bin a short, wide table for one fit on the CPU, without keeping its edges.

Every feature of such a table is lossless, so its codes are ranks and its edges are a sorted float64
copy of its values: four times the size of the codes. Growth reads a threshold from the two rows
beside a cut, or draws it between the node's values, so it can do with views of the table instead.
"""

from typing import Any

import numpy as np

from fasttree.arrays import code_type_of
from fasttree.binning.binned_table import BinnedTable
from fasttree.binning.edges import choose_edges
from fasttree.binning.encoders import encode_on_cpu
from fasttree.data.memory import check_bins_fit
from fasttree.data.numeric import Selection
from fasttree.data.params import count_bins
from fasttree.data.table import ArrayTable, ColumnTable, Table, as_selection
from fasttree.data.value_blocks import ValueBlock
from fasttree.model.precision import FLOAT32, measure_precision
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.binning.ranks import make_keys, rank_values
from fasttree_kernels.records import Bins, Edges

_MIN_CELLS = 1 << 20
_CELLS_PER_JOB = 1 << 17
_PROBED_FEATURES = 8
_MAX_ROWS_PER_VALUE = 8  # With fewer distinct values, the edges are smaller than the codes.


def _column(table: Table, feature: int) -> Any:
    view = table.view_column(feature)
    return table.columns(slice(None), slice(feature, feature + 1))[0] if view is None else view


def has_large_edges(table: Table) -> bool:
    """Whether "auto" gives a table in memory one bin per value, and those would weigh much."""
    n_rows, n_features = table.shape
    # Ranking is quicker than placing edges, which takes much of a fit on more columns than rows.
    min_cells = _MIN_CELLS // 4 if n_features > n_rows else _MIN_CELLS
    if n_rows * n_features < min_cells or n_rows > count_bins("auto", n_rows):
        return False
    if not isinstance(table, ArrayTable | ColumnTable):
        return False
    probed = range(0, n_features, -(-n_features // _PROBED_FEATURES))
    n_values = np.mean([len(np.unique(_column(table, feature))) for feature in probed])
    return bool(n_values * _MAX_ROWS_PER_VALUE >= n_rows)


def _rank_block(table: Table, features: Selection) -> tuple[np.ndarray, Edges]:
    """The codes (n_features, n_rows) and the edges of some ordered features."""
    values = np.array(table.columns(slice(None), features), np.float64, order="C")
    n_features, n_rows = values.shape
    row_mask = (1 << (n_rows - 1).bit_length()) - 1
    keys = np.empty(values.shape, np.int64)
    make_keys(values, row_mask, keys)
    keys.sort()
    codes = np.empty(values.shape, np.uint16)
    uppers = np.empty(values.size)
    edges = Edges(
        starts=np.empty(n_features + 1, np.int64),
        uppers=uppers,
        centres=uppers,
        lossless=np.ones(n_features, bool),
        missing=np.empty(n_features, bool),
    )
    if not rank_values(values, keys, row_mask, edges, codes):
        # Some values differ only in the bits that the keys give to the row.
        rank_values(values, values.argsort(), row_mask, edges, codes)
    return codes, edges


def _view_values(table: Table, features: np.ndarray) -> list[ValueBlock]:
    """The values of ordered features. An array's are one block, however many they are."""
    is_whole_array = isinstance(table, ArrayTable) and len(features) == table.shape[1]
    if is_whole_array and table.view_column(0) is not None:
        return [ValueBlock(features, np.asarray(table.columns(slice(None), slice(None))))]
    return [
        ValueBlock(features[i : i + 1], _column(table, feature)[None])
        for i, feature in enumerate(features.tolist())
    ]


def rank_table(table: Table, n_threads: int) -> BinnedTable:
    """The bins of a table that `has_large_edges`, with views of all its ordered features.

    `uppers` and `centres` are empty, so the result cannot predict.
    """
    n_rows, n_features = table.shape
    max_bins = count_bins("auto", n_rows)
    ordered = np.flatnonzero(~table.schema.categorical)
    categorical = np.flatnonzero(table.schema.categorical)
    code_type = np.dtype(np.uint8 if n_rows <= 256 and not len(categorical) else np.uint16)
    check_bins_fit(table.shape, code_type.itemsize)
    codes = np.empty(table.shape, code_type)
    n_bins = np.empty(n_features, np.int64)
    missing = np.empty(n_features, bool)
    precision = np.full(n_features, FLOAT32, np.int8)

    def note_edges(features: Selection, edges: Edges) -> None:
        n_bins[features] = np.diff(edges.starts)
        missing[features] = edges.missing
        if table.float_type != np.float32:
            precision[features] = measure_precision(edges.centres, edges.starts)

    def rank(bounds: tuple[int, int]) -> None:
        raise_if_cancelled()
        features = as_selection(ordered[slice(*bounds)])
        ranks, edges = _rank_block(table, features)
        codes[:, features] = ranks.T
        note_edges(features, edges)

    if len(ordered):
        n_jobs = n_rows * len(ordered) // _CELLS_PER_JOB
        run_jobs(rank, even_ranges(len(ordered), n_jobs), n_threads)
    if len(categorical):
        placement = choose_edges(table, categorical, max_bins, n_threads)
        encode_on_cpu(table, placement, codes, n_threads)
        note_edges(categorical, placement.edges)
    edges = Edges(
        starts=np.append(0, n_bins.cumsum()),
        uppers=np.empty(0),
        centres=np.empty(0),
        lossless=np.ones(n_features, bool),
        missing=missing,
    )
    bins = Bins(codes.astype(code_type_of(edges), copy=False), edges)
    ranks = BinnedTable(bins, max_bins, table.schema, value_blocks=_view_values(table, ordered))
    ranks._precision = precision
    return ranks
