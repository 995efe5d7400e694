"""The bundles of arrays that pass between the stages, on every back end."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_ROWS = 2**31 - 1
MAX_BINS = 65_535

MAX_LEVEL_BINS = MAX_BINS  # The bins of a categorical feature. With NaN, they fill two bytes.
MAX_OUTPUTS = 4096
MAX_OUTPUT_SIZE = 1e300  # The largest |target| of several outputs, so no difference overflows.


class Edges(NamedTuple):
    """What the bins mean. Feature f has the entries starts[f]:starts[f + 1], one per bin.

    A value falls in the first bin whose `uppers` entry is at least the value. NaN falls in one
    further bin, which has no entry: its code is starts[f + 1] - starts[f].

    Attributes
    ----------
    starts : ndarray of shape (n_features + 1,), dtype int64
        Where each feature's entries begin. Every feature has at least one bin.
    uppers : ndarray of shape (n_entries,), dtype float64
        Each bin's upper edge, rising within a feature. A lossy feature's last one is +inf.
    centres : ndarray of shape (n_entries,), dtype float64
        A typical value of each bin.
    lossless : ndarray of shape (n_features,), dtype bool
        Whether the feature has one bin per value, so that `uppers` and `centres` are its values.
    missing : ndarray of shape (n_features,), dtype bool
        Whether the table holds NaN in the feature.
    """

    starts: np.ndarray
    uppers: np.ndarray
    centres: np.ndarray
    lossless: np.ndarray
    missing: np.ndarray


class Bins(NamedTuple):
    """A binned table.

    Attributes
    ----------
    codes : ndarray of shape (n_rows, n_features), dtype uint8 or uint16
        Each cell's bin. It is C-contiguous and writable.
    edges : Edges
        What the bins mean.
    """

    codes: np.ndarray
    edges: Edges

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], self.codes.shape[1]


class SparseBins(NamedTuple):
    """A binned table that stores only some cells, by column. The other cells hold 0.

    Attributes
    ----------
    n_rows : int
    starts : ndarray of shape (n_features + 1,), dtype int64
        Where each feature's cells begin in the next three arrays.
    rows : ndarray of shape (n_stored,), dtype int32
        Rising within a feature.
    codes : ndarray of shape (n_stored,), dtype uint16
    values : ndarray of shape (n_stored,), dtype float32 or float64
        None of them is 0. Empty if only the bins are kept.
    zero_codes : ndarray of shape (n_features,), dtype uint16
        The code of the cells that are not stored.
    edges : Edges
    """

    n_rows: int
    starts: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    zero_codes: np.ndarray
    edges: Edges

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.zero_codes)


# For each feature, None or its values: a vector of shape (n_rows,), of any stride and of a native
# numeric type other than float16, with NaN where the code is NaN's. Only a lossy feature of 255
# bins has values. With them, a node can put a threshold inside a bin.
LossyValues = Sequence[np.ndarray | None]


class Targets(NamedTuple):
    """What is learned.

    Attributes
    ----------
    values : ndarray of shape (n_rows,) or (n_rows, n_outputs), dtype float64 or int32
        Finite targets, or class numbers; C-contiguous. Each output's class numbers continue from
        the previous output's. For Poisson no target is negative.
    n_classes : int
        The number of classes of all outputs together; 0 for regression.
    weights : ndarray of shape (n_rows,), dtype float64, or None
        At least 0, not all 0, and with a finite sum.
    """

    values: np.ndarray
    n_classes: int
    weights: np.ndarray | None


class Features(NamedTuple):
    """How features may split.

    Attributes
    ----------
    categorical : ndarray of shape (n_features,), dtype bool
        Whether the bins are unordered levels. Such a feature has at most MAX_LEVEL_BINS, and its
        bin b holds the value b.
    directions : ndarray of shape (n_features,), dtype int8
        The monotonic constraints: 1 if the prediction must not fall as the feature rises, -1 if it
        must not rise, else 0. Only for ordered features, one output and up to two classes.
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


# The flags in a split's `feature`, and the mask that leaves the column.
MISSING_RIGHT = 1 << 30
CATEGORICAL = 1 << 29
LISTED = 1 << 28
FEATURE_MASK = LISTED - 1

# A node is one of three kinds, by the sign of its `link`:
#
# link > 0   A split. Its children are `link` and `link + 1` positions further on. A row goes to
#            the first if x <= value. `feature` is the column, plus MISSING_RIGHT if NaN goes right.
#            With CATEGORICAL added, x is a level's number, and its side is in the level set that
#            begins `value` words after the tree's first in `level_sets`. That is a bit set, whose
#            bit x is set if x goes right. With LISTED added too, it is a list of 16-bit entries,
#            four to a word from the low bits up: first 2 * n + side, and then the n levels, rising,
#            that go to this side, where 1 is right. All other levels go the other way.
# link == 0  A leaf of one number. `feature` is its count of rows. `value` is the mean or median
#            target; with up to two classes, the share of the second class; with more, the number
#            of the leaf's only class.
# link < 0   A mixed leaf, which holds -link of more than two classes. `feature` is its count of
#            rows. Its entries in `mixed_classes` and `mixed_shares` begin `value` places after the
#            tree's first. With several outputs every leaf is mixed; in regression its entries are
#            then the outputs' numbers and values.
NODE = np.dtype([("value", "f8"), ("feature", "i4"), ("link", "i4")])


_EMPTY = np.empty(0)


class Trees(NamedTuple):
    """One or more fitted trees, end to end. Each tree's root is its first node.

    Children follow their parent, in an order that differs between back ends. Only leaves keep
    their statistics, in the order in which they stand in `nodes`; a split's follow from those.

    Attributes
    ----------
    nodes : ndarray of shape (n_nodes,), dtype NODE
        The splits and leaves.
    node_starts : ndarray of shape (n_trees + 1,), dtype int64
        Where each tree's nodes begin. Tree t's first leaf is number (node_starts[t] + t) // 2.
    leaf_weights : ndarray of shape (n_leaves,)
        Of float64, or of an unsigned type that holds them exactly.
    leaf_impurities : ndarray of shape (n_leaves,), dtype float64
        The mean over the outputs, for regression. Empty for classes.
    mixed_classes : ndarray of shape (n_entries,), dtype int32
        The classes or outputs of the mixed leaves, rising within a leaf.
    mixed_shares : ndarray of shape (n_entries,), dtype float64
        The shares of those classes, or the values of those outputs.
    mixed_starts : ndarray of shape (n_trees + 1,), dtype int64
        Where each tree's entries begin in the two arrays above.
    set_starts : ndarray of shape (n_trees + 1,), dtype int64
        Where each tree's words begin in `level_sets`.
    level_sets : ndarray of shape (n_words,), dtype int64
        The sets of the categorical splits. A bit set has at least a bit per bin of its feature.
    node_values : ndarray of shape (n_nodes * n_outputs,), dtype float64
        Every node's medians, which its leaves cannot give. Where monotonic constraints have
        clipped the leaves, every node's value before clipping. Otherwise empty.
    node_impurities : ndarray of shape (n_nodes,), dtype float64
        Every node's impurity, if nodes predict medians. Otherwise empty.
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
    node_values: np.ndarray = _EMPTY
    node_impurities: np.ndarray = _EMPTY
