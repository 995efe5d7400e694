"""Check a case against the reference: fit, predict, explain, save and load."""

import pickle

import numpy as np
from combinations import another_form
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fasttree
from fasttree.data import streams
from fasttree.grow.cpu import context, depthwise, threaded
from fasttree.model import predict, traversal

# Each sends small tables down a path that is meant for large ones, and changes no result.
SHARED_NODES = {
    (context, "_LEAST_SHARED_CELLS"): 1,
    (threaded, "_LEAST_CELLS_PER_JOB"): 20,
    (threaded, "_LEAST_SUBTREE_CELLS"): 20,
    (threaded, "_LEAST_ROWS_PER_JOB"): 5,
    (threaded, "_WHOLE_SPARE_ROWS"): 100,
    (depthwise, "_LIGHT_LANES"): 20,
}
LARGE_PATHS = [
    {(context, "_CACHED_BYTES"): 0},
    {(context, "HISTOGRAM_BYTES"): 20_000},
    {(streams, "_MAX_BATCH_ROWS"): 64},
    {(predict, "_MIN_LOOKUPS_PER_THREAD"): 4, (predict, "_MAX_BLOCK_ROWS"): 64},
    {(traversal, "_COMPACT_MIN_ROWS"): 1, (traversal, "_COMPACT_MIN_LOOKUPS"): 1},
]
STRUCTURE = ("children_right", "feature", "threshold", "missing_go_to_left", "n_node_samples")


def trees_of(model):
    return [own.tree_ for own in getattr(model, "estimators_", [model])]


def outputs(model, X):
    """(n_rows, n_values) class shares or predicted numbers, of all outputs."""
    values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.column_stack(values if isinstance(values, list) else [values])


def assert_close(actual, expected, scale):
    assert_allclose(actual / scale, expected / scale, rtol=0, atol=1e-11)


def assert_same_model(actual, expected, scale):
    for ours, theirs in zip(trees_of(actual), trees_of(expected), strict=True):
        for name in STRUCTURE:
            assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
        for node in np.flatnonzero(theirs.splits_by_level):
            n_levels = len(expected.feature_levels_[theirs.feature[node]].names)
            sets = (own.levels_go_to_left(node, n_levels) for own in (ours, theirs))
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
    for tree, own, drawn in zip(trees_of(model), leaves, samples, strict=True):
        counts = np.bincount(own[np.unique(drawn)], minlength=tree.node_count)
        assert_array_equal(counts, tree.n_node_samples * (tree.children_left < 0))
        assert tree.max_depth <= (model.max_depth or np.inf)
        assert tree.n_leaves <= (model.max_leaf_nodes or np.inf)


def fit_another_way(dice, case, folder):
    model = clone(case.model).set_params(backend="cpu", n_jobs=dice.pick(1, 2, 3, 5))
    X = another_form(dice, case.X, folder / "fit")
    if dice.chance(0.2):
        out = dice.pick(None, folder / "bins")
        columns = model.categorical_features
        X = fasttree.bin_table(X, model.max_bins, categorical_features=columns, out=out)
    if getattr(model, "warm_start", False) and (n_trees := model.n_estimators) > 1:
        model.set_params(n_estimators=1).fit(X, case.y, case.weights)
        model.set_params(n_estimators=n_trees)
    return model.fit(X, case.y, case.weights)


def assert_agrees(case, dice, paths, folder, monkeypatch):
    """Some of `paths` are taken. Returns the model that the kernels fitted."""
    print(repr(case.model))
    expected = clone(case.model).set_params(backend="reference", n_jobs=1)
    expected.fit(case.X, case.y, case.weights)
    wanted = outputs(expected, case.X_new)
    scale = 1 if is_classifier(expected) else np.where(case.y.any(0), abs(case.y).max(0), 1)

    for limits in (own for own in paths if dice.chance(0.3)):
        for (module, name), limit in limits.items():
            monkeypatch.setattr(module, name, limit)
    model = fit_another_way(dice, case, folder)
    assert_same_model(model, expected, scale)
    assert_leaves_hold_their_rows(model, case)

    X_new = another_form(dice, case.X_new, folder / "predict")
    found = outputs(model, X_new)
    assert_close(found, wanted, scale)
    assert_array_equal(model.apply(X_new), expected.apply(case.X_new))
    if is_classifier(model) and case.y.ndim == 1:
        assert_array_equal(model.predict(X_new), model.classes_[found.argmax(axis=1)])
    if case.y.ndim == 1 and dice.chance(0.3):
        sums = model.shap_values(X_new).sum(axis=1) + model.expected_value_
        assert_close(sums.reshape(found.shape), found, scale)

    if dice.chance(0.5):
        model.save(folder / "model")
        loaded = fasttree.load(folder / "model")
    else:
        loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(outputs(loaded, case.X_new), found)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    return model
