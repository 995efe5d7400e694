"""The bundles of arrays that pass between the stages, on every back end."""

from typing import NamedTuple

import numpy as np

MAX_ROWS = 2**31 - 1
MAX_BINS = 65_535

VARIANCE, GINI, ENTROPY = range(3)


class Edges(NamedTuple):
    """What the bins mean. Feature f owns entries starts[f]:starts[f + 1], one per bin.

    A value falls in the first bin whose `uppers` entry is at least the value. NaN falls in one
    further bin, which has no entry: its code is starts[f + 1] - starts[f].

    starts    (n_features + 1,) int64; every feature has at least one bin
    uppers    (n_entries,) float64, rising; a lossy feature's last one is +inf
    centres   (n_entries,) float64, a typical value of each bin
    lossless  (n_features,) bool: one bin per value, so uppers and centres are those values
    missing   (n_features,) bool: the table holds NaN there
    """

    starts: np.ndarray
    uppers: np.ndarray
    centres: np.ndarray
    lossless: np.ndarray
    missing: np.ndarray


class Bins(NamedTuple):
    """A binned table: `codes` is (n_rows, n_features) uint8 or uint16, C-contiguous, writable."""

    codes: np.ndarray
    edges: Edges


class Targets(NamedTuple):
    """What is learned.

    values     (n_rows,) finite float64, or int32 class numbers; contiguous
    n_classes  0 for regression
    weights    None, or (n_rows,) float64: at least 0, not all 0, with a finite sum
    """

    values: np.ndarray
    n_classes: int
    weights: np.ndarray | None


class Rules(NamedTuple):
    """How a tree grows. Every field has exactly its annotated Python type."""

    criterion: int
    n_tried: int
    random_thresholds: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction: float
    min_impurity_decrease: float


MISSING_RIGHT = 1 << 30
FEATURE_MASK = MISSING_RIGHT - 1

# link > 0   a split. Its children are `link` and `link + 1` places further on. A row goes to the
#            first if x <= value. `feature` is the column, plus MISSING_RIGHT if NaN goes right.
# link == 0  a leaf of `feature` rows. `value` is the mean target; with up to two classes, the
#            share of the second class; with more, the number of the leaf's only class.
# link < 0   a leaf of `feature` rows and -link classes, among more than two. Its entries in
#            `mixed_classes` and `mixed_shares` begin `value` places after the tree's first.
NODE = np.dtype([("value", "f8"), ("feature", "i4"), ("link", "i4")])


class Trees(NamedTuple):
    """One or more fitted trees, end to end. Each tree's root is its first node.

    Children follow their parent, in an order that differs between back ends. Only leaves keep
    their statistics, in the order in which they stand in `nodes`; a split's follow from those.

    nodes            (n_nodes,) NODE
    node_starts      (n_trees + 1,) int64; tree t's first leaf is number (node_starts[t] + t) // 2
    leaf_weights     (n_leaves,) float64, or an unsigned type that holds them exactly
    leaf_variances   (n_leaves,) float64 for regression, else empty
    mixed_classes    (n_entries,) int32, rising within a leaf
    mixed_shares     (n_entries,) float64
    mixed_starts     (n_trees + 1,) int64
    """

    nodes: np.ndarray
    node_starts: np.ndarray
    leaf_weights: np.ndarray
    leaf_variances: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray
    mixed_starts: np.ndarray
