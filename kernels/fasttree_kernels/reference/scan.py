"""Find one feature's best split by listing all of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Edges, Features, GrowthParams
from fasttree_kernels.reference.criteria import Variance
from fasttree_kernels.reference.histogram import COUNT, SUM, WEIGHT, histogram


class Split(NamedTuple):
    """The node's bins on each side, NaN's among them. `middle` is that of the sides' values."""

    merit: float
    score: float
    feature: int
    left_bins: np.ndarray
    right_bins: np.ndarray
    middle: float
    threshold: float = np.inf


class Search(NamedTuple):
    """What stays the same across a node's features. `min_weight` is in the frame's units."""

    edges: Edges
    params: GrowthParams
    features: Features
    criterion: Variance
    key: np.uint64
    min_weight: float
    bounds: tuple[float, float]


# An order of the occupied bins, and the places in it after which a split may cut.
Sweep = tuple[np.ndarray, np.ndarray]


def _best_of(
    search: Search,
    feature: int,
    codes: np.ndarray,
    bins: np.ndarray,
    sums: np.ndarray,
    sweep: Sweep,
) -> Split | None:
    """A sweep's best allowed split. Ties go to the earlier place."""
    order, places = sweep
    criterion = search.criterion
    left = sums[order].cumsum(axis=0)[places]
    right = sums.sum(axis=0) - left
    smaller = np.minimum(left, right)
    allowed = smaller[:, COUNT] >= search.params.min_samples_leaf
    allowed &= smaller[:, WEIGHT] >= search.min_weight
    if not allowed.any():
        return None
    left = left[allowed]
    right = right[allowed]
    places = places[allowed]

    def masks() -> Iterator[np.ndarray]:
        return (np.isin(codes, bins[order[: place + 1]]) for place in places)

    scores = criterion.scores(left, right, masks())
    middles = np.zeros(len(places))
    if direction := search.features.directions[feature]:
        values = criterion.values(left, masks()), criterion.values(right, (~m for m in masks()))
        scores[~formulas.keeps_order(*values, float(direction), *search.bounds)] = -np.inf
        middles = formulas.centre(*values)
    best = scores.argmax()
    if scores[best] == -np.inf:
        return None
    sides = np.split(bins[order], [places[best] + 1])
    return Split(scores[best], scores[best], feature, sides[0], sides[1], middles[best])


def _level_sweeps(search: Search, feature: int, sums: np.ndarray) -> list[Sweep]:
    keys = formulas.level_key(sums[:, [WEIGHT]], sums[:, SUM:])
    orders = [keys[:, lane].argsort(kind="stable") for lane in search.criterion.order_lanes()]
    if search.params.random_thresholds:
        return [(orders[0], np.array([formulas.random_level_cut(search.key, feature, len(sums))]))]
    return [(order, np.arange(len(sums) - 1)) for order in orders]


def _ordered_sweeps(n_present: int, has_missing: bool, places: np.ndarray) -> list[Sweep]:
    """With NaN on the right, where it may also be alone, and then with NaN on the left."""
    order = np.arange(n_present + has_missing)
    if not has_missing:
        return [(order, places)]
    return [(order, np.append(places, n_present - 1)), (np.roll(order, 1), places + 1)]


def best_split(search: Search, feature: int, codes: np.ndarray) -> Split | None:
    """A feature's best allowed split of the node whose bins are `codes`."""
    edges = search.edges
    criterion = search.criterion
    bins, sums = histogram(codes, criterion.lanes)
    if len(bins) < 2:
        return None

    def best_of(sweeps: list[Sweep]) -> Split | None:
        splits = (_best_of(search, feature, codes, bins, sums, sweep) for sweep in sweeps)
        return max(filter(None, splits), key=lambda split: split.score, default=None)

    if search.features.categorical[feature]:
        found = [(best_of(_level_sweeps(search, feature, sums)), len(bins))]
        if len(bins) > formulas.FEW_LEVELS and not search.params.random_thresholds:
            own = np.arange(len(bins))
            found.append((best_of([(own, own[:-1])]), formulas.FEW_LEVELS))
        luck = criterion.concentration(), criterion.luck()
        splits = (
            s._replace(merit=formulas.penalised_score(s.score, n, *luck)) for s, n in found if s
        )
        return max(splits, key=lambda split: (split.merit, split.score), default=None)

    first = edges.starts[feature]
    lossless = edges.lossless[feature]
    present = bins[bins < edges.starts[feature + 1] - first]
    places = np.arange(len(present) - 1)
    if search.params.random_thresholds and len(places):
        span = (edges.centres, first, present[0], present[-1])
        value = formulas.random_value(search.key, feature, *span)
        cut = formulas.random_cut(value, *span)
        places = np.flatnonzero(present <= cut)[-1:]
    split = best_of(_ordered_sweeps(len(present), len(present) < len(bins), places))
    if split is None or split.right_bins[0] > present[-1]:
        return split
    if search.params.random_thresholds:
        threshold = formulas.random_threshold(value, edges.uppers, first, lossless, cut)
    else:
        neighbours = split.left_bins[-1], split.right_bins[0]
        threshold = formulas.middle_threshold(edges.uppers, first, lossless, *neighbours)
    return split._replace(threshold=threshold)
