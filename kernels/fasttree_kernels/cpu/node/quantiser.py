"""Decide whether a node may split, and give it the scales that make its sums fixed-point.

A child inherits its parent's scales until they have lost too many bits. docs/arithmetic.md
explains them. The Dask driver calls some of these functions from Python.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import implements, only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.node.records import RowEntry, Task
from fasttree_kernels.cpu.node.rows import NodeRows, Vector, max_weight_of
from fasttree_kernels.cpu.node.state import FitData, Quantiser
from fasttree_kernels.records import GrowthParams

# Whether a node's targets differ, their centre, and their radius. A measurement stops early once
# the radius is above `enough`.
TargetRange = tuple[bool, float, float]


@implements(Quantiser)
class CentredQuantiser:
    """Centre the targets, which saves bits. It suits criteria that no shift of them changes."""

    count_bits: int

    @inlined
    def centre_and_radius(self, lowest: float, highest: float) -> tuple[float, float]:
        return formulas.centre(lowest, highest), formulas.radius(lowest, highest)

    @inlined
    def output_centre(self, target: float) -> float:
        return target

    @inlined
    def fixed_sum(self, task: Task, target: Vector, centre: float, weight: Vector) -> Vector:
        return formulas.fixed_sum(target, weight, centre, task.target_scale, task.sum_scale)


@inlined
def fixed_weight_of(float_weights: np.ndarray, task: Task, entry: RowEntry) -> int:
    if len(float_weights):
        return formulas.fixed_weight(get(float_weights, entry.row), task.weight_scale)
    return np.int64(entry.weight)


@inlined
def _centre_of_one(data: FitData, task: Task, output: int) -> float:
    return task.centre


@only_with("data.targets.values", otherwise=_centre_of_one)
@inlined
def centre_of(data: FitData, task: Task, output: int) -> float:
    """Where a node's scales centre one output."""
    n_outputs = data.targets.n_outputs
    if n_outputs == 1:
        return task.centre
    target = get(data.targets.values, task.centre_row * n_outputs + output)
    return data.quantiser.output_centre(target)


@inlined
def _measure_one_output(data: FitData, rows: NodeRows, enough: float) -> TargetRange:
    lowest = highest = get(rows.entries, 0).target
    for position in range(1, rows.n_rows):
        target = get(rows.entries, position).target
        if target < lowest or target > highest:
            lowest = min(lowest, target)
            highest = max(highest, target)
            _, radius = data.quantiser.centre_and_radius(lowest, highest)
            if radius > enough:  # Mostly so after two rows.
                break
    centre, radius = data.quantiser.centre_and_radius(lowest, highest)
    return lowest < highest, centre, radius


@only_with("data.targets.values", otherwise=_measure_one_output)
@inlined
def _measure_targets(data: FitData, rows: NodeRows, enough: float) -> TargetRange:
    """Several outputs share one radius, and are measured from the node's first row."""
    targets = data.targets
    if targets.n_outputs == 1:
        return _measure_one_output(data, rows, enough)
    first_entry = get(rows.entries, 0)
    first_radius = 0.0
    for output in range(targets.n_outputs):
        target = targets.value(first_entry, output)
        first_radius = max(first_radius, target - data.quantiser.output_centre(target))
    max_gap = 0.0
    for position in range(1, rows.n_rows):
        entry = get(rows.entries, position)
        for output in range(targets.n_outputs):
            gap = targets.value(entry, output) - targets.value(first_entry, output)
            max_gap = max(max_gap, max(gap, -gap))
        if max_gap > 0.0 and max_gap + first_radius > enough:
            break
    return max_gap > 0.0, 0.0, max_gap + first_radius


@inlined
def _scale_float_weights(weights: np.ndarray, count_bits: int, rows: NodeRows) -> None:
    """Set a node's `weight_scale`, and its `weight` on that scale."""
    max_weight = max_weight_of(weights, rows)
    coarse_total = 0
    for position in range(rows.n_rows):
        weight = get(weights, get(rows.entries, position).row)
        coarse_total += formulas.coarse_weight(weight, max_weight)
    scale = formulas.weight_scale(max_weight, coarse_total, count_bits)
    total = 0
    for position in range(rows.n_rows):
        total += formulas.fixed_weight(get(weights, get(rows.entries, position).row), scale)
    rows.task.weight_scale = scale
    rows.task.weight = total


@inlined
def is_closed(params: GrowthParams, task: Task) -> bool:
    """Whether a node is too deep or too small to split."""
    return task.depth >= params.max_depth or task.stop - task.start < params.min_samples_split


@inlined
def needed_radius(data: FitData, task: Task) -> float:
    """A node keeps its scales if the radius of its targets is above this."""
    if task.weight_scale == 0.0:
        return np.inf
    has_float_weights = len(data.targets.float_weights) > 0
    if has_float_weights and formulas.stale_weight(task.weight, data.quantiser.count_bits):
        return np.inf
    if data.targets.n_classes:
        return 0.0
    return formulas.stale_radius(task.weight, task.target_scale, task.sum_scale)


@inlined
def scale_targets(data: FitData, task: Task, centre: float, radius: float) -> None:
    """Complete a node's new scales, once its `weight_scale` and `weight` are set."""
    task.has_histogram = False  # An inherited one is on the old scales.
    task.centre = 0.0
    task.target_scale = 1.0
    task.sum_scale = 1.0
    if data.targets.n_classes == 0:
        if len(data.targets.float_weights):
            task.sum_scale = formulas.float_sum_scale(task.weight)
        task.centre = centre
        task.target_scale = formulas.target_scale(radius, task.weight, task.sum_scale)
    if task.depth == 0:
        task.root_weight = task.weight / task.weight_scale


@inlined
def open_node(data: FitData, rows: NodeRows) -> bool:
    """Whether a node may split. If so, it is left with scales that have enough bits.

    A root must come with its total integer weight.
    """
    task = rows.task
    if is_closed(data.params, task):
        return False
    min_radius = needed_radius(data, task)
    enough = 0.0 if data.targets.n_classes else min_radius  # Classes need only differ.
    targets_differ, centre, radius = _measure_targets(data, rows, enough)
    if not targets_differ or radius > min_radius:
        return targets_differ
    task.weight_scale = 1.0
    task.centre_row = get(rows.entries, 0).row
    if len(data.targets.float_weights):
        _scale_float_weights(data.targets.float_weights, data.quantiser.count_bits, rows)
    scale_targets(data, task, centre, radius)
    return True
