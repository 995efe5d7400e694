"""The estimators on the GPU: the CPU's models, and arrays that stay where they are."""

import gc
import pickle

import numpy as np
import pandas as pd
import probes
import pytest
from emulator import Emulator
from grow_requests import assert_same_trees, random_table, wide_column_request
from scipy import sparse

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, bin_table
from fasttree.binning import device_encoder
from fasttree.data import device_blocks
from fasttree.device import is_on_device, to_host
from fasttree.grow import grow_trees
from fasttree.model import device_predict

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 5)).astype(np.float32)
SIGNAL = X[:, 0].astype(float) + X[:, 1] * X[:, 2]
LABELS = np.digitize(SIGNAL, [-0.5, 0.5]) * 10
X[::11, 1] = np.nan
X[5, 0] = np.inf
X[6, 0] = -np.inf


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("kind", ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"])
def test_every_class_fits_and_predicts_as_on_the_cpu(device, kind, task):
    settings = {"random_state": 0, "min_samples_leaf": 3, "max_bins": 64}
    if kind in ("RandomForest", "ExtraTrees"):
        settings["n_estimators"] = 3
    y = LABELS if task == "Classifier" else SIGNAL
    make = getattr(fasttree, kind + task)
    cpu, gpu = (make(backend=backend, **settings).fit(X, y) for backend in ("cpu", "cuda"))
    method = "predict_proba" if task == "Classifier" else "predict"
    on_gpu = getattr(gpu, method)(X)
    assert type(on_gpu) is np.ndarray
    np.testing.assert_allclose(on_gpu, getattr(cpu, method)(X), atol=1e-12)
    np.testing.assert_array_equal(gpu.apply(X), cpu.apply(X))
    np.testing.assert_allclose(gpu.feature_importances_, cpu.feature_importances_, atol=1e-12)
    np.testing.assert_array_equal(on_gpu, getattr(gpu.set_params(backend="cpu"), method)(X))


@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        ("Regressor", SIGNAL, {"oob_score": True}),
        ("Classifier", LABELS, {"class_weight": "balanced"}),
        ("Classifier", SIGNAL > 0, {"class_weight": "balanced_subsample"}),
    ],
)
def test_arrays_on_the_device_stay_there(device, kind, y, settings):
    make = getattr(fasttree, "RandomForest" + kind)
    weights = 1.0 + np.arange(len(X)) % 2
    settings = {"n_estimators": 25, "max_depth": 2, "random_state": 0, **settings}
    cpu = make(**settings).fit(X, y, weights)
    device_X, device_y, device_weights = map(device.upload, (X, y, weights))
    gpu = make(**settings).fit(device_X, device_y, device_weights)
    predicted = gpu.predict(device_X)
    assert is_on_device(predicted)
    np.testing.assert_allclose(to_host(predicted), cpu.predict(X), atol=1e-12)
    assert gpu.score(device_X, device_y) == pytest.approx(cpu.score(X, y))
    assert getattr(gpu, "oob_score_", 0) == pytest.approx(getattr(cpu, "oob_score_", 0))
    if kind == "Classifier":
        logs = to_host(gpu.predict_log_proba(device_X))
        np.testing.assert_allclose(logs, cpu.predict_log_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        ("Regressor", np.column_stack([SIGNAL, LABELS]), {"categorical_features": [5]}),
        ("Classifier", np.column_stack([SIGNAL > 0, LABELS]), {"max_leaf_nodes": 9}),
        ("Regressor", np.exp(SIGNAL), {"criterion": "poisson", "ccp_alpha": 0.01}),
        ("Regressor", SIGNAL, {"monotonic_cst": [1, 0, -1, 0, 0, 0]}),
        ("Classifier", LABELS, {"categorical_features": [5]}),
    ],
)
def test_every_setting_gives_the_references_model(device, kind, y, settings):
    table = np.column_stack([X, (LABELS + np.arange(len(X))) % 70])
    make = getattr(fasttree, "RandomForest" + kind)
    settings = {"n_estimators": 2, "max_depth": 5, "random_state": 0, **settings}
    reference = make(backend="reference", **settings).fit(table, y)
    gpu = make(**settings).fit(device.upload(table), device.upload(y))
    table[::5, 5] = 99  # An unseen level.
    table[1::50, 5] = np.nan
    predicted = to_host(gpu.predict(device.upload(table)))
    np.testing.assert_allclose(predicted, reference.predict(table), atol=1e-12)


