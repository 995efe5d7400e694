"""Fitting and predicting from a BinnedTable."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fasttree import DecisionTreeRegressor, RandomForestRegressor, bin_table, depth_curve


def test_a_binned_table_stands_in_for_its_rows(model, data):
    X, y = data
    binned, raw = bin_table(X, 16), clone(model).set_params(max_bins=16).fit(X, y)
    model.fit(binned, y)
    assert_array_equal(model.apply(X), raw.apply(X))
    assert_array_equal(model.apply(binned), raw.apply(X))
    assert_array_equal(raw.predict(binned[::2]), raw.predict(X[::2]))


def test_a_conflicting_max_bins_is_refused(model, data):
    X, y = data
    model.set_params(max_bins=16).fit(bin_table(X, 16), y)
    with pytest.raises(ValueError, match="max_bins=32"):
        model.fit(bin_table(X, 32), y)


@pytest.mark.parametrize("max_bins", [16, "auto"])
def test_other_edges_are_refused_unless_they_lose_nothing(model, data, max_bins):
    X, y = data
    model.set_params(max_bins=max_bins).fit(X[:200], y[:200])
    assert_array_equal(model.predict(bin_table(X[200:])), model.predict(X[200:]))
    with pytest.raises(ValueError, match="other bin edges"):
        model.predict(bin_table(X[200:], 16))


def test_a_warm_start_on_other_edges_leaves_none_that_suit_every_tree(data):
    X, y = data
    first, second = bin_table(X, 16), bin_table(X, 32)
    forest = RandomForestRegressor(1, warm_start=True).fit(first, y)
    forest.set_params(n_estimators=2).fit(first, y)
    assert_array_equal(forest.predict(first), forest.predict(X))
    forest.set_params(n_estimators=3).fit(second, y)
    for table in (first, second):
        with pytest.raises(ValueError, match="other bin edges"):
            forest.predict(table)


def test_out_of_bag_predictions_equal_those_from_the_rows(data):
    X, y = data
    forest = RandomForestRegressor(30, oob_score=True, max_bins=16, random_state=0)
    assert_array_equal(*(clone(forest).fit(t, y).oob_prediction_ for t in (X, bin_table(X, 16))))


def test_feature_names_pass_through_the_table(data):
    frame = pd.DataFrame(data[0], columns=list("abcde"))
    tree = DecisionTreeRegressor().fit(bin_table(frame), data[1])
    with pytest.raises(ValueError, match="same order"):
        tree.predict(bin_table(frame[list("edcba")]))


# ---- Tables that keep their values


@pytest.fixture(scope="module")
def long_data():
    """A target that changes many times within each bin."""
    X = np.random.default_rng(0).uniform(size=(6000, 2))
    X[:, 1] = X[:, 1].round()
    return X, np.sin(2000 * X[:, 0]) + X[:, 1] / 10


@pytest.mark.parametrize("max_bins", ["auto", 255])
def test_the_table_gives_the_trees_of_its_rows(long_data, max_bins, tmp_path):
    X, y = long_data
    forest = RandomForestRegressor(25, max_bins=max_bins, oob_score=True, random_state=0)
    expected = clone(forest).fit(X, y)
    assert (expected.oob_score_ > 0.5) == (max_bins == "auto")
    for table in (bin_table(X), bin_table(X, out=tmp_path / "rows.bins")):
        forest.fit(table, y)
        assert_array_equal(forest.predict(1 - X), expected.predict(1 - X))
        assert_array_equal(forest.oob_prediction_, expected.oob_prediction_)


def test_a_table_of_bins_alone_fits_by_its_bins(long_data):
    X, y = long_data
    table = bin_table(X, 255)
    tree = DecisionTreeRegressor(max_depth=8, random_state=0).fit(table, y)
    expected = clone(tree).set_params(max_bins=255).fit(X, y)
    assert_array_equal(tree.tree_.threshold_or_nan, expected.tree_.threshold_or_nan)
    assert_array_equal(tree.predict(table), tree.predict(X))


@pytest.mark.parametrize("max_bins", ["auto", 16])
def test_any_model_predicts_a_table_with_values(long_data, max_bins):
    X, y = long_data
    tree = DecisionTreeRegressor(max_bins=max_bins).fit(X, y)
    other = 1 - X
    assert_array_equal(tree.predict(bin_table(other)), tree.predict(other))


def test_trees_that_cut_through_bins_refuse_bins_alone(long_data):
    X, y = long_data
    with pytest.raises(ValueError, match="holds only bins"):
        DecisionTreeRegressor().fit(bin_table(X), y).predict(bin_table(X, 255))


def test_a_depth_curve_of_the_table_sees_inside_its_bins(long_data):
    X, y = long_data
    tree = DecisionTreeRegressor(random_state=0)
    table = bin_table(X)
    train, test = np.arange(5000), np.arange(5000, 6000)
    curve = depth_curve(tree, table, y, cv=[(train, test)])
    expected = tree.fit(table[train], y[train]).score(X[test], y[test])
    assert curve.validation_scores[-1, 0] == pytest.approx(expected)
