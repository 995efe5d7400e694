"""Each back end's pass over a table, from values to bin codes."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product

import numpy as np

from fasttree.binning.device_encoder import encode_on_device
from fasttree.binning.edges import Placement, slice_edges
from fasttree.data.table import SparseTable, Table, as_selection
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.binning.encode import (
    SearchIndex,
    encode_rows,
    make_band,
    make_search_index,
)
from fasttree_kernels.cpu.binning.sparse import StoredColumns, encode_columns
from fasttree_kernels.cpu.compiler.memory import locate
from fasttree_kernels.records import Edges
from fasttree_kernels.reference.encode import encode_column

# `encode(table, placement, codes, n_threads)` writes the columns of `codes` that belong to the
# placement's features, and sets `placement.edges.missing` for those that have NaN. It returns the
# values that the edges missed (see `encode_column`), in any order, as an array of shape
# (n_missed, 3) and dtype float64, with the columns below.
Encoder = Callable[[Table, Placement, np.ndarray, int], np.ndarray]
MISSED_FEATURE, MISSED_VALUE, MISSED_ROW = range(3)

_MAX_FEATURES_PER_JOB = 64
_MAX_BINS_PER_JOB = 1 << 18  # So that the edges that a job searches stay in cache.
_MAX_CELLS_PER_JOB = 1 << 21
_MIN_CELLS_PER_THREAD = 1 << 17
STORED_CELLS_PER_JOB = 1 << 16
_USUAL_MISSED = 1024
_CELLS_PER_MISSED = 64  # Enough if every feature has two long tails.

_Bounds = tuple[int, int]


def offset_rows(start: int, missed: np.ndarray) -> np.ndarray:
    """Renumber the missed values of a block that begins at row `start` of a table, in place."""
    missed[:, MISSED_ROW] += start
    return missed


def keep_counted(table: Table, missed: np.ndarray) -> np.ndarray:
    """Leave out the missed values of rows that do not count."""
    counted = table.counted
    return missed if counted is None else missed[counted[missed[:, MISSED_ROW].astype(np.intp)]]


def encode_on_reference(
    table: Table, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    features, edges, spans, _ = placement

    def encode_feature(i: int) -> np.ndarray:
        (column,) = table.columns(slice(None), as_selection(features[i : i + 1]))
        uppers = edges.uppers[edges.starts[i] : edges.starts[i + 1]]
        codes[:, features[i]], rows = encode_column(column, uppers, edges.lossless[i], spans[i])
        edges.missing[i] |= np.isnan(column).any()
        return np.column_stack([np.full(len(rows), features[i]), column[rows], rows]).astype(float)

    return np.concatenate(run_jobs(encode_feature, range(len(features)), n_threads))


def encode_on_cpu(
    table: Table, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    if isinstance(table, SparseTable):
        return _encode_sparse(table, placement, codes, n_threads)
    return _encode_dense(table, placement, codes, n_threads)


def _collect_missed(run_kernel: Callable[[np.ndarray], int], capacity: int) -> np.ndarray:
    """Run a kernel that lists and counts missed values, and again if the list was too short."""
    missed = np.empty((capacity, 3))
    while (n_missed := run_kernel(missed)) > len(missed):
        missed = np.empty((n_missed, 3))
    return missed[:n_missed].copy()


def _encode_dense(
    table: Table, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    """Encode the table in tiles. Each is a run of features by a run of rows."""
    features, edges, spans, _ = placement
    shared_indexes: dict[_Bounds, SearchIndex] = {}

    def make_index(bounds: _Bounds) -> SearchIndex:
        return make_search_index(slice_edges(edges, *bounds), spans[slice(*bounds)])

    def encode_tile(tile: tuple[_Bounds, _Bounds]) -> np.ndarray:
        feature_bounds, row_bounds = tile
        group = slice(*feature_bounds)
        rows = slice(*row_bounds)
        columns = table.columns(rows, as_selection(features[group]))
        index = shared_indexes.get(feature_bounds) or make_index(feature_bounds)

        def run_kernel(missed: np.ndarray) -> int:
            return encode_rows(
                locate(columns),
                index,
                features[group],
                codes[rows].ravel(),
                table.shape[1],
                edges.missing[group],
                missed,
                make_band(codes.dtype),
            )

        n_tile_cells = len(columns) * (rows.stop - rows.start)
        missed = _collect_missed(run_kernel, _USUAL_MISSED + n_tile_cells // _CELLS_PER_MISSED)
        return keep_counted(table, offset_rows(rows.start, missed))  # Now, to save memory.

    n_cells = len(table) * len(features)
    n_threads = max(1, min(n_threads, n_cells // _MIN_CELLS_PER_THREAD))
    jobs_per_thread = -(-n_cells // (n_threads * _MAX_CELLS_PER_JOB))
    n_groups = max(
        -(-len(features) // _MAX_FEATURES_PER_JOB), len(edges.uppers) // _MAX_BINS_PER_JOB
    )
    groups = even_ranges(len(features), n_groups)
    n_row_runs = -(-n_threads * jobs_per_thread // len(groups))
    if n_row_runs > 1:  # Otherwise each index, twice the size of its edges, lasts only one tile.
        shared_indexes |= {group: make_index(group) for group in groups}
    tiles = list(product(groups, even_ranges(len(table), n_row_runs)))
    return np.concatenate(run_jobs(encode_tile, tiles, n_threads))


def stored_columns(table: SparseTable, features: np.ndarray | None = None) -> StoredColumns:
    matrix = table.csc
    if features is not None and len(features) < table.shape[1]:
        matrix = matrix[:, features]
    return StoredColumns(
        starts=matrix.indptr.astype(np.int64),
        rows=matrix.indices.astype(np.int32, copy=False),
        values=matrix.data,
    )


def _zero_in_each(columns: StoredColumns) -> StoredColumns:
    """As many columns, which each store one 0."""
    n_features = len(columns.starts) - 1
    return StoredColumns(
        starts=np.arange(n_features + 1),
        rows=np.zeros(n_features, np.int32),
        values=np.zeros(n_features, columns.values.dtype),
    )


def runs_of_columns(starts: np.ndarray, n_cells: int) -> list[_Bounds]:
    """Cut sparse columns into runs of about `n_cells`. A column counts as one more."""
    work = starts + np.arange(len(starts))
    bounds = np.unique([*work.searchsorted(np.arange(0, work[-1], n_cells)), len(starts) - 1])
    return list(pairwise(bounds.tolist()))


def encode_stored(
    columns: StoredColumns, edges: Edges, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The uint16 codes of the stored cells, and each feature's code of 0."""
    codes = np.empty(len(columns.rows), np.uint16)
    zero_codes = np.empty(len(edges.lossless), np.uint16)

    def encode(bounds: _Bounds) -> None:
        first, stop = bounds
        run = columns._replace(starts=columns.starts[first : stop + 1])
        run_edges = slice_edges(edges, first, stop)
        for cells, out in ((run, codes), (_zero_in_each(run), zero_codes[first:stop])):
            encode_columns(cells, run_edges, np.empty((0, 2)), out, np.empty((0, 3)))

    run_jobs(encode, runs_of_columns(columns.starts, STORED_CELLS_PER_JOB), n_threads)
    return codes, zero_codes


