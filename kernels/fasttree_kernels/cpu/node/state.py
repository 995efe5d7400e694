"""The bundles that growth kernels take: a fit's input, a thread's scratch space, and its output.

Python builds them by keyword, and a kernel passes each through `bundle`. A field of a record type
comes from `new_record`.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree_kernels.cpu.node.bins import Block, DenseBins
from fasttree_kernels.cpu.node.records import (
    DeadLog,
    FeatureScan,
    PathCounts,
    Progress,
    SearchState,
    Split,
    Task,
    WindowState,
)
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, Vector
from fasttree_kernels.records import Features, GrowthParams

STACK_SIZE = 40  # The smaller child grows first, so at most log2(n_rows) tasks wait.
MAX_PENDING = 16  # A power of two. So many splits take longer than a load from memory.


class Quantiser(Protocol):
    """How targets become fixed-point sums. `quantiser.CentredQuantiser` suits most criteria.

    Attributes
    ----------
    count_bits : int
        The low bits of a weight stat that count rows, and that weights therefore cannot use.
    """

    count_bits: int

    def centre_and_radius(self, lowest: float, highest: float) -> tuple[float, float]:
        """Where to centre one output with this range, and how far it reaches from there."""

    def output_centre(self, target: float) -> float:
        """Where to centre one of several outputs, given its target in one of the node's rows."""

    def fixed_sum(self, task: Task, target: Vector, centre: float, weight: Vector) -> Vector:
        """What a row adds to a sum stat. It also takes scalars."""


class KernelTuning(NamedTuple):
    """Where the kernels change their method. No choice changes the trees.

    Attributes
    ----------
    batch_slots : int
        No feature joins a batch that has this many slots.
    min_kept_rows : int
        Nodes of this many rows keep a histogram of all features, for subtraction.
    max_tiny_rows : int
        Nodes of up to this many rows are searched by subsets.
    """

    batch_slots: int
    min_kept_rows: int
    max_tiny_rows: int


class FitData(NamedTuple):
    """One fit's input. All threads share it, and none writes to it.

    `features` is None if no feature is categorical or monotonic.
    """

    bins: DenseBins
    targets: KernelTargets
    quantiser: Quantiser
    features: Features | None
    params: GrowthParams
    tuning: KernelTuning


class Sampler(NamedTuple):
    """The state of feature sampling.

    Attributes
    ----------
    states : ndarray of shape (n_features,), dtype FEATURE_STATE
    dead_log : DeadLog
    """

    states: np.ndarray
    dead_log: DeadLog


class Draws(NamedTuple):
    """The features that a node has drawn, in a fit on sparse bins.

    Attributes
    ----------
    features : ndarray of shape (max_features + 1,), dtype int32
    heads : ndarray of shape (n_features,), dtype int32
        The last link in each feature's chain of cells, or 0 for none. All are 0 between nodes.
    links : ndarray of CELL_LINK
        The cells that a pass over the node's rows has found. The first is unused.
    draws_per_row : float
        Going through one row's cells takes as long as trying so many features.
    """

    features: np.ndarray
    heads: np.ndarray
    links: np.ndarray
    draws_per_row: float


class Batch(NamedTuple):
    """The features that a node searches together: as many as have a histogram that fits the cache.

    Attributes
    ----------
    scans : ndarray of shape (n_features,), dtype FEATURE_SCAN
        Dense features fill it from the front, and ranked ones from the back.
    zoomed : ndarray of shape (n_features,), dtype int32
        The features that are searched by their values, and so are not among `scans`.
    histogram : ndarray, dtype int64
        As long as a kept histogram.
    codes, ranks : ndarray of shape (plane_size,), with the dtype of the codes
        From each ranked feature's first slot on: its rows' codes, and their slots.
    occupied : ndarray, dtype int64
        Three words for each 64 bins of a feature, for ranking.
    """

    scans: np.ndarray
    zoomed: np.ndarray
    histogram: np.ndarray
    codes: np.ndarray
    ranks: np.ndarray
    occupied: np.ndarray


class Tally(NamedTuple):
    """Where a large node adds its rows up: see `histogram/tally.py`.

    Attributes
    ----------
    words : ndarray, dtype int64
        For each plane, a line for each single and then for each group. Empty if there is no tally.
    singles : ndarray, dtype int64
        The features that have a line to themselves.
    groups : ndarray of FEATURE_GROUP
    bands : ndarray of TALLY_BAND
    plane_spacing : int
        Its planes lie so many times as far apart as a histogram's.
    emptying_cost : int
        For one plane, in quarters of a cycle.
    """

    words: np.ndarray
    singles: np.ndarray
    groups: np.ndarray
    bands: np.ndarray
    plane_spacing: int
    emptying_cost: int


class ScoreLines(NamedTuple):
    """By slot, the split that sends that slot and all before it left.

    Each array has two halves: NaN goes right in the first, and left in the second.

    Attributes
    ----------
    scores : ndarray, dtype float64
        -inf where the split is not allowed.
    left_weights : ndarray, dtype float64
    missing_left : int
        Where the second halves begin.
    middles : ndarray, dtype float64, or None
        The value between the two sides' values. None without `FitData.features`.
    """

    scores: np.ndarray
    left_weights: np.ndarray
    missing_left: int
    middles: np.ndarray | None


