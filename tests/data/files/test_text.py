import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeRegressor, load
from fasttree.data.files import Reading, open_files

CLEAN = "size,city,y\n1.5,Zürich,10\n2.25,Oslo,20\n,Oslo,30\n"


@pytest.fixture
def opened(tmp_path):
    def opened(content, target="y", **reading):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_files(path, Reading(**reading), target=target)

    return opened


@pytest.fixture
def read(opened):
    return lambda content, **reading: opened(content, **reading).read()


@pytest.fixture
def read_cells(read):
    def read_cells(cells, **reading):
        rows = "".join(f'"{cell}",{number}\n' for number, cell in enumerate(cells))
        return read(f"x,y\n{rows}", **reading)["x"].to_pylist()

    return read_cells


def assert_clean(table):
    assert table.column_names == ["size", "city", "y"]
    assert_array_equal(table["size"], [1.5, 2.25, nan])
    assert table["city"].to_pylist() == ["Zürich", "Oslo", "Oslo"]
    assert_array_equal(table["y"], [10, 20, 30])


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Sizes, by city\n\n" + CLEAN,
    "title and semicolons": "Sizes\n" + CLEAN.replace(",", ";").replace(".", ","),
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("10\n", "10\n\n,,\n  \n"),
    "total without a target": CLEAN + "Total,,\n",
    "missing marker": CLEAN.replace("\n,", "\nNA,"),
    "row labels": ",size,city,y\n0,1.5,Zürich,10\n1,2.25,Oslo,20\n2,,Oslo,30\n",
    "aligned": 'Sizes\n size  city\ty\n  1.5  Zürich  10 \n 2.25  "Oslo"  20\n NA Oslo 30',
    "labels saved twice": ",Unnamed: 0," + CLEAN.replace("\n", "\n0,0,", 3),
    "a title that names the target": 'y\nSizes,"all\n' + CLEAN,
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


@pytest.mark.parametrize(
    "form", [form for form in FORMS if not form.startswith(("total", "empty"))]
)
def test_the_header_is_found_without_a_known_name(opened, form):
    assert opened(FORMS[form], target=None).names == ["size", "city", "y"]


@pytest.mark.parametrize("above", ["", "Sizes,,,Counts,,\n"])
@pytest.mark.parametrize(
    "row", ["1,2,3,4,5,6\n", '1,"a;b;c;d;e;f;g;h",3,4,5,6\n', '1,"a\nb\nc",,,,\n']
)
def test_a_header_is_told_from_groups_and_rows(opened, above, row):
    files = opened(f"{above}a,b,c,d,e,f\n{row * 3}", target=None)
    assert (files.names, len(files.read())) == ([*"abcdef"], 3)


@pytest.mark.parametrize("content", ["Sizes\na;b\n1,5;2,5\n3,5;4,5\n", "a,b\nu;v;w,1\nx;y;z,2\n"])
def test_the_separator_is_found_without_a_temporary_folder(opened, monkeypatch, content):
    monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    files = opened(content, target=None)
    assert (files.names, len(files.read())) == (["a", "b"], 2)


def test_the_target_may_be_named_in_another_case_if_one_column_matches(opened):
    assert opened("x,PRICE\n1,2\n", target="price").target == "PRICE"
    with pytest.raises(ValueError, match="no column 'price'"):
        opened("Price,PRICE\n1,2\n", target="price")


def test_hashes_and_apostrophes_are_text(read):
    dataset = read("x,y\n#a,1\n'b,2\nc',3\n")
    assert dataset["x"].to_pylist() == ["#a", "'b", "c'"]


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
def test_number_formats(read_cells, cells, values):
    assert_array_equal(read_cells(cells), values)


def test_thousands_or_decimals_are_not_guessed(read, read_cells):
    with pytest.raises(ValueError, match=r"'3,750' in data row 2.*--decimal"):
        read_cells(["12", "3,750"])
    assert read_cells(["12", "3,750"], decimal="point")[1] == 3750
    assert read_cells(["12", "3,750"], decimal="comma")[1] == 3.75
    with pytest.raises(ValueError, match=r"'3.750' in data row 2.*--decimal"):
        read("x;y\n950;1\n3.750;2\n")
    assert read("x;y\n3.750;0,5\n12;1,5\n")["x"].to_numpy()[0] == 3750
    assert read("x;y\n3,750;0,5\n12;1,5\n")["x"].to_numpy()[0] == 3.75


