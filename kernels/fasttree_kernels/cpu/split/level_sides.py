"""The sides of a categorical split's levels, at a cost that follows the levels that a node holds.

`level_sides` is three bit sets, end to end: the node's codes that go left, those that go right, and
the numbers of the words in which either has a bit. The last lets a node skip all other words.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, count_bits, get, int64, lowest_bit, put
from fasttree_kernels.cpu.node.records import FeatureScan
from fasttree_kernels.cpu.node.state import Batch, LevelScratch
from fasttree_kernels.records import CATEGORICAL, LISTED, MAX_LEVEL_BINS, MISSING_RIGHT

_INDEX_WORDS = MAX_LEVEL_BINS // (64 * 64) + 1


def make_level_sides(n_slots: int) -> np.ndarray:
    """Empty sides, for features of up to so many slots."""
    last_code = min(n_slots, MAX_LEVEL_BINS)  # NaN has a bit, even where it has no slot.
    return np.zeros(2 * (last_code // 64 + 1) + _INDEX_WORDS, np.int64)


@inlined
def words_per_side(sides: np.ndarray) -> int:
    """That is also the longest level set of any split."""
    return (len(sides) - _INDEX_WORDS) >> 1


@inlined
def _set_bit(words: np.ndarray, number: int) -> None:
    put(words, number >> 6, get(words, number >> 6) | (1 << (number & 63)))


@inlined
def _clear(sides: np.ndarray) -> None:
    n_words = words_per_side(sides)
    index = after(sides, 2 * n_words)
    for group in range((n_words + 63) >> 6):
        used = get(index, group)
        put(index, group, 0)
        while used:
            word = 64 * group + lowest_bit(used)
            put(sides, word, 0)
            put(sides, n_words + word, 0)
            used &= used - 1


@inlined
def write_level_sides(
    levels: LevelScratch, batch: Batch, scan: FeatureScan, n_rows: int, cut: int, sides: np.ndarray
) -> None:
    """Write the sides of the split that sends the latest order left up to place `cut`."""
    _clear(sides)
    n_words = words_per_side(sides)
    index = after(sides, 2 * n_words)
    # Only the rows tell which code a ranked slot stands for.
    for number in range(n_rows if scan.is_ranked else levels.ordered.n_slots):
        if scan.is_ranked:
            code = int64(get(batch.codes, scan.first_slot + number))
            slot = int64(get(batch.ranks, scan.first_slot + number))
        else:
            code = slot = int64(get(levels.states, number).slot)
        goes_right = get(levels.states, slot).slot_place > cut
        _set_bit(after(sides, n_words * goes_right), code)
        _set_bit(index, code >> 6)


@inlined
def _write_list(codes: np.ndarray, index: np.ndarray, n_bins: int, words: np.ndarray) -> int:
    """List the bins in the bit set `codes`, after an empty header. Return how many there are.

    It stops early once they are too many for a list.
    """
    n_listed = 0
    put(words, 0, 0)
    for group in range((n_bins + 4095) >> 12):
        used = get(index, group)
        while used:
            word = 64 * group + lowest_bit(used)
            used &= used - 1
            bits = get(codes, word)
            if word == n_bins >> 6:
                bits &= ~(1 << (n_bins & 63))  # NaN has a flag in the node.
            if not formulas.lists_levels(n_listed + count_bits(bits), n_bins):
                return n_bins
            while bits:
                n_listed += 1
                earlier = get(words, n_listed >> 2) if n_listed & 3 else 0
                level = 64 * word + lowest_bit(bits)
                put(words, n_listed >> 2, earlier | (level << (16 * (n_listed & 3))))
                bits &= bits - 1
    return n_listed


@inlined
def write_set(
    sides: np.ndarray, n_bins: int, unseen_go_right: bool, words: np.ndarray
) -> tuple[int, int]:
    """Write a split's level set to `words`. Return its length, and the flags of its node."""
    n_words = words_per_side(sides)
    # Only the smaller child's codes matter, since all others follow the unseen ones.
    codes = after(sides, 0 if unseen_go_right else n_words)
    flip = -int64(unseen_go_right)
    missing_goes_right = ((get(codes, n_bins >> 6) ^ flip) >> (n_bins & 63)) & 1
    flags = CATEGORICAL + MISSING_RIGHT * missing_goes_right
    n_listed = _write_list(codes, after(sides, 2 * n_words), n_bins, words)
    if formulas.lists_levels(n_listed, n_bins):
        put(words, 0, get(words, 0) + 2 * n_listed + (not unseen_go_right))
        return formulas.list_words(n_listed), flags + LISTED
    n_set_words = (n_bins + 63) >> 6
    for word in range(n_set_words):
        put(words, word, get(codes, word) ^ flip)
    return n_set_words, flags
