"""The estimators in scikit-learn's checks and tools. CI runs this on its oldest and newest."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import sklearn.tree
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import fasttree

# scikit-learn excuses its random forests from these, since a bootstrap draws by position.
BOOTSTRAP_EXCUSES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "draws depend on the number of rows"
    for kind in ("dense", "sparse")
}


def original(model):
    name = type(model).__name__
    return getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)


def task(model):
    return "Classifier" if is_classifier(model) else "Regressor"


@pytest.fixture
def frame():
    """Only `size` and `colour` matter. The targets suit classifiers and regressors."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": random.normal(size=300),
            "colour": pd.Categorical(random.choice(["red", "green", "blue"], 300)),
            "noise": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300)),
        }
    )
    return X, (X["size"] + 2 * (X["colour"] == "green") > 0.7).to_numpy(int)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_parameters_have_scikit_learns_names_order_and_defaults(model):
    ours = inspect.signature(type(model)).parameters
    theirs = inspect.signature(original(model)).parameters
    assert list(ours)[: len(theirs)] == list(theirs)
    for name, parameter in theirs.items():
        # scikit-learn 1.10 adds this parameter with the default None, which refuses text columns.
        default = "from_dtype" if name == "categorical_features" else parameter.default
        assert (ours[name].kind, ours[name].default) == (parameter.kind, default), name
    added = {"categorical_features", "max_bins", "backend", "n_jobs"}
    if "bootstrap" in theirs:
        added |= {"replace", "class_samples"} if is_classifier(model) else {"replace"}
    assert ours.keys() == theirs.keys() | added


def test_tags_are_scikit_learns(model):
    ours = get_tags(model)
    theirs = get_tags(original(model)())
    assert ours.input_tags.sparse and ours.input_tags.allow_nan
    assert (ours.target_tags, ours.classifier_tags) == (theirs.target_tags, theirs.classifier_tags)
    assert ours.regressor_tags is None or not ours.regressor_tags.poor_score


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks_pass(model):
    excused = BOOTSTRAP_EXCUSES if getattr(model, "bootstrap", False) else {}
    results = check_estimator(model, expected_failed_checks=excused, on_fail=None)
    assert len(results) > 50
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_a_grid_search_tunes_a_pipeline_on_a_mixed_frame(model, frame):
    scaler = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), model)
    limit = f"{pipeline.steps[-1][0]}__max_leaf_nodes"
    search = GridSearchCV(pipeline, {limit: [2, 40]}, cv=3, error_score="raise").fit(*frame)
    assert search.best_params_ == {limit: 40}
    assert search.score(*frame) > 0.7


def test_weights_are_routed_through_a_search_and_a_pipeline(model, data, routing):
    X, y = data
    weights = 1.0 + np.arange(300) % 3
    folds = KFold(2)
    model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    search = GridSearchCV(model, {"max_depth": [3]}, cv=folds, error_score="raise")
    make_pipeline(search).fit(X, y, sample_weight=weights)
    model.set_params(max_depth=3)
    scores = [
        model.fit(X[train], y[train], weights[train]).score(X[test], y[test], weights[test])
        for train, test in folds.split(X)
    ]
    assert search.best_score_ == pytest.approx(np.mean(scores))


def test_only_weights_and_groups_are_metadata(model):
    request = model.get_metadata_routing()
    theirs = original(model)().get_metadata_routing()
    groups = {"groups": False} if hasattr(model, "bootstrap") else {}
    assert request.fit.requests == theirs.fit.requests | groups
    assert request.score.requests == theirs.score.requests
    assert not request.predict.requests and not request.predict_proba.requests


@pytest.mark.skipif(
    "enable_metadata_auto_requests" not in sklearn.get_config(), reason="new in scikit-learn 1.10"
)
def test_weights_are_routed_without_a_request(model, data, routing):
    weights = 1.0 + np.arange(300) % 3
    pipeline = make_pipeline(clone(model).set_params(max_depth=3))
    pipeline.fit(*data, sample_weight=weights)
    expected = model.set_params(max_depth=3).fit(*data, weights).apply(data[0])
    assert_array_equal(pipeline[-1].apply(data[0]), expected)


def test_a_bad_setting_raises_scikit_learns_exception(model, data):
    with pytest.raises(ValueError) as theirs:
        original(model)(max_depth=-1).fit(*data)
    with pytest.raises(theirs.type, match="max_depth"):
        model.set_params(max_depth=-1).fit(*data)


def test_a_sparse_y_and_a_scalar_weight_are_type_errors_too(model, data):
    X, y = data
    for arguments in ((sparse.csr_matrix(y[:, None]),), (y, np.array(0))):
        with pytest.raises(TypeError) as error:
            model.fit(X, *arguments)
        assert isinstance(error.value, ValueError)