@pytest.mark.parametrize("stray", ["oops", "2,5", "-"])
def test_one_stray_cell_is_an_error_however_late(read_cells, stray):
    cells = ["1.5", "2.5"] * 5_000 + [stray]
    with pytest.raises(
        ValueError, match=f"'x' holds numbers, but also '{stray}' in data row 10001"
    ):
        read_cells(cells)


def test_a_number_can_stand_for_missing(read_cells):
    assert_array_equal(read_cells(["1", "-999"], missing=("-999", "-")), [1, nan])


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
    assert_array_equal(read_cells(cells, missing=("-999",)), values)


def test_rows_without_a_target_are_skipped_and_counted(opened):
    files = opened("x,z,y\na,,1\nb,,-9.0\nc,5,NA\nd,NA,2\n", missing=("-9",))
    assert files.read().to_pydict() == {"x": ["a", "d"], "z": [None, None], "y": [1, 2]}
    assert (files.n_skipped, files.columns["z"].kind) == (2, "empty")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_missing_number_is_matched_in_the_columns_precision(read, dtype):
    content = pd.DataFrame({"x": np.array([1, -999.9], dtype), "y": [1, 2]}).to_parquet()
    assert_array_equal(read(content, missing=("-999.9",))["x"].to_numpy(), [1, nan])


@pytest.mark.parametrize("cells", [["1", f"{2**53 + 1}"], ["NA", f"{-(2**53) - 1:,}"]])
def test_integers_that_float64_would_round_are_refused(read_cells, cells):
    with pytest.raises(ValueError, match=r"'x' holds .* in data row 2 of .*, which float64 cannot"):
        read_cells(cells)
    assert read_cells(cells, text=("x",)) == cells


@pytest.mark.parametrize("huge", [2**53 + 1, 2**64 - 1, Decimal(f"{2**53}.5")])
def test_parquet_numbers_that_float64_would_round_are_refused(read, huge):
    with pytest.raises(ValueError, match=r"'x' holds .* in data row 2 of .*, which float64 cannot"):
        read(pd.DataFrame({"x": [type(huge)(1), huge], "y": [1, 2]}).to_parquet())


def test_huge_numbers_may_be_exact_floats_or_missing(read_cells):
    cells = [f"{2**60}", "1.2345678901234567e30", f"{2**53 + 1}.0", f"{2**63 - 1}"]
    values = read_cells(cells, missing=(cells[-1],))
    assert_array_equal(values, [*map(float, cells[:-1]), nan])


def test_numbers_with_units_do_not_become_codes(read_cells):
    with pytest.raises(ValueError, match=r"units, such as '0\.5 mm'"):
        read_cells([f"{number}.5 mm" for number in range(30)])
    assert read_cells(["1st", "2nd"]) == ["1st", "2nd"]


def test_stray_cells_can_be_missing_or_categories(read_cells):
    cells = ["1", "2", "-", "-", "-", "NA"]
    with pytest.raises(ValueError, match="--missing"):
        read_cells(cells)
    assert_array_equal(read_cells(cells, missing=("-",)), [1, 2, nan, nan, nan, nan])
    assert read_cells(cells, text=("x",)) == cells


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
def test_date_formats(read_cells, cells):
    found = [moment.replace(tzinfo=None) for moment in read_cells(cells)]
    assert found == [datetime.datetime(2024, 2, 1), datetime.datetime(2023, 12, 25, 18)]


def test_day_or_month_first_is_not_guessed(read_cells):
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(ValueError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        read_cells(cells)
    column = read_cells(cells, date_format="%m/%d/%Y")
    assert column == [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 3, 4)]


def test_a_short_year_in_front_is_not_taken_for_the_day(read_cells):
    days = pd.date_range("2023-12-01", periods=60)
    assert read_cells(days.strftime("%d-%m-%y")) == list(days)
    with pytest.raises(ValueError, match="--date-format %d-%m-%y or --date-format %y-%m-%d"):
        read_cells(days.strftime("%y-%m-%d"))
    assert read_cells(days.strftime("%y-%m-%d"), date_format="%y-%m-%d") == list(days)


def test_a_stray_cell_among_dates_is_an_error(read_cells):
    with pytest.raises(ValueError, match="holds dates, but also 'soon'"):
        read_cells(["2024-01-01", "2024-01-02", "soon"])


