"""Predict rows as the trees would if they were cut at any depth, from one traversal."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from fasttree.criteria import Criterion
from fasttree.data.table import Table
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.predict import choose_classes, find_leaves
from fasttree.model.pruning import values_as_leaves
from fasttree.model.summary import TreeSummary
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.model.depths import Lineage, add_by_depth

_MAX_JOBS = 16
_MIN_LEAVES_PER_JOB = 1 << 17
_MIN_ROWS_PER_JOB = (512, 4096)  # With many trees, and with few. Each job loads every tree.
_MAX_BLOCK_SUMS = 1 << 17
_MAX_BLOCK_ADDS = 1 << 27  # Ctrl-C is seen between blocks.


def bytes_held(model: Model, n_rows: int) -> int:
    """About how much memory a `PredictionsByDepth` needs."""
    n_values = model.output_spec.n_sums
    return 8 * (n_rows * count_trees(model.trees) + len(model.trees.nodes) * (n_values + 2))


class PredictionsByDepth:
    """A table's predictions at any depths, by a model without monotonic constraints.

    All trees of the model must have the given criterion.

    Attributes
    ----------
    depth : int
        The depth of the deepest leaf.
    """

    def __init__(
        self, model: Model, criterion: Criterion, table: Table, n_threads: int, backend: str
    ) -> None:
        trees = model.trees
        output_spec = model.output_spec
        n_trees = count_trees(model.trees)
        self._output_spec = output_spec
        self._n_threads = n_threads
        # A lone tree's nodes choose their classes once, and not again for each row and depth.
        self._adds_shares = n_trees > 1 and output_spec.n_classes > 0
        self._width = output_spec.n_sums if self._adds_shares else output_spec.n_outputs
        ids, depths, parents = np.zeros((3, len(trees.nodes)), np.int32)
        values = np.empty((len(trees.nodes), self._width))
        self._lineage = Lineage(trees.node_starts, ids, depths, parents, values.ravel())

        def describe(number: int) -> None:
            summary = TreeSummary(take_tree(trees, number), output_spec, criterion)
            nodes = slice(*trees.node_starts[number : number + 2])
            ids[nodes] = summary.order.ids
            depths[nodes] = summary.order.depths
            for children in summary.children:
                parents[nodes][children] = summary.splits
            predictions = values_as_leaves(summary)
            if not output_spec.n_classes:
                np.divide(predictions, n_trees, out=values[nodes])
            elif self._adds_shares:
                values[nodes] = predictions
            else:
                values[nodes] = choose_classes(predictions, 1, output_spec)

        run_jobs(describe, range(n_trees), n_threads)
        self.depth = int(depths.max())
        self._leaves = find_leaves(trees, table, n_threads, backend)

    def add_up(
        self, depths: np.ndarray, measure: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """The sum of `measure(predicted, rows)` over blocks of rows, the same on any threads.

        `depths` are distinct and at least 1. `predicted` is (n_depths, n_block_rows, n_outputs),
        and holds numbers, or positions among each output's classes. Trees are added in order, as
        in `predict_values`.
        """
        n_rows, n_trees = self._leaves.shape
        width = self._width
        slots = np.full(max(self.depth, depths.max()) + 1, -1)
        slots[depths] = np.arange(len(depths))
        n_sums = len(depths) * width
        max_block_rows = min(
            _MAX_BLOCK_SUMS // n_sums, _MAX_BLOCK_ADDS // (n_trees * (n_sums + len(slots)))
        )

        def measure_block(rows: slice) -> np.ndarray:
            raise_if_cancelled()
            leaves = self._leaves[rows]
            sums = np.zeros((len(depths), len(leaves), width))
            scratch = np.empty((2, len(leaves)), np.int32)
            add_by_depth(self._lineage, leaves, slots, scratch, sums)
            if self._adds_shares:
                return measure(choose_classes(sums, n_trees, self._output_spec), rows)
            return measure(sums, rows)

        def measure_job(job: tuple[int, int]) -> np.ndarray:
            start, stop = job
            n_blocks = math.ceil((stop - start) / max(1, max_block_rows))
            blocks = even_ranges(stop - start, n_blocks)
            return reduce(np.add, (measure_block(slice(start + a, start + b)) for a, b in blocks))

        # The jobs do not depend on the number of threads, so neither does the order of adding.
        rows_per_job = int(np.clip(_MIN_LEAVES_PER_JOB // n_trees, *_MIN_ROWS_PER_JOB))
        n_jobs = n_rows // rows_per_job
        n_jobs += n_jobs % 2  # An even number is shared out better.
        jobs = even_ranges(n_rows, min(_MAX_JOBS, n_jobs))
        return reduce(np.add, run_jobs(measure_job, jobs, self._n_threads))
