"""A write that runs out of room says so, and leaves the earlier file and nothing else."""

import contextlib
import errno

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fasttree
from fasttree.cli.app import app

resource = pytest.importorskip("resource")

COMMANDS = [
    "fit rows.csv --target y --backend reference --max-depth 4 -o out/model",
    "predict model rows.csv -o out/rows.csv",
    "predict model rows.csv -o out/rows.csv.gz",
    "predict model rows.csv -o out/rows.parquet",
    "export model -o out/model.sql",
    "export model -o out/model.onnx",
    "export model -o out/model.tl",
    "show model -o out/tree.html",
    "show model -o out/tree.dot",
]


@contextlib.contextmanager
def room_for(n_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_fails_cleanly(write, folder):
    """`write` returns its error, if any. It gets no room, half of its need, or all but a byte."""
    assert write() is None
    (path,) = folder.iterdir()
    size = path.stat().st_size
    path.write_bytes(b"earlier")
    for room in (0, size // 2, size - 1):
        with room_for(room):
            message = write()
        assert "File too large" in message and (path.name in message or not room)
        assert [file.read_bytes() for file in folder.iterdir()] == [b"earlier"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "y"])
    rows.to_csv("rows.csv", index=False)
    fitted = fasttree.DecisionTreeRegressor(max_depth=4).fit(rows, "y")
    fitted.save("model")
    return fitted


@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, model, tmp_path):
    def write():
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code in (0, 1) and result.stderr.count("\n") == result.exit_code
        return result.stderr or None

    assert_fails_cleanly(write, tmp_path / "out")


@pytest.mark.parametrize("what", ["model", "table", "out"])
def test_the_library(what, model, tmp_path):
    X = pd.read_csv("rows.csv")

    def write():
        try:
            if what == "out":
                fasttree.bin_table(X, out="out/saved")
            else:
                (model if what == "model" else fasttree.bin_table(X)).save("out/saved")
        except OSError as error:
            assert error.errno == errno.EFBIG
            return str(error)

    assert_fails_cleanly(write, tmp_path / "out")
