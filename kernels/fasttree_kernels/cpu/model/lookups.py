"""Reads that the kernels on fitted trees share."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.primitives import select
from fasttree_kernels.records import LISTED


@inlined
def record_at(records: np.ndarray, index: int) -> Any:
    """records[index], to read or write its fields. Unsigned, an index needs no test of its sign."""
    return records[np.uint64(index)]


@inlined
def bit_at(words: np.ndarray, index: int) -> int:
    """Bit number `index` of int64 words laid end to end."""
    return (get(words, index >> 6) >> (index & 63)) & 1


@inlined
def _list_entry(level_sets: np.ndarray, first_word: int, place: int) -> int:
    return (get(level_sets, first_word + (place >> 2)) >> (16 * (place & 3))) & 0xFFFF


@inlined
def side_in_list(level_sets: np.ndarray, first_word: int, level: int) -> int:
    """1 if a level goes right by a LISTED set, else 0."""
    header = _list_entry(level_sets, first_word, 0)
    place = 0  # Of the last level that is not above this one, if there is any.
    n_later = header >> 1
    while n_later:
        step = (n_later + 1) >> 1
        is_reached = _list_entry(level_sets, first_word, place + step) <= level
        place += select(is_reached, step, 0)
        n_later -= step
    is_listed = (place > 0) & (_list_entry(level_sets, first_word, place) == level)
    return np.int64(np.int64(is_listed) == header & 1)


@inlined
def side_of_level(level_sets: np.ndarray, tree_start: int, node: Any, level: int) -> int:
    """1 if a level goes right at a categorical split, whose tree's sets begin at `tree_start`."""
    first_word = tree_start + np.int64(node.value)
    if node.feature & LISTED:
        return side_in_list(level_sets, first_word, level)
    return bit_at(level_sets, 64 * first_word + level)
