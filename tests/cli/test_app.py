import re
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_diabetes, load_iris

from fasttree.cli.app import app
from fasttree.cli.stopwatch import Stopwatch


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def figures(pattern, result):
    assert result.exit_code == 0, result.output
    return [float(figure) for figure in re.findall(pattern + r" +(-?[\d.]+)", result.stdout)]


def beside_baseline(score, result):
    line = re.search(rf"^  {score} +(-?[\d.]+)%? +(-?[\d.]+)", result.stdout, re.MULTILINE)
    return float(line[1]), float(line[2])


@pytest.fixture
def iris(tmp_path):
    """Sorted by class, so that an unshuffled split scores badly."""
    bunch = load_iris(as_frame=True)
    frame = bunch.data.assign(species=bunch.target_names[bunch.target], **{"[red]pot": "[/b]"})
    frame.loc[:2, "species"] = None
    frame.to_csv(tmp_path / "iris.csv", index=False)
    return tmp_path / "iris.csv"


def test_classes_from_csv(iris):
    result = run("fit", iris, "--target", "species")
    score, baseline = beside_baseline("accuracy", result)
    assert score > 85 and baseline < 40
    assert "Dropped 3 rows without a target" in result.stdout
    assert "Task: classification" in result.stdout
    assert re.search(r"'\[red\]pot' +1 category: '\[/b\]'", result.stdout)


def test_a_regression_forest_from_parquet(tmp_path):
    load_diabetes(as_frame=True).frame[:250].to_parquet(path := tmp_path / "diabetes.parquet")
    result = run("fit", path, "--target", "target", "--trees", 30, "--min-samples-leaf", 0.02)
    score, baseline = beside_baseline("R2", result)
    assert score > 0.25 and -0.1 < baseline <= 0
    assert "Task: regression" in result.stdout and "forest of 30 trees" in result.stdout


def test_text_splits_into_subsets_of_its_levels(tmp_path):
    numbers = np.arange(400) % 8
    frame = pd.DataFrame({"letter": np.array(list("abcdefgh"))[numbers], "odd": numbers % 2})
    frame.to_csv(path := tmp_path / "letters.csv", index=False)
    result = run("fit", path, "--target", "odd", "--max-depth", 1)
    assert beside_baseline("accuracy", result) == (100, 50)


def test_settings_reach_the_tree(iris):
    fit = ("fit", iris, "--target", "species")
    assert figures("depth", run(*fit, "--max-depth", 2)) == [2]
    assert figures("leaves", run(*fit, "--min-samples-leaf", 0.4)) == [2]
    assert figures("leaves", run(*fit, "--min-samples-split", 500)) == [1]
    assert figures("Scores on", run(*fit, "--test-size", 1 / 3)) == [49]


def test_the_inferred_task_can_be_overridden(tmp_path):
    pd.DataFrame({"x": range(60), "y": np.arange(60) // 20}).to_csv(path := tmp_path / "t.csv")
    fit = ("fit", path, "--target", "y", "--backend", "reference")
    assert "Task: classification" in run(*fit).stdout
    assert figures("R2", run(*fit, "--task", "regression"))[0] > 0.8
    assert "Task: regression" in run(*fit, "--criterion", "poisson").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "specie"], "Did you mean 'species'"),
        (["--target", "[red]pot"], "same value in every row"),
        (["--target", "species", "--task", "regression"], "Regression needs numbers"),
        (["--target", "species", "--criterion", "squared_error"], "Regression needs numbers"),
        (["--target", "species", "--criterion", "purity"], "criterion"),
        (["--target", "species", "--max-features", "many"], "max_features"),
        (["--target", "species", "--max-bins", 1], "max_bins"),
        (["--target", "species", "--test-size", 0.999], "leaves none to fit on"),
        (["--target", "species", "--encoding", "klingon"], "no encoding"),
        (["--target", "species", "--date-format", "%Q"], "--date-format"),
    ],
)
def test_an_error_is_one_line(iris, arguments, message):
    result = run("fit", iris, *arguments)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ") and message in line


def test_the_demo_matches_scikit_learn():
    scores = np.reshape(figures("accuracy", run("demo", "--rows", 4000)), (2, 3))
    for ours, theirs, baseline in scores:
        assert abs(ours - theirs) < 3 and ours > baseline + 10


def test_compiling_is_told_apart_from_fitting():
    with Stopwatch().running() as watch:
        numba.njit(lambda values: values[0] + 1)(np.arange(9))
    assert watch.compiled and 0 <= watch.seconds < watch.kernel_seconds


def test_help_imports_nothing_slow():
    """The group's help loads every command, as --version and each one's own help do."""
    command = [sys.executable, "-X", "importtime", "-m", "fasttree", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fasttree" in result.stdout and run("--version").stdout.startswith("fasttree ")
    assert not re.search(r"\b(numpy|numba|sklearn|duckdb|pyarrow|rich)\b", result.stderr)
