"""Find a node's best split: list and score each feature's cuts, and compare the features' best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Edges, Features, GrowthParams
from fasttree_kernels.reference.criteria.base import NodeCriterion
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts, Histogram
from fasttree_kernels.reference.slots import Slots, refine


class Search(NamedTuple):
    """What the scans of all features of one node have in common.

    Attributes
    ----------
    edges, params, features
        Those of the fit.
    criterion : NodeCriterion
        The criterion, with the node's rows.
    key : uint64
        The node's source of randomness.
    min_weight : float
        The smallest fixed weight that a side may have.
    bounds : tuple of float
        The lowest and the highest value that monotonic constraints allow the node's children.
    """

    edges: Edges
    params: GrowthParams
    features: Features
    criterion: NodeCriterion
    key: np.uint64
    min_weight: float
    bounds: tuple[float, float]


class Candidates(NamedTuple):
    """The cuts through one feature that a node is allowed to make, in the order that breaks ties.

    Attributes
    ----------
    feature : int
        The feature.
    slots : Slots
        Those of the node's rows.
    cuts : Cuts
        The cuts between them.
    scores : ndarray of shape (n_cuts,)
        Their scores.
    penalised_scores : ndarray of shape (n_cuts,)
        The same less the cardinality penalty, which only categorical features have.
    """

    feature: int
    slots: Slots
    cuts: Cuts
    scores: np.ndarray
    penalised_scores: np.ndarray


class Split(NamedTuple):
    """The best of a feature's candidates.

    Attributes
    ----------
    feature, number : int
        The feature, and the split's number among its candidates.
    score, penalised_score : float
        As in `Candidates`.
    slots : Slots
        Those of the node's rows.
    left_slots, right_slots : ndarray
        The occupied slots on each side, NaN's among them, in the order that was cut.
    threshold : float
        As `thresholds` gives it.
    middle : float
        The middle of the two sides' values, for a feature with a monotonic constraint.
    """

    feature: int
    number: int
    score: float
    penalised_score: float
    slots: Slots
    left_slots: np.ndarray
    right_slots: np.ndarray
    threshold: float
    middle: float


def missing_bin(edges: Edges, feature: int) -> int:
    """The code of NaN, which follows the feature's other bins."""
    return edges.starts[feature + 1] - edges.starts[feature]


# ---- Which cuts are tried


def _make_cuts(histogram: Histogram, orders: list[np.ndarray], places: list[np.ndarray]) -> Cuts:
    """The cuts through each of `orders` after each of its `places`."""
    order_numbers = np.repeat(np.arange(len(orders)), list(map(len, places)))
    return Cuts(histogram, np.array(orders), order_numbers, np.concatenate(places))


def _random_cut(
    search: Search, feature: int, slots: Slots, histogram: Histogram
) -> tuple[int, float]:
    """An extra tree's last slot on the left, and its threshold."""
    if slots.is_zoomed:  # There is one slot on each side of the threshold.
        assert slots.values is not None
        lowest = np.nanmin(slots.values)
        highest = np.nanmax(slots.values)
        return 0, formulas.random_between(search.key, feature, lowest, highest)
    edges = search.edges
    first = edges.starts[feature]
    present = np.flatnonzero(histogram.counts[:-1])
    value = formulas.random_value(
        search.key, feature, edges.centres, first, present[0], present[-1]
    )
    cut = formulas.random_cut(value, edges.centres, first, present[0], present[-1])
    return cut, formulas.random_threshold(value, edges.uppers, first, edges.lossless[feature], cut)


def _ordered_cuts(search: Search, feature: int, slots: Slots, histogram: Histogram) -> Cuts:
    """Between neighbouring bins: with NaN on the right, where it may be alone, then on the left."""
    bins = np.flatnonzero(histogram.counts)
    present = np.flatnonzero(histogram.counts[:-1])
    places = np.arange(len(present) - 1)
    if search.params.random_thresholds and len(places):
        last_left_bin, _ = _random_cut(search, feature, slots, histogram)
        places = np.array([np.count_nonzero(present <= last_left_bin) - 1])
    if len(present) == len(bins):
        return _make_cuts(histogram, [bins], [places])
    missing_first = np.roll(bins, 1)
    with_missing_alone = np.append(places, len(present) - 1)
    return _make_cuts(histogram, [bins, missing_first], [with_missing_alone, places + 1])


def _categorical_cuts(search: Search, feature: int, histogram: Histogram) -> Cuts:
    """Through the levels sorted by some outputs or classes, and then through many as they are."""
    bins = np.flatnonzero(histogram.counts)
    keys = formulas.level_key(histogram.weights[bins, None], histogram.sums[bins])
    orders = [bins[keys[:, k].argsort(kind="stable")] for k in search.criterion.ordering_sums()]
    if search.params.random_thresholds:
        place = formulas.random_level_cut(search.key, feature, len(bins))
        return _make_cuts(histogram, orders[:1], [np.array([place])])
    if len(bins) > formulas.FEW_LEVELS:
        orders.append(bins)
    return _make_cuts(histogram, orders, [np.arange(len(bins) - 1)] * len(orders))


def _penalised_levels(search: Search, cuts: Cuts) -> np.ndarray:
    """(n_cuts,) how many levels each cut is penalised for. The unsorted order counts as few."""
    is_sorted = cuts.order_numbers < len(search.criterion.ordering_sums())
    return np.where(is_sorted, cuts.orders.shape[1], formulas.FEW_LEVELS)


