import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, candidate_splits, impurity

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


@pytest.fixture(autouse=True)
def reference_stumps(monkeypatch):
    """So that no growth kernel is compiled for them."""
    monkeypatch.setattr("fasttree.estimators.base.choose_backend", lambda *_: "reference")


def naive_impurity(y, weights, criterion):
    if y.ndim == 2:
        return np.mean([naive_impurity(own, weights, criterion) for own in y.T])
    shares = weights / weights.sum()
    by_class, mean = np.array([shares[y == label].sum() for label in set(y)]), shares @ y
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
    tree = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    for seed in range(3):
        X, y, weights = make_rows(seed, n_outputs)
        table = candidate_splits(X, y, criterion, sample_weight=weights)
        stump = tree(criterion=criterion, max_depth=1, random_state=0).fit(X, y, weights)
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        whole = naive_impurity(y, weights, criterion)
        assert table.node_impurity == pytest.approx(whole)
        assert impurity(y, criterion, sample_weight=weights) == pytest.approx(whole)
        for row in map(table.__getitem__, range(len(table))):
            left, gain = goes_left(X, row), whole
            for name, side in (("left", left), ("right", ~left)):
                own = naive_impurity(y[side], weights[side], criterion)
                found = [row[f"{column}_{name}"] for column in ("n", "weight", "impurity")]
                assert found == pytest.approx([side.sum(), weights[side].sum(), own])
                gain -= own * weights[side].sum() / weights.sum()
            assert row["gain"] == pytest.approx(gain)
        assert table.is_winner.sum() == 1
        assert table.winner["feature_index"] == stump.tree_.feature[0]
        np.testing.assert_array_equal(goes_left(X, table.winner), stump.apply(X) == 1)
        assert table.winner["gain"] == pytest.approx(table.gain[table.feature != "kind"].max()) or (
            table.winner["gain"] == pytest.approx(table.gain.max())
        )


def test_no_split_is_left_out():
    X, y, _ = make_rows(0, 1, 2)
    table = candidate_splits(X, y)
    counts = {name: np.count_nonzero(table.feature == name) for name in X}
    assert counts == {"plain": 4, "holes": 5, "size": 2, "kind": 4, "empty": 0}
    assert table.threshold[table.feature == "holes"].tolist() == [0.5, 0.5, 1.5, 1.5, np.inf]
    kinds = X.kind.fillna("none")
    subsets = (kinds.isin(own) for n in (1, 2) for own in itertools.combinations(set(kinds), n))
    least = min(sum(impurity(y[side]) * side.mean() for side in (own, ~own)) for own in subsets)
    assert table.gain[table.feature == "kind"].max() == pytest.approx(impurity(y) - least)
    limited = candidate_splits(X, y, min_samples_leaf=10)
    assert len(limited) == np.count_nonzero(np.minimum(table.n_left, table.n_right) >= 10)


def test_lossy_bins_with_gaps_and_a_large_offset():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    y, weights = 1e12 + (X[:, 1] > 0), 1e-200 * (abs(X[:, 1]) > 0.5)
    table = candidate_splits(X, y, "squared_error", sample_weight=weights, max_bins=16)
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
