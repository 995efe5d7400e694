"""Levels that do not fit the bins share one, apart from missing values.

tests/storage/saved holds `tree()` of these rows, saved with the pool and by a release without it.
"""

import contextlib
import pickle
import sqlite3
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fasttree
from fasttree.storage.schema_json import describe_schema, restore_schema

SAVED = Path(__file__).parents[1] / "storage" / "saved"
CELLS = ["a"] * 9 + ["b"] * 8 + [None] * 4 + [f"id {i}" for i in range(300)]
X = pd.DataFrame({"c": CELLS})
Y = np.repeat([1.0, 2, 9, 4], [9, 8, 4, 300])
ROWS = pd.DataFrame({"c": ["a", "b", None, "id 99", "new"]})


@cache
def tree():
    return fasttree.DecisionTreeRegressor(max_bins=3, backend="reference").fit(X, Y)


@pytest.mark.parametrize("form", ["frame", "file", "codes"])
def test_rare_and_unseen_levels_are_not_missing(form, tmp_path):
    model, rows, given = fasttree.DecisionTreeRegressor(backend="reference"), ROWS, X
    if form == "file":
        X.to_parquet(given := tmp_path / "rows.parquet")
    elif form == "codes":
        model.set_params(categorical_features=[0])
        given = np.r_[[0] * 9, [1] * 8, [np.nan] * 4, 2:302][:, None]
        rows = [[0], [1], [np.nan], [301], [-5]]
    assert_array_equal(model.fit(given, Y).predict(rows), [1, 2, 9, 4, 4])
    assert_array_equal(model.to_numbers(rows)[:, 0], [0, 1, np.nan, 2, 2])
    assert_allclose(model.shap_values(rows)[:, 0] + model.expected_value_, [1, 2, 9, 4, 4])


@pytest.mark.parametrize("form", ["frame", "files"])
@pytest.mark.parametrize("nulls", [0, 4])
def test_only_a_column_with_missing_values_has_a_pool(form, nulls, tmp_path):
    is_kept = X["c"].notna() | bool(nulls)
    given, y = X[is_kept], Y[is_kept]
    if form == "files":  # The nulls are a file of their own, whose column has no type.
        for number, part in enumerate([given[:17], given[17 : 17 + nulls], given[17 + nulls :]]):
            pq.write_table(
                pa.table({"c": [*part["c"].astype(object).replace({np.nan: None})]}),
                tmp_path / f"{number}.parquet",
            )
        given = tmp_path
    model = fasttree.DecisionTreeRegressor(backend="reference").fit(given, y)
    assert model.feature_levels_[0].pooled == bool(nulls)
    assert_array_equal(model.predict(ROWS), [1, 2, 9 if nulls else 4, 4, 4])


def test_the_pool_in_words():
    rules = {rule.text(): rule[0] for rule in tree().rules().rule}
    assert {text: (rule.levels, rule.rare, rule.missing) for text, rule in rules.items()} == {
        "c = a": (("a",), False, False),
        "c = b": (("b",), False, False),
        "c = rare/unseen": ((), True, False),
        "c is missing": ((), False, True),
    }
    assert "|--- c is known\n" in fasttree.export_text(tree())
    assert tree().explain(["new"]).steps["value"][0] == "new (rare or unseen)"
    assert fasttree.histograms(fasttree.bin_table(X, 3), Y)[0].levels == [("a",), ("b",), ()]


def test_the_pool_is_saved(tmp_path):
    tree().save(tmp_path / "model")
    fasttree.bin_table(X, 3).save(tmp_path / "table")
    table = pickle.loads(pickle.dumps(fasttree.BinnedTable.open(tmp_path / "table")))
    for path in (tmp_path / "model", SAVED / "pooled.fasttree"):
        model = pickle.loads(pickle.dumps(fasttree.load(path)))
        assert_array_equal(model.predict(ROWS), [1, 2, 9, 4, 4])
        assert_array_equal(model.predict(table), Y)


def test_a_model_saved_without_a_pool_takes_rare_levels_for_missing():
    model = fasttree.load(SAVED / "unpooled.fasttree")
    assert_allclose(model.predict(ROWS), [1, 2, *[(4 * 9 + 299 * 4) / 303] * 3])
    assert all(rule[0].rare == rule[0].missing for rule in model.rules().rule)
    with pytest.raises(ValueError, match="other categories"):
        model.predict(fasttree.bin_table(X, 3))


@pytest.mark.parametrize("max_bins", ["auto", 255, 200, 8])
def test_respelled_levels_are_matched_though_some_were_rare(max_bins):
    X = pd.DataFrame({"c": [f"sku{i % 256}" for i in range(2560)] + ["once"]})
    model = fasttree.DecisionTreeRegressor(max_depth=1, max_bins=max_bins, backend="reference")
    assert model.fit(X, np.arange(len(X))).feature_levels_[0].n_rare
    with pytest.warns(UserWarning, match="'c' of X holds 'SKU0'.*the category 'sku0'"):
        numbers = model.to_numbers(X.assign(c=X["c"].str.upper()))
    assert_array_equal(numbers, model.to_numbers(X))


