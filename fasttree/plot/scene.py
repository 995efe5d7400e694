"""The rows of a table under a model of one or two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.data.readers import ArrayTable
from fasttree.display.words import counted
from fasttree.estimators.sources import open_scoring
from fasttree.model.predict import predict_values
from fasttree.model_selection.depth_curve import check_estimator
from fasttree.plot.display import name_features
from fasttree.plot.rulers import Ruler
from fasttree.training.params import check_limit
from fasttree.training.targets import read_on_host
from fasttree.validation import choose_threads, is_integer, refuse
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK


class Scene:
    """Checks the arguments that `RegionDisplay` and `StepDisplay` share.

    numbers  (n_features, n_rows) X as the model reads it
    rulers   one for each feature
    classes  the output's classes, or None for a regressor
    target   y's name
    truth    (n_rows,) y's numbers or positions in `classes`, -1 for others; None without y
    places   (n_features, n_drawn) where the rows `drawn` lie
    """

    def __init__(
        self,
        user: str,
        n_features: int,
        estimator: Any,
        X: Any,
        y: Any,
        feature_names: Sequence[str] | None,
        output: int,
        max_points: int | None,
    ) -> None:
        check_estimator(estimator, user)
        self.estimator = estimator
        self.output = output
        model = estimator._fitted_model()
        if model.schema.n_features != n_features:
            raise ValueError(
                f"{user} shows a model of {counted(n_features, 'feature')}, but this one has "
                f"{model.schema.n_features}. Fit one on the columns that you want to see."
            )
        if not is_integer(output, 0) or output >= model.output_spec.n_outputs:
            refuse("output", output, f"an integer from 0 to {model.output_spec.n_outputs - 1}")
        check_limit("max_points", max_points, 0)
        self.target = y if isinstance(y, str) else getattr(y, "name", None)
        X, y, _ = open_scoring(estimator, X, y, None)
        table = estimator._query(model, X)[1]
        self.numbers = np.array(table.rows(0, len(table)).T, np.float64)
        names = name_features(model.schema, feature_names)
        self.rulers = [Ruler(names[f], model.schema[f], own) for f, own in enumerate(self.numbers)]
        self.classes = model.classes[output] if model.classes else None
        self.truth = None if y is None else self._read_truth(y, model.output_spec.n_outputs)
        random = np.random.default_rng(0)
        self.drawn = random.permutation(len(table))[:max_points]
        pairs = zip(self.rulers, self.numbers, strict=True)
        self.places = np.array([ruler.place(own[self.drawn], random) for ruler, own in pairs])

    def _read_truth(self, y: Any, n_outputs: int) -> np.ndarray:
        classes, truth = read_on_host(y, self.classes is not None, self.numbers.shape[1], 1)
        if truth.shape[1] != n_outputs:
            raise ValueError(f"y has {truth.shape[1]} outputs, but the model has {n_outputs}.")
        if not classes:
            return truth[:, self.output]
        first = sum(map(len, classes[: self.output]))
        return self.class_numbers(classes[self.output])[truth[:, self.output] - first]

    def class_numbers(self, labels: np.ndarray) -> np.ndarray:
        """Positions in `classes`, and -1 for labels that the model does not know."""
        assert self.classes is not None
        known = {name: number for number, name in enumerate(self.classes.tolist())}
        return np.array([known.get(name, -1) for name in labels.tolist()])

    def at_depths(self, depths: Any) -> list[tuple[str, Any]]:
        """A name and a model for each of `depths`, in which None is the model as it is."""
        listed = list(depths) if np.iterable(depths) else [depths]
        if not listed:
            refuse("depths", depths, "None, a depth or a sequence of depths")
        models = []
        for depth in listed:
            model = self.estimator if depth is None else self.estimator.prune(max_depth=depth)
            if hasattr(model, "tree_"):
                leaves = counted(model.get_n_leaves(), "leaf", "leaves")
                models.append((f"Depth {model.get_depth()}, {leaves}", model))
            else:
                trees = counted(len(model), "tree")
                models.append((trees if depth is None else f"Depth {depth}, {trees}", model))
        return models

    def predict(self, estimator: Any, numbers: np.ndarray) -> np.ndarray:
        """(n, n_classes) shares or (n, 1) values of the output, for `numbers` (n, n_features)."""
        model = estimator._fitted_model()
        table = ArrayTable(np.ascontiguousarray(numbers))
        table.schema, output_spec = model.schema, model.output_spec
        values = predict_values(
            model.trees, table, output_spec, choose_threads(estimator.n_jobs), "cpu"
        )
        own = output_spec.class_slices()[self.output] if output_spec.n_classes else [self.output]
        return values.reshape(len(numbers), -1)[:, own]

    def decide(self, values: np.ndarray) -> np.ndarray:
        """(n,) values or class numbers, from what `predict` gives."""
        return values[:, 0] if self.classes is None else values.argmax(axis=1)

    def with_score(self, name: str, predicted: np.ndarray) -> str:
        """A panel's title. `predicted` is as `truth`."""
        from sklearn.metrics import r2_score

        if self.truth is None or len(self.truth) < 2:
            return name
        if self.classes is None:
            return f"{name}\nR² {r2_score(self.truth, predicted):.3f}"
        n_wrong = np.count_nonzero(predicted != self.truth)
        return f"{name}\n{n_wrong:,} of {len(self.truth):,} rows wrong"


def thresholds_of(estimator: Any, feature: int) -> np.ndarray:
    """Those of all the trees, rising."""
    nodes = estimator._fitted_model().trees.nodes
    is_own = (nodes["link"] > 0) & (nodes["feature"] & (CATEGORICAL | FEATURE_MASK) == feature)
    return np.unique(nodes["value"][is_own])


def point_style(n_points: int) -> dict[str, Any]:
    """Points shrink as they grow many, so that they do not hide the model."""
    size = float(np.clip(5000 / max(1, n_points), 4, 26))
    return {"s": size, "linewidths": 0.1 * size**0.5, "zorder": 3}
