"""Score one candidate split per thread, and agree on the best."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.language import record_type
from fasttree_kernels.gpu.state import LAST, NONE, Fit, Record
from fasttree_kernels.gpu.threads import warp_max
from fasttree_kernels.primitives import select

# A split being added up. `left_lane` is its left weight lane. The statistics of the left, the
# right and the whole node are sums or, for many classes and for entropy, sums of class terms.
TRIAL = record_type(i8="draw feature cut missing_right left_lane", f8="left right own threshold")

# A thread's best split. They compare by (priority, score, rank, preference).
BEST = record_type(
    i8="priority rank preference feature cut missing_right left_weight", f8="score own threshold"
)


def drawn_feature(fit: Fit, key: int, draw: int) -> int:
    """Follow a place of the shuffle back through the earlier swaps, which needs no memory."""
    if fit.n_tried == fit.n_features:
        return draw
    place = formulas.swap_partner(key, draw, fit.n_features)
    for earlier in range(draw - 1, -1, -1):
        if place == formulas.swap_partner(key, earlier, fit.n_features):
            place = earlier
    return place


def count_bins(fit: Fit, feature: int) -> int:
    """The number of a feature's bins, which is also its code for NaN."""
    return fit.starts[feature + 1] - fit.starts[feature]


def aim_random_trial(
    fit: Fit, task: Record, trial: Record, number: int, low: int, high: int
) -> None:
    """Trial 0 cuts at a random threshold between the node's bins; trial 1 leaves NaN alone."""
    trial.cut = high
    trial.threshold = np.inf
    if number == 0 and low < high:
        first = fit.starts[trial.feature]
        value = formulas.random_value(task.key, trial.feature, fit.centres, first, low, high)
        trial.cut = formulas.random_cut(value, fit.centres, first, low, high)
        lossless = fit.lossless[trial.feature]
        trial.threshold = formulas.random_threshold(value, fit.uppers, first, lossless, trial.cut)


def begin_trial(trial: Record, missing_right: int) -> None:
    trial.missing_right = missing_right
    trial.left_lane = 0
    trial.left = 0.0
    trial.right = 0.0
    trial.own = 0.0


def set_sums(trial: Record, left_lane: int, left_sum: int, total_sum: int) -> None:
    trial.left_lane = left_lane
    trial.left = formulas.to_real(left_sum)
    trial.right = formulas.to_real(total_sum - left_sum)


def _term(fit: Fit, lane: int) -> float:
    if fit.is_entropy:
        return formulas.entropy_term(formulas.to_real(lane >> fit.count_bits))
    else:
        return formulas.gini_term(formulas.to_real(lane >> fit.count_bits))


def add_class(fit: Fit, trial: Record, left_lane: int, total_lane: int) -> None:
    """Classes must come in rising order."""
    trial.left_lane += left_lane
    trial.left += _term(fit, left_lane)
    trial.right += _term(fit, total_lane - left_lane)
    if fit.min_decrease > 0.0:
        trial.own += _term(fit, total_lane)


def _score(fit: Fit, trial: Record, left_weight: float, right_weight: float) -> float:
    if fit.has_sums:
        return formulas.variance_score(left_weight, trial.left, right_weight, trial.right)
    elif fit.is_entropy:
        return formulas.entropy_score(left_weight, trial.left, right_weight, trial.right, 1.0)
    else:
        return formulas.gini_score(left_weight, trial.left, right_weight, trial.right)


def _gain(fit: Fit, task: Record, best: Record) -> float:
    weight = np.float64(task.weight)
    if fit.is_regression:
        return formulas.variance_gain(best.score, weight, task.target_scale, task.sum_scale)
    elif fit.has_sums:
        return formulas.two_class_gini_gain(best.score, weight)
    elif fit.is_entropy:
        return formulas.entropy_gain(best.score, weight, best.own, 1.0)
    else:
        return formulas.gini_gain(best.score, weight, best.own)


def forget(best: Record) -> None:
    best.priority = -LAST
    best.score = -np.inf
    best.rank = 0
    best.preference = 0


def consider(fit: Fit, task: Record, trial: Record, best: Record) -> None:
    """Keep a trial that is allowed and beats the best."""
    left_weight = trial.left_lane >> fit.count_bits
    lighter = min(left_weight, task.weight - left_weight)
    fewer = lighter
    if fit.count_bits:
        n_left = trial.left_lane & ((1 << fit.count_bits) - 1)
        fewer = min(n_left, task.stop - task.start - n_left)
    min_weight = fit.min_weight_fraction * task.root_weight * task.weight_scale
    if fewer < fit.min_leaf or formulas.to_real(lighter) < min_weight:
        return
    right_weight = formulas.to_real(task.weight - left_weight)
    score = _score(fit, trial, formulas.to_real(left_weight), right_weight)
    # Past the features that a node tries, only the first that can split counts.
    priority = min(0, fit.n_tried - 1 - trial.draw)
    if priority < best.priority or (priority == best.priority and score < best.score):
        return
    rank = formulas.tie_rank(task.key, trial.feature)
    preference = (trial.missing_right << 32) - trial.cut
    if priority == best.priority and score == best.score:
        if rank < best.rank or (rank == best.rank and preference <= best.preference):
            return
    best.priority = priority
    best.score = score
    best.rank = rank
    best.preference = preference
    best.feature = trial.feature
    best.cut = trial.cut
    best.missing_right = trial.missing_right
    best.left_weight = left_weight
    best.own = trial.own
    best.threshold = trial.threshold


def leads_warp(best: Record) -> bool:
    """Whether a thread holds its warp's best split. Several do only if they hold the same."""
    leads = best.priority == warp_max(best.priority)
    leads = (best.score == warp_max(select(leads, best.score, -np.inf))) & leads
    leads = (best.rank == warp_max(select(leads, best.rank, -LAST))) & leads
    leads = (best.preference == warp_max(select(leads, best.preference, -LAST))) & leads
    return leads & (best.score > -np.inf)


def commit(fit: Fit, task: Record, best: Record) -> None:
    task.feature = best.feature
    task.cut = best.cut
    task.missing_right = best.missing_right
    task.left_weight = best.left_weight
    task.threshold = best.threshold
    root_weight = task.root_weight * task.weight_scale
    if formulas.gains_too_little(_gain(fit, task, best), root_weight, fit.min_decrease):
        task.feature = NONE
