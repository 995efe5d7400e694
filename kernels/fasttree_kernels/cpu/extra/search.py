"""Find a node's best random split, a group of features at a time."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.shuffles import tile
from fasttree_kernels.cpu.compiler.simd import after, bit_mask, lane, load, lowest_bit, shuffle
from fasttree_kernels.cpu.extra.cuts import draw_cuts
from fasttree_kernels.cpu.extra.groups import copy_codes, draw_group
from fasttree_kernels.cpu.extra.small import draw_small_cuts, locate_rows
from fasttree_kernels.cpu.extra.state import FOUR_ROWS, N_LANES, Cuts, Lanes, is_in
from fasttree_kernels.cpu.extra.sums import add_left_rows
from fasttree_kernels.cpu.node.feature_sampling import mark_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Sampler, Scratch
from fasttree_kernels.cpu.split.best_split import beats, check_gain, forget_split
from fasttree_kernels.cpu.split.scan import score_four_splits
from fasttree_kernels.primitives import select

# What a feature offers, in the order that breaks ties. Only the first applies without NaN.
_MISSING_RIGHT, _MISSING_ALONE, _MISSING_LEFT = range(3)


class Leader(NamedTuple):
    """What a search knows of its best split, besides the `Split`.

    Attributes
    ----------
    first_side : int
        Where its half of `Lanes.sides` begins.
    lane, low_bin, high_bin : int
        Its lane, and that lane's `Cuts.low` and `Cuts.high`.
    """

    first_side: int
    lane: int
    low_bin: int
    high_bin: int


class _CodeTest(NamedTuple):
    """A `sums.LeftTest` in which codes up to `last_left` go left.

    So does a code above `last_right`, which is NaN's. Both vectors are repeated for four rows.
    """

    codes: np.ndarray
    last_left: Vector
    last_right: Vector

    @inlined
    def of_four(self, start: int) -> Vector:
        codes = load(self.codes, N_LANES * start, FOUR_ROWS)
        return (codes <= self.last_left) | (codes > self.last_right)


@inlined
def spare_side(rows: NodeRows, leading_side: int) -> int:
    """Where the half of `Lanes.sides` begins that the leading group does not hold."""
    return ((rows.n_rows + 3) >> 2) - leading_side


@inlined
def _spread_max(values: Vector) -> Vector:
    """The greatest of eight, in every lane."""
    values = max(values, shuffle(values, values, (1, 0, 3, 2, 5, 4, 7, 6)))
    values = max(values, shuffle(values, values, (2, 3, 0, 1, 6, 7, 4, 5)))
    return max(values, shuffle(values, values, (4, 5, 6, 7, 0, 1, 2, 3)))


@inlined
def find_leader(node: OpenNode, features: Vector, scores: Vector) -> int:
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
def _offer_cuts(
    criterion: Criterion, data: FitData, lanes: Lanes, node: OpenNode, cuts: Cuts, leader: Leader
) -> Leader:
    """Score a group's cuts, and let them compete with the node's best split so far."""
    split = node.split
    last_bins = cuts.last_bins
    offer = _MISSING_RIGHT
    offering = cuts.differing | cuts.with_missing
    while offering:
        last_left = select(offer == _MISSING_ALONE, last_bins, cuts.last_left)
        last_right = select(offer == _MISSING_LEFT, last_bins, last_bins | -1)
        test = bundle(_CodeTest(lanes.codes, tile(last_left, 4), tile(last_right, 4)))
        first_side = spare_side(node.rows, leader.first_side)
        sides = after(lanes.sides, first_side)
        weight_stats, left, right = add_left_rows(criterion, data, lanes.sums, node, test, sides)
        scores, left_weights = score_four_splits(criterion, node, weight_stats, left, right)
        best = find_leader(node, cuts.features, select(is_in(offering), scores, -np.inf))
        if best >= 0:
            leader = Leader(first_side, best, lane(cuts.low, best), lane(cuts.high, best))
            parts_values = (offer != _MISSING_ALONE) & ((cuts.differing >> best) & 1 != 0)
            split.threshold = select(parts_values, lane(cuts.thresholds, best), np.inf)
            split.feature = lane(cuts.features, best)
            split.left_weight = lane(left_weights, best)
            split.has_missing = (cuts.with_missing >> best) & 1
            split.missing_goes_left = offer == _MISSING_LEFT
        offering = select(offer < _MISSING_LEFT, cuts.with_missing & cuts.differing, 0)
        offer += 1
    return leader


@inlined
def _mark_dead(sampler: Sampler, features: Vector, constant: int) -> None:
    while constant:
        mark_feature(sampler, lane(features, lowest_bit(constant)), True)
        constant &= constant - 1


@inlined
def search_lanes(
    criterion: Criterion, data: FitData, scratch: Scratch, lanes: Lanes, node: OpenNode
) -> Leader:
    """Write a node's best split to `node.split` as `search_node` does, but for its `cut`.

    A node of up to `lanes.small.max_rows` must be among the copied rows.
    """
    bins = data.bins
    rows = node.rows
    split = node.split
    sampler = scratch.sampler
    key = node.task.key
    max_features = data.params.max_features
    view = bundle(bins.choose_view(rows.n_rows, min(max_features, N_LANES)))
    is_small = rows.n_rows <= lanes.small.max_rows
    if is_small:
        locate_rows(bins, lanes.small, rows)
    forget_split(split)
    leader = Leader(0, 0, 0, 0)
    all_are_constant = True
    n_drawn = 0
    stop_draw = max_features
    while True:
        if n_drawn >= stop_draw:
            if not all_are_constant or stop_draw == bins.n_features:
                break
            stop_draw += 1
        if is_small:
            cuts = draw_small_cuts(bins, lanes, rows, n_drawn)
            n_drawn += N_LANES
        else:
            n_drawn, drawn = draw_group(
                lanes.tables, sampler, max_features, key, n_drawn, stop_draw
            )
            group = bundle(drawn)
            if group.n_used == 0:
                continue
            ranges = bundle(copy_codes(bins, view, rows, group, lanes.codes))
            cuts = draw_cuts(bins, lanes, rows, group, ranges)
            varying = cuts.differing | cuts.with_missing
            _mark_dead(sampler, group.features, ((1 << group.n_used) - 1) & ~varying)
            all_are_constant &= varying == 0
        leader = _offer_cuts(criterion, data, lanes, node, bundle(cuts), leader)
    undo_draws(sampler, max_features, n_drawn)
    if split.score > -np.inf and np.isnan(split.threshold):
        split.threshold, _ = bins.draw_threshold(
            split.feature, key, leader.low_bin, leader.high_bin
        )
    split.raw_score = split.score
    check_gain(criterion, data.params, node)
    return leader
