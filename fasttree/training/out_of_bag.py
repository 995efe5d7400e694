"""Score a forest on the rows that each of its trees did not draw."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.binning.binned_table import check_bins
from fasttree.device import to_host
from fasttree.model.model import Model
from fasttree.training.out_of_bag_bias import Coverage, find_few_votes, find_lost_rows, remedy
from fasttree.training.training_set import TrainingSet
from fasttree.validation import warn

Metric = Callable[[np.ndarray, np.ndarray], float]


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    is_right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
    return np.count_nonzero(is_right) / len(truth)


def _r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    from sklearn.metrics import r2_score  # Slow to import, and most fits never need it.

    return r2_score(truth, predicted)


def _explain_bias(
    model: Model, truth: np.ndarray, are_all_scored: bool, class_weight: object
) -> str | None:
    """Why a score of the out-of-bag predictions would mislead, and what to do. None if not."""
    if all(batch.sampling.is_ordinary() for batch in model.batches):
        return None
    truth = truth.reshape(len(truth), -1)
    coverage = Coverage.of(model)
    cause = None if are_all_scored else find_lost_rows(model, truth, coverage)
    cause = cause or find_few_votes(model, truth, coverage)
    return cause and f"{cause}. {remedy(model, truth, coverage, class_weight)}"


def score_out_of_bag(
    model: Model, training_set: TrainingSet, metric: bool | Metric, class_weight: object
) -> dict[str, Any]:
    """`oob_score_` and the predictions behind it. Classes are scored as positions in `classes_`."""
    output_spec = model.output_spec
    check_bins(training_set.executor.table, model.fingerprint)
    means, n_votes = training_set.executor.predict_out_of_bag(model)
    truth = np.asarray(to_host(training_set.targets.values))
    is_scored = n_votes > 0
    bias = _explain_bias(model, truth, bool(is_scored.all()), class_weight)
    if len(model.classes) > 1:
        means = output_spec.by_output(means).transpose(0, 2, 1).copy()
        truth = truth - output_spec.first_classes
    predicted = means.argmax(axis=1) if model.classes else means
    means[~is_scored] = np.nan

    unscored = f"{np.count_nonzero(~is_scored)} of {len(is_scored)} rows were never out of bag"
    if bias:
        warn(
            f"oob_score_ is NaN, as it would be biased: {bias} {unscored}; their out-of-bag "
            "prediction is NaN, and a score of the others has the same bias."
        )
    elif not is_scored.all():
        warn(
            f"{unscored}. Their out-of-bag prediction is NaN, and oob_score_ leaves them out. "
            "Grow more trees."
        )
        truth = truth[is_scored]
        predicted = predicted[is_scored]

    if not callable(metric):
        metric = _accuracy if model.classes else _r2
    return {
        "oob_decision_function_" if model.classes else "oob_prediction_": means,
        "oob_score_": metric(truth, predicted) if len(truth) and not bias else math.nan,
    }
