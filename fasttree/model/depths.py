"""Predict rows as the trees would if they were cut at any depth, from one walk to the leaves."""

import numpy as np

from fasttree.data.table import Table
from fasttree.model.fitted import Model
from fasttree.model.head import Head
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.predict import find_leaves
from fasttree.model.pruning import values_as_leaves
from fasttree.model.summary import Summary
from fasttree.model.two_classes import second_wins
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.depths import lift_rows

_LEAST_CELLS_PER_JOB = 1 << 16
_MOST_ROWS_PER_JOB = 1 << 15


def _choose_classes(sums: np.ndarray, n_trees: int, head: Head) -> np.ndarray:
    """(n, n_outputs), with the ties of `predict_class_numbers`."""
    if head.is_scalar:
        return second_wins(sums, n_trees)
    shares = sums / n_trees
    return np.column_stack([shares[:, own].argmax(axis=1) for own in head.class_slices()])


def bytes_held(model: Model, n_rows: int) -> int:
    """About what a `PredictionsByDepth` needs."""
    n_values = model.head.n_sums
    return 16 * (n_rows * count_trees(model.trees) + len(model.trees.nodes) * (n_values + 2))


class PredictionsByDepth:
    """Moves all rows up from their leaves, a level at a time. Nodes are numbered as in `Trees`.

    The model has no constraints and under 2**31 nodes, and all its trees have this `criterion`.

    depth  that which the rows have reached; at first, that of the deepest leaf
    """

    def __init__(
        self, model: Model, criterion: int, table: Table, n_threads: int, backend: str
    ) -> None:
        trees, head, n_trees = model.trees, model.head, count_trees(model.trees)
        self._head, self._n_trees, self._n_threads = head, n_trees, n_threads
        # A lone tree's nodes choose their classes once, and not again for each row and depth.
        self._votes = n_trees > 1 and head.n_classes > 0

        def describe(number: int) -> tuple[np.ndarray, np.ndarray]:
            summary = Summary(take_tree(trees, number), head, criterion)
            values, (ids, _, depths) = values_as_leaves(summary), summary.order
            if not head.n_classes:
                values = values / n_trees
            elif not self._votes:
                values = _choose_classes(values, 1, head).astype(np.float64)
            return depths.take(ids), values.take(ids, axis=0)

        described = zip(*run_jobs(describe, range(n_trees), n_threads), strict=True)
        depths, self._values = map(np.concatenate, described)
        self.depth = int(depths.max())
        splits = np.flatnonzero(trees.nodes["link"] > 0)
        levels = depths.take(splits).astype(np.min_scalar_type(self.depth))  # For a radix sort.
        self._splits = np.split(splits[levels.argsort(kind="stable")], np.bincount(levels).cumsum())
        self._links = trees.nodes["link"].copy()
        self._above = np.arange(len(depths), dtype=np.int32)  # Where a row at each node goes next.
        leaves = find_leaves(trees, table, n_threads, backend).T
        n_jobs = max(n_threads, len(table) // _MOST_ROWS_PER_JOB)
        ranges = even_ranges(len(table), n_jobs, max(1, _LEAST_CELLS_PER_JOB // n_trees))
        firsts = trees.node_starts[:-1, None]
        self._nodes = [
            np.add(leaves[:, slice(*rows)], firsts, order="C", dtype=np.int32) for rows in ranges
        ]

    def rise_to(self, depth: int) -> np.ndarray:
        """(n_rows, n_outputs) numbers, or positions among each output's classes. No way back."""
        for splits in self._splits[depth : self.depth]:
            lefts = splits + self._links.take(splits)
            self._above[lefts] = self._above[lefts + 1] = self._above.take(splits)
        self.depth = min(self.depth, depth)
        return np.concatenate(run_jobs(self._rise, self._nodes, self._n_threads))

    def _rise(self, nodes: np.ndarray) -> np.ndarray:
        """`nodes` is (n_trees, n_rows). Trees are added in order, as in `predict_values`."""
        sums = np.zeros((nodes.shape[1], self._values.shape[1]))
        lift_rows(nodes, self._above, self._values, sums)
        return _choose_classes(sums, self._n_trees, self._head) if self._votes else sums
