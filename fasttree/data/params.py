"""Check the parameters that decide how a table is read: `max_bins` and `categorical_features`."""

import numbers
from typing import Any

import numpy as np

from fasttree.data.levels import LevelLimits
from fasttree.data.schema import are_names
from fasttree.device import to_host
from fasttree.sklearn_conventions import parameter_error
from fasttree_kernels.records import MAX_BINS, MAX_LEVEL_BINS

# With max_bins="auto", a table of up to this many rows gets one bin per value.
_AUTO_LOSSLESS_ROWS = 4096
_AUTO_BINS = 255
_AUTO_MIN_LEVEL_ROWS = 2  # Each row more raised the held-out error on informative levels.


def count_bins(max_bins: Any, n_rows: int = _AUTO_LOSSLESS_ROWS + 1) -> int:
    """Check `max_bins` and return it as a number. Without `n_rows`, the table counts as long."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return _AUTO_LOSSLESS_ROWS if n_rows <= _AUTO_LOSSLESS_ROWS else _AUTO_BINS
    if isinstance(max_bins, numbers.Integral) and 2 <= int(max_bins) <= MAX_BINS:
        return int(max_bins)
    raise parameter_error(
        f"max_bins must be 'auto' or an integer from 2 to {MAX_BINS}: {max_bins!r}."
    )


def level_limits(max_bins: Any) -> LevelLimits:
    """Check `max_bins`, and return which levels it lets an unordered column keep apart."""
    n_bins = count_bins(max_bins)
    if max_bins == "auto":
        return LevelLimits(few=n_bins, min_rows=_AUTO_MIN_LEVEL_ROWS, max_bins=MAX_LEVEL_BINS)
    return LevelLimits.by_rank(min(n_bins, MAX_LEVEL_BINS))


def choose_categorical(
    categorical_features: Any, labels: tuple[Any, ...] | None, n_features: int
) -> set[int] | None:
    """The features that `categorical_features` selects, or None if their dtypes decide."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return None
    if categorical_features is None:
        return set()
    is_listed = not isinstance(categorical_features, str | bytes | dict)
    if is_listed and np.iterable(categorical_features):
        entries = [
            entry.item() if isinstance(entry, np.generic) else entry
            for entry in to_host(categorical_features)
        ]
        types = set(map(type, entries))
        if types == {str}:
            return _choose_by_name(entries, labels)
        if types == {bool}:
            return _choose_by_mask(entries, n_features)
        if types <= {int}:
            return _choose_by_position(entries, n_features)
    raise parameter_error(
        "categorical_features must be 'from_dtype', None, or a list of names, of positions or of "
        f"a bool for each feature: {categorical_features!r}."
    )


def is_chosen(feature: int, chosen: set[int] | None) -> bool | None:
    """Whether a feature is in the result of `choose_categorical`, or None if its dtype decides."""
    return None if chosen is None else feature in chosen


def _choose_by_name(names: list[str], labels: tuple[Any, ...] | None) -> set[int]:
    if not labels or not are_names(labels):
        raise ValueError("categorical_features holds names, but X has no feature names.")
    position_of = {label: position for position, label in enumerate(labels)}
    for name in names:
        if name not in position_of:
            raise ValueError(f"categorical_features holds {name!r}, which is no column of X.")
    return {position_of[name] for name in names}


def _choose_by_mask(mask: list[bool], n_features: int) -> set[int]:
    if len(mask) != n_features:
        raise ValueError(
            f"categorical_features is a mask of {len(mask)} entries, but X has "
            f"{n_features} features."
        )
    return set(np.flatnonzero(mask).tolist())


def _choose_by_position(positions: list[int], n_features: int) -> set[int]:
    for position in positions:
        if not 0 <= position < n_features:
            raise ValueError(
                f"categorical_features holds {position}, but the positions of X's features "
                f"are 0 to {n_features - 1}."
            )
    return set(positions)
