"""Find a node's best random split, a group of features at a time."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    gather,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    shuffle,
)
from fasttree_kernels.cpu.extra.cuts import CutScratch, Tiers, draw_cuts
from fasttree_kernels.cpu.extra.groups import N_LANES, copy_codes, draw_group, is_in
from fasttree_kernels.cpu.extra.sums import LeftSums, add_left_rows
from fasttree_kernels.cpu.node.feature_sampling import mark_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.split.best_split import beats, check_gain, forget_split
from fasttree_kernels.cpu.split.scan import score_four_splits
from fasttree_kernels.primitives import select

# What a feature offers, in the order that breaks ties. Only the first applies without NaN.
_MISSING_RIGHT, _MISSING_ALONE, _MISSING_LEFT = range(3)


class Lanes(NamedTuple):
    """What one thread needs to search in lanes."""

    sums: LeftSums
    tiers: Tiers
    cuts: CutScratch
    codes: np.ndarray
    sides: np.ndarray
    side_bytes: np.ndarray


@inlined
def _spread_max(values: Vector) -> Vector:
    """The greatest of eight, in every lane."""
    values = max(values, shuffle(values, values, (1, 0, 3, 2, 5, 4, 7, 6)))
    values = max(values, shuffle(values, values, (2, 3, 0, 1, 6, 7, 4, 5)))
    return max(values, shuffle(values, values, (4, 5, 6, 7, 0, 1, 2, 3)))


@inlined
def _find_leader(node: OpenNode, features: Vector, scores: Vector) -> int:
    """Let a group compete with the node's best split so far. Return the winning lane, or -1."""
    split = node.split
    best_scores = _spread_max(scores)
    ranks = select(scores == best_scores, formulas.tie_rank(node.task.key, features), -1)
    best_ranks = _spread_max(ranks)
    if not beats(lane(best_scores, 0), lane(best_ranks, 0), split.score, split.rank):
        return -1
    split.score = lane(best_scores, 0)
    split.rank = lane(best_ranks, 0)
    return lowest_bit(bit_mask(ranks == best_ranks))


@inlined
def search_lanes(
    criterion: Criterion, data: FitData, scratch: Scratch, lanes: Lanes, node: OpenNode
) -> tuple[int, int]:
    """Write a node's best split to `node.split`, as `search_node` does, but for its `cut`.

    Returns where the split's `Lanes.sides` begin, and its lane.
    """
    bins = data.bins
    edges = bins.edges
    rows = node.rows
    split = node.split
    key = node.task.key
    max_features = data.params.max_features
    view = bundle(bins.choose_view(rows.n_rows, min(max_features, N_LANES)))
    forget_split(split)
    n_drawn = 0
    stop_draw = max_features
    all_are_constant = True
    n_words = (rows.n_rows + 3) >> 2
    free_place = split_lane = low_bin = high_bin = 0
    while n_drawn < stop_draw:
        n_drawn, drawn_group = draw_group(data, scratch.sampler, key, n_drawn, stop_draw)
        group = bundle(drawn_group)
        if group.n_used:
            used = (1 << group.n_used) - 1
            ranges = bundle(copy_codes(bins, view, rows, group, lanes.codes))
            cuts, differing, zoomed = draw_cuts(
                bins, lanes.tiers, lanes.cuts, rows, group, ranges, lanes.codes
            )
            with_missing = used & ranges.missing & bit_mask(ranges.low <= ranges.high)
            constant = used & ~(differing | with_missing)
            all_are_constant &= constant == used
            while constant:
                mark_feature(scratch.sampler, lane(group.features, lowest_bit(constant)), True)
                constant &= constant - 1

            offer = _MISSING_RIGHT
            offering = differing | with_missing
            while offering:
                last_bins = group.last_bins
                left_codes = (
                    select(offer == _MISSING_ALONE, last_bins, cuts),
                    select(offer == _MISSING_LEFT, last_bins, (last_bins & 0) - 1),
                )
                sides = after(lanes.sides, free_place)
                weight_stats, left, right = add_left_rows(
                    criterion, data, lanes.sums, node, lanes.codes, left_codes, sides
                )
                scores, left_weights = score_four_splits(criterion, node, weight_stats, left, right)
                leader = _find_leader(node, group.features, select(is_in(offering), scores, -np.inf))
                if leader >= 0:
                    split_lane = leader
                    free_place = n_words - free_place
                    split.feature = feature = lane(group.features, leader)
                    split.left_weight = lane(left_weights, leader)
                    split.has_missing = (with_missing >> leader) & 1
                    split.missing_goes_left = offer == _MISSING_LEFT
                    low_bin = int64(lane(ranges.low, leader))
                    high_bin = int64(lane(ranges.high, leader))
                    value = get(lanes.cuts.drawn, leader)
                    is_given = get(edges.lossless, feature) | ((zoomed >> leader) & 1) | (value != value)
                    threshold = formulas.random_threshold(
                        value, edges.uppers, lane(group.firsts, leader), is_given != 0, int64(lane(cuts, leader))
                    )
                    is_alone = (offer == _MISSING_ALONE) | (~differing >> leader) & 1
                    split.threshold = select(is_alone != 0, np.inf, threshold)
                offering = select(offer < _MISSING_LEFT, with_missing & differing, 0)
                offer += 1
        if n_drawn == stop_draw and all_are_constant:
            stop_draw = min(stop_draw + 1, bins.n_features)
    undo_draws(scratch.sampler, max_features, n_drawn)
    if split.threshold != split.threshold:
        split.threshold, _ = bins.draw_threshold(split.feature, key, low_bin, high_bin)
    split.raw_score = split.score
    check_gain(criterion, data.params, node)
    return n_words - free_place, split_lane
