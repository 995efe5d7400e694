"""The values that a table keeps of its lossy features."""

import errno
import os
import pickle
import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import BinnedTable, DecisionTreeRegressor, bin_table
from fasttree.binning import scratch, values
from fasttree.binning.build import bin_in_process
from fasttree.binning.edges import sample_rows
from fasttree.data import mapped, resident
from fasttree.data.streams import Stream

N_ROWS = 12_000
UNSAMPLED = np.setdiff1d(np.arange(N_ROWS), sample_rows(N_ROWS, 255))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def make_rows():
    random = np.random.default_rng(0)
    X = np.zeros((N_ROWS, 7))
    X[:, 0] = random.normal(size=N_ROWS)
    X[:, 1] = random.integers(5, size=N_ROWS)
    X[:, 2:5] = random.integers(10_000, size=(N_ROWS, 3))
    X[UNSAMPLED[-1], 3] = 0.1  # Only this late row needs float64.
    X[UNSAMPLED, 5] = UNSAMPLED  # The sample takes it for lossless.
    X[:, 6] = random.normal(size=N_ROWS).astype(np.float32)
    X[:300, 6] = np.tile([np.nan, np.inf, -np.inf], 100)
    return X


X = make_rows()
TYPES = ["float64", None, "float32", "float64", "float32", "float32", "float32"]


def assert_holds(table, rows):
    assert [v if v is None else v.dtype.name for v in table.lossy_values] == TYPES
    assert_array_equal(table.rows(0, len(table)), rows)


def is_mapped(vector):
    return resident._read_only_map(vector) is not None


