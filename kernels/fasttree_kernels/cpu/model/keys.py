"""Turn rows into the keys that compact trees compare.

A key is an unsigned integer as wide as the rows' floats, and keys sort as the values do. From the
bottom, they are those of

    the levels             level + 1
    NaN that goes left     NAN_LEFT_KEY
    the numbers            the float's bits, rearranged by `number_key`
    NaN that goes right    all ones

Keys lie in strips of STRIP_ROWS rows. A strip holds one column after the other, so a few vector
instructions compare a whole strip with a threshold.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, wide_kernel
from fasttree_kernels.cpu.compiler.simd import (
    TILE,
    get,
    load,
    prefetch,
    put,
    store,
    transpose_tile,
    word_bits,
)
from fasttree_kernels.cpu.model.cursors import CACHE_LINE_BITS
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MAX_LEVEL_BINS

Array = np.ndarray

STRIP_ROWS = 128
NAN_LEFT_KEY = MAX_LEVEL_BINS + 1
_NAN_RIGHT_KEY = -1


@inlined
def number_key(words: Array, index: int) -> int:
    """The key of the float whose bits are words[index].

    A negative float has all its bits flipped, and any other only its sign.
    """
    sign_bit = word_bits(words) - 1
    bits = np.int64(get(words, index))
    negative_mask = -((bits >> sign_bit) & 1)
    return bits ^ (negative_mask | (1 << sign_bit))


@inlined
def _transpose_strip(
    words: Array, first_row: int, n_rows: int, n_columns: int, strip: Array, tile: Array
) -> None:
    """Copy `n_rows` rows of `words` into the columns of `strip`."""
    first_cell = first_row * n_columns
    # A tile can overhang its last row, which must therefore not be near the end of `words`.
    if first_cell + STRIP_ROWS * n_columns + TILE > len(words):
        for row in range(n_rows):
            for column in range(n_columns):
                word = get(words, first_cell + row * n_columns + column)
                put(strip, column * STRIP_ROWS + row, word)
        return
    line = CACHE_LINE_BITS // word_bits(words)
    next_cell = first_cell + STRIP_ROWS * n_columns
    for row in range(0, STRIP_ROWS, TILE):
        for column in range(0, n_columns, TILE):
            # The processor cannot guess the order of these reads, so fetch the next strip.
            for cell in range(0, TILE * TILE, line):
                prefetch(words, next_cell + cell)
            next_cell += TILE * TILE
            transpose_tile(words, first_cell + row * n_columns + column, n_columns, tile)
            for i in range(min(TILE, n_columns - column)):
                store(strip, (column + i) * STRIP_ROWS + row, load(tile, i * TILE, TILE))


@wide_kernel
def write_keys(
    words: Array,
    is_categorical: Array,
    nan_right_offset: int,
    keys: Array,
    strip: Array,
    strip_values: Array,
    tile: Array,
) -> bool:
    """Write the keys of some rows. Return False at a NaN, if there is no room for its two keys.

    Parameters
    ----------
    words : ndarray of shape (n_rows * n_columns,), dtype uint32 or uint64
        The bits of the rows' floats.
    is_categorical : ndarray of shape (n_columns,), dtype bool
    nan_right_offset : int
        Unless it is 0, each column is written twice: for the splits that send NaN left and, so many
        columns further on, for those that send it right.
    keys : ndarray of shape (n_strips, nan_right_offset + n_columns, STRIP_ROWS)
        Written.
    strip, strip_values : ndarray of shape (n_columns * STRIP_ROWS,)
        Scratch: the same memory, as words and as floats.
    tile : ndarray of shape (TILE * TILE,)
        Scratch.
    """
    n_columns = len(is_categorical)
    for first_row in range(0, len(words) // n_columns, STRIP_ROWS):
        n_rows = min(STRIP_ROWS, len(words) // n_columns - first_row)
        _transpose_strip(words, first_row, n_rows, n_columns, strip, tile)
        first_key = first_row * (nan_right_offset + n_columns)
        has_nan = False
        for column in range(n_columns):
            cells = range(column * STRIP_ROWS, column * STRIP_ROWS + n_rows)
            if get(is_categorical, column):
                for cell in cells:
                    put(keys, first_key + cell, np.int64(get(strip_values, cell)) + 1)
                    has_nan |= get(strip_values, cell) != get(strip_values, cell)
            else:
                for cell in cells:
                    put(keys, first_key + cell, number_key(strip, cell))
                    has_nan |= get(strip_values, cell) != get(strip_values, cell)
        if nan_right_offset:
            first_right_key = first_key + nan_right_offset * STRIP_ROWS
            for cell in range(n_columns * STRIP_ROWS):
                is_nan = get(strip_values, cell) != get(strip_values, cell)
                key = np.int64(get(keys, first_key + cell))
                put(keys, first_key + cell, select(is_nan, NAN_LEFT_KEY, key))
                put(keys, first_right_key + cell, select(is_nan, _NAN_RIGHT_KEY, key))
        elif has_nan:
            return False
    return True
