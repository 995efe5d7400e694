"""The scores of `fasttree fit` are scikit-learn's, and read well."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.dummy import DummyClassifier

import fasttree
from fasttree.cli import class_scores, evaluation, rows
from fasttree.cli.app import app
from fasttree.cli.holdout import hold_out
from fasttree.data.files import batches

N_ROWS = 240
FOREST = "--trees 40 --max-depth 3"
pytestmark = [
    pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true"),
    pytest.mark.filterwarnings("ignore:.*never out of bag"),
]


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x = random.normal(size=N_ROWS).round(2)
    noisy = x + random.normal(0, 0.5, N_ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N_ROWS) // 4, "D"),
            "w": random.choice([0, 0.75, 1, 1.25], N_ROWS, p=[0.1, 0.3, 0.3, 0.3]),
            "two": np.where(noisy > 1, "default", "paid"),
            "three": np.digitize(noisy, [-0.5, 0.5]),
            "count": random.poisson(np.exp(x)),
            "price": noisy.round(2),
        }
    )


def run(frame, options):
    """Fit the columns that the options name, and x."""
    frame[[name for name in frame if name in ("x", *options.split())]].to_csv("t.csv", index=False)
    result = CliRunner().invoke(app, f"fit t.csv -o model {options}".split())
    assert result.exit_code == 0, result.output
    return result


def fit(frame, options):
    return json.loads(run(frame, f"{options} --json").stdout), fasttree.load("model")


def class_metrics(y, shares, weights):
    classes = np.unique(y)
    predicted = classes[shares.argmax(axis=1)]
    given = {"sample_weight": weights}
    scores = {
        "log_loss": metrics.log_loss(y, shares, **given),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **given),
        "accuracy": metrics.accuracy_score(y, predicted, **given),
    }
    if len(classes) > 2:
        return scores | {"auc": metrics.roc_auc_score(y, shares, multi_class="ovr", **given)}
    return scores | {
        "auc": metrics.roc_auc_score(y, shares[:, 1], **given),
        "average_precision": metrics.average_precision_score(y == "default", shares[:, 0], **given),
    }


def assert_class_scores(report, prefix, y, shares, weights, train_y, train_weights):
    assert report[f"{prefix}scores"] == pytest.approx(class_metrics(y, shares, weights))
    priors = DummyClassifier().fit(train_y, train_y, train_weights).predict_proba(y)
    assert report[f"{prefix}baseline_scores"] == pytest.approx(class_metrics(y, priors, weights))

    classes = np.unique(y)
    predicted = classes[shares.argmax(axis=1)]
    by_class = pd.DataFrame(report[f"{prefix}class_scores"])
    expected = metrics.precision_recall_fscore_support(
        y, predicted, average=None, sample_weight=weights, zero_division=np.nan
    )
    assert_allclose(by_class[["precision", "recall"]].T.astype(float), expected[:2])
    aucs = metrics.roc_auc_score(pd.get_dummies(y), shares, average=None, sample_weight=weights)
    assert_allclose(by_class["auc"], aucs)
    cells = pd.DataFrame(report[f"{prefix}confusion"])
    table = cells.pivot(index="class", columns="predicted", values="weight")
    confusion = metrics.confusion_matrix(y, predicted, sample_weight=weights)
    assert_allclose(table.reindex(index=classes, columns=classes).fillna(0), confusion)


@pytest.mark.parametrize("weight", ["", "--weight w"])
@pytest.mark.parametrize("target", ["two", "three"])
def test_classes_held_out_and_out_of_bag(frame, target, weight):
    report, model = fit(frame, f"--target {target} --time day {FOREST} --oob-score {weight}")
    train, test = frame[:192], frame[192:]
    weights, test_weights = (part["w"] if weight else None for part in (train, test))
    shares = model.predict_proba(test[["x", "day"]])
    assert_class_scores(report, "", test[target], shares, test_weights, train[target], weights)
    shares = model.oob_decision_function_
    is_scored = ~np.isnan(shares[:, 0])
    scored = train[target][is_scored], shares[is_scored], weights[is_scored] if weight else None
    assert_class_scores(report, "out_of_bag_", *scored, train[target], weights)
    assert report["held_out"]["first_time"].startswith("2024-02-18")
    assert report["positive_class"] == ("default" if target == "two" else None)


def test_several_targets_of_classes(frame):
    options = f"--target two --target three --time day {FOREST} --oob-score --backend reference"
    report, model = fit(frame, options)
    train, test = frame[:192], frame[192:]
    outputs = report["outputs"]
    for number, shares in enumerate(model.predict_proba(test[["x", "day"]])):
        name = outputs[number]["target"]
        assert_class_scores(outputs[number], "", test[name], shares, None, train[name], None)
        shares = model.oob_decision_function_[:, : shares.shape[1], number]
        expected = class_metrics(train[name], shares, None)
        assert outputs[number]["out_of_bag_scores"] == pytest.approx(expected)
    assert report["scores"]["auc"] == np.mean([output["scores"]["auc"] for output in outputs])
    assert report["model"]["classes"] == [["default", "paid"], [0, 1, 2]]


def regression_metrics(y, predicted, weights):
    named = {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    if y.name == "count":
        named["poisson_deviance"] = metrics.mean_poisson_deviance
    predicted = np.broadcast_to(predicted, len(y))
    return {name: metric(y, predicted, sample_weight=weights) for name, metric in named.items()}


@pytest.mark.parametrize("targets", [["count"], ["price"], ["count", "price"]])
def test_numbers_held_out_and_out_of_bag(frame, targets):
    options = f"--task regression --weight w {FOREST} --oob-score --backend reference"
    report, model = fit(frame, options + "".join(f" --target {name}" for name in targets))
    train, test = (frame[hold_out(N_ROWS, 0.2, 0) == side] for side in (False, True))
    predicted = model.predict(test[["x"]]).reshape(len(test), -1)
    out_of_bag = model.oob_prediction_.reshape(len(train), -1)
    for number, output in enumerate(report.get("outputs", [report])):
        y, train_y = test[targets[number]], train[targets[number]]
        mean = np.average(train_y, weights=train["w"])
        expected = {
            "scores": regression_metrics(y, predicted[:, number], test["w"]),
            "baseline_scores": regression_metrics(y, mean, test["w"]),
            "out_of_bag_scores": regression_metrics(train_y, out_of_bag[:, number], train["w"]),
        }
        for key, scores in expected.items():
            assert output[key] == pytest.approx(scores)
    assert model.oob_score_ == pytest.approx(metrics.r2_score(train[targets], out_of_bag))


def test_a_model_of_medians_must_beat_the_median(frame):
    options = "--target count --criterion absolute_error --max-depth 3 --backend reference"
    report, _ = fit(frame, options)
    is_held_out = hold_out(N_ROWS, 0.2, 0)
    errors = frame["count"][is_held_out] - frame["count"][~is_held_out].median()
    assert report["baseline_scores"]["mae"] == pytest.approx(errors.abs().mean())
    assert "Poisson deviance is infinite" in run(frame, options).stdout


def test_batches_and_blocks_change_no_score(frame, monkeypatch):
    options = f"--target three --weight w {FOREST}"
    expected, _ = fit(frame, options)
    monkeypatch.setattr(batches, "_BATCH_ROWS", (37, 37))
    monkeypatch.setattr(rows, "_PREDICTED_BYTES", 0)
    monkeypatch.setattr(evaluation, "_VALUES_AT_ONCE", 9)
    report, _ = fit(frame, f"{options} --stream")
    assert all(report[key] == expected[key] for key in ("scores", "class_scores", "confusion"))
    monkeypatch.setattr(class_scores, "_MAX_SHARES_KEPT", 0)
    del expected["scores"]["auc"]
    assert fit(frame, options)[0]["scores"] == expected["scores"]


def test_a_libsvm_file(frame, monkeypatch):
    monkeypatch.setattr(evaluation, "_VALUES_AT_ONCE", 30)
    y = frame["three"].to_numpy()
    X = frame[["x", "w"]].to_numpy()
    dump_svmlight_file(X, y, "t.svm")
    command = "fit t.svm --target label --max-depth 2 --backend reference --json -o model"
    report = json.loads(CliRunner().invoke(app, command.split()).stdout)
    is_held_out = hold_out(N_ROWS, 0.2, 0, y)
    shares = fasttree.load("model").predict_proba(X[is_held_out])
    assert report["scores"] == pytest.approx(class_metrics(y[is_held_out], shares, None))


@pytest.mark.parametrize("first_labels", [["a", "c"], ["a"]])
def test_a_class_that_the_fit_never_saw_is_always_missed(frame, first_labels):
    frame["y"] = np.resize(first_labels, N_ROWS)
    frame.loc[230:, "y"] = "b"
    options = "--target y --time day --max-depth 2"
    unseen = fit(frame, options)[0]["class_scores"][-1]
    assert (unseen["class"], unseen["recall"], unseen["auc"]) == ("b", 0, 0.5)
    assert "The fit saw no row of 1 class: 'b'" in run(frame, options).stdout


def test_the_time_stays_a_feature_unless_it_is_dropped(frame):
    options = "--target price --max-depth 2 --time day"
    assert list(fit(frame, options)[1].feature_names_in_) == ["x", "day"]
    report, model = fit(frame, f"{options} --drop day")
    assert list(model.feature_names_in_) == ["x"]
    test = frame[["x", "day", "price"]][192:]
    assert report["scores"]["r2"] == pytest.approx(model.score(test, "price"))


def test_a_good_model_of_a_rare_class_reads_as_good(frame):
    frame["y"] = frame["price"] > 1.6
    text = run(frame, f"--target y {FOREST} --class-weight balanced_subsample").stdout
    first_score = re.fullmatch(r"  AUC +(\S+) +0.5000 +higher is better", text.splitlines()[4])
    assert float(first_score[1]) > 0.85 and "accuracy says little" in text
    assert text.index("By class") < text.index("Columns:")


@pytest.mark.parametrize(("n_classes", "n_lines"), [(2, 2), (7, 7), (26, 26), (80, 10)])
def test_the_table_of_classes_stays_readable(frame, n_classes, n_lines):
    frame["y"] = [f"\x1b[2J long name {row % n_classes}" for row in range(N_ROWS)]
    text = run(frame, "--target y --max-depth 2").stdout
    table = [line for line in text.splitlines() if re.search(r"long name \d+' +\d+ ", line)]
    assert len(table) == n_lines and max(map(len, table)) < 160 and "\x1b" not in text


@pytest.mark.parametrize(
    ("cells", "is_flagged"),
    [
        (np.arange(N_ROWS), True),
        (9000.0 - np.arange(N_ROWS), True),
        (np.random.default_rng(0).permutation(N_ROWS) + 10**12, True),
        (np.random.default_rng(0).integers(1, 4, N_ROWS).cumsum(), True),
        (np.arange(N_ROWS) // 2, False),
        (np.arange(N_ROWS) + 0.5, False),
        (3600 * np.arange(N_ROWS), False),
        (np.random.default_rng(0).choice(10**6, N_ROWS, replace=False), False),
    ],
)
def test_a_row_number_is_flagged(frame, cells, is_flagged):
    result = run(frame.assign(x=cells), "--target two --max-depth 1 --backend reference --json")
    assert ("'x' looks like a row number" in result.stderr) == is_flagged
    assert json.loads(result.stdout)["columns"][0]["looks_like_row_number"] == is_flagged
