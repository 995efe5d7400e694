import numpy as np
import onnx
import pandas as pd
import probes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # 1.20 needs scikit-learn < 1.10.

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(5, 2, (200, 2)), columns=["a", "b"])
FRAME["town"] = pd.Series(RANDOM.choice([*"pqrstu"], 200), dtype=object)
SIGNAL = FRAME["a"] - FRAME["b"] + 3 * FRAME["town"].isin([*"qt"]) + RANDOM.normal(size=200)
LABELS = np.array(["low", "middle", "très haut"])[np.digitize(SIGNAL, [0, 2])]
SETTINGS = {"max_depth": 5, "random_state": 0, "backend": "reference"}


def run(model, X, **options):
    """The outputs by name."""
    exported = skl2onnx.to_onnx(model, X[:1], **options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {"X": X} if isinstance(X, np.ndarray) else {name: X[[name]].to_numpy() for name in X}
    return dict(
        zip([arg.name for arg in session.get_outputs()], session.run(None, feed), strict=True)
    )


def check(model, X, rtol=0):
    if is_classifier(model):
        results = run(model, X, options={"zipmap": False})
        assert results["label"].tolist() == model.predict(X).tolist()
        assert_allclose(results["probabilities"], model.predict_proba(X), rtol=rtol)
    else:
        assert_allclose(run(model, X)["variable"], model.predict(X).reshape(len(X), -1), rtol=rtol)


def pipeline_of(model, encoder):
    columns = make_column_transformer((encoder, ["town"]), (StandardScaler(), ["a", "b"]))
    return make_pipeline(columns, model)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("y", [SIGNAL, LABELS, SIGNAL > 1], ids=["numbers", "text", "flags"])
def test_a_pipeline_with_a_scaler_and_an_encoder(y, dtype):
    X = FRAME.astype({"a": dtype, "b": dtype})
    forest = fasttree.RandomForestRegressor if y is SIGNAL else fasttree.RandomForestClassifier
    for encoder, categorical in ((OneHotEncoder(), None), (OrdinalEncoder(), [0])):
        model = forest(3, categorical_features=categorical, **SETTINGS)
        check(pipeline_of(model, encoder).fit(X, y), X, rtol=1e-6 * (dtype == "float32"))


@pytest.mark.parametrize("options", [None, {"zipmap": False}])
@pytest.mark.parametrize(
    "y", [SIGNAL, LABELS, 7.0 * (SIGNAL > 1)], ids=["numbers", "text", "floats"]
)
def test_the_outputs_are_those_of_scikit_learns_forest(y, options):
    X = FRAME[["a", "b"]].to_numpy(np.float32)
    forest = ensemble.RandomForestRegressor if y is SIGNAL else ensemble.RandomForestClassifier
    options = None if y is SIGNAL else options
    theirs = make_pipeline(StandardScaler(), forest(3, random_state=0)).fit(X, y)
    ours = make_pipeline(theirs[0], fasttree.from_sklearn(theirs[1]))
    expected = run(theirs, X, options=options)
    results = run(ours, X, options=options)
    assert results.keys() == expected.keys()
    for name in results:
        frames = (pd.DataFrame(outputs[name]) for outputs in (results, expected))
        pd.testing.assert_frame_equal(*frames, atol=1e-6)


def test_the_first_conversion_of_a_class_equals_the_later_ones():
    class New(DecisionTreeClassifier):
        pass

    X = FRAME[["a", "b"]].to_numpy()
    model = make_pipeline(StandardScaler(), New(**SETTINGS)).fit(X, LABELS)
    first, second = (run(model, X)["output_probability"] for _ in range(2))
    assert first == second
    assert_allclose(pd.DataFrame(first)[model.classes_], model.predict_proba(X), rtol=1e-7)


def test_rows_around_every_threshold(shaped):
    model, X = shaped[0], probes.near_thresholds(*shaped, "float64")
    if is_classifier(model) and model.n_outputs_ > 1:
        with pytest.raises(ValueError, match="several outputs"):
            run(model, X)
    else:
        check(model, X)


def test_extreme_thresholds_and_a_deep_chain():
    check(*probes.extremes())
    check(*probes.chain())


def test_thousands_of_levels_of_text(on_many_levels):
    model, X = on_many_levels
    check(model, X.astype({"x": float}))


@pytest.mark.parametrize("max_bins", [3, 255], ids=["pooled", "unpooled"])
def test_levels_that_are_numbers_may_be_missing_or_unseen(max_bins):
    X = np.array([[2.0**40 + 1, 5, -3, 0, np.nan, 2.0**40]] * 2).T.repeat([6, 5, 4, 3, 2, 1], 0)
    X[:, 1] = 0  # No tree splits it.
    model = DecisionTreeRegressor(categorical_features=[0, 1], max_bins=max_bins, **SETTINGS)
    model.fit(X, np.arange(len(X)) ** 2)
    check(model, np.vstack([X, [[5.5, 1], [6, np.nan], [np.inf, 0]]]))


def test_a_frames_columns_are_matched_by_name():
    model = DecisionTreeRegressor(**SETTINGS).fit(FRAME, SIGNAL)
    assert_array_equal(
        run(model, FRAME[["b", "town", "a"]])["variable"][:, 0], model.predict(FRAME)
    )
    with pytest.raises(ValueError, match="fitted on the columns"):
        run(model, FRAME.rename(columns={"b": "c"}))


def test_float32_that_would_move_rows():
    seconds = 1.7e9 + RANDOM.uniform(0, 1000, (200, 1))
    model = DecisionTreeRegressor(**SETTINGS).fit(seconds, SIGNAL)
    with pytest.raises(ValueError, match="too coarse"):
        run(model, seconds.astype(np.float32))
    counts = RANDOM.integers(40, size=(200, 3)).astype(float)
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(backend="reference"))
    with pytest.warns(UserWarning, match="evenly spaced"):
        run(model.fit(counts, SIGNAL), counts.astype(np.float32))


def test_refusals():
    X = FRAME[["a", "b"]].to_numpy()
    model = DecisionTreeClassifier(**SETTINGS).fit(X, LABELS)
    with pytest.raises(ValueError, match="target_opset"):
        run(model, X, target_opset=12)
    with pytest.raises(ValueError, match="1 columns, but it has 2"):
        run(model, X[:, :1])
    with pytest.raises(TypeError, match="to_mean_forest"):
        run(fasttree.RandomForestQuantileRegressor(1, **SETTINGS).fit(X, SIGNAL), X)
    dated = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    with pytest.raises(ValueError, match="column 'day' as dates"):
        run(model.fit(dated, LABELS), X[:, :1])
