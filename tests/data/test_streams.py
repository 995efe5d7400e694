import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor, bin_table
from fasttree.data import mapped, memory
from fasttree.data.files import Files, open_files
from tests.support.parted import assert_same_bins, awkward_frame

FRAME = awkward_frame().assign(
    price=lambda frame: frame["long"] + frame["count"],
    kind=lambda frame: np.where(frame["sorted"] > 1, "dear", "cheap"),
    exposure=lambda frame: (frame["count"] + 1) / 2,
)
TARGETS = ["price", "kind", "exposure"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, rows in enumerate((slice(10), slice(0), slice(10, 7000), slice(7000, None))):
        FRAME[rows].to_parquet(folder / f"part-{number}.parquet", index=False, row_group_size=3000)
    return folder


def test_folders_patterns_and_lists_give_the_bins_of_memory(folder):
    expected = bin_table(FRAME.drop(columns=TARGETS))
    for source in (folder, f"{folder}/*.parquet", sorted(folder.iterdir())):
        table = bin_table(source, drop="exposure", targets=["price", "kind"])
        assert_same_bins(table, expected)
        assert_array_equal(table.targets["price"], FRAME["price"])
        assert_array_equal(table.targets["kind"], FRAME["kind"])


def test_a_csv_file_gives_the_bins_of_memory(tmp_path):
    frame = FRAME[["sorted", "wild", "count", "town", "id", "day"]]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert_same_bins(bin_table(tmp_path / "rows.csv"), bin_table(frame))


@pytest.mark.parametrize(
    ("model", "y"), [(DecisionTreeRegressor, "price"), (DecisionTreeClassifier, "kind")]
)
def test_columns_are_named_in_files_frames_and_tables(folder, model, y):
    X = FRAME.drop(columns=[y, "exposure"])
    expected = model(max_depth=6, random_state=0).fit(X, FRAME[y], FRAME["exposure"])
    table = bin_table(folder, targets=[y, "exposure"])
    for source in (folder, FRAME, table):
        fitted = model(max_depth=6, random_state=0).fit(source, y, "exposure")
        assert_array_equal(fitted.tree_.threshold_or_nan, expected.tree_.threshold_or_nan)
        assert_array_equal(fitted.tree_.value, expected.tree_.value)
    assert_array_equal(fitted.predict(folder), expected.predict(X))
    score = fitted.score(folder, y, "exposure")
    assert score == expected.score(X, FRAME[y], FRAME["exposure"])


def test_selected_rows_keep_their_targets_and_only_their_classes():
    table = bin_table(pd.DataFrame({"x": range(6), "y": list("aabbcc")}), targets="y")
    model = DecisionTreeClassifier().fit(table[2:], "y")
    assert model.classes_.tolist() == ["b", "c"]
    assert model.predict(table[[2, 5]]).tolist() == ["b", "c"]


def test_warm_start_and_out_of_bag_rows_from_files(folder):
    def grow(*arguments):
        forest = RandomForestRegressor(10, max_depth=3, warm_start=True, random_state=0)
        return forest.fit(*arguments).set_params(n_estimators=25, oob_score=True).fit(*arguments)

    expected = grow(FRAME.drop(columns="price"), FRAME["price"])
    assert_array_equal(grow(folder, "price").oob_prediction_, expected.oob_prediction_)


def test_a_missing_target_is_refused_unless_the_reader_skips_it(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,a\n2,\n3,b\n")
    with pytest.raises(ValueError, match="missing label in row 1"):
        DecisionTreeClassifier().fit(path, "y")
    assert DecisionTreeClassifier().fit(open_files(path, target="y"), "y").tree_.threshold[0] == 2


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME[:9], "no column 'cost'"),
        (np.eye(2), "no column names"),
        (bin_table(np.eye(2)), "Name 'cost' in the targets"),
    ],
)
def test_an_unknown_name_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor().fit(X, "cost")


@pytest.fixture
def passes(monkeypatch):
    """The columns that each pass over files has read."""
    seen, batches = [], Files.batches

    def spy(self, names, n_rows):
        seen.append(list(names))
        return batches(self, names, n_rows)

    monkeypatch.setattr(Files, "batches", spy)
    return seen


def test_parquet_numbers_are_read_twice_and_only_misjudged_ones_again(tmp_path, passes):
    FRAME[["sorted", "rare", "price"]].to_parquet(tmp_path / "rows.parquet")
    bin_table(tmp_path / "rows.parquet", targets="price")
    assert passes == [["price"], ["sorted", "rare"], ["sorted", "rare"], ["rare"]]


def test_a_job_that_cannot_fit_is_refused_before_any_pass(folder, passes, monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 20 * len(FRAME))
    with pytest.raises(MemoryError, match=r"12,000 rows .* to grow trees, need .* GB.* cluster"):
        DecisionTreeRegressor().fit(folder, "price")
    monkeypatch.setattr(Files, "n_rows", 2**31)
    with pytest.raises(ValueError, match="at most 2,147,483,647"):
        bin_table(folder)
    assert not passes


def resident_kilobytes(path):
    text = Path("/proc/self/smaps").read_text()
    return int(re.search(rf"{re.escape(str(path))}\n(?:.*\n)*?Rss: +(\d+)", text)[1])


@pytest.mark.parametrize("order", "CF")
def test_a_mapped_array_is_streamed_and_let_go(tmp_path, monkeypatch, order):
    monkeypatch.setattr(mapped, "_BLOCK_BYTES", 50_000)
    X = np.array(FRAME.iloc[:, :5], np.float32, order=order)
    np.save(tmp_path / "X.npy", X)
    on_disk = np.load(tmp_path / "X.npy", mmap_mode="r")
    found = bin_table(on_disk, categorical_features=[4])
    assert_same_bins(found, bin_table(X, categorical_features=[4]))
    model = DecisionTreeRegressor(max_depth=4).fit(on_disk, X[:, 1])
    if sys.platform == "linux":
        assert resident_kilobytes(tmp_path / "X.npy") == 0
    assert_array_equal(model.predict(on_disk), model.predict(X))


def test_changes_to_a_private_map_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_BLOCK_BYTES", 1000)
    np.save(tmp_path / "X.npy", np.zeros((5000, 1)))
    X = np.load(tmp_path / "X.npy", mmap_mode="c")
    X[-1] = 1
    assert bin_table(X).bins.edges.uppers.tolist() == [0, 1]
    assert X[-1] == 1
