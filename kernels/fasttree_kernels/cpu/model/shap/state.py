"""What the SHAP kernels read, and where they work."""

from typing import NamedTuple

import numpy as np

Array = np.ndarray

ROW_LANES = 8
MAX_TILE_ROWS = 64  # A set of a tile's rows must fit the bits of an int64.
POINT_LANES = 4
WORK_PER_CALL = 1 << 26  # In rows times points: little enough for Ctrl-C to be seen.

# A split on the path from the root to the node that is being visited.
PATH_SPLIT = np.dtype(
    [
        ("node", "i8"),
        ("n_entered", "i8"),  # How many of its children have been entered. The heavy one is first.
        ("earlier", "i8"),  # The depth of the last split above it on the same feature, or 0.
        ("n_features", "i8"),  # The distinct ones down to here. Only interactions count them.
        ("heavy_slots", "i8"),  # The heavy child's first slot.
        ("light_slots", "i8"),
        ("share", "f8"),
        ("p_before", "f8"),  # The part p of the weight that the earlier splits let through.
        ("p_after", "f8"),  # The same with this split, for the child that was entered last.
    ]
)

# A subtree's mean in one column of the prediction. Only the columns that its leaves hold get a
# slot. Slots form a stack, and slot 0 holds zeros.
MEAN_SLOT = np.dtype(
    [
        ("column", "i8"),
        ("below", "i8"),  # The next slot down the stack for the same column, or 0.
        ("point_stride", "i8"),  # 0 for a leaf, whose mean is the same at all points.
    ]
)

# The entries of `ShapScratch.progress`.
TILE, TREE, DEPTH, N_SLOTS = range(4)


class ShapForest(NamedTuple):
    """The arrays of `Trees` that are read, under the same names, and three more fields.

    Attributes
    ----------
    light_shares : ndarray of shape (n_nodes,), dtype float64
        At a split, the light child's part of the weight; negative if that child is the left one.
        `measure_tree` writes it.
    is_scalar : bool
        Whether a leaf's `value` is its prediction.
    scale : float
        A power of two that multiplies the leaves' values, and keeps all sums finite.
    """

    nodes: Array
    node_starts: Array
    mixed_classes: Array
    mixed_shares: Array
    mixed_starts: Array
    set_starts: Array
    level_sets: Array
    light_shares: Array
    is_scalar: bool
    scale: float


class Quadrature(NamedTuple):
    """Gauss-Legendre points for each tree.

    Attributes
    ----------
    n_points : ndarray of shape (n_trees,), dtype int64
        How many each tree needs.
    table : ndarray of shape (max_points + 1, 2, max_points), dtype float64
        table[n] holds n points and their weights, padded with points of weight 0. `max_points` is
        a multiple of POINT_LANES.
    """

    n_points: Array
    table: Array


class Tiles(NamedTuple):
    """Rows in tiles. Rows of zeros fill the last one.

    Attributes
    ----------
    cells : ndarray of shape (n_tiles, n_features, tile_rows), dtype float64
        `tile_rows` is a multiple of ROW_LANES, up to MAX_TILE_ROWS.
    n_rows : int
        Without the padding.
    """

    cells: Array
    n_rows: int


class TileShape(NamedTuple):
    n_rows: int
    n_points: int
    max_points: int


class ShapScratch(NamedTuple):
    """The state of a depth-first visit, for one tile of rows.

    The root has depth 1, and depth 0 stands for no split. The float64 arrays are flat. Within one
    depth or slot, `reach` and `means` have the axes (groups of ROW_LANES rows, points, ROW_LANES).

    Attributes
    ----------
    progress : ndarray of shape (4,), dtype int64
        The TILE, TREE, DEPTH and N_SLOTS to go on from. The depth is 0 between trees.
    path : ndarray of shape (n_depths,), dtype PATH_SPLIT
    pulls : ndarray of shape (n_depths * n_rows,)
        All 1 at depth 0.
    curves : ndarray of shape (n_depths * 2 * max_points,)
        For each depth, known(t) at the points, then their weights times known'(t).
    reach : ndarray of shape (n_depths * n_rows * max_points,)
    slots : ndarray of shape (n_slots,), dtype MEAN_SLOT
    means : ndarray of shape (n_slots * n_rows * max_points,)
    latest : ndarray of shape (n_features + n_columns,), dtype int64
        The depth of each feature's last split on the path, then each column's top slot. Zeros at
        first.
    """

    progress: Array
    path: Array
    pulls: Array
    curves: Array
    reach: Array
    slots: Array
    means: Array
    latest: Array


class PairScratch(NamedTuple):
    """What interaction values need besides a `ShapScratch`.

    Attributes
    ----------
    features : ndarray of shape (n_depths,), dtype int64
        The distinct features on the path.
    rates : ndarray of shape (n_depths * max_points,)
        For each depth, the rates of the rows that follow the path. At depth 0, those of the others.
    parts : ndarray of shape (n_rows * max_points,)
        The current split's part of its feature's derivative, laid out as `reach`.
    off_path : ndarray of shape (n_rows,)
        The integral of those parts times the rates at depth 0.
    """

    features: Array
    rates: Array
    parts: Array
    off_path: Array
