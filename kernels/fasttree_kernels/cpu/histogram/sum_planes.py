"""The layout with a plane for each output of a regression."""

import numpy as np

from fasttree_kernels.cpu.compiler.dispatch import implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, lane, load, splat
from fasttree_kernels.cpu.histogram import planes
from fasttree_kernels.cpu.node.bins import Block
from fasttree_kernels.cpu.node.interfaces import NO_PLANE, Layout, OutputTerms, Problem, RunningSums
from fasttree_kernels.cpu.node.quantiser import centre_of
from fasttree_kernels.cpu.node.records import FeatureScan, Task
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import sum_even_and_odd
from fasttree_kernels.formulas import to_float


@implements(Layout)
class SumPlanes:
    """Plane 0 holds the weight stats, and plane k + 1 the sums of output k.

    Its criterion must supply `OutputTerms`.
    """

    n_planes: int
    plane_size: int
    count_bits: int

    slot_width = 1
    ranked_bins_per_row = 2
    has_sum_planes = True

    add = planes.add
    negate = planes.negate
    node_sum = planes.node_sum

    @staticmethod
    def count_planes(problem: Problem) -> int:
        return 1 + problem.n_outputs

    @classmethod
    def create(cls, problem: Problem, plane_size: int) -> "SumPlanes":
        n_planes = cls.count_planes(problem)
        return cls(n_planes=n_planes, plane_size=plane_size, count_bits=problem.count_bits)

    @inlined
    def list_planes(self, targets: KernelTargets, scratch: Scratch, rows: NodeRows) -> int:
        """Every node has all planes, which a thread's scratch space lists from the start."""
        return self.n_planes

    @inlined
    def count_sweeps(self, targets: KernelTargets) -> int:
        return self.n_planes

    @inlined
    def row_stats(
        self, data: FitData, task: Task, targets: Vector, weights: Vector, weight_stats: Vector
    ) -> tuple[Vector, Vector]:
        return weight_stats, splat(0, 4)

    @inlined
    def change_sweep(self, data: FitData, block: Block, rows: NodeRows, sweep: int) -> None:
        """Sweep k fills plane k."""
        output = sweep - 1
        centre = centre_of(data, rows.task, output)
        for position in range(rows.n_rows):
            target = data.targets.value(get(rows.entries, position), output)
            weight = lane(block.stats_of(position), 0) >> self.count_bits
            row_sum = data.quantiser.fixed_sum(rows.task, target, centre, weight)
            block.set_stats(position, row_sum, sweep * self.plane_size)

    @inlined
    def sum_node(
        self, criterion: OutputTerms, node: OpenNode, histogram: np.ndarray, scan: FeatureScan
    ) -> float:
        terms = 0.0
        for number in range(self.n_planes):
            slots = after(histogram, number * self.plane_size + scan.first_slot)
            even, odd = sum_even_and_odd(slots, scan.n_slots)
            plane = get(node.planes, number)
            if number == 0:
                plane.total = to_float((even + odd) >> self.count_bits)
            else:
                plane.total = to_float(even + odd)
                terms += criterion.parent_term(get(node.planes, 0).total, plane.total)
        return terms

    @inlined
    def begin_scan(
        self, criterion: OutputTerms, node: OpenNode, histogram: np.ndarray, slot: int
    ) -> tuple[int, RunningSums]:
        """The running sums are in `node.planes`, so none are returned."""
        for number in range(self.n_planes):
            stat = 0 if slot < 0 else get(histogram, number * self.plane_size + slot)
            get(node.planes, number).running = stat
        return get(node.planes, 0).running, None

    @inlined
    def advance(
        self,
        criterion: OutputTerms,
        node: OpenNode,
        histogram: np.ndarray,
        slot: int,
        running: RunningSums,
    ) -> tuple[RunningSums, Vector, Vector, Vector]:
        weight_plane = get(node.planes, 0)
        weight_stats = planes.advance_plane(self.plane_size, weight_plane, histogram, slot)
        left_weight = to_float(weight_stats >> self.count_bits)
        right_weight = weight_plane.total - left_weight
        left_terms = right_terms = splat(0.0, 4)
        for number in range(1, self.n_planes):
            plane = get(node.planes, number)
            left_sum = to_float(planes.advance_plane(self.plane_size, plane, histogram, slot))
            right_sum = plane.total - left_sum
            left, right = criterion.side_terms(left_weight, left_sum, right_weight, right_sum)
            left_terms = left_terms + left
            right_terms = right_terms + right
        return running, weight_stats, left_terms, right_terms

    @inlined
    def next_order_plane(self, node: OpenNode, n_orders: int, last_plane: int) -> int:
        """Each output gives an order."""
        return n_orders + 1 if n_orders + 1 < self.n_planes else NO_PLANE

    @inlined
    def slot_weight(self, node: OpenNode, histogram: np.ndarray, slot: int) -> int:
        return get(histogram, slot)

    @inlined
    def slot_sum(self, plane: np.ndarray, slot: int) -> int:
        return get(plane, slot)

    @inlined
    def load_sums(self, histogram: np.ndarray, slot: int) -> Vector:
        return load(histogram, self.plane_size + slot, 4)
