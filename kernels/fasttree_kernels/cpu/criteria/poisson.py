"""Poisson deviance, for targets that are counts or rates."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.grow import leaves
from fasttree_kernels.cpu.histogram.sum_planes import SumPlanes
from fasttree_kernels.cpu.node.interfaces import (
    Criterion,
    MeanLoss,
    OutputTerms,
    Problem,
    Specialisation,
)
from fasttree_kernels.cpu.node.records import Task
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Quantiser
from fasttree_kernels.cpu.split import monotonic
from fasttree_kernels.cpu.split.penalty import add_output_sums, node_scatter


@implements(Quantiser)
class CountQuantiser:
    """Measure targets from 0, since the deviance changes if they shift. None is negative."""

    count_bits: int

    @inlined
    def centre_and_radius(self, lowest: float, highest: float) -> tuple[float, float]:
        return 0.0, highest

    @inlined
    def output_centre(self, target: float) -> float:
        return 0.0

    @inlined
    def fixed_sum(self, task: Task, target: Vector, centre: float, weight: Vector) -> Vector:
        return formulas.fixed_poisson_sum(target, weight, task.target_scale, task.sum_scale)


@implements(Criterion, OutputTerms, MeanLoss)
class Poisson:
    """For any number of outputs."""

    layout: SumPlanes

    scores_from_rows = False
    forbids_splits = True  # No side may have only zeros.
    may_skip_histogram = False

    begin_node = do_nothing
    scan_rows = do_nothing
    rescore = do_nothing
    apply_constraint = monotonic.constrain_means
    write_values = leaves.write_means

    @inlined
    def side_terms(
        self, left_weight: Vector, left_sum: Vector, right_weight: Vector, right_sum: Vector
    ) -> tuple[Vector, Vector]:
        left = formulas.poisson_term(left_weight, left_sum)
        return left, formulas.poisson_term(right_weight, right_sum)

    @inlined
    def parent_term(self, weight: float, total: float) -> float:
        return formulas.poisson_term(weight, total)

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        return left + right

    @inlined
    def gain(self, node: OpenNode, score: float) -> float:
        task = node.task
        return formulas.poisson_gain(
            score, node.search.parent_stat, task.target_scale, task.sum_scale
        )

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return node.search.parent_stat

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        sums, squared_sums = add_output_sums(node)
        return formulas.poisson_penalty(node_scatter(data, node, squared_sums), sums)

    @inlined
    def row_loss(self, share: float, target: float, mean: float) -> float:
        return share * target * np.log(target / mean) if target > 0.0 else 0.0

    @inlined
    def drift_loss(self, drift: float) -> float:
        return drift


def specialise(problem: Problem) -> Specialisation:
    return Specialisation(Poisson, SumPlanes, CountQuantiser)
