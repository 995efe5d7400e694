"""The CPU's scan scores every split of a feature as plain NumPy does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from roots import OpenRoot, stump_request

from fasttree.criteria import ENTROPY, GINI, SQUARED_ERROR

# Each takes another layout, or another way through one.
PROBLEMS = [(SQUARED_ERROR, 0), (GINI, 2), (GINI, 4), (GINI, 30), (ENTROPY, 3)]


def weighted_impurity(criterion, y, weights):
    if criterion == SQUARED_ERROR:
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    return weights.sum() * (1 - shares @ shares if criterion == GINI else -shares @ np.log2(shares))


def all_costs(request, y):
    """(2, n_bins): the sides' impurities for each cut, with NaN right and left. inf: too small."""
    codes = request.bins.codes[:, 0]
    weights = request.targets.weights
    n_bins = request.bins.edges.starts[1]
    costs = np.full((2, n_bins), np.inf)
    for missing_goes_left, cut in np.ndindex(costs.shape):
        left = (codes <= cut) | ((codes == n_bins) & bool(missing_goes_left))
        sides = left & (weights > 0), ~left & (weights > 0)
        if min(side.sum() for side in sides) >= request.params.min_samples_leaf:
            impurities = (weighted_impurity(request.criterion, y[s], weights[s]) for s in sides)
            costs[missing_goes_left, cut] = sum(impurities)
    return costs


def one_feature(criterion, n_classes, n_rows, n_values, n_weighted=None, min_samples_leaf=1):
    """A request on one feature that has NaN, and its targets. Only the first rows have weight."""
    random = np.random.default_rng([n_classes, n_rows])
    x = random.permutation(n_rows) % n_values + 0.0
    y = x / n_values + random.normal(size=n_rows)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    x[::7] = np.nan
    weights = random.integers(1, 4, n_rows).astype(float)
    weights[n_weighted or n_rows :] = 0
    return stump_request(x[:, None], y, criterion, weights, min_samples_leaf), y


def assert_is_best(split, costs):
    record = split.record[0]
    assert record["has_missing"]
    assert costs[int(record["missing_goes_left"]), record["cut"]] == pytest.approx(costs.min())


@pytest.mark.parametrize(("criterion", "n_classes"), PROBLEMS)
@pytest.mark.parametrize("min_samples_leaf", [1, 40])
def test_every_score_falls_in_step_with_the_impurity(criterion, n_classes, min_samples_leaf):
    request, y = one_feature(criterion, n_classes, 300, 23, min_samples_leaf=min_samples_leaf)
    root = OpenRoot(request)
    split = root.search(root.histogram())
    costs = all_costs(request, y)
    scores = root.worker.scratch.lines.scores.reshape(2, -1)[:, : costs.shape[1]]
    is_allowed = np.isfinite(costs)
    assert_array_equal(scores > -np.inf, is_allowed)
    # Within a node, a score is the impurity on a falling scale of its own.
    relative_scores = scores[is_allowed] / abs(split.score)
    line = np.polynomial.Polynomial.fit(relative_scores, costs[is_allowed], 1)
    assert line(1) < line(0)
    assert_allclose(line(relative_scores), costs[is_allowed], rtol=1e-9)
    assert split.score == scores.max()
    assert_is_best(split, costs)


def test_left_weights_are_running_totals():
    request, _ = one_feature(SQUARED_ERROR, 0, 300, 23)
    root = OpenRoot(request)
    root.search(root.histogram())
    *bin_weights, missing_weight = np.bincount(request.bins.codes[:, 0], request.targets.weights)
    left_weights = root.worker.scratch.lines.left_weights.reshape(2, -1)[:, : len(bin_weights)]
    assert_array_equal(left_weights[0], np.cumsum(bin_weights))
    assert_array_equal(left_weights[1], np.cumsum(bin_weights) + missing_weight)


@pytest.mark.parametrize(("criterion", "n_classes"), PROBLEMS)
def test_a_small_node_scans_the_ranks_of_its_bins(criterion, n_classes):
    request, y = one_feature(criterion, n_classes, 1000, 250, n_weighted=40)
    root = OpenRoot(request)
    ranked = root.search()
    assert root.context.count_paths()["ranked_features"] == 1
    assert_is_best(ranked, all_costs(request, y))
    assert ranked.record == root.search(root.histogram()).record


def test_many_classes_are_scanned_by_sorting_the_rows():
    request, y = one_feature(GINI, 100, 400, 200)
    root = OpenRoot(request)
    by_sorting = root.search()
    paths = root.context.count_paths()
    assert (paths["sorted_nodes"], paths["ranked_features"]) == (1, 0)
    assert_is_best(by_sorting, all_costs(request, y))
    assert by_sorting.record == root.search(root.histogram()).record


def test_a_constant_feature_has_no_split():
    root = OpenRoot(stump_request(np.zeros((20, 1)), np.arange(20.0), SQUARED_ERROR))
    assert root.search().score == -np.inf