def test_a_mixed_frame_fits_and_predicts_on_the_device(device):
    frame = pd.DataFrame(
        {"size": X[:, 0], "colour": np.array(["red", "blue", "grey"])[LABELS // 10]}
    )
    model = DecisionTreeClassifier(backend="cuda").fit(frame, LABELS == 10)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(frame), LABELS == 10)


def test_splits_that_list_their_levels_predict_as_on_the_cpu(device):
    model, rows = probes.on_many_levels(65_535)
    on_device = pickle.loads(pickle.dumps(model)).set_params(backend="cuda")
    np.testing.assert_array_equal(on_device.predict(rows), model.predict(rows))


def test_a_wide_column_gets_lists_as_on_the_cpu(device):
    request = wide_column_request(1000, 100, lambda random, n: random.normal(size=n), max_depth=5)
    trees, expected = (grow_trees(request, backend) for backend in ("cuda", "reference"))
    assert_same_trees(trees, expected, request)
    assert len(trees.level_sets) == len(expected.level_sets)


def test_draws_by_class_and_group_are_those_of_the_cpu(device):
    groups = LABELS + np.arange(len(X)) % 10
    settings = {"random_state": 0, "min_samples_leaf": 3, "max_bins": 64}
    forest = fasttree.RandomForestClassifier(2, class_samples="balanced", **settings)
    expected = forest.fit(X, LABELS, groups=groups).apply(X)
    forest.fit(device.upload(X), device.upload(LABELS), groups=device.upload(groups))
    np.testing.assert_array_equal(forest.apply(X), expected)


def test_other_libraries_arrays_come_by_dlpack(device):
    class Foreign:
        def __init__(self, array):
            self.array = array
            self.__dlpack__ = array.__dlpack__

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    rows = Foreign(device.upload(X))
    labels = Foreign(device.upload(LABELS))
    predicted = DecisionTreeClassifier().fit(rows, labels).predict(rows)
    assert is_on_device(predicted)
    np.testing.assert_array_equal(to_host(predicted), LABELS)


def test_text_labels_come_back_on_the_host(device):
    names = np.array(["low", "high"])[(SIGNAL > 0).astype(int)]
    rows = device.upload(X)
    np.testing.assert_array_equal(DecisionTreeClassifier().fit(rows, names).predict(rows), names)


def test_a_class_that_the_sample_misses_is_found(device):
    y = np.zeros(9000, np.int8)
    y[[1, 2]] = 5, -5
    model = DecisionTreeClassifier().fit(device.upload(y[:, None]), device.upload(y))
    assert model.classes_.tolist() == [-5, 0, 5]
    np.testing.assert_array_equal(model.predict(y[:, None]), y)


@pytest.mark.parametrize("max_bins", [7, 255, 256, 3000])
@pytest.mark.parametrize("on_device", [False, True])
def test_bins_equal_the_references(device, launches, monkeypatch, max_bins, on_device):
    monkeypatch.setattr(device_blocks, "_CELLS_PER_UPLOAD", 50_000)
    monkeypatch.setattr(device_encoder, "_MIN_EXPECTED_MISSED", 2)
    monkeypatch.setattr(device_encoder, "_MAX_EXPECTED_MISSED", 0)
    table = np.asfortranarray(random_table(np.random.default_rng(max_bins), 20_000, 9))
    table[:, 0] = 0
    table[1:6, 0] = 1, 2, 3, 4, np.nan
    binned = bin_table(device.xp.asarray(table) if on_device else table, max_bins, backend="cuda")
    codes, edges = bin_table(table, max_bins, backend="reference").bins
    assert binned.on_device
    assert any(launch["missed"].capacity > 2 for launch in launches["encode_cells"])
    np.testing.assert_array_equal(binned.host_bins.codes, codes, strict=True)
    for actual, expected in zip(binned.bins.edges, edges, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_a_binned_table_on_the_device_is_indexed_used_and_pickled(device):
    binned = bin_table(device.upload(X), 32)
    rows = np.arange(0, 600, 2)
    models = [
        DecisionTreeRegressor(backend=backend, max_depth=4, random_state=0)
        for backend in ("auto", "cpu")
    ]
    gpu, cpu = (model.fit(binned[rows], SIGNAL[rows]) for model in models)
    np.testing.assert_allclose(to_host(gpu.predict(binned)), cpu.predict(X), atol=1e-12)
    np.testing.assert_array_equal(cpu.predict(binned), cpu.predict(X))
    copy = pickle.loads(pickle.dumps(binned))
    assert not copy.on_device
    np.testing.assert_array_equal(copy.bins.codes, binned.host_bins.codes)
    with pytest.raises(IndexError):
        binned[[600]]


@pytest.mark.parametrize("n_features", [2, 300])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8])
def test_rows_at_thresholds_go_left_in_narrow_and_wide_tables(device, launches, n_features, dtype):
    rows = np.zeros((3, n_features), dtype)
    rows[:, -1] = 0, 2, 1
    model = DecisionTreeRegressor(backend="cuda").fit(rows[:2], [5, 9])
    assert to_host(model.predict(device.upload(rows))).tolist() == [5, 9, 5]
    assert model.predict(np.nextafter(rows[2:].astype(float), 2)).tolist() == [9]
    assert {launch["job"].is_staged for launch in launches["add_leaves"]} == {n_features == 2}


