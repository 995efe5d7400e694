"""Lay trees out as chains, the form in which sparse rows go down them.

A chain is the path from a node to a leaf that a row of zeros takes. Each split's other child is its
exit, and begins another chain. A sparse row stores few of a chain's features, so it seldom leaves.

A tree's chains lie end to end, in breadth-first order: the exit of its split k begins chain k + 1.
Every chain ends in one leaf, so entry e of chain c is split number e - c.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, count_bits, get, put
from fasttree_kernels.cpu.model.lookups import record_at, side_of_level
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Array = np.ndarray


class Chains(NamedTuple):
    """Trees as chains. A column is a feature's number among those that the trees use.

    Attributes
    ----------
    node_starts, set_starts, level_sets : ndarray
        As in `Trees`.
    used : ndarray of shape (n_words, 2), dtype int64
        For every 64 features: a bit for each that is used, and how many earlier ones are.
    entries : ndarray of shape (n_nodes,), dtype int32
        A split's column, or ~position for a leaf. Trees begin at `node_starts`.
    exits : ndarray of shape (n_splits,), dtype NODE
        The splits. `link` is the entry at which the exit's chain begins. In place of a column,
        `feature` holds the side that 0 takes, where 1 is right.
    """

    node_starts: Array
    set_starts: Array
    level_sets: Array
    used: Array
    entries: Array
    exits: Array


@inlined
def look_up_feature(used: Array, feature: int) -> tuple[bool, int]:
    """Whether the trees use a feature, and if so its column."""
    bits_up_to_it = get(used, 2 * (feature >> 6)) << (63 - (feature & 63))
    column = get(used, 2 * (feature >> 6) + 1) + count_bits(bits_up_to_it) - 1
    return bits_up_to_it < 0, column


@inlined
def first_split(chains: Chains, tree: int) -> int:
    """Where a tree's `exits` begin. Each tree has one leaf more than it has splits."""
    return (get(chains.node_starts, tree) - tree) >> 1


@inlined
def side_of_value(chains: Chains, tree: int, split: Any, x: float) -> int:
    """1 if a value goes right at a split, else 0."""
    if x != x:
        return np.int64(split.feature >= MISSING_RIGHT)
    if split.feature & CATEGORICAL:
        return side_of_level(chains.level_sets, get(chains.set_starts, tree), split, np.int64(x))
    return np.int64(not x <= split.value)


@kernel
def write_chains(nodes: Array, first_tree: int, stop_tree: int, chains: Chains) -> None:
    """Fill in the `entries` and `exits` of a range of trees."""
    for tree in range(first_tree, stop_tree):
        root = get(chains.node_starts, tree)
        exits = after(chains.exits, first_split(chains, tree))
        n_splits = 0
        chain = 0
        while chain <= n_splits:
            position = 0
            if chain > 0:  # Until its chain is written, an exit's link holds its position.
                position = np.int64(record_at(exits, chain - 1).link)
                record_at(exits, chain - 1).link = n_splits + chain
            node = record_at(nodes, root + position)
            while node.link > 0:
                zero_side = side_of_value(chains, tree, node, 0.0)
                _, column = look_up_feature(chains.used, node.feature & FEATURE_MASK)
                put(chains.entries, root + n_splits + chain, column)
                split = record_at(exits, n_splits)
                split.value = node.value
                split.feature = (node.feature & ~FEATURE_MASK) | zero_side
                split.link = position + node.link + 1 - zero_side
                n_splits += 1
                position += node.link + zero_side
                node = record_at(nodes, root + position)
            put(chains.entries, root + n_splits + chain, ~position)
            chain += 1
