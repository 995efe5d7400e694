"""A fitted model reads sparse rows as it reads their dense form, and never makes all of it."""

import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from fitted_trees import chain
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fasttree
from fasttree.data.in_memory import table_from_memory
from fasttree.model import sparse_traversal
from fasttree.model.predict import find_leaves, predict_out_of_bag

MILLION = 1_000_000


@pytest.fixture(scope="module")
def odd_rows():
    """More rows than two tiles hold, with negative values, NaN and infinities."""
    random = np.random.default_rng(0)
    X = random.integers(-3, 6, (1100, 70)) * (random.random((1100, 70)) < 0.1)
    X = X.astype(np.float64)
    y = (X[:, :20].sum(axis=1) % 3).astype(int)
    X[:, 60:] = X[:, 60:] > 0
    X[:, 5] = abs(X[:, 5])
    for value in (np.nan, np.inf, -np.inf):
        X[random.integers(1100, size=80), random.integers(8, 30, size=80)] = value
    X[::9, 1] = np.nan
    return X, y


@pytest.fixture(scope="module", params=[None, [0, 1, 5]], ids=["numbers", "levels"])
def forest(odd_rows, request):
    X, y = odd_rows
    settings = {"categorical_features": request.param, "backend": "reference", "random_state": 0}
    model = fasttree.RandomForestClassifier(3, **settings).fit(X[:120], y[:120])
    return model.set_params(backend="cpu", n_jobs=2)


def scrambled(X):
    """CSR with unsorted rows, explicit zeros, and each value stored as two halves."""
    rows, columns = np.nonzero((X != 0) | (np.arange(X.shape[1]) % 9 == 0))
    rows, columns = rows.repeat(2), columns.repeat(2)
    order = np.lexsort([np.random.default_rng(0).random(len(rows)), rows])
    starts = rows.searchsorted(np.arange(len(X) + 1))
    return sparse.csr_array((X[rows, columns][order] / 2, columns[order], starts), X.shape)


def reversed_rows(X):
    matrix = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix((matrix.data, X.shape[1] - 1 - matrix.indices, matrix.indptr), X.shape)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, scrambled, reversed_rows]
)
def test_sparse_rows_reach_the_leaves_of_dense_ones(forest, odd_rows, form):
    X, _ = odd_rows
    matrix = form(X)
    before = pickle.dumps(matrix)
    assert_array_equal(forest.apply(matrix), forest.apply(X))
    assert_array_equal(forest.predict_proba(matrix), forest.predict_proba(X))
    assert pickle.dumps(matrix) == before
    for row in (X[:1], X[7:8], np.zeros_like(X[:1])):
        assert_array_equal(forest.predict_proba(form(row)), forest.predict_proba(row))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "g"])
def test_any_dtype(forest, odd_rows, dtype):
    X = np.nan_to_num(odd_rows[0][:200], posinf=9, neginf=-9).astype(int).astype(dtype)
    assert_array_equal(forest.predict(sparse.csr_array(X)), forest.predict(X))


def test_out_of_bag_rows(forest, odd_rows):
    X, _ = odd_rows
    model = forest._model
    draws = np.random.default_rng(0).poisson(1, (3, len(X)))
    tables = [forest._query(rows).table for rows in (X, scrambled(X))]
    dense, ours = (
        predict_out_of_bag(model.trees, table, model.output_spec, draws.__getitem__, 2)
        for table in tables
    )
    assert_array_equal(ours[0], dense[0])
    assert_array_equal(ours[1], dense[1])


@pytest.mark.parametrize(
    ("indices", "starts", "problem"),
    [([70], [0, 1, 1], "< 70"), ([-1], [0, 1, 1], ">= 0"), ([3], [0, 5, 0], "non-decreasing")],
)
def test_indices_are_checked(forest, indices, starts, problem):
    matrix = sparse.csr_array(([1.0], [0], [0, 1, 1]), (2, 70))
    matrix.indices[:], matrix.indptr[:] = indices, starts
    with pytest.raises(ValueError, match=problem):
        forest.predict(matrix)


def test_integers_that_float64_would_round_are_refused(forest):
    with pytest.raises(ValueError, match=r"Column 33 .* cannot hold exactly"):
        forest.predict(sparse.csr_array(([2**53 + 1], [33], [0, 1]), (1, 70)))


def test_a_long_traversal_pauses_and_its_chains_end_with_the_trees(monkeypatch):
    pauses = []
    monkeypatch.setattr(sparse_traversal, "raise_if_cancelled", lambda: pauses.append(1))
    x = np.tile(np.arange(19_744, 20_000), 7)
    trees = chain(np.zeros(20_001))
    trees.nodes["value"][trees.nodes["link"] > 0] -= 20_000  # So 0 goes down the whole chain.
    table = table_from_memory(sparse.csr_array(x[:, None] - 20_000.0))
    n_before = len(sparse_traversal._chained)
    assert_array_equal(find_leaves(trees, table, 1, "cpu")[:, 0], 2 * x + 1)
    assert pauses
    assert len(sparse_traversal._chained) == n_before + 1
    del trees
    assert len(sparse_traversal._chained) == n_before


