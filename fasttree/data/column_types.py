"""Infer a column's type at fit time, and read a later column as that type.

A `Column` is data as the user gave it. A `ColumnType` says how such data becomes numbers.
"""

from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from fasttree.data.levels import (
    LevelColumn,
    LevelLimits,
    Levels,
    factorize,
    factorize_objects,
    kind_of,
)
from fasttree.data.numeric import (
    LazyColumn,
    NumberColumn,
    as_objects,
    check_numeric,
    is_missing,
    objects_to_floats,
)
from fasttree.data.times import TIME_KINDS, TimeColumn, Times, times_from_array, times_from_objects

# Here an ndarray holds numbers, objects or fixed-width text. Only numbers and text may be masked.
Column = NumberColumn | LevelColumn | TimeColumn

_Selectable = TypeVar("_Selectable", bound=np.ndarray | LevelColumn | TimeColumn)

_NONE = np.array(None)
_TEXT_KINDS = ("text", "bytes")


@dataclass(frozen=True)
class Numbers:
    """The type of a column of plain numbers.

    Attributes
    ----------
    untyped : bool
        The training column had neither values nor a type, so a later column may have any type.
    """

    untyped: bool = False
    kind = "numbers"


ColumnType = Numbers | Levels | Times
NUMBERS = Numbers()
UNTYPED = Numbers(untyped=True)


def infer_column(
    column: Column,
    label: Any,
    categorical: bool | None,
    limits: LevelLimits,
    counted: np.ndarray | None = None,
) -> tuple[ColumnType, NumberColumn]:
    """Infer the type of a training column, and convert the column to numbers.

    Parameters
    ----------
    categorical : bool or None
        Whether `categorical_features` selects the column. With None, its dtype decides.
    limits : LevelLimits
        Which levels an unordered categorical column keeps apart.
    counted : ndarray of shape (n_rows,), dtype bool, optional
        As in `Table`.
    """
    if not categorical:
        column = resolve_objects(column, label)
    if isinstance(column, TimeColumn):
        if categorical:
            raise ValueError(
                f"Column {label!r} of X holds {column.kind}, which split by their order. Leave it "
                "out of categorical_features, or convert it to text."
            )
        times = Times.of(counted_part(column, counted), label)
        return times, times.read(column, label)
    if isinstance(column, LevelColumn) and not categorical:
        if column.ordered:
            levels = Levels.in_order(column)
            return levels, levels.read(column, label, check=False)
        if not column.declared and all(map(is_missing, column.values)):
            return UNTYPED, all_missing(len(column.codes))
    if is_read_as_levels(column, categorical):
        column = as_level_column(column, label)
        levels = Levels.by_frequency(counted_part(column, counted), limits)
        return levels, levels.read(column, label, check=False)
    numbers = _numbers_or_description(column, label)
    if isinstance(numbers, str):
        raise ValueError(
            f"Column {label!r} of X holds {numbers}, but categorical_features leaves it out. Name "
            "it there, convert it to numbers or drop it."
        )
    return NUMBERS, numbers


def counted_part(column: _Selectable, counted: np.ndarray | None) -> _Selectable:
    """The rows of a column that count."""
    return column if counted is None else cast(_Selectable, column[counted])


def conform_column(
    column: Column, label: Any, column_type: ColumnType, n_rows: int, check_levels: bool = True
) -> NumberColumn:
    """Convert a column to numbers in the same way as the training column of `column_type`."""
    if isinstance(column_type, Levels) and not isinstance(column, TimeColumn):
        return column_type.read(as_level_column(column, label), label, check_levels)
    column = resolve_objects(column, label)
    if isinstance(column_type, Times) and isinstance(column, LevelColumn):
        # Parquet stores categories of times as plain times, so a frame may differ from its file.
        kinds = {kind_of(value) for value in column.values if not is_missing(value)}
        column = times_from_objects(column, label) if kinds == {column_type.kind} else column
    content = _numbers_or_description(column, label)
    if isinstance(column_type, Numbers) and not isinstance(content, str):
        return content
    if (
        isinstance(column_type, Times)
        and isinstance(column, TimeColumn)
        and column.kind == column_type.kind
    ):
        return column_type.read(column, label)
    # The types differ. That is harmless only if one of the two columns has no values.
    if column_type == UNTYPED or is_empty(column, label):
        return all_missing(n_rows)
    description = content if isinstance(content, str) else "numbers"
    raise changed_type_error(label, description, column_type)


