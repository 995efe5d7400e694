"""What trees and forests share: reading the input, holding the model, and predicting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fasttree.data.binned import BinnedTable
from fasttree.data.levels import Levels
from fasttree.data.pickles import check_stamp, stamp
from fasttree.data.schema import Schema
from fasttree.data.settings import choose_threads
from fasttree.data.table import Table, as_table
from fasttree.device import array_module, choose_backend, is_on_card, to_host
from fasttree.estimators import settings
from fasttree.estimators.growth import Training
from fasttree.estimators.tables import check_bins, lossy_fingerprint
from fasttree.estimators.targets import open_outputs, read_labels, read_numbers
from fasttree.estimators.weights import (
    ClassWeight,
    apply_class_weight,
    check_class_weight,
    read_sample_weights,
)
from fasttree.model.head import Head
from fasttree.model.predict import find_leaves, predict_class_numbers, predict_values
from fasttree_kernels.records import Targets, Trees

# Tells meta-estimators that a method's `check_input` is nothing to route.
NOT_METADATA = {"check_input": UNUSED}

# Attributes that only some fits set, and that a refit must not leave behind.
_OPTIONAL = ("feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_")


class Model(NamedTuple):
    """All that the kernels rely on, in one record, so that a predict never sees half a refit.

    `classes` has a sorted array for each output of a classifier, and is empty for a regressor.
    `fingerprint` is that of the lossy edges that every tree was grown on, or else None.
    """

    trees: Trees
    schema: Schema
    head: Head
    classes: list[np.ndarray]
    fingerprint: str | None

    @classmethod
    def of(cls, trees: Trees, training: Training, binned: BinnedTable) -> "Model":
        return cls(trees, binned.schema, training.head, training.classes, lossy_fingerprint(binned))


def _score(metric: str, *vectors: Any) -> float:
    """A scikit-learn metric of (truth, predictions, weights), which may be on the card."""
    from sklearn import metrics  # Slow to import, and many programs never score.

    truth, predicted, weights = map(to_host, vectors)
    return getattr(metrics, metric)(truth, predicted, sample_weight=weights)


class Estimator(MultiOutputMixin, BaseEstimator):
    """The base of all eight classes."""

    _criteria: ClassVar[Mapping[str, int]]
    _list_counts: ClassVar[Any]  # n_classes_ is an array in scikit-learn's trees, else a list.

    __metadata_request__predict = NOT_METADATA

    criterion: str
    random_state: settings.Seed
    categorical_features: ArrayLike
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
    ) -> tuple[Targets, Head, list[np.ndarray]]:
        raise NotImplementedError

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None = None
    ) -> Training:
        """Check the arguments of `fit`. With a `schema`, X is read as the earlier trees read it."""
        n_threads = choose_threads(self.n_jobs)
        if schema is None:
            table = as_table(X, self.categorical_features, self.max_bins, n_threads)
        else:
            table = schema.conform(X, type(self).__name__)
        backend = choose_backend(self.backend, table.on_card)
        learned = self._read_targets(open_outputs(y), sample_weight, table.shape[0], n_threads)
        return Training(table, *learned, n_threads, backend)

    def _describe(self, model: Model) -> dict[str, Any]:
        """scikit-learn's attributes for the columns and outputs."""
        attributes: dict[str, Any] = {
            "n_features_in_": model.schema.n_features,
            "n_outputs_": model.head.n_outputs,
        }
        if (names := model.schema.names) is not None:
            attributes["feature_names_in_"] = names
        if len(model.classes) == 1:
            attributes |= {"classes_": model.classes[0], "n_classes_": len(model.classes[0])}
        elif model.classes:
            counts = self._list_counts(model.head.class_counts)
            attributes |= {"classes_": list(model.classes), "n_classes_": counts}
        return attributes

    def _become(self, model: Model, attributes: dict[str, Any]) -> None:
        """Replace the fitted state in one step, which Ctrl-C cannot cut in two."""
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        self.__dict__ = {
            **kept,
            **self._describe(model),
            **attributes,
            "_model": model,
            "_built": {},
        }

    def _fitted_model(self) -> Model:
        try:
            return self._model
        except AttributeError:
            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            raise NotFittedError(message) from None

    def _query(self, X: Any, check_input: bool = True) -> tuple[Trees, Table, Head, int, str]:
        """The checked arguments of `predict_values`."""
        model = self._fitted_model()
        schema = model.schema
        if not check_input and isinstance(X, np.ndarray):
            schema = replace(schema, labels=None)
        table = schema.conform(X, type(self).__name__)
        backend = settings.choose_predicting_backend(self.backend, table.on_card)
        check_bins(table, model.fingerprint)
        n_threads = 1 if table.shape[0] == 1 else choose_threads(self.n_jobs)
        return model.trees, table, model.head, n_threads, backend

    def _find_leaves(self, X: Any, check_input: bool = True) -> np.ndarray:
        trees, table, _, n_threads, backend = self._query(X, check_input)
        return find_leaves(trees, table, n_threads, backend)

    @property
    def feature_levels_(self) -> list[Levels | None]:
        """For each feature, its level `names`, `ordered` and `n_rare`; None for numbers.

        In `tree_`, level `names[i]` is the number i. The `n_rare` others count as missing.
        """
        schema = self._fitted_model().schema
        meanings = (schema[feature] for feature in range(schema.n_features))
        return [own if isinstance(own, Levels) else None for own in meanings]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = stamp(super().__getstate__())
        if "_built" in state:
            state["_built"] = {}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(check_stamp(state, self))


