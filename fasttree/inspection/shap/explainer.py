"""What all kinds of SHAP values share: memory, tiles of rows, threads and the shapes of results.

Trees are added in fixed groups, so no bit of a result depends on the threads or on the other rows.
"""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from fasttree.data.memory import memory_bytes
from fasttree.data.table import Table, as_selection
from fasttree.inspection.shap.forest import MeasuredForest
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.model.shap.state import MAX_TILE_ROWS, ROW_LANES, Tiles

Result = TypeVar("Result")

# A job explains a block of rows, and a kernel takes a tile of those through a tree at a time.
_MAX_BLOCK_BYTES = 1 << 20
_MIN_VISITS_PER_THREAD = 1 << 17  # A visit is one row at one node.
_COPIES_PER_THREAD = 4  # Of a tile's values, while they are added up and reshaped.


def round_up(number: int, unit: int) -> int:
    return math.ceil(number / unit) * unit


def check_memory(subject: str, n_bytes: int, remedy: str) -> None:
    """Raise before allocating, since the system may grant more than it can back with memory."""
    if n_bytes > memory_bytes():
        raise MemoryError(
            f"{subject} need {n_bytes / 1e9:,.1f} GB, but there are {memory_bytes() / 1e9:,.1f} GB "
            f"of memory. {remedy}"
        )


def as_tiles(rows: np.ndarray, max_tile_rows: int, unit: int = ROW_LANES) -> Tiles:
    """Cut rows into equal tiles, each of a multiple of `unit` rows."""
    n_rows, n_features = rows.shape
    n_tiles = math.ceil(n_rows / max_tile_rows)
    padded = np.zeros((n_tiles, round_up(math.ceil(n_rows / n_tiles), unit), n_features))
    padded.reshape(-1, n_features)[:n_rows] = rows
    return Tiles(padded.transpose(0, 2, 1).copy(), n_rows)


class Explainer(ABC):
    """Explains tables that have the model's columns. A subclass runs the kernel."""

    _n_feature_axes: ClassVar = 1
    _name: ClassVar = "SHAP values"
    _remedy: ClassVar = (
        "Explain fewer rows at a time, or call shap_values with sparse_output=True to leave out "
        "the features that no tree uses."
    )

    def __init__(self, forest: MeasuredForest) -> None:
        self.forest = forest

    @abstractmethod
    def _sum_tree_group(self, tiles: Tiles, group: tuple[int, int]) -> np.ndarray:
        """A kernel's sums, of shape (n_tiles, *feature axes, output_spec.n_sums, tile_rows)."""

    def _max_tile_rows(self) -> int:
        return MAX_TILE_ROWS

    def _as_tiles(self, rows: np.ndarray, max_tile_rows: int) -> Tiles:
        return as_tiles(rows, max_tile_rows)

    def _visits_per_row(self) -> int:
        return len(self.forest.arrays.nodes)

    def _row_bytes(self, n_features: int) -> int:
        return 8 * n_features**self._n_feature_axes * self.forest.output_spec.width

    def values(self, table: Table, n_threads: int) -> np.ndarray:
        """An array of shape (n_rows, *feature axes, output_spec.width)."""
        n_rows, n_features = table.shape
        features = self.forest.features
        shape = (n_rows, *[n_features] * self._n_feature_axes, self.forest.output_spec.width)
        result_bytes = n_rows * self._row_bytes(n_features)
        thread_bytes = _COPIES_PER_THREAD * ROW_LANES * self._row_bytes(len(features))
        check_memory(f"{self._name} of shape {shape}", result_bytes + thread_bytes, self._remedy)
        n_threads = int(min(n_threads, (memory_bytes() - result_bytes) / thread_bytes))
        values = np.zeros(shape)
        selection = as_selection(features)
        if isinstance(selection, slice):
            index: Any = [selection] * self._n_feature_axes
        else:
            index = np.ix_(*[features] * self._n_feature_axes)

        def write(rows: slice, block: np.ndarray) -> None:
            values[rows, *index] = block

        self._map_blocks(write, table, n_threads)
        return values

    def sparse_values(self, table: Table, n_threads: int) -> list[Any]:
        """As `values` with one feature axis, but a CSR array for each entry of the last axis."""

        def compress(rows: slice, block: np.ndarray) -> list[Any]:
            shape = (len(block), table.shape[1])
            parts = map(sparse.csr_array, np.moveaxis(block, 2, 0))
            features = self.forest.features.astype(np.int32)
            return [sparse.csr_array((p.data, features[p.indices], p.indptr), shape) for p in parts]

        blocks = self._map_blocks(compress, table, n_threads)
        return [sparse.vstack(parts, "csr") for parts in zip(*blocks, strict=True)]

    def _map_blocks(
        self, finish: Callable[[slice, np.ndarray], Result], table: Table, n_threads: int
    ) -> list[Result]:
        """`finish(rows, values)` for each block of rows. `values` has only `forest.features`."""
        table, features = self.forest.narrow(table)
        n_rows, n_read = table.shape
        block_rows = _MAX_BLOCK_BYTES // max(8 * n_read, self._row_bytes(len(self.forest.features)))
        tile_rows = max(1, min(self._max_tile_rows(), 4 * block_rows) // ROW_LANES) * ROW_LANES

        n_visits = round_up(n_rows, ROW_LANES) * self._visits_per_row()
        n_threads = max(1, min(n_threads, n_visits // _MIN_VISITS_PER_THREAD))
        n_blocks = round_up(math.ceil(n_rows / max(block_rows, tile_rows)), n_threads)
        blocks = even_ranges(math.ceil(n_rows / tile_rows), n_blocks)
        # With fewer blocks than threads, a block's threads share out the groups of trees.
        threads_per_block = math.ceil(n_threads / len(blocks))

        def explain(block: tuple[int, int]) -> Result:
            first_tile, stop_tile = block
            start = first_tile * tile_rows
            stop = min(stop_tile * tile_rows, n_rows)
            tiles = self._as_tiles(table.rows(start, stop)[:, features], tile_rows)
            values = self._as_means(self._sum_trees(tiles, threads_per_block))
            return finish(slice(start, stop), values)

        return run_jobs(explain, blocks, n_threads)

    def _sum_trees(self, tiles: Tiles, n_threads: int) -> np.ndarray:
        """An array of shape (n_rows, *feature axes, output_spec.n_sums)."""
        n_tiles, n_features, tile_rows = tiles.cells.shape
        sum_group = functools.partial(self._sum_tree_group, tiles)
        groups = self.forest.tree_groups
        # Small sums are all held. Large ones are added as soon as each thread has made one.
        sum_bytes = n_tiles * tile_rows * self._row_bytes(n_features)
        n_at_once = n_threads * max(1, _MAX_BLOCK_BYTES // sum_bytes)
        waves = (groups[first : first + n_at_once] for first in range(0, len(groups), n_at_once))
        by_group = (sums for wave in waves for sums in run_jobs(sum_group, wave, n_threads))
        sums = functools.reduce(operator.iadd, by_group)
        return np.moveaxis(sums, -1, 1).reshape(-1, *sums.shape[1:-1])[: tiles.n_rows]

    def _as_means(self, sums: np.ndarray) -> np.ndarray:
        """Means over the trees, with a last axis of `output_spec.width`. Overwrites `sums`."""
        output_spec = self.forest.output_spec
        sums /= self.forest.total
        if not (output_spec.is_scalar and output_spec.n_classes):
            return sums
        first_class = 0.0 - sums  # It gains what the second loses. Negating would give -0.0.
        if output_spec.n_classes == 1:
            return first_class
        return np.concatenate([first_class, sums], axis=-1)
