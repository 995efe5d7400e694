"""Score every split of one feature's histogram, four slots at a time."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import address_of
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, splat, store
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, ScoreLines, Scratch
from fasttree_kernels.cpu.node.vectors import first_above, max_lane
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select


@inlined
def describe_node(
    data: FitData, scratch: Scratch, rows: NodeRows, n_planes: int, kept_histogram: np.ndarray
) -> OpenNode:
    """Gather what a search needs of a node that has scales. The caller bundles it."""
    task = rows.task
    params = data.params
    min_child_weight = params.min_weight_fraction * task.root_weight * task.weight_scale
    # Where rows are not counted, either each weighs 1 or a child needs only one.
    weight_of_min_rows = 1.0 if data.quantiser.count_bits else np.float64(params.min_samples_leaf)
    return OpenNode(
        task=address_of(task),
        rows=rows,
        n_rows=rows.n_rows + scratch.window.state.n_hidden,
        histogram=kept_histogram if task.has_histogram else scratch.batch.histogram,
        planes=scratch.planes,
        search=address_of(scratch.search),
        split=address_of(scratch.split),
        n_planes=n_planes,
        n_outputs=data.targets.n_outputs,
        weight=np.float64(task.weight),
        min_child_weight=max(min_child_weight, weight_of_min_rows),
        min_child_rows=params.min_samples_leaf,
    )


@inlined
def score_four_splits(
    criterion: Criterion, node: OpenNode, weight_stats: Vector, left: Vector, right: Vector
) -> tuple[Vector, Vector]:
    """The scores and left weights of four splits, from what `Layout.advance` returns.

    A split that leaves a child too little weight or too few rows scores -inf.
    """
    count_bits = criterion.layout.count_bits
    left_weight = to_float(weight_stats >> count_bits)
    right_weight = node.weight - left_weight
    lighter = select(left_weight < right_weight, left_weight, right_weight)
    scores = criterion.score(node, left_weight, left, right_weight, right)
    scores = select(lighter >= node.min_child_weight, scores, -np.inf)
    if count_bits:
        left_rows = weight_stats & ((1 << count_bits) - 1)
        max_left_rows = node.n_rows - node.min_child_rows
        # Strict comparisons of integer vectors take one instruction.
        has_rows = (left_rows > node.min_child_rows - 1) & (left_rows < max_left_rows + 1)
        scores = select(has_rows, scores, -np.inf)
    return scores, left_weight


@inlined
def scan_histogram(
    criterion: Criterion,
    node: OpenNode,
    histogram: np.ndarray,
    scan: FeatureScan,
    lines: ScoreLines,
) -> None:
    """Write a feature's scores and left weights to `lines`, and its best score to `scan`.

    The first pass leaves NaN, which is in the last slot, on the right. If the node holds NaN, a
    second pass starts with it on the left. Otherwise `scan.missing_slot` becomes NO_SLOT.
    The node must have its `parent_stat`.
    """
    layout = criterion.layout
    first_slot = scan.first_slot
    stop_slot = first_slot + scan.n_slots
    scores = lines.scores
    left_weights = lines.left_weights
    best = splat(-np.inf, 4)
    start_slot = NO_SLOT
    while True:
        start_weight, running = layout.begin_scan(criterion, node, histogram, start_slot)
        is_second_pass = start_slot >= 0
        if is_second_pass and start_weight == 0:
            scan.missing_slot = NO_SLOT
            break
        # The second pass counts NaN's slot twice. That leaves no weight on the right: no split.
        for slot in range(first_slot, stop_slot, 4):
            running, weight_stats, left, right = layout.advance(
                criterion, node, histogram, slot, running
            )
            score, left_weight = score_four_splits(criterion, node, weight_stats, left, right)
            best = select(best > score, best, score)
            store(scores, slot, score)
            store(left_weights, slot, left_weight)
        if is_second_pass or scan.missing_slot == NO_SLOT:
            break
        start_slot = first_slot + scan.missing_slot
        scores = after(scores, lines.missing_left)
        left_weights = after(left_weights, lines.missing_left)
    scan.score = max_lane(best)


@inlined
def is_constant(node: OpenNode, scan: FeatureScan, lines: ScoreLines) -> bool:
    """Whether one slot of a scanned feature holds all of the node's rows."""
    left_weights = after(lines.left_weights, scan.first_slot)
    return get(left_weights, first_above(left_weights, 0, 0.0)) == node.weight
