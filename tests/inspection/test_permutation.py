"""Out-of-bag permutation importance against plain predictions of shuffled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fasttree as ft
from fasttree.inspection import permutation, scorers


def make_rows(n_rows=80):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + X[:, 1] + 0.5 * random.normal(size=n_rows)


def by_predicting(forest, X, y, loss, weights, n_repeats, seed):
    """The same shuffles, with every row predicted from the root by the public methods."""
    seeds = np.random.RandomState(seed).randint(2**31 - 1, size=len(forest))
    rises = np.zeros((X.shape[1], n_repeats))
    total = 0
    for tree, drawn, tree_seed in zip(forest, forest.estimators_samples_, seeds, strict=True):
        out_of_bag = np.setdiff1d(np.flatnonzero(weights), drawn)
        rows = np.random.default_rng(tree_seed).permutation(out_of_bag)
        before = loss(y[rows], tree.predict(X.iloc[rows]))
        total = total + weights[rows].sum()
        for repeat in range(n_repeats):
            shift = 1 + repeat % (len(rows) - 1)
            for feature, name in enumerate(X):
                shuffled = X.iloc[rows].assign(**{name: X[name].array[np.roll(rows, -shift)]})
                after = loss(y[rows], tree.predict(shuffled))
                rises[feature, repeat] += weights[rows] @ (after - before)
    return rises / total


def by_row(values):
    return values.reshape(len(values), -1)


@pytest.mark.parametrize(
    "is_plain, scoring, n_classes, n_outputs, settings",
    [
        (False, "r2", 0, 1, {"monotonic_cst": [1, -1, 0, 0]}),
        (True, "r2", 0, 2, {}),
        (False, "neg_mean_squared_error", 0, 2, {"max_depth": 3}),
        (True, "neg_mean_absolute_error", 0, 1, {"criterion": "absolute_error", "max_depth": 3}),
        (True, "accuracy", 2, 1, {"class_weight": "balanced_subsample", "max_depth": 3}),
        (False, "balanced_accuracy", 5, 1, {"min_samples_leaf": 2}),
        (False, "accuracy", 3, 2, {"class_weight": "balanced_subsample", "max_depth": 4}),
    ],
)
def test_importances_are_those_of_plain_predictions(
    scoring, n_classes, n_outputs, settings, is_plain
):
    X, y = make_rows()
    y = y if n_outputs == 1 else np.column_stack([y, 9 * X[:, 3]])
    y = (y.argsort(0).argsort(0) ** 2 * n_classes // 80**2) if n_classes else y
    X = pd.DataFrame(X, columns=list("abcd"))
    if not is_plain:
        X.loc[::5, "a"] = np.nan
        X.loc[::7, "b"] = np.inf
        X["d"] = pd.Categorical((3 * X["d"]).round().where(X.index % 9 > 0))
    kind = ft.RandomForestClassifier if n_classes else ft.RandomForestRegressor
    forest = kind(2, backend="reference", random_state=0, **settings).fit(X, y)
    given = weights = np.arange(80.0) % 4
    if scoring == "balanced_accuracy":
        weights = weights / np.bincount(y, weights)[y]
    variances = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
    loss = {
        "r2": lambda a, b: by_row((a - b) ** 2 / variances).mean(1),
        "neg_mean_squared_error": lambda a, b: by_row((a - b) ** 2).mean(1),
        "neg_mean_absolute_error": lambda a, b: by_row(abs(a - b)).mean(1),
    }.get(scoring, lambda a, b: by_row(a != b).any(1) * 1.0)
    result = forest.oob_permutation_importance(
        X, y, scoring=scoring, n_repeats=2, random_state=3, sample_weight=given
    )
    wanted = by_predicting(forest, X, y, loss, weights, 2, 3)
    assert wanted.any()
    np.testing.assert_allclose(result.importances, wanted, atol=1e-12)
    np.testing.assert_allclose(result.importances_mean, wanted.mean(1), atol=1e-12)
    np.testing.assert_allclose(result.importances_std, wanted.std(1), atol=1e-12)
    with pytest.raises(ValueError, match="y cannot be the training targets"):
        forest.oob_permutation_importance(X, y[::-1])


def by_scoring(forest, X, y, score, weights, n_repeats, pools):
    """The same shuffles. Each pool of trees is scored on all its trees' out-of-bag rows at once."""
    seeds = np.random.RandomState(3).randint(2**31 - 1, size=len(forest))
    orders = [
        np.random.default_rng(seed).permutation(np.setdiff1d(np.flatnonzero(weights), drawn))
        for drawn, seed in zip(forest.estimators_samples_, seeds, strict=True)
    ]

    def score_pool(pool, feature, repeat):
        predicted = []
        for number in pool:
            rows = orders[number]
            shuffled = X[rows]
            if feature is not None:
                shuffled[:, feature] = np.roll(shuffled[:, feature], -1 - repeat % (len(rows) - 1))
            predicted.append(score.predict(forest[number], shuffled))
        rows = np.concatenate([orders[number] for number in pool])
        weighting = {"sample_weight": weights[rows]} if (weights != 1).any() else {}
        return score.metric(y[rows], np.concatenate(predicted), **weighting)

    falls = []
    for pool in pools:
        after = [[score_pool(pool, f, r) for r in range(n_repeats)] for f in range(X.shape[1])]
        falls.append(score_pool(pool, None, 0) - np.array(after))
    return np.average(falls, 0, [sum(weights[orders[n]].sum() for n in pool) for pool in pools])


