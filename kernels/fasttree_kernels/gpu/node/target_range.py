"""The range of a node's targets.

With one output, a task's `lowest` and `highest` are its extreme targets. With several, they are 0
and the greatest difference from its first row. Either way they are equal only if the node is pure.
They are stored as integers, since only those have an atomic minimum and maximum.

Other records keep the range of a feature's values in two fields of the same names.
"""

import numpy as np

from fasttree_kernels.gpu.compiler.language import WARP, Record, atomic_max_to, atomic_min_to
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_max, warp_min
from fasttree_kernels.gpu.node.rows import target_of
from fasttree_kernels.gpu.node.state import INT_MAX, Fit
from fasttree_kernels.primitives import bits_of, float_of


def ordered_bits(bits: int) -> int:
    """Map a float's bits to an integer of the same order, or back."""
    return bits ^ ((bits >> 63) & INT_MAX)


def lowest_of(task: Record) -> float:
    return float_of(ordered_bits(task.lowest))


def highest_of(task: Record) -> float:
    return float_of(ordered_bits(task.highest))


def is_pure(task: Record) -> bool:
    return lowest_of(task) == highest_of(task)


def clear_range(task: Record) -> None:
    task.lowest = INT_MAX
    task.highest = -INT_MAX


def take_into_range(task: Record, lowest: float, highest: float) -> None:
    """Widen a range from one thread. Others may do so at once."""
    atomic_min_to(task.lowest, ordered_bits(bits_of(lowest)))
    atomic_max_to(task.highest, ordered_bits(bits_of(highest)))


def widen_range(task: Record, lowest: float, highest: float) -> None:
    """Widen a task's range by the extremes that the lanes of one warp have seen."""
    lowest = warp_min(lowest)
    highest = warp_max(highest)
    if lane_number() == 0 and lowest <= highest:
        take_into_range(task, lowest, highest)


def measure_outputs(fit: Fit, task: Record, start: int, stop: int) -> None:
    """For several outputs: one warp widens a task's range by its entries within start:stop."""
    widest = -np.inf
    for entry in range(max(start, task.start) + lane_number(), min(stop, task.stop), WARP):
        for output in range(fit.targets.n_outputs):
            first = target_of(fit, task.buffer + task.start, output)
            gap = target_of(fit, task.buffer + entry, output) - first
            widest = max(widest, max(gap, -gap) + 0.0)  # Adding 0 turns -0 into 0.
    widen_range(task, 0.0, widest)
