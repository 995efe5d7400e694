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
from fasttree_kernels.cpu.extra.cuts import CutTables, draw_cuts, threshold_between_bins
from fasttree_kernels.cpu.extra.groups import LANE_NUMBERS, N_LANES, Group, draw_group, load_group
from fasttree_kernels.cpu.extra.sums import LeftCodes, LeftSums
from fasttree_kernels.cpu.histogram.build import block_of, load_block
from fasttree_kernels.cpu.node.feature_sampling import mark_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import max_lane
from fasttree_kernels.cpu.split.best_split import beats, check_gain, forget_split
from fasttree_kernels.cpu.split.scan import score_four_splits
from fasttree_kernels.primitives import select

# What a feature offers, in the order that breaks ties. Only the first applies without NaN.
_MISSING_RIGHT, _MISSING_ALONE, _MISSING_LEFT = range(3)


class Lanes(NamedTuple):
    """What one thread needs to search in lanes.

    Attributes
    ----------
    sums : LeftSums
    tables : CutTables
    codes : ndarray of shape (2 * N_LANES * max_rows,), with the dtype of the codes
        Room for the `Group.codes` of the group that leads, and of the one being searched.
    values : ndarray of shape (max_rows,), dtype float64
    thresholds : ndarray of shape (N_LANES,), dtype float64
        Those of a group's zoomed features.
    """

    sums: LeftSums
    tables: CutTables
    codes: np.ndarray
    values: np.ndarray
    thresholds: np.ndarray


@inlined
def _score_cuts(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    lanes: Lanes,
    node: OpenNode,
    codes: np.ndarray,
    left_codes: LeftCodes,
    is_loaded: bool,
) -> tuple[Vector, Vector]:
    """Each lane's score and left weight. A node that fits one block may be loaded already."""
    block = scratch.block
    view = bundle(data.bins.view_by_row())
    sums = lanes.sums.begin(criterion, node)
    for start in range(0, node.rows.n_rows, len(block.offsets)):
        rows = bundle(block_of(node.rows, start, block))
        if not is_loaded:
            load_block(criterion.layout, data, view, rows, 0, block)
        block_codes = after(codes, N_LANES * start)
        sums = lanes.sums.add(node, block, rows.n_rows, block_codes, left_codes, sums)
    weight_stats, left, right = lanes.sums.finish(criterion, node, sums)
    return score_four_splits(criterion, node, weight_stats, left, right)


@inlined
def _find_leader(node: OpenNode, group: Group, scores: Vector, offering: int) -> int:
    """Let some lanes compete with the node's best split so far. Return the winner, or -1."""
    split = node.split
    is_offered = ((offering >> load(LANE_NUMBERS, 0, N_LANES)) & 1) > 0
    scores = select(is_offered, scores, -np.inf)
    front = shuffle(scores, scores, (0, 1, 2, 3))
    back = shuffle(scores, scores, (4, 5, 6, 7))
    best_score = max_lane(select(front > back, front, back))
    if best_score < split.score or best_score == -np.inf:
        return -1
    leader = -1
    best_rank = select(best_score > split.score, -1, split.rank)
    tied = bit_mask(scores == best_score)
    while tied:
        number = lowest_bit(tied)
        tied &= tied - 1
        rank = formulas.tie_rank(node.task.key, lane(group.features, number))
        leader = select(rank > best_rank, number, leader)
        best_rank = max(rank, best_rank)
    split.score = best_score
    split.rank = best_rank
    return leader


@inlined
def search_lanes(
    criterion: Criterion, data: FitData, scratch: Scratch, lanes: Lanes, node: OpenNode
) -> tuple[int, int]:
    """Write a node's best split to `node.split`, as `search_node` does.

    The split's `cut` is one of the codes that begin at the returned place in `lanes.codes`. The
    second result is the code above which rows go left too.
    """
    bins = data.bins
    tables = lanes.tables
    rows = node.rows
    split = node.split
    key = node.task.key
    max_features = data.params.max_features
    view = bundle(bins.choose_view(rows.n_rows, min(max_features, N_LANES)))
    forget_split(split)
    n_drawn = 0
    stop_draw = max_features
    all_are_constant = True
    is_loaded = False
    free_place = split_place = above = 0
    while n_drawn < stop_draw:
        n_drawn, features, used = draw_group(scratch.sampler, max_features, key, n_drawn, stop_draw)
        if used:
            place = free_place
            last_bins = gather(tables.last_bins, features)
            codes = after(lanes.codes, place)
            group = bundle(load_group(view, rows, features, last_bins, codes))
            cuts, differing, zoomed = draw_cuts(
                bins, tables, rows, group, used, lanes.values, lanes.thresholds
            )
            with_missing = used & group.missing_lanes & bit_mask(group.low <= group.high)
            constant = used & ~(differing | with_missing)
            all_are_constant &= constant == used
            while constant:
                mark_feature(scratch.sampler, lane(features, lowest_bit(constant)), True)
                constant &= constant - 1

            offer = _MISSING_RIGHT
            offering = differing | with_missing
            while offering:
                no_code = (last_bins & 0) - 1
                left_codes = (
                    last_bins if offer == _MISSING_ALONE else cuts,
                    last_bins if offer == _MISSING_LEFT else no_code,
                )
                scores, left_weights = _score_cuts(
                    criterion, data, scratch, lanes, node, codes, left_codes, is_loaded
                )
                is_loaded = rows.n_rows <= len(scratch.block.offsets)
                leader = _find_leader(node, group, scores, offering)
                if leader >= 0:
                    split_place = place + leader
                    free_place = N_LANES * rows.n_rows - place
                    above = int64(lane(left_codes[1], leader))
                    split.cut = lane(left_codes[0], leader)
                    split.feature = lane(features, leader)
                    split.left_weight = lane(left_weights, leader)
                    split.has_missing = (with_missing >> leader) & 1
                    split.missing_goes_left = offer == _MISSING_LEFT
                    if offer == _MISSING_ALONE or not (differing >> leader) & 1:
                        split.threshold = np.inf
                    elif (zoomed >> leader) & 1:
                        split.threshold = get(lanes.thresholds, leader)
                    else:
                        split.threshold = threshold_between_bins(bins, tables, key, group, leader)
                offering = select(offer < _MISSING_LEFT, with_missing & differing, 0)
                offer += 1
        if n_drawn == stop_draw and all_are_constant:
            stop_draw = min(stop_draw + 1, bins.n_features)
    undo_draws(scratch.sampler, max_features, n_drawn)
    split.raw_score = split.score
    check_gain(criterion, data.params, node)
    return split_place, above
