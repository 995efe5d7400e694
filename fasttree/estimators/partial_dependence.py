"""`partial_dependence`, with the arguments and the result of scikit-learn's function."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from fasttree import distributed
from fasttree.data.levels import Levels
from fasttree.data.params import choose_categorical
from fasttree.estimators.access import checked_snapshot, open_for_prediction
from fasttree.inspection.dependence import Dependence
from fasttree.inspection.dependence_grid import GridAxis, default_axis, given_axis
from fasttree.training.weights import read_sample_weights
from fasttree.validation import check_choice, check_count, choose_threads, is_integer, refuse


class PartialDependence(Bunch):
    """scikit-learn's result of `partial_dependence`.

    There is a curve for each output or class, but of two classes only for the second.

    Attributes
    ----------
    grid_values : list of ndarray
        Each feature's points. For dates with a time zone, the default points are in UTC.
    average : ndarray of shape (n_curves, *grid)
        The mean over the rows. It is absent with `kind="individual"`.
    individual : ndarray of shape (n_curves, n_rows, *grid)
        Each row's own curves. They are absent with `kind="average"`.
    """

    grid_values: list[np.ndarray]
    average: np.ndarray
    individual: np.ndarray


def _check_percentiles(percentiles: Any) -> tuple[float, float]:
    is_pair = np.shape(percentiles) == (2,) and np.asarray(percentiles).dtype.kind in "iuf"
    if not (is_pair and 0 <= percentiles[0] < percentiles[1] <= 1):
        refuse("percentiles", percentiles, "two rising numbers from 0 to 1")
    return percentiles[0], percentiles[1]


class DependenceQuery:
    """The checked arguments of `partial_dependence`, for any features. X is opened once.

    Attributes
    ----------
    model : Model
    table : Table
    labels : tuple or None
        The names by which features may be given.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        *,
        sample_weight: Any,
        categorical_features: Any,
        feature_names: Sequence[str] | None,
        response_method: str,
        percentiles: tuple[float, float],
        grid_resolution: int,
        custom_values: Mapping[Any, Any] | None,
        method: str,
    ) -> None:
        estimator = checked_snapshot(estimator, "partial_dependence")
        distributed.check_local(X, "partial_dependence")
        self.model, self.table, _, _ = open_for_prediction(estimator, X)
        schema = self.model.schema
        if len(self.model.classes) > 1:
            raise ValueError("partial_dependence cannot take a classifier of several outputs.")
        responses = ("auto", "predict_proba") if self.model.classes else ("auto",)
        check_choice("response_method", response_method, responses)
        if feature_names is not None and (
            np.shape(feature_names) != (len(set(feature_names)),)
            or len(feature_names) != schema.n_features
        ):
            refuse("feature_names", feature_names, f"{schema.n_features} different names")
        self.labels = schema.labels if feature_names is None else tuple(feature_names)
        self._n_threads = choose_threads(estimator.n_jobs)
        self._method = check_choice("method", method, ("auto", "brute", "recursion"))
        self._weights = read_sample_weights(sample_weight, len(self.table), self._n_threads)
        self._percentiles = _check_percentiles(percentiles)
        self._n_points = check_count("grid_resolution", grid_resolution, 2)
        self._categorical = choose_categorical(categorical_features, self.labels, schema.n_features)
        if not isinstance(custom_values, Mapping | None):
            refuse("custom_values", custom_values, "a dict from a feature to its values")
        self._custom_values = {
            self._find_feature(feature): values for feature, values in (custom_values or {}).items()
        }

    def _find_feature(self, feature: Any) -> int:
        n_features = self.model.schema.n_features
        if is_integer(feature, 0) and feature < n_features:
            return int(feature)
        if isinstance(feature, str) and feature in (self.labels or ()):
            return (self.labels or ()).index(feature)
        refuse("A feature", feature, f"a column's name or a position from 0 to {n_features - 1}")

    def find_features(self, features: Any) -> tuple[int, ...]:
        """The positions of one feature or of several."""
        is_listed = np.iterable(features) and not isinstance(features, str)
        positions = tuple(map(self._find_feature, features if is_listed else [features]))
        if not positions or len(set(positions)) < len(positions):
            refuse("features", features, "one feature, or several different ones")
        return positions

    def is_categorical(self, feature: int) -> bool:
        is_chosen = feature in (self._categorical or ())
        return is_chosen or isinstance(self.model.schema[feature], Levels)

    def _axis(self, feature: int) -> GridAxis:
        schema = self.model.schema
        if feature in self._custom_values:
            return given_axis(self._custom_values[feature], schema, feature)
        n_points = math.inf if self.is_categorical(feature) else self._n_points
        return default_axis(self.table, schema, feature, self._percentiles, n_points)

    def compute(self, features: Sequence[int], kind: str) -> PartialDependence:
        """The result of `partial_dependence` for the features at these positions."""
        check_choice("kind", kind, ("average", "individual", "both"))
        if self._method == "recursion" and (kind != "average" or self._weights is not None):
            raise ValueError(
                "method='recursion' reads no rows, so it takes neither sample_weight nor a kind "
                "other than 'average'."
            )
        values, numbers = zip(*map(self._axis, features), strict=True)
        dependence = Dependence(self.model, features, numbers, self._n_threads)
        result = PartialDependence(grid_values=list(values))
        if self._method == "recursion":
            result["average"] = dependence.mean_by_training_weight()
        elif kind != "individual":
            weights = np.ones(len(self.table)) if self._weights is None else self._weights
            result["average"] = dependence.mean_over_rows(self.table, weights)
        if kind != "average":
            result["individual"] = dependence.by_row(self.table)
        return result


