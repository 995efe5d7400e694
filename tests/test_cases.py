"""Inputs that tree libraries have got wrong, each with its right answer."""

import multiprocessing
import os
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    grow,
)
from fasttree.datasets import make_table


def col(values):
    return np.asarray(values, dtype=float).reshape(-1, 1)


@pytest.fixture(params=["cpu", "reference"])
def backend(request):
    return request.param


# ---- Numbers


def test_timestamps_are_not_rounded_to_float32(backend):
    X = (1_760_000_000 + np.arange(4)).reshape(-1, 1)
    model = DecisionTreeClassifier(backend=backend).fit(X, [0, 0, 1, 1])
    assert model.tree_.threshold[0] == 1760000001.5
    assert_array_equal(model.predict(X), [0, 0, 1, 1])


def test_the_threshold_goes_left_and_the_next_float_goes_right(backend):
    model = DecisionTreeClassifier(backend=backend).fit(col([1, 2]), [0, 1])
    assert_array_equal(model.predict(col([1.5, np.nextafter(1.5, 2)])), [0, 1])


def test_a_large_offset_does_not_drown_the_targets(backend):
    X = col(range(8))
    y = 1e12 + np.array([0, 0, 0, 0, 0, 1, 1, 1])
    model = DecisionTreeRegressor(max_depth=1, backend=backend).fit(X, y)
    assert model.tree_.threshold[0] == 4.5
    assert_array_equal(model.predict(X), y)
    assert model.tree_.impurity[0] == pytest.approx(15 / 64, rel=1e-12)


def test_tiny_targets_do_not_look_constant(backend):
    X = col(range(4))
    y = np.array([1, 1, 5, 5]) * 1e-12
    model = DecisionTreeRegressor(backend=backend).fit(X, y)
    assert model.tree_.threshold[0] == 1.5
    assert_array_equal(model.predict(X), y)


def test_infinities_stay_apart_from_their_neighbours_and_from_nan(backend):
    X = col([-inf, -3, 8, inf, nan])
    model = DecisionTreeRegressor(backend=backend).fit(X, [10, 20, 30, 40, 50])
    assert_array_equal(model.predict(X), [10, 20, 30, 40, 50])
    assert not np.isnan(model.tree_.threshold).any()


# ---- Binning


@pytest.mark.parametrize("seed", [0, 1])
def test_a_value_in_one_row_of_a_million_gets_a_separate_bin(seed):
    X = np.zeros((1_000_000, 3))
    X[[123_457, 654_321, 999_998], [0, 1, 2]] = 1
    model = DecisionTreeRegressor(random_state=seed).fit(X, X @ [1, 2, 3])
    assert_array_equal(model.predict(np.eye(3)), [1, 2, 3])
    assert_array_equal(model.tree_.threshold[model.tree_.feature >= 0], [0.5] * 3)


def test_a_heavy_tail_is_not_merged_into_one_bin(backend):
    x = np.r_[np.linspace(0, 1, 9990), 1000 * np.arange(1, 11)]
    model = DecisionTreeRegressor(max_depth=8, backend=backend).fit(col(x), x)
    assert model.score(col(x), x) > 0.999


def test_a_dominant_value_does_not_take_all_the_bins(backend):
    x = np.r_[np.zeros(99_000), np.arange(1, 1001)]
    model = DecisionTreeClassifier(max_depth=1, backend=backend).fit(col(x), x > 420)
    assert np.count_nonzero(model.predict(col(x)) != (x > 420)) <= 4


def test_the_search_goes_on_past_constant_features(backend):
    X = np.zeros((8, 40))
    y = [0, 1, 0, 1, 0, 1, 0, 1]
    X[:, 17] = range(8)
    model = RandomForestClassifier(
        10, max_features=1, bootstrap=False, random_state=0, backend=backend
    ).fit(X, y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)
    assert model.feature_importances_[17] == 1


# ---- Missing values


def test_nan_unseen_in_training_follows_the_larger_child(backend):
    right = DecisionTreeRegressor(backend=backend).fit(col([1, 2, 3, 4, 5]), [7, 7, 9, 9, 9])
    left = DecisionTreeRegressor(backend=backend).fit(col([-5, -4, -3, -2, -1]), [7, 7, 7, 9, 9])
    assert right.predict([[nan]]) == 9
    assert left.predict([[nan]]) == 7


