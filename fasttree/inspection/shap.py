"""Exact SHAP values, with the training weight in each branch as the background.

Trees are added in fixed groups, so no bit of a result depends on the threads or on the other rows.
`fasttree_kernels.cpu.model.shap` explains the method.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from fasttree.arrays import aligned_int64_arrays
from fasttree.data.memory import memory_bytes
from fasttree.data.table import Table, as_selection
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.used_features import keep_features, mark_used_features
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.model.shap.many_rows import add_shap_of_tiles
from fasttree_kernels.cpu.model.shap.measure import measure_tree
from fasttree_kernels.cpu.model.shap.one_row import add_shap_of_one_row
from fasttree_kernels.cpu.model.shap.state import (
    MEAN_SLOT,
    PATH_SPLIT,
    POINT_LANES,
    ROW_LANES,
    TREE,
    Quadrature,
    ShapForest,
    ShapScratch,
)

Result = TypeVar("Result")

# A job explains a block of rows, and a kernel takes a tile of those through a tree at a time.
_MAX_TILE_ROWS = 64
_MAX_SCRATCH_BYTES = 1 << 24
_MAX_BLOCK_BYTES = 1 << 20
_MIN_NODES_PER_GROUP = 1 << 14
_MAX_GROUPS = 16
_MIN_VISITS_PER_THREAD = 1 << 17  # A visit is one row at one node.


def _count_points(n_path_features: int) -> int:
    """How many Gauss-Legendre points serve paths of up to d distinct features.

    The integrand is a polynomial of degree below d, for which d / 2 are exact. It is also at most
    (|t| + |1 - t|)**d times the leaves' range, so the error with n points is about
    exp(-2 * n**2 / d) of that range: with sqrt(20 * d), less than rounding.
    """
    return max(1, math.ceil(min(n_path_features / 2, math.sqrt(20 * n_path_features))))


@functools.cache
def _legendre(n_points: int) -> np.ndarray:
    """The points in [0, 1] and their weights, as an array of shape (2, n_points)."""
    points, weights = roots_legendre(n_points)
    return np.array([points + 1, weights]) / 2


def _round_up(number: int, unit: int) -> int:
    return math.ceil(number / unit) * unit


def _make_quadrature(points_per_tree: list[int]) -> Quadrature:
    max_points = _round_up(max(points_per_tree), POINT_LANES)
    table = np.zeros((max_points + 1, 2, max_points))
    table[:, 0] = 1  # The padding: t = 1, with weight 0.
    for n_points in set(points_per_tree):
        table[n_points, :, :n_points] = _legendre(n_points)
    return Quadrature(n_points=np.array(points_per_tree, np.int64), table=table)


class Explainer:
    """Computes a model's SHAP values. It measures the trees once, for all later calls."""

    def __init__(self, model: Model, n_threads: int) -> None:
        self.model = model
        trees = model.trees
        # The features that the kernels see. One that no tree uses has only zeros, so where those
        # are most of a table, they are left out.
        self._features = np.flatnonzero(mark_used_features(trees, model.schema.n_features))
        if 0 < len(self._features) <= model.schema.n_features // 2:
            trees = keep_features(trees, self._features)
        else:
            self._features = np.arange(model.schema.n_features if len(self._features) else 1)
        n_trees = count_trees(trees)
        self._n_columns = model.output_spec.n_sums
        scale = 0.5 ** (n_trees.bit_length() + 4)
        self._total = scale * n_trees
        self._forest = ShapForest(
            nodes=trees.nodes,
            node_starts=trees.node_starts,
            mixed_classes=trees.mixed_classes,
            mixed_shares=trees.mixed_shares,
            mixed_starts=trees.mixed_starts,
            set_starts=trees.set_starts,
            level_sets=trees.level_sets,
            light_shares=np.empty(len(trees.nodes)),
            is_scalar=model.output_spec.is_scalar,
            scale=scale,
        )
        n_groups = min(_MAX_GROUPS, len(trees.nodes) // _MIN_NODES_PER_GROUP)
        self._tree_groups = even_ranges(n_trees, n_groups)

        measures = run_jobs(self._measure_tree, range(n_trees), min(n_threads, n_groups))
        depths, path_features, slot_counts = zip(*measures, strict=True)
        self._n_depths = max(depths) + 2  # With depth 0, which stands for no split, and the leaves.
        self._n_slots = max(slot_counts) + 1  # With slot 0, which holds zeros.
        self._quadrature = _make_quadrature([_count_points(count) for count in path_features])
        self._max_points = self._quadrature.table.shape[2]

    def shap_values(self, table: Table, n_threads: int) -> np.ndarray:
        """The SHAP values of a table that has the model's columns.

        Returns
        -------
        ndarray of shape (n_rows, n_features, output_spec.width)
        """
        shape = (*table.shape, self.model.output_spec.width)
        if 8 * math.prod(shape) > memory_bytes():
            raise MemoryError(
                f"SHAP values of shape {shape} need {8e-9 * math.prod(shape):,.1f} GB, but there "
                f"are {memory_bytes() / 1e9:,.1f} GB of memory. Explain fewer rows at a time, or "
                "pass sparse_output=True to leave out the features that no tree uses."
            )
        values = np.zeros(shape)
        features = as_selection(self._features)

        def write(rows: slice, block: np.ndarray) -> None:
            values[rows, features] = block

        self._map_blocks(write, table, n_threads)
        return values

    def sparse_shap_values(self, table: Table, n_threads: int) -> list[Any]:
        """As `shap_values`, with a CSR array for each entry of the last axis."""

        def compress(rows: slice, block: np.ndarray) -> list[Any]:
            shape = (len(block), table.shape[1])
            parts = map(sparse.csr_array, np.moveaxis(block, 2, 0))
            features = self._features.astype(np.int32)
            return [sparse.csr_array((p.data, features[p.indices], p.indptr), shape) for p in parts]

        blocks = self._map_blocks(compress, table, n_threads)
        return [sparse.vstack(parts, "csr") for parts in zip(*blocks, strict=True)]

    def _map_blocks(
        self, finish: Callable[[slice, np.ndarray], Result], table: Table, n_threads: int
    ) -> list[Result]:
        """`finish(rows, values)` for each block of rows. `values` has only `self._features`."""
        features = as_selection(self._features)
        if sparse_table := table.as_sparse_table():
            table, features = sparse_table.take_features(self._features), slice(None)
        n_rows, n_read = table.shape
        n_values = len(self._features) * self.model.output_spec.width
        block_rows = _MAX_BLOCK_BYTES // (8 * max(n_read, n_values))
        scratch_bytes_per_row = 8 * self._max_points * (self._n_depths + self._n_slots)
        tile_rows = min(_MAX_TILE_ROWS, _MAX_SCRATCH_BYTES // scratch_bytes_per_row, 4 * block_rows)
        tile_rows = max(1, tile_rows // ROW_LANES) * ROW_LANES

        n_visits = _round_up(n_rows, ROW_LANES) * len(self._forest.nodes)
        n_threads = max(1, min(n_threads, n_visits // _MIN_VISITS_PER_THREAD))
        n_blocks = _round_up(math.ceil(n_rows / max(block_rows, tile_rows)), n_threads)
        blocks = even_ranges(math.ceil(n_rows / tile_rows), n_blocks)
        # With fewer blocks than threads, a block's threads share out the groups of trees.
        threads_per_block = math.ceil(n_threads / len(blocks))

        def explain(block: tuple[int, int]) -> Result:
            first_tile, stop_tile = block
            start = first_tile * tile_rows
            stop = min(stop_tile * tile_rows, n_rows)
            rows = table.rows(start, stop)[:, features]
            values = self._explain_block(rows, tile_rows, threads_per_block)
            return finish(slice(start, stop), values)

        return run_jobs(explain, blocks, n_threads)

    def _measure_tree(self, number: int) -> tuple[int, int, int]:
        tree = take_tree(self.model.trees, number)
        weights = tree.leaf_weights.astype(np.float64)
        scratch = np.empty((3, len(tree.nodes)))
        feature_uses = np.zeros(len(self._features), np.int64)
        return measure_tree(self._forest, number, weights, self._n_columns, scratch, feature_uses)

    def _explain_block(self, rows: np.ndarray, max_tile_rows: int, n_threads: int) -> np.ndarray:
        n_rows, n_features = rows.shape
        n_tiles = math.ceil(n_rows / max_tile_rows)
        if n_rows == 1 and self._forest.is_scalar:
            tile_rows = 1
        else:
            tile_rows = _round_up(math.ceil(n_rows / n_tiles), ROW_LANES)
        padded = np.zeros((n_tiles, tile_rows, n_features))
        padded.reshape(-1, n_features)[:n_rows] = rows
        cells = padded.transpose(0, 2, 1).copy()

        sum_group = functools.partial(self._sum_tree_group, cells)
        groups = self._tree_groups
        # Small sums are all held. Large ones are added as soon as each thread has made one.
        n_at_once = n_threads * max(1, _MAX_BLOCK_BYTES // (cells.nbytes * self._n_columns))
        waves = (groups[first : first + n_at_once] for first in range(0, len(groups), n_at_once))
        by_group = (sums for wave in waves for sums in run_jobs(sum_group, wave, n_threads))
        sums = functools.reduce(operator.iadd, by_group)
        by_row = sums.transpose(0, 3, 1, 2).reshape(-1, n_features, self._n_columns)
        return self._as_means(by_row[:n_rows])

    def _sum_tree_group(self, cells: np.ndarray, group: tuple[int, int]) -> np.ndarray:
        n_tiles, n_features, tile_rows = cells.shape
        first_tree, stop_tree = group
        scratch = self._make_scratch(tile_rows, n_features)
        scratch.progress[TREE] = first_tree
        sums = np.zeros((n_tiles, n_features, self._n_columns, tile_rows))
        add = add_shap_of_tiles if tile_rows > 1 else add_shap_of_one_row
        while add(self._forest, first_tree, stop_tree, self._quadrature, cells, scratch, sums):
            raise_if_cancelled()
        return sums

    def _make_scratch(self, tile_rows: int, n_features: int) -> ShapScratch:
        pulls, curves, reach, means = (
            array.view(np.float64)
            for array in aligned_int64_arrays(
                self._n_depths * tile_rows,
                self._n_depths * 2 * self._max_points,
                self._n_depths * tile_rows * self._max_points,
                self._n_slots * tile_rows * self._max_points,
            )
        )
        pulls[:tile_rows] = 1
        return ShapScratch(
            progress=np.zeros(4, np.int64),
            path=np.zeros(self._n_depths, PATH_SPLIT),
            pulls=pulls,
            curves=curves,
            reach=reach,
            slots=np.zeros(self._n_slots, MEAN_SLOT),
            means=means,
            latest=np.zeros(n_features + self._n_columns, np.int64),
        )

    def _as_means(self, sums: np.ndarray) -> np.ndarray:
        """Means over the trees, with a last axis of `output_spec.width`. Overwrites `sums`."""
        output_spec = self.model.output_spec
        sums /= self._total
        if not (output_spec.is_scalar and output_spec.n_classes):
            return sums
        first_class = 0.0 - sums  # It gains what the second loses. Negating would give -0.0.
        if output_spec.n_classes == 1:
            return first_class
        return np.concatenate([first_class, sums], axis=-1)
