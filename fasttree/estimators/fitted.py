"""An estimator's settings and fitted state: how they are set, read and pickled."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fasttree import distributed
from fasttree.model.kinds import ModelKind, ModelSpec
from fasttree.model.model import Model
from fasttree.prediction import Predictor, Query
from fasttree.storage.model_file import SAVED_ATTRIBUTES
from fasttree.storage.pickles import pack_estimator, unpack_estimator
from fasttree.training.params import Seed

# Public methods return this in place of `Self`, which Jedi takes for the class that defines them.
SameModel = TypeVar("SameModel", bound="ModelHolder")

# Tells meta-estimators that a method's `check_input` is nothing to route.
NOT_METADATA = {"check_input": UNUSED}

# Attributes that only some fits set, and that a refit must not leave behind.
_OPTIONAL_ATTRIBUTES = ("feature_names_in_", "_needs_names", *SAVED_ATTRIBUTES)


def fitted_attributes(model: Model) -> dict[str, Any]:
    """scikit-learn's attributes that follow from the model."""
    attributes: dict[str, Any] = {
        "n_features_in_": model.schema.n_features,
        "n_outputs_": model.output_spec.n_outputs,
    }
    names = model.schema.names
    if names is not None:
        attributes["feature_names_in_"] = names
    if len(model.classes) == 1:
        attributes["classes_"] = model.classes[0]
        attributes["n_classes_"] = len(model.classes[0])
    elif model.classes:
        counts = model.output_spec.class_counts
        attributes["classes_"] = list(model.classes)
        attributes["n_classes_"] = list(counts) if model.is_forest else np.array(counts)
    if not model.is_forest:
        attributes["max_features_"] = model.tree_params[0].growth.max_features
    return attributes


class ModelHolder(MultiOutputMixin, BaseEstimator):
    """The private side of every estimator. `Estimator` adds the public methods."""

    _model_kind: ClassVar[ModelKind]
    _model: Model
    _derived: dict[str, Any]  # What is derived from the model on first use. It is never pickled.
    _needs_names = True  # False for a forest's trees, which take arrays as scikit-learn's do.
    # What AutoRequestMixin sets from scikit-learn 1.10 on: routed weights need no set_fit_request.
    _auto_request_sample_weight = True

    criterion: str
    backend: str
    n_jobs: int | None
    random_state: Seed
    categorical_features: ArrayLike | None
    n_features_in_: int
    feature_names_in_: np.ndarray
    n_outputs_: int
    source_: dict[str, Any]

    def _store_settings(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as they are, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _model_spec(self) -> ModelSpec:
        settings = {name: getattr(self, name) for name in self._model_kind.defaults}
        return ModelSpec(self._model_kind, settings, type(self).__name__)

    def _set_fitted(self, model: Model, attributes: dict[str, Any] | None = None) -> Self:
        """Replace the fitted state in one step, which Ctrl-C cannot cut in two."""
        state = {
            name: value for name, value in vars(self).items() if name not in _OPTIONAL_ATTRIBUTES
        }
        state |= fitted_attributes(model)
        state |= attributes or {}
        state |= {"_model": model, "_derived": {}}
        self.__dict__ = state
        return self

    def _snapshot(self) -> Self:
        """This estimator as it is now, whatever another thread fits next. It copies nothing.

        A method that reads the fitted state more than once reads it from a snapshot.
        """
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot

    def _fitted_model(self) -> Model:
        try:
            return self._model
        except AttributeError:
            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            raise NotFittedError(message) from None

    def _cached(self, name: str, make: Callable[[Model], Any]) -> Any:
        """`make(model)`, which is worked out once for each fit."""
        self._fitted_model()
        state = vars(self)  # A refit replaces all of it, so the cache stays with its model.
        if name not in state["_derived"]:
            state["_derived"][name] = make(state["_model"])
        return state["_derived"][name]

    def _make_predictor(self) -> Predictor:
        self._fitted_model()
        state = self.__dict__
        return Predictor(state["_model"], type(self).__name__, self.n_jobs, self.backend, state)

    def _query(self, X: Any, check_input: bool = True) -> Query:
        return self._make_predictor().query(X, check_input and self._needs_names)

    def _map_partitions(self, method: Callable[[Any, Any], Any], X: Any) -> Any:
        """`method(self, X)` as a lazy Dask array."""
        sent = copy.copy(self)  # A later fit leaves it alone.
        sent.n_jobs = 1  # Each task has one of its worker's threads.
        schema = sent._fitted_model().schema
        return distributed.map_partitions(method, sent, schema, type(self).__name__, X)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        attributes.pop("_derived", None)
        model = attributes.pop("_model", None)
        return pack_estimator(attributes, model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, model = unpack_estimator(state, self._model_kind, self)
        if model is not None:
            attributes |= {"_model": model, "_derived": {}}
        # The pickles of earlier releases lack the settings that have been added since.
        self.__dict__.update({**self._model_kind.defaults, **attributes})
