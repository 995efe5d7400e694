"""Search categorical features: put the levels in order, and scan them like an ordered feature.

Many levels can fit noise, so such a split competes by its score less a cardinality penalty.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get
from fasttree_kernels.cpu.node.feature_sampling import mark_feature
from fasttree_kernels.cpu.node.interfaces import NO_PLANE, Criterion
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.state import FitData, LevelScratch, OpenNode, Scratch
from fasttree_kernels.cpu.split.batch import BatchSize, fill_skipped_feature, scan_in
from fasttree_kernels.cpu.split.best_split import beats
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.level_order import (
    BIN_ORDER,
    copy_in_order,
    list_levels,
    order_levels,
)
from fasttree_kernels.cpu.split.level_sides import write_level_sides
from fasttree_kernels.cpu.split.penalty import node_concentration
from fasttree_kernels.cpu.split.scan import scan_histogram


@inlined
def _keep_if_best(
    criterion: Criterion,
    scratch: Scratch,
    node: OpenNode,
    scan: FeatureScan,
    score: float,
    first_cut: int,
    n_penalised: int,
) -> None:
    """Let a split of the latest order compete, penalised as if it had `n_penalised` levels.

    It is the first from `first_cut` on that has this score.
    """
    split = node.split
    search = node.search
    penalised = formulas.penalised_score(
        score, n_penalised, search.concentration, search.penalty, criterion.unsplit_score(node)
    )
    rank = formulas.tie_rank(node.task.key, scan.feature)
    # Two orders of one feature have the same rank, and tie by their raw scores.
    is_better_order = penalised == split.score and rank == split.rank and score > split.raw_score
    if not (beats(penalised, rank, split.score, split.rank) or is_better_order):
        return
    levels: LevelScratch = scratch.levels
    first_slot = levels.ordered.first_slot
    cut = first_cut
    while get(scratch.lines.scores, first_slot + cut) != score:
        cut += 1
    split.score = penalised
    split.raw_score = score
    split.rank = rank
    split.feature = scan.feature
    split.is_categorical = True
    split.direction = 0
    split.left_weight = get(scratch.lines.left_weights, first_slot + cut)
    write_level_sides(levels, scratch.batch, scan, node.rows.n_rows, cut, scratch.level_sides)


@inlined
def _search_feature(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, scan: FeatureScan
) -> None:
    """Let the best split in each order of a feature's levels compete with the node's best."""
    layout = criterion.layout
    levels: LevelScratch = scratch.levels
    search = node.search
    if search.skips_histogram:
        fill_skipped_feature(criterion, data, scratch, node, scan)
    n_levels = list_levels(layout, node, scan, levels)
    mark_feature(scratch.sampler, scan.feature, n_levels < 2)
    if n_levels < 2:
        return
    ordered = levels.ordered
    ordered.n_slots = n_levels
    ordered.missing_slot = NO_SLOT  # NaN is a level like any other.
    n_orders = 0
    first_plane = plane = layout.next_order_plane(node, n_orders, 0)
    while plane != NO_PLANE:
        order_levels(layout, node, scan, plane, levels)
        copy_in_order(layout, node, scan, levels, scratch.batch.histogram)
        scan_histogram(criterion, node, scratch.batch.histogram, ordered, scratch.lines)
        criterion.rescore(data, scratch, node, scan, ordered)

        score = ordered.score
        first_cut = 0
        if data.params.random_thresholds:
            first_cut = formulas.random_level_cut(node.task.key, scan.feature, n_levels)
            score = get(after(scratch.lines.scores, ordered.first_slot), first_cut)
        if score > -np.inf and score >= node.split.score:  # The penalty can only lower it.
            if not search.has_penalty:
                search.penalty = criterion.penalty(data, node, first_plane)
                search.concentration = node_concentration(data.targets.float_weights, node)
                search.has_penalty = True
            n_penalised = formulas.FEW_LEVELS if plane == BIN_ORDER else n_levels
            _keep_if_best(criterion, scratch, node, scan, score, first_cut, n_penalised)

        if plane == BIN_ORDER or data.params.random_thresholds:
            return
        n_orders += 1
        plane = layout.next_order_plane(node, n_orders, plane)
        if plane == NO_PLANE and n_levels > formulas.FEW_LEVELS:
            plane = BIN_ORDER


@only_with("data.features")
@inlined
def search_categorical_features(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> None:
    """Let the categorical features of a filled batch compete with the node's best split so far."""
    for number in range(size.n_features):
        scan = scan_in(scratch.batch, size, number)
        if is_categorical(data.features, scan.feature):
            _search_feature(criterion, data, scratch, node, scan)
