"""What trees and forests share: reading the targets, and predicting."""

from functools import partial
from typing import Any

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.device import array_module, choose_backend, is_on_device, to_host
from fasttree.distributed.cluster import chunk_lengths, current_client
from fasttree.distributed.collections import (
    computed,
    hold_collections,
    is_on_cluster,
    open_collection_scoring,
    open_on_cluster,
)
from fasttree.distributed.predict import map_partitions
from fasttree.distributed.targets import ClusterVectors
from fasttree.estimators.attribution import Attribution
from fasttree.estimators.exporting import Exporting
from fasttree.estimators.pruning import Pruning
from fasttree.estimators.reading import Reading
from fasttree.estimators.saving import Saving
from fasttree.estimators.sources import open_scoring, open_training
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.predict import predict_class_numbers, predict_values
from fasttree.training import params as settings
from fasttree.training.growth import Training
from fasttree.training.targets import LocalVectors, open_outputs, read_on_host
from fasttree.training.weights import (
    ClassWeight,
    apply_class_weight,
    check_class_weight,
)
from fasttree.validation import choose_threads
from fasttree_kernels.records import Targets

Vectors = LocalVectors | ClusterVectors


class Estimator(Reading, Attribution, Pruning, Saving, Exporting):
    """The base of all eight classes."""

    def _read_targets(
        self, y: Any, sample_weight: Any, vectors: Vectors, n_threads: int
    ) -> tuple[Targets, OutputSpec, list[np.ndarray]]:
        raise NotImplementedError

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None = None
    ) -> Training:
        """Check the arguments of `fit`. With a `schema`, X is read as the earlier trees read it."""
        n_threads = choose_threads(self.n_jobs)
        X, y, sample_weight = hold_collections(X, y, sample_weight)
        vectors: Vectors
        table: Table
        if is_on_cluster(X):
            binned, y, sample_weight = open_on_cluster(self, X, y, sample_weight, schema)
            table = binned
            backend = "cluster"
            vectors = ClusterVectors(current_client(), chunk_lengths(binned.bins.codes))
        else:
            table, y, sample_weight = open_training(self, X, y, sample_weight, schema, n_threads)
            backend = choose_backend(self.backend, table.on_device)
            vectors = LocalVectors(table.shape[0], n_threads)
        learned = self._read_targets(open_outputs(y), sample_weight, vectors, n_threads)
        return Training(table, *learned, n_threads, backend)

    def _score(self, metric: str, X: Any, y: Any, sample_weight: Any) -> float:
        from sklearn import metrics  # Slow to import, and many programs never score.

        opening = open_collection_scoring if is_on_cluster(X) else partial(open_scoring, self)
        X, y, sample_weight = opening(X, y, sample_weight)
        truth, predicted, weights = map(to_host, computed(y, self.predict(X), sample_weight))
        if metric == "accuracy_score" and predicted.ndim == 2:  # It takes only outputs of 0 and 1.
            classes, numbers = read_on_host(truth, True, len(predicted), 1)
            if (found := numbers.shape[1]) != predicted.shape[1]:
                raise ValueError(f"y has {found} outputs, but the model has {predicted.shape[1]}.")
            labels = np.concatenate(classes, dtype=object)[numbers]
            truth = np.ones(len(labels), bool)
            predicted = (labels == predicted).all(axis=1)
        return getattr(metrics, metric)(truth, predicted, sample_weight=weights)

    @property
    def feature_levels_(self) -> list[Levels | None]:
        """For each feature, its level `names`, `ordered`, `n_rare` and `pooled`; None for numbers.

        In `tree_`, level `names[i]` is the number i. If the `n_rare` others are `pooled`, they and
        unseen levels have the next number. Otherwise those count as missing.
        """
        schema = self._fitted_model().schema
        column_types = (schema[feature] for feature in range(schema.n_features))
        return [own if isinstance(own, Levels) else None for own in column_types]


def _name_classes(model: Model, numbers: np.ndarray) -> np.ndarray:
    """The labels for `predict_class_numbers`: objects if the outputs mix text and numbers."""
    labels = model.classes[0]
    if len(model.classes) > 1:
        kinds = {own.dtype.kind for own in model.classes}
        is_mixed = len(kinds) > 1 and not kinds <= set("biuf")
        labels = np.concatenate(model.classes, dtype=object if is_mixed else None)
        numbers = numbers + array_module(numbers).asarray(model.output_spec.first_classes)
    if is_on_device(numbers) and labels.dtype.kind in "biuf":
        return array_module(numbers).asarray(labels)[numbers]
    return labels[to_host(numbers)]


def _by_output(output_spec: OutputSpec, shares: np.ndarray) -> np.ndarray | list[np.ndarray]:
    return (
        shares
        if output_spec.n_outputs == 1
        else [shares[:, own] for own in output_spec.class_slices()]
    )


class Classifier(Estimator):
    """Learning and predicting classes."""

    _criteria = settings.CLASS_CRITERIA

    class_weight: ClassWeight
    classes_: Any
    n_classes_: Any

    def _class_weight_of_table(self) -> ClassWeight:
        """The checked `class_weight`, as far as it applies to the table as a whole."""
        check_class_weight(self.class_weight, ("balanced",))
        return self.class_weight

    def _read_targets(
        self, y: Any, sample_weight: Any, vectors: Vectors, n_threads: int
    ) -> tuple[Targets, OutputSpec, list[np.ndarray]]:
        class_weight = self._class_weight_of_table()
        classes, numbers = vectors.labels(y)
        weights = vectors.weights(sample_weight)
        weights = apply_class_weight(class_weight, classes, numbers, weights, n_threads)
        counts = tuple(map(len, classes))
        return Targets(numbers, sum(counts), weights), OutputSpec(counts), classes

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """(n_rows,) or (n_rows, n_outputs): the class with the largest share, the first in a tie.

        With `check_input` False, an array needs no names although the model has them.
        """
        if is_on_cluster(X):
            return map_partitions(Classifier.predict, self, X)
        model = self._fitted_model()
        return _name_classes(model, predict_class_numbers(*self._query(model, X, check_input)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted, in every output."""
        return self._score("accuracy_score", X, y, sample_weight)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """(n_rows, n_classes) shares in the order of `classes_`; a list for several outputs."""
        if is_on_cluster(X):
            return map_partitions(Classifier.predict_proba, self, X)
        query = self._query(self._fitted_model(), X, check_input)
        return _by_output(query[2], predict_values(*query))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`; -inf for a share of 0."""
        if is_on_cluster(X):
            return map_partitions(Classifier.predict_log_proba, self, X)
        query = self._query(self._fitted_model(), X)
        shares = predict_values(*query)
        with np.errstate(divide="ignore"):
            return _by_output(query[2], np.log(shares, out=shares))


class Regressor(Estimator):
    """Learning and predicting numbers."""

    _criteria = settings.REGRESSION_CRITERIA

    def _read_targets(
        self, y: Any, sample_weight: Any, vectors: Vectors, n_threads: int
    ) -> tuple[Targets, OutputSpec, list[np.ndarray]]:
        values = vectors.numbers(y)
        weights = vectors.weights(sample_weight)
        return Targets(values, 0, weights), OutputSpec((0,) * (values.size // len(values))), []

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """(n_rows,) or (n_rows, n_outputs) float64: the mean value of each row's leaves.

        With `check_input` False, an array needs no names although the model has them.
        """
        if is_on_cluster(X):
            return map_partitions(Regressor.predict, self, X)
        return predict_values(*self._query(self._fitted_model(), X, check_input))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², as a mean over the outputs."""
        return self._score("r2_score", X, y, sample_weight)