@pytest.mark.parametrize(
    ("early", "late", "value"),
    [
        ("", "2.5", 2.5),
        ("NA", "a", "a"),
        ("7", "1,234.5", 1234.5),
        ("01/02/2024", "01/13/2024", datetime.datetime(2024, 1, 13)),
        ("3,750", "0,5", 0.5),
        ("true", "FALSE", False),
        ("true", "maybe", "maybe"),
        ("9:30", "6:00 PM", datetime.time(18)),
    ],
)
def test_the_last_row_can_decide_a_columns_type(read_cells, early, late, value):
    assert read_cells([early] * 10_000 + [late])[-1] == value


def test_late_numbers_do_not_become_categories(read, read_cells):
    with pytest.raises(ValueError, match="holds numbers, but also '-' in data row 1 "):
        read_cells(["-"] * 10_000 + ["1.5", "2.5"])
    with pytest.raises(ValueError, match=r"'2,5' in data row 10001.*--decimal"):
        read_cells(["7"] * 10_000 + ["2,5"])
    assert read("x;y\n" + "1.000;1\n" * 10_000 + "2,5;1\n")["x"][0].as_py() == 1000


def test_a_late_number_among_words_is_a_level(read_cells):
    assert read_cells(["a", "b"] * 5_000 + ["7"])[-2:] == ["b", "7"]


def test_ordered_levels(read_cells, opened):
    column = opened("x,y\nlow,1\n high,2\n,3\n", ordered={"x": ["low", "mid", "high"]}).read()["x"]
    assert column.type.ordered and column.chunk(0).indices.to_pylist() == [0, 2, None]
    with pytest.raises(ValueError, match=r"'top' in data row 2 .* not among"):
        read_cells(["low", "top"], ordered={"x": ["low", "high"]})


@pytest.mark.parametrize("name", ["rowid", "city.name", "cell", 'a "b"'])
def test_a_parquet_column_may_have_any_name(read, name):
    frame = pd.DataFrame({name: [3, 1, 2], "city": ["a", "b", "c"], "y": [4, 5, 6]})
    assert read(frame.to_parquet()).to_pydict() == frame.to_dict("list")


