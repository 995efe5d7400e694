"""A row entry's weight and targets. `entry` counts through both buffers."""

import numpy as np

from fasttree_kernels.gpu.node.state import Fit


def count_outputs(fit: Fit) -> int:
    """A constant 1 for a single output, so that loops over the outputs vanish."""
    if fit.targets.is_multi_output:
        return fit.targets.n_outputs
    else:
        return 1


def row_target(fit: Fit, row: int, output: int) -> float:
    return np.float64(fit.targets.values[np.int64(row) * fit.targets.n_outputs + output])


def target_of(fit: Fit, entry: int, output: int) -> float:
    """A single output travels with the entries; several are looked up by row."""
    if fit.targets.is_multi_output:
        return row_target(fit, fit.scratch.rows[entry], output)
    else:
        return np.float64(fit.scratch.targets[entry])


def class_of(fit: Fit, entry: int, output: int) -> int:
    if fit.targets.is_multi_output:
        return np.int64(target_of(fit, entry, output))
    else:
        return np.int64(fit.scratch.targets[entry])


def weight_index(fit: Fit, entry: int) -> int:
    """Entries that all weigh 1 share element 0, so that their weights need not be moved."""
    return entry * fit.targets.has_weights


def weight_of(fit: Fit, entry: int) -> float:
    """As it is stored: int32 or float64."""
    return fit.scratch.weights[weight_index(fit, entry)]
