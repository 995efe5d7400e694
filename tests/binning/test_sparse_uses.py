"""What reads sparse bins gives the results of dense ones, and never makes them dense."""

import numpy as np
import pytest
from combinations import Dice
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sparse_cases import sparse_table

import fasttree
from fasttree.binning import binned_table
from fasttree.data.table import SparseTable


@pytest.fixture(autouse=True)
def forbid_dense_copies(monkeypatch):
    monkeypatch.delattr(binned_table, "dense_bins")
    read = SparseTable.rows

    def read_few_rows(table, start, stop):
        assert stop - start < 10
        return read(table, start, stop)

    monkeypatch.setattr(SparseTable, "rows", read_few_rows)


def make_rows(seed, n_rows):
    dice = Dice(seed)
    X, numbers = sparse_table(dice, n_rows)
    y = np.nan_to_num(numbers[:, :4]).clip(-3, 3).sum(axis=1) + dice.random.normal(size=n_rows)
    return X, y, dice.random.integers(3, size=n_rows) / 3


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize(("seed", "max_bins"), [(0, "auto"), (1, 4), (2, 4)])
def test_histograms(seed, max_bins, criterion):
    X, y, weights = make_rows(seed, 200)
    y = y.astype(int) % 3 if criterion == "gini" else y
    options = {"sample_weight": weights, "rows": np.r_[5:150, 9:20]} if seed % 2 else {}
    found, expected = (
        fasttree.histograms(fasttree.bin_table(form, max_bins), y, criterion=criterion, **options)
        for form in (sparse.csr_array(X), X)
    )
    for name in ("count", "weight", *(["class_counts"] if criterion == "gini" else ["sum"])):
        ours, theirs = (np.concatenate([getattr(h, name) for h in hs]) for hs in (found, expected))
        assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize(("seed", "n_rows"), [(0, 200), (1, 200), (2, 4500)])
def test_candidate_splits(seed, n_rows):
    X, y, weights = make_rows(seed, n_rows)
    options = {"sample_weight": weights} if seed % 2 else {}
    found = fasttree.candidate_splits(sparse.csr_array(X), y, "squared_error", **options)
    expected = fasttree.candidate_splits(X, y, "squared_error", **options)
    assert found.winner
    for name in ("feature_index", "threshold", "missing", "n_left", "gain", "is_winner"):
        assert_array_equal(found[name], expected[name])


def test_a_forest_with_weights():
    X, y, weights = make_rows(0, 200)
    X = np.nan_to_num(X).clip(-9, 9)
    matrix = sparse.csr_matrix(X)
    results = []
    for form, binned in ((matrix, fasttree.bin_table(matrix)), (X, X)):
        forest = fasttree.RandomForestRegressor(30, oob_score=True, warm_start=True, random_state=0)
        forest.fit(binned, y, 1 + weights).set_params(n_estimators=40).fit(form, y, 1 + weights)
        converted = forest.to_sklearn(binned).predict(form)
        shap_values = forest.shap_values(binned[:3])
        results.append(np.r_[forest.oob_score_, converted, shap_values.ravel()])
    assert_allclose(*results, atol=1e-12, equal_nan=False)
