"""The candidates of extremely randomised trees."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit

N_RANDOM_CUTS = 2  # Per ordered feature.


def set_random_cut(
    fit: Fit, task: Record, candidate: Record, number: int, low: int, high: int
) -> None:
    """Cut 0 is at a random threshold within the node's bins `low` to `high`.

    Cut 1 lies above them all, so it can only split off NaN.
    """
    candidate.cut = high
    candidate.threshold = np.inf
    if number == 0 and low < high:
        if fit.values.are_at_hand:
            if candidate.zoomed_threshold == candidate.zoomed_threshold:
                candidate.cut = 0  # There is one slot on each side.
                candidate.threshold = candidate.zoomed_threshold
                return
        bins = fit.bins
        first = bins.starts[candidate.feature]
        value = formulas.random_value(task.key, candidate.feature, bins.centres, first, low, high)
        candidate.cut = formulas.random_cut(value, bins.centres, first, low, high)
        lossless = bins.lossless[candidate.feature]
        candidate.threshold = formulas.random_threshold(
            value, bins.uppers, first, lossless, candidate.cut
        )


def set_random_level_cut(task: Record, candidate: Record) -> None:
    candidate.cut = formulas.random_level_cut(task.key, candidate.feature, candidate.n_levels)
