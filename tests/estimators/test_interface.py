"""The estimators among threads, processes and pickles."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fasttree
from fasttree import RandomForestClassifier, bin_table
from fasttree.model.kinds import MODEL_KINDS
from fasttree.storage import pickles
from fasttree.threads import count_threads


def test_importing_the_package_loads_no_heavy_library():
    code = (
        "import sys, fasttree; assert fasttree.__version__[0].isdigit();"
        "assert not {'sklearn', 'numba', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_can_be_imported():
    assert all(getattr(fasttree, name) and name in dir(fasttree) for name in fasttree.__all__)
    assert not hasattr(fasttree, "GradientBoosting")


def test_the_command_line_has_the_defaults_of_the_estimators():
    for name, kind in MODEL_KINDS.items():
        assert repr(getattr(fasttree, name)().get_params()) == repr(kind.defaults)


def test_a_model_has_only_the_methods_that_work_for_it(model):
    is_forest = hasattr(model, "n_estimators")
    assert hasattr(model, "oob_permutation_importance") == is_forest
    assert hasattr(model, "to_html") != is_forest


def test_a_pickle_predicts_the_same_and_holds_no_views(model, data):
    X, y = data
    size = len(pickle.dumps(model.fit(X, y)))
    leaves, importances = model.apply(X), model.feature_importances_
    assert len(pickle.dumps(model)) == size
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.apply(X), leaves)
    assert_array_equal(loaded.feature_importances_, importances)


def test_a_pickle_does_not_grow_with_the_training_rows(model):
    random = np.random.default_rng(0)
    X, weights = random.random((20_000, 2)), random.random(20_000)
    model.set_params(max_depth=2).fit(X, X[:, 0] > X[:, 1], weights)
    assert len(pickle.dumps(model)) < 5000


def test_a_pickle_holds_only_the_levels_that_have_a_bin(model):
    X = [[f"user{number}@example.org"] for number in range(20_000)]
    model.set_params(max_depth=1).fit(X, np.arange(len(X)) % 2).predict(X)
    assert b"@example.org" not in pickle.dumps(model)
    model.set_params(max_bins=255).fit(X, np.arange(len(X)) % 2).predict(X)
    assert pickle.dumps(model).count(b"@example.org") == 255


@pytest.mark.parametrize("other", [None, 1, 4])
def test_a_pickle_of_another_format_is_refused(model, data, monkeypatch, other):
    for saved in (model.fit(*data), bin_table(data[0])):
        with monkeypatch.context() as patch:
            patch.setattr(pickles, "FORMAT", other)
            content = pickle.dumps(saved)
        with pytest.raises(ValueError, match=f"in format {other or 'unknown'}, .* 2 to 3"):
            pickle.loads(content)


def test_a_refit_replaces_the_views(model, data):
    X, y = data
    assert model.fit(X, y).feature_importances_.shape == (5,)
    assert model.fit(X[:, :2], y).feature_importances_.shape == (2,)


def test_fit_writes_to_none_of_its_input(model, data):
    X, y = data
    arrays = (X, y.astype(float), np.linspace(0.5, 2, len(y)))
    copies = [array.copy() for array in arrays]
    if hasattr(model, "class_weight"):
        model.set_params(class_weight="balanced")
    model.fit(*arrays)
    assert all(map(np.array_equal, arrays, copies))


def test_several_threads_fit_and_predict_at_once(model, data):
    X, y = data
    expected = model.set_params(n_jobs=2).fit(X, y).predict(X)

    def work(number):
        return (clone(model).fit(X, y) if number % 2 else model).predict(X)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(16))), [expected] * 16)


@pytest.mark.parametrize("prepare", [np.asarray, bin_table])
def test_a_parallel_grid_search_shares_the_cores_and_finds_the_serial_scores(data, prepare):
    X, y = data
    scoring = {"accuracy": "accuracy", "threads": lambda model, X, y: count_threads(model.n_jobs)}
    forest, grid = RandomForestClassifier(5, random_state=0), {"max_depth": [1, 6]}
    serial, parallel = (
        GridSearchCV(
            forest, grid, scoring=scoring, refit="accuracy", cv=2, n_jobs=n, error_score="raise"
        ).fit(prepare(X), y)
        for n in (1, 2)
    )
    assert_array_equal(*(s.cv_results_["mean_test_accuracy"] for s in (serial, parallel)))
    assert parallel.best_params_ == {"max_depth": 6}
    assert parallel.cv_results_["mean_test_threads"].max() <= max(1, joblib.cpu_count() // 2)
