"""What a histogram layout and a criterion must supply.

Each is a class whose methods are `inlined`. The class is part of a kernel's type, so a fit
compiles only its own. Nothing has a default: a class states every member, if only by naming shared
code or `do_nothing`, and `implements` checks that.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree_kernels.cpu.node.bins import Block
from fasttree_kernels.cpu.node.records import FeatureScan, Task
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, Leaf, OpenNode, Scratch, TreeOutput

NO_PLANE = -1

RunningSums = Any  # What a layout carries from one step of a scan to the next.


class Problem(NamedTuple):
    """What a criterion may base its choice of layout and scratch space on.

    Attributes
    ----------
    n_rows, n_outputs : int
    n_classes : int
        Of all outputs together; 0 for regression.
    n_first_classes : int or None
        The first output's classes, if there are several outputs of classes.
    max_slots : int
        The most slots that one feature has.
    count_bits : int
        The low bits of a weight stat that count rows; 0 if rows need no count.
    has_float_weights : bool
    has_random_thresholds : bool
    is_sparse : bool
        Whether the bins are. Then no node may skip its histogram.
    """

    n_rows: int
    n_outputs: int
    n_classes: int
    n_first_classes: int | None
    max_slots: int
    count_bits: int
    has_float_weights: bool
    has_random_thresholds: bool
    is_sparse: bool = False


class Layout(Protocol):
    """How a histogram stores its stats.

    A histogram is flat int64, in one or more planes. In a plane each feature has a range of slots,
    padded to a multiple of 4. A slot is a bin or, in a small node, the rank of a bin among the
    node's. A weight stat holds (weight << count_bits) + rows.

    Attributes
    ----------
    n_planes, plane_size, count_bits : int
    slot_width : int
        The words that a slot takes in a plane.
    ranked_bins_per_row : int
        Ranking pays where a feature has this many bins per row of the node.
    has_sum_planes : bool
        Whether each output has a plane of sums, which a sweep of its own fills from `TableTargets`.
    """

    n_planes: int
    plane_size: int
    count_bits: int
    slot_width: int
    ranked_bins_per_row: int
    has_sum_planes: bool

    @staticmethod
    def count_planes(problem: Problem) -> int:
        """Python only: the number of planes."""

    @classmethod
    def create(cls, problem: Problem, plane_size: int) -> "Layout":
        """Python only: the layout for a fit."""

    # ---- Filling a histogram

    def list_planes(self, targets: KernelTargets, scratch: Scratch, rows: NodeRows) -> int:
        """List a node's planes in `scratch.planes`, and count them. They include its children's."""

    def count_sweeps(self, targets: KernelTargets) -> int:
        """How often a node's rows are added. In each sweep a row adds to one plane."""

    def row_stats(
        self, data: FitData, task: Task, targets: Vector, weights: Vector, weight_stats: Vector
    ) -> tuple[Vector, Vector]:
        """The two words of `Block.stats` for four rows, in the first sweep."""

    def change_sweep(self, data: FitData, block: Block, rows: NodeRows, sweep: int) -> None:
        """Change the stats of a block from the first sweep's to those of a later one."""

    def add(self, histogram: np.ndarray, word: int, stats: Vector) -> None:
        """Add one row's stats to the slot that begins at a word of the first plane."""

    def negate(self, stats: Vector) -> Vector:
        """The stats that take a row away again."""

    # ---- Scanning a feature

    def sum_node(
        self, criterion: Any, node: OpenNode, histogram: np.ndarray, scan: FeatureScan
    ) -> float:
        """The node's `parent_stat`, from any one feature. It also sets the planes' `total`."""

    def begin_scan(
        self, criterion: Any, node: OpenNode, histogram: np.ndarray, slot: int
    ) -> tuple[int, RunningSums]:
        """Start the left side from one slot, or from NO_SLOT. The int is 0 if that has no rows."""

    def advance(
        self, criterion: Any, node: OpenNode, histogram: np.ndarray, slot: int, running: RunningSums
    ) -> tuple[RunningSums, Vector, Vector, Vector]:
        """Take four more slots left.

        Returns the running sums, and for each slot the left weight stat and the two statistics,
        left and right, that `Criterion.score` takes.
        """

    # ---- Categorical features

    def next_order_plane(self, node: OpenNode, n_orders: int, last_plane: int) -> int:
        """Which listed plane orders the levels next, after `n_orders` have; or NO_PLANE."""

    def slot_weight(self, node: OpenNode, histogram: np.ndarray, slot: int) -> int:
        """The weight stat of a slot of one of the node's histograms."""

    def slot_sum(self, plane: np.ndarray, slot: int) -> int:
        """The sum or class weight in a slot of one plane."""

    # ---- Monotonic constraints, which have one output and at most two classes

    def load_sums(self, histogram: np.ndarray, slot: int) -> Vector:
        """Four slots' sums, or their weights of the second class."""

    def node_sum(self, node: OpenNode) -> float:
        """The same of the whole node."""


