"""Make the training table from an X that is in memory, inferring the type of each column."""

from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.data.cell_format import CellFormat
from fasttree.data.column_types import (
    NUMBERS,
    Column,
    ColumnType,
    as_level_column,
    counted_part,
    has_dtype,
    infer_column,
)
from fasttree.data.inputs import Input, identify_input
from fasttree.data.levels import LevelColumn, LevelLimits, Levels
from fasttree.data.numeric import NumberColumn
from fasttree.data.params import choose_categorical, is_chosen, level_limits
from fasttree.data.schema import Schema
from fasttree.data.table import ColumnTable, RecodedTable, Table
from fasttree.data.text_columns import encode_text, infer_formats, read_cells
from fasttree.data.times import TimeColumn
from fasttree.threads import even_ranges, run_jobs

_MIN_ROWS_FOR_THREADS = 1 << 16
_ROWS_PER_COPY_JOB = 1 << 14
_MAX_COLUMNS_AT_ONCE = 4  # Finding a column's levels takes temporary copies of all its rows.


def table_from_memory(
    X: Any,
    categorical_features: Any = "from_dtype",
    max_bins: int | str = "auto",
    n_threads: int = 1,
    counted: np.ndarray | None = None,
) -> Table:
    """Validate X and infer its schema.

    Parameters
    ----------
    X : array, nested lists, sparse matrix, frame or Table
        A `Table` is returned as it is, if it agrees with `categorical_features`.
    categorical_features, max_bins
        As in the estimators. `max_bins` limits the levels that an unordered column keeps apart.
    n_threads : int
    counted : ndarray, optional
        As in `Table`.
    """
    if isinstance(X, Table):
        _check_same_categorical(X, categorical_features)
        return X
    source = identify_input(X)
    chosen = choose_categorical(categorical_features, source.labels, source.shape[1])
    schema = Schema(source.shape[1], source.labels)
    table = source.numbers
    if table is None or chosen:
        table, schema = _infer_types(
            source, schema, chosen, level_limits(max_bins), counted, n_threads
        )
    table.schema = schema
    table.counted = counted
    return table


def _check_same_categorical(table: Table, categorical_features: Any) -> None:
    chosen = choose_categorical(categorical_features, table.schema.labels, table.shape[1])
    if chosen is not None and chosen != table.schema.unordered().keys():
        raise ValueError(
            f"categorical_features selects the features {sorted(chosen)}, but X is already "
            f"binned with {list(table.schema.unordered())}. Give categorical_features to bin_table."
        )


def _infer_types(
    source: Input,
    untyped: Schema,
    chosen: set[int] | None,
    limits: LevelLimits,
    counted: np.ndarray | None,
    n_threads: int,
) -> tuple[Table, Schema]:
    """The table as numbers, and its schema."""
    if source.open_columns is None:
        assert source.numbers is not None
        levels = infer_levels(source, sorted(chosen or ()), limits, counted)
        return RecodedTable(source.numbers, levels), replace(untyped, column_types=dict(levels))
    n_rows, n_features = source.shape
    labels = source.labels or range(n_features)
    columns = source.open_columns()
    is_long = n_rows >= _MIN_ROWS_FOR_THREADS
    if chosen and is_long and source.numbers is not None:
        _make_contiguous(columns, chosen, n_threads)
    formats = _find_formats(columns, untyped, chosen, counted) if source.numbers is None else {}
    schema = replace(untyped, cell_formats=formats)

    def infer(feature: int) -> tuple[ColumnType, NumberColumn]:
        categorical = is_chosen(feature, chosen)
        column = read_cells(columns[feature], feature, schema)
        return infer_column(column, labels[feature], categorical, limits, counted)

    max_threads = _MAX_COLUMNS_AT_ONCE if is_long else 1
    inferred = run_jobs(infer, range(len(columns)), min(n_threads, max_threads))
    column_types = {
        feature: column_type
        for feature, (column_type, _) in enumerate(inferred)
        if column_type is not NUMBERS
    }
    table = ColumnTable([numbers for _, numbers in inferred], labels, n_rows)
    return table, replace(schema, column_types=column_types)


def _find_formats(
    columns: list[Column], untyped: Schema, chosen: set[int] | None, counted: np.ndarray | None
) -> dict[int, CellFormat]:
    """The formats of the text that spells numbers or times. Text is encoded in `columns`."""
    texts = {}
    for feature, column in enumerate(columns):
        # NumPy's text that is left out of `chosen` is parsed as numbers in any case.
        if chosen is None or not (feature in chosen or has_dtype(column, "US")):
            column = columns[feature] = encode_text(column, untyped.label(feature))
            if isinstance(column, LevelColumn) and not column.declared:
                texts[feature] = counted_part(column, counted)
    return infer_formats(texts, untyped)


def infer_levels(
    source: Input, features: list[int], limits: LevelLimits, counted: np.ndarray | None
) -> dict[int, Levels]:
    """The levels of `features`, as unordered categories. Columns of times are left out."""
    columns = source.open_columns() if source.open_columns else None
    levels = {}
    for feature in features:
        if columns:
            column = columns[feature]
        else:
            assert source.numbers is not None
            (column,) = source.numbers.columns(slice(None), slice(feature, feature + 1))
        if not isinstance(column, TimeColumn):
            label = source.labels[feature] if source.labels else feature
            counted_column = counted_part(as_level_column(column, label), counted)
            levels[feature] = Levels.by_frequency(counted_column, limits)
    return levels


def _make_contiguous(columns: list[Column], features: set[int], n_threads: int) -> None:
    """Replace strided columns of one array by contiguous copies, made in one pass over the rows."""
    strided = {}
    for feature in features:
        column = columns[feature]
        if type(column) is np.ndarray and not column.flags.c_contiguous:
            strided[feature] = column
    if not strided:
        return
    example = next(iter(strided.values()))
    n_rows = len(example)
    copies = np.empty((len(strided), n_rows), example.dtype)

    def copy_rows(bounds: tuple[int, int]) -> None:
        rows = slice(*bounds)
        for column, copy in zip(strided.values(), copies, strict=True):
            copy[rows] = column[rows]

    run_jobs(copy_rows, even_ranges(n_rows, n_rows // _ROWS_PER_COPY_JOB), n_threads)
    for feature, copy in zip(strided, copies, strict=True):
        columns[feature] = copy
