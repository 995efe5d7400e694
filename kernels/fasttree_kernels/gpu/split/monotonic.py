"""Monotonic constraints."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit


def direction_of(fit: Fit, feature: int) -> float:
    """1 if the prediction must not fall as the feature rises, -1 if it must not rise, else 0."""
    return np.float64(fit.params.directions[feature])


def side_value(task: Record, weight: float, part: float) -> float:
    """What one side would predict, from its sum or the weight of its second class."""
    return formulas.side_value(weight, part, task.centre, task.target_scale, task.sum_scale)
