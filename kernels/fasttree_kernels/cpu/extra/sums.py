"""Add up a node's rows on the left of each lane's cut, for each layout of stats that allows it."""

from typing import NamedTuple, Protocol

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, lane, load, put, splat, store
from fasttree_kernels.cpu.extra.groups import N_LANES
from fasttree_kernels.cpu.histogram.class_planes import ClassPlanes
from fasttree_kernels.cpu.histogram.one_plane import Packed, Pairs
from fasttree_kernels.cpu.node.bins import Block
from fasttree_kernels.cpu.node.interfaces import Criterion, RunningSums
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import OpenNode
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select

# Codes go left if they are at most the first, or above the second. That is how NaN goes left.
LeftCodes = tuple[Vector, Vector]


@inlined
def _left_lanes(codes: np.ndarray, position: int, left_codes: LeftCodes) -> Vector:
    vector = load(codes, N_LANES * position, N_LANES)
    return (vector <= left_codes[0]) | (vector > left_codes[1])


class LeftSums(Protocol):
    """How the stats of one histogram `Layout` are added up without a histogram."""

    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        """The sums of no rows."""

    def add(
        self,
        node: OpenNode,
        block: Block,
        n_rows: int,
        codes: np.ndarray,
        left_codes: LeftCodes,
        sums: RunningSums,
    ) -> RunningSums:
        """Add the rows of a loaded block, which have these `Group.codes`."""

    def finish(
        self, criterion: Criterion, node: OpenNode, sums: RunningSums
    ) -> tuple[Vector, Vector, Vector]:
        """Set the node's `parent_stat`, and return the sides' stats as `Layout.advance` does."""


@implements(LeftSums)
class PairSums:
    """The left weight stats, the left sums, and the node's sum."""

    @inlined
    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        return splat(0, N_LANES), splat(0, N_LANES), 0

    @inlined
    def add(
        self,
        node: OpenNode,
        block: Block,
        n_rows: int,
        codes: np.ndarray,
        left_codes: LeftCodes,
        sums: RunningSums,
    ) -> RunningSums:
        weight_stats, left, total = sums
        for position in range(n_rows):
            is_left = _left_lanes(codes, position, left_codes)
            row_sum = get(block.stats, 2 * position + 1)
            weight_stats = select(is_left, weight_stats + get(block.stats, 2 * position), weight_stats)
            left = select(is_left, left + row_sum, left)
            total += row_sum
        return weight_stats, left, total

    @inlined
    def finish(
        self, criterion: Criterion, node: OpenNode, sums: RunningSums
    ) -> tuple[Vector, Vector, Vector]:
        weight_stats, left, total = sums
        node.search.parent_stat = to_float(total)
        return weight_stats, to_float(left), to_float(total - left)


@implements(LeftSums)
class PackedSums:
    """The left words, and the node's word."""

    @inlined
    def begin(self, criterion: Criterion, node: OpenNode) -> RunningSums:
        return splat(0, N_LANES), 0

    @inlined
    def add(
        self,
        node: OpenNode,
        block: Block,
        n_rows: int,
        codes: np.ndarray,
        left_codes: LeftCodes,
        sums: RunningSums,
    ) -> RunningSums:
        left, total = sums
        for position in range(n_rows):
            word = get(block.stats, 2 * position)
            left = select(_left_lanes(codes, position, left_codes), left + word, left)
            total += word
        return left, total

    @inlined
    def finish(
        self, criterion: Criterion, node: OpenNode, sums: RunningSums
    ) -> tuple[Vector, Vector, Vector]:
        left, total = sums
        node.search.parent_stat = to_float(total >> 32)
        return left & 0xFFFFFFFF, to_float(left >> 32), to_float((total - left) >> 32)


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
        self,
        node: OpenNode,
        block: Block,
        n_rows: int,
        codes: np.ndarray,
        left_codes: LeftCodes,
        sums: RunningSums,
    ) -> RunningSums:
        for position in range(n_rows):
            stat = get(block.stats, 2 * position)
            plane = after(node.histogram, get(block.stats, 2 * position + 1))
            left = load(plane, 0, N_LANES)
            store(plane, 0, select(_left_lanes(codes, position, left_codes), left + stat, left))
            put(plane, N_LANES, get(plane, N_LANES) + stat)
        return sums

    @inlined
    def finish(
        self, criterion: Criterion, node: OpenNode, sums: RunningSums
    ) -> tuple[Vector, Vector, Vector]:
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
