"""Add up a node's rows on the left of each lane's cut, four rows at a time."""

from typing import Any, Protocol

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.shuffles import part_of, repeat
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    gather,
    get,
    int64,
    lane,
    load,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.extra.state import FOUR_ROWS, N_LANES, are_rows
from fasttree_kernels.cpu.histogram.class_planes import ClassPlanes
from fasttree_kernels.cpu.histogram.one_plane import Packed, Pairs
from fasttree_kernels.cpu.node.interfaces import Criterion, RunningSums
from fasttree_kernels.cpu.node.rows import Vector, load_four_entries
from fasttree_kernels.cpu.node.state import FitData, OpenNode
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select

SideStats = tuple[Vector, Vector, Vector]  # As `Layout.advance` returns them.


class LeftTest(Protocol):
    """The cuts of eight lanes."""

    def of_four(self, start: int) -> Vector:
        """Whether a node's four rows from `start` on go left: the lanes of each row in turn."""


class LeftSums(Protocol):
    """How the stats of one histogram `Layout` are added up without a histogram."""

    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        """The sums of no rows."""

    def add(
        self, node: OpenNode, sums: RunningSums, is_left: Vector, firsts: Vector, seconds: Vector
    ) -> RunningSums:
        """Add the `Layout.row_stats` of four rows. `is_left` has the lanes of each in turn."""

    def finish(self, criterion: Criterion, node: OpenNode, sums: RunningSums) -> SideStats:
        """Set the node's `parent_stat`, and return what the cuts are scored by."""


@inlined
def _add_if_left(sums: Vector, is_left: Vector, stats: Vector) -> Vector:
    return select(is_left, sums + repeat(stats, N_LANES), sums)


@inlined
def _add_four_rows(sums: Vector) -> Vector:
    front = part_of(sums, 0, N_LANES) + part_of(sums, 8, N_LANES)
    return front + (part_of(sums, 16, N_LANES) + part_of(sums, 24, N_LANES))


@inlined
def _add_four_lanes(sums: Vector) -> int:
    return (lane(sums, 0) + lane(sums, 2)) + (lane(sums, 1) + lane(sums, 3))


@implements(LeftSums)
class PairSums:
    """The left weight stats, the left sums, and the node's sum."""

    @inlined
    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        return splat(0, FOUR_ROWS), splat(0, FOUR_ROWS), splat(0, 4)

    @inlined
    def add(
        self, node: OpenNode, sums: RunningSums, is_left: Vector, firsts: Vector, seconds: Vector
    ) -> RunningSums:
        weight_stats = _add_if_left(sums[0], is_left, firsts)
        return weight_stats, _add_if_left(sums[1], is_left, seconds), sums[2] + seconds

    @inlined
    def finish(self, criterion: Criterion, node: OpenNode, sums: RunningSums) -> SideStats:
        left = to_float(_add_four_rows(sums[1]))
        node.search.parent_stat = total = to_float(_add_four_lanes(sums[2]))
        return _add_four_rows(sums[0]), left, total - left


@implements(LeftSums)
class PackedSums:
    """The left words, and the node's word."""

    @inlined
    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        return splat(0, FOUR_ROWS), splat(0, 4)

    @inlined
    def add(
        self, node: OpenNode, sums: RunningSums, is_left: Vector, firsts: Vector, seconds: Vector
    ) -> RunningSums:
        return _add_if_left(sums[0], is_left, firsts), sums[1] + firsts

    @inlined
    def finish(self, criterion: Criterion, node: OpenNode, sums: RunningSums) -> SideStats:
        words = _add_four_rows(sums[0])
        left = to_float(words >> 32)
        node.search.parent_stat = total = to_float(_add_four_lanes(sums[1]) >> 32)
        return words & 0xFFFFFFFF, left, total - left


@inlined
def _add_to_plane(histogram: np.ndarray, first: int, is_left: Vector, stat: int) -> None:
    plane = after(histogram, first)
    left = load(plane, 0, N_LANES)
    store(plane, 0, select(is_left, left + stat, left))
    put(plane, N_LANES, get(plane, N_LANES) + stat)


@implements(LeftSums)
class ClassSums:
    """Each class's plane of the histogram begins with its left weight stats, and then its total."""

    @inlined
    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        for position in range(node.n_planes):
            first = get(node.planes, position).number * criterion.layout.plane_size
            store(node.histogram, first, splat(0, N_LANES))
            put(node.histogram, first + N_LANES, 0)
        return 0

    @inlined
    def add(
        self, node: OpenNode, sums: RunningSums, is_left: Vector, firsts: Vector, seconds: Vector
    ) -> RunningSums:
        histogram = node.histogram
        _add_to_plane(histogram, lane(seconds, 0), part_of(is_left, 0, N_LANES), lane(firsts, 0))
        _add_to_plane(histogram, lane(seconds, 1), part_of(is_left, 8, N_LANES), lane(firsts, 1))
        _add_to_plane(histogram, lane(seconds, 2), part_of(is_left, 16, N_LANES), lane(firsts, 2))
        _add_to_plane(histogram, lane(seconds, 3), part_of(is_left, 24, N_LANES), lane(firsts, 3))
        return sums

    @inlined
    def finish(self, criterion: Any, node: OpenNode, sums: RunningSums) -> SideStats:
        layout = criterion.layout
        weight_stats = splat(0, N_LANES)
        left_terms = right_terms = splat(0.0, N_LANES)
        node_terms = 0.0
        for position in range(node.n_planes):
            plane = get(node.planes, position)
            first = plane.number * layout.plane_size
            stats = load(node.histogram, first, N_LANES)
            plane.total = to_float(get(node.histogram, first + N_LANES) >> layout.count_bits)
            left = to_float(stats >> layout.count_bits)
            weight_stats = weight_stats + stats
            left_terms = left_terms + criterion.class_term(left)
            right_terms = right_terms + criterion.class_term(plane.total - left)
            node_terms += criterion.class_term(plane.total)
        node.search.parent_stat = node_terms
        return weight_stats, left_terms, right_terms


SUMS_BY_LAYOUT: dict[type, type] = {Pairs: PairSums, Packed: PackedSums, ClassPlanes: ClassSums}


@inlined
def add_left_rows(
    criterion: Criterion,
    data: FitData,
    left_sums: LeftSums,
    node: OpenNode,
    test: LeftTest,
    sides: np.ndarray,
) -> SideStats:
    """Add up the sides of each lane's cut, and write the rows' `Lanes.sides` to `sides`."""
    layout = criterion.layout
    rows = node.rows
    task = node.task
    float_weights = data.targets.float_weights
    sums = left_sums.begin(criterion, node)
    for start in range(0, rows.n_rows, 4):
        is_row = are_rows(start, rows.n_rows)
        row_numbers, weights, targets = load_four_entries(rows.entries, start)
        if len(float_weights):
            given_weights = gather(float_weights, select(is_row, row_numbers, 0))
            weights = formulas.fixed_weight(given_weights, task.weight_scale)
        weight_stats = (weights << layout.count_bits) + int64(layout.count_bits > 0)
        firsts, seconds = layout.row_stats(data, task, targets, weights, weight_stats)
        is_left = test.of_four(start)
        put(sides, start >> 2, bit_mask(is_left))
        sums = left_sums.add(
            node, sums, is_left, select(is_row, firsts, 0), select(is_row, seconds, 0)
        )
    return left_sums.finish(criterion, node, sums)
