"""Gini impurity: the chance that two rows of a node differ in class."""

from functools import partial

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.grow import leaves
from fasttree_kernels.cpu.histogram.class_planes import ClassPlanes
from fasttree_kernels.cpu.histogram.one_plane import Packed, Pairs
from fasttree_kernels.cpu.node.interfaces import (
    ClassTerms,
    Criterion,
    Problem,
    Specialisation,
)
from fasttree_kernels.cpu.node.quantiser import CentredQuantiser
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode
from fasttree_kernels.cpu.presorted.sides import ClassSquares, TargetSums
from fasttree_kernels.cpu.split import monotonic, sorted_gini


@implements(Criterion)
class TwoClassGini:
    """For one output of two classes, whose Gini impurity is twice the variance of 0 and 1."""

    layout: Pairs | Packed

    scores_from_rows = False
    forbids_splits = False
    may_skip_histogram = False

    begin_node = do_nothing
    scan_rows = do_nothing
    rescore = do_nothing
    apply_constraint = monotonic.constrain_means
    write_values = leaves.write_second_share

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        return formulas.variance_score(left_weight, left, right_weight, right)

    @inlined
    def gain(self, node: OpenNode, score: float) -> float:
        return formulas.two_class_gini_gain(score, node.weight)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return 0.0

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        return formulas.two_class_penalty(node.weight, node.search.parent_stat)


@implements(Criterion, ClassTerms)
class Gini:
    """For more classes, or several outputs."""

    layout: ClassPlanes
    scratch: sorted_gini.SortedRows | None

    scores_from_rows = False
    forbids_splits = False
    may_skip_histogram = True
    has_integer_terms = True

    begin_node = sorted_gini.begin_node
    scan_rows = sorted_gini.scan_rows
    rescore = do_nothing
    apply_constraint = do_nothing  # These problems have no constraints.
    write_values = leaves.write_class_shares

    @inlined
    def class_term(self, weight: Vector) -> Vector:
        return formulas.gini_term(weight)

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        return formulas.gini_score(left_weight, left, right_weight, right)

    @inlined
    def gain(self, node: OpenNode, score: float) -> float:
        return formulas.gini_gain(score, node.weight, node.search.parent_stat)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return formulas.unsplit_gini_score(node.weight, node.search.parent_stat)

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        return formulas.gini_penalty(node.weight, get(node.planes, first_plane).total)


def specialise(problem: Problem) -> Specialisation:
    if problem.n_classes > 2 or problem.n_outputs > 1:
        make_scratch = partial(sorted_gini.make_scratch, problem)
        sides_type = ClassSquares if problem.n_outputs == 1 else None
        return Specialisation(Gini, ClassPlanes, CentredQuantiser, make_scratch, sides_type)
    fits_one_word = not problem.has_float_weights and problem.count_bits == 0
    layout_type = Packed if fits_one_word else Pairs
    return Specialisation(TwoClassGini, layout_type, CentredQuantiser, sides_type=TargetSums)
