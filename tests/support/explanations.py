"""Check a model's SHAP values and partial dependence against their definitions."""

import numpy as np
import pandas as pd
from agreement import assert_close, outputs, scale_of
from shapley import coalitions, joined, path_dependent_worths, shapley, shapley_interactions
from sklearn.base import is_classifier

import fasttree
from fasttree.estimators.access import open_for_prediction

_MAX_FEATURES = 9  # The definitions go through all coalitions.


def _mix(X, sources):
    """A table of which each cell comes from the row of X that `sources` has in its place."""
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame({name: X[name].array[sources[:, f]] for f, name in enumerate(X)})
    return np.take_along_axis(X, sources, axis=0)


def _whole_rows(X, rows):
    return np.repeat(rows[:, None], X.shape[1], axis=1)


def _assert_background_values(model, X, row, dice, scale):
    background = _whole_rows(X, dice.random.integers(len(X), size=dice.pick(1, 5, 70)))
    known = coalitions(X.shape[1])
    mixtures = np.where(known[:, None], row, background).reshape(-1, X.shape[1])
    worths = outputs(model, _mix(X, mixtures)).reshape(len(known), len(background), -1)
    wanted = shapley(worths.mean(axis=1))
    values = joined(model.shap_values(X, background=_mix(X, background)))
    assert_close(values[row].reshape(wanted.shape), wanted, scale)


def _assert_interactions(model, X, row, scale):
    numbers = open_for_prediction(model, X).table.rows(row, row + 1)[0].astype(np.float64)
    wanted = shapley_interactions(path_dependent_worths(model, numbers))
    values = joined(model.shap_interaction_values(X))
    assert_close(values[row].reshape(wanted.shape), wanted, scale)


def _assert_dependence(model, X, dice, scale):
    features = dice.random.permutation(X.shape[1])[: dice.pick(1, 2, 3)].tolist()
    axes = [dice.random.integers(len(X), size=dice.pick(1, 2, 3)) for _ in features]
    grid = {
        feature: X.iloc[rows, feature] if isinstance(X, pd.DataFrame) else X[rows, feature]
        for feature, rows in zip(features, axes, strict=True)
    }
    weights = dice.random.integers(3, size=len(X)) + (np.arange(len(X)) == 0)
    options = {"custom_values": grid, "sample_weight": weights, "kind": "both"}
    curves = fasttree.partial_dependence(model, X, features, **options)
    sources = _whole_rows(X, np.arange(len(X)))
    for point in np.ndindex(*map(len, axes)):
        sources[:, features] = [rows[place] for rows, place in zip(axes, point, strict=True)]
        wanted = outputs(model, _mix(X, sources))[:, -len(curves.average) :]
        assert_close(curves.individual[:, :, *point].T, wanted, scale)
        assert_close(curves.average[:, *point], np.average(wanted, 0, weights), scale)


def assert_explains(model, case, dice):
    X = case.X_new[:70]
    scale = scale_of(model, case)
    if not (is_classifier(model) and case.y.ndim > 1):
        _assert_dependence(model, X, dice, scale)
    if X.shape[1] <= _MAX_FEATURES:
        row = int(dice.random.integers(len(X)))
        _assert_background_values(model, X, row, dice, scale)
        _assert_interactions(model, X, row, scale)
