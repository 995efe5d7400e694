"""Draws without replacement, by class and by group."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from agreement import assert_same_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils import get_tags

import fasttree
from fasttree import RandomForestClassifier, RandomForestRegressor
from fasttree.sampler import Sampler, choose_distinct

RANDOM = np.random.default_rng(0)
GROUPS = RANDOM.permutation(np.arange(300) % 60)
Y = np.digitize(GROUPS, [40, 54])  # 200, 70 and 30 rows.
X = RANDOM.normal(size=(300, 4)) + np.outer(Y, [2, 0, 0, 0])
WEIGHTS = RANDOM.random(300) * (RANDOM.random(300) < 0.9)
WAYS = {
    "subsample": ({"replace": False}, {}),
    "weighted subsample": ({"replace": False}, {"sample_weight": WEIGHTS}),
    "balanced": ({"class_samples": "balanced"}, {}),
    "counts": ({"class_samples": {0: 50, 2: 10}, "replace": False}, {}),
    "groups": ({"min_samples_leaf": 3}, {"groups": GROUPS}),
    "weighted groups": (
        {"class_weight": "balanced_subsample"},
        {"groups": GROUPS, "sample_weight": WEIGHTS},
    ),
    "balanced groups": ({"class_samples": "balanced"}, {"groups": GROUPS}),
}
each_way = pytest.mark.parametrize(("settings", "arguments"), WAYS.values(), ids=WAYS)


def forest(n_trees=4, **settings):
    return RandomForestClassifier(n_trees, random_state=0, **settings)


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({"class_samples": "balanced"}, [30, 30, 30]),
        ({"class_samples": "balanced", "replace": False}, [18, 18, 18]),
        ({"class_samples": "balanced", "max_samples": 0.5}, [15, 15, 15]),
        ({"class_samples": "balanced", "max_samples": 150}, [50, 50, 50]),
        ({"class_samples": {0: 5, 2: 40}}, [5, 70, 40]),
        ({"class_samples": {2: 30}, "replace": False}, [126, 44, 30]),
    ],
)
def test_each_tree_draws_its_count_from_each_class(settings, counts):
    model = forest(**settings).fit(X, Y)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert np.bincount(Y[rows]).tolist() == counts
        assert model.replace or len(set(rows)) == len(rows)
        assert_allclose(tree.tree_.value[0, 0] * sum(counts), counts)


@pytest.mark.parametrize(("max_samples", "count"), [(None, 189), (0.1, 30), (7, 7), (1.0, 300)])
def test_a_subsample_has_distinct_rows(max_samples, count):
    model = forest(replace=False, max_samples=max_samples).fit(X, Y)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert len(set(rows)) == len(rows) == tree.tree_.n_node_samples[0] == count


@pytest.mark.parametrize(("count", "replace"), [(3, False), (8, False), (6, True)])
def test_rows_are_drawn_as_often_as_expected(count, replace):
    sampler = Sampler(12, (count, 1), replace, (np.arange(10), np.arange(10, 12)))
    draws = np.array([sampler.row_draws(seed) for seed in range(1000)])
    assert_allclose([draws.mean(0), (draws == 0).mean(0)], sampler.expected_draws(), atol=0.07)


def test_a_seed_draws_the_same_rows_for_ever():
    """A saved forest keeps only its seeds."""
    assert np.flatnonzero(Sampler(100, (4,), False).row_draws(1)).tolist() == [46, 59, 77, 82]


@each_way
def test_all_back_ends_grow_the_tree_of_the_drawn_rows(settings, arguments):
    model = forest(3, max_depth=4, **settings)
    expected = clone(model).set_params(backend="reference").fit(X, Y, **arguments)
    for n_jobs, rows in [(1, X), (2, X), (2, sparse.csr_array(X))]:
        assert_same_model(model.set_params(n_jobs=n_jobs).fit(rows, Y, **arguments), expected, 1)
    if "class_weight" not in settings:
        draws = np.bincount(model.estimators_samples_[1], minlength=len(Y))
        alone = clone(model[1]).fit(X, Y, draws * arguments.get("sample_weight", 1))
        assert_same_model(alone, model[1], 1)


@each_way
def test_out_of_bag_figures_come_from_the_undrawn_rows(settings, arguments):
    model = forest(20, warm_start=True, **settings).fit(X, Y, **arguments)
    model.set_params(n_estimators=40, oob_score=True).fit(X, Y, **arguments)
    assert_same_model(model, clone(model).fit(X, Y, **arguments), 1)
    is_out = np.array([np.bincount(rows, minlength=300) == 0 for rows in model.estimators_samples_])
    shares = np.einsum("tr,trc->rc", is_out, [tree.predict_proba(X) for tree in model])
    assert_allclose(model.oob_decision_function_, shares / is_out.sum(axis=0)[:, None], atol=1e-12)
    assert model.oob_score_ > 0.6
    importances = model.oob_permutation_importance(X, Y, n_repeats=1, random_state=0)
    assert importances.importances_mean[0] > 0.1 > abs(importances.importances_mean[1:]).max()


@each_way
def test_a_saved_forest_keeps_no_labels_weights_or_groups(settings, arguments, tmp_path):
    model = forest(**settings).fit(X, Y, **arguments)
    model.save(tmp_path / "model")
    for copy in (fasttree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        if settings == {"replace": False} and not arguments:
            assert_array_equal(copy.estimators_samples_, model.estimators_samples_)
        else:
            with pytest.raises(ValueError, match="Fit it again"):
                _ = copy.estimators_samples_
        copy.set_params(n_estimators=6, warm_start=True).fit(X, Y, **arguments)
        assert_same_model(copy, forest(6, **settings).fit(X, Y, **arguments), 1)


def test_repeated_measurements_get_an_honest_score():
    """The features identify a subject, and say nothing of a new one's target."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(60, 4))[GROUPS] + random.normal(0, 0.01, (300, 4))
    y = random.normal(size=60)[GROUPS]
    model = RandomForestRegressor(40, oob_score=True, random_state=0)
    assert model.fit(rows, y).oob_score_ > 0.9
    assert model.fit(rows, y, groups=GROUPS).oob_score_ < 0.1
    assert model.oob_score_ == r2_score(y, model.oob_prediction_)
    # A row of weight 0 is in the bag with its group.
    for drawn in model.fit(rows, y, WEIGHTS, GROUPS).estimators_samples_:
        assert set(drawn) == set(np.flatnonzero(np.isin(GROUPS, GROUPS[drawn])))


