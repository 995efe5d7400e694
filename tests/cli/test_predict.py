"""`fasttree predict` writes what the model predicts in Python, row for row."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from saved_models import make_rows

import fasttree
from fasttree.cli import outputs, predict
from fasttree.cli.app import app

SAVED = Path(__file__).parents[1] / "storage" / "saved" / "file-1"
ROWS = np.arange(4.0)[:, None]


def run(*arguments):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)])


def cells(result):
    assert result.exit_code == 0, result.output
    return list(csv.reader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def save_tree(X, y):
    fasttree.DecisionTreeClassifier(backend="reference").fit(X, y).save("model")


@pytest.fixture(autouse=True)
def small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predict, "_BATCH_ROWS", (16, 16))


@pytest.mark.parametrize("name", ["classes", "constrained", "labels", "outputs", "warm"])
@pytest.mark.parametrize(
    ("source", "output"), [("in.csv", "out.parquet"), ("in.parquet", "out.csv.gz")]
)
def test_rows_are_matched_by_name_and_come_out_in_order(name, source, output):
    rows, model = make_rows(50, shift=7), fasttree.load(path := SAVED / f"{name}.fasttree")
    rows.loc[3, "colour"] = "unseen"
    given = rows.assign(id=[f"00{row}" for row in range(50)]).iloc[:, ::-1]
    given.to_csv(source, index=False) if "csv" in source else given.to_parquet(source)
    proba = ["--proba"] * hasattr(model, "classes_")
    assert cells(run(path, source, "-o", output, "--keep", "id", *proba)) == []
    if "csv" in output:
        as_text = pyarrow.csv.ConvertOptions(column_types={"id": "string"})
        found = pyarrow.csv.read_csv(output, convert_options=as_text).to_pandas()
    else:
        found = pd.read_parquet(output)
    assert found["id"].tolist() == given["id"].tolist()
    assert_array_equal(found.filter(like="prediction").to_numpy().squeeze(), model.predict(rows))
    if proba:
        shares = model.predict_proba(rows)
        shares = np.hstack(shares) if isinstance(shares, list) else shares
        assert_array_equal(found.filter(like="proba"), shares)


def test_text_cannot_run_as_a_formula_and_numbers_are_left_alone():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\N{FULLWIDTH EQUALS SIGN}1"]
    harmless = ["-1", "+1", "-1.5e3", "-0,5", "a=b", 'say "x",\r\nor y', "x;=1"]
    frame = pd.DataFrame({"x": [0, 3] * 7, "=note": formulas + harmless})
    frame.to_parquet("in.parquet")
    save_tree(pd.DataFrame({"x": ROWS[:, 0]}), ["=cmd|x", "=cmd|x", "+1", "+1"])
    header, *rows = cells(run("model", "in.parquet", "--keep", "=note"))
    assert header == ["'=note", "prediction"]
    assert [row[0] for row in rows] == [f"'{text}" for text in formulas] + harmless
    assert [row[1] for row in rows] == ["'=cmd|x", "+1"] * 7
    run("model", "in.parquet", "--keep", "=note", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["=note"].tolist() == formulas + harmless


def test_a_model_without_names_takes_columns_by_position():
    save_tree(ROWS, [-1, -1, 1, 1])
    Path("in.csv").write_text("id,value\na,3\nb,0\n")
    assert "by position" in run("model", "in.csv").stderr
    result = run("model", "in.csv", "--drop", "id", "--keep", "id", "--format", "tsv")
    assert result.stdout == "id\tprediction\na\t1\nb\t-1\n" and not result.stderr


def test_a_first_row_of_whole_numbers_is_not_taken_for_the_header():
    save_tree([[0, 0], [5, 0]], [-1, 1])
    Path("in.csv").write_text("5,0\n0,0\n")
    assert "no header" in run("model", "in.csv").stderr
    assert cells(run("model", "in.csv", "--no-header"))[1:] == [["1"], ["-1"]]
    Path("in.csv").write_text("0,1\n5.0,0\n0,0\n")
    assert cells(run("model", "in.csv"))[1:] == [["1"], ["-1"]]


@pytest.mark.parametrize("target", [0, 2])
def test_a_file_without_a_header_is_predicted_with_or_without_its_target(target):
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "id": [7, 8, 9, 6]})
    frame.insert(target, "y", list("pqrs"))
    frame.to_csv("t.csv", header=False, index=False)
    options = f"--no-header --target {target} --drop 3 --test-size 0 --backend reference -o model"
    CliRunner().invoke(app, ["fit", "t.csv", *options.split()])
    frame[["a", "b"]].to_csv("features.csv", header=False, index=False)
    for name in ("t.csv", "features.csv"):
        assert cells(run("model", name))[1:] == [[label] for label in "pqrs"]
        assert list(fasttree.load("model").predict(name)) == list("pqrs")
    assert fasttree.load("model").score("t.csv", str(target)) == 1
    frame[["a", "b", "id"]].to_csv("ids.csv", header=False, index=False)
    assert "by position" in run("model", "ids.csv").stderr
    assert cells(run("model", "ids.csv", "--drop", 2, "--keep", 2))[2] == ["8", "q"]


def test_the_file_behind_standard_input_is_not_replaced(monkeypatch):
    save_tree(pd.DataFrame({"x": ROWS[:, 0]}), list("aabb"))
    Path("in.csv").write_text("x\n0\n")
    with open("in.csv", "rb") as file:
        monkeypatch.setattr(outputs, "_STANDARD_INPUT", file.fileno())
        result = CliRunner().invoke(app, ["predict", "model", "-", "-o", "in.csv"], input=file)
    assert "would replace an input" in result.stderr and Path("in.csv").read_text() == "x\n0\n"


def test_levels_that_files_lack_match_by_their_text():
    X = pd.DataFrame({"band": pd.cut([1, 2, 3, 4], 2)})
    save_tree(X, list("aabb"))
    X.to_csv("in.csv")
    assert cells(run("model", "in.csv"))[1:] == [["a"], ["a"], ["b"], ["b"]]


def test_an_empty_label_keeps_its_row_and_no_rows_give_a_header():
    save_tree(pd.DataFrame({"x": ROWS[:, 0]}), ["", "", "b", "b"])
    Path("in.csv").write_text("x,y\n0,\n3,\n")
    assert cells(run("model", "in.csv")) == [["prediction"], [""], ["b"]]
    Path("in.csv").write_text("x,y\n")
    assert cells(run("model", "in.csv")) == [["prediction"]]


def test_a_rare_level_that_the_fit_read_as_text_is_not_missing():
    Path("t.csv").write_text("x,y\n" + "DE,common\n" * 3 + "NA,rare\nNZ,rare\n,none\n")
    options = "--target y --text x --max-bins 2 --test-size 0 --backend reference -o model"
    CliRunner().invoke(app, ["fit", "t.csv", *options.split()])
    assert cells(run("model", "t.csv"))[3:] == [["common"], ["rare"], ["rare"], ["none"]]
    assert list(fasttree.load("model").predict("t.csv")[3:]) == ["rare", "rare", "none"]


def test_python_reads_files_with_the_options_of_the_fit():
    Path("t.csv").write_text("x,y\n1,low\n5,high\n-999,none\n")
    options = "--target y --missing -999 --test-size 0 --backend reference -o model"
    CliRunner().invoke(app, ["fit", "t.csv", *options.split()])
    assert list(fasttree.load("model").predict("t.csv")) == ["low", "high", "none"]
    assert fasttree.load("model").score("t.csv", "y") == 1


def test_what_meant_missing_in_the_fit_still_does():
    Path("t.csv").write_text("x,y\n" + "1,low\n5,high\n-999,high\n" * 3)
    CliRunner().invoke(app, ["fit", "t.csv", "--target", "y", "--missing", "-999", "-o", "model"])
    assert cells(run("model", "t.csv"))[1:4] == [["low"], ["high"], ["high"]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="count"), [], "no column 'count'"),
        (lambda rows: rows.assign(x=["1"] * 49 + ["oops"]), [], "'oops' in data row 50"),
        (lambda rows: rows, ["--proba"], "needs a model of classes"),
        (lambda rows: rows, ["--keep", "absent"], "no column 'absent'"),
        (lambda rows: rows.assign(prediction=1), ["--keep", "prediction"], "two columns"),
    ],
)
def test_an_error_is_one_line_and_leaves_the_output_whole(change, options, message, tmp_path):
    change(make_rows(50)).to_csv("in.csv", index=False)
    Path("out.csv").write_text("former")
    result = run(SAVED / "warm.fasttree", "in.csv", "-o", "out.csv", *options)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and message in line
    assert Path("out.csv").read_text() == "former" and len(list(tmp_path.iterdir())) == 2


def test_its_own_process_predicts_the_same_without_pandas_or_scikit_learn():
    make_rows().to_parquet("in.parquet")
    arguments = SAVED / "warm.fasttree", "in.parquet", "--backend", "reference"
    command = [sys.executable, "-X", "importtime", "-m", "fasttree", "predict", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == run(*arguments).stdout
    assert not re.search(r" (pandas.core|sklearn|scipy.sparse)\b", result.stderr)


def test_a_closed_pipe_ends_it_quietly():
    make_rows().to_parquet("in.parquet")
    command = [sys.executable, "-m", "fasttree", "predict", SAVED / "warm.fasttree", "in.parquet"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--backend", "reference"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_fits_decimal_option_does_not_overrule_a_column_with_the_other_mark():
    Path("fit.csv").write_text("a;b;Y\n3.750;1,5;u\n4.5;1,5;v\n")
    options = "--target y --decimal comma --test-size 0 --backend reference -o model"
    assert CliRunner().invoke(app, ["fit", "fit.csv", *options.split()]).exit_code == 0
    Path("new.csv").write_text("a;b\n3.750;1,5\n")
    assert cells(run("model", "new.csv")) == [["prediction"], ["u"]]
    assert fasttree.load("model").predict("new.csv").tolist() == ["u"]