def partial_dependence(
    estimator: Any,
    X: Any,
    features: Any,
    *,
    sample_weight: Any = None,
    categorical_features: Any = None,
    feature_names: Sequence[str] | None = None,
    response_method: str = "auto",
    percentiles: tuple[float, float] = (0.05, 0.95),
    grid_resolution: int = 100,
    custom_values: Mapping[Any, Any] | None = None,
    method: str = "auto",
    kind: str = "average",
) -> PartialDependence:
    """The mean prediction for the rows of X, with some features set to each point of a grid.

    It gives what scikit-learn's function gives by brute force, in one pass down each tree.

    Parameters
    ----------
    estimator : fitted tree or forest
        A regressor, or a classifier of one output.
    X : table of shape (n_rows, n_features)
        Rows as `predict` takes them, but not on a cluster.
    features : int, str, or list of those
        The features of one grid, by position or name.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights in the mean.
    categorical_features : list of int, str or bool, optional
        Columns of numbers whose every value is a point. The model's own categorical features
        need not be listed: their points are their categories in X, without the rare ones.
    feature_names : sequence of str, optional
        Names by which to give features. By default the fitted ones.
    response_method : {"auto", "predict_proba"}, default="auto"
        A classifier gives class shares with both. A regressor takes only "auto".
    percentiles : pair of float, default=(0.05, 0.95)
        The ends of a feature's grid, as shares of its finite values in X.
    grid_resolution : int, default=100
        The number of evenly spaced points. A feature with fewer values has those as its points.
    custom_values : dict, optional
        The points of some features, by position or name. They may be categories, dates or missing.
    method : {"auto", "brute", "recursion"}, default="auto"
        The first two take the exact mean over the rows. "recursion" uses X only for the grid: at
        a split on another feature it follows both sides, by their training weight.
    kind : {"average", "individual", "both"}, default="average"
        Whether to give the mean, each row's own curve, or both.

    Returns
    -------
    PartialDependence
        A `Bunch` of `grid_values`, and `average`, `individual` or both.
    """
    query = DependenceQuery(
        estimator,
        X,
        sample_weight=sample_weight,
        categorical_features=categorical_features,
        feature_names=feature_names,
        response_method=response_method,
        percentiles=percentiles,
        grid_resolution=grid_resolution,
        custom_values=custom_values,
        method=method,
    )
    return query.compute(query.find_features(features), kind)
