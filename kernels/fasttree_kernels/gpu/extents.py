"""How far a node's targets reach.

With one output a task's `lowest` and `highest` are its extreme targets. With several they are 0
and the greatest difference from its first row. Either way they are equal only if it is pure.
"""

import numpy as np

from fasttree_kernels.gpu.compiler.language import WARP, atomic_max_to, atomic_min_to
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_max, warp_min
from fasttree_kernels.gpu.state import LAST, Fit, Record
from fasttree_kernels.gpu.targets import target_of
from fasttree_kernels.primitives import bits_of, float_of


def ordered_bits(bits: int) -> int:
    """Map a float's bits to an integer of the same order, or back."""
    return bits ^ ((bits >> 63) & LAST)


def lowest_of(task: Record) -> float:
    return float_of(ordered_bits(task.lowest))


def highest_of(task: Record) -> float:
    return float_of(ordered_bits(task.highest))


def widen_extent(task: Record, lowest: float, highest: float) -> None:
    """Take a warp's extremes into a task."""
    lowest = warp_min(lowest)
    highest = warp_max(highest)
    if lane_number() == 0 and lowest <= highest:
        atomic_min_to(task.lowest, ordered_bits(bits_of(lowest)))
        atomic_max_to(task.highest, ordered_bits(bits_of(highest)))


def measure_outputs(fit: Fit, task: Record, start: int, stop: int) -> None:
    """Widen a task by those of the items start:stop that are its own, with one warp."""
    widest = -np.inf
    for item in range(max(start, task.start) + lane_number(), min(stop, task.stop), WARP):
        for output in range(fit.n_outputs):
            first = target_of(fit, task.buffer + task.start, output)
            gap = target_of(fit, task.buffer + item, output) - first
            widest = max(widest, max(gap, -gap) + 0.0)
    widen_extent(task, 0.0, widest)
