import numpy as np
import pandas as pd
import polars as pl
import pytest

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from tests.support.odd_tables import GRADES, ODD_FEATURE, bushy_tree, chain, mixed_table, odd_tree


def meets(X, rule, model):
    """The rows that meet a rule, by its public attributes and pandas' comparisons."""
    met = np.ones(len(X), bool)
    for condition in rule:
        column = X[condition.name]
        if condition.levels is not None:
            unnamed = column.notna() & ~column.isin(model.feature_levels_[condition.feature].names)
            passes = column.isin(condition.levels) | (unnamed & condition.rare)
        else:
            passes = column.notna()
            if condition.lower is not None:
                passes &= False if condition.lower == np.inf else column > condition.lower
            if condition.upper is not None:
                passes &= column <= condition.upper
        met &= passes | (column.isna() & condition.missing)
    return met


@pytest.mark.parametrize("max_bins", ["auto", 6])
def test_exactly_the_rows_of_a_leaf_meet_its_rule(max_bins):
    X, y = mixed_table()
    model = DecisionTreeRegressor(max_depth=6, max_bins=max_bins, backend="reference").fit(X, y)
    new = mixed_table(600, seed=1)[0]
    new.loc[::7, "town"] = "unseen"
    new["day"] += pd.to_timedelta(np.arange(len(new)) % 24, "h")
    rules = model.rules()
    leaves = model.apply(new)
    predicted = model.predict(new)
    assert len(rules) == model.get_n_leaves()
    assert rules.samples.sum() == len(X)
    for leaf, rule, prediction in zip(rules.leaf, rules.rule, rules.prediction, strict=True):
        assert np.array_equal(meets(new, rule, model), leaves == leaf), rule
        assert len({condition.feature for condition in rule}) == len(rule)
        assert np.allclose(predicted[leaves == leaf], prediction)


def texts(column, y):
    model = DecisionTreeRegressor(backend="reference").fit(pd.DataFrame({"x": column}), y)
    return [str(rule) for rule in model.rules(show_missing=True).rule]


@pytest.mark.parametrize(
    ("column", "y", "expected"),
    [
        ([1, 2], [5, 5], ["always"]),
        ([1, 2, 3], [0, 1, 9], ["x <= 1.5", "1.5 < x <= 2.5 or missing", "x > 2.5"]),
        ([4, 4, np.nan], [0, 0, 1], ["x is not missing", "x is missing"]),
        ([1e-12, 2e-12], [0, 1], ["x <= 1.5e-12", "x > 1.5e-12 or missing"]),
        ([-np.inf, 3, np.inf], [0, 1, 9], ["x = -inf", "-inf < x < inf or missing", "x = inf"]),
        ([1, 2, np.inf], [0, 1, 9], ["x <= 1.5", "1.5 < x < inf or missing", "x = inf"]),
        ([1e30, 3e30], [0, 1], ["x <= 2e+30", "x > 2e+30 or missing"]),
        ([1760000001, 1760000002], [0, 1], ["x <= 1760000001.5", "x > 1760000001.5 or missing"]),
        (
            [1.0000001, 1.0000003, 1.0000005],
            [0, 1, 9],
            ["x <= 1.0000002", "1.0000002 < x <= 1.0000004 or missing", "x > 1.0000004"],
        ),
        (["a", "a", "b, c"], [0, 0, 1], ['x != "b, c"', 'x = "b, c"']),
        (["a", "a", None], [0, 0, 1], ["x is known", "x is missing/unseen"]),
        (
            pd.Categorical(GRADES, GRADES, ordered=True),
            [0, 1, 1, 9, 9],
            ["x <= poor", "fair <= x <= good or missing/unseen", "x > good"],
        ),
        (
            pd.to_datetime(["2024-02-28", "2024-02-29"]),
            [0, 1],
            ["x <= 2024-02-28", "x > 2024-02-28 or missing"],
        ),
        (
            pd.to_datetime(["1960-01-01 10:00+01:00", "1960-01-01 12:00+01:00"]),
            [0, 1],
            ["x <= 1960-01-01 10:00:00 UTC", "x > 1960-01-01 10:00:00 UTC or missing"],
        ),
        (
            pd.to_timedelta([-26, -24], "h"),
            [0, 1],
            ["x <= -1 day 01:00:00", "x > -1 day 01:00:00 or missing"],
        ),
    ],
)
def test_the_text_of_rules(column, y, expected):
    assert sorted(texts(column, y)) == sorted(expected)


def test_frames_get_exact_thresholds():
    rules = DecisionTreeRegressor().fit([[0.1], [0.2]], [0, 1]).rules()
    assert "x[0] <= 0.15\n" in repr(rules)
    assert rules.to_pandas().rule[0] == "x[0] <= 0.15000000000000002"
    assert pl.DataFrame(rules[:1].to_dict())["rule"][0] == "x[0] <= 0.15000000000000002"


def test_a_huge_value_is_not_told_that_it_is_infinite():
    model = DecisionTreeRegressor().fit([[1.0], [np.inf]], [0, 1])
    answers = [model.explain([x]).steps["answer"][0] for x in (np.inf, 1e308)]
    assert answers == ["x[0] = inf", "x[0] > 8.988465674311579e+307"]


def test_forests_and_depths():
    X, y = mixed_table(60)
    forest = RandomForestRegressor(3, max_depth=3, backend="reference").fit(X, y)
    rules = forest.rules()
    assert np.bincount(rules.tree).tolist() == [tree.get_n_leaves() for tree in forest]
    assert list(map(str, rules[rules.tree == 2].rule)) == list(map(str, forest[2].rules().rule))
    assert forest.rules(max_depth=1).tree.tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="max_depth must be None or"):
        forest.rules(-1)


def test_tied_classes_at_a_fold_are_those_of_the_pruned_tree():
    model, _ = bushy_tree()
    for depth in range(5, 12):
        pruned = model.prune(max_depth=depth).rules()
        assert model.rules(depth).prediction.tolist() == pruned.prediction.tolist()


def test_missing_values_can_be_left_out():
    model = DecisionTreeRegressor().fit([[1.0], [2.0], [np.nan], [3.0]], [0, 1, 1, 9])
    assert str(model.rules().rule[1]) == "1.5 < x[0] <= 2.5 or missing"
    assert str(model.rules(show_missing=False).rule[1]) == "1.5 < x[0] <= 2.5"
    with pytest.raises(ValueError, match="True, False or 'auto'"):
        model.rules(show_missing="yes")


def test_several_outputs():
    X = [[0], [1]]
    y = [["a", "c"], ["b", "d"]]
    rules = DecisionTreeClassifier(backend="reference").fit(X, y).rules()
    assert rules.to_pandas().prediction.tolist() == y
    assert "[a, c]" in repr(rules)


def test_a_long_table_shows_its_ends():
    rules = chain()[0].rules()
    assert len(repr(rules).splitlines()) == 23
    assert len(rules.to_text().splitlines()) == 1102
    assert rules._repr_html_().count("<tr>") == 22


def test_names_stay_text():
    rules = odd_tree().rules()
    assert ODD_FEATURE in repr(rules)
    assert "\x1b" not in repr(rules)
    assert len(repr(rules).splitlines()) == len(rules) + 1
    assert "<script>" not in rules._repr_html_()
