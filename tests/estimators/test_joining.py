"""Forests are cut and joined through `estimators_`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from agreement import assert_same_model, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fasttree
from fasttree import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor


def assert_is_mean_of(forest, trees, X):
    expected = np.mean([outputs(tree, X) for tree in trees], axis=0)
    assert len(forest) == forest.n_estimators == len(trees)
    for model in (forest, pickle.loads(pickle.dumps(forest))):
        assert_allclose(outputs(model, X), expected, atol=1e-12)


def regressor(X, y, n_trees=3, seed=0, **settings):
    return RandomForestRegressor(n_trees, random_state=seed, **settings).fit(X, y)


def test_a_slice_is_the_forest_of_those_trees(forest, data):
    X, y = data
    forest.fit(X, y)
    assert_same_model(forest[:4], clone(forest).set_params(n_estimators=4).fit(X, y), 1)
    assert_is_mean_of(forest[::-2], forest.estimators_[::-2], X)
    assert_array_equal(forest[1::2].estimators_samples_, forest.estimators_samples_[1::2])
    forest[:].set_params(max_depth=1).estimators_.pop()
    assert (len(forest), forest.max_depth) == (6, None)


def test_a_forest_is_cut_restored_and_grown_on(data):
    X, y = data
    forest = regressor(X, y, 30, oob_score=True)
    trees = forest.estimators_
    forest.estimators_ = trees[:2]
    assert not hasattr(forest, "oob_score_")
    assert_is_mean_of(forest, trees[:2], X)
    forest.set_params(n_estimators=30, warm_start=True).fit(X, y)
    assert_same_model(forest, regressor(X, y, 30, oob_score=True), 1)
    forest.estimators_ = trees[:1]
    forest.estimators_ = trees
    assert_is_mean_of(forest, trees, X)


@pytest.mark.parametrize(
    "change",
    [
        lambda trees, more: trees.extend(more),
        lambda trees, more: trees.append(more[0]),
        lambda trees, more: trees.insert(1, more[0]),
        lambda trees, more: trees.__setitem__(0, more[1]),
        lambda trees, more: trees.__iadd__(more),
        lambda trees, more: trees.__delitem__(slice(1, None)),
        lambda trees, more: (trees.pop(), trees.remove(trees[0])),
        lambda trees, more: trees.sort(key=lambda tree: tree.random_state),
    ],
)
def test_a_change_of_the_list_changes_the_forest(data, change):
    X, y = data
    forest = regressor(X, y)
    more = regressor(X, -y, seed=1, max_depth=2).estimators_
    expected = list(forest)
    change(expected, more)
    change(forest.estimators_, more)
    assert_is_mean_of(forest, expected, X)
    assert [tree.random_state for tree in forest] == [tree.random_state for tree in expected]


def test_a_list_that_no_longer_is_the_forests_refuses_changes(data):
    forest = regressor(*data)
    trees = forest.estimators_
    forest.estimators_ += trees
    with pytest.raises(ValueError, match="has changed since"):
        trees.pop()
    copy.copy(forest.estimators_).pop()
    assert len(forest) == 6


def test_joined_trees_keep_their_draws_and_can_be_saved(data, tmp_path):
    X, y = data
    first, second = regressor(X, y), regressor(X, y, seed=1, replace=False, max_depth=2)
    joined = RandomForestRegressor()
    joined.estimators_ = first.estimators_ + second.estimators_
    joined.save(tmp_path / "model")
    loaded = fasttree.load(tmp_path / "model")
    expected = first.estimators_samples_ + second.estimators_samples_
    assert all(map(np.array_equal, loaded.estimators_samples_, expected))
    assert [tree.max_depth for tree in loaded] == [None] * 3 + [2] * 3
    assert loaded.oob_permutation_importance(X, y).importances_mean.argmax() == 0


def test_single_and_refitted_trees_can_join(data):
    X, y = data
    forest = regressor(X, y, 8)
    trees = [*forest, DecisionTreeRegressor(max_depth=2, monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)]
    forest.estimators_ = trees
    assert_is_mean_of(forest, trees, X)
    trees[0].fit(X, -y)
    forest.estimators_ = forest.estimators_
    assert_is_mean_of(forest, trees, X)
    assert not hasattr(forest, "estimators_samples_")


def test_trees_from_scikit_learn_can_join(data):
    X, y = data[0], data[1] > 0
    theirs = sklearn.ensemble.RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y)
    forest = fasttree.from_sklearn(theirs)
    assert_is_mean_of(forest[:2], theirs.estimators_[:2], X)
    ours = RandomForestClassifier(2, random_state=0).fit(X, y)
    forest.estimators_ += ours
    assert_is_mean_of(forest, [*theirs, *ours], X)


@pytest.mark.parametrize("n_levels", [5, 400])
def test_levels_in_another_order_are_renumbered(n_levels):
    random = np.random.default_rng(0)
    codes = np.tile(np.r_[np.arange(n_levels).repeat(3), random.integers(n_levels, size=300)], 2)
    codes[-300:] = random.integers(n_levels, size=300)
    frame = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "unused": "a"})
    y = random.normal(size=n_levels)[codes]
    half = len(y) // 2
    first, second = regressor(frame[:half], y[:half]), regressor(frame[half:], y[half:])
    assert first.feature_levels_[0].names != second.feature_levels_[0].names
    trees = [*first, *second]
    forest = copy.copy(first)  # It lacks the levels of the unused column.
    forest.estimators_ += second
    frame.loc[:1, "shop"] = [None, "new"]
    assert_is_mean_of(forest, trees, frame)


def test_trees_that_do_not_suit_each_other_are_refused(data):
    X, y = data
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", "grey"])[y]})
    forest = RandomForestClassifier(2, max_features=None, random_state=0).fit(frame, y)
    for rows, labels, message in [
        (frame, y + 1, r"their classes: \[0, 1, 2\] and \[1, 2, 3\]"),
        (frame, np.c_[y, y], "numbers of outputs"),
        (frame[["size"]], y, "numbers of features"),
        (frame[["colour", "size"]], y, "names of their features"),
        (frame.replace("red", "pink"), y, r"column 'colour'.*\['red'\] and \['pink'\]"),
        (frame.assign(colour=y), y, "type or categories of column 'colour'"),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.estimators_.extend(clone(forest).fit(rows, labels))
    with pytest.raises(TypeError, match="classification trees"):
        forest.estimators_.append(DecisionTreeRegressor().fit(frame, y))
    with pytest.raises(ValueError, match="not fitted"):
        forest.estimators_.append(fasttree.DecisionTreeClassifier())
    with pytest.raises(ValueError, match="at least one tree"):
        forest.estimators_.clear()
    assert len(forest) == 2


def test_a_forest_that_holds_more_than_trees_refuses_changes(data):
    forest = fasttree.RandomForestQuantileRegressor(3).fit(*data)
    with pytest.raises(ValueError, match="holds more than its trees"):
        forest.estimators_.pop()
    assert len(forest) == 3


def test_trees_that_are_added_one_by_one_are_seldom_moved(data):
    X, y = data
    whole = regressor(X, y, 60)
    grown = regressor(X, y, 1, warm_start=True)
    joined = whole[:1]
    history = []
    for n_trees in range(2, 61):
        grown.set_params(n_estimators=n_trees).fit(X, y)
        joined.estimators_ += [whole[n_trees - 1]]
        history += [grown._model.trees.nodes, joined._model.trees.nodes]
    assert len({nodes.ctypes.data for nodes in history}) < 20
    for forest in (grown, joined):
        assert_array_equal(forest.predict(X), whole.predict(X))


def test_forests_that_share_their_trees_grow_apart(data):
    X, y = data
    first = regressor(X, y, 8, warm_start=True).set_params(n_estimators=9).fit(X, y)
    second = copy.copy(first)
    expected = first.set_params(n_estimators=10).fit(X, y).predict(X)
    second.set_params(n_estimators=10).fit(X, -y)
    assert_array_equal(first.predict(X), expected)
    assert second[-1].predict(X).max() == 0
