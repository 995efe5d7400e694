"""The layout with a plane for each class."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import implements, only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, bit_mask, get, int64, lane, load, splat
from fasttree_kernels.cpu.histogram import planes
from fasttree_kernels.cpu.node.bins import Block
from fasttree_kernels.cpu.node.classes import list_classes
from fasttree_kernels.cpu.node.interfaces import NO_PLANE, ClassTerms, Layout, Problem, RunningSums
from fasttree_kernels.cpu.node.records import FeatureScan, PlaneState, Task
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch
from fasttree_kernels.cpu.node.vectors import running_sums, sum_even_and_odd
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select

FEW_CLASSES = 12  # Up to here, it does not pay to skip the classes that some slots lack.
_MAX_LISTED_ROWS = 4096  # A larger node is taken to hold every class.
_MAX_EXACT_TERMS = 2.0**53
_ALL_FOUR_LANES = 0b1111


@inlined
def _weight_part(n_first_classes: int | None, plane: PlaneState, stats: Vector) -> Vector:
    """What a class's stats add to the weight stat: only the first output's classes count."""
    if n_first_classes is None:
        return stats
    return select(plane.number < n_first_classes, stats, stats & 0)


@inlined
def _advance_all_classes(
    layout: "ClassPlanes",
    criterion: ClassTerms,
    node: OpenNode,
    histogram: np.ndarray,
    slot: int,
    running: RunningSums,
) -> tuple[RunningSums, Vector, Vector, Vector]:
    weight_stats = splat(0, 4)
    left_terms = right_terms = splat(0.0, 4)
    for position in range(node.n_planes):
        plane = get(node.planes, position)
        stats = planes.advance_plane(layout.plane_size, plane, histogram, slot)
        weight_stats = weight_stats + _weight_part(layout.n_first_classes, plane, stats)
        left = to_float(stats >> layout.count_bits)
        left_terms = left_terms + criterion.class_term(left)
        right_terms = right_terms + criterion.class_term(plane.total - left)
    return running, weight_stats, left_terms, right_terms


@implements(Layout)
class ClassPlanes:
    """Plane c holds the weight stats of class c. Its criterion must supply `ClassTerms`.

    Attributes
    ----------
    n_first_classes : int or None
        With several outputs, the classes of the first. Their planes add up to the weight.
    """

    n_planes: int
    plane_size: int
    count_bits: int
    n_first_classes: int | None

    slot_width = 1
    ranked_bins_per_row = 2
    has_sum_planes = False

    add = planes.add
    negate = planes.negate
    node_sum = planes.node_sum

    @staticmethod
    def count_planes(problem: Problem) -> int:
        return problem.n_classes

    @classmethod
    def create(cls, problem: Problem, plane_size: int) -> "ClassPlanes":
        return cls(
            n_planes=cls.count_planes(problem),
            plane_size=plane_size,
            count_bits=problem.count_bits,
            n_first_classes=problem.n_first_classes,
        )

    @inlined
    def list_planes(self, targets: KernelTargets, scratch: Scratch, rows: NodeRows) -> int:
        if rows.n_rows <= _MAX_LISTED_ROWS:
            return list_classes(targets, rows, scratch.classes, scratch.planes)
        for number in range(self.n_planes):
            get(scratch.planes, number).number = number
        return self.n_planes

    @inlined
    def count_sweeps(self, targets: KernelTargets) -> int:
        return targets.n_outputs

    @inlined
    def row_stats(
        self, data: FitData, task: Task, targets: Vector, weights: Vector, weight_stats: Vector
    ) -> tuple[Vector, Vector]:
        return weight_stats, formulas.to_integer(targets * np.float64(self.plane_size))

    @only_with("data.targets.values")
    @inlined
    def change_sweep(self, data: FitData, block: Block, rows: NodeRows, sweep: int) -> None:
        """Sweep k adds the classes of output k."""
        for position in range(rows.n_rows):
            number = int64(data.targets.value(get(rows.entries, position), sweep))
            block.set_stats(position, lane(block.stats_of(position), 0), number * self.plane_size)

    @inlined
    def sum_node(
        self, criterion: ClassTerms, node: OpenNode, histogram: np.ndarray, scan: FeatureScan
    ) -> float:
        terms = 0.0
        for position in range(node.n_planes):
            plane = get(node.planes, position)
            slots = after(histogram, plane.number * self.plane_size + scan.first_slot)
            even, odd = sum_even_and_odd(slots, scan.n_slots)
            plane.total = to_float((even + odd) >> self.count_bits)
            terms += criterion.class_term(plane.total)
        return terms

    @inlined
    def begin_scan(
        self, criterion: ClassTerms, node: OpenNode, histogram: np.ndarray, slot: int
    ) -> tuple[int, RunningSums]:
        weight_stat = 0
        left_terms = right_terms = 0.0
        for position in range(node.n_planes):
            plane = get(node.planes, position)
            plane.running = 0 if slot < 0 else get(histogram, plane.number * self.plane_size + slot)
            weight_stat += _weight_part(self.n_first_classes, plane, plane.running)
            left = to_float(plane.running >> self.count_bits)
            left_terms += criterion.class_term(left)
            right_terms += criterion.class_term(plane.total - left)
        updates_terms = (node.n_planes > FEW_CLASSES) & (node.search.parent_stat < _MAX_EXACT_TERMS)
        return weight_stat, (updates_terms, weight_stat, left_terms, right_terms)

    @only_with("criterion.has_integer_terms", otherwise=_advance_all_classes)
    @inlined
    def advance(
        self,
        criterion: ClassTerms,
        node: OpenNode,
        histogram: np.ndarray,
        slot: int,
        running: RunningSums,
    ) -> tuple[RunningSums, Vector, Vector, Vector]:
        """Among many classes, four slots hold few. Update only the terms of those.

        That changes the order of adding, which makes no difference while the terms are exact.
        """
        updates_terms, weight_stat, left_term, right_term = running
        if not updates_terms:
            return _advance_all_classes(self, criterion, node, histogram, slot, running)
        slots = after(histogram, slot)
        n_changed = 0
        for position in range(node.n_planes):
            get(node.planes, n_changed).changed = position
            stats = load(slots, get(node.planes, position).number * self.plane_size, 4)
            n_changed += bit_mask(stats == 0) != _ALL_FOUR_LANES
        weight_stats = splat(weight_stat, 4)
        left_terms = splat(left_term, 4)
        right_terms = splat(right_term, 4)
        for position in range(n_changed):
            plane = get(node.planes, get(node.planes, position).changed)
            added = running_sums(load(slots, plane.number * self.plane_size, 4))
            old_left = to_float(plane.running >> self.count_bits)
            left = to_float((added + plane.running) >> self.count_bits)
            plane.running += lane(added, 3)
            weight_stats = weight_stats + _weight_part(self.n_first_classes, plane, added)
            left_terms = left_terms + (criterion.class_term(left) - criterion.class_term(old_left))
            right = plane.total - left
            old_right = plane.total - old_left
            right_terms = right_terms + (
                criterion.class_term(right) - criterion.class_term(old_right)
            )
        running = updates_terms, lane(weight_stats, 3), lane(left_terms, 3), lane(right_terms, 3)
        return running, weight_stats, left_terms, right_terms

    @inlined
    def next_order_plane(self, node: OpenNode, n_orders: int, last_plane: int) -> int:
        """Two classes have one order. Among more, the most even classes each give one."""
        if self.n_planes == 2:
            return NO_PLANE if n_orders else 1
        if n_orders >= formulas.MAX_CLASS_ORDERS:
            return NO_PLANE
        weight = node.task.weight
        last_evenness = weight  # Above that of any class.
        if n_orders:
            last_evenness = formulas.evenness(weight, int64(get(node.planes, last_plane).total))
        best_plane = NO_PLANE
        best_evenness = 0
        for position in range(node.n_planes):
            evenness = formulas.evenness(weight, int64(get(node.planes, position).total))
            is_later = evenness < last_evenness or (
                evenness == last_evenness and position > last_plane
            )
            if evenness > best_evenness and is_later:
                best_plane = position
                best_evenness = evenness
        return best_plane

    @inlined
    def slot_weight(self, node: OpenNode, histogram: np.ndarray, slot: int) -> int:
        weight_stat = 0
        for position in range(node.n_planes):
            plane = get(node.planes, position)
            stat = get(histogram, plane.number * self.plane_size + slot)
            weight_stat += _weight_part(self.n_first_classes, plane, stat)
        return weight_stat

    @inlined
    def slot_sum(self, plane: np.ndarray, slot: int) -> int:
        return get(plane, slot) >> self.count_bits

    @inlined
    def load_sums(self, histogram: np.ndarray, slot: int) -> Vector:
        return load(histogram, self.plane_size + slot, 4) >> self.count_bits
