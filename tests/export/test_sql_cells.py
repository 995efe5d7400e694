"""A query reads a column as the fit did, or stops with an error that names it."""

import csv
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fasttree import DecisionTreeRegressor
from fasttree.data.files import Reading, open_files

DATABASE_ERRORS = (sqlite3.Error, duckdb.Error)


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Kolkata'")  # No result may depend on it.
        yield connection


@pytest.fixture(params=["duckdb", "sqlite"])
def dialect(request):
    return request.param


@pytest.fixture
def predict(dialect, duck):
    """Predict cells of the column `v`, which is also a name that queries use for themselves."""

    def predict(model, cells):
        query = model.to_sql(dialect=dialect)
        if dialect == "duckdb":
            duck.register("data", pa.table({"v": cells}))
            return [value for (value,) in duck.execute(query).fetchall()]
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE TABLE data (v)")
            database.executemany("INSERT INTO data VALUES (?)", [[cell] for cell in cells])
            return [value for (value,) in database.execute(query)]

    return predict


@pytest.fixture
def write(tmp_path):
    def write(cells):
        with open(path := tmp_path / "rows.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("v", "y"), *((cell, y) for y, cell in enumerate(cells))])
        return path

    return write


def fit(X, y="y"):
    return DecisionTreeRegressor(backend="reference").fit(X, y)


COLUMNS = {
    "padded": [" Private", "State ", "\u00a0Self\t", "caf\u0065\u0301", "a\u00a0b", " ?"],
    "booleans": ["true", "FALSE ", ""],
    "plain": ["1", " 2.5", "-3e2", "inf", "-Infinity", "N/A"],
    "grouped": ["1,234.5", "12,34,567", "1 000", "7'000.25", "0.5", "\u22125", "(7)", "9-", "null"],
    "commas": ["1.234,5", "0,25", "-3,5", "1\u202f000", "NA"],
    "money": ["$1,200.50", "-$3", "($4.00)", "$ 7", "$-", "12", "?"],
    "euros": ["1.200,50 €", "3,5€", "-7 €", ""],
    "per cent": ["12%", "0.7 %", "0", "-150%", ""],
    "iso": [
        "2020-01-01",
        "2020-01-01 9:05",
        " 2020-01-01T10:00:00.25",
        "1969-12-31 23:59:59",
        "NaT",
    ],
    "zones": [
        *("2024-01-01 10:00:00+00", "2024-01-01T10:00+05:30", "2024-01-01 10:00:00.5-0800"),
        *("2024-01-01 07:00:00 UTC", "2024-01-01T12:00:00Z", ""),
    ],
    "day first": ["13/01/2020", "1/2/2020", "02/01/2020 10:30", "2020-01-20", "NA"],
    "month first": ["01-13-68", "2-1-69", "01-02-20", ""],
    "times of day": ["9:05", "10:00:00.5", "23:59:59", ""],
}
ONLY_IN_DUCKDB = {
    "named months": ["Jan 5, 2020", "Feb 13, 2020 3:04 PM", "Feb 13, 2020", ""],
    "months": ["Jan 2020", "Mar 2020", "Feb 2021"],
    "durations": ["1 days 02:00:00", "0 days 00:00:01.5", "3 days", ""],
}


@pytest.mark.parametrize("name", COLUMNS | ONLY_IN_DUCKDB)
def test_the_text_of_the_fitted_file_is_read_alike(name, dialect, predict, write):
    cells = (COLUMNS | ONLY_IN_DUCKDB)[name]
    model = fit(write(cells))
    assert model.get_n_leaves() == len(cells)
    if dialect == "sqlite" and name in ONLY_IN_DUCKDB:
        with pytest.raises((ValueError, sqlite3.Error), match=r"Column '+v'+ holds"):
            predict(model, cells)
    else:
        assert predict(model, cells) == list(range(len(cells)))
        assert predict(model, [cells[0], None]) == [0, model.predict(write([""]))[0]]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("plain", "many"),
        ("plain", "1_000"),
        ("grouped", "1,5"),
        ("grouped", "0,500"),
        ("grouped", "1.234,567"),
        ("grouped", "-"),
        ("commas", "1.5"),
        ("money", "€5"),
        ("per cent", "0.5"),
        ("booleans", "maybe"),
        ("iso", "2020-02-31"),
        ("iso", "01/02/2020"),
        ("iso", "2020-01-01 10:00+02:00"),
        ("zones", "2024-01-01 10:00 EST"),
        ("zones", "2024-01-01 10:00"),
        ("times of day", "10:00+02:00"),
        ("day first", "01/13/2020"),
        ("day first", "13/01/20"),
    ],
)
def test_text_that_the_model_refuses_stops_the_query(name, cell, predict, write):
    model = fit(write(COLUMNS[name]))
    with pytest.raises(ValueError, match="'v'"):
        model.predict(write([COLUMNS[name][0], cell]))
    with pytest.raises(DATABASE_ERRORS, match=r"Column '+v'+ holds"):
        predict(model, [cell])


