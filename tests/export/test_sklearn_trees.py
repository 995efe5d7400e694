import copy
import pickle

import numpy as np
import pandas as pd
import probes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fasttree
from fasttree import from_sklearn
from fasttree.estimators.to_sklearn import SKLEARN_CLASSES


def assert_same_predictions(ours, theirs, X):
    X = X[~(abs(X) > 3e38).any(axis=1)]  # scikit-learn refuses what float32 cannot hold.
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(probes.values(ours, X), probes.values(theirs, X), rtol=1e-15, atol=1e-14)
    if is_classifier(ours):
        assert_array_equal(ours.predict(X), theirs.predict(X))


def without_nan_unless_allowed(theirs, X):
    """Older versions of scikit-learn take none with constraints or absolute error."""
    settings = theirs.get_params()
    is_special = settings["monotonic_cst"] is not None or settings["criterion"] == "absolute_error"
    return np.nan_to_num(X) if is_special else X


# ---- To scikit-learn


def test_scikit_learns_class_predicts_the_same(shaped):
    ours, X = shaped
    rows = probes.near_thresholds(ours, X, np.float32)
    theirs = pickle.loads(pickle.dumps(ours.to_sklearn(rows)))
    assert type(theirs) is SKLEARN_CLASSES[type(ours).__name__]
    assert_same_predictions(ours, theirs, without_nan_unless_allowed(theirs, rows))
    assert_same_predictions(ours, ours.to_sklearn(), without_nan_unless_allowed(theirs, X))
    assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-12)
    assert repr(theirs)


def on_a_grid(scale):
    """Rows out of bag often lie midway between two that are in it, and so on a threshold."""
    random = np.random.default_rng(0)
    X = scale(random.integers(-60, 60, (300, 3)))
    return fasttree.RandomForestRegressor(5, random_state=0).fit(X, random.normal(size=300)), X


@pytest.mark.parametrize("divisor", [10, 1000, 1e12])
def test_decimals_that_lie_on_thresholds_keep_their_sides(divisor):
    ours, X = on_a_grid(lambda numbers: numbers / divisor)
    assert_same_predictions(ours, ours.to_sklearn(), X)


def test_a_model_of_float32_keeps_every_float32_on_its_side():
    ours, X = on_a_grid(lambda numbers: np.float32(numbers / 10))
    assert_same_predictions(ours, ours.to_sklearn(), probes.near_thresholds(ours, X, np.float32))


def test_scaled_integers_need_their_rows_unless_splits_are_few():
    ours, X = on_a_grid(lambda numbers: (numbers - np.e) / np.pi)
    with pytest.raises(ValueError, match=r"Column \d has evenly spaced .* to_sklearn\(X\)"):
        ours.to_sklearn()
    stump = fasttree.DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0])
    assert_same_predictions(stump, stump.to_sklearn(), X)


def test_given_rows_keep_their_sides():
    ours, X = on_a_grid(lambda numbers: (numbers - np.e) / np.pi)
    assert_same_predictions(ours, ours.to_sklearn(X), X)


def test_given_rows_that_float32_merges_are_refused():
    X = np.array([[5, 0.3], [5, 0.1 + 0.2]])
    with pytest.raises(ValueError, match=r"float32.*column 1"):
        fasttree.DecisionTreeRegressor().fit(X, [0, 1]).to_sklearn(X)


def test_thresholds_beyond_float32():
    column = [-np.inf, -1e300, -1e200, -1e30, 0, 1e-40, 3, 1e30, 1e200, np.inf, np.nan]
    X = np.array(column)[:, None]
    ours = probes.fit(fasttree.DecisionTreeRegressor, X, np.arange(len(X)))
    with np.errstate(over="ignore"):
        rows = probes.near_thresholds(ours, X, np.float32)
    assert_same_predictions(ours, ours.to_sklearn(rows), rows)


