import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fasttree.data.files import open_files


def read_together(folder, *columns, **options):
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"x": column}), folder / f"{number}.parquet", **options)
    return open_files(folder).read()["x"]


def test_int96_dates_do_not_wrap(tmp_path):
    dates = [datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31, 1, 2, 3, 4)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    assert read_together(tmp_path, dates, **options).to_pylist() == dates


@pytest.mark.parametrize("zones", [("UTC", "+00:00"), ("UTC", None), ("Asia/Tokyo", "UTC")])
def test_files_may_differ_in_their_zones(tmp_path, zones):
    first, second = pa.timestamp("ms", zones[0]), pa.timestamp("us", zones[1])
    dates = read_together(tmp_path, pa.array([1], first), pa.array([2], second))
    assert (dates.cast("int64").to_pylist(), dates.type.tz) == ([1000, 2], zones[0])


def test_a_local_zone_is_not_joined_with_none(tmp_path):
    columns = (pa.array([1], pa.timestamp("ms", zone)) for zone in ("Asia/Tokyo", None))
    with pytest.raises(ValueError, match=r"'x' .* with and without a time zone"):
        read_together(tmp_path, *columns)


def test_unsigned_integers_do_not_wrap_beside_signed_ones(tmp_path):
    column = read_together(tmp_path, pa.array([2**63], "uint64"), pa.array([-1], "int8"))
    assert column.to_pylist() == [2**63, -1]


def test_a_date_too_late_for_the_finest_unit_is_refused(tmp_path):
    with pytest.raises(ValueError, match="column 'x'"):
        read_together(tmp_path, [datetime.date(9999, 1, 1)], pa.array([1], pa.timestamp("ns")))
