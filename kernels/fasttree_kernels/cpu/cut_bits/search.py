"""Find a node's best split from its rows' bits."""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.shuffles import join
from fasttree_kernels.cpu.compiler.simd import (
    after,
    count_bits,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    splat,
    store,
)
from fasttree_kernels.cpu.cut_bits.table import MAX_FEATURE_CUTS, WORD_CUTS, CutBits
from fasttree_kernels.cpu.extra.search import find_leader, spare_side
from fasttree_kernels.cpu.extra.state import N_LANES, lane_numbers
from fasttree_kernels.cpu.extra.sums import add_left_rows
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import draw_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import Split
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Sampler
from fasttree_kernels.cpu.split.best_split import check_gain, forget_split
from fasttree_kernels.cpu.split.scan import score_four_splits
from fasttree_kernels.primitives import select

_STEPS = np.arange(MAX_FEATURE_CUTS, dtype=np.int32)


class BitLanes(NamedTuple):
    """What one thread needs to search nodes of up to `max_rows` rows.

    Attributes
    ----------
    sums, sides
        As in `extra.state.Lanes`.
    table : CutBits
    words : ndarray of shape (2 * (max_rows + 3),), dtype int64
        Those of the node's rows.
    cuts, features : ndarray of shape (MAX_CUTS + MAX_FEATURE_CUTS,), dtype int32
        A list of the cuts that the node tries. Those of a feature are together, and rise.
    left_weights : ndarray of the same shape, dtype float64
    """

    sums: Any
    sides: np.ndarray
    table: CutBits
    words: np.ndarray
    cuts: np.ndarray
    features: np.ndarray
    left_weights: np.ndarray


class _BitTest(NamedTuple):
    """A `sums.LeftTest` in which each lane has one bit, of the first word or of the second."""

    words: np.ndarray
    first_bits: Vector
    second_bits: Vector

    @inlined
    def of_one(self, position: int) -> Vector:
        first = self.first_bits & get(self.words, 2 * position)
        second = self.second_bits & get(self.words, 2 * position + 1)
        return (first | second) == (self.first_bits | self.second_bits)

    @inlined
    def of_four(self, start: int) -> Vector:
        front = join(self.of_one(start), self.of_one(start + 1))
        return join(front, join(self.of_one(start + 2), self.of_one(start + 3)))


@inlined
def copy_words(lanes: BitLanes, rows: NodeRows) -> Vector:
    """Fill `lanes.words`, and return two words with the bits of the cuts that part the rows."""
    table = lanes.table.words
    last = rows.n_rows - 1
    in_any = splat(0, 2)
    in_all = splat(-1, 2)
    for start in range(0, rows.n_rows, 4):
        a = load(table, 2 * get(rows.entries, start).row, 2)
        b = load(table, 2 * get(rows.entries, min(start + 1, last)).row, 2)
        c = load(table, 2 * get(rows.entries, min(start + 2, last)).row, 2)
        d = load(table, 2 * get(rows.entries, min(start + 3, last)).row, 2)
        store(lanes.words, 2 * start, a)
        store(lanes.words, 2 * start + 2, b)
        store(lanes.words, 2 * start + 4, c)
        store(lanes.words, 2 * start + 6, d)
        in_any = in_any | ((a | b) | (c | d))
        in_all = in_all & ((a & b) & (c & d))
    return in_any ^ in_all


@inlined
def _list_cuts(
    sampler: Sampler, max_features: int, key: int, parting: Vector, lanes: BitLanes
) -> int:
    """Draw a node's features, list those of their cuts that are `parting`, and return how many."""
    table = lanes.table
    steps = load(_STEPS, 0, MAX_FEATURE_CUTS)
    n_drawn = 0
    n_cuts = 0
    while n_drawn < max_features or n_cuts == 0:
        feature = draw_feature(sampler, max_features, key, n_drawn)
        n_drawn += 1
        word_start = get(table.first_cuts, feature) & WORD_CUTS
        word = select(word_start > 0, lane(parting, 1), lane(parting, 0))
        # These are the cuts from the node's lowest bin to its highest, so they have no gaps.
        bits = word & get(table.masks, feature)
        store(lanes.cuts, n_cuts, steps + (word_start + lowest_bit(bits)))
        store(lanes.features, n_cuts, (steps & 0) + feature)
        n_cuts += count_bits(bits)
    undo_draws(sampler, max_features, n_drawn)
    return n_cuts


@inlined
def _take_cut(bins: DenseBins, lanes: BitLanes, n_cuts: int, place: int, split: Split) -> None:
    """Make the split that of a listed cut, which is the first to part the rows as it does."""
    feature = int64(get(lanes.features, place))
    left_weight = get(lanes.left_weights, place)
    stop = place + 1  # The next bin that holds rows is the first at which the left weight grows.
    while (
        (stop < n_cuts)
        & (get(lanes.features, stop) == feature)
        & (get(lanes.left_weights, stop) == left_weight)
    ):
        stop += 1
    low_bin = get(lanes.cuts, place) - get(lanes.table.first_cuts, feature)
    split.feature = feature
    split.left_weight = left_weight
    split.threshold = bins.threshold_between(feature, low_bin, low_bin + stop - place)
    split.raw_score = split.score
    split.has_missing = False


@inlined
def search_bits(
    criterion: Criterion,
    data: FitData,
    sampler: Sampler,
    lanes: BitLanes,
    node: OpenNode,
    parting: Vector,
) -> tuple[int, int]:
    """Write a node's best split to `node.split` as `search_node` does, but for its `cut`.

    `parting` is from `copy_words`, and must have a bit set. Returns where the winner's
    `lanes.sides` begin, and its lane.
    """
    n_cuts = _list_cuts(sampler, data.params.max_features, node.task.key, parting, lanes)
    forget_split(node.split)
    leading_side = 0
    leading_place = 0
    for start in range(0, n_cuts, N_LANES):
        cuts = int64(load(lanes.cuts, start, N_LANES))
        bits = 1 << (cuts & (WORD_CUTS - 1))
        first_bits = select(cuts < WORD_CUTS, bits, 0)
        test = bundle(_BitTest(lanes.words, first_bits, bits ^ first_bits))
        first_side = spare_side(node.rows, leading_side)
        sides = after(lanes.sides, first_side)
        weight_stats, left, right = add_left_rows(criterion, data, lanes.sums, node, test, sides)
        scores, left_weights = score_four_splits(criterion, node, weight_stats, left, right)
        store(lanes.left_weights, start, left_weights)
        features = int64(load(lanes.features, start, N_LANES))
        best = find_leader(node, features, select(lane_numbers() < n_cuts - start, scores, -np.inf))
        leading_side = select(best >= 0, first_side, leading_side)
        leading_place = select(best >= 0, start + best, leading_place)
    _take_cut(data.bins, lanes, n_cuts, leading_place, node.split)
    check_gain(criterion, data.params, node)
    return leading_side, leading_place & (N_LANES - 1)
