import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from fasttree.cli.columns import read_dataset
from fasttree.cli.options import DecimalMark, Reading

CLEAN = "size,city,y\n1.5,Zürich,10\n2.25,Oslo,20\n,Oslo,30\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **reading):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(path, "y", Reading(**reading))

    return read


@pytest.fixture
def read_cells(read):
    def read_cells(cells, **reading):
        rows = "".join(f'"{cell}",{number}\n' for number, cell in enumerate(cells))
        return read(f"x,y\n{rows}", **reading).features[0]

    return read_cells


def days(*dates):
    return np.array(dates, "M8[m]").astype(float) / 1440


def assert_clean(dataset):
    size, city = dataset.features
    assert (size.name, city.levels) == ("size", ("Oslo", "Zürich"))
    assert_array_equal(size.values, [1.5, 2.25, nan])
    assert_array_equal(city.values, [1, 0, 0])
    assert_array_equal(dataset.target.values, [10, 20, 30])


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Sizes, by city\n\n" + CLEAN,
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("10\n", "10\n\n,,\n  \n"),
    "total without a target": CLEAN + "Total,,\n",
    "missing marker": CLEAN.replace("\n,", "\nNA,"),
    "row labels": ",size,city,y\n0,1.5,Zürich,10\n1,2.25,Oslo,20\n2,,Oslo,30\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_alike(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_option(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


def test_a_path_is_not_a_pattern_or_a_partition(tmp_path):
    folder = tmp_path / "year=2020"
    folder.mkdir()
    pd.DataFrame({"x": [1, 2], "y": [3, 4]}).to_parquet(folder / "it's [a].parquet")
    pd.DataFrame({"x": [5, 6], "y": [7, 8]}).to_parquet(folder / "it's a.parquet")
    dataset = read_dataset(folder / "it's [a].parquet", "y", Reading())
    assert [column.values.tolist() for column in dataset.features] == [[1, 2]]


def test_hashes_and_apostrophes_are_text(read):
    dataset = read("x,y\n#a,1\n'b,2\nc',3\n")
    assert dataset.features[0].levels == ("#a", "'b", "c'")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,5", "2,250"], [1.5, 2.25]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u202f234,5", "\u22122"], [1234.5, -2]),
        (["$1,200.50", "($3.00)", "4.5-"], [1200.5, -3, -4.5]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["1e3", "-inf", "#N/A"], [1000, -np.inf, nan]),
    ],
)
def test_number_spellings(read_cells, cells, values):
    assert_array_equal(read_cells(cells).values, values)


def test_thousands_or_decimals_are_not_guessed(read, read_cells):
    with pytest.raises(ValueError, match=r"'3,750' in data row 2.*--decimal"):
        read_cells(["12", "3,750"])
    assert read_cells(["12", "3,750"], decimal=DecimalMark.POINT).values[1] == 3750
    assert read_cells(["12", "3,750"], decimal=DecimalMark.COMMA).values[1] == 3.75
    assert read("x;y\n3.750;0,5\n12;1,5\n").features[0].values[0] == 3750
    assert read("x;y\n3,750;0,5\n12;1,5\n").features[0].values[0] == 3.75


@pytest.mark.parametrize("stray", ["oops", "2,5", "-"])
def test_one_stray_cell_is_an_error_however_late(read_cells, stray):
    cells = ["1.5", "2.5"] * 15_000 + [stray]
    with pytest.raises(
        ValueError, match=f"'x' holds numbers, but also '{stray}' in data row 30001"
    ):
        read_cells(cells)


def test_a_number_can_stand_for_missing(read_cells):
    assert_array_equal(read_cells(["1", "-999"], missing=("-999", "-")).values, [1, nan])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "-999.0"], [1.5, nan]),
        (["1.5", "-999.0", "-999.000", "NA"], [1.5, nan, nan, nan]),
        (["1,5", "-999,0", "-999.000"], [1.5, nan, -999_000]),
        (["$1.50", "-$999.00", "-999,000"], [1.5, nan, -999_000]),
    ],
)
def test_a_missing_number_is_matched_by_value(read_cells, cells, values):
    assert_array_equal(read_cells(cells, missing=("-999",)).values, values)


def test_a_missing_number_drops_rows_and_empties_columns(read):
    dataset = read("x,z,y\na,-9.0,1\nb,5,-9.0\nc,NA,NA\nd,NA,2\n", missing=("-9",))
    (x,) = dataset.features
    assert [x.levels[int(code)] for code in x.values] == ["a", "d"]
    assert_array_equal(dataset.target.values, [1, 2])
    assert (dataset.n_dropped_rows, dataset.left_out) == (2, [("z", "empty")])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_missing_number_is_matched_in_the_columns_precision(read, dtype):
    content = pd.DataFrame({"x": np.array([1, -999.9], dtype), "y": [1, 2]}).to_parquet()
    assert_array_equal(read(content, missing=("-999.9",)).features[0].values, [1, nan])


