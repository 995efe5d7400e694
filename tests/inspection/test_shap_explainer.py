"""`shap_explainer` and its Explanations, with the shap package and its plots."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from shapley import TARGETS, forest_with_odd_values, joined, make_rows, predictions

import fasttree as ft

shap = pytest.importorskip("shap")


@pytest.fixture(scope="module")
def homes():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": random.uniform(30, 150, 90),
            "district": random.choice(["centre", "harbour", "A10"], 90),
            "floors": pd.Categorical(random.choice([10, 20, 30], 90), ordered=True),
            "sold": np.datetime64("2020-01-01") + np.arange(90).astype("m8[D]"),
        }
    )
    X.loc[0, ["district", "floors"]] = ["A10", 20]
    y = np.where(X["area"] + 50 * (X["district"] == "A10") > 110, "dear", "cheap")
    model = ft.RandomForestClassifier(3, max_depth=3, backend="reference", random_state=0)
    return model.fit(X, y), X


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize("kind", TARGETS)
def test_each_row_of_an_explanation_adds_up(kind, has_background):
    model, X = forest_with_odd_values(kind, 3)
    background = X[:20] if has_background else None
    explainer = model.shap_explainer(background)
    assert isinstance(explainer, shap.TreeExplainer)
    wanted = joined(model.shap_values(X, background=background))
    predicted = predictions(model, X)
    assert_array_equal(explainer.shap_values(X), wanted, strict=True)
    assert_array_equal(explainer.shap_values(X[7]), wanted[7], strict=True)
    assert_allclose(wanted.sum(axis=1) + explainer.expected_value, predicted, atol=1e-12)
    # With as many rows as classes or features, shap could mistake one axis for another.
    for n_rows in (1, 2, 3, 5, 6, 12):
        last = explainer(X[:n_rows])[n_rows - 1]
        assert_array_equal(last.data, X[n_rows - 1])
        assert_allclose(last.base_values + last.values.sum(0), predicted[n_rows - 1], atol=1e-12)


@pytest.mark.parametrize("kind", ["numbers", "numbers, 3 outputs", "2 classes"])
@pytest.mark.parametrize("interactions", [False, True])
def test_an_explanation_is_that_of_the_shap_package(kind, interactions):
    X, y = make_rows(40)
    X = pd.DataFrame(X, columns=list("abcde"))
    forest = ft.RandomForestRegressor if "numbers" in kind else ft.RandomForestClassifier
    model = forest(2, backend="reference", random_state=0).fit(X, TARGETS[kind](X.to_numpy(), y))
    ours = model.shap_explainer()(X, interactions=interactions)
    theirs = shap.TreeExplainer(model.to_sklearn(X))(X, interactions=interactions)
    for name in ("values", "base_values", "data"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, strict=True)
    assert ours.feature_names == theirs.feature_names


def test_features_levels_dates_and_classes_have_their_names(homes):
    model, X = homes
    explainer = model.shap_explainer()
    new = X[:2].assign(district=["A10", "moon"])
    explanation = explainer(new)
    assert explanation.feature_names == list(X)
    assert explanation.output_names == ["cheap", "dear"]
    shown = [cell.strip() for cell in explanation.display_data[0, 1:]]
    assert shown == ["A10", "20", "2020-01-01"]
    assert explanation.display_data[1, 1] == "missing/unseen"
    dear = explanation[:, :, "dear"]
    assert_allclose(dear.base_values + dear.values.sum(axis=1), model.predict_proba(new)[:, 1])
    assert_array_equal(explainer(new.iloc[0]).values, explanation.values[0])


def labels_of(plot, explanation):
    try:
        plot(explanation, show=False)
        axes = plt.gcf().axes
        ticks = [tick for ax in axes for tick in (*ax.get_xticklabels(), *ax.get_yticklabels())]
        return " ".join(" ".join(tick.get_text() for tick in ticks).split())
    finally:
        plt.close("all")


@pytest.mark.filterwarnings("ignore:::shap")
def test_the_plots_of_a_classifier_show_the_right_class_and_levels(homes):
    model, X = homes
    dear = model.shap_explainer()(X)[:, :, "dear"]
    waterfall = labels_of(shap.plots.waterfall, dear[0])
    for number in (model.expected_value_[1], model.predict_proba(X[:1])[0, 1]):
        assert f"= {round(number, 3):g}$" in waterfall
    for labels in (waterfall, labels_of(shap.plots.bar, dear[0])):
        assert "A10 = district" in labels and "20 = floors" in labels
    assert "district" in labels_of(shap.plots.beeswarm, dear)


def test_isolation_forests_explain_the_path_length():
    X, _ = make_rows(60)
    model = ft.IsolationForest(n_estimators=3, random_state=0).fit(X)
    lengths = model.to_regressor().predict(X)
    for explanation in (
        model.shap_explainer()(X),
        model.shap_explainer()(X, interactions=True),
        model.shap_explainer(X[:9])(X),
    ):
        assert_allclose(
            explanation.base_values + explanation.values.reshape(60, -1).sum(1), lengths
        )


def test_quantile_forests_explain_their_means_and_say_so():
    X, y = make_rows(60)
    model = ft.RandomForestQuantileRegressor(2, random_state=0).fit(X, y)
    for name in ("shap_explainer", "shap_interaction_values"):
        with pytest.raises(ValueError, match=rf"to_mean_forest\(\).{name}"):
            getattr(model, name)(X)
    means = model.to_mean_forest()
    explanation = means.shap_explainer()(X)
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), means.predict(X))


def test_sparse_rows_give_a_dense_explanation():
    X, y = make_rows(40)
    X = X.clip(0)
    explainer = ft.DecisionTreeRegressor(backend="reference").fit(X, y).shap_explainer()
    explanation = explainer(scipy.sparse.csr_array(X))
    assert_array_equal(explanation.data, X)
    assert_array_equal(explanation.values, explainer.shap_values(X))


def test_an_explainer_outlives_a_refit_and_pickles():
    model, X = forest_with_odd_values("numbers", 3)
    background = X[:9].copy()
    explainer = model.shap_explainer(background)
    wanted = explainer.shap_values(X)
    background[:] = 0
    for each in (model, explainer.model):
        each.fit(X[:, :2], np.arange(len(X)))
    assert_array_equal(explainer.shap_values(X), wanted)
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).shap_values(X), wanted)


def test_what_it_cannot_do_is_refused(homes, monkeypatch):
    model, X = homes
    for option in ({"approximate": True}, {"tree_limit": 1}, {"y": np.zeros(len(X))}):
        with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
            model.shap_explainer().shap_values(X, **option)
    with pytest.raises(ValueError, match="without a background"):
        model.shap_explainer(X).shap_interaction_values(X)
    monkeypatch.setattr("fasttree.inspection.shap.explainer.memory_bytes", lambda: 10_000)
    with pytest.raises(MemoryError, match="Explanation of 90 rows"):
        model.shap_explainer()(X)


def test_the_additivity_check_sees_wrong_values(homes, monkeypatch):
    model, X = homes
    explainer = model.shap_explainer()
    monkeypatch.setattr(explainer._explainer.forest, "total", 1.0)
    assert explainer.shap_values(X, check_additivity=False).shape == (90, 4, 2)
    with pytest.raises(ArithmeticError, match="miss its prediction"):
        explainer.shap_values(X)


def test_shap_refuses_our_models_and_so_never_misreads_them(homes):
    """It would round these timestamps to float32, and read the frame's levels as numbers."""
    seconds = 1.7e9 + np.arange(8.0)[:, None]
    tree = ft.DecisionTreeRegressor().fit(seconds, np.arange(8.0))
    assert_allclose(tree.shap_explainer().shap_values(seconds)[:, 0], np.arange(8) - 3.5)
    for model in (tree, homes[0]):
        with pytest.raises(ValueError, match="not yet supported"):
            shap.TreeExplainer(model)
        with pytest.raises(TypeError, match="not callable"):
            shap.Explainer(model, seconds)
