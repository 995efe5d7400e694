"""Proximities, against a comparison of every pair of rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fasttree
from fasttree.model import shared_leaves

_random = np.random.default_rng(0)
X = _random.random((120, 3))
y = (X[:, 0] + X[:, 1] > 1).astype(int)
NEW = _random.random((30, 3))


def shares_of_trees(forest, rows):
    return (forest.apply(rows)[:, None] == forest.apply(X)).mean(axis=2)


def only_largest(shares, count):
    np.put_along_axis(shares, np.argsort(-shares, kind="stable")[:, count:], 0, axis=1)
    return shares


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "ExtraTreesRegressor", "RandomForestQuantileRegressor"]
)
def test_proximities_are_the_shares_of_trees_with_a_common_leaf(name, monkeypatch):
    monkeypatch.setattr(shared_leaves, "_BLOCK_ENTRIES", 500)
    forest = getattr(fasttree, name)(7, max_depth=4, random_state=0).fit(X, y)
    expected = shares_of_trees(forest, NEW)
    assert_array_equal(forest.proximities(NEW, X, n_neighbors=None).toarray(), expected)
    assert_array_equal(forest.proximities(NEW, X).toarray(), only_largest(expected, 10))

    among = shares_of_trees(forest, X)
    np.fill_diagonal(among, 0)
    found = forest.proximities(X, n_neighbors=3)
    assert_array_equal(found.toarray(), only_largest(among, 3))
    assert found.nnz == np.count_nonzero(among)


def test_n_neighbors_is_checked():
    with pytest.raises(ValueError, match="n_neighbors"):
        fasttree.RandomForestClassifier(2).fit(X, y).proximities(X, n_neighbors=0)
