"""Squared error: a split scores by how much it lowers the variance."""

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.grow import leaves
from fasttree_kernels.cpu.histogram.one_plane import Pairs
from fasttree_kernels.cpu.histogram.sum_planes import SumPlanes
from fasttree_kernels.cpu.node.interfaces import (
    Criterion,
    MeanLoss,
    OutputTerms,
    Problem,
    Specialisation,
)
from fasttree_kernels.cpu.node.quantiser import CentredQuantiser
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode
from fasttree_kernels.cpu.presorted.sides import TargetSums
from fasttree_kernels.cpu.split import monotonic
from fasttree_kernels.cpu.split.penalty import add_output_sums, node_scatter


@inlined
def _gain(criterion: Criterion, node: OpenNode, score: float) -> float:
    return formulas.variance_gain(score, node.weight, node.task.target_scale, node.task.sum_scale)


@inlined
def _row_loss(criterion: Criterion, share: float, target: float, mean: float) -> float:
    return share * (target - mean) * (target - mean)


@inlined
def _drift_loss(criterion: Criterion, drift: float) -> float:
    return drift * drift


@implements(Criterion, MeanLoss)
class SquaredError:
    """For one output."""

    layout: Pairs

    scores_from_rows = False
    forbids_splits = False
    may_skip_histogram = False

    begin_node = do_nothing
    scan_rows = do_nothing
    rescore = do_nothing
    apply_constraint = monotonic.constrain_means
    write_values = leaves.write_means
    gain = _gain
    row_loss = _row_loss
    drift_loss = _drift_loss

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        return formulas.variance_score(left_weight, left, right_weight, right)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return 0.0

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        node_sum = node.search.parent_stat
        return node_scatter(data, node, node_sum * node_sum)


@implements(Criterion, OutputTerms, MeanLoss)
class MultiOutputSquaredError:
    """For several outputs."""

    layout: SumPlanes

    scores_from_rows = False
    forbids_splits = False
    may_skip_histogram = False

    begin_node = do_nothing
    scan_rows = do_nothing
    rescore = do_nothing
    apply_constraint = do_nothing  # Several outputs have no constraints.
    write_values = leaves.write_means
    gain = _gain
    row_loss = _row_loss
    drift_loss = _drift_loss

    @inlined
    def side_terms(
        self, left_weight: Vector, left_sum: Vector, right_weight: Vector, right_sum: Vector
    ) -> tuple[Vector, Vector]:
        """One term contrasts the two sides. `score` reads it from the left."""
        term = formulas.variance_term(left_weight, left_sum, right_weight, right_sum)
        return term, term

    @inlined
    def parent_term(self, weight: float, total: float) -> float:
        return 0.0

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        return formulas.outputs_variance_score(left_weight, right_weight, left)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return 0.0

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        _, squared_sums = add_output_sums(node)
        return node_scatter(data, node, squared_sums)


def specialise(problem: Problem) -> Specialisation:
    if problem.n_outputs == 1:
        return Specialisation(SquaredError, Pairs, CentredQuantiser, sides_type=TargetSums)
    return Specialisation(MultiOutputSquaredError, SumPlanes, CentredQuantiser)
