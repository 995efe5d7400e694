import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    bin_table,
    depth_curve,
)

random = np.random.default_rng(0)
X = random.normal(size=(120, 3))
Y = X[:, 0] + np.sin(3 * X[:, 1]) + 0.5 * random.normal(size=120)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": random.choice(list("pqrs"), 120)})
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.5, 0.5])]
RARE = np.r_[["absent from one fold"], LABELS[1:]]
WEIGHTED = {"sample_weight": random.integers(0, 4, 120)}
GROUPED = {"groups": np.arange(120) % 7}
DEPTHS = [1, 2, 4, 40]
REFERENCE = {"backend": "reference", "min_samples_leaf": 12}


@pytest.mark.parametrize(
    ("estimator", "X", "y", "scoring", "cv", "extra"),
    [
        (DecisionTreeClassifier(), X, Y > 0, None, 2, {}),
        (DecisionTreeClassifier(**REFERENCE), FRAME, pd.Series(RARE), None, KFold(2), {}),
        (DecisionTreeClassifier(), X, Y > 0, "roc_auc", 2, {}),
        (DecisionTreeClassifier(**REFERENCE), X, np.c_[Y > 0, Y > 1], None, 2, {}),
        (RandomForestClassifier(4), X, Y > 0, None, GroupKFold(2), GROUPED | WEIGHTED),
        (RandomForestClassifier(4), bin_table(X), LABELS, None, 2, {}),
        (DecisionTreeRegressor(), X.tolist(), Y, None, TimeSeriesSplit(2), WEIGHTED),
        (DecisionTreeRegressor(ccp_alpha=0.02), X, Y, "neg_mean_squared_error", 2, WEIGHTED),
        (DecisionTreeRegressor(max_leaf_nodes=5), X, Y, None, 2, {}),
        (DecisionTreeRegressor(monotonic_cst=[1, 1, 0], **REFERENCE), X, Y, None, 2, {}),
        (
            DecisionTreeRegressor(**REFERENCE),
            X,
            np.c_[Y, Y**2],
            "neg_root_mean_squared_error",
            2,
            {},
        ),
        (RandomForestRegressor(3), X, Y, "neg_mean_absolute_error", 2, {}),
    ],
)
def test_scores_equal_a_grid_search(estimator, X, y, scoring, cv, extra):
    estimator.set_params(random_state=0)
    shared = {"scoring": scoring, "cv": cv}
    curve = depth_curve(estimator, X, y, depths=DEPTHS, **shared, **extra)

    def run_search(estimator, grid):
        search = GridSearchCV(estimator, grid, refit=False, return_train_score=True, **shared)
        if "sample_weight" in extra and not hasattr(search, "_check_scorers_accept_sample_weight"):
            pytest.skip("This scikit-learn's grid search does not weight its scores.")
        return search.fit(X, y, **extra)

    search = run_search(estimator, {"max_depth": DEPTHS})
    for part, scores in (("train", curve.train_scores), ("test", curve.validation_scores)):
        expected = [search.cv_results_[f"split{fold}_{part}_score"] for fold in range(2)]
        np.testing.assert_allclose(scores.T, expected, atol=1e-12)
    assert curve.best_depth == search.best_params_["max_depth"]
    dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
    if np.ndim(y) == 1:
        assert curve.baseline_score == pytest.approx(run_search(dummy, {}).best_score_)


class _CrossFitted(StandardScaler):
    """Like TargetEncoder, it gives the fit other numbers than `transform` does."""

    def fit_transform(self, X, y):
        return self.fit(X).transform(X) + 0.7


@pytest.mark.parametrize("scoring", [None, "explained_variance", get_scorer("r2")])
def test_a_pipeline_scores_as_in_a_grid_search(scoring):
    """The last row has a level that the encoder refuses, and is in no fold."""
    X = np.c_[np.r_[FRAME.c[:-1], ["unused"]], FRAME.a > 0]
    tree = DecisionTreeRegressor(random_state=0)
    inner = make_pipeline(_CrossFitted(), "passthrough", tree)
    pipeline = make_pipeline(OrdinalEncoder(), inner)
    shared = {"scoring": scoring, "cv": [(np.arange(70), np.arange(70, 110))]}
    curve = depth_curve(pipeline, X, Y, depths=[1, 3], **shared)
    grid = {"pipeline__decisiontreeregressor__max_depth": [1, 3]}
    search = GridSearchCV(pipeline, grid, refit=False, return_train_score=True, **shared).fit(X, Y)
    np.testing.assert_allclose(curve.train, search.cv_results_["mean_train_score"])
    np.testing.assert_allclose(curve.validation, search.cv_results_["mean_test_score"])
    assert not hasattr(pipeline[0], "categories_")


def test_depths_end_where_the_trees_do():
    curve = depth_curve(DecisionTreeClassifier(random_state=0), X, Y > 0)
    assert curve.depths.tolist() == list(range(1, len(curve) + 1))
    assert curve.train[-1] == 1 > curve.train[-2]
    assert f"Best depth: {curve.best_depth}" in repr(curve)
    assert len(depth_curve(DecisionTreeClassifier(max_depth=3), X, Y > 0)) == 3
    assert depth_curve(DecisionTreeRegressor(), X, np.full(120, 0.1)).validation.tolist() == [1]


@pytest.mark.parametrize("y", [Y, Y > 0])
def test_blocks_change_only_rounding_and_threads_nothing(monkeypatch, y):
    kind = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
    in_one_block = depth_curve(kind(6, random_state=0), X, y, cv=2)
    monkeypatch.setattr("fasttree.model.depths._MIN_ROWS_PER_JOB", (17, 17))
    monkeypatch.setattr("fasttree.model.depths._MAX_BLOCK_SUMS", 50)
    one, three = (depth_curve(kind(6, random_state=0, n_jobs=n), X, y, cv=2) for n in (1, 3))
    np.testing.assert_array_equal(one.validation_scores, three.validation_scores)
    np.testing.assert_allclose(one.validation_scores, in_one_block.validation_scores, atol=1e-12)


def test_a_scorer_gets_real_models():
    curve = depth_curve(
        DecisionTreeRegressor(max_depth=3), X, Y, scoring=lambda m, *_: m.get_depth()
    )
    assert curve.validation.tolist() == [1, 2, 3]
    assert np.isnan(curve.baseline_score)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="row 119"):
        depth_curve(DecisionTreeRegressor(), X, np.r_[Y[1:], np.nan])
    with pytest.raises(TypeError, match="fasttree tree or forest"):
        depth_curve(sklearn.tree.DecisionTreeRegressor(), X, Y)
    for name, value in [("depths", 5), ("depths", [0]), ("scoring", ["r2"]), ("cv", iter([]))]:
        with pytest.raises(ValueError, match=name):
            depth_curve(DecisionTreeRegressor(), X, Y, **{name: value})


@pytest.mark.parametrize("y", [LABELS, Y > 0, pd.Categorical(np.digitize(Y, [0, 1]))])
def test_columns_may_be_named(y):
    tree = DecisionTreeClassifier(**REFERENCE, random_state=0)
    given = WEIGHTED["sample_weight"]
    named = depth_curve(tree, FRAME.assign(y=y, w=given), "y", cv=2, sample_weight="w")
    expected = depth_curve(tree, FRAME, y, cv=2, sample_weight=given)
    assert named.validation_scores.tolist() == expected.validation_scores.tolist()