def test_one_value_and_nan_split_missing_from_present(backend):
    model = DecisionTreeClassifier(backend=backend)
    model.fit(col([4, 4, 4, nan, nan, nan, nan]), list("pppqqqq"))
    assert list(model.predict(col([4, nan, -100, 100]))) == list("pqpp")


def test_missing_rows_do_not_hide_a_broken_constraint(backend):
    X = col([1, 2, 3, 4, nan, nan])
    model = DecisionTreeRegressor(monotonic_cst=[1], backend=backend).fit(X, [5, 5, 1, 1, 12, 12])
    assert_array_equal(model.predict(X), [3, 3, 3, 3, 12, 12])


# ---- Weights and labels


def test_rows_of_weight_zero_do_not_move_a_threshold(backend):
    model = DecisionTreeRegressor(backend=backend)
    model.fit(col([0, 1, 9, 10]), [2, 99, 99, 6], sample_weight=[1, 0, 0, 1])
    assert model.tree_.threshold[0] == 5
    assert_array_equal(model.predict(col([1, 5, 6, 9])), [2, 2, 6, 6])


def test_tiny_weights_do_not_underflow(backend):
    model = DecisionTreeRegressor(backend=backend)
    model.fit(col([0, 0, 1, 1]), [1, 5, 10, 20], sample_weight=np.array([3, 1, 1, 4]) * 1e-200)
    assert_allclose(model.predict(col([0, 1])), [2, 18], rtol=1e-12)
    assert_array_equal(model.feature_importances_, [1])


def test_class_weights_are_matched_by_label_and_may_name_an_absent_one(backend):
    model = DecisionTreeClassifier(class_weight={40: 1, -7: 6, 0: 2}, backend=backend)
    model.fit(np.zeros((4, 1)), [40, 40, 40, -7])
    assert_array_equal(model.classes_, [-7, 40])
    assert_allclose(model.predict_proba([[0]]), [[2 / 3, 1 / 3]], rtol=1e-12)
    assert model.predict([[0]]) == -7


def test_rows_that_were_never_out_of_bag_are_not_scored(backend):
    y = np.repeat([0, 1], 50)
    model = RandomForestClassifier(1, oob_score=True, random_state=0, backend=backend)
    with pytest.warns(UserWarning, match="never out of bag"):
        model.fit(col(y), y)
    assert model.oob_score_ == 1.0


# ---- Categories and tables


def test_categories_are_matched_by_value_and_not_by_code(backend):
    def frame(order):
        return pd.DataFrame({"c": pd.Categorical(["red", "green", "blue"], categories=order)})

    model = DecisionTreeRegressor(backend=backend).fit(frame(["red", "green", "blue"]), [1, 2, 3])
    assert_array_equal(model.predict(frame(["blue", "pink", "red", "green"])), [1, 2, 3])


def test_an_unseen_category_is_missing(backend):
    model = DecisionTreeRegressor(backend=backend)
    model.fit(pd.DataFrame({"c": ["a", "a", "a", "b", "b", None]}), [1, 1, 1, 2, 2, 7])
    assert_array_equal(model.predict(pd.DataFrame({"c": ["new", None, "a", "b"]})), [7, 7, 1, 2])


def test_more_categories_than_bins_do_not_wrap_around(backend):
    k = np.r_[np.arange(600), np.repeat([3, 259, 515], 100)]
    X = pd.DataFrame({"c": pd.Categorical.from_codes(k, [f"k{i:03}" for i in range(600)])})
    model = DecisionTreeRegressor(backend=backend).fit(X, 1.0 * (k == 259) + 2.0 * (k == 515))
    assert_array_equal(model.predict(X.iloc[[3, 259, 515]]), [0, 1, 2])


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(min_samples_leaf=20, random_state=0),
        DecisionTreeClassifier(min_samples_leaf=20, random_state=0),
        RandomForestRegressor(10, min_samples_leaf=5, random_state=0),
        RandomForestClassifier(20, min_samples_leaf=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_thousand_levels_of_noise_cost_at_most_three_percent(model):
    X, y = make_table(60_000, "classification" if is_classifier(model) else "regression")
    plain = pd.DataFrame(X).add_prefix("x")
    noisy = plain.assign(noise=pd.Categorical(np.random.default_rng(1).integers(1000, size=len(y))))
    without, with_noise = (
        np.mean((model.fit(frame[:20_000], y[:20_000]).predict(frame[20_000:]) - y[20_000:]) ** 2)
        for frame in (plain, noisy)
    )
    assert with_noise <= 1.03 * without


@pytest.mark.parametrize("common", [None, "none"])
def test_one_common_level_is_not_lost_among_many(common):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(8000, 2)), columns=["a", "b"])
    is_common = random.random(8000) < 0.3
    y = 2 * X["a"] + X["b"] + 1.5 * is_common + random.normal(size=8000)
    levels = pd.Series(random.integers(250, size=8000)).map("c{}".format).mask(is_common, common)
    forest = RandomForestRegressor(10, min_samples_leaf=5, random_state=0)
    score_with_levels, score_with_flag = (
        forest.fit(frame[:4000], y[:4000]).score(frame[4000:], y[4000:])
        for frame in (X.assign(k=levels), X.assign(k=is_common))
    )
    assert score_with_levels > score_with_flag - 0.02


