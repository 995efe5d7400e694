"""Score a forest on the rows that each of its trees did not draw."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.estimators.base import Model
from fasttree.estimators.tables import check_bins
from fasttree.model.predict import predict_out_of_bag

Metric = Callable[[np.ndarray, np.ndarray], float]


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return np.count_nonzero(truth == predicted) / len(truth)


def _r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    from sklearn.metrics import r2_score  # Slow to import, and most fits never need it.

    return r2_score(truth, predicted)


def out_of_bag_attributes(
    model: Model,
    table: Table,
    truth: np.ndarray,
    row_draws: Callable[[int], np.ndarray],
    oob_score: bool | Metric,
    n_threads: int,
) -> dict[str, Any]:
    """`oob_score_` and the predictions behind it. `truth` holds targets or class numbers."""
    check_bins(table, model.fingerprint)
    means, n_votes = predict_out_of_bag(model.trees, table, model.n_classes, row_draws, n_threads)
    predicted = means.argmax(axis=1) if model.n_classes else means
    scored = n_votes > 0
    if not scored.all():
        warnings.warn(
            f"{np.count_nonzero(~scored)} of {len(scored)} rows were never out of bag. Their "
            "out-of-bag prediction is NaN, and oob_score_ leaves them out. Grow more trees.",
            stacklevel=3,
        )
        means[~scored] = np.nan
        truth, predicted = truth[scored], predicted[scored]
    metric = oob_score if callable(oob_score) else _accuracy if model.n_classes else _r2
    return {
        "oob_decision_function_" if model.n_classes else "oob_prediction_": means,
        "oob_score_": metric(truth, predicted) if len(truth) else math.nan,
    }
