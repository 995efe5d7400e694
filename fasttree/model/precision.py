"""How well float32 holds each training column. Exports whose input is float32 need to know.

A column's precision is one int8, which reveals none of its values: `FLOAT32`, `DECIMALS`, `GRID`,
or else log2 of the number of float32 values that lie within the column's usual range.
"""

from typing import Any

import numpy as np

FLOAT32 = 127  # The values are float32.
DECIMALS = 126  # They have so few digits that float32 keeps them apart.
GRID = 125  # They are neither, but evenly spaced, as scaled integers are.
_WIDEST = 64
_MIN_GRID_BITS = 16  # A narrower range is the greater danger.

_DIGITS = 7
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_PROBED = np.linspace(0, 1, 17)
_QUARTILES = [4, 12]
_COLUMNS_AT_ONCE = 4096
_MAX_DEFERRED_COLUMNS = 256


def nearest_decimals(values: np.ndarray) -> np.ndarray:
    """The values with as many significant digits as float32 keeps. 0 and infinities become NaN."""
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(abs(values))) - (_DIGITS - 1)
        powers = 10.0 ** abs(exponents)  # Unlike their inverses, these are exact.
        if_small = (values * powers).round() / powers
        return np.where(exponents < 0, if_small, (values / powers).round() * powers)


def is_decimal(values: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """Whether values are their `nearest_decimals`, but for the rounding errors of a few sums."""
    return abs(values - decimals) <= abs(values) * 2.0**-40


def float32_steps(values: np.ndarray) -> np.ndarray:
    """The distance between float32's neighbours at each value. It is NaN beyond their range."""
    with np.errstate(all="ignore"):
        return np.spacing(abs(values).astype(np.float32)).astype(np.float64)


def measure_precision(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(n_columns,) int8, from each column's rising `values[starts[i]:starts[i + 1]]`."""
    precision = np.full(len(starts) - 1, FLOAT32, np.int8)
    for first in range(0, len(precision), _COLUMNS_AT_ONCE):
        bounds = starts[first : first + _COLUMNS_AT_ONCE + 1]
        part = values[bounds[0] : bounds[-1]]
        with np.errstate(over="ignore"):
            is_wider = part != part.astype(np.float32)
        # Most columns of a very wide table are empty, or hold counts. They need no probing.
        columns = np.flatnonzero(np.logical_or.reduceat(is_wider, bounds[:-1] - bounds[0]))
        probed = _probe(values, bounds[columns], bounds[columns + 1])
        precision[first + columns] = _precision_of(probed)
    return precision


class DeferredPrecision:
    """What `measure_precision` gives, once `np.asarray` asks for it. Until then it holds probes."""

    def __init__(self, values: np.ndarray, starts: np.ndarray) -> None:
        self._state = _probe(values, starts[:-1], starts[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        state = self._state
        if state.ndim == 2:
            self._state = state = _precision_of(state)
        return np.array(state, dtype, copy=copy)


def record_precision(values: np.ndarray, starts: np.ndarray) -> np.ndarray | DeferredPrecision:
    """`measure_precision`, deferred for few columns: it would take a fifth of a small fit."""
    has_few_columns = len(starts) <= _MAX_DEFERRED_COLUMNS
    return (DeferredPrecision if has_few_columns else measure_precision)(values, starts)


def _probe(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """(n_columns, len(_PROBED)) each column's values at those quantiles."""
    offsets = np.rint((stops - starts - 1)[:, None] * _PROBED).astype(np.intp)
    return values[starts[:, None] + offsets]


def _precision_of(probed: np.ndarray) -> np.ndarray:
    """The precision of each column, from what `_probe` gives."""
    low, high = probed[:, _QUARTILES].T
    with np.errstate(all="ignore"):
        is_float32 = probed == probed.astype(np.float32)
        is_short = is_decimal(probed, nearest_decimals(probed)) & (abs(probed) >= _SMALLEST_NORMAL)
        is_short |= (probed == 0) | np.isinf(probed)
        bits = np.log2(2 * (high - low) / float32_steps(np.maximum(-low, high))).round()
        gaps = np.sort(np.diff(probed))
        is_grid = (np.diff(gaps) < gaps[:, 1:] * 2.0**-30).any(axis=1)
    precision = np.where(np.isfinite(bits), bits.clip(-_WIDEST, _WIDEST), _WIDEST).astype(np.int8)
    precision[is_grid & (precision >= _MIN_GRID_BITS)] = GRID
    precision[is_short.all(axis=1)] = DECIMALS
    precision[is_float32.all(axis=1)] = FLOAT32
    return precision
