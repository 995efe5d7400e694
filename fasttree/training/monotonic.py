"""Read `monotonic_cst`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttree.data.schema import Schema
from fasttree.model.output_spec import OutputSpec
from fasttree.validation import refuse

Directions = ArrayLike | Mapping[str, int] | None


def read_directions(
    monotonic_cst: Any, schema: Schema, output_spec: OutputSpec
) -> np.ndarray | None:
    """(n_features,) int8, or None if no feature is constrained."""
    if monotonic_cst is None:
        return None
    if output_spec.n_outputs > 1:
        raise ValueError("monotonic_cst is not supported with multiple outputs.")
    if output_spec.n_classes > 2:
        raise ValueError("monotonic_cst is not supported with multiclass classification.")
    n_features = schema.n_features
    names = schema.names
    listed = _by_name(monotonic_cst, names) if isinstance(monotonic_cst, Mapping) else monotonic_cst
    entries = np.asarray(listed, object)
    if entries.ndim != 1 or not all(np.isscalar(e) and e in (-1, 0, 1) for e in entries):
        allowed = "None, or -1, 0 or 1 for each feature, as a list or as a dict by name"
        refuse("monotonic_cst", monotonic_cst, allowed)
    if len(entries) != n_features:
        raise ValueError(
            f"monotonic_cst has {len(entries)} entries, but X has {n_features} features."
        )
    directions = entries.astype(np.int8)
    if unordered := np.flatnonzero(directions * schema.categorical).tolist():
        label = schema.label(unordered[0])
        raise ValueError(
            f"monotonic_cst constrains column {label!r}, whose categories have no order. "
            "Make it an ordered category, or leave it free."
        )
    return directions if directions.any() else None


def _by_name(directions: Mapping[Any, Any], names: Any) -> list[Any]:
    if names is None:
        raise ValueError("monotonic_cst is a dict, but X has no column names. Pass a list.")
    if unknown := directions.keys() - set(names):
        raise ValueError(f"monotonic_cst names {sorted(unknown, key=repr)}, which X lacks.")
    return [directions.get(name, 0) for name in names]