def peak_bytes(call):
    call()  # Compiling is no part of it.
    gc.collect()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def wide():
    """A narrow forest and its rows, and both spread over a million columns."""
    random = np.random.default_rng(0)
    X = (random.integers(1, 4, (300, 50)) * (random.random((300, 50)) < 0.1)).astype(np.float32)
    y = X[:, :9].sum(axis=1) % 3
    narrow = fasttree.RandomForestClassifier(30, random_state=0, n_jobs=1).fit(X, y)
    model = narrow._model
    nodes = model.trees.nodes.copy()
    is_split = nodes["link"] > 0
    nodes["feature"][is_split] += (nodes["feature"][is_split] & 63) * 19_999
    schema = type(model.schema)(MILLION)
    model = model._replace(trees=model.trees._replace(nodes=nodes), schema=schema, precision=None)
    matrix = sparse.csr_array(X)
    matrix = sparse.csr_array((matrix.data, matrix.indices * 20_000, matrix.indptr), (300, MILLION))
    return narrow, X, copy.copy(narrow)._set_fitted(model), matrix, y


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
def test_a_million_columns_cost_nothing(wide, method):
    narrow, X, forest, matrix, _ = wide
    result, peak = peak_bytes(lambda: getattr(forest, method)(matrix))
    assert_array_equal(result, getattr(narrow, method)(X))
    assert peak < MILLION


def test_importances_hold_no_row_of_features_for_each_tree(wide):
    narrow, _, forest, *_ = wide
    importances, peak = peak_bytes(lambda: forest._model.feature_importances(1))
    assert_allclose(importances[::20_000], narrow.feature_importances_)
    assert peak < 4 * 8 * MILLION


def test_permutation_importance(wide):
    narrow, X, forest, matrix, y = wide
    ours = forest.oob_permutation_importance(matrix, y, n_repeats=2, random_state=0)
    dense = narrow.oob_permutation_importance(X, y, n_repeats=2, random_state=0)
    assert_array_equal(ours.importances[::20_000], dense.importances)
    assert np.count_nonzero(ours.importances) == np.count_nonzero(dense.importances) > 0


def test_shap_values_at_a_million_columns(wide, monkeypatch):
    narrow, X, forest, matrix, _ = wide
    expected = narrow.shap_values(X[:40])
    arrays, peak = peak_bytes(lambda: forest.shap_values(matrix[:40], sparse_output=True))
    assert peak < 8 * MILLION
    assert [array.shape for array in arrays] == [(40, MILLION)] * 3
    for label, array in enumerate(arrays):
        assert_array_equal(array[:, np.arange(50) * 20_000].toarray(), expected[..., label])
        assert array.nnz == np.count_nonzero(expected[..., label])
    assert_array_equal(forest.shap_values(matrix[:1])[:, ::20_000], expected[:1])
    monkeypatch.setattr("fasttree.inspection.shap.explainer.memory_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"7\.2 GB.*sparse_output=True"):
        forest.shap_values(matrix)


def test_shap_values_of_sparse_rows_are_those_of_dense_ones(forest, odd_rows):
    X = odd_rows[0][:20]
    assert_array_equal(forest.shap_values(scrambled(X)), forest.shap_values(X))


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_sparse_shap_values_have_a_list_in_place_of_the_last_axis(odd_rows, kind, n_outputs):
    X = odd_rows[0][:30]
    y = np.column_stack([X[:, 60], X[:, 61] + X[:, 62]])[:, :n_outputs].squeeze()
    tree = getattr(fasttree, f"DecisionTree{kind}")(backend="reference").fit(X, y)

    def stacked(arrays):
        if not isinstance(arrays, list):
            return arrays.toarray()
        parts = list(map(stacked, arrays))
        return parts if parts[0].ndim == 3 else np.stack(parts, axis=2)

    np.testing.assert_equal(stacked(tree.shap_values(X, sparse_output=True)), tree.shap_values(X))


def test_one_row_is_explained(wide):
    narrow, X, forest, matrix, _ = wide
    ours, dense = forest.explain(matrix[[3]]), narrow.explain(X[3])
    assert ours.row[::20_000] == dense.row
    assert ours.probabilities == dense.probabilities
    assert_array_equal(ours.features["trees"], dense.features["trees"])
    with pytest.raises(ValueError, match="One row is needed"):
        forest.explain(matrix)


def test_files_and_pickles_at_a_million_columns(wide, tmp_path):
    narrow, X, forest, matrix, _ = wide
    forest.save(tmp_path / "wide.fasttree")
    pickled = pickle.dumps(forest)
    limit = 1.1 * len(pickle.dumps(narrow))
    assert max(len(pickled), (tmp_path / "wide.fasttree").stat().st_size) < limit
    for loaded in (fasttree.load(tmp_path / "wide.fasttree"), pickle.loads(pickled)):
        assert_array_equal(loaded.predict_proba(matrix), narrow.predict_proba(X))
