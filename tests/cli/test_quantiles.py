"""The command line's quantile forests predict as Python's do."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import fasttree
from fasttree.cli.app import app
from fasttree.cli.holdout import hold_out

FIT = "fit rows.csv --target y --model quantile-forest --trees 20 --min-samples-leaf 5 -o model"


def run(command):
    return CliRunner().invoke(app, command.split())


def predicted(options=""):
    return pd.read_csv(io.StringIO(run(f"predict model rows.csv {options}").stdout))


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(300).round(3), "shop": ["a", "b", "c"] * 100})
    # So few integers would be classes for any other model.
    frame["y"] = random.poisson(1 + 4 * frame["x"])
    frame["weight"] = random.integers(3, size=300)
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.mark.parametrize("options", ["", "--stream --max-samples-leaf 1.0 --quantiles 0.25,0.75"])
def test_fit_reports_held_out_coverage_and_width(frame, options):
    report = json.loads(run(f"{FIT} --json --weight weight {options}").stdout)
    levels = [0.25, 0.75] if options else [0.05, 0.95]
    test = frame[hold_out(300, 0.2, 0)]
    forest = fasttree.load("model")
    lower, upper = forest.predict(test, levels).T
    assert report["intervals"] == {
        "quantiles": levels,
        "coverage": np.average(test["y"].between(lower, upper), weights=test["weight"]),
        "mean_width": np.average(upper - lower, weights=test["weight"]),
    }
    assert_allclose(report["scores"]["r2"], forest.score(test, "y", sample_weight="weight"))


def test_predict_writes_a_column_for_each_quantile(frame):
    assert "90% intervals (quantiles 0.05 to 0.95): coverage" in run(FIT).stdout
    expected = fasttree.load("model").predict(frame, [0.5, 0.05, 0.95])
    columns = predicted("--quantiles 0.05,0.95")
    assert list(columns) == ["prediction", "quantile_0.05", "quantile_0.95"]
    assert_allclose(columns, expected)
    assert_allclose(predicted(), expected[:, :1])


@pytest.mark.parametrize("default", ["mean", [0.1, 0.9]])
def test_predict_follows_the_default_quantiles_of_several_outputs(frame, default):
    forest = fasttree.RandomForestQuantileRegressor(5, default_quantiles=default)
    forest.fit(frame[["x"]], frame[["y", "weight"]]).save("model")
    columns = predicted("--quantiles 0.1,0.9" if default == "mean" else "")
    centres = forest.predict(frame[["x"]], "mean" if default == "mean" else 0.5)
    assert_allclose(columns[["prediction_0", "prediction_1"]], centres)
    assert_allclose(columns["quantile_1_0.1"], forest.predict(frame[["x"]], 0.1)[:, 1])
    assert_allclose(predicted()["prediction_1"], centres[:, 1])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} --task classification", "predicts numbers"),
        (f"{FIT} --class-weight balanced", "--class-weight does not apply"),
        (f"{FIT} --quantiles 5,95", "from 0 to 1"),
        ("fit rows.csv --target y --quantiles 0.5", "--quantiles does not apply"),
        ("predict tree rows.csv --quantiles 0.5", "--model quantile-forest"),
    ],
)
def test_options_that_do_not_apply_are_refused(frame, command, message):
    fasttree.DecisionTreeRegressor().fit(frame[["x"]], frame["y"]).save("tree")
    result = run(command)
    assert result.exit_code and message in result.stderr
