"""Categorical models to and from scikit-learn, which has them from 1.10."""

import pickle

import numpy as np
import pandas as pd
import probes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.base import clone

import fasttree
from fasttree import from_sklearn
from fasttree.estimators.to_sklearn import SKLEARN_CLASSES

HAS_CATEGORIES = hasattr(tree.DecisionTreeRegressor(), "categorical_features")
needs_categories = pytest.mark.skipif(not HAS_CATEGORIES, reason="scikit-learn < 1.10")
# scikit-learn's forests warn of this in their own fit.
ignores_names_warning = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
LEVELLED = ["town", "shop", "size", "flag"]


def table(seed, extra_levels=0):
    """Text, integers, ordered levels and booleans, most with missing values, and their targets."""
    random = np.random.default_rng(seed)
    towns = random.integers(0, 70 + extra_levels, 300)
    shops = random.integers(-3, 9 + extra_levels, 300)
    sizes = random.integers(-1, 3, 300)
    X = pd.DataFrame(
        {
            "x": random.normal(size=300).round(2),
            "town": pd.Series([f"town {town}" for town in towns]).where(towns % 11 > 0),
            "shop": pd.Categorical(pd.Series(10 * shops).where(shops != 4)),
            "size": pd.Categorical.from_codes(sizes, ["S", "M", "L"], ordered=True),
            "flag": pd.Categorical(random.random(300) < 0.5),
        }
    )
    return X, 4 * (towns % 2) + shops % 2 + sizes % 3 + X["flag"].astype(int) + X["x"]


def target(name, y):
    return y > y.median() if name.endswith("Classifier") else y


def assert_same_results(ours, theirs, X):
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(probes.values(ours, X), probes.values(theirs, X), rtol=0, atol=1e-14)


def stump_on(column, **settings):
    """A tree that splits by level, in the column 'c'."""
    X = pd.DataFrame({"c": pd.Categorical(column)})
    return probes.fit(fasttree.DecisionTreeRegressor, X, X["c"].cat.codes % 2, **settings), X


@pytest.mark.skipif(HAS_CATEGORIES, reason="scikit-learn >= 1.10")
def test_an_older_scikit_learn_is_named_in_the_refusal():
    with pytest.raises(ValueError, match=r"column 'c' into sets of categories.*scikit-learn 1\.10"):
        stump_on([*"abc"])[0].to_sklearn()


# ---- To scikit-learn


@needs_categories
@pytest.mark.parametrize("name", SKLEARN_CLASSES)
def test_scikit_learn_takes_the_frame_with_unseen_and_missing_levels(name):
    X, y = table(0)
    ours = probes.fit(getattr(fasttree, name), X, target(name, y), max_depth=5)
    saved = pickle.dumps(ours.to_sklearn())
    assert b"fasttree" not in saved
    theirs = pickle.loads(saved)
    assert theirs.is_categorical_.tolist() == [False, True, True, True, True]
    back = from_sklearn(theirs)
    for rows in (X, table(1, extra_levels=9)[0]):
        assert_same_results(ours, theirs, rows)
        assert_same_results(ours, back, rows)


@needs_categories
@pytest.mark.parametrize("is_ordered", [False, True])
def test_tools_that_know_only_thresholds_get_an_error(is_ordered):
    shap = pytest.importorskip("shap")
    X, y = table(0)
    X = X[["x", "size", "flag"]] if is_ordered else X[["x", "shop"]]
    ours = probes.fit(fasttree.DecisionTreeRegressor, X, y)
    theirs = ours.to_sklearn()
    for tool in (shap.TreeExplainer, tree.export_text):
        with pytest.raises(ValueError, match="sets of categories"):
            tool(theirs)
    by_number = ours.tree_.feature == 0
    assert_allclose(theirs.tree_.threshold[by_number], ours.tree_.threshold[by_number], atol=1e-6)
    assert_same_results(theirs, from_sklearn(theirs), X)


@needs_categories
def test_an_array_of_256_levels_and_several_classes_converts():
    X = np.arange(1024).reshape(-1, 1) % 256 * 3.0
    settings = {"categorical_features": [0], "max_depth": 2}
    ours = probes.fit(fasttree.DecisionTreeClassifier, X, X[:, 0] % 7, **settings)
    theirs = ours.to_sklearn()
    assert_same_results(ours, theirs, np.vstack([X, X + 1, [[np.nan]]]))
    assert clone(theirs).fit(X, X[:, 0] % 2).is_categorical_.tolist() == [True]


