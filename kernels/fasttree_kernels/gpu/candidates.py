"""Score one candidate split per thread, and agree on the best."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_LEVELS
from fasttree_kernels.gpu.compiler.language import ballot, record_type
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_max
from fasttree_kernels.gpu.state import LAST, NONE, OWN_ORDER, Fit, Record
from fasttree_kernels.gpu.targets import count_outputs
from fasttree_kernels.primitives import select

# A split being added up.
#   cut                    the last bin on the left; for levels, the last place in `order`
#   left_lane              the left weight lane
#   left, right, own       the criterion's terms so far, of each side and of the whole node
#   left_part, whole_part  the last output's sums or the last class's weights
#   n_levels               of an unordered feature, those that the node holds
TRIAL = record_type(
    i8="draw feature cut missing_right left_lane order n_levels",
    f8="left right own left_part whole_part threshold concentration luck",
)

# A thread's best split. They compare by (priority, merit, rank, score, preference).
BEST = record_type(
    i8="priority rank preference feature cut missing_right left_weight order",
    f8="merit score own threshold middle",
)


def drawn_feature(fit: Fit, key: int, draw: int) -> int:
    """Follow a place of the shuffle back through the earlier swaps, which needs no memory."""
    if fit.max_features == fit.n_features:
        return draw
    place = formulas.swap_partner(key, draw, fit.n_features)
    for earlier in range(draw - 1, -1, -1):
        if place == formulas.swap_partner(key, earlier, fit.n_features):
            place = earlier
    return place


def count_bins(fit: Fit, feature: int) -> int:
    """The number of a feature's bins, which is also its code for NaN."""
    return fit.starts[feature + 1] - fit.starts[feature]


def count_slots(fit: Fit, feature: int) -> int:
    return count_bins(fit, feature) + np.int64(fit.missing[feature])


def has_levels(fit: Fit, feature: int) -> bool:
    if fit.is_general:
        return fit.categorical[feature]
    else:
        return False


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


def add_output(
    fit: Fit, task: Record, trial: Record, left_lane: int, left: int, total: int
) -> None:
    """Outputs must come in order. Two-class Gini has one: the weight of the second class."""
    trial.left_lane = left_lane
    trial.left_part = formulas.to_float(left)
    trial.whole_part = formulas.to_float(total)
    left_weight = formulas.to_float(left_lane >> fit.count_bits)
    weight = formulas.to_float(task.weight)
    right = trial.whole_part - trial.left_part
    if fit.is_poisson:
        trial.left += formulas.poisson_term(left_weight, trial.left_part)
        trial.right += formulas.poisson_term(weight - left_weight, right)
        if fit.min_decrease > 0.0:
            trial.own += formulas.poisson_term(weight, trial.whole_part)
    else:
        trial.left += formulas.variance_term(
            left_weight, trial.left_part, weight - left_weight, right
        )


def _term(fit: Fit, weight: float) -> float:
    if fit.is_entropy:
        return formulas.entropy_term(weight)
    else:
        return formulas.gini_term(weight)


def add_class(fit: Fit, trial: Record, number: int, left_lane: int, total_lane: int) -> None:
    """Classes must come in rising order."""
    if fit.has_outputs:
        trial.left_lane += select(number < fit.n_first_classes, left_lane, 0)
    else:
        trial.left_lane += left_lane
    trial.left_part = formulas.to_float(left_lane >> fit.count_bits)
    trial.whole_part = formulas.to_float(total_lane >> fit.count_bits)
    trial.left += _term(fit, trial.left_part)
    trial.right += _term(fit, trial.whole_part - trial.left_part)
    if fit.min_decrease > 0.0:
        trial.own += _term(fit, trial.whole_part)


def _score(fit: Fit, trial: Record, left_weight: float, right_weight: float) -> float:
    if fit.is_poisson:
        return trial.left + trial.right
    elif fit.has_sums:
        return formulas.outputs_variance_score(left_weight, right_weight, trial.left)
    elif fit.is_entropy:
        n_outputs = np.float64(count_outputs(fit))
        return formulas.entropy_score(left_weight, trial.left, right_weight, trial.right, n_outputs)
    else:
        return formulas.gini_score(left_weight, trial.left, right_weight, trial.right)


