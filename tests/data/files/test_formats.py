"""Which files are read, as which format, and without which columns."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest

from fasttree.data.files import Reading, open_files

TEXT = b"x,y\n1,2\n"
FRAME = pd.DataFrame({"x": [1.5, 2.5], "y": [3, 4]})


@pytest.mark.parametrize(
    "content",
    [
        bz2.compress(TEXT, 1),
        bz2.compress(TEXT[:5], 5) + bz2.compress(TEXT[5:]),
        gzip.compress(TEXT[:5]) + gzip.compress(TEXT[5:]),
        b"\x50\x2a\x4d\x18\0\0\0\0" + pa.compress(TEXT, "zstd", asbytes=True),
        *(name + TEXT[1:] for name in (b"PAR1", b"ARROW1", b"BZh9", b"ORC", b"[kg]")),
    ],
    ids=range(9),
)
def test_only_a_whole_signature_counts(tmp_path, content):
    (path := tmp_path / "a").write_bytes(content)
    assert open_files(path).read()["y"].to_pylist() == [2]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def write_zip(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.csv", TEXT)


def write_tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def make_database():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (x, y)")
    content = database.serialize()
    database.close()
    return content


OTHER_FORMATS = {
    "ARFF": b"% made up\n\n@RELATION r\n@attribute y numeric\n@data\n1\n",
    "JSON": FRAME.to_json(orient="records", indent=2).encode(),
    "is JSON": gzip.compress(FRAME.to_json(orient="records", lines=True).encode()),
    "HTML": FRAME.to_html().encode(),
    "pickle": pickle.dumps(FRAME),
    "SQLite": make_database(),
    "NumPy": written(lambda buffer: np.save(buffer, FRAME.to_numpy())),
    "zip": written(write_zip),
    "tar": written(write_tar),
    "xz": lzma.compress(TEXT),
    "xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "Parquet inside gzip": gzip.compress(FRAME.to_parquet()),
    "as gzip": gzip.compress(TEXT * 9)[:-12],
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_bytes(OTHER_FORMATS[name])
    with pytest.raises(ValueError, match=name):
        open_files("a.csv", target="y")


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pyarrow.feather.write_feather])
@pytest.mark.parametrize("names", [[None], ["id"], [None, None], ["id", None]])
def test_a_saved_index_is_no_feature_unless_it_is_named(tmp_path, write, names):
    index = pd.MultiIndex.from_arrays([[9, 4, 5]] * len(names), names=names)
    write(FRAME.iloc[[0, 1, 1]].set_index(index), path := tmp_path / "a")
    files = open_files(path)
    assert files.names == ["x", "y"] and len(files.left_out) == len(names)
    if "id" in names:
        assert "id" in open_files(path, target="id").names
        assert "id" in open_files(path, Reading(numbers="id")).names


def test_the_index_that_dask_saves_is_no_feature(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    dd.from_pandas(FRAME, npartitions=2).to_parquet(tmp_path / "a", compute=False).compute(
        scheduler="sync"
    )
    assert open_files(tmp_path / "a").read().to_pydict() == FRAME.to_dict("list")


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.csv", "*/*", "year=*/*.csv"])
def test_a_pattern_reads_what_its_folder_does(tmp_path, pattern):
    names = ["year=1/a.csv", "year=1/notes.md", "_temporary/a.csv", "year=1/_b.csv", "../c/a.csv"]
    for name in names:
        (path := tmp_path / "_t" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(TEXT)
    (tmp_path / "_t" / "year=2").symlink_to(tmp_path / "c")
    table = open_files(tmp_path / "_t" / pattern).read()
    assert table.to_pydict() == {"x": [1, 1], "y": [2, 2], "year": [1, 2]}


def test_a_packed_table_is_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXT)
    (tmp_path / "b.csv.xz").write_bytes(lzma.compress(TEXT))
    with pytest.raises(ValueError, match="an xz file"):
        open_files(tmp_path)


@pytest.mark.parametrize("source", ["", "**/*.parquet", "data", "data/a.parquet"])
@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_files_that_a_log_may_have_removed_are_not_read(tmp_path, source, log, name):
    for path in (tmp_path / log, tmp_path / "data" / "a.parquet"):
        path.parent.mkdir()
        FRAME.to_parquet(path)
    with pytest.raises(ValueError, match=f"{name} table"):
        open_files(tmp_path / source)


def save_workbook(path, merged=(), **sheets):
    pytest.importorskip("python_calamine")
    workbook = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    workbook.save(path)
    return path


def test_a_workbook_keeps_its_values(tmp_path):
    columns = {
        "x": [3.125, 1 / 3],
        "mass": [3.125, 2.0],
        "text": ['a;"b"\nc', "007"],
        "flag": [True, False],
        "day": [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 2, 1, 18, 30)],
        "clock": [datetime.time(9, 30), datetime.time(18)],
        "wait": [datetime.timedelta(hours=31), datetime.timedelta(minutes=5)],
    }
    first, second = zip(*columns.values(), strict=True)
    rows = [["Title"], [], list(columns), first, [], second]
    path = save_workbook(tmp_path / "a", notes=[["Read me"]], rows=rows)
    files = open_files(path, Reading(text="text", decimal="comma"), target="x")
    (part,) = pickle.loads(pickle.dumps(files.parts()))
    assert part.read().to_pydict() == columns


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [[], [None, "Title"], [None, "x", "y"], [None, "a", 1], [None, None, 2]]
    path = save_workbook(tmp_path / "a.xlsx", ["B2:C2", "B4:B5"], rows=rows)
    assert open_files(path, target="y").read().to_pydict() == {"x": ["a", "a"], "y": [1, 2]}


def test_a_sheet_is_not_guessed(tmp_path):
    path = save_workbook(
        tmp_path / "a.xlsx", old=[["x", "y"], [1, 2]], new=[["x", "y"], [], [3, 4]]
    )
    with pytest.raises(ValueError, match=r"sheets 'old', 'new'\. Choose one with --sheet"):
        open_files(path, target="y")
    with pytest.raises(ValueError, match="no sheet 'other'"):
        open_files(path, Reading(sheet="other"))
    assert open_files(path, Reading(sheet="new")).read().to_pylist() == [{"x": 3, "y": 4}]
