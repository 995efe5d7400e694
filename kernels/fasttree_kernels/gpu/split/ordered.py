"""Try the cuts through one feature's lines with one warp: a thread per bin."""

import numpy as np

from fasttree_kernels.gpu.compiler.language import WARP, Array, Record
from fasttree_kernels.gpu.compiler.threads import lane_number
from fasttree_kernels.gpu.histogram.lines import bin_stat, highest_occupied, lowest_occupied
from fasttree_kernels.gpu.node.quantiser import weight_in
from fasttree_kernels.gpu.node.rows import count_outputs
from fasttree_kernels.gpu.node.state import Fit
from fasttree_kernels.gpu.split import candidates
from fasttree_kernels.gpu.split.random_cuts import N_RANDOM_CUTS, set_random_cut


def _left_stat(line: Array, candidate: Record, last: int) -> int:
    """If NaN goes left, it is in the `last` bin."""
    if candidate.missing_right:
        return line[candidate.cut]
    return line[candidate.cut] + bin_stat(line, last)


def add_stats(
    fit: Fit, task: Record, candidate: Record, lines: Array, width: int, last: int
) -> None:
    """Add every output or class to a candidate. Each line's total is at `last`."""
    if fit.layout.has_sums:
        first_stat = _left_stat(lines, candidate, last)
        for output in range(count_outputs(fit)):
            line = lines + (1 + output) * width
            left = _left_stat(line, candidate, last)
            if fit.layout.is_regression:
                candidates.add_output(fit, task, candidate, first_stat, left, line[last])
            else:  # Both stats are weights of classes, and the second serves as the sum.
                left_sum = weight_in(fit, left)
                node_sum = weight_in(fit, line[last])
                candidates.add_output(fit, task, candidate, first_stat + left, left_sum, node_sum)
    else:
        for stat in range(fit.layout.n_stats):
            line = lines + stat * width
            if line[last] != 0:
                left = _left_stat(line, candidate, last)
                candidates.add_class(fit, candidate, stat, left, line[last])


def scan_ordered(
    fit: Fit, task: Record, lines: Array, width: int, n_bins: int, candidate: Record, best: Record
) -> None:
    """Try the cuts of `candidate.feature`, whose lines hold `n_bins` bins or slots and then NaN."""
    has_missing = np.int64(fit.bins.missing[candidate.feature])
    n_cuts = n_bins
    low = 0
    high = 0
    if fit.params.random_thresholds:
        low = lowest_occupied(fit, lines, width, 0, n_bins)
        high = highest_occupied(fit, lines, width, n_bins)
        n_cuts = N_RANDOM_CUTS
    candidate.order = 0
    for number in range(lane_number(), n_cuts, WARP):
        candidate.cut = number
        if fit.params.random_thresholds:
            set_random_cut(fit, task, candidate, number, low, high)
        for missing_left in range(1 + has_missing):
            candidates.clear_sums(candidate, 1 - missing_left)
            add_stats(fit, task, candidate, lines, width, n_bins - 1 + has_missing)
            candidates.consider(fit, task, candidate, best)
            if candidate.left_stat == 0:
                break  # NaN alone is a split only on the right.
