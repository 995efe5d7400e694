"""Write and read the level sets of categorical splits, in both forms that `records` describes."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import CATEGORICAL, LISTED


class LevelLists(NamedTuple):
    """The content of some sets that are LISTED.

    Attributes
    ----------
    counts : ndarray of shape (n_lists,), dtype int64
        How many levels each holds.
    go_right : ndarray of shape (n_lists,), dtype bool
        The side of those levels. All others go the other way.
    levels : ndarray of shape (counts.sum(),), dtype int64
        The levels, list after list.
    """

    counts: np.ndarray
    go_right: np.ndarray
    levels: np.ndarray


def write_set(goes_right: np.ndarray) -> tuple[int, np.ndarray]:
    """The node's flags and the words of a split that sends right the levels that are True."""
    fewer_go_right = 2 * np.count_nonzero(goes_right) < len(goes_right)
    fewer = np.flatnonzero(goes_right == fewer_go_right)
    if formulas.lists_levels(len(fewer), len(goes_right)):
        entries = np.zeros(4 * formulas.list_words(len(fewer)), "<u2")
        entries[0] = 2 * len(fewer) + fewer_go_right
        entries[1 : 1 + len(fewer)] = fewer
        return CATEGORICAL | LISTED, entries.view("<i8")
    bits = np.pad(goes_right, (0, -len(goes_right) % 64))
    return CATEGORICAL, np.packbits(bits, bitorder="little").view("<i8")


def read_bits(level_sets: np.ndarray, first_words: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Whether each level goes right, by the bit set that begins at its one of `first_words`."""
    return (level_sets[first_words + (levels >> 6)] >> (levels & 63)) & 1 == 1


def count_listed(level_sets: np.ndarray, first_words: np.ndarray) -> np.ndarray:
    """How many levels are in the lists that begin at `first_words`."""
    return (level_sets[first_words] & 0xFFFF) >> 1


def read_lists(level_sets: np.ndarray, first_words: np.ndarray) -> LevelLists:
    """The lists that begin at `first_words`."""
    counts = count_listed(level_sets, first_words)
    places = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    words, entries = np.divmod(1 + places, 4)
    levels = (level_sets[first_words.repeat(counts) + words] >> (16 * entries)) & 0xFFFF
    return LevelLists(counts, level_sets[first_words] & 1 == 1, levels)


def levels_go_right(level_sets: np.ndarray, splits: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(n,) whether each level goes right at its one of `splits`, which are NODE of one tree."""
    first_words = splits["value"].astype(np.int64)
    is_list = splits["feature"] & LISTED != 0
    goes_right = np.empty(len(levels), bool)
    goes_right[~is_list] = read_bits(level_sets, first_words[~is_list], levels[~is_list])

    distinct_firsts, numbers = np.unique(first_words[is_list], return_inverse=True)
    lists = read_lists(level_sets, distinct_firsts)
    # One key stands for a list's number and a level.
    listed_keys = (np.arange(len(distinct_firsts)).repeat(lists.counts) << 16) | lists.levels
    is_listed = np.isin((numbers << 16) | levels[is_list], listed_keys)
    goes_right[is_list] = is_listed == lists.go_right[numbers]
    return goes_right


def sides_of_levels(level_sets: np.ndarray, split: np.void, n_levels: int) -> np.ndarray:
    """(n_levels,) which levels go right at one NODE of a tree: the reverse of `write_set`."""
    first_word = int(split["value"])
    if not split["feature"] & LISTED:
        words = level_sets[first_word : first_word + -(-n_levels // 64)].astype("<i8")
        return np.unpackbits(words.view(np.uint8), count=n_levels, bitorder="little").view(bool)
    _, go_right, levels = read_lists(level_sets, np.array([first_word]))
    goes_right = np.full(n_levels, not go_right[0])
    goes_right[levels[levels < n_levels]] = go_right[0]
    return goes_right
