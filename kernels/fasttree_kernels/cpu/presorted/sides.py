"""The running sums of a cut's two sides, while four features each take a row left at a time.

All are whole numbers that floats hold exactly, so they equal a histogram's.
"""

from typing import Any, Protocol

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    get,
    int64,
    load,
    lowest_bit,
    put,
    shuffle,
    splat,
    store,
)
from fasttree_kernels.cpu.node.records import RowEntry, Task
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode
from fasttree_kernels.cpu.presorted.state import MAX_ROWS, N_LANES, Presorted
from fasttree_kernels.cpu.split.ranks import rank_floats

MAX_WEIGHT = 1 << 25  # Of a subtree. Its square is exact.

FourRows = tuple[int, int, int, int]
# For each of four features: the left weight, and the two statistics that `Criterion.score` takes.
Sums = tuple[Vector, Vector, Vector]


class Sides(Protocol):
    """What a criterion needs to be scored in a presorted subtree."""

    @classmethod
    def create(cls, n_classes: int) -> Any:
        """Python only: one thread's instance."""

    def label_rows(
        self, data: FitData, presorted: Presorted, rows: NodeRows, planes: np.ndarray, n_planes: int
    ) -> None:
        """Write the `labels` of a subtree's rows, whose planes are listed."""

    def second_stat(self, data: FitData, task: Task, entry: RowEntry) -> float:
        """A row's stat beside its weight, on a node's scales."""

    def sum_node(self, presorted: Presorted, node: OpenNode, rows: int, total: float) -> float:
        """The `parent_stat` of a node that has a set of rows, whose second stats have a total."""

    def begin_scan(self, node: OpenNode) -> None:
        """Put all rows on the right."""

    def take_left(self, presorted: Presorted, rows: FourRows, sums: Sums) -> Sums:
        """Move one row of each feature to the left."""


@inlined
def _unzip(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector]:
    """The first lanes of four pairs, and the second lanes."""
    even = shuffle(a, c, (0, 1, 2, 3))
    odd = shuffle(b, d, (0, 1, 2, 3))
    return shuffle(even, odd, (0, 4, 2, 6)), shuffle(even, odd, (1, 5, 3, 7))


@inlined
def stats_of(presorted: Presorted, row: int) -> Vector:
    return load(presorted.stats, 2 * row, 2)


@implements(Sides)
class TargetSums:
    """For one output of numbers or of two classes. A side's statistic is its weighted sum."""

    n_classes: int

    begin_scan = do_nothing

    @classmethod
    def create(cls, n_classes: int) -> "TargetSums":
        return cls(n_classes=n_classes)

    @inlined
    def label_rows(
        self, data: FitData, presorted: Presorted, rows: NodeRows, planes: np.ndarray, n_planes: int
    ) -> None:
        if self.n_classes:
            for row in range(rows.n_rows):
                put(presorted.labels, row, get(rows.entries, row).target > 0.0)
            return
        for row in range(rows.n_rows):
            put(presorted.values, row, get(rows.entries, row).target)
        rank_floats(presorted.values, rows.n_rows, presorted.labels)

    @inlined
    def second_stat(self, data: FitData, task: Task, entry: RowEntry) -> float:
        weight = int64(entry.weight)
        return formulas.to_float(data.quantiser.fixed_sum(task, entry.target, task.centre, weight))

    @inlined
    def sum_node(self, presorted: Presorted, node: OpenNode, rows: int, total: float) -> float:
        return total

    @inlined
    def take_left(self, presorted: Presorted, rows: FourRows, sums: Sums) -> Sums:
        weights, targets = _unzip(
            stats_of(presorted, rows[0]),
            stats_of(presorted, rows[1]),
            stats_of(presorted, rows[2]),
            stats_of(presorted, rows[3]),
        )
        return sums[0] + weights, sums[1] + targets, sums[2] - targets


@implements(Sides)
class ClassSquares:
    """For Gini on more classes. A side's statistic is the sum of its classes' squared weights.

    A row's stats are what it adds to the left side and to the right one by going left.

    Attributes
    ----------
    labels : ndarray of shape (n_classes,), dtype uint8
        Each listed class's position among the subtree's planes.
    totals : ndarray of shape (MAX_ROWS,), dtype float64
        By label, its weight in the node.
    weights : ndarray of shape (MAX_ROWS * N_LANES * 2,), dtype float64
        By label and feature, its weight on the left and on the right.
    """

    labels: np.ndarray
    totals: np.ndarray
    weights: np.ndarray

    @classmethod
    def create(cls, n_classes: int) -> "ClassSquares":
        return cls(
            labels=np.empty(n_classes, np.uint8),
            totals=np.empty(MAX_ROWS),
            weights=np.empty(MAX_ROWS * N_LANES * 2),
        )

    @inlined
    def label_rows(
        self, data: FitData, presorted: Presorted, rows: NodeRows, planes: np.ndarray, n_planes: int
    ) -> None:
        for position in range(n_planes):
            put(self.labels, get(planes, position).number, position)
        for row in range(rows.n_rows):
            put(presorted.labels, row, get(self.labels, int64(get(rows.entries, row).target)))

    @inlined
    def second_stat(self, data: FitData, task: Task, entry: RowEntry) -> float:
        return -np.float64(entry.weight)

    @inlined
    def sum_node(self, presorted: Presorted, node: OpenNode, rows: int, total: float) -> float:
        for label in range(0, node.n_planes, 4):
            store(self.totals, label, splat(0.0, 4))
        terms = 0.0
        while rows:
            row = lowest_bit(rows)
            rows &= rows - 1
            label = get(presorted.labels, row)
            weight = get(presorted.stats, 2 * row)
            before = get(self.totals, label)
            put(self.totals, label, before + weight)
            terms += weight * (before + before + weight)  # The growth of its square.
        return terms

    @inlined
    def begin_scan(self, node: OpenNode) -> None:
        for label in range(node.n_planes):
            total = splat(get(self.totals, label), 2)
            pairs = shuffle(splat(0.0, 2), total, (0, 2, 0, 2, 0, 2, 0, 2))
            store(self.weights, 2 * N_LANES * label, pairs)

    @inlined
    def move_row(self, presorted: Presorted, row: int, lane: int) -> Vector:
        """Take a row left in one feature; return its class's weights before and after, added."""
        place = 2 * (N_LANES * int64(get(presorted.labels, row)) + lane)
        before = load(self.weights, place, 2)
        moved = before + stats_of(presorted, row)
        store(self.weights, place, moved)
        return before + moved

    @inlined
    def take_left(self, presorted: Presorted, rows: FourRows, sums: Sums) -> Sums:
        weights, _ = _unzip(
            stats_of(presorted, rows[0]),
            stats_of(presorted, rows[1]),
            stats_of(presorted, rows[2]),
            stats_of(presorted, rows[3]),
        )
        left, right = _unzip(
            self.move_row(presorted, rows[0], 0),
            self.move_row(presorted, rows[1], 1),
            self.move_row(presorted, rows[2], 2),
            self.move_row(presorted, rows[3], 3),
        )
        return sums[0] + weights, sums[1] + weights * left, sums[2] - weights * right
