"""SHAP values and interaction values, with the training weight in each branch as the background."""

import functools
import math
from typing import ClassVar

import numpy as np
from scipy.special import roots_legendre

from fasttree.arrays import aligned_int64_arrays
from fasttree.inspection.shap.explainer import Explainer, as_tiles, round_up
from fasttree.inspection.shap.forest import MeasuredForest
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.model.shap.many_rows import add_shap_of_tiles
from fasttree_kernels.cpu.model.shap.one_row import add_shap_of_one_row
from fasttree_kernels.cpu.model.shap.state import (
    MAX_TILE_ROWS,
    MEAN_SLOT,
    PATH_SPLIT,
    POINT_LANES,
    TREE,
    PairScratch,
    Quadrature,
    ShapScratch,
    Tiles,
)

_MAX_SCRATCH_BYTES = 1 << 24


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


def _make_quadrature(points_per_tree: list[int]) -> Quadrature:
    max_points = round_up(max(points_per_tree), POINT_LANES)
    table = np.zeros((max_points + 1, 2, max_points))
    table[:, 0] = 0.5  # The padding has weight 0, and lies where all curves are finite.
    for n_points in set(points_per_tree):
        table[n_points, :, :n_points] = _legendre(n_points)
    return Quadrature(n_points=np.array(points_per_tree, np.int64), table=table)


def _aligned_floats(*lengths: int) -> list[np.ndarray]:
    return [array.view(np.float64) for array in aligned_int64_arrays(*lengths)]


class _QuadratureExplainer(Explainer):
    def __init__(self, forest: MeasuredForest) -> None:
        super().__init__(forest)
        self._quadrature = _make_quadrature([_count_points(d) for d in forest.path_features])
        self._max_points = self._quadrature.table.shape[2]

    def _max_tile_rows(self) -> int:
        bytes_per_row = 8 * self._max_points * (self.forest.n_depths + self.forest.n_slots)
        return min(MAX_TILE_ROWS, _MAX_SCRATCH_BYTES // bytes_per_row)

    def _as_tiles(self, rows: np.ndarray, max_tile_rows: int) -> Tiles:
        if len(rows) == 1 and self.forest.output_spec.is_scalar:
            return as_tiles(rows, 1, unit=1)
        return as_tiles(rows, max_tile_rows)

    def _run_kernel(
        self, tiles: Tiles, group: tuple[int, int], pairs: PairScratch | None
    ) -> np.ndarray:
        """The `out` of `add_shap_of_tiles`."""
        n_tiles, n_features, tile_rows = tiles.cells.shape
        n_others = n_features if pairs else 1
        sums = np.zeros((n_tiles, n_features, n_others, self.forest.output_spec.n_sums, tile_rows))
        scratch = self._make_scratch(tile_rows, n_features)
        scratch.progress[TREE] = group[0]
        inputs = (self.forest.arrays, *group, self._quadrature, tiles.cells)
        add = add_shap_of_tiles if tile_rows > 1 else add_shap_of_one_row
        while add(*inputs, scratch, pairs, sums):
            raise_if_cancelled()
        return sums

    def _make_scratch(self, tile_rows: int, n_features: int) -> ShapScratch:
        forest = self.forest
        pulls, curves, reach, means = _aligned_floats(
            forest.n_depths * tile_rows,
            forest.n_depths * 2 * self._max_points,
            forest.n_depths * tile_rows * self._max_points,
            forest.n_slots * tile_rows * self._max_points,
        )
        pulls[:tile_rows] = 1
        return ShapScratch(
            progress=np.zeros(4, np.int64),
            path=np.zeros(forest.n_depths, PATH_SPLIT),
            pulls=pulls,
            curves=curves,
            reach=reach,
            slots=np.zeros(forest.n_slots, MEAN_SLOT),
            means=means,
            latest=np.zeros(n_features + forest.output_spec.n_sums, np.int64),
        )


class PathDependentExplainer(_QuadratureExplainer):
    """A value for each feature."""

    def _sum_tree_group(self, tiles: Tiles, group: tuple[int, int]) -> np.ndarray:
        return self._run_kernel(tiles, group, None)[:, :, 0]


class InteractionExplainer(_QuadratureExplainer):
    """A value for each pair of features."""

    _n_feature_axes: ClassVar = 2
    _name: ClassVar = "SHAP interaction values"
    _remedy: ClassVar = "Explain fewer rows at a time, or fit on the features that matter most."

    def _sum_tree_group(self, tiles: Tiles, group: tuple[int, int]) -> np.ndarray:
        n_depths = self.forest.n_depths
        tile_rows = tiles.cells.shape[2]
        rates, parts, off_path = _aligned_floats(
            n_depths * self._max_points, tile_rows * self._max_points, tile_rows
        )
        pairs = PairScratch(np.zeros(n_depths, np.int64), rates, parts, off_path)
        return self._run_kernel(tiles, group, pairs)

    def _sum_trees(self, tiles: Tiles, n_threads: int) -> np.ndarray:
        """Give half of each interaction to either feature, and the rest of its value to itself."""
        sums = super()._sum_trees(tiles, n_threads)
        diagonal = np.arange(sums.shape[1])
        values = sums[:, diagonal, diagonal]
        sums[:, diagonal, diagonal] = 0
        # In C order, the sum below adds in the same order for any number of rows.
        halves = np.add(sums, sums.swapaxes(1, 2), order="C")
        halves /= 2
        halves[:, diagonal, diagonal] = values - halves.sum(axis=1)
        return halves
