"""What `fit` and `predict` do for a quantile forest: score its intervals, and write its columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.cli.target import Outcomes
from fasttree.inspection.quantiles import Distributions, check_quantiles
from fasttree.model.leaf_index import LeafIndex
from fasttree.model.model import Model
from fasttree.prediction import Predictor, Query
from fasttree.validation import choose_threads

_USUAL_INTERVAL = (0.05, 0.95)


class QuantileColumns:
    """Each output's prediction, and then its quantiles: those `asked`, or the model's own list.

    The prediction is by the model's `default_quantiles`, or the median if that is a list.
    """

    def __init__(
        self, model: Model, settings: Mapping[str, Any], asked: Any, n_threads: int
    ) -> None:
        if not model.leaf_rows:
            raise ValueError("--quantiles needs a model from fit --model quantile-forest.")
        default = check_quantiles("default_quantiles", settings["default_quantiles"])
        listed: list[float] = []
        if default is not None and len(default) > 1:
            listed = default.tolist()
            default = np.array([0.5])
        self._default = default
        self.levels = list(dict.fromkeys(asked or listed))
        self._index = LeafIndex(model, n_threads)
        self.names = model.result_names(proba=False)
        self.names += [
            f"{name.replace('prediction', 'quantile')}_{level}"
            for name in self.names
            for level in self.levels
        ]

    def __call__(self, query: Query) -> np.ndarray:
        """(n_rows, len(names))"""
        found = Distributions(query, self._index)
        if self._default is None:
            results = found.quantiles(None, "linear")
            results = np.dstack([results, found.quantiles(np.array(self.levels), "linear")])
        else:
            results = found.quantiles(np.append(self._default, self.levels), "linear")
        return np.hstack([results[..., 0], *results[..., 1:].swapaxes(0, 1)])


def score_intervals(
    source: Any, rows: Any, predictor: Predictor, settings: Mapping[str, Any], test: Outcomes
) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """The predictions for a `RowSource`'s held-out `rows`, and each target's intervals."""
    levels = np.unique(settings["default_quantiles"]).tolist()
    low, high = (levels[0], levels[-1]) if len(levels) > 1 else _USUAL_INTERVAL
    n_threads = choose_threads(predictor.n_jobs)
    columns = QuantileColumns(predictor.model, settings, [low, high], n_threads)
    results = source.predict(rows, lambda X, _: columns(predictor.query(X)))
    predicted, bounds = np.hsplit(results, [len(test.targets)])
    reports = []
    for y, lower, upper in zip(test.targets, bounds.T[::2], bounds.T[1::2], strict=True):
        intervals = {
            "quantiles": [low, high],
            "coverage": float(np.average((lower <= y) & (y <= upper), weights=test.weights)),
            "mean_width": float(np.average(upper - lower, weights=test.weights)),
        }
        reports.append({"intervals": intervals})
    return predicted, reports
