"""SHAP interaction values against their definition and against the shap package."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from shapley import (
    TARGETS,
    forest_with_levels,
    forest_with_odd_values,
    joined,
    make_rows,
    path_dependent_worths,
    shapley_interactions,
)

import fasttree as ft


def assert_exact(model, X, numbers, n_rows):
    pairs = joined(model.shap_interaction_values(X))
    values = joined(model.shap_values(X))
    assert pairs.shape == (*X.shape, *values.shape[1:])
    assert_allclose(pairs.sum(axis=2), values, atol=1e-12)
    assert_array_equal(pairs, pairs.swapaxes(1, 2))
    for i in range(n_rows):
        wanted = shapley_interactions(path_dependent_worths(model, numbers[i]))
        assert_allclose(pairs[i].reshape(wanted.shape), wanted, atol=1e-12)
        assert_array_equal(joined(model.shap_interaction_values(X[i : i + 1]))[0], pairs[i])


@pytest.mark.parametrize("max_depth", [3, None])
@pytest.mark.parametrize("kind", TARGETS)
def test_interactions_are_those_of_the_definition(kind, max_depth):
    model, X = forest_with_odd_values(kind, max_depth)
    assert_exact(model, X, X, 3)


def test_categories_with_unseen_and_missing_levels():
    assert_exact(*forest_with_levels(), 12)


@pytest.mark.parametrize("kind", ["numbers", "numbers, 3 outputs", "2 classes", "12 classes"])
def test_interactions_and_shapes_are_those_of_the_shap_package(kind):
    shap = pytest.importorskip("shap")
    X, y = make_rows(60, 12)
    forest = ft.RandomForestRegressor if "numbers" in kind else ft.RandomForestClassifier
    model = forest(2, backend="reference", random_state=0).fit(X, TARGETS[kind](X, y))
    X[::4, 1] = np.nan
    wanted = shap.TreeExplainer(model.to_sklearn(X)).shap_interaction_values(X)
    assert_allclose(model.shap_interaction_values(X), wanted, atol=1e-12, strict=True)


def by_leaves(tree, row):
    """Each leaf's own integral, off the diagonal, if no path tests a feature twice."""
    halves = np.zeros((len(row), len(row)))
    points, weights = np.polynomial.legendre.leggauss(len(row) // 2)
    t = (points[:, None] + 1) / 2
    sizes = tree.weighted_n_node_samples
    paths = {0: [0]}
    for node in np.flatnonzero(tree.children_left >= 0):
        path = paths.pop(node)
        for child in (tree.children_left[node], tree.children_right[node]):
            paths[child] = [*path, child]
    for leaf, path in paths.items():
        above = path[:-1]
        below = path[1:]
        features = tree.feature[above]
        shares = sizes[below] / sizes[above]
        follows = (row[features] <= tree.threshold[above]) == (tree.children_left[above] == below)
        chances = t * follows + (1 - t) * shares
        rates = (follows - shares) / chances
        worths = tree.value[leaf, 0, 0] * chances.prod(axis=1) * weights / 2
        halves[np.ix_(features, features)] += (rates.T * worths) @ rates / 2
    return halves


def test_a_chain_of_depth_119_is_exact():
    X = np.eye(120)
    y = np.arange(120.0)
    model = ft.DecisionTreeRegressor(random_state=0).fit(X, y)
    rows = np.array([X[0], X[60], np.arange(120.0) % 2])
    pairs = model.shap_interaction_values(rows)
    assert_allclose(pairs.sum(axis=(1, 2)), model.predict(rows) - 59.5, atol=1e-10)
    assert_array_equal(model.shap_interaction_values(rows[1:2])[0], pairs[1])
    for row, actual in zip(rows, pairs, strict=True):
        assert_allclose(actual[X == 0], by_leaves(model.tree_, row)[X == 0], atol=1e-11)


def test_features_that_only_add_up_have_no_interaction():
    X = np.array(list(itertools.product([0.0, 1], repeat=3)))
    y = 4 * X[:, 0] + (X[:, 1] == X[:, 2])
    pairs = ft.DecisionTreeRegressor(random_state=0).fit(X, y).shap_interaction_values(X[-1:])
    assert_allclose(pairs[0], [[2, 0, 0], [0, 0, 0.25], [0, 0.25, 0]], atol=1e-14)


def test_unused_features_of_a_sparse_matrix_get_zeros():
    X, y = make_rows(40, 3)
    used = [1, 4, 20]
    wide = np.zeros((40, 30))
    wide[:, used] = X
    model = ft.DecisionTreeRegressor(backend="reference", random_state=0).fit(wide, y)
    pairs = model.shap_interaction_values(scipy.sparse.csr_array(wide))
    assert_array_equal(pairs, model.shap_interaction_values(wide))
    assert_allclose(pairs.sum(axis=2), model.shap_values(wide), atol=1e-12)
    assert np.flatnonzero(pairs.any(axis=(0, 1))).tolist() == used


def test_a_result_that_cannot_fit_in_memory_is_refused(monkeypatch):
    model, X = forest_with_odd_values("12 classes", 3)
    monkeypatch.setattr("fasttree.inspection.shap.explainer.memory_bytes", lambda: 10**5)
    assert model.shap_interaction_values(X[:2]).shape == (2, 5, 5, 12)
    with pytest.raises(MemoryError, match=r"interaction values of shape \(45, 5, 5, 12\) need"):
        model.shap_interaction_values(X)
