import datetime
import sqlite3
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import probes
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    from_sklearn,
)
from fasttree.export import sql, sql_trees
from fasttree.export.sql_dialects import quote_name


@pytest.fixture(scope="module")
def duck():
    return duckdb.connect()


@pytest.fixture(params=["duckdb", "sqlite"])
def dialect(request):
    return request.param


@pytest.fixture
def database(dialect, duck):
    connection = duck if dialect == "duckdb" else sqlite3.connect(":memory:")
    yield connection
    connection.execute("DROP TABLE IF EXISTS data")
    if dialect == "sqlite":
        connection.close()


def load(database, X):
    if isinstance(X, np.ndarray):  # NaN stays NaN in DuckDB.
        columns = pa.table({f"x{f}": column for f, column in enumerate(X.T.copy())})
    else:
        columns = pa.Table.from_pandas(X, preserve_index=False)
    if isinstance(database, sqlite3.Connection):
        database.execute(f"CREATE TABLE data ({', '.join(map(quote_name, columns.column_names))})")
        rows = [
            [v.isoformat() if hasattr(v, "isoformat") else v for v in row.values()]
            for row in columns.to_pylist()
        ]
        database.executemany(f"INSERT INTO data VALUES ({','.join('?' * len(rows[0]))})", rows)
    else:
        database.register("given", columns)
        database.execute("CREATE TABLE data AS FROM given")


@pytest.fixture
def check(database, dialect):
    def check(model, X):
        load(database, X)
        query = model.to_sql(dialect=dialect, proba=is_classifier(model))
        results = np.array(database.execute(query).fetchall(), object)
        expected = model.predict(X).reshape(len(X), -1)
        assert results[:, : model.n_outputs_].tolist() == expected.tolist()
        if is_classifier(model):
            assert_array_equal(
                results[:, model.n_outputs_ :].astype(float), probes.values(model, X)
            )

    return check


def test_every_bit_agrees_around_every_threshold(check, shaped):
    check(shaped[0], probes.near_thresholds(*shaped))


def test_float32_columns_are_compared_in_float64(check):
    model, X = probes.shaped(0)
    check(model, probes.near_thresholds(model, X, np.float32))


def test_columns_of_every_kind(check, on_table):
    check(*on_table)


def test_thousands_of_levels(check, on_many_levels):
    check(*on_many_levels)


def test_tiny_huge_and_infinite_thresholds(check):
    check(*probes.extremes())


def test_a_chain_deeper_than_the_database_nests(check):
    check(*probes.chain())


def test_a_tree_too_bushy_to_nest(check, monkeypatch):
    monkeypatch.setattr(sql_trees, "_MAX_NESTING", 2)
    check(probes.shaped(0)[0], probes.near_thresholds(*probes.shaped(0)))


def test_the_maximum_nesting_suits_sqlite():
    X = np.arange(4096.0)[:, None]
    model = from_sklearn(ensemble.RandomForestRegressor(2, bootstrap=False).fit(X, X[:, 0]))
    load(database := sqlite3.connect(":memory:"), X)
    assert_array_equal(database.execute(model.to_sql(dialect="sqlite")).fetchall(), X)


def test_more_trees_than_one_sum_holds(check):
    X, y = probes.numbers(20)
    check(RandomForestClassifier(1010, max_depth=1, random_state=0).fit(X, y > 0), X)


def test_more_classes_than_a_function_takes(check):
    X = np.arange(130.0).repeat(3)[:, None]
    check(RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, X[:, 0].astype(int)), X)


def test_a_sum_of_huge_targets_stays_finite(check):
    X = np.arange(6.0)[:, None]
    check(RandomForestRegressor(5, random_state=0).fit(X, 1.7e308 - 1e307 * X[:, 0]), X)


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([2**62, 2**62 + 1, -5, None]),
        pd.Categorical([0.1, 2.0, np.inf, None]),
        pd.Categorical([True, False, None]),
        pd.Categorical([30, 10, 20, None], [30, 10, 20], ordered=True),
        pd.array([True, False, None]),
        [b"a", b"\0'", None],
        ["a\0b", "a", "\x1b[2J\r\n", "'; DROP TABLE data; --", None],
        [datetime.date(1, 1, 1), datetime.date(1969, 12, 31), datetime.date(9999, 12, 31), None],
        [datetime.time(1, 2, 3, 999_999), datetime.time(1, 2, 4), datetime.time(0), None],
        pd.to_datetime([-1001, -1000, -999, 5, None], unit="ms"),
        pd.to_datetime([0, 1, 1800, 3600, None], unit="s", utc=True).tz_convert("Asia/Kolkata"),
    ],
    ids=lambda values: repr(values[0]),
)
def test_other_types_of_column(check, values):
    X = pd.DataFrame({"c": values})
    model = probes.fit(DecisionTreeRegressor, X, np.arange(len(X)))
    assert model.get_n_leaves() == len(X)
    check(model, X)


