import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    bin_table,
    candidate_splits,
    impurity,
)

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def fit_stump(X, y, criterion, weights, **settings):
    """On the CPU, whose search shares no loop with that of `candidate_splits`."""
    is_classifier = criterion in ("gini", "entropy")
    tree = DecisionTreeClassifier if is_classifier else DecisionTreeRegressor
    return tree(criterion=criterion, max_depth=1, backend="cpu", **settings).fit(X, y, weights)


def naive_impurity(y, weights, criterion):
    if y.ndim == 2:
        return np.mean([naive_impurity(column, weights, criterion) for column in y.T])
    shares = weights / weights.sum()
    by_class = np.array([shares[y == label].sum() for label in set(y)])
    mean = shares @ y
    return {
        "gini": lambda: 1 - by_class @ by_class,
        "entropy": lambda: -by_class @ np.log2(by_class),
        "squared_error": lambda: shares @ (y - mean) ** 2,
        "absolute_error": lambda: min(shares @ abs(y - middle) for middle in y),
        "poisson": lambda: shares @ xlogy(y, y / (mean or 1)),
    }[criterion]()


def make_rows(seed, n_outputs, n_values=4):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "plain": random.choice([-np.inf, 0, 1, 2.5, 7], 30),
            "holes": random.choice([np.nan, 0, 1, 2], 30),
            "size": pd.Categorical(random.choice(list("SLX"), 30), list("SMLX"), ordered=True),
            "kind": random.choice([*"pqrs", None], 30),
            "empty": np.nan,
        }
    )
    y = random.integers(0, n_values, (30, n_outputs)).squeeze()
    return X, y, random.choice([0, 0.3, 1, 2.2], 30)


def goes_left(X, row):
    column = X[row["feature"]]
    levels = row["condition"].levels
    present = column <= row["threshold"] if levels is None else column.isin(levels)
    return np.where(column.isna(), row["missing"] == "left", present)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_row_equals_a_direct_count_and_the_winner_is_a_stumps(criterion, n_outputs):
    for seed in range(3):
        X, y, weights = make_rows(seed, n_outputs)
        table = candidate_splits(X, y, criterion, sample_weight=weights)
        stump = fit_stump(X, y, criterion, weights, random_state=0)
        X = X[weights > 0]
        y = y[weights > 0]
        weights = weights[weights > 0]
        node_impurity = naive_impurity(y, weights, criterion)
        assert table.node_impurity == pytest.approx(node_impurity)
        assert impurity(y, criterion, sample_weight=weights) == pytest.approx(node_impurity)
        for row in map(table.__getitem__, range(len(table))):
            left = goes_left(X, row)
            gain = node_impurity
            for name, side in (("left", left), ("right", ~left)):
                side_impurity = naive_impurity(y[side], weights[side], criterion)
                listed = [row[f"{column}_{name}"] for column in ("n", "weight", "impurity")]
                assert listed == pytest.approx([side.sum(), weights[side].sum(), side_impurity])
                gain -= side_impurity * weights[side].sum() / weights.sum()
            assert row["gain"] == pytest.approx(gain)
        assert table.is_winner.sum() == 1
        assert table.winner["feature_index"] == stump.tree_.feature[0]
        np.testing.assert_array_equal(goes_left(X, table.winner), stump.apply(X) == 1)
        assert table.winner["gain"] == pytest.approx(table.gain[table.feature != "kind"].max()) or (
            table.winner["gain"] == pytest.approx(table.gain.max())
        )


