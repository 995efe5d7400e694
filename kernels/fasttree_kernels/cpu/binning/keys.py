"""Find the bins of 16 values at once, by a binary search among edges that are held in registers.

It needs AVX-512, in which one instruction looks 16 lanes up in a table of 16 float32. So an edge is
rounded to a float32 key, and so is each value. Rounding keeps their order, so a code can only be
wrong where a value's key equals an edge's.

The bins form 16 groups of consecutive ones. Table t has the key of each group's bin t:

    table 0    bin 0     bin 16    ...
    table 1    bin 1     bin 17    ...
    ...
    table 15   bin 15    bin 31    ...

Four steps in the last table find a value's group, and four more its bin in that group. Up to 16
bins need only one table, and no groups.
"""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.binning.buckets import RUN_ROWS
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    get,
    load,
    look_up,
    put,
    splat,
    store,
)
from fasttree_kernels.primitives import select

NO_KEYS = -1
LANES = 16
MAX_BINS = LANES * LANES
_MIN_RELATIVE_WIDTH = 2.0**-19  # In a narrower bin, too many values would share the edge's key.
_MAX_KEY = float(np.finfo(np.float32).max)
_MIN_WIDTH = float(np.finfo(np.float32).tiny)

Vector = Any  # A SIMD vector.


@inlined
def suits_keys(uppers: np.ndarray, n_bins: int) -> bool:
    """Whether a feature has few enough bins, and float32 tells its edges well apart."""
    if n_bins > MAX_BINS:
        return False
    n_poor = 0
    for code in range(n_bins - 1):
        size = abs(get(uppers, code))
        width = get(uppers, code + 1) - get(uppers, code)
        n_poor += (width < _MIN_RELATIVE_WIDTH * size + _MIN_WIDTH) | (size > _MAX_KEY)
    return LANES * n_poor < n_bins


@inlined
def fill_keys(uppers: np.ndarray, n_bins: int, keys: np.ndarray) -> int:
    """Write a feature's tables, and return their length. The last bin's key is infinite."""
    n_tables = select(n_bins <= LANES, 1, LANES)
    for group in range(LANES):
        for table in range(n_tables):
            code = group * n_tables + table
            put(keys, table * LANES + group, get(uppers, code) if code < n_bins - 1 else np.inf)
    return n_tables * LANES


@inlined
def _search_table(table: np.ndarray, x: Vector) -> Vector:
    """How many of a table's first 15 keys lie below x. It must have 2 more keys, of any value.

    Two steps of three comparisons wait less for each other than four steps of one.
    """
    quarter = select(get(table, 3) < x, 4, splat(np.int32(0), RUN_ROWS))
    quarter = select(get(table, 7) < x, 8, quarter)
    quarter = select(get(table, 11) < x, 12, quarter)
    place = select(look_up(load(table, 0, LANES), quarter) < x, quarter | 1, quarter)
    place = select(look_up(load(table, 1, LANES), quarter) < x, quarter | 2, place)
    return select(look_up(load(table, 2, LANES), quarter) < x, quarter | 3, place)


@inlined
def _key_in(tables: np.ndarray, number: int, group: Vector) -> Vector:
    return look_up(load(tables, number * LANES, LANES), group)


@inlined
def _key_in_half(tables: np.ndarray, number: int, group: Vector, plus_8: Vector) -> Vector:
    return select(plus_8, _key_in(tables, number + 8, group), _key_in(tables, number, group))


@inlined
def _key_in_quarter(
    tables: np.ndarray, number: int, group: Vector, plus_8: Vector, plus_4: Vector
) -> Vector:
    high = _key_in_half(tables, number + 4, group, plus_8)
    return select(plus_4, high, _key_in_half(tables, number, group, plus_8))


@inlined
def _search_groups(tables: np.ndarray, x: Vector, group: Vector) -> tuple[Vector, Vector]:
    """Each value's code, and that bin's key. The steps so far choose each step's table."""
    above = _key_in(tables, LANES - 1, group)
    key = _key_in(tables, 7, group)
    plus_8 = key < x
    above = select(plus_8, above, key)

    key = _key_in_half(tables, 3, group, plus_8)
    plus_4 = key < x
    above = select(plus_4, above, key)

    key = _key_in_quarter(tables, 1, group, plus_8, plus_4)
    plus_2 = key < x
    above = select(plus_2, above, key)

    high = _key_in_quarter(tables, 2, group, plus_8, plus_4)
    key = select(plus_2, high, _key_in_quarter(tables, 0, group, plus_8, plus_4))
    plus_1 = key < x
    above = select(plus_1, above, key)

    code = group << 4
    code = select(plus_8, code | 8, code)
    code = select(plus_4, code | 4, code)
    code = select(plus_2, code | 2, code)
    return select(plus_1, code | 1, code), above


@inlined
def search_keys(grid: Any, keys: np.ndarray, values: np.ndarray, codes: np.ndarray) -> int:
    """Fill `codes` for a run of values.

    Returns a bit for each that is NaN, or whose key is that of an edge or not inside the span.
    """
    tables = after(keys, grid.first_key)
    x = convert(load(values, 0, RUN_ROWS), np.float32)
    if grid.n_bins > LANES:
        code, above = _search_groups(
            tables, x, _search_table(after(tables, (LANES - 1) * LANES), x)
        )
    else:
        code = _search_table(tables, x)
        above = _key_in(tables, 0, code)
    store(codes, 0, convert(code, codes.dtype))
    return ~bit_mask((x > grid.lowest) & (x < grid.highest) & (x < above))
