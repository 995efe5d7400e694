import sqlite3

import numpy as np
import pandas as pd
import pytest
import treelite
from click.testing import CliRunner

from fasttree import DecisionTreeClassifier
from fasttree.cli.app import app


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DecisionTreeClassifier().fit(pd.DataFrame({"größe": [1, 2]}), ["no", "yes"]).save("model")


def export(*arguments):
    return CliRunner().invoke(app, ["export", "model", *arguments])


def test_sql_goes_to_standard_output():
    result = export(
        "--dialect", "sqlite", "--schema", "temp", "--table", "t", "--keep", "größe", "--proba"
    )
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TEMP TABLE t AS SELECT 2 AS größe")
    assert database.execute(result.stdout).fetchall() == [(2, "yes", 0, 1)]


def test_control_characters_do_not_reach_the_terminal():
    DecisionTreeClassifier().fit([[0], [1]], ["\x1b[2J", "a\r\nb"]).save("model")
    query = export("--dialect", "sqlite", "-o", "-").stdout_bytes.decode()
    assert query.replace("\n", "").isprintable()
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data AS SELECT 0 AS x0 UNION SELECT 1")
    assert database.execute(query).fetchall() == [("\x1b[2J",), ("a\r\nb",)]


def test_it_warns_of_markers_that_only_the_reader_knows(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,low\n5,high\n-999,high\n" * 3)
    assert not export().stderr
    CliRunner().invoke(app, ["fit", "t.csv", "--target", "y", "--missing", "-999", "-o", "model"])
    assert "took -999 for missing" in export("-o", "model.onnx").stderr
    assert not export().stderr  # SQL knows them.


def test_the_suffix_or_the_option_chooses_the_format():
    assert export("-o", "a.onnx", "--dtype", "float32").exit_code == 0
    assert export("-o", "b", "--format", "treelite").exit_code == 0
    shares = treelite.gtil.predict(treelite.Model.deserialize("b"), np.array([[2.0]]))
    assert shares.tolist() == [[[0, 1]]]
    onnxruntime = pytest.importorskip("onnxruntime")
    labels, _ = onnxruntime.InferenceSession("a.onnx").run(None, {"X": np.float32([[1], [2]])})
    assert labels.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "kept"], "Give --format"),
        (["--format", "onnx"], "name a file"),
        (["-o", "a.tl", "--proba"], "--proba does not apply"),
        (["--dtype", "float32"], "--dtype does not apply"),
        (["-o", "model", "--format", "sql"], "replace the model"),
        (["-o", "kept", "--format", "sql", "--keep", "prediction"], "cannot tell"),
    ],
)
def test_an_error_is_a_message_and_leaves_files_whole(arguments, message, tmp_path):
    (tmp_path / "kept").write_text("before")
    result = export(*arguments)
    assert result.exit_code and message in result.stderr
    assert (tmp_path / "kept").read_text() == "before"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "model"]
