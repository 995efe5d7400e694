"""The rows of a fit on a Dask cluster. Its workers read the files; only the target comes here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from fasttree import distributed
from fasttree.binning.binned_table import BinnedTable
from fasttree.cli.row_numbers import FIRST_ROWS
from fasttree.cli.rows import ChosenRows, Overview, Predict, RowSource, overview_of, predict_batches
from fasttree.data.files import Files
from fasttree.model.kinds import ModelSpec
from fasttree.training.executor import FitInput

_MIN_CELLS_PER_PART = 1 << 23
_TREES_PER_THREAD = 4  # Each step sends the table to the workers again, so steps should be long.


def _read_part(target_names: list[str], part: Files) -> Overview:
    return overview_of(part, target_names, part.batches())


def _predict_part(predict: Predict, part: tuple[Files, int]) -> list[np.ndarray]:
    return predict_batches(predict, *part)


class ClusterRowSource(RowSource):
    place = "on the cluster"

    def __init__(self, files: Files) -> None:
        super().__init__(files, stream=True)
        self._parts = replace(files, n_threads=1).parts(_MIN_CELLS_PER_PART // len(files.names))
        self._part_ends: list[int] = []

    def read(self, target_names: list[str], on_rows: Callable[[int], None]) -> Overview:
        overviews = []
        n_rows = 0
        for overview in distributed.map_on_cluster(partial(_read_part, target_names), self._parts):
            overviews.append(overview if n_rows < FIRST_ROWS else overview._replace(first_rows=[]))
            n_rows += len(overview.targets)
            self._part_ends.append(n_rows)
            on_rows(n_rows)
        tables, n_missing, n_skipped, first_rows = zip(*overviews, strict=True)
        return Overview(
            pa.concat_tables(tables),
            sum(n_missing, Counter()),
            sum(n_skipped),
            list(chain.from_iterable(first_rows)),
        )

    def choose(self, names: list[str], chosen: np.ndarray) -> ChosenRows:
        masks = np.split(chosen, self._part_ends[:-1])
        pieces = [
            ChosenRows.of(part, names, source=part.batches, chosen=mask)
            for part, mask in zip(self._parts, masks, strict=True)
        ]
        return replace(super().choose(names, chosen), pieces=pieces)

    def bin(self, rows: ChosenRows, spec: ModelSpec, counted: np.ndarray | None) -> BinnedTable:
        settings = spec.settings
        return distributed.bin_on_cluster(
            rows, settings["max_bins"], settings["categorical_features"], counted=counted
        )

    def fit_input(self, table: BinnedTable, y: Any, weights: np.ndarray | None) -> FitInput:
        return distributed.locate_fit(table, y, weights)

    def count_trees_at_once(self, spec: ModelSpec) -> int:
        return _TREES_PER_THREAD * distributed.count_cluster_threads()

    def count_predicting_threads(self, spec: ModelSpec) -> int:
        return 1  # Each part is a task of its own.

    def predict(self, rows: ChosenRows, predict: Predict) -> np.ndarray:
        first_rows = accumulate((piece.n_rows for piece in rows.pieces), initial=0)
        parts = list(zip(rows.pieces, first_rows, strict=False))
        by_part = distributed.map_on_cluster(_predict_part, parts, predict)
        return np.concatenate(list(chain.from_iterable(by_part)))
