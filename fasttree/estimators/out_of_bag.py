"""Score a forest on the rows that each of its trees did not draw."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.device import to_host
from fasttree.estimators.growth import Training
from fasttree.estimators.tables import check_bins
from fasttree.model.fitted import Model
from fasttree.model.head import Head
from fasttree.model.predict import predict_out_of_bag

Metric = Callable[[np.ndarray, np.ndarray], float]


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return np.count_nonzero((truth == predicted).reshape(len(truth), -1).all(axis=1)) / len(truth)


def _r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    from sklearn.metrics import r2_score  # Slow to import, and most fits never need it.

    return r2_score(truth, predicted)


def _stack_outputs(shares: np.ndarray, head: Head) -> np.ndarray:
    """(n_rows, most classes, n_outputs), with 0 for the classes that an output lacks."""
    stacked = np.zeros((len(shares), max(head.class_counts), head.n_outputs))
    for output, own in enumerate(head.class_slices()):
        stacked[:, : own.stop - own.start, output] = shares[:, own]
    return stacked


def out_of_bag_attributes(
    model: Model,
    training: Training,
    row_draws: Callable[[int], np.ndarray],
    oob_score: bool | Metric,
) -> dict[str, Any]:
    """`oob_score_` and the predictions behind it. Classes are scored as positions in `classes_`."""
    table, truth, head = training.table, to_host(training.targets.values), model.head
    check_bins(table, model.fingerprint)
    means, n_votes = predict_out_of_bag(model.trees, table, head, row_draws, training.n_threads)
    if len(model.classes) > 1:
        means = _stack_outputs(means, head)
        truth = truth - head.first_classes
    predicted = means.argmax(axis=1) if model.classes else means
    scored = n_votes > 0
    if not scored.all():
        warnings.warn(
            f"{np.count_nonzero(~scored)} of {len(scored)} rows were never out of bag. Their "
            "out-of-bag prediction is NaN, and oob_score_ leaves them out. Grow more trees; a "
            "row with a large share of the weight may still be drawn by all.",
            stacklevel=3,
        )
        means[~scored] = np.nan
        truth, predicted = truth[scored], predicted[scored]
    metric = oob_score if callable(oob_score) else _accuracy if model.classes else _r2
    return {
        "oob_decision_function_" if model.classes else "oob_prediction_": means,
        "oob_score_": metric(truth, predicted) if len(truth) else math.nan,
    }
