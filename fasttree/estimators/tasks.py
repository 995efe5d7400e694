"""How classifiers and regressors predict and score."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fasttree import distributed
from fasttree.device import to_host
from fasttree.estimators.attributes import SupervisedAttributes
from fasttree.estimators.estimator import Estimator
from fasttree.estimators.fitted import NOT_METADATA
from fasttree.estimators.onnx_hooks import OnnxHooks
from fasttree.model.output_spec import OutputSpec
from fasttree.training.targets import read_on_host
from fasttree.training.weights import ClassWeight


def scoring_arrays(estimator: Any, X: Any, y: Any, sample_weight: Any, **options: Any) -> list[Any]:
    """y, the predictions for X and the weights, all in this process's own memory."""
    estimator = estimator._snapshot()
    # Persisted first, so that the predictions and y are of the same rows.
    X, y, sample_weight = distributed.persisted(X, y, sample_weight)
    if distributed.is_distributed(X):
        X, y, sample_weight = distributed.take_named_columns(X, y, sample_weight)
    else:
        X, y, sample_weight = estimator._make_predictor().take_named_columns(X, y, sample_weight)
    arrays = distributed.computed(y, estimator.predict(X, **options), sample_weight)
    return [to_host(array) for array in arrays]


def _is_right_in_all_outputs(y: Any, predicted: np.ndarray) -> np.ndarray:
    classes, numbers = read_on_host(y, True, len(predicted), 1)
    n_outputs = numbers.shape[1]
    if n_outputs != predicted.shape[1]:
        raise ValueError(f"y has {n_outputs} outputs, but the model has {predicted.shape[1]}.")
    labels = np.concatenate(classes, dtype=object)[numbers]
    return (labels == predicted).all(axis=1)


def _by_output(shares: np.ndarray, output_spec: OutputSpec) -> Any:
    if output_spec.n_outputs == 1:
        return shares
    return [shares[:, classes] for classes in output_spec.class_slices()]


class Classifier(ClassifierMixin, Estimator, OnnxHooks, SupervisedAttributes):
    """The base of the four classifiers."""

    __metadata_request__predict = NOT_METADATA
    __metadata_request__predict_proba = NOT_METADATA

    class_weight: ClassWeight
    # The types are those of one output. With several, a union would refuse `shares[:, 1]` for all.
    classes_: np.ndarray
    n_classes_: int

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the class with the largest share, or the first of those that tie.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The labels.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(Classifier.predict, X)
        return self._query(X, check_input).labels()

    def predict_proba(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the share of each class.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or list of ndarray
            The shares in the order of `classes_`. Several outputs give a list.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(Classifier.predict_proba, X)
        query = self._query(X, check_input)
        return _by_output(query.values(), query.model.output_spec)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the natural logarithm of each class's share.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or list of ndarray
            As `predict_proba`, with -inf for a share of 0.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(Classifier.predict_log_proba, X)
        query = self._query(X)
        shares = query.values()
        with np.errstate(divide="ignore"):
            return _by_output(np.log(shares, out=shares), query.model.output_spec)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of the predictions for X.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            The true labels, or the name of their column in X.
        sample_weight : array-like of shape (n_rows,) or str, optional
            The rows' weights, or the name of their column in X.

        Returns
        -------
        float
            The share of rows whose class is predicted, in every output.
        """
        from sklearn.metrics import accuracy_score  # Slow to import, and many programs never score.

        truth, predicted, weights = scoring_arrays(self, X, y, sample_weight)
        if predicted.ndim == 2:  # accuracy_score takes several outputs only if they are 0 and 1.
            predicted = _is_right_in_all_outputs(truth, predicted)
            truth = np.ones(len(predicted), bool)
        return accuracy_score(truth, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_several_outputs = getattr(self, "class_samples", None) is None
        tags.classifier_tags.multi_label = takes_several_outputs
        tags.target_tags.multi_output = takes_several_outputs
        return tags


class Regressor(RegressorMixin, Estimator, OnnxHooks, SupervisedAttributes):
    """The base of the four regressors."""

    __metadata_request__predict = NOT_METADATA

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the mean value of the leaves that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs), dtype float64
            The predictions.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(Regressor.predict, X)
        return self._query(X, check_input).values()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions for X.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            The true values, or the name of their column in X.
        sample_weight : array-like of shape (n_rows,) or str, optional
            The rows' weights, or the name of their column in X.

        Returns
        -------
        float
            R², as a mean over the outputs.
        """
        from sklearn.metrics import r2_score  # Slow to import, and many programs never score.

        truth, predicted, weights = scoring_arrays(self, X, y, sample_weight)
        return r2_score(truth, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The setting is unchecked here, so it may be of any type.
        criterion = self._model_kind.criteria.get(str(self.criterion))
        tags.target_tags.positive_only = criterion is not None and criterion.needs_counts
        return tags