# ---- Scoring them


def _allowed_cuts(search: Search, feature: int, cuts: Cuts) -> Cuts:
    """The cuts that leave both sides large enough, and keep the feature's monotonic constraint."""
    has_rows = cuts.add_bins(cuts.histogram.counts) >= search.params.min_samples_leaf
    has_weight = cuts.weights() >= search.min_weight
    is_large = has_rows & has_weight
    cuts = cuts.take(is_large[LEFT] & is_large[RIGHT])
    if direction := search.features.directions[feature]:
        left, right = search.criterion.side_values(cuts)
        cuts = cuts.take(formulas.keeps_order(left, right, float(direction), *search.bounds))
    return cuts


def list_candidates(search: Search, feature: int, slots: Slots) -> Candidates | None:
    """A feature's candidates, or None if it has none."""
    if slots.is_constant:
        return None
    criterion = search.criterion
    histogram = criterion.histogram(slots.numbers, slots.missing + 1)
    is_categorical = search.features.categorical[feature]
    if is_categorical:
        cuts = _categorical_cuts(search, feature, histogram)
    else:
        cuts = _ordered_cuts(search, feature, slots, histogram)
    cuts = _allowed_cuts(search, feature, cuts)

    scores = criterion.scores(cuts)
    is_possible = scores != -np.inf
    if not is_possible.any():
        return None
    cuts = cuts.take(is_possible)
    scores = scores[is_possible]
    penalised_scores = scores
    if is_categorical:
        penalised_scores = criterion.penalise(scores, _penalised_levels(search, cuts))
    return Candidates(feature, slots, cuts, scores, penalised_scores)


def thresholds(search: Search, feature: int, slots: Slots, cuts: Cuts) -> np.ndarray:
    """(n_cuts,) x <= threshold goes left. It is inf if NaN is alone, and NaN if categorical."""
    if search.features.categorical[feature]:
        return np.full(len(cuts.places), np.nan)
    low = cuts.orders[cuts.order_numbers, cuts.places]
    high = cuts.orders[cuts.order_numbers, cuts.places + 1]
    is_between_values = high != slots.missing
    low = low[is_between_values]
    high = high[is_between_values]
    result = np.full(len(cuts.places), np.inf)
    if not len(low):
        return result
    if search.params.random_thresholds:
        _, result[is_between_values] = _random_cut(search, feature, slots, cuts.histogram)
    elif slots.values is None:
        result[is_between_values] = _middle_thresholds(search.edges, feature, low, high)
    else:
        highest = np.full(slots.missing + 1, -np.inf)
        lowest = np.full(slots.missing + 1, np.inf)
        np.maximum.at(highest, slots.numbers, slots.values)
        np.minimum.at(lowest, slots.numbers, slots.values)
        result[is_between_values] = _thresholds_between(highest[low], lowest[high])
    return result


def _thresholds_between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """`formulas.threshold_between` for arrays."""
    return formulas.within(formulas.centre(*np.nan_to_num([below, above])), below, above)


def _middle_thresholds(edges: Edges, feature: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """`formulas.middle_threshold` for arrays of bins. It is too slow to call for every pair."""
    first = edges.starts[feature]
    lowest = edges.uppers[first + low]
    if edges.lossless[feature]:
        return _thresholds_between(lowest, edges.uppers[first + high])
    result = lowest.copy()  # Between adjacent bins there is only one edge.
    for cut in np.flatnonzero(high - low > 1):
        result[cut] = formulas.middle_threshold(edges.uppers, first, False, low[cut], high[cut])
    return result


# ---- Picking the best


def best_of_feature(search: Search, candidates: Candidates) -> Split:
    """The highest penalised score wins; in a tie the higher score, and then the earlier cut."""
    feature = candidates.feature
    best = int(np.lexsort((-candidates.scores, -candidates.penalised_scores))[0])
    cut = candidates.cuts.take([best])
    order = cut.orders[cut.order_numbers[0]]
    n_left_slots = cut.places[0] + 1
    middle = np.nan
    if search.features.directions[feature]:
        middle = formulas.centre(*search.criterion.side_values(cut)[:, 0])
    return Split(
        feature=feature,
        number=best,
        score=candidates.scores[best],
        penalised_score=candidates.penalised_scores[best],
        slots=candidates.slots,
        left_slots=order[:n_left_slots],
        right_slots=order[n_left_slots:],
        threshold=thresholds(search, feature, candidates.slots, cut)[0],
        middle=middle,
    )


def best_of_node(search: Search, splits: Iterable[Split]) -> Split | None:
    """Of the features' best splits the highest penalised score wins; in a tie, a random one."""

    def rank(split: Split) -> tuple[float, int]:
        return split.penalised_score, formulas.tie_rank(search.key, split.feature)

    return max(splits, key=rank, default=None)


def refine_split(search: Search, split: Split) -> Split:
    """Move a node's winning cut to the best place within the two slots beside it, repeatedly."""
    if search.params.random_thresholds:
        return split
    while finer := refine(split.slots, split.left_slots[-1], split.right_slots[0]):
        candidates = list_candidates(search, split.feature, finer)
        assert candidates is not None  # The old cut is among them.
        split = best_of_feature(search, candidates)
    return split
