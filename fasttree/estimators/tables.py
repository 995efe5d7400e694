"""Check that a table suits a model: its columns, and its bins if it has any."""

import warnings

import numpy as np

from fasttree.data.binned import BinnedTable
from fasttree.data.table import Table

_MOST_NAMES_SHOWN = 5


def lossy_fingerprint(table: BinnedTable) -> str | None:
    """What identifies a table's edges, or None if it loses nothing, which spares the hash."""
    return None if table.lossless else table.fingerprint


def check_bins(table: Table, fingerprint: str | None) -> None:
    """Refuse bins that a threshold may cut through. `fingerprint` is that of the model's edges."""
    if isinstance(table, BinnedTable) and lossy_fingerprint(table) not in (None, fingerprint):
        raise ValueError(
            "This BinnedTable has other bin edges than those that the trees were fitted on, so "
            "predictions would be inexact. Pass the raw rows, or bin all rows once and index "
            "that table for both fit and predict."
        )


def check_feature_names(owner: str, fitted: np.ndarray | None, given: np.ndarray | None) -> None:
    """Columns are never matched by position against their names. The words are scikit-learn's."""
    if fitted is not None and given is not None:
        if fitted.tolist() != given.tolist():
            raise ValueError(_describe_mismatch(set(fitted), set(given)))
    elif given is not None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=4)
    elif fitted is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=4)


def _describe_mismatch(fitted: set[str], given: set[str]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", sorted(given - fitted)),
        ("Feature names seen at fit time, yet now missing:", sorted(fitted - given)),
    ):
        if len(names) > _MOST_NAMES_SHOWN:
            names[_MOST_NAMES_SHOWN:] = ["..."]
        if names:
            lines += [heading, *(f"- {name}" for name in names)]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