def _gain(fit: Fit, task: Record, best: Record) -> float:
    weight = np.float64(task.weight)
    if fit.is_poisson:
        return formulas.poisson_gain(best.score, best.own, task.target_scale, task.sum_scale)
    elif fit.is_regression:
        return formulas.variance_gain(best.score, weight, task.target_scale, task.sum_scale)
    elif fit.has_sums:
        return formulas.two_class_gini_gain(best.score, weight)
    elif fit.is_entropy:
        return formulas.entropy_gain(best.score, weight, best.own, np.float64(count_outputs(fit)))
    else:
        return formulas.gini_gain(best.score, weight, best.own)


def _value(task: Record, weight: float, part: float) -> float:
    return formulas.side_value(weight, part, task.centre, task.target_scale, task.sum_scale)


def forget(best: Record) -> None:
    best.priority = -LAST
    best.merit = -np.inf
    best.score = -np.inf
    best.rank = 0
    best.preference = 0


def _is_allowed(fit: Fit, task: Record, left_lane: int) -> bool:
    left_weight = left_lane >> fit.count_bits
    lighter = min(left_weight, task.weight - left_weight)
    fewer = lighter
    if fit.count_bits:
        n_left = left_lane & ((1 << fit.count_bits) - 1)
        fewer = min(n_left, task.stop - task.start - n_left)
    min_weight = fit.min_weight_fraction * task.root_weight * task.weight_scale
    return fewer >= fit.min_leaf and formulas.to_float(lighter) >= min_weight


def consider(fit: Fit, task: Record, trial: Record, best: Record) -> None:
    """Keep a trial that is allowed and beats the best."""
    if not _is_allowed(fit, task, trial.left_lane):
        return
    left_weight = formulas.to_float(trial.left_lane >> fit.count_bits)
    right_weight = formulas.to_float(task.weight) - left_weight
    score = _score(fit, trial, left_weight, right_weight)
    merit = score
    if has_levels(fit, trial.feature):
        if trial.order == OWN_ORDER and trial.n_levels <= FEW_LEVELS:
            return
        n_lucky = select(trial.order == OWN_ORDER, FEW_LEVELS, trial.n_levels)
        merit = formulas.penalised_score(score, n_lucky, trial.concentration, trial.luck)
    # Past the features that a node tries, only the first that can split counts.
    priority = min(0, fit.max_features - 1 - trial.draw)
    is_level = priority == best.priority
    if score == -np.inf or priority < best.priority or (is_level and merit < best.merit):
        return
    rank = formulas.tie_rank(task.key, trial.feature)
    preference = (trial.missing_right << 40) - (trial.order << 20) - trial.cut
    if is_level and merit == best.merit:
        is_worse = score < best.score or (score == best.score and preference <= best.preference)
        if rank < best.rank or (rank == best.rank and is_worse):
            return
    if fit.is_general:
        direction = np.float64(fit.directions[trial.feature])
        if direction != 0.0:
            left = _value(task, left_weight, trial.left_part)
            right = _value(task, right_weight, trial.whole_part - trial.left_part)
            if not formulas.keeps_order(left, right, direction, task.lower, task.upper):
                return
            best.middle = formulas.centre(left, right)
    best.priority = priority
    best.merit = merit
    best.score = score
    best.rank = rank
    best.preference = preference
    best.feature = trial.feature
    best.cut = trial.cut
    best.order = trial.order
    best.missing_right = trial.missing_right
    best.left_weight = trial.left_lane >> fit.count_bits
    best.own = trial.own
    best.threshold = trial.threshold


def leading_lane(fit: Fit, best: Record) -> int:
    """A mask of the one lane that holds its warp's best split, or 0 if there is no split."""
    leads = best.priority == warp_max(best.priority)
    leads = (best.merit == warp_max(select(leads, best.merit, -np.inf))) & leads
    leads = (best.rank == warp_max(select(leads, best.rank, -LAST))) & leads
    if fit.is_general:
        leads = (best.score == warp_max(select(leads, best.score, -np.inf))) & leads
    leads = (best.preference == warp_max(select(leads, best.preference, -LAST))) & leads
    leaders = ballot(leads & (best.score > -np.inf))
    return leaders & -leaders


def commit(fit: Fit, task: Record, best: Record, leader: int) -> None:
    """Write the leading lane's split to the task."""
    if leader != 1 << lane_number():
        return
    task.feature = best.feature
    task.cut = best.cut
    task.missing_right = best.missing_right
    task.left_weight = best.left_weight
    task.threshold = best.threshold
    if fit.is_general:
        task.level_order = best.order
        task.middle = best.middle
    gain = _gain(fit, task, best) / np.float64(count_outputs(fit))
    if formulas.gains_too_little(gain, task.root_weight * task.weight_scale, fit.min_decrease):
        task.feature = NONE
