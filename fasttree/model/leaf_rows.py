"""The training rows that a quantile forest keeps for each leaf.

Rows are listed leaf by leaf, with the leaves in preorder, and a leaf's count of rows says where its
list ends. A split's rows then lie side by side, so pruning a tree leaves its list as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttree.model.summary import TreeStructure
from fasttree_kernels.records import Trees

MAX_WEIGHT = 2.0**32


class LeafRows(NamedTuple):
    """The rows that one tree was grown on.

    Attributes
    ----------
    targets : ndarray of shape (n_training_rows, n_outputs), dtype float64
        Trees that were grown on the same targets share this array.
    rows : ndarray of shape (n_tree_rows,), dtype int32
        The rows' numbers, leaf by leaf.
    weights : ndarray of shape (n_tree_rows,), of float64 or an unsigned type
        How many observations each row stands for, from 1 to MAX_WEIGHT.
    max_samples : int or None
        The most observations of a leaf that predictions use.
    weightless_rows : ndarray, dtype int32
        The rows of weight 0 in the groups that the tree drew. They are in no leaf, nor out of bag.
    """

    targets: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    max_samples: int | None
    weightless_rows: np.ndarray


class Leaves(NamedTuple):
    """One tree's leaves, numbered in preorder.

    Attributes
    ----------
    numbers : ndarray of shape (n_nodes,), dtype int32
        The number of the leaf at each position. It means nothing at a split.
    counts : ndarray of shape (n_leaves,), dtype int32
        Each leaf's rows.
    """

    numbers: np.ndarray
    counts: np.ndarray


def number_leaves(tree: Trees) -> Leaves:
    structure = TreeStructure(tree)
    is_leaf = structure.order.right < 0
    numbers = (is_leaf.cumsum(dtype=np.int32) - 1).take(structure.order.ids)
    return Leaves(numbers, structure.by_id(tree.nodes["feature"]).compress(is_leaf))


def distinct_targets(leaf_rows: Sequence[LeafRows]) -> tuple[list[np.ndarray], list[int]]:
    """The arrays of targets that the trees share, and the number of each tree's array."""
    arrays = {id(tree.targets): tree.targets for tree in leaf_rows}
    numbers = {key: number for number, key in enumerate(arrays)}
    return list(arrays.values()), [numbers[id(tree.targets)] for tree in leaf_rows]
