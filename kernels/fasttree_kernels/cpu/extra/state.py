"""The bundles of a search in lanes."""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import load
from fasttree_kernels.cpu.node.rows import Vector

N_LANES = 8
FOUR_ROWS = 4 * N_LANES  # Rows are taken four at a time.
LANE_NUMBERS = np.arange(N_LANES)
TIER_BITS = 4
TIER_STEP = 1 << TIER_BITS

# A feature's summary is one word: two flags, its last bin, and its first entry in the edges.
ZOOMABLE, LOSSLESS = 1, 2
LAST_BIN_SHIFT, FIRST_SHIFT = 2, 18


class CutTables(NamedTuple):
    """What drawing cuts needs to know of the features. All threads share it.

    Attributes
    ----------
    summaries : ndarray of shape (n_features + N_LANES,), dtype int64
        The last feature's is repeated.
    centres : ndarray, dtype float64
        In tiers: all bins' centres, every 16th of them, every 256th, and so on. A search compares
        one vector in each tier, and takes no branch. The last tier has a vector to spare.
    tier_starts : ndarray of shape (n_tiers,), dtype int64
    """

    summaries: np.ndarray
    centres: np.ndarray
    tier_starts: np.ndarray


class SmallRows(NamedTuple):
    """A copy of a small subtree's rows.

    Attributes
    ----------
    max_rows : int
        At most 256. It is 0 if no subtree is copied.
    cells : ndarray of shape (max_rows * n_groups * 3 * N_LANES,), dtype float64
        By row and group: the codes, their bins' centres, and the values. NaN is NaN in all three.
    numbers : ndarray of shape (n_rows,), dtype uint8
        By a row's number in the table, its number in the copy.
    offsets : ndarray of shape (max_rows + 3,), dtype int64
        Where the cells of each of a node's rows begin.
    """

    max_rows: int
    cells: np.ndarray
    numbers: np.ndarray
    offsets: np.ndarray


class Lanes(NamedTuple):
    """What one thread needs to search nodes of up to `max_rows` rows.

    Attributes
    ----------
    sums : sums.LeftSums
    tables : CutTables
    small : SmallRows
    codes : ndarray of shape ((max_rows + 3) * N_LANES,), with the dtype of the codes
        The group's codes, row by row.
    sides : ndarray of shape (max_rows // 2 + 2,), dtype uint32
        A byte for each row, with a bit for each lane in which it goes left. One half holds those
        of the group that leads, and the other those of the group that is being scored.
    values : ndarray of shape (max_rows,), dtype float64
        Those of a zoomed feature.
    thresholds : ndarray of shape (N_LANES,), dtype float64
    places : ndarray of shape (N_LANES,), dtype int64
        A value that each lane has drawn, and where it is looked up in a tier.
    """

    sums: Any
    tables: CutTables
    small: SmallRows
    codes: np.ndarray
    sides: np.ndarray
    values: np.ndarray
    thresholds: np.ndarray
    places: np.ndarray


class Cuts(NamedTuple):
    """The random cuts of a group of features, through `Lanes.codes` as they then are.

    Attributes
    ----------
    features : Vector
    last_left, last_bins : Vector, with the dtype of the codes
        The last code that goes left, and the last that is not NaN's. A feature of one value is
        cut after it.
    thresholds : Vector
        NaN where it has yet to be drawn, between the bins `low` and `high`.
    low, high : Vector
    differing, with_missing : int
        A bit for each lane in which the node holds several values, and both a value and NaN.
    """

    features: Vector
    last_left: Vector
    last_bins: Vector
    thresholds: Vector
    low: Vector
    high: Vector
    differing: int
    with_missing: int


@inlined
def lane_numbers() -> Vector:
    return load(LANE_NUMBERS, 0, N_LANES)


@inlined
def is_in(lanes: int) -> Vector:
    """Whether each lane has its bit set."""
    return ((1 << lane_numbers()) & lanes) > 0


@inlined
def are_rows(start: int, n_rows: int) -> Vector:
    """Whether each of four positions from `start` on is below `n_rows`."""
    return load(LANE_NUMBERS, 0, 4) < n_rows - start


@inlined
def last_bins_of(summaries: Vector) -> Vector:
    return (summaries >> LAST_BIN_SHIFT) & 0xFFFF
