"""The bundles of arrays that pass between the stages, on every back end."""

from typing import NamedTuple

import numpy as np

MAX_ROWS = 2**31 - 1
MAX_BINS = 65_535

MAX_LEVEL_BINS = 4096
MAX_OUTPUTS = 4096
MAX_OUTPUT_SIZE = 1e300  # With several outputs, so that no difference of targets overflows.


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

    values     finite float64, or int32 class numbers; C-contiguous. (n_rows,) for one output, else
               (n_rows, n_outputs), where each output's classes are numbered on from the last's.
               For Poisson none is negative.
    n_classes  of all outputs together; 0 for regression
    weights    None, or (n_rows,) float64: at least 0, not all 0, with a finite sum
    """

    values: np.ndarray
    n_classes: int
    weights: np.ndarray | None


class Features(NamedTuple):
    """How features may split.

    categorical  (n_features,) bool: the bins are unordered levels, at most MAX_LEVEL_BINS, and
                 bin b holds the value b
    directions   (n_features,) int8: 1 if the prediction must not fall as the feature rises, -1 if
                 it must not rise, else 0. Only for ordered features, one output, up to two classes.
    """

    categorical: np.ndarray
    directions: np.ndarray


class GrowthParams(NamedTuple):
    """How a tree grows. Every field has exactly its annotated Python type."""

    max_features: int
    random_thresholds: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction: float
    min_impurity_decrease: float


MISSING_RIGHT = 1 << 30
CATEGORICAL = 1 << 29
FEATURE_MASK = CATEGORICAL - 1

# link > 0   a split. Its children are `link` and `link + 1` places further on. A row goes to the
#            first if x <= value. `feature` is the column, plus MISSING_RIGHT if NaN goes right.
#            With BY_LEVEL added, x is a level's number, and the row goes right if bit x is set
#            in the `level_sets` that begin `value` words after the tree's first.
# link == 0  a leaf of `feature` rows. `value` is the mean or median target; with up to two
#            classes, the share of the second class; with more, the number of its only class.
# link < 0   a leaf of `feature` rows and -link classes, among more than two. Its entries in
#            `mixed_classes` and `mixed_shares` begin `value` places after the tree's first.
#            With several outputs every leaf is of this kind; in regression its entries are the
#            outputs' numbers and values.
NODE = np.dtype([("value", "f8"), ("feature", "i4"), ("link", "i4")])


_NONE = np.empty(0)


class Trees(NamedTuple):
    """One or more fitted trees, end to end. Each tree's root is its first node.

    Children follow their parent, in an order that differs between back ends. Only leaves keep
    their statistics, in the order in which they stand in `nodes`; a split's follow from those.

    nodes            (n_nodes,) NODE
    node_starts      (n_trees + 1,) int64; tree t's first leaf is number (node_starts[t] + t) // 2
    leaf_weights     (n_leaves,) float64, or an unsigned type that holds them exactly
    leaf_impurities  (n_leaves,) float64 for regression, as a mean over outputs; else empty
    mixed_classes    (n_entries,) int32, rising within a leaf
    mixed_shares     (n_entries,) float64
    mixed_starts     (n_trees + 1,) int64
    set_starts       (n_trees + 1,) int64
    level_sets       (n_words,) int64; a set has a bit for each bin of its feature, or more
    node_values      (n_nodes * n_outputs,) float64, and
    node_impurities  (n_nodes,) float64, for medians, which the leaves cannot give; else empty

    Where constraints have clipped the leaves, `node_values` holds the values from before.
    """

    nodes: np.ndarray
    node_starts: np.ndarray
    leaf_weights: np.ndarray
    leaf_impurities: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray
    mixed_starts: np.ndarray
    set_starts: np.ndarray
    level_sets: np.ndarray = np.empty(0, np.int64)
    node_values: np.ndarray = _NONE
    node_impurities: np.ndarray = _NONE
