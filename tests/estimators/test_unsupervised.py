import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fasttree
from fasttree import IsolationForest, RandomTreesEmbedding
from fasttree.model.kinds import UNSUPERVISED_KINDS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5000, 4))
X[:, 3] = np.exp(2 * X[:, 3])  # Thresholds by rank, and not by value, would score this otherwise.
X[:50] += RANDOM.choice([-3, 3], (50, 4))
IS_ANOMALY = np.arange(len(X)) < 50
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(600) < 0.05, np.nan, RANDOM.normal(size=600)),
        "colour": RANDOM.choice(["red", "blue", "green"], 600, p=[0.6, 0.3, 0.1]),
    }
)


def forest(**settings):
    return IsolationForest(**{"n_estimators": 10, "random_state": 0} | settings)


@pytest.mark.parametrize("name", UNSUPERVISED_KINDS)
def test_the_defaults_are_those_of_scikit_learn_and_the_command_line(name):
    ours = getattr(fasttree, name)().get_params()
    assert repr(ours) == repr(UNSUPERVISED_KINDS[name].defaults)
    assert getattr(sklearn.ensemble, name)().get_params().items() <= ours.items()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UNSUPERVISED_KINDS)
def test_the_estimator_checks_pass(name):
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": "draws depend on the number of rows"
        for kind in ("dense", "sparse")
    }
    model = getattr(fasttree, name)(n_estimators=3)
    results = check_estimator(model, expected_failed_checks=excused, on_fail=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize(
    "settings", [{}, {"bootstrap": True, "max_features": 0.5, "max_samples": 0.02}]
)
def test_scores_are_distributed_as_scikit_learns(settings):
    settings = {"n_estimators": 200, "contamination": 0.02, "random_state": 0} | settings
    ours = IsolationForest(**settings).fit(X)
    theirs = sklearn.ensemble.IsolationForest(**settings).fit(X)
    scores, expected = ours.score_samples(X), theirs.score_samples(X)
    assert np.corrcoef(scores, expected)[0, 1] > 0.98
    percentiles = [0, 1, 25, 50, 75, 100]
    assert_allclose(*np.percentile([scores, expected], percentiles, axis=1).T, atol=0.025)
    assert roc_auc_score(IS_ANOMALY, -scores) > roc_auc_score(IS_ANOMALY, -expected) - 0.003
    assert ours.offset_ == pytest.approx(theirs.offset_, abs=0.02)
    assert ours.max_samples_ == theirs.max_samples_
    assert (ours.predict(X) == -1).sum() == 100


@pytest.mark.parametrize("bootstrap", [False, True])
def test_scores_follow_from_each_trees_own_rows_and_features(bootstrap):
    model = pickle.loads(pickle.dumps(forest(max_features=2, bootstrap=bootstrap).fit(X)))
    average = sklearn.ensemble._iforest._average_path_length
    lengths = []
    drawn = zip(model, model.estimators_samples_, model.estimators_features_, strict=True)
    for tree, rows, features in drawn:
        nodes = tree.tree_
        assert len(rows) == 256
        assert bootstrap or len(set(rows)) == 256
        assert set(nodes.feature) == {-2, *features}
        assert nodes.max_depth == 8
        counts = np.bincount(tree.apply(X[np.unique(rows)]), minlength=nodes.node_count)
        lengths.append((nodes.compute_node_depths() - 1 + average(counts))[tree.apply(X)])
    expected = -(2 ** -(np.mean(lengths, axis=0) / average([256])))
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(model.decision_function(X), expected + 0.5)


def test_every_form_of_a_table_gives_the_same_forest(tmp_path):
    wide = sparse.random_array((300, 3000), density=0.005, random_state=0, format="csr")
    dense_scores = forest(n_estimators=40).fit(wide.toarray()).score_samples(wide)
    sparse_scores = forest(n_estimators=40).fit(wide).score_samples(wide)
    assert sparse_scores.mean() == pytest.approx(dense_scores.mean(), abs=0.01)
    FRAME.to_parquet(path := tmp_path / "rows.parquet")
    expected = forest(n_estimators=3).fit(FRAME).score_samples(FRAME)
    for table in (path, fasttree.bin_table(FRAME)):
        assert_array_equal(forest(n_estimators=3).fit(table).score_samples(table), expected)
    reference = forest(n_estimators=3, backend="reference").fit(FRAME)
    assert_array_equal(reference.score_samples(FRAME), expected)


def test_rare_and_new_levels_are_anomalies():
    model = forest(n_estimators=40).fit(FRAME)
    rows = [{"size": 0.0, "colour": colour} for colour in ("red", "blue", "green", "pink")]
    red, blue, green, pink = model.score_samples(rows)
    assert min(red, blue) > green + 0.02
    assert pink == pytest.approx(green, abs=0.02)


def test_gaps_do_not_hide_anomalies():
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)
    ours = forest(n_estimators=50).fit(gaps)
    scores = ours.score_samples(gaps)
    assert roc_auc_score(IS_ANOMALY, -scores) > 0.97
    assert scores[np.isnan(gaps).any(axis=1)].mean() > scores.mean() - 0.01
    for tree, rows in zip(ours[:5], ours.estimators_samples_, strict=False):
        counts = np.bincount(tree.apply(gaps[rows]), minlength=tree.tree_.node_count)
        assert_array_equal(counts, tree.tree_.n_node_samples * (tree.tree_.feature < 0))