def test_groups_may_have_any_names_or_be_a_column(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = forest().fit(frame, Y, groups=GROUPS)
    names = pd.Series([f"patient {group}" for group in GROUPS])
    for groups in (names, names.astype("category"), names.tolist(), GROUPS / -7):
        assert_same_model(forest().fit(frame, Y, groups=groups), expected, 1)
    whole = frame.assign(patient=names, y=Y)
    whole.to_parquet(tmp_path / "rows.parquet")
    for table in (whole, tmp_path / "rows.parquet"):
        model = forest(2, warm_start=True).fit(table, "y", groups="patient")
        model.set_params(n_estimators=4).fit(table, "y", groups="patient")
        assert_same_model(model, expected, 1)
        assert_array_equal(model.predict(table), expected.predict(frame))
        assert model.oob_permutation_importance(table, "y").importances_mean.argmax() == 0
        assert b"patient 1" not in pickle.dumps(model)


def test_a_class_that_every_tree_draws_whole_gives_no_score():
    model = forest(30, class_samples="balanced", replace=False, max_samples=1.0, oob_score=True)
    with pytest.warns(UserWarning, match="100% of the rows of class '2'.*draw fewer rows"):
        assert np.isnan(model.fit(X, Y).oob_score_)
    with pytest.warns(UserWarning, match="importances are NaN"):
        assert np.isnan(model.oob_permutation_importance(X, Y).importances).all()


def test_out_of_bag_rows_need_the_same_groups_in_every_fit():
    model = forest(warm_start=True).fit(X, Y).set_params(n_estimators=8, oob_score=True)
    with pytest.raises(ValueError, match="same groups"):
        model.fit(X, Y, groups=GROUPS)
    model.set_params(oob_score=False).fit(X, Y, groups=GROUPS)
    with pytest.raises(ValueError, match="same groups"):
        model.oob_permutation_importance(X, Y)


def test_a_search_keeps_its_groups_for_the_splitter():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(forest(), {"max_depth": [2]}, cv=GroupKFold(2))
        fitted = search.fit(X, Y, groups=GROUPS).best_estimator_
        assert_same_model(fitted, forest(max_depth=2).fit(X, Y), 1)
        search.estimator.set_fit_request(groups=True)
        fitted = search.fit(X, Y, groups=GROUPS).best_estimator_
        assert_same_model(fitted, forest(max_depth=2).fit(X, Y, groups=GROUPS), 1)


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"replace": "no"}, None, "replace must be True or False"),
        ({"replace": False, "bootstrap": False}, None, "replace=False needs bootstrap=True"),
        ({"bootstrap": False}, GROUPS, "groups needs bootstrap=True"),
        ({"replace": False, "max_samples": 301}, None, "301 of the 300 rows"),
        ({"replace": False, "max_samples": 61}, GROUPS, "61 of the 60 groups"),
        ({"replace": False, "max_samples": 0}, None, "max_samples must be"),
        ({"replace": False, "class_samples": {2: 31}}, None, "31 of the 30 rows of class 2"),
        ({"class_samples": "all"}, None, "class_samples must be"),
        ({"class_samples": {3: 1}}, None, r"names \[3\], which y lacks"),
        ({"class_samples": {0: 0.5}}, None, r"class_samples\[0\] must be an integer"),
        ({"class_samples": {0: 2**40}}, None, "draws a tree"),
        ({"class_samples": {0: 5}, "max_samples": 9}, None, "max_samples must be None"),
        ({"class_samples": "balanced"}, np.arange(300) // 5, "one class in each group"),
        ({}, GROUPS[1:], "groups has 299"),
        ({}, [1.0, np.nan] * 150, "missing value in row 1"),
        ({}, ["a", "b", None] * 100, "missing value in row 2"),
    ],
)
def test_bad_settings_and_groups_are_refused(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        forest(**settings).fit(X, Y, groups=groups)


def test_class_samples_take_one_output():
    model = forest(class_samples="balanced")
    assert not get_tags(model).target_tags.multi_output
    with pytest.raises(ValueError, match="None for several outputs"):
        model.fit(X, np.c_[Y, Y])


def test_a_balanced_forest_scores_as_imbalanced_learn_does():
    ensemble = pytest.importorskip("imblearn.ensemble")
    random = np.random.default_rng(0)
    y = (random.random(8000) < 0.05).astype(int)
    rows = random.normal(size=(8000, 4)) + np.outer(y, [1.5, 1, 0, 0])
    ours = forest(30, class_samples="balanced")
    theirs = ensemble.BalancedRandomForestClassifier(30, random_state=0)
    shares = [
        model.fit(rows[:3000], y[:3000]).predict_proba(rows[3000:]) for model in (ours, theirs)
    ]
    assert_allclose(*(each.mean(axis=0) for each in shares), atol=0.02)
    scores = [balanced_accuracy_score(y[3000:], each.argmax(axis=1)) for each in shares]
    assert_allclose(*scores, atol=0.025)


@pytest.mark.parametrize("count", [1, 1999, 2001])
def test_few_and_many_numbers_are_the_first_distinct_draws(count):
    size = 2_000_000
    draws = np.random.RandomState(count).randint(size, size=2 * count, dtype=np.int64)
    expected = sorted(list(dict.fromkeys(draws.tolist()))[:count])
    assert choose_distinct(np.random.RandomState(count), size, count).tolist() == expected
