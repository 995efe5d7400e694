"""Read the rows that a server gets: dicts, or a frame of one row.

A record is a dict from column label to cell. Cells are matched by label, and others are ignored.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from fasttree.data.cell_format import CellFormat
from fasttree.data.column_types import NUMBERS, conform_column
from fasttree.data.levels import Levels
from fasttree.data.numeric import EXACT_LIMIT, NumberColumn, as_objects, read_column
from fasttree.data.schema import Schema
from fasttree.data.table import ArrayTable, ColumnTable, Table
from fasttree.data.text_columns import read_cells
from fasttree.data.times import Times

_MAX_NAMES_LISTED = 5
_MAX_ROWS_READ_BY_CELL = 16  # Each column has a fixed cost, which more rows repay.
_NUMBER_TYPES = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQfd")})
_BOOLEANS = {"false": False, "true": True}
_PLAIN_TYPES = _NUMBER_TYPES | {str, type(None)}


def as_records(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """X as a sequence of records, if it is one record or a list of them."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    # SciPy's DOK matrices are dicts too.
    return [X] if isinstance(X, Mapping) and not hasattr(X, "tocsr") else None


def check_present(labels: Sequence[Any], given: Container[Any], row: str = "The row") -> None:
    if absent := [label for label in labels if label not in given]:
        names = ", ".join(map(repr, absent[:_MAX_NAMES_LISTED]))
        if len(absent) > _MAX_NAMES_LISTED:
            names += ", ..."
        advice = "Give None for a value that is missing."
        if labels == range(len(labels)):
            advice = "The model was fitted without column names, so its keys are positions."
        raise ValueError(f"{row} lacks {names}. {advice}")


def take_cells(records: Sequence[Any], labels: Sequence[Any]) -> list[list[Any]]:
    """For each record, its cells with these labels."""
    rows = []
    for number, record in enumerate(records):
        if not isinstance(record, dict | Mapping):  # The first test is much the quicker.
            raise TypeError(f"Row {number} of X is a {type(record).__name__}, but row 0 is a dict.")
        cells = [record[label] for label in labels if label in record]
        if len(cells) < len(labels):
            check_present(labels, record, f"Row {number}" if len(records) > 1 else "The row")
        rows.append(cells)
    return rows


def _conform_cells(cells: Sequence[Any], feature: int, schema: Schema) -> np.ndarray:
    """Convert one feature's cells, as a frame's column of objects is converted."""
    label = schema.label(feature)
    column = read_cells(as_objects(cells), feature, schema)
    numbers = conform_column(column, label, schema[feature], len(cells))
    return read_column(numbers, slice(None), label)


def _text_format(feature: int, schema: Schema) -> CellFormat:
    """The fit's format of a feature of numbers or times, or the plain one if it read no text."""
    fitted = schema.cell_formats.get(feature)
    if fitted and fitted.trimmed:
        return fitted
    column_type = schema[feature]
    zone = "offsets" if isinstance(column_type, Times) and column_type.zone else None
    is_fine = isinstance(column_type, Times) and column_type.unit == "ns"
    missing = ("", *(fitted.missing if fitted else ()))
    return CellFormat(column_type.kind, missing=missing, zone=zone, nanoseconds=is_fine)


def conform_record_cells(cells: Sequence[Any], feature: int, schema: Schema) -> np.ndarray:
    """Records often come from JSON or a form, so their text may spell any number or time."""
    types = set(map(type, cells))
    if any(issubclass(kind, list | np.ndarray) or hasattr(kind, "to_list") for kind in types):
        raise ValueError(
            f"The value of {schema.label(feature)!r} is a list, but a dict is one row. For several "
            "rows, pass a list of dicts or a frame."
        )
    column_type = schema[feature]
    if column_type == NUMBERS and str in types:
        cells = [_BOOLEANS.get(cell.lower(), cell) if type(cell) is str else cell for cell in cells]
        types = set(map(type, cells))
    is_parsed = column_type == NUMBERS or isinstance(column_type, Times)
    if not (is_parsed and str in types):
        return _conform_cells(cells, feature, schema)
    schema = replace(schema, cell_formats={feature: _text_format(feature, schema)})
    objects = as_objects(cells)
    is_text = np.array([type(cell) is str for cell in cells])
    numbers = np.empty(len(cells))
    for rows in filter(np.any, (is_text, ~is_text)):
        numbers[rows] = _conform_cells(objects[rows].tolist(), feature, schema)
    return numbers


def _read_row(cells: list[Any], schema: Schema, conform: Callable[..., Any]) -> list[Any]:
    """Numbers and known levels need only a look-up. Any other cell goes through `conform`."""
    column_types = schema.column_types
    number_types = frozenset() if schema.has_missing_numbers else _NUMBER_TYPES
    numbers = cells.copy()
    for feature, cell in enumerate(cells):
        column_type = column_types.get(feature)
        if column_type is None:
            if type(cell) in number_types and not (cell > EXACT_LIMIT or cell < -EXACT_LIMIT):
                continue
        elif type(cell) in _PLAIN_TYPES and type(column_type) is Levels:
            numbers[feature] = number = column_type.number_of.get(cell)
            if number is not None:
                continue
            # A saved model knows no level of a column that it never splits.
            if column_type.is_withheld and not column_type.is_other_kind(cell):
                cell = None
        numbers[feature] = np.nan if cell is None else conform([cell], feature, schema)[0]
    return numbers


def _read_by_cell(rows: list[list[Any]], schema: Schema, conform: Callable[..., Any]) -> Table:
    table = ArrayTable(np.array([_read_row(cells, schema, conform) for cells in rows], np.float64))
    table.schema = schema
    return table


def conform_records(schema: Schema, records: Sequence[Any]) -> Table:
    """Read records with a model's schema."""
    labels = schema.labels or range(schema.n_features)
    rows = take_cells(records, labels)
    if len(rows) <= _MAX_ROWS_READ_BY_CELL:
        return _read_by_cell(rows, schema, conform_record_cells)
    by_feature = enumerate(zip(*rows, strict=True))
    columns: list[NumberColumn] = [
        conform_record_cells(cells, feature, schema) for feature, cells in by_feature
    ]
    table = ColumnTable(columns, labels, len(rows))
    table.schema = schema
    return table


def conform_one_row_frame(schema: Schema, X: Any) -> Table | None:
    """Read a frame of one row by its cells. None for any other X, or if a dtype could matter."""
    if is_pandas_dataframe(X) and len(X) == 1:
        labels = X.columns.tolist()
        cells = X.iloc[0].tolist()
    elif is_polars_dataframe(X) and len(X) == 1:
        labels = X.columns
        cells = list(X.row(0))
    else:
        return None
    for name in schema.target_names:
        if name in labels:
            del cells[labels.index(name)]
            labels.remove(name)
    if tuple(labels) != schema.labels or not _PLAIN_TYPES.issuperset(map(type, cells)):
        return None
    # pandas gives a row one type, so a large float may be an integer that it has rounded.
    if any(type(cell) is float and abs(cell) >= EXACT_LIMIT for cell in cells):
        return None
    return _read_by_cell([cells], schema, _conform_cells)
