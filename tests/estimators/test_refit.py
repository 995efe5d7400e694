"""A method answers from one model, even if another thread refits the estimator meanwhile."""

import copy

import numpy as np
import pytest

import fasttree
from fasttree.estimators.fitted import ModelHolder
from fasttree.plot import ImportanceDisplay

X = np.random.default_rng(0).normal(size=(60, 3))
CALLS = {
    "apply": lambda model: model.apply(X).tolist(),
    "decision_path": lambda model: _paths(model).toarray().tolist(),
    "explain": lambda model: str(model.explain(X[0])),
    "rules": lambda model: str(model.rules()),
    "shap_values": lambda model: model.shap_values(X[:2]).tolist(),
    "expected_value_": lambda model: np.shape(model.expected_value_),
    "highlight": lambda model: _highlighted(model),
    "to_sklearn": lambda model: model.to_sklearn().predict(X).tolist(),
}


def _highlighted(model):
    return hasattr(type(model), "tree_") and fasttree.export_graphviz(model, highlight=X[0])


def _paths(model):
    paths = model.decision_path(X)
    return paths[0] if isinstance(paths, tuple) else paths


@pytest.mark.parametrize("kind", [fasttree.DecisionTreeRegressor, fasttree.RandomForestRegressor])
def test_a_refit_between_two_reads_of_the_model_mixes_nothing(kind, monkeypatch):
    settings = {"n_estimators": 2} if "Forest" in kind.__name__ else {}
    old = kind(max_depth=3, random_state=0, **settings).fit(X, X[:, 0])
    new = kind(max_depth=1, random_state=0, **settings).fit(X, X[:, 1:])
    read = ModelHolder._fitted_model
    for name, call in CALLS.items():
        expected = call(old), call(new)
        for n_reads_before in (1, 2, 3):
            model = copy.copy(old)
            countdown = iter(range(n_reads_before, -1000, -1))

            def read_and_refit(self, model=model, countdown=countdown):
                result = read(self)
                if next(countdown) == 1:
                    model._set_fitted(new._model)
                return result

            with monkeypatch.context() as patch:
                patch.setattr(ModelHolder, "_fitted_model", read_and_refit)
                assert call(model) in expected, name


def test_a_display_draws_the_model_that_it_was_given(monkeypatch):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model = fasttree.DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0])
    new = fasttree.DecisionTreeRegressor(max_depth=1).fit(X[:, :2], X[:, 1])
    read = ModelHolder._fitted_model

    def read_and_refit(self):
        result = read(self)
        model._set_fitted(new._model)
        return result

    monkeypatch.setattr(ModelHolder, "_fitted_model", read_and_refit)
    display = ImportanceDisplay.from_estimator(model, ax=figure.subplots())
    assert display.importances.ravel().tolist() == [1, 0, 0]
