"""Each back end's pass over a table, from values to codes."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fasttree.binning.device_encoder import encode_on_device
from fasttree.binning.edges import Placement
from fasttree.data.readers import SparseTable, Stored, Table, select
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.binning.encode import BLOCK, Guide, encode_rows, encode_stored, make_guide
from fasttree_kernels.cpu.compiler.memory import locate
from fasttree_kernels.reference.encode import encode_column

# encode(table, placement, codes, n_threads) writes the placement's features of `codes`, and sets
# its `edges.missing` where it meets NaN. It returns the values that the edges missed (see
# `encode_column`) as (n_missed, 3) float64: feature, value and row, in any order.
Encoder = Callable[[Table, Placement, np.ndarray, int], np.ndarray]

_MOST_FEATURES_PER_JOB = 64
_MOST_BINS_PER_JOB = 1 << 18  # So that the edges that a job searches stay in cache.
_MOST_CELLS_PER_JOB = 1 << 21
_LEAST_CELLS_PER_THREAD = 1 << 17
_USUAL_MISSED = 1024
_CELLS_PER_MISSED = 64  # Enough if every feature has two long tails.


def from_row(start: int, missed: np.ndarray) -> np.ndarray:
    """What was missed in a block that begins at row `start`, changed to the whole table's rows."""
    missed[:, 2] += start
    return missed


def encode_on_reference(
    table: Table, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    features, edges, spans, _ = placement

    def encode_feature(i: int) -> np.ndarray:
        (column,) = table.columns(slice(None), select(features[i : i + 1]))
        uppers = edges.uppers[edges.starts[i] : edges.starts[i + 1]]
        codes[:, features[i]], rows = encode_column(column, uppers, edges.lossless[i], spans[i])
        edges.missing[i] |= np.isnan(column).any()
        return np.column_stack([np.full(len(rows), features[i]), column[rows], rows]).astype(float)

    return np.concatenate(run_jobs(encode_feature, range(len(features)), n_threads))


def _collect_missed(encode: Callable[[np.ndarray], int], room: int) -> np.ndarray:
    """Call a kernel that counts the missed values, again if it had no room to list them."""
    missed = np.empty((room, 3))
    while (n_missed := encode(missed)) > len(missed):
        missed = np.empty((n_missed, 3))
    return missed[:n_missed].copy()


def _encode_sparse(
    table: SparseTable, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give every cell the code of zero, then search for the stored values alone."""
    features, edges, spans, _ = placement
    n_rows, n_features = table.shape
    places = np.full(n_features, -1)
    places[features] = np.arange(len(features))

    def encode(stored: Stored, out: np.ndarray) -> np.ndarray:
        task = (stored, places, edges, spans, out.ravel())
        return _collect_missed(lambda missed: encode_stored(*task, missed), len(stored[1]))

    zero_codes = np.zeros(n_features, codes.dtype)
    kept_bits = np.where(places < 0, ~zero_codes, 0)  # A masked copy would be ten times slower.
    zeros = (np.array([0, n_features]), np.arange(n_features), np.zeros(n_features))
    missed_zeros = encode(zeros, zero_codes)
    rare_zeros = missed_zeros[:, 0].astype(np.int64)  # The features that missed their zeros.

    def encode_block(rows: tuple[int, int]) -> np.ndarray:
        stored = table.stored(*rows)
        out = codes[slice(*rows)]
        if len(features) == n_features:
            out[:] = zero_codes
        else:
            out &= kept_bits
            out |= zero_codes
        missed = encode(stored, out)
        if len(rare_zeros):
            is_zero = np.ones(out.shape, bool)
            is_zero[np.arange(len(out)).repeat(np.diff(stored[0])), stored[1]] = False
            at, which = is_zero[:, rare_zeros].nonzero()
            missed = np.vstack([missed, np.column_stack([rare_zeros[which], 0 * at, at])])
        return from_row(rows[0], missed)

    blocks = even_ranges(n_rows, -(-n_rows * n_features // _MOST_CELLS_PER_JOB))
    return np.concatenate(run_jobs(encode_block, blocks, n_threads))


def encode_on_cpu(
    table: Table, placement: Placement, codes: np.ndarray, n_threads: int
) -> np.ndarray:
    if isinstance(table, SparseTable):
        return _encode_sparse(table, placement, codes, n_threads)
    features, edges, spans, _ = placement
    grids, first_bins, uppers = make_guide(edges, spans)

    def encode_tile(tile: tuple[tuple[int, int], tuple[int, int]]) -> np.ndarray:
        group = slice(*tile[0])
        rows = slice(*tile[1])
        columns = table.columns(rows, select(features[group]))
        guide = Guide(grids[group], first_bins, uppers)
        scratch = np.empty(BLOCK), np.empty(BLOCK, np.int64)
        task = (
            locate(columns),
            guide,
            features[group],
            codes[rows].ravel(),
            table.shape[1],
            edges.missing[group],
        )
        room = _USUAL_MISSED + len(columns) * (rows.stop - rows.start) // _CELLS_PER_MISSED
        missed = _collect_missed(lambda missed: encode_rows(*task, missed, *scratch), room)
        return from_row(rows.start, missed)

    n_cells = len(table) * len(features)
    n_threads = max(1, min(n_threads, n_cells // _LEAST_CELLS_PER_THREAD))
    n_jobs = n_threads * -(-n_cells // (n_threads * _MOST_CELLS_PER_JOB))
    n_groups = max(-(-len(features) // _MOST_FEATURES_PER_JOB), len(uppers) // _MOST_BINS_PER_JOB)
    groups = even_ranges(len(features), n_groups)
    tiles = list(product(groups, even_ranges(len(table), -(-n_jobs // len(groups)))))
    return np.concatenate(run_jobs(encode_tile, tiles, n_threads))


ENCODERS: dict[str, Encoder] = {
    "cpu": encode_on_cpu,
    "cuda": encode_on_device,
    "reference": encode_on_reference,
}
