import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier
from fasttree.training.labels import encode_labels

LEVELS = {
    "one": np.array([3]),
    "flags": np.array([False, True]),
    "signs": np.array([-1, 1], np.int8),
    "all of int8": np.arange(-128, 128).astype(np.int8),
    "eight": np.arange(8, dtype=np.uint8),
    "hundreds with gaps": np.arange(-300, 300, 3),
    "big-endian": np.arange(20).astype(">i4"),
    "far apart": np.r_[np.iinfo(np.int64).min, np.arange(20), np.iinfo(np.int64).max],
    "huge unsigned": np.arange(20, dtype=np.uint64) + np.uint64(2**64 - 20),
    "few floats": np.array([-2.0, 0.0, 1e30], np.float32),
    "many floats": np.r_[np.arange(30.0), 1e300],
    "few strings": np.array(["b", "a", "long one"]),
    "many strings": np.array([f"k{i}" for i in range(40)]),
    "bytes": np.array([b"x", b"y"]),
    "objects": np.array(["b", "a", "c"], object),
    "dates": np.arange(12).astype("datetime64[D]"),
}


@pytest.mark.parametrize("n_rows", [50, 3000, 140_001])
@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_labels_are_numbered_as_by_sorting(levels, n_rows):
    y = np.random.default_rng(0).choice(levels[1:-1] if len(levels) > 2 else levels[:1], n_rows)
    y[1], y[-2] = levels[0], levels[-1]  # Rows that the sample misses.
    classes, numbers = encode_labels(y, n_rows, 2)
    expected_classes, expected_numbers = np.unique(y, return_inverse=True)
    assert_array_equal(classes, expected_classes)
    assert_array_equal(numbers, expected_numbers)
    assert (classes.dtype.kind, numbers.dtype) == (y.dtype.kind, np.int32)


def test_threads_share_a_long_vector():
    y = np.random.default_rng(0).integers(0, 3, 1_000_000) * 2
    assert_array_equal(encode_labels(y, len(y), 3)[1], y // 2)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pd.Series,
        pl.Series,
        lambda labels: pd.Series(labels, dtype=object),
        lambda labels: pl.Series(labels, dtype=pl.Enum(["z", "unused", "a", "m"])),
        lambda labels: pa.chunked_array([labels[:1], labels[1:]]),
        lambda labels: pa.chunked_array([labels]).dictionary_encode(),
        lambda labels: pd.Categorical(labels, ["z", "unused", "a", "m"]),
        lambda labels: pd.Series(labels, dtype="category", index=[9, 8, 7, 6]),
    ],
)
def test_containers_give_the_labels_present_in_sorted_order(wrap):
    classes, numbers = encode_labels(wrap(["z", "a", "m", "a"]), 4, 1)
    assert (list(classes), list(numbers)) == (["a", "m", "z"], [2, 0, 1, 0])


def test_nullable_integers_stay_integers():
    classes, _ = encode_labels(pd.Series([5, 2, 5], dtype="Int64"), 3, 1)
    assert_array_equal(classes, np.array([2, 5]), strict=True)


@pytest.mark.parametrize("n_classes", [2, 30])
@pytest.mark.parametrize(
    ("stray", "message"),
    [(np.nan, "missing label in row 9001"), (np.inf, "infinity in row 9001"), (0.5, "continuous")],
)
def test_one_bad_float_is_found_outside_the_sample(n_classes, stray, message):
    y = (np.arange(20_000) // 100 % n_classes).astype(float)
    y[9001] = stray
    with pytest.raises(ValueError, match=message):
        encode_labels(y, len(y), 1)


@pytest.mark.parametrize(
    "y",
    [
        ["a", None, "b"],
        ["a", np.nan, "b"],
        (b"a", np.nan, b"b"),
        np.array(["a", np.nan, "b"], object),
        np.array(["a", pd.NA, "b"], object),
        pd.Series(["a", None, "b"]),
        pd.Categorical(["a", None, "b"]),
        pd.Series([1, None, 2], dtype="Int64"),
        pl.Series(["a", None, "b"]),
        pl.Series([True, None, False]),
        pa.chunked_array([["a", None, "b"]]),
        np.array([1, "NaT", 2], "datetime64[D]"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    ],
)
def test_a_missing_label_is_refused_with_its_row(y):
    with pytest.raises(ValueError, match="in row 1"):
        encode_labels(y, 3, 1)


@pytest.mark.parametrize("y", [np.array([1, "a"], object), [1, "a"]])
def test_labels_that_have_no_order_are_refused(y):
    with pytest.raises(ValueError, match="cannot be sorted"):
        encode_labels(y, 2, 1)


def test_a_list_with_text_keeps_its_other_cells():
    X, tree = [[0], [1]], DecisionTreeClassifier()
    for y in (["a", np.nan], [["a", "b"], ["a", np.nan]]):
        with pytest.raises(ValueError, match="missing label in row 1"):
            tree.fit(X, y)
    assert tree.fit(X, ["a", "nan"]).classes_.tolist() == ["a", "nan"]
    assert tree.fit(X, [["a", 1], ["b", 2]]).predict(X).tolist() == [["a", 1], ["b", 2]]
