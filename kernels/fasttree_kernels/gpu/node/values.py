"""The only code that knows how the values of lossy features are stored."""

import numpy as np

from fasttree_kernels.gpu.compiler.language import Record, read_number
from fasttree_kernels.gpu.node.state import NONE, Fit


def has_values(fit: Fit, feature: int) -> bool:
    """Whether a feature is lossy and its values are at hand."""
    if fit.values.are_at_hand:
        return fit.values.vectors[feature].number_type != NONE
    else:
        return False


def splits_by_value(fit: Fit, task: Record) -> bool:
    """Whether a node has a split, and its feature has values."""
    return task.feature >= 0 and has_values(fit, max(task.feature, 0))


def value_of(fit: Fit, row: int, feature: int) -> float:
    vector = fit.values.vectors[feature]
    return read_number(vector.address + np.int64(row) * vector.stride, vector.number_type)
