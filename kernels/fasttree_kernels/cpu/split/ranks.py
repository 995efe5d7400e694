"""Number a small node's bins by their rank, so that it clears and scans few slots.

A ranked feature's codes stand by row at its place in `work.codes`, and its ranks in `work.ranks`.
"""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    int64,
    load,
    lowest_bit,
    put,
    store,
)
from fasttree_kernels.cpu.grow.state import NO_MISSING, Work
from fasttree_kernels.primitives import select

CODES_PER_VECTOR = 32
_COMPARED_ROWS = 128  # Up to here, comparing all pairs of rows is the quicker way.


@inlined
def gather_codes(work: Work, run: Any, n_rows: int, bins: np.ndarray, feature_stride: int) -> None:
    column = after(bins, run.feature * feature_stride)
    codes = after(work.codes, run.place)
    for row in range(n_rows):
        put(codes, row, get(column, get(work.offsets, row)))


@inlined
def rank_by_comparison(codes: np.ndarray, n_rows: int, ranks: np.ndarray) -> int:
    """A bin's rank is the number of rows in lower bins. Returns a bound on the ranks."""
    for first in range(0, n_rows, CODES_PER_VECTOR):
        own = load(codes, first, CODES_PER_VECTOR)
        n_below = (own & 0) + n_rows
        for row in range(n_rows):
            n_below = select(own <= get(codes, row), n_below - 1, n_below)
        store(ranks, first, n_below)
    return n_rows


@inlined
def _rank_by_bit_mask(
    codes: np.ndarray, n_rows: int, words: np.ndarray, n_words: int, ranks: np.ndarray
) -> int:
    """A bin's rank is the number of occupied bins below it. Returns the number of them all."""
    for row in range(n_rows):
        code = int64(get(codes, row))
        put(words, code >> 6, get(words, code >> 6) | (1 << (code & 63)))
    # The words move to the second part, each beside its first rank, and are left zero.
    counted = after(words, len(words) // 3)
    n_occupied = 0
    for number in range(n_words):
        word = get(words, number)
        put(words, number, 0)
        put(counted, 2 * number, word)
        put(counted, 2 * number + 1, n_occupied)
        n_occupied += count_bits(word)
    for row in range(n_rows):
        code = int64(get(codes, row))
        below = get(counted, 2 * (code >> 6)) & ((1 << (code & 63)) - 1)
        put(ranks, row, get(counted, 2 * (code >> 6) + 1) + count_bits(below))
    return n_occupied


@inlined
def _find(values: np.ndarray, length: int, value: int) -> int:
    """The first position of `value`; `length` or more if it is not among that many."""
    for first in range(0, length, CODES_PER_VECTOR):
        found = bit_mask(load(values, first, CODES_PER_VECTOR) == value)
        if found:
            return first + lowest_bit(found)
    return length


@inlined
def rank_run(work: Work, run: Any, n_rows: int) -> None:
    """Rank a run's codes, and turn its numbers of bins into numbers of slots.

    This overwrites up to a vector of the following runs' ranks.
    """
    codes = after(work.codes, run.place)
    ranks = after(work.ranks, run.place)
    if n_rows <= _COMPARED_ROWS:
        run.n_slots = rank_by_comparison(codes, n_rows, ranks)
    else:
        run.n_slots = _rank_by_bit_mask(codes, n_rows, work.words, (run.n_slots >> 6) + 1, ranks)
    if run.missing_slot != NO_MISSING:
        row = _find(codes, n_rows, run.missing_slot)
        run.missing_slot = int64(get(ranks, row)) if row < n_rows else NO_MISSING


@inlined
def bin_of(work: Work, run: Any, slot: int) -> int:
    """The bin in one of a run's occupied slots."""
    if not run.is_ranked:
        return slot
    row = _find(after(work.ranks, run.place), len(work.ranks), slot)
    return int64(get(work.codes, run.place + row))
