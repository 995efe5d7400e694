"""When a node can split, and its fixed-point frame."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.grow.rows import heaviest_of, output_of, row_of, target_of, weight_of
from fasttree_kernels.cpu.grow.state import Data, by_field
from fasttree_kernels.records import GrowthParams

# Whether a node's targets differ, their centre, and their radius or else one that is `enough`.
Extent = tuple[bool, float, float]


@inlined
def _scale_weights(weights: np.ndarray, count_bits: int, items: np.ndarray, task: Any) -> None:
    heaviest = heaviest_of(weights, items, task.start, task.stop)
    coarse_total = 0
    for item in range(task.start, task.stop):
        coarse_total += formulas.coarse_weight(weight_of(weights, items, item), heaviest)
    scale = formulas.weight_scale(heaviest, coarse_total, count_bits)
    total = 0
    for item in range(task.start, task.stop):
        total += formulas.fixed_weight(weight_of(weights, items, item), scale)
    task.weight_scale = scale
    task.weight = total


@inlined
def _measure_one(data: Data, items: np.ndarray, task: Any, enough: float) -> Extent:
    lowest = highest = target_of(items, task.start)
    radius = 0.0
    for item in range(task.start + 1, task.stop):
        target = target_of(items, item)
        if target < lowest or target > highest:
            lowest = min(lowest, target)
            highest = max(highest, target)
            radius = highest if data.is_rate else formulas.radius(lowest, highest)
            if radius > enough:  # Mostly so after two rows.
                break
    return lowest < highest, 0.0 if data.is_rate else formulas.centre(lowest, highest), radius


def _measure_several(data: Data, items: np.ndarray, task: Any, enough: float) -> Extent:
    if data.n_outputs == 1:
        return _measure_one(data, items, task, enough)
    widest = offset = 0.0
    if data.is_rate:
        for output in range(data.n_outputs):
            offset = max(offset, output_of(data, items, task.start, output))
    for item in range(task.start + 1, task.stop):
        for output in range(data.n_outputs):
            gap = output_of(data, items, item, output) - output_of(data, items, task.start, output)
            widest = max(widest, max(gap, -gap))
        if widest > 0.0 and widest + offset > enough:
            break
    return widest > 0.0, 0.0, widest + offset


_measure = by_field("targets", _measure_several, _measure_one)


@inlined
def is_closed(params: GrowthParams, task: Any) -> bool:
    return task.depth >= params.max_depth or task.stop - task.start < params.min_samples_split


@inlined
def needed_radius(n_classes: int, data: Data, task: Any) -> float:
    """A node keeps its frame if the radius of its targets is above this."""
    is_real = len(data.weights) > 0
    if task.weight_scale == 0.0 or (
        is_real and formulas.stale_weight(task.weight, data.count_bits)
    ):
        return np.inf
    if n_classes:
        return 0.0
    return formulas.stale_radius(task.weight, task.target_scale, task.sum_scale)


@inlined
def frame_targets(n_classes: int, data: Data, task: Any, centre: float, radius: float) -> None:
    """Complete a new frame, whose `weight_scale` and `weight` are set."""
    task.has_histogram = 0
    task.centre = 0.0
    task.target_scale = 1.0
    task.sum_scale = 1.0
    if n_classes == 0:
        if len(data.weights):
            task.sum_scale = formulas.float_sum_scale(task.weight)
        task.centre = centre
        task.target_scale = formulas.target_scale(radius, task.weight, task.sum_scale)
    if task.depth == 0:
        task.root_weight = task.weight / task.weight_scale


@inlined
def open_node(
    n_classes: int, data: Data, params: GrowthParams, items: np.ndarray, task: Any
) -> bool:
    """Whether a node may split. If so, it is left with a frame that has enough bits.

    A root comes with its total whole weight.
    """
    if is_closed(params, task):
        return False
    needed = needed_radius(n_classes, data, task)
    is_mixed, centre, radius = _measure(data, items, task, 0.0 if n_classes else needed)
    if not is_mixed or radius > needed:
        return is_mixed
    task.weight_scale, task.centre_row = 1.0, row_of(items, task.start)
    if len(data.weights):
        _scale_weights(data.weights, data.count_bits, items, task)
    frame_targets(n_classes, data, task, centre, radius)
    return True