def test_a_sparse_matrix_may_have_levels_and_gaps():
    cells = X[:400].round().clip(0)
    cells[::9, 1] = np.nan
    model = forest(n_estimators=3, categorical_features=[0])
    expected = model.fit(cells).score_samples(cells)
    assert_array_equal(model.fit(sparse.csr_array(cells)).score_samples(cells), expected)


def test_equal_rows_are_no_anomalies():
    assert (forest(n_estimators=100).fit_predict(np.ones((500, 2))) == 1).all()


def test_what_needs_a_target_refuses_a_forest_without_one():
    with pytest.raises(TypeError, match="predicts no target"):
        fasttree.depth_curve(forest(), X, X[:, 0])


def test_rows_are_drawn_by_weight_and_those_of_weight_0_change_nothing():
    weights = np.where(IS_ANOMALY, 0, 1 + np.arange(len(X)) % 2)
    changed = np.where(IS_ANOMALY[:, None], 0, X)
    first, second = (forest(contamination=0.1).fit(rows, None, weights) for rows in (X, changed))
    assert_array_equal(first.decision_function(X), second.decision_function(X))
    assert forest().fit(X, sample_weight=IS_ANOMALY).max_samples_ == 50


def test_a_pipeline_routes_weights_to_the_forest():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(forest().set_fit_request(sample_weight=True))
        assert pipeline.fit(X, sample_weight=IS_ANOMALY)[0].max_samples_ == 50


def test_a_warm_start_equals_one_fit_and_keeps_the_sample_size():
    model = forest(n_estimators=4, warm_start=True).fit(X).set_params(n_estimators=10).fit(X)
    assert_array_equal(model.score_samples(X), forest().fit(X).score_samples(X))
    with pytest.raises(ValueError, match="max_samples_ of 256"):
        model.set_params(n_estimators=12, max_samples=9).fit(X)


def test_shap_values_add_up_to_the_path_length_and_blame_the_odd_feature():
    model = forest(n_estimators=30).fit(X)
    rows = np.array([[0, 9, 0, 1], [0, 0, -9, 1]])
    values = model.shap_values(rows)
    assert_allclose(values.sum(axis=1) + model.expected_value_, model.to_regressor().predict(rows))
    assert values.argmin(axis=1).tolist() == [1, 2]
    assert not hasattr(model, "to_onnx")


@pytest.mark.parametrize(
    "setting",
    [{"max_samples": "all"}, {"max_samples": 1.5}, {"contamination": 0.6}, {"max_features": 5}],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        forest(**setting).fit(X)


def test_bins_without_values_are_refused():
    with pytest.raises(ValueError, match="only bins"):
        forest().fit(fasttree.bin_table(X, 16))


def test_saved_models_answer_alike(tmp_path):
    for model, method in (
        (forest(contamination=0.1), "decision_function"),
        (RandomTreesEmbedding(5, sparse_output=False), "transform"),
    ):
        model.fit(FRAME).save(tmp_path / "model")
        loaded = fasttree.load(tmp_path / "model")
        assert repr(loaded) == repr(model)
        assert_array_equal(getattr(loaded, method)(FRAME), getattr(model, method)(FRAME))


def test_the_embedding_is_the_one_hot_code_of_the_leaves():
    model = RandomTreesEmbedding(30, random_state=0)
    marks = model.fit_transform(X[:500])
    encoder = sklearn.preprocessing.OneHotEncoder()
    assert (marks != encoder.fit_transform(model.apply(X[:500]))).nnz == 0
    names = encoder.get_feature_names_out([f"randomtreesembedding_{tree}" for tree in range(30)])
    assert_array_equal(model.get_feature_names_out(), names)
    theirs = sklearn.ensemble.RandomTreesEmbedding(30, random_state=0).fit_transform(X[:500])
    assert marks.shape == pytest.approx(theirs.shape, rel=0.15)
