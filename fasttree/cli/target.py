"""The target, weights, groups and times as arrays, and the task that the target sets."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.cli.options import Task
from fasttree.data.files import FileColumn
from fasttree.data.files.file_column import some_of
from fasttree.data.numeric import EXACT_LIMIT, as_objects
from fasttree.data.target_columns import Labels
from fasttree.data.times import TIME_KINDS
from fasttree.display.strings import counted
from fasttree.training.pools import read_groups

_FEW_CLASSES = 20
_ROWS_TRIED_FIRST = 4096


class Target(NamedTuple):
    """`values` has (n_rows,) for each target. `reason` is why the task was inferred, or a unit."""

    values: tuple[Any, ...]
    task: Task
    reason: str


class Outcomes(NamedTuple):
    """The targets, the weights and the groups of some rows."""

    targets: tuple[Any, ...]
    weights: np.ndarray | None
    groups: np.ndarray | None

    @property
    def n_rows(self) -> int:
        return len(self.targets[0])

    def as_y(self) -> Any:
        """The targets as a fit takes them. In a table, each column of labels keeps its type."""
        if len(self.targets) == 1:
            return self.targets[0]
        if self.targets[0].dtype.kind == "f":
            return np.column_stack(self.targets)
        return pa.table({str(n): np.asarray(labels) for n, labels in enumerate(self.targets)})

    def take(self, mask: np.ndarray) -> "Outcomes":
        weights, groups = (None if column is None else column[mask] for column in self[1:])
        return Outcomes(tuple(target[mask] for target in self.targets), weights, groups)


def _as_labels(cells: Any) -> Any:
    """Text stays as codes, so that no row needs an object."""
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy()
        if not (numbers % 1).any() and np.abs(numbers).max() <= EXACT_LIMIT:
            return numbers.astype(np.int64)
        cells = cells.cast(pa.string()).dictionary_encode()  # Estimators take no fractions.
    if not pa.types.is_dictionary(cells.type):
        return cells.to_numpy()
    coded = cells.unify_dictionaries().combine_chunks()
    if coded.type.value_type != pa.string():
        return _as_labels(cells.cast(coded.type.value_type))
    return Labels(coded.indices.to_numpy(), as_objects(coded.dictionary.to_pylist()))


def _as_numbers(cells: Any, column: FileColumn) -> tuple[np.ndarray, str]:
    if column.kind == "times of day":
        return cells.cast(pa.time64("ns")).cast(pa.int64()).to_numpy() / 1e9, "in seconds"
    if column.kind == "durations":
        return cells.to_numpy() / np.timedelta64(1, "s"), "in seconds"
    if column.kind == "dates":
        days = (cells.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return days, "in days since 1970"
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if not pa.types.is_string(cells.type):
        return cells.to_numpy().astype(np.float64, copy=False), ""
    texts = some_of(cells[:_ROWS_TRIED_FIRST].unique().to_pylist(), 4)
    raise ValueError(f"Regression needs numbers, but {column.name!r} holds text: {texts}.")


def _infer(cells: Any, column: FileColumn) -> tuple[Task, str]:
    name = repr(column.name)
    if column.kind in TIME_KINDS:
        return Task.REGRESSION, f"since {name} holds {column.kind}"
    if column.kind == "numbers":
        for some in (cells[:_ROWS_TRIED_FIRST], cells):  # Most targets show at once.
            distinct = some.unique().to_numpy()
            if len(distinct) > _FEW_CLASSES or (distinct % 1).any():
                what = "fractions" if (distinct % 1).any() else f"over {_FEW_CLASSES} values"
                return Task.REGRESSION, f"since {name} has {what} (or give --task classification)"
        numbers = counted(len(distinct), "whole number")
        return Task.CLASSIFICATION, f"since {name} has {numbers} (or give --task regression)"
    n_classes = len(cells.unique())
    if n_classes > max(_FEW_CLASSES, len(cells) / 2):
        raise ValueError(
            f"The target {name} holds {n_classes:,} different texts, such as "
            f"{some_of(cells[:5].to_pylist(), 4)}. Make them numbers, or give "
            "--task classification."
        )
    return Task.CLASSIFICATION, f"since {name} has {n_classes:,} categories"


def read_targets(table: Any, columns: list[FileColumn], asked: Task | None) -> Target:
    """The targets among the columns of an Arrow `table`. They are classes only if all can be."""
    for column in columns:
        cells = table[column.name]
        _check_complete(cells, column, "targets")
        if pa.types.is_floating(cells.type) and pc.any(pc.is_inf(cells)).as_py():
            raise ValueError(f"The target {column.name!r} holds an infinite value.")
        if all(len(some.unique()) == 1 for some in (cells[:_ROWS_TRIED_FIRST], cells)):
            raise ValueError(f"The target {column.name!r} has the same value in every row.")
    choices = [(asked, "")] if asked else [_infer(table[c.name], c) for c in columns]
    task, reason = max(choices, key=lambda choice: choice[0] is Task.REGRESSION)
    if task is Task.CLASSIFICATION:
        return Target(tuple(_as_labels(table[c.name]) for c in columns), task, reason)
    numbers, units = zip(*(_as_numbers(table[c.name], c) for c in columns), strict=True)
    return Target(numbers, task, ", ".join(filter(None, [*dict.fromkeys(units), reason])))


def read_weights(cells: Any, column: FileColumn) -> np.ndarray:
    if column.kind not in ("numbers", "booleans"):
        raise ValueError(f"The weights {column.name!r} must be numbers, but are {column.kind}.")
    weights = cells.cast(pa.float64(), safe=False).to_numpy()
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        found = "no value" if np.isnan(weights[bad[0]]) else weights[bad[0]]
        raise ValueError(
            f"The weights {column.name!r} must be finite and at least 0, but row {bad[0] + 1:,} of "
            f"those with a target has {found}."
        )
    return weights


def _check_complete(cells: Any, column: FileColumn, role: str) -> None:
    if (row := pc.index(pc.is_null(cells, nan_is_null=True), True).as_py()) >= 0:
        raise ValueError(
            f"The {role} {column.name!r} have no value in row {row + 1:,} of those with a target."
        )


def read_group_numbers(cells: Any, column: FileColumn) -> np.ndarray:
    _check_complete(cells, column, "groups")
    return read_groups(cells.to_numpy(), len(cells))


def read_times(cells: Any, column: FileColumn) -> np.ndarray:
    """(n_rows,) numbers that are in the order of the times."""
    _check_complete(cells, column, "times")
    if column.kind == "ordered categories":
        levels = pa.array(column.levels, cells.type.value_type)
        return pc.index_in(cells.cast(levels.type), levels).to_numpy()
    if column.kind in TIME_KINDS:  # As integers, they keep every nanosecond.
        return cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64()).to_numpy()
    if column.kind != "numbers":
        raise ValueError(
            f"--time needs dates or numbers, but {column.name!r} holds {column.kind}. "
            "Give --date-format, or list its categories with --ordered."
        )
    return cells.to_numpy()


def cell_text(cells: Any, row: int) -> str:
    """One cell of an Arrow column, without the zeros that follow a time's whole seconds."""
    text = cells.slice(row, 1).cast(pa.string())[0].as_py()
    return re.sub(r"(:\d\d)\.0+(?!\d)", r"\1", text)


def name_classes(option: str, given: dict[str, float], labels: Any) -> dict[Any, float]:
    """The values of an `option`, by the labels that their keys spell."""
    classes = labels.values if isinstance(labels, Labels) else np.unique(labels)
    by_text = {str(label): label for label in classes.tolist()}
    if classes.dtype.kind == "b":
        by_text |= {"false": False, "true": True}
    by_label = {}
    known = some_of(list(by_text), 10)
    for text, value in given.items():
        label = by_text.get(text, by_text.get(text.removeprefix("+")))
        if label is None:
            raise ValueError(f"{option} names {text!r}; the classes are {known}.")
        by_label[label] = value
    return by_label
