"""Find one feature's best split by listing all of them."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import ENTROPY, VARIANCE, Edges, Rules
from fasttree_kernels.reference.histogram import COUNT, SUM, WEIGHT, Frame


class Split(NamedTuple):
    """Bins up to `cut` go left. `missing_right` is None if the node holds no NaN."""

    score: float
    feature: int
    cut: int
    threshold: float
    missing_right: bool | None


class Search(NamedTuple):
    """What stays the same across a node's features. `min_weight` is in the frame's units."""

    edges: Edges
    rules: Rules
    key: np.uint64
    min_weight: float


def _is_two_class_gini(criterion: int, sums: np.ndarray) -> bool:
    return criterion not in (VARIANCE, ENTROPY) and sums.shape[-1] - SUM <= 2


def _terms(criterion: int, sums: np.ndarray) -> np.ndarray:
    term = formulas.entropy_term if criterion == ENTROPY else formulas.gini_term
    return term(sums[..., SUM:]).cumsum(axis=-1)[..., -1]  # cumsum adds in order; sum does not.


def scores(criterion: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = left.astype(np.float64), right.astype(np.float64)
    if criterion == VARIANCE or _is_two_class_gini(criterion, left):
        return formulas.variance_score(left[:, WEIGHT], left[:, -1], right[:, WEIGHT], right[:, -1])
    score = formulas.entropy_score if criterion == ENTROPY else formulas.gini_score
    return score(
        left[:, WEIGHT], _terms(criterion, left), right[:, WEIGHT], _terms(criterion, right)
    )


def gain(criterion: int, score: float, total: np.ndarray, frame: Frame) -> float:
    total = total.astype(np.float64)
    if criterion == VARIANCE:
        return formulas.variance_gain(score, total[WEIGHT], frame.target_scale, frame.sum_scale)
    if _is_two_class_gini(criterion, total):
        return formulas.two_class_gini_gain(score, total[WEIGHT])
    to_gain = formulas.entropy_gain if criterion == ENTROPY else formulas.gini_gain
    return to_gain(score, total[WEIGHT], _terms(criterion, total))


def best_split(search: Search, feature: int, bins: np.ndarray, sums: np.ndarray) -> Split | None:
    """The best allowed split of a histogram. Ties go to NaN on the right, then to the lower bin."""
    edges, rules = search.edges, search.rules
    first, lossless = edges.starts[feature], edges.lossless[feature]
    has_missing = bool(bins[-1] == edges.starts[feature + 1] - first)
    present = bins[:-1] if has_missing else bins
    cuts = present[:-1]
    if rules.random_thresholds and len(cuts):
        span = (edges.centres, first, present[0], present[-1])
        value = formulas.random_value(search.key, feature, *span)
        cuts = np.array([formulas.random_cut(value, *span)])

    def sums_up_to(cuts: np.ndarray) -> np.ndarray:
        return sums.cumsum(axis=0)[np.searchsorted(bins, cuts, side="right") - 1]

    # With NaN: each cut with NaN on the right, NaN alone on the right, each cut with NaN left.
    left, n_with_missing_right = sums_up_to(cuts), len(cuts) + 1
    if has_missing:
        left = np.concatenate([left, sums_up_to(present[-1:]), left + sums[-1]])
        cuts = np.concatenate([cuts, present[-1:], cuts])
    right = sums.sum(axis=0) - left
    smaller = np.minimum(left, right)
    allowed = np.flatnonzero(
        (smaller[:, COUNT] >= rules.min_samples_leaf) & (smaller[:, WEIGHT] >= search.min_weight)
    )
    if not len(allowed):
        return None
    candidates = scores(rules.criterion, left[allowed], right[allowed])
    best = allowed[candidates.argmax()]
    cut = cuts[best]
    if cut == present[-1]:
        threshold = np.inf
    elif rules.random_thresholds:
        threshold = formulas.random_threshold(value, edges.uppers, first, lossless, cut)
    else:
        above = present[present > cut][0]
        threshold = formulas.middle_threshold(edges.uppers, first, lossless, cut, above)
    missing_right = bool(best < n_with_missing_right) if has_missing else None
    return Split(candidates.max(), feature, cut, threshold, missing_right)
