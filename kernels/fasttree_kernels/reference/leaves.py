"""Write a tree's leaves and splits into the arrays of `Trees`."""

import numpy as np

from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees
from fasttree_kernels.reference.criteria.base import NodeCriterion
from fasttree_kernels.reference.level_sets import write_set
from fasttree_kernels.reference.scan import Split


class TreeWriter:
    """Collects one tree's nodes, in the order of their positions. `records.NODE` has the format."""

    def __init__(self, criterion: type[NodeCriterion], n_classes: int) -> None:
        self.criterion = criterion
        self.n_classes = n_classes
        self.nodes: list[tuple[float, int, int]] = []
        self.leaf_weights: list[float] = []
        self.leaf_impurities: list[float] = []
        self.mixed_classes: list[int] = []
        self.mixed_shares: list[float] = []
        self.level_sets: list[int] = []
        self.node_values: list[float] = []
        self.node_impurities: list[float] = []

    def add_node_stats(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """Keep what the next node's leaves could not tell of it, be it a leaf or a split."""
        if self.criterion.stores_every_node:
            self.node_values.extend(self.criterion.leaf_values(targets, weights))
            self.node_impurities.append(self.criterion.impurity(targets, weights))

    def add_split(
        self, split: Split, is_categorical: bool, goes_right: np.ndarray, link: int
    ) -> None:
        """`goes_right` is that of `Partition`, and the left child is `link` positions on."""
        value = split.threshold
        feature_and_flags = split.feature
        if goes_right[-1]:
            feature_and_flags |= MISSING_RIGHT
        if is_categorical:
            flags, words = write_set(goes_right[:-1])
            feature_and_flags |= flags
            value = len(self.level_sets)
            self.level_sets.extend(words.tolist())
        self.nodes.append((value, feature_and_flags, link))

    def add_leaf(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """A leaf of the rows with these `targets` (n_rows, n_outputs) and `weights`."""
        n_rows, n_outputs = targets.shape
        values = self.criterion.leaf_values(targets, weights)
        self.leaf_weights.append(weights.sum())
        if self.n_classes:
            columns = np.unique(targets)
        else:
            columns = np.arange(n_outputs)
            self.leaf_impurities.append(self.criterion.impurity(targets, weights))

        if n_outputs == 1 and self.n_classes and len(columns) == 1:
            self.nodes.append((columns[0], n_rows, 0))  # The only class.
        elif n_outputs == 1 and self.n_classes <= 2:
            self.nodes.append((values[-1], n_rows, 0))  # A target, or the second class's share.
        else:
            self.nodes.append((len(self.mixed_shares), n_rows, -len(columns)))
            self.mixed_classes.extend(columns)
            self.mixed_shares.extend(values)

    def finish(self) -> Trees:
        return Trees(
            nodes=np.array(self.nodes, NODE),
            node_starts=np.array([0, len(self.nodes)]),
            leaf_weights=np.array(self.leaf_weights, np.float64),
            leaf_impurities=np.array(self.leaf_impurities, np.float64),
            mixed_classes=np.array(self.mixed_classes, np.int32),
            mixed_shares=np.array(self.mixed_shares, np.float64),
            mixed_starts=np.array([0, len(self.mixed_classes)]),
            set_starts=np.array([0, len(self.level_sets)]),
            level_sets=np.array(self.level_sets, np.int64),
            node_values=np.array(self.node_values, np.float64),
            node_impurities=np.array(self.node_impurities, np.float64),
        )
