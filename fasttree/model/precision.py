"""How well float32 holds each training column. Exports whose input is float32 need to know.

A column's precision is one int8, which reveals none of its values: `FLOAT32`, `DECIMALS`, or else
log2 of the number of float32 values that lie within the column's usual range.
"""

import numpy as np

FLOAT32 = 127  # The values are float32.
DECIMALS = 126  # They have so few digits that float32 keeps them apart.
_WIDEST = 64

_DIGITS = 7
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_PROBED = np.linspace(0, 1, 17)
_QUARTILES = [4, 12]
_COLUMNS_AT_ONCE = 4096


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
        offsets = ((np.diff(bounds)[columns, None] - 1) * _PROBED).round().astype(np.intp)
        precision[first + columns] = _precision_of(values[bounds[columns, None] + offsets])
    return precision


def _precision_of(probed: np.ndarray) -> np.ndarray:
    """The precision of each row of `probed`, which has a column's values at `_PROBED`."""
    low, high = probed[:, _QUARTILES].T
    with np.errstate(all="ignore"):
        is_float32 = probed == probed.astype(np.float32)
        is_short = is_decimal(probed, nearest_decimals(probed)) & (abs(probed) >= _SMALLEST_NORMAL)
        is_short |= (probed == 0) | np.isinf(probed)
        bits = np.log2(2 * (high - low) / float32_steps(np.maximum(-low, high))).round()
    precision = np.where(np.isfinite(bits), bits.clip(-_WIDEST, _WIDEST), _WIDEST).astype(np.int8)
    precision[is_short.all(axis=1)] = DECIMALS
    precision[is_float32.all(axis=1)] = FLOAT32
    return precision
