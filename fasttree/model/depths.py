"""Predict rows as the trees would if they were cut at any depth, from one walk to the leaves."""

import numpy as np

from fasttree.data.table import Table
from fasttree.model.fitted import Model
from fasttree.model.head import Head
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.predict import find_leaves
from fasttree.model.pruning import values_as_leaves
from fasttree.model.summary import Summary
from fasttree.threads import run_jobs


def _choose_classes(sums: np.ndarray, n_trees: int, head: Head) -> np.ndarray:
    """(n, n_outputs), with the ties of `predict_class_numbers`."""
    if head.is_scalar:
        return sums > 0.5 * n_trees
    shares = sums / n_trees
    return np.column_stack([shares[:, own].argmax(axis=1) for own in head.class_slices()])


def bytes_held(model: Model, n_rows: int) -> int:
    """About what a `PredictionsByDepth` needs."""
    n_values = 1 if model.head.is_scalar else model.head.width
    return 8 * (2 * n_rows * count_trees(model.trees) + len(model.trees.nodes) * (n_values + 1))


class PredictionsByDepth:
    """For a model without constraints, all of whose trees have this `criterion`.

    deepest  the depth of the deepest leaf
    """

    def __init__(
        self, model: Model, criterion: int, table: Table, n_threads: int, backend: str
    ) -> None:
        self._head, n_trees = model.head, count_trees(model.trees)
        positions = find_leaves(model.trees, table, n_threads, backend)
        # A lone tree's nodes choose their classes once, and not again for each row and depth.
        self._votes = n_trees > 1 and model.head.n_classes > 0

        def describe(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            summary = Summary(take_tree(model.trees, number), model.head, criterion)
            values, (ids, _, depths) = values_as_leaves(summary), summary.order
            if not model.head.n_classes:
                values = values / n_trees
            elif not self._votes:
                values = _choose_classes(values, 1, model.head).astype(np.int32)
            small = depths.astype(np.min_scalar_type(depths.max()))
            return small, values, ids.take(positions[:, number])

        self._trees = run_jobs(describe, range(n_trees), n_threads)
        self.deepest = max(int(depths.max()) for depths, _, _ in self._trees)

    def at(self, depth: int) -> np.ndarray:
        """(n_rows, n_outputs) numbers, or each output's positions among its classes."""
        sums = None
        for depths, values, leaves in self._trees:
            # In preorder, a node that stays is followed by all that are cut off below it.
            staying = np.flatnonzero(depths <= depth)
            if len(staying) < len(depths):
                lengths = np.diff(staying, append=len(depths))
                values = values.take(staying, axis=0).repeat(lengths, axis=0)
            own = values.take(leaves, axis=0, mode="clip")
            sums = own if sums is None else np.add(sums, own, sums)
        assert sums is not None
        return _choose_classes(sums, len(self._trees), self._head) if self._votes else sums