def _name_classes(model: Model, numbers: np.ndarray) -> np.ndarray:
    """The labels for `predict_class_numbers`: objects if the outputs mix text and numbers."""
    labels = model.classes[0]
    if len(model.classes) > 1:
        kinds = {own.dtype.kind for own in model.classes}
        is_mixed = len(kinds) > 1 and not kinds <= set("biuf")
        labels = np.concatenate(model.classes, dtype=object if is_mixed else None)
        firsts = [own.start for own in model.head.class_slices()]
        numbers = numbers + array_module(numbers).asarray(firsts)
    if is_on_card(numbers) and labels.dtype.kind in "biuf":
        return array_module(numbers).asarray(labels)[numbers]
    return labels[to_host(numbers)]


def _by_output(head: Head, shares: np.ndarray) -> np.ndarray | list[np.ndarray]:
    return shares if head.n_outputs == 1 else [shares[:, own] for own in head.class_slices()]


class Classifier(ClassifierMixin, Estimator):
    """Learning and predicting classes."""

    _criteria = settings.CLASS_CRITERIA
    __metadata_request__predict_proba = NOT_METADATA

    class_weight: ClassWeight
    classes_: Any
    n_classes_: Any

    def _class_weight_of_table(self) -> ClassWeight:
        """The checked `class_weight`, as far as it applies to the table as a whole."""
        check_class_weight(self.class_weight, ("balanced",))
        return self.class_weight

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, n_threads: int
    ) -> tuple[Targets, Head, list[np.ndarray]]:
        class_weight = self._class_weight_of_table()
        classes, numbers = read_labels(y, n_rows, n_threads)
        weights = read_sample_weights(sample_weight, n_rows, n_threads)
        weights = apply_class_weight(class_weight, classes, numbers, weights, n_threads)
        counts = tuple(map(len, classes))
        return Targets(numbers, sum(counts), weights), Head(counts), classes

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """(n_rows,) or (n_rows, n_outputs): the class with the largest share, the first in a tie.

        With `check_input` False, an array needs no names although the model has them.
        """
        return _name_classes(
            self._fitted_model(), predict_class_numbers(*self._query(X, check_input))
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted, in every output."""
        return _score("accuracy_score", y, self.predict(X), sample_weight)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """(n_rows, n_classes) shares in the order of `classes_`; a list for several outputs."""
        query = self._query(X, check_input)
        return _by_output(query[2], predict_values(*query))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`; -inf for a share of 0."""
        query = self._query(X)
        shares = predict_values(*query)
        with np.errstate(divide="ignore"):
            return _by_output(query[2], np.log(shares, out=shares))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Estimator):
    """Learning and predicting numbers."""

    _criteria = settings.REGRESSION_CRITERIA

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, n_threads: int
    ) -> tuple[Targets, Head, list[np.ndarray]]:
        values = read_numbers(y, n_rows, n_threads)
        weights = read_sample_weights(sample_weight, n_rows, n_threads)
        return Targets(values, 0, weights), Head((0,) * (values.size // n_rows)), []

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """(n_rows,) or (n_rows, n_outputs) float64: the mean value of each row's leaves.

        With `check_input` False, an array needs no names although the model has them.
        """
        return predict_values(*self._query(X, check_input))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², as a mean over the outputs."""
        return _score("r2_score", y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags
