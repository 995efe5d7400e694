"""Quantile forests, against NumPy on the same leaves and against the quantile-forest package."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fasttree
from fasttree import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from fasttree.model import shared_leaves
from fasttree.storage.pickles import _MODEL_KEY

LEVELS = [0, 0.0625, 0.25, 0.5, 0.875, 1]
METHODS = ["linear", "lower", "higher", "midpoint", "nearest"]
CLASSES = [RandomForestQuantileRegressor, ExtraTreesQuantileRegressor]

_random = np.random.default_rng(0)
X = _random.random((200, 3))
y = 3 * X[:, 0] + _random.normal(size=200) * X[:, 1]
NEW = _random.random((25, 3))


def make(kind=RandomForestQuantileRegressor, n_estimators=20, **settings):
    defaults = {"min_samples_leaf": 4, "max_samples_leaf": None, "random_state": 0}
    return kind(n_estimators, **defaults | settings)


def list_leaves(forest, rows, in_bag=None):
    """For each row and each of its trees, the training rows in its leaf, as often as drawn."""
    trained = forest.apply(X)
    samples = forest.estimators_samples_
    return [
        [
            drawn[trained[drawn, tree] == leaves[tree]]
            for tree, drawn in enumerate(samples)
            if in_bag is None or not np.isin(in_bag[row], drawn).any()
        ]
        for row, leaves in enumerate(forest.apply(rows))
    ]


@pytest.mark.parametrize("kind", CLASSES)
def test_quantiles_are_those_of_meinshausens_weights(kind):
    forest = make(kind, 5).fit(X, y)
    levels = [Fraction(step, 20) for step in range(1, 21)]  # Many fall exactly on a step.
    expected = []
    for leaves in list_leaves(forest, NEW):
        weights = np.full(len(y), Fraction(0))
        for leaf in leaves:
            np.add.at(weights, leaf, Fraction(1, len(leaf) * len(leaves)))
        cumulative = weights[y.argsort()].cumsum()
        expected.append([np.sort(y)[(cumulative >= level).argmax()] for level in levels])
    found = forest.predict(NEW, list(map(float, levels)), "inverted_cdf", weighted_leaves=True)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("method", [*METHODS, "inverted_cdf"])
def test_quantiles_are_numpys_of_the_leaves(method):
    outputs = np.c_[y, (-y).round(1)]
    forest = make().fit(X, outputs)
    rows = list_leaves(forest, NEW)

    def quantiles(leaf):
        return np.quantile(outputs[leaf], LEVELS, axis=0, method=method).T

    pooled = [quantiles(np.concatenate(leaves)) for leaves in rows]
    assert_allclose(forest.predict(NEW, LEVELS, method), pooled, atol=1e-12)
    averaged = [np.mean(list(map(quantiles, leaves)), axis=0) for leaves in rows]
    found = forest.predict(NEW, LEVELS, method, aggregate_leaves_first=False)
    assert_allclose(found, averaged, atol=1e-12)


def test_the_mean_of_equal_leaves_is_the_plain_forests():
    forest = make().fit(X, y)
    plain = forest.to_mean_forest()
    assert_allclose(forest.predict(NEW, "mean", weighted_leaves=True), plain.predict(NEW))
    assert_array_equal(plain.predict(NEW), clone(plain).fit(X, y).predict(NEW))
    assert y.tobytes() in pickle.dumps(forest)
    assert y[:2].tobytes() not in pickle.dumps(plain) + pickle.dumps(forest[0])
    with pytest.raises(ValueError, match="to_mean_forest"):
        forest.to_sql()


@pytest.mark.parametrize("kind", ["rank", "weak", "strict", "mean"])
def test_ranks_are_scipys(kind):
    tied = y.round()
    forest = make().fit(X, tied)
    expected = [
        stats.percentileofscore(tied[np.concatenate(leaves)], score, kind) / 100
        for leaves, score in zip(list_leaves(forest, NEW), tied, strict=False)
    ]
    assert_allclose(forest.quantile_ranks(NEW, tied[:25], kind), expected)


def test_out_of_bag_quantiles_use_the_trees_that_did_not_draw_the_row():
    forest = make(n_estimators=40).fit(X, y)
    found = forest.predict(
        X[[3, 9, 5]], LEVELS, oob_score=True, indices=[3, -1, 5], duplicates=[{5, 6}]
    )
    rows = list_leaves(forest, X[[3, 9, 5]], [[3], [], [5, 6]])
    assert_allclose(found, [np.quantile(y[np.concatenate(leaves)], LEVELS) for leaves in rows])
    assert_array_equal(forest.predict(X, LEVELS, oob_score=True)[3], found[0])
    with pytest.warns(UserWarning, match="not the training rows"):
        forest.predict(X[::-1], oob_score=True)

    one = make(n_estimators=1).fit(X, y)
    with pytest.warns(UserWarning, match="never out of bag"):
        is_lost = np.isnan(one.predict(X, oob_score=True))
    assert_array_equal(np.flatnonzero(is_lost), np.unique(one.estimators_samples_[0]))


@pytest.mark.parametrize("limit", [1, 3, 0.02])
def test_a_leaf_gives_at_most_max_samples_leaf_observations(limit):
    forest = make(max_samples_leaf=limit).fit(X, y)
    count = 4 if limit == 0.02 else limit
    for pairs, leaves in zip(forest.proximity_counts(NEW), list_leaves(forest, NEW), strict=True):
        assert sum(n for _, n in pairs) == sum(min(count, len(leaf)) for leaf in leaves)
        available = np.bincount(np.concatenate(leaves), minlength=len(y))
        assert all(n <= available[row] for row, n in pairs)


def test_a_leafs_observations_are_equally_likely():
    weights = np.array([1, 2, 5])
    forest = ExtraTreesQuantileRegressor(800, random_state=0).fit([[0]] * 3, [7, 1, 4], weights)
    (pairs,) = forest.proximity_counts([[0]], return_sorted=False)
    assert_allclose([count for _, count in pairs], 100 * weights, atol=40)


@pytest.mark.parametrize("limit", [None, 1, 3])
def test_weights_equal_repeated_rows(limit):
    weights = np.arange(200) % 4
    forest = make(bootstrap=False, min_samples_leaf=1, max_depth=3, max_samples_leaf=limit)
    expected = forest.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(NEW, LEVELS)
    for scale in (1, 2.0**-600, 2.0**600):
        forest.fit(X, np.where(weights, y, 12345.678), weights * scale)
        assert_allclose(forest.predict(NEW, LEVELS), expected)
    assert np.float64(12345.678).tobytes() not in pickle.dumps(forest)


def test_a_group_is_out_of_bag_as_a_whole():
    groups = np.arange(200) // 5
    weights = 1 + X[:, 2]
    forest = make(n_estimators=30).fit(X, y, weights, groups)
    for row, pairs in enumerate(forest.proximity_counts(X, oob_score=True)):
        assert pairs and all(groups[other] != groups[row] for other, _ in pairs)
    for other in (forest, make(replace=False).fit(X, y, weights)):
        means = other.predict(NEW, "mean", weighted_leaves=True)
        assert_allclose(means, other.to_mean_forest().predict(NEW))


def test_extreme_targets_stay_finite():
    forest = make(bootstrap=False, n_estimators=1).fit([[0], [0]], [-1.7e308, 1.7e308])
    assert_allclose(forest.predict([[0]], [0, 0.5, 0.75, 1]), [[-1.7e308, 0, 8.5e307, 1.7e308]])


def test_a_rows_quantiles_do_not_depend_on_other_rows(monkeypatch):
    forest = make().fit(X, y)
    expected = forest.predict(NEW, LEVELS, weighted_leaves=True)
    assert_array_equal(forest.predict(NEW[7:8], LEVELS, weighted_leaves=True), expected[7:8])
    monkeypatch.setattr(shared_leaves, "_BLOCK_ENTRIES", 300)
    assert_array_equal(forest.predict(NEW, LEVELS, weighted_leaves=True), expected)


def test_constrained_quantiles_are_monotonic():
    forest = make(monotonic_cst=[1, 0, 0], max_samples_leaf=1).fit(X, y)
    line = np.c_[np.linspace(0, 1, 100), np.full((100, 2), 0.8)]
    steps = np.diff(forest.predict(line, LEVELS), axis=0)
    assert (steps >= 0).all()
    assert (steps.sum(axis=0) > 1).all()


@pytest.mark.parametrize("limit", [None, 2])
def test_every_route_to_a_forest_gives_the_same_quantiles(limit, tmp_path):
    forest = make(max_samples_leaf=limit, max_depth=3, n_estimators=6)
    weights = 1 + X[:, 2]
    expected = forest.fit(X, y, weights).predict(NEW, LEVELS)
    forest.save(tmp_path / "model")
    warm = clone(forest).set_params(n_estimators=2, warm_start=True).fit(X, y, weights)
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=6)
    for other in (
        fasttree.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(forest)),
        warm.fit(X, y, weights),
        clone(forest).set_params(max_depth=None).fit(X, y, weights).prune(max_depth=3),
        clone(forest).set_params(backend="reference").fit(X, y, weights),
        clone(forest).fit(sparse.csr_array(X), y, weights),
        clone(forest).fit(fasttree.bin_table(X), y, weights),
    ):
        assert_array_equal(other.predict(NEW, LEVELS), expected)
        asked = {"oob_score": True, "indices": [0]}
        assert_array_equal(other.predict(X[:1], **asked), forest.predict(X[:1], **asked))


def test_a_warm_start_on_other_rows_keeps_each_trees_own_targets():
    forest = make(n_estimators=2, warm_start=True).fit(X, np.zeros(200))
    forest.set_params(n_estimators=4).fit(X[:50], np.ones(50))
    forest = pickle.loads(pickle.dumps(forest))
    assert_allclose(forest.predict(NEW, "mean", weighted_leaves=True), 0.5)
    with pytest.raises(ValueError, match="same rows"):
        forest.predict(X, oob_score=True)


def test_frames_and_files_give_the_same_quantiles(tmp_path):
    shops = np.array(["a", "b", None])[np.arange(200) % 3]
    frame = pd.DataFrame({"x": np.where(X[:, 1] < 0.1, np.nan, X[:, 0]), "shop": shops})
    frame["y"] = y + 10 * (shops == "a")
    path = tmp_path / "rows.parquet"
    frame.to_parquet(path)
    forest = make().fit(frame, "y")
    expected = forest.predict(frame, [0.05, 0.95])
    assert_array_equal(make().fit(path, "y").predict(path, [0.05, 0.95]), expected)
    assert_array_equal(forest.quantile_ranks(path, "y"), forest.quantile_ranks(frame, frame["y"]))
    assert np.mean((expected[:, 0] <= frame["y"]) & (frame["y"] <= expected[:, 1])) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": [0.5, 95]}, "quantiles must be"),
        ({"quantiles": []}, "quantiles must be"),
        ({"quantiles": np.nan}, "quantiles must be"),
        ({"interpolation": "cubic"}, "interpolation must be"),
        ({"oob_score": True}, "but fit had 200"),
        ({"oob_score": True, "indices": [0]}, "indices has 1"),
        ({"oob_score": True, "indices": [200] * 25}, "-1 to 199"),
        ({"indices": [0] * 25}, "only with oob_score"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make(n_estimators=2).fit(X, y).predict(NEW, **options)


@pytest.mark.parametrize(
    "settings", [{"max_samples_leaf": 0}, {"default_quantiles": 2}, {"monotonic_cst": [1, 0, 0]}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make(**settings).fit(X, y)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("kept_rows", lambda rows: rows + 1000),
        ("kept_rows", lambda rows: -1 - rows),
        ("kept_rows", lambda rows: rows[1:]),
        ("kept_rows", lambda rows: rows.astype(float)),
        ("kept_weights", lambda weights: 0 * weights),
        ("kept_weights", lambda weights: np.nan * weights),
        ("weightless_rows", lambda rows: np.zeros(1, np.int32)),
        ("kept_targets", lambda targets: targets[1:]),
        ("kept_targets", lambda targets: np.inf * targets),
    ],
)
def test_damaged_rows_are_refused(name, change):
    state = make(n_estimators=2).fit(X, y).__getstate__()
    arrays = state[_MODEL_KEY][1]
    arrays[name] = change(arrays[name])
    with pytest.raises(ValueError, match="damaged"):
        make().__setstate__(state)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", CLASSES)
def test_the_estimator_checks_pass(kind):
    forest = kind(5)
    forms = ("dense", "sparse") if forest.bootstrap else ()
    excused = {f"check_sample_weight_equivalence_on_{form}_data": "draws" for form in forms}
    results = check_estimator(forest, expected_failed_checks=excused, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_quantiles_are_routed_through_a_pipeline():
    with config_context(enable_metadata_routing=True):
        forest = make(n_estimators=2).set_predict_request(quantiles=True)
        found = make_pipeline(forest).fit(X, y).predict(NEW, quantiles=LEVELS)
    assert_array_equal(found, forest.predict(NEW, LEVELS))


def test_results_are_those_of_quantile_forest():
    peer = pytest.importorskip("quantile_forest")
    for kind in CLASSES:
        assert getattr(peer, kind.__name__)().get_params().items() <= kind().get_params().items()
    # Both grow the same trees here: two without a bootstrap, and of different depths.
    rows = X.astype(np.float32)
    outputs = np.c_[y, -y]
    forests = []
    for kind in (RandomForestQuantileRegressor, peer.RandomForestQuantileRegressor):
        forest = make(kind, 1, bootstrap=False, max_depth=2, warm_start=True).fit(rows, outputs)
        forests.append(forest.set_params(n_estimators=2, max_depth=3).fit(rows, outputs))
    ours, theirs = forests
    levels = [0, 0.0513, 0.4871, 0.9487, 1]  # Its rounding decides what falls exactly on a step.
    for method in METHODS:
        for options in ({}, {"aggregate_leaves_first": False}, {"weighted_quantile": False}):
            found = ours.predict(NEW, levels, method, **options)
            assert_allclose(found, theirs.predict(NEW, levels, method, **options))
    for quantiles in (None, "mean", [0.1, 0.9]):
        found = ours.predict(NEW, quantiles, weighted_leaves=True)
        assert_allclose(found, theirs.predict(NEW, quantiles, weighted_leaves=True))
    assert_allclose(ours.quantile_ranks(rows, outputs), theirs.quantile_ranks(rows, outputs))
    assert ours.proximity_counts(NEW) == theirs.proximity_counts(NEW)
    assert_allclose(ours.score(rows, outputs), theirs.score(rows, outputs))


def test_a_row_of_weight_0_is_out_of_bag_only_with_its_group(tmp_path):
    groups, weights = np.arange(200) // 4, np.arange(200) % 3
    forest = make(oob_score=True).fit(X, y, weights, groups)
    forest.save(tmp_path / "model")
    for each in (forest, fasttree.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        means = each.predict(X, "mean", weighted_leaves=True, oob_score=True)
        assert_allclose(means, forest.oob_prediction_)


def test_a_flag_is_no_quantile():
    with pytest.raises(ValueError, match="quantiles must be"):
        make(n_estimators=2).fit(X, y).predict(NEW, True)
