import pickle

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.utils import compute_sample_weight

from fasttree import RandomForestClassifier, RandomForestRegressor


def values(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def draws_of(forest, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])


def test_a_forest_is_the_mean_of_its_trees(forest, data):
    X, y = data
    trees = forest.fit(X, y).estimators_
    assert len(trees) == len(forest) == 6
    assert list(forest) == list(trees)
    assert_allclose(values(forest, X), np.mean([values(tree, X) for tree in trees], axis=0))
    assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in trees], axis=0)
    )
    assert_array_equal(forest.apply(X), np.column_stack([tree.apply(X) for tree in trees]))
    paths, starts = forest.decision_path(X)
    assert_array_equal(np.diff(starts), [tree.tree_.node_count for tree in trees])
    assert (paths[:, starts[2] : starts[3]] != trees[2].decision_path(X)).nnz == 0


def test_each_tree_grows_again_from_its_seed_and_sample(forest, data):
    X, y = data
    forest.set_params(min_samples_leaf=3).fit(X, y)
    for tree, draws in zip(forest, draws_of(forest, len(y)), strict=True):
        again = clone(tree).fit(X, y, sample_weight=draws)
        assert_array_equal(again.tree_.threshold, tree.tree_.threshold)


@pytest.mark.parametrize(
    "setting",
    [{"max_leaf_nodes": 6}, {"ccp_alpha": 0.02}, {"monotonic_cst": [0, 1, -1, 0, 0]}],
    ids=str,
)
def test_a_forest_prunes_and_constrains_each_tree_as_if_alone(forest, data, setting):
    X = data[0]
    y = data[1] > 0
    free = values(forest.set_params(n_estimators=3).fit(X, y), X)
    assert not np.allclose(values(forest.set_params(**setting).fit(X, y), X), free)
    for tree, draws in zip(forest, draws_of(forest, len(y)), strict=True):
        assert_allclose(values(clone(tree).fit(X, y, draws), X), values(tree, X), atol=1e-12)


def test_trees_get_scikit_learns_seeds_and_class(forest, data):
    theirs = getattr(sklearn.ensemble, type(forest).__name__)(6, random_state=0).fit(*data)
    forest.fit(*data)
    assert [tree.random_state for tree in forest] == [tree.random_state for tree in theirs]
    assert type(forest.estimator_).__name__ == type(forest[0]).__name__ == type(theirs[0]).__name__


def test_held_out_score_is_close_to_scikit_learns(forest, data):
    X, y = data
    theirs = getattr(sklearn.ensemble, type(forest).__name__)(60, random_state=0)
    ours_score, their_score = (
        model.fit(X[:200], y[:200]).score(X[200:], y[200:])
        for model in (forest.set_params(n_estimators=60), theirs)
    )
    assert ours_score > their_score - 0.06


def test_the_reference_grows_the_same_forest(forest, data):
    X, y = data
    forest.set_params(n_estimators=2, max_depth=5)
    reference = clone(forest).set_params(backend="reference").fit(X, y)
    for ours, reference_tree in zip(forest.fit(X, y), reference, strict=True):
        assert_array_equal(ours.tree_.threshold, reference_tree.tree_.threshold)
    assert_allclose(values(forest, X), values(reference, X), atol=1e-12)


def test_trees_predict_the_forests_labels(data):
    X, y = data
    labels = np.array(["low", "mid", "top"])[y]
    forest = RandomForestClassifier(2, bootstrap=False).fit(X, labels)
    assert_array_equal(forest[1].predict(X), labels)


# ---- The bootstrap


@pytest.mark.parametrize(
    ("max_samples", "weight", "n_draws"),
    [
        (None, None, 300),
        (None, 2, 300),
        (40, 2, 40),
        (0.5, None, 150),
        (0.5, 3, 450),
        (1.5, 1, 450),
    ],
)
def test_max_samples_counts_draws_as_in_scikit_learn(data, max_samples, weight, n_draws):
    weights = None if weight is None else np.full(300, weight)
    for kind in (RandomForestRegressor, sklearn.ensemble.RandomForestRegressor):
        forest = kind(2, max_samples=max_samples).fit(*data, sample_weight=weights)
        assert [len(rows) for rows in forest.estimators_samples_] == [n_draws] * 2
        assert forest[0].tree_.weighted_n_node_samples[0] == n_draws


def test_a_fraction_of_tiny_weights_warns(data):
    with pytest.warns(UserWarning, match="low number"):
        RandomForestRegressor(2, max_samples=0.5).fit(*data, sample_weight=np.full(300, 1 / 300))


def test_rows_are_drawn_by_sample_weight_times_class_weight(data):
    X, y = data
    weights = np.arange(300) % 3
    forest = RandomForestClassifier(100, max_depth=1, class_weight={2: 4}, random_state=0)
    drawn = draws_of(forest.fit(X, y, weights), 300).sum(axis=0)
    expected = weights * np.where(y == 2, 4, 1)
    assert not drawn[weights == 0].any()
    assert_allclose(
        np.bincount(expected, drawn) / drawn.sum(),
        np.bincount(expected, expected) / expected.sum(),
        atol=0.01,
    )


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
def test_balanced_subsample_balances_the_rows_of_each_tree(data, n_jobs):
    X, y = data
    forest = RandomForestClassifier(
        3, class_weight="balanced_subsample", max_depth=2, random_state=0, n_jobs=n_jobs
    ).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        weights = np.bincount(rows, minlength=300) * compute_sample_weight(
            "balanced", y, indices=rows
        )
        assert_allclose(tree.tree_.value[0, 0], [1 / 3] * 3)
        assert_allclose(tree.predict_proba(X), clone(tree).fit(X, y, weights).predict_proba(X))


