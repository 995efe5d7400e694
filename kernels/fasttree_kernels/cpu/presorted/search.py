"""Find the best split of a node of a presorted subtree."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    count_bits,
    get,
    highest_bit,
    int64,
    load,
    lowest_bit,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import draw_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import first_bits
from fasttree_kernels.cpu.presorted.orders import (
    code_in_place,
    cuts_among,
    places_of,
    places_of_bins,
    row_in_place,
    sort_by_values,
)
from fasttree_kernels.cpu.presorted.state import N_LANES, FeatureRuns, Lanes, Presorted
from fasttree_kernels.cpu.split.best_split import NO_SPLIT_RANK, beats
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK


class Cut(NamedTuple):
    """A split. Its last three fields are sets of places: its sides, and its lane's `cuts`."""

    score: float
    feature: int
    left: int
    right: int
    tried: int


@inlined
def _put_lane(lanes: Lanes, number: int, feature: int, places: int, cuts: int) -> None:
    put(lanes.features, number, feature)
    put(lanes.places, number, places)
    put(lanes.cuts, number, cuts)


@inlined
def _unsorted_among(runs: FeatureRuns, places: int) -> int:
    """Those of a node's places that share an unsorted bin with its place before."""
    return places & (places - 1) & ~cuts_among(places, runs.bin_starts) & runs.unsorted


@inlined
def _leader_of_two(bins: DenseBins, root: NodeRows, rows: int, rank_limit: int) -> int:
    """The highest tie rank below a limit among the features that may part two rows, or -1."""
    first = int64(get(root.entries, lowest_bit(rows)).row)
    second = int64(get(root.entries, highest_bit(rows)).row)
    key = root.task.key
    leader = -1
    for feature in range(bins.n_features):
        differs = bins.code_at(first, feature) != bins.code_at(second, feature)
        rank = formulas.tie_rank(key, feature)
        competes = (differs | get(bins.is_zoomable, feature)) & (rank < rank_limit)
        leader = max(leader, select(competes, rank, -1))
    return leader


@inlined
def _list_feature(
    bins: DenseBins, presorted: Presorted, root: NodeRows, rows: int, feature: int, number: int
) -> bool:
    """Write a feature to the lane of a number, and return whether it has a cut."""
    all_places = first_bits(root.n_rows)
    runs = get(presorted.runs, feature)
    places = places_of(presorted, feature, rows, all_places)
    run_starts = runs.bin_starts
    if len(bins.is_mixed):
        low = code_in_place(presorted, feature, lowest_bit(places))
        high = code_in_place(presorted, feature, highest_bit(places))
        zooms = formulas.spans_few_bins(count_bits(rows), low, high)
        if select(zooms, _unsorted_among(runs, places), 0):
            in_span = places_of_bins(presorted, feature, low, high)
            sort_by_values(bins, presorted, root, feature, in_span)
            places = places_of(presorted, feature, rows, all_places)
        run_starts = select(zooms, runs.value_starts, run_starts)
    cuts = cuts_among(places, run_starts)
    _put_lane(presorted.lanes, number, feature, places, cuts)
    return cuts != 0


@inlined
def _list_features(
    data: FitData, scratch: Scratch, presorted: Presorted, root: NodeRows, node: OpenNode, rows: int
) -> int:
    """Draw the node's features, and give a lane to each that is not constant; return how many."""
    bins = data.bins
    max_features = data.params.max_features
    # All cuts of two rows have one score, so the tie rank alone decides among all features.
    goes_by_rank = (node.n_rows == 2) & (max_features == bins.n_features)
    n_wanted = select(goes_by_rank, 1, max_features)
    rank = NO_SPLIT_RANK
    n_lanes = 0
    n_drawn = 0
    while n_drawn < n_wanted or (n_lanes == 0 and n_drawn < bins.n_features):
        if goes_by_rank:
            rank = _leader_of_two(bins, root, rows, rank)
            if rank < 0:
                break
            feature = rank & FEATURE_MASK
        else:
            feature = draw_feature(scratch.sampler, max_features, node.task.key, n_drawn)
        n_drawn += 1
        n_lanes += _list_feature(bins, presorted, root, rows, feature, n_lanes)
    undo_draws(scratch.sampler, max_features, n_drawn)
    return n_lanes


