"""The values at which a feature's partial dependence is computed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.levels import Levels, sort_levels
from fasttree.data.numeric import as_objects
from fasttree.data.records import conform_record_cells
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.data.times import Times


class GridAxis(NamedTuple):
    """One feature's points: as users know them, and as the numbers that trees compare."""

    values: np.ndarray
    numbers: np.ndarray


def known_numbers(table: Table, feature: int) -> np.ndarray:
    """A column without its missing values, rising."""
    column = np.asarray(table.columns(slice(0, len(table)), np.array([feature]))[0], np.float64)
    return np.sort(column[~np.isnan(column)])


def percentiles_of(numbers: np.ndarray, shares: Sequence[float] | np.ndarray) -> np.ndarray:
    """Percentiles of the finite among rising numbers, as scikit-learn up to 1.9 defines them."""
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        return finite
    ranks = np.asarray(shares) * (len(finite) + 0.2) - 0.6  # Cunnane's plotting positions.
    return np.interp(ranks, np.arange(len(finite)), finite)


def as_axis(numbers: np.ndarray, schema: Schema, feature: int) -> GridAxis:
    """The axis at these numbers of an ordered feature. Times are rounded to their unit."""
    times = schema[feature]
    if not isinstance(times, Times):
        return GridAxis(numbers, numbers)
    numbers = np.unique(numbers.round())
    ticks = np.array([times.origin + int(number) for number in numbers], np.int64)
    kind = "M" if times.kind == "dates" else "m"
    return GridAxis(ticks.view(f"{kind}8[{times.unit}]"), numbers)


def given_axis(values: Any, schema: Schema, feature: int) -> GridAxis:
    """The axis at the user's values, which are read as `predict` reads the cells of a dict."""
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(
            f"custom_values of {schema.label(feature)!r} must be a list of at least one value."
        )
    cells = list(values)
    numbers = np.asarray(conform_record_cells(cells, feature, schema), np.float64)
    has_text = any(isinstance(cell, str) for cell in cells)
    return GridAxis(as_objects(cells) if has_text else np.asarray(values), numbers)


def _level_axis(present: np.ndarray, levels: Levels, label: Any) -> GridAxis:
    names = [levels.names[int(number)] for number in present if number < len(levels.names)]
    if not names:
        raise ValueError(
            f"Column {label!r} of X holds no category that the model has a name for. A saved model "
            "has none for a column that it never splits. Name the categories in custom_values."
        )
    if not levels.ordered:
        names = sort_levels(names)
    values = np.array(names) if levels.value_kinds == {"numbers"} else as_objects(names)
    return GridAxis(values, np.array([levels.number_of[name] for name in names], np.float64))


def default_axis(
    table: Table, schema: Schema, feature: int, percentiles: Sequence[float], n_points: float
) -> GridAxis:
    """Each value of a column of levels, or of fewer than `n_points` values; else even steps."""
    label = schema.label(feature)
    numbers = known_numbers(table, feature)
    distinct = np.unique(numbers)
    column_type = schema[feature]
    if isinstance(column_type, Levels):
        return _level_axis(distinct, column_type, label)
    if not len(numbers):
        raise ValueError(f"Column {label!r} of X has only missing values. Give custom_values.")
    if len(distinct) < n_points:
        return as_axis(distinct, schema, feature)
    ends = percentiles_of(numbers, percentiles)
    if not len(ends) or ends[0] == ends[1]:
        raise ValueError(
            f"The percentiles {tuple(percentiles)} of column {label!r} are equal, so they span no "
            "grid. Move them further apart, or give custom_values."
        )
    return as_axis(np.linspace(ends[0], ends[1], int(n_points)), schema, feature)
