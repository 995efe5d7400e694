"""Trees as ONNX operators, which turn a float64 matrix into the sums of its rows' leaves."""

from collections import defaultdict
from typing import Any

import numpy as np

from fasttree.export.nodes import Nodes
from fasttree.export.onnx_builder import ML, Graph
from fasttree.model.model import Model
from fasttree.model.packing import count_trees

_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
# Unordered levels are numbered from here. ONNX Runtime merges nested sets of numbers up to 64 into
# one mask, even if their leaves add to different sums.
FIRST_LEVEL = 100


def _write_sets(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Lists of levels with a NaN after each. An empty one gets a number that no level has."""
    numbers = levels + float(FIRST_LEVEL)
    numbers = np.insert(numbers, counts.cumsum()[counts == 0], FIRST_LEVEL - 1)
    return np.insert(numbers, np.maximum(counts, 1).cumsum(), np.nan)


class Ensemble:
    """Collects trees for one TreeEnsemble operator. Each leaf adds its weight to one sum."""

    MAX_BYTES_PER_SPLIT = 48  # This includes one leaf and the NaN that ends a set.
    MAX_BYTES_PER_LEVEL = 8
    SUMS_IN_FLOAT64 = True

    def __init__(self, n_sums: int) -> None:
        self._n_sums = n_sums
        self._n_splits = 0
        self._n_leaves = 0
        self._attribute_parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, nodes: Nodes, weights: np.ndarray, sum_indices: np.ndarray | int = 0) -> None:
        """Add a tree, given each leaf's weight and the sum that it goes to."""
        attributes = self._tree_attributes(
            nodes, weights, np.broadcast_to(sum_indices, weights.shape)
        )
        for name, part in attributes.items():
            self._attribute_parts[name].append(part)

    def _tree_attributes(
        self, nodes: Nodes, weights: np.ndarray, sum_indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The next tree's part of each of the operator's attributes."""
        splits = np.flatnonzero(nodes.is_split)
        onnx_ids = np.empty(len(nodes), np.int64)  # ONNX numbers splits and leaves separately.
        onnx_ids[splits] = self._n_splits + np.arange(len(splits))
        # ONNX Runtime 1.23 takes a root for a leaf if its two children have one number. So the
        # root's own leaves come last, where their numbers exceed those of all splits.
        leaf_order = np.isin(nodes.leaves - nodes.left[0], (0, 1)).argsort(kind="stable")
        onnx_ids[nodes.leaves[leaf_order]] = self._n_leaves + np.arange(len(leaf_order))
        weights = weights[leaf_order]
        sum_indices = sum_indices[leaf_order]
        is_single_leaf = not len(splits)
        if is_single_leaf:  # An ONNX tree needs a split, so put one above two copies of the leaf.
            splits = nodes.leaves
            weights = weights.repeat(2)
            sum_indices = sum_indices.repeat(2)
        is_categorical = nodes.is_categorical[splits]
        missing_left = ~nodes.missing_right[splits]
        listed = nodes.listed_levels
        # A categorical test is true for the listed levels.
        true_goes_right = listed.go_right[splits]
        attributes = {
            "tree_roots": np.array([self._n_splits]),
            "nodes_featureids": nodes.features[splits],
            "nodes_modes": np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
            "nodes_splits": np.where(is_categorical, 0.0, nodes.thresholds[splits]),
            "nodes_missing_value_tracks_true": (missing_left != true_goes_right).view(np.uint8),
            "membership_values": _write_sets(listed.counts[nodes.is_categorical], listed.levels),
            "leaf_weights": weights,
            "leaf_targetids": sum_indices,
        }
        for outcome, goes_right in (("true", true_goes_right), ("false", ~true_goes_right)):
            if is_single_leaf:
                child_ids = self._n_leaves + goes_right.astype(np.int64)
                child_is_leaf = np.array([True])
            else:
                children = nodes.left[splits] + goes_right
                child_ids = onnx_ids[children]
                child_is_leaf = ~nodes.is_split[children]
            attributes[f"nodes_{outcome}nodeids"] = child_ids
            attributes[f"nodes_{outcome}leafs"] = child_is_leaf.view(np.uint8)
        self._n_splits += len(splits)
        self._n_leaves += len(weights)
        return attributes

    def write(self, graph: Graph, X: str) -> str:
        """Add the operator to `graph`. Its result has shape (n_rows, n_sums)."""
        attributes: dict[str, Any] = {}
        for name, parts in self._attribute_parts.items():
            values = np.concatenate(parts)
            if len(values):
                is_tensor = values.dtype.kind == "f" or name == "nodes_modes"
                attributes[name] = values if is_tensor else values.tolist()
        return graph.op("TreeEnsemble", X, domain=ML, n_targets=self._n_sums, **attributes)


class OldEnsemble(Ensemble):
    """The same for TreeEnsembleRegressor of ai.onnx.ml 3, the last version that skl2onnx allows.

    It compares in float64, but rounds its sums to float32. It knows no sets, so a categorical split
    becomes a chain of tests for one level each.
    """

    # So much that a tree within the size limit has under 2**24 leaves, which float32 can number.
    MAX_BYTES_PER_SPLIT = 128
    MAX_BYTES_PER_LEVEL = 48
    SUMS_IN_FLOAT64 = False

    def _tree_attributes(
        self, nodes: Nodes, weights: np.ndarray, sum_indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        tree_id = len(self._attribute_parts["nodes_treeids"])
        listed = nodes.listed_levels
        chain_lengths = np.maximum(listed.counts, 1)
        first_ids = chain_lengths.cumsum() - chain_lengths
        origins = np.arange(len(nodes)).repeat(chain_lengths)  # The position of each test's node.
        ids = np.arange(len(origins))
        is_last = np.append(origins[1:] != origins[:-1], True)
        true_ids, false_ids = (
            first_ids[np.where(nodes.is_split, nodes.left + goes_right, 0)][origins]
            for goes_right in (listed.go_right, ~listed.go_right)
        )
        is_categorical = nodes.is_categorical[origins]
        values = np.where(nodes.is_split, nodes.thresholds, 0.0)[origins]
        sets = _write_sets(listed.counts[nodes.is_categorical], listed.levels)
        values[is_categorical] = sets[~np.isnan(sets)]
        modes = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"], object)
        missing_is_true = nodes.is_split & (nodes.missing_right == listed.go_right)
        return {
            "nodes_treeids": np.full(len(ids), tree_id),
            "nodes_nodeids": ids,
            "nodes_featureids": nodes.features[origins],
            "nodes_modes": modes[nodes.is_split[origins].astype(int) + is_categorical],
            "nodes_values_as_tensor": values,
            "nodes_missing_value_tracks_true": missing_is_true[origins].view(np.uint8),
            "nodes_truenodeids": true_ids,
            "nodes_falsenodeids": np.where(is_last, false_ids, ids + 1),
            "target_treeids": np.full(len(weights), tree_id),
            "target_nodeids": first_ids[nodes.leaves],
            "target_ids": sum_indices,
            "target_weights_as_tensor": weights,
        }

    def write(self, graph: Graph, X: str) -> str:
        attributes: dict[str, Any] = {"n_targets": self._n_sums}
        for name, parts in self._attribute_parts.items():
            values = np.concatenate(parts)
            attributes[name] = values if name.endswith("_as_tensor") else values.tolist()
        attributes["nodes_modes"] = tuple(attributes["nodes_modes"])
        return graph.to_float64(graph.op("TreeEnsembleRegressor", X, domain=ML, **attributes))


def fits_one_ensemble(model: Model) -> bool:
    """Whether each leaf is one number, and no predicted class depends on the order of addition."""
    if not model.output_spec.is_scalar:
        return not len(model.trees.mixed_shares)
    if not model.classes or count_trees(model.trees) == 1:
        return True
    values = model.trees.nodes["value"]
    is_split = model.trees.nodes["link"] > 0
    return bool((is_split | (values == 0) | (values == 1)).all())


def sum_in_one_ensemble(
    graph: Graph, model: Model, X: str, scale: float, ensemble_type: type[Ensemble]
) -> str:
    """Sum the trees with one operator, in whichever order the runtime likes."""
    ensemble = ensemble_type(model.output_spec.n_sums)
    for tree_index in range(count_trees(model.trees)):
        nodes = Nodes(model, tree_index)
        values = nodes.leaf_values()
        if model.output_spec.is_scalar:
            ensemble.add(nodes, scale * values)
        else:  # Every leaf is pure, and its value is its class.
            ensemble.add(nodes, np.ones(len(values)), values.astype(np.int64))
    return ensemble.write(graph, X)


def _write_tree(graph: Graph, nodes: Nodes, terms: np.ndarray, X: str, ensemble: Ensemble) -> str:
    """The terms of each row's leaf in one tree, shape (n_rows, n_sums). `ensemble` is empty.

    If an ONNX leaf cannot hold them, it holds an index into a table of terms.
    """
    if terms.shape[1] == 1 and ensemble.SUMS_IN_FLOAT64:
        ensemble.add(nodes, terms[:, 0])
        return ensemble.write(graph, X)
    keys = terms[:, 0]
    if terms.shape[1] > 1:
        # Pure leaves of one class share an entry. Their value is the class, and that of a mixed
        # leaf is an offset, so the former are made negative to keep the two apart.
        leaves = nodes.tree.nodes[nodes.leaves]
        keys = np.where(leaves["link"] == 0, -1 - leaves["value"], leaves["value"])
    _, distinct_leaves, leaf_indices = np.unique(keys, return_index=True, return_inverse=True)
    ensemble.add(nodes, leaf_indices.astype(float))
    index = graph.op("Squeeze", ensemble.write(graph, X), [1])
    index = graph.op("Cast", index, to=graph.type_of(np.int64))
    return graph.op("Gather", terms[distinct_leaves], index)


def sum_in_order(
    graph: Graph, model: Model, X: str, scale: float, ensemble_type: type[Ensemble]
) -> str:
    """Sum the trees in float64 in the order of `predict`, with an operator for each."""
    sums = ""
    for tree_index in range(count_trees(model.trees)):
        nodes = Nodes(model, tree_index)
        term = _write_tree(graph, nodes, scale * nodes.leaf_terms(), X, ensemble_type(1))
        sums = graph.op("Add", sums, term) if sums else term
    return sums
