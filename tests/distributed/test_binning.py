from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import futures_of
from numpy.testing import assert_array_equal

from fasttree import bin_table
from fasttree.data import column_summary
from fasttree.data.conform import conform_table
from fasttree.data.files import open_files
from fasttree.distributed import bin_on_cluster, parts
from tests.support.parted import assert_same_bins, awkward_frame

FRAME = awkward_frame()
X = FRAME.iloc[:, :5].to_numpy()


def test_an_array_keeps_its_row_chunks():
    rows = (7, 0, 5000, len(X) - 5007)
    table = bin_table(da.from_array(X, chunks=(rows, 2)))
    assert_same_bins(table, bin_table(X))
    assert table.bins.codes.chunks == (rows, (5,))
    chunks = [future.result() for future in futures_of(table.bins.codes)]
    assert [chunk.flags.c_contiguous for chunk in chunks] == [True] * 4


@pytest.mark.parametrize("second_pass", [[], ["rare"]])
def test_a_long_tail_is_cut_again(second_pass):
    rows = FRAME[second_pass].assign(tail=FRAME["long"] ** 0.6).to_numpy()
    assert_same_bins(bin_table(da.from_array(rows, chunks=5000)), bin_table(rows))


def test_chunks_of_unknown_size():
    lazy = da.from_array(X, chunks=(2000, 3))
    found = bin_table(lazy[lazy[:, 0] > 0], 256, categorical_features=[4])
    assert_same_bins(found, bin_table(X[X[:, 0] > 0], 256, categorical_features=[4]))


def test_a_frame_with_empty_partitions_and_unknown_categories():
    lazy = dd.from_pandas(FRAME, npartitions=9).astype({"town": "category"})
    kept = FRAME[FRAME["sorted"] > -0.7]
    table = bin_table(lazy[lazy["sorted"] > -0.7], drop="wild", targets="count")
    assert 0 in table.bins.codes.chunks[0]
    assert_same_bins(table, bin_table(kept.drop(columns=["wild", "count"])))
    assert_array_equal(table.targets["count"].compute(), kept["count"])


@pytest.mark.parametrize("max_counted", [100, 10_000])
def test_decimals_and_dates_that_dask_turned_into_text(monkeypatch, max_counted):
    monkeypatch.setattr(column_summary, "_LEVELS_COUNTED", (max_counted, max_counted))
    days = pd.date_range("2024-01-01", periods=300).date
    frame = pd.DataFrame({"price": [Decimal(cents) / 100 for cents in range(300)], "day": days})
    assert_same_bins(bin_table(dd.from_pandas(frame, npartitions=3)), bin_table(frame))


def test_an_earlier_schema_is_kept():
    schema = bin_table(FRAME[-99:]).schema
    found = bin_on_cluster(dd.from_pandas(FRAME, npartitions=2), schema=schema)
    assert_same_bins(found, bin_table(conform_table(schema, FRAME, "")))
    with pytest.raises(ValueError, match="feature names should match"):
        bin_on_cluster(dd.from_pandas(FRAME.iloc[:, ::-1]), schema=schema)


@pytest.mark.parametrize("target", [None, "town"])
def test_workers_read_files(tmp_path, monkeypatch, target):
    monkeypatch.setattr(parts, "_MIN_CELLS_PER_FILE_PART", 1)
    FRAME.to_parquet(tmp_path / "rows.parquet", row_group_size=4000)
    files = open_files(tmp_path / "rows.parquet", target=target)
    table = bin_on_cluster(files, targets=["town", "count"])
    rows = FRAME.dropna(subset=target) if target else FRAME
    assert_same_bins(table, bin_table(rows.drop(columns=["town", "count"])))
    assert table.targets["town"].chunks[0] == table.bins.codes.chunks[0]
    assert [town or "" for town in table.targets["town"].compute()] == [*rows["town"].fillna("")]
    assert_array_equal(table.targets["count"].compute(), rows["count"], strict=True)


@pytest.mark.parametrize(
    ("lazy", "message"),
    [(da.ones(3), "Expected 2D array"), (dd.from_pandas(FRAME[:0]), "0 sample")],
)
def test_what_is_no_table_is_refused(lazy, message):
    with pytest.raises(ValueError, match=message):
        bin_table(lazy)
