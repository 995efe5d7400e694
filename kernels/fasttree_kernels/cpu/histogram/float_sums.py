"""Histograms of float weights and targets, for callers outside the engine."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, load, put, shuffle, splat, store
from fasttree_kernels.cpu.node.bins import code_in_table


@kernel
def add_moments(
    codes: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    first_bins: np.ndarray,
    features: tuple[int, int],
    n_classes: int,
    sums: np.ndarray,
) -> None:
    """Add `rows`, in their order, to the bins of a range of features.

    Parameters
    ----------
    codes : ndarray of shape (n_rows, n_features)
    rows : ndarray of int
    targets : ndarray of shape (n_rows,)
    weights : ndarray of shape (n_rows,)
        Empty if all are 1.
    first_bins : ndarray of shape (n_features,)
        Each feature's first bin in `sums`.
    features : (int, int)
    n_classes : int
        0 for regression.
    sums : ndarray of shape (n_bins, 4) or (n_bins, 2 + n_classes), dtype float64
        Written in place: count and weight, then the sum and the sum of squares, or else each
        class's weight.
    """
    n_stats = sums.shape[1]
    for row in rows:
        weight = get(weights, row) if len(weights) else 1.0
        target = np.float64(get(targets, row))
        if weight == 0.0:
            continue
        sizes = shuffle(splat(1.0, 2), splat(weight, 2), (0, 2))
        moments = shuffle(splat(weight * target, 2), splat(weight * target * target, 2), (0, 2))
        stats = shuffle(sizes, moments, (0, 1, 2, 3))
        for feature in range(*features):
            start = (get(first_bins, feature) + code_in_table(codes, row, feature)) * n_stats
            if n_classes:
                store(sums, start, load(sums, start, 2) + sizes)
                class_stat = start + 2 + np.int64(target)
                put(sums, class_stat, get(sums, class_stat) + weight)
            else:
                store(sums, start, load(sums, start, 4) + stats)
