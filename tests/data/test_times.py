import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory

UNITS = ["s", "ms", "us", "ns"]
DAYS = np.array(["2024-03-31", "NaT", "1969-12-30"], "M8[D]")
NOW = 1_760_000_000 * 10**9
LIBRARIES = [
    lambda table: table,
    lambda table: pa.concat_tables([table[:1], table[1:]]),
    pl.from_arrow,
    lambda table: table.to_pandas(),
    lambda table: table.to_pandas().astype(object),
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
]


def frame(values, dtype=None):
    column = pa.array(values)
    return pa.table({"t": column.cast(dtype) if dtype else column})


def read(table):
    return table.rows(0, len(table))[:, 0]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "dtype", [pa.date32(), pa.date64(), *map(pa.timestamp, UNITS), pa.timestamp("ms", "UTC")]
)
def test_the_same_dates_give_the_same_numbers(library, dtype):
    table = table_from_memory(library(frame(DAYS, dtype)))
    assert_array_equal(read(table), [19813, nan, -2])
    assert table.schema == table_from_memory(frame(DAYS)).schema
    assert (table.schema[0].kind, table.schema[0].unit) == ("dates", "D")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([datetime.timedelta(seconds=-90), None, datetime.timedelta(days=1)], "durations"),
        ([datetime.time(0, 1, 30), None, datetime.time(12)], "times of day"),
    ],
)
def test_durations_and_times_of_day(library, values, kind):
    table = table_from_memory(library(frame(values)))
    assert_array_equal(read(table), [-90, nan, 86400] if kind == "durations" else [90, nan, 43200])
    assert (table.schema[0].kind, table.schema[0].unit) == (kind, "s")


@pytest.mark.parametrize("dtype", ["M8[Y]", "M8[M]", ">M8[D]", "M8[h]", "M8[ns]"])
def test_arrays(dtype):
    X = np.array([["1971"], ["NaT"], ["1970"]], "M8[Y]").astype(dtype)
    assert_array_equal(read(table_from_memory(X)), [365, nan, 0])
    assert_array_equal(read(table_from_memory(np.ma.MaskedArray(X, [1, 0, 0]))), [nan, nan, 0])


def test_periods_are_their_first_days():
    months = pd.DataFrame({"t": pd.period_range("1970-01", periods=2, freq="M")})
    assert_array_equal(read(table_from_memory(months)), [0, 31])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("step", [1, 10**6, 86_400 * 10**9])
def test_neither_unit_nor_zone_changes_a_number(library, step):
    fitted = frame(NOW // step * step + np.arange(3) * step, pa.timestamp("ns", "Europe/Paris"))
    schema = table_from_memory(fitted).schema
    seconds = frame([NOW // 10**9 + 7, None, 5, -(10**9)], pa.timestamp("s", "UTC"))["t"]
    expected = read(conform_table(schema, frame(seconds), "m"))
    assert expected[0] > expected[2] > expected[3]
    for unit, zone in zip(
        UNITS, ["Asia/Tokyo", "UTC", "America/Lima", "Europe/Paris"], strict=True
    ):
        later = library(frame(seconds, pa.timestamp(unit, zone)))
        assert_array_equal(read(conform_table(schema, later, "m")), expected)


def test_dates_beyond_the_range_of_the_fitted_unit():
    schema = table_from_memory((NOW + np.arange(3)).view("M8[ns]")[:, None]).schema
    far = np.array([["0001-01-01"], ["9999-12-31"]], "M8[D]")
    expected = [float(int(day) * 86_400 * 10**9 - NOW - 1) for day in far.view("i8")[:, 0]]
    assert_array_equal(read(conform_table(schema, far, "m")), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("others", [[], [0], [-(2**63) + 9, 5, 2**63 - 1]])
def test_nanoseconds_stay_apart(library, others):
    ticks = np.sort(np.array([*others, *range(NOW, NOW + 50)]))
    assert (np.diff(read(table_from_memory(library(frame(ticks, pa.timestamp("ns")))))) > 0).all()


def test_nanoseconds_that_no_offset_keeps_apart_give_a_warning():
    with pytest.warns(UserWarning, match="'t' of X spans too long"):
        table_from_memory(frame([0, 1, NOW, NOW + 1], pa.timestamp("ns")))


@pytest.mark.parametrize("zones", [(None, "Asia/Tokyo"), ("Asia/Tokyo", None)])
def test_a_local_zone_on_one_side_only_is_refused(zones):
    fitted, given = (frame(DAYS, pa.timestamp("s", zone)) for zone in zones)
    with pytest.raises(ValueError, match=r"'t' of X has .* time zone"):
        conform_table(table_from_memory(fitted).schema, given, "m")