@pytest.fixture(params=["memory", "file"])
def on_disk(request, monkeypatch, tmp_path):
    """Whether copies of values go to a file. The temporary folder must be left empty."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(values, "_ROWS_PER_RUN", 5000)
    monkeypatch.setattr(values, "_ROWS_TAKEN_AT_ONCE", 1000)
    monkeypatch.setattr(scratch, "_ROWS_MOVED_AT_ONCE", 3000)
    if request.param == "file":
        monkeypatch.setattr(scratch, "_MAX_SHARE_OF_MEMORY", 0)
        monkeypatch.setattr(resident, "_SMALL_BYTES", 0)
    yield request.param == "file"
    assert not list(folder.iterdir())


@pytest.fixture
def parquet(tmp_path):
    paths = [tmp_path / f"{number}.parquet" for number in range(3)]
    for path, rows in zip(paths, np.split(X, [10, 7000]), strict=True):
        pd.DataFrame(rows, columns=list("abcdefg")).to_parquet(path)
    return paths


# ---- Where they come from


def values_in_fit(rows):
    return bin_in_process(rows, "auto", n_threads=2, backend="cpu").lossy_values


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int64])
def test_a_fit_views_an_array(dtype, order):
    rows = np.array(X[:, 1:5], dtype, order=order)
    lossless, *lossy = values_in_fit(rows)
    assert lossless is None
    assert all(np.shares_memory(vector, rows) for vector in lossy)
    assert_array_equal(lossy, rows.T[1:])


def test_a_fit_views_a_frame_and_copies_only_what_it_cannot_view():
    plain = X[:, 0].copy()
    chunked = pa.chunked_array(np.split(X[:, 2], 2))
    times = X[:, 4].astype(np.int64).astype("datetime64[s]")
    viewed, *copied = values_in_fit(pa.table({"a": plain, "b": chunked, "c": times}))
    assert np.shares_memory(viewed, plain)
    assert_array_equal(copied, X.T[[2, 4]])


@pytest.mark.parametrize("dtype", [np.float16, ">f8", np.longdouble])
def test_types_that_kernels_cannot_read_are_converted(dtype):
    rows = X[:, :1].astype(dtype)
    (vector,) = values_in_fit(rows)
    assert vector.dtype in (np.float32, np.float64)
    assert_array_equal(vector, rows[:, 0])


def test_masked_cells_are_nan():
    (vector,) = values_in_fit(np.ma.masked_less(X[:, :1], 0))
    assert_array_equal(vector, np.where(X[:, 0] < 0, np.nan, X[:, 0]))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array])
def test_a_table_owns_its_values(form, on_disk):
    rows = X.copy()
    table = bin_table(form(rows), n_jobs=2)
    rows[:] = 0
    assert_holds(table, X)
    vector = table.lossy_values[0]
    assert vector.flags.c_contiguous and not vector.flags.writeable
    assert is_mapped(vector) == on_disk


def test_streams_write_their_values_in_no_further_pass(parquet, on_disk, monkeypatch, tmp_path):
    def iterate(stream, features):
        passes.append(list(features))
        return plain_iterate(stream, features)

    plain_iterate = Stream.iterate
    monkeypatch.setattr(Stream, "iterate", iterate)
    monkeypatch.setattr(mapped, "_BLOCK_BYTES", 100_000)
    np.save(tmp_path / "rows.npy", X)
    for source in (parquet, np.load(tmp_path / "rows.npy", mmap_mode="r")):
        passes = []
        bin_table(source, 255)
        passes_for_bins, passes = passes, []
        table = bin_table(source)
        assert passes == passes_for_bins and passes[-1] == [5]
        assert_holds(table, X)
        assert is_mapped(table.lossy_values[5]) == on_disk


def test_a_number_for_max_bins_keeps_no_values():
    table = bin_table(X)
    assert bin_table(X, 255).lossy_values is bin_table(table, 255).lossy_values is None
    assert bin_table(table) is table
    assert repr(table).endswith("1 lossless, 6 with values, max_bins=255)")
    assert repr(bin_table(table, 255)).endswith("1 lossless, max_bins=255)")


# ---- Where they go


@pytest.mark.parametrize("rows", [slice(5, -9), slice(None, None, -3), [7, 7, -1], X[:, 0] > 0])
def test_selected_rows_keep_their_values(rows, on_disk):
    table = bin_table(X)
    assert_holds(table[rows], X[rows])
    assert_array_equal(table.columns(np.array([9, 4]), np.array([1, 3])), X[[9, 4]].T[[1, 3]])
    is_view = np.shares_memory(table[rows].lossy_values[0], table.lossy_values[0])
    assert is_view == (isinstance(rows, slice) and not rows.step)


def test_pickles_hold_the_values_once(on_disk, tmp_path):
    table = bin_table(X)
    assert_holds(table, X)
    pickled = pickle.dumps(table)
    assert len(pickled) < 1.2 * N_ROWS * (7 + 2 * 8 + 4 * 4)
    assert_holds(pickle.loads(pickled), X)
    joblib.dump(table, tmp_path / "table")
    assert_holds(joblib.load(tmp_path / "table", mmap_mode="r"), X)


def test_joblib_workers_read_the_values(on_disk, tmp_path):
    saved = bin_table(X, out=tmp_path / "rows.bins")
    tables = [bin_table(X)[3:], saved[3:], saved[:2:-1]]
    read = joblib.delayed(BinnedTable.rows)
    parallel = joblib.Parallel(2, backend="loky", max_nbytes=1000, temp_folder=tmp_path)
    found = parallel(read(table, 0, N_ROWS - 3) for table in tables)
    assert_array_equal(found, [X[3:], X[3:], X[:2:-1]])


# ---- The temporary file


def open_files_in(folder):
    links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [link for link in links if link.startswith(str(folder))]


@on_linux
@pytest.mark.parametrize("on_disk", ["file"], indirect=True)
def test_the_file_goes_with_the_table_or_with_an_interruption(parquet, on_disk, monkeypatch):
    table = bin_table(parquet)
    assert len(open_files_in(tempfile.tempdir)) == 1
    del table
    assert not open_files_in(tempfile.tempdir)

    def interrupt(*arguments):
        assert open_files_in(tempfile.tempdir)
        raise KeyboardInterrupt

    monkeypatch.setattr(scratch.ScratchColumns, "widen", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bin_table(parquet)
    assert not open_files_in(tempfile.tempdir)


@pytest.mark.parametrize("on_disk", ["file"], indirect=True)
def test_too_little_disk_is_refused_with_the_size(parquet, on_disk, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(OSError, match=r"192,000 bytes in .*temporary.*100,000 are free.*TMPDIR"):
        bin_table(parquet)


@on_linux
@pytest.mark.parametrize("on_disk", ["file"], indirect=True)
def test_a_disk_that_fills_up_meanwhile_is_an_error(parquet, on_disk, monkeypatch):
    def fill_disk(columns, *arguments):
        plain_add(columns, *arguments)
        with open("/dev/full", "wb") as full:
            os.dup2(full.fileno(), columns._file.fileno())

    plain_add = values.add_columns
    monkeypatch.setattr("fasttree.binning.passes.add_columns", fill_disk)
    with pytest.raises(OSError, match=r"no room.*max_bins=255") as caught:
        bin_table(parquet)
    assert caught.value.errno == errno.ENOSPC


@on_linux
@pytest.mark.parametrize(
    ("kind", "variable", "expected"),
    [("tmpfs", "", "/var/tmp"), ("tmpfs", "/tmp", "/tmp"), ("ext4", "", "/tmp")],
)
def test_a_ram_disk_is_avoided_unless_it_was_asked_for(kind, variable, expected, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    monkeypatch.setenv("TMPDIR", variable)
    monkeypatch.setattr(os, "access", lambda *arguments: True)
    monkeypatch.setattr(Path, "read_bytes", lambda _: f"none /tmp {kind} rw 0 0\n".encode())
    assert scratch.temporary_folder() == Path(expected)


# ---- Resident pages


def count_resident_bytes(vector):
    """Of the map that a vector lies in."""
    is_its_map = False
    for line in Path("/proc/self/smaps").read_text().splitlines():
        name, value, *_ = line.split()
        if not name.endswith(":"):
            first, stop = (int(address, 16) for address in name.split("-"))
            is_its_map = first <= vector.ctypes.data < stop
        elif is_its_map and name == "Rss:":
            return 1024 * int(value)
    raise LookupError


@on_linux
@pytest.mark.parametrize("on_disk", ["file"], indirect=True)
def test_no_pages_stay_after_a_shallow_fit_or_a_prediction(on_disk):
    table = bin_table(X)
    model = DecisionTreeRegressor(max_depth=4).fit(table, X[:, 0])
    assert count_resident_bytes(table.lossy_values[0]) == 0
    model.predict(table)
    assert count_resident_bytes(table.lossy_values[0]) == 0
    assert_holds(table, X)


@on_linux
def test_pages_are_released_while_they_are_read_unless_they_may_hold_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(resident, "_SMALL_BYTES", 0)
    monkeypatch.setattr(resident, "_RESIDENT_BYTES", 1 << 20)
    np.save(tmp_path / "ones.npy", np.ones(1 << 20))
    ones, changed = (np.load(tmp_path / "ones.npy", mmap_mode=mode) for mode in "rc")
    changed[:] = 2

    def is_released_after_reading():
        with resident.limiting_resident([ones, changed]):
            assert ones.sum() == len(ones)
            time.sleep(0.05)
            return count_resident_bytes(ones) <= ones.nbytes // 2

    # Pages that are read during a release count as other files' pages, so one try can miss.
    assert any(is_released_after_reading() for _ in range(100))
    assert (changed == 2).all()
