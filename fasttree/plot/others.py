"""Ask another library's model about a grid, in the form of the table that it was fitted on."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from fasttree.data.levels import Levels
from fasttree.plot.rulers import Cells
from fasttree.plot.scene import Scene


def _nearest_rows(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each of `numbers`, the row of the nearest of `values`; for NaN, a row of NaN."""
    distinct, rows = np.unique(values, return_index=True)
    present = distinct[~np.isnan(distinct)]
    nearest = (present[:-1] / 2 + present[1:] / 2).searchsorted(numbers)
    return np.where(np.isnan(numbers), rows[-1], rows[nearest])


def predict_grid(
    predict: Callable[[Any], np.ndarray], X: Any, scene: Scene, cells: Sequence[Cells]
) -> np.ndarray:
    """(n_y_cells * n_x_cells,), and NaN at the levels that X lacks.

    Levels and dates are taken from rows of X, so they keep the column's own type.
    """
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    if not is_frame:
        frame = X.toarray() if issparse(X) else X if hasattr(X, "shape") else np.array(X, object)
    places = np.meshgrid(*(np.arange(len(own.numbers)) for own in cells))
    columns: list[Any] = []
    known = np.ones(places[0].size, bool)
    for feature, (values, own, at) in enumerate(zip(scene.numbers, cells, places, strict=True)):
        numbers: Any = own.numbers[at.ravel()]
        column_type = scene.rulers[feature].column_type
        if column_type.kind == "numbers":
            if is_frame:
                numbers = nw.new_series(
                    frame.columns[feature], numbers, backend=frame.implementation
                )
            columns.append(numbers)
            continue
        rows = _nearest_rows(values, own.numbers)[at.ravel()]
        if isinstance(column_type, Levels):
            known &= (values[rows] == numbers) | np.isnan(numbers)
        columns.append(
            nw.maybe_reset_index(frame[rows, feature]) if is_frame else frame[rows, feature]
        )
    if is_frame:
        grid = nw.concat([own.to_frame() for own in columns], how="horizontal").to_native()
    else:
        grid = np.column_stack(columns)
    return np.where(known, predict(grid), np.nan)