@inlined
def _scan_lanes(
    criterion: Criterion, presorted: Presorted, node: OpenNode, first: int
) -> tuple[Vector, Vector]:
    """Each of four lanes' best score, and the places on the right of its first cut with that."""
    lanes = presorted.lanes
    features = lanes.features
    feature_a = get(features, first)
    feature_b = get(features, first + 1)
    feature_c = get(features, first + 2)
    feature_d = get(features, first + 3)
    # The places that are still on the right: singly to find their rows, and as a vector.
    a = get(lanes.places, first)
    b = get(lanes.places, first + 1)
    c = get(lanes.places, first + 2)
    d = get(lanes.places, first + 3)
    right = load(lanes.places, first, N_LANES)
    right = right & (right - 1)
    cuts = load(lanes.cuts, first, N_LANES)
    presorted.sides.begin_scan(node)
    sums = splat(0.0, N_LANES), splat(0.0, N_LANES), splat(node.search.parent_stat, N_LANES)
    best_score = splat(-np.inf, N_LANES)
    best_right = right
    for n_left in range(1, node.n_rows - node.min_child_rows + 1):
        rows = (
            row_in_place(presorted, feature_a, lowest_bit(a)),
            row_in_place(presorted, feature_b, lowest_bit(b)),
            row_in_place(presorted, feature_c, lowest_bit(c)),
            row_in_place(presorted, feature_d, lowest_bit(d)),
        )
        a &= a - 1
        b &= b - 1
        c &= c - 1
        d &= d - 1
        sums = presorted.sides.take_left(presorted, rows, sums)
        later = right & (right - 1)
        if n_left >= node.min_child_rows:
            score = criterion.score(node, sums[0], sums[1], node.weight - sums[0], sums[2])
            score = select((right ^ later) & cuts == 0, -np.inf, score)
            best_right = select(score > best_score, right, best_right)
            best_score = select(score > best_score, score, best_score)
        right = later
    return best_score, best_right


@inlined
def _best_of_lanes(criterion: Criterion, presorted: Presorted, node: OpenNode, n_lanes: int) -> Cut:
    lanes = presorted.lanes
    for spare in range(N_LANES - 1):  # They repeat the first lane, without its cuts.
        _put_lane(lanes, n_lanes + spare, get(lanes.features, 0), get(lanes.places, 0), 0)
    best_score = -np.inf
    best_rank = NO_SPLIT_RANK
    winner = 0
    for first in range(0, n_lanes, N_LANES):
        four_scores, four_rights = _scan_lanes(criterion, presorted, node, first)
        store(lanes.scores, first, four_scores)
        store(lanes.rights, first, four_rights)
        for offset in range(N_LANES):
            score = get(lanes.scores, first + offset)
            rank = formulas.tie_rank(node.task.key, get(lanes.features, first + offset))
            wins = beats(score, rank, best_score, best_rank)
            winner = select(wins, first + offset, winner)
            best_rank = select(wins, rank, best_rank)
            best_score = select(score > best_score, score, best_score)
    right = get(lanes.rights, winner)
    left = get(lanes.places, winner) ^ right
    return Cut(best_score, get(lanes.features, winner), left, right, get(lanes.cuts, winner))


@inlined
def _list_finer_cuts(
    data: FitData, presorted: Presorted, root: NodeRows, rows: int, cut: Cut
) -> bool:
    """Give the first lane the cuts within the two bins beside a cut; return whether it may move."""
    feature = cut.feature
    runs = get(presorted.runs, feature)
    places = cut.left | cut.right
    low = code_in_place(presorted, feature, highest_bit(cut.left))
    high = code_in_place(presorted, feature, lowest_bit(cut.right))
    window = places_of_bins(presorted, feature, low, high)
    if _unsorted_among(runs, places) & window:
        sort_by_values(data.bins, presorted, root, feature, window)
        places = places_of(presorted, feature, rows, first_bits(root.n_rows))
    elif cuts_among(places, runs.value_starts) & window & ~cut.tried == 0:
        return False
    _put_lane(presorted.lanes, 0, feature, places, cuts_among(places, runs.value_starts) & window)
    return True


@inlined
def find_cut(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    presorted: Presorted,
    root: NodeRows,
    node: OpenNode,
    rows: int,
) -> Cut:
    """The best split of a set of the root's rows, refined. Its score is -inf if there is none."""
    n_lanes = _list_features(data, scratch, presorted, root, node, rows)
    may_refine = len(data.bins.is_mixed) > 0
    while True:
        cut = _best_of_lanes(criterion, presorted, node, n_lanes)
        may_refine &= cut.score > -np.inf
        if not (may_refine and _list_finer_cuts(data, presorted, root, rows, cut)):
            return cut
        scratch.path_counts.refinements += 1
        n_lanes = 1
        may_refine = False
