"""`fasttree fit` saves the model that Python would fit, however it gets there."""

import json
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

import fasttree
from fasttree.binning.edges import sample_rows
from fasttree.cli import checkpoints, rows
from fasttree.cli.app import app
from fasttree.cli.holdout import hold_out
from fasttree.data.files import batches
from tests.support.parted import assert_same_bins

N_ROWS = 240  # Bins of one byte, so that few kernels are compiled.
FEATURES = ["x", "colour", "size", "day", "zip"]
FIT = "fit t.csv --drop w --ordered size=S,M,L"
CLASSES = f"{FIT} --target label --drop y"
NUMBERS = f"{FIT} --target y --drop label"
WEIGHTED = NUMBERS.replace("--drop w", "--weight w")


def run(command):
    return CliRunner().invoke(app, command.split())


def fit(command):
    """The report, and the saved model."""
    result = run(f"{command} --json -o model")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), fasttree.load("model")


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": np.where(random.random(N_ROWS) < 0.1, np.nan, random.normal(size=N_ROWS).round(3)),
            "colour": random.choice(["red", "green", "blue"], N_ROWS),
            "size": pd.Categorical.from_codes(random.integers(3, size=N_ROWS), [*"SML"], True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(N_ROWS), "D"),
            "zip": random.choice([1010, 2020, 3030], N_ROWS),
            "w": random.integers(1, 4, N_ROWS),
        }
    )
    noise = random.normal(0, 0.3, N_ROWS) + (frame["colour"] == "red") + frame["size"].cat.codes
    frame["y"] = (3 * frame["x"].fillna(0) + noise).round(3)
    frame["label"] = np.where(frame["y"] > 1, "yes", "no")
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize("words", [CLASSES, f"{NUMBERS} --oob-score --time day"])
def test_it_runs_without_the_slow_imports(words):
    arguments = f"{words} --trees 2 --max-depth 2 --backend reference -o plain".split()
    command = [sys.executable, "-X", "importtime", "-m", "fasttree", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(fasttree.load("plain")) == 2
    assert not re.search(r" (pandas.core|sklearn|scipy.sparse)\b", result.stderr)


def strata_of(frame):
    return frame["label"].factorize(sort=True)[0]


def assert_same(model, expected, frame):
    predict = "predict_proba" if hasattr(model, "classes_") else "predict"
    assert_array_equal(*(getattr(fitted, predict)(frame[FEATURES]) for fitted in (model, expected)))
    assert type(model) is type(expected) and model.get_params() == expected.get_params()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (f"{CLASSES} --max-leaf-nodes 5", fasttree.DecisionTreeClassifier(max_leaf_nodes=5)),
        (
            f"{CLASSES} --trees 5 --class-weight yes=3 --class-weight no=1 --max-samples 0.5",
            fasttree.RandomForestClassifier(5, class_weight={"yes": 3, "no": 1}, max_samples=0.5),
        ),
        (
            f"{NUMBERS} --model extra-trees --trees 3 --backend reference --max-depth 2",
            fasttree.ExtraTreesRegressor(3, backend="reference", max_depth=2),
        ),
        (
            f"{NUMBERS} --model extra-tree --monotonic x=up --backend reference --max-depth 3",
            fasttree.ExtraTreeRegressor(monotonic_cst={"x": 1}, backend="reference", max_depth=3),
        ),
        (
            f"{NUMBERS} --categorical zip --ccp-alpha 0.01 --max-bins 16",
            fasttree.DecisionTreeRegressor(
                categorical_features=["colour", "zip"], ccp_alpha=0.01, max_bins=16
            ),
        ),
        (
            f"{NUMBERS} --trees 4 --no-bootstrap --max-features 2",
            fasttree.RandomForestRegressor(4, bootstrap=False, max_features=2),
        ),
    ],
)
def test_the_saved_model_is_pythons_on_the_rows_that_were_not_held_out(options, expected, frame):
    report, model = fit(f"{options} --seed 7")
    target = model.source_["target"]
    held = hold_out(N_ROWS, 0.2, 7, strata_of(frame) if target == "label" else None)
    expected.set_params(random_state=7).fit(frame[FEATURES][~held], frame[target][~held])
    assert_same(model, expected, frame)
    assert report["data"]["n_held_out"] == model.source_["n_held_out"] == 48
    assert report["drivers"][0]["name"] == FEATURES[expected.feature_importances_.argmax()]
    if target == "label":
        right = accuracy_score(frame[target][held], expected.predict(frame[FEATURES][held]))
        assert report["scores"]["accuracy"] == pytest.approx(right)


