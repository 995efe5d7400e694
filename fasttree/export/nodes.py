"""One stored tree as the plain arrays that every format is written from."""

from functools import cached_property

import numpy as np

from fasttree.data.schema import Schema
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.summary import join_ranges, leaf_entries
from fasttree.model.two_classes import first_shares
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, LISTED, MISSING_RIGHT
from fasttree_kernels.reference.level_sets import LevelLists, read_lists


class Nodes:
    """The nodes of one tree of a model, indexed by their position in `Trees.nodes`.

    The root is 0, and children come after their parents.

    Attributes
    ----------
    tree : Trees
        The tree as it is stored.
    is_split, is_categorical, missing_right : ndarray of shape (n_nodes,), dtype bool
        False at leaves.
    left : ndarray of shape (n_nodes,), dtype int32
        A split's left child. The right child is `left + 1`.
    features, thresholds : ndarray of shape (n_nodes,)
        Meaningful only at splits.
    leaves : ndarray of shape (n_leaves,), dtype intp
        The positions of the leaves, in increasing order.
    """

    def __init__(self, model: Model, tree_index: int) -> None:
        self.tree = take_tree(model.trees, tree_index)
        self._model = model
        nodes = self.tree.nodes
        self.is_split = nodes["link"] > 0
        # A leaf keeps its row count in this field.
        feature_and_flags = np.where(self.is_split, nodes["feature"], 0)
        self.features = feature_and_flags & FEATURE_MASK
        self.thresholds = nodes["value"]
        self.is_categorical = (feature_and_flags & CATEGORICAL) != 0
        self._is_list = (feature_and_flags & LISTED) != 0
        self.missing_right = (feature_and_flags & MISSING_RIGHT) != 0
        self.left = np.arange(len(nodes), dtype=np.int32) + nodes["link"]
        self.leaves = np.flatnonzero(~self.is_split)

    def __len__(self) -> int:
        return len(self.is_split)

    @cached_property
    def listed_levels(self) -> LevelLists:
        """For each node, the levels that go to one side. Only categorical splits have any.

        That is the side without the missing values, unless the model itself lists the other. Only
        then can a split list no level.
        """
        level_sets = self.tree.level_sets
        lists = np.flatnonzero(self._is_list)
        stored = read_lists(level_sets, self.thresholds[lists].astype(np.int64))
        bit_sets = np.flatnonzero(self.is_categorical & ~self._is_list)
        unpacked = self._list_bit_sets(bit_sets)
        counts = np.zeros(len(self), np.int64)
        go_right = np.zeros(len(self), bool)
        for splits, part in ((lists, stored), (bit_sets, unpacked)):
            counts[splits] = part.counts
            go_right[splits] = part.go_right
        levels = np.empty(counts.sum(), np.int64)
        is_stored = self._is_list.repeat(counts)
        levels[is_stored] = stored.levels
        levels[~is_stored] = unpacked.levels
        return LevelLists(counts, go_right, levels)

    def _list_bit_sets(self, splits: np.ndarray) -> LevelLists:
        """The levels that splits with bit sets send to the side without the missing values."""
        go_right = ~self.missing_right[splits]
        if not len(splits):
            return LevelLists(splits, go_right, splits)
        n_levels_by_feature = np.zeros(self._model.schema.n_features, np.intp)
        for feature, levels in self._model.schema.unordered().items():
            n_levels_by_feature[feature] = levels.n_numbers
        n_levels = n_levels_by_feature[self.features[splits]]
        # In place of a threshold, a categorical split has the first 64-bit word of its level set.
        first_bits = 64 * self.thresholds[splits].astype(np.intp)
        set_bytes = self.tree.level_sets.astype("<i8").view(np.uint8)
        goes_right = np.unpackbits(set_bytes, bitorder="little")
        bit_indices = join_ranges(first_bits, n_levels)
        is_listed = goes_right[bit_indices] == go_right.repeat(n_levels)
        counts = np.add.reduceat(is_listed, n_levels.cumsum() - n_levels)
        return LevelLists(counts, go_right, bit_indices[is_listed] - first_bits.repeat(counts))

    def leaf_values(self) -> np.ndarray:
        """The leaves' `value` fields, shape (n_leaves,). `records.NODE` says what they mean."""
        return self.tree.nodes["value"][self.leaves]

    def leaf_terms(self) -> np.ndarray:
        """What each leaf adds to the sums that `predict` averages, shape (n_leaves, n_sums)."""
        output_spec = self._model.output_spec
        if output_spec.is_scalar:
            return self.leaf_values()[:, None]
        terms = np.zeros((len(self.leaves), output_spec.width))
        leaf_indices, columns, values = leaf_entries(self.tree, self.tree.nodes[self.leaves])
        terms[leaf_indices, columns] = values
        return terms

    def leaf_predictions(self) -> np.ndarray:
        """Each leaf's targets, or the shares of all classes, shape (n_leaves, width)."""
        output_spec = self._model.output_spec
        terms = self.leaf_terms()
        if output_spec.is_scalar and output_spec.n_classes:
            # With one or two classes, a leaf stores only the second one's share.
            first_class_shares = first_shares(terms, count_trees(self._model.trees))
            return np.hstack([first_class_shares, terms])[:, : output_spec.n_classes]
        return terms


def count_listed_levels(model: Model, limit: int) -> int:
    """Count the levels that all categorical splits list, but stop once past `limit`."""
    total = 0
    trees_with_level_sets = np.flatnonzero(np.diff(model.trees.set_starts))
    for tree_index in trees_with_level_sets.tolist():
        if total > limit:
            break
        total += len(Nodes(model, tree_index).listed_levels.levels)
    return total


def sum_scale(model: Model) -> float:
    """A power of two to scale the leaves by. It is 1 unless their sum could overflow."""
    trees = model.trees
    n_trees = count_trees(trees)
    if model.classes or n_trees == 1:
        return 1.0
    if model.output_spec.is_scalar:
        leaf_values = np.where(trees.nodes["link"] > 0, 0.0, trees.nodes["value"])
    else:
        leaf_values = trees.mixed_shares
    largest = max(leaf_values.max(), -leaf_values.min())
    scale = 0.5 ** (n_trees - 1).bit_length()  # At most 1 / n_trees.
    return scale if largest > scale * np.finfo(float).max else 1.0


def refuse_overflow(model: Model, library: str) -> None:
    """Raise if the sum over the trees could overflow in `library`, which cannot scale it."""
    if sum_scale(model) != 1:
        raise ValueError(
            f"{library} adds the trees' values before it divides, which could overflow with "
            "targets this large. Scale the targets down, or export to ONNX or SQL."
        )


def column_names(schema: Schema) -> list[str]:
    """The frame's labels as text, or x0, x1 and so on for an array."""
    if schema.labels:
        return [str(label) for label in schema.labels]
    return [f"x{feature}" for feature in range(schema.n_features)]