def test_a_pickle_of_the_other_byte_order_opens(model, data):
    def reduce_swapped(array):
        return array.astype(array.dtype.newbyteorder()).__reduce__()

    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.dispatch_table = {np.ndarray: reduce_swapped}
    pickler.dump(model.fit(*data))
    assert_array_equal(pickle.loads(file.getvalue()).predict(data[0]), model.predict(data[0]))


def test_attributes_tell_the_categories_and_the_kind_of_tree(model, frame):
    X, y = frame
    assert not hasattr(model, "is_categorical_")
    if hasattr(model, "bootstrap"):
        assert repr(model.estimator) == repr(original(model)().estimator)
    assert model.fit(X, y).is_categorical_.tolist() == [False, True, False]
    assert model.fit(X[["size"]], y).is_categorical_ is None


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="a newer setting")
@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_results_follow_the_sparse_interface(data, interface):
    X, y = data

    def results(trees, forests):
        tree = trees.DecisionTreeRegressor(max_depth=2).fit(X, y)
        yield tree.decision_path(X)
        yield tree.tree_.decision_path(X.astype(np.float32))
        yield forests.RandomForestRegressor(2, max_depth=2).fit(X, y).decision_path(X)[0]
        yield forests.RandomTreesEmbedding(2).fit_transform(X)

    with sklearn.config_context(sparse_interface=interface):
        expected = list(map(type, results(sklearn.tree, sklearn.ensemble)))
        assert list(map(type, results(fasttree, fasttree))) == expected


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("kind", ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"])
def test_calibration_passes_on_frames_and_weights(kind, frame, routed):
    X, y = frame
    model = getattr(fasttree, kind + "Classifier")(max_depth=6, max_features=None, random_state=0)
    with sklearn.config_context(enable_metadata_routing=routed):
        if routed:
            model.set_fit_request(sample_weight=True)
        calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y, sample_weight=np.full(300, 2))
        assert calibrated.score(X, y) > 0.85
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)
    if hasattr(fitted := calibrated.calibrated_classifiers_[0].estimator, "tree_"):
        assert fitted.tree_.weighted_n_node_samples[0] == 300


def test_boosting_improves_on_the_model_alone(model, data):
    model.set_params(max_depth=5)
    boosted = getattr(sklearn.ensemble, "AdaBoost" + task(model))(model, n_estimators=20)
    boosted.set_params(random_state=0).fit(*data)
    assert boosted.score(*data) > model.fit(*data).score(*data)
    assert boosted.feature_importances_.sum() == pytest.approx(1)


def test_boosted_stumps_are_scikit_learns(data):
    ours, theirs = (
        sklearn.ensemble.AdaBoostClassifier(library.DecisionTreeClassifier(max_depth=1))
        .set_params(n_estimators=8)
        .fit(*data)
        for library in (fasttree, sklearn.tree)
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)


@pytest.mark.parametrize("routed", [False, True])
def test_bagging_takes_missing_values_and_weights(model, data, routed):
    X, y = data
    X[::7, 4] = np.nan
    with sklearn.config_context(enable_metadata_routing=routed):
        if routed:
            model.set_fit_request(sample_weight=True)
        bag = getattr(sklearn.ensemble, "Bagging" + task(model))(model, 5, random_state=0)
        predicted = bag.fit(X, y, sample_weight=1.0 * (y < 2)).predict(X)
    assert predicted.max() <= 1
    assert np.mean(predicted.round()[y < 2] == y[y < 2]) > 0.9


def test_features_are_selected_by_importance(model, frame):
    selector = SelectFromModel(model, threshold=-np.inf, max_features=2).fit(*frame)
    assert_array_equal(selector.get_feature_names_out(), ["size", "colour"])


def test_permutation_importance_shuffles_categories(model, frame):
    result = permutation_importance(model.fit(*frame), *frame, n_repeats=2, random_state=0)
    size, colour, noise = result.importances_mean
    assert min(size, colour) > noise


def test_partial_dependence_is_drawn_for_numbers_and_categories(model, frame):
    X, y = frame
    display = PartialDependenceDisplay.from_estimator(
        clone(model).set_params(monotonic_cst={"size": 1}).fit(X, y),
        X,
        ["size", "colour"],
        categorical_features=["colour"],
        grid_resolution=8,
        ax=Figure().subplots(),
    )
    size, colour = display.pd_results
    assert (np.diff(size.average[0]) >= -1e-12).all()
    assert colour.grid_values[0][colour.average[0].argmax()] == "green"
