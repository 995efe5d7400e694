"""Text that spells numbers or dates, and later rows read with the formats of the fit."""

import datetime
import pickle
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

import fasttree
from fasttree import DecisionTreeRegressor, bin_table
from fasttree.data.conform import conform_table
from fasttree.data.files import Reading, open_files
from fasttree.data.in_memory import table_from_memory

TEXT = {
    "amount": ["1,5", " ", "1.200,25", "NA"],
    "share": ["5%", "0", "12,5%", None],
    "day": ["25/12/2023", "01/02/2024", None, "03/04/2024"],
    "moment": ["2024-01-01T10:00+02:00", None, "2024-01-01 10:00:00.5Z", ""],
    "name": ["a1", " b", "NA", "7"],
}
DAYS = pd.to_datetime(["2023-12-25", "2024-02-01", None, "2024-04-03"])
VALUES = TEXT | {"amount": [1.5, nan, 1200.25, nan], "share": [0.05, 0, 0.125, nan], "day": DAYS}
VALUES["moment"] = pd.to_datetime(TEXT["moment"], utc=True, format="ISO8601")
ROWS = list(zip(*TEXT.values(), strict=True))


def numbers(table):
    return table.rows(0, len(table))


def fit(X, y, **settings):
    return DecisionTreeRegressor(backend="reference", random_state=0, **settings).fit(X, y)


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(text, "utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "X", [pd.DataFrame(TEXT), pl.DataFrame(TEXT), pa.table(TEXT), ROWS, np.array(ROWS, object)]
)
def test_text_that_spells_values_is_read_as_those(X):
    table, expected = table_from_memory(X), table_from_memory(pd.DataFrame(VALUES))
    assert table.schema.column_types == expected.schema.column_types
    assert_array_equal(numbers(table), numbers(expected))


def test_strings_in_parquet_mean_what_they_mean_in_a_frame(tmp_path):
    pd.DataFrame(TEXT).to_parquet(path := tmp_path / "a.parquet")
    for chosen in ("from_dtype", ["share", "name"]):
        ours, theirs = (
            bin_table(X, categorical_features=chosen, backend="reference")
            for X in (path, pd.DataFrame(TEXT))
        )
        assert ours.schema == theirs.schema
        assert ours.schema.cell_formats == theirs.schema.cell_formats
        assert_array_equal(ours.bins.codes, theirs.bins.codes)


def test_one_row_is_read_as_the_whole_frame_was():
    frame = pd.DataFrame(TEXT)
    table = table_from_memory(frame)
    for row in range(4):
        for X in (frame[row : row + 1], pd.DataFrame(VALUES)[row : row + 1]):
            assert_array_equal(numbers(conform_table(table.schema, X, "m"))[0], numbers(table)[row])


def test_declared_categories_stay_text():
    frame = pd.DataFrame({"zip": ["02134", "10001"]})
    for table in (table_from_memory(frame.astype("category")), table_from_memory(frame, ["zip"])):
        assert table.schema[0].names == ("02134", "10001")


def test_all_columns_in_doubt_are_named_at_once(write):
    frame = pd.DataFrame({"a": ["3,750", "1"], "b": ["01/02/2024", None], "c": ["1.5", "2,5"]})
    causes = "'a' .*decimals or thousands.*\n.*'b' .*two dates.*\n.*'c' holds numbers, but also"
    with pytest.raises(ValueError, match=f"{causes}.*\n.*categorical_features"):
        table_from_memory(frame)
    with pytest.raises(ValueError, match=causes):
        open_files(write(frame.to_csv(index=False)))


def test_text_that_arrow_cannot_hold_stays_a_level():
    assert table_from_memory([["a1\ud800"], ["b"]]).schema[0].names == ("a1\ud800", "b")


