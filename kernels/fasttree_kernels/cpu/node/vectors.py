"""Sums and searches over arrays, four lanes at a time."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import bit_mask, lane, load, lowest_bit, shuffle, splat
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.primitives import select


@inlined
def sum_even_and_odd(words: np.ndarray, length: int) -> tuple[int, int]:
    """The sums of the even and of the odd words. It reads on to a multiple of 4."""
    sums = splat(0, 4)
    for start in range(0, length, 4):
        sums = sums + load(words, start, 4)
    return lane(sums, 0) + lane(sums, 2), lane(sums, 1) + lane(sums, 3)


@inlined
def running_sums(values: Vector) -> Vector:
    """The cumulative sums of four integers."""
    zero = splat(0, 4)
    in_pairs = values + shuffle(values, zero, (4, 0, 4, 2))
    return in_pairs + shuffle(in_pairs, zero, (4, 4, 1, 1))


@inlined
def max_lane(values: Vector) -> float:
    """The greatest of four floats."""
    swapped = shuffle(values, values, (2, 3, 0, 1))
    best = select(values > swapped, values, swapped)
    return select(lane(best, 0) > lane(best, 1), lane(best, 0), lane(best, 1))


@inlined
def first_above(values: np.ndarray, start: int, limit: float) -> int:
    """The first position from `start` on whose value is above `limit`. There must be one."""
    while True:
        above = bit_mask(load(values, start, 4) > limit)
        if above:
            return start + lowest_bit(above)
        start += 4


@inlined
def first_bits(n_bits: int) -> int:
    """A word with its lowest 1 to 64 bits set."""
    return (2 << (n_bits - 1)) - 1


@inlined
def join_four(a: Any, b: Any, c: Any, d: Any) -> Vector:
    """The vector of four numbers of one type."""
    low = shuffle(splat(a, 2), splat(b, 2), (0, 2))
    high = shuffle(splat(c, 2), splat(d, 2), (0, 2))
    return shuffle(low, high, (0, 1, 2, 3))