class LevelScratch(NamedTuple):
    """Room to put a categorical feature's levels in order.

    Attributes
    ----------
    states : ndarray of LEVEL_STATE
    rough_keys, ranks : ndarray, dtype int32
        For sorting, with a vector to spare.
    ordered : FeatureScan
        The levels in order, as a feature. Its `first_slot` is free in the batch's histogram.
    """

    states: np.ndarray
    rough_keys: np.ndarray
    ranks: np.ndarray
    ordered: FeatureScan


class Window(NamedTuple):
    """Room to search some of a node's rows by their values: see `split/window.py`.

    Attributes
    ----------
    state : WindowState
    positions : ndarray, dtype int32
        The rows, by their rising positions among the node's entries.
    values : ndarray, dtype float64
    slots : ndarray, dtype uint8
        The value and the slot of each.
    entries : ndarray of ROW_ENTRY
        Room for one block of them.
    codes : ndarray, with the dtype of the codes
        Those of all the node's rows in one feature if they fit, or else of some at a time.
    bins : ndarray of shape (256,), dtype ZOOMED_BIN
        By code. Their ranges are empty except while they are being divided.
    scan : FeatureScan
        The window as a feature. Its `first_slot` is free in the batch's histogram.
    """

    state: WindowState
    positions: np.ndarray
    values: np.ndarray
    slots: np.ndarray
    entries: np.ndarray
    codes: np.ndarray
    bins: np.ndarray
    scan: FeatureScan


class Scratch(NamedTuple):
    """One thread's space for searching a node.

    Attributes
    ----------
    sampler, block, tally, batch, lines, window
    kept_histograms : ndarray, dtype int64
        Histograms of all features, end to end.
    planes : ndarray of shape (n_planes,), dtype PLANE_STATE
        The node's planes, rising.
    classes : ndarray of shape (n_classes,), dtype CLASS_STATE
    search : SearchState
    split : Split
        The result of a search.
    pending : ndarray of shape (MAX_PENDING,), dtype PENDING_THRESHOLD
        A ring of the latest splits that lack their thresholds.
    level_sides : ndarray, dtype int64, or None
        Where a categorical `split`'s codes go, as `split/level_sides.py` describes.
    levels : LevelScratch or None
        These two are None without `FitData.features`.
    path_counts : PathCounts
    draws : Draws or None
        None unless the bins are sparse.
    """

    sampler: Sampler
    block: Block
    tally: Tally
    batch: Batch
    lines: ScoreLines
    window: Window
    kept_histograms: np.ndarray
    planes: np.ndarray
    classes: np.ndarray
    search: SearchState
    split: Split
    pending: np.ndarray
    level_sides: np.ndarray | None
    levels: LevelScratch | None
    path_counts: PathCounts
    draws: Draws | None = None


class OpenNode(NamedTuple):
    """The node that a thread is searching. Kernels build it with `scan.describe_node`.

    Attributes
    ----------
    task : Task
    rows : NodeRows
    n_rows : int
        Those rows, and any that a sparse search hides.
    histogram : ndarray, dtype int64
        Its kept histogram if it has one, else the batch's.
    planes, search, split
        The thread's `Scratch` of these names.
    n_planes : int
        How many `planes` it has listed.
    n_outputs : int
    weight : float
        `task.weight` as a float.
    min_child_weight : float
    min_child_rows : int
    """

    task: Task
    rows: NodeRows
    n_rows: int
    histogram: np.ndarray
    planes: np.ndarray
    search: SearchState
    split: Split
    n_planes: int
    n_outputs: int
    weight: float
    min_child_weight: float
    min_child_rows: int


class Subtrees(NamedTuple):
    """The subtrees that one thread is growing, depth first.

    Attributes
    ----------
    roots : ndarray of TASK
    entries : ndarray of ROW_ENTRY
    spare_entries : ndarray of ROW_ENTRY
        As many as any root has, for partitions.
    stack : ndarray of shape (STACK_SIZE + 1,), dtype TASK
        The tasks that wait. The last place holds the task that is growing.
    presorted : Presorted or None
        Room to grow the smallest subtrees as `presorted/` does. None where that does not apply.
    """

    roots: np.ndarray
    entries: np.ndarray
    spare_entries: np.ndarray
    stack: np.ndarray
    presorted: Any = None


class TreeOutput(NamedTuple):
    """Growing trees, end to end, as in `Trees`.

    `weights` and `impurities` are by node until `pack_leaves` is called.
    """

    progress: Progress
    nodes: np.ndarray
    node_starts: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray
    mixed_starts: np.ndarray
    set_starts: np.ndarray
    level_sets: np.ndarray


class Leaf(NamedTuple):
    """A leaf that is being written.

    Attributes
    ----------
    rows : NodeRows
    weight_unit : float
        The power of two by which the weights in the next two are multiplied.
    weight : float
    weighted_sum : float
        Of the first output.
    """

    rows: NodeRows
    weight_unit: float
    weight: float
    weighted_sum: float
