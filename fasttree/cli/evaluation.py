"""Score a fitted model beside the baseline, on held-out rows and out of bag."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fasttree.cli import metrics
from fasttree.cli.class_scores import ClassScorer
from fasttree.cli.metrics import Weights
from fasttree.cli.rows import ChosenRows, RowSource
from fasttree.criteria import CRITERIA
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.prediction import Predictor

_VALUES_AT_ONCE = 1 << 23


class Outcomes(NamedTuple):
    """The target, the weights and the groups of some rows."""

    y: Any
    weights: Weights
    groups: np.ndarray | None

    def take(self, mask: np.ndarray) -> "Outcomes":
        return Outcomes._make(None if column is None else column[mask] for column in self)


class RegressionScorer:
    """Scores predictions of the numbers `y`. It has the methods of `ClassScorer`."""

    def __init__(self, y: np.ndarray, train: Outcomes, criterion: str, by_median: bool) -> None:
        """`by_median` says that the model predicts medians, so its MAE must beat the median's."""
        self._y = y
        self._by_median = by_median
        mean = np.average(train.y, weights=train.weights)
        self._metrics: dict[str, Callable[..., float]] = {}
        if y.min() >= 0 and (criterion == "poisson" or _are_counts(train)):
            self._metrics["poisson_deviance"] = metrics.poisson_deviance
        self._metrics |= {"r2": metrics.r2, "rmse": metrics.rmse, "mae": metrics.mae}
        self._guesses = dict.fromkeys(self._metrics, mean)
        if by_median:
            median = np.quantile(train.y, 0.5, weights=train.weights, method="inverted_cdf")
            self._guesses["mae"] = median

    def condense(self, predicted: np.ndarray, first_row: int) -> np.ndarray:
        return predicted

    def score(self, predicted: np.ndarray, weights: Weights, rows: Any) -> dict[str, Any]:
        y = self._y[rows]
        predicted = predicted[rows]
        weights = None if weights is None else weights[rows]
        named = self._metrics.items()
        return {
            "scores": {name: metric(y, predicted, weights) for name, metric in named},
            "baseline_scores": {
                name: metric(y, self._guesses[name], weights) for name, metric in named
            },
            "mae_baseline": "median" if self._by_median else "mean",
        }


Scorer = ClassScorer | RegressionScorer


def _are_counts(train: Outcomes) -> bool:
    """Whole numbers from 0 up. Prices and years are often whole too, but seldom include 0."""
    y = train.y[_counted(train.weights)]
    return bool(y.min() == 0 and (y == np.floor(y)).all())


def _counted(weights: Weights) -> Any:
    return slice(None) if weights is None or weights.all() else weights > 0


def _make_scorer(spec: ModelSpec, y: Any, train: Outcomes, by_quantile: bool = False) -> Scorer:
    criterion = CRITERIA[spec.settings["criterion"]]
    if criterion.is_classification:
        return ClassScorer(y, train.y, train.weights)
    return RegressionScorer(y, train, criterion.name, by_quantile or criterion.uses_medians)


class _Predict(NamedTuple):
    """Predicts a batch of rows for a scorer. It may run on a cluster's worker."""

    predictor: Predictor
    scorer: Scorer

    def __call__(self, rows: Any, first_row: int) -> np.ndarray:
        n_rows = rows.shape[0]
        step = max(1, _VALUES_AT_ONCE // self.predictor.model.output_spec.width)
        pieces = []
        for start in range(0, n_rows, step):
            query = self.predictor.query(rows if n_rows <= step else rows[start : start + step])
            pieces.append(self.scorer.condense(query.values(), first_row + start))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def score_held_out(
    spec: ModelSpec,
    model: Model,
    source: RowSource,
    rows: ChosenRows,
    train: Outcomes,
    test: Outcomes,
) -> dict[str, Any]:
    """The report's scores on the `rows` of a `source`, whose outcomes are `test`."""
    report: dict[str, Any] = {"baseline": "majority class" if model.classes else "mean"}
    if not len(test.y):
        return report | {"scores": None, "baseline_scores": None}
    settings = spec.settings
    n_jobs = source.count_predicting_threads(spec)
    predictor = Predictor(model, spec.name, n_jobs, settings["backend"], attributes={})
    scorer = _make_scorer(spec, test.y, train, by_quantile=spec.kind.keeps_targets)
    if spec.kind.keeps_targets:
        from fasttree.cli.quantiles import score_intervals  # SciPy is slow to import.

        predicted, report["intervals"] = score_intervals(source, rows, predictor, settings, test)
    else:
        predicted = source.predict(rows, _Predict(predictor, scorer))
    return report | scorer.score(predicted, test.weights, _counted(test.weights))


def score_out_of_bag(
    spec: ModelSpec, attributes: dict[str, Any], train: Outcomes
) -> dict[str, Any]:
    """The report's scores of the out-of-bag predictions among a forest's fitted `attributes`."""
    if not attributes:
        return {"out_of_bag_scores": None}
    predicted = attributes.get("oob_decision_function_", attributes.get("oob_prediction_"))
    is_scored = ~np.isnan(predicted.reshape(len(predicted), -1)[:, 0])
    if train.weights is not None:
        is_scored &= train.weights > 0
    if math.isnan(attributes["oob_score_"]) or not is_scored.any():  # The fit has warned.
        return {"out_of_bag_scores": {"accuracy" if predicted.ndim > 1 else "r2": math.nan}}
    scorer = _make_scorer(spec, train.y, train)
    rows = slice(None) if is_scored.all() else is_scored
    report = scorer.score(scorer.condense(predicted, 0), train.weights, rows)
    report["n_rows"] = int(is_scored.sum())
    return {f"out_of_bag_{key}": value for key, value in report.items()}