@pytest.mark.parametrize("cells", [["1", f"{2**53 + 1}"], ["NA", f"{-(2**53) - 1:,}"]])
def test_integers_that_float64_would_round_are_refused(read_cells, cells):
    with pytest.raises(ValueError, match=r"'x' holds .* in data row 2, which float64 cannot"):
        read_cells(cells)
    assert len(read_cells(cells, text=("x",)).levels) == 2


@pytest.mark.parametrize("huge", [2**53 + 1, 2**64 - 1, Decimal(f"{2**53}.5")])
def test_parquet_numbers_that_float64_would_round_are_refused(read, huge):
    with pytest.raises(ValueError, match=r"'x' holds .* in data row 2, which float64 cannot"):
        read(pd.DataFrame({"x": [type(huge)(1), huge], "y": [1, 2]}).to_parquet())


def test_huge_numbers_may_be_exact_floats_or_missing(read_cells):
    cells = [f"{2**60}", "1.2345678901234567e30", f"{2**53 + 1}.0", f"{2**63 - 1}"]
    values = read_cells(cells, missing=(cells[-1],)).values
    assert_array_equal(values, [*map(float, cells[:-1]), nan])


def test_numbers_with_units_do_not_become_codes(read_cells):
    with pytest.raises(ValueError, match=r"units, such as '0\.5 mm'"):
        read_cells([f"{number}.5 mm" for number in range(30)])
    assert read_cells(["1st", "2nd"]).levels == ("1st", "2nd")


def test_stray_cells_can_be_missing_or_categories(read_cells):
    cells = ["1", "2", "-", "-", "-", "NA"]
    with pytest.raises(ValueError, match="--missing"):
        read_cells(cells)
    assert_array_equal(read_cells(cells, missing=("-",)).values, [1, 2, nan, nan, nan, nan])
    assert read_cells(cells, text=("x",)).levels == ("-", "1", "2", "NA")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2023-12-25 18:00"],
        ["2024-02-01T01:00:00+01:00", "2023-12-25T18:00:00Z"],
        ["01/02/2024", "25/12/2023 18:00"],
        ["2/1/24", "12/25/23 6:00 PM"],
        ["01.02.2024", "25.12.2023 18:00:00"],
        ["Feb 1, 2024", "Dec 25, 2023 18:00"],
    ],
)
def test_date_spellings(read_cells, cells):
    assert_allclose(read_cells(cells).values, days("2024-02-01", "2023-12-25T18:00"), rtol=1e-15)


def test_day_or_month_first_is_not_guessed(read_cells):
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(ValueError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        read_cells(cells)
    column = read_cells(cells, date_format="%m/%d/%Y")
    assert_array_equal(column.values, days("2024-01-02", "2024-03-04"))


def test_a_stray_cell_among_dates_is_an_error(read_cells):
    with pytest.raises(ValueError, match="holds dates, but also 'soon'"):
        read_cells(["2024-01-01", "2024-01-02", "soon"])


def test_parquet_types(read):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3, 4], "Int8"),
            "flag": [True, False, True, True],
            "level": pd.Categorical(["b", "a", None, "a"]),
            "day": [datetime.date(1970, 1, day) for day in (1, 2, 3, 4)],
            "wait": pd.to_timedelta([1, 2, 3, 4], "min").map(
                lambda t: (pd.Timestamp(0) + t).time()
            ),
            "y": [0.5, 1.5, 2.5, nan],
        },
        index=[7, 3, 9, 1],
    )
    dataset = read(frame.to_parquet(), name="table.data")
    expected = [[1, nan, 3], [1, 0, 1], [1, 0, nan], [0, 1, 2], [60, 120, 180]]
    assert_array_equal([column.values for column in dataset.features], expected)
    assert dataset.n_dropped_rows == 1


@pytest.mark.parametrize("name", ["rowid", "RowID", "row", "cell", "column1", 'a "b"'])
def test_a_parquet_column_may_have_any_name(read, name):
    frame = pd.DataFrame({name: [3, 1, 2], "city": ["a", "b", "c"], "y": [4, 5, 6]})
    first, city = read(frame.to_parquet()).features
    assert (first.name, first.values.tolist(), city.values.tolist()) == (name, [3, 1, 2], [0, 1, 2])


def test_nested_columns_must_be_dropped(read):
    content = pd.DataFrame({"tags": [[1], [2]], "x": [1, 2], "y": [3, 4]}).to_parquet()
    with pytest.raises(ValueError, match=r"'tags'.*--drop"):
        read(content)
    assert [column.name for column in read(content, drop=("tags",)).features] == ["x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "No row"),
        ("x,Y\n1,2\n", "Did you mean 'Y'"),
        ("x,x,y\n1,2,3\n", "2 columns are called 'x'"),
        ("x,y\n,1\n,2\n", "no column to predict"),
        ("Title\nx,y\n1,2\n3,4,5\n6,7\n", "Line 4 .*too many columns"),
        ("x,z,y\n1,2,3\n4,5\n6,7,8\n", "Line 3 .*missing columns"),
        (b"PAR1 and no more", "Cannot read"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
