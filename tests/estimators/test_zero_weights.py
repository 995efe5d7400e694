"""What rows of weight 0 hold changes nothing: a fit is the fit without them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
)
from fasttree.binning.build import bin_in_process
from tests.support.agreement import assert_same_model
from tests.support.parted import assert_same_bins, awkward_frame

N_ROWS = 9000
COUNTED = np.random.default_rng(0).random(N_ROWS) < 0.6
COUNTED[:1500] = False  # So that an entire part of a file does not count.
WEIGHTS = COUNTED * 1.0
FRAME = awkward_frame(N_ROWS).assign(
    day=pd.to_datetime(np.arange(N_ROWS) % 700, unit="D").as_unit("ns")
)
Y = np.random.default_rng(1).normal(size=N_ROWS) + FRAME["long"] + (FRAME["town"] == "c")
Y = Y.to_numpy()
NUMBERS = ["sorted", "long", "wild", "rare", "count"]


def spoiled(frame=FRAME):
    """Other values, levels, missing values and units of time in the rows that do not count."""
    rng = np.random.default_rng(2)
    noise = np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(0, 1000, N_ROWS))
    others = {
        **{name: noise.astype(frame[name].dtype) for name in NUMBERS if name != "count"},
        "count": rng.integers(-9000, 9000, N_ROWS),
        "town": rng.choice(list("exyz"), N_ROWS),
        "id": np.where(noise > 0, [f"old{i % 400}" for i in range(N_ROWS)], None),
        "day": pd.to_datetime(rng.integers(0, 10**18, N_ROWS)),
        "instant": pd.to_datetime(rng.integers(0, 10**9, N_ROWS), unit="s").as_unit("ns"),
    }
    return frame.assign(**{name: frame[name].where(COUNTED, others[name]) for name in others})


def as_form(frame, form, folder):
    if form == "file":
        frame.to_parquet(path := folder / "rows.parquet", row_group_size=1000)
        return path
    if form == "frame":
        return frame
    array = frame[NUMBERS].to_numpy(float)
    return sparse.csr_array(array) if form == "sparse" else array


def bins_of(X, max_bins, categorical, counted=None, backend="cpu"):
    options = {"categorical_features": categorical, "counted": counted}
    return bin_in_process(X, max_bins, n_threads=2, backend=backend, **options)


@pytest.mark.parametrize("max_bins", ["auto", 16])
@pytest.mark.parametrize("form", ["frame", "file", "array", "sparse"])
def test_the_bins_are_those_of_the_rows_that_count(form, max_bins, tmp_path):
    categorical = [4] if form in ("array", "sparse") else "from_dtype"
    expected = bins_of(as_form(FRAME[COUNTED], form, tmp_path), max_bins, categorical)
    found = bins_of(as_form(spoiled(), form, tmp_path), max_bins, categorical, COUNTED)
    found.bins.edges.missing[:] = expected.bins.edges.missing  # Any row may need NaN's code.
    assert_same_bins(found[COUNTED], expected)


def test_the_bins_on_a_device_are_the_same(make_emulator):
    X = spoiled()[NUMBERS].to_numpy(float)
    with make_emulator().in_use() as device:
        found = bins_of(device.upload(X), 16, [4], COUNTED, "cuda").host_bins
    assert_array_equal(found.codes, bins_of(X, 16, [4], COUNTED).bins.codes)


def test_nan_in_such_a_row_moves_no_edge_of_256_bins():
    X = FRAME[["long", "wild"]].to_numpy(float)
    with_nan = np.where(COUNTED[:, None], X, np.nan)
    first, second = (bins_of(rows, 256, None, COUNTED).bins.edges for rows in (X, with_nan))
    assert_array_equal(first.uppers, second.uppers)


@pytest.mark.parametrize("form", ["frame", "file"])
def test_a_tree_is_that_of_the_other_rows(form, tmp_path):
    tree = DecisionTreeRegressor(max_depth=5, random_state=0, backend="reference")
    X = as_form(spoiled().assign(y=np.where(COUNTED, Y, 1e300), w=WEIGHTS), form, tmp_path)
    found = tree.fit(X, "y", "w")
    expected = DecisionTreeRegressor(**tree.get_params()).fit(FRAME[COUNTED], Y[COUNTED])
    assert_same_model(found, expected, 1)
    assert found.feature_levels_ == expected.feature_levels_


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_a_forest_does_not_depend_on_them(forest):
    settings = {"max_depth": 4, "random_state": 0, "backend": "reference"}
    found = forest(2, **settings).fit(spoiled(), np.where(COUNTED, Y, -1e300), WEIGHTS)
    assert_same_model(found, forest(2, **settings).fit(FRAME, Y, WEIGHTS), 1)


def test_a_class_of_weight_zero_does_not_count():
    y = np.where(COUNTED, Y > 1, 2)
    settings = {"max_depth": 4, "class_weight": {2: 0}, "random_state": 0, "backend": "reference"}
    found, expected = (DecisionTreeClassifier(**settings).fit(X, y) for X in (spoiled(), FRAME))
    assert_same_model(found, expected, 1)


def test_out_of_bag_predictions_use_their_real_values():
    x = np.r_[np.tile([0.0, 10], 20), 1, 9]
    forest = RandomForestRegressor(20, oob_score=True, random_state=0, backend="reference")
    forest.fit(x[:, None], x, np.isin(x, [0, 10]) * 1.0)
    assert_array_equal(forest.oob_prediction_[-2:], [0, 10])


def test_such_a_row_may_hold_a_level_of_another_kind():
    X = pd.DataFrame({"c": ["a", "b", 3]})
    tree = DecisionTreeRegressor(categorical_features=["c"], backend="reference")
    assert tree.fit(X, [1, 2, 3], [1, 1, 0]).feature_levels_[0].names == ("a", "b")


def test_candidate_splits_are_those_of_the_other_rows():
    found = fasttree.candidate_splits(spoiled(), Y, "squared_error", sample_weight=WEIGHTS)
    expected = fasttree.candidate_splits(FRAME[COUNTED], Y[COUNTED], "squared_error")
    for name in ("feature", "threshold", "n_left", "is_winner"):
        assert_array_equal(found[name], expected[name])


def test_a_depth_curve_does_not_depend_on_them():
    tree = DecisionTreeRegressor(max_depth=3, random_state=0, backend="reference")
    found, expected = (
        fasttree.depth_curve(tree, X, Y, cv=2, sample_weight=WEIGHTS) for X in (spoiled(), FRAME)
    )
    assert_array_equal(found.validation_scores, expected.validation_scores)