def changed_type_error(label: Any, content: str, column_type: ColumnType) -> ValueError:
    return ValueError(
        f"Column {label!r} of X holds {content}, but it held {column_type.kind} during fit. "
        "Give it the type that it had."
    )


def column_from_array(cells: np.ndarray, label: Any) -> Column:
    """Wrap a NumPy vector of any dtype, which may be masked."""
    if cells.dtype.kind in "Mm":
        return times_from_array(cells, label)
    if cells.dtype.kind in "OT":
        objects = np.ma.getdata(cells).astype(object, copy=False)
        if np.ma.is_masked(cells):
            return np.where(np.ma.getmask(cells), _NONE, objects)
        return objects
    if cells.dtype.kind not in "US":
        check_numeric(cells.dtype, label)
    return cells


def has_dtype(column: Column, dtype_kinds: str) -> bool:
    return isinstance(column, np.ndarray | LazyColumn) and column.dtype.kind in dtype_kinds


def is_read_as_levels(column: Column, categorical: bool | None) -> bool:
    """Whether a column is categorical: by the user's choice or, if that is None, by its dtype."""
    if categorical is not None:
        return categorical
    return isinstance(column, LevelColumn) or has_dtype(column, "US")


def as_level_column(column: NumberColumn | LevelColumn, label: Any) -> LevelColumn:
    if isinstance(column, LevelColumn):
        return column
    if has_dtype(column, "O"):
        return factorize_objects(column[:], label)
    return factorize(column[:])


def is_empty(column: Column, label: Any, counted: np.ndarray | None = None) -> bool:
    """Whether every row that counts is missing."""
    if not isinstance(column, TimeColumn):
        column = as_level_column(column, label)
    return not len(counted_part(column, counted).present())


def is_without_values(column_type: ColumnType | None) -> bool:
    """Whether the training column held nothing from which to tell what a later one should hold."""
    if isinstance(column_type, Levels):
        return not (column_type.names or column_type.n_rare or column_type.ordered)
    return column_type == UNTYPED


def all_missing(n_rows: int) -> np.ndarray:
    """A column of NaN that takes no memory."""
    return np.broadcast_to(np.float32(np.nan), n_rows)


def resolve_objects(column: Column, label: Any) -> Column:
    """Convert a column of objects to numbers, levels or times. Any other is returned as it is."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "O":
        return column
    examples = _example_of_each_kind(column.tolist())
    if examples and not any(kind in examples for kind in (*_TEXT_KINDS, *TIME_KINDS)):
        return objects_to_floats(column, label)
    level_column = factorize_objects(column, label)
    if len(examples) > 1:
        kinds = " and ".join(f"{kind} such as {examples[kind]!r:.40}" for kind in sorted(examples))
        raise ValueError(
            f"Column {label!r} of X holds {kinds}. Give it one type, or name it in "
            "categorical_features when fitting."
        )
    if examples.keys() & TIME_KINDS:
        return times_from_objects(level_column, label)
    return level_column


def _example_of_each_kind(values: list[Any]) -> dict[str, Any]:
    examples = {}
    for value_type in set(map(type, values)):
        for value in values:
            if type(value) is not value_type:
                continue
            if isinstance(value, np.ndarray) or not is_missing(value):  # That fails on an array.
                examples[kind_of(value)] = value
                break
    return examples


def _parse_numbers(texts: list[Any]) -> np.ndarray | None:
    """The texts as an object array of numbers, or None if one of them is no number."""
    try:
        return as_objects([None if is_missing(text) else _parse_number(text) for text in texts])
    except ValueError:
        return None


def _parse_number(text: Any) -> int | float:
    return int(text) if text.isdigit() else float(text)


def _numbers_or_description(column: Column, label: Any) -> NumberColumn | str:
    """The numbers in a column, or else words for what it holds. Objects must have been resolved."""
    if isinstance(column, TimeColumn):
        return column.kind
    if has_dtype(column, "US"):  # NumPy turns the numbers into text if any column is text.
        column = as_level_column(column, label)
        if (parsed := _parse_numbers(column.values)) is not None:
            return column.map_values(objects_to_floats(parsed, label))
    if not isinstance(column, LevelColumn):
        return column
    for value in column.present():
        if kind_of(value) != "numbers":
            return f"{kind_of(value)} such as {value!r:.40}"
    values = [value if kind_of(value) == "numbers" else None for value in column.values]
    return column.map_values(objects_to_floats(as_objects(values), label))
