"""Entropy, in bits."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.rows import count_outputs
from fasttree_kernels.gpu.node.state import Fit

SUMS_TWO_CLASSES = False


def class_term(weight: float) -> float:
    return formulas.entropy_term(weight)


def score(fit: Fit, candidate: Record, left_weight: float, right_weight: float) -> float:
    n_outputs = np.float64(count_outputs(fit))
    return formulas.entropy_score(
        left_weight, candidate.left_terms, right_weight, candidate.right_terms, n_outputs
    )


def unsplit_score(fit: Fit, task: Record, candidate: Record) -> float:
    n_outputs = np.float64(count_outputs(fit))
    return formulas.unsplit_entropy_score(np.float64(task.weight), candidate.node_terms, n_outputs)


def gain(fit: Fit, task: Record, best: Record) -> float:
    n_outputs = np.float64(count_outputs(fit))
    return formulas.entropy_gain(best.score, np.float64(task.weight), best.node_terms, n_outputs)


def class_penalty(fit: Fit, weight: float, class_weight: float) -> float:
    return formulas.entropy_penalty(weight)
