import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

BAD_SETTINGS = {
    "criterion": ["squared_error", None, ["gini"]],
    "splitter": ["fast", None],
    "max_depth": [0, 2.0, "3", True],
    "min_samples_split": [1, 0.0, 1.5, None],
    "min_samples_leaf": [0, -0.1, 2.0, np.nan],
    "min_weight_fraction_leaf": [-0.1, 0.6, None],
    "min_impurity_decrease": [-1, np.nan, np.inf],
    "max_features": [0, 1.5, "auto", [1]],
    "random_state": [-1, 2**32, 0.5, np.random.default_rng(0)],
    "max_leaf_nodes": [1, 2.0, "all"],
    "ccp_alpha": [-1, np.nan, None],
    "monotonic_cst": [[1, 0, 0, 0, 0]],
    "categorical_features": ["all", [9], [True]],
    "class_weight": ["even", [1, 2], [{}, {}], {0: -1}, {0: np.nan}, {"0": 2}, {0: 0, 1: 0, 2: 0}],
    "max_bins": [1, 65_536, 2.5, None],
    "backend": ["fast", None],
    "n_jobs": [0, 1.5],
    "n_estimators": [0, 2.0],
    "bootstrap": ["no", None],
    "oob_score": ["r2"],
    "warm_start": ["yes"],
    "verbose": [-1, "loud"],
    "replace": [None, "no", 0],
    "class_samples": ["all", 5, [1, 2], {0: 0}],
    "max_samples": [0, 0.0, "all", 2**31, np.inf],
}


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_every_setting_is_checked_and_named(kind, data):
    for name in kind().get_params():
        for value in BAD_SETTINGS[name]:
            with pytest.raises(ValueError, match=name):
                kind(**{name: value}).fit(*data)


@pytest.mark.parametrize("setting", [{"oob_score": True}, {"max_samples": 10}])
def test_some_settings_need_the_bootstrap(data, setting):
    with pytest.raises(ValueError, match="needs bootstrap=True"):
        RandomForestClassifier(bootstrap=False, **setting).fit(*data)


@pytest.mark.parametrize(("y", "message"), [([1, -1], "row 1"), ([0, 0], "every y is 0")])
def test_poisson_needs_counts(y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(criterion="poisson").fit([[1], [2]], y)


def test_absolute_error_is_refused_on_the_gpu(data):
    with pytest.raises(ValueError, match=r"absolute_error.*Use backend='cpu'"):
        DecisionTreeRegressor(criterion="absolute_error", backend="cuda").fit(*data)


@pytest.mark.parametrize(
    "name", ["max_depth", "min_samples_split", "min_samples_leaf", "max_features", "max_leaf_nodes"]
)
def test_huge_limits_do_not_overflow(data, name):
    tree = DecisionTreeRegressor(**{name: 10**30}).fit(*data)
    assert (tree.get_n_leaves() == 1) == name.startswith("min")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.empty((0, 1)), "y": []}, "0 sample"),
        ({"y": [0, 1]}, "X has 3 rows, but y has 2"),
        ({"y": None}, "y is None"),
        ({"y": 1}, "1d array"),
        ({"y": [0, np.nan, 1]}, "NaN.* in row 1"),
        ({"y": [0, 1, -np.inf]}, "infinity in row 2"),
        ({"y": [0, 1j, 1]}, "Complex"),
        ({"y": np.zeros((2, 2))}, "X has 3 rows, but y has 2"),
        ({"y": np.zeros((3, 2, 2))}, "1d array"),
        ({"y": np.zeros((3, 0))}, "y has 0 columns"),
        ({"y": np.zeros((3, 4097))}, "y has 4,097 columns"),
        ({"y": [[0, 1], [1, 1], [0, np.nan]]}, "NaN.* in row 2"),
        ({"y": sparse.eye(3)}, "y is sparse"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2"),
        ({"sample_weight": np.ones((3, 1))}, "1d array"),
        ({"sample_weight": [1, -2, 1]}, "row 1 has -2"),
        ({"sample_weight": [1, np.nan, 1]}, "NaN in row 1"),
        ({"sample_weight": [0, 0, 0]}, "Every weight is zero"),
        ({"sample_weight": [1e308] * 3}, "add up to infinity"),
        ({"sample_weight": list("abc")}, "must hold numbers"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(model, data, change, message):
    X, y = data
    before, state = model.fit(X, y).predict(X), dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": [[1], [2], [3]], "y": [0, 1, 1]} | change)
    assert vars(model).keys() == state.keys()
    assert all(vars(model)[name] is value for name, value in state.items())
    assert_array_equal(model.predict(X), before)


def test_an_unfitted_model_says_so(model, data):
    for method in (model.predict, model.apply, model.decision_path):
        with pytest.raises(NotFittedError):
            method(data[0])
    assert model
    for name in ("tree_", "estimators_", "estimators_samples_", "feature_importances_"):
        assert not hasattr(model, name)


def test_columns_are_counted_and_their_names_checked(model, data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert list(model.fit(frame, y).feature_names_in_) == list("abcde")
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- z.*now missing:\n- a"):
        model.predict(frame.rename(columns={"a": "z"}))
    with pytest.warns(UserWarning, match="fitted with feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)
    with pytest.raises(ValueError, match=r"X has 4 features, but .* is expecting 5"):
        model.predict(X[:, :4])