def test_weights_count_in_the_fit_and_in_the_scores(frame):
    report, model = fit(WEIGHTED)
    train, test = (frame[hold_out(N_ROWS, 0.2, 0) == side] for side in (False, True))
    expected = fasttree.DecisionTreeRegressor(random_state=0)
    assert_same(model, expected.fit(train[FEATURES], train["y"], train["w"]), frame)
    mean = np.full(len(test), np.average(train["y"], weights=train["w"]))
    for name, predicted in (("scores", model.predict(test[FEATURES])), ("baseline_scores", mean)):
        metrics = {"r2": r2_score, "rmse": root_mean_squared_error}
        for key, metric in metrics.items():
            value = metric(test["y"], predicted, sample_weight=test["w"])
            assert report[name][key] == pytest.approx(value)


@pytest.mark.parametrize("option", ["--weight w", "--drop w --class-weight maybe=0"])
def test_rows_of_weight_zero_count_only_out_of_bag(option, frame):
    is_out = np.arange(N_ROWS) % 3 == 0
    frame["w"] = ~is_out * 1
    frame.loc[is_out, ["colour", "label"]] = "pink", "maybe"
    frame.to_csv("t.csv", index=False)
    options = "--trees 25 --max-depth 3 --oob-score --test-size 0 --backend reference"
    _, model = fit(f"{CLASSES.replace('--drop w', option)} {options}")
    weights = frame["w"] if option == "--weight w" else None
    expected = fasttree.RandomForestClassifier(**model.get_params())
    assert_same(model, expected.fit(frame[FEATURES], frame["label"], weights), frame)
    assert "pink" not in model.feature_levels_[1].names
    assert model.oob_score_ == expected.oob_score_
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)


def test_it_says_whether_the_model_saw_every_row(frame):
    assert "has not seen the held-out rows" in run(f"{CLASSES} -o model").stdout
    assert "fitted on all 240 rows" in run(f"{CLASSES} -o model --test-size 0").stdout
    assert_array_equal(fasttree.load("model").predict(frame[FEATURES]), frame["label"])


@pytest.mark.parametrize(
    ("cells", "options", "classes"),
    [
        (["-1", "+1"], "--class-weight +1=2", [-1, 1]),
        (["true", "false"], "--class-weight true=2", [False, True]),
        (["01", "02"], "--text y", ["01", "02"]),
        (["0.5", "1.5"], "--task classification", ["0.5", "1.5"]),
    ],
)
def test_labels_are_the_files_own(cells, options, classes):
    pd.DataFrame({"x": range(10), "y": cells * 5}).to_csv("t.csv", index=False)
    found = fit(f"fit t.csv --target y {options}")[1].classes_.tolist()
    assert repr(found) == repr(classes)


def test_strings_in_parquet_are_read_as_cells_of_a_csv_file(frame):
    expected = fit(f"{NUMBERS} --test-size 0")[1]
    strings = pd.read_csv("t.csv", dtype=str).fillna("NA")
    strings.assign(colour=strings["colour"] + " ").to_parquet("t.parquet")
    assert_same(fit(f"{NUMBERS} --test-size 0".replace("t.csv", "t.parquet"))[1], expected, frame)
    assert run("predict model t.parquet").stdout == run("predict model t.csv").stdout
    strings.loc[200, "x"] = "oops"
    strings.to_parquet("t.parquet")
    assert "holds numbers, but also 'oops'" in run("fit t.parquet --target y").stderr


def test_pruning_keeps_how_the_file_was_read_and_a_refit_forgets_it(frame):
    model = fit(f"{NUMBERS} --missing -999")[1]
    assert model.prune(max_depth=1).source_["reading"]["missing"] == ["-999"]
    assert not hasattr(model.fit(frame[FEATURES], frame["y"]), "source_")


def test_weights_that_leave_no_score_are_refused_before_the_fit(frame):
    frame.assign(w=1 - hold_out(N_ROWS, 0.2, 0)).to_csv("t.csv", index=False)
    result = run(WEIGHTED)
    assert "Every held-out row has the weight 0" in result.stderr and not result.stdout


def test_a_target_of_dates_is_days_since_1970(frame):
    report, model = fit("fit t.csv --target day --test-size 0")
    days = (frame["day"] - pd.Timestamp("1970-01-01")).dt.days
    assert_array_equal(model.predict(frame.drop(columns="day").astype({"size": str})), days)
    assert "days since 1970" in report["task_reason"]


def test_a_large_table_is_streamed_to_the_same_model(frame, monkeypatch):
    report, expected = fit(f"{WEIGHTED} --trees 3")
    monkeypatch.setattr(batches, "_BATCH_ROWS", (37, 37))
    monkeypatch.setattr(rows, "_SHARE_OF_MEMORY", 5000 / rows.memory_bytes())
    streamed, model = fit(f"{WEIGHTED} --trees 3")
    assert (report["data"]["place"], streamed["data"]["place"]) == ("in memory", "streamed")
    assert_same(model, expected, frame)
    assert streamed["scores"] == report["scores"] and streamed["columns"] == report["columns"]