@pytest.mark.filterwarnings("ignore:.*read as the category")
@pytest.mark.parametrize(("common", "expected"), [("ab", 0), ("aA", np.nan)])
def test_a_rare_spelling_is_read_alike_in_fit_and_later(common, expected):
    """Named levels that differ only in case show that the column holds such codes."""
    X = pd.DataFrame({"c": [*common * 9, "a ", *map("id {}".format, range(300))]})
    model = fasttree.DecisionTreeRegressor(backend="reference").fit(X, X.index)
    assert_array_equal(model.to_numbers(X)[18], expected)
    assert_array_equal(model.to_numbers(fasttree.bin_table(X))[18], expected)


def test_other_levels_are_noticed_though_some_were_rare():
    X = pd.DataFrame({"c": [f"sku{i % 256}" for i in range(2560)] + ["once"]})
    model = fasttree.DecisionTreeRegressor(max_depth=1, backend="reference").fit(X, X.index)
    with pytest.warns(UserWarning, match="No category in column 'c'"):
        model.predict(X.assign(c="no. " + X["c"]))


@pytest.mark.filterwarnings("error")
def test_new_identifiers_are_not_suspicious():
    assert_array_equal(tree().predict(pd.DataFrame({"c": [f"new {i}" for i in range(50)]})), 4)


@pytest.mark.filterwarnings("error")
def test_a_file_of_only_rare_levels_is_not_suspicious_during_the_fit(tmp_path):
    X = pd.DataFrame({"c": ["a", "b"] * 500 + [f"id {i}" for i in range(30)]})
    X[:1000].to_parquet(tmp_path / "0.parquet", index=False)
    X[1000:].to_parquet(tmp_path / "1.parquet", index=False)
    assert fasttree.bin_table(tmp_path, 2).schema[0].n_rare == 30


@pytest.mark.parametrize(
    ("n_with_rows", "max_bins", "n_named"),
    [
        ({1: 255}, "auto", 255),
        ({1: 256}, "auto", 0),
        ({1: 400, 2: 100, 9: 300}, "auto", 400),
        ({1: 150, 2: 100, 9: 300}, "auto", 550),  # Such single rows are no identifiers.
        ({1: 400, 2: 100, 9: 300}, 500, 500),
        ({2: 65_600}, "auto", 65_535),
    ],
)
def test_which_levels_are_kept(n_with_rows, max_bins, n_named):
    counts = np.repeat(list(n_with_rows), list(n_with_rows.values()))
    codes = np.arange(len(counts)).repeat(counts)
    levels = fasttree.bin_table(codes[:, None], max_bins, categorical_features=[0]).schema[0]
    assert (len(levels.names), levels.n_rare) == (n_named, len(counts) - n_named)
    assert_array_equal(counts[list(levels.names)], counts[::-1][:n_named])


def test_a_forest_learns_2000_levels():
    random = np.random.default_rng(0)
    shop = random.integers(2000, size=40_000)
    X = pd.DataFrame({"shop": [f"s{k}" for k in shop]})
    y = random.normal(size=2000)[shop] + random.normal(0, 0.1, len(shop))
    forest = fasttree.RandomForestRegressor(10, random_state=0).fit(X[:30_000], y[:30_000])
    assert forest.score(X[30_000:], y[30_000:]) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("nulls", [0, 50])
@pytest.mark.parametrize("make_level", ["id {}".format, float])
def test_a_column_of_identifiers_keeps_no_name(make_level, nulls, tmp_path):
    X = pd.DataFrame({"c": [*map(make_level, range(300)), *[None] * nulls], "x": 1.0})
    y = X["c"].isna().to_numpy(float)
    settings = {"categorical_features": ["c"], "backend": "reference", "warm_start": True}
    forest = fasttree.RandomForestRegressor(1, **settings).fit(X, y)
    forest.set_params(n_estimators=2).fit(X, y).save(tmp_path / "model")
    forest = fasttree.load(tmp_path / "model")
    assert (forest.feature_levels_[0].names, forest.feature_levels_[0].n_rare) == ((), 300)
    X.to_csv(tmp_path / "rows.csv", index=False)
    assert_array_equal(forest.predict(tmp_path / "rows.csv"), y)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("t", database)
        rows = database.execute(forest.to_sql("t", dialect="sqlite")).fetchall()
    assert_array_equal(np.ravel(rows), y)
    session = pytest.importorskip("onnxruntime").InferenceSession
    inputs = {name: column.to_numpy() for name, column in X.items()}
    assert_array_equal(
        session(forest.to_onnx().SerializeToString()).run(None, inputs)[0].ravel(), y
    )
    with pytest.raises(ValueError, match="held categories of"):
        forest.predict(X.assign(c=b"bytes"))


@pytest.mark.parametrize("damage", [{"named": [9]}, {"named": [9, -8]}, {"largest_rare": 301}])
def test_damaged_counts_are_refused(damage):
    record = describe_schema(fasttree.bin_table(X, 3).schema)
    assert restore_schema(record)[0].counts == ((9, 8), 300, 1)
    record["columns"][0]["counts"] |= damage
    with pytest.raises(ValueError, match=r"count|largest_rare"):
        restore_schema(record)
