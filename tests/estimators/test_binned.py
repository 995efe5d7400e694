"""Fitting and predicting from a BinnedTable."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fasttree import DecisionTreeRegressor, RandomForestRegressor, bin_table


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
