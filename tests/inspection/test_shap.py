"""SHAP values against their definition and against the shap package."""

import functools
import itertools
import math
import pickle

import numpy as np
import probes
import pytest
import sklearn.tree
from shapley import (
    TARGETS,
    classes_of,
    forest_with_levels,
    forest_with_odd_values,
    joined,
    make_rows,
    path_dependent_worths,
    predictions,
    shapley,
)
from sklearn.exceptions import NotFittedError

import fasttree as ft
from fasttree.inspection.shap import explainer, path_dependent
from tests.support.fitted_trees import chain


def assert_exact(model, X, numbers=None, n_rows=3):
    values = joined(model.shap_values(X))
    predicted = predictions(model, X)
    assert values.shape == (*X.shape, *predicted.shape[1:])
    totals = values.sum(axis=1) + joined(model.expected_value_)
    np.testing.assert_allclose(totals, predicted, atol=1e-12)
    for i in range(min(len(X), 12)):
        np.testing.assert_array_equal(joined(model.shap_values(X[i : i + 1]))[0], values[i])
    rows = X if numbers is None else numbers
    for row, row_values in zip(rows[:n_rows], values, strict=False):
        wanted = shapley(path_dependent_worths(model, row))
        np.testing.assert_allclose(row_values.reshape(wanted.shape), wanted, atol=1e-12)


@pytest.mark.parametrize("max_depth", [3, None])
@pytest.mark.parametrize("kind", TARGETS)
def test_values_are_those_of_the_definition(kind, max_depth):
    model, X = forest_with_odd_values(kind, max_depth)
    assert_exact(model, X)


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "absolute_error", "max_depth": 4},
        {"criterion": "poisson", "max_leaf_nodes": 9},
        {"monotonic_cst": [1, -1, 0, 0, 1]},
        {"ccp_alpha": 1e9},
    ],
)
def test_medians_constraints_weights_and_single_leaves(settings):
    X, y = make_rows(60)
    model = ft.DecisionTreeRegressor(backend="reference", random_state=0, **settings)
    assert_exact(model.fit(X, y - y.min(), np.arange(60) % 5 / 3), X)


def test_categories_with_unseen_and_missing_levels():
    assert_exact(*forest_with_levels(), 12)


def test_thousands_of_levels():
    model, rows = probes.on_many_levels(65_535)
    assert_exact(model, rows[::30], model.to_numbers(rows[::30]))


@pytest.mark.parametrize("kind", ["numbers", "numbers, 3 outputs", "2 classes", "12 classes"])
def test_values_and_shapes_are_those_of_the_shap_package(kind):
    shap = pytest.importorskip("shap")
    X, y = make_rows(60, 12)
    forest = ft.RandomForestRegressor if "numbers" in kind else ft.RandomForestClassifier
    model = forest(2, backend="reference", random_state=0).fit(X, TARGETS[kind](X, y))
    X[::4, 1] = np.nan
    trees = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(
                tree.missing_go_to_left, tree.children_left, tree.children_right
            ),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value.reshape(tree.node_count, -1) / len(model),
            "node_sample_weight": tree.weighted_n_node_samples,
        }
        for tree in (member.tree_ for member in model)
    ]
    theirs = shap.TreeExplainer({"trees": trees})
    np.testing.assert_allclose(model.shap_values(X), theirs.shap_values(X), atol=1e-12, strict=True)
    np.testing.assert_allclose(model.expected_value_, theirs.expected_value, atol=1e-12)


def by_leaves(model, row):
    """Each leaf's own Shapley integral, for a tree that tests no feature twice on a path."""
    tree = model.tree_
    values = np.zeros(len(row))
    points, weights = np.polynomial.legendre.leggauss(len(row) // 2)
    t = (points[:, None] + 1) / 2
    sizes = tree.weighted_n_node_samples
    for path in tree.decision_path(np.flatnonzero(tree.children_left < 0)).tolil().rows:
        above = path[:-1]
        below = path[1:]
        features = tree.feature[above]
        shares = sizes[below] / sizes[above]
        follows = (row[features] <= tree.threshold[above]) == (tree.children_left[above] == below)
        chances = t * follows + (1 - t) * shares
        other_chances = chances.prod(axis=1, keepdims=True) / chances
        values[features] += (
            tree.value[path[-1], 0, 0] * (follows - shares) * (weights / 2 @ other_chances)
        )
    return values


def test_a_chain_of_depth_119_is_exact():
    X = np.eye(120)
    y = np.arange(120.0)
    model = ft.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert model.get_depth() == 119
    assert model.expected_value_ == pytest.approx(59.5, abs=1e-12)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), y - 59.5, atol=1e-11)
    np.testing.assert_array_equal(model.shap_values(X[60:61]), model.shap_values(X[60:62])[:1])
    for row in X[0], X[60], np.arange(120.0) % 2:
        np.testing.assert_allclose(model.shap_values([row])[0], by_leaves(model, row), atol=1e-11)


