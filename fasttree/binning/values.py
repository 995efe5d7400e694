"""Keep the values of lossy features, so that growth can put thresholds inside their bins.

A fit reads them where they lie, if the table can show them as vectors. In all other cases they are
copied by column, as float32 where that holds every value of a feature and else as float64.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.binning.scratch import ScratchColumns, memory_for_values
from fasttree.data.numeric import float_type
from fasttree.data.resident import large_maps, release_maps
from fasttree.data.table import ArrayTable, SparseTable, Table, as_selection
from fasttree.data.value_blocks import ValueBlock
from fasttree.device import array_module, is_on_device
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.records import Edges

# A job copies a few features a run of rows at a time, so a row-major table is read from the cache.
_MAX_FEATURES_PER_JOB = 16
_MIN_FEATURES_PER_JOB = 4
_ROWS_PER_RUN = 1 << 14
_ROWS_PER_RUN_OF_COLUMNS = 1 << 18
_MAX_SPARSE_CELLS_PER_JOB = 1 << 22
_ROWS_TAKEN_AT_ONCE = 1 << 20


@dataclass
class PureBins:
    """Which bins of one table hold one value. The first growth on the CPU finds out, for the rest.

    Attributes
    ----------
    arrays : tuple of ndarray, or None
        The kernels' `is_mixed` and `pure_values`, once they are known.
    """

    arrays: tuple[np.ndarray, np.ndarray] | None = None


def _narrowed(values: Any) -> Any:
    """A vector as float32, or None if that would change a value."""
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32, copy=False)
    if float_type(values.dtype) == np.float32 or ((narrow == values) | (narrow != narrow)).all():
        return narrow
    return None


def lossy_centres(features: np.ndarray, edges: Edges) -> dict[int, np.ndarray]:
    """The centres of each lossy one of `features`, whose `edges` these are."""
    return {
        int(features[i]): edges.centres[edges.starts[i] : edges.starts[i + 1]]
        for i in np.flatnonzero(~edges.lossless).tolist()
    }


def add_columns(columns: ScratchColumns, centres: dict[int, np.ndarray]) -> None:
    """Make room for those features that lack it.

    A feature's `centres` are some of its values, so they nearly always foretell its type.
    """
    new = [feature for feature in centres if feature not in columns]
    columns.add([f for f in new if _narrowed(centres[f]) is not None], np.float32)
    columns.add([f for f in new if f not in columns], np.float64)


def write_columns(
    columns: ScratchColumns, table: Table, features: list[int], first_row: int, n_threads: int
) -> None:
    """Copy some features of a table, or of its part that begins at `first_row`."""
    if not features:
        return
    n_rows = len(table)
    job_features = -(-len(features) // n_threads)
    job_features = min(max(job_features, _MIN_FEATURES_PER_JOB), _MAX_FEATURES_PER_JOB)
    run_rows = _ROWS_PER_RUN if isinstance(table, ArrayTable) else _ROWS_PER_RUN_OF_COLUMNS
    if isinstance(table, SparseTable):  # Some rows of a column cost as much as all of them.
        job_features = max(1, _MAX_SPARSE_CELLS_PER_JOB // n_rows)
        run_rows = n_rows

    def copy(bounds: tuple[int, int]) -> None:
        group = features[slice(*bounds)]
        selection = as_selection(np.array(group))
        for start in range(0, n_rows, run_rows):
            raise_if_cancelled()
            run = table.columns(slice(start, min(start + run_rows, n_rows)), selection)
            for feature, values in zip(group, run, strict=True):
                _write_exactly(columns, feature, first_row + start, values)

    run_jobs(copy, even_ranges(len(features), -(-len(features) // job_features)), n_threads)


def _write_exactly(columns: ScratchColumns, feature: int, start: int, values: np.ndarray) -> None:
    if columns.dtype_of(feature) == np.float32:
        narrow = _narrowed(values)
        if narrow is None:
            columns.widen(feature, start)
        else:
            values = narrow
    columns.write(feature, start, values)


def view_values(table: Table, edges: Edges) -> list[ValueBlock]:
    """A block for each lossy feature that the table can show without a copy."""
    lossy = np.flatnonzero(~edges.lossless)
    views = map(table.view_column, lossy.tolist())
    return [
        ValueBlock(lossy[i : i + 1], view[None]) for i, view in enumerate(views) if view is not None
    ]


def copy_values(
    table: Table, edges: Edges, kept: Sequence[ValueBlock], columns: ScratchColumns, n_threads: int
) -> None:
    """Write the lossy features of a table in memory to `columns`, except those that are `kept`."""
    centres = lossy_centres(np.arange(table.shape[1]), edges)
    for block in kept:
        for feature in block.features.tolist():
            del centres[feature]
    add_columns(columns, centres)
    write_columns(columns, table, list(centres), 0, n_threads)


def copy_on_device(block: ValueBlock) -> ValueBlock:
    """A contiguous copy of a view in GPU memory."""
    narrow = _narrowed(block.values)
    values = block.values.astype(np.float64, order="C") if narrow is None else narrow.copy()
    return block._replace(values=values)


def take_rows(blocks: Sequence[ValueBlock], rows: Any, n_rows: int) -> list[ValueBlock]:
    """The values of some of the `n_rows` rows: views if those are a plain slice, else copies."""
    if not blocks or (isinstance(rows, slice) and rows.step in (None, 1)):
        return [block._replace(values=block.values[:, rows]) for block in blocks]
    numbers = np.arange(n_rows)[rows]
    taken = []
    on_host = []
    for block in blocks:
        if is_on_device(block.values):
            on_device = array_module(block.values).asarray(numbers)
            taken.append(block._replace(values=block.values.take(on_device, axis=1)))
        else:
            on_host.append(block)
    return taken + _take_on_host(on_host, numbers)


def _take_on_host(blocks: Sequence[ValueBlock], numbers: np.ndarray) -> list[ValueBlock]:
    maps = large_maps(block.values for block in blocks)
    with ScratchColumns(len(numbers), memory_for_values(saves_memory=bool(maps))) as columns:
        for features, values in blocks:
            columns.add(features.tolist(), values.dtype)
            for feature, vector in zip(features.tolist(), values, strict=True):
                for start in range(0, len(numbers), _ROWS_TAKEN_AT_ONCE):
                    run = numbers[start : start + _ROWS_TAKEN_AT_ONCE]
                    columns.write(feature, start, vector.take(run))
                release_maps(maps)
        return columns.finish()