def list_missed_in_sparse(columns: StoredColumns, n_rows: int, placement: Placement) -> np.ndarray:
    """What an `Encoder` returns, for the `columns` of a placement's features."""

    def list_missed(cells: StoredColumns) -> np.ndarray:
        no_codes = np.empty(0, np.uint16)
        run_kernel = partial(encode_columns, cells, placement.edges, placement.spans, no_codes)
        return _collect_missed(run_kernel, len(cells.rows))

    lists = [list_missed(columns)]
    for column in list_missed(_zero_in_each(columns))[:, MISSED_FEATURE].astype(np.intp):
        stored_rows = columns.rows[columns.starts[column] : columns.starts[column + 1]]
        rows = np.delete(np.arange(n_rows), stored_rows)
        lists.append(np.column_stack([np.full(len(rows), column), np.zeros(len(rows)), rows]))
    missed = np.concatenate(lists)
    missed[:, MISSED_FEATURE] = placement.features[missed[:, MISSED_FEATURE].astype(np.intp)]
    return missed


def _encode_sparse(
    table: SparseTable, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give every cell the code of zero, and then write those of the stored values."""
    features = placement.features
    columns = stored_columns(table, features)
    stored_codes, zero_codes = encode_stored(columns, placement.edges, n_threads)
    codes[:, as_selection(features)] = zero_codes
    codes[columns.rows, features.repeat(np.diff(columns.starts))] = stored_codes
    return list_missed_in_sparse(columns, len(table), placement)


ENCODERS: dict[str, Encoder] = {
    "cpu": encode_on_cpu,
    "cuda": encode_on_device,
    "reference": encode_on_reference,
}
