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
    model = DecisionTreeClassifier().fit(table, "label", "weight")
    assert_array_equal(model.predict(SMALL.iloc[:, :3]), SMALL["label"])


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


def test_every_row_of_a_long_table_is_checked(path):
    table = bin_table(np.zeros((5000, 3)))
    table.bins.codes[1234, 1] = 1
    table.save(path)
    with pytest.raises(ValueError, match="column 1 has a code without a bin"):
        BinnedTable.open(path)


def test_a_newer_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(table_file, "VERSION", 2)
        small_table().save(path)
    with pytest.raises(ValueError, match="version 2"):
        BinnedTable.open(path)


def test_a_failure_leaves_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="Cannot save the levels"):
        bin_table(pd.DataFrame({"x": pd.Categorical([object()])}), out=path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(OSError, match=r"needs .* bytes in .* 100 are free"):
        bin_table(np.eye(9), out=path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
