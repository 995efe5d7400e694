import pickle
import tracemalloc

import numpy as np
import pytest
from agreement import assert_same_model
from combinations import Dice
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sparse_cases import sparse_table

from fasttree import (
    BinnedTable,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    RandomForestClassifier,
    bin_table,
)
from fasttree.binning.edges import sample_rows
from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory


def assert_like_dense(matrix, *arguments, **options):
    dense = matrix.toarray()
    ours, theirs = (bin_table(X, *arguments, **options) for X in (matrix, dense))
    assert ours.schema == theirs.schema
    for got, expected in zip(*((t.bins.codes, *t.bins.edges) for t in (ours, theirs)), strict=True):
        assert_array_equal(got, expected, strict=True)
    assert_array_equal(*(conform_table(ours.schema, X, "m").rows(3, 20) for X in (matrix, dense)))


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.parametrize(("kind", "dtype"), [("array", "f4"), ("matrix", "i8"), ("array", "?")])
@pytest.mark.parametrize("categorical", [None, [1, 4]])
def test_every_format(form, kind, dtype, categorical):
    dense = np.random.default_rng(0).integers(-3, 9, (30, 5)).clip(0).astype(dtype)
    assert_like_dense(getattr(sparse, f"{form}_{kind}")(dense), categorical_features=categorical)


@pytest.mark.parametrize("max_bins", [16, 255, 256])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_values_that_the_sample_misses(max_bins, backend):
    random, n_rows = np.random.default_rng(0), 30_000
    hidden = np.setdiff1d(np.arange(n_rows), sample_rows(n_rows, max_bins))
    dense = random.normal(size=(n_rows, 80))
    dense[:, 4:] *= random.random((n_rows, 76)) < np.geomspace(1e-5, 0.3, 76)
    dense[:, :2] = dense[:, :2].round() + 99
    dense[:, 2] += 99
    dense[hidden[:40], 1:3] = 0
    dense[hidden[:3], 3] = np.nan, np.inf, -1e9
    assert_like_dense(sparse.csr_array(dense), max_bins, backend=backend, n_jobs=2)


def test_repeated_entries_add_up_and_the_matrix_is_left_alone():
    matrix = sparse.csr_array(([1.0, 5, 2, 0], [1, 0, 1, 0], [0, 3, 4, 4, 4, 4]), (5, 2))
    assert_like_dense(matrix)
    assert matrix.indices.tolist() == [1, 0, 1, 0]


def test_an_index_outside_the_shape_is_refused():
    with pytest.raises(ValueError, match="must be < 2"):
        bin_table(sparse.csr_array(([1.0], [7], [0, 1, 1]), (2, 2)))


def test_integers_that_float64_would_round_are_refused():
    matrix = sparse.csr_array([[0, 2**53 + 1]])
    for use in (bin_table, lambda X: table_from_memory(X).rows(0, 1)):
        with pytest.raises(ValueError, match=r"Column 1 .* cannot hold exactly"):
            use(matrix)


@pytest.mark.parametrize("max_bins", ["auto", 255])
def test_no_dense_floats_are_made_but_of_lossy_columns(max_bins):
    matrix = sparse.random_array((100_000, 300), density=0.003, format="csr", dtype="f4")
    matrix.data[matrix.indices >= 5] = 1
    bin_table(matrix[:99])
    tracemalloc.start()
    bin_table(matrix, max_bins, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 100_000 * 300


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="1,000,000,000 features, but the limit is 268,435,455"):
        bin_table(sparse.coo_array(([1.0], ([0], [0])), (10, 10**9)))


def test_dense_bins_that_cannot_fit_are_refused_with_their_size():
    table = bin_table(sparse.coo_array(([1.0], ([0], [0])), (10**7, 10**6)))
    with pytest.raises(MemoryError, match=r"1,000,000 features, need 10,000\.0 GB"):
        table.bins  # noqa: B018


