"""Have another library's model predict a grid, in the kind of table that it was fitted on."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from fasttree.data.levels import Levels
from fasttree.plot.feature_axis import Intervals
from fasttree.plot.plot_data import PlotData


def _nearest_rows(column: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each `wanted` number, find the row of `column` with the nearest. NaN finds NaN."""
    distinct, rows = np.unique(column, return_index=True)  # NaN sorts last.
    present = distinct[~np.isnan(distinct)]
    midpoints = present[:-1] / 2 + present[1:] / 2
    return np.where(np.isnan(wanted), rows[-1], rows[midpoints.searchsorted(wanted)])


def _as_indexable(X: Any) -> Any:
    """Return X as a narwhals frame or a dense array."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    if issparse(X):
        return X.toarray()
    return X if hasattr(X, "shape") else np.array(X, object)


def predict_grid(
    predict: Callable[[Any], np.ndarray], X: Any, data: PlotData, intervals: Sequence[Intervals]
) -> np.ndarray:
    """Predict each cell of the grid that two axes' `intervals` make.

    Levels and dates are copied from rows of X, so that they keep the column's type.

    Returns
    -------
    ndarray of shape (n_y_intervals * n_x_intervals,)
        The predictions, and NaN at the levels that X lacks.
    """
    table = _as_indexable(X)
    is_frame = isinstance(table, nw.DataFrame)
    indices = np.meshgrid(*(np.arange(len(axis.numbers)) for axis in intervals))
    is_known = np.ones(indices[0].size, bool)
    columns = []
    for feature, axis in enumerate(data.axes):
        cell_intervals = indices[feature].ravel()
        wanted = intervals[feature].numbers[cell_intervals]
        column: Any
        if axis.column_type.kind == "numbers":
            column = wanted
            if is_frame:
                column = nw.new_series(table.columns[feature], column, backend=table.implementation)
        else:
            numbers = data.numbers[feature]
            rows = _nearest_rows(numbers, intervals[feature].numbers)[cell_intervals]
            if isinstance(axis.column_type, Levels):
                is_known &= (numbers[rows] == wanted) | np.isnan(wanted)
            column = table[rows, feature]
            if is_frame:
                column = nw.maybe_reset_index(column)
        columns.append(column)
    if is_frame:
        grid = nw.concat([column.to_frame() for column in columns], how="horizontal").to_native()
    else:
        grid = np.column_stack(columns)
    return np.where(is_known, predict(grid), np.nan)
