import datetime
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import bin_table
from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory

FRAME = pd.DataFrame({"u": [0, 1], "v": [2, 3]})
COLUMNS = {
    "numbers": [1.0, 0.0],
    "text": ["b", "a"],
    "dates": [datetime.datetime(2024, 1, 1)] * 2,
    "durations": [datetime.timedelta(1)] * 2,
}
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (FRAME[["v", "u"]], "must be in the same order"),
        (FRAME[["u"]], "yet now missing:\n- v"),
        (FRAME.assign(w=1), "unseen at fit time:\n- w"),
        (bin_table(FRAME[["v", "u"]]), "must be in the same order"),
    ],
)
def test_other_names_are_refused(X, words):
    with pytest.raises(ValueError, match=words):
        conform_table(table_from_memory(FRAME).schema, X, "Model")


def test_reordered_labels_that_are_no_names_are_refused():
    frame = pd.DataFrame(np.eye(2))
    with pytest.raises(ValueError, match="same order"):
        conform_table(table_from_memory(frame).schema, frame[[1, 0]], "Model")


@pytest.mark.parametrize("given", [[2, 1, 3], [0, 1, (1, 2)], [0, 1, np.nan]])
def test_other_labels_that_are_no_names_are_refused(given):
    schema = table_from_memory(pd.DataFrame(np.eye(3))).schema
    frame = pd.DataFrame(np.eye(3), columns=given)
    for X in (frame, bin_table(frame)):
        with pytest.raises(ValueError, match="yet now missing"):
            conform_table(schema, X, "Model")
    assert_array_equal(
        conform_table(table_from_memory(frame).schema, frame.copy(), "Model").rows(0, 3), np.eye(3)
    )


def test_names_on_one_side_only_give_a_warning():
    with pytest.warns(UserWarning, match="Model was fitted with feature names"):
        conform_table(table_from_memory(FRAME).schema, np.eye(2), "Model")
    with pytest.warns(UserWarning, match="Model was fitted without feature names"):
        conform_table(table_from_memory(np.eye(2)).schema, FRAME, "Model")


def test_another_width_is_refused():
    with pytest.raises(ValueError, match="X has 3 features, but Model is expecting 2"):
        conform_table(table_from_memory(np.eye(2)).schema, np.eye(3), "Model")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("fitted", "given"), list(itertools.permutations(COLUMNS, 2)))
def test_a_retyped_column_is_refused(library, fitted, given):
    schema = table_from_memory(library({"c": COLUMNS[fitted]})).schema
    with pytest.raises(ValueError, match=f"Column 'c' of X holds {given}"):
        conform_table(schema, library({"c": COLUMNS[given]}), "Model")


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fitted", ["text", "dates"])
def test_codes_are_not_taken_for_levels_or_dates(wrap, fitted):
    schema = table_from_memory(pd.DataFrame({0: COLUMNS[fitted]})).schema
    with pytest.raises(ValueError, match="Column 0 of X holds numbers"):
        conform_table(schema, wrap([[0.0], [1.0]]), "Model")


@pytest.mark.parametrize("library", [lambda table: table, pl.from_arrow, pa.Table.to_pandas])
@pytest.mark.parametrize("fitted", COLUMNS)
@pytest.mark.parametrize(
    "dtype", [pa.null(), pa.float32(), pa.int64(), pa.string(), pa.timestamp("us", "Asia/Tokyo")]
)
def test_a_column_of_nulls_may_have_any_type(library, fitted, dtype):
    schema = table_from_memory(pa.table({"c": COLUMNS[fitted]})).schema
    table = conform_table(schema, library(pa.table({"c": pa.nulls(3, dtype)})), "Model")
    assert np.isnan(table.rows(0, 3)).all()


@pytest.mark.parametrize("given", COLUMNS)
def test_a_column_that_was_empty_takes_any_type(given):
    schema = table_from_memory(pd.DataFrame({"c": [None, None]})).schema
    values = conform_table(schema, pd.DataFrame({"c": COLUMNS[given]}), "Model").rows(0, 2)
    assert_array_equal(values[:, 0], COLUMNS[given] if given == "numbers" else np.nan)


@pytest.mark.parametrize("library", LIBRARIES)
def test_decimals_become_the_nearest_float(library):
    digits = np.random.default_rng(0).integers(-(10**18), 10**18, 300).tolist()
    decimals = [Decimal(number).scaleb(-7) for number in digits]
    values = table_from_memory(library({"c": [*decimals, None]})).rows(0, 301)
    assert_array_equal(values[:, 0], [*map(float, decimals), np.nan])
    with pytest.raises(ValueError, match="cannot hold exactly"):
        table_from_memory(library({"c": [Decimal(2**53 + 1)]}))


@pytest.mark.parametrize(
    "frame",
    [
        pa.table({"c": np.array([0, 3], "f2")}),
        pl.DataFrame({"c": [0, 3]}, {"c": pl.Int128}),
        pd.DataFrame({"c": pd.arrays.SparseArray([0, 3])}),
        pd.DataFrame({"c": pd.arrays.SparseArray([0.0, 3.0])}),
    ],
)
def test_rare_types_of_number(frame):
    assert_array_equal(table_from_memory(frame).rows(0, 2), [[0], [3]])


def test_a_binned_table_must_have_the_fitted_levels():
    frame = pd.DataFrame({"c": list("aabbb")})
    table = bin_table(frame)
    assert conform_table(table.schema, part := table[:2], "Model") is part
    with pytest.raises(ValueError, match="Column 'c' of this BinnedTable"):
        conform_table(table.schema, bin_table(frame[:3]), "Model")
    assert table_from_memory(table, ["c"]) is table
    with pytest.raises(ValueError, match="Give categorical_features to bin_table"):
        table_from_memory(table, None)