@pytest.mark.parametrize("kind", [fasttree.DecisionTreeRegressor, fasttree.ExtraTreesRegressor])
@pytest.mark.parametrize(
    "column",
    [
        1_760_000_000 + np.arange(3),
        np.datetime64("2025-10-09T08:00:00") + np.arange(2),
        -1_760_000_000 - 99 * np.arange(9),
        np.datetime64("2025-10-09T08:00:00") + np.arange(4),
        [0, 5, 1e6, 1e6 + 0.001, 1e6 + 0.002],
        [1e-60, 1e-50],
    ],
)
def test_splits_that_float32_would_lose_are_refused(kind, column):
    ours = probes.fit(kind, pd.DataFrame({"c": 0, "when": column}), np.arange(len(column)))
    with pytest.raises(ValueError, match=r"float32.*column 'when'"):
        ours.to_sklearn()


@pytest.mark.parametrize(
    ("origin", "span", "cuts"),
    [(1.7e9, 60, [30]), (2_460_000, 2, [0.35, 0.9, 1.6]), (37.7, 1e-4, [5e-5])],
)
def test_a_narrow_column_far_from_zero_is_refused_however_few_its_splits(
    origin, span, cuts, tmp_path
):
    offsets = np.random.default_rng(0).uniform(0, span, (2000, 1))
    y = np.digitize(offsets[:, 0], cuts)
    fasttree.DecisionTreeClassifier().fit(origin + offsets, y).save(tmp_path / "model")
    ours = fasttree.load(tmp_path / "model")
    for export in (ours.to_sklearn, lambda: ours.to_onnx("float32")):
        with pytest.raises(ValueError, match=r"float32.*column 0.*less an offset"):
            export()
    assert_array_equal(ours.fit(offsets, y).to_sklearn().predict(offsets), y)


def test_a_model_without_a_record_of_its_columns_is_judged_by_its_thresholds():
    def without_record(X):
        ours = fasttree.DecisionTreeRegressor().fit(X[:, None], np.arange(len(X)))
        return ours._set_fitted(ours._model._replace(precision=None))

    without_record(1e6 + np.arange(4)).to_sklearn()
    with pytest.raises(ValueError, match="too coarse"):
        without_record(1.76e9 + np.arange(4)).to_sklearn()


@pytest.mark.parametrize("n_close", [3, 100])
def test_only_a_few_rows_may_be_too_close_for_float32(n_close):
    X = np.append(np.arange(5000.0), 100.5 + 1e-9 * np.arange(n_close))[:, None]
    y = np.random.default_rng(0).normal(size=len(X))
    ours = fasttree.DecisionTreeRegressor().fit(X, y)
    if n_close > 3:
        with pytest.raises(ValueError, match="too coarse"):
            ours.to_sklearn()
    else:
        rounded = X.astype(np.float32)
        assert_array_equal(ours.to_sklearn().predict(rounded), ours.predict(rounded))


@pytest.mark.parametrize(
    "column",
    [
        np.float32(1.76e9 + 128 * np.arange(9)),
        -1_760_000_000 - 1000 * np.arange(9),
        [5_000_001, 67_000_003, 1_400_000_007],
    ],
)
def test_large_numbers_that_float32_distinguishes_convert(column):
    X = np.array(column)[:, None]
    y = np.arange(len(column))
    theirs = probes.fit(fasttree.DecisionTreeRegressor, X, y).to_sklearn()
    assert_array_equal(theirs.predict(X), y)
    assert_array_equal(from_sklearn(theirs).to_sklearn().predict(X), y)


@pytest.mark.parametrize("kind", [fasttree.DecisionTreeRegressor, fasttree.ExtraTreesRegressor])
def test_large_numbers_with_ordinary_gaps_convert(kind):
    X = np.random.default_rng(0).uniform(2e7, 3.9e7, (300, 1))
    ours = probes.fit(kind, X, X[:, 0] > 3e7)
    assert_allclose(ours.to_sklearn().predict(X), ours.predict(X))


