import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from fitted_trees import REGRESSION, chain, fit_sklearn, from_sklearn, output_spec_of, view_of
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from fasttree.data.in_memory import table_from_memory
from fasttree.model import traversal
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.predict import (
    find_leaves,
    predict_class_numbers,
    predict_out_of_bag,
    predict_values,
)

BACKENDS = ["cpu", "reference"]


def make_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    return X


def fit(n_classes, n_trees, n_rows, **settings):
    X = make_rows(n_rows, 0)
    y = X[:, 0] + np.random.default_rng(1).normal(size=n_rows)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
    return kind(n_trees, min_samples_split=4, random_state=0, **settings).fit(X, y), X


@pytest.fixture(scope="module", params=[0, 1, 2, 3, 40])
def fitted(request):
    forest, _ = fit(request.param, 9, 400)
    return forest, from_sklearn(forest), OutputSpec((request.param,))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n_rows", [1, 50, 1500])
def test_predictions_equal_scikit_learns(fitted, backend, n_rows):
    forest, trees, output_spec = fitted
    X = make_rows(n_rows, 2)
    values = predict_values(trees, table_from_memory(X), output_spec, 2, backend)
    expected = forest.predict_proba(X) if output_spec.n_classes else forest.predict(X)
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-14, strict=True)
    if output_spec.n_classes:
        numbers = predict_class_numbers(trees, table_from_memory(X), output_spec, 2, backend)
        assert np.array_equal(numbers, values.argmax(axis=1))
    positions = find_leaves(trees, table_from_memory(X), 2, backend)
    ids = [view_of(take_tree(trees, t), forest).node_ids(positions[:, t]) for t in range(9)]
    assert np.array_equal(np.column_stack(ids), forest.apply(X))


def test_no_bit_depends_on_threads_batches_or_layout(fitted):
    _, trees, output_spec = fitted
    trees = join_trees([trees] * 9)
    X = make_rows(9000, 3)

    def predict(X, n_threads=1, backend="cpu"):
        return predict_values(trees, table_from_memory(X), output_spec, n_threads, backend)

    expected = predict(X)
    for n_threads in (2, 5):
        assert np.array_equal(predict(X, n_threads), expected)
    for rows in (slice(7, 8), slice(40), slice(300), slice(None, None, -7)):
        assert np.array_equal(predict(X[rows]), expected[rows])
    assert np.array_equal(predict(pa.table(list(X[:512].T), list("abcde"))), expected[:512])
    assert np.array_equal(predict(np.asfortranarray(X, np.float64)), expected)
    assert np.array_equal(predict(X[:200], backend="reference"), expected[:200])


@pytest.mark.parametrize("n_classes", [0, 1, 2, 5])
def test_out_of_bag_means_equal_scikit_learns(n_classes, monkeypatch):
    monkeypatch.setattr("fasttree.model.predict._OUT_OF_BAG_TREES", 4)
    with pytest.warns(UserWarning, match="OOB"):
        forest, X = fit(n_classes, 7, 2003, oob_score=True)
    draws = np.array([np.bincount(rows, minlength=len(X)) for rows in forest.estimators_samples_])
    means, n_votes = predict_out_of_bag(
        from_sklearn(forest), table_from_memory(X), output_spec_of(forest), draws.__getitem__, 3
    )
    expected = forest.oob_decision_function_ if n_classes else forest.oob_prediction_
    assert np.array_equal(n_votes, (draws == 0).sum(axis=0))
    np.testing.assert_allclose(means[n_votes > 0], expected[n_votes > 0], atol=1e-14, strict=True)
    assert np.isnan(means[n_votes == 0]).all()


@pytest.mark.parametrize("class_counts", [(0, 0), (0, 0, 0), (1, 1), (2, 2), (3, 1, 7)], ids=str)
@pytest.mark.parametrize("backend", BACKENDS)
def test_several_outputs_equal_scikit_learns(class_counts, backend):
    criterion = "gini" if any(class_counts) else "squared_error"
    forest, X = fit_sklearn(criterion, class_counts, "RandomForest", n_estimators=7)
    model = from_sklearn(forest), table_from_memory(X), output_spec_of(forest)

    def predict(model):
        return np.hstack(model.predict_proba(X)) if any(class_counts) else model.predict(X)

    values = predict_values(*model, 2, backend)
    np.testing.assert_allclose(values, predict(forest), atol=1e-14, strict=True)
    if any(class_counts):
        assert np.array_equal(predict_class_numbers(*model, 2, backend), forest.predict(X))
    draws = np.random.default_rng(0).integers(2, size=(7, len(X)))
    draws[0] = 0
    votes = np.array([predict(member) for member in forest])
    expected = (votes * (1 - draws[..., None])).sum(axis=0) / (1 - draws).sum(axis=0)[:, None]
    means, _ = predict_out_of_bag(*model, draws.__getitem__, 2)
    np.testing.assert_allclose(means, expected, atol=1e-14, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_mean_of_huge_targets_is_finite(backend):
    trees = join_trees([chain([1.5e308, -1.5e308])] * 5)
    values = predict_values(trees, table_from_memory([[0.0], [1.0]]), REGRESSION, 1, backend)
    np.testing.assert_allclose(values, [1.5e308, -1.5e308])


def test_a_large_tree_on_a_wide_table_outgrows_32_bit_routes(monkeypatch):
    monkeypatch.setattr(traversal, "_COMPACT_MAX_COLUMNS", 4096)
    n_leaves = 270_000
    n_columns = 2049
    trees = join_trees([chain(np.arange(n_leaves), features=n_columns - 1), *[chain([0])] * 63])
    X = np.zeros((2200, n_columns), np.float32)
    X[0, -1] = n_leaves - 2
    assert find_leaves(trees, table_from_memory(X), 1, "cpu")[:2, 0].tolist() == [
        2 * n_leaves - 3,
        1,
    ]


@pytest.mark.parametrize("n_trees", [1, 7, 250])
def test_long_rows_reach_scikit_learns_leaves(n_trees):
    X = np.random.default_rng(0).normal(size=(103, 700)).astype(np.float32)
    forest = RandomForestRegressor(n_trees, max_features=2, random_state=0).fit(X, X[:, 0])
    values = predict_values(from_sklearn(forest), table_from_memory(X), REGRESSION, 2, "cpu")
    np.testing.assert_allclose(values, forest.predict(X), rtol=0, atol=1e-14)


def test_memory_beyond_the_output_does_not_grow_with_the_rows():
    trees = from_sklearn(fit(40, 3, 400)[0])

    def extra_bytes(n_rows):
        table = table_from_memory(make_rows(n_rows, 4))
        tracemalloc.start()
        numbers = predict_class_numbers(trees, table, OutputSpec((40,)), 1, "cpu")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - numbers.nbytes

    extra_bytes(2000)  # Compile the kernels first.
    assert extra_bytes(1_000_000) < 1.2 * extra_bytes(100_000)
