"""One fitted tree as scikit-learn shows it."""

from functools import cached_property
from typing import Any

import numpy as np

from fasttree.criteria import Criterion
from fasttree.model.monotonic import clipped_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import has_set
from fasttree.model.summary import Summary
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT, Trees

NO_CHILD = -1
UNDEFINED = -2


class TreeView:
    """The arrays of scikit-learn's `tree_`, in preorder, each built when first asked for.

    They are copies: writing to them changes no prediction. A node's id is its index in them, and
    the root's is 0.

    children_left, children_right  (n_nodes,) ids; -1 at a leaf
    feature                        (n_nodes,) the column that a node splits; -2 at a leaf
    missing_go_to_left             (n_nodes,) 1 where missing values go left
    n_node_samples                 (n_nodes,) distinct training rows of positive weight
    weighted_n_node_samples        (n_nodes,) their weight, bootstrap draws included
    impurity                       (n_nodes,) by the model's criterion
    node_count, n_leaves           how many nodes there are, and how many of them are leaves
    max_depth                      the most splits between the root and a leaf
    n_features, n_outputs          the number of columns of X and of y
    n_classes                      (n_outputs,) 1 in regression; `max_n_classes` is the largest
    """

    def __init__(
        self,
        tree: Trees,
        n_features: int,
        output_spec: OutputSpec,
        criterion: Criterion,
        directions: np.ndarray | None = None,
    ) -> None:
        """`directions` is that of `Features`."""
        self._arguments = tree, n_features, output_spec, criterion, directions
        self._tree = tree
        self._head = output_spec
        self._summary = Summary(tree, output_spec, criterion)
        self._directions = directions if directions is not None and directions.any() else None
        self.n_features = n_features
        self.n_outputs = output_spec.n_outputs
        self.n_classes = np.array([count or 1 for count in output_spec.class_counts], np.intp)
        self.max_n_classes = max(1, *output_spec.class_counts)
        self.node_count = self.capacity = len(tree.nodes)
        self.n_leaves = (self.node_count + 1) // 2

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    # ---- Structure

    def _at_splits(self, by_position: np.ndarray, at_leaves: int, dtype: type) -> np.ndarray:
        by_id = self._summary.by_id(by_position.astype(dtype, copy=False))
        by_id[self._summary.leaves] = at_leaves
        return by_id

    @cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(self._summary.order.ids + 1, NO_CHILD, np.intp)

    @cached_property
    def children_right(self) -> np.ndarray:
        return self._summary.order.right.copy()  # Kernels follow the original unchecked.

    @cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] & FEATURE_MASK, UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> np.ndarray:
        """(n_nodes,) x <= threshold goes left. NaN where a node splits by level; -2 at a leaf."""
        nodes = self._tree.nodes
        thresholds = np.where(nodes["feature"] & CATEGORICAL, np.nan, nodes["value"])
        return self._at_splits(thresholds, UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] < MISSING_RIGHT, 0, np.uint8)

    @cached_property
    def _first_words(self) -> np.ndarray:
        """(n_nodes,) where a node's set begins in `level_sets`, or -1."""
        nodes = self._tree.nodes
        return self._at_splits(np.where(has_set(nodes), nodes["value"], -1), -1, np.intp)

    @cached_property
    def splits_by_level(self) -> np.ndarray:
        """(n_nodes,) bool: the node parts the levels of an unordered feature into two sets."""
        return self._first_words >= 0

    def levels_go_to_left(self, node: int, n_levels: int) -> np.ndarray:
        """(n_levels,) bool, for a node that splits by level, and its feature's number of levels."""
        first = self._first_words[node]
        if first < 0:
            raise ValueError(f"Node {node} does not split by level: see splits_by_level.")
        words, bits = np.divmod(np.arange(n_levels), 64)
        return (self._tree.level_sets[first + words] >> bits) & 1 == 0

    @cached_property
    def max_depth(self) -> int:
        return int(self._summary.order.depths.max())

    def compute_node_depths(self) -> np.ndarray:
        """(n_nodes,) depths, counted from 1 at the root as in scikit-learn."""
        return self._summary.order.depths + 1

    def node_ids(self, positions: np.ndarray) -> np.ndarray:
        """The ids of the nodes at `positions` in `Trees.nodes`."""
        return self._summary.order.ids[positions]

    def decision_path(self, node_ids: np.ndarray) -> Any:
        """(len(node_ids), n_nodes) CSR matrix with a 1 at each node down to the given one."""
        import scipy.sparse  # It is slow to import.

        summary = self._summary
        parents = np.zeros(self.node_count, np.intp)
        for side in summary.children:
            parents[side] = summary.splits
        starts = np.concatenate([[0], np.cumsum(summary.order.depths[node_ids] + 1)])
        paths = np.zeros(starts[-1], np.intp)
        nodes = np.asarray(node_ids)
        slots = starts[1:] - 1
        while len(nodes):
            paths[slots] = nodes
            below_root = nodes > 0
            nodes = parents[nodes[below_root]]
            slots = slots[below_root] - 1
        shape = (len(node_ids), self.node_count)
        return scipy.sparse.csr_matrix((np.ones_like(paths), paths, starts), shape)

    # ---- Statistics

    @property
    def n_node_samples(self) -> np.ndarray:
        return self._summary.counts

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._summary.weights

    @property
    def impurity(self) -> np.ndarray:
        return self._summary.impurities

    @cached_property
    def value(self) -> np.ndarray:
        """(n_nodes, n_outputs, max_n_classes) each node's targets or class shares."""
        output_spec = self._head
        summary = self._summary
        if self._directions is not None:
            values = clipped_values(summary, self._directions)
            columns = [1 - values, values][: output_spec.n_classes] or [values]
            return np.column_stack(columns)[:, None]
        if not output_spec.n_classes:
            return summary.values[:, :, None]
        shares = summary.class_shares()
        return shares[:, None] if output_spec.n_outputs == 1 else output_spec.by_output(shares)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """(n_features,) the fall in impurity that each feature brings; all 0 if there is none."""
        roots = self._summary.root_gains
        if not roots.any():
            return np.zeros(self.n_features)
        with np.errstate(over="ignore"):
            gains = np.square(roots / roots.max() if normalize else 2 * roots)
        importances = np.bincount(self.feature[self._summary.splits], gains, self.n_features)
        return importances / importances.sum() if normalize else importances
