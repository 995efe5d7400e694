"""One stored tree as the plain arrays that every format is written from."""

from functools import cached_property

import numpy as np

from fasttree.data.schema import Schema
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.summary import leaf_entries, spans
from fasttree.model.two_classes import first_shares
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT


class Nodes:
    """Nodes go by their position in `Trees.nodes`: the root is 0, and children follow parents.

    is_split, by_level, missing_right  (n_nodes,) bool, False at leaves
    left                               (n_nodes,) a split's left child; the right one is next to it
    features, thresholds               (n_nodes,) of meaning at splits alone
    leaves                             (n_leaves,) rising positions
    """

    def __init__(self, model: Model, number: int) -> None:
        self.tree = take_tree(model.trees, number)
        self._model = model
        nodes = self.tree.nodes
        self.is_split = nodes["link"] > 0
        flags = nodes["feature"] * self.is_split
        self.features = flags & FEATURE_MASK
        self.thresholds = nodes["value"]
        self.by_level = flags & CATEGORICAL != 0
        self.missing_right = flags >= MISSING_RIGHT
        self.left = np.arange(len(nodes), dtype=np.int32) + nodes["link"]
        self.leaves = np.flatnonzero(~self.is_split)

    def __len__(self) -> int:
        return len(self.is_split)

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """How many levels each node parts from the missing values, and those levels, end to end.

        A format that lists these sends all other values the way of the missing ones.
        """
        counts = np.zeros(len(self), np.intp)
        owners = np.flatnonzero(self.by_level)
        if not len(owners):
            return counts, counts[:0]
        n_levels = np.zeros(self._model.schema.n_features, np.intp)
        for feature, levels in self._model.schema.unordered().items():
            n_levels[feature] = levels.n_numbers
        lengths = n_levels[self.features[owners]]
        firsts = 64 * self.thresholds[owners].astype(np.intp)
        bits = np.unpackbits(self.tree.level_sets.astype("<i8").view(np.uint8), bitorder="little")
        slots = spans(firsts, lengths)
        listed = bits[slots] != self.missing_right[owners].repeat(lengths)
        counts[owners] = np.add.reduceat(listed, lengths.cumsum() - lengths)
        return counts, slots[listed] - firsts.repeat(counts[owners])

    def terms(self) -> np.ndarray:
        """(n_leaves, n_sums) what each leaf adds to the sums that `predict` divides."""
        output_spec = self._model.output_spec
        tree = self.tree
        values = self.thresholds[self.leaves]
        if output_spec.is_scalar:
            return values[:, None]
        terms = np.zeros((len(values), output_spec.width))
        owners, columns, shares = leaf_entries(tree, tree.nodes[self.leaves])
        terms[owners, columns] = shares
        return terms

    def predictions(self) -> np.ndarray:
        """(n_leaves, head.width) each leaf's targets, or the shares of all its classes."""
        output_spec = self._model.output_spec
        terms = self.terms()
        if output_spec.is_scalar and output_spec.n_classes:
            firsts = first_shares(terms, count_trees(self._model.trees))
            return np.hstack([firsts, terms])[:, : output_spec.n_classes]
        return terms


def count_members(model: Model, most: int) -> int:
    """The levels that all splits list. Counting stops once there are more than `most`."""
    total = 0
    for number in np.flatnonzero(np.diff(model.trees.set_starts)).tolist():
        if total > most:
            break
        total += len(Nodes(model, number).members[1])
    return total


def sum_scale(model: Model) -> float:
    """A power of two to scale the leaves by. It is 1 unless their sum could overflow."""
    trees = model.trees
    n_trees = count_trees(model.trees)
    if model.classes or n_trees == 1:
        return 1.0
    values = trees.mixed_shares
    if model.output_spec.is_scalar:
        values = trees.nodes["value"] * 1.0
        values[trees.nodes["link"] > 0] = 0.0
    scale = 0.5 ** (n_trees - 1).bit_length()
    return scale if max(values.max(), -values.min()) > scale * np.finfo(float).max else 1.0


def refuse_overflow(model: Model, consumer: str) -> None:
    if sum_scale(model) != 1:
        raise ValueError(
            f"{consumer} adds the trees' values before it divides, which could overflow with "
            "targets this large. Scale the targets down, or export to ONNX or SQL."
        )


def column_names(schema: Schema) -> list[str]:
    """The frame's labels as text, or x0, x1 and so on for an array."""
    return list(map(str, schema.labels or (f"x{f}" for f in range(schema.n_features))))
