"""A quantile forest's `LeafRows` as plain values and arrays, and back with everything checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fasttree.model.leaf_rows import MAX_WEIGHT, LeafRows, distinct_targets
from fasttree.model.model import Model
from fasttree.model.packing import take_tree
from fasttree.storage.container import require
from fasttree.storage.schema_json import field, integer_field
from fasttree_kernels.records import MAX_ROWS

_TYPES = {
    "kept_targets": ["f8"],
    "kept_rows": ["i4"],
    "kept_weights": ["f8", "u1", "u2", "u4", "u8"],
    "weightless_rows": ["i4"],
}
LEAF_ROW_ARRAYS = tuple(_TYPES)


def describe_leaf_rows(
    leaf_rows: Sequence[LeafRows],
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    targets, numbers = distinct_targets(leaf_rows)
    record = {
        "n_rows": list(map(len, targets)),
        "trees": [
            {
                "targets": number,
                "max_samples": tree.max_samples,
                "n_weightless": len(tree.weightless_rows),
            }
            for number, tree in zip(numbers, leaf_rows, strict=True)
        ],
    }
    arrays = {
        "kept_targets": np.concatenate(targets).ravel(),
        "kept_rows": np.concatenate([tree.rows for tree in leaf_rows]),
        "kept_weights": np.concatenate([tree.weights for tree in leaf_rows]),
        "weightless_rows": np.concatenate([tree.weightless_rows for tree in leaf_rows]),
    }
    return record, arrays


def _restore_targets(record: dict[str, Any], cells: np.ndarray, n_outputs: int) -> list[np.ndarray]:
    sizes = field(record, "n_rows", list)
    are_sizes = all(type(size) is int and size > 0 for size in sizes) and sum(sizes) <= MAX_ROWS
    require(are_sizes and sum(sizes) * n_outputs == len(cells), "kept_targets has the wrong length")
    require(np.isfinite(cells).all(), "a kept target is not finite")
    return np.split(cells.reshape(-1, n_outputs), np.cumsum(sizes)[:-1])


def _are_rows(rows: np.ndarray, targets: np.ndarray) -> bool:
    return rows.min(initial=0) >= 0 and rows.max(initial=0) < len(targets)


def restore_leaf_rows(
    record: dict[str, Any], arrays: Mapping[str, np.ndarray], model: Model
) -> tuple[LeafRows, ...]:
    """`model` has been checked. Sparse products take the rows on trust, as kernels do."""
    for name, types in _TYPES.items():
        require(name in arrays, f"it lacks {name}")
        is_known = any(arrays[name].dtype == kind for kind in types)
        require(is_known and arrays[name].ndim == 1, f"{name} has the wrong type or shape")
    cells, all_rows, all_weights, remaining = (np.asarray(arrays[name]) for name in _TYPES)
    all_targets = _restore_targets(record, cells, model.output_spec.n_outputs)
    trees = field(record, "trees", list)
    require(len(trees) == model.n_trees, "the kept rows do not match the number of trees")
    require(len(all_weights) == len(all_rows) > 0, "kept_weights has the wrong length")
    are_weights = all_weights.min() >= 1 and float(all_weights.max()) <= MAX_WEIGHT
    require(are_weights, "a kept row has an impossible weight")

    leaf_rows = []
    stop = 0
    for number, tree in enumerate(trees):
        nodes = take_tree(model.trees, number).nodes
        counts = nodes["feature"][nodes["link"] <= 0]
        start = stop
        stop += int(counts.sum(dtype=np.int64))
        require(counts.min() > 0 and stop <= len(all_rows), "the kept rows do not fill the leaves")
        targets = all_targets[integer_field(tree, "targets", 0, len(all_targets) - 1)]
        rows = all_rows[start:stop]
        require(_are_rows(rows, targets), "a leaf has an unknown row")
        n_weightless = integer_field(tree, "n_weightless", 0, len(remaining))
        weightless, remaining = remaining[:n_weightless], remaining[n_weightless:]
        require(_are_rows(weightless, targets), "a tree drew an unknown row")
        max_samples = None
        if tree["max_samples"] is not None:
            max_samples = integer_field(tree, "max_samples", 1, MAX_ROWS)
        leaf_rows.append(LeafRows(targets, rows, all_weights[start:stop], max_samples, weightless))
    require(stop == len(all_rows), "the kept rows do not fill the leaves")
    require(not len(remaining), "weightless_rows has the wrong length")
    return tuple(leaf_rows)
