"""Strike out the splits of a scored feature that break its monotonic constraint."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, lane, load, splat, store
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan, Split, Task
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, ScoreLines, Scratch
from fasttree_kernels.cpu.node.vectors import max_lane, running_sums
from fasttree_kernels.cpu.split.feature_types import direction_of
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Features


@inlined
def strike_splits(
    lines: ScoreLines,
    task: Task,
    direction: int,
    places: tuple[int, int],
    left_values: Vector,
    right_values: Vector,
) -> Vector:
    """Apply a constraint to four splits whose sides have these values; return their scores.

    `places` is the first of their slots, and its place in `lines`: another, if NaN goes left.
    """
    slot, place = places
    is_allowed = formulas.keeps_order(
        left_values, right_values, np.float64(direction), task.lower, task.upper
    )
    # NaN alone may only go right, but empty first slots would offer it on the left too.
    is_allowed = is_allowed & (load(lines.left_weights, slot, 4) > 0.0)
    scores = select(is_allowed, load(lines.scores, place, 4), -np.inf)
    store(lines.scores, place, scores)
    store(lines.middles, place, formulas.centre(left_values, right_values))
    return scores


@only_with("data.features")
@inlined
def constrain_means(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, scan: FeatureScan
) -> None:
    """`Criterion.apply_constraint` for sides whose value is a mean, or the second class's share."""
    direction = direction_of(data.features, scan.feature)
    if direction == 0 or scan.score == -np.inf:
        return
    layout = criterion.layout
    lines = scratch.lines
    task = node.task
    histogram = scratch.batch.histogram if scan.is_window else node.histogram
    node_sum = layout.node_sum(node)
    centre = task.centre
    scale = task.target_scale
    sum_scale = task.sum_scale
    best = splat(-np.inf, 4)
    for missing_goes_left in range(1 + (scan.missing_slot != NO_SLOT)):
        passed_sum = 0
        if missing_goes_left:
            passed_sum = lane(layout.load_sums(histogram, scan.first_slot + scan.missing_slot), 0)
        for slot in range(scan.first_slot, scan.first_slot + scan.n_slots, 4):
            place = missing_goes_left * lines.missing_left + slot
            sums = running_sums(layout.load_sums(histogram, slot)) + passed_sum
            passed_sum = lane(sums, 3)
            left_sum = formulas.to_float(sums)
            left_weight = load(lines.left_weights, place, 4)
            right_sum = node_sum - left_sum
            right_weight = node.weight - left_weight
            left = formulas.side_value(left_weight, left_sum, centre, scale, sum_scale)
            right = formulas.side_value(right_weight, right_sum, centre, scale, sum_scale)
            scores = strike_splits(lines, task, direction, (slot, place), left, right)
            best = select(best > scores, best, scores)
    scan.score = max_lane(best)


@only_with("features")
@inlined
def note_constraint(features: Features, lines: ScoreLines, place: int, split: Split) -> None:
    """Set the `direction` and `middle` of the split that was scored at a place in `lines`."""
    split.direction = direction_of(features, split.feature)
    if split.direction:
        split.middle = get(lines.middles, place)
