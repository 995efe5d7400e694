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


@kernel
def add_by_node(
    codes: np.ndarray,
    nodes: np.ndarray,
    targets: np.ndarray,
    rows: tuple[int, int],
    features: tuple[int, int],
    sums: np.ndarray,
) -> None:
    """Add a range of rows, in their order, to their nodes' bins of a range of features.

    Parameters
    ----------
    codes : ndarray of shape (n_rows, n_features)
    nodes : ndarray of shape (n_rows,), dtype int64
        Each is below n_nodes. A negative one leaves its row out.
    targets : ndarray of shape (n_rows, n_targets), dtype float64
    rows, features : (int, int)
    sums : ndarray of shape (n_nodes, n_features, n_slots, n_targets), dtype float64
        Written in place. Every code is below n_slots.
    """
    _, n_features, n_slots, n_targets = sums.shape
    for row in range(*rows):
        node = get(nodes, row)
        if node < 0:
            continue
        # Two targets at a time, such as a gradient and a Hessian.
        for target in range(0, n_targets - 1, 2):
            pair = load(targets, row * n_targets + target, 2)
            for feature in range(*features):
                slot = (node * n_features + feature) * n_slots + code_in_table(codes, row, feature)
                start = slot * n_targets + target
                store(sums, start, load(sums, start, 2) + pair)
        if n_targets & 1:
            last = get(targets, (row + 1) * n_targets - 1)
            for feature in range(*features):
                slot = (node * n_features + feature) * n_slots + code_in_table(codes, row, feature)
                place = (slot + 1) * n_targets - 1
                put(sums, place, get(sums, place) + last)
