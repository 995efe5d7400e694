"""A bit for each row and each possible cut."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.primitives import select

WORD_CUTS = 64
MAX_CUTS = 2 * WORD_CUTS
MAX_FEATURE_CUTS = 16


class CutBits(NamedTuple):
    """The cut after a feature's bin b has the number `first_cuts[feature] + b`.

    Attributes
    ----------
    words : ndarray of shape (2 * n_rows,), dtype int64
        Two for each row, with a bit set for each cut that sends it left.
    first_cuts : ndarray of shape (n_features,), dtype int64
        All cuts of a feature lie in one word.
    masks : ndarray of shape (n_features,), dtype int64
        Their bits in that word.
    """

    words: np.ndarray
    first_cuts: np.ndarray
    masks: np.ndarray


@kernel
def fill_words(codes: np.ndarray, start: int, stop: int, table: CutBits) -> None:
    """Write the words of the rows start:stop, which hold no NaN."""
    words, first_cuts, masks = table
    n_features = len(masks)
    for row in range(start, stop):
        first_word = 0
        second_word = 0
        for feature in range(n_features):
            mask = get(masks, feature)
            bits = (mask << get(codes, row * n_features + feature)) & mask
            is_second = get(first_cuts, feature) >= WORD_CUTS
            first_word |= select(is_second, 0, bits)
            second_word |= select(is_second, bits, 0)
        put(words, 2 * row, first_word)
        put(words, 2 * row + 1, second_word)
