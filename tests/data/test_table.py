import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import bin_table
from fasttree.data.in_memory import table_from_memory

VALUES = np.array([[1, 0, 7], [2, 1, 100], [3, 1, 50], [4, 0, 9]])
DTYPES = [
    "i1",
    "u1",
    "i2",
    ">u2",
    "i4",
    "u4",
    ">i8",
    "u8",
    "f2",
    "f4",
    ">f4",
    "f8",
    ">f8",
    "g",
    "O",
]
FRAMES = [
    lambda table: table,
    lambda table: pa.concat_tables([table[:3], table[3:]]),
    pl.from_arrow,
    lambda table: pl.concat([pl.from_arrow(table[:3]), pl.from_arrow(table[3:])], rechunk=False),
    lambda table: table.to_pandas(),
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes(),
]


def read(X):
    table = table_from_memory(X)
    return table.rows(0, len(table))


def assert_holds(X, expected):
    assert read(X).dtype in (np.float32, np.float64)
    assert_array_equal(read(X), expected)
    assert_array_equal(table_from_memory(X).rows(1, 3), expected[1:3])
    ours, theirs = bin_table(X), bin_table(np.array(expected, float), backend="reference")
    assert_array_equal(ours.bins.codes, theirs.bins.codes)
    assert ours.fingerprint == theirs.fingerprint


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", "CF")
def test_arrays(dtype, order):
    X = VALUES.astype(dtype, order=order)
    X.flags.writeable = False
    assert_holds(X, VALUES)
    assert_holds(X[::-1, ::2], VALUES[::-1, ::2])
    assert_holds(np.ma.MaskedArray(X, VALUES == 1), np.where(VALUES == 1, np.nan, VALUES))


def test_unaligned_and_broadcast_arrays():
    records = np.zeros(4, [("flag", "u1"), ("values", "f8", 3)])
    records["values"] = VALUES
    assert_holds(records["values"], VALUES)
    assert_holds(np.broadcast_to(VALUES[0], (4, 3)), VALUES[[0] * 4])


def test_lists():
    assert_holds(VALUES.tolist(), VALUES)
    assert_holds([[1, None], [2.5, pd.NA], [True, 3]], [[1, np.nan], [2.5, np.nan], [1, 3]])


def test_floats_are_viewed_and_never_rounded():
    X = np.array([[1.5], [np.nextafter(1.5, 2)]])
    assert np.shares_memory(read(X), X)
    assert_array_equal(read(pd.DataFrame({"a": X[:, 0], "b": np.float32(1)}))[:, :1], X)
    assert read(np.array([[2**24 + 1]], np.int32))[0, 0] == 2**24 + 1


@pytest.mark.parametrize("to_frame", FRAMES)
@pytest.mark.parametrize("n_rows", [20, 6000])
def test_frames(to_frame, n_rows):
    rng = np.random.default_rng(0)
    nulls, columns, expected = rng.random(n_rows) < 0.2, {}, []
    for dtype in ["?", "i1", "u2", "i4", "i8", "f4", "f8"]:
        values = rng.integers(0, 2 if dtype == "?" else 5000, n_rows).astype(dtype)
        columns |= {dtype: pa.array(values), f"{dtype} nulls": pa.array(values, mask=nulls)}
        expected += [values, np.where(nulls, np.nan, values)]
    frame = to_frame(pa.table(columns))
    assert_holds(frame, np.column_stack(expected))
    assert table_from_memory(frame).feature_names.tolist() == list(columns)


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, lambda X: X.astype(">f8")])
def test_binning_does_not_copy_the_table(wrap):
    X = wrap(np.random.default_rng(0).random((400_000, 30)))
    bin_table(X[:5000])
    tracemalloc.start()
    bin_table(X, 255, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000 * 30 * 8 / 2


def test_feature_names_are_all_text_or_absent():
    assert table_from_memory(pd.DataFrame(VALUES)).feature_names is None
    with pytest.raises(TypeError, match="string names"):
        table_from_memory(pd.DataFrame(VALUES, columns=["a", 1, "c"]))
    with pytest.raises(ValueError, match="unique"):
        table_from_memory(pd.DataFrame(VALUES, columns=["a", "a", "c"]))


@pytest.mark.parametrize(
    "X",
    [
        np.array([[0, 2**53 + 1]]),
        np.array([[0, -(2**53) - 1]]),
        np.array([[0, 2**63 - 1]]),
        np.array([[0, 2**64 - 1]], np.uint64),
        [[0.5, 2**53 + 1]],
        [[0, 10**30]],
        pd.DataFrame({0: [0, 0], 1: pd.array([None, 2**53 + 1], "Int64")}),
        pl.DataFrame({"0": [0, 0], "1": [None, 2**53 + 1]}),
        pa.table({"0": [0, 0], "1": [None, 2**53 + 1]}),
    ],
)
@pytest.mark.parametrize("use", [read, bin_table])
def test_integers_that_float64_would_round_are_refused(X, use):
    with pytest.raises(ValueError, match=r"Column '?1'? .* cannot hold exactly"):
        use(X)


def test_large_integers_that_float64_holds_are_accepted():
    X = np.array([[2**53], [2**60], [-(2**63)]])
    assert_holds(X, X.astype(float))


@pytest.mark.parametrize("to_frame", FRAMES[:-1:2] + FRAMES[5:6])
def test_other_columns_are_refused_by_name(to_frame):
    with pytest.raises((ValueError, TypeError), match="Column 'price' of X holds"):
        table_from_memory(to_frame(pa.table({"size": [1.0, 2.0], "price": [[1, 2], [3]]})))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.zeros(3), ValueError, "Reshape your data"),
        (pd.Series([1.0]), ValueError, "Reshape your data.*frame.iloc"),
        (None, ValueError, "got scalar"),
        (np.zeros((2, 2, 2)), ValueError, "dim 3"),
        (np.zeros((0, 3)), ValueError, r"0 sample\(s\)"),
        (pd.DataFrame(index=[0]), ValueError, r"0 feature\(s\) \(shape=\(1, 0\)\)"),
        (np.broadcast_to(0.0, (2**31, 1)), ValueError, "at most 2,147,483,647"),
        (np.ones((1, 1), complex), ValueError, "Complex data not supported"),
        ([[1, 2], [3]], ValueError, "same length"),
        ([[1, "a"], [3]], ValueError, "same length"),
        ([[1, {}]], TypeError, "Column 1 .* argument must be a string.* number"),
        (sparse.eye(2, dtype=complex), ValueError, "Complex data not supported"),
        (sparse.coo_array([1, 0]), ValueError, "Reshape your data"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        table_from_memory(X)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i8", "u1"])
def test_long_columns_of_levels_read_alike_in_either_order(dtype):
    X = (np.random.default_rng(0).integers(0, [3, 9, 128, 129], (70_000, 4)) + 7).astype(dtype)
    if X.dtype.kind == "f":
        X[::50, 2:], X[-1, 0] = np.nan, 0.5
    for given in (X, np.asfortranarray(X)):
        table = table_from_memory(given, [0, 2, 3])
        for feature, levels in table.schema.unordered().items():
            numbers = np.nan_to_num(table.rows(0, len(X))[:, feature], nan=-1).astype(int)
            np.testing.assert_array_equal(np.array([*levels.names, np.nan])[numbers], X[:, feature])
