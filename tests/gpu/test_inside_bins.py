"""With the values of lossy features at hand, the GPU zooms and refines as the reference does."""

from dataclasses import replace

import numpy as np
import pytest
from gpu_growth import EXTRAS, check, make_request, seeds
from grow_requests import clustered_request, random_request, with_extras, with_lossy_values

from fasttree import DecisionTreeRegressor, bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.device import to_host
from fasttree.grow import grow_trees
from fasttree.grow.cuda import sizing
from fasttree.grow.cuda.values import place_values
from fasttree.model.packing import has_level_set
from fasttree_kernels.formulas import FEW_ROWS
from fasttree_kernels.gpu.compiler.language import NUMBER_TYPES, address_of
from fasttree_kernels.gpu.node.state import NONE
from fasttree_kernels.records import Bins, Edges, Features

X = np.random.default_rng(0).random((2000, 3))
Y = np.sin(40 * X[:, 0]) + X[:, 1]


def request_with_values(X, y, n_classes=0, binned_rows=slice(None), weights=None, **settings):
    """The edges are placed for the `binned_rows` alone, so other rows may crowd into one bin."""
    request = make_request(X, y, n_classes, max_bins=255, **settings)
    edges = bin_table(X[binned_rows], 255).bins.edges
    assert not edges.lossless.any()
    uppers = edges.uppers.reshape(X.shape[1], -1)
    codes = np.column_stack(list(map(np.searchsorted, uppers, X.T))).astype(np.uint8)
    return replace(
        request,
        bins=Bins(codes, edges),
        targets=request.targets._replace(weights=weights),
        lossy_values=list(X.T),
    )


def with_params(request, **params):
    return replace(request, params=request.params._replace(**params))


def large_nodes_zoomed(device, launches):
    counts = [launch["slots"].zooms.column("n_bins") for launch in launches["add_zoomed"]]
    return any(device.download(n_bins).any() for n_bins in counts)


def values_of(request, device):
    """The kernels' (address, stride, type) of each feature, and the arrays that hold the values."""
    values, arrays = place_values(request, device)
    return device.download(values.vectors.words), arrays


def set_tiny_rows(monkeypatch, n_rows):
    monkeypatch.setattr(sizing, "choose_tiny_rows", lambda *arguments: n_rows)


