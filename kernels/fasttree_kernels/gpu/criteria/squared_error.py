"""Squared error: the fall in variance."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit

CENTRES_TARGETS = True


def fixed_sum(task: Record, target: float, weight: int, centre: float) -> int:
    return formulas.fixed_sum(target, weight, centre, task.target_scale, task.sum_scale)


def add_sum(fit: Fit, candidate: Record, left_weight: float, weight: float) -> None:
    """One term covers both sides, so only `left_terms` is used."""
    left_sum = candidate.left_part
    right_sum = candidate.node_part - left_sum
    right_weight = weight - left_weight
    candidate.left_terms += formulas.variance_term(left_weight, left_sum, right_weight, right_sum)


def score(fit: Fit, candidate: Record, left_weight: float, right_weight: float) -> float:
    return formulas.outputs_variance_score(left_weight, right_weight, candidate.left_terms)


def unsplit_score(fit: Fit, task: Record, candidate: Record) -> float:
    return 0.0


def gain(fit: Fit, task: Record, best: Record) -> float:
    weight = np.float64(task.weight)
    return formulas.variance_gain(best.score, weight, task.target_scale, task.sum_scale)


def sum_penalty(scatter: float, sums: float) -> float:
    return scatter


def add_loss(loss: float, share: float, target: float, mean: float) -> float:
    return loss + share * (target - mean) * (target - mean)


def drift_loss(drift: float) -> float:
    return drift * drift
