"""The columns that a model was fitted on, and the checks that later tables have the same."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fasttree.data.columns import NUMBERS, UNTYPED, ColumnType, is_empty, read, retyped
from fasttree.data.inputs import Input, is_collection, names_files, open_input
from fasttree.data.levels import Levels
from fasttree.data.readers import ColumnTable, RecodedTable, Table
from fasttree.data.times import Times
from fasttree.data.values import as_objects

_MOST_NAMES_SHOWN = 5
_CALLER_OF_PREDICT = 6


def _are_names(labels: tuple[Any, ...] | None) -> bool:
    return labels is not None and isinstance(labels[0], str)


@dataclass(frozen=True)
class Schema:
    """`schema[f]` says what the numbers of feature f stand for: `Numbers`, `Levels` or `Times`.

    labels    a frame's column labels, either all or none of them str; None for an array
    meanings  by feature, rising, of those that are not plain numbers
    """

    n_features: int
    labels: tuple[Any, ...] | None = None
    column_types: dict[int, ColumnType] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "meanings" in state:  # Its name in pickle format 2.
            state["column_types"] = state.pop("meanings")
        vars(self).update(state)

    def __getitem__(self, feature: int) -> ColumnType:
        return self.column_types.get(range(self.n_features)[feature], NUMBERS)

    @property
    def names(self) -> np.ndarray | None:
        """(n_features,) object array of str, if the columns have such labels."""
        return as_objects(self.labels) if self.labels and _are_names(self.labels) else None

    def label(self, feature: int) -> Any:
        return self.labels[feature] if self.labels else feature

    def unordered(self) -> dict[int, Levels]:
        """The levels of each feature that splits into subsets."""
        column_types = self.column_types.items()
        return {f: own for f, own in column_types if isinstance(own, Levels) and not own.ordered}

    @property
    def categorical(self) -> np.ndarray:
        """(n_features,) bool, the features of `unordered`."""
        mask = np.zeros(self.n_features, bool)
        if self.column_types:
            mask[list(self.unordered())] = True
        return mask

    def conform(self, X: Any, owner: str) -> Table:
        """X as numbers that mean what they meant at fit time. `owner` names the model in errors."""
        if isinstance(X, Table):
            self.check_columns(X.schema.labels, X.shape[1], owner)
            self._check_meanings(X.schema)
            return X
        source = open_input(X)
        self.check_columns(source.labels, source.shape[1], owner)
        table = source.numbers
        if table is None or self.column_types:
            table = self._read(source)
        table.schema = self
        return table

    def after_warm_start(self, X: Any, table: Table) -> "Schema":
        """The schema once more trees are fitted on X, of which `table` is the conformed form.

        A column that had no values may get numbers. Anything else would be read as missing.
        """
        blank = [f for f, own in self.column_types.items() if own in (UNTYPED, Levels(()))]
        if not blank:
            return self
        is_at_hand = not (isinstance(X, Table) or names_files(X) or is_collection(X))
        open_columns = open_input(X).columns if is_at_hand else None
        given = open_columns() if open_columns else None
        column_types = dict(self.column_types)
        for feature in blank:
            if not np.isnan(table.columns(slice(None), slice(feature, feature + 1))).all():
                del column_types[feature]
            elif given and not is_empty(given[feature], self.label(feature)):
                raise ValueError(
                    f"Column {self.label(feature)!r} of X had no values in the first fit, so "
                    "warm_start has no levels or unit to read it with. Fit without warm_start."
                )
        return replace(self, column_types=column_types)

    def _read(self, source: Input) -> Table:
        if source.columns is not None:
            labels = source.labels or self.labels or range(self.n_features)
            n_rows = source.shape[0]
            columns = [
                read(column, labels[f], self.column_types.get(f, NUMBERS), n_rows)
                for f, column in enumerate(source.columns())
            ]
            return ColumnTable(columns, labels, n_rows)
        assert source.numbers is not None
        levels = {f: own for f, own in self.column_types.items() if isinstance(own, Levels)}
        for feature, column_type in self.column_types.items():
            if isinstance(column_type, Times):
                raise retyped(self.label(feature), "numbers", column_type)
            if feature in levels and levels[feature].is_foreign(0):
                raise levels[feature].retyped(self.label(feature), "numbers")
        return RecodedTable(source.numbers, levels)

    def check_columns(self, labels: tuple[Any, ...] | None, n_features: int, owner: str) -> None:
        """Columns are never matched by position against their labels. In scikit-learn's words."""
        if labels != self.labels:
            had_names = _are_names(self.labels)
            has_names = _are_names(labels)
            if self.labels and labels and had_names == has_names:
                raise ValueError(_describe_mismatch(set(self.labels), set(labels)))
            if had_names or has_names:
                warnings.warn(
                    f"X has feature names, but {owner} was fitted without feature names"
                    if has_names
                    else f"X does not have valid feature names, but {owner} was fitted with "
                    "feature names",
                    stacklevel=_CALLER_OF_PREDICT,
                )
        if n_features != self.n_features:
            raise ValueError(
                f"X has {n_features} features, but {owner} is expecting {self.n_features} "
                "features as input."
            )

    def _check_meanings(self, other: "Schema") -> None:
        if other.column_types is self.column_types:
            return
        for feature in sorted({*self.column_types, *other.column_types}):
            fitted = self[feature]
            given = other[feature]
            if fitted != given and not fitted.kind == given.kind == "numbers":
                raise ValueError(
                    f"Column {self.label(feature)!r} of this BinnedTable was read with another "
                    "type, other levels or another unit than during fit. Pass the raw rows, or "
                    "bin all rows once and index that table for both fit and predict."
                )


def _describe_mismatch(fitted: set[Any], given: set[Any]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", sorted(given - fitted, key=str)),
        ("Feature names seen at fit time, yet now missing:", sorted(fitted - given, key=str)),
    ):
        if len(names) > _MOST_NAMES_SHOWN:
            names[_MOST_NAMES_SHOWN:] = ["..."]
        if names:
            lines += [heading, *(f"- {name}" for name in names)]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
