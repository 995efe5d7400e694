"""What trees and forests share: reading the input, holding the model, and predicting."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fasttree.data.table import Table, as_table
from fasttree.device import array_module, is_on_card, to_host
from fasttree.estimators import settings
from fasttree.estimators.labels import encode_labels
from fasttree.estimators.tables import check_bins, check_feature_names
from fasttree.estimators.vectors import as_finite_floats, as_target_vector
from fasttree.estimators.weights import apply_class_weight, check_class_weight, read_sample_weights
from fasttree.model.predict import find_leaves, predict_class_numbers, predict_values
from fasttree_kernels.records import Targets, Trees

# Attributes that only some fits set, and that a refit must not leave behind.
_OPTIONAL = ("feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_")


class Model(NamedTuple):
    """All that the kernels rely on, in one record, so that a predict never sees half a refit.

    `fingerprint` is that of the lossy edges that every tree was grown on, or else None.
    """

    trees: Trees
    n_features: int
    n_classes: int
    fingerprint: str | None


def _score(metric: str, *vectors: Any) -> float:
    """A scikit-learn metric of (truth, predictions, weights), which may be on the card."""
    from sklearn import metrics  # Slow to import, and many programs never score.

    truth, predicted, weights = map(to_host, vectors)
    return getattr(metrics, metric)(truth, predicted, sample_weight=weights)


class Estimator(BaseEstimator):
    """The base of all eight classes."""

    _criteria: ClassVar[Mapping[str, int]]

    random_state: settings.Seed
    max_bins: int | str
    backend: str
    n_jobs: int | None

    _model: Model
    _built: dict[str, Any]  # Views of the model, made on first use and never pickled.

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they are, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, n_threads: int
    ) -> tuple[Targets, dict[str, Any]]:
        """What is learned, and the fitted attributes that describe it."""
        raise NotImplementedError

    def _describe(self, table: Table) -> dict[str, Any]:
        attributes: dict[str, Any] = {"n_features_in_": table.shape[1], "n_outputs_": 1}
        if table.feature_names is not None:
            attributes["feature_names_in_"] = table.feature_names
        return attributes

    def _become(self, model: Model, attributes: dict[str, Any]) -> None:
        """Replace the fitted state in one step, which Ctrl-C cannot cut in two."""
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        self.__dict__ = {**kept, **attributes, "_model": model, "_built": {}}

    def _fitted_model(self) -> Model:
        try:
            return self._model
        except AttributeError:
            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            raise NotFittedError(message) from None

    def _check_columns(self, table: Table, model: Model) -> None:
        owner = type(self).__name__
        check_feature_names(owner, self.__dict__.get("feature_names_in_"), table.feature_names)
        if table.shape[1] != model.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting "
                f"{model.n_features} features as input."
            )

    def _query(self, X: Any) -> tuple[Trees, Table, int, int, str]:
        """The checked arguments of `predict_values`."""
        model = self._fitted_model()
        table = as_table(X)
        backend = settings.choose_predicting_backend(self.backend, table.on_card)
        self._check_columns(table, model)
        check_bins(table, model.fingerprint)
        return model.trees, table, model.n_classes, settings.choose_threads(self.n_jobs), backend

    def _find_leaves(self, X: Any) -> np.ndarray:
        trees, table, _, n_threads, backend = self._query(X)
        return find_leaves(trees, table, n_threads, backend)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_built" in state:
            state["_built"] = {}
        return state


class Classifier(ClassifierMixin, Estimator):
    """Learning and predicting classes."""

    _criteria = settings.CLASS_CRITERIA

    class_weight: str | Mapping[Any, float] | None
    classes_: np.ndarray
    n_classes_: int

    def _class_weight_of_table(self) -> str | Mapping[Any, float] | None:
        """The checked `class_weight`, as far as it applies to the table as a whole."""
        check_class_weight(self.class_weight, ("balanced",))
        return self.class_weight

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, n_threads: int
    ) -> tuple[Targets, dict[str, Any]]:
        class_weight = self._class_weight_of_table()
        classes, numbers = encode_labels(y, n_rows, n_threads)
        weights = read_sample_weights(sample_weight, n_rows, n_threads)
        weights = apply_class_weight(class_weight, classes, numbers, weights, n_threads)
        attributes = {"classes_": classes, "n_classes_": len(classes)}
        return Targets(numbers, len(classes), weights), attributes

    def predict(self, X: Any) -> np.ndarray:
        """(n_rows,) the class with the largest share; the first of them in a tie."""
        numbers = predict_class_numbers(*self._query(X))
        if is_on_card(numbers) and self.classes_.dtype.kind in "biuf":
            return array_module(numbers).asarray(self.classes_)[numbers]
        return self.classes_[to_host(numbers)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return _score("accuracy_score", y, self.predict(X), sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n_rows, n_classes) the leaves' class shares, in the order of `classes_`."""
        return predict_values(*self._query(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """(n_rows, n_classes) the natural logarithm of `predict_proba`; -inf for a share of 0."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares, out=shares)


class Regressor(RegressorMixin, Estimator):
    """Learning and predicting numbers."""

    _criteria = settings.REGRESSION_CRITERIA

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, n_threads: int
    ) -> tuple[Targets, dict[str, Any]]:
        values = as_finite_floats("y", as_target_vector(y, n_rows), n_threads)
        return Targets(values, 0, read_sample_weights(sample_weight, n_rows, n_threads)), {}

    def predict(self, X: Any) -> np.ndarray:
        """(n_rows,) float64, the mean target of each row's leaves."""
        return predict_values(*self._query(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return _score("r2_score", y, self.predict(X), sample_weight)
