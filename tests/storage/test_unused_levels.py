"""The cells of a column that no tree splits are in nothing that is shipped."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fasttree

N_ROWS = 200


def table(ordered=False):
    """`x` explains most of the target, and `email` the rest."""
    random = np.random.default_rng(0)
    users = random.integers(20, size=N_ROWS)
    emails = pd.Categorical([f"user{user}@clinic.example" for user in users], ordered=ordered)
    X = pd.DataFrame({"email": emails, "x": random.integers(2, size=N_ROWS)})
    return X.mask(np.arange(2 * N_ROWS).reshape(-1, 2) == 0), 100 * X["x"] + users % 2


def stumps(X, y):
    forest = fasttree.RandomForestRegressor(2, max_depth=1, random_state=0, backend="reference")
    return forest.fit(X, y)


def file_bytes(model, path):
    model.save(path)
    return path.read_bytes()


SHIPPED = {
    "file": file_bytes,
    "pickle": lambda model, _: pickle.dumps(model),
    "pickled tree": lambda model, _: pickle.dumps((model[0], model[0].tree_, model.rules())),
    "onnx": lambda model, _: model.to_onnx().SerializeToString(),
    "treelite": lambda model, _: model.to_treelite().serialize_bytes(),
    "scikit-learn": lambda model, _: pickle.dumps(model.to_sklearn()),
    "sql": lambda model, _: model.to_sql().encode(),
    "html": lambda model, _: model[0].to_html().encode(),
}


@pytest.mark.parametrize("form", SHIPPED)
@pytest.mark.parametrize("ordered", [False, True])
def test_no_cell_is_shipped_once_pruning_removes_its_splits(form, ordered, tmp_path):
    X, y = table(ordered)
    deep = stumps(X, y).set_params(max_depth=2).fit(X, y)
    assert b"@clinic" in file_bytes(deep, tmp_path / "model")
    assert b"@clinic" not in SHIPPED[form](deep.prune(max_depth=1), tmp_path / "model")


@pytest.mark.parametrize("ordered", [False, True])
def test_a_loaded_model_does_all_that_the_fitted_one_does(ordered, tmp_path):
    X, y = table(ordered)
    fitted = stumps(X, y)
    fitted.save(tmp_path / "model")
    loaded = fasttree.load(tmp_path / "model")
    assert len(fitted.feature_levels_[0].names) == loaded.feature_levels_[0].n_rare == 20
    X.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (X, fasttree.bin_table(X), tmp_path / "rows.csv"):
        assert_array_equal(loaded.predict(rows), fitted.predict(X))
    assert_array_equal(loaded.shap_values(X), fitted.shap_values(X))
    assert repr(loaded.explain(X[:1])) == repr(fitted.explain(X[:1]))
    importances = [
        model.oob_permutation_importance(X, y, random_state=0).importances
        for model in (loaded, fitted)
    ]
    assert_array_equal(*importances)
    assert file_bytes(loaded, tmp_path / "again") == (tmp_path / "model").read_bytes()
    with pytest.raises(ValueError, match="'email' of X holds numbers"):
        loaded.predict(X.assign(email=1))


@pytest.mark.parametrize("form", ["frame", "binned", "file"])
def test_a_warm_start_learns_the_levels_again(form, tmp_path):
    X, y = table()
    fitted = stumps(X, y).set_params(warm_start=True, n_estimators=3, max_depth=2)
    copied = copy.deepcopy(fitted)
    X[["x", "email"]].to_parquet(tmp_path / "rows.parquet")
    rows = {"frame": X, "binned": fasttree.bin_table(X), "file": tmp_path / "rows.parquet"}[form]
    assert_array_equal(copied.fit(rows, y).predict(X), fitted.fit(X, y).predict(X))
    assert copied.feature_importances_[0] > 0
    assert copied.feature_levels_ == fitted.feature_levels_
