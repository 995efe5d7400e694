"""Score a fitted model beside the baseline, on held-out rows and out of bag."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.cli import metrics
from fasttree.cli.class_scores import ClassScorer
from fasttree.cli.metrics import Weights
from fasttree.cli.rows import ChosenRows, RowSource
from fasttree.cli.target import Outcomes
from fasttree.criteria import CRITERIA
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.prediction import Predictor

Report = dict[str, Any]
_VALUES_AT_ONCE = 1 << 23


class RegressionScorer:
    """Scores predictions of the numbers `y`. It has the methods of `ClassScorer`."""

    width = 1

    def __init__(
        self,
        y: np.ndarray,
        train_y: np.ndarray,
        train_weights: Weights,
        criterion: str,
        by_median: bool,
    ) -> None:
        """`by_median` says that the model predicts medians, so its MAE must beat the median's."""
        self._y = y
        self._by_median = by_median
        mean = np.average(train_y, weights=train_weights)
        self._metrics: dict[str, Callable[..., float]] = {}
        if y.min() >= 0 and (
            criterion == "poisson" or _are_counts(train_y[_counted(train_weights)])
        ):
            self._metrics["poisson_deviance"] = metrics.poisson_deviance
        self._metrics |= {"r2": metrics.r2, "rmse": metrics.rmse, "mae": metrics.mae}
        self._guesses = dict.fromkeys(self._metrics, mean)
        if by_median:
            median = np.quantile(train_y, 0.5, weights=train_weights, method="inverted_cdf")
            self._guesses["mae"] = median

    def condense(self, predicted: np.ndarray, first_row: int) -> np.ndarray:
        return predicted

    def score(self, predicted: np.ndarray, weights: Weights, rows: Any) -> Report:
        y = self._y[rows]
        predicted = predicted[rows, 0]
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


def _are_counts(y: np.ndarray) -> bool:
    """Whole numbers from 0 up. Prices and years are often whole too, but seldom include 0."""
    return bool(y.min() == 0 and (y == np.floor(y)).all())


def _counted(weights: Weights) -> Any:
    return slice(None) if weights is None or weights.all() else weights > 0


def _make_scorers(
    spec: ModelSpec, scored: Outcomes, train: Outcomes, by_quantile: bool = False
) -> list[Scorer]:
    criterion = CRITERIA[spec.settings["criterion"]]
    pairs = zip(scored.targets, train.targets, strict=True)
    if criterion.is_classification:
        return [ClassScorer(*pair, train.weights) for pair in pairs]
    by_median = by_quantile or criterion.uses_medians
    return [RegressionScorer(*pair, train.weights, criterion.name, by_median) for pair in pairs]


def _split_columns(array: np.ndarray, widths: Iterable[int]) -> list[np.ndarray]:
    return np.hsplit(array.reshape(len(array), -1), np.cumsum(list(widths))[:-1])


@dataclass
class _Predict:
    """Predicts a batch of rows, and condenses that for each scorer. It may run on a cluster."""

    predictor: Predictor
    scorers: list[Scorer]

    def __call__(self, rows: Any, first_row: int) -> np.ndarray:
        output_spec = self.predictor.model.output_spec
        widths = [n_classes or 1 for n_classes in output_spec.class_counts]
        n_rows = getattr(rows, "matrix", rows).shape[0]  # A libsvm file's rows hold a matrix.
        step = max(1, _VALUES_AT_ONCE // output_spec.width)
        blocks = []
        for start in range(0, n_rows, step):
            query = self.predictor.query(rows if n_rows <= step else rows[start : start + step])
            outputs = zip(self.scorers, _split_columns(query.values(), widths), strict=True)
            blocks.append(
                [scorer.condense(values, first_row + start) for scorer, values in outputs]
            )
        return np.block(blocks)


def score_held_out(
    spec: ModelSpec,
    model: Model,
    source: RowSource,
    rows: ChosenRows,
    train: Outcomes,
    test: Outcomes,
) -> list[Report]:
    """Each target's scores on the `rows` of a `source`, whose outcomes are `test`."""
    if not test.n_rows:
        return [{"scores": None, "baseline_scores": None} for _ in test.targets]
    settings = spec.settings
    n_jobs = source.count_predicting_threads(spec)
    predictor = Predictor(model, spec.name, n_jobs, settings["backend"], attributes={})
    scorers = _make_scorers(spec, test, train, by_quantile=spec.kind.keeps_targets)
    intervals: list[Report] = [{}] * len(scorers)
    if spec.kind.keeps_targets:
        from fasttree.cli.quantiles import score_intervals  # SciPy is slow to import.

        predicted, intervals = score_intervals(source, rows, predictor, settings, test)
    else:
        predicted = source.predict(rows, _Predict(predictor, scorers))
    outputs = _split_columns(predicted, (scorer.width for scorer in scorers))
    return [
        scorer.score(condensed, test.weights, _counted(test.weights)) | more
        for scorer, condensed, more in zip(scorers, outputs, intervals, strict=True)
    ]


def score_out_of_bag(
    spec: ModelSpec, model: Model, attributes: dict[str, Any], train: Outcomes
) -> list[Report]:
    """Each target's scores of the out-of-bag predictions among a forest's fitted `attributes`."""
    if not attributes:
        return [{"scores": None} for _ in train.targets]
    predicted = attributes["oob_decision_function_" if model.classes else "oob_prediction_"]
    predicted = predicted.reshape(train.n_rows, -1, len(train.targets))
    is_scored = ~np.isnan(predicted[:, 0, 0])
    if train.weights is not None:
        is_scored &= train.weights > 0
    if math.isnan(attributes["oob_score_"]) or not is_scored.any():  # The fit has said why.
        return [
            {"scores": {"accuracy" if model.classes else "r2": math.nan}} for _ in train.targets
        ]
    rows = slice(None) if is_scored.all() else is_scored
    reports = []
    for output, scorer in enumerate(_make_scorers(spec, train, train)):
        values = predicted[:, : model.output_spec.class_counts[output] or 1, output]
        report = scorer.score(scorer.condense(values, 0), train.weights, rows)
        reports.append(report | {"n_rows": int(is_scored.sum())})
    return reports
