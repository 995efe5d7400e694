"""Histograms of real weights and targets, for callers outside the engine."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, load, put, shuffle, splat, store


@kernel
def add_moments(
    codes: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    features: tuple[int, int],
    n_classes: int,
    sums: np.ndarray,
) -> None:
    """Add `rows`, in their order, to the bins of a range of features.

    weights  (n_rows,), or empty if all are 1
    places   (n_features,) each feature's first bin in `sums`
    sums     (n_bins, 4): count, weight, sum, sum of squares; or (n_bins, 2 + n_classes): count,
             weight and each class's weight
    """
    n_features = codes.shape[1]
    n_lanes = sums.shape[1]
    for row in rows:
        weight = get(weights, row) if len(weights) else 1.0
        target = np.float64(get(targets, row))
        if weight == 0.0:
            continue
        sizes = shuffle(splat(1.0, 2), splat(weight, 2), (0, 2))
        moments = shuffle(splat(weight * target, 2), splat(weight * target * target, 2), (0, 2))
        lanes = shuffle(sizes, moments, (0, 1, 2, 3))
        for feature in range(*features):
            at = (get(places, feature) + get(codes, row * n_features + feature)) * n_lanes
            if n_classes:
                store(sums, at, load(sums, at, 2) + sizes)
                put(sums, at + 2 + np.int64(target), get(sums, at + 2 + np.int64(target)) + weight)
            else:
                store(sums, at, load(sums, at, 4) + lanes)
