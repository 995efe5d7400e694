"""Each back end's pass over a table, from values to bin codes."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fasttree.binning.device_encoder import encode_on_device
from fasttree.binning.edges import Placement, slice_edges
from fasttree.data.table import CsrRows, SparseTable, Table, as_selection
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.binning.encode import (
    BLOCK_ROWS,
    SearchIndex,
    encode_rows,
    encode_stored,
    make_search_index,
)
from fasttree_kernels.cpu.compiler.memory import locate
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
                np.empty(BLOCK_ROWS),
                np.empty(BLOCK_ROWS, np.int64),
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


def _encode_sparse(
    table: SparseTable, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give every cell the code of zero, and then encode only the stored values."""
    features, edges, spans, _ = placement
    n_rows, n_features = table.shape
    positions = np.full(n_features, -1)
    positions[features] = np.arange(len(features))

    def encode(stored: CsrRows, out: np.ndarray) -> np.ndarray:
        arrays = (stored.row_starts, stored.features, stored.values)

        def run_kernel(missed: np.ndarray) -> int:
            return encode_stored(arrays, positions, edges, spans, out.ravel(), missed)

        return _collect_missed(run_kernel, len(stored.values))

    zero_row = CsrRows(np.array([0, n_features]), np.arange(n_features), np.zeros(n_features))
    zero_codes = np.zeros(n_features, codes.dtype)
    # All bits are set for the features whose codes must stay. A masked copy is ten times slower.
    bits_to_keep = np.where(positions < 0, ~zero_codes, 0)
    features_missing_zero = encode(zero_row, zero_codes)[:, MISSED_FEATURE].astype(np.int64)

    def encode_block(bounds: _Bounds) -> np.ndarray:
        start, stop = bounds
        stored = table.csr_rows(start, stop)
        out = codes[start:stop]
        if len(features) == n_features:
            out[:] = zero_codes
        else:
            out &= bits_to_keep
            out |= zero_codes
        missed = encode(stored, out)
        if len(features_missing_zero):
            missed = np.vstack([missed, _list_zeros(stored, out.shape, features_missing_zero)])
        return offset_rows(start, missed)

    blocks = even_ranges(n_rows, -(-n_rows * n_features // _MAX_CELLS_PER_JOB))
    return np.concatenate(run_jobs(encode_block, blocks, n_threads))


def _list_zeros(stored: CsrRows, shape: tuple[int, ...], features: np.ndarray) -> np.ndarray:
    """The cells of `features` that have no stored value, as a list of missed values."""
    is_zero = np.ones(shape, bool)
    stored_rows = np.arange(shape[0]).repeat(np.diff(stored.row_starts))
    is_zero[stored_rows, stored.features] = False
    rows, columns = is_zero[:, features].nonzero()
    return np.column_stack([features[columns], np.zeros(len(rows)), rows])


ENCODERS: dict[str, Encoder] = {
    "cpu": encode_on_cpu,
    "cuda": encode_on_device,
    "reference": encode_on_reference,
}
