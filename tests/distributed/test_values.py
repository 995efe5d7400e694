"""A cluster keeps the values of lossy features, and looks inside bins as one process does."""

import logging
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import assert_same_model, share_nodes, spread, spread_request, uneven_chunks
from grow_requests import (
    EXTRAS,
    assert_same_trees,
    clustered_request,
    random_request,
    with_extras,
    with_lossy_values,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fasttree
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.data.table import ArrayTable
from fasttree.distributed import bin_on_cluster, parts
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.grow import by_rows, value_search
from fasttree.distributed.grow.shards import bytes_per_row
from fasttree.distributed.lossy_values import keep_values
from fasttree.grow import grow_trees

CHUNKS = (9000, 0, 12_000, 37, 8963)
N_ROWS = sum(CHUNKS)


@pytest.fixture(scope="module")
def bursts():
    """Times that come in bursts, a feature with NaN, one that is mostly 0, a target and weights."""
    random = np.random.default_rng(0)
    when = 1.6e9 + np.repeat(random.integers(10**8, size=N_ROWS // 50), 50) + np.arange(N_ROWS) % 50
    gappy = np.where(random.random(N_ROWS) < 0.2, np.nan, random.normal(size=N_ROWS))
    rare = random.random(N_ROWS) * (random.random(N_ROWS) < 0.3)
    # The target varies only in the last few bins of the times, so nodes zoom into them.
    is_late = when > np.quantile(when, 0.955)
    y = is_late * (9 + np.sin(when / 1e5) + np.nan_to_num(gappy, nan=2) + (rare > 0))
    return np.column_stack([when, gappy, rare]), y, random.random(N_ROWS)


@pytest.fixture
def trips(caplog):
    """Counts the round trips so far whose message holds some words."""
    caplog.set_level(logging.DEBUG, "fasttree.cluster")
    return lambda words: sum(words in message for message in caplog.messages)


@pytest.mark.parametrize("seed", range(8))
def test_random_requests_equal_the_reference(monkeypatch, seed):
    random = np.random.default_rng(seed)
    request = random_request(seed, max_depth=3, criterion=(SQUARED_ERROR, GINI)[seed % 2])
    request = with_lossy_values(request, seed, max_rows=20_000)
    request = with_extras(request, seed, EXTRAS[:4]) if seed % 4 > 1 else request
    share_nodes(monkeypatch, 1)
    monkeypatch.setattr(value_search, "_MAX_FETCHED_ROWS", random.choice([0, 10**6]))
    chunks = uneven_chunks(random, len(request.bins.codes))
    grow_trees(request, "cpu")  # Compiled once here, rather than by both workers at the same time.
    trees = by_rows.grow_by_rows(Cluster.current(), spread_request(request, chunks))
    assert_same_trees(trees, grow_trees(request, "reference"), request)


def test_nodes_of_scattered_bins(monkeypatch, trips):
    share_nodes(monkeypatch, 1)
    request = clustered_request(N_ROWS)
    trees = by_rows.grow_by_rows(Cluster.current(), spread_request(request, CHUNKS))
    assert_same_trees(trees, grow_trees(request, "reference"), request)
    assert trips("for slots")


@pytest.mark.parametrize("max_fetched_rows", [0, 10**6])
def test_a_stump_finds_a_sharp_threshold(by_rows_only, monkeypatch, trips, max_fetched_rows):
    monkeypatch.setattr(value_search, "_MAX_FETCHED_ROWS", max_fetched_rows)
    amount = np.random.default_rng(0).uniform(0, 20_000, N_ROWS).round(2)
    is_large = amount >= 10_000
    stump = fasttree.DecisionTreeClassifier(max_depth=1)
    stump.fit(spread(amount[:, None], CHUNKS), spread(is_large, CHUNKS))
    assert stump.tree_.threshold[0] == (amount[~is_large].max() + amount[is_large].min()) / 2
    assert trips("for slots") == (0 if max_fetched_rows else 1)


@pytest.mark.parametrize(
    ("model", "is_weighted"),
    [
        (fasttree.DecisionTreeRegressor(max_depth=5), False),
        (fasttree.DecisionTreeRegressor(max_depth=4, monotonic_cst=[1, 0, -1]), True),
        (fasttree.DecisionTreeRegressor(max_depth=4, min_impurity_decrease=0.004), True),
        (fasttree.RandomForestRegressor(2, max_depth=4, max_features=2), False),
        (fasttree.ExtraTreesRegressor(2, max_depth=9), False),
    ],
)
def test_nodes_that_fit_no_worker_zoom(
    by_rows_only, monkeypatch, trips, bursts, model, is_weighted
):
    share_nodes(monkeypatch, 300)
    X, y, weights = bursts
    arguments = X, y, weights if is_weighted else None
    expected = clone(model).set_params(random_state=0).fit(*arguments)
    assert_same_model(clone(expected).fit(*(spread(a, CHUNKS) for a in arguments)), expected)
    assert trips("for slots")


def test_a_full_tree_parts_all_timestamps(by_rows_only, bursts):
    when = pd.to_datetime(np.unique(bursts[0][:6000, 0]), unit="s")
    frame = pd.DataFrame({"when": when, "y": np.random.default_rng(0).normal(size=len(when))})
    rows = dd.from_pandas(frame, npartitions=3)
    tree = fasttree.DecisionTreeRegressor(random_state=0).fit(frame, "y")
    assert_same_model(clone(tree).fit(rows, "y"), tree)
    assert_array_equal(tree.predict(fasttree.bin_table(rows, drop="y")).compute(), frame["y"])


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_whole_trees_on_workers_and_their_out_of_bag_predictions(bursts, trips):
    X, y, _ = bursts
    forest = fasttree.RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y)
    fitted = clone(forest).fit(spread(X, CHUNKS), spread(y, CHUNKS))
    assert not trips("Round trip")
    assert_same_model(fitted, forest)
    np.testing.assert_allclose(fitted.oob_prediction_, forest.oob_prediction_, atol=1e-12)


def test_a_number_of_bins_ignores_the_values(bursts):
    X, y, _ = bursts
    tree = fasttree.DecisionTreeRegressor(max_depth=4, max_bins=255, random_state=0).fit(X, y)
    assert_same_model(clone(tree).fit(fasttree.bin_table(spread(X, CHUNKS)), y), tree)
    bins_alone = fasttree.bin_table(spread(X, CHUNKS), 255)
    assert bins_alone.lossy_values is None
    with pytest.raises(ValueError, match="holds only bins"):
        tree.set_params(max_bins="auto").fit(X, y).predict(bins_alone).compute()


@pytest.mark.parametrize(
    ("lossy", "is_held", "is_view"),
    [([0, 1], True, True), ([0], True, False), ([0, 1], False, False)],
)
def test_values_are_views_of_held_parts_that_are_mostly_lossy(bursts, lossy, is_held, is_view):
    X = bursts[0]
    kept = keep_values(ArrayTable(X), {feature: X[:9, feature] for feature in lossy}, is_held)
    assert_array_equal([kept[feature] for feature in lossy], X.T[lossy])
    assert np.shares_memory(kept[0], X) == is_view


def test_values_from_files_are_as_narrow_as_is_exact(tmp_path, monkeypatch, by_rows_only):
    monkeypatch.setattr(parts, "_MIN_CELLS_PER_FILE_PART", 1)
    steps = np.arange(8000)
    # Only the last parts of "late" need float64.
    frame = pd.DataFrame({"id": steps, "late": steps * 4097.0, "flag": steps % 2})
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=2000)
    table = bin_on_cluster(tmp_path / "rows.parquet")
    assert table.lossy_values.dtypes == {0: np.float32, 1: np.float64}
    assert_array_equal(table.rows(5, 7000), frame[5:7000])
    y = np.sin(steps / 9)
    tree = fasttree.DecisionTreeRegressor(max_depth=6, random_state=0).fit(frame, y)
    assert_same_model(clone(tree).fit(table, y), tree)


def test_the_size_of_a_row_includes_its_values():
    request = with_lossy_values(random_request(1), 1)
    request = spread_request(request, (len(request.bins.codes),))
    n_bytes = sum(vector.itemsize for vector in request.lossy_values if vector is not None)
    bins_alone = replace(request, lossy_values=None)
    assert bytes_per_row(request) - bytes_per_row(bins_alone) == n_bytes > 0
