"""The column-major copy of the bins, from which a node reads a few features sooner."""

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.node.bins import transpose

_FEW_TREES_BYTES = 1 << 26  # What one or two trees may spend on the copy.
_TRANSPOSED_ROWS = 256
_MIN_CELLS_PER_JOB = 1 << 21


def is_worth_copying(request: GrowRequest) -> bool:
    """Whether the copy has room, and repays its cost."""
    codes = request.bins.codes
    if codes.nbytes < request.cpu_tuning.min_column_copy_bytes:
        return False
    n_trees = len(request.seeds)
    # The copy costs about as much as it saves in a few depths of a tree, and more with longer rows.
    # It saves more where nodes draw many features, but few for the length of a row.
    max_features = request.params.max_features
    draws_few = 8 * max_features < codes.shape[1]
    bytes_per_depth = max(16, 4 * max_features) if draws_few else 16
    is_repaid = request.n_depths > 4 + codes[0].nbytes // bytes_per_depth
    return is_repaid and codes.nbytes <= (request.spare_bytes if n_trees > 2 else _FEW_TREES_BYTES)


def copy_by_column(codes: np.ndarray, n_threads: int) -> np.ndarray:
    """The codes (n_rows, n_features) by column, flat."""
    by_column = np.empty(codes.size, codes.dtype)

    def copy(rows: tuple[int, int]) -> None:
        transpose(codes, *rows, np.empty(TILE * _TRANSPOSED_ROWS, codes.dtype), by_column)

    min_rows = 1 + _MIN_CELLS_PER_JOB // codes.shape[1]
    run_jobs(copy, even_ranges(len(codes), 4 * n_threads, min_rows), n_threads)
    return by_column