def test_it_can_be_refitted_and_shares_nothing():
    X, y = probes.numbers()
    frame = pd.DataFrame(np.nan_to_num(X), columns=[*"abc"])
    settings = {"monotonic_cst": {"a": 1}, "criterion": "friedman_mse", "warm_start": True}
    ours = fasttree.RandomForestRegressor(30, oob_score=True, **settings).fit(frame, y)
    theirs = ours.to_sklearn()
    before = ours[0].tree_.value.copy()
    assert list(theirs.feature_names_in_) == [*"abc"] and theirs.oob_score_ == ours.oob_score_
    assert not hasattr(theirs, "estimators_samples_") and not theirs.warm_start
    theirs.estimators_[0].tree_.value[:] = 0
    assert_array_equal(ours[0].tree_.value, before)
    assert clone(theirs).fit(frame, y).score(frame, y) > 0


def test_scikit_learn_draws_it_and_shap_explains_it():
    import shap
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    ours, X = probes.shaped(3)
    theirs = ours.to_sklearn()
    boxes = tree.plot_tree(theirs, filled=True, ax=FigureCanvasAgg(Figure()).figure.subplots())
    assert sum("samples" in box.get_text() for box in boxes) == ours.tree_.node_count
    assert "class: o'clock" in tree.export_text(theirs)
    for ours, _ in map(probes.shaped, (3, 13)):
        rows = probes.near_thresholds(ours, X, np.float32)
        rows = rows[~np.isinf(rows).any(axis=1)]
        explainer = shap.TreeExplainer(ours.to_sklearn(rows))
        totals = explainer.shap_values(rows).sum(axis=1) + explainer.expected_value
        assert_allclose(totals, ours.predict_proba(rows), atol=1e-12)


def test_ordered_levels_and_dates_go_in_as_numbers():
    X = probes.table(100, 0)[["size", "day"]]
    ours = probes.fit(fasttree.DecisionTreeRegressor, X, np.arange(100))
    theirs = ours.to_sklearn()
    assert not hasattr(theirs, "feature_names_in_")
    assert_array_equal(theirs.predict(ours.to_numbers(X)), ours.predict(X))


@pytest.mark.parametrize("method", ["to_sklearn", "to_treelite", "to_onnx", "to_sql"])
def test_an_unfitted_model_is_refused(method):
    with pytest.raises(NotFittedError):
        getattr(fasttree.RandomForestRegressor(), method)()


# ---- From scikit-learn


@pytest.fixture(params=probes.SHAPES, ids=probes.SHAPE_IDS)
def fitted(request):
    name, target, settings = request.param
    X, y = probes.numbers()
    X = without_nan_unless_allowed(SKLEARN_CLASSES[name](**settings), X)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    theirs = SKLEARN_CLASSES[name](random_state=0, **settings)
    if hasattr(theirs, "n_estimators"):
        theirs.set_params(n_estimators=3)
    return theirs.fit(X, probes.targets(y)[target], weights), X


def test_float64_rows_reach_the_same_leaves(fitted):
    theirs, X = fitted
    ours = from_sklearn(theirs)
    assert type(ours) is getattr(fasttree, type(theirs).__name__)
    assert ours.get_params().items() >= {"random_state": 0, "max_depth": theirs.max_depth}.items()
    rows = np.vstack([probes.near_thresholds(model, X) for model in (ours, theirs)])
    assert_same_predictions(ours, theirs, without_nan_unless_allowed(theirs, rows))


def test_the_nodes_keep_their_statistics(fitted):
    theirs, _ = fitted
    ours = from_sklearn(theirs)
    our_tree, their_tree = (
        getattr(model, "estimators_", [model])[-1].tree_ for model in (ours, theirs)
    )
    names = ["children_right", "feature", "n_node_samples", "weighted_n_node_samples"]
    if theirs.monotonic_cst is None:
        names += ["value", "impurity"]
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for name in names:
        assert_allclose(getattr(our_tree, name), getattr(their_tree, name), atol=1e-9, err_msg=name)


