"""Scores as scikit-learn defines them. Its own take a second to import.

`weights` is (n_rows,) and positive, or None. A score that is not defined is NaN.
"""

import math
from typing import Any

import numpy as np

Weights = np.ndarray | None
_EPSILON = np.finfo(np.float64).eps


def _root_mean_square(values: np.ndarray, weights: Weights) -> float:
    scale = np.abs(values).max() or 1.0  # Squares of tiny or huge targets would leave the range.
    return float(scale * np.sqrt(np.average(np.square(values / scale), weights=weights)))


def rmse(truth: np.ndarray, predicted: Any, weights: Weights = None) -> float:
    return _root_mean_square(truth - predicted, weights)


def r2(truth: np.ndarray, predicted: Any, weights: Weights = None) -> float:
    error = rmse(truth, predicted, weights)
    spread = rmse(truth, np.average(truth, weights=weights), weights)
    ratio = error / spread if spread else float(error > 0)
    return 1 - ratio * ratio


def mean_r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean over the outputs, of which there may be one."""
    columns = (values.reshape(len(truth), -1).T for values in (truth, predicted))
    return float(np.mean(list(map(r2, *columns))))


def mae(truth: np.ndarray, predicted: Any, weights: Weights = None) -> float:
    return float(np.average(np.abs(truth - predicted), weights=weights))


def poisson_deviance(truth: np.ndarray, predicted: Any, weights: Weights = None) -> float:
    """It is infinite if 0 is predicted for a positive target."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_terms = np.where(truth > 0, truth * np.log(truth / predicted), 0)
    return float(2 * np.average(log_terms - truth + predicted, weights=weights))


def log_loss(true_shares: np.ndarray, weights: Weights = None) -> float:
    """`true_shares` is the probability that each row's own class was given."""
    return float(-np.average(np.log(true_shares.clip(_EPSILON, 1 - _EPSILON)), weights=weights))


def tally(values: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, rising, and the weight of each."""
    if weights is None:
        return np.unique(values, return_counts=True)
    distinct, numbers = np.unique(values, return_inverse=True)
    return distinct, np.bincount(numbers, weights)


def auc_and_average_precision(
    is_positive: np.ndarray, shares: np.ndarray, weights: Weights = None
) -> tuple[float, float]:
    """How well the `shares` of one class rank its rows above the others."""
    if is_positive.all() or not is_positive.any():
        return math.nan, math.nan
    (thresholds, positives), (others, negatives) = (
        tally(shares[rows], None if weights is None else weights[rows])
        for rows in (is_positive, ~is_positive)
    )
    negatives_from = np.append(negatives[::-1].cumsum()[::-1], 0)
    above = negatives_from[others.searchsorted(thresholds, "right")]
    above_or_tied = negatives_from[others.searchsorted(thresholds, "left")]
    misranked = (above + above_or_tied) / 2 / negatives_from[0]
    positives_from = positives[::-1].cumsum()[::-1]
    precisions = positives_from / (positives_from + above_or_tied)
    return (
        float(1 - np.average(misranked, weights=positives)),
        float(np.average(precisions, weights=positives)),
    )
