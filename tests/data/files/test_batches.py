import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree.data.conform import conform_table
from fasttree.data.files import Reading, open_files
from fasttree.data.in_memory import table_from_memory


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "small": rng.normal(size=60).astype("f4"),
            "wide": np.where(rng.random(60) < 0.2, nan, rng.normal(size=60)),
            "count": pd.array([1, None, 3] * 20, "Int16"),
            "flag": rng.random(60) < 0.5,
            "city": rng.choice(["Oslo", "Zürich", "a,b", 'say "c"\nd', None], 60),
            "size": pd.Categorical(
                ["S"] * 30 + ["XL", None, "M"] * 10, ["S", "M", "L", "XL"], True
            ),
            "day": pd.date_range("2024-01-01", periods=60),
            "moment": pd.date_range("2024-01-01", periods=60, freq="61min", tz="Europe/Oslo"),
            "clock": [datetime.time(9, minute) for minute in range(60)],
            "wait": pd.to_timedelta(np.arange(60), "h"),
            "price": [Decimal(cents) / 100 for cents in range(60)],
        }
    )


def numbers(table):
    return table.rows(0, len(table))


def assert_same(ours, theirs):
    ours, theirs = table_from_memory(ours), table_from_memory(theirs)
    assert ours.schema == theirs.schema
    assert_array_equal(numbers(ours), numbers(theirs))


def write_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "polars": lambda frame, path: (
        pl.from_pandas(frame)
        .with_columns(pl.col("size").cast(pl.String).cast(pl.Enum(["S", "M", "L", "XL"])))
        .write_parquet(path, row_group_size=7)
    ),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=7),
    "stream": write_stream,
}


@pytest.mark.parametrize("form", WRITERS)
def test_typed_files_mean_what_their_frames_mean(tmp_path, frame, form):
    WRITERS[form](frame, path := tmp_path / "table.data")
    files = open_files(path)
    assert_same(files.read(), frame)
    assert files.n_rows == (None if form == "stream" else 60)
    _, kept = next(files.batches_keeping(["size", "city", "small"]))
    assert kept.schema.types == [pa.string(), pa.string(), pa.float32()]
    assert files.columns["small"].type == pa.float32()
    batches = list(files.batches(n_rows=9))
    assert max(map(len, batches)) <= 9 and len({batch.schema for batch in batches}) == 1
    assert_same(pa.concat_tables(batches), frame)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.tsv.zst", "a.csv.bz2"])
def test_text_files_mean_what_pandas_reads(tmp_path, frame, name):
    separator = "\t" if "tsv" in name else ","
    text = (
        frame.drop(columns=["clock", "wait", "moment", "small"])
        .round({"wide": 4})
        .to_csv(sep=separator, index=False)
    )
    with pa.output_stream(tmp_path / name) as file:
        file.write(text.encode())
    theirs = pd.read_csv(io.StringIO(text), sep=separator, parse_dates=["day"])
    assert_same(open_files(tmp_path / name).read(), theirs)


@pytest.mark.parametrize("form", ["to_csv", "to_parquet"])
def test_a_file_is_read_as_a_fitted_schema(tmp_path, frame, form):
    frame = frame.drop(columns="small")
    fitted = table_from_memory(frame)
    getattr(frame.iloc[:, ::-1].assign(id=[f"{n:03}" for n in range(60)]), form)(tmp_path / "new")
    pairs = list(
        open_files(tmp_path / "new", schema=fitted.schema).batches_keeping(["id"], None, 9)
    )
    rows = [numbers(conform_table(fitted.schema, batch, "model")) for batch, _ in pairs]
    assert_array_equal(np.concatenate(rows), numbers(fitted))
    assert pairs[0][1]["id"][:2].to_pylist() == ["000", "001"]


def test_fitted_types_overrule_what_cells_look_like(tmp_path):
    dates = pd.date_range("2024-01-01", periods=4)
    frame = pd.DataFrame(
        {"code": ["007", "NA", " x", "1"], "x": 1.5, "day": dates, "n": [4, 5] * 2}
    )
    schema = table_from_memory(frame, ["code", "n"]).schema
    (path := tmp_path / "new.csv").write_text("code,x,day,n\n007,,,5.0\nNA,,,4\n x,,,9\n,,,\n")
    (batch,) = open_files(path, Reading(empty_rows="keep"), schema=schema).batches()
    assert batch["code"].to_pylist() == ["007", "NA", " x", None]
    expected = [[1, nan, nan, 1], [3, nan, nan, 0], [0, nan, nan, nan], [nan] * 4]
    assert_array_equal(numbers(conform_table(schema, batch, "model")), expected)
    path.write_text("code,x,day,n\n1,tall,,4\n")
    with pytest.raises(
        ValueError, match="'x' must hold numbers, but it holds 'tall' in data row 1"
    ):
        open_files(path, schema=schema).read()


@pytest.mark.parametrize("labels", [(2023, 2024), ("a", " B")])
def test_a_model_finds_its_labels_in_the_file_of_its_frame(tmp_path, labels):
    frame = pd.DataFrame([[1, 2], [3, 4]], columns=labels)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    table = open_files(path, schema=table_from_memory(frame).schema).read()
    assert table[str(labels[1])].to_pylist() == [2, 4]


