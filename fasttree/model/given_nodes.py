"""Check the nodes that a user's own learner made, and store them as the engine does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.model.output_spec import OutputSpec
from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees
from fasttree_kernels.reference.level_sets import write_set

_KINDS_OF_ARRAYS = {
    "children_left": "iu",
    "children_right": "iu",
    "feature": "iu",
    "threshold": "iuf",
    "value": "iuf",
    "missing_go_to_left": "iub",
}
_KEYS = [*_KINDS_OF_ARRAYS, "left_levels"]
_ROUNDING = 1e-6  # Shares may have been float32.


def _refuse_nodes(nodes: np.ndarray, problem: str) -> None:
    if len(nodes):
        raise ValueError(f"node {nodes[0]} {problem}")


def read_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Copies of a tree's arrays. `value` is (n_nodes, width), and the others are (n_nodes,)."""
    if not isinstance(tree, Mapping):
        raise ValueError(f"it must be a dict of arrays, not {type(tree).__name__}")
    for key in tree.keys() - _KEYS:
        raise ValueError(f"it has the key {key!r}, which is none of {', '.join(_KEYS)}")
    n_nodes = np.size(tree.get("children_left", ()))
    given = {"missing_go_to_left": np.zeros(n_nodes, bool), **tree}
    arrays = {}
    for name, kinds in _KINDS_OF_ARRAYS.items():
        if name not in given:
            raise ValueError(f"it lacks {name!r}")
        array = np.asarray(given[name])
        has_shape = array.shape[:1] == (n_nodes,) and array.ndim <= (2 if name == "value" else 1)
        if not (has_shape and array.size and array.dtype.kind in kinds):
            entry = "number" if "f" in kinds else "integer"
            raise ValueError(
                f"{name} must have one {entry} for each of its {n_nodes} nodes, but has shape "
                f"{array.shape} and dtype {array.dtype}"
            )
        arrays[name] = array.astype(np.float64 if "f" in kinds else np.int64)
    arrays["value"] = arrays["value"].reshape(n_nodes, -1)
    return arrays


def _breadth_first(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The nodes below node 0, with the two children of each split side by side."""
    _refuse_nodes(np.flatnonzero((left < 0) != (right < 0)), "has only one child")
    _refuse_nodes(np.flatnonzero(np.maximum(left, right) >= len(left)), "has an unknown child")
    children = np.column_stack([left, right])
    n_parents = np.bincount(children[left >= 0].ravel(), minlength=len(left))
    n_parents[0] += 1
    _refuse_nodes(np.flatnonzero(n_parents > 1), "is reached by more than one way")
    depths = [np.zeros(1, np.int64)]
    while len(splits := depths[-1][left[depths[-1]] >= 0]):
        depths.append(children[splits].ravel())
    order = np.concatenate(depths)
    _refuse_nodes(np.setdiff1d(np.arange(len(left)), order), "is not below node 0")
    return order


def _level_set(node: int, left_levels: Any, levels: Levels) -> tuple[int, np.ndarray]:
    numbers = np.asarray(left_levels)
    is_valid = numbers.ndim == 1 and (numbers.dtype.kind in "iu" or not len(numbers))
    if not (is_valid and ((numbers >= 0) & (numbers < levels.n_bins)).all()):
        raise ValueError(f"the left_levels of node {node} must be integers below {levels.n_bins}")
    return write_set(~np.isin(np.arange(levels.n_bins), numbers))


def _write_splits(
    nodes: np.ndarray,
    order: np.ndarray,
    arrays: dict[str, np.ndarray],
    left_levels: Mapping[int, Any],
    schema: Schema,
) -> np.ndarray:
    """Fill in the splits of `nodes`, which are the user's in this `order`. Returns the sets."""
    positions = np.flatnonzero(arrays["children_left"][order] >= 0)
    splits = order[positions]
    features = arrays["feature"][splits]
    is_unknown = (features < 0) | (features >= schema.n_features)
    _refuse_nodes(splits[is_unknown], f"splits none of the {schema.n_features} features")
    by_level = schema.categorical[features]
    thresholds = arrays["threshold"][splits]
    _refuse_nodes(splits[np.isnan(thresholds) & ~by_level], "has a threshold of NaN")
    listed = list(left_levels)
    _refuse_nodes(
        np.setdiff1d(splits[by_level], listed), "splits categories, and needs left_levels"
    )
    _refuse_nodes(
        np.setdiff1d(listed, splits[by_level]), "has left_levels, but splits no categories"
    )
    missing_flags = np.where(arrays["missing_go_to_left"][splits], 0, MISSING_RIGHT)
    nodes["feature"][positions] = features | missing_flags
    nodes["value"][positions] = thresholds
    nodes["link"][positions] = 2 * np.arange(len(splits)) + 1 - positions
    unordered = schema.unordered()
    sets = [np.empty(0, np.int64)]
    n_words = 0
    for position, feature in zip(positions[by_level], features[by_level], strict=True):
        node = order[position]
        flags, words = _level_set(node, left_levels[node], unordered[feature])
        nodes["feature"][position] |= flags
        nodes["value"][position] = n_words
        sets.append(words)
        n_words += len(words)
    return np.concatenate(sets)


def _leaf_values(leaves: np.ndarray, values: np.ndarray, output_spec: OutputSpec) -> np.ndarray:
    if values.shape[1] != output_spec.width:
        raise ValueError(f"each node needs {output_spec.width} values, not {values.shape[1]}")
    values = values[leaves]
    _refuse_nodes(leaves[~np.isfinite(values).all(axis=1)], "has a value that is not finite")
    if not output_spec.n_classes:
        return values
    totals = values.sum(axis=1)
    is_wrong = (values < 0).any(axis=1) | (abs(totals - 1) > _ROUNDING)
    _refuse_nodes(leaves[is_wrong], "needs shares from 0 that add up to 1")
    return values / totals[:, None]


def store_tree(
    arrays: dict[str, np.ndarray], left_levels: Any, schema: Schema, output_spec: OutputSpec
) -> Trees:
    """One tree from the result of `read_arrays`. Each leaf counts one row."""
    if not isinstance(left_levels, Mapping):
        raise ValueError("left_levels must be a dict from a node to the numbers of levels")
    order = _breadth_first(arrays["children_left"], arrays["children_right"])
    nodes = np.zeros(len(order), NODE)
    level_sets = _write_splits(nodes, order, arrays, left_levels, schema)
    is_leaf = nodes["link"] == 0
    values = _leaf_values(order[is_leaf], arrays["value"], output_spec)
    n_leaves, width = values.shape
    nodes["feature"][is_leaf] = 1
    if output_spec.is_scalar:
        nodes["value"][is_leaf] = values[:, -1]
        values = values[:0]
    else:
        nodes["value"][is_leaf] = width * np.arange(n_leaves)
        nodes["link"][is_leaf] = -width
    return Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=np.ones(n_leaves),
        leaf_impurities=np.zeros(0 if output_spec.n_classes else n_leaves),
        mixed_classes=np.tile(np.arange(width, dtype=np.int32), len(values)),
        mixed_shares=values.ravel(),
        mixed_starts=np.array([0, values.size]),
        set_starts=np.array([0, len(level_sets)]),
        level_sets=level_sets,
    )
