import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fasttree import BinnedTable, DecisionTreeClassifier, bin_table
from fasttree.data.mapped import find_map
from fasttree.data.value_blocks import ValueBlock
from fasttree.storage import table_file
from tests.support.parted import assert_same_bins, awkward_frame

SMALL = pd.DataFrame(
    {
        "x": [0.5, 1.5, np.nan, 4.0, 9.0, 2.0],
        "town": [*"abcab", None],
        "day": pd.date_range("2024-01-01", periods=6),
        "label": list("nnyyyn"),
        "weight": [1, 2, 3, 1, 2, 3],
    }
)


def small_table():
    return bin_table(SMALL, 3, targets=["label", "weight"])


def lossy_rows():
    """The first 300 are those of table-2.bins, which was binned with all of them."""
    i = np.arange(5000) * 37 % 5000
    return np.column_stack([np.where(i % 9, i / 4, np.nan), i % 3, i / 10])


@pytest.fixture
def path(tmp_path):
    small_table().save(tmp_path / "small.bins")
    return tmp_path / "small.bins"


def test_a_version_1_file_still_opens():
    table = BinnedTable.open(Path(__file__).parent / "saved" / "table-1.bins")
    assert table.bins.codes.T.tolist() == [
        [0, 0, 3, 1, 2, 1],
        [0, 1, 2, 0, 1, 3],
        [0, 0, 1, 1, 2, 2],
    ]
    assert table.schema == small_table().schema
    assert table.lossy_values is None
    model = DecisionTreeClassifier().fit(table, "label", "weight")
    assert_array_equal(model.predict(SMALL.iloc[:, :3]), SMALL["label"])
    assert_array_equal(model.predict(table), SMALL["label"])


def test_a_version_2_file_still_opens():
    table = BinnedTable.open(Path(__file__).parent / "saved" / "table-2.bins")
    X = lossy_rows()[:300]
    assert_array_equal(table.rows(0, 300), X)
    assert [v if v is None else v.dtype for v in table.lossy_values] == ["f4", None, "f8"]
    y = X[:, 2].argsort().argsort() % 2
    assert_array_equal(DecisionTreeClassifier().fit(table, y).predict(X), y)


def test_the_path_stands_for_the_table(path):
    model = DecisionTreeClassifier().fit(str(path), "label", "weight")
    assert_array_equal(model.predict(path), SMALL["label"])
    assert model.score(path, "label") == 1
    assert_same_bins(bin_table(path), small_table())
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged: its end is missing"):
        model.predict(path)


@pytest.mark.parametrize("max_bins", ["auto", 1000])
def test_a_table_built_on_disk_equals_one_in_memory(tmp_path, max_bins):
    frame, out, targets = awkward_frame(), tmp_path / "rows.bins", ["count", "size", "day"]
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = bin_table(frame.drop(columns=targets), max_bins)
    for source in (frame, tmp_path / "rows.parquet"):
        for table in (bin_table(source, max_bins, targets=targets, out=out), BinnedTable.open(out)):
            assert_same_bins(table, expected)
            assert_array_equal(table.rows(0, len(table)), expected.rows(0, len(table)))
            assert find_map(table.bins.codes).filename == str(out)
            for name in targets:
                assert_array_equal(table.targets[name], frame[name])
    assert len(list(tmp_path.iterdir())) == 2


def test_kernels_get_the_type_of_array_that_they_know(path):
    codes = BinnedTable.open(path).bins.codes
    assert type(codes) is np.ndarray
    assert codes.flags.carray