def test_a_number_that_means_missing_does_so_in_any_type(predict, write):
    model = fit(open_files(write(["5", "-999", "-1000"]), Reading(missing=["-999"])))
    for cells in (["5", "-999.0", None, "-1000"], [5, -999, None, -1000]):
        assert predict(model, cells) == [0, 1, 1, 2]


def test_missing_text_is_no_pooled_level(predict, write):
    model = DecisionTreeRegressor(max_bins=2, backend="reference")
    model.fit(write(["a", "a", "b", "c", "NA"]), "y")
    assert predict(model, [" a", "new", "NA", None]) == [0.5, 2.5, 4, 4]


def test_levels_that_the_database_stored_as_numbers_are_found(predict):
    levels = pd.Categorical(["007", "1.50", "2", "3", "3.0", None])
    model = fit(pd.DataFrame({"v": levels}), np.arange(6))
    assert predict(model, [7, 1.5, 2.0, 8]) == [0, 1, 2, 5]
    with pytest.raises(DATABASE_ERRORS, match="several categories"):
        predict(model, [3])


def test_levels_that_the_database_stored_as_text_are_found(predict):
    model = fit(pd.DataFrame({"v": pd.Categorical([10, 20, None])}), np.arange(3))
    assert predict(model, ["10", "20.0", "30"]) == [0, 1, 2]


def test_yes_and_no_that_duckdb_reads_as_booleans(duck, write):
    model = fit(path := write(["Yes", "No", ""]))
    duck.read_csv(str(path)).create_view("answers")
    assert duck.table("answers").types[0] == "BOOLEAN"
    assert duck.execute(model.to_sql("answers")).fetchall() == [(0,), (1,), (2,)]


def test_dates_without_a_zone_are_refused_after_a_fit_on_local_ones(predict):
    dates = pd.date_range("2024", periods=2, freq="h", tz="Europe/Paris")
    model = fit(pd.DataFrame({"v": dates}), [0, 1])
    assert predict(model, ["2023-12-31 23:00:00Z", "2024-01-01 01:00:00+01"]) == [0, 1]
    with pytest.raises(DATABASE_ERRORS, match="time zone other than UTC"):
        predict(model, ["2024-01-01 01:00:00"])


@pytest.mark.parametrize("zone", [None, "UTC", "America/Lima"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_duckdb_takes_timestamps_of_every_unit_and_zone(duck, unit, zone):
    column = pa.array([-2, -1, 0, 1, 2, None], pa.timestamp(unit, zone))
    duck.register("data", X := pa.table({"v": column}))
    query = fit(X, np.arange(6)).to_sql()
    assert duck.execute(query).fetchall() == [(number,) for number in range(6)]


def test_text_keeps_the_nanoseconds_that_the_fit_kept(predict, write):
    cells = [f"2024-03-01 12:00:00.{decimals}" for decimals in ("0", "000000001", "0000002", "5")]
    assert predict(fit(write(cells)), cells) == [0, 1, 2, 3]