def test_durations(check, dialect):
    X = pd.DataFrame({"c": pd.to_timedelta([-1500, -1000, -999, 0, 10**10, None], unit="ms")})
    model = probes.fit(DecisionTreeRegressor, X, np.arange(len(X)))
    if dialect == "duckdb":
        return check(model, X)
    with pytest.raises(ValueError, match="durations, for which SQLite has no type"):
        model.to_sql(dialect=dialect)


def test_a_decimal_is_its_nearest_float(duck):
    texts = [f"0.{digits}" for digits in np.random.default_rng(0).integers(10**17, 10**18, 40)]
    nearest = np.array(texts, float)
    X = np.concatenate([nearest, np.nextafter(nearest, 0), np.nextafter(nearest, 1)])[:, None]
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    duck.register("decimals", pa.table({"x0": list(map(Decimal, texts))}))
    assert_array_equal(np.ravel(duck.execute(model.to_sql("decimals")).fetchall()), range(40))


def test_the_collation_of_a_column_does_not_merge_levels(database, dialect):
    model = probes.fit(DecisionTreeRegressor, pd.DataFrame({"c": ["a", "A", None]}), [1, 2, 3])
    database.execute("CREATE TABLE data (c TEXT COLLATE NOCASE)")
    database.execute("INSERT INTO data VALUES ('a'), ('A'), ('b')")
    assert database.execute(model.to_sql(dialect=dialect)).fetchall() == [(1,), (2,), (3,)]


def test_sqlite_reads_numerals_and_takes_other_text_as_missing():
    model = DecisionTreeRegressor().fit([[0], [9], [10], [np.nan]], [0, 1, 2, 3])
    load(database := sqlite3.connect(":memory:"), pd.DataFrame({"x0": ["9", "1e1", "", "NA"]}))
    assert database.execute(model.to_sql(dialect="sqlite")).fetchall() == [(1,), (2,), (3,), (3,)]


def test_a_column_that_is_not_there_is_an_error(database, dialect):
    load(database, pd.DataFrame({"other": [1.0]}))
    with pytest.raises((sqlite3.Error, duckdb.Error), match=r"x\d"):
        database.execute(probes.shaped(0)[0].to_sql(dialect=dialect))


def test_names_of_the_table_and_of_the_result(database, dialect):
    X = pd.DataFrame({"_keep0": [1, 2], 'a "key"': ["p", "q"]})
    model = RandomForestClassifier(2, bootstrap=False).fit([[1], [2]], ["no", "o'clock"])
    load(database, X)
    options = {"keep": ['a "key"', "_keep0"], "proba": True, "feature_names": ["_keep0"]}
    result = database.execute(model.to_sql(("main", "data"), dialect=dialect, **options))
    names = [column[0] for column in result.description]
    assert names == ['a "key"', "_keep0", "prediction", "proba_no", "proba_o'clock"]
    assert result.fetchall() == [("p", 1, "no", 1, 0), ("q", 2, "o'clock", 0, 1)]


def test_refusals(monkeypatch):
    model = probes.shaped(0)[0]
    for options, message in [
        ({"dialect": "oracle"}, "dialect"),
        ({"proba": True}, "need a classifier"),
        ({"keep": "Prediction"}, "cannot tell"),
        ({"feature_names": ["a", "A", "b"]}, "cannot tell"),
        ({"feature_names": ["a"]}, "3 names"),
        ({"table": "a\0"}, "cannot name"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_sql(**options)
    mixed = pd.DataFrame({"c": pd.Categorical(["a", 1])})
    with pytest.raises(ValueError, match="mixes numbers and text"):
        probes.fit(DecisionTreeClassifier, mixed, [0, 1]).to_sql()
    monkeypatch.setattr(sql, "MAX_NODES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        model.to_sql()


def test_a_model_from_scikit_learn(check):
    model, X = probes.shaped(12)
    converted = from_sklearn(model.to_sklearn())
    check(converted, probes.near_thresholds(converted, X))
