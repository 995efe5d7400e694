"""An isolation forest from the command line is the one from Python."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import fasttree
from fasttree.cli.app import app

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": RANDOM.normal(size=400).round(3), "pet": RANDOM.choice(list("abc"), 400)}
)
FIT = "--model isolation-forest --trees 5 --contamination 0.1 -o model"


def run(command):
    return CliRunner().invoke(app, command.split())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("rows.csv", index_label="id")
    dump_svmlight_file(FRAME[["x"]], np.zeros(len(FRAME)), "rows.svm")


@pytest.mark.parametrize(("data", "X"), [("rows.csv --drop id", FRAME), ("rows.svm", FRAME[["x"]])])
def test_the_scores_are_those_of_python(data, X):
    report = json.loads(run(f"fit {data} {FIT} --json").stdout)
    written = pd.read_csv(io.StringIO(run(f"predict model {data.split()[0]}").stdout))
    forest = fasttree.IsolationForest(n_estimators=5, contamination=0.1, random_state=0).fit(X)
    assert_allclose(written["score"], forest.score_samples(X))
    assert_array_equal(written["prediction"], forest.predict(X))
    assert report["n_anomalies"] == (written["prediction"] == -1).sum() > 0
    assert fasttree.load("model").offset_ == forest.offset_


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"fit rows.csv {FIT} --target x", "--target does not apply"),
        (f"fit rows.csv {FIT} --max-depth 3", "--max-depth does not apply"),
        (f"fit rows.csv {FIT} --test-size 0.2", "--test-size does not apply"),
        ("fit rows.csv --target x --contamination 0.1", "--contamination does not apply"),
        ("fit rows.csv", "Missing option '--target'"),
        ("export model", "no target to export"),
    ],
)
def test_what_does_not_apply_is_refused(command, words):
    assert "Isolation forest of 5 trees" in run(f"fit rows.csv {FIT}").stdout
    result = run(command)
    assert result.exit_code and words in result.stderr