@needs_categories
def test_a_category_that_no_tree_splits_may_hold_anything():
    X = pd.DataFrame({"x": [1.0, 2.0], "c": ["a", "a"]})
    theirs = probes.fit(fasttree.DecisionTreeRegressor, X, [3, 4]).to_sklearn()
    assert theirs.predict(X).tolist() == theirs.predict(X.assign(c=7)).tolist() == [3, 4]


@needs_categories
@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        (np.arange(2570) % 257, {"max_depth": 1}, "'c' has 257 categories"),
        (["a", 1, "b"], {}, "'c' has categories that are neither"),
        ([*"aaabbbce", None, None], {"max_bins": 3}, "'c' has rare categories that go apart"),
    ],
)
def test_what_scikit_learn_cannot_hold_is_refused(column, settings, message):
    with pytest.raises(ValueError, match=message):
        stump_on(column, **settings)[0].to_sklearn()


@needs_categories
def test_dates_beside_categorical_splits_are_refused():
    X = pd.DataFrame({"c": [*"abc"], "day": pd.to_datetime(["2020-01-01"] * 3)})
    with pytest.raises(ValueError, match="'day' holds dates"):
        probes.fit(fasttree.DecisionTreeRegressor, X, [0, 1, 0]).to_sklearn()


# ---- From scikit-learn


@needs_categories
@pytest.mark.parametrize("name", SKLEARN_CLASSES)
@ignores_names_warning
def test_bit_sets_and_hashes_send_every_level_the_same_way(name, tmp_path):
    X, y = table(0)
    theirs = SKLEARN_CLASSES[name](categorical_features=LEVELLED, random_state=0)
    if hasattr(theirs, "n_estimators"):
        theirs.set_params(n_estimators=3)
    ours = from_sklearn(theirs.fit(X, target(name, y)))
    assert_array_equal(ours.is_categorical_, theirs.is_categorical_)
    ours.save(tmp_path / "model")
    for model in (ours, fasttree.load(tmp_path / "model"), ours.to_sklearn()):
        assert_same_results(model, theirs, table(1, extra_levels=9)[0])


@needs_categories
def test_hashes_of_many_levels_and_a_column_of_none_convert(tmp_path):
    X = np.column_stack([np.arange(700.0), np.full(700, np.nan)])
    theirs = tree.ExtraTreeRegressor(categorical_features=[0, 1], max_depth=4, random_state=0)
    from_sklearn(theirs.fit(X, X[:, 0] % 5)).save(tmp_path / "model")
    assert_same_results(fasttree.load(tmp_path / "model"), theirs, X + 9)


@needs_categories
@ignores_names_warning
def test_a_warm_start_keeps_the_levels():
    X, y = table(0)
    theirs = SKLEARN_CLASSES["RandomForestRegressor"](2, categorical_features=LEVELLED).fit(X, y)
    ours = from_sklearn(theirs).set_params(warm_start=True, n_estimators=3, backend="reference")
    assert_same_results(ours.set_params(max_depth=2).fit(X, y)[:2], theirs, X)
    with pytest.raises(ValueError, match="only its forest knows"):
        from_sklearn(theirs[0])


@needs_categories
def test_none_as_a_level_is_refused():
    X = np.array([["a"], ["b"], [None]], object)
    theirs = tree.DecisionTreeRegressor(categorical_features=[0]).fit(X, [0, 1, 2])
    with pytest.raises(ValueError, match="took None in column 0 for a category"):
        from_sklearn(theirs)


@needs_categories
@pytest.mark.parametrize("kind", [tree.DecisionTreeRegressor, tree.ExtraTreeRegressor])
def test_a_categorical_split_that_the_estimator_does_not_declare_is_refused(kind):
    X = np.array([[0], [1], [2]])
    y = [0, 1, 0]
    theirs = kind().fit(X, y)
    theirs.tree_ = kind(categorical_features=[0]).fit(X, y).tree_
    with pytest.raises(ValueError, match="categorical features"):
        from_sklearn(theirs)


@needs_categories
@pytest.mark.parametrize("name", SKLEARN_CLASSES)
def test_a_model_that_found_no_categorical_column_converts(name):
    X, y = probes.numbers()
    theirs = SKLEARN_CLASSES[name](categorical_features="from_dtype", max_depth=2).fit(X, y > 0)
    assert_same_results(from_sklearn(theirs), theirs, X)
