"""Columns that are set aside from the features, to be targets or weights."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.data.columns import Column, give_type
from fasttree.data.levels import LevelColumn
from fasttree.data.times import TimeColumn
from fasttree.data.values import as_objects, is_missing, read_column


@dataclass(frozen=True)
class Labels:
    """A vector of text or categories, without an object for each row. `np.asarray` spells it out.

    codes   (n_rows,) int32, positions in `values`, or -1 if missing
    values  (n_values,) object, distinct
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
        return np.asarray(as_objects([*self.values, None])[self.codes], dtype or object)

    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """As pandas' method: the codes, and only those values that some row holds."""
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes] = True
        if used[:-1].all():
            return self.codes, self.values
        numbers = np.append(used[:-1].cumsum() - 1, -1).astype(np.int32)
        return numbers[self.codes], self.values[used[:-1]]


Vector = np.ndarray | Labels


def as_names(names: Any, parameter: str) -> list[str]:
    """One column name, several or None, as a list."""
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(listed, Collection) or not all(isinstance(name, str) for name in listed):
        raise ValueError(f"{parameter} must be a column's name or a list of names: {names!r:.80}.")
    return list(dict.fromkeys(listed))


def other_names(labels: Sequence[Any], names: Iterable[str]) -> list[Any]:
    """The `labels` without `names`, each of which must be among them."""
    for name in (names := list(names)):
        if name not in labels:
            raise ValueError(f"X has no column {name!r}. It has {list(labels)!r:.400}.")
    return [label for label in labels if label not in names]


class Gatherer:
    """Joins the batches of a column, which all have one type. `room` is the rows to expect."""

    def __init__(self, name: str, room: int) -> None:
        self._name = name
        self._room = room
        self._n_rows = 0
        self._cells: np.ndarray | None = None
        self._codes: dict[Any, int] | None = None  # Of each value, if the cells are codes.

    def _read(self, column: Column) -> np.ndarray:
        column = give_type(column, self._name)
        if isinstance(column, TimeColumn):
            return column.ticks.view(f"{'M' if column.kind == 'dates' else 'm'}8[{column.unit}]")
        if isinstance(column, LevelColumn):
            codes = self._codes = self._codes or {}
            own = [-1 if is_missing(v) else codes.setdefault(v, len(codes)) for v in column.values]
            return np.fmax(column.through(np.array(own, np.float64))[:], -1).astype(np.int32)
        cells = column[:]
        is_integer = type(cells) is np.ndarray and cells.dtype.kind in "iu"  # Labels may be huge.
        return cells if is_integer else read_column(cells, slice(None), self._name)

    def add(self, column: Column, n_rows: int) -> None:
        cells = self._read(column)
        rows = slice(self._n_rows, self._n_rows + n_rows)
        dtype = cells.dtype if self._cells is None else np.result_type(self._cells, cells)
        if self._cells is None or dtype != self._cells.dtype or rows.stop > len(self._cells):
            # Room that is never written takes no memory.
            self._room = self._room if rows.stop <= self._room else 2 * rows.stop
            kept = self._cells
            self._cells = np.empty(self._room, dtype)
            if kept is not None:
                self._cells[: rows.start] = kept[: rows.start]
        self._cells[rows], self._n_rows = cells, rows.stop

    def finish(self) -> Vector:
        cells = np.empty(0, np.int32) if self._cells is None else self._cells[: self._n_rows]
        return cells if self._codes is None else Labels(cells, as_objects(list(self._codes)))
