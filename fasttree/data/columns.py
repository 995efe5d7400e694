"""What a column means at fit time, and how a later column is read with that meaning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.data.levels import LevelColumn, Levels, factorize, factorize_objects, kind_of
from fasttree.data.times import TIME_KINDS, TimeColumn, Times, times_from_array, times_from_objects
from fasttree.data.values import (
    NumberColumn,
    Piecewise,
    as_objects,
    check_numeric,
    is_missing,
    objects_to_floats,
)

# An array holds numbers, objects or fixed-width text, and only numbers and text may be masked.
Column = NumberColumn | LevelColumn | TimeColumn

_NONE = np.array(None)
_TEXT_KINDS = ("text", "bytes")


@dataclass(frozen=True)
class Numbers:
    """`untyped`: the column held no value and had no type, so nothing counts as retyping it."""

    untyped: bool = False
    kind = "numbers"


ColumnType = Numbers | Levels | Times
NUMBERS = Numbers()
UNTYPED = Numbers(untyped=True)


def open_vector(cells: np.ndarray, label: Any) -> Column:
    """A NumPy vector of any type, perhaps masked."""
    if cells.dtype.kind in "Mm":
        return times_from_array(cells, label)
    if cells.dtype.kind in "OT":
        objects = np.ma.getdata(cells).astype(object, copy=False)
        return (
            objects
            if not np.ma.is_masked(cells)
            else np.where(np.ma.getmask(cells), _NONE, objects)
        )
    if cells.dtype.kind not in "US":
        check_numeric(cells.dtype, label)
    return cells


def holds(column: Column, dtype_kinds: str) -> bool:
    return isinstance(column, np.ndarray | Piecewise) and column.dtype.kind in dtype_kinds


def as_levels(column: NumberColumn | LevelColumn, label: Any) -> LevelColumn:
    if isinstance(column, LevelColumn):
        return column
    return factorize_objects(column[:], label) if holds(column, "O") else factorize(column[:])


def _examples(values: list[Any]) -> dict[str, Any]:
    """A value of each kind that there is."""
    types = set(map(type, values))
    firsts = (next((v for v in values if type(v) is t and _counts(v)), None) for t in types)
    return {kind_of(value): value for value in firsts if value is not None}


def _counts(value: Any) -> bool:
    return isinstance(value, np.ndarray) or not is_missing(value)


def give_type(column: Column, label: Any) -> Column:
    """A column of objects as what they are, and any other column as it is."""
    if not isinstance(column, np.ndarray) or not holds(column, "O"):
        return column
    examples = _examples(column.tolist())
    if examples and not any(kind in examples for kind in (*_TEXT_KINDS, *TIME_KINDS)):
        return objects_to_floats(column, label)
    levels = factorize_objects(column, label)
    if len(examples) > 1:
        found = " and ".join(f"{kind} such as {examples[kind]!r:.40}" for kind in sorted(examples))
        raise ValueError(
            f"Column {label!r} of X holds {found}. Give it one type, or name it in "
            "categorical_features when fitting."
        )
    return times_from_objects(levels, label) if examples.keys() & TIME_KINDS else levels


def _parse(texts: list[Any]) -> np.ndarray | None:
    """The numbers that the texts spell, if all of them do."""
    try:
        return as_objects([None if is_missing(text) else _parse_number(text) for text in texts])
    except ValueError:
        return None


def _parse_number(text: Any) -> int | float:
    return int(text) if text.isdigit() else float(text)


def _as_numbers(column: Column, label: Any) -> NumberColumn | str:
    """The numbers of a column that is not of objects, or else words for what it holds."""
    if isinstance(column, TimeColumn):
        return column.kind
    if holds(column, "US"):  # NumPy turns the numbers into text if any column is text.
        column = as_levels(column, label)
        if (parsed := _parse(column.values)) is not None:
            return column.through(objects_to_floats(parsed, label))
    if not isinstance(column, LevelColumn):
        return column
    for value in column.present():
        if kind_of(value) != "numbers":
            return f"{kind_of(value)} such as {value!r:.40}"
    values = [value if kind_of(value) == "numbers" else None for value in column.values]
    return column.through(objects_to_floats(as_objects(values), label))


def is_empty(column: Column, label: Any) -> bool:
    present = column if isinstance(column, TimeColumn) else as_levels(column, label)
    return not len(present.present())


def no_numbers(n_rows: int) -> np.ndarray:
    return np.broadcast_to(np.float32(np.nan), n_rows)


def learn(
    column: Column, label: Any, categorical: bool | None, most_levels: int, in_frame: bool
) -> tuple[ColumnType, NumberColumn]:
    """A training column's meaning and numbers. With `categorical` None its type decides."""
    if not categorical:
        column = give_type(column, label)
    if isinstance(column, TimeColumn):
        if categorical:
            raise ValueError(
                f"Column {label!r} of X holds {column.kind}, which split by their order. Leave it "
                "out of categorical_features, or convert it to text."
            )
        times = Times.of(column, label)
        return times, times.read(column, label)
    if isinstance(column, LevelColumn) and not categorical:
        if column.ordered:
            levels = Levels.in_order(column)
            return levels, levels.read(column, label)
        if not column.declared and all(map(is_missing, column.values)):
            return UNTYPED, no_numbers(len(column.codes))
    is_typed_so = isinstance(column, LevelColumn) or holds(column, "US")
    if categorical or (categorical is None and is_typed_so):
        column = as_levels(column, label)
        if not categorical and not in_frame and _parse(column.values) is not None:
            raise ValueError(
                f"Column {label!r} of X holds text such as {column.present()[0]!r:.40}, which may "
                "be numbers or categories. Convert it, or give categorical_features."
            )
        levels = Levels.by_frequency(column, most_levels)
        return levels, levels.read(column, label)
    numbers = _as_numbers(column, label)
    if isinstance(numbers, str):
        raise ValueError(
            f"Column {label!r} of X holds {numbers}, but categorical_features leaves it out. Name "
            "it there, convert it to numbers or drop it."
        )
    return NUMBERS, numbers


def read(column: Column, label: Any, column_type: ColumnType, n_rows: int) -> NumberColumn:
    """A column's numbers, with the meaning that they had at fit time."""
    if isinstance(column_type, Levels) and not isinstance(column, TimeColumn):
        return column_type.read(as_levels(column, label), label)
    column = give_type(column, label)
    found = _as_numbers(column, label)
    if isinstance(column_type, Numbers) and not isinstance(found, str):
        return found
    if (
        isinstance(column_type, Times)
        and isinstance(column, TimeColumn)
        and found == column_type.kind
    ):
        return column_type.read(column, label)
    if column_type == UNTYPED or is_empty(column, label):
        return no_numbers(n_rows)
    raise retyped(label, found if isinstance(found, str) else "numbers", column_type)


def retyped(label: Any, content: str, column_type: ColumnType) -> ValueError:
    return ValueError(
        f"Column {label!r} of X holds {content}, but it held {column_type.kind} during fit. "
        "Give it the type that it had."
    )
