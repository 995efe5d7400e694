import numpy as np
import pandas as pd
import pytest

from fasttree import bin_table, histograms, node_histograms

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=50_000), RANDOM.integers(0, 3, (50_000, 3))])
X[::7, 1] = np.nan
Y = RANDOM.normal(size=len(X))
BINNED = bin_table(X)


def bins_of(column, uppers):
    return np.where(np.isnan(column), len(uppers), np.searchsorted(uppers, column))


@pytest.mark.parametrize("rows", [slice(None), slice(5, 900, 3), Y > 1, [3, 3, -1], []])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sums_equal_numpys_on_the_raw_values(rows, n_jobs):
    weights = np.arange(len(X)) % 3 / 2
    w, y = weights[rows], Y[rows]
    found = histograms(BINNED, Y, rows, sample_weight=weights, n_jobs=n_jobs)
    for column, histogram in zip(X[rows].T, found, strict=True):
        bins, length = bins_of(column, histogram.uppers), len(histogram.uppers) + 1
        for actual, added in zip(histogram[1:5], (w > 0, w, w * y, w * y * y), strict=True):
            np.testing.assert_array_equal(actual, np.bincount(bins, added, length))


def test_class_counts_cover_the_classes_that_the_rows_lack():
    table = bin_table([[1.0], [1.0], [2.0], [np.nan], [2.0]])
    (histogram,) = histograms(table, list("abacb"), [0, 1, 2, 4], criterion="gini")
    assert histogram.classes.tolist() == ["a", "b", "c"]
    assert histogram.class_counts.tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]
    assert histogram.count.tolist() == [2, 2, 0]
    assert histogram.sum is None


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((X, Y), TypeError, "bin_table"),
        ((BINNED, Y[1:]), ValueError, "49999"),
        ((BINNED, Y, [50_000]), IndexError, "50000"),
        ((BINNED, Y, [0.5]), ValueError, "row numbers"),
        ((BINNED, Y, [True, False]), ValueError, "mask"),
    ],
)
def test_bad_input_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        histograms(*arguments)


def test_levels_are_named():
    sizes = pd.Categorical(list("SSLLLS"), list("SML"), ordered=True)
    frame = pd.DataFrame({"city": list("bbbaac"), "size": sizes, "x": 1.0, "pet": list("uuuvwx")})
    city, size, x, pet = histograms(bin_table(frame, 3), np.arange(6))
    assert city.levels == [("b",), ("a",), ("c",)]
    assert city.sum.tolist() == [3, 7, 5, 0]
    assert size.levels == [("S",), ("M", "L")]
    assert pet.levels == [("u",), ("v",), ("w",)]
    assert pet.count.tolist() == [3, 1, 1, 1]
    assert x.levels is None


@pytest.mark.parametrize("n_targets", [1, 2, 5])
def test_the_sums_of_many_nodes_equal_numpys(n_targets):
    targets = Y[:, None] + np.arange(n_targets)
    nodes = np.arange(len(X)) % 4 - 1
    sums, uppers = node_histograms(BINNED, targets.squeeze(), nodes, n_nodes=4, n_jobs=3)
    assert sums.shape == (4, 4, 256, n_targets)
    for node, feature, target in np.ndindex(4, 4, n_targets):
        rows = nodes == node
        expected = np.bincount(
            bins_of(X[rows, feature], uppers[feature]), targets[rows, target], 256
        )
        np.testing.assert_array_equal(sums[node, feature, :, target], expected)


@pytest.mark.parametrize(
    ("targets", "nodes", "words"),
    [
        (Y[1:], None, "49999"),
        (Y * np.inf, None, "infinity in row 0"),
        (Y, Y, "integers"),
        (Y, np.arange(len(Y)) % 3, "Row 2 is in node 2"),
    ],
)
def test_bad_targets_and_nodes_are_refused(targets, nodes, words):
    with pytest.raises(ValueError, match=words):
        node_histograms(BINNED, targets, nodes, n_nodes=2)
