"""One thread's space for a presorted subtree.

A *row* is a position among the entries of the subtree's root. A *place* is a position in one
feature's order of those rows. Both are below 64, so a set of either is the bits of a word. A *run*
is the places of one bin, or of one value.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.structs import UInt64, dtype_of

MAX_ROWS = 64  # At most `formulas.FEW_ROWS`, so that a node that zooms tries every value.
N_LANES = 4  # The features that are scanned together.


class FeatureRuns:
    """The runs of one feature's order. Each field is a set of places.

    Attributes
    ----------
    bin_starts, value_starts
        Where a bin begins, and where a value is known to begin.
    unsorted
        Those that share a bin, and have yet to be sorted by value.
    """

    bin_starts: int
    value_starts: int
    unsorted: int


class WaitingNode:
    """A node whose targets differ.

    Attributes
    ----------
    rows
        The set of its rows.
    total
        The sum of their second stats.
    node, depth, weight, centre, target_scale, key
        As in `Task`.
    """

    rows: int
    total: float
    node: int
    depth: int
    weight: int
    centre: float
    target_scale: float
    key: UInt64


FEATURE_RUNS = dtype_of(FeatureRuns)
WAITING_NODE = dtype_of(WaitingNode)


class Lanes(NamedTuple):
    """The drawn features that have a cut in a node. Each array has N_LANES entries to spare.

    Attributes
    ----------
    features : ndarray, dtype int64
    places : ndarray, dtype int64
        The set of places that the node's rows have in the feature.
    cuts : ndarray, dtype int64
        The set of those at which a right side may begin.
    scores, rights : ndarray, dtype float64 and int64
        The best cut's score, and the set of places on its right.
    """

    features: np.ndarray
    places: np.ndarray
    cuts: np.ndarray
    scores: np.ndarray
    rights: np.ndarray


class Presorted(NamedTuple):
    """The rows of the subtree that is growing.

    Attributes
    ----------
    min_rows, max_rows : int
        What its root may have. The most is MAX_ROWS, or 0 if the fit does not suit this method.
    sides : Sides
    orders, codes : ndarray of shape (n_features * MAX_ROWS,), dtype uint8
        By feature and place: the row, and its code. There is room for whole tiles of features.
    runs : ndarray of shape (n_features,), dtype FEATURE_RUNS
    stats : ndarray of shape (2 * MAX_ROWS,), dtype float64
        By row: its weight, and a second stat that `sides` chooses. They are whole numbers.
    labels : ndarray of shape (MAX_ROWS,), dtype uint8
        By row: a number below MAX_ROWS that rows share if they have the same target.
    lanes : Lanes
    queue : ndarray of shape (MAX_ROWS,), dtype WAITING_NODE
    keys : ndarray of shape (MAX_ROWS * TILE,), dtype uint16
    tiles : ndarray, dtype uint8
    values : ndarray, dtype float64
    listed, ranks : ndarray, dtype uint8
        Room for sorting.
    """

    min_rows: int
    max_rows: int
    sides: Any
    orders: np.ndarray
    codes: np.ndarray
    runs: np.ndarray
    stats: np.ndarray
    labels: np.ndarray
    lanes: Lanes
    queue: np.ndarray
    keys: np.ndarray
    tiles: np.ndarray
    values: np.ndarray
    listed: np.ndarray
    ranks: np.ndarray