def make_tied_rows(random, criterion):
    """Few distinct values and repeated columns, so that many splits and features tie."""
    n_rows = random.choice([2, 5, 12, 40, 200])
    n_values = random.choice([2, 3, 6, 14, 50], 4)
    X = random.integers(0, n_values, (n_rows, 4)).astype(float)
    X[random.random(X.shape) < random.choice([0, 0.2], 4)] = np.nan
    X = X[:, random.integers(4, size=6)]
    y = random.integers(0, random.choice([2, 3, 5]), (n_rows, random.choice([1, 1, 2])))
    y[0] = 1  # Poisson needs a positive target.
    if criterion not in ("gini", "entropy"):
        y = y * random.choice([1, 0.1])
    weights = random.choice(random.choice([[1, 1, 1], [0, 1, 2], [0, 0.1, 0.7]]), n_rows)
    weights[0] = 1
    return X, y.squeeze(), weights


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_winner_is_a_stumps_split_even_in_ties(criterion):
    n_ties = 0
    for seed in range(150):
        random = np.random.default_rng(seed)
        X, y, weights = make_tied_rows(random, criterion)
        settings = {
            "min_samples_leaf": int(random.choice([1, 1, 3])),
            "categorical_features": random.random(6) < random.choice([0, 0.5, 1]),
            "max_bins": int(random.choice([8, 64])),
            "random_state": seed,
        }
        table = candidate_splits(X, y, criterion, sample_weight=weights, **settings)
        stump = fit_stump(X, y, criterion, weights, **settings)
        tree = stump.tree_
        assert table.node_impurity == pytest.approx(tree.impurity[0])
        assert table.is_winner.sum() == (tree.node_count > 1)
        winner = table.winner
        if winner is None:
            continue
        n_ties += np.count_nonzero(table.gain == winner["gain"]) > 1
        assert winner["feature_index"] == tree.feature[0]
        np.testing.assert_equal(winner["threshold"], tree.threshold_or_nan[0])
        if winner["missing"]:
            assert (winner["missing"] == "left") == tree.missing_go_to_left[0]
        if tree.splits_by_level[0]:
            column = X[weights > 0, tree.feature[0]]
            names = np.array(stump.feature_levels_[tree.feature[0]].names)
            left_levels = names[tree.levels_go_to_left(0, len(names))]
            is_left = np.isin(column, left_levels)
            assert np.array_equal(np.isin(column, winner["condition"].levels), is_left)
        assert [winner["n_left"], winner["n_right"]] == tree.n_node_samples[1:].tolist()
        impurities = [winner["impurity_left"], winner["impurity_right"]]
        assert impurities == pytest.approx(tree.impurity[1:])
    assert n_ties > 50


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_an_outlier_does_not_blur_the_other_side(criterion):
    y = np.append(np.arange(9999) % 3 / 10, 1e6)
    table = candidate_splits(np.arange(10_000)[:, None] // 100, y, criterion)
    assert table.impurity_left[-1] == pytest.approx(impurity(y[:9900], criterion), rel=1e-7)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_threads_change_nothing(criterion, monkeypatch):
    monkeypatch.setattr("fasttree.inspection.candidate_splits._MIN_ROWS_FOR_THREADS", 0)
    X, y, weights = make_rows(0, 2)
    one, many = (candidate_splits(X, y, criterion, sample_weight=weights, n_jobs=n) for n in (1, 4))
    assert one.to_text() == many.to_text()


def test_no_split_is_left_out():
    X, y, _ = make_rows(0, 1, 2)
    table = candidate_splits(X, y)
    counts = {name: np.count_nonzero(table.feature == name) for name in X}
    assert counts == {"plain": 4, "holes": 5, "size": 2, "kind": 4, "empty": 0}
    assert table.threshold[table.feature == "holes"].tolist() == [0.5, 0.5, 1.5, 1.5, np.inf]
    kinds = X.kind.fillna("none")
    subsets = (kinds.isin(few) for n in (1, 2) for few in itertools.combinations(set(kinds), n))
    best = min(sum(impurity(y[side]) * side.mean() for side in (left, ~left)) for left in subsets)
    assert table.gain[table.feature == "kind"].max() == pytest.approx(impurity(y) - best)
    limited = candidate_splits(X, y, min_samples_leaf=10)
    assert len(limited) == np.count_nonzero(np.minimum(table.n_left, table.n_right) >= 10)


def test_lossy_bins_with_gaps_and_a_large_offset():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    y = 1e12 + (X[:, 1] > 0)
    weights = 1e-200 * (abs(X[:, 1]) > 0.5)
    table = candidate_splits(bin_table(X, 16), y, "squared_error", sample_weight=weights)
    assert len(table) < 30 and abs(table.winner["threshold"]) < 0.5
    assert table.winner["gain"] == pytest.approx(np.var(X[weights > 0, 1] > 0))
    assert table.winner["impurity_left"] == table.winner["impurity_right"] == 0
    assert str(table.winner["condition"]) in repr(table)


def test_nothing_to_split():
    assert candidate_splits([[0], [1]], ["a", "a"]).winner is None
    table = candidate_splits([[np.nan, 1], [np.nan, 1]], ["a", "b"])
    assert len(table) == 0 and "would not split" in repr(table)


def test_textbook_impurities():
    nodes = ["aaaa", "aaab", "aabb"]
    assert [impurity(list(node)) for node in nodes] == [0, 0.375, 0.5]
    assert [round(impurity(list(node), "entropy"), 3) for node in nodes] == [0, 0.811, 1]
    assert impurity([0, 0], "poisson") == 0
    with pytest.raises(ValueError, match="criterion must be"):
        impurity([1], "variance")
    with pytest.raises(ValueError, match="empty"):
        impurity([])


def test_columns_may_be_named():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": list("aabb"), "w": [1, 2, 3, 5]})
    named = candidate_splits(frame, "y", sample_weight="w")
    expected = candidate_splits(frame[["x"]], frame.y, sample_weight=frame.w)
    assert str(named) == str(expected) and named.winner["threshold"] == 2.5


def test_the_splits_of_many_levels_take_room_in_proportion_to_them():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"shop": random.integers(0, 10_000, 40_000)})
    y = random.normal(size=len(X))
    table = candidate_splits(X, y, "squared_error", categorical_features=["shop"])
    pickled = pickle.dumps(table)
    assert len(pickled) < 300 * len(table)
    for row in map(pickle.loads(pickled).__getitem__, range(0, len(table), 999)):
        assert goes_left(X, row).sum() == row["n_left"]