def test_a_chain_of_thousands_of_splits_on_one_feature_adds_up():
    X = np.column_stack([np.arange(3000.0), np.zeros(3000)])
    y = np.arange(3000.0) % 2
    model = ft.from_sklearn(sklearn.tree.DecisionTreeRegressor().fit(X, y))
    assert model.get_depth() > 2000
    wanted = np.column_stack([y - 0.5, X[:, 1]])
    np.testing.assert_allclose(model.shap_values(X[::33]), wanted[::33], atol=1e-12)


def test_a_chain_of_depth_799_adds_up():
    X = np.eye(800)
    y = np.arange(800.0)
    model = ft.DecisionTreeRegressor(max_depth=1).fit(X[:2], y[:2])
    model._set_fitted(model._model._replace(trees=chain(y, None, 0.5, np.arange(799))))
    X = 1 - X  # Row i leaves the chain at split i.
    assert model.get_depth() == 799
    totals = model.shap_values(X[::50]).sum(axis=1)
    np.testing.assert_allclose(totals, y[::50] - 399.5, atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2, 79, 80, 81, 300, 5000])
def test_the_quadrature_integrates_every_shapley_weight(degree):
    """A path's integrand is a mixture of these polynomials, with coefficients of at most 1."""
    t, weights = path_dependent._legendre(path_dependent._count_points(degree + 1))
    for k in {0, 1, degree // 7, degree // 2, degree}:
        logs = math.log(math.comb(degree, k)) + k * np.log(t) + (degree - k) * np.log1p(-t)
        assert weights @ np.exp(logs) == pytest.approx(1 / (degree + 1), abs=1e-13)


@pytest.mark.parametrize("scale, offset", [(2.0**1021, 0), (2.0**-900, 0), (1, 2.0**40)])
def test_the_scale_and_offset_of_targets_do_not_matter(scale, offset):
    X = np.array(list(itertools.product([0.0, 1], repeat=3)))
    y = np.array([-7.0, 1, 2, 7, -3, 4, 0, 6])
    plain, moved = (
        ft.DecisionTreeRegressor(random_state=0).fit(X, targets).shap_values(X)
        for targets in (y, y * scale + offset)
    )
    np.testing.assert_allclose(moved / scale, plain, atol=1e-3 if offset else 1e-12)


@pytest.mark.parametrize("method", ["values", "interactions", "background"])
def test_no_bit_depends_on_threads_blocks_or_other_rows(method, monkeypatch):
    monkeypatch.setattr("fasttree.inspection.shap.forest._MIN_NODES_PER_GROUP", 100)
    monkeypatch.setattr(explainer, "_MIN_VISITS_PER_THREAD", 1)
    X, y = make_rows(150)
    model = ft.RandomForestClassifier(7, n_jobs=1, random_state=0).fit(X, classes_of(y, 3))
    explain = {
        "values": model.shap_values,
        "interactions": model.shap_interaction_values,
        "background": functools.partial(model.shap_values, background=X[:70]),
    }[method]
    wanted = explain(X)
    monkeypatch.setattr(explainer, "_MAX_BLOCK_BYTES", 1)
    model.set_params(n_jobs=3)
    np.testing.assert_array_equal(explain(X), wanted)
    np.testing.assert_array_equal(explain(X[77:78]), wanted[77:78])
    np.testing.assert_array_equal(explain(ft.bin_table(X)), wanted)


def test_long_work_returns_to_python_and_goes_on(monkeypatch):
    X, y = make_rows(3000)
    model = ft.RandomForestRegressor(1, max_bins=255, n_jobs=1, random_state=0).fit(X, y)
    pauses = []
    monkeypatch.setattr(path_dependent, "raise_if_cancelled", lambda: pauses.append(1))
    totals = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert pauses
    np.testing.assert_allclose(totals, model.predict(X), atol=1e-12)


def test_displaying_a_forest_builds_no_explainer(monkeypatch):
    monkeypatch.delattr("fasttree.inspection.shap.forest.MeasuredForest")
    model = ft.RandomForestRegressor(2, random_state=0).fit(*make_rows())
    assert "expected_value_" in dir(model)
    assert "RandomForestRegressor" in model._repr_html_()


def test_values_follow_a_warm_start_and_leave_no_trace_in_a_pickle():
    X, y = make_rows()
    model = ft.RandomForestRegressor(2, warm_start=True, random_state=0)
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    size = len(pickle.dumps(model.fit(X, y)))
    model.shap_values(X)
    assert len(pickle.dumps(model)) == size
    assert_exact(model.set_params(n_estimators=3, max_depth=2).fit(X, y), X, n_rows=1)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.shap_values(X[:, :4])
