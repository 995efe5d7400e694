"""The sums of `histograms` for sparse bins, from the stored cells alone."""

from itertools import chain

import numpy as np

from fasttree.binning.sparse_forms import features_of_cells
from fasttree_kernels.records import SparseBins


def sum_sparse_bins(
    bins: SparseBins,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    n_classes: int,
) -> np.ndarray:
    """The `sums` that `add_moments` gives. The bin of 0 gets the total less the stored cells."""
    counts = np.bincount(rows, minlength=bins.n_rows).astype(np.float64)
    if weights is None:
        weights = counts
    else:
        counts *= weights > 0
        weights = weights * counts
    if n_classes:
        moments = (weights * (targets == number) for number in range(n_classes))
    else:
        moments = (weights * targets.astype(np.float64) ** power for power in (1, 2))

    n_features = bins.shape[1]
    first_bins = bins.edges.starts + np.arange(n_features + 1)
    features = features_of_cells(bins.starts)
    cell_bins = first_bins[features] + bins.codes
    zero_bins = first_bins[:-1] + bins.zero_codes
    sums = np.empty((first_bins[-1], 2 + (n_classes or 2)))
    for column, stat in zip(sums.T, chain([counts, weights], moments), strict=True):
        cells = stat[bins.rows]
        column[:] = np.bincount(cell_bins, cells, len(sums))
        rest = stat.sum() - np.bincount(features, cells, n_features)
        # Where the stored cells are all that add anything, rounding must leave no remainder.
        has_rest = np.bincount(features, cells != 0, n_features) < np.count_nonzero(stat)
        column[zero_bins] += rest * has_rest
    return sums