class Score:
    def __init__(self, metric, method="predict", sign=1, **settings):
        self.metric = lambda *pair, **weighting: sign * metric(*pair, **weighting, **settings)
        self.method = method

    def predict(self, tree, X):
        predicted = getattr(tree, self.method)(X)
        is_binary = self.method == "predict_proba" and predicted.shape[1] == 2
        return predicted[:, 1] if is_binary else predicted


def cost(y, predicted):
    return np.mean(np.where(y == "b", 5, 1) * (y != predicted))


PROBA = "predict_proba"


@pytest.mark.parametrize(
    ("scoring", "score", "labels", "n_outputs", "is_weighted"),
    [
        ("roc_auc", Score(metrics.roc_auc_score, PROBA), "ab", 1, True),
        ("average_precision", Score(metrics.average_precision_score, PROBA), [0, 1], 1, False),
        ("neg_log_loss", Score(metrics.log_loss, PROBA, -1), "abc", 1, True),
        ("roc_auc_ovo", Score(metrics.roc_auc_score, PROBA, multi_class="ovo"), "abc", 1, False),
        ("f1_macro", Score(metrics.f1_score, average="macro"), "abc", 1, False),
        ("f1_macro", Score(metrics.f1_score, average="macro"), [0, 1], 2, True),
        (
            metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="a"),
            Score(metrics.fbeta_score, beta=2, pos_label="a"),
            "ab",
            1,
            True,
        ),
        (metrics.make_scorer(cost, greater_is_better=False), Score(cost, sign=-1), "ab", 1, False),
        (lambda model, X, y: -cost(y, model.predict(X)), Score(cost, sign=-1), "abc", 1, False),
        ("neg_median_absolute_error", Score(metrics.median_absolute_error, sign=-1), "", 1, False),
        ("neg_mean_poisson_deviance", Score(metrics.mean_poisson_deviance, sign=-1), "", 1, True),
        ("explained_variance", Score(metrics.explained_variance_score), "", 2, True),
    ],
)
def test_any_scorer_gives_what_plain_predictions_do(
    scoring, score, labels, n_outputs, is_weighted, monkeypatch
):
    X, y = make_rows(120)
    X[::5, 0] = np.nan
    y = np.exp(y / 2) if n_outputs == 1 else np.column_stack([y, X[:, 3]])
    if labels:
        y = np.array(list(labels))[y.argsort(0).argsort(0) * len(labels) // 120]
    kind = ft.RandomForestClassifier if labels else ft.RandomForestRegressor
    forest = kind(3, max_depth=4, backend="reference", random_state=0).fit(X, y)
    weights = np.arange(120.0) % 4 if is_weighted else np.ones(120)
    monkeypatch.setattr(scorers, "_POOL_SIZE", 180)
    monkeypatch.setattr(scorers, "_MAX_CELLS_PER_ROW", 4 * is_weighted)
    result = forest.oob_permutation_importance(
        X, y, scoring=scoring, n_repeats=2, random_state=3, sample_weight=weights
    )
    wanted = by_scoring(forest, X, y, score, weights, 2, [[0], [1, 2]])
    assert wanted.any()
    np.testing.assert_allclose(result.importances, wanted, atol=1e-12)


@pytest.mark.parametrize(("n_rows", "n_repeats"), [(35, 20), (900, 9)])
def test_a_scorer_agrees_with_the_kernels_sums(n_rows, n_repeats, monkeypatch):
    monkeypatch.setattr(permutation, "_BLOCK_CELLS", 1)
    X, y = make_rows(n_rows)
    forest = ft.RandomForestRegressor(3, random_state=0).fit(X, y)
    name = "neg_mean_squared_error"
    by_name, by_scorer = (
        forest.oob_permutation_importance(X, y, scoring=each, n_repeats=n_repeats, random_state=0)
        for each in (name, metrics.get_scorer(name))
    )
    np.testing.assert_allclose(by_scorer.importances, by_name.importances, atol=1e-12)
    assert "mean_squared_error" in str(by_scorer)


def test_a_scorer_that_reads_the_rows_is_refused():
    X, y = make_rows()
    forest = ft.RandomForestRegressor(2, random_state=0).fit(X, y)
    with pytest.raises(TypeError, match="stand-in for the rows"):
        forest.oob_permutation_importance(X, y, scoring=lambda model, X, y: X[:, 0].mean())


def test_thousands_of_levels():
    random = np.random.default_rng(0)
    shops = np.arange(8000) % 1000
    X = pd.DataFrame({"x": random.integers(9, size=8000), "shop": pd.Categorical(shops)})
    X.loc[::41, "shop"] = np.nan
    y = random.normal(size=1000)[shops] + X["x"].to_numpy() / 4
    forest = ft.RandomForestRegressor(2, max_depth=9, max_bins=1000, random_state=0).fit(X, y)
    scoring = "neg_mean_absolute_error"
    result = forest.oob_permutation_importance(X, y, scoring=scoring, n_repeats=2, random_state=3)
    wanted = by_predicting(forest, X, y, lambda a, b: abs(a - b), np.ones(8000), 2, 3)
    np.testing.assert_allclose(result.importances, wanted, atol=1e-12)


def test_more_repeats_than_rows_never_make_a_row_its_own_donor():
    X, y = make_rows(35)
    X = pd.DataFrame(X[:, :2], columns=["a", "b"])
    forest = ft.RandomForestRegressor(1, random_state=0).fit(X, y)
    settings = {"scoring": "neg_mean_absolute_error", "n_repeats": 20, "random_state": 0}
    wanted = by_predicting(forest, X, y, lambda a, b: abs(a - b), np.ones(35), 20, 0)
    result = forest.oob_permutation_importance(X, y, **settings)
    np.testing.assert_allclose(result.importances, wanted, atol=1e-12)


def test_many_valued_noise_gets_nothing_though_impurity_favours_it():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"signal": random.integers(2, size=3000), "number": random.random(3000)})
    X["name"] = pd.Categorical(random.integers(250, size=3000))
    y = X["signal"] ^ (random.random(3000) < 0.3)
    forest = ft.RandomForestClassifier(30, max_bins=255, random_state=0).fit(X, y)
    assert forest.feature_importances_.argmin() == 0
    signal, *noise = forest.oob_permutation_importance(X, y, random_state=0).importances_mean
    assert signal > 0.05 and np.abs(noise).max() < signal / 5


