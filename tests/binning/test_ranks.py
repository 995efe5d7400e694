"""A fit on a short, wide table keeps no edges."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fasttree import (
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    bin_table,
)
from fasttree.binning import ranks
from fasttree.data.in_memory import table_from_memory


def make_frame(n_rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{i}": random.normal(size=n_rows) for i in range(5)})
    frame.loc[::7, "x1"] = np.nan
    frame.loc[:9, "x2"] = [np.inf, -np.inf, 0.0, -0.0, 1e308] * 2
    frame["empty"] = np.where(np.arange(n_rows) % 50, np.nan, 1.0)
    frame["count"] = random.poisson(3, n_rows)
    frame["half"] = random.normal(size=n_rows).astype(np.float16)
    frame["close"] = 1 + random.permutation(n_rows) * 2.0**-52
    frame["day"] = pd.to_datetime(random.permutation(n_rows), unit="D")
    frame["town"] = random.choice(list("abcd"), n_rows)
    return frame, frame["x0"] + (frame["town"] == "b") + random.normal(size=n_rows)


@pytest.mark.parametrize("has_levels", [False, True])
@pytest.mark.parametrize("model", [DecisionTreeRegressor, ExtraTreeRegressor])
def test_the_tree_is_that_of_the_edges(model, has_levels, monkeypatch):
    monkeypatch.setattr(ranks, "_MIN_CELLS", 0)
    monkeypatch.setattr(ranks, "_CELLS_PER_JOB", 1500)
    X, y = make_frame()
    X = X if has_levels else X.drop(columns="town")
    assert ranks.has_large_edges(table_from_memory(X))
    found, expected = (model(random_state=0).fit(rows, y) for rows in (X, bin_table(X)))
    assert_array_equal(found.tree_.feature, expected.tree_.feature)
    assert_array_equal(found.tree_.threshold_or_nan, expected.tree_.threshold_or_nan)
    assert_array_equal(found.predict(bin_table(X)), y)


@pytest.mark.parametrize("n_rows", [1, 256, 257])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, ">f8", np.int16])
def test_the_codes_and_precision_are_those_of_the_edges(n_rows, dtype):
    X = np.random.default_rng(0).normal(scale=100, size=(n_rows, 5)).astype(dtype)
    X[:, 1] = X[:, 1].round(-1)
    if X.dtype.kind == "f":
        X[::3, 2] = -np.nan
        X[:, 3] = np.nan
    found, expected = ranks.rank_table(table_from_memory(X), 1), bin_table(X)
    assert_array_equal(found.bins.codes, expected.bins.codes, strict=True)
    assert_array_equal(found.bins.edges.starts, expected.bins.edges.starts)
    assert_array_equal(found.bins.edges.missing, expected.bins.edges.missing)
    assert_array_equal(found._precision, expected._precision)
    assert_array_equal(list(found.lossy_values), X.T)


def test_features_of_few_values_keep_their_small_edges():
    X = np.random.default_rng(0).integers(3, size=(1024, 1024), dtype=np.int8)
    assert not ranks.has_large_edges(table_from_memory(X))


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
def test_one_row_fewer_takes_at_most_twice_the_memory(forest):
    X = np.random.default_rng(0).standard_normal((4097, 1000), np.float32)
    model = forest(2, n_jobs=1, random_state=0)
    peaks = []
    for rows in (X, X[1:]):
        y = rows[:, 0] > 0
        model.fit(rows[:, :2], y)  # Loads the kernels.
        tracemalloc.start()
        try:
            model.fit(rows, y)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
