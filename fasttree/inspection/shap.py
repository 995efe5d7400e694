"""Exact SHAP values, with the training weight in each branch as the background.

Trees are added in fixed groups, so no bit of a result depends on the threads or on the other rows.
"""

import functools
import math

import numpy as np
from scipy.special import roots_legendre

from fasttree.arrays import aligned_int64_arrays
from fasttree.data.table import Table
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.cpu.model import shap as cpu

_TILE_ROWS = 64
_MOST_STACK_BYTES = 1 << 24
_MOST_BLOCK_BYTES = 1 << 20
_LEAST_NODES_PER_GROUP = 1 << 14
_MOST_GROUPS = 16
_LEAST_VISITS_PER_THREAD = 1 << 17


def _count_points(n_distinct: int) -> int:
    """Gauss-Legendre points for paths of up to d distinct features.

    The integrand is a polynomial of degree below d, for which d / 2 are exact. It is also at most
    (|t| + |1 - t|)**d times the leaves' range, so the error with n points is about
    exp(-2 * n**2 / d) of that range: with sqrt(20 * d), less than rounding.
    """
    return max(1, math.ceil(min(n_distinct / 2, math.sqrt(20 * n_distinct))))


@functools.cache
def _legendre(n_points: int) -> np.ndarray:
    """(2, n_points) the points in [0, 1], and their weights."""
    points, weights = roots_legendre(n_points)
    return np.array([points + 1, weights]) / 2


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


class Explainer:
    """A model, measured once."""

    def __init__(self, model: Model, n_threads: int) -> None:
        self.model = model
        trees = model.trees
        output_spec = model.output_spec
        n_trees = count_trees(model.trees)
        self._n_columns = 1 if output_spec.is_scalar else output_spec.width
        scale = 0.5 ** (n_trees.bit_length() + 4)
        self._total = scale * n_trees
        stored = {name: own for name, own in trees._asdict().items() if name in cpu.Forest._fields}
        shares = np.empty(len(trees.nodes))
        self._forest = cpu.Forest(
            **stored, shares=shares, is_scalar=output_spec.is_scalar, scale=scale
        )
        n_groups = min(_MOST_GROUPS, len(trees.nodes) // _LEAST_NODES_PER_GROUP)
        self._groups = even_ranges(n_trees, n_groups)
        measured = run_jobs(self._measure, range(n_trees), min(n_threads, n_groups))
        depths, n_distinct, n_slots = zip(*measured, strict=True)
        self._n_frames = max(depths) + 2
        self._n_slots = max(n_slots) + 1
        self._points = np.array([_count_points(count) for count in n_distinct], np.int64)
        self._span = _round_up(int(self._points.max()), cpu.POINT_LANES)
        self._rule = np.zeros((self._span + 1, 2, self._span))
        self._rule[:, 0] = 1
        for count in set(self._points.tolist()):
            self._rule[count, :, :count] = _legendre(count)

    def _measure(self, number: int) -> tuple[int, int, int]:
        tree = take_tree(self.model.trees, number)
        weights = tree.leaf_weights.astype(np.float64)
        scratch = np.empty((3, len(tree.nodes)))
        uses = np.zeros(self.model.schema.n_features, np.int64)
        return cpu.measure(self._forest, number, weights, scratch, uses, self._n_columns)

    def _finished(self, sums: np.ndarray) -> np.ndarray:
        """(..., head.width) means. The first of two classes gets what the second loses."""
        output_spec = self.model.output_spec
        sums /= self._total
        if output_spec.is_scalar and output_spec.n_classes:
            return np.concatenate([0.0 - sums, sums][: output_spec.width], axis=-1)
        return sums

    def _add_group(self, cells: np.ndarray, group: tuple[int, int]) -> np.ndarray:
        n_tiles, n_features, n_rows = cells.shape
        n_frames = self._n_frames
        n_points = n_rows * self._span
        sizes = n_frames * n_rows, n_frames * 2 * self._span, n_frames * n_points
        lanes = aligned_int64_arrays(*sizes, self._n_slots * n_points)
        pulls, curves, reach, means = (own.view(np.float64) for own in lanes)
        stacks = cpu.Stacks(
            place=np.array([0, group[0], 0, 0], np.int64),
            frames=np.zeros(n_frames, cpu.FRAME),
            pulls=pulls,
            curves=curves,
            reach=reach,
            slots=np.zeros(self._n_slots, cpu.SLOT),
            means=means,
            latest=np.zeros(n_features + self._n_columns, np.int64),
        )
        stacks.pulls[:n_rows] = 1
        sums = np.zeros((n_tiles, n_features, self._n_columns, n_rows))
        add = cpu.add_shap_values if n_rows > 1 else cpu.add_lone_row
        while add(self._forest, group, self._points, self._rule, cells, stacks, sums):
            checkpoint()
        return sums

    def _explain_block(self, rows: np.ndarray, tile_rows: int, n_threads: int) -> np.ndarray:
        n_rows, n_features = rows.shape
        n_tiles = -(-n_rows // tile_rows)
        is_lone = n_rows == 1 and self._forest.is_scalar
        tile_rows = 1 if is_lone else _round_up(-(-n_rows // n_tiles), cpu.LANES)
        padded = np.zeros((n_tiles, tile_rows, n_features))
        padded.reshape(-1, n_features)[:n_rows] = rows
        cells = padded.transpose(0, 2, 1).copy()
        sums, *others = run_jobs(functools.partial(self._add_group, cells), self._groups, n_threads)
        for part in others:
            sums += part
        by_row = sums.transpose(0, 3, 1, 2).reshape(-1, n_features, self._n_columns)
        return self._finished(by_row[:n_rows])

    def shap_values(self, table: Table, n_threads: int) -> np.ndarray:
        """(n_rows, n_features, head.width). The table has the model's columns."""
        n_rows, n_features = table.shape
        values = np.empty((n_rows, n_features, self.model.output_spec.width))
        stack_bytes = 8 * self._span * (self._n_frames + self._n_slots)
        block_rows = _MOST_BLOCK_BYTES // values[0].nbytes
        tile_rows = min(_TILE_ROWS, _MOST_STACK_BYTES // stack_bytes, 4 * block_rows)
        tile_rows = max(1, tile_rows // cpu.LANES) * cpu.LANES
        n_visits = _round_up(n_rows, cpu.LANES) * len(self._forest.nodes)
        n_threads = max(1, min(n_threads, n_visits // _LEAST_VISITS_PER_THREAD))
        n_tiles = -(-n_rows // tile_rows)
        n_blocks = _round_up(-(-n_rows // max(block_rows, tile_rows)), n_threads)
        blocks = even_ranges(n_tiles, n_blocks)
        threads_per_block = -(-n_threads // len(blocks))

        def explain(block: tuple[int, int]) -> None:
            start = block[0] * tile_rows
            stop = min(block[1] * tile_rows, n_rows)
            rows = table.rows(start, stop)
            values[start:stop] = self._explain_block(rows, tile_rows, threads_per_block)

        run_jobs(explain, blocks, n_threads)
        return values
