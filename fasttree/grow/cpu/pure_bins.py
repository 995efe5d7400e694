"""Find the bins of lossy features that hold one value, on several threads."""

import numpy as np

from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.pure_bins import compare_values

_PROBED_ROWS = 1024
_MAX_MIXED_ROWS = 512  # A feature with more among the probed rows is not worth a pass.
_MIN_CELLS_PER_THREAD = 1 << 16
_MAX_CELLS_PER_JOB = 1 << 25


def find_pure_bins(bins: DenseBins, n_threads: int) -> None:
    """Fill in `is_mixed` and `pure_values`, which must be all True and all NaN."""

    def compare(features: np.ndarray, rows: tuple[int, int]) -> tuple[DenseBins, np.ndarray]:
        found = bins._replace(is_mixed=~bins.is_mixed, pure_values=bins.pure_values.copy())
        n_mixed_rows = np.zeros(len(features), np.int64)
        compare_values(found, features, *rows, n_mixed_rows)
        return found, n_mixed_rows

    features = np.flatnonzero(bins.is_zoomable)
    _, n_mixed_rows = compare(features, (0, min(_PROBED_ROWS, bins.n_rows)))
    features = features[n_mixed_rows <= _MAX_MIXED_ROWS]
    if not len(features):
        return
    n_cells = bins.n_rows * len(features)
    n_jobs = max(min(n_threads, n_cells // _MIN_CELLS_PER_THREAD), n_cells // _MAX_CELLS_PER_JOB)
    ranges = even_ranges(bins.n_rows, n_jobs)
    parts = run_jobs(lambda rows: compare(features, rows)[0], ranges, n_threads)

    is_compared = np.zeros(bins.n_features, bool)
    is_compared[features] = True
    is_mixed = bins.is_mixed
    values = bins.pure_values
    is_mixed[:] = ~is_compared.repeat(np.diff(bins.edges.starts))
    for part in parts:
        is_mixed |= part.is_mixed | (values < part.pure_values) | (values > part.pure_values)
        np.fmax(values, part.pure_values, out=values)
