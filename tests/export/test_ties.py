"""Forests of two classes whose shares, such as 1/3 and 2/3, tie but for rounding."""

import copy
import pickle
import sqlite3
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble

import fasttree

RANDOM = np.random.default_rng(0)
X = RANDOM.random((200, 2))
Y = RANDOM.integers(0, 2, 200)
ROWS = RANDOM.random((20_000, 2), np.float32).astype(float)
SETTINGS = {"n_estimators": 12, "min_samples_leaf": 2, "random_state": 0}


@pytest.fixture(scope="module")
def tied():
    """A forest, the rows near half, and whether the second class wins them in exact arithmetic."""
    model = fasttree.RandomForestClassifier(**SETTINGS).fit(X, Y)
    rows = ROWS[abs(model.predict_proba(ROWS)[:, 1] - 0.5) < 0.01]
    shares = np.array([tree.predict_proba(rows)[:, 1] for tree in model])
    exact = np.array([sum(Fraction(x).limit_denominator(200) for x in row) for row in shares.T])
    rounded = sum(shares)[exact == 6]
    assert (rounded > 6).any() and (rounded < 6).any() and (exact > 6).any()
    return model, rows, exact > 6


def test_a_tie_goes_to_the_first_class_however_it_rounds(tied):
    model, rows, wins = tied
    assert_array_equal(model.predict(rows), wins)
    assert_array_equal(model.predict_proba(rows).argmax(axis=1), wins)


def test_libraries_that_sum_each_class_separately_agree(tied):
    model, rows, wins = tied
    treelite_shares = treelite.gtil.predict(model.to_treelite(), rows, nthread=1)[:, 0]
    for shares in (model.to_sklearn().predict_proba(rows), treelite_shares):
        assert_array_equal(shares.argmax(axis=1), wins)
        assert_allclose(shares, model.predict_proba(rows), rtol=0, atol=12 * 2.0**-50)


def test_onnx_agrees_bit_for_bit(tied):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, rows, wins = tied
    expected = np.column_stack([wins, model.predict_proba(rows)])
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_array_equal(np.column_stack(session.run(None, {"X": rows})), expected)


def test_sql_agrees_bit_for_bit(tied):
    model, rows, wins = tied
    expected = np.column_stack([wins, model.predict_proba(rows)])
    frame = pd.DataFrame(rows).add_prefix("x")
    duck = duckdb.connect()
    lite = sqlite3.connect("")
    duck.register("data", frame)
    frame.to_sql("data", lite)
    for dialect, database in {"duckdb": duck, "sqlite": lite}.items():
        query = model.to_sql(dialect=dialect, proba=True)
        assert_array_equal(database.execute(query).fetchall(), expected)
        database.close()


@pytest.mark.parametrize(
    "settings", [{}, {"min_samples_leaf": 1}, {"class_weight": "balanced", "bootstrap": False}]
)
def test_a_forest_from_scikit_learn_keeps_its_rounding(settings, tmp_path):
    theirs = ensemble.RandomForestClassifier(**SETTINGS | settings).fit(X, Y)
    ours = fasttree.from_sklearn(theirs)
    ours.save(tmp_path / "model")
    copies = fasttree.load(tmp_path / "model"), pickle.loads(pickle.dumps(ours)), ours.to_sklearn()
    for model in (ours, *copies):
        assert_array_equal(model.predict_proba(ROWS), theirs.predict_proba(ROWS))
        assert_array_equal(model.predict(ROWS), theirs.predict(ROWS))


def test_grown_trees_join_those_that_list_both_shares(tmp_path):
    theirs = ensemble.RandomForestClassifier(**SETTINGS).fit(X, Y, RANDOM.random(len(X)))
    ours = fasttree.from_sklearn(theirs).set_params(warm_start=True, n_estimators=13)
    grown = copy.copy(ours).fit(X, Y)
    grown.save(tmp_path / "model")
    expected = (12 * theirs.predict_proba(ROWS) + grown[12].predict_proba(ROWS)) / 13
    assert_allclose(fasttree.load(tmp_path / "model").predict_proba(ROWS), expected, atol=1e-15)
    assert_array_equal(ours.predict_proba(ROWS), theirs.predict_proba(ROWS))
