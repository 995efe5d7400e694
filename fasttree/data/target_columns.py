"""Columns of X that are not features, but targets or weights."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.data.column_types import Column, resolve_objects
from fasttree.data.levels import LevelColumn
from fasttree.data.numeric import as_objects, is_missing, read_column
from fasttree.data.times import TimeColumn


@dataclass(frozen=True)
class Labels:
    """A dictionary-encoded vector of text or categories. `np.asarray` gives an object per row.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,), dtype int32
        Positions in `values`, or -1 where missing.
    values : ndarray of shape (n_values,), dtype object
        Distinct.
    """

    codes: np.ndarray
    values: np.ndarray
    dtype = np.dtype(object)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        selected = Labels(self.codes[rows], self.values)
        return selected if selected.shape else np.asarray(selected).item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        by_code = as_objects([*self.values, None])  # The code -1 takes the last entry.
        return np.asarray(by_code[self.codes], dtype or object)

    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes, and only those values that some row holds, as pandas' method returns them."""
        is_used = np.zeros(len(self.values) + 1, bool)
        is_used[self.codes] = True
        is_used = is_used[:-1]  # Without the entry of the code -1.
        if is_used.all():
            return self.codes, self.values
        new_codes = np.append(is_used.cumsum() - 1, -1).astype(np.int32)
        return new_codes[self.codes], self.values[is_used]


Vector = np.ndarray | Labels


def as_names(names: Any, parameter: str) -> list[str]:
    """One column name, several or None, as a list without repeats."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{parameter} must be a column's name or a list of names: {names!r:.80}.")
    return list(dict.fromkeys(names))


def names_without(labels: Sequence[Any], names: Iterable[str]) -> list[Any]:
    """The `labels` without `names`. Raises if one of `names` is not among them."""
    names = dict.fromkeys(names)
    distinct_labels = set(labels)
    for name in names:
        if name not in distinct_labels:
            raise ValueError(f"X has no column {name!r}. It has {list(labels)!r:.400}.")
    return [label for label in labels if label not in names]


class VectorBuilder:
    """Joins the batches of a column, which all have one type, into a `Vector`."""

    def __init__(self, name: str, expected_rows: int) -> None:
        self._name = name
        self._capacity = expected_rows
        self._n_rows = 0
        self._cells: np.ndarray | None = None
        self._code_of: dict[Any, int] | None = None  # Set if the cells are the codes of levels.

    def add(self, column: Column, n_rows: int) -> None:
        cells = self._convert(column)
        start = self._n_rows
        stop = start + n_rows
        dtype = cells.dtype if self._cells is None else np.result_type(self._cells, cells)
        if self._cells is None or dtype != self._cells.dtype or stop > len(self._cells):
            if stop > self._capacity:
                self._capacity = 2 * stop  # Capacity that is never written takes no memory.
            old_cells = self._cells
            self._cells = np.empty(self._capacity, dtype)
            if old_cells is not None:
                self._cells[:start] = old_cells[:start]
        self._cells[start:stop] = cells
        self._n_rows = stop

    def finish(self) -> Vector:
        cells = np.empty(0, np.int32) if self._cells is None else self._cells[: self._n_rows]
        if self._code_of is None:
            return cells
        return Labels(cells, as_objects(list(self._code_of)))

    def _convert(self, column: Column) -> np.ndarray:
        column = resolve_objects(column, self._name)
        if isinstance(column, TimeColumn):
            numpy_type = "datetime64" if column.kind == "dates" else "timedelta64"
            return column.ticks.view(f"{numpy_type}[{column.unit}]")
        if isinstance(column, LevelColumn):
            return self._encode_levels(column)
        cells = column[:]
        # Integers stay as they are: class labels may be too large for float64.
        if type(cells) is np.ndarray and cells.dtype.kind in "iu":
            return cells
        return read_column(cells, slice(None), self._name)

    def _encode_levels(self, column: LevelColumn) -> np.ndarray:
        """Translate a batch's codes into codes that hold for all batches."""
        if self._code_of is None:
            self._code_of = {}
        code_of = self._code_of
        value_codes = [
            -1 if is_missing(value) else code_of.setdefault(value, len(code_of))
            for value in column.values
        ]
        row_codes = column.map_values(np.array(value_codes, np.float64))[:]
        return np.fmax(row_codes, -1).astype(np.int32)  # NaN becomes -1.
