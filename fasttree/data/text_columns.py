"""Read the text columns of frames, lists and arrays as the cells of a file are read.

The rules are those of `fasttree.data.files`, which sees each distinct text once. It is imported
only where a column may need it, since Arrow is slow to import.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.data.cell_format import CellFormat, missing_numbers
from fasttree.data.column_types import Column, as_level_column, has_dtype, resolve_objects
from fasttree.data.dataframes import open_arrow_column
from fasttree.data.inputs import Input
from fasttree.data.levels import LevelColumn, Levels
from fasttree.data.numeric import NumberColumn, is_missing, read_column
from fasttree.data.schema import Schema
from fasttree.data.times import NAT, TimeColumn

_DIGIT = re.compile("[0-9]")
_REMEDY = (
    "Convert such a column to numbers or dates yourself. To split it as categories, fit with a "
    "categorical dtype or name it in categorical_features."
)


def encode_text(column: Column, label: Any) -> Column:
    """A column of text as a `LevelColumn`. Other objects become numbers or times."""
    if isinstance(column, np.ndarray) and has_dtype(column, "US"):
        return as_level_column(column, label)
    return resolve_objects(column, label)


def _texts_of(column: LevelColumn) -> list[str | None] | None:
    """`column.values`, with None for missing and unused ones. None if a row holds no text."""
    texts: list[str | None] = []
    for value, n_rows in zip(column.values, column.value_counts().tolist(), strict=True):
        if n_rows and isinstance(value, str | bytes):
            texts.append(value if isinstance(value, str) else value.decode("latin-1"))
        elif n_rows and not is_missing(value):
            return None
        else:
            texts.append(None)
    return texts


def _as_arrow(texts: list[Any]) -> Any:
    import pyarrow as pa

    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # Python's text may hold lone surrogates, but Arrow's may not.
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def _cite(cells: Any, position: Any) -> str:
    return repr(str(cells[int(position)].as_py())[:40])


def infer_formats(columns: Mapping[int, LevelColumn], untyped: Schema) -> dict[int, CellFormat]:
    """The format of each of these features that spells numbers or times.

    One error names all that could mean two things. Other text stays exactly as it is.
    """
    texts_of = {
        feature: texts
        for feature, column in columns.items()
        if (texts := _texts_of(column)) and _DIGIT.search("".join(filter(None, texts)))
    }
    if not texts_of:
        return {}
    from fasttree.data.files.cell_errors import CellError, raise_together
    from fasttree.data.files.infer import ColumnInference, DecimalHints
    from fasttree.data.files.options import Reading

    reading = Reading()
    inferences = {feature: ColumnInference(untyped.label(feature), reading) for feature in texts_of}
    for feature, inference in inferences.items():
        inference.add(_as_arrow(texts_of[feature]), _cite, columns[feature].value_counts())
    hints = DecimalHints.of(inferences.values(), given=None, expects_commas=False)
    formats = {}
    causes = []
    for feature, inference in inferences.items():
        try:
            cell_format = inference.result(hints).cell_format
        except CellError as error:
            causes.append(ValueError(error.cause))
            continue
        if cell_format and cell_format.kind not in ("categories", "booleans"):
            formats[feature] = cell_format
    raise_together(causes, _REMEDY)
    return formats


def with_formats(source: Input, schema: Schema) -> Input:
    """X with its columns read as in the fit of `schema`. For a sparse or GPU X, see conform.py."""
    open_columns = source.open_columns
    if not (open_columns and schema.cell_formats):
        return source

    def open_and_read() -> list[Column]:
        return [read_cells(column, f, schema) for f, column in enumerate(open_columns())]

    numbers = None if schema.has_missing_numbers else source.numbers
    return source._replace(numbers=numbers, open_columns=open_and_read)


def read_cells(column: Column, feature: int, schema: Schema) -> Column:
    """Apply a feature's format, if it has one. A column that it does not suit is left as it is."""
    cell_format = schema.cell_formats.get(feature)
    if cell_format is None or isinstance(column, TimeColumn):
        return column
    label = schema.label(feature)
    column_type = schema[feature]
    if cell_format.kind == "categories":
        if isinstance(column_type, Levels) and not column_type.is_withheld:
            return _tidy_levels(as_level_column(column, label), column_type, cell_format, label)
        return column
    column = encode_text(column, label)
    if isinstance(column, LevelColumn):
        return _parse_levels(column, cell_format, label) if cell_format.trimmed else column
    has_markers = cell_format.kind == "numbers" and missing_numbers(cell_format.missing)
    if has_markers and not isinstance(column, TimeColumn) and has_dtype(column, "iuf"):
        return _null_markers(column, cell_format, label)
    return column


def _convert(cells: Any, cell_format: CellFormat, label: Any) -> Any:
    from fasttree.data.files.cell_errors import CellError
    from fasttree.data.files.convert import convert_cells
    from fasttree.data.files.file_column import fitted_column

    column = fitted_column(label, cell_format)
    try:
        return convert_cells(cells, column, _cite)
    except CellError as error:
        raise ValueError(f"{error.cause} {_REMEDY}") from None


def _tidy_levels(
    column: LevelColumn, levels: Levels, cell_format: CellFormat, label: Any
) -> LevelColumn:
    values = list(column.values)
    unknown = [
        i for i, value in enumerate(values) if isinstance(value, str) and not levels.has_name(value)
    ]
    if not unknown:
        return column
    tidied = _convert(_as_arrow([values[i] for i in unknown]), cell_format, label)
    for position, text in zip(unknown, tidied.dictionary_decode().to_pylist(), strict=True):
        values[position] = text
    return replace(column, values=values)


def _parse_levels(column: LevelColumn, cell_format: CellFormat, label: Any) -> Column:
    import pyarrow as pa

    if (texts := _texts_of(column)) is None:
        return column
    values = _convert(_as_arrow(texts), cell_format, label)
    if cell_format.kind in ("numbers", "booleans"):
        return column.map_values(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
    times = open_arrow_column(pa.chunked_array([values]), label)
    assert isinstance(times, TimeColumn)
    return replace(times, ticks=column.map_values(times.ticks, NAT)[:])


def _null_markers(column: NumberColumn, cell_format: CellFormat, label: Any) -> np.ndarray:
    import pyarrow as pa

    numbers = pa.array(read_column(column, slice(None), label))
    return _convert(numbers, cell_format, label).to_numpy(zero_copy_only=False)
