"""Mixed frames, sparse matrices and constraints by name, through the estimators."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor, bin_table

WARMTH = ["cold", "mild", "hot"]


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": random.choice(list("abcdef"), 200),
            "warmth": pd.Categorical(random.choice(WARMTH, 200), WARMTH, ordered=True),
            "day": np.datetime64("2024-01-01", "us") + np.arange(200).astype("m8[D]"),
            "count": pd.array([None, *random.integers(9, size=199)], "Int64"),
            "open": random.random(200) < 0.5,
        }
    )
    return X, (X["town"].isin(["a", "d", "f"]) & (X["warmth"] > "cold")).to_numpy(int)


def values(model, X):
    return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)


def test_a_mixed_frame_is_read_alike_from_every_library_and_from_bins(model, mixed):
    X, y = mixed
    expected = values(model.set_params(max_features=None).fit(X[:150], y[:150]), X)
    assert np.mean(expected[150:].round() == y[150:]) > 0.8
    for same in (pl.from_pandas(X), pa.table(X)):
        assert_array_equal(values(pickle.loads(pickle.dumps(model)), same), expected)
    binned = bin_table(X)
    assert_array_equal(values(clone(model).fit(binned, y), X), values(model.fit(X, y), binned))


def test_levels_can_be_read_with_the_trees_nodes(mixed):
    X, y = mixed
    tree = DecisionTreeClassifier().fit(X, y)
    town, warmth, *without_levels = tree.feature_levels_
    assert without_levels == [None] * 3
    assert (warmth.names, warmth.ordered, town.ordered) == (tuple(WARMTH), True, False)
    assert tree.get_n_leaves() == 3
    (by_town,), (by_warmth,) = (np.flatnonzero(tree.tree_.feature == f) for f in (0, 1))
    left = np.array(town.names)[tree.tree_.levels_go_to_left(by_town, len(town.names))]
    assert set(left) in ({"a", "d", "f"}, {"b", "c", "e"})
    assert warmth.names[int(tree.tree_.threshold[by_warmth]) + 1] == "mild"


@pytest.mark.parametrize("chosen", [[1], [False, True], np.array([1])])
def test_categorical_features_splits_numbers_into_subsets(chosen):
    X = np.c_[np.zeros(8), np.arange(8) * 10]
    y = np.arange(8) % 2
    stump = DecisionTreeRegressor(max_depth=1, categorical_features=chosen)
    assert_array_equal(stump.fit(X, y).predict(X), y)
    assert stump.set_params(categorical_features="from_dtype").fit(X, y).score(X, y) < 0.5


def test_a_forests_trees_read_its_frame_and_can_be_grown_again(mixed):
    X, y = mixed
    forest = RandomForestRegressor(2, bootstrap=False, categorical_features=["town", "count"])
    tree = forest.fit(X, y)[1]
    assert tree.feature_levels_ == forest.feature_levels_
    assert clone(tree).fit(X, y).feature_levels_ == forest.feature_levels_
    assert_array_equal(tree.predict(X), y)


@pytest.mark.parametrize("max_bins", ["auto", 2])
def test_a_warm_start_reads_levels_as_the_first_fit_did(max_bins):
    forest = RandomForestRegressor(1, bootstrap=False, warm_start=True)
    forest.fit(pd.DataFrame({"c": list("aaabbcd")}), [1, 1, 1, 2, 2, 3, 4])
    forest.set_params(n_estimators=2, max_bins=max_bins)
    forest.fit(pd.DataFrame({"c": list("ddda")}), [8, 8, 8, 5])
    assert_array_equal(forest.predict(pd.DataFrame({"c": list("ad")})), [3, 6])


def _started_on_an_empty_column(**options):
    forest = RandomForestRegressor(1, bootstrap=False, warm_start=True, **options)
    for n_trees in (1, 2):
        forest.set_params(n_estimators=n_trees).fit(pd.DataFrame({"c": [None, None]}), [0, 6])
    return forest.set_params(n_estimators=3)


@pytest.mark.parametrize("chosen", ["from_dtype", ["c"]])
@pytest.mark.parametrize("cells", [["a", "b"], pd.to_datetime(["2024-01-01", "2024-01-02"])])
def test_a_warm_start_refuses_what_it_cannot_read_in_a_column_that_was_empty(chosen, cells):
    forest = _started_on_an_empty_column(categorical_features=chosen)
    with pytest.raises(ValueError, match="Column 'c' of X"):
        forest.fit(pd.DataFrame({"c": cells}), [0, 6])
    assert len(forest) == 2


@pytest.mark.parametrize("prepare", [pd.DataFrame.copy, bin_table])
def test_a_column_that_was_empty_holds_numbers_once_a_warm_start_has_had_them(prepare):
    forest = _started_on_an_empty_column()
    X = pd.DataFrame({"c": [1, 2]})
    assert_array_equal(forest.fit(prepare(X), [0, 6]).predict(X), [2, 4])
    with pytest.raises(ValueError, match="held numbers"):
        forest.predict(pd.DataFrame({"c": ["a", "b"]}))


def test_out_of_bag_rows_follow_their_levels(mixed):
    assert RandomForestRegressor(30, oob_score=True, random_state=0).fit(*mixed).oob_score_ > 0.9


def test_a_sparse_matrix_gives_the_dense_model(model, data):
    X = np.maximum(data[0], 0)
    y = data[1]
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(sparse.csc_array(X), y).predict(sparse.csr_matrix(X)), expected)


def test_without_check_input_arrays_need_no_names_but_frames_are_still_checked(data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde"))
    tree = DecisionTreeClassifier().fit(frame, y, check_input=False)
    for method in (tree.predict, tree.predict_proba, tree.apply, tree.decision_path):
        with warnings.catch_warnings(action="error"):
            assert (method(X, check_input=False) != method(frame)).sum() == 0
        with pytest.raises(ValueError, match="expecting 5"):
            method(X[:, :4], check_input=False)
        with pytest.raises(ValueError, match="same order"):
            method(frame[list("bacde")], check_input=False)


# ---- Constraints


def test_constraints_hold_everywhere_by_name_as_by_position(model, mixed):
    X = mixed[0]
    y = np.random.default_rng(1).integers(2, size=200)
    by_name = clone(model).set_params(monotonic_cst={"warmth": -1, "count": 1}).fit(X, y)
    assert_allclose(
        values(model.set_params(monotonic_cst=[0, -1, 0, 1, 0]).fit(X, y), X), values(by_name, X)
    )
    for name, levels in (("warmth", WARMTH[::-1]), ("count", range(9))):
        steps = np.diff([values(model, X.assign(**{name: level})) for level in levels], axis=0)
        assert steps.min() >= 0
    assert np.ptp(values(model, X)) > 0


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([0, 1], "has 2 entries, but X has 5"),
        ([0, 2, 0, 0, 0], "-1, 0 or 1"),
        ([0, 0.5, 0, 0, 0], "-1, 0 or 1"),
        ([[0, 1, 0, 0, 0]], "-1, 0 or 1"),
        (1, "-1, 0 or 1"),
        ({"day": "up"}, "-1, 0 or 1"),
        ({"night": 1}, r"\['night'\], which X lacks"),
        ({"town": 1}, "'town', whose categories have no order"),
    ],
)
def test_bad_constraints_are_refused(mixed, constraints, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(monotonic_cst=constraints).fit(*mixed)


def test_constraints_need_one_output_and_a_dict_needs_names():
    with pytest.raises(ValueError, match="multiple outputs"):
        DecisionTreeRegressor(monotonic_cst=[1]).fit([[0], [1]], [[0, 1], [1, 0]])
    with pytest.raises(ValueError, match="no column names"):
        DecisionTreeRegressor(monotonic_cst={"a": 1}).fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("error")
def test_a_column_of_only_new_levels_is_pointed_out():
    X = pd.DataFrame({"city": ["Oslo", "Rome"] * 20})
    tree = DecisionTreeClassifier().fit(X, [0, 1] * 20)
    shouted = X.assign(city=X.city.str.upper())
    with pytest.warns(UserWarning, match="'city' of X holds 'OSLO'.*'Oslo'"):
        tree.predict(shouted)
    new = X.assign(city="Old " + X.city)
    with pytest.warns(UserWarning, match="No category in column 'city'.*'Old Oslo'.*'Oslo'"):
        tree.predict(new)
    for ordinary in new[:2], X.assign(city="Lima"), pd.concat([new, X[:1]]):
        assert tree.predict(ordinary)[0] == tree.predict(pd.DataFrame({"city": [None]}))[0]


def test_a_long_mixed_frame_bins_alike_on_any_number_of_threads():
    codes = np.random.default_rng(0).integers(9, size=(3, 70_000))
    X = pd.DataFrame(
        {"text": np.array([*"abcdefghi"])[codes[0]], "day": codes[1].astype("M8[s]"), "n": codes[2]}
    )
    one, many = (bin_table(X, categorical_features=["text", "n"], n_jobs=n) for n in (1, 3))
    assert_array_equal(one.bins.codes, many.bins.codes)
    assert [one.schema[f] for f in range(3)] == [many.schema[f] for f in range(3)]
    with pytest.raises(ValueError, match="Column 'text'"):
        bin_table(X, categorical_features=["n"], n_jobs=3)
