"""`Schema`: the labels and the types of the columns that a model was fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.data.cell_format import CellFormat, missing_numbers
from fasttree.data.column_types import NUMBERS, ColumnType
from fasttree.data.levels import Levels
from fasttree.data.numeric import as_objects
from fasttree.validation import warn

_MAX_NAMES_SHOWN = 5


def are_names(labels: tuple[Any, ...] | None) -> bool:
    """Whether column labels are feature names. Either all labels are str, or none is."""
    return labels is not None and isinstance(labels[0], str)


@dataclass(frozen=True)
class Schema:
    """A table's columns. `schema[f]` is the type of feature f: `Numbers`, `Levels` or `Times`.

    Attributes
    ----------
    n_features : int
    labels : tuple or None
        A frame's column labels, of which either all or none are str. None for an array.
    column_types : dict of int to Numbers, Levels or Times
        The type of each feature that is not plain numbers, in the order of the features.
    cell_formats : dict of int to CellFormat
        How each feature was read, if it was parsed from text, trimmed or had markers for missing
        values. A feature without an entry was taken as it was stored.
    first_index : int or None
        The index of the first feature, 0 or 1, if the columns came from libsvm files.
    target_names : tuple of str
        The columns of the training table that were targets or weights. Predictions ignore them.
    """

    n_features: int
    labels: tuple[Any, ...] | None = None
    column_types: dict[int, ColumnType] = field(default_factory=dict)
    cell_formats: dict[int, CellFormat] = field(default_factory=dict, compare=False, repr=False)
    first_index: int | None = field(default=None, compare=False, repr=False)
    target_names: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "meanings" in state:  # Its name in pickle format 2.
            state["column_types"] = state.pop("meanings")
        vars(self).update({"cell_formats": {}} | state)

    def __getitem__(self, feature: int) -> ColumnType:
        feature = range(self.n_features)[feature]  # Checks the bounds, and resolves a negative one.
        return self.column_types.get(feature, NUMBERS)

    @property
    def names(self) -> np.ndarray | None:
        """The feature names as an array of dtype object, or None if the labels are not str."""
        return as_objects(self.labels) if self.labels and are_names(self.labels) else None

    @cached_property
    def has_missing_numbers(self) -> bool:
        """Whether a number, such as -999, stands for missing in some feature."""
        return any(missing_numbers(each.missing) for each in set(self.cell_formats.values()))

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether an array of numbers holds just the numbers that trees compare."""
        return not (self.column_types or (self.cell_formats and self.has_missing_numbers))

    def with_targets(self, names: Iterable[str]) -> "Schema":
        """The same, with these among the `target_names`."""
        target_names = tuple(dict.fromkeys((*self.target_names, *names)))
        is_new = self.labels and target_names != self.target_names
        return replace(self, target_names=target_names) if is_new else self

    def label(self, feature: int) -> Any:
        """What messages call a feature: its label, or else its position."""
        return self.labels[feature] if self.labels else feature

    def unordered(self) -> dict[int, Levels]:
        """The levels of each feature that splits into subsets of its levels."""
        return {
            feature: column_type
            for feature, column_type in self.column_types.items()
            if isinstance(column_type, Levels) and not column_type.ordered
        }

    def withheld(self) -> list[int]:
        """The features whose levels a model has left out, since none of its trees splits them."""
        types = self.column_types.items()
        return [feature for feature, each in types if isinstance(each, Levels) and each.is_withheld]

    @property
    def categorical(self) -> np.ndarray:
        """A mask of shape (n_features,) for the features of `unordered`."""
        mask = np.zeros(self.n_features, bool)
        if self.column_types:
            mask[list(self.unordered())] = True
        return mask

    def check_columns(
        self, labels: tuple[Any, ...] | None, n_features: int, model_name: str
    ) -> None:
        """Check a later table's columns against these, with scikit-learn's errors and warnings.

        Columns are never matched by position if their labels disagree.
        """
        if labels != self.labels:
            had_names = are_names(self.labels)
            has_names = are_names(labels)
            if self.labels and labels and had_names == has_names:
                raise ValueError(_describe_mismatch(set(self.labels), set(labels)))
            if has_names:
                warn(f"X has feature names, but {model_name} was fitted without feature names")
            elif had_names:
                warn(
                    f"X does not have valid feature names, but {model_name} was fitted with "
                    "feature names"
                )
        if n_features != self.n_features:
            raise ValueError(
                f"X has {n_features} features, but {model_name} is expecting {self.n_features} "
                "features as input."
            )


def _describe_mismatch(fitted: set[Any], given: set[Any]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", sorted(given - fitted, key=str)),
        ("Feature names seen at fit time, yet now missing:", sorted(fitted - given, key=str)),
    ):
        if len(names) > _MAX_NAMES_SHOWN:
            names[_MAX_NAMES_SHOWN:] = ["..."]
        if names:
            lines += [heading, *(f"- {name}" for name in names)]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