def test_blocks_estimate_the_fall_on_new_rows_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(permutation, "_BLOCK_CELLS", 1)
    X, y = make_rows(6000)
    forest = ft.RandomForestRegressor(4, max_bins=255, random_state=0, n_jobs=1).fit(
        X[:3000], y[:3000]
    )
    result = forest.oob_permutation_importance(X[:3000], y[:3000], random_state=0)
    shuffled = np.column_stack([X[:3000, 0], X[3000:, 1:]])
    before, after = (metrics.r2_score(y[3000:], forest[0].predict(x)) for x in (X[3000:], shuffled))
    assert result.importances_mean[0] == pytest.approx(before - after, rel=0.1)
    again = forest.set_params(n_jobs=3).oob_permutation_importance(
        ft.bin_table(X[:3000], 255), y[:3000], random_state=0
    )
    np.testing.assert_array_equal(again.importances, result.importances)


def test_long_work_returns_to_python_and_goes_on(monkeypatch):
    X, y = make_rows(4000)
    many = np.tile(y[:, None], 700)
    pauses = []
    monkeypatch.setattr(permutation, "raise_if_cancelled", lambda: pauses.append(1))
    results = [
        ft.RandomForestRegressor(
            1, max_depth=5, max_samples=100, random_state=0, backend="reference"
        )
        .fit(X, targets)
        .oob_permutation_importance(X, targets, n_repeats=8, random_state=0)
        for targets in (y, many)
    ]
    assert len(pauses) > 2
    np.testing.assert_allclose(results[1].importances, results[0].importances, atol=1e-12)