def test_an_empty_line_of_a_lone_column_is_a_row(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n1\n\n3\n")
    assert_array_equal(open_files(path).read()["x"], [1, nan, 3])


def test_folders_and_patterns_are_in_natural_order_and_matched_by_name(tmp_path):
    files = {"p10.csv": "y;x\n10;c\n", "p2.csv": "x,y\nb,2\n", "p3.csv": "x,y", "p4.csv": ""}
    for name, text in {**files, "_SUCCESS": "", ".p2.csv": "?", "README.md": "Hello"}.items():
        (tmp_path / name).write_text(text)
    pd.DataFrame({"x": ["a"], "y": [1]}).to_parquet(tmp_path / "p1.parquet")
    for source in (tmp_path, f"{tmp_path}/p*"):
        assert open_files(source).read().to_pydict() == {"x": ["a", "b", "c"], "y": [1, 2, 10]}
    assert open_files([tmp_path / "p10.csv", tmp_path / "p2.csv"]).read()["y"].to_pylist() == [
        10,
        2,
    ]
    (tmp_path / "p11.csv").write_text("x,y\nd,3\ne,oops\n")
    with pytest.raises(ValueError, match=r"'oops' in data row 2 of .*p11\.csv"):
        open_files(tmp_path).read()
    (tmp_path / "p11.csv").write_text("x,z\nd,3\n")
    with pytest.raises(ValueError, match=r"no column 'z' in .*p1\.parquet"):
        open_files(tmp_path)


def test_partition_folders_are_columns_only_below_the_folder_given(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5], "year": [9, 10], "place": ["a/b", None]})
    frame.to_parquet(tmp_path / "t", partition_cols=["year", "place"])
    expected = {"x": [1.5, 2.5], "year": [9, 10], "place": ["a/b", None]}
    assert open_files(tmp_path / "t").read().to_pydict() == expected
    assert open_files(tmp_path / "t" / "year=9").names == ["x", "place"]


def test_a_name_is_no_pattern_and_an_address_is_refused(tmp_path):
    (tmp_path / "it's [a].csv").write_text("x\n1\n")
    (tmp_path / "it's a.csv").write_text("x\n2\n")
    assert open_files(tmp_path / "it's [a].csv").read()["x"].to_pylist() == [1]
    with pytest.raises(ValueError, match="only local files"):
        open_files(f"file://{tmp_path}/it's a.csv")
    with pytest.raises(FileNotFoundError):
        open_files(tmp_path / "*.parquet")


def test_parts_are_pickled_with_the_types_of_all_files(tmp_path):
    first = pd.DataFrame(
        {"x": [1, 2, 2**24 + 1], "t": None, "o": pd.Categorical([*"bba"], [*"ba"], True)}
    )
    first.to_parquet(tmp_path / "1.parquet", row_group_size=1)
    second = pd.DataFrame(
        {"t": ["NA"], "x": np.float32([0.5]), "o": pd.Categorical(["c"], [*"ac"], True)}
    )
    second.to_parquet(tmp_path / "2.parquet")
    files = open_files(tmp_path)
    parts = pickle.loads(pickle.dumps(files.parts(2)))
    assert (files.n_rows, [part.n_rows for part in parts]) == (4, [2, 1, 1])
    whole = pa.concat_tables(part.read() for part in parts).to_pydict()
    assert whole == {"x": [1, 2, 2**24 + 1, 0.5], "t": [None] * 3 + ["NA"], "o": [*"bbac"]}
    assert files.columns["o"].levels == ("b", "a", "c")
    second.assign(o=pd.Categorical(["a"], [*"ab"], True)).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="one order for the categories of column 'o'"):
        open_files(tmp_path)


def test_stored_types_can_be_overridden(tmp_path):
    pd.DataFrame({"x": ["1,5", "NA"], "n": [1, 1000]}).to_parquet(path := tmp_path / "a.parquet")
    table = open_files(path, Reading(numbers=["x"], text=["n"])).read()
    assert_array_equal(table["x"], [1.5, nan])
    assert table["n"].to_pylist() == ["1", "1000"]
    assert open_files(path).read()["x"].to_pylist() == ["1,5", "NA"]
    assert_array_equal(open_files(path, Reading(parse_strings=True)).read()["x"], [1.5, nan])
    assert open_files(path, Reading(missing=["1e3", "0.5"], drop="x")).read()["n"].to_pylist() == [
        1,
        None,
    ]


def test_a_pipe_can_be_read_twice(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n1,2\n")))
    files = open_files("-")
    assert files.read().to_pylist() == files.read().to_pylist() == [{"x": 1, "y": 2}]


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1,2\n")
    files = open_files(path)
    path.write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(ValueError, match="has changed"):
        files.read()


def test_parts_check_columns_that_began_with_words(tmp_path):
    (tmp_path / "1.csv").write_text("x,y\nnone,1\n")
    (tmp_path / "2.csv").write_text("x,y\n1.5,1\n2.5,2\n")
    with pytest.raises(
        ValueError, match=r"holds numbers, but also 'none' in data row 1 of .*1.csv"
    ):
        open_files(tmp_path).parts()


def test_parts_in_another_encoding_can_be_pickled(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\nZürich,2\n", "utf-16")
    (part,) = pickle.loads(pickle.dumps(open_files(path, Reading(encoding="utf-16")).parts()))
    assert part.read()["x"].to_pylist() == ["Zürich"]


def test_levels_that_a_fit_trimmed_are_found_among_stored_categories(tmp_path):
    padded, reading = pd.DataFrame({"c": [" a", "b "]}), Reading(parse_strings=True)
    padded.to_parquet(tmp_path / "text.parquet")
    padded.astype("category").to_parquet(tmp_path / "categories.parquet")
    schema = table_from_memory(open_files(tmp_path / "text.parquet", reading).read()).schema
    rows = open_files(tmp_path / "categories.parquet", reading, schema=schema).read()
    assert rows["c"].to_pylist() == list(schema[0].names) == ["a", "b"]
