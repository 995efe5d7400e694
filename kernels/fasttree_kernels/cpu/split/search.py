"""Find a node's best split: draw features, fill and score their slots, and read off the winner."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, bit_mask, get, load, lowest_bit
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import draw_feature, mark_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan, Split
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import first_above
from fasttree_kernels.cpu.split.batch import BatchSize, draw_batch, fill_batch, scan_in
from fasttree_kernels.cpu.split.best_split import NO_SPLIT_RANK, beats, check_gain
from fasttree_kernels.cpu.split.categorical import search_categorical_features
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.monotonic import note_constraint
from fasttree_kernels.cpu.split.random_cuts import read_random_split, score_random_cut
from fasttree_kernels.cpu.split.ranks import bin_of
from fasttree_kernels.cpu.split.scan import scan_histogram
from fasttree_kernels.primitives import select


@inlined
def _failure_lasts(data: FitData, forbids_splits: bool) -> bool:
    """Whether a feature that has no allowed split in a node has none in its descendants either.

    Another random cut may pass a limit that this one fails. So may float weights, once they are
    rounded on new scales.
    """
    params = data.params
    has_no_min_weight = params.min_weight_fraction == 0.0
    if params.random_thresholds:
        return has_no_min_weight & (params.min_samples_leaf == 1) & (not forbids_splits)
    return has_no_min_weight | (len(data.targets.float_weights) == 0)


@inlined
def _score_ordered_features(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> None:
    """Give each feature of a filled batch its best `score`: -inf for categorical ones."""
    search = node.search
    failure_lasts = _failure_lasts(data, criterion.forbids_splits)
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
        mark_feature(scratch.sampler, scan.feature, (scan.score == -np.inf) & failure_lasts)
        criterion.rescore(data, scratch, node, scan, scan)
        criterion.apply_constraint(data, scratch, node, scan)


@inlined
def _read_best_split(bins: DenseBins, scratch: Scratch, scan: FeatureScan, split: Split) -> int:
    """Fill in the first split that has the best score, NaN right before left.

    Returns its place in `scratch.lines`.
    """
    lines = scratch.lines
    first_place = scan.first_slot
    slot = 0
    while True:
        matches = bit_mask(load(lines.scores, first_place + slot, 4) == split.score)
        if matches:
            break
        slot += 4
        if slot >= scan.n_slots:
            first_place += lines.missing_left
            slot = 0
    slot += lowest_bit(matches)
    split.missing_goes_left = first_place != scan.first_slot
    split.cut = bin_of(scratch.batch, scan, slot)
    # The next occupied slot is the first at which the left weight grows.
    left_weights = after(lines.left_weights, scan.first_slot)
    next_slot = first_above(left_weights, slot, get(left_weights, slot))
    split.threshold = np.inf
    if next_slot != scan.missing_slot:
        next_bin = bin_of(scratch.batch, scan, next_slot)
        split.threshold = bins.threshold_between(scan.feature, split.cut, next_bin)
    return first_place + slot


@inlined
def _keep_best_ordered_split(
    data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> None:
    """Let the features of a scored batch compete with the node's best split so far."""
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
        return
    scan = scan_in(scratch.batch, size, winner)
    split.score = best_score
    split.rank = best_rank
    split.feature = scan.feature
    split.is_categorical = False
    split.has_missing = scan.missing_slot != NO_SLOT
    if is_random:
        place = read_random_split(data.bins, scratch.lines, scan, split)
    else:
        place = _read_best_split(data.bins, scratch, scan, split)
    split.left_weight = get(scratch.lines.left_weights, place)
    note_constraint(data.features, scratch.lines, place, split)


@inlined
def search_node(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    first_draw: int,
    stop_draw: int,
) -> None:
    """Write a node's best split to `node.split`, whose score is -inf if there is none.

    Only the features of the draws first_draw:stop_draw are searched, so that threads can share a
    node. A search of all `max_features` draws goes on until some feature can split.
    """
    layout = criterion.layout
    max_features = data.params.max_features
    may_draw_more = stop_draw - first_draw == max_features
    bins_per_row = 1 if data.params.random_thresholds else layout.ranked_bins_per_row

    node.split.score = -np.inf
    node.split.rank = NO_SPLIT_RANK
    node.search.has_parent_stat = False
    node.search.has_penalty = False
    node.search.skips_histogram = False
    criterion.begin_node(data, scratch, node)

    for position in range(first_draw):  # A draw depends on those before it.
        draw_feature(scratch.sampler, max_features, node.task.key, position)
    n_drawn = first_draw
    while n_drawn < stop_draw:
        n_drawn, size = draw_batch(data, scratch, node, n_drawn, stop_draw, bins_per_row)
        if not node.task.has_histogram:
            fill_batch(layout, data, scratch, node, size)
        _score_ordered_features(criterion, data, scratch, node, size)
        _keep_best_ordered_split(data, scratch, node, size)
        # Search categorical features last: most already lose to the best split, so their penalty
        # need not be computed.
        search_categorical_features(criterion, data, scratch, node, size)
        if n_drawn == stop_draw and may_draw_more and node.split.score == -np.inf:
            stop_draw = min(stop_draw + 1, data.bins.n_features)
    undo_draws(scratch.sampler, max_features, n_drawn)
    check_gain(criterion, data.params, node)
