"""Work out what a model of two features predicts over the plane, for `RegionDisplay` to draw."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fasttree.display.conditions import to_bit_mask
from fasttree.model.tree_view import TreeView
from fasttree.plot.feature_axis import Intervals
from fasttree.plot.labels import short_label
from fasttree.plot.other_models import predict_grid
from fasttree.plot.plot_data import PlotData, thresholds_of

_MAX_MESH_INTERVALS = 500  # Along each axis: about one for each pixel.


class Rectangles(NamedTuple):
    """The leaves of a tree. A leaf takes several where its levels or missing values lie apart.

    Attributes
    ----------
    title : str
        The panel's title.
    corners : ndarray of shape (n_rectangles, 4)
        The left, right, bottom and top of each.
    values : ndarray of shape (n_rectangles,)
        The predicted values or class numbers.
    """

    title: str
    corners: np.ndarray
    values: np.ndarray


class Mesh(NamedTuple):
    """The predictions of any other model, on a grid.

    Attributes
    ----------
    title : str
        The panel's title.
    x_edges, y_edges : ndarray of shape (n_x + 1,) and (n_y + 1,)
        The edges of the grid's cells.
    values : ndarray of shape (n_y, n_x)
        The predicted values or class numbers. NaN where nothing is predicted.
    """

    title: str
    x_edges: np.ndarray
    y_edges: np.ndarray
    values: np.ndarray


def _runs(mask: int, edges: np.ndarray) -> Iterator[tuple[float, float]]:
    """Yield the two ends of each run of adjacent intervals whose bits are set."""
    while mask:
        first_bit = mask & -mask
        carried = mask + first_bit  # The carry clears the run, and sets the bit after it.
        bit_after = carried & -carried
        yield edges[first_bit.bit_length() - 1], edges[bit_after.bit_length() - 1]
        mask &= carried


def _goes_left(view: TreeView, node: int, numbers: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(numbers)
    goes_left = numbers <= view.threshold_or_nan[node]
    if view.splits_by_level[node]:
        goes_left[~is_missing] = view.levels_go_to_left(node, int(np.count_nonzero(~is_missing)))
    goes_left[is_missing] = view.missing_go_to_left[node]
    return goes_left


def _leaf_rectangles(
    view: TreeView, intervals: Sequence[Intervals]
) -> tuple[np.ndarray, list[int]]:
    """Return the (n, 4) corners of the leaves' rectangles, and the leaf of each."""
    corners = []
    leaves = []
    # A node's region is a bit mask for each axis, of the intervals that reach the node.
    stack = [(0, [to_bit_mask(axis.is_shown) for axis in intervals])]
    while stack:
        node, region = stack.pop()
        feature = view.feature[node]
        if feature < 0:
            x_runs = _runs(region[0], intervals[0].edges)
            y_runs = _runs(region[1], intervals[1].edges)
            for x_ends, y_ends in product(x_runs, y_runs):
                corners.append((*x_ends, *y_ends))
                leaves.append(node)
            continue
        left_mask = to_bit_mask(_goes_left(view, node, intervals[feature].numbers))
        for child, side_mask in ((view.children_right[node], ~left_mask), (node + 1, left_mask)):
            child_region = region.copy()
            child_region[feature] &= side_mask
            if child_region[feature]:
                stack.append((child, child_region))
    return np.array(corners), leaves


def _mesh(title: str, intervals: Sequence[Intervals], values: np.ndarray) -> Mesh:
    x, y = intervals
    is_shown = np.outer(y.is_shown, x.is_shown)
    return Mesh(title, x.edges, y.edges, np.where(is_shown, values.reshape(is_shown.shape), np.nan))


def estimator_panel(data: PlotData, title: str, estimator: Any) -> Rectangles | Mesh:
    """Find the regions of a fasttree tree or forest, from its thresholds."""
    intervals = [
        axis.intervals(thresholds_of(estimator, feature)) for feature, axis in enumerate(data.axes)
    ]
    if hasattr(estimator, "tree_"):
        view = estimator.tree_
        corners, leaves = _leaf_rectangles(view, intervals)
        values = view.values_of(leaves)[:, data.output]
        return Rectangles(title, corners, data.to_predictions(values))
    for feature, axis in enumerate(data.axes):
        if len(intervals[feature].numbers) > _MAX_MESH_INTERVALS:
            intervals[feature] = axis.even_intervals(_MAX_MESH_INTERVALS)
    x, y = np.meshgrid(intervals[0].numbers, intervals[1].numbers)
    grid = np.column_stack([x.ravel(), y.ravel()])
    return _mesh(title, intervals, data.predict(estimator, grid))


def other_model_panel(data: PlotData, name: str, model: Any, X: Any) -> Mesh:
    """Find the regions of any model with a `predict` method, on an even grid."""

    def predict(rows: Any) -> np.ndarray:
        predictions = np.asarray(model.predict(rows))
        if predictions.ndim == 2:
            predictions = predictions[:, data.output]
        return predictions if data.classes is None else data.class_numbers(predictions)

    intervals = [axis.even_intervals(_MAX_MESH_INTERVALS) for axis in data.axes]
    title = data.add_score(short_label(name), predict(X))
    return _mesh(title, intervals, predict_grid(predict, X, data, intervals))
