"""Check a case against the reference: fit, predict, explain, save and load."""

import pickle
from dataclasses import replace

import numpy as np
from combinations import another_form
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fasttree
from fasttree.data import streams
from fasttree.grow import cpu
from fasttree.grow.request import CpuTuning
from fasttree.model import predict, traversal

# Each of these sends small tables down a path that is meant for large ones, and changes no result.
# A key is a field of `CpuTuning`, or a module and one of its constants.
SHARED_NODES = {
    "min_shared_cells": 1,
    "min_cells_per_job": 20,
    "min_subtree_cells": 20,
    "min_rows_per_job": 5,
    "max_spare_rows": 100,
    "min_shared_histogram_words": 20,
}
LONE_SPLITS = SHARED_NODES | {"max_spare_rows": 2**21}
LARGE_PATHS = [
    {"min_column_copy_bytes": 0},
    {"histogram_bytes": 20_000},
    {"tally_line_cost": 0},
    {(streams, "_MAX_BATCH_ROWS"): 64},
    {(predict, "_MIN_LOOKUPS_PER_THREAD"): 4, (predict, "_MAX_BLOCK_ROWS"): 64},
    {(traversal, "_COMPACT_MIN_ROWS"): 1, (traversal, "_COMPACT_MIN_LOOKUPS"): 1},
]
STRUCTURE = (
    "children_right",
    "feature",
    "threshold_or_nan",
    "missing_go_to_left",
    "n_node_samples",
)


def trees_of(model):
    return [tree.tree_ for tree in getattr(model, "estimators_", [model])]


def outputs(model, X):
    """(n_rows, n_values) class shares or predicted numbers, of all outputs."""
    values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.column_stack(values if isinstance(values, list) else [values])


def scale_of(model, case):
    """The size of each output, by which errors are measured."""
    return 1 if is_classifier(model) else np.where(case.y.any(0), abs(case.y).max(0), 1)


def assert_close(actual, expected, scale):
    assert_allclose(actual / scale, expected / scale, rtol=0, atol=1e-11)


def assert_same_model(actual, expected, scale):
    for ours, theirs in zip(trees_of(actual), trees_of(expected), strict=True):
        for name in STRUCTURE:
            assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
        for node in np.flatnonzero(theirs.splits_by_level):
            n_levels = len(expected.feature_levels_[theirs.feature[node]].names)
            sets = (tree.levels_go_to_left(node, n_levels) for tree in (ours, theirs))
            assert_array_equal(*sets)
        assert_allclose(ours.weighted_n_node_samples, theirs.weighted_n_node_samples, rtol=1e-11)
        assert_close(ours.value[..., -1], theirs.value[..., -1], scale)
    for name in ("oob_prediction_", "oob_decision_function_"):
        if hasattr(expected, name):
            assert_close(getattr(actual, name), getattr(expected, name), scale)


def assert_leaves_hold_their_rows(model, case):
    """The raw rows reach the leaves that counted them: a check that owes nothing to the bins."""
    leaves = model.apply(case.X).reshape(len(case.y), -1).T
    rows = np.arange(len(case.y)) if case.weights is None else np.flatnonzero(case.weights)
    samples = model.estimators_samples_ if getattr(model, "bootstrap", 0) else [rows] * len(leaves)
    for tree, row_leaves, drawn in zip(trees_of(model), leaves, samples, strict=True):
        counts = np.bincount(row_leaves[np.unique(drawn)], minlength=tree.node_count)
        assert_array_equal(counts, tree.n_node_samples * (tree.children_left < 0))
        assert tree.max_depth <= (model.max_depth or np.inf)
        assert tree.n_leaves <= (model.max_leaf_nodes or np.inf)


def fit_another_way(dice, case, folder):
    model = clone(case.model).set_params(backend="cpu", n_jobs=dice.pick(1, 2, 3, 5))
    X = another_form(dice, case.X, folder / "fit")
    # Rows of weight 0 shape the bins of a table that is binned beforehand.
    if dice.chance(0.2) and (case.weights is None or case.weights.all()):
        out = dice.pick(None, folder / "bins")
        columns = model.categorical_features
        X = fasttree.bin_table(X, model.max_bins, categorical_features=columns, out=out)
    if getattr(model, "warm_start", False) and (n_trees := model.n_estimators) > 1:
        model.set_params(n_estimators=1).fit(X, case.y, case.weights)
        model.set_params(n_estimators=n_trees)
    return model.fit(X, case.y, case.weights)


def take_paths(paths, monkeypatch):
    """Let later fits and predictions use the limits of some of `LARGE_PATHS` and `SHARED_NODES`."""
    tuning = {}
    for limits in paths:
        for key, limit in limits.items():
            if key in CpuTuning._fields:
                tuning[key] = limit
            else:
                monkeypatch.setattr(*key, limit)
    grow = cpu.grow

    def grow_tuned(request):
        return grow(replace(request, cpu_tuning=CpuTuning(**tuning)))

    monkeypatch.setattr(cpu, "grow", grow_tuned)


def assert_agrees(case, dice, paths, folder, monkeypatch, always=None):
    """Some of `paths` are taken, and the path `always`. Returns the kernels' model."""
    print(repr(case.model))
    expected = clone(case.model).set_params(backend="reference", n_jobs=1)
    expected.fit(case.X, case.y, case.weights)
    wanted = outputs(expected, case.X_new)
    scale = scale_of(expected, case)

    take_paths([*(limits for limits in paths if dice.chance(0.3)), always or {}], monkeypatch)
    model = fit_another_way(dice, case, folder)
    assert_same_model(model, expected, scale)
    assert_leaves_hold_their_rows(model, case)

    X_new = another_form(dice, case.X_new, folder / "predict")
    actual = outputs(model, X_new)
    assert_close(actual, wanted, scale)
    assert_array_equal(model.apply(X_new), expected.apply(case.X_new))
    if is_classifier(model) and case.y.ndim == 1:
        assert_array_equal(model.predict(X_new), model.classes_[actual.argmax(axis=1)])
    if case.y.ndim == 1 and dice.chance(0.3):
        sums = model.shap_values(X_new).sum(axis=1) + model.expected_value_
        assert_close(sums.reshape(actual.shape), actual, scale)

    if dice.chance(0.5):
        model.save(folder / "model")
        loaded = fasttree.load(folder / "model")
    else:
        loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(outputs(loaded, case.X_new), actual)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    return model
