"""Inputs on which tree libraries' exports have gone wrong, in every consumer."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
import treelite

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor

DATABASES = {"duckdb": duckdb, "sqlite": sqlite3}


def in_database(dialect, model, column, name="x0"):
    database = DATABASES[dialect].connect(":memory:")
    database.execute(f"CREATE TABLE data ({name} DOUBLE)")
    database.executemany("INSERT INTO data VALUES (?)", [[x] for x in column.tolist()])
    return [row[0] for row in database.execute(model.to_sql(dialect=dialect)).fetchall()]


def predict_in(consumer, model, column):
    X = column[:, None]
    if consumer in DATABASES:
        return in_database(consumer, model, column)
    if consumer == "onnx":
        onnxruntime = pytest.importorskip("onnxruntime")
        session = onnxruntime.InferenceSession(model.to_onnx(X.dtype).SerializeToString())
        feed = {"x0": column} if model.feature_levels_[0] else {"X": X}
        return session.run(["prediction"], feed)[0].tolist()
    if consumer == "treelite":
        return treelite.gtil.predict(model.to_treelite(), X).ravel().tolist()
    return model.to_sklearn(X).predict(X).tolist()


@pytest.fixture(params=["duckdb", "sqlite", "onnx", "treelite", "sklearn"])
def consumer(request):
    return request.param


def test_a_threshold_that_neither_float32_nor_a_short_decimal_holds(consumer):
    model = DecisionTreeRegressor().fit([[0.1], [0.2]], [0, 1])
    threshold = (0.1 + 0.2) / 2
    assert predict_in(consumer, model, np.float32([0.14999999, threshold])) == [0, 1]
    if consumer == "sklearn":
        assert model.to_sklearn().predict([[0.15], [0.1500001]]).tolist() == [0, 1]
    else:
        probe = np.array([threshold, np.nextafter(threshold, 1), np.float32(threshold)])
        assert predict_in(consumer, model, probe) == [0, 1, 1]


@pytest.mark.parametrize("y", [[0, 5, 5, 5, 0], [0, 0, 0, 5, 5]])
def test_nan_goes_to_the_smaller_child(consumer, y):
    model = DecisionTreeRegressor().fit([[1], [2], [3], [4], [np.nan]], y)
    assert predict_in(consumer, model, np.array([np.nan])) == y[-1:]


@pytest.mark.parametrize("consumer", ["duckdb", "sqlite", "onnx", "treelite"])
@pytest.mark.parametrize("y", [[1, 1, 2, 2, 3], [1, 1, 2, 2, 1], [1, 1, 1, 1, 3]])
def test_rare_levels_are_not_missing(consumer, y):
    model = DecisionTreeRegressor(max_bins=2, categorical_features=[0], backend="reference")
    model.fit([[7], [7], [8], [9], [np.nan]], y)
    rows = np.array([7, 9, 55, np.nan])
    if consumer == "treelite":
        rows = model.to_numbers(rows[:, None])[:, 0]
    assert predict_in(consumer, model, rows) == y[1:]


@pytest.mark.parametrize("dialect", DATABASES)
def test_quotes_in_names_and_labels(dialect):
    labels = ["o'clock", 'say "no"']
    model = DecisionTreeClassifier().fit(pd.DataFrame({'pipe 3" <wide> & \\': [0, 1]}), labels)
    assert in_database(dialect, model, np.arange(2), '"pipe 3"" <wide> & \\"') == labels
