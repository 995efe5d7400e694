"""Find a node's best split: draw features, fill and score their slots, and read off the winner."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import draw_feature, mark_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import FeatureScan
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.split.batch import BatchSize, draw_batch, fill_batch, scan_in
from fasttree_kernels.cpu.split.best_split import (
    beats,
    check_gain,
    find_best_cut,
    forget_split,
    take_cut,
)
from fasttree_kernels.cpu.split.categorical import search_categorical_features
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.random_cuts import read_random_split, score_random_cut
from fasttree_kernels.cpu.split.ranks import bin_of
from fasttree_kernels.cpu.split.scan import is_constant, scan_histogram
from fasttree_kernels.cpu.split.value_search import NO_LEADER, search_values
from fasttree_kernels.primitives import select
from fasttree_kernels.records import GrowthParams


@inlined
def _only_constants_fail(params: GrowthParams, forbids_splits: bool) -> bool:
    """Whether every feature that is not constant in a node has an allowed split."""
    has_no_limits = (params.min_weight_fraction == 0.0) & (params.min_samples_leaf == 1)
    return has_no_limits & (not forbids_splits)


@inlined
def score_ordered_features(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> None:
    """Give each feature of a filled batch its best `score`: -inf for categorical ones."""
    search = node.search
    only_constants_fail = _only_constants_fail(data.params, criterion.forbids_splits)
    for number in range(size.n_features):
        scan = scan_in(scratch.batch, size, number)
        if not search.has_parent_stat:
            search.parent_stat = criterion.layout.sum_node(criterion, node, node.histogram, scan)
            search.has_parent_stat = True
        if is_categorical(data.features, scan.feature):
            scan.score = -np.inf
            continue
        if search.skips_histogram:
            criterion.scan_rows(data, scratch, node, scan, size.n_features)
        else:
            scan_histogram(criterion, node, node.histogram, scan, scratch.lines)
        is_dead = scan.score == -np.inf
        if not only_constants_fail and is_dead:
            is_dead = is_constant(node, scan, scratch.lines)
        mark_feature(scratch.sampler, scan.feature, is_dead)
        criterion.rescore(data, scratch, node, scan, scan)
        criterion.apply_constraint(data, scratch, node, scan)


@inlined
def _read_best_split(
    bins: DenseBins, scratch: Scratch, node: OpenNode, scan: FeatureScan
) -> tuple[int, bool]:
    """Set the split's cut and threshold from a feature's best.

    Returns its place in the lines, and whether the threshold is left to `search_values`.
    """
    split = node.split
    place, slot, next_slot = find_best_cut(scratch.lines, scan)
    node.search.left_slot = slot
    node.search.right_slot = next_slot
    split.cut = bin_of(scratch.batch, scan, slot)
    split.threshold = np.inf
    if next_slot == scan.missing_slot:
        return place, False
    next_bin = bin_of(scratch.batch, scan, next_slot)
    node.search.right_bin = next_bin
    needs_values = bins.needs_values(scan.feature, split.cut, next_bin)
    if not needs_values:
        split.threshold = bins.threshold_between(scan.feature, split.cut, next_bin)
    return place, needs_values


@inlined
def keep_best_ordered_split(
    data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> int:
    """Let the features of a scored batch compete with the node's best split so far.

    Returns the winner's number if its cut must be refined, or else NO_LEADER.
    """
    split = node.split
    key = node.task.key
    is_random = data.params.random_thresholds
    winner = -1
    best_score = split.score
    best_rank = split.rank
    for number in range(size.n_features):
        scan = scan_in(scratch.batch, size, number)
        if is_random and not scan.is_ranked and scan.score > -np.inf:
            score_random_cut(data.bins, scratch.lines, key, scan)
        rank = formulas.tie_rank(key, scan.feature)
        wins = beats(scan.score, rank, best_score, best_rank)
        winner = select(wins, number, winner)
        best_rank = select(wins, rank, best_rank)
        best_score = select(scan.score > best_score, scan.score, best_score)
    if winner < 0:
        return NO_LEADER
    scan = scan_in(scratch.batch, size, winner)
    split.score = best_score
    split.rank = best_rank
    needs_values = False
    if is_random:
        place = read_random_split(data.bins, scratch.lines, scan, split)
    else:
        place, needs_values = _read_best_split(data.bins, scratch, node, scan)
    take_cut(data.features, scratch.lines, scan, place, split)
    return select(needs_values, winner, NO_LEADER)


@inlined
def begin_search(criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    node.search.n_read = 1
    node.search.has_parent_stat = False
    node.search.has_penalty = False
    node.search.skips_histogram = False
    criterion.begin_node(data, scratch, node)


@inlined
def search_node(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    first_draw: int,
    stop_draw: int,
    only_levels: bool,
) -> None:
    """Write a node's best split to `node.split`, whose score is -inf if there is none.

    Only the features of the draws first_draw:stop_draw are searched, so that threads can share a
    node. A search of all `max_features` draws goes on while all drawn features are constant.
    With `only_levels`, `node.split` is the best of the ordered features already.
    """
    layout = criterion.layout
    max_features = data.params.max_features
    may_draw_more = stop_draw - first_draw == max_features
    bins_per_row = 1 if data.params.random_thresholds else layout.ranked_bins_per_row

    if not only_levels:
        forget_split(node.split)
    begin_search(criterion, data, scratch, node)

    for position in range(first_draw):  # A draw depends on those before it.
        draw_feature(scratch.sampler, max_features, node.task.key, position)
    n_drawn = first_draw
    n_dead_if_all_constant = scratch.sampler.dead_log.length
    while n_drawn < stop_draw:
        n_drawn, size = draw_batch(
            layout, data, scratch, node, n_drawn, stop_draw, bins_per_row, only_levels
        )
        if not node.task.has_histogram or size.n_dense < size.n_features:
            fill_batch(layout, data, scratch, node, size)
        score_ordered_features(criterion, data, scratch, node, size)
        leader = keep_best_ordered_split(data, scratch, node, size)
        # Search categorical features last: most already lose to the best split, so their penalty
        # need not be computed.
        search_categorical_features(criterion, data, scratch, node, size)
        search_values(criterion, data, scratch, node, size, leader)
        n_dead_if_all_constant += size.n_features + size.n_zoomed
        all_are_constant = scratch.sampler.dead_log.length == n_dead_if_all_constant
        if n_drawn == stop_draw and may_draw_more and all_are_constant:
            stop_draw = min(stop_draw + 1, data.bins.n_features)
    undo_draws(scratch.sampler, max_features, n_drawn)
    check_gain(criterion, data.params, node)
