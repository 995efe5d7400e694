"""A warm start refuses levels that it would lose, and only those."""

import numpy as np
import pandas as pd
import pytest

import fasttree


def started(cells, **settings):
    forest = fasttree.RandomForestRegressor(
        1, max_depth=1, warm_start=True, backend="reference", **settings
    )
    return forest.fit(pd.DataFrame({"c": cells}), np.arange(len(cells))).set_params(n_estimators=2)


def add_tree(forest, cells, weights=None):
    return forest.fit(pd.DataFrame({"c": cells}), np.arange(len(cells)), weights)


def shops(n_rows, seed):
    """A few common levels, and a long tail of rare ones."""
    return [f"s{k}" for k in np.random.default_rng(seed).zipf(1.3, n_rows)]


@pytest.mark.parametrize("form", ["frame", "file", "ordered"])
def test_a_new_level_is_refused_by_name(form, tmp_path):
    def column(cells):
        return pd.Categorical(list(cells), ordered=form == "ordered")

    forest = started(column("abab"))
    X = pd.DataFrame({"y": range(6), "c": column("abcddd")})
    if form == "file":
        X.to_parquet(X := tmp_path / "rows.parquet")
    with pytest.raises(ValueError, match=r"Column 'c' of X holds the category 'd'.*warm_start"):
        forest.fit(X, "y")
    assert len(forest) == 1


def test_a_new_code_in_an_array_is_refused():
    forest = fasttree.RandomForestRegressor(
        1, categorical_features=[0], warm_start=True, backend="reference"
    )
    forest.fit([[1], [2]], [1, 2]).set_params(n_estimators=2)
    with pytest.raises(ValueError, match="Column 0 of X holds the category 7"):
        forest.fit([[1], [7]], [1, 2])


def test_a_changed_type_in_a_file_is_refused(tmp_path):
    pd.DataFrame({"c": ["a", "b"]}).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(ValueError, match="'c'"):
        started(pd.Categorical([1, 2])).fit(tmp_path / "rows.parquet", [1, 2])


def test_a_new_level_in_rows_of_weight_zero_is_accepted():
    assert len(add_tree(started(list("abab")), list("abcc"), [1, 1, 0, 0])) == 2


@pytest.mark.parametrize("max_bins", ["auto", 20])
@pytest.mark.parametrize(("n_rows", "seed"), [(5000, 0), (5000, 1), (500, 2), (50_000, 3)])
def test_the_same_rows_and_more_of_their_kind_are_accepted(n_rows, seed, max_bins):
    forest = started(shops(5000, 0), max_bins=max_bins)
    assert forest.feature_levels_[0].n_rare
    assert len(add_tree(forest, shops(n_rows, seed))) == 2


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_frequent_new_level_is_refused_beside_rare_ones(is_saved, tmp_path):
    forest = started(shops(5000, 0))
    if is_saved:
        forest.save(tmp_path / "model")
        forest = fasttree.load(tmp_path / "model")
    with pytest.raises(ValueError, match="the category 'opened'"):
        add_tree(forest, shops(5000, 1) + ["opened"] * 40)


def test_many_small_new_levels_are_refused_beside_rare_ones():
    old = [f"old{i % 300}" for i in range(3000)] + ["once"]
    with pytest.raises(ValueError, match="the category 'new0'"):
        add_tree(started(old), old + [f"new{i % 50}" for i in range(250)])


def test_a_new_level_of_one_row_among_many_levels_is_accepted():
    old = [f"old{i % 300}" for i in range(3000)]
    assert len(add_tree(started(old), [*old[:100], "once"])) == 2