class Criterion(Protocol):
    """The arithmetic of a split criterion, for one layout.

    Attributes
    ----------
    layout : Layout
    scores_from_rows : bool
        Whether `rescore` reads the node's rows. Such a fit has no use for kept histograms, and
        cannot search tiny nodes by subsets.
    forbids_splits : bool
        Whether `score` is -inf for some splits that the limits on rows and weight allow.
    may_skip_histogram : bool
        Whether `begin_node` ever sets `skips_histogram`.
    """

    layout: Layout
    scores_from_rows: bool
    forbids_splits: bool
    may_skip_histogram: bool

    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        """The scores of four splits, from their sides' weights and the layout's statistics."""

    def gain(self, node: OpenNode, score: float) -> float:
        """The fall in weight * impurity that a score stands for, added over the outputs."""

    def unsplit_score(self, node: OpenNode) -> float:
        """The score of a split that gains nothing."""

    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        """The node's factor of the cardinality penalty. `first_plane` orders the levels first."""

    def begin_node(self, data: FitData, scratch: Scratch, node: OpenNode) -> None:
        """Prepare to search a node. It may set `skips_histogram`, and then sets `parent_stat`."""

    def scan_rows(
        self, data: FitData, scratch: Scratch, node: OpenNode, scan: FeatureScan, n_read: int
    ) -> None:
        """Do what `scan_histogram` does, for a node that `skips_histogram`.

        The batch has `n_read` features.
        """

    def rescore(
        self,
        data: FitData,
        scratch: Scratch,
        node: OpenNode,
        scan: FeatureScan,
        scored: FeatureScan,
    ) -> None:
        """Replace the scores of allowed splits. `scored` is `scan`, or its levels in order."""

    def apply_constraint(
        self, data: FitData, scratch: Scratch, node: OpenNode, scan: FeatureScan
    ) -> None:
        """Strike out the splits of a scored feature that break its monotonic constraint."""

    def write_values(
        self, targets: KernelTargets, scratch: Scratch, leaf: Leaf, output: TreeOutput
    ) -> None:
        """Write the values and impurity of a leaf whose targets differ, or has several outputs."""


class ClassTerms(Protocol):
    """What a criterion on `ClassPlanes` adds. A side's statistic is the sum of its classes' terms.

    Attributes
    ----------
    has_integer_terms : bool
        Whether terms are integers. A scan may then add them in any order, and skip empty classes.
    """

    has_integer_terms: bool

    def class_term(self, weight: Vector) -> Vector:
        """The term of a class that has this weight. It also takes a scalar."""


class OutputTerms(Protocol):
    """What a criterion on `SumPlanes` adds. A side's statistic is the sum of its outputs' terms."""

    def side_terms(
        self, left_weight: Vector, left_sum: Vector, right_weight: Vector, right_sum: Vector
    ) -> tuple[Vector, Vector]:
        """One output's terms for the left and the right side of four splits."""

    def parent_term(self, weight: float, total: float) -> float:
        """One output's term for the unsplit node."""


class MeanLoss(Protocol):
    """What a criterion adds that writes its leaves with `leaves.write_means`."""

    def row_loss(self, share: float, target: float, mean: float) -> float:
        """What a row with this share of the weight adds to a leaf's impurity."""

    def drift_loss(self, drift: float) -> float:
        """How much too high that impurity is, if the true mean is `mean + drift`."""


class Specialisation(NamedTuple):
    """A criterion module's choices for one fit: what its `specialise(problem)` returns.

    Attributes
    ----------
    criterion_type, layout_type, quantiser_type : type
    make_scratch : callable or None
        Given the layout, it makes a thread's `scratch` field, for a criterion that has one.
    sides_type : type or None
        The `presorted.sides.Sides` that suit the criterion, if any do.
    """

    criterion_type: Any
    layout_type: Any
    quantiser_type: Any
    make_scratch: Callable[[Layout], Any] | None = None
    sides_type: Any = None

    def make_criterion(self, layout: Layout) -> Criterion:
        """The criterion for one thread."""
        if self.make_scratch is None:
            return self.criterion_type(layout=layout)
        return self.criterion_type(layout=layout, scratch=self.make_scratch(layout))