def test_nested_columns_must_be_dropped(read):
    content = pd.DataFrame({"tags": [[1], [2]], "x": [1, 2], "y": [3, 4]}).to_parquet()
    with pytest.raises(ValueError, match=r"'tags'.*--drop"):
        read(content)
    assert read(content, drop=("tags",)).column_names == ["x", "y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,Y1\n1,2\n", "Did you mean 'Y1'"),
        ("x,x,y\n1,2,3\n", "2 columns are called 'x'"),
        ("Title\nx,y\n1,2\n3,4,5\n6,7\n", "Line 4 .*too many columns"),
        ("x,z,y\n1,2,3\n4,5\n6,7,8\n", "Line 3 .*missing columns"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quote that is never closed"),
        ('x,y\n1,"a\n2,b', "quote that is never closed"),
        ("1.5,2\n2.5,3\n", "no header"),
        (b"PK\3\4....", "workbook"),
        (b"\x1f\x8b\x08 and no more", "Cannot read"),
        (b"x,y\n" + b"a,1\n" * 5000 + b"\xfc,2\n", "--encoding"),
        (b"PAR1\x15 and no more", "Cannot read"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("form", ["USD {}.31", "R$ {},31", "CHF {}", "-US${}", "Rs. {}", "R {}.50"])
def test_money_with_letters_in_front_is_refused(read_cells, form):
    with pytest.raises(ValueError, match="numbers with units"):
        read_cells([form.format(number) for number in range(400, 430)])


@pytest.mark.parametrize(
    "form",
    ["AB {}", "Zone {}", "UAL{}", "RM {}", "E11.{}", "20{}-{}", "{}/2023", "47{}-01", "SKU-{}"],
)
def test_codes_stay_categories(read_cells, form):
    cells = [form.format(f"{number:02}", f"{number + 1:02}") for number in range(1, 23)]
    assert read_cells(cells) == cells


def test_a_late_season_shows_that_they_are_no_months(read_cells):
    assert read_cells(["2011-12"] * 10_000 + ["2012-13"])[0] == "2011-12"


def test_an_accounting_dash_is_zero(read_cells):
    assert read_cells([" $-   ", " $1,200.50 ", " $(3.00)", "$ -"]) == [0, 1200.5, -3, 0]
    assert read_cells(["1,50 €", " -   € "]) == [1.5, 0]
    assert_array_equal(read_cells(["$2", " $-   "], missing=["$-"]), [2, nan])


@pytest.mark.parametrize(
    "form", ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%A, %B %d, %Y", "%a, %d %b %Y"]
)
def test_months_and_named_days_are_dates(opened, read_cells, form):
    dates = [datetime.datetime(1999, 4, 1), datetime.datetime(2023, 1, 1)]
    cells = [date.strftime(form) for date in dates]
    assert read_cells(cells) == read_cells(cells, date_format="%d/%m/%Y") == dates
    assert opened(f'x,y\n"{cells[0]}",1\n').columns["x"].description.endswith(f"as {form}")
    with pytest.raises(ValueError, match="holds dates, but also 'soon'"):
        read_cells([*cells, "soon"])


def test_a_year_or_a_day_is_not_guessed(read_cells):
    with pytest.raises(ValueError, match=r"'Jan-23'.* --date-format %b-%y or --date-format %b-%d"):
        read_cells(["Jan-23", "Feb-24"])
    assert read_cells(["Jan-23"], date_format="%b-%y") == [datetime.datetime(2023, 1, 1)]
    assert read_cells(["Jan-23"], date_format="%b-%d")[0].day == 23


@pytest.mark.parametrize(
    "cells",
    [
        ["0 days 04:41:00", "-1 days +23:00:00.5", "3 days"],
        ["04:41:00", "31:32:00", "-1:30:00"],
        ["4:41:00", "1 day, 7:32:00"],
    ],
)
def test_durations(read_cells, cells):
    assert read_cells(cells) == list(map(pd.Timedelta, cells))


def test_a_given_format_describes_only_the_columns_that_use_it(opened):
    files = opened("a,b,c,y\n2023-01,2023-01-15,2023-01-15,1\n", date_format="%Y-%m")
    assert [files.columns[name].spelling for name in "ab"] == ["%Y-%m", "%Y-%m-%d"]
    files = opened("a,y\n2023-01-02,1\n", date_format="%Y-%d-%m")
    assert files.read()["a"].to_pylist() == [datetime.datetime(2023, 2, 1)]


@pytest.mark.parametrize("cells", [("2023-01", "Jan-23"), ("31:32:00", "USD 4.50")])
def test_a_model_of_such_text_as_categories_still_reads_it(tmp_path, cells):
    frame = pd.DataFrame({"a": [cells[0], None], "b": cells[1]}, dtype="category")
    tree = DecisionTreeRegressor(backend="reference").fit(frame, [1, 2])
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    assert tree.predict(path).tolist() == [1, 2]


SALES = "shop,n,y\na,1,10.4\nb,2,20.4\nc,,5\nd,4,30.4\n"


@pytest.mark.parametrize("last", ["Total,7,66.2", '"Grand Total",2.3,66.19\n,,\n', "SUM:,7,1"])
@pytest.mark.parametrize("drop", [(), "shop"])
def test_a_last_row_of_sums_is_refused(opened, last, drop):
    with pytest.raises(ValueError, match=r"last row of .*table\.csv holds the sums"):
        opened(SALES + last, drop=drop).read()


@pytest.mark.parametrize(("last", "n_rows"), [("Total,3,9", 5), ("e,7,66.2", 5), ("Total,7,", 4)])
def test_a_label_or_sums_alone_make_no_total(read, last, n_rows):
    assert len(read(SALES + last)) == n_rows


@pytest.mark.parametrize(
    "cells",
    [
        [f"{1000 + k}-WQ{letter}HJ" for k, letter in enumerate("BCDFG" * 6)],
        [f"{k}{letter}" for k, letter in enumerate("ABCDEF" * 6)],
        [f"QX {k}" if k % 4 == 0 else str(30_000 + k) for k in range(1, 40)],
        ["0", "1", "2", "3+"] * 5,
        ["09:00-12:00", "10:00-11:00"],
        ["16:9", "4:3"],
    ],
)
def test_codes_with_digits_are_categories(read_cells, cells):
    assert read_cells(cells) == cells


def test_repeated_notes_do_not_hide_that_most_cells_are_numbers(read_cells):
    cells = [f"see sheet {k // 8}" if k % 5 >= 3 else f"{k}.5" for k in range(10_000)]
    with pytest.raises(ValueError, match="'x' holds numbers, but also 'see sheet 0'"):
        read_cells(cells)


@pytest.mark.parametrize(
    ("labels", "kept"), [("EU NA AS", "EU NA AS"), ("Mild None NA Severe", "Mild None Severe")]
)
def test_a_class_may_be_called_na_or_none(opened, labels, kept):
    files = opened("x,y\n" + "".join(f"1,{label}\n" for label in labels.split()))
    assert files.read()["y"].to_pylist() == kept.split()
    assert ("'NA' as missing" in files.columns["y"].description) == (labels != kept)


def test_times_of_day_keep_their_offsets(read):
    times = read("t,y\n10:00:00+02:00,1\n10:00:00-0530,1\n01:00+02,1\n")["t"]
    assert_array_equal(times.cast("int64").to_numpy() / 3600e6, [8, 15.5, -1])


@pytest.mark.parametrize(
    ("form", "cell", "moment"),
    [
        ("%d.%m.%Y", "29.2.2024 12:05:06.1234567 am", "2024-02-29 00:05:06.123456"),
        ("%d%b%y:%H%M", "05JAN69:1230", "1969-01-05 12:30"),
        ("%Y%j", "2024366", "2024-12-31"),
        ("%-m/%-d/%Y %I.%M %p", "1/2/2024 12.30 PM", "2024-01-02 12:30"),
    ],
)
def test_given_date_formats(read_cells, form, cell, moment):
    assert read_cells([cell], date_format=form) == [pd.Timestamp(moment)]


@pytest.mark.parametrize("stray", ["29/02/2023", "31/04/2024", "01/13/2024", "01/01/2024 25:00"])
def test_a_date_that_the_calendar_lacks_is_refused(read_cells, stray):
    with pytest.raises(ValueError, match=f"holds dates, but also '{stray}'"):
        read_cells(["25/12/2023", "26/12/2023", stray])


def test_dates_in_an_unknown_form_do_not_become_categories(read_cells):
    with pytest.raises(ValueError, match="dates in an unknown form"):
        read_cells([f"2024-01-01 10:{minute} Europe/Oslo" for minute in range(10, 40)])


@pytest.mark.parametrize(
    "cells",
    [
        ["192.168.100.200", "10.20.30.101", "172.16.254.100"],
        ["192.168.100.200", "10.20.30.101", "172.16.254.100", "10.0.0.1", "::1"],
    ],
)
def test_ip_addresses_are_categories(read_cells, cells):
    assert read_cells(cells) == cells
    frame = pd.DataFrame({"x": cells})
    tree = DecisionTreeRegressor(backend="reference").fit(frame, range(len(cells)))
    assert tree._model.schema[0].kind == "categories"


def test_billions_are_not_taken_for_ip_addresses(read_cells):
    cells = ["1.200.100.150", "2.500.000.000", "3.000.000.000"]
    assert read_cells(cells) == [1_200_100_150, 2.5e9, 3e9]
    assert read_cells(cells[:1], numbers=["x"]) == [1_200_100_150]


@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_timestamps_keep_their_nanoseconds(tmp_path, read, zone):
    cells = [f"2024-03-01 12:00:00{end}{zone}" for end in ("", ".000000001", ".0000002", ".5")]
    content = "x,y\n" + "".join(f"{cell},{y}\n" for y, cell in enumerate([*cells, "NA"]))
    assert read(content)["x"].to_pylist() == [*map(pd.Timestamp, cells), None]
    frame = pd.DataFrame({"x": [*cells, None], "y": range(5)})
    for rows in (tmp_path / "table.csv", frame):
        DecisionTreeRegressor(backend="reference").fit(rows, "y").save(tmp_path / "model")
        tree = load(tmp_path / "model")
        for asked in (tmp_path / "table.csv", frame, frame.to_dict("records")):
            assert_array_equal(tree.predict(asked), range(5))
    with pytest.raises(ValueError, match="1678 to 2261"):
        tree.predict({"x": f"9999-12-31 00:00:00{zone}"})


def test_far_dates_are_read_beside_nanoseconds(read_cells):
    dates = read_cells(["2024-03-01 12:00:00.000001001", "9999-12-31"])
    assert dates == [datetime.datetime(2024, 3, 1, 12, 0, 0, 1), datetime.datetime(9999, 12, 31)]


def test_text_keeps_nanoseconds_for_a_model_of_stored_ones(read, tmp_path):
    cells = [f"2024-03-01 12:00:00.00000000{digit}" for digit in range(3)]
    frame = pd.DataFrame({"x": pd.to_datetime(cells)})
    tree = DecisionTreeRegressor(backend="reference").fit(frame, range(3))
    read("x,y\n" + "".join(f"{cell},0\n" for cell in cells))
    for rows in (tmp_path / "table.csv", [{"x": cell} for cell in cells]):
        assert_array_equal(tree.predict(rows), range(3))