def test_reordered_columns_are_not_read_by_position():
    X = pd.DataFrame({"u": [0, 0, 1, 1], "v": [0, 1, 0, 1]})
    model = DecisionTreeRegressor().fit(X, [0, 1, 10, 11])
    assert_array_equal(model.predict(X), [0, 1, 10, 11])
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["v", "u"]])


def test_big_endian_arrays_are_read_by_value(backend):
    X = col([1, 2, 3, 4]).astype(">f8")
    y = np.array([5, 5, 8, 8], dtype=">f4")
    model = DecisionTreeRegressor(backend=backend).fit(X, y)
    assert model.tree_.threshold[0] == 2.5
    assert_array_equal(model.predict(X), [5, 5, 8, 8])
    assert_array_equal(model.predict(col([1, 2, 3, 4])), [5, 5, 8, 8])


# ---- Randomness and threads


def test_predictions_are_the_same_bits_on_any_number_of_threads():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 4))
    y = random.normal(size=500)
    one, two, five = (
        RandomForestRegressor(40, random_state=3, n_jobs=n).fit(X, y).predict(X) for n in (1, 2, 5)
    )
    assert one.tobytes() == two.tobytes() == five.tobytes()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_fits_after_its_parent_has_used_threads():
    X = col(range(4000))
    y = np.arange(4000) // 2000
    model = RandomForestClassifier(8, n_jobs=2, random_state=0).fit(X, y)
    expected = model.predict(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.fit(X, y).predict(X), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_the_back_end_that_another_thread_imports(monkeypatch):
    started = threading.Event()
    imported = []

    def import_slowly(name):
        started.set()
        time.sleep(0.3)
        imported.append(name)
        return SimpleNamespace(grow=lambda request: None)

    monkeypatch.setattr(grow, "importlib", SimpleNamespace(import_module=import_slowly))
    thread = threading.Thread(target=grow.grow_trees, args=(None, "cuda"))
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=imported.pop)
    child.start()
    child.join(60)
    thread.join()
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_as_it_was(monkeypatch):
    random = np.random.default_rng(0)
    X = random.random((20_000, 10))
    y = random.random(20_000)
    model = RandomForestRegressor(2, n_jobs=2, random_state=0).fit(X, y)
    before = model.predict(X[:50])
    finished = []
    first = threading.Lock()

    def interrupt_once(self, task, n_trees):
        finished.append(n_trees)
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr("rich.progress.Progress.advance", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=5000, verbose=1).fit(X, y)
    assert 0 < sum(finished) < 500
    assert len(model) == 2
    assert_array_equal(model.predict(X[:50]), before)
    assert len(model.set_params(n_estimators=3, verbose=0).fit(X, y)) == 3


# ---- Scale


@pytest.mark.skipif(
    not os.environ.get("FASTTREE_LARGE_TESTS"), reason="needs 5 GB: set FASTTREE_LARGE_TESTS=1"
)
def test_more_cells_than_a_32_bit_index_can_number():
    X = np.zeros((2_200_000, 1000), dtype=np.uint8)
    X[-50:, -1] = 1
    model = DecisionTreeClassifier(max_depth=1).fit(X, X[:, -1])
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (999, 0.5)
    assert_array_equal(np.flatnonzero(model.predict(X)), np.arange(len(X) - 50, len(X)))
