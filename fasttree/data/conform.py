"""Read a later X with the schema of a fitted model, so that equal values get equal numbers."""

from typing import Any

import numpy as np

from fasttree.data.column_types import NUMBERS, changed_type_error, conform_column
from fasttree.data.inputs import Input, check_shape, identify_input
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.table import ArrayTable, ColumnTable, Markers, RecodedTable, Table
from fasttree.data.text_columns import with_formats
from fasttree.data.times import Times


def conform_table(schema: Schema, X: Any, model_name: str) -> Table:
    """Check an X in memory against a model's schema, and read it as the training table was read.

    A `Table` is only checked. `model_name` names the model in errors.
    """
    if isinstance(X, Table):
        schema.check_columns(X.schema.labels, X.shape[1], model_name)
        _check_column_types(schema, X.schema)
        return X
    if type(X) is np.ndarray and X.dtype.kind == "f" and schema.takes_plain_numbers:
        # A shortcut for the usual query, which takes a tenth off the time of one row.
        check_shape(X.shape)
        schema.check_columns(None, X.shape[1], model_name)
        array_table = ArrayTable(X)
        array_table.schema = schema
        return array_table
    source = with_formats(identify_input(X), schema)
    schema.check_columns(source.labels, source.shape[1], model_name)
    table = source.numbers
    if table is None or not schema.takes_plain_numbers:
        table = _convert_columns(schema, source)
    table.schema = schema
    return table


def _convert_columns(schema: Schema, source: Input) -> Table:
    if source.open_columns is None:
        assert source.numbers is not None
        return recode_levels(schema, source.numbers)
    labels = source.labels or schema.labels or range(schema.n_features)
    n_rows = source.shape[0]
    columns = [
        conform_column(column, labels[feature], schema.column_types.get(feature, NUMBERS), n_rows)
        for feature, column in enumerate(source.open_columns())
    ]
    return ColumnTable(columns, labels, n_rows)


def recode_levels(schema: Schema, table: Table) -> Table:
    """Conform a sparse or GPU table. It holds only numbers, so no feature may have held others."""
    levels: dict[int, Levels | Markers] = {}
    for feature, cell_format in schema.cell_formats.items() if schema.has_missing_numbers else ():
        if markers := cell_format.missing_values:
            levels[feature] = Markers(np.array(markers, table.float_type))
    for feature, column_type in schema.column_types.items():
        if isinstance(column_type, Times):
            raise changed_type_error(schema.label(feature), "numbers", column_type)
        if isinstance(column_type, Levels):
            if column_type.is_other_kind(0):
                raise column_type.changed_type_error(schema.label(feature), "numbers")
            levels[feature] = column_type
    return RecodedTable(table, levels)


def _check_column_types(fitted: Schema, given: Schema) -> None:
    """Raise unless the numbers of a finished table stand for the same values as during fit."""
    if given.column_types is fitted.column_types:
        return
    for feature in sorted({*fitted.column_types, *given.column_types} - {*fitted.withheld()}):
        both_are_numbers = fitted[feature].kind == given[feature].kind == "numbers"
        if fitted[feature] != given[feature] and not both_are_numbers:
            raise ValueError(
                f"Column {fitted.label(feature)!r} of this BinnedTable was read with another "
                "type, other categories or another unit than during fit. Pass the raw rows, or "
                "bin all rows once and index that table for both fit and predict."
            )
