"""An item's weight and targets, real and in fixed point."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.state import Fit, Record


def count_outputs(fit: Fit) -> int:
    if fit.has_outputs:
        return fit.n_outputs
    else:
        return 1


def row_target(fit: Fit, row: int, output: int) -> float:
    return np.float64(fit.targets[np.int64(row) * fit.n_outputs + output])


def target_of(fit: Fit, item: int, output: int) -> float:
    """A single output travels with the items; several are looked up by row."""
    if fit.has_outputs:
        return row_target(fit, fit.item_rows[item], output)
    else:
        return np.float64(fit.item_targets[item])


def class_of(fit: Fit, item: int, output: int) -> int:
    if fit.has_outputs:
        return np.int64(target_of(fit, item, output))
    else:
        return np.int64(fit.item_targets[item])


def centre_of(fit: Fit, task: Record, output: int) -> float:
    if fit.has_outputs and not fit.is_poisson:
        return row_target(fit, task.centre_row, output)
    else:
        return task.centre


def weight_of(fit: Fit, item: int) -> Any:
    """Items that all weigh 1 share one entry, which saves moving their weights."""
    return fit.item_weights[item * fit.has_weights]


def fixed_weight_of(fit: Fit, task: Record, item: int) -> int:
    if fit.float_weights:
        return formulas.fixed_weight(weight_of(fit, item), task.weight_scale)
    else:
        return np.int64(weight_of(fit, item))


def weight_lane(fit: Fit, weight: int) -> int:
    return (weight << fit.count_bits) + min(fit.count_bits, 1)


def sum_lane(fit: Fit, task: Record, item: int, output: int, weight: int) -> int:
    target = target_of(fit, item, output)
    if fit.is_poisson:
        return formulas.fixed_poisson_sum(target, weight, task.target_scale, task.sum_scale)
    else:
        centre = centre_of(fit, task, output)
        return formulas.fixed_sum(target, weight, centre, task.target_scale, task.sum_scale)