@pytest.mark.parametrize("preset", ["balanced", "balanced_subsample"])
def test_without_a_bootstrap_both_presets_balance_the_weighted_table(data, preset):
    forest = RandomForestClassifier(1, class_weight=preset, bootstrap=False)
    forest.fit(*data, sample_weight=np.arange(300))
    assert_allclose(forest[0].tree_.value[0, 0], [1 / 3] * 3)


# ---- Out of bag


def test_out_of_bag_predictions_come_from_the_trees_that_missed_a_row(forest, data):
    X, y = data
    forest.set_params(bootstrap=True, oob_score=True)
    with pytest.warns(UserWarning, match="never out of bag"):
        forest.fit(X, y)
    unseen = draws_of(forest, 300) == 0
    scored = unseen.any(axis=0)
    by_tree = np.array([values(tree, X) for tree in forest])
    expected = np.array(
        [by_tree[unseen[:, row], row].mean(axis=0) for row in np.flatnonzero(scored)]
    )
    if is_classifier(forest):
        actual = forest.oob_decision_function_
        score = np.mean(expected.argmax(axis=1) == y[scored])
    else:
        actual = forest.oob_prediction_
        score = r2_score(y[scored], expected)
    assert_allclose(actual[scored], expected, atol=1e-12)
    assert np.isnan(actual[~scored]).all()
    assert forest.oob_score_ == pytest.approx(score)


def test_oob_score_takes_a_metric_and_a_refit_without_it_drops_the_results(data):
    X, y = data
    forest = RandomForestRegressor(40, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    assert forest.oob_score_ == mean_absolute_error(y, forest.oob_prediction_)
    forest.set_params(oob_score=False).fit(X, y)
    assert not hasattr(forest, "oob_score_")
    assert not hasattr(forest, "oob_prediction_")


def test_no_row_out_of_bag_gives_no_score():
    with pytest.warns(UserWarning, match="never out of bag"):
        assert np.isnan(RandomForestRegressor(2, oob_score=True).fit([[1]], [1]).oob_score_)


# ---- Warm starts


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("weights", [None, np.arange(300) % 4])
def test_two_steps_equal_one(forest, data, weights):
    X, y = data
    in_one_step = clone(forest.set_params(bootstrap=True, oob_score=True)).fit(X, y, weights)
    forest.set_params(n_estimators=2, warm_start=True).fit(X, y, weights)
    assert len(forest.estimators_) == 2
    forest.set_params(n_estimators=6).fit(X, y, weights)
    assert_array_equal(values(forest, X), values(in_one_step, X))
    assert_array_equal(forest.estimators_samples_, in_one_step.estimators_samples_)
    assert_array_equal(forest.feature_importances_, in_one_step.feature_importances_)
    assert_array_equal(forest.oob_score_, in_one_step.oob_score_)


def test_each_step_keeps_its_rows_and_settings(data):
    X, y = data
    forest = RandomForestRegressor(1, max_depth=1, warm_start=True).fit(X, y)
    forest.set_params(n_estimators=2, max_depth=3).fit(X[:100], y[:100])
    assert [(tree.max_depth, tree.get_depth()) for tree in forest] == [(1, 1), (3, 3)]
    assert [len(rows) for rows in forest.estimators_samples_] == [300, 100]


def test_a_step_without_new_trees_warns_and_can_add_the_oob_score(data):
    forest = RandomForestClassifier(40, warm_start=True, random_state=0).fit(*data)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.set_params(oob_score=True).fit(*data)
    assert forest.oob_score_ == clone(forest).fit(*data).oob_score_


def test_a_step_that_does_not_suit_the_earlier_trees_is_refused(data):
    X, y = data
    forest = RandomForestClassifier(3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="at least the 3 trees"):
        forest.set_params(n_estimators=2).fit(X, y)
    forest.set_params(n_estimators=5)
    with pytest.raises(ValueError, match="classes of the first fit"):
        forest.fit(X, y + 1)
    with pytest.raises(ValueError, match="expecting 5 features"):
        forest.fit(X[:, :2], y)
    with pytest.raises(ValueError, match="outputs of the first fit"):
        forest.fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="categorical_features"):
        forest.set_params(categorical_features=[0]).fit(X, y)
    forest.set_params(categorical_features="from_dtype")
    with pytest.raises(ValueError, match="same rows"):
        forest.set_params(oob_score=True).fit(X[:200], y[:200])
    assert len(forest) == 3


# ---- Pickles and progress


def test_a_pickle_recomputes_unweighted_samples(data):
    forest = RandomForestRegressor(3).fit(*data)
    loaded = pickle.loads(pickle.dumps(forest))
    assert_array_equal(loaded.estimators_samples_, forest.estimators_samples_)


def test_a_pickle_forgets_the_weights_and_says_so(data):
    X, y = data
    forest = RandomForestRegressor(3, warm_start=True).fit(X, y, np.arange(300))
    loaded = pickle.loads(pickle.dumps(forest))
    assert len(forest.estimators_samples_) == 3
    with pytest.raises(ValueError, match="does not keep the weights"):
        _ = loaded.estimators_samples_
    assert len(loaded.set_params(n_estimators=4).fit(X, y, np.arange(300))) == 4


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_verbose_counts_the_trees_on_stderr(data, capsys, class_weight):
    forest = RandomForestClassifier(7, class_weight=class_weight).fit(*data)
    assert capsys.readouterr() == ("", "")
    forest.set_params(verbose=1).fit(*data)
    printed = capsys.readouterr()
    assert "7/7" in printed.err
    assert not printed.out
