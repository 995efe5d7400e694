import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from fasttree import bin_table
from fasttree.data.in_memory import table_from_memory

X = np.column_stack([np.arange(40.0), np.tile([3, np.nan, -1, 8], 10)])


@pytest.fixture
def table():
    return bin_table(pd.DataFrame(X, columns=["a", "b"]), 4)


def test_rows_fall_on_the_same_side_of_every_edge_as_the_raw_ones(table):
    decoded = table.rows(0, 40)
    assert_array_equal(decoded[:, 1], X[:, 1])
    uppers = table.bins.edges.uppers[:4]
    assert_array_equal(decoded[:, :1] <= uppers, X[:, :1] <= uppers)
    assert not table.lossless


@pytest.mark.parametrize("rows", [slice(3, 30, 2), [5, 5, -1], X[:, 0] > 9, ([1, 2], ...)])
def test_row_indexing_keeps_edges_and_names(table, rows):
    part = table[rows]
    assert_array_equal(part.bins.codes, table.bins.codes[rows])
    assert part.bins.codes.flags.c_contiguous
    assert (part.fingerprint, part.max_bins) == (table.fingerprint, 4)
    assert part.feature_names.tolist() == ["a", "b"]


@pytest.mark.parametrize("key", [3, (slice(None), 0), (slice(None), [1]), [[1]], [40]])
def test_other_indexing_is_refused(table, key):
    with pytest.raises(IndexError):
        table[key]


def test_scikit_learn_can_split_it(table):
    train, _, rows, _ = train_test_split(table, np.arange(40), random_state=0)
    assert_array_equal(train.bins.codes, table.bins.codes[rows])


def test_codes_are_never_taken_for_values(table):
    with pytest.raises(TypeError, match="bin codes"):
        np.asarray(table)


def test_a_memory_mapped_copy_is_writable(table, tmp_path):
    joblib.dump(table, tmp_path / "table")
    codes, edges = joblib.load(tmp_path / "table", mmap_mode="r").bins
    assert all(array.flags.writeable for array in (codes, *edges))
    assert_array_equal(codes, table.bins.codes)


def test_fingerprint_follows_the_edges(table):
    assert table.fingerprint == bin_table(X[::-1], 4).fingerprint
    assert table.fingerprint != bin_table(X + 1, 4).fingerprint


def test_a_binned_table_is_not_binned_again(table):
    assert table_from_memory(table) is bin_table(table) is bin_table(table, 4) is table
    with pytest.raises(ValueError, match="already binned"):
        bin_table(table, 5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_bins", value) for value in (1, 65_536, 2.5, True, None, "many")),
        ("backend", "tpu"),
        ("n_jobs", 0),
        ("n_jobs", 1.5),
        ("n_jobs", True),
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(ValueError, match=name):
        bin_table(X, **{name: value})
