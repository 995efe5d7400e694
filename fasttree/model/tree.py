"""One fitted tree as scikit-learn shows it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fasttree_kernels.cpu import summarise
from fasttree_kernels.formulas import LARGEST
from fasttree_kernels.records import ENTROPY, FEATURE_MASK, MISSING_RIGHT, Trees

NO_CHILD = -1
UNDEFINED = -2


class _Order(NamedTuple):
    """`ids` is indexed by position in `Trees.nodes`; the others by id. The root's depth is 0."""

    ids: np.ndarray
    right: np.ndarray
    depths: np.ndarray


class _Moments(NamedTuple):
    """`half_gaps` is half the difference between a split's children's means: it cannot overflow."""

    means: np.ndarray
    variances: np.ndarray
    half_gaps: np.ndarray


class TreeView:
    """The arrays of scikit-learn's `tree_`, in its node order, each built when first asked for.

    They are copies: writing to them changes no prediction. Regression has `n_classes` 0.
    """

    n_outputs = 1

    def __init__(self, tree: Trees, n_features: int, n_classes: int, criterion: int) -> None:
        self._tree, self._n_classes, self._criterion = tree, n_classes, criterion
        self.n_features = n_features
        self.max_n_classes = max(1, n_classes)
        self.n_classes = np.array([self.max_n_classes], np.intp)
        self.node_count = self.capacity = len(tree.nodes)
        self.n_leaves = (self.node_count + 1) // 2

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tree, self.n_features, self._n_classes, self._criterion)

    # ---- Structure

    @cached_property
    def _order(self) -> _Order:
        order = _Order._make(np.empty(self.node_count, np.intp) for _ in _Order._fields)
        summarise.number_nodes(self._tree.nodes["link"].copy(), *order)
        return order

    @cached_property
    def _splits(self) -> np.ndarray:
        return np.flatnonzero(self._order.right != NO_CHILD)

    @cached_property
    def _leaf_positions(self) -> np.ndarray:
        return np.flatnonzero(self._tree.nodes["link"] <= 0)

    @cached_property
    def _leaves(self) -> np.ndarray:
        """The leaves' ids, in the order in which `Trees` keeps their statistics."""
        return self._order.ids[self._leaf_positions]

    def _leaf_field(self, name: str) -> np.ndarray:
        return self._tree.nodes[name][self._leaf_positions]

    def _at_leaves(self, values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(n_nodes,) `values` at the leaves, and 0 at splits."""
        spread: np.ndarray = np.zeros(self.node_count, dtype)
        spread[self._leaves] = values
        return spread

    def _at_splits(self, by_position: np.ndarray, at_leaves: int, dtype: type) -> np.ndarray:
        by_id: np.ndarray = np.empty(self.node_count, dtype)
        by_id[self._order.ids] = by_position
        by_id[self._leaves] = at_leaves
        return by_id

    @cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(self._order.ids + 1, NO_CHILD, np.intp)

    @cached_property
    def children_right(self) -> np.ndarray:
        return self._order.right.copy()  # Kernels follow the original without bounds checks.

    @cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] & FEATURE_MASK, UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["value"], UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] < MISSING_RIGHT, 0, np.uint8)

    @cached_property
    def max_depth(self) -> int:
        return int(self._order.depths.max())

    def compute_node_depths(self) -> np.ndarray:
        """(n_nodes,) depths, counted from 1 at the root as in scikit-learn."""
        return self._order.depths + 1

    def node_ids(self, positions: np.ndarray) -> np.ndarray:
        """The ids of the nodes at `positions` in `Trees.nodes`."""
        return self._order.ids[positions]

    def decision_path(self, node_ids: np.ndarray) -> scipy.sparse.csr_matrix:
        """(len(node_ids), n_nodes) with a 1 at each node from the root down to the given one."""
        _, right, depths = self._order
        parents = np.zeros(self.node_count, np.intp)
        parents[self._splits + 1] = parents[right[self._splits]] = self._splits
        starts = np.concatenate([[0], np.cumsum(depths[node_ids] + 1)])
        paths = np.zeros(starts[-1], np.intp)
        nodes, slots = np.asarray(node_ids), starts[1:] - 1
        while len(nodes):
            paths[slots] = nodes
            below_root = nodes > 0
            nodes, slots = parents[nodes[below_root]], slots[below_root] - 1
        shape = (len(node_ids), self.node_count)
        return scipy.sparse.csr_matrix((np.ones_like(paths), paths, starts), shape)

    # ---- Statistics

    def _add_up(self, at_leaves: np.ndarray) -> np.ndarray:
        totals = self._at_leaves(at_leaves)
        summarise.add_up(self._order.right, totals)
        return totals

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        return self._add_up(self._leaf_field("feature")).astype(np.intp)

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._add_up(self._tree.leaf_weights)

    @cached_property
    def _moments(self) -> _Moments:
        values = self._leaf_field("value")
        scale = 0.5 if np.abs(values).max() > LARGEST / 2 else 1.0
        anchors = self._at_leaves(values * scale)
        variances = self._at_leaves(self._tree.leaf_impurities * scale**2)
        offsets, gaps = np.zeros((2, self.node_count))
        weights = self.weighted_n_node_samples
        summarise.merge_targets(self._order.right, weights, anchors, offsets, variances, gaps)
        with np.errstate(over="ignore"):
            return _Moments((anchors + offsets) / scale, variances / scale**2, gaps * (0.5 / scale))

    def _class_lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The leaves' classes and shares, as `summarise.merge_classes` takes them."""
        values, links = self._leaf_field("value"), self._leaf_field("link")
        leaf_lengths = np.maximum(-links, 1) if self._n_classes > 2 else np.full_like(links, 2)
        lengths = self._at_leaves(leaf_lengths, np.intp)
        starts = lengths.cumsum() - lengths
        firsts = starts[self._leaves]
        classes = np.zeros(lengths.sum() + self._n_classes, np.intp)
        shares = np.ones(len(classes))
        if self._n_classes == 2:
            classes[firsts + 1], shares[firsts], shares[firsts + 1] = 1, 1 - values, values
        elif self._n_classes == 1:
            lengths[self._leaves] = 1
        else:
            mixed = links < 0
            classes[firsts] = values
            counts = leaf_lengths[mixed]
            within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            sources = np.repeat(values[mixed].astype(np.intp), counts) + within
            slots = np.repeat(firsts[mixed], counts) + within
            classes[slots] = self._tree.mixed_classes[sources]
            shares[slots] = self._tree.mixed_shares[sources]
        return starts, lengths, classes, shares

    def _merge_classes(self, table: np.ndarray) -> np.ndarray:
        impurities = np.empty(self.node_count)
        weights, entropy = self.weighted_n_node_samples, self._criterion == ENTROPY
        lists = self._class_lists()
        summarise.merge_classes(self._order.right, weights, lists, entropy, impurities, table)
        return impurities

    @cached_property
    def value(self) -> np.ndarray:
        """(n_nodes, 1, max_n_classes) each node's mean target or class shares."""
        if not self._n_classes:
            return self._moments.means.reshape(-1, 1, 1)
        table = np.zeros((self.node_count, self._n_classes))
        self._merge_classes(table)
        return table.reshape(self.node_count, 1, -1)

    @cached_property
    def impurity(self) -> np.ndarray:
        if not self._n_classes:
            return self._moments.variances
        return self._merge_classes(np.empty((0, self._n_classes)))

    def _root_gains(self) -> np.ndarray:
        """(n_splits,) half the square root of each split's weighted fall in impurity.

        Roots stay in range where the squares of tiny or huge targets do not.
        """
        splits, weights = self._splits, self.weighted_n_node_samples
        left, right = splits + 1, self._order.right[splits]
        if self._n_classes:
            own, shares = self.impurity[splits], weights / weights[0]
            gains = sum(shares[side] * (own - self.impurity[side]) for side in (left, right))
            return np.sqrt(np.maximum(gains, 0.0)) / 2
        roots = np.sqrt(weights)
        balance = (roots[left] / roots[splits]) * (roots[right] / roots[0])
        return balance * np.abs(self._moments.half_gaps[splits])

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """(n_features,) the fall in impurity that each feature brings; all 0 if there is none."""
        roots = self._root_gains()
        if not roots.any():
            return np.zeros(self.n_features)
        with np.errstate(over="ignore"):
            gains = np.square(roots / roots.max() if normalize else 2 * roots)
        importances = np.bincount(self.feature[self._splits], gains, self.n_features)
        return importances / importances.sum() if normalize else importances