def test_the_result_is_saved_pruned_and_explained(fitted, tmp_path):
    theirs, X = fitted
    ours = from_sklearn(theirs)
    ours.save(tmp_path / "model")
    assert_same_predictions(fasttree.load(tmp_path / "model"), theirs, X)
    assert_array_equal(ours.explain(X[0]).prediction, ours.predict(X[:1])[0])
    stumps = ours.prune(max_depth=1)
    assert all(stump.get_depth() <= 1 for stump in getattr(stumps, "estimators_", [stumps]))
    if ours.n_outputs_ == 1:
        totals = ours.shap_values(X).sum(axis=1) + ours.expected_value_
        assert_allclose(totals.reshape(len(X), -1), probes.values(theirs, X), atol=1e-12)


def test_both_ways_keep_the_tree():
    ours, X = probes.shaped(3)
    back = from_sklearn(ours.to_sklearn())
    assert_array_equal(back.tree_.n_node_samples, ours.tree_.n_node_samples)
    assert_allclose(
        back.prune(max_depth=2).predict_proba(X), ours.prune(max_depth=2).predict_proba(X)
    )


@pytest.mark.parametrize("criterion", ["poisson", "squared_error"])
def test_trees_grown_best_first(criterion):
    X, y = probes.numbers()
    X = np.nan_to_num(X)  # With NaN, scikit-learn 1.6 has wrong Poisson impurities.
    theirs = tree.DecisionTreeRegressor(criterion=criterion, max_leaf_nodes=9).fit(X, abs(y))
    ours = from_sklearn(theirs)
    rows = probes.near_thresholds(ours, X)
    rows = rows[~(abs(rows) > 1e38).any(axis=1)]
    assert_array_equal(ours.predict(rows), theirs.predict(rows))
    assert_allclose(np.sort(ours.tree_.impurity), np.sort(theirs.tree_.impurity), atol=1e-12)


def test_a_tie_in_a_leaf_goes_to_the_first_class():
    for weights in np.random.default_rng(0).random((20, 3)):
        theirs = tree.DecisionTreeClassifier().fit([[0]] * 6, [0, 1] * 3, weights.repeat(2))
        assert from_sklearn(theirs).predict([[0]]) == theirs.predict([[0]])


def test_names_are_kept_and_warm_starts_add_trees():
    X, y = probes.numbers()
    X = pd.DataFrame(X, columns=[*"abc"])
    theirs = ensemble.RandomForestRegressor(2, max_depth=1, warm_start=True).fit(X, y)
    ours = from_sklearn(theirs.set_params(n_estimators=3, max_depth=2).fit(X, y))
    with pytest.raises(ValueError, match="same order"):
        ours.predict(X[[*"cba"]])
    with pytest.raises(ValueError):  # The rows that scikit-learn drew are unknown.
        copy.copy(ours).set_params(n_estimators=4, oob_score=True).fit(X, y)
    ours.set_params(n_estimators=4, max_depth=3).fit(X, y)
    assert [member.max_depth for member in ours] == [1, 1, 2, 3]
    assert_allclose(4 * ours.predict(X), 3 * theirs.predict(X) + ours[3].predict(X), atol=1e-12)
    with pytest.raises(ValueError, match="which rows were drawn"):
        _ = ours.estimators_samples_


def test_other_models_are_refused():
    class Subclass(tree.DecisionTreeRegressor):
        pass

    X = [[0], [1], [2]]
    y = [0, 1, 2]
    for model in (Subclass(), make_pipeline(tree.DecisionTreeRegressor())):
        with pytest.raises(TypeError, match="from_sklearn takes"):
            from_sklearn(model.fit(X, y))
    with pytest.raises(NotFittedError):
        from_sklearn(ensemble.ExtraTreesRegressor())
    for name, value in [("feature", 1), ("children_left", 0), ("children_right", 99)]:
        edited = tree.DecisionTreeRegressor().fit(X, y)
        getattr(edited.tree_, name)[0] = value
        with pytest.raises(ValueError, match="not as scikit-learn fitted it"):
            from_sklearn(edited)
