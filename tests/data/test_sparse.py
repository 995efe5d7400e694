import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import bin_table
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


def test_bins_that_cannot_fit_are_refused_with_their_size():
    with pytest.raises(MemoryError, match=r"1,000,000,000 features, need 10,000,000\.0 GB"):
        bin_table(sparse.coo_array(([1.0], ([0], [0])), (10**7, 10**9)))


@pytest.mark.parametrize("max_bins", [2, 7, 300])
def test_columns_around_as_many_stored_values_as_bins(max_bins):
    random, n_rows = np.random.default_rng(0), 5000
    sampled, dense = sample_rows(n_rows, max_bins), np.zeros((n_rows, 12))
    for number, column in enumerate(dense.T):
        rows = random.choice(sampled, max(0, max_bins - 3 + number % 5), replace=False)
        column[rows] = random.normal(size=len(rows))
        column[random.choice(n_rows, 2 * (number // 5))] = np.nan if number % 2 else 7
    assert_like_dense(sparse.csc_array(dense), max_bins)