def write_readings():
    """More readings than bins, of a target that changes several times within each bin."""
    frame = pd.DataFrame({"time": np.datetime64("2024-01-01", "s") + 3600 * np.arange(6000)})
    frame["y"] = np.sin(np.arange(6000) / 4)
    frame.to_parquet("readings.parquet")
    return frame


@pytest.mark.parametrize("place", ["--stream", "--no-stream"])
def test_thresholds_lie_inside_bins_as_in_python(place):
    frame = write_readings()
    report, model = fit(f"fit readings.parquet --target y --trees 3 {place}")
    held = hold_out(len(frame), 0.2, 0)
    expected = fasttree.RandomForestRegressor(3, random_state=0).fit(frame[~held], "y")
    assert_array_equal(model.predict(frame[["time"]]), expected.predict(frame[["time"]]))
    assert report["scores"]["r2"] == pytest.approx(expected.score(frame[held], "y"))
    assert report["scores"]["r2"] > 0.9


def test_a_biased_out_of_bag_score_is_not_reported(frame):
    frame.loc[:2, "label"] = "rare"
    frame.to_csv("t.csv", index=False)
    command = f"{CLASSES} --trees 6 --max-depth 3 --oob-score --class-weight balanced"
    result = run(command)
    assert "Out of bag: no score" in result.stdout and "balanced_subsample" in result.stderr
    assert fit(command)[0]["out_of_bag_scores"] == {"accuracy": None}


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize(
    "options", ["--target zip --time day", "--oob-score --class-weight balanced"]
)
def test_a_cluster_gives_the_same_model(frame, tmp_path, options):
    from distributed import LocalCluster

    frame.loc[:79, "label"] = None
    (tmp_path / "parts").mkdir()
    for number, start in enumerate(range(0, N_ROWS, 80)):
        frame[start : start + 80].to_csv(f"parts/{number}.csv", index=False)
    command = f"{CLASSES} --trees 6 --max-depth 3 {options}".replace("t.csv", "parts")
    report, expected = fit(command)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **local) as cluster:
        cluster.adapt(maximum=1, interval="50ms", wait_count=1000)  # A worker comes only for tasks.
        remote, model = fit(f"{command} --scheduler {cluster.scheduler_address}")
    np.testing.assert_equal(model.predict_proba("t.csv"), expected.predict_proba("t.csv"))
    assert model.get_params() == expected.get_params()
    assert remote["data"]["n_rows_without_target"] == 80
    for key in report.keys() - {"data", "seconds", "compiled"}:
        assert remote[key] == report[key]


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a command, and sends this process a signal once two checkpoints are saved."""

    def run_until_signal(command, number=signal.SIGINT):
        def save(checkpoint, forest):
            plain_save(checkpoint, forest)
            if forest.n_trees == 2:
                patch.undo()  # After a slow fit the command saves again as it stops.
                signal.raise_signal(number)

        plain_save = checkpoints.Checkpoint.save
        with monkeypatch.context() as patch:
            patch.setattr(checkpoints.Checkpoint, "save", save)
            return run(f"{command} -o model --threads 1 --checkpoint-every 0")

    return run_until_signal


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_forest_resumes_to_the_same_model(number, interrupt, frame, tmp_path):
    command = f"{WEIGHTED} --trees 7 --oob-score --test-size 0"
    (tmp_path / "model").write_text("former")
    result = interrupt(command, number)
    assert result.exit_code == 128 + number and "--resume" in result.stderr.splitlines()[-1]
    assert (tmp_path / "model").read_text() == "former"
    report, model = fit(f"{command} --resume")
    expected = fasttree.RandomForestRegressor(7, oob_score=True, random_state=0)
    assert_same(model, expected.fit(frame[FEATURES], frame["y"], frame["w"]), frame)
    assert report["n_resumed_trees"] == 2
    assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
    assert [tree.random_state for tree in model] == [tree.random_state for tree in expected]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "t.csv"]


def test_resuming_knows_the_levels_that_the_first_trees_did_not_split(interrupt):
    command = f"{CLASSES} --trees 12 --max-depth 1 --max-features 1 --seed 1"
    expected = fit(command)[1]
    interrupt(command)
    assert fasttree.load("model.checkpoint")._model.schema.withheld()
    assert fit(f"{command} --resume")[1].feature_levels_ == expected.feature_levels_
    assert not expected._model.schema.withheld()


def test_a_wide_libsvm_file_resumes_and_is_scored_out_of_bag(interrupt, tmp_path):
    lines = [f"{row % 2} {1 + row % 2}:1 {100 * row + 3}:0.5\n" for row in range(N_ROWS)]
    (tmp_path / "t.svm").write_text("".join(lines))
    command = "fit t.svm --target label --trees 4 --oob-score --max-features 1.0"
    interrupt(command)
    report, _ = fit(f"{command} --resume")
    assert report["n_resumed_trees"] == 2 and report["out_of_bag_scores"]["accuracy"] == 1
    interrupt(command)
    (tmp_path / "t.svm").write_text("".join(lines).replace(":0.5", ":0.6"))
    assert "other data" in run(f"{command} -o model --resume").stderr


def test_resuming_notices_a_change_within_a_bin(interrupt):
    frame = write_readings()
    interrupt(command := "fit readings.parquet --target y --trees 4 --test-size 0")
    before = fasttree.bin_table(frame[["time"]], 255)
    frame.loc[np.setdiff1d(frame.index, sample_rows(6000, 255))[50], "time"] += pd.Timedelta("1s")
    after = fasttree.bin_table(frame[["time"]], 255)
    assert_same_bins(after, before)
    frame.to_parquet("readings.parquet")
    assert "other data" in run(f"{command} -o model --resume").stderr


def test_resuming_refuses_other_data_or_settings(interrupt, frame):
    interrupt(command := f"{CLASSES} --trees 4")
    for option, message in [
        ("--max-depth 3", "max_depth=None, not 3"),
        ("--seed 1", "random_state"),
        ("--test-size 0.3", "other data"),
        ("--drop x", "other data"),
        ("--no-stratify", "other data"),
        ("--time day", "other data"),
    ]:
        result = run(f"{command} -o model --resume {option}")
        assert result.exit_code == 1 and message in result.stderr
    row = hold_out(N_ROWS, 0.2, 0, strata_of(frame)).argmin()
    frame.loc[row, "label"] = {"yes": "no", "no": "yes"}[frame["label"][row]]
    frame.to_csv("t.csv", index=False)
    assert "other data" in run(f"{command} -o model --resume").stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--oob-score", 2, "--oob-score does not apply to --model tree"),
        ("--model tree --trees 3", 2, "--trees does not apply"),
        ("--resume -o model", 2, "completes a forest"),
        ("--monotonic x=sideways", 2, "COLUMN=up|down"),
        ("--target label", 2, "given twice"),
        ("--target x", 1, "The targets 'x' have no value in row"),
        ("--target zip --class-weight yes=2", 2, "only one --target"),
        ("--time x", 1, "The times 'x' have no value in row"),
        ("--time colour", 1, "--time needs dates or numbers"),
        ("--time label", 2, "cannot also be the --time"),
        ("--weight x", 1, "must be finite and at least 0"),
        ("--weight colour", 1, "must be numbers"),
        ("--class-weight maybe=2", 1, "the classes are"),
        ("--categorical post", 1, "no column 'post'"),
        ("-o t.csv", 1, "would replace an input"),
        ("-o absent/model", 1, "No such file or directory: 'absent/model'"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(options, status, message, tmp_path):
    result = run(f"{CLASSES} --json {options}")
    assert result.exit_code == status and message in result.stderr.splitlines()[-1]
    assert not result.stdout and [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_letters_that_the_output_cannot_encode_are_spelled_out(frame):
    frame.assign(colour=frame["colour"].replace("red", "Łódź")).to_csv("t.csv", index=False)
    result = CliRunner(charset="cp1252").invoke(app, CLASSES.split())
    assert result.exit_code == 0 and "\\u0141ód\\u017a" in result.stdout


@pytest.mark.parametrize("words", ["", "--stream"])
def test_whole_groups_are_held_out_and_drawn(frame, words):
    frame["site"] = [f"site {row % 30}" for row in range(N_ROWS)]
    frame[["x", "site", "y"]].to_csv("sites.csv", index=False)
    report, model = fit(f"fit sites.csv --target y --group site --trees 3 --no-replace {words}")
    assert report["data"]["n_held_out"] == 48
    train = frame[~hold_out(30, 0.2, 0)[np.arange(N_ROWS) % 30]]
    expected = fasttree.RandomForestRegressor(3, replace=False, random_state=0)
    expected.fit(train[["x", "site"]], train["y"], groups="site")
    assert_array_equal(model.predict("sites.csv"), expected.predict(frame[["x"]]))
    frame.loc[4, "site"] = None
    frame[["x", "site", "y"]].to_csv("sites.csv", index=False)
    assert "no value in row 5" in run("fit sites.csv --target y --group site").output


@pytest.mark.parametrize(
    ("words", "share"), [("balanced", 0.5), ("yes=10 --class-samples no=30", 0.25)]
)
def test_class_samples_set_each_trees_classes(words, share):
    _, model = fit(f"{CLASSES} --trees 2 --class-samples {words}")
    assert [tree.tree_.value[0, 0, 1] for tree in model] == pytest.approx([share] * 2)
