"""Gini impurity. On two classes it ranks splits as the variance of a 0 or 1 target does."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.criteria import squared_error
from fasttree_kernels.gpu.node.state import Fit

SUMS_TWO_CLASSES = True

add_sum = squared_error.add_sum


def class_term(weight: float) -> float:
    return formulas.gini_term(weight)


def score(fit: Fit, candidate: Record, left_weight: float, right_weight: float) -> float:
    if fit.layout.has_sums:
        return squared_error.score(fit, candidate, left_weight, right_weight)
    else:
        return formulas.gini_score(
            left_weight, candidate.left_terms, right_weight, candidate.right_terms
        )


def unsplit_score(fit: Fit, task: Record, candidate: Record) -> float:
    if fit.layout.has_sums:
        return 0.0
    else:
        return formulas.unsplit_gini_score(np.float64(task.weight), candidate.node_terms)


def gain(fit: Fit, task: Record, best: Record) -> float:
    weight = np.float64(task.weight)
    if fit.layout.has_sums:
        return formulas.two_class_gini_gain(best.score, weight)
    else:
        return formulas.gini_gain(best.score, weight, best.node_terms)


def class_penalty(fit: Fit, weight: float, class_weight: float) -> float:
    if fit.layout.has_sums:
        return formulas.two_class_penalty(weight, class_weight)
    else:
        return formulas.gini_penalty(weight, class_weight)