def test_one_long_cell_does_not_widen_the_others():
    rows = [[1.5, "x" * 10_000], *[[2.5, "a"]] * 1000]
    tracemalloc.start()
    table_from_memory(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6


def test_a_saved_model_reads_one_row_as_the_fit_read_its_file(write, tmp_path):
    header = "km\tlitres\tday"
    path = write(f"{header}\ty\n151.000\t2\t01/02/2024\t1\n200\t2,5\t25/01/2024\t2\n")
    for name in header.split():  # A tree that splits on this column alone.
        files = open_files(path, Reading(drop=set(header.split()) - {name}, decimal="comma"))
        bin_table(files, targets="y", backend="reference").save(tmp_path / "bins")
        fit(tmp_path / "bins", "y").save(tmp_path / "model")
        model = pickle.loads(pickle.dumps(fasttree.load(tmp_path / "model")))
        assert model.predict(write(f"{header}\n151.000\t2\t01/02/2024\n")).tolist() == [1]


@pytest.mark.parametrize(
    ("fitted", "later", "cause"),
    [
        ("5%", "5", "numbers of the fit had the sign '%'"),
        ("$5", "¥5", r"numbers of the fit had the sign '\$'"),
        ("5", "5%", "numbers of the fit had no sign"),
        ("1.5", "2,5", "during fit it held numbers"),
        ("25/12/2023", "12/25/2023", "during fit it held dates, written as %d/%m/%Y"),
        ("2024-01-01 10:00", "2024-01-01 10:00-05:00", "times of the fit had no time zone"),
        ("2024-01-01 10:00-05:00", "2024-01-01 10:00", "times of the fit had offsets"),
        ("10:00", "10:00+02", "times of the fit had no time zone"),
    ],
)
def test_another_unit_or_spelling_is_refused(write, fitted, later, cause):
    model = fit(write(f"x,y\n{fitted},1\n,2\n"), "y")
    for X in (write(f'x,z\n"{later}",1\n'), pd.DataFrame({"x": [later]})):
        with pytest.raises(ValueError, match=f"'x' .*{re.escape(later)}.*{cause}"):
            model.predict(X)


@pytest.mark.parametrize("fitted", [None, "x;y\n1;1\n2;2\n"])
@pytest.mark.parametrize("separator", ";\t")
def test_without_a_mark_from_the_fit_no_number_depends_on_other_rows(write, fitted, separator):
    schema = bin_table(pd.DataFrame({"x": [0.5]}), backend="reference").schema
    if fitted:
        schema = bin_table(write(fitted), targets="y", backend="reference").schema

    def read(*cells, **reading):
        path = write("".join(f"{cell}{separator}z\n" for cell in ("x", *cells)))
        return open_files(path, Reading(**reading), schema=schema).read()["x"].to_pylist()

    assert read("2,5", "1.234,5", "1.000.000", "7") == [2.5, 1234.5, 1e6, 7]
    assert read("3,750", "2,5") == read("3.750", "2.5") == [3.75, 2.5]
    assert read("151.000", "2,5", decimal="comma") == [151_000, 2.5]
    for cells in (("151.000", "2,5"), ("151,000", "2.5")):
        with pytest.raises(ValueError, match=f"'{cells[0]}' in data row 1.*--decimal"):
            read(*cells)


def test_without_a_format_from_the_fit_no_date_depends_on_other_rows(write):
    frame = pd.DataFrame({"x": pd.date_range("2024-01-01", periods=2)})
    schema = bin_table(frame, backend="reference").schema

    def read(*cells, **reading):
        path = write("\n".join(["x", *cells]))
        dates = open_files(path, Reading(**reading), schema=schema).read()["x"].to_pylist()
        return [date.day for date in dates]

    assert read("02/02/2024", "01/13/2024") == read("02.01.2024", "13.01.2024") == [2, 13]
    assert read("02/01/2024", date_format="%d/%m/%Y") == [2]
    for cells in (("02/01/2024", "13/01/2024"), ("02.01.2024", "01.13.2024")):
        with pytest.raises(ValueError, match=f"'{cells[0]}' in data row 1.*--date-format"):
            read(*cells)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("marker", ["-999.9", "0"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_marker_for_missing_holds_in_a_sparse_matrix(write, marker, dtype):
    files = open_files(write("a,b\n1.5,2\n"), Reading(missing=marker))
    schema = bin_table(files, backend="reference").schema
    X = np.array([[float(marker), 1], [2, float(marker)]], dtype)
    table = conform_table(schema, sparse.csr_array(X), "m")
    for read in (table, table.as_sparse_table()):
        assert_array_equal(numbers(read), [[np.nan, 1], [2, np.nan]])


def test_options_overrule_the_formats_and_a_model_may_have_none(write):
    schema = bin_table(write("x,d\n1.5,25/12/2023\n"), backend="reference").schema
    later = write("x;d\n2,5;12/25/2023\n")
    expected = [{"x": 2.5, "d": datetime.datetime(2023, 12, 25)}]
    reading = Reading(decimal="comma", date_format="%m/%d/%Y")
    assert open_files(later, reading, schema=schema).read().to_pylist() == expected
    assert open_files(later, schema=replace(schema, cell_formats={})).read().to_pylist() == expected


def test_a_model_from_a_file_agrees_with_that_files_frame(write):
    path = write(
        "finish,work,day,paid,price,n\n"
        "None, Private,25.12.2023,true,$5,-999\n"
        "Brick, Cafe\u0301 ,01.02.2024,FALSE,$6.50,3\n"
        "Wood, ?,,,,4\n"
    )
    files = open_files(path, Reading(missing="-999"))
    schema = bin_table(files, backend="reference").schema
    expected = numbers(conform_table(schema, files.read(), "m"))
    assert np.isnan(expected).sum() == 6
    for frame in (pd.read_csv(path), pd.read_csv(path, dtype=str), pl.read_csv(path)):
        assert_array_equal(numbers(conform_table(schema, frame, "m")), expected)


def test_a_number_for_missing_is_missing_in_an_array_too(write):
    files = open_files(write("x\n1\n-999.9\n"), Reading(missing="-999.9"))
    schema = replace(bin_table(files, backend="reference").schema, labels=None)
    X = np.float32([[1], [-999.9]])
    assert_array_equal(numbers(conform_table(schema, X, "m")), [[1], [nan]])


def dictionary(codes, values, dtype="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(codes, dtype), values)


@pytest.mark.parametrize(
    "chunks",
    [
        [dictionary([0, 1, None, 0], pa.array([*"abcde"], pa.string_view()), "uint64")],
        [dictionary([0, 1], ["a", "b", None]), dictionary([0, 1], [None, "a"])],
        [
            dictionary([0, 1], ["a", "b", *map(str, range(100))]),
            dictionary([None, 100], [*map(str, range(100, 200)), "a"]),
        ],
        [pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], ["a", "b", None, "a"])],
        [pa.array([b"a", b"b", None, b"a"], pa.binary(1))],
        [pa.array(pd.cut([1, 2, nan, 1], 2))],
    ],
)
def test_forms_of_arrow_categories(chunks):
    table = table_from_memory(pa.table({"c": pa.chunked_array(chunks)}))
    assert_array_equal(numbers(table)[:, 0], [0, 1, nan, 0])


@pytest.mark.skipif(not hasattr(pl, "Categories"), reason="This Polars cannot name categories.")
def test_named_categories_of_polars():
    column = pl.Series(["a", "b", None, "a"], dtype=pl.Categorical(pl.Categories("towns")))
    assert_array_equal(numbers(table_from_memory(column.to_frame("c")))[:, 0], [0, 1, nan, 0])


def test_names_in_files_may_differ_in_letter_case(write, tmp_path):
    model = fit([write("size,town,y\n1,a,1\n"), write("SIZE,Town,Y\n2,a,2\n")], "y")
    pd.DataFrame({"TOWN": ["a"], "Size": [2]}).to_parquet(tmp_path / "a.parquet")
    assert model.predict([write("SIZE,town\n1,a\n"), tmp_path / "a.parquet"]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(write("SIZE,Size,town\n1,2,a\n"))
