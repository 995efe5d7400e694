"""SHAP values against background rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import beta

from fasttree.arrays import aligned_int64_arrays
from fasttree.data.table import Table
from fasttree.inspection.shap.explainer import Explainer, as_tiles, check_memory
from fasttree.inspection.shap.forest import MeasuredForest
from fasttree.prediction import Query
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.model.shap.background import (
    BACKGROUND_SPLIT,
    FEATURE_LANES,
    BackgroundScratch,
    Failures,
    add_shap_against_background,
)
from fasttree_kernels.cpu.model.shap.state import MAX_TILE_ROWS, Tiles

_BACKGROUND_COPIES = 3  # As it is read, padded and cut into tiles.


def _shapley_weights(max_path_features: int) -> np.ndarray:
    """[a, b] is B(a, b + 1), or 0 where a is 0."""
    counts = np.arange(max_path_features + 1.0)
    weights = beta(counts[:, None], counts + 1)
    weights[0] = 0
    return weights


def open_background(open_rows: Callable[[Any], Query], background: Any) -> Query:
    """Read the background as rows to predict, with errors that tell it from those."""
    try:
        return open_rows(background)
    except ValueError as error:
        raise ValueError(
            f"The background must be a table that predict takes as X: {error}"
        ) from error


class InterventionalExplainer(Explainer):
    """A value for each feature. It keeps a copy of the background."""

    def __init__(self, forest: MeasuredForest, background: Table) -> None:
        super().__init__(forest)
        table, features = forest.narrow(background)
        n_rows, n_read = table.shape
        check_memory(
            f"{n_rows:,} background rows of {n_read:,} features",
            _BACKGROUND_COPIES * 8 * n_rows * n_read,
            "Take a sample of them: 100 to 1,000 rows are usual.",
        )
        self._background = as_tiles(table.rows(0, n_rows)[:, features], MAX_TILE_ROWS)
        self._weights = _shapley_weights(max(forest.path_features)) / n_rows

    def _visits_per_row(self) -> int:
        return super()._visits_per_row() * len(self._background.cells)

    def _sum_tree_group(self, tiles: Tiles, group: tuple[int, int]) -> np.ndarray:
        n_tiles, n_features, tile_rows = tiles.cells.shape
        sums = np.zeros((n_tiles, n_features, self.forest.output_spec.n_sums, tile_rows))
        inputs = (self.forest.arrays, *group, tiles, self._background, self._weights)
        add = functools.partial(add_shap_against_background, *inputs, self._make_scratch())
        visit = 0
        while visit := add(visit, sums):
            raise_if_cancelled()
        return sums

    def _make_scratch(self) -> BackgroundScratch:
        n_depths = self.forest.n_depths

        def zeros(length: int) -> np.ndarray:
            (array,) = aligned_int64_arrays(length)
            array[:] = 0
            return array

        def no_failures() -> Failures:
            return Failures(zeros(n_depths + FEATURE_LANES), zeros(n_depths * MAX_TILE_ROWS))

        return BackgroundScratch(
            path=np.zeros(n_depths, BACKGROUND_SPLIT),
            features=zeros(n_depths),
            places=zeros(len(self.forest.features)),
            explained=no_failures(),
            background=no_failures(),
            partners=zeros(n_depths * MAX_TILE_ROWS),
            gains=zeros(n_depths + FEATURE_LANES).view(np.float64),
            row_bits=1 << np.arange(MAX_TILE_ROWS, dtype=np.int64),
        )
