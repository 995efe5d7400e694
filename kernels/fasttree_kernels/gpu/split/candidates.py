"""Score one candidate split per thread, and agree on the best. Both searches use this.

For each candidate, a search calls `clear_sums`, then `add_output` or `add_class` for each output
or class, and then `consider`. At the end it calls `leading_lane` and `commit`.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.formulas import FEW_LEVELS
from fasttree_kernels.gpu.compiler.language import Record, ballot, record_type
from fasttree_kernels.gpu.compiler.threads import first_lane, lane_number, warp_max
from fasttree_kernels.gpu.node.quantiser import weight_in
from fasttree_kernels.gpu.node.rows import count_outputs
from fasttree_kernels.gpu.node.state import INT_MAX, NONE, Fit
from fasttree_kernels.gpu.node.values import has_values
from fasttree_kernels.gpu.split.categorical import CODE_ORDER, is_categorical
from fasttree_kernels.gpu.split.monotonic import direction_of, side_value
from fasttree_kernels.primitives import select

# A split whose stats are being added up.
#   draw                  the feature's place in the node's shuffle
#   cut                   the last bin on the left; for a categorical feature, its place in `order`
#   left_stat             the left side's weight stat
#   order                 which order of the levels is cut; 0 for an ordered feature
#   n_levels              how many levels of a categorical feature the node holds
#   left_terms, right_terms, node_terms   the criterion's terms so far
#   left_part, node_part  the latest output's sums, or the latest class's weights
#   threshold             of a random cut
#   zoomed_threshold      the same if the node zooms into the feature, or else NaN
#   concentration, penalty   the node's factors of the cardinality penalty
CANDIDATE = record_type(
    i8="draw feature cut missing_right left_stat order n_levels",
    f8="left_terms right_terms node_terms left_part node_part threshold zoomed_threshold "
    "concentration penalty",
)

# A thread's best split. The highest (priority, penalised_score, rank, score, preference) wins.
#   priority    0 for the first `max_features` draws, and then lower for each further one. Every
#               feature that is not constant sets it, even if it has no split that is allowed.
#   rank        breaks ties between features
#   preference  breaks ties within one: NaN on the right, then the earlier order, then the lower cut
#   middle      under a monotonic constraint, the bound between the children's values
BEST = record_type(
    i8="priority rank preference draw feature cut missing_right left_weight order",
    f8="penalised_score score node_terms threshold middle",
)


def clear_sums(candidate: Record, missing_right: int) -> None:
    candidate.missing_right = missing_right
    candidate.left_stat = 0
    candidate.left_terms = 0.0
    candidate.right_terms = 0.0
    candidate.node_terms = 0.0


def add_output(
    fit: Fit, task: Record, candidate: Record, left_stat: int, left_sum: int, node_sum: int
) -> None:
    """Add one output's sums. Outputs must come in order."""
    candidate.left_stat = left_stat
    candidate.left_part = formulas.to_float(left_sum)
    candidate.node_part = formulas.to_float(node_sum)
    left_weight = formulas.to_float(weight_in(fit, left_stat))
    fit.criterion.add_sum(fit, candidate, left_weight, formulas.to_float(task.weight))


def add_class(fit: Fit, candidate: Record, number: int, left_stat: int, node_stat: int) -> None:
    """Add one class's weight stats. Classes must come in rising order."""
    if fit.targets.is_multi_output:  # Only the first output's classes count towards the weight.
        candidate.left_stat += select(number < fit.layout.n_weight_stats, left_stat, 0)
    else:
        candidate.left_stat += left_stat
    candidate.left_part = formulas.to_float(weight_in(fit, left_stat))
    candidate.node_part = formulas.to_float(weight_in(fit, node_stat))
    candidate.left_terms += fit.criterion.class_term(candidate.left_part)
    candidate.right_terms += fit.criterion.class_term(candidate.node_part - candidate.left_part)
    # Nothing else uses the node's terms.
    if fit.params.min_impurity_decrease > 0.0 or candidate.n_levels > formulas.MANY_LEVELS:
        candidate.node_terms += fit.criterion.class_term(candidate.node_part)


def clear_best(best: Record) -> None:
    best.priority = -INT_MAX
    best.penalised_score = -np.inf
    best.score = -np.inf
    best.rank = 0
    best.preference = 0


def all_are_constant(best: Record) -> bool:
    """Whether no lane of the warp has seen a feature that varies in the node."""
    return ballot(best.priority != -INT_MAX) == 0