def test_joblib_sends_the_name_and_pickle_the_rows(path):
    table = BinnedTable.open(path)
    copy = pickle.loads(pickle.dumps(table))

    def look(shared):
        from fasttree.data.mapped import find_map

        return find_map(shared.bins.codes).filename, shared.bins.codes.tolist()

    found = joblib.Parallel(2, backend="loky")([joblib.delayed(look)(table[2:])])
    assert found == [(str(path), table.bins.codes[2:].tolist())]
    state = table.__getstate__()
    bin_table(np.eye(3)).save(path)
    with pytest.raises(ValueError, match="has been replaced"):
        BinnedTable.__new__(BinnedTable).__setstate__(state)
    assert_same_bins(table, small_table())
    assert_same_bins(copy, small_table())


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, n_refused = path.read_bytes(), 0
    for at in range(0, len(whole), 29):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            table = BinnedTable.open(path)
        except ValueError:
            n_refused += 1
        else:
            assert_same_bins(table, small_table())
    assert n_refused > 50
    path.write_bytes(whole[:-30])
    with pytest.raises(ValueError, match="end is missing"):
        BinnedTable.open(path)


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("codes", (5, 0), 4, "'x' has a code without a bin"),
        ("codes", (0, 2), 3, "'day' has a code without a bin"),
        ("missing", 0, False, "'x' has a code without a bin"),
        ("starts", 1, 0, "too few or many bins"),
        ("starts", 3, 99, "wrong shapes"),
        ("uppers", 0, np.nan, "do not rise"),
        ("uppers", 2, 99, "last bin is closed"),
        ("uppers", 5, 7, "not its levels"),
        ("label", 0, 2, "miscoded"),
    ],
)
def test_unsound_content_is_refused_despite_its_checksums(path, name, at, value, message):
    table = small_table()
    arrays = {"codes": table.bins.codes, "label": table.targets["label"].codes}
    (arrays | table.bins.edges._asdict())[name][at] = value
    table.save(path)
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        BinnedTable.open(path)


@pytest.mark.parametrize(
    ("feature", "row", "value"),
    [(0, 4998, 0.0), (0, 1, np.nan), (0, 0, 1.0), (2, 1, np.inf), (2, 4999, -np.inf)],
)
def test_a_value_outside_its_bin_is_refused(path, feature, row, value):
    table = bin_table(lossy_rows())
    table.value_blocks = [
        block._replace(values=block.values.copy()) for block in table.value_blocks
    ]
    table.lossy_values[feature][row] = value
    table.save(path)
    with pytest.raises(ValueError, match=f"column {feature} has a value outside its bin"):
        BinnedTable.open(path)


def test_a_bin_holds_its_upper_edge_and_not_its_lower(path):
    table = bin_table(lossy_rows()[:, 2:])
    codes, edges = table.bins
    table.value_blocks = [ValueBlock(np.array([0]), edges.uppers[codes.T])]
    table.save(path)
    assert BinnedTable.open(path).lossy_values[0].max() == np.inf
    table.value_blocks[0].values[codes.T == 9] = edges.uppers[8]
    table.save(path)
    with pytest.raises(ValueError, match="outside its bin"):
        BinnedTable.open(path)


@pytest.mark.parametrize(
    ("max_bins", "features", "message"),
    [
        ("auto", [0], "not those of its lossy features"),
        ("auto", [0, 1, 2], "not those of its lossy features"),
        (300, [0, 2], "do not suit its edges"),
    ],
)
def test_values_of_the_wrong_features_are_refused(path, max_bins, features, message):
    table = bin_table(lossy_rows(), max_bins)
    table.value_blocks = [ValueBlock(np.array(features), lossy_rows().T[features])]
    table.save(path)
    with pytest.raises(ValueError, match=message):
        BinnedTable.open(path)


def test_the_values_count_against_the_disk(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
    bin_table(lossy_rows(), 255, out=path)
    with pytest.raises(OSError, match="needs 75,000 bytes"):
        bin_table(lossy_rows(), out=path)


def test_every_row_of_a_long_table_is_checked(path):
    table = bin_table(np.zeros((5000, 3)))
    table.bins.codes[1234, 1] = 1
    table.save(path)
    with pytest.raises(ValueError, match="column 1 has a code without a bin"):
        BinnedTable.open(path)


def test_a_newer_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(table_file, "VERSION", 3)
        small_table().save(path)
    with pytest.raises(ValueError, match="version 3"):
        BinnedTable.open(path)


def test_a_failure_leaves_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="Cannot save the categories"):
        bin_table(pd.DataFrame({"x": pd.Categorical([object()])}), out=path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(OSError, match=r"needs .* bytes in .* 100 are free"):
        bin_table(np.eye(9), out=path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