def with_burst(n_rows, n_in_burst):
    """A column, and a threshold in the middle of some rows that lie very close together."""
    x = np.random.default_rng(0).random(n_rows)
    x[:n_in_burst] = 0.5 + 1e-9 * np.arange(n_in_burst)
    return x[:, None], x[n_in_burst // 2 - 1] / 2 + x[n_in_burst // 2] / 2


# With 1,025 outputs or many classes, tiny nodes do have these limits.
@pytest.mark.parametrize("tiny_rows", [0, 512])
def test_random_tables(device, launches, monkeypatch, tiny_rows):
    set_tiny_rows(monkeypatch, tiny_rows)
    for seed in seeds(device, 0, 10):
        check(with_lossy_values(random_request(seed, max_depth=8), seed, max_rows=900))
    assert launches["search_tiny"] if tiny_rows else large_nodes_zoomed(device, launches)


@pytest.mark.parametrize("tiny_rows", [0, 512])
def test_nodes_of_scattered_bins(device, launches, monkeypatch, tiny_rows):
    set_tiny_rows(monkeypatch, tiny_rows)
    check(clustered_request())
    assert not launches["add_zoomed"] if tiny_rows else large_nodes_zoomed(device, launches)


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_feature(device, monkeypatch, extra):
    set_tiny_rows(monkeypatch, 8)
    for seed in seeds(device, 3, 3):
        request = with_lossy_values(random_request(seed, max_depth=7), seed, max_rows=1500)
        check(with_extras(request, seed, [extra]))


@pytest.mark.parametrize("is_random", [False, True])
def test_a_full_tree_parts_all_rows_that_differ(device, launches, is_random):
    random = np.random.default_rng(0)
    times = 1.6e9 + np.r_[1e6 * np.arange(600), random.random(600)][:, None]
    times[::97] = np.nan
    y = random.normal(size=len(times))
    request = request_with_values(times, y, binned_rows=slice(600))
    trees = check(with_params(request, random_thresholds=is_random))
    assert len(trees.leaf_weights) == len(np.unique(times))
    assert large_nodes_zoomed(device, launches)
    assert bool(launches["divide_windows"]) != is_random


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_stump_finds_a_sharp_threshold_in_several_rounds(device, launches, n_classes):
    x, threshold = with_burst(40_000, 3 * FEW_ROWS)
    trees = check(request_with_values(x, x[:, 0] > threshold, n_classes, max_depth=1))
    assert trees.nodes["value"][0] == threshold
    assert len(launches["divide_windows"]) > 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_very_common_value_beside_the_cut(device, launches, sign):
    random = np.random.default_rng(0)
    x = sign * random.random(9000) * (random.random(9000) < 0.4)
    check(request_with_values(x[:, None], abs(x) > 0.001, max_depth=2))
    assert launches["divide_windows"]


@pytest.mark.parametrize("n_rows", [60, 2000])
def test_the_least_decrease_is_asked_of_the_refined_split(device, n_rows):
    rows = np.argsort(abs(X[:, 0] - 0.5123))[:n_rows]
    weights = np.isin(np.arange(len(X)), rows).astype(float)
    request = request_with_values(X[:, :1], X[:, 0] > 0.5123, weights=weights)
    perfect = request.targets.values[rows].var()
    assert len(check(with_params(request, min_impurity_decrease=0.9999 * perfect)).nodes) == 3
    assert len(check(with_params(request, min_impurity_decrease=1.0001 * perfect)).nodes) == 1


@pytest.mark.parametrize("reach", [0.01, 1])  # Only the first node zooms.
def test_a_tiny_node_divides_a_window_of_many_rows(device, launches, monkeypatch, reach):
    set_tiny_rows(monkeypatch, 512)
    x, threshold = with_burst(4000, 150)
    weights = 1.0 * (abs(x[:, 0] - 0.5) < reach) * (np.arange(len(x)) < 500)
    request = request_with_values(
        x, x[:, 0] > threshold, binned_rows=slice(150, None), weights=weights, max_depth=1
    )
    assert check(request).nodes["value"][0] == threshold
    assert not launches["scan_histograms"]


@pytest.mark.parametrize("max_features", [1, 3])
def test_nodes_in_several_batches(device, launches, monkeypatch, max_features):
    request = request_with_values(X, Y, max_features=max_features, max_depth=5)
    monkeypatch.setattr(sizing, "_MAX_HISTOGRAM_BYTES", 30_000 * max_features)
    check(replace(request, seeds=np.arange(2), bootstrap=Bootstrap.over(len(X), len(X))))
    assert any(launch["slots"].first_slot > 0 for launch in launches["close_windows"])


def test_beside_a_feature_of_many_levels(device, launches):
    levels = np.arange(len(X)) % 600
    request = request_with_values(X[:, :1], 3 * (levels % 2) + Y, max_depth=6)
    codes, edges = request.bins
    level_edges = bin_table(levels[:, None], 600).bins.edges
    edges = Edges(np.array([0, 600, 855]), *map(np.append, level_edges[1:], edges[1:]))
    request = replace(
        with_params(request, max_features=2),
        bins=Bins(np.column_stack([levels, codes]).astype(np.uint16), edges),
        features=Features(np.array([True, False]), np.zeros(2, np.int8)),
        lossy_values=[None, X[:, 0]],
    )
    assert has_level_set(check(request).nodes).any()
    assert any(launch["tiling"].is_wide for launch in launches["build_histograms"])
    assert launches["close_windows"]


def test_values_of_every_type_and_stride(device):
    random = np.random.default_rng(0)
    numbers = random.integers(0, 2**64, (900, len(NUMBER_TYPES)), np.uint64) | np.uint64(1 << 63)
    numbers >>= np.arange(900, dtype=np.uint64)[:, None] % np.uint64(2)
    columns = [
        (column >> np.uint64(64 - 8 * dtype.itemsize)).astype(dtype)
        for column, dtype in zip(numbers.T, NUMBER_TYPES, strict=True)
    ]
    for column in columns:
        if column.itemsize == 1:
            column[:256] = np.arange(256)  # One more value than bins.
    table = np.column_stack(columns).astype(np.float64)
    request = request_with_values(table, Y[:900], max_features=1, max_depth=8)
    expected = check(replace(request, lossy_values=columns))
    on_device = [device.upload(column[::-1].repeat(2))[::-2] for column in columns]
    actual = grow_trees(replace(request, lossy_values=on_device), "cuda")
    np.testing.assert_array_equal(actual.nodes, expected.nodes)


def test_values_on_the_device_are_not_copied(device):
    table = device.upload(X)
    request = replace(request_with_values(X, Y), lossy_values=[table[:, 0], None, table[:, 2]])
    vectors, _ = values_of(request, device)
    assert vectors[[0, 2], 0].tolist() == [address_of(table), address_of(table) + 16]
    assert vectors[:, 1].tolist() == [24, NONE, 24]


@pytest.mark.parametrize(
    ("order", "n_columns", "n_uploads"), [("C", 3, 1), ("C", 5, 1), ("C", 20, 3), ("F", 3, 3)]
)
def test_a_row_major_array_goes_in_one_piece(device, monkeypatch, order, n_columns, n_uploads):
    table = np.zeros((len(X), n_columns), order=order)
    table[:, -3:] = X
    request = request_with_values(table[:, -3:], Y)
    uploads = []
    upload = device.upload
    monkeypatch.setattr(device, "upload", lambda *args: uploads.append(args[0]) or upload(*args))
    _, arrays = values_of(request, device)
    assert sum(array.dtype == np.float64 for array in uploads) == n_uploads
    assert np.array_equal(np.column_stack([to_host(array) for array in arrays]), X)


def test_values_that_do_not_fit_are_refused_with_the_way_out(device, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: X.nbytes // 2)
    with pytest.raises(MemoryError, match=r"features' values.*max_bins=255"):
        grow_trees(request_with_values(X, Y), "cuda")


def test_bins_alone_need_no_further_launch(device, launches):
    check(make_request(X, Y, 0, max_depth=3, max_bins=255))
    assert launches["scan_histograms"]
    assert not [name for name in launches if "zoom" in name or "window" in name or "slots" in name]


@pytest.mark.parametrize("on_device", [False, True])
def test_an_estimator_looks_inside_bins_by_default(device, launches, on_device):
    random = np.random.default_rng(0)
    rows = random.random((9000, 2)).astype(np.float32)
    y = (rows[:, 1] > 0.9876).astype(float)
    model = DecisionTreeRegressor(backend="cuda", max_depth=1)
    model.fit(device.upload(rows) if on_device else rows, y)
    np.testing.assert_array_equal(model.predict(rows), y)
    assert launches["close_windows"]