def _sides_are_large_enough(fit: Fit, task: Record, left_stat: int) -> bool:
    left_weight = weight_in(fit, left_stat)
    lighter = min(left_weight, task.weight - left_weight)
    fewer_rows = lighter  # Without `count_bits`, the weight can stand in for the rows.
    if fit.layout.count_bits:
        n_left = left_stat & ((1 << fit.layout.count_bits) - 1)
        fewer_rows = min(n_left, task.stop - task.start - n_left)
    min_weight = fit.params.min_weight_fraction * task.root_weight * task.weight_scale
    return fewer_rows >= fit.params.min_samples_leaf and formulas.to_float(lighter) >= min_weight


def consider(fit: Fit, task: Record, candidate: Record, best: Record) -> None:
    """Keep a candidate if it is allowed and beats the best."""
    left_weight = formulas.to_float(weight_in(fit, candidate.left_stat))
    right_weight = formulas.to_float(task.weight) - left_weight
    # Beyond the first `max_features` draws, only the earliest feature that varies counts.
    priority = min(0, fit.params.max_features - 1 - candidate.draw)
    if left_weight == 0.0 or right_weight == 0.0 or priority < best.priority:
        return
    if priority > best.priority:
        clear_best(best)
        best.priority = priority
    if not _sides_are_large_enough(fit, task, candidate.left_stat):
        return
    score = fit.criterion.score(fit, candidate, left_weight, right_weight)

    penalised = score
    if is_categorical(fit, candidate.feature):
        if candidate.order == CODE_ORDER and candidate.n_levels <= FEW_LEVELS:
            return
        n_levels = select(candidate.order == CODE_ORDER, FEW_LEVELS, candidate.n_levels)
        unsplit = fit.criterion.unsplit_score(fit, task, candidate)
        penalised = formulas.penalised_score(
            score, n_levels, candidate.concentration, candidate.penalty, unsplit
        )

    if score == -np.inf or penalised < best.penalised_score:
        return
    rank = formulas.tie_rank(task.key, candidate.feature)
    preference = (candidate.missing_right << 40) - (candidate.order << 20) - candidate.cut
    if penalised == best.penalised_score:
        is_worse = score < best.score or (score == best.score and preference <= best.preference)
        if rank < best.rank or (rank == best.rank and is_worse):
            return

    if fit.params.is_general:
        direction = direction_of(fit, candidate.feature)
        if direction != 0.0:
            left = side_value(task, left_weight, candidate.left_part)
            right = side_value(task, right_weight, candidate.node_part - candidate.left_part)
            if not formulas.keeps_order(left, right, direction, task.lower, task.upper):
                return
            best.middle = formulas.centre(left, right)

    best.penalised_score = penalised
    best.score = score
    best.rank = rank
    best.preference = preference
    best.draw = candidate.draw
    best.feature = candidate.feature
    best.cut = candidate.cut
    best.order = candidate.order
    best.missing_right = candidate.missing_right
    best.left_weight = weight_in(fit, candidate.left_stat)
    best.node_terms = candidate.node_terms
    best.threshold = candidate.threshold


def leading_lane(fit: Fit, best: Record) -> int:
    """The lane that holds its warp's best split. If there is no split, its score is -inf."""
    # Each step keeps the lanes that tie for the highest value, among those that still lead.
    leads = best.priority == warp_max(best.priority)
    leads = (best.penalised_score == warp_max(select(leads, best.penalised_score, -np.inf))) & leads
    leads = (best.rank == warp_max(select(leads, best.rank, -INT_MAX))) & leads
    if fit.params.is_general:  # Otherwise no score is penalised.
        leads = (best.score == warp_max(select(leads, best.score, -np.inf))) & leads
    leads = (best.preference == warp_max(select(leads, best.preference, -INT_MAX))) & leads
    return first_lane(ballot(leads))


def commit(fit: Fit, task: Record, best: Record, leader: int) -> None:
    """Write the leading lane's split to the task, if it has one. Refining settles it later."""
    if leader != lane_number() or best.score == -np.inf:
        return
    task.feature = best.feature
    task.cut = best.cut
    task.missing_right = best.missing_right
    task.left_weight = best.left_weight
    if fit.params.is_general:
        task.level_order = best.order
        task.middle = best.middle
    task.gain = fit.criterion.gain(fit, task, best) / np.float64(count_outputs(fit))
    if fit.params.random_thresholds or not has_values(fit, best.feature):
        settle(fit, task, best.threshold)


def settle(fit: Fit, task: Record, threshold: float) -> None:
    """For one thread, when the cut will move no more: drop the split if it gains too little."""
    task.threshold = threshold
    root_weight = task.root_weight * task.weight_scale
    if formulas.gains_too_little(task.gain, root_weight, fit.params.min_impurity_decrease):
        task.feature = NONE
