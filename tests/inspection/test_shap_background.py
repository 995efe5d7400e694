"""SHAP values against background rows, beside their definition and the shap package."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from shapley import (
    TARGETS,
    coalitions,
    forest_with_levels,
    forest_with_odd_values,
    joined,
    make_rows,
    predictions,
    shapley,
)

import fasttree as ft
from fasttree.inspection.shap import interventional


def by_definition(predict, row, background):
    """From the predictions of every mixture of the row and a background row."""
    known = coalitions(len(row))
    mixtures = np.where(known[:, None], row, background).reshape(-1, len(row))
    return shapley(predict(mixtures).reshape(len(known), len(background), -1).mean(axis=1))


@pytest.mark.parametrize("n_background", [1, 45, 64, 131])
@pytest.mark.parametrize("kind", TARGETS)
def test_values_are_those_of_the_definition(kind, n_background):
    model, X = forest_with_odd_values(kind, None)
    rows = np.vstack([X, X[::-1, ::-1], -X])
    background = rows[-n_background:]
    values = joined(model.shap_values(rows[:128], background=background))
    wanted = predictions(model, rows[:128]) - predictions(model, background).mean(axis=0)
    assert_allclose(values.sum(axis=1), wanted, atol=1e-12, strict=True)
    for i in (0, 1, 63, 127):
        wanted = by_definition(lambda X: predictions(model, X), rows[i], background)
        assert_allclose(values[i].reshape(wanted.shape), wanted, atol=1e-12)


def test_categories_with_unseen_and_missing_levels():
    model, frame, _ = forest_with_levels()
    values = model.shap_values(frame[:4], background=frame[:70])

    def predict(sources):
        """Each cell of `sources` is the row of the frame that gives its value."""
        columns = {name: frame[name].array[sources[:, f]] for f, name in enumerate(frame)}
        return model.predict(type(frame)(columns))

    background = np.arange(70)[:, None].repeat(3, axis=1)
    for i in range(4):
        assert_allclose(values[i], by_definition(predict, [i] * 3, background)[:, 0], atol=1e-12)


@pytest.mark.parametrize("kind", ["numbers", "numbers, 3 outputs", "2 classes", "12 classes"])
def test_values_and_shapes_are_those_of_the_shap_package(kind):
    shap = pytest.importorskip("shap")
    X, y = make_rows(90, 12)
    forest = ft.RandomForestRegressor if "numbers" in kind else ft.RandomForestClassifier
    model = forest(2, backend="reference", random_state=0).fit(X, TARGETS[kind](X, y))
    theirs = shap.TreeExplainer(model.to_sklearn(X), X[20:])
    values = model.shap_values(X[:30], background=X[20:])
    assert_allclose(values, theirs.shap_values(X[:30]), atol=1e-6, strict=True)  # It has float32.
    assert_allclose(model.shap_explainer(X[20:]).expected_value, theirs.expected_value, atol=1e-12)


def test_a_chain_of_depth_119_is_exact():
    X = np.eye(120)
    y = np.arange(120.0)
    model = ft.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert_allclose(model.shap_values(X, background=X).sum(axis=1), y - 59.5, atol=1e-11)

    # Against zeros, a row of ones gets the leaf of the first known feature on the chain.
    tree = model.tree_
    splits = np.flatnonzero(tree.children_left >= 0)
    gaps = tree.value[tree.children_right[splits], 0, 0] - model.predict(0 * X[:1])
    n_above = np.arange(119)
    wanted = np.zeros(120)
    for place, feature in enumerate(tree.feature[splits]):
        later = n_above > place
        losses = gaps[later] / (n_above[later] * (n_above[later] + 1))
        wanted[feature] = gaps[place] / (place + 1) - losses.sum()
    values = model.shap_values(np.ones((1, 120)), background=np.zeros((1, 120)))
    assert_allclose(values[0], wanted, atol=1e-12)


def test_a_value_one_step_above_a_threshold_goes_right():
    model = ft.DecisionTreeRegressor().fit([[1.7e9], [1.7e9 + 2]], [0, 1])
    threshold = model.tree_.threshold[0]
    values = model.shap_values([[np.nextafter(threshold, np.inf)]], background=[[threshold]])
    assert values.tolist() == [[1]]


def test_sparse_rows_and_sparse_output():
    X, y = make_rows(40, 3)
    wide = np.zeros((40, 30))
    wide[:, [1, 4, 20]] = X.clip(0)
    matrix = scipy.sparse.csr_array(wide)
    model = ft.DecisionTreeRegressor(backend="reference", random_state=0).fit(wide, y)
    wanted = model.shap_values(wide, background=wide[:9])
    assert_allclose(wanted.sum(axis=1), model.predict(wide) - model.predict(wide[:9]).mean())
    for rows, background in ((matrix, wide[:9]), (wide, matrix[:9]), (matrix, matrix[:9])):
        values = model.shap_values(rows, background=background, sparse_output=True)
        assert_array_equal(values.toarray(), wanted)


def test_long_work_returns_to_python_and_goes_on(monkeypatch):
    X, y = make_rows(3000)
    model = ft.RandomForestRegressor(1, max_bins=255, n_jobs=1, random_state=0).fit(X, y)
    pauses = []
    monkeypatch.setattr(interventional, "raise_if_cancelled", lambda: pauses.append(1))
    totals = model.shap_values(X[:800], background=X[:640]).sum(axis=1)
    assert pauses
    assert_allclose(totals, model.predict(X[:800]) - model.predict(X[:640]).mean(), atol=1e-12)


def test_a_bad_background_is_refused(monkeypatch):
    model, X = forest_with_odd_values("numbers", 3)
    with pytest.raises(ValueError, match=r"background.*4 features"):
        model.shap_values(X, background=X[:, :4])
    with pytest.raises(ValueError, match=r"background.*0 sample"):
        model.shap_values(X, background=X[:0])
    monkeypatch.setattr("fasttree.inspection.shap.explainer.memory_bytes", lambda: 5000)
    with pytest.raises(MemoryError, match="45 background rows"):
        model.shap_values(X[:1], background=X)