@pytest.mark.parametrize("max_bins", [2, 7, 300])
def test_columns_around_as_many_stored_values_as_bins(max_bins):
    random, n_rows = np.random.default_rng(0), 5000
    sampled, dense = sample_rows(n_rows, max_bins), np.zeros((n_rows, 12))
    for number, column in enumerate(dense.T):
        rows = random.choice(sampled, max(0, max_bins - 3 + number % 5), replace=False)
        column[rows] = random.normal(size=len(rows))
        column[random.choice(n_rows, 2 * (number // 5))] = np.nan if number % 2 else 7
    assert_like_dense(sparse.csc_array(dense), max_bins)


def wide_matrix(n_rows=5000):
    X, _ = sparse_table(Dice(4), n_rows)
    X[:, 7] = np.where(np.arange(n_rows) % 5, 0, np.random.default_rng(0).normal(size=n_rows))
    return sparse.csr_array(X)


@pytest.mark.parametrize("max_bins", ["auto", 7, 256])
@pytest.mark.parametrize("categorical", [None, [1, 4]])
def test_sparse_bins_are_the_dense_ones(max_bins, categorical):
    assert bin_table(wide_matrix()).is_sparse
    assert_like_dense(wide_matrix(), max_bins, categorical_features=categorical)


@pytest.mark.parametrize("max_bins", ["auto", 7])
def test_sparse_bins_can_be_indexed_pickled_and_saved(max_bins, tmp_path):
    matrix = wide_matrix()
    rows = [4, 4, 4999, 0, 35]
    table = bin_table(matrix, max_bins)
    expected = bin_table(matrix.toarray(), max_bins)[rows]
    saved = bin_table(matrix, max_bins, out=tmp_path / "bins")
    for copy in (
        table,
        pickle.loads(pickle.dumps(table)),
        saved,
        BinnedTable.open(tmp_path / "bins"),
    ):
        assert copy[rows].is_sparse
        assert_array_equal(copy[rows].bins.codes, expected.bins.codes)
        assert copy.has_lossy_values == (max_bins == "auto")
        if max_bins == "auto":
            assert_array_equal(copy[rows].rows(0, 5), matrix[rows].toarray())


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [
        ("starts", 8, 0),
        ("rows", 3, 5000),
        ("rows", 3, 0),
        ("codes", 3, 300),
        ("values", 3, 1e9),
        ("values", 3, np.nan),
        ("zero_codes", 7, 0),
    ],
)
def test_a_file_of_unsound_sparse_bins_is_refused(field, place, value, tmp_path):
    table = bin_table(wide_matrix())
    bins = table.stored_bins
    first = 0 if field in ("starts", "zero_codes") else bins.starts[7]
    getattr(bins, field)[first + place] = value
    table.save(tmp_path / "bins")
    with pytest.raises(ValueError, match=r"sparse|bin"):
        BinnedTable.open(tmp_path / "bins")


def test_a_million_columns_take_a_few_words_each():
    random = np.random.default_rng(0)
    matrix = sparse.random_array((2000, 2**20), density=1e-5, format="csr", random_state=random)
    y = random.integers(3, size=2000)
    model = RandomForestClassifier(2, bootstrap=False, n_jobs=1).fit(matrix[:50], y[:50])
    tracemalloc.start()
    predicted = model.fit(matrix, y).predict(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted == y).mean() > 0.99
    assert peak < 128 * 2**20


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ExtraTreeRegressor])
def test_a_long_branch_hands_its_histogram_down(estimator):
    random = np.random.default_rng(0)
    X = random.choice([0, 1, -2, np.nan], (3000, 300), p=[0.99, 0.006, 0.003, 0.001])
    y = np.nan_to_num(X, nan=5) @ random.lognormal(0, 4, 300)
    model = estimator(max_features=None, random_state=0)
    assert_same_model(clone(model).fit(sparse.csr_array(X), y), model.fit(X, y), abs(y).max())
