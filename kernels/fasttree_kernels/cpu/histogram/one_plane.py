"""Layouts of one plane, for one output whose splits are scored by a weight and a sum."""

import numpy as np

from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, lane, load, put, shuffle, splat, store
from fasttree_kernels.cpu.node.interfaces import NO_PLANE, Criterion, Layout, Problem, RunningSums
from fasttree_kernels.cpu.node.records import FeatureScan, Task
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import running_sums, sum_even_and_odd
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select

_LOW_HALF = 0xFFFFFFFF


def _count_planes(problem: Problem) -> int:
    return 1


@inlined
def _list_planes(layout: Layout, targets: KernelTargets, scratch: Scratch, rows: NodeRows) -> int:
    return 1


@inlined
def _count_sweeps(layout: Layout, targets: KernelTargets) -> int:
    return 1


@inlined
def _negate(layout: Layout, stats: Vector) -> Vector:
    return 0 - stats


@inlined
def _next_order_plane(layout: Layout, node: OpenNode, n_orders: int, last_plane: int) -> int:
    return NO_PLANE if n_orders else 0


@inlined
def _node_sum(layout: Layout, node: OpenNode) -> float:
    return node.search.parent_stat


@implements(Layout)
class Pairs:
    """A slot is two words: its weight stat and its sum. A side's statistic is its sum."""

    plane_size: int
    count_bits: int

    n_planes = 1
    slot_width = 2
    ranked_bins_per_row = 3
    has_sum_planes = False

    count_planes = staticmethod(_count_planes)
    list_planes = _list_planes
    count_sweeps = _count_sweeps
    change_sweep = do_nothing
    negate = _negate
    next_order_plane = _next_order_plane
    node_sum = _node_sum

    @classmethod
    def create(cls, problem: Problem, plane_size: int) -> "Pairs":
        return cls(plane_size=plane_size, count_bits=problem.count_bits)

    @inlined
    def row_stats(
        self, data: FitData, task: Task, targets: Vector, weights: Vector, weight_stats: Vector
    ) -> tuple[Vector, Vector]:
        return weight_stats, data.quantiser.fixed_sum(task, targets, task.centre, weights)

    @inlined
    def add(self, histogram: np.ndarray, word: int, stats: Vector) -> None:
        store(histogram, word, load(histogram, word, 2) + stats)

    @inlined
    def sum_node(
        self, criterion: Criterion, node: OpenNode, histogram: np.ndarray, scan: FeatureScan
    ) -> float:
        _, total = sum_even_and_odd(after(histogram, 2 * scan.first_slot), 2 * scan.n_slots)
        return to_float(total)

    @inlined
    def begin_scan(
        self, criterion: Criterion, node: OpenNode, histogram: np.ndarray, slot: int
    ) -> tuple[int, RunningSums]:
        pair = splat(0, 2) if slot < 0 else load(histogram, 2 * slot, 2)
        return lane(pair, 0), (pair, node.search.parent_stat)

    @inlined
    def advance(
        self,
        criterion: Criterion,
        node: OpenNode,
        histogram: np.ndarray,
        slot: int,
        running: RunningSums,
    ) -> tuple[RunningSums, Vector, Vector, Vector]:
        pair, total = running
        a = pair + load(histogram, 2 * slot, 2)
        b = a + load(histogram, 2 * slot + 2, 2)
        c = b + load(histogram, 2 * slot + 4, 2)
        d = c + load(histogram, 2 * slot + 6, 2)
        even_slots = shuffle(a, c, (0, 1, 2, 3))
        odd_slots = shuffle(b, d, (0, 1, 2, 3))
        weight_stats = shuffle(even_slots, odd_slots, (0, 4, 2, 6))
        left_sums = to_float(shuffle(even_slots, odd_slots, (1, 5, 3, 7)))
        return (d, total), weight_stats, left_sums, total - left_sums

    @inlined
    def slot_weight(self, node: OpenNode, histogram: np.ndarray, slot: int) -> int:
        return get(histogram, 2 * slot)

    @inlined
    def slot_sum(self, plane: np.ndarray, slot: int) -> int:
        return get(plane, 2 * slot + 1)

    @inlined
    def load_sums(self, histogram: np.ndarray, slot: int) -> Vector:
        return shuffle(load(histogram, 2 * slot, 4), load(histogram, 2 * slot + 4, 4), (1, 3, 5, 7))


@implements(Layout)
class Packed:
    """A slot is one word: (weight of the second class << 32) + weight.

    It is for two classes, where weights are integers and rows need no count. A side's statistic is
    its weight of the second class.
    """

    plane_size: int

    count_bits = 0
    n_planes = 1
    slot_width = 1
    ranked_bins_per_row = 3
    has_sum_planes = False

    count_planes = staticmethod(_count_planes)
    list_planes = _list_planes
    count_sweeps = _count_sweeps
    change_sweep = do_nothing
    negate = _negate
    next_order_plane = _next_order_plane
    node_sum = _node_sum

    @classmethod
    def create(cls, problem: Problem, plane_size: int) -> "Packed":
        return cls(plane_size=plane_size)

    @inlined
    def row_stats(
        self, data: FitData, task: Task, targets: Vector, weights: Vector, weight_stats: Vector
    ) -> tuple[Vector, Vector]:
        """The second word is unused."""
        return weights + select(targets > 0.0, weights << 32, 0), weights

    @inlined
    def add(self, histogram: np.ndarray, word: int, stats: Vector) -> None:
        put(histogram, word, get(histogram, word) + lane(stats, 0))

    @inlined
    def sum_node(
        self, criterion: Criterion, node: OpenNode, histogram: np.ndarray, scan: FeatureScan
    ) -> float:
        even, odd = sum_even_and_odd(after(histogram, scan.first_slot), scan.n_slots)
        return to_float((even + odd) >> 32)

    @inlined
    def begin_scan(
        self, criterion: Criterion, node: OpenNode, histogram: np.ndarray, slot: int
    ) -> tuple[int, RunningSums]:
        word = 0 if slot < 0 else get(histogram, slot)
        return word, (splat(word, 4), node.search.parent_stat)

    @inlined
    def advance(
        self,
        criterion: Criterion,
        node: OpenNode,
        histogram: np.ndarray,
        slot: int,
        running: RunningSums,
    ) -> tuple[RunningSums, Vector, Vector, Vector]:
        passed, total = running
        added = running_sums(load(histogram, slot, 4))
        words = passed + added
        left_sums = to_float(words >> 32)
        passed = passed + shuffle(added, added, (3, 3, 3, 3))
        return (passed, total), words & _LOW_HALF, left_sums, total - left_sums

    @inlined
    def slot_weight(self, node: OpenNode, histogram: np.ndarray, slot: int) -> int:
        return get(histogram, slot) & _LOW_HALF

    @inlined
    def slot_sum(self, plane: np.ndarray, slot: int) -> int:
        return get(plane, slot) >> 32

    @inlined
    def load_sums(self, histogram: np.ndarray, slot: int) -> Vector:
        return load(histogram, slot, 4) >> 32
