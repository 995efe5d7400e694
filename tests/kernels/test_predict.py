"""The CPU's traversals, at the edges of the comparison and of their tiles."""

import itertools

import numpy as np
import pytest
from fitted_trees import chain, from_sklearn
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from fasttree.data.in_memory import table_from_memory
from fasttree.model.packing import join_trees
from fasttree.model.sparse_traversal import SparseTraverser
from fasttree.model.traversal import CompactTraverser, ReferenceTraverser, StoredTraverser
from fasttree_kernels.cpu.model import cursors
from fasttree_kernels.cpu.model.keys import STRIP_ROWS
from fasttree_kernels.records import CATEGORICAL, LISTED, MAX_LEVEL_BINS, MISSING_RIGHT

TRAVERSERS = {
    "reference": lambda trees, X: ReferenceTraverser(trees),
    "stored": lambda trees, X: StoredTraverser(trees),
    "compact": lambda trees, X: CompactTraverser(trees, table_from_memory(X), 2),
    "sparse": lambda trees, X: SparseTraverser(trees, X.shape[1], 2),
}
DTYPES = [np.float32, np.float64]


def traverse(name, trees, X, first=0, skipped=None):
    leaves = np.full((len(trees.node_starts) - 1 - first, len(X)), 12345, np.int32)
    if skipped is not None:
        leaves[skipped] = -1
    table = table_from_memory(sparse.csr_array(X) if name == "sparse" else X)
    TRAVERSERS[name](trees, X).prepare(table, 0, len(X))(first, leaves, skipped is not None)
    return leaves


@pytest.mark.parametrize("name", TRAVERSERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("with_nan", [False, True])
@np.errstate(over="ignore")
def test_a_threshold_is_compared_in_float64(name, dtype, with_nan):
    sizes = [0.0, 5e-324, 1e-46, 1e-40, 0.1, (0.1 + 0.2) / 2, 1.5, 2**24 + 1, 3.5e38, 1e300, np.inf]
    thresholds = np.r_[sizes, np.negative(sizes)]
    near = thresholds.astype(dtype)
    x = np.r_[near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)]
    x = np.r_[x, [np.nan] * with_nan].astype(dtype)
    stumps = [(t, side) for t in thresholds.tolist() for side in (0, 1)]
    trees = join_trees([chain([0, 1], None, t, 2 + side * MISSING_RIGHT) for t, side in stumps])
    expected = [[1 + (side if v != v else v > t) for v in x.tolist()] for t, side in stumps]
    assert traverse(name, trees, np.column_stack([x[::-1], -x, x])).tolist() == expected


