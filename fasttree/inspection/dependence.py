"""A model's predictions on a grid of some features' values, for each row or as a mean over rows.

Trees are added in fixed groups, so no bit of a result depends on the threads.
`fasttree_kernels.cpu.model.dependence` explains the method.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fasttree.data.memory import memory_bytes
from fasttree.data.table import Table
from fasttree.inspection.dependence_grid import given_axis
from fasttree.model.model import Model
from fasttree.model.used_features import mark_used_features
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree.validation import choose_threads
from fasttree_kernels.cpu.model.dependence import (
    FRAME_SIZE,
    INNER_AXIS,
    OUTER_AXIS,
    ROWS,
    Cases,
    DependenceScratch,
    add_dependence,
)

# A long block visits each node for more rows at once, and a short one stays in the cache.
_MAX_BLOCK_ROWS = 1 << 15
_MAX_BLOCK_BYTES = 1 << 25
_MAX_CURVE_BLOCK_BYTES = 1 << 20
_MAX_GROUPS = 16
_MAX_BYTES_OF_GROUPS = 1 << 26
_MIN_NODES_PER_GROUP = 1 << 14

_NO_ROWS = np.empty(0)


class Dependence:
    """Predicts with `features` set to each point of a grid.

    `axes` has each feature's values, as the numbers that trees compare. The last one is the
    kernel's inner axis, and the product of the others its outer axis.
    """

    def __init__(
        self, model: Model, features: Sequence[int], axes: Sequence[np.ndarray], n_threads: int
    ) -> None:
        self._model = model
        leaf_weights = model.trees.leaf_weights.astype(np.float64, copy=False)
        self._trees = model.trees._replace(leaf_weights=leaf_weights)
        self._n_threads = n_threads
        self._grid_shape = tuple(map(len, axes))
        self._check_memory(1)
        self._axis_lengths = math.prod(self._grid_shape[:-1]), self._grid_shape[-1]
        columns = [each.ravel() for each in (*np.meshgrid(*axes[:-1], indexing="ij"), axes[-1])]
        lists = np.full(model.schema.n_features, ROWS, np.int64)
        lists[list(features)] = OUTER_AXIS
        lists[features[-1]] = INNER_AXIS
        column_starts = np.zeros(len(lists), np.int64)
        column_starts[list(features)] = self._axis_lengths[0] * np.arange(len(features))
        self._without_rows = Cases(
            lists=lists,
            column_starts=column_starts,
            row_cells=_NO_ROWS,
            axis_cells=np.concatenate(columns, dtype=np.float64),
            row_weights=_NO_ROWS,
            is_by_row=False,
        )

    def mean_by_training_weight(self) -> np.ndarray:
        """(n_curves, *grid) with both sides of other features' splits, by their training weight."""
        return self._as_predictions(self._sum_trees(self._without_rows))[:, 0]

    def mean_over_rows(self, table: Table, weights: np.ndarray) -> np.ndarray:
        """(n_curves, *grid) the weighted mean of the rows' predictions."""
        # Each tree's weights add up to its share of the forest, so no sum can overflow.
        weights = weights / weights.sum() / self._model.n_trees
        features = self._row_features()
        sums = self._new_sums(1)
        for rows in self._blocks(len(table), _MAX_BLOCK_BYTES // (8 * max(1, len(features)))):
            sums += self._sum_trees(self._with_rows(table, rows, features, weights[rows]))
        return self._as_predictions(sums)[:, 0]

    def by_row(self, table: Table) -> np.ndarray:
        """(n_curves, n_rows, *grid) each row's predictions."""
        self._check_memory(len(table))
        features = self._row_features()
        sums = self._new_sums(len(table))

        def write(rows: slice) -> None:
            cases = self._with_rows(table, rows, features, np.ones(rows.stop - rows.start))
            sums[:, rows] = self._sum_group(cases._replace(is_by_row=True), 0, self._model.n_trees)

        block_rows = min(
            _MAX_CURVE_BLOCK_BYTES // sums[:, 0].nbytes,
            _MAX_BLOCK_BYTES // (8 * max(1, len(features))),
            math.ceil(len(table) / self._n_threads),
        )
        run_jobs(write, list(self._blocks(len(table), block_rows)), self._n_threads)
        return self._as_predictions(sums)

    def _check_memory(self, n_rows: int) -> None:
        shape = (self._model.output_spec.width, n_rows, *self._grid_shape)
        if 8 * math.prod(shape) > memory_bytes():
            raise MemoryError(
                f"Partial dependence of shape {shape} needs {8e-9 * math.prod(shape):,.1f} GB, but "
                f"there are {memory_bytes() / 1e9:,.1f} GB of memory. Lower grid_resolution, or "
                "pass fewer features or rows."
            )

    @staticmethod
    def _blocks(n_rows: int, block_rows: int) -> Iterator[slice]:
        n_blocks = math.ceil(n_rows / max(1, min(block_rows, _MAX_BLOCK_ROWS)))
        return (slice(*block) for block in even_ranges(n_rows, n_blocks))

    def _row_features(self) -> np.ndarray:
        """The features that are read from the rows. Of a wide table, they may be a small part."""
        lists = self._without_rows.lists
        return np.flatnonzero(mark_used_features(self._trees, len(lists)) & (lists == ROWS))

    def _with_rows(
        self, table: Table, rows: slice, features: np.ndarray, weights: np.ndarray
    ) -> Cases:
        column_starts = self._without_rows.column_starts.copy()
        column_starts[features] = len(weights) * np.arange(len(features))
        columns = table.columns(rows, features) if len(features) else []
        cells = np.array(columns, np.float64, order="C").ravel()
        return self._without_rows._replace(
            column_starts=column_starts, row_cells=cells, row_weights=weights
        )

    def _new_sums(self, n_rows: int) -> np.ndarray:
        return np.zeros((self._model.output_spec.n_sums, n_rows, *self._axis_lengths))

    def _sum_trees(self, cases: Cases) -> np.ndarray:
        sums = self._new_sums(1)
        n_groups = min(
            _MAX_GROUPS,
            _MAX_BYTES_OF_GROUPS // sums.nbytes,
            len(self._trees.nodes) // _MIN_NODES_PER_GROUP,
        )
        groups = even_ranges(self._model.n_trees, n_groups)
        by_group = run_jobs(lambda group: self._sum_group(cases, *group), groups, self._n_threads)
        return sum(by_group, sums)

    def _sum_group(self, cases: Cases, first_tree: int, stop_tree: int) -> np.ndarray:
        n_rows = len(cases.row_weights)
        sums = self._new_sums(n_rows if cases.is_by_row else 1)
        lengths = [n_rows, *self._axis_lengths]
        stops = np.cumsum(lengths)
        is_mean_of_rows = n_rows > 0 and not cases.is_by_row
        max_nodes = int(np.diff(self._trees.node_starts[first_tree : stop_tree + 1]).max())
        scratch = DependenceScratch(
            progress=np.array([first_tree, 0], np.int64),
            root_ranges=np.column_stack([stops - lengths, stops]).ravel(),
            root_weight=cases.row_weights.sum() if is_mean_of_rows else 1 / self._model.n_trees,
            order=np.concatenate([np.arange(length, dtype=np.int32) for length in lengths]),
            frames=np.empty((max_nodes // 2 + 2, FRAME_SIZE), np.int64),
            frame_weights=np.empty(max_nodes // 2 + 2),
            pending=np.zeros(len(sums)),
            node_weights=np.empty(max_nodes),
        )
        while add_dependence(self._trees, stop_tree, cases, scratch, sums):
            raise_if_cancelled()
        return sums

    def _as_predictions(self, sums: np.ndarray) -> np.ndarray:
        """Give the grid its shape. Of two classes, scikit-learn keeps only the second."""
        n_classes = self._model.output_spec.n_classes
        if n_classes == 1:
            sums = 1 - sums
        elif n_classes == 2:
            sums = sums[-1:]
        return sums.reshape(*sums.shape[:2], *self._grid_shape)


def dependence_at_points(
    model: Model, features: np.ndarray, points: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """(n_curves, n_points) the mean by training weight, for a grid that is listed point by point.

    `points` (n_points, len(features)) holds values as users know them, such as names of levels.
    """
    n_features = model.schema.n_features
    if not all(0 <= feature < n_features for feature in features):
        raise ValueError(f"X has more columns than the {n_features} that the model was fitted on.")
    # If a feature is listed twice, its last value counts, as in brute force.
    columns = dict(zip(features.tolist(), points.T, strict=True))
    numbers = list(columns.values())
    if not (points.dtype.kind == "f" and model.schema.takes_plain_numbers):
        numbers = [given_axis(cells, model.schema, each).numbers for each, cells in columns.items()]
    axes, places = zip(*(np.unique(each, return_inverse=True) for each in numbers), strict=True)
    dependence = Dependence(model, list(columns), axes, choose_threads(n_jobs))
    return dependence.mean_by_training_weight()[:, *places]
