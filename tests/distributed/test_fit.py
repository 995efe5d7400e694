"""A fit on a cluster of processes gives the trees of a fit in memory."""

import gc
import os
import pickle
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import assert_same_model, share_nodes, spread, spread_request, uneven_chunks
from grow_requests import EXTRAS, assert_same_trees, random_request, with_extras
from sklearn.base import clone

import fasttree
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.distributed import bin_on_cluster
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.grow import by_rows
from fasttree.distributed.targets import ClusterBlocks
from fasttree.grow import grow_trees
from fasttree.training.sampling import count_draws
from fasttree.training.vectors import RowBlocks

CHUNKS = (2500, 0, 4000, 37, 3463)


@pytest.fixture(scope="module")
def data():
    """Sorted by the first feature, which the classes follow, so partitions lack classes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(sum(CHUNKS), 4))
    X = X[X[:, 0].argsort()]
    y = 3 * X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    X[random.random(len(X)) < 0.1, 3] = np.nan
    return X, y, np.array(["low", "mid", "top"])[np.digitize(y, [-4, 6])], random.random(len(X))


def check(model, X, y, weights=None):
    expected = clone(model).fit(X, y, weights)  # First, or each worker would compile the kernels.
    fitted = model.fit(*(spread(array, CHUNKS) for array in (X, y, weights)))
    assert_same_model(fitted, expected)
    return fitted, expected


# These need a few variants of the kernels, and the estimators below need no others.
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 6, 8, 9])
def test_random_requests_equal_the_reference(monkeypatch, seed):
    random = np.random.default_rng(seed)
    criterion = (SQUARED_ERROR, GINI)[seed % 2]
    request = random_request(seed, max_rows=600, max_depth=4, max_bins=100, criterion=criterion)
    request = with_extras(request, seed, EXTRAS[:4]) if seed > 3 else request
    share_nodes(monkeypatch, random.choice([1, 50]))
    chunks = uneven_chunks(random, len(request.bins.codes), 4)
    grow_trees(request, "cpu")  # Compiled once here, rather than by both workers at the same time.
    trees = by_rows.grow_by_rows(Cluster.current(), spread_request(request, chunks))
    assert_same_trees(trees, grow_trees(request, "reference"), request)


def test_a_tree_with_balanced_classes(by_rows_only, data):
    X, _, labels, weights = data
    tree = fasttree.DecisionTreeClassifier(
        min_samples_leaf=0.002, class_weight="balanced", random_state=0
    )
    check(tree, X, labels, weights)


def test_a_pruned_tree_of_few_leaves(by_rows_only, data):
    check(
        fasttree.DecisionTreeRegressor(max_leaf_nodes=9, ccp_alpha=0.1, random_state=0), *data[:2]
    )


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("fits_a_worker", [True, False])
def test_a_weighted_forest_and_its_out_of_bag_score(request, data, fits_a_worker):
    if not fits_a_worker:
        request.getfixturevalue("by_rows_only")
    X, y, _, weights = data
    forest = fasttree.RandomForestRegressor(3, max_depth=6, oob_score=True, random_state=0)
    fitted, expected = check(forest, X, y, weights)
    np.testing.assert_allclose(fitted.oob_prediction_, expected.oob_prediction_, atol=1e-12)
    assert np.isnan(fitted.oob_score_) and np.isnan(expected.oob_score_)  # Too few trees.
    assert b"dask" not in pickle.dumps(fitted)


def test_a_forest_that_balances_each_tree(data):
    settings = {"max_depth": 3, "class_weight": "balanced_subsample", "random_state": 0}
    check(fasttree.RandomForestClassifier(2, **settings), data[0], data[2])


def test_a_frame_whose_partitions_lack_levels(by_rows_only, data):
    X, y, _, _ = data
    towns = np.array(list("abcdefg"))[(X[:, 0] + X[:, 1] / 4 + 3).clip(0, 6).astype(int)]
    frame = pd.DataFrame({"town": towns, "size": X[:, 2], "price": y})
    parts = dd.from_pandas(frame, npartitions=4)
    frame = frame[frame["town"] > "c"]
    parts = parts[parts["town"] > "c"]
    tree = fasttree.DecisionTreeRegressor(max_depth=5, random_state=0)
    tree.fit(frame[["town", "size"]], frame["price"])
    assert_same_model(fitted := clone(tree).fit(parts, "price"), tree)
    rows = parts[["town", "size"]]
    np.testing.assert_allclose(fitted.predict(rows).compute(), tree.predict(rows.compute()))
    assert_same_model(clone(tree).fit(fasttree.bin_table(parts, targets="price"), "price"), tree)
    np.testing.assert_allclose(fitted.predict(parts).compute(), tree.predict(rows.compute()))
    with pytest.raises(ValueError, match="unseen at fit time:\n- price"):
        tree.predict(parts)
    assert fitted.score(parts, "price") == pytest.approx(tree.score(rows.compute(), frame["price"]))


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("is_binned_first", [False, True])
def test_rows_of_weight_zero_take_no_part(data, is_binned_first):
    """They hold other values and levels, and are still predicted from those."""
    X, y, _, weights = data
    is_counted = np.arange(len(X)) % 5 > 0
    frame = pd.DataFrame(
        {
            "lossy": np.where(is_counted, X[:, 1], 100 * X[:, 1]),
            "whole": np.where(is_counted, X[:, 0].round(), X[:, 0]),
            "town": np.where(is_counted, np.where(X[:, 2] > 0, "Ely", "Rye"), "Ayr"),
        }
    )
    weights = weights * is_counted
    forest = fasttree.RandomForestRegressor(2, max_depth=5, oob_score=True, random_state=0)
    forest.fit(frame, y, weights)
    rows = dd.from_pandas(frame, npartitions=3).persist()
    if is_binned_first:  # As on the command line.
        rows = bin_on_cluster(rows, counted=is_counted)
    fitted = clone(forest).fit(rows, y, spread(weights, CHUNKS))
    assert_same_model(fitted, forest)
    np.testing.assert_allclose(fitted.oob_prediction_, forest.oob_prediction_, atol=1e-12)


def test_a_warm_start_refuses_new_levels():
    old, new = (pd.DataFrame({"town": [*towns] * 100}) for towns in ("abab", "abcd"))
    y = np.arange(400) % 4
    forest = fasttree.RandomForestRegressor(2, warm_start=True, random_state=0)
    forest.fit(dd.from_pandas(old, 2), y).set_params(n_estimators=4)
    with pytest.raises(ValueError, match="'town' of X holds the category 'c'"):
        forest.fit(dd.from_pandas(new, 2), y)
    assert len(forest.fit(dd.from_pandas(new, 2), y, y < 2).estimators_) == 4


def test_rows_keep_their_targets_through_a_shuffle():
    frame = pd.DataFrame({"x": np.arange(3000) % 100, "key": np.arange(3000) % 7})
    parts = dd.from_pandas(frame.assign(y=frame["x"] * 2.0), npartitions=12).shuffle(
        "key", npartitions=3
    )
    tree = fasttree.DecisionTreeRegressor().fit(parts[["x"]], parts["y"])
    np.testing.assert_array_equal(tree.predict(frame[["x"]]), frame["x"] * 2.0)
    assert tree.score(parts[["x"]], parts["y"]) == 1


def test_frames_and_arrays_keep_their_places_among_the_arguments(data):
    """Dask reorders them when it computes both kinds at once."""
    X, y, _, weights = data
    frame = pd.DataFrame({"chunks": X[:, 0], "size": X[:, 1]})  # Arrays have such an attribute.
    tree = fasttree.DecisionTreeRegressor(max_depth=3, random_state=0).fit(frame, y, weights)
    parts = dd.from_pandas(frame, 2)
    series = dd.from_pandas(pd.Series(weights), 3)
    for rows in (parts, frame):
        assert_same_model(clone(tree).fit(rows, spread(y, CHUNKS), series), tree)
    named = dd.from_pandas(frame.assign(y=y, weight=weights), 2)
    assert tree.score(named, "y", "weight") == pytest.approx(tree.score(frame, y, weights))


def test_partitions_do_not_change_the_number_of_draws():
    weights = np.full(10_000, 0.1)  # Their sum rounds to either side of 1,000.
    expected = count_draws(0.5, len(weights), weights, RowBlocks(1))
    for rows in (CHUNKS, (1000,) * 10, (3, 9997)):
        assert count_draws(0.5, len(weights), spread(weights, rows), ClusterBlocks(1)) == expected


def test_an_empty_partition_and_one_that_lacks_classes():
    y = np.repeat([0, 1, 2], 60)
    rows = (60, 0, 120)
    X = spread(y[:, None].astype(float), rows)
    forest = fasttree.RandomForestClassifier(10, random_state=0).fit(X, spread(y, (90, 90)))
    assert forest.classes_.tolist() == [0, 1, 2]
    shares = forest.predict_proba(X)
    assert isinstance(shares, da.Array) and shares.shape == (180, 3)
    np.testing.assert_array_equal(shares.compute(), np.eye(3)[y])
    np.testing.assert_array_equal(forest.predict(fasttree.bin_table(X)).compute(), y)
    np.testing.assert_array_equal(forest.apply(X).compute(), forest.apply(X.compute()))


def test_lazy_predictions_keep_their_rows_on_the_cluster(client, data):
    X, y, _, _ = data
    tree = fasttree.DecisionTreeRegressor(max_depth=3).fit(X, y)
    predicted = tree.predict(spread(X, CHUNKS).persist())
    gc.collect()
    client.submit(abs, 1).result()  # The scheduler has now heard of any released future.
    np.testing.assert_array_equal(predicted.compute(), tree.predict(X))


def test_several_outputs_of_labels_in_memory(data):
    X, y, labels, _ = data
    outputs = np.column_stack([labels, np.where(y > 0, "up", "down")])
    tree = fasttree.DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, outputs)
    for given in (outputs, spread(outputs, CHUNKS)):
        shares = clone(tree).fit(spread(X, CHUNKS), given).predict_proba(spread(X, CHUNKS))
        for actual, expected in zip(shares, tree.predict_proba(X), strict=True):
            np.testing.assert_array_equal(actual.compute(), expected)


def test_bad_input_is_named(data):
    X = spread(data[0], CHUNKS)
    y = data[1].copy()
    tree = fasttree.DecisionTreeRegressor()
    with pytest.raises(ValueError, match="X has 10000 rows, but y has 9999"):
        tree.fit(X, spread(y[1:], (9999,)))
    with pytest.raises(ValueError, match=f"row {y.argmin()} has"):
        tree.fit(X, y, spread(y, CHUNKS))
    with pytest.raises(ValueError, match="for a table on a cluster"):
        clone(tree).set_params(backend="reference").fit(X, y)
    y[2503] = np.nan
    with pytest.raises(ValueError, match="partition 2: Input y contains NaN in row 3"):
        tree.fit(X, spread(y, CHUNKS))


def test_medians_need_the_table_on_one_worker(by_rows_only, data):
    with pytest.raises(MemoryError, match="absolute_error"):
        tree = fasttree.DecisionTreeRegressor(criterion="absolute_error")
        tree.fit(*(spread(array, CHUNKS) for array in data[:2]))


def test_a_worker_is_killed_in_the_middle_of_a_fit(client, by_rows_only, monkeypatch, data):
    split_nodes = by_rows.ShardDriver.split_nodes
    killed = []

    def split_and_kill(self, nodes, splits):
        if nodes[0].depth == 2:
            (holder, *_), *_ = client.who_has(self.rows.entries).values()
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        return split_nodes(self, nodes, splits)

    monkeypatch.setattr(by_rows.ShardDriver, "split_nodes", split_and_kill)
    check(fasttree.DecisionTreeRegressor(max_depth=8, random_state=0), *data[:2])
    assert killed and killed[0] not in client.run(os.getpid).values()


def test_draws_by_class_and_by_group(data):
    X, _, labels, weights = data
    X, labels, weights = X[::10], labels[::10], weights[::10]
    settings = {"max_depth": 2, "replace": False, "random_state": 0, "oob_score": True}
    forest = fasttree.RandomForestClassifier(3, **settings)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=labels, weight=weights)
    frame["site"] = [f"site {row % 40}" for row in range(len(X))]
    on_cluster = dd.from_pandas(frame, npartitions=3)
    forest.set_params(max_samples=0.02)
    expected = clone(forest).fit(frame, "y", "weight", "site")
    assert_same_model(forest.fit(on_cluster, "y", "weight", "site"), expected)
    np.testing.assert_allclose(forest.oob_decision_function_, expected.oob_decision_function_)
    forest.set_params(oob_score=False)
    forest.fit(on_cluster.drop(columns="site"), "y", "weight", on_cluster["site"])
    assert_same_model(forest, clone(forest).fit(frame, "y", "weight", "site"))
    forest.set_params(max_samples=None, class_samples="balanced")
    expected = clone(forest).fit(X, labels)
    assert_same_model(forest.fit(spread(X, (300, 0, 700)), labels), expected)
