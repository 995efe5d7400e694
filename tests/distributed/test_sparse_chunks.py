import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import RandomForestClassifier, bin_table
from fasttree.distributed.cluster import Cluster
from tests.support.parted import assert_same_bins

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-2, 5, (5000, 12)) * (RANDOM.random((5000, 12)) < 0.2)
X = X * np.where(np.arange(12) > 9, RANDOM.random(X.shape), 1)
Y = (X[:, 0] + X[:, 11] > 0).astype(int)
X[::50, 3] = np.nan
ROWS = (7, 0, 3000, 1993)


def in_chunks(matrix, columns=-1):
    return da.from_array(matrix, chunks=(ROWS, columns), asarray=False)


@pytest.mark.parametrize(
    ("form", "columns", "categorical"),
    [(sparse.csr_matrix, -1, None), (sparse.csc_array, 5, None), (sparse.csr_array, -1, [0, 3])],
)
def test_sparse_chunks_get_the_bins_of_dense_rows(form, columns, categorical):
    table = bin_table(in_chunks(form(X), columns), categorical_features=categorical)
    assert_same_bins(table, bin_table(X, categorical_features=categorical))


def test_sparse_chunks_fit_and_predict():
    chunks = in_chunks(sparse.csr_array(X))
    ours, dense = (
        RandomForestClassifier(30, max_depth=3, oob_score=True, random_state=0).fit(rows, Y)
        for rows in (chunks, X)
    )
    assert_array_equal(ours.oob_decision_function_, dense.oob_decision_function_)
    assert_array_equal(ours.predict_proba(chunks).compute(), dense.predict_proba(X))
    assert ours.score(chunks, Y) == dense.score(X, Y)


@pytest.mark.parametrize(
    ("memory", "n_workers", "problem"),
    [
        (20_000, 2, "the cluster: 5,000 rows"),
        (20_000, 9, "a worker: 3,000 rows"),
        (40_000, 2, "the cluster"),  # The codes fit, but not with the values of lossy features.
    ],
)
def test_dense_bins_that_do_not_fit_are_refused(client, monkeypatch, memory, n_workers, problem):
    cluster = Cluster(client, dict.fromkeys(range(n_workers), 1), memory)
    monkeypatch.setattr(Cluster, "current", lambda: cluster)
    with pytest.raises(MemoryError, match=f"sparse, but its bins are dense on {problem}.*compute"):
        bin_table(in_chunks(sparse.csr_array(X)))
