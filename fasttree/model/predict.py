"""Predictions from fitted trees, a block of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasttree_kernels.records import Trees
from fasttree_kernels.reference import predict as reference


def find_leaves(trees: Trees, table: Any, n_threads: int, backend: str) -> np.ndarray:
    rows = table.rows(0, table.shape[0])
    numbers = range(len(trees.node_starts) - 1)
    return np.column_stack([reference.find_leaves(trees, tree, rows) for tree in numbers])


def _mean(trees: Trees, table: Any, n_classes: int, votes: np.ndarray) -> np.ndarray:
    leaves = find_leaves(trees, table, 1, "reference")
    sums = sum(
        reference.leaf_values(trees, tree, leaves[:, tree], n_classes) * votes[tree][:, None]
        for tree in range(leaves.shape[1])
    )
    with np.errstate(invalid="ignore"):
        means = sums / votes.sum(axis=0)[:, None]
    if n_classes in (1, 2):
        return np.column_stack([1 - means, means])[:, :n_classes]
    return means if n_classes else means[:, 0]


def predict_values(
    trees: Trees, table: Any, n_classes: int, n_threads: int, backend: str
) -> np.ndarray:
    return _mean(trees, table, n_classes, np.ones((len(trees.node_starts) - 1, table.shape[0])))


def predict_class_numbers(
    trees: Trees, table: Any, n_classes: int, n_threads: int, backend: str
) -> np.ndarray:
    return predict_values(trees, table, n_classes, n_threads, backend).argmax(axis=1)


def predict_out_of_bag(
    trees: Trees, table: Any, n_classes: int, row_draws: Callable[[int], np.ndarray], n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    votes = np.array([row_draws(tree) == 0 for tree in range(len(trees.node_starts) - 1)])
    return _mean(trees, table, n_classes, votes), votes.sum(axis=0)
