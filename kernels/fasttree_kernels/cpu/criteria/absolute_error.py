"""Absolute error around the median.

No histogram gives a median. So the scan of the histogram only tells which splits are allowed, and
`split.medians` scores those from the rows. The sums in the histogram order categorical levels.
"""

from functools import partial

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.dispatch import do_nothing, implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.grow import leaves
from fasttree_kernels.cpu.histogram.sum_planes import SumPlanes
from fasttree_kernels.cpu.node.interfaces import (
    Criterion,
    OutputTerms,
    Problem,
    Specialisation,
)
from fasttree_kernels.cpu.node.quantiser import CentredQuantiser
from fasttree_kernels.cpu.node.rows import KernelTargets, Vector
from fasttree_kernels.cpu.node.state import FitData, Leaf, OpenNode, Scratch, TreeOutput
from fasttree_kernels.cpu.split import medians


@implements(Criterion, OutputTerms)
class AbsoluteError:
    """For any number of outputs."""

    layout: SumPlanes
    scratch: medians.MedianScratch

    scores_from_rows = True
    forbids_splits = False
    may_skip_histogram = False

    begin_node = medians.sort_node
    scan_rows = do_nothing
    rescore = medians.score_by_medians
    apply_constraint = do_nothing  # `rescore` does it, while it has the medians.

    @inlined
    def side_terms(
        self, left_weight: Vector, left_sum: Vector, right_weight: Vector, right_sum: Vector
    ) -> tuple[Vector, Vector]:
        """`score` reads no terms."""
        return left_weight, right_weight

    @inlined
    def parent_term(self, weight: float, total: float) -> float:
        return 0.0

    @inlined
    def score(
        self, node: OpenNode, left_weight: Vector, left: Vector, right_weight: Vector, right: Vector
    ) -> Vector:
        """Any finite score marks a split as allowed."""
        return left_weight

    @inlined
    def gain(self, node: OpenNode, score: float) -> float:
        node_cost = get(self.scratch.node_cost, 0)
        return formulas.absolute_gain(score, node_cost, node.task.target_scale, node.task.sum_scale)

    @inlined
    def unsplit_score(self, node: OpenNode) -> float:
        return -get(self.scratch.node_cost, 0)

    @inlined
    def penalty(self, data: FitData, node: OpenNode, first_plane: int) -> float:
        return formulas.absolute_penalty(get(self.scratch.node_cost, 0))

    @inlined
    def write_values(
        self, targets: KernelTargets, scratch: Scratch, leaf: Leaf, output: TreeOutput
    ) -> None:
        """Only make room. Every node gets its medians once the tree is complete."""
        if targets.n_outputs > 1:
            for number in range(targets.n_outputs):
                leaves.append_value(output, leaf, number, 0.0)


def specialise(problem: Problem) -> Specialisation:
    make_scratch = partial(medians.make_scratch, problem)
    return Specialisation(AbsoluteError, SumPlanes, CentredQuantiser, make_scratch)
