"""Poisson: the fall in half the Poisson deviance."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit

CENTRES_TARGETS = False

LN_TWO = float(np.log(2))


def fixed_sum(task: Record, target: float, weight: int, centre: float) -> int:
    return formulas.fixed_poisson_sum(target, weight, task.target_scale, task.sum_scale)


def add_sum(fit: Fit, candidate: Record, left_weight: float, weight: float) -> None:
    right_sum = candidate.node_part - candidate.left_part
    candidate.left_terms += formulas.poisson_term(left_weight, candidate.left_part)
    candidate.right_terms += formulas.poisson_term(weight - left_weight, right_sum)
    # Nothing else uses the node's terms.
    if fit.params.min_impurity_decrease > 0.0 or candidate.n_levels > formulas.MANY_LEVELS:
        candidate.node_terms += formulas.poisson_term(weight, candidate.node_part)


def score(fit: Fit, candidate: Record, left_weight: float, right_weight: float) -> float:
    return candidate.left_terms + candidate.right_terms


def unsplit_score(fit: Fit, task: Record, candidate: Record) -> float:
    return candidate.node_terms


def gain(fit: Fit, task: Record, best: Record) -> float:
    return formulas.poisson_gain(best.score, best.node_terms, task.target_scale, task.sum_scale)


def sum_penalty(scatter: float, sums: float) -> float:
    return formulas.poisson_penalty(scatter, sums)


def add_loss(loss: float, share: float, target: float, mean: float) -> float:
    if target > 0.0:
        loss += share * target * formulas.log2(target / mean) * LN_TWO
    return loss


def drift_loss(drift: float) -> float:
    return drift
