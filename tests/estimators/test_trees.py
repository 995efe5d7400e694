"""Single trees against scikit-learn's, with one bin for each value."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

STOPS = [
    {"max_depth": 3},
    {"min_samples_split": 150},
    {"min_samples_split": 0.3},
    {"min_samples_leaf": 40},
    {"min_samples_leaf": 0.05},
    {"min_weight_fraction_leaf": 0.07},
    {"min_impurity_decrease": 0.01},
    {"ccp_alpha": 0.008, "min_samples_leaf": 20},
]


def noisy_table(n_classes, missing=False):
    """Float weights and noisy targets, so that no two splits of a large node tie."""
    random = np.random.default_rng(1)
    X = random.normal(size=(600, 4)).astype(np.float32).astype(np.float64)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=600)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1]))
    if missing:
        X[random.random(X.shape) < 0.2] = np.nan
    return X, y, random.uniform(0.5, 2, 600)


def fit_both(n_classes, X, y, weights, **settings):
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    return [
        getattr(library, name)(random_state=0, **settings).fit(X, y, sample_weight=weights)
        for library in (fasttree, sklearn.tree)
    ]


def assert_same_tree(ours, theirs, X):
    for name in ("children_left", "children_right", "feature", "n_node_samples"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    for name in ("threshold", "value", "impurity", "weighted_n_node_samples"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), 1e-9, 1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)


@pytest.mark.parametrize("stop", STOPS, ids=str)
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [
        ("squared_error", 0),
        ("poisson", 0),
        ("gini", 2),
        ("gini", 5),
        ("entropy", 2),
        ("log_loss", 5),
    ],
)
def test_each_stopping_rule_gives_scikit_learns_tree(criterion, n_classes, stop):
    X, y, weights = noisy_table(n_classes)
    y = np.logaddexp(0, y) if criterion == "poisson" else y
    ours, theirs = fit_both(n_classes, X, y, weights, criterion=criterion, **stop)
    assert ours.get_n_leaves() > 2
    assert_same_tree(ours, theirs, X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("missing", [False, True])
def test_unweighted_rows_give_scikit_learns_tree(n_classes, missing):
    X, y, _ = noisy_table(n_classes, missing)
    ours, theirs = fit_both(n_classes, X, y, None, max_depth=3, min_samples_leaf=20)
    assert_same_tree(ours, theirs, X)
    splits = theirs.tree_.feature >= 0
    assert_array_equal(*(m.tree_.missing_go_to_left[splits] for m in (ours, theirs)))


def node_rows(model, X):
    return {column.tobytes() for column in model.decision_path(X).toarray().astype(bool).T}


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("max_leaf_nodes", [2, 11])
def test_best_first_growth_finds_scikit_learns_nodes(n_classes, max_leaf_nodes):
    X, y, weights = noisy_table(n_classes)
    ours, theirs = fit_both(n_classes, X, y, weights, max_leaf_nodes=max_leaf_nodes)
    assert ours.get_n_leaves() == max_leaf_nodes
    assert node_rows(ours, X) == node_rows(theirs, X)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


def test_absolute_error_gives_scikit_learns_medians():
    X, y, weights = noisy_table(0)
    settings = {"criterion": "absolute_error", "max_depth": 3, "min_samples_leaf": 30}
    assert_same_tree(*fit_both(0, X, y, weights, **settings), X)


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.1}, {"monotonic_cst": [1, 1, 0, -1]}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_pruning_path_is_scikit_learns(n_classes, settings):
    X, y, weights = noisy_table(n_classes)
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    tree, original = (
        getattr(library, name)(min_samples_leaf=30, random_state=0, **settings)
        for library in (fasttree, sklearn.tree)
    )
    ours, theirs = (m.cost_complexity_pruning_path(X, y, weights) for m in (tree, original))
    assert not hasattr(tree, "tree_")
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)
    sizes = [
        tree.set_params(ccp_alpha=a).fit(X, y, weights).get_n_leaves() for a in ours.ccp_alphas
    ]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == 1


@pytest.mark.parametrize("n_classes", [0, 2])
def test_constraints_give_scikit_learns_tree(n_classes):
    X, y, weights = noisy_table(n_classes)
    settings = {"monotonic_cst": [1, -1, 0, 0], "min_samples_leaf": 25}
    assert_same_tree(*fit_both(n_classes, X, y, weights, **settings), X)


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (0, {}),
        (0, {"criterion": "poisson"}),
        (0, {"criterion": "absolute_error"}),
        (0, {"ccp_alpha": 0.02}),
        (3, {}),
        (3, {"criterion": "entropy"}),
        (3, {"class_weight": [{0: 2, 1: 1, 2: 0.5}, {0: 1, 1: 3}]}),
    ],
    ids=str,
)
def test_several_outputs_give_scikit_learns_tree(n_classes, settings):
    X, y, weights = noisy_table(n_classes)
    other = X[:, 3] + np.random.default_rng(2).normal(size=600)
    y = np.c_[y, other > 0] if n_classes else np.logaddexp(0, np.c_[y, other])
    ours, theirs = fit_both(n_classes, X, y, weights, max_depth=3, min_samples_leaf=30, **settings)
    assert_same_tree(ours, theirs, X)


def test_a_full_tree_partitions_the_rows_as_scikit_learns_does():
    X, y, _ = noisy_table(0)
    ours, theirs = fit_both(0, X, y, None)
    # In tiny nodes several features partition the rows alike, so compare sets of rows.
    assert node_rows(ours, X) == node_rows(theirs, X)
    assert_array_equal(ours.predict(X), y)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.5}, {0: 1, 1: 2, 2: 0.3}])
def test_class_weights_give_scikit_learns_tree(data, class_weight):
    X, y = data
    ours, theirs = fit_both(3, X, y, None, class_weight=class_weight, max_depth=2)
    assert_same_tree(ours, theirs, X)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(np.exp(ours.predict_log_proba(X)), ours.predict_proba(X))


@pytest.mark.parametrize("max_features", [None, "sqrt", "log2", 7, 0.01, 0.35, 1.0])
def test_max_features_counts_as_in_scikit_learn(max_features):
    ours, theirs = fit_both(0, np.eye(40), np.arange(40), None, max_features=max_features)
    assert ours.max_features_ == theirs.max_features_


def test_friedman_mse_grows_the_squared_error_tree(data):
    squared_error, friedman = (
        DecisionTreeRegressor(criterion=name, random_state=0).fit(*data)
        for name in ("squared_error", "friedman_mse")
    )
    assert_array_equal(squared_error.tree_.threshold, friedman.tree_.threshold)


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeRegressor(min_samples_leaf=0.05, min_samples_split=0.2, random_state=0),
        DecisionTreeClassifier(min_samples_leaf=0.05, class_weight="balanced", random_state=0),
    ],
)
def test_rows_of_weight_zero_count_in_no_fraction(data, tree):
    X, y = data
    has_weight = np.arange(len(y)) % 3 == 0
    weighted = clone(tree).fit(X, y, has_weight)
    dropped = clone(tree).fit(X[has_weight], y[has_weight])
    assert_same_tree(weighted, dropped, X)


def test_integer_weights_equal_repeated_rows(data):
    X, y = data
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    tree = DecisionTreeClassifier(random_state=0)
    weighted = clone(tree).fit(X, y, repeats)
    repeated = clone(tree).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_array_equal(weighted.tree_.threshold, repeated.tree_.threshold)


def test_the_seed_decides_the_random_thresholds(data):
    def root(random_state):
        return ExtraTreeRegressor(random_state=random_state).fit(*data).tree_.threshold[0]

    assert root(1) == root(np.int64(1)) != root(2**32 - 1)
    assert root(np.random.RandomState(5)) == root(np.random.RandomState(5))
    assert root(None) != root(None)


def test_hundreds_of_text_classes():
    X = np.arange(900.0).reshape(-1, 1)
    y = np.repeat([f"class {i}" for i in range(300)], 3)
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree.n_classes_ == 300
    assert_array_equal(tree.predict(X), y)


def test_a_single_class_gives_a_single_leaf(data):
    tree = DecisionTreeClassifier().fit(data[0], ["only"] * 300)
    assert_array_equal(tree.predict_proba(data[0][:2]), [[1.0], [1.0]])
    assert (tree.get_depth(), tree.feature_importances_.sum()) == (0, 0)
