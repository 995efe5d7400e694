"""By default bins limit nothing: trees find what scikit-learn's exact trees find."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.metrics import recall_score

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

CLASS_CRITERIA = ("gini", "entropy")
CRITERIA = (*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def make_tree(criterion, **settings):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **settings)


def bursts(random):
    """30,000 distinct timestamps, in bursts that are far narrower than a bin."""
    starts = random.uniform(1.2e9, 1.7e9, (1000, 1)).round()
    return np.unique(starts + 20 * np.arange(30))[:, None]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_stump_cuts_midway_between_the_values_beside_a_step(criterion, random):
    amount = random.uniform(0, 20_000, 50_000).round(2)
    is_large = amount >= 10_000
    stump = make_tree(criterion, max_depth=1).fit(amount[:, None], 1 + is_large)
    assert stump.tree_.threshold[0] == (amount[~is_large].max() + amount[is_large].min()) / 2


def test_a_number_of_bins_keeps_thresholds_on_their_edges(random):
    X = random.normal(size=(6000, 1))
    model = DecisionTreeRegressor(max_bins=255).fit(X, random.normal(size=6000))
    thresholds = model.tree_.threshold[model.tree_.children_left >= 0]
    assert sorted(thresholds) == fasttree.bin_table(X, 255).bins.edges.uppers[:-1].tolist()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_full_tree_parts_any_two_distinct_rows(criterion, splitter, random):
    X = bursts(random)[:9000]
    y = random.integers(1, 3, len(X))
    assert (make_tree(criterion, splitter=splitter).fit(X, y).predict(X) == y).all()


def test_values_that_differ_in_the_last_bit_beside_infinite_ones(random):
    X = np.r_[1 + np.arange(3000) * 2.0**-52, np.arange(3000) * 5e-324, -np.inf, np.inf, np.nan]
    y = random.normal(size=len(X))
    assert (DecisionTreeRegressor().fit(X[:, None], y).predict(X[:, None]) == y).all()


def test_nodes_of_clusters_that_lie_far_apart(random):
    """A weekday's node spans nearly all bins of the time, and holds a seventh of them."""
    day = random.integers(21, size=100_000)
    hour = random.random(len(day))
    X = np.column_stack([10 * day + hour, day % 7, *random.random((2, len(day)))]).astype("f4")
    y = np.sin(60 * hour + day) + 2 * (day % 7) + random.normal(0, 0.3, len(day))
    errors = []
    for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor):
        model = kind(min_samples_leaf=5, random_state=0).fit(X[:50_000], y[:50_000])
        errors.append(np.mean((model.predict(X[50_000:]) - y[50_000:]) ** 2))
    assert errors[0] < 1.03 * errors[1]


def test_a_rare_class_in_a_narrow_band(random):
    X = random.uniform(0, 20_000, (200_000, 3)).round(2)
    y = (X[:, 0] >= 9950) & (X[:, 0] < 10_000)
    model = RandomForestClassifier(10, random_state=0).fit(X[:100_000], y[:100_000])
    assert recall_score(y[100_000:], model.predict(X[100_000:])) > 0.95


def test_a_rare_class_beyond_a_sharp_threshold(random):
    X = random.uniform(size=(200_000, 3))
    y = X[:, 0] > 0.999
    model = RandomForestClassifier(20, random_state=0).fit(X[:100_000], y[:100_000])
    assert recall_score(y[100_000:], model.predict(X[100_000:])) > 0.9


def test_a_shift_in_the_last_two_days_of_four_years():
    X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=35_041, freq="h")})
    y = np.where(np.arange(35_040) < 35_040 - 48, 10.0, 20.0)
    model = RandomForestRegressor(10, random_state=0).fit(X[:-1], y)
    assert model.predict(X[-1:])[0] == pytest.approx(20, abs=0.5)


def test_weights_that_decay_into_the_past():
    step = np.arange(50_000.0)
    y = np.sin(step / 20)
    model = DecisionTreeRegressor(random_state=0)
    model.fit(step[:, None], y, 0.5 ** ((50_000 - step) / 100))
    assert model.score(step[-500:, None] + 0.25, y[-500:]) > 0.99


def test_a_nearly_noiseless_wave_has_the_error_of_an_exact_tree(random):
    X = random.normal(size=(40_000, 2)).astype(np.float32)
    y = np.sin(20 * X[:, 0]) + random.normal(0, 0.01, len(X))

    def error(module):
        model = module.DecisionTreeRegressor(min_samples_leaf=3, random_state=0)
        return np.mean((model.fit(X[:20_000], y[:20_000]).predict(X[20_000:]) - y[20_000:]) ** 2)

    assert error(fasttree) < 1.03 * error(tree)


def test_candidate_splits_list_the_refined_cut_as_the_winner(random):
    X = random.uniform(size=(9000, 2))
    X[::50, 0] = np.nan
    y = (X[:, 0] > 0.3) ^ (random.random(9000) < 0.05)
    stump = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X, y).tree_
    splits = fasttree.candidate_splits(X, y)
    assert splits.winner["threshold"] == stump.threshold[0]
    assert splits.winner["n_left"] == stump.n_node_samples[1]
    assert splits.winner["gain"] == splits["gain"].max()


# ---- Which features a node tries


def test_a_node_stops_when_no_drawn_feature_meets_the_leaf_size():
    """Only one feature of ten can split the root, and the others are not constant."""
    X = np.zeros((100, 10))
    X[:, 0] = np.arange(100)
    X[range(1, 10), range(1, 10)] = 1
    settings = {"max_features": 1, "min_samples_leaf": 5, "bootstrap": False, "random_state": 0}
    forest = RandomForestClassifier(500, **settings).fit(X, X[:, 0] > 49)
    assert 0.05 < np.mean([member.get_depth() > 0 for member in forest.estimators_]) < 0.15


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "ExtraTreesClassifier"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"min_samples_leaf": 5},
        {"min_samples_leaf": 20, "max_features": 2},
        {"min_samples_leaf": 3, "max_features": 0.5},
        {"min_weight_fraction_leaf": 0.004},
        {"min_samples_split": 30, "max_features": 1},
    ],
    ids=str,
)
def test_forests_have_as_many_leaves_as_scikit_learns(kind, settings, random):
    """On one-hot columns, most features are constant or too uneven in a small node."""
    codes = random.zipf(1.5, (4500, 4)) % 12
    numbers = random.normal(size=(4500, 2))
    X = np.hstack([*(np.eye(12)[column] for column in codes.T), numbers]).astype(np.float32)
    y = codes[:, 0] % 3 + numbers[:, 0] + random.normal(size=4500) > 1

    def mean_leaves(module, n_trees):
        forest = getattr(module, kind)(n_trees, random_state=0, **settings).fit(X, y)
        leaves = [member.get_n_leaves() for member in forest.estimators_]
        return np.mean(leaves), np.var(leaves) / n_trees

    ours, our_variance = mean_leaves(fasttree, 200)
    theirs, their_variance = mean_leaves(ensemble, 60)
    assert abs(ours - theirs) < 0.02 * theirs + 3 * np.sqrt(our_variance + their_variance)
