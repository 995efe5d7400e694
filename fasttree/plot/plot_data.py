"""Prepare the rows and predictions that `RegionDisplay` and `StepDisplay` draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.data.table import ArrayTable
from fasttree.display.strings import counted
from fasttree.estimators.access import (
    checked_snapshot,
    model_of,
    open_for_prediction,
    separate_target,
)
from fasttree.model.predict import predict_values
from fasttree.plot.feature_axis import FeatureAxis
from fasttree.plot.labels import name_features
from fasttree.training.targets import read_on_host
from fasttree.validation import check_limit, choose_threads, is_integer, refuse
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK


class PlotData:
    """The checked arguments of `from_estimator`, for a model of one or two features.

    Attributes
    ----------
    numbers : ndarray of shape (n_features, n_rows), dtype float64
        X as the model reads it.
    axes : list of FeatureAxis
        One for each feature.
    classes : ndarray or None
        The classes of the chosen output. None for a regressor.
    target_name : object
        The name of y, or None.
    truth : ndarray of shape (n_rows,) or None
        The numbers of y, or its positions in `classes` with -1 for other labels. None without y.
    drawn_rows : ndarray of shape (n_drawn,)
        The rows that are drawn as points.
    points : ndarray of shape (n_features, n_drawn)
        Their positions on the axes.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        caller: str,
        n_features: int,
        feature_names: Sequence[str] | None,
        output: int,
        max_points: int | None,
    ) -> None:
        estimator = checked_snapshot(estimator, caller)
        self.estimator = estimator
        self.output = output
        model = model_of(estimator)
        n_outputs = model.output_spec.n_outputs
        if model.schema.n_features != n_features:
            raise ValueError(
                f"{caller} shows a model of {counted(n_features, 'feature')}, but this one has "
                f"{model.schema.n_features}. Fit one on the columns that you want to see."
            )
        if not is_integer(output, 0) or output >= n_outputs:
            refuse("output", output, f"an integer from 0 to {n_outputs - 1}")
        check_limit("max_points", max_points, 0)
        self.target_name = y if isinstance(y, str) else getattr(y, "name", None)
        X, y = separate_target(estimator, X, y)
        table = open_for_prediction(estimator, X).table
        self.numbers = np.array(table.rows(0, len(table)).T, np.float64)
        names = name_features(model.schema, feature_names)
        self.axes = [
            FeatureAxis(names[feature], model.schema[feature], column)
            for feature, column in enumerate(self.numbers)
        ]
        self.classes = model.classes[output] if model.classes else None
        self.truth = None if y is None else self._read_truth(y, n_outputs)
        rng = np.random.default_rng(0)
        self.drawn_rows = rng.permutation(len(table))[:max_points]
        drawn = zip(self.axes, self.numbers[:, self.drawn_rows], strict=True)
        self.points = np.array([axis.positions(column, rng) for axis, column in drawn])

    def _read_truth(self, y: Any, n_outputs: int) -> np.ndarray:
        classes, truth = read_on_host(y, self.classes is not None, self.numbers.shape[1], 1)
        if truth.shape[1] != n_outputs:
            raise ValueError(f"y has {truth.shape[1]} outputs, but the model has {n_outputs}.")
        if not classes:
            return truth[:, self.output]
        n_earlier_classes = sum(map(len, classes[: self.output]))  # Numbers run on over outputs.
        return self.class_numbers(classes[self.output])[truth[:, self.output] - n_earlier_classes]

    def class_numbers(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's position in `classes`, or -1 if the model does not know it."""
        assert self.classes is not None
        known = {label: number for number, label in enumerate(self.classes.tolist())}
        return np.array([known.get(label, -1) for label in labels.tolist()])

    def pruned_estimators(self, depths: Any) -> list[tuple[str, Any]]:
        """Return a scored title and an estimator for each of `depths`. None prunes nothing."""
        listed = list(depths) if np.iterable(depths) else [depths]
        if not listed:
            refuse("depths", depths, "None, a depth or a sequence of depths")
        titled = []
        for depth in listed:
            pruned = self.estimator if depth is None else self.estimator.prune(max_depth=depth)
            title = self.add_score(_size_text(pruned, depth), self.predict(pruned, self.numbers.T))
            titled.append((title, pruned))
        return titled

    def leaf_values(self, estimator: Any, numbers: np.ndarray) -> np.ndarray:
        """Return (n, n_classes) shares or (n, 1) values for `numbers` (n, n_features)."""
        model = model_of(estimator)
        output_spec = model.output_spec
        table = ArrayTable(np.ascontiguousarray(numbers))
        table.schema = model.schema
        n_threads = choose_threads(estimator.n_jobs)
        values = predict_values(model.trees, table, output_spec, n_threads, "cpu")
        columns = output_spec.class_slices()[self.output] if model.classes else [self.output]
        return values.reshape(len(numbers), -1)[:, columns]

    def to_predictions(self, leaf_values: np.ndarray) -> np.ndarray:
        """Turn `leaf_values` into (n,) values or class numbers."""
        return leaf_values[:, 0] if self.classes is None else leaf_values.argmax(axis=1)

    def predict(self, estimator: Any, numbers: np.ndarray) -> np.ndarray:
        """Return (n,) values or class numbers for `numbers` (n, n_features)."""
        return self.to_predictions(self.leaf_values(estimator, numbers))

    def add_score(self, title: str, predictions: np.ndarray) -> str:
        """Add a line to a panel's title that compares `predictions` with `truth`."""
        from sklearn.metrics import r2_score

        if self.truth is None or len(self.truth) < 2:
            return title
        if self.classes is None:
            return f"{title}\nR² {r2_score(self.truth, predictions):.3f}"
        n_wrong = np.count_nonzero(predictions != self.truth)
        return f"{title}\n{n_wrong:,} of {len(self.truth):,} rows wrong"


def _size_text(estimator: Any, depth: int | None) -> str:
    if hasattr(estimator, "tree_"):
        leaves = counted(estimator.get_n_leaves(), "leaf", "leaves")
        return f"Depth {estimator.get_depth()}, {leaves}"
    trees = counted(len(estimator), "tree")
    return trees if depth is None else f"Depth {depth}, {trees}"


def thresholds_of(estimator: Any, feature: int) -> np.ndarray:
    """Return a feature's distinct thresholds in all the trees, rising."""
    nodes = model_of(estimator).trees.nodes
    is_split = nodes["link"] > 0
    # Keeping the CATEGORICAL bit leaves out categorical splits, which have no threshold.
    is_on_feature = (nodes["feature"] & (CATEGORICAL | FEATURE_MASK)) == feature
    return np.unique(nodes["value"][is_split & is_on_feature])


def point_style(n_points: int) -> dict[str, Any]:
    """Return keywords of `Axes.scatter`. Many points are small, so as not to hide the model."""
    size = float(np.clip(5000 / max(1, n_points), 4, 26))
    return {"s": size, "linewidths": 0.1 * size**0.5, "zorder": 3}