@pytest.mark.parametrize("name", ["stored", "compact"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_columns", [1, 4, 5, 17])
def test_traversals_equal_the_reference_for_any_number_of_rows(name, dtype, n_columns, monkeypatch):
    # The forest's trees then count as too large for the cache at some widths.
    monkeypatch.setattr("fasttree.model.traversal.MAX_CACHED_NODES", 400 * n_columns)
    rng = np.random.default_rng(n_columns)
    X = rng.normal(size=(700, n_columns)).astype(dtype)
    X[300:][rng.random((400, n_columns)) < 0.2] = np.nan
    forest = ExtraTreesRegressor(4, random_state=0).fit(X, rng.normal(size=700))
    trees = join_trees([from_sklearn(forest), chain([7.0]), from_sklearn(forest, depthwise=True)])
    edges = [size + step for size in (STRIP_ROWS, cursors.TILE) for step in (-1, 0, 1)]
    for n_rows in (1, cursors.GROUP + 1, *edges, 700):
        expected = traverse("reference", trees, X[:n_rows])
        assert np.array_equal(traverse(name, trees, X[:n_rows]), expected)
        skipped = rng.random((7, n_rows)) < 0.6
        skipped[0] = True
        leaves = traverse(name, trees, X[:n_rows], 2, skipped)
        assert np.array_equal(leaves, np.where(skipped, -1, expected[2:]))


@pytest.mark.parametrize("name", TRAVERSERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("with_nan", [False, True])
@pytest.mark.parametrize("n_levels", [2, 64, 65, MAX_LEVEL_BINS])
def test_levels_follow_their_bits(name, dtype, with_nan, n_levels):
    rng = np.random.default_rng(n_levels)
    levels = np.r_[np.arange(n_levels), [np.nan] * with_nan]
    X = np.column_stack([levels, rng.choice([-np.inf, -0.0, 0.1], len(levels))]).astype(dtype)
    n_words = -(-n_levels // 64)
    trees = []
    expected = []
    for side in (0, 1, 0):
        # A categorical split, a numeric one, and another categorical one.
        bits = rng.random((2, 64 * n_words)) < 0.7
        features = [CATEGORICAL + side * MISSING_RIGHT, 1, CATEGORICAL + side * MISSING_RIGHT]
        tree = chain(np.zeros(4), None, [0, -1.0, n_words], features)
        sets = np.packbits(bits, bitorder="little").view("<i8")
        trees.append(tree._replace(level_sets=sets, set_starts=np.array([0, len(sets)])))
        first = np.r_[bits[0, :n_levels], [side] * with_nan]
        last = np.r_[bits[1, :n_levels], [side] * with_nan]
        expected.append(np.where(first, np.where(X[:, 1] > -1, 5 + last, 3), 1))
    assert np.array_equal(traverse(name, join_trees(trees), X), expected)
    assert np.array_equal(traverse(name, join_trees(trees), X, first=1), expected[1:])


@pytest.mark.parametrize("name", TRAVERSERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("with_nan", [False, True])
def test_levels_follow_their_lists(name, dtype, with_nan):
    last = MAX_LEVEL_BINS - 1
    levels = np.r_[np.arange(40), last - np.arange(40)]
    X = np.r_[levels, [np.nan] * with_nan].astype(dtype)[:, None]
    rng = np.random.default_rng(0)
    lists = [[0], [last], *(np.sort(rng.choice(levels, n, False)) for n in (*range(10), 70))]
    trees = []
    expected = []
    for listed, side, missing_side in itertools.product(lists, (0, 1), (0, 1)):
        # The set begins after a word of no use, and what pads its last word means nothing.
        entries = np.r_[[9] * 4, 2 * len(listed) + side, listed, [5] * (3 - len(listed) % 4)]
        sets = entries.astype("<u2").view("<i8")
        tree = chain(np.zeros(2), None, [1], [CATEGORICAL + LISTED + missing_side * MISSING_RIGHT])
        trees.append(tree._replace(level_sets=sets, set_starts=np.array([0, len(sets)])))
        expected.append(1 + np.r_[np.isin(levels, listed) == side, [missing_side] * with_nan])
    assert np.array_equal(traverse(name, join_trees(trees), X), expected)


@pytest.mark.parametrize("odd_value", [np.nextafter(2, 3), 1e300])
def test_only_blocks_that_float32_holds_are_read_as_float32(odd_value):
    trees = chain([0, 1, 2], None, [2, 1e301])
    X = np.r_[np.full(99, 2.0), odd_value][:, None]
    table = table_from_memory(X)
    traverser = CompactTraverser(trees, table, 1)
    leaves = np.empty((2, 1, 50), np.int32)
    for block in (0, 1):
        traverser.prepare(table, 50 * block, 50 * block + 50)(0, leaves[block], False)
    assert leaves.ravel().tolist() == [1] * 99 + [3]


@pytest.mark.parametrize("name", ["stored", "compact"])
def test_a_long_traversal_pauses_and_goes_on(name, monkeypatch):
    pauses = []
    monkeypatch.setattr("fasttree.model.traversal.raise_if_cancelled", lambda: pauses.append(1))
    x = np.arange(0, 100_000, 80)
    leaves = traverse(name, chain(np.zeros(100_001)), x[:, None].astype(np.float32))
    assert np.array_equal(leaves[0], 2 * x + 1)
    assert pauses