@pytest.mark.parametrize("scale", [2.0**1000, 2.0**-1000])
def test_the_scale_of_targets_does_not_matter(scale):
    X, y = make_rows()
    plain, scaled = (
        ft.RandomForestRegressor(2, max_depth=3, random_state=0)
        .fit(X, targets)
        .oob_permutation_importance(X, targets, random_state=0)
        for targets in (y, y * scale)
    )
    np.testing.assert_allclose(scaled.importances, plain.importances, atol=1e-12)


@pytest.mark.parametrize("scoring", [None, "neg_max_error"])
def test_single_leaves_have_no_important_feature(scoring):
    X = make_rows()[0]
    y = np.full(80, 0.1)
    result = ft.RandomForestRegressor(2).fit(X, y).oob_permutation_importance(X, y, scoring=scoring)
    np.testing.assert_array_equal(result.importances, np.zeros((4, 5)))
    assert list(result.feature_names) == ["x[0]", "x[1]", "x[2]", "x[3]"]


def test_the_result_prints_as_a_ranking_of_harmless_text():
    X, y = make_rows(200)
    X = pd.DataFrame(np.tile(X[:, ::-1], 8), columns=[f"c{n}" for n in range(32)])
    X.iloc[:, 4:] = 0.0
    X = X.rename(columns={"c3": "\x1b[2J"})
    result = ft.RandomForestRegressor(5, random_state=0).fit(X, y).oob_permutation_importance(X, y)
    lines = str(result).splitlines()
    assert "r2" in lines[0] and "the top 30 of 32" in lines[0]
    assert [line.split()[0] for line in lines[2:4]] == [r"\x1b[2J", "c2"]
    assert f"{result['importances_mean'][3]:.4g}" in lines[2]
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_rows_that_cannot_be_the_training_rows_are_refused():
    X, y = make_rows()
    y = y > 0
    forest = ft.RandomForestClassifier(2, random_state=0, warm_start=True).fit(X, y)
    for message, arguments, keywords in [
        ("X has 79 rows, but fit had 80", (X[1:], y[1:]), {}),
        ("X cannot be the training rows", (X[::-1], y[::-1]), {}),
        ("y cannot be the training targets", (X, ~y), {}),
        ("y has the classes", (X, y + 1), {}),
        ("y has 2 outputs", (X, np.column_stack([y, y])), {}),
        ("scoring must be a scorer, or one of 'accuracy'", (X, y), {"scoring": "r2"}),
        ("looks like it is a metric function", (X, y), {"scoring": metrics.roc_auc_score}),
        ("two out-of-bag rows", (X, y), {"scoring": "f1", "sample_weight": np.arange(80) == 0}),
        ("n_repeats must be", (X, y), {"n_repeats": 0}),
        ("two out-of-bag rows", (X, y), {"sample_weight": np.arange(80) == 0}),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.oob_permutation_importance(*arguments, **keywords)
    forest.set_params(n_estimators=3).fit(X, y).oob_permutation_importance(X, y)
    with pytest.raises(ValueError, match="tree 3 drew"):
        forest.set_params(n_estimators=4).fit(-X, y).oob_permutation_importance(X, y)
    with pytest.raises(ValueError, match="same rows in every fit"):
        forest.set_params(n_estimators=5).fit(X[1:], y[1:]).oob_permutation_importance(X, y)


def test_the_frame_of_a_fit_may_keep_its_weight_column():
    X, y = make_rows()
    frame = pd.DataFrame({"a": X[:, 0], "y": y, "w": 1.0})
    forest = ft.RandomForestRegressor(2, random_state=0).fit(frame, "y", "w")
    assert forest.oob_permutation_importance(frame, "y").importances_mean[0] > 0.5


def test_models_that_know_no_out_of_bag_rows_are_refused():
    X, y = make_rows()
    with pytest.raises(ValueError, match="bootstrap=True"):
        ft.RandomForestRegressor(2, bootstrap=False).fit(X, y).oob_permutation_importance(X, y)
    weighted = ft.RandomForestRegressor(2).fit(X, y, np.arange(80.0))
    with pytest.raises(ValueError, match="which rows were drawn"):
        pickle.loads(pickle.dumps(weighted)).oob_permutation_importance(X, y)
