"""Entropy: a split scores by the information that it gives about the class."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.grow import leaves
from fasttree_kernels.cpu.histogram.class_planes import ClassPlanes
from fasttree_kernels.cpu.node.interfaces import ClassTerms, Criterion, Problem, Specialisation
from fasttree_kernels.cpu.node.quantiser import CentredQuantiser
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode
from fasttree_kernels.cpu.split import monotonic


@implements(Criterion, ClassTerms)
class Entropy:
    """For any number of classes and outputs."""

    layout: ClassPlanes

    scores_from_rows = False
    forbids_splits = False
    may_skip_histogram = False
    has_integer_terms = False

    begin_node = do_nothing
    scan_rows = do_nothing
    rescore = do_nothing
    apply_constraint = monotonic.constrain_means
    write_values = leaves.write_class_shares

    @inlined
    def class_term(self, weight: Vector) -> Vector:
        return formulas.entropy_term(weight)

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        n_outputs = np.float64(node.n_outputs)
        return formulas.entropy_score(left_weight, left, right_weight, right, n_outputs)

    @inlined
    def gain(self, node: OpenNode, score: float) -> float:
        n_outputs = np.float64(node.n_outputs)
        return formulas.entropy_gain(score, node.weight, node.search.parent_stat, n_outputs)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        n_outputs = np.float64(node.n_outputs)
        return formulas.unsplit_entropy_score(node.weight, node.search.parent_stat, n_outputs)

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        return formulas.entropy_penalty(node.weight)


def specialise(problem: Problem) -> Specialisation:
    return Specialisation(Entropy, ClassPlanes, CentredQuantiser)