def test_a_model_leaves_the_device_with_its_estimator(device):
    gc.collect()
    n_before = len(device_predict._uploaded)
    model = DecisionTreeRegressor(backend="cuda", max_depth=2).fit(X, SIGNAL)
    model.predict(X)
    assert len(device_predict._uploaded) == n_before + 1
    del model
    assert len(device_predict._uploaded) == n_before


@pytest.mark.parametrize(
    ("kind", "rows", "y", "words"),
    [
        (DecisionTreeRegressor, [[1], [2]], [0, np.nan], "NaN in row 1"),
        (DecisionTreeClassifier, [[1], [2]], [0, np.nan], "row 1"),
        (DecisionTreeClassifier, [[1], [2]], [0, 0.5], "continuous"),
        (DecisionTreeRegressor, [[1], [2]], [0], "has 1"),
        (DecisionTreeRegressor, [1, 2], [0, 1], "Expected 2D"),
        (DecisionTreeRegressor, [[1], [2**60 + 1]], [0, 1], "cannot hold exactly"),
    ],
)
def test_bad_arrays_on_the_device_are_refused(device, kind, rows, y, words):
    with pytest.raises(ValueError, match=words):
        kind().fit(device.upload(np.array(rows)), device.upload(np.array(y)))


def test_too_little_memory_is_refused_with_the_size(device, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match=r"One tree may need .* MiB.*backend='cpu'"):
        DecisionTreeRegressor(backend="cuda").fit(X, SIGNAL)


def test_sparse_rows_whose_dense_bins_do_not_fit_are_refused(device, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match=r"sparse, but its bins are dense on the GPU.*'cpu'"):
        DecisionTreeRegressor(backend="cuda").fit(sparse.csr_array(X), SIGNAL)


def test_wide_sparse_rows_are_predicted_on_the_cpu(device, launches):
    wide = sparse.random_array((40, 1100), density=0.2, format="csr", random_state=0)
    tree = DecisionTreeRegressor(max_depth=2, max_features=9, backend="reference")
    tree.fit(wide, SIGNAL[:40])
    expected = tree.predict(wide.toarray())
    assert np.array_equal(tree.set_params(backend="cuda").predict(wide), expected)
    assert not launches


@pytest.mark.parametrize("n_rows", [300_000, 5_000_000])
def test_large_arrays_travel_both_ways_in_any_layout(device, n_rows):
    table = np.arange(4 * n_rows, dtype=np.float32).reshape(-1, 4)
    for array in (table, np.asfortranarray(table)[1:], table[::-1, :3], table.ravel()):
        uploaded = device.upload(array, 3)
        assert uploaded.flags.c_contiguous
        assert np.array_equal(device.download(uploaded, 3), array)


def test_uploads_keep_their_values_while_the_device_is_busy(device):
    arrays = [np.full(1 << 20, float(number)) for number in range(4)]
    busy = device.xp.ones(1 if isinstance(device, Emulator) else 1 << 28)
    for _ in range(20):
        busy += 1
    uploaded = [device.upload(array, 4) for array in arrays]
    assert all(map(np.array_equal, map(device.download, uploaded), arrays))


def test_long_tails_get_the_same_bins_in_blocks_and_parts(device, launches, monkeypatch, tmp_path):
    monkeypatch.setattr(device_blocks, "_CELLS_PER_UPLOAD", 5000)
    monkeypatch.setattr("fasttree.data.mapped._BLOCK_BYTES", 70_000)
    table = np.random.default_rng(0).lognormal(size=(9000, 2)) * [1, -1]
    np.save(tmp_path / "X.npy", table)
    actual = bin_table(np.load(tmp_path / "X.npy", mmap_mode="r"), backend="cuda").host_bins
    assert any(launch["first_row"] > 0 for launch in launches["encode_cells"])
    expected = bin_table(table).bins
    assert np.array_equal(actual.codes, expected.codes)
    assert np.array_equal(actual.edges.uppers, expected.edges.uppers)
