"""An out-of-bag figure describes all training rows, or it is NaN."""

import copy
import inspect
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

import fasttree
from fasttree import RandomForestClassifier, RandomForestRegressor
from fasttree.bootstrap import Bootstrap
from fasttree_kernels.formulas import BLOCK_ROWS

N_ROWS = 1000
QUICK = {"max_depth": 4, "oob_score": True, "random_state": 0}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, 3))
    return X, X[:, 0] + random.normal(size=N_ROWS) / 2


def test_the_chances_of_a_draw_are_the_shares_of_the_weight():
    weights = np.arange(2 * BLOCK_ROWS + 7) % 5.0
    chances = Bootstrap.over(len(weights), 10, weights).draw_chances()
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-15)


@pytest.mark.parametrize("n_rare", [1, 20, 100])
def test_a_class_that_stays_in_the_bags_gives_no_figure(rows, n_rare):
    X, _ = rows
    y = np.where(np.arange(N_ROWS) < n_rare, "rare", "usual")
    forest = RandomForestClassifier(class_weight="balanced", **QUICK)
    with pytest.warns(UserWarning, match="oob_score_ is NaN.*class 'rare'.*balanced_subsample"):
        forest.fit(X, y)
    assert math.isnan(forest.oob_score_)
    assert np.isfinite(forest.oob_decision_function_[n_rare:]).all()
    with pytest.warns(UserWarning, match="importances are NaN.*class 'rare'.*balanced_subsample"):
        assert np.isnan(forest.oob_permutation_importance(X, y).importances).all()


@pytest.mark.filterwarnings("error")
def test_balancing_each_tree_scores_noise_as_chance(rows):
    settings = QUICK | {"class_weight": "balanced_subsample", "oob_score": balanced_accuracy_score}
    forest = RandomForestClassifier(30, **settings).fit(rows[0], np.arange(N_ROWS) < 20)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("cause", "weigh", "settings"),
    [
        ("the variance of y", lambda y: 1 + 20.0 * (y > 2.7), {}),
        ("the weight", lambda y: 1 + 100.0 * (abs(y) < 0.01), {}),
        ("of the rows", lambda y: 1 + 9.0 * (abs(y) < 0.5), {"n_estimators": 3}),
        ("only 0.7 of the 100 trees", lambda y: None, {"max_samples": 5.0}),
    ],
)
def test_skewed_draws_give_no_score(rows, cause, weigh, settings):
    X, y = rows
    with pytest.warns(UserWarning, match=f"oob_score_ is NaN.*{cause}"):
        forest = RandomForestRegressor(**QUICK, **settings).fit(X, y, weigh(y))
    assert math.isnan(forest.oob_score_)


@pytest.mark.filterwarnings("ignore:.*leaves them out")
def test_a_warm_start_to_the_advised_number_of_trees_gives_a_score(rows):
    X, y = rows
    forest = RandomForestClassifier(10, class_weight="balanced", warm_start=True, **QUICK)
    with pytest.warns(UserWarning, match="grow 30 trees"):
        forest.fit(X, y > 0.6)
    assert 0.7 < forest.set_params(n_estimators=30).fit(X, y > 0.6).oob_score_ < 0.9


@pytest.mark.parametrize(("n_trees", "weights"), [(2, None), (10, np.linspace(1, 2, N_ROWS))])
def test_a_fair_remainder_keeps_its_score(rows, n_trees, weights):
    X, y = rows
    with pytest.warns(UserWarning, match="oob_score_ leaves them out"):
        forest = RandomForestRegressor(n_trees, **QUICK).fit(X, y, weights)
    scored = np.isfinite(forest.oob_prediction_)
    assert forest.oob_score_ == r2_score(y[scored], forest.oob_prediction_[scored])


def test_importances_count_heavy_rows_in_full():
    """Only the heavy quarter of the rows depends on feature 1. It is 3% of the out-of-bag rows."""
    X = np.random.default_rng(0).integers(2, size=(N_ROWS, 3)).astype(float)
    is_heavy = X[:, 0] * X[:, 2]
    y = is_heavy * X[:, 1]
    forest = RandomForestRegressor(80, random_state=0).fit(X, y, 1 + 5 * is_heavy)
    result = forest.oob_permutation_importance(
        X, y, scoring="neg_mean_squared_error", random_state=0
    )
    np.testing.assert_allclose(result.importances_mean, 1 / 8, rtol=0.2)


def test_a_forest_that_forgot_its_draws_can_be_asked_for_its_attributes(rows, tmp_path):
    X, y = rows
    forest = RandomForestClassifier(2, max_depth=2, class_weight="balanced").fit(X, y > 1)
    forest.save(tmp_path / "forest")
    for other in (copy.deepcopy(forest), fasttree.load(tmp_path / "forest")):
        assert "estimators_" in dict(inspect.getmembers(other))
        assert not hasattr(other, "estimators_samples_")


def test_the_trees_of_a_forest_take_arrays_quietly_until_they_are_refitted(rows, recwarn):
    X, y = rows
    frame = pd.DataFrame(X, columns=[*"abc"])
    tree = RandomForestRegressor(1, max_depth=2).fit(frame, y)[0]
    np.testing.assert_array_equal(tree.predict(X), tree.predict(frame))
    np.testing.assert_array_equal(tree.apply(X), tree.apply(frame))
    assert not recwarn
    with pytest.raises(ValueError, match="same order"):
        tree.predict(frame[[*"cba"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        tree.fit(frame, y).predict(X)
