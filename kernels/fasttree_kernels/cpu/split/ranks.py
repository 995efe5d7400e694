"""Number a small node's bins by their rank, so that it clears and scans few slots.

From a ranked feature's first slot on, `Batch.codes` has its rows' codes and `Batch.ranks` their
slots.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    count_bits,
    get,
    int64,
    load,
    lowest_bit,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.state import Batch
from fasttree_kernels.primitives import select

CODES_PER_VECTOR = 32
_MAX_COMPARED_ROWS = 128  # Up to here, comparing all pairs of rows is the quicker way.


@inlined
def rank_by_comparison(values: np.ndarray, length: int, ranks: np.ndarray) -> None:
    """Write to `ranks` how many of the values are below each. It writes on to a whole vector."""
    for start in range(0, length, CODES_PER_VECTOR):
        ranked = load(values, start, CODES_PER_VECTOR)
        n_below = (ranked & 0) + length  # A vector of the values' own type.
        for other in range(length):
            n_below = select(ranked <= get(values, other), n_below - 1, n_below)
        store(ranks, start, n_below)


@inlined
def rank_floats(values: np.ndarray, length: int, ranks: np.ndarray) -> None:
    """The same for floats, with narrower ranks. It reads and writes on to a multiple of 8."""
    for start in range(0, length, 8):
        ranked = load(values, start, 8)
        n_below = splat(0, 8)
        for other in range(length):
            n_below = select(ranked > get(values, other), n_below + 1, n_below)
        store(ranks, start, convert(n_below, ranks.dtype))


@inlined
def _rank_by_bit_set(
    codes: np.ndarray, n_rows: int, occupied: np.ndarray, n_words: int, ranks: np.ndarray
) -> int:
    """Write to `ranks` how many occupied bins are below each code; return how many are occupied.

    The first third of `occupied` is a bit set of the bins, which is 0 before and after. The rest
    gets a copy of each of its words, followed by the rank of that word's first bin.
    """
    for position in range(n_rows):
        code = int64(get(codes, position))
        put(occupied, code >> 6, get(occupied, code >> 6) | (1 << (code & 63)))
    counted = after(occupied, len(occupied) // 3)
    n_occupied = 0
    for number in range(n_words):
        word = get(occupied, number)
        put(occupied, number, 0)
        put(counted, 2 * number, word)
        put(counted, 2 * number + 1, n_occupied)
        n_occupied += count_bits(word)
    for position in range(n_rows):
        code = int64(get(codes, position))
        bits_below = get(counted, 2 * (code >> 6)) & ((1 << (code & 63)) - 1)
        put(ranks, position, get(counted, 2 * (code >> 6) + 1) + count_bits(bits_below))
    return n_occupied


@inlined
def _find(values: np.ndarray, length: int, value: int) -> int:
    """The first position of `value`; `length` or more if it is not among that many."""
    for start in range(0, length, CODES_PER_VECTOR):
        matches = bit_mask(load(values, start, CODES_PER_VECTOR) == value)
        if matches:
            return start + lowest_bit(matches)
    return length


@inlined
def rank_feature(batch: Batch, scan: FeatureScan, n_rows: int) -> None:
    """Rank a feature's gathered codes, and renumber its `n_slots` and `missing_slot` to match.

    This overwrites up to a vector of the following features' ranks.
    """
    codes = after(batch.codes, scan.first_slot)
    ranks = after(batch.ranks, scan.first_slot)
    if n_rows <= _MAX_COMPARED_ROWS:
        rank_by_comparison(codes, n_rows, ranks)  # Rows that share a bin leave empty slots.
        scan.n_slots = n_rows
    else:
        n_words = (scan.n_slots >> 6) + 1
        scan.n_slots = _rank_by_bit_set(codes, n_rows, batch.occupied, n_words, ranks)
    if scan.missing_slot != NO_SLOT:
        position = _find(codes, n_rows, scan.missing_slot)
        scan.missing_slot = int64(get(ranks, position)) if position < n_rows else NO_SLOT


@inlined
def bin_of(batch: Batch, scan: FeatureScan, slot: int) -> int:
    """The bin in one of a feature's occupied slots."""
    if not scan.is_ranked:
        return slot
    position = _find(after(batch.ranks, scan.first_slot), len(batch.ranks), slot)
    return int64(get(batch.codes, scan.first_slot + position))
